//! Kills the process at every step of a tool's turn: before and after each write to a store, each
//! call of the model or of a tool, and each send.

use std::collections::HashSet;

use tokio::time::sleep;
use tower_reply::{
    Inbound,
    chunk::Streaming,
    inbox::InboxStore,
    markup::Format,
    message::{InboundKind, Role},
};

use super::rig::*;
use crate::support::*;

const NO_APPROVAL: &str = "Nothing is waiting for your approval.";
const QUESTION: &str = "May I do this?";

#[derive(Clone, Copy, Debug)]
struct Case {
    rounds: Rounds,
    streaming: Streaming,
    resends_unknown: bool,
    has_own_layers: bool,
}

const fn case(rounds: Rounds) -> Case {
    Case {
        rounds,
        streaming: Streaming::Block,
        resends_unknown: true,
        has_own_layers: false,
    }
}

const TWO_ROUNDS: Case = case(&[
    ("Let me see.\n\nOne moment.", &["look", "book"]),
    ("Nearly there.", &["book"]),
]);
const CONFIRMED: Case = case(&[("One moment.", &["pay"])]);

/// Keeps one process running, and starts another whenever that dies.
struct Supervisor {
    rig: Rig,
    fuse: Fuse,
    process: Process,
    seed: u64,
}

impl Supervisor {
    fn replace_process(&mut self) {
        self.process.inbox.abort();
        (self.fuse, self.seed) = (self.fuse.renewed(), self.seed + 1);
        self.process = self.rig.start_with(&self.fuse, self.seed);
    }

    /// `None` if the process dies first.
    async fn run<T>(&mut self, work: impl AsyncFnOnce(&Process) -> T) -> Option<T> {
        tokio::select! {
            biased;
            () = self.fuse.blown() => {}
            output = work(&self.process) => return Some(output),
        }
        self.replace_process();
        None
    }

    /// Delivers a message until it is acknowledged, as a platform does.
    async fn deliver(&mut self, message: impl Fn() -> Inbound) {
        let send = async |process: &Process| process.send(message()).await.unwrap();
        while self.run(&send).await.is_none() {}
    }

    async fn settle(&mut self) {
        for _ in 0..100 {
            let is_alive = self.run(async |_| sleep(secs(1)).await).await.is_some();
            let backlog = self.rig.world.store.backlog().await.unwrap();
            if is_alive && backlog.entries.is_empty() {
                return;
            }
        }
        panic!("a message is stuck");
    }
}

impl Case {
    fn is_confirmed(&self) -> bool {
        self.rounds.iter().any(|(_, tools)| tools.contains(&"pay"))
    }

    fn rig(&self) -> Rig {
        let mut rig = Rig::new(self.rounds);
        let format = Format::markdown().with_edits(ms(10)).with_buttons(2, 500);
        rig.world.chunk = by_paragraph(format).with_streaming(self.streaming);
        rig.world.has_own_layers = self.has_own_layers;
        if !self.resends_unknown {
            rig.world.tune = |inbox| inbox.with_lease(secs(1)).with_resend_unknown(false);
        }
        rig
    }

    /// Plays the case with kills at these steps, and checks it. `false` if it ends before the last.
    async fn play(&self, kills: &[usize]) -> bool {
        let (rig, fuse) = (self.rig(), Fuse::new(kills));
        let seed = kills[0] as u64 % 3;
        let process = rig.start_with(&fuse, seed);
        let mut bot = Supervisor {
            rig,
            fuse,
            process,
            seed,
        };
        bot.deliver(|| message("go")).await;
        bot.settle().await;
        if self.is_confirmed() {
            assert!(bot.rig.effects().is_empty(), "it ran without leave");
            let question = bot.rig.posts().pop().unwrap();
            let approve = question.buttons.first().expect("nobody was asked");
            bot.replace_process();
            for id in ["first tap", "second tap"] {
                let kind = InboundKind::Tap(approve.payload.clone());
                let tap = || Inbound::new(chat(), "ann", "Approve").with_kind(kind.clone());
                bot.deliver(|| tap().with_event_id(id)).await;
            }
            bot.settle().await;
        }
        let steps = bot.fuse.steps();
        self.check_chat(&bot.rig, kills, &steps);
        self.check_calls(&bot.rig, kills.len()).await;
        kills.iter().all(|kill| *kill < steps.len())
    }

    fn whole_chat(&self) -> Vec<&'static str> {
        let words = self.rounds.iter().flat_map(|(it, _)| it.split("\n\n"));
        let mut chat: Vec<_> = words.filter(|it| !it.is_empty()).collect();
        chat.extend(self.is_confirmed().then_some(QUESTION));
        chat.extend(ANSWER);
        chat
    }

    fn check_chat(&self, rig: &Rig, kills: &[usize], steps: &[String]) {
        let repeats: usize = rig.posts().iter().map(|post| post.repeats).sum();
        assert!(repeats <= kills.len() * usize::from(self.resends_unknown));
        let first_line = |text: &String| text.lines().next().unwrap().to_owned();
        let mut shown: Vec<_> = rig.texts().iter().map(first_line).collect();
        if self.is_confirmed() {
            assert_eq!(shown.pop().unwrap(), NO_APPROVAL);
        }
        let is_cut_short = shown.pop_if(|last| last == CUT_SHORT).is_some();
        let whole = self.whole_chat();
        if is_cut_short {
            // No part is open from the start of a tool until the model is asked again.
            let is_between_parts = |kill: &usize| {
                let mut earlier = steps.iter().take(kill + 1).enumerate().rev();
                let last = earlier.find(|(_, it)| it.ends_with("tool") || it.ends_with("model"));
                last.is_some_and(|(at, step)| {
                    step.ends_with("tool") || (at == *kill && step == "before model")
                })
            };
            assert!(!kills.iter().all(is_between_parts), "cut short: {shown:?}");
            assert_ne!(self.streaming, Streaming::Off);
        }
        if !self.resends_unknown {
            // A piece that may have arrived is skipped.
            let mut rest = whole.iter();
            assert!(
                shown.iter().all(|it| rest.any(|own| own == it)),
                "{shown:?}"
            );
            assert!(is_cut_short || shown.len() + kills.len() >= whole.len());
        } else if is_cut_short {
            let (last, earlier) = shown.split_last().unwrap();
            assert_eq!(earlier, &whole[..earlier.len()]);
            assert!(whole[earlier.len()].starts_with(last), "{shown:?}");
            // The last piece of a part is cut only when the part ends. A draft shows before that.
            let is_within_part = ["Let me see.", "Done."].contains(&&**last);
            assert!(
                is_within_part || self.streaming == Streaming::Edit,
                "{shown:?}"
            );
        } else {
            assert_eq!(shown, whole);
        }
    }

    async fn check_calls(&self, rig: &Rig, kills: usize) {
        assert_eq!(rig.world.dead_letters().await, []);
        let effects = rig.effects();
        for effect in &effects {
            let same = effects.iter().filter(|it| it.arguments == effect.arguments);
            let most = if effect.tool == "look" { 1 + kills } else { 1 };
            assert!(same.clone().count() <= most, "twice: {effects:?}");
            assert_eq!(HashSet::<_>::from_iter(same.map(|it| &it.id)).len(), 1);
        }
        for prompt in rig.model.prompts() {
            calls_in(prompt.messages());
        }

        let (history, shown) = (rig.history().await, rig.texts());
        let questions = paragraphs(&history, Role::User);
        assert_eq!(questions.len(), 1 + usize::from(self.is_confirmed()));
        let calls = calls_in(&history);
        for effect in &effects {
            let is_known = calls.iter().any(|(it, _)| it.arguments == effect.arguments);
            assert!(is_known, "the history lacks {effect:?}");
        }
        let is_whole = !shown.iter().any(|it| it == CUT_SHORT);
        let mut unknown = 0;
        for (call, result) in &calls {
            let has_run = effects.iter().any(|it| it.arguments == call.arguments);
            let says_run = result.output == RESULT;
            let is_unknown = result.output.contains("unknown");
            assert!(has_run || !says_run, "{call:?} never ran");
            assert!(says_run || is_unknown || !has_run || call.name == "pay");
            assert!(says_run || call.name != "look" || !is_whole);
            unknown += usize::from(is_unknown);
        }
        let all: usize = self.rounds.iter().map(|(_, tools)| tools.len()).sum();
        if is_whole {
            assert_eq!(calls.len(), all + usize::from(self.is_confirmed()));
            let run = calls.iter().filter(|(_, it)| it.output == RESULT).count();
            assert_eq!(run + unknown, all, "{calls:?}");
            let mut words = self.whole_chat();
            words.retain(|it| *it != QUESTION);
            assert_eq!(paragraphs(&history, Role::Assistant), words);
        }
    }

    /// After the `earlier` kills, kills at `first` and at every `stride`th step from there. Gives
    /// the number of plays in which every kill took place.
    fn kill_from(&self, earlier: &[usize], first: usize, stride: usize) -> usize {
        let play = |step: &usize| {
            let kills = [earlier, &[*step]].concat();
            let played = std::panic::catch_unwind(|| paused(self.play(&kills)));
            played.unwrap_or_else(|_| panic!("{self:?}, killed at the steps {kills:?}"))
        };
        (first..).step_by(stride).take_while(play).count()
    }

    fn kill_once(&self) -> usize {
        let plays = self.kill_from(&[], 0, 1);
        println!("{plays} steps: {self:?}");
        assert!(plays >= 20, "only {plays} steps");
        plays
    }

    /// Tries one pair of steps in `stride`, or with `ALL_PAIRS` set every pair.
    fn kill_twice(&self, stride: usize) {
        let stride = std::env::var_os("ALL_PAIRS").map_or(stride, |_| 1);
        let after = |first| self.kill_from(&[first], first + 1 + first % stride, stride);
        let pairs: usize = (0..self.kill_once()).map(after).sum();
        println!("{pairs} pairs of steps: {self:?}");
        assert!(pairs >= 100, "only {pairs} pairs");
    }

    fn with_streaming(self, streaming: Streaming) -> Self {
        Self { streaming, ..self }
    }
}

#[test]
fn a_kill_at_any_step_repeats_no_effect() {
    case(&[("One moment.", &["book"])]).kill_once();
    case(&[("", &["book"])]).kill_once();
    case(&[("One moment.", &["book", "book", "book"])]).kill_once();
    case(&[("One moment.", &["look"])]).kill_once();
    case(&[("One moment.", &["book"]), ("", &["book"])]).kill_once();
    TWO_ROUNDS.kill_once();
}

#[test]
fn nor_where_replies_are_sent_whole_or_grow_by_edits() {
    for streaming in [Streaming::Off, Streaming::Edit] {
        TWO_ROUNDS.with_streaming(streaming).kill_once();
    }
}

#[test]
fn nor_where_a_piece_in_doubt_is_not_sent_again() {
    let mut case = TWO_ROUNDS;
    case.resends_unknown = false;
    case.kill_once();
}

#[test]
fn nor_with_a_users_own_chunk_and_deliver() {
    let mut case = TWO_ROUNDS;
    case.has_own_layers = true;
    case.kill_once();
}

#[test]
fn a_call_that_is_approved_twice_on_another_replica_runs_once_through_any_kill() {
    for streaming in [Streaming::Block, Streaming::Off] {
        CONFIRMED.with_streaming(streaming).kill_once();
    }
}

#[test]
fn two_kills_in_a_row_repeat_no_effect() {
    case(&[("One moment.", &["look", "book"])]).kill_twice(5);
}

#[test]
fn two_kills_during_an_approval_repeat_no_effect() {
    CONFIRMED.kill_twice(19);
}
