//! The formulas about which there can be no doubt, found without the crate's own rule.

use std::ops::Range;

const DELIMITERS: [(&str, &str); 4] = [("$$", "$$"), ("$", "$"), ("\\(", "\\)"), ("\\[", "\\]")];

const MARGIN: [char; 3] = [' ', '\t', '>'];

/// Those that have a command, and stand between spaces or on lines of their own.
pub fn clear_formulas(text: &str) -> Vec<Range<usize>> {
    let mut found: Vec<Range<usize>> = Vec::new();
    for (at, _) in text.match_indices(['$', '\\']) {
        if found.last().is_none_or(|last| last.end <= at)
            && text[..at]
                .chars()
                .next_back()
                .is_none_or(|c| " \r\n|".contains(c))
        {
            found.extend(formula_len(&text[at..]).map(|len| at..at + len));
        }
    }
    found
}

fn formula_len(text: &str) -> Option<usize> {
    let (open, close) = DELIMITERS
        .into_iter()
        .find(|(open, _)| text.starts_with(open))?;
    let (body, after) = text[open.len()..].split_once(close)?;
    let has_command = (body.split('\\').skip(1)).any(|rest| rest.starts_with(char::is_lowercase));
    let is_clear = has_command
        && body.len() < 400
        && body.is_ascii()
        && !body.contains(['$', '`', '#', '~', '<', '&', ':', '\0', '\x0b', '\x0c'])
        && !["**", "\\(", "\\[", "\\|", "\\begin"]
            .iter()
            .any(|it| body.contains(it))
        && !body.ends_with('\\')
        && (open != "$" || (body.trim() == body && !body.contains(['\r', '\n'])))
        && after.chars().next().is_none_or(|c| " \r\n|.".contains(c));
    is_clear.then_some(open.len() + body.len() + close.len())
}

/// Whether `text` may have other formulas, or one whose lines could be in different blocks.
pub fn has_doubtful_formula(text: &str) -> bool {
    let (mut rest, mut done) = (String::new(), 0);
    for formula in clear_formulas(text) {
        // Whatever opens before it could end in it.
        rest.push_str(&text[done..formula.start]);
        done = formula.end;
        if has_opener(&rest) || !is_in_one_block(text, formula) {
            return true;
        }
    }
    rest.push_str(&text[done..]);
    let mut pairs = DELIMITERS[1..].iter().chain([&("\\begin{", "\\end{")]);
    // No formula holds a backtick.
    pairs.any(|(open, close)| {
        let mut rests = rest.split('`').filter_map(|part| part.split_once(open));
        rests.any(|(_, rest)| rest.contains(close))
    })
}

fn has_opener(text: &str) -> bool {
    ["$", "\\(", "\\[", "\\begin{"]
        .iter()
        .any(|open| text.contains(open))
}

fn is_in_one_block(text: &str, formula: Range<usize>) -> bool {
    let [before, source, after] = [
        &text[..formula.start],
        &text[formula.clone()],
        &text[formula.end..],
    ]
    .map(|part| part.replace("\r\n", "\n").replace('\r', "\n"));
    let mut above = before.rsplit('\n');
    let margin = above.next().unwrap_or_default();
    let Some((_, below)) = source.split_once('\n') else {
        // In a code span or an address it is no formula, and its pipes and brackets count.
        let mut open = None;
        for run in margin.split(|c| c != '`').filter(|run| !run.is_empty()) {
            open = if open == Some(run) {
                None
            } else {
                open.or(Some(run))
            };
        }
        let around = above.take_while(|line| line.contains(|c| !MARGIN.contains(&c)));
        let is_delimiter =
            |line: &str| line.contains('|') && line.bytes().all(|b| b"|-:> ".contains(&b));
        let may_be_table = around.chain(after.lines().nth(1)).any(is_delimiter);
        let may_be_in_code = open.is_some() && source.contains('|') && may_be_table;
        // An address ends at a space, and then only a title or the end of the link may follow.
        let next = after.trim_start_matches([' ', '\t', '\n', '>']);
        let may_be_address = margin.trim_end().ends_with("](")
            && (!after.starts_with([' ', '\n']) || next.starts_with(['(', ')', '"', '\'']));
        return !may_be_in_code && !may_be_address;
    };
    let is_margin = |line: &str| line.trim_matches(MARGIN).is_empty();
    let goes_on = |line: &str| {
        let content = line.strip_prefix(margin);
        content.is_some_and(|content| content.starts_with(|c| !MARGIN.contains(&c)))
    };
    is_margin(margin)
        && above.next().is_none_or(is_margin)
        && !source.contains('|')
        && below.split('\n').all(goes_on)
}
