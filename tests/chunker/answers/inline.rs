//! What a reader expects to see of one line: which marks are markup, and which are meant.

use super::{
    judge::{Excuse, Fault},
    latex,
    pattern::{Pattern, all, any, maybe, one_of, text},
    platform::{address_at, phone_link_at, unescape},
};

#[derive(Clone)]
pub struct Part {
    pub pattern: Pattern,
    /// The fault if the pattern is not found.
    pub fault: Fault,
    pub role: Role,
}

#[derive(Clone, PartialEq)]
pub enum Role {
    Text,
    /// A formula or an address, which is not cut where it fits a message.
    Whole,
    /// Markup to one reader and text to another, so that it may show or not.
    Unclear(Excuse),
    /// The start of a table's cell in this column.
    Cell(usize),
}

pub fn part(fault: Fault, pattern: Pattern) -> Part {
    let is_whole = matches!(fault, Fault::Formula | Fault::Address);
    let role = if is_whole { Role::Whole } else { Role::Text };
    Part {
        pattern,
        fault,
        role,
    }
}

pub fn unclear(marks: &str, excuse: Excuse) -> Part {
    excused(excuse, maybe(text(marks)))
}

fn excused(excuse: Excuse, pattern: Pattern) -> Part {
    Part {
        role: Role::Unclear(excuse),
        ..part(Fault::Marks, pattern)
    }
}

/// Whether a line outside any fence is a program's.
pub fn is_code(line: &str) -> bool {
    const STARTS: [&str; 9] = [
        "def ", "import ", "#include", "#!/", "return ", "print(", "//", "} ", "elif ",
    ];
    let line = line.trim();
    let name = line.split_once(" = ").map(|it| it.0);
    let is_name = |c: char| c.is_ascii_alphanumeric() || "_.$[]".contains(c);
    let has_formula = || {
        line.match_indices(['$', '\\'])
            .any(|(at, _)| formula_at(&line[..at], &line[at..]).is_some())
    };
    let assigns = name.is_some_and(|it| it.trim_end().chars().all(is_name)) && !has_formula();
    let opens = [
        "if ", "for ", "while ", "class ", "else", "try", "except", "with ",
    ];
    let is_prose =
        line.starts_with(['-', '*', '•', '\\']) || line.starts_with(|c: char| c.is_ascii_digit());
    let is_sentence = !line.contains(['"', '\'', '#', ';', '/', '<', '%'])
        && [" the ", " where "].iter().any(|it| line.contains(it));
    !is_prose
        && !is_sentence
        && (STARTS.iter().any(|it| line.starts_with(it))
            || assigns
            || line.contains(" <- ")
            || line == "}"
            || line.starts_with('<')
                && line.ends_with('>')
                && !line.starts_with("<br")
                && !line.contains("</su")
                && address_at(&line[1..]).is_none()
            || line.ends_with('{')
            || line.ends_with(';') && line.contains(['(', '=', '\\', '}'])
            || line.ends_with(':') && opens.iter().any(|it| line.starts_with(it)))
}

/// The formula that starts `rest`: its whole source, and the LaTeX in that.
pub fn formula_at<'a>(before: &str, rest: &'a str) -> Option<(&'a str, &'a str)> {
    if let Some(name) = rest.strip_prefix(r"\begin{") {
        let closer = format!("\\end{{{}}}", name.split_once('}')?.0);
        let whole = &rest[..rest.find(&closer)? + closer.len()];
        return Some((whole, whole));
    }
    let pairs = [("$$", "$$"), (r"\[", r"\]"), (r"\(", r"\)"), ("$", "$")];
    let (opener, closer) = pairs.into_iter().find(|it| rest.starts_with(it.0))?;
    let (latex, after) = rest[opener.len()..].split_once(closer)?;
    let is_regex = latex.contains(r"\.") || latex.contains(".*");
    // Prices and variables: `$5 to $10`, `$HOME/$USER`, `5$ or 6$`.
    let is_money = opener == "$"
        && (latex.contains('\n')
            || latex.starts_with(' ') != latex.ends_with(' ')
            || after.starts_with(|c: char| c.is_ascii_digit() || c == '{')
            || !latex.contains(['\\', '^', '_'])
                && before.ends_with(|c: char| c.is_ascii_alphanumeric())
            || !latex.contains('\\') && latex.contains(|c: char| c.is_alphabetic() && c > 'ω'));
    let is_formula = !is_regex && !is_money && !latex.trim().is_empty() && !latex.contains('`');
    is_formula.then(|| (&rest[..rest.len() - after.len()], latex))
}

fn formula(whole: &str, latex: &str) -> Part {
    let forms = [text(whole), text(latex.trim())];
    part(
        Fault::Formula,
        any(forms.into_iter().chain(latex::unicode(latex))),
    )
}

/// The label, the address and the length of the link or image that starts `rest`.
fn link_at(rest: &str) -> Option<(&str, &str, usize)> {
    let (label, after) = rest
        .trim_start_matches('!')
        .strip_prefix('[')?
        .split_once("](")?;
    let mut depth = 1;
    let end = after.find(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0
    })?;
    let address = after[..end].split(" \"").next()?.trim_matches(['<', '>']);
    let is_address = address.contains(['/', '.', '#', ':']) && !address.contains(' ');
    (is_address && label.matches('[').count() == label.matches(']').count()).then_some((
        label,
        address,
        rest.len() - after.len() + end + 1,
    ))
}

/// A run of stars, underscores or tildes, and its place among the parts.
struct Run<'a> {
    marks: &'a str,
    part: usize,
    opens: bool,
    closes: bool,
}

/// The label and the name of the reference link that starts `rest`, if `answer` defines it.
fn reference_at<'a>(rest: &'a str, answer: &str) -> Option<(&'a str, &'a str)> {
    let (label, after) = rest.strip_prefix('[')?.split_once(']')?;
    let (name, _) = after.strip_prefix('[')?.split_once(']')?;
    answer
        .contains(&format!("\n[{name}]: "))
        .then_some((label, name))
}

pub fn parts(line: &str, in_code: bool, answer: &str) -> Vec<Part> {
    let (mut parts, mut runs) = (Vec::new(), Vec::new());
    let mut at = 0;
    while let Some(c) = line[at..].chars().next() {
        let (before, rest) = line.split_at(at);
        let run = &rest[..rest.len() - rest.trim_start_matches(c).len()];
        let word =
            || before.rsplit(' ').next().unwrap().to_owned() + rest.split(' ').next().unwrap();
        at += if c == '`'
            && let Some((code, _)) = rest[run.len()..].split_once(run)
        {
            let ticks = || {
                if in_code {
                    unclear(run, Excuse::MarkInUnfencedCode)
                } else {
                    part(Fault::Code, text(""))
                }
            };
            parts.extend([ticks(), part(Fault::Code, text(code.trim())), ticks()]);
            code.len() + 2 * run.len()
        } else if matches!(c, '$' | '\\')
            && !(in_code && c == '$')
            && let Some((whole, latex)) = formula_at(before, rest)
        {
            parts.push(formula(whole, latex));
            whole.len()
        } else if c == '\\'
            && let Some(next) = rest[1..].chars().next().filter(char::is_ascii_punctuation)
        {
            let in_path = word()
                .split('\\')
                .skip(1)
                .any(|it| it.starts_with(char::is_alphanumeric))
                || word().contains("%\\")
                || word().starts_with(".\\");
            let after_number = !before.is_empty() && before.bytes().all(|it| it.is_ascii_digit());
            match next {
                _ if in_code || in_path || next == '\\' || before.contains(":\\") => {
                    parts.push(part(Fault::Backslash, text("\\")))
                }
                '*' | '_' | '#' | '|' | '`' => {}
                '.' if !after_number => parts.push(part(Fault::Backslash, text("\\"))),
                _ => parts.push(unclear("\\", Excuse::NeedlessEscape)),
            }
            parts.push(part(Fault::Marks, text(next)));
            2
        } else if rest == "\\" && !in_code {
            parts.push(unclear("\\", Excuse::NeedlessEscape));
            1
        } else if matches!(c, '[' | '!')
            && !in_code
            && let Some((label, address, len)) = link_at(rest)
        {
            if label.trim_matches('`') != address && !label.is_empty() {
                parts.extend(self::parts(label, false, answer));
            }
            // A link within the answer leads nowhere in a chat.
            let target = all([maybe(text("(")), text(address), maybe(text(")"))]);
            parts.push(match address.starts_with('#') {
                true => excused(Excuse::LinkWithinAnswer, maybe(target)),
                false => part(Fault::Address, target),
            });
            len
        } else if !in_code && let Some((label, name)) = reference_at(rest, answer) {
            parts.push(part(Fault::Marks, text(format!("{label} [{name}]"))));
            label.len() + name.len() + 4
        } else if c == '['
            && !in_code
            && let Some((name, after)) = rest[1..].split_once(']')
            && (name.starts_with('^') || at == 0 && after.starts_with(": "))
            && !name.contains(['*', '_', '`', '\\'])
        {
            // A footnote, or the definition of a reference.
            let colon = usize::from(after.starts_with(':'));
            let names = [
                format!("[{name}]"),
                format!("[{}]", name.trim_start_matches('^')),
            ];
            parts.push(part(
                Fault::Words,
                all([any(names.map(text)), maybe(text(&after[..colon]))]),
            ));
            name.len() + 2 + colon
        } else if c == '<'
            && let Some(address) = address_at(&rest[1..])
            && rest[1 + address.len()..].starts_with('>')
        {
            parts.push(part(Fault::Address, text(address)));
            address.len() + 2
        } else if let Some(address) = phone_link_at(rest) {
            let address = address.trim_end_matches(|c| ".,:;!?)]*_'".contains(c));
            parts.push(part(Fault::Address, text(address)));
            address.len()
        } else if c == '<'
            && !in_code
            && let Some((pattern, len)) = tag_at(rest)
        {
            parts.push(part(Fault::Marks, pattern));
            len
        } else if c == '&'
            && let Some(name) = ["&amp;", "&lt;", "&gt;", "&quot;", "&nbsp;"]
                .into_iter()
                .find(|it| rest.starts_with(it))
        {
            parts.push(match in_code {
                true => part(Fault::Code, text(name)),
                false => excused(
                    Excuse::EntityOutsideCode,
                    one_of(&[name, &unescape(name).replace("&nbsp;", "")]),
                ),
            });
            name.len()
        } else if matches!(c, '*' | '_') || run == "~~" {
            let after = &rest[run.len()..];
            let is_operand = |it: char| {
                if c == '_' {
                    it.is_alphanumeric()
                } else {
                    it.is_ascii_alphanumeric() || it == '/'
                }
            };
            let name = after
                .split_once("__")
                .map(|it| it.0)
                .filter(|_| run == "__");
            let is_dunder =
                name.is_some_and(|it| it.bytes().all(|it| it.is_ascii_lowercase() || it == b'_'));
            let may_pair = !in_code && !is_dunder && run.len() <= 3;
            let (left, right) = (before.ends_with(is_operand), after.starts_with(is_operand));
            runs.push(Run {
                marks: run,
                part: parts.len(),
                opens: may_pair
                    && after.starts_with(|c: char| !c.is_whitespace())
                    && !(left && (right || run.len() == 1 || c == '_')),
                closes: may_pair
                    && before.ends_with(|c: char| !c.is_whitespace())
                    && !(right && (c == '_' || run.len() == 1)),
            });
            parts.push(part(Fault::Backslash, text(run)));
            run.len()
        } else {
            let len = rest
                .char_indices()
                .skip(1)
                .find(|&(at, c)| "`$\\[!<&*_~".contains(c) || phone_link_at(&rest[at..]).is_some());
            let words = &rest[..len.map_or(rest.len(), |it| it.0)];
            let fault = if c == '\\' {
                Fault::Backslash
            } else {
                Fault::Words
            };
            parts.push(part(fault, text(words)));
            words.len()
        };
    }
    pair(&runs, &mut parts);
    parts
}

/// Hides the marks that pair up as emphasis.
fn pair(runs: &[Run], parts: &mut [Part]) {
    // Each run that is open, and how many of its marks are left.
    let mut open: Vec<(&Run, usize)> = Vec::new();
    let mut settle = |run: &Run, left: usize| match left {
        // What is struck out must be seen to be.
        0 if run.marks == "~~" => {}
        0 => parts[run.part] = part(Fault::Marks, text("")),
        // The partner may be on another line, or the model forgot it.
        _ if run.marks.len() > 1 && (run.opens || run.closes) && run.marks.starts_with('*') => {
            parts[run.part] = unclear(&run.marks[..left], Excuse::UnpairedMark);
        }
        _ => {}
    };
    for run in runs {
        let mut left = run.marks.len();
        while run.closes
            && left > 0
            && let Some(at) = open.iter().rposition(|it| {
                it.0.marks[..1] == run.marks[..1] && (it.1 == left || it.1 == 3 || left == 3)
            })
        {
            let used = left.min(open[at].1);
            left -= used;
            open[at].1 -= used;
            if open[at].1 == 0 {
                settle(open.remove(at).0, 0);
            }
        }
        match run.opens && left > 0 {
            true => open.push((run, left)),
            false => settle(run, left),
        }
    }
    open.into_iter().for_each(|(run, left)| settle(run, left));
}

/// `<br>`, `<sub>` and `<sup>` are rendered. Other tags are text.
fn tag_at(rest: &str) -> Option<(Pattern, usize)> {
    let (name, after) = rest[1..].split_once('>')?;
    let mark = match name.trim_end_matches([' ', '/']) {
        "br" => return Some((all([maybe(text(";")), text(" ")]), name.len() + 2)),
        "sub" => '_',
        "sup" => '^',
        _ => return None,
    };
    let (content, after) = after.split_once(&format!("</{name}>"))?;
    Some((latex::script(mark, content)?, rest.len() - after.len()))
}
