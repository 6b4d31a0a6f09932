//! A rich message has no `text`, and is read as Markdown.

use serde_json::{Value, json};

use super::chat::{Chat, assert_has, model_reads, received};

fn rich(blocks: Value) -> Value {
    json!({ "rich_message": { "blocks": blocks } })
}

fn paragraph(text: impl Into<Value>) -> Value {
    json!({ "type": "paragraph", "text": text.into() })
}

fn styled(kind: &str, text: impl Into<Value>) -> Value {
    json!({ "type": kind, "text": text.into() })
}

#[tokio::test(start_paused = true)]
async fn its_blocks_reach_the_model_as_markdown() {
    let sublist = json!({ "type": "list", "items": [
        { "label": "•", "has_checkbox": true, "is_checked": true, "blocks": [paragraph("milk")] },
        { "label": "•", "has_checkbox": true, "blocks": [paragraph("eggs")] },
    ] });
    let link = json!({ "type": "url", "text": styled("bold", "map"), "url": "https://a.example" });
    let blocks = json!([
        paragraph(json!(["See the ", link, ", ", styled("strikethrough", "not"), " ", styled("code", "a`b")])),
        { "type": "heading", "size": 2, "text": "Plan" },
        { "type": "list", "items": [{ "label": "1.", "value": 1, "blocks": [paragraph("Shop"), sublist] }] },
        { "type": "pre", "language": "sh", "text": ["ls ", styled("bold", "/tmp")] },
        { "type": "blockquote", "blocks": [paragraph("Be brief")], "credit": "Bob" },
        { "type": "divider" },
        { "type": "table", "caption": "Prices", "cells": [
            [{ "text": "Room", "rowspan": 2 }, { "text": "Night", "colspan": 2 }, { "text": "Tax" }],
            [{ "text": "a|b" }, { "text": "9" }, { "text": "1" }],
        ] },
        { "type": "details", "summary": "More", "blocks": [{ "type": "mathematical_expression", "expression": "x^2" }] },
        { "type": "photo", "photo": [{ "file_id": "p" }], "caption": { "text": "The pool", "credit": "Ann" } },
        { "type": "hologram", "text": "new" },
    ]);
    let expected = [
        "See the [**map**](https://a.example), ~~not~~ `` a`b ``",
        "## Plan",
        "1. Shop\n   - [x] milk\n   - [ ] eggs",
        "```sh\nls /tmp\n```",
        "> Be brief\n> — Bob",
        "---",
        "| Room | Night |  | Tax |\n| --- | --- | --- | --- |\n|  | a\\|b | 9 | 1 |\n\nPrices",
        "**More**\n\n$$x^2$$",
        "[Here: an attached image]\nThe pool\n— Ann",
        "[Block of an unknown kind: hologram]\nnew",
    ];
    let message = received(rich(blocks.clone())).await.unwrap();
    assert_eq!(
        message.text(),
        expected.join("\n\n").replace(" /tmp", " \u{2060}/tmp")
    );
    assert_eq!(message.attachments().len(), 1);
    assert_has(&model_reads(rich(blocks)).await, &expected[..7]);
}

#[tokio::test(start_paused = true)]
async fn a_mention_in_it_addresses_the_bot() {
    let mention =
        |name: &str| json!({ "type": "mention", "text": format!("@{name}"), "username": name });
    for (text, is_answered) in [
        (mention("mybot"), true),
        (
            json!({ "type": "text_mention", "text": "Bot", "user": { "id": 4242 } }),
            true,
        ),
        (mention("bob"), false),
        (styled("code", "@mybot"), false),
    ] {
        let message = rich(json!([paragraph(json!([text, " hi"]))]));
        assert_eq!(Chat::new().say([message]).await.is_some(), is_answered);
    }
}

#[tokio::test(start_paused = true)]
async fn its_depth_and_the_spans_of_its_cells_are_bounded() {
    let quoted = |inner, _| json!({ "type": "blockquote", "blocks": [inner] });
    let bold = |inner, _| styled("bold", inner);
    for (deep, is_read) in [
        ((0..16).fold(paragraph("core"), quoted), true),
        ((0..55).fold(paragraph("core"), quoted), false),
        (paragraph((0..100).fold(json!("core"), bold)), false),
    ] {
        let message = received(rich(json!([deep, paragraph("after")])))
            .await
            .unwrap();
        let inmost = if is_read { "core" } else { "nested too deeply" };
        assert_has(message.text(), &[inmost, "after"]);
    }
    let wide = json!({ "text": "a", "colspan": u64::MAX, "rowspan": u64::MAX });
    let table = json!({ "type": "table", "cells": [[wide, wide], [wide]] });
    assert!(received(rich(json!([table]))).await.unwrap().text().len() < 1_000);
}
