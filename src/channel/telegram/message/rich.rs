//! Writes a `RichMessage` as Markdown.

use serde_json::Value;

use super::{content::Content, files::files_of, json::string, markdown, shared};
use crate::channel::inbound::{describe, items, without_commands};

/// Blocks, arrays and formatted texts, one inside another.
const DEEPEST: usize = 48;
const TOO_DEEP: &str = "[Not shown to you: a part that is nested too deeply]";

/// Cells that span are padded out to this column, so that a small table cannot become a huge one.
const WIDEST_SPAN: usize = 32;

/// Where in the message a part is.
#[derive(Clone, Copy, Default)]
struct Scope {
    depth: usize,
    /// Words that are quoted or struck out are not the sender's orders.
    is_inert: bool,
    /// Markup has no meaning in code.
    is_code: bool,
}

impl Scope {
    fn deeper(self) -> Option<Self> {
        let depth = self.depth + 1;
        (depth <= DEEPEST).then_some(Self { depth, ..self })
    }

    fn inert(mut self) -> Self {
        self.is_inert = true;
        self
    }

    fn code(mut self) -> Self {
        self.is_code = true;
        self
    }
}

/// Adds `rich` to `content`, with its files and mentions.
pub(super) fn read(rich: &Value, content: &mut Content) {
    let text = Writer(content).blocks(&rich["blocks"], Scope::default());
    content.push_line(&text);
}

struct Writer<'a>(&'a mut Content);

impl Writer<'_> {
    fn blocks(&mut self, blocks: &Value, scope: Scope) -> String {
        let blocks = items(blocks).iter().map(|block| self.block(block, scope));
        joined(blocks, "\n\n")
    }

    fn block(&mut self, block: &Value, scope: Scope) -> String {
        let Some(scope) = scope.deeper() else {
            return TOO_DEEP.into();
        };
        let (text, blocks) = (&block["text"], &block["blocks"]);
        let body = match block["type"].as_str().unwrap_or_default() {
            "paragraph" | "footer" | "thinking" => self.text(text, scope),
            "heading" => {
                let level = block["size"].as_u64().unwrap_or(1).clamp(1, 6) as usize;
                format!("{} {}", "#".repeat(level), self.text(text, scope))
            }
            "pre" => markdown::code_block(&self.text(text, scope.code()), &block["language"]),
            "divider" => "---".into(),
            "mathematical_expression" => format!("$${}$$", expression(block)),
            "anchor" => String::new(),
            "list" => {
                let items = items(&block["items"]).iter();
                joined(items.map(|item| self.list_item(item, scope)), "\n")
            }
            "blockquote" | "pullquote" => {
                let scope = scope.inert();
                let quoted = [
                    self.blocks(blocks, scope),
                    self.text(text, scope),
                    self.credit(block, scope),
                ];
                markdown::block_quote(&joined(quoted, "\n"))
            }
            "collage" | "slideshow" => self.blocks(blocks, scope),
            "table" => self.table(items(&block["cells"]), scope),
            "details" => {
                let summary = format!("**{}**", self.text(&block["summary"], scope));
                joined([summary, self.blocks(blocks, scope)], "\n\n")
            }
            "map" => shared::place(block).unwrap_or_default(),
            "animation" | "audio" | "photo" | "video" | "voice_note" => self.media(block),
            _ => {
                let unknown = describe("Block of an unknown kind", [string(&block["type"])]);
                let parts = [unknown, self.text(text, scope), self.blocks(blocks, scope)];
                joined(parts, "\n")
            }
        };
        // A table's caption is a text, and any other has a text and a credit.
        let caption = &block["caption"];
        let caption = [self.text(caption, scope), self.credit(caption, scope)];
        let gap = if block["type"] == "table" {
            "\n\n"
        } else {
            "\n"
        };
        joined([body, joined(caption, "\n")], gap)
    }

    fn credit(&mut self, holder: &Value, scope: Scope) -> String {
        let credit = self.text(&holder["credit"], scope);
        wrapped("— ", &credit, "")
    }

    /// Marks the place of a file, which itself is an attachment.
    fn media(&mut self, block: &Value) -> String {
        let files = files_of(block);
        let place = match files.first() {
            Some(file) => format!("[Here: an attached {}]", file.kind()),
            None => describe("A file that cannot be read", None),
        };
        self.0.files.extend(files);
        joined([place, shared::audio(&block["audio"], self.0)], " ")
    }

    fn list_item(&mut self, item: &Value, scope: Scope) -> String {
        let label = string(&item["label"]).filter(|label| label.contains(char::is_alphanumeric));
        let number = || Some(format!("{}.", item["value"].as_i64()?));
        let marker = label.or_else(number).unwrap_or_else(|| "-".into());
        let checkbox = match (item["has_checkbox"] == true, item["is_checked"] == true) {
            (_, true) => "[x] ",
            (true, false) => "[ ] ",
            (false, false) => "",
        };
        let first = without_commands(&format!("{marker} {checkbox}"));
        let indent = " ".repeat(marker.len().min(5) + 1);
        let blocks = items(&item["blocks"]).iter();
        let body = joined(blocks.map(|block| self.block(block, scope)), "\n");
        markdown::indented(&body, &first, &indent)
    }

    fn table(&mut self, rows: &[Value], scope: Scope) -> String {
        // For each column, the first row that no cell from above covers.
        let mut free_from = [0_usize; WIDEST_SPAN];
        let span = |value: &Value| value.as_u64().unwrap_or(1).clamp(1, 1 << 16) as usize;
        let (mut lines, mut columns) = (Vec::new(), 0);
        for (row, cells) in rows.iter().enumerate() {
            let mut written = Vec::new();
            for cell in items(cells) {
                while free_from.get(written.len()).is_some_and(|free| row < *free) {
                    written.push(String::new());
                }
                let covered = free_from.iter_mut().skip(written.len());
                for free in covered.take(span(&cell["colspan"])) {
                    *free = row + span(&cell["rowspan"]);
                }
                let text = self.text(&cell["text"], scope);
                written.push(text.replace('|', "\\|").replace('\n', "<br>"));
            }
            columns = columns.max(written.len());
            lines.push(written);
        }
        let Some(header) = lines.first_mut().filter(|_| columns > 0) else {
            return String::new();
        };
        header.resize(columns, String::new());
        lines.insert(1, vec!["---".into(); columns]);
        let line = |cells: &Vec<String>| format!("| {} |", cells.join(" | "));
        joined(lines.iter().map(line), "\n")
    }

    /// A `RichText`: a string, an array of them, or an object that formats one.
    fn text(&mut self, text: &Value, scope: Scope) -> String {
        match (text, scope.deeper()) {
            (Value::String(words), _) if scope.is_inert && !scope.is_code => {
                without_commands(words)
            }
            (Value::String(words), _) => words.clone(),
            (Value::Array(_) | Value::Object(_), None) => TOO_DEEP.into(),
            (Value::Array(parts), Some(scope)) => {
                parts.iter().map(|part| self.text(part, scope)).collect()
            }
            (Value::Object(_), Some(scope)) => self.formatted(text, scope),
            _ => String::new(),
        }
    }

    fn formatted(&mut self, text: &Value, scope: Scope) -> String {
        let kind = text["type"].as_str().unwrap_or_default();
        let inside = match kind {
            "code" => scope.code(),
            "strikethrough" => scope.inert(),
            _ => scope,
        };
        let words = self.text(&text["text"], inside);
        let around = |mark| wrapped(mark, &words, mark);
        match kind {
            "custom_emoji" => without_commands(text["alternative_text"].as_str().unwrap_or("")),
            "mathematical_expression" => format!("${}$", expression(text)),
            _ if scope.is_code => words,
            "bold" => around("**"),
            "italic" => around("*"),
            "strikethrough" => around("~~"),
            "spoiler" => around("||"),
            "marked" => around("=="),
            "subscript" => wrapped("<sub>", &words, "</sub>"),
            "superscript" => wrapped("<sup>", &words, "</sup>"),
            "code" if !words.is_empty() => markdown::code_span(&words),
            "date_time" => markdown::date_time(&words, &text["unix_time"]),
            "url" | "email_address" | "phone_number" | "bank_card_number" => {
                markdown::link(&words, &text[kind])
            }
            "reference_link" => format!("{words}[^{}]", label(&text["reference_name"])),
            "reference" => format!("[^{}]: {words}", label(&text["name"])),
            "text_mention" => {
                self.0.mentioned_ids.extend(string(&text["user"]["id"]));
                markdown::mention(&words, &text["user"])
            }
            "mention" => {
                let name = text["username"].as_str().unwrap_or_default();
                let name = format!("@{}", name.trim_start_matches('@'));
                self.0.note_mention(&name);
                match words.eq_ignore_ascii_case(&name) {
                    true => words,
                    false => markdown::link(&words, &name.into()),
                }
            }
            "bot_command" => {
                self.0.note_mention(&words);
                words
            }
            _ => words,
        }
    }
}

/// The parts that are not empty.
fn joined(parts: impl IntoIterator<Item = String>, separator: &str) -> String {
    let parts: Vec<_> = parts.into_iter().filter(|it| !it.is_empty()).collect();
    parts.join(separator)
}

fn wrapped(before: &str, words: &str, after: &str) -> String {
    match words.is_empty() {
        true => String::new(),
        false => [before, words, after].concat(),
    }
}

/// In LaTeX, `a /t` is a division.
fn expression(math: &Value) -> String {
    without_commands(math["expression"].as_str().unwrap_or_default())
}

fn label(name: &Value) -> String {
    let name = name.as_str().unwrap_or_default();
    name.replace(|c: char| !c.is_alphanumeric(), "-")
}
