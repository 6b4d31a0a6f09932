//! All the filters together: what they hide, and that they cost no answer.

use std::path::Path;

use tower_reply::chunker::{Remainder, ReplyFilter, Segment};

use crate::setup::deltas;

fn run(mut filter: ReplyFilter, reply: &str, size: usize) -> (String, String, Remainder) {
    let (mut text, mut reasoning) = (String::new(), String::new());
    let mut keep = |segment: Segment<'_>| match segment {
        Segment::Text(more) => text.push_str(more),
        Segment::Reasoning(more) => reasoning.push_str(more),
        Segment::Retract => text.clear(),
        other => panic!("{other:?}"),
    };
    deltas(reply, size).for_each(|delta| filter.push(delta, &mut keep));
    let remainder = filter.finish(&mut keep);
    (text, reasoning, remainder)
}

/// What `filter` makes of `reply`, which is the same whatever the size of the tokens.
fn filtered(filter: &ReplyFilter, reply: &str) -> (String, String, Remainder) {
    let whole = run(filter.clone(), reply, usize::MAX);
    for size in 1..20 {
        assert_eq!(
            run(filter.clone(), reply, size),
            whole,
            "{reply:?} by {size}"
        );
    }
    whole
}

const CHANNELS: &str =
    "<|channel|>analysis<|message|>Porto? No.<|end|><|start|>assistant<|channel|>final<|message|>";

#[test]
fn only_the_answer_is_left() {
    for (reply, answer) in [
        ("Porto? No.\n</think>\n\nLisbon.", "Lisbon."),
        ("<thought>Be brief.</thought>Lisbon.", "Lisbon."),
        (&format!("{CHANNELS}Lisbon."), "Lisbon."),
        (
            &format!("\n<|start|>assistant{CHANNELS}Lisbon.<|return|>\n"),
            "Lisbon.",
        ),
        (
            &format!("{CHANNELS}It is `<|end|>`, or <|channel|>."),
            "It is `<|end|>`, or <|channel|>.",
        ),
        (
            "<|channel|>commentary<|message|>One moment.<|end|><|start|>assistant<|channel|>commentary to=f<|message|>{}<|call|>",
            "One moment.",
        ),
        (
            "One moment.\n<tool_call>{\"name\": \"f\"}</tool_call>",
            "One moment.",
        ),
        ("One moment. <tool_call>\n{\"name\": \"f", "One moment."),
        (
            "<function_calls><invoke name=\"f\"/></function_calls>Done.",
            "Done.",
        ),
        ("[LINE Ann +2m 2026-02-03 14:30 ICT] Yes.", "Yes."),
        ("[LINE Ann +2m Tue 2026-02-03 14:30 ICT]\nYes.", "Yes."),
        (
            " [TELEGRAM Ann (B) Lee Tue 2026-02-03 14:30 +07] Yes.",
            "Yes.",
        ),
        ("[Ann +45s 2026-02-03 14:30] <think>Hm.</think>Yes.", "Yes."),
        (
            "<think>Hm.</think>\n[SMS +15550100 2026-02-03 14:30 UTC] Yes.",
            "Yes.",
        ),
        ("Noted.\n\nNO_REPLY", "Noted."),
        ("Noted. NO_REPLY\n", "Noted."),
        ("Noted.\n\n**NO_REPLY**", "Noted."),
        ("Noted. NO_REPLY.", "Noted."),
        ("[THINK]Porto? [No], ñ <b>.[/THINK]Lisbon.", "Lisbon."),
        ("<|channel>thought\nPorto? No.<channel|>Lisbon.", "Lisbon."),
        (
            "<|channel>thought\n<channel|>Use <channel|>.",
            "Use <channel|>.",
        ),
        ("Noted 👍 NO_REPLY", "Noted 👍"),
        ("ठीक है। <tool_call>{}</tool_call>", "ठीक है।"),
        ("Porto? No.</think>Lisbon.", "Lisbon."),
        ("Porto? No.\n</think>Lisbon.", "Lisbon."),
    ] {
        let (text, _, remainder) = filtered(&ReplyFilter::default(), reply);
        assert_eq!(
            (text.trim(), remainder),
            (answer, Remainder::Answer),
            "{reply:?}"
        );
    }
    assert_eq!(filtered(&ReplyFilter::default(), CHANNELS).1, "Porto? No.");
}

#[test]
fn what_only_looks_like_markup_passes() {
    for reply in [
        "Qwen opens with a <think> tag. Strip it.",
        "Qwen writes <tool_call>{}</tool_call> to call.",
        "<tool_call> is Qwen's tag.",
        "```\n<tool_call>{}</tool_call>\n```",
        "gpt-oss writes <|channel|>analysis<|message|> first.",
        "<|channel|> names a channel, and <|message|> starts its text.",
        "[TOOL_CALLS] is Mistral's token.",
        "[2026-02-03 14:30 UTC] The server started.",
        "[INFO 2026-02-03 14:30] The server started.",
        "[Meeting with Ann Tue 2026-02-03 14:30] Bring the plan.",
        "[LINE Ann +2m 2026-02-03 14:30 ICT](https://example.org)",
        "You wrote [LINE Ann +2m 2026-02-03 14:30 ICT] first.",
        "[東京 会議 2026-02-03 14:30] 資料を持参。",
        "[1. Standup 2026-02-03 09:30] Room 4",
        "[1] A note",
        "[unclosed",
        "Answer with NO_REPLY",
        "`NO_REPLY`",
        "**NO_REPLY** means silence.",
        "NO_REPLY. That is the token.",
        "Tokens\n* NO_REPLY",
        "**NO**",
        "[THINK] is Mistral's token.",
        "[THINK] Before you post.",
        "[THINK]\nPlan first.\n[ACT]\nThen do it.",
        "Mistral writes [THINK]a[/THINK] first.",
        "<|channel>thought opens Gemma's reasoning.",
    ] {
        let expected = (reply.to_owned(), String::new(), Remainder::Answer);
        assert_eq!(filtered(&ReplyFilter::default(), reply), expected);
    }
}

#[test]
fn a_header_with_few_parts_is_known_by_the_original() {
    let filter = ReplyFilter::default().with_header("[LINE Ann]");
    for (reply, answer) in [
        ("[LINE Ann] Yes.", "Yes."),
        ("[LINE Bot +1s] Yes.", "Yes."),
        ("[LINE Pay] is a wallet.", "[LINE Pay] is a wallet."),
    ] {
        assert_eq!(filtered(&filter, reply).0, answer);
    }
}

#[test]
fn an_answer_that_opens_with_a_dated_label_keeps_it() {
    let filter = ReplyFilter::default().with_header("[LINE Ann +2m Tue 2026-02-03 14:30 ICT]");
    for reply in [
        "[BA 117 2026-02-03 14:30 GMT] London to New York",
        "[ERROR db 2026-02-03 14:30] means that the database failed.",
    ] {
        assert_eq!(filtered(&filter, reply).0, reply);
    }
}

#[test]
fn reasoning_that_mentions_its_closing_tag_stays_hidden() {
    for (reply, answer) in [
        (
            "<think>They ask what </think> is, or </think>, and the floor is 80.\n</think>\nA tag.",
            "\nA tag.",
        ),
        (
            "<think>They typed \"</think>\". The floor is 80.</think>A tag.",
            "A tag.",
        ),
        ("<think>hm </think> yes, it is", " yes, it is"),
        (
            "<think>hm</think> a </think> ends it",
            " a </think> ends it",
        ),
    ] {
        assert_eq!(filtered(&ReplyFilter::default(), reply).0, answer);
    }
}

#[test]
fn an_empty_reply_is_told_from_silence() {
    for (reply, remainder) in [
        ("<think>Hm.</think>\n", Remainder::AllHidden),
        ("<think>Hm", Remainder::AllHidden),
        ("Hm.\n</think>", Remainder::AllHidden),
        ("<tool_call>{}</tool_call>", Remainder::AllHidden),
        ("[TOOL_CALLS][{\"name\": \"f\"}]", Remainder::AllHidden),
        (
            "<|channel|>analysis<|message|>Hm.<|end|><|start|>assis",
            Remainder::AllHidden,
        ),
        ("[LINE Ann +2m 2026-02-03 14:30 ICT]", Remainder::AllHidden),
        ("[THINK]Hm.[/THINK][TOOL_CALLS]f{}", Remainder::AllHidden),
        ("<|channel>thought\nHm.<chan", Remainder::AllHidden),
        ("NO_REPLY", Remainder::Silence),
        ("NO_REPLY.\n", Remainder::Silence),
        ("**NO_REPLY**", Remainder::Silence),
        ("*NO_REPLY*", Remainder::Silence),
        ("<think>Hm.</think>\nNO_REPLY", Remainder::Silence),
        ("Hm.\n</think>\nNO_REPLY", Remainder::Silence),
        (" \n", Remainder::Blank),
    ] {
        let (text, _, found) = filtered(&ReplyFilter::default(), reply);
        assert_eq!((text.trim(), found), ("", remainder), "{reply:?}");
    }
}

#[test]
fn where_a_closing_tag_is_expected_the_text_waits_for_it_or_for_the_end() {
    let mut filter = ReplyFilter::default();
    filter.expect_closing_tag();
    for (reply, answer, reasoning) in [
        ("Porto? No.</think>Lisbon.", "Lisbon.", "Porto? No."),
        (
            "No <think> here\n</think>Lisbon.",
            "Lisbon.",
            "No <think> here\n",
        ),
        ("Strip the </think> tag.", "Strip the </think> tag.", ""),
    ] {
        let (text, thought, _) = filtered(&filter, reply);
        assert_eq!((&*text, &*thought), (answer, reasoning));
    }
    filter.push("Lisbon.\n\nIt is on the Tagus.", |part| panic!("{part:?}"));
}

#[test]
fn text_waits_for_a_closing_tag_only_up_to_a_bound() {
    let mut expecting = ReplyFilter::default();
    expecting.expect_closing_tag();
    for (mut filter, start) in [(expecting, "a"), (ReplyFilter::default(), "a\n<think>\n")] {
        let (reply, mut passed) = (start.to_owned() + &"word ".repeat(220_000), 0);
        for delta in deltas(&reply, 1000) {
            filter.push(delta, |part| {
                if let Segment::Text(text) = part {
                    passed += text.len();
                }
            });
        }
        assert_eq!(passed, reply.len());
    }
}

#[test]
fn no_mix_of_marks_depends_on_the_token_size() {
    let marks: Vec<_> = "<think>¦</think>¦<tool_call>¦</tool_call>¦<|channel|>¦<|start|>¦<|message|>¦<|end|>¦\
        [THINK]¦[/THINK]¦<|channel>thought¦<channel|>¦*¦**¦\
        analysis¦final¦NO_REPLY¦NO¦[LINE Ann +2m 2026-02-03 14:30 ICT]¦[TOOL_CALLS]¦[¦<¦{¦`¦```¦\n¦\n¦ ¦.¦:¦é"
        .split('¦')
        .collect();
    let mut random = fastrand::Rng::with_seed(15);
    for round in 0..1500 {
        let length = random.usize(1..12);
        let reply: String = (0..length)
            .map(|_| marks[random.usize(..marks.len())])
            .collect();
        let mut filter = ReplyFilter::default();
        if round % 3 == 0 {
            filter.expect_closing_tag();
        }
        let (text, _, remainder) = filtered(&filter, &reply);
        assert_eq!(
            remainder == Remainder::Answer,
            !text.trim().is_empty(),
            "{reply:?}"
        );
    }
}

#[test]
#[ignore = "needs recorded answers of real models; set TOWER_REPLY_ANSWERS"]
fn every_recorded_answer_is_left_whole() {
    let folder = std::env::var("TOWER_REPLY_ANSWERS").expect("set TOWER_REPLY_ANSWERS");
    let lines = std::fs::read_to_string(Path::new(&folder).join("answers.jsonl")).unwrap();
    assert!(lines.lines().count() > 0);
    for line in lines.lines() {
        let record: serde_json::Value = serde_json::from_str(line).unwrap();
        let reply = record["text"].as_str().unwrap();
        let answer = match reply.strip_prefix("<think>") {
            Some(rest) => rest.split_once("</think>").map_or("", |(_, answer)| answer),
            None => reply,
        };
        for size in [1, 2, 3, 4, 7, 16, 17, 100, usize::MAX] {
            let (text, ..) = run(ReplyFilter::default(), reply, size);
            assert!(text == answer, "answer {} by {size}", record["id"]);
        }
    }
}
