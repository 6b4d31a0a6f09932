//! Finding formulas. The chunker and the renderer share this rule.
//!
//! A search stops at the next opener of its own kind, so trying every opener of a text takes linear
//! time.

/// The most bytes of a formula, with its delimiters.
const MAX_LEN: usize = 2048;

/// The same between single dollars. It is lower because each price holds a stream back this far.
const MAX_DOLLAR_LEN: usize = 512;

/// The environments that are a formula with no other delimiter.
const ENVIRONMENTS: &str = "align align* aligned alignat alignat* array bmatrix cases eqnarray \
    eqnarray* equation equation* gather gather* matrix multline multline* pmatrix split vmatrix";

/// What starts at a `$` or a `\`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Formula {
    /// A formula of this many bytes, with its delimiters.
    Len(usize),
    Absent,
    /// Text yet to come decides.
    NotYet,
}

/// Whether `text` starts with a formula. It follows the character `before`, and is `growing` if
/// more of it may come. The caller skips code, and each character that a backslash escapes.
///
/// A formula holds no backtick and no blank line, and between single dollars no line break.
pub(crate) fn formula_at(before: Option<char>, text: &str, growing: bool) -> Formula {
    let undecided = match growing {
        true => Formula::NotYet,
        false => Formula::Absent,
    };
    let end;
    let (open, close) = match text.as_bytes() {
        [b'$', ..] if before == Some('$') => return Formula::Absent,
        [b'$'] | [b'\\'] => return undecided,
        [b'$', b'$', ..] => ("$$", "$$"),
        [b'$', ..] => ("$", "$"),
        [b'\\', b'(', ..] => ("\\(", "\\)"),
        [b'\\', b'[', ..] => ("\\[", "\\]"),
        [b'\\', b'b', ..] => match environment(text) {
            Ok(name) => {
                end = format!("\\end{{{name}}}");
                (&text[.."\\begin{}".len() + name.len()], end.as_str())
            }
            Err(Formula::NotYet) => return undecided,
            Err(other) => return other,
        },
        _ => return Formula::Absent,
    };
    let len = match closer_end(text, open, close) {
        Formula::Len(len) => len,
        Formula::NotYet => return undecided,
        Formula::Absent => return Formula::Absent,
    };
    let (body, after) = (&text[open.len()..len - close.len()], &text[len..]);
    if growing && open.starts_with('$') && matches!(after, "" | "t") {
        return Formula::NotYet;
    }
    // `H$_2$O` and `5$\times$3` are formulas, unlike `US$` or the pattern `f\(x\)`.
    let is_suffix =
        body.starts_with(['_', '^']) || body.starts_with("\\ ^") || starts_with_command(body);
    let follows = |class: fn(&char) -> bool| before.as_ref().is_some_and(class) && !is_suffix;
    let is_formula = match open {
        _ if body.trim().is_empty() => false,
        "\\(" | "\\[" if is_pattern(body) => false,
        "$" => !follows(char::is_ascii_alphanumeric) && is_inline(body, after, is_suffix),
        "$$" => !after.starts_with('$') && is_display(body),
        "\\(" => !follows(char::is_ascii_alphabetic) || body.starts_with(' '),
        "\\[" => is_bracketed(body),
        _ => true,
    };
    match is_formula {
        true => Formula::Len(len),
        false => Formula::Absent,
    }
}

/// The LaTeX of a formula that [`formula_at`] found.
pub(super) fn body(formula: &str) -> &str {
    let delimiter = match formula.as_bytes() {
        [b'\\', b'b', ..] => 0,
        [b'\\', ..] | [b'$', b'$', ..] => 2,
        _ => 1,
    };
    &formula[delimiter..formula.len() - delimiter]
}

/// The name in the `\begin{name}` that `text` starts with.
fn environment(text: &str) -> Result<&'static str, Formula> {
    let Some(rest) = text.strip_prefix("\\begin{") else {
        let is_partial = "\\begin{".starts_with(text);
        return Err(if is_partial {
            Formula::NotYet
        } else {
            Formula::Absent
        });
    };
    let mut names = ENVIRONMENTS.split(' ');
    let is_named = |name: &&str| rest.strip_prefix(name).is_some_and(|r| r.starts_with('}'));
    match names.clone().find(is_named) {
        Some(name) => Ok(name),
        None if names.any(|name| name.starts_with(rest)) => Err(Formula::NotYet),
        None => Err(Formula::Absent),
    }
}

/// Where the first `close` ends, if nothing before it rules a formula out.
fn closer_end(text: &str, open: &str, close: &str) -> Formula {
    let reach = if open == "$" { MAX_DOLLAR_LEN } else { MAX_LEN };
    let bytes = &text.as_bytes()[..text.len().min(reach)];
    let (mut at, mut is_blank) = (open.len(), false);
    while let Some(&byte) = bytes.get(at) {
        let rest = &bytes[at..];
        match byte {
            b'$' | b'\\' if rest.starts_with(close.as_bytes()) => {
                return Formula::Len(at + close.len());
            }
            b'\\' if rest.starts_with(open.as_bytes()) => return Formula::Absent,
            b'\\' if matches!(rest.get(1), Some(b'\\' | b'$')) => at += 1,
            b'`' => return Formula::Absent,
            b'~' | b'#' if is_blank => return Formula::Absent,
            b'\n' | b'\r' if is_blank || open == "$" => return Formula::Absent,
            b'\r' if rest.get(1) == Some(&b'\n') => at += 1,
            _ => {}
        }
        is_blank = matches!(byte, b'\n' | b'\r') || (is_blank && b" \t>".contains(&byte));
        at += 1;
    }
    match text.len() < reach {
        true => Formula::NotYet,
        false => Formula::Absent,
    }
}

/// Whether `body` between single dollars is no stretch between two prices or two variables.
fn is_inline(body: &str, after: &str, is_suffix: bool) -> bool {
    let inner = body.trim();
    let is_tex = has_command(inner);
    let goes_on = match after.as_bytes() {
        [b't', b'h', ..] => inner.len() > 1 && !is_suffix,
        [b'$', ..] => true,
        [b'{' | b'(', ..] if body.as_bytes()[0] == after.as_bytes()[0] => true,
        [next, ..] if next.is_ascii_alphanumeric() => {
            let ends_operand = body.ends_with(|c: char| c.is_alphanumeric() || "}+-".contains(c));
            let is_php = body.starts_with('_') && body.len() > 2 && !body.contains(['{', '\\']);
            !is_suffix || !ends_operand || is_php
        }
        _ => false,
    };
    if goes_on || inner.contains("**") {
        return false;
    }
    let is_padded = match [body.starts_with(' '), body.ends_with(' ')] {
        [false, false] => false,
        [true, true] => true,
        _ => {
            return starts_with_command(inner)
                || (is_tex
                    && inner.contains(" \\")
                    && !inner.starts_with(|c: char| c.is_ascii_digit()));
        }
    };
    let is_amount = inner.starts_with(|c: char| c.is_ascii_digit());
    let dangles = inner.starts_with(['+', '=', '<', '>', '*', '('])
        && !inner.contains(char::is_alphabetic)
        || inner.starts_with(['=', '+'])
        || inner.starts_with("- ")
        || inner.starts_with("| ")
        || inner.ends_with(['+', '-', '=', '*', ',', '–', '~']);
    is_tex
        || !(is_prose(inner)
            || (is_padded && (dangles || !inner.contains(char::is_alphanumeric)))
            || (is_amount
                && inner.contains(' ')
                && has_word(inner, 3)
                && !inner.contains(['^', '_']))
            || (is_amount && inner.contains('|') && !inner.contains('='))
            || (inner.starts_with('{') && !inner.contains('^'))
            || inner.starts_with(['/', ',', '.', ':', ';', '?', '\'', '@', '#'])
            || inner.ends_with(['/', ':', ';'])
            || inner.contains('"')
            || inner.contains("->")
            || !is_balanced(inner))
}

/// Whether `body` between double dollars is no price level, process id or quoted SQL.
fn is_display(body: &str) -> bool {
    let inner = body.trim();
    has_command(inner)
        || (inner.contains(char::is_alphanumeric)
            && !is_prose(inner)
            && !inner.contains(['$', ';', '"'])
            && !inner.starts_with("| ")
            && !inner.starts_with([',', '.', ':', ')']))
}

/// Whether `body` between `\[` and `\]` is no text in escaped brackets, as `\[1\]` is.
fn is_bracketed(body: &str) -> bool {
    let is_padded = body.starts_with(char::is_whitespace) && body.ends_with(char::is_whitespace);
    let has_sign = body.contains(['=', '^', '{'])
        || ((body.contains(['+', '<', '>', '_']) || body.contains(" - ") || body.ends_with('!'))
            && !has_word(body, 3));
    let is_set_apart = body.trim_start_matches(' ').starts_with(['\n', '\r']);
    has_command(body) || has_sign || (is_padded && (is_set_apart || !is_prose(body.trim())))
}

/// Whether `body` is part of a regular expression, as in `\((.*)\)`.
fn is_pattern(body: &str) -> bool {
    let is_class = |class: &str| {
        body.match_indices(class)
            .any(|(at, _)| !body[at + 2..].starts_with(char::is_alphabetic))
    };
    [".*", "(.+", "[^", "(?:", "[0-9", "[a-z", "[A-Z"]
        .iter()
        .any(|part| body.contains(part))
        || body.starts_with(".+")
        || ["\\d", "\\s", "\\w"].into_iter().any(is_class)
}

fn starts_with_command(text: &str) -> bool {
    matches!(text.as_bytes(), [b'\\', next, ..] if next.is_ascii_alphabetic() || b"{%,".contains(next))
}

fn has_command(text: &str) -> bool {
    memchr::memchr_iter(b'\\', text.as_bytes()).any(|at| starts_with_command(&text[at..]))
}

/// Whether `text` has words, and nothing that only a formula would.
fn is_prose(text: &str) -> bool {
    let has_sign = text.contains(['=', '^', '_', '+', '<', '>']);
    let shortest = if text.starts_with(|c: char| c.is_ascii_digit()) {
        2
    } else {
        3
    };
    let is_foreign = |c: char| c.is_alphabetic() && c > '\u{3FF}';
    let has_words = text.contains(char::is_whitespace)
        && (has_word(text, shortest) || text.split(' ').any(|word| ["or", "to"].contains(&word)));
    !has_sign && (has_words || text.contains(is_foreign))
}

/// Whether `text` has so many letters in a row that are no function, and no points of a figure.
fn has_word(text: &str, shortest: usize) -> bool {
    const FUNCTIONS: [&str; 9] = ["log", "ln", "sin", "cos", "tan", "mod", "max", "min", "gcd"];
    text.split(|c: char| !c.is_alphabetic()).any(|word| {
        word.chars().nth(shortest - 1).is_some()
            && !FUNCTIONS.contains(&word)
            && (shortest == 2 || !word.bytes().all(|byte| byte.is_ascii_uppercase()))
    })
}

/// Whether each bracket is closed, by one of any kind, as in `[0, 1)`.
fn is_balanced(text: &str) -> bool {
    let depth = text.bytes().try_fold(0_usize, |depth, byte| match byte {
        b'(' | b'[' | b'{' => Some(depth + 1),
        b')' | b']' | b'}' => depth.checked_sub(1),
        _ => Some(depth),
    });
    depth == Some(0)
}
