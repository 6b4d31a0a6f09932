//! The indentation and blank lines of code, which a piece may lose only if none could hold them.

use unicode_segmentation::UnicodeSegmentation;

use crate::{
    reading::{Shown, is_blank},
    setup::{Channel, Setup},
};

/// Marks the whitespace in blocks of code that cannot share a piece with the code beside it.
pub fn mark_what_has_no_room(setup: &Setup, text: &str, shown: &mut [Shown]) {
    // A tab or a backtick anywhere makes an SMS shorter.
    let room = match setup.channel {
        Channel::Sms => setup.limit * 70 / 160,
        _ => setup.limit,
    };
    let blocks = shown.chunk_by_mut(|a, b| a.block == b.block);
    for block in blocks.filter(|block| block[0].block.is_some()) {
        // Each line of code with the blank lines above it, and then those that end the block.
        let mut parts = vec![(0..0, 0..0)];
        for line in block.split_inclusive_mut(|s| s.c == '\n') {
            let (gap, code) = parts.last_mut().unwrap();
            *code = gap.end..gap.end + line.len();
            let end = code.end;
            if line.iter().all(|s| is_blank(s.c)) {
                gap.end = end;
            } else {
                mark_spaces(setup, line);
                parts.push((end..end, 0..0));
            }
        }
        let (last_gap, _) = parts.pop().unwrap();
        let mut last_has_room = false;
        for (gap, code) in parts {
            let (above, below) = (
                written(text, &block[gap.clone()]),
                written(text, &block[last_gap.clone()]),
            );
            let line: String = block[code.clone()].iter().map(|s| s.c).collect();
            let visible = line.trim_matches(is_blank);
            let margins = written(text, &block[code.clone()]).saturating_sub(visible.len() + 1);
            let spaces = visible
                .split(|c| !is_blank(c))
                .map(str::len)
                .max()
                .unwrap_or(0);
            let least =
                Channel::Markdown.fence() + margins + spaces + setup.channel.widest(visible);
            // A line can be cut to give each run a part of it, unless it is one cluster.
            let has_both = code.end == last_gap.start && visible.graphemes(true).count() == 1;
            let has_room = |gap| least + if has_both { above + below } else { gap } <= room;
            (block[gap].iter_mut()).for_each(|s| s.may_go = !has_room(above));
            last_has_room = has_room(below);
        }
        (block[last_gap].iter_mut()).for_each(|s| s.may_go = !last_has_room);
    }
}

/// How long `lines` are as the model wrote them, with tabs expanded.
fn written(text: &str, lines: &[Shown]) -> usize {
    match (lines.first(), lines.last()) {
        (Some(first), Some(last)) => {
            let is_unended = text[last.at..].starts_with(|c| c != '\r' && c != '\n');
            let end = last.at + text[last.at..].chars().next().map_or(0, char::len_utf8);
            let source = &text[line_start(text, first.at)..end];
            let tabs = source.matches('\t').count();
            source.len() + 3 * tabs + usize::from(is_unended)
        }
        _ => 0,
    }
}

fn line_start(text: &str, at: usize) -> usize {
    let before = &text[..at];
    let in_crlf = text[at..].starts_with('\n') && before.ends_with('\r');
    let before = &before[..at - usize::from(in_crlf)];
    before.rfind(['\r', '\n']).map_or(0, |end| end + 1)
}

fn mark_spaces(setup: &Setup, line: &mut [Shown]) {
    let end = line.len() - 1;
    line[end].ends_code = true;
    let mut next = String::new();
    for run in line[..end]
        .chunk_by_mut(|a, b| is_blank(a.c) == is_blank(b.c))
        .rev()
    {
        let text: String = run.iter().map(|s| s.c).collect();
        if is_blank(run[0].c) {
            let cluster = next.graphemes(true).next().unwrap_or_default();
            let needed = setup.channel.width(&(text.clone() + cluster)) + setup.channel.block();
            let may_go = next.is_empty() || needed > setup.limit;
            run.iter_mut().for_each(|s| s.may_go = may_go);
        }
        next = text + next.graphemes(true).next().unwrap_or_default();
    }
}

/// The lines of the blocks of code in `shown`, each with its line ending. Blank ones are empty.
pub fn code_of(shown: &[Shown]) -> Vec<Shown> {
    let mut code = Vec::new();
    let blocks = shown.chunk_by(|a, b| a.block == b.block);
    for block in blocks.filter(|block| block[0].block.is_some()) {
        for line in block.split_inclusive(|s| s.c == '\n') {
            let last = line[line.len() - 1];
            if let Some(end) = line.iter().rposition(|s| !is_blank(s.c)) {
                code.extend(line[..=end].iter().filter(|s| s.c != '\u{200B}'));
                // The reader may have been given a space for a tab.
                let spaces = line[end + 1..]
                    .iter()
                    .filter(|s| !matches!(s.c, '\n' | '\u{200B}'));
                code.extend(spaces.map(|&s| Shown { c: ' ', ..s }));
            } else if last.c != '\n' || last.ends_code {
                // The rest of a line that another piece has.
                continue;
            }
            let may_go = last.may_go && last.c == '\n';
            code.push(Shown {
                c: '\n',
                may_go,
                ..last
            });
        }
    }
    code
}

/// Writes a rendered text as [`code_of`] would.
pub fn as_code(text: &str) -> String {
    let lines = text.split('\n').map(|line| {
        let code = line.trim_end_matches(is_blank);
        let spaces = line[code.len()..].chars().filter(|_| !code.is_empty());
        code.to_owned() + &" ".repeat(spaces.count()) + "\n"
    });
    lines.collect()
}
