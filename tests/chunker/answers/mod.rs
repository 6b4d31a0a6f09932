//! Recorded answers of real models, judged as a reader would see them on each platform.
//!
//! The judge shares no code with the crate, and uses no Markdown parser. `source` and `inline` turn
//! an answer into patterns, `platform` reads the messages, and `judge` compares the two.

mod inline;
mod judge;
mod latex;
mod pattern;
mod platform;
mod source;
mod wrong;

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
    path::Path,
    thread,
};

use judge::{Excuse, Fault, Message, Verdict, judge};
use platform::{PLATFORMS, Platform};
use tower_reply::chunker::{ChunkOptions, Chunker, Piece};

use crate::setup::{deltas, drain};

/// The greatest share of the answers, in percent, that may need each excuse on some platform.
const ALLOWED: [(Excuse, usize); 15] = [
    (Excuse::UnpairedMark, 1),
    (Excuse::NeedlessEscape, 2),
    (Excuse::MarkInUnfencedCode, 3),
    (Excuse::EntityOutsideCode, 2),
    (Excuse::LinkWithinAnswer, 1),
    (Excuse::RuleLeftOut, 3),
    (Excuse::DollarsAsWritten, 3),
    // The exact source is right. This only notices if common LaTeX is no longer converted.
    (Excuse::FormulaAsSource, 6),
    (Excuse::FormulaLongerThanMessage, 4),
    (Excuse::SmsGrewForLink, 2),
    (Excuse::NoRoomForIntroduction, 40),
    (Excuse::IntroductionAboveCutText, 5),
    (Excuse::UnclearIntroduction, 20),
    (Excuse::NoRoomForHeader, 3),
    (Excuse::NoFixedWidthFont, 12),
];

fn cut(platform: &Platform, answer: &str, token_size: Option<usize>) -> Vec<Message> {
    let (format, options) = ((platform.format)(), ChunkOptions::default());

    let mut chunker = match token_size {
        Some(_) => Chunker::streaming(format, &options).unwrap(),
        None => Chunker::whole(format, &options).unwrap(),
    };
    let mut pieces = Vec::new();
    for delta in deltas(answer, token_size.unwrap_or(usize::MAX)) {
        chunker.push(delta);
        pieces.extend(drain(&mut chunker));
    }
    chunker.finish();
    pieces.extend(drain(&mut chunker));
    let message = |piece: &Piece| Message {
        text: piece.text().into(),
        is_markup: !platform.has_fallback || piece.fallback().is_some(),
    };
    pieces.iter().map(message).collect()
}

/// Judges an answer whole and streamed, and saves its messages in `folder`.
fn verdicts(
    platform: &Platform,
    id: &str,
    answer: &str,
    folder: Option<&Path>,
) -> [(String, Verdict); 2] {
    let lines = source::read(answer);
    [("whole", None), ("streamed", Some(3))].map(|(way, token_size)| {
        let messages = cut(platform, answer, token_size);
        let mut verdict = judge(platform, &lines, &messages, token_size.is_some());
        if token_size.is_some() {
            verdict.compare(&messages, &cut(platform, answer, Some(usize::MAX)));
        }
        let name = format!("{id}.{}.{way}", platform.name);
        if let Some(folder) = folder {
            let texts = Vec::from_iter(messages.iter().map(|it| it.text.as_str()));
            let path = folder.join(format!("{name}.txt"));
            fs::write(path, texts.join("\n✂ ✂ ✂\n") + "\n").unwrap();
        }
        (name, verdict)
    })
}

#[test]
#[ignore = "needs recorded answers of real models; set TOWER_REPLY_ANSWERS"]
fn at_least_99_percent_of_recorded_answers_have_no_fault() {
    let folder = env::var("TOWER_REPLY_ANSWERS").expect("set TOWER_REPLY_ANSWERS");
    let records = fs::read_to_string(Path::new(&folder).join("answers.jsonl")).unwrap();
    let rendered = env::var_os("TOWER_REPLY_RENDERED");
    let rendered = rendered.as_deref().map(Path::new);
    // For each kind of fault, its first example in each answer.
    let mut faults: BTreeMap<Fault, BTreeMap<usize, String>> = BTreeMap::new();
    let mut excuses: BTreeMap<Excuse, Vec<usize>> = BTreeMap::new();
    for (number, record) in records.lines().enumerate() {
        let record: serde_json::Value = serde_json::from_str(record).unwrap();
        let id = record["id"]
            .to_string()
            .replace(|c: char| !c.is_alphanumeric(), "");
        let reply = record["text"].as_str().unwrap();
        // Reasoning never reaches the chunker.
        let answer = match reply.strip_prefix("<think>") {
            Some(rest) => rest.split_once("</think>").map_or("", |it| it.1),
            None => reply,
        };
        if let Some(folder) = rendered {
            fs::create_dir_all(folder).unwrap();
            fs::write(folder.join(format!("{id}.md")), answer).unwrap();
        }
        let verdicts = thread::scope(|scope| {
            let threads = PLATFORMS
                .each_ref()
                .map(|it| scope.spawn(|| verdicts(it, &id, answer, rendered)));
            threads.map(|it| it.join().unwrap())
        });
        for (name, verdict) in verdicts.into_iter().flatten() {
            for (fault, example) in verdict.faults {
                let examples = faults.entry(fault).or_default();
                examples
                    .entry(number)
                    .or_insert(format!("{name}: {example}"));
            }
            for excuse in verdict.excuses {
                excuses.entry(excuse).or_default().push(number);
            }
        }
    }

    let total = records.lines().count();
    for (fault, examples) in &faults {
        println!("{fault:?}: {} answers", examples.len());
        examples.values().for_each(|it| println!("  {it}"));
    }
    let mut overused = Vec::new();
    for (excuse, uses) in excuses {
        let answers = BTreeSet::from_iter(&uses).len();
        println!(
            "Excused, {excuse:?}: {} times in {answers} answers",
            uses.len()
        );
        let allowed = ALLOWED
            .iter()
            .find(|it| it.0 == excuse)
            .map_or(0, |it| it.1);
        overused.extend((answers * 100 > allowed * total).then_some(excuse));
    }
    let faulty = BTreeSet::from_iter(faults.values().flat_map(BTreeMap::keys)).len();
    println!("{faulty} of {total} answers have a fault");
    assert!(total > 0 && faulty * 100 <= total, "over 1% have a fault");
    assert_eq!(overused, [], "too much is excused");
}
