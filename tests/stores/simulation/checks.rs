//! What must be true of each chat at the end of a run.

use std::collections::HashSet;

use tower_reply::{message::Role, session::SessionState};

use super::{MESSAGES, PIECES, faults::Seen};
use crate::support::{CUT_SHORT, DELAYED, FAILED};

/// What the runs went through, to prove that they went through it.
#[derive(Debug, Default)]
pub struct Tally {
    pub answered: usize,
    pub merged: usize,
    pub cut_short: usize,
    pub dead: usize,
    pub doubled: usize,
    pub failed_over: usize,
    pub stopped: usize,
    pub delayed: usize,
    pub pages: usize,
    pub dropped: usize,
    pub told_of_flood: usize,
    /// Whole replies that the history lacks, as when their write failed three times.
    pub unrecorded: usize,
}

/// A chat's `/stop`.
#[derive(Clone, Debug)]
pub struct Stop {
    /// The number of the last message before it.
    pub after: usize,
    /// The messages that were still stored when it was sent. It can have stopped no other.
    pub pending: Vec<usize>,
}

/// The pieces of one reply that arrived.
pub struct SeenReply {
    pub asked: Vec<usize>,
    pub text: String,
    pub is_answered: bool,
}

/// The history has each exchange once, in order, and with the text that the chat saw.
pub fn check_history(
    run: &str,
    history: &SessionState,
    replies: &[SeenReply],
    stop: Option<&Stop>,
    tally: &mut Tally,
) {
    let mut exchanges: Vec<(Vec<usize>, String)> = Vec::new();
    for message in history.messages() {
        match message.role() {
            Role::User => {
                let asked = numbers(&message.text().replace('\n', "+"));
                exchanges.push((asked, String::new()));
            }
            _ => exchanges.last_mut().unwrap().1 = message.text(),
        }
    }
    let context = format!("{run}: the history has {exchanges:#?}");
    let asked = exchanges.iter().flat_map(|(asked, _)| asked);
    assert!(asked.is_sorted_by(|a, b| a < b), "{context}");
    for (asked, answer) in exchanges.iter().filter(|(_, answer)| !answer.is_empty()) {
        let is_seen = |reply: &SeenReply| reply.asked == *asked && reply.text.starts_with(answer);
        assert!(replies.iter().any(is_seen), "{context}");
    }
    let mut unrecorded = 0;
    for reply in replies.iter().filter(|reply| reply.is_answered) {
        // A stop may have come before the last receipt.
        if stop.is_some_and(|stop| stop.pending.contains(&reply.asked[0])) {
            continue;
        }
        match exchanges.iter().find(|(asked, _)| *asked == reply.asked) {
            Some((_, answer)) => assert_eq!(*answer, reply.text, "{context}"),
            None => unrecorded += 1,
        }
    }
    assert!(unrecorded <= 2, "{context}");
    tally.unrecorded += unrecorded;
}

/// The numbers in `m3+m4 …`.
pub fn numbers(text: &str) -> Vec<usize> {
    let questions = text.split(' ').next().unwrap().split('+');
    questions.map(|it| it[1..].parse().unwrap()).collect()
}

pub fn check_chat(
    run: &str,
    seen: Seen,
    dead: &[String],
    stop: Option<&Stop>,
    crashes: usize,
    tally: &mut Tally,
) -> Vec<SeenReply> {
    let texts: Vec<_> = seen.arrived.iter().map(|(_, text)| text).collect();
    let context = format!("{run}: {texts:#?}, dead: {dead:?}, {stop:?}");
    // The answer to `/stop` overtakes, so it has no place in the order.
    let is_of_a_turn = |text: &str| text.starts_with('m') || [FAILED, CUT_SHORT].contains(&text);
    let (mut pieces, mut to_stop): (Vec<_>, Vec<_>) =
        (seen.arrived.iter()).partition(|(_, text)| is_of_a_turn(text));
    to_stop.retain(|(_, text)| text != DELAYED);
    pieces.dedup();
    to_stop.dedup();
    assert_eq!(to_stop.len(), stop.iter().len(), "{context}");
    let keys: HashSet<_> = pieces.iter().map(|(key, _)| key).collect();
    assert_eq!(keys.len(), pieces.len(), "a key came back later; {context}");
    let notices = texts.iter().filter(|text| **text == DELAYED).count();
    let doubled = seen.arrived.len() - notices - pieces.len() - to_stop.len();
    assert!(
        doubled <= crashes + to_stop.len() + seen.unconfirmed,
        "{context}"
    );
    tally.doubled += doubled;
    tally.delayed += notices;
    tally.pages += seen.pages;
    tally.dead += dead.len();

    // Every message has one place in the chat, in order: a reply, or a notice and a dead letter.
    let mut texts = pieces.iter().map(|(_, text)| &**text).peekable();
    let mut dead = dead.iter().map(|letter| numbers(letter)).peekable();
    let (mut questions, mut may_be_stopped, mut replies) = (Vec::new(), stop, Vec::new());
    let take_stopped = |questions: &mut Vec<usize>, stop: &Stop| {
        let stopped = questions.len()..=stop.after;
        let was_pending = |number| stop.pending.contains(&number);
        assert!(
            stopped.clone().all(was_pending),
            "a message was lost; {context}"
        );
        questions.extend(stopped);
    };
    while let Some(first) = texts.next() {
        let (asked, is_whole) = if first == FAILED {
            let next_reply = texts.clone().find(|text| text.starts_with('m'));
            let limit = next_reply.map_or(MESSAGES, |text| numbers(text)[0]);
            let Some(letter) = dead.next_if(|letter| letter[0] < limit) else {
                // It was stopped while its notice was in flight.
                assert!(stop.is_some(), "{context}");
                continue;
            };
            (letter, true)
        } else {
            let reply = (first.strip_suffix(" 0")).unwrap_or_else(|| panic!("{context}"));
            let is_sent =
                |number: &usize| texts.next_if_eq(&&*format!("{reply} {number}")).is_some();
            let sent = 1 + (1..PIECES).take_while(is_sent).count();
            let (asked, is_cut_short) = (numbers(reply), texts.next_if_eq(&CUT_SHORT).is_some());
            if is_cut_short {
                dead.next_if_eq(&asked);
                tally.cut_short += 1;
            } else if sent == PIECES {
                tally.answered += 1;
            }
            let pieces: Vec<_> = (0..sent)
                .map(|number| format!("{reply} {number}"))
                .collect();
            replies.push(SeenReply {
                asked: asked.clone(),
                text: pieces.join("\n\n"),
                is_answered: !is_cut_short && sent == PIECES,
            });
            tally.merged += asked.len() - 1;
            tally.failed_over += usize::from(reply.contains("backup"));
            (asked, is_cut_short || sent == PIECES)
        };
        // A stop takes all that is left before it, and nothing after it.
        if let Some(stop) = may_be_stopped.take_if(|stop| asked[0] > stop.after) {
            tally.stopped += (stop.after + 1).saturating_sub(questions.len());
            take_stopped(&mut questions, stop);
        }
        questions.extend(&asked);
        if !is_whole {
            let stop = may_be_stopped.take().unwrap_or_else(|| panic!("{context}"));
            assert!(stop.pending.contains(&asked[0]), "{context}");
            tally.stopped += 1;
            take_stopped(&mut questions, stop);
        }
    }
    if let Some(stop) = may_be_stopped {
        take_stopped(&mut questions, stop);
    }
    assert_eq!(questions, Vec::from_iter(0..MESSAGES), "{context}");
    assert_eq!(dead.next(), None, "{context}");
    replies
}
