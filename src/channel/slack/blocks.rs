//! Writes Block Kit's blocks as mrkdwn.

use serde_json::Value;

use super::{
    api::{items, string},
    mrkdwn::{escape, link},
};
use crate::channel::inbound::describe;

/// The fields that hold what a block or an element shows, in the order of reading.
const SHOWN: [&str; 15] = [
    "title",
    "subtitle",
    "label",
    "text",
    "body",
    "description",
    "details",
    "output",
    "fields",
    "elements",
    "child_blocks",
    "tasks",
    "element",
    "accessory",
    "options",
];

/// What `blocks` show and `text` does not. For a person's message that is mostly nothing, and for an
/// app's, whose text is only for notifications, mostly all.
pub(super) fn beyond(text: &str, blocks: &[Value]) -> Vec<String> {
    let adds = |block: &Value| {
        let shown = render(block);
        let is_in_text = match block["type"] == "rich_text" {
            // Slack writes the same words with marks between them.
            true => !text.is_empty() && has_words_of(block, &mut text.chars()),
            false => text.contains(&shown),
        };
        (!is_in_text && !shown.is_empty()).then_some(shown)
    };
    blocks.iter().filter_map(adds).collect()
}

/// Whether the letters and digits of a rich text come in `text`, in their order.
fn has_words_of(node: &Value, text: &mut impl Iterator<Item = char>) -> bool {
    let words = string(node, "text").filter(|_| node["type"] == "text");
    let mut letters = words.unwrap_or_default().chars();
    letters.all(|letter| !letter.is_alphanumeric() || text.any(|it| it == letter))
        && (items(node, "elements").iter()).all(|inner| has_words_of(inner, text))
}

fn render(node: &Value) -> String {
    let field = |name| string(node, name).unwrap_or_default();
    let inline = || String::from_iter(items(node, "elements").iter().map(render));
    let url = ["url", "title_url", "image_url", "video_url"];
    let url = url.into_iter().find_map(|name| string(node, name));
    match field("type") {
        "mrkdwn" => field("text").to_owned(),
        "plain_text" | "raw_text" | "markdown" => escape(field("text")),
        "raw_number" if node["text"].is_null() => escape(&node["value"].to_string()),
        "text" => styled(escape(field("text")), &node["style"]),
        "link" => link(&escape(field("text")), url),
        "user" => format!("<@{}>", escape(field("user_id"))),
        "channel" => format!("<#{}>", escape(field("channel_id"))),
        "usergroup" => format!("<!subteam^{}>", escape(field("usergroup_id"))),
        "broadcast" => format!("<!{}>", escape(field("range"))),
        "emoji" => format!(":{}:", escape(field("name"))),
        "color" => escape(field("value")),
        "date" if node["fallback"].is_string() => escape(field("fallback")),
        "date" => escape(&describe(
            "Unix time",
            [Some(node["timestamp"].to_string())],
        )),
        "rich_text_section" => inline(),
        "rich_text_quote" => format!("&gt; {}", inline().replace('\n', "\n&gt; ")),
        "rich_text_preformatted" => format!("```\n{}\n```", inline()),
        "rich_text_list" => list(node),
        "table" | "data_table" => table(items(node, "rows")),
        "divider" => "---".into(),
        "image" => labelled("Image", [parts(node), escape(field("alt_text"))], url),
        "video" => labelled("Video", [parts(node), escape(field("alt_text"))], url),
        "button" | "workflow_button" => labelled("Button", [parts(node)], url),
        kind => match parts(node) {
            parts if !parts.is_empty() => link(&parts, url),
            _ if matches!(kind, "" | "rich_text") => String::new(),
            _ => {
                let details = [escape(kind), render(&node["placeholder"])];
                labelled("Not shown to you", details, url)
            }
        },
    }
}

/// Whatever `node` has in the usual fields, a line each. That also reads most of a block that is new.
fn parts(node: &Value) -> String {
    let values = SHOWN.into_iter().flat_map(|name| match &node[name] {
        Value::Array(values) => values.as_slice(),
        value => std::slice::from_ref(value),
    });
    let lines = values.map(|value| match value {
        Value::String(text) => escape(text),
        Value::Object(_) => render(value),
        _ => String::new(),
    });
    Vec::from_iter(lines.filter(|line| !line.is_empty())).join("\n")
}

fn labelled(what: &str, details: impl IntoIterator<Item = String>, url: Option<&str>) -> String {
    describe(what, details.into_iter().map(Some).chain([url.map(escape)]))
}

/// Only the styles that change the meaning.
fn styled(mut text: String, style: &Value) -> String {
    for (name, mark) in [("code", '`'), ("strike", '~')] {
        if style[name] == true {
            text = format!("{mark}{text}{mark}");
        }
    }
    text
}

fn list(node: &Value) -> String {
    let number = |name: &str| node[name].as_u64().unwrap_or_default();
    let indent = "  ".repeat(number("indent").min(8) as usize);
    let first = u64::from(number("offset") as u32) + 1;
    let line = |(item, number)| match node["style"] == "ordered" {
        true => format!("{indent}{number}. {}", render(item)),
        false => format!("{indent}- {}", render(item)),
    };
    Vec::from_iter(items(node, "elements").iter().zip(first..).map(line)).join("\n")
}

/// A Markdown table, whose head is the first row.
fn table(rows: &[Value]) -> String {
    let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let cell = |cell| {
        let text = render(cell).replace('\n', " ");
        // The bar in a link is Slack's own.
        let pieces = text.split_inclusive('>').map(|piece| {
            let (plain, link) = piece.split_at(piece.find('<').unwrap_or(piece.len()));
            plain.replace('|', "\\|") + link
        });
        pieces.collect()
    };
    let mut lines = Vec::new();
    for cells in rows.iter().filter_map(Value::as_array) {
        lines.push(line(cells.iter().map(cell).collect()));
        if lines.len() == 1 {
            lines.push(line(vec!["---".into(); cells.len()]));
        }
    }
    lines.join("\n")
}
