//! What is read before Markdown is: formulas, `<br>`, `<sub>`, `<sup>`, references, and what
//! would take the row of a table apart.

use std::{collections::HashSet, ops::Range};

use super::{
    formula::{self, Formula, formula_at},
    latex,
    literal::{Literals, line_around, neighbours},
    rows::{self, Hidden},
    url,
};
use crate::util::looks_like_code;

/// The longest label of a reference, and the longest subscript that is read as a whole.
const MAX_LABEL: usize = 200;

/// A part of the source that the parser does not get to see.
#[derive(Debug)]
pub(super) struct Insert {
    pub(super) range: Range<usize>,
    pub(super) shown: Shown,
}

#[derive(Debug)]
pub(super) enum Shown {
    Text(String),
    /// A formula with its delimiters, and without the margin of its lines.
    Formula(String),
    Code(String),
    Break,
}

/// The inserts of `text`, in order. Some of them may turn out to be in code.
pub(super) fn find(text: &str) -> Vec<Insert> {
    let mut finder = Finder {
        text,
        literals: Literals::new(text),
        defined: None,
        inserts: Vec::new(),
        open_script: None,
        html_line: None,
    };
    let mut addresses = url::bare_urls(text).peekable();
    let bytes = text.as_bytes();
    let mut at = 0;
    while let Some(skipped) = bytes[at..]
        .iter()
        .position(|byte| matches!(byte, b'$' | b'\\' | b'<' | b'['))
    {
        at += skipped;
        while addresses.next_if(|address| address.end <= at).is_some() {}
        let end = match bytes[at] {
            b'<' => finder.tag(at),
            b'[' => finder.reference(at),
            _ if addresses.peek().is_some_and(|address| address.start < at) => None,
            // The formulas of a document are part of its source.
            b'\\'
                if text[at..].starts_with("\\documentclass")
                    && text[..at].ends_with('\n') == (at > 0) =>
            {
                Some(document_end(text, at))
            }
            _ => finder.formula(at),
        };
        let is_escape =
            bytes[at] == b'\\' && bytes.get(at + 1).is_some_and(u8::is_ascii_punctuation);
        at = end.unwrap_or(at + 1 + usize::from(is_escape));
    }
    with_rows(text, finder.inserts)
}

/// Where the TeX document at `start` ends, or the fence that it is in.
fn document_end(text: &str, start: usize) -> usize {
    let is_inside = |line: &&str| {
        !["\\end{document}", "```", "~~~"]
            .iter()
            .any(|end| line.contains(end))
    };
    let lines = text[start..].split_inclusive('\n').take_while(is_inside);
    start + lines.map(str::len).sum::<usize>().max(1)
}

/// Adds the inserts that keep the rows of tables whole.
fn with_rows(text: &str, mut inserts: Vec<Insert>) -> Vec<Insert> {
    let hidden = rows::find(text, |at| {
        let next = inserts.get(inserts.partition_point(|it| it.range.end <= at));
        next.is_some_and(|it| it.range.contains(&at))
    });
    if hidden.is_empty() {
        return inserts;
    }
    inserts.extend(hidden.into_iter().map(|(range, hidden)| {
        let shown = match hidden {
            Hidden::Break => Shown::Break,
            Hidden::Pipe => Shown::Text("|".into()),
            Hidden::Code => Shown::Code(text[range.start + 1..range.end - 1].replace("\\|", "|")),
        };
        Insert { range, shown }
    }));
    inserts.sort_by_key(|it| it.range.start);
    inserts.dedup_by(|later, earlier| later.range.start < earlier.range.end);
    inserts
}

struct Finder<'a> {
    text: &'a str,
    literals: Literals<'a>,
    /// The labels that this text defines, once they are needed.
    defined: Option<HashSet<String>>,
    inserts: Vec<Insert>,
    /// Where the tag starts that closes a script with markup in it.
    open_script: Option<usize>,
    /// The start of the line last asked about, and whether it is HTML.
    html_line: Option<(usize, bool)>,
}

impl Finder<'_> {
    fn push(&mut self, range: Range<usize>, shown: Shown) -> Option<usize> {
        let end = range.end;
        self.inserts.push(Insert { range, shown });
        Some(end)
    }

    fn replace(&mut self, range: Range<usize>, text: impl Into<String>) -> Option<usize> {
        self.push(range, Shown::Text(text.into()))
    }

    fn formula(&mut self, at: usize) -> Option<usize> {
        let (before, rest) = self.text.split_at(at);
        let Formula::Len(len) = formula_at(before.chars().next_back(), rest, false) else {
            return None;
        };
        // A prime is no quote, so only what touches the text before it is taken for code.
        if before.ends_with(|c: char| c.is_ascii_graphic()) && self.literals.is_in_string(at) {
            return None;
        }
        let source = match rest[..len].contains('\n') {
            true => outdented(&rest[..len], &before[line_around(before, at)]),
            false => rest[..len].to_owned(),
        };
        self.push(at..at + len, Shown::Formula(source))
    }

    fn tag(&mut self, at: usize) -> Option<usize> {
        let rest = &self.text[at..];
        let is = |tag: &str| {
            rest.get(..tag.len())
                .is_some_and(|start| start.eq_ignore_ascii_case(tag))
        };
        if self.open_script == Some(at) {
            return self.replace(at..at + "</sub>".len(), ")");
        }
        let tags = ["<br>", "<br/>", "<br />", "</br>", "<sub>", "<sup>"];
        let tag = tags.into_iter().find(|tag| is(tag))?;
        let end = at + tag.len();
        let is_mentioned = [" tag", " element"]
            .iter()
            .any(|noun| self.text[end..].starts_with(noun));
        let is_in_sentence = self.text[..at].ends_with(' ')
            && [" and ", " or ", " to ", " for ", " is ", " in "]
                .iter()
                .any(|word| self.text[end..].starts_with(word));
        if is_mentioned || is_in_sentence || self.is_in_html(at) {
            return None;
        }
        match tag {
            "<sub>" => self.script(at..end, '_', "</sub>"),
            "<sup>" => self.script(at..end, '^', "</sup>"),
            _ => self.push(at..end, Shown::Break),
        }
    }

    /// Whether the tag at `at` is part of unfenced code, where it is shown like the other tags.
    fn is_in_html(&mut self, at: usize) -> bool {
        let (line, is_code) = self.literals.line(at);
        if let Some((_, known)) = self.html_line.filter(|(start, _)| *start == line.start) {
            return known;
        }
        let content = self.text[line.clone()].trim_start();
        let is_html = match starts_with_read_tag(content) {
            true => neighbours(self.text, line.clone())
                .into_iter()
                .any(is_other_tag),
            // An equation such as `K = x<sup>2</sup>` has no quotes.
            false => is_code && (content.starts_with('<') || content.contains(['"', '\''])),
        };
        self.html_line = Some((line.start, is_html));
        is_html
    }

    fn script(&mut self, open: Range<usize>, mark: char, close: &str) -> Option<usize> {
        let rest = &self.text.as_bytes()[open.end..];
        let len = rest
            .iter()
            .take(MAX_LABEL)
            .position(|byte| b"<\n|".contains(byte))?;
        let end = open.end + len + close.len();
        self.text
            .get(open.end + len..end)
            .filter(|tag| tag.eq_ignore_ascii_case(close))?;
        let inner = &self.text[open.end..open.end + len];
        let is_marked =
            inner.len() > 1 && (inner.contains(['*', '`', '&', '$', '\\']) || inner.contains("]("));
        if is_marked {
            self.open_script = Some(open.end + len);
            return self.replace(open, format!("{mark}("));
        }
        let stands_alone = !self.text[..open.start].ends_with(|c: char| !c.is_whitespace());
        // A citation, a footnote's star and small print read well on the line.
        let is_citation = inner.starts_with('[') && !inner.contains(['/', '+']);
        let is_small_print = stands_alone && inner.contains(' ') && !inner.contains('+');
        let mut shown = match is_citation || is_small_print || inner.starts_with('*') {
            true => inner.to_owned(),
            false => latex::script(mark, inner.trim()),
        };
        // A letter would seem to extend the script of `v_f`.
        if shown.starts_with(mark)
            && !shown.ends_with(')')
            && self.text[end..].starts_with(|c: char| c.is_ascii_alphanumeric())
        {
            shown.push(' ');
        }
        self.replace(open.start..end, shown)
    }

    /// Makes `label [1]` of `[label][1]`, and `[1]` of `[1]:` and `[^1]`. No link is made, and no
    /// definition dropped, because the two may be in different messages.
    fn reference(&mut self, at: usize) -> Option<usize> {
        let text = self.text;
        let label = bracketed(&text[at..])?;
        let end = at + label.len() + 2;
        let (before, after) = (&text[..at], &text[end..]);
        let is_definition = is_definition(label, after) && starts_line(before);
        if let Some(note) = label.strip_prefix('^') {
            let is_number = note.parse::<u16>().is_ok_and(|number| number > 0)
                && !after.starts_with(['+', '{']);
            let is_note = is_definition
                || self.is_defined(label)
                || (is_number && !self.literals.is_code(at));
            is_note.then_some(())?;
            return self.replace(at..end + usize::from(is_definition), format!("[{note}]"));
        }
        if is_definition {
            return self.replace(at..end + 1, format!("[{label}]"));
        }
        let name = bracketed(after).filter(|name| !name.starts_with('^'))?;
        let is_index = before.ends_with(|c: char| c.is_ascii_alphanumeric() || "_])".contains(c));
        let is_link = after[name.len() + 2..].starts_with('(');
        let is_citation = !label.contains(char::is_alphabetic);
        if is_index
            || is_link
            || is_citation
            || label.contains(['$', '\\', '<', '|'])
            || self.literals.is_code(at)
        {
            return None;
        }
        if name.is_empty() {
            return self
                .is_defined(label)
                .then(|| self.replace(end..end + 2, ""))?;
        }
        let is_slug = name.len() > 1
            && name.bytes().all(|b| b.is_ascii_lowercase() || b == b'-')
            && !name.starts_with("a-z");
        let is_likely = (name.bytes().all(|byte| byte.is_ascii_digit()) && label.len() > 1)
            || (is_slug && label.contains(' '));
        (is_likely || self.is_defined(name)).then_some(())?;
        let is_image = [" !", "\n!", "[!"]
            .iter()
            .any(|start| before.ends_with(start))
            || before == "!";
        self.replace(at - usize::from(is_image)..at + 1, "");
        self.replace(end - 1..end + name.len() + 2, format!(" [{name}]"))
    }

    fn is_defined(&mut self, label: &str) -> bool {
        let defined = self.defined.get_or_insert_with(|| {
            let labels = self.text.lines().map(str::trim_start).filter_map(|line| {
                bracketed(line).filter(|label| is_definition(label, &line[label.len() + 2..]))
            });
            labels.map(str::to_lowercase).collect()
        });
        defined.contains(&label.to_lowercase())
    }
}

/// What is between the `[` that `text` starts with and its `]`.
fn bracketed(text: &str) -> Option<&str> {
    let rest = text.strip_prefix('[')?;
    let len = rest
        .bytes()
        .take(MAX_LABEL)
        .position(|byte| b"[]\n`".contains(&byte))?;
    rest[len..].starts_with(']').then(|| &rest[..len])
}

/// Whether `[label]` and what comes `after` it define a footnote or a web address.
fn is_definition(label: &str, after: &str) -> bool {
    after.strip_prefix(": ").is_some_and(|target| {
        let is_note = label.len() > 1 && label.starts_with('^');
        is_note
            || ["http", "<http", "www."]
                .iter()
                .any(|start| target.starts_with(start))
    })
}

fn starts_line(before: &str) -> bool {
    let before = before.trim_end_matches([' ', '>']);
    before.is_empty() || before.ends_with('\n')
}

/// Whether `line` is HTML, and not only what is read in prose too.
fn is_other_tag(line: &str) -> bool {
    let line = line.trim_start();
    line.starts_with('<') && !starts_with_read_tag(line) && looks_like_code(line)
}

fn starts_with_read_tag(line: &str) -> bool {
    ["<br", "<sub>", "<sup>"]
        .iter()
        .any(|tag| line.starts_with(tag))
}

/// `formula` without the quotation marks and the indentation of its lines. Its first line starts
/// with `margin`.
fn outdented(formula: &str, margin: &str) -> String {
    let is_margin = |c: char| c == '>' || c.is_whitespace();
    let quotes = margin
        .chars()
        .take_while(|&c| is_margin(c) || c == '-')
        .filter(|&c| c == '>')
        .count();
    let lines = formula.lines().map(|mut line| {
        for _ in 0..quotes.min(line.len()) {
            line = line
                .trim_start()
                .strip_prefix('>')
                .unwrap_or(line.trim_start());
        }
        line.trim()
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// `formula` in Unicode, if it can be written so. In a table, `\|` may mean one bar or two.
pub(super) fn to_unicode(formula: &str, is_in_cell: bool) -> Option<String> {
    match is_in_cell && formula.contains("\\|") {
        true => None,
        false => latex::to_unicode(formula::body(formula)),
    }
}
