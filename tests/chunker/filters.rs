//! What must not be sent: reasoning, and a reply that is only `NO_REPLY`.

use tower_reply::chunker::{ReasoningTags, Segment, SilenceGate};

use crate::{generate::soup, setup::deltas};

/// The text and the reasoning in `output`, which are the same whatever the size of the tokens.
fn separate(mut tags: ReasoningTags, output: &str) -> [String; 2] {
    let mut by_size = (1..=output.chars().count().min(24))
        .chain([usize::MAX])
        .map(|size| {
            let mut parts = [String::new(), String::new()];
            let mut keep = |segment: Segment<'_>| match segment {
                Segment::Text(text) => parts[0].push_str(text),
                Segment::Reasoning(text) => parts[1].push_str(text),
                Segment::Retract => parts = [String::new(), parts[1].clone() + &parts[0]],
                other => panic!("{other:?}"),
            };
            deltas(output, size).for_each(|delta| tags.push(delta, &mut keep));
            tags.finish(&mut keep);
            parts
        });
    let first = by_size.next().unwrap();
    by_size.for_each(|parts| assert_eq!(parts, first, "{output:?}"));
    first
}

#[test]
fn reasoning_is_taken_out_of_the_text() {
    for (output, text, reasoning) in [
        ("Hi. <think>private</think> Bye", "Hi.  Bye", "private"),
        (
            "<thought>Be brief.</thought>Lisbon.",
            "Lisbon.",
            "Be brief.",
        ),
        ("<think> let me see</think>a", "a", " let me see"),
        (
            "<Thinking>a</THINKING>b\n<reasoning >c</reasoning>",
            "b\n",
            "ac",
        ),
        (
            "<think level=\"2\">a < b <think></think>c",
            "c",
            "a < b <think>",
        ),
        ("<think>never closed</thi", "", "never closed</thi"),
        (
            "<think>```\nopen fence</think>answer",
            "answer",
            "```\nopen fence",
        ),
        ("<think>`</think>` ends</think>a", "a", "`</think>` ends"),
        (
            "<think>as `<think>a</think>`.</think>b",
            "b",
            "as `<think>a</think>`.",
        ),
        ("<think>`a`</think>`-b`", "`-b`", "`a`"),
        ("<think>it`s</think>`a`", "`a`", "it`s"),
        ("<think>it`s\n</think>`-a`", "`-a`", "it`s\n"),
        ("<think>```</think>```\na", "```\na", "```"),
        ("<think>`</think>", "", "`"),
        ("</think>a", "a", ""),
        ("a\n </think> \r\nb", " \r\nb", "a\n "),
        ("<think>a</think>b\n</think>\nc", "b\n\nc", "a"),
        ("a\n    <think>b</think>", "a\n    ", "b"),
        ("- a\n\n    <think>b</think>", "- a\n\n    ", "b"),
        ("a\r\n    <think>b</think>", "a\r\n    ", "b"),
        ("```\rcode\r```\r<think>a</think>", "```\rcode\r```\r", "a"),
        ("```\ncode\n```\n<think>a</think>", "```\ncode\n```\n", "a"),
        ("> ```\n> code\n<think>a</think>", "> ```\n> code\n", "a"),
        ("`a`. <think>b</think> `c`", "`a`.  `c`", "b"),
        ("it`s. <think>a</think> so", "it`s.  so", "a"),
        ("it`s. <think>a</think>\n\n`b`", "it`s. \n\n`b`", "a"),
        ("\\`.<think>a</think>`", "\\`.`", "a"),
    ] {
        assert_eq!(
            separate(ReasoningTags::default(), output),
            [text, reasoning]
        );
    }
}

#[test]
fn a_closing_tag_of_any_name_ends_reasoning_unless_it_closes_a_tag_inside() {
    for (reasoning, end) in [
        ("a", "</thinking>"),
        ("a", "</REASONING >"),
        ("<reasoning>x</reasoning>y", "</think>"),
        ("<reasoning>x</reasoning>y", "</reasoning>"),
        ("<thinking><thinking>x</thinking></thinking>y", "</think>"),
        ("<reasoning>x", "</think>"),
        ("<reasoning>x", "</thinking>"),
        ("`</thinking>` is a tag", "</think>"),
        ("`<thinking>` is a tag", "</thinking>"),
    ] {
        // What was opened inside the first stretch is forgotten in the second.
        let output = format!("<think>{reasoning}{end}z.<think>.</reasoning>!");
        assert_eq!(
            separate(ReasoningTags::default(), &output),
            ["z.!", &format!("{reasoning}.")]
        );
    }
}

#[test]
fn tags_in_code_and_lookalikes_are_text() {
    for output in [
        "Write `<think>` and `</think>`.",
        "``a ` <think> b``",
        "`a\n<think>`",
        "- a ` b\n- `<think>`",
        "```xml\n<think>a</think>\n```",
        "~~~\n```\n<think>a</think>",
        "~~~\r<think>a</think>",
        "Like this:\n\n    <think>a</think>\n\t<think>b</think>",
        "- a\n\n      <think>b</think>",
        "1. a\n   > ```\n   > <think>a</think>",
        "<thinker> <think about it> <think/> 1 < 2 <thi",
    ] {
        assert_eq!(separate(ReasoningTags::default(), output), [output, ""]);
    }
}

#[test]
fn a_tag_that_is_talked_about_costs_no_answer() {
    for output in [
        "Qwen opens with a <think> tag. Strip it.",
        "Hi <think>aside</think> there",
        "stray</think> tag",
        "There are two. <think> opens it, and </think> closes it.",
        "Tags:\n<think> opens\n</think> closes",
        "Tags:\n<think>: opens\n</think>: closes",
        "<think> is the tag that Qwen opens with.",
        "</think> is the tag that Qwen closes with.",
        "It starts with\n<think>\nand goes on from there.",
        "It writes <think>\nits thoughts\n</think>\nand the answer.",
        "```\nthoughts\n</think>\n```",
    ] {
        assert_eq!(separate(ReasoningTags::default(), output), [output, ""]);
    }
}

#[test]
fn the_names_can_be_replaced() {
    let output = "<思考>a</思考><think>b</think>";
    assert_eq!(
        separate(ReasoningTags::new(["思考"]), output),
        ["<think>b</think>", "a"]
    );
    assert_eq!(separate(ReasoningTags::new([""; 0]), output), [output, ""]);
}

#[test]
fn text_is_held_only_while_it_may_be_a_tag() {
    let (mut tags, mut seen) = (ReasoningTags::default(), String::new());
    let long = "x".repeat(1100);
    for (delta, so_far) in [("a <th", 2), ("e", 6), (" `<think>", 8), (&long, 1115)] {
        tags.push(delta, |segment| {
            if let Segment::Text(text) | Segment::Reasoning(text) = segment {
                seen.push_str(text);
            }
        });
        assert_eq!(seen.len(), so_far, "{seen}");
    }
}

#[test]
fn only_tags_are_ever_dropped() {
    for seed in 0..200 {
        let output = soup(seed)
            .replace("End.", "<think>")
            .replace("two", "</think>");
        let count = |text: &str| text.replace("<think>", "").replace("</think>", "").len();
        let [text, reasoning] = separate(ReasoningTags::default(), &output);
        assert_eq!(
            count(&text) + count(&reasoning),
            count(&output),
            "{output:?}"
        );
    }
}

#[test]
fn only_a_bare_no_reply_is_silent() {
    let mut gate = SilenceGate::default();
    for (reply, silent) in [
        ("NO_REPLY", true),
        ("\n NO_REPLY \n", true),
        ("NO", false),
        (" NO_REPL Y", false),
        ("NO_REPLY is the word", false),
        ("NO_REPLYNO_REPLY", false),
        ("Say NO_REPLY", false),
        ("The token is:\n\nNO_REPLY", false),
        ("No.\nNO_REPLY\nNever.", false),
        ("no_reply", false),
        (" ", false),
    ] {
        for size in 1..=reply.len() {
            let mut sent = String::new();
            deltas(reply, size).for_each(|delta| gate.push(delta, |text| sent.push_str(text)));
            assert_eq!(gate.finish(|text| sent.push_str(text)), silent, "{reply:?}");
            assert_eq!(sent, if silent { "" } else { reply });
        }
    }
}

#[test]
fn the_gate_opens_at_the_first_other_character() {
    let (mut gate, mut sent) = (SilenceGate::default(), String::new());
    gate.push("NO", |text| sent.push_str(text));
    assert_eq!(sent, "");
    gate.push("T", |text| sent.push_str(text));
    assert_eq!(sent, "NOT");
}

#[test]
fn a_long_blank_start_costs_no_space_after_the_token() {
    let (mut gate, mut sent) = (SilenceGate::default(), String::new());
    let reply = "\n".repeat(5_000) + "NO_REPLY is a token";
    gate.push(&reply, |text| sent.push_str(text));
    assert_eq!(sent, "\n".repeat(1_024) + "NO_REPLY is a token");
}
