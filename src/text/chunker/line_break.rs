//! The break at the end of a line.

use super::{
    cohesion::{leads_in_code, only_closes},
    damage::{Candidate, Damage, Rank, start_damage},
    outline::{Cut, Outline},
    settings::Settings,
    syntax::{Kind, Line},
    table_header::repeatable_header,
};

/// The length of one character of code in the shortest fence.
const LEAST_FENCED: usize = "```\nx\n```".len();

/// The break after a line, as far as blocks are concerned.
pub(super) enum LineBreak {
    /// There is none: the line is blank or unfinished.
    Absent,
    /// The lines that follow will tell.
    Unknown(Candidate),
    /// It may be inside a paragraph, and so inside a span.
    Soft(Candidate),
    Hard(Candidate),
}

pub(super) fn line_break(
    text: &str,
    outline: &Outline,
    index: usize,
    settings: &Settings,
) -> LineBreak {
    let line = &outline.lines[index];
    if line.kind == Kind::Blank || !outline.is_complete(index) {
        return LineBreak::Absent;
    }
    let following = &outline.lines[index + 1..];
    let blank = following.first().filter(|next| next.kind == Kind::Blank);
    let content = line.content(text);
    let kept = match (line.kind, line.fence()) {
        (Kind::Fenced | Kind::Indented, _) => content,
        // A closing marker may be any length, but need be no longer than the opening one.
        (Kind::FenceClose, Some(fence)) if content.len() > settings.limit / 4 => {
            &content[..fence.len]
        }
        // Keep a final tab: without it, the line could be read as a table's delimiter row.
        (Kind::Continuation, _) if ends_in_tab_after_table_mark(content) => content,
        _ => content.trim_end_matches([' ', '\t']),
    };
    let is_last = outline.ended && following.iter().all(|line| line.kind == Kind::Blank);
    let candidate = |damage| Candidate {
        cut: Cut {
            line: index,
            end: line.body + kept.len(),
            next: if is_last {
                text.len()
            } else {
                blank.unwrap_or(line).next
            },
            splits_line: false,
        },
        rank: if is_last || blank.is_some() {
            Rank::Paragraph
        } else {
            Rank::Newline
        },
        damage,
    };
    if is_last {
        return LineBreak::Hard(candidate(Damage::None));
    }
    if line.kind.is_code() {
        return code_break(text, outline, index, settings, candidate(Damage::Splits));
    }
    let precedes_nested = outline.precedes_nested(text, index);
    let least = match precedes_nested {
        _ if outline.is_bold_above_lead_in(text, index) => Damage::EndsInDivider,
        _ if index == 0 && outline.is_wide_rule(text, index, settings) => Damage::EndsInDivider,
        _ if outline.is_lead_in(text, index) => Damage::Strands,
        Some(false) => Damage::None,
        _ => Damage::Unnests,
    };
    let candidate = |damage: Damage| candidate(damage.max(least));
    let damage = match (line.kind, following.first().map(|next| next.kind)) {
        (Kind::FenceOpen, None | Some(Kind::Fenced | Kind::FenceClose)) => Damage::BreaksMarkup,
        // The rest of a header that was already cut forms no table with the next line.
        (Kind::Header, _) if index == 0 && outline.resumed => Damage::None,
        (Kind::Header, _) | (_, Some(Kind::Underline)) => Damage::BreaksMarkup,
        (Kind::Delimiter, Some(Kind::Row)) if repeatable_header(line, settings).is_some() => {
            Damage::BreaksMarkup
        }
        (Kind::Delimiter | Kind::Row, Some(Kind::Row)) => Damage::Splits,
        (Kind::Delimiter | Kind::Row, None) => {
            return LineBreak::Unknown(candidate(Damage::Splits));
        }
        (Kind::Text | Kind::Continuation, None)
            if settings.markdown && outline.has_pipe(text, index) =>
        {
            return LineBreak::Unknown(candidate(Damage::Splits));
        }
        _ if precedes_nested.is_none() => return LineBreak::Unknown(candidate(Damage::None)),
        (Kind::Text | Kind::Continuation, None) => return LineBreak::Soft(candidate(Damage::None)),
        (_, Some(Kind::Continuation)) if following[0].in_formula => {
            return LineBreak::Soft(candidate(Damage::None));
        }
        (_, Some(Kind::Continuation)) => {
            return LineBreak::Soft(candidate(start_damage(following[0].content(text))));
        }
        _ => Damage::None,
    };
    LineBreak::Hard(candidate(damage))
}

/// The break after a line of code. Blank lines need code beside them, or their piece would be
/// blank, so the breaks among them are rated with the code above: see `Breaks::in_gap`.
fn code_break(
    text: &str,
    outline: &Outline,
    index: usize,
    settings: &Settings,
    found: Candidate,
) -> LineBreak {
    let line = &outline.lines[index];
    let below = &outline.lines[index + 1..];
    let with = |damage| LineBreak::Hard(Candidate { damage, ..found });
    let is_in_block = |next: &Line| next.kind == line.kind && next.stays_within(line);
    if outline.may_go_on(index) {
        return LineBreak::Unknown(found);
    }
    if line.is_gap(text) {
        let ends_block = |next: &Line| !is_in_block(next) && next.kind != Kind::FenceClose;
        return match below.first().is_some_and(ends_block) {
            true => with(Damage::None),
            false => LineBreak::Absent,
        };
    }
    let gap = below
        .iter()
        .take_while(|next| is_in_block(next) && next.is_gap(text));
    let (gap, rest) = below.split_at(gap.count());
    match (gap.last(), rest.first()) {
        (None, Some(next))
            if is_in_block(next)
                && (leads_in_code(line.content(text)) || only_closes(next.content(text))) =>
        {
            with(Damage::SplitsNested)
        }
        (_, Some(next)) if is_in_block(next) => with(Damage::Splits),
        (None, Some(next)) if next.kind == Kind::FenceClose => with(Damage::BreaksMarkup),
        (None, _) => with(Damage::None),
        (Some(_), None) if !outline.ended => with(Damage::Splits),
        // The blank lines that end a block go with its last code, unless they cannot fit.
        (Some(last), _) if last.next - line.next + LEAST_FENCED <= settings.limit => {
            with(Damage::BreaksMarkup)
        }
        (Some(last), _) => {
            let next = last.next;
            let cut = Cut { next, ..found.cut };
            LineBreak::Hard(Candidate { cut, ..found })
        }
    }
}

fn ends_in_tab_after_table_mark(text: &str) -> bool {
    text.trim_end_matches(' ').ends_with('\t') && text.trim_end().ends_with(['-', ':', '|'])
}
