//! Telling a line of code that has no fence from a line of prose.

/// Words that start a statement in some language, and in lower case seldom start a line of prose.
const KEYWORDS: &str = "assert async await case catch class const def elif else except export \
    finally fn for foreach from func function if import lambda let local my print private \
    protected public raise return self static switch throw try use var void while with yield";

/// Programs that start a line of a shell.
const COMMANDS: &str = "apt brew cargo cd chmod conda cp curl docker echo git kubectl mkdir \
    mv npm npx pip pip3 python python3 rm sudo systemctl wget yarn";

/// Whether `line` is a statement, a comment or a tag. In doubt it is not.
pub(crate) fn looks_like_code(line: &str) -> bool {
    let line = line.trim();
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_$@.".contains(c);
    let (name, rest) = line.split_at(line.find(|c| !is_in_name(c)).unwrap_or(line.len()));
    if name.is_empty() {
        // The renderer puts a noncharacter after each `<`.
        let tag = line
            .strip_prefix('<')
            .map(|tag| tag.trim_start_matches(|c: char| !c.is_ascii()));
        let is_tag = matches!(
            tag.map(str::as_bytes),
            Some([b'a'..=b'z' | b'/' | b'!', .., b'>'] | [b'?', ..])
        );
        let starts = ["//", "/*", "#!", "#include", "#define", "}", ");", "];"];
        let is_entry = line.starts_with(['"', '\''])
            && line.ends_with([',', '{', '['])
            && (line.contains("\":") || line.contains("=>"));
        let is_spreadsheet = matches!(line.as_bytes(), [b'=', b'A'..=b'Z', .., b')']);
        return is_tag
            || is_spreadsheet
            || is_entry
            || line == "{"
            || starts.iter().any(|start| line.starts_with(start));
    }
    // The number of an item, or a price.
    if name
        .trim_start_matches('$')
        .starts_with(|c: char| c.is_ascii_digit())
    {
        return false;
    }
    let is_assigned = ["=", "<- ", "+= ", "-= ", "*= ", ":= "]
        .iter()
        .any(|sign| rest.trim_start().starts_with(sign));
    let is_applied = ["(", "[", "->", "::"]
        .iter()
        .any(|sign| rest.starts_with(sign));
    let is_statement = || {
        KEYWORDS.split(' ').any(|keyword| keyword == name)
            && (line.ends_with([':', ';']) || rest.contains(['(', '=']) || line.contains("import "))
    };
    let is_sentence = name.starts_with(|c: char| c.is_ascii_uppercase()) && rest.starts_with(' ');
    let is_call = is_applied && (line.ends_with([')', ';', ',', '(', '[']) || rest.contains(" = "));
    let has_form = ((is_assigned || is_call) && name != "$")
        || line.ends_with('{')
        || (!is_sentence && line.ends_with(';') && rest.contains(['(', '=']) && line.is_ascii())
        || is_statement()
        || (rest.starts_with([' ', '-'])
            && line.is_ascii()
            && COMMANDS.split(' ').any(|command| command == name));
    has_form && !is_english(line)
}

/// Whether `line` has words that code would have only in a string or a comment, and has neither.
fn is_english(line: &str) -> bool {
    let is_telling = |(at, word): (usize, &str)| match word {
        "is" | "are" | "was" | "has" | "can" | "lets" | "uses" => at == 1,
        "the" | "where" | "about" | "because" => at > 0,
        _ => false,
    };
    !line.contains(['"', '\'', '#', ';', '{', '%'])
        && !["//", "/*", "--", "echo "]
            .iter()
            .any(|it| line.contains(it))
        && line.split(' ').enumerate().any(is_telling)
}

/// Code of several lines that is known by its start. Each kind has its own way to end.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Listing {
    Program,
    Yaml,
    Diff,
    Tex,
}

impl Listing {
    /// The code that `line` starts, if the line below it is `next`.
    pub(crate) fn starting(line: &str, next: &str) -> Option<Self> {
        let content = line.trim();
        let starts = |starts: &[&str]| starts.iter().any(|start| content.starts_with(start));
        let ends = |ends: &[&str]| ends.iter().any(|end| content.ends_with(end));
        let is_program = match content.as_bytes().first()? {
            // A formula that is too long, or has a blank line.
            b'\\' | b'$' if matches!(content, "\\[" | "$$") => {
                return next.contains('\\').then_some(Self::Tex);
            }
            b'\\' => return starts(&["\\documentclass", "\\begin{"]).then_some(Self::Tex),
            b'@' | b'd' | b'-' if starts(&["@@ -", "diff --git ", "--- a/"]) => {
                return Some(Self::Diff);
            }
            b'#' => starts(&["#!/", "#include"]) || (ends(&["{"]) && !starts(&["# ", "##"])),
            b'<' => {
                starts(&["<!DOCTYPE ", "<html", "<script", "<style", "<template"]) && ends(&[">"])
            }
            b'(' => starts(&[
                "(define ",
                "(defun ",
                "(defvar ",
                "(defparameter ",
                "(defn ",
            ]),
            b'S' if starts(&["SELECT "]) => {
                content.contains(" FROM ") || next.trim_start().starts_with("FROM ")
            }
            b'C' if starts(&["CREATE TABLE "]) => true,
            b'F' if starts(&["FROM "]) => content.contains(':'),
            b'd' | b'c' if starts(&["def ", "class "]) && ends(&["):"]) => true,
            b'f' | b'w' | b'i' if ends(&["; do", "; then"]) => true,
            _ => ends(&["{"]) && looks_like_code(content),
        };
        match is_program {
            true => Some(Self::Program),
            false => starts_yaml(line, next).then_some(Self::Yaml),
        }
    }
}

fn starts_yaml(line: &str, next: &str) -> bool {
    /// Words that lead from a formula to a list.
    const LINKS: &str = "and e.g. else given hence i.e. or so then therefore thus where with";
    let Some((key, value)) = yaml_entry(line) else {
        return false;
    };
    let is_item = |line: &str| line.trim_start().starts_with("- ");
    let is_deeper = next.len() - next.trim_start().len() > line.len() - line.trim_start().len();
    let is_lower = |key: &str| !key.starts_with(|c: char| c.is_ascii_uppercase());
    let below = yaml_entry(next);
    if !is_lower(key) {
        let is_map = below.is_some_and(|(_, value)| value.is_empty()) && !is_item(next);
        return value.is_empty() && is_deeper && is_map && !is_item(line);
    }
    let has_entry = below.is_some_and(|(key, _)| is_lower(key));
    !LINKS.split(' ').any(|link| link == key)
        && match is_item(line) {
            true => has_entry && is_deeper && (value.is_empty() || !is_item(next)),
            false => has_entry || (value.is_empty() && is_item(next)),
        }
}

/// The key and the value of a `key: value` or a `- key: value`.
pub(crate) fn yaml_entry(line: &str) -> Option<(&str, &str)> {
    let line = line.trim_start();
    let line = line.strip_prefix("- ").unwrap_or(line);
    let is_in_key = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-./".contains(byte);
    let (key, rest) = line.split_at(line.bytes().take_while(is_in_key).count());
    let value = rest.strip_prefix(':')?;
    let is_entry = key.starts_with(|c: char| c.is_ascii_alphabetic())
        && !value.starts_with(|c: char| !c.is_whitespace());
    is_entry.then(|| (key, value.trim()))
}

/// Whether the backslashes of `word` are part of a path or a pattern, and escape nothing.
pub(crate) fn is_path_or_pattern(word: &str) -> bool {
    const PARTS: [&str; 11] = [
        "(.*", ".*?", "(.+", "([^", "(?:", "[0-9]", "[a-z]", "[A-Z]", "[a-zA-Z]", "..\\_", "¯\\",
    ];
    let bytes = word.as_bytes();
    let mut at = 0;
    while let Some(skipped) = bytes.iter().skip(at).position(|&byte| byte == b'\\') {
        at += skipped;
        let is_separator = match &bytes[at + 1..] {
            // Whoever escapes one underscore escapes the next.
            [b'_', b'_', b'a'..=b'z', ..] => true,
            [b'*', b'.', b'a'..=b'z' | b'*', ..] => at > 0,
            [next, ..] => !next.is_ascii_punctuation(),
            [] => false,
        };
        if is_separator {
            return true;
        }
        at += 2;
    }
    let start = word.trim_start_matches(['(', '"', '\'', '*']);
    let has_root = match start.as_bytes() {
        [b'A'..=b'Z' | b'c' | b'd', b':', b'\\', ..] | [b'.' | b'~', b'\\', ..] | [b'^', ..] => {
            true
        }
        [b'%', b'A'..=b'Z' | b'a'..=b'z', ..] => start.contains("%\\"),
        _ => start.starts_with("$env:") || start.starts_with("HKEY_"),
    };
    has_root || PARTS.iter().any(|part| word.contains(part))
}

/// Whether `text` has a path that starts with a drive, and so may go on after a space.
pub(crate) fn has_drive(text: &[u8]) -> bool {
    let is_drive = |part: &[u8]| matches!(part, [b'A'..=b'Z', b':', b'\\']);
    text.windows(3).any(is_drive)
}
