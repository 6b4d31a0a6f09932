//! The breaks that are taken before a piece is full.

use super::{
    breaks::Breaks,
    choice::Chooser,
    damage::{Candidate, Damage, Rank},
    line_break::{LineBreak, line_break},
    outline::Cut,
    progress::Progress,
    syntax::Kind,
};

/// The first preferred break between the minimum and `reach`, once no later text can change it.
/// Without `may_scan`, it gives up at the first break that could be inside a span.
pub(super) fn first_certain_break(
    Chooser {
        text,
        outline,
        settings,
    }: Chooser<'_>,
    piece: &mut Progress,
    reach: usize,
    may_scan: bool,
) -> Option<Cut> {
    let min = settings.min.and_then(|_| piece.min.end(text));
    let min = min.or(settings.each_paragraph.then_some(usize::MAX))?;
    let preferred = Rank::from(settings.preference);
    let is_wanted = |found: &Candidate| {
        let is_preferred = found.rank <= preferred && found.cut.end >= min;
        let is_due = is_preferred || (found.rank == Rank::Paragraph && settings.each_paragraph);
        // Whoever asks for sentences wants those of an item too.
        let is_sound = found.damage == Damage::None
            || (found.damage == Damage::Unnests && found.rank == Rank::Sentence);
        is_due && is_sound && found.cut.end <= reach
    };
    let mut scanned = None;
    loop {
        let index = piece.examined;
        let line = outline
            .lines
            .get(index)
            .filter(|line| line.start <= reach)?;
        let next = outline.lines.get(index + 1).map(|next| next.kind);
        let by_line = preferred > Rank::Paragraph && line.end >= min;
        if by_line || next == Some(Kind::Blank) {
            let line_break = line_break(text, outline, index, settings);
            // It may yet be a header, whose sentences are no breaks.
            if matches!(line_break, LineBreak::Unknown(_)) {
                piece.awaits_line = text.ends_with(['\n', '\r']);
                return None;
            }
            let by_sentence = by_line && preferred == Rank::Sentence && !line.kind.is_code();
            if by_sentence || (by_line && matches!(line_break, LineBreak::Soft(_))) {
                if !may_scan {
                    return None;
                }
                let (breaks, undecided) = scanned.get_or_insert_with(|| {
                    piece.note_futile_scan(text.len());
                    let scan = outline.spans(text, index, reach, settings);
                    (
                        Breaks::new(text, outline, settings, &scan.spans, reach, |_| true),
                        scan.undecided,
                    )
                });
                let mut found = Vec::new();
                if by_sentence {
                    breaks.within_line(index, Rank::Sentence, &mut found);
                }
                if let Some(first) = found
                    .into_iter()
                    .chain(breaks.after_line(index))
                    .find(is_wanted)
                {
                    return undecided
                        .is_none_or(|at| first.cut.end <= at)
                        .then_some(first.cut);
                }
            }
            if let LineBreak::Hard(found) = line_break
                && is_wanted(&found)
            {
                return Some(found.cut);
            }
        }
        // The last line is looked at again, as is one whose break the window may yet grow to hold.
        if next.is_none() || line.end > reach {
            return None;
        }
        piece.examined += 1;
    }
}
