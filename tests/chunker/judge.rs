//! The properties that hold for every text. It shares no code with the crate.

use std::ops::Range;

use tower_reply::chunker::Piece;
use unicode_segmentation::UnicodeSegmentation;

use crate::{
    reading::{Role, Shown, read_html, read_markdown},
    setup::{Channel, Setup},
};

type Verdict = Result<(), String>;

macro_rules! ensure {
    ($holds:expr, $($why:tt)*) => {
        if !$holds {
            return Err(format!($($why)*));
        }
    };
}

/// Cuts `text` and checks what holds at any limit: size, content, clusters and token sizes.
pub fn check_bounds(setup: &Setup, text: &str) -> Vec<Piece> {
    let pieces = setup.cut(text);
    for size in [1, 2 + text.len() % 11] {
        assert_eq!(
            setup.cut_by(text, size),
            pieces,
            "{size} at a time, {setup:?}\n{text:?}"
        );
    }
    let clusters: Vec<_> = text.grapheme_indices(true).collect();
    each_piece(setup, text, &pieces, |piece, range| {
        is_sendable(setup, piece)?;
        let (start, cluster) = clusters[clusters.partition_point(|&(at, _)| at <= range.start) - 1];
        let is_whole = start == range.start || text[start..range.start].trim().is_empty();
        ensure!(
            is_whole || is_oversized(setup, cluster),
            "it starts inside {cluster:?}"
        );
        Ok(())
    });
    pieces
}

/// Checks also that each piece shows what its source does, which takes room for the repairs.
pub fn check(setup: &Setup, text: &str) -> Vec<Piece> {
    let pieces = check_bounds(setup, text);
    // CommonMark lets a tab follow a closing fence, and pulldown-cmark does not.
    let is_disputed = |line: &str| {
        let marked = line.trim_end();
        (marked.ends_with("```") || marked.ends_with("~~~")) && line[marked.len()..].contains('\t')
    };
    if text.lines().any(is_disputed) {
        return pieces;
    }
    let original = read_markdown(text);
    each_piece(setup, text, &pieces, |piece, range| {
        let from = original.partition_point(|shown| shown.at < range.start);
        let to = original.partition_point(|shown| shown.at < range.end);
        match setup.channel {
            _ if !setup.markdown => keeps_plain_text(setup, piece),
            Channel::Markdown => keeps_markdown(piece, &original[..from], &original[from..to]),
            channel => keeps_rendered(channel, piece, &original[from..to]),
        }
    });
    pieces
}

fn each_piece(
    setup: &Setup,
    text: &str,
    pieces: &[Piece],
    judge: impl Fn(&Piece, Range<usize>) -> Verdict,
) {
    let mut start = 0;
    for piece in pieces {
        let range = start..start + piece.source().len();
        start = range.end;
        let verdict = match text.get(range.clone()) == Some(piece.source()) {
            true => judge(piece, range),
            false => Err("its source is not the next part of the text".into()),
        };
        if let Err(why) = verdict {
            panic!("{why}\n{piece:?}\n{setup:?}\n{text:?}");
        }
    }
    let rest = &text[start..];
    assert!(
        rest.chars().all(|c| c == '>' || is_blank(c)),
        "lost {rest:?}\n{setup:?}\n{text:?}"
    );
}

/// The length of what the platform shows or counts, in its own unit.
pub fn length(channel: Channel, text: &str) -> usize {
    let utf16 = text.encode_utf16().count();
    let in_gsm = |c: char| {
        matches!(c, '\n' | '\r' | '\x0c' | ' '..='_' | 'a'..='~')
            || "€¡£¤¥§¿ÄÅÆÇÉÑÖØÜßàäåæèéìñòöøùüΓΔΘΛΞΠΣΦΨΩ".contains(c)
    };
    match channel {
        Channel::Discord => text.chars().count(),
        Channel::Sms if text.chars().all(in_gsm) => {
            utf16 + text.matches(|c| "[\\]^{|}~€\x0c".contains(c)).count()
        }
        Channel::Sms => (utf16 * 160).div_ceil(70),
        _ => utf16,
    }
}

fn is_blank(c: char) -> bool {
    c.is_whitespace() || "\u{200B}\u{200E}\u{200F}\u{2060}\u{FEFF}".contains(c)
}

fn is_oversized(setup: &Setup, cluster: &str) -> bool {
    // An escape before the cluster counts too.
    let escape = if matches!(setup.channel, Channel::Slack | Channel::Discord) {
        4
    } else {
        0
    };
    length(setup.channel, cluster) + escape > setup.limit
}

fn is_sendable(setup: &Setup, piece: &Piece) -> Verdict {
    let mut shown = piece.text().to_owned();
    if let Some(fallback) = piece.fallback() {
        ensure!(setup.channel == Channel::Telegram, "it has a fallback");
        ensure!(
            length(setup.channel, fallback) <= setup.limit,
            "the fallback is too long"
        );
        ensure!(!fallback.trim().is_empty(), "the fallback is blank");
        shown = read_html(piece.text())?
            .into_iter()
            .map(|(c, _)| c)
            .collect();
    }
    ensure!(
        length(setup.channel, &shown) <= setup.limit,
        "it is too long"
    );
    ensure!(!shown.trim().is_empty(), "it is blank");
    if setup.channel == Channel::Slack {
        let mut tags = shown.split('<').skip(1);
        ensure!(
            tags.all(|tag| tag.to_ascii_lowercase().starts_with("http")),
            "it has a mention"
        );
    }
    Ok(())
}

fn keeps_plain_text(setup: &Setup, piece: &Piece) -> Verdict {
    let escapes = matches!(setup.channel, Channel::Slack | Channel::Discord);
    ensure!(
        escapes || piece.text().trim_matches(is_blank) == piece.source().trim_matches(is_blank),
        "it was changed"
    );
    Ok(())
}

fn keeps_markdown(piece: &Piece, earlier: &[Shown], expected: &[Shown]) -> Verdict {
    let shown = read_markdown(piece.text());
    let code = |shown: &[Shown]| -> Vec<String> {
        let code: String = shown
            .iter()
            .filter(|s| s.role == Role::Block)
            .map(|s| s.c)
            .collect();
        code.lines()
            .filter(|line| !line.chars().all(is_blank))
            .map(str::to_owned)
            .collect()
    };
    ensure!(
        code(&shown) == code(expected),
        "code {:?} became {:?}",
        code(expected),
        code(&shown)
    );

    let roles = |shown: &[Shown]| -> Vec<_> { shown.iter().map(|s| (s.c, s.role)).collect() };
    let missing = first_missing(essential(&roles(expected)), roles(&shown));
    ensure!(missing.is_none(), "{missing:?} is lost or has another role");

    // Only a table's header and a link's address may be shown again.
    let header = earlier.iter().filter(|s| {
        let table = earlier.last().and_then(|last| last.table);
        table.is_some_and(|(start, _)| s.table == Some((start, true)))
    });
    let allowed = header.map(|s| s.c).chain(piece.source().chars());
    let extra = first_missing(essential(&roles(&shown)).map(|(c, _)| c), allowed);
    ensure!(extra.is_none(), "{extra:?} is doubled or out of order");

    let spans = |shown: &[Shown]| {
        let is_counted =
            |s: &&Shown| s.table.is_none() && s.role == Role::Span && s.c.is_alphanumeric();
        shown.iter().filter(is_counted).count()
    };
    let has_table = expected.iter().any(|s| s.table.is_some());
    ensure!(
        has_table || spans(&shown) <= spans(expected),
        "prose became a code span"
    );
    Ok(())
}

fn keeps_rendered(channel: Channel, piece: &Piece, expected: &[Shown]) -> Verdict {
    let shown: Vec<_> = match channel {
        Channel::Telegram if piece.fallback().is_some() => read_html(piece.text())?,
        Channel::Discord => read_markdown(piece.text())
            .iter()
            .map(|s| (s.c, s.role))
            .collect(),
        Channel::Slack | Channel::WhatsApp => {
            let parts: Vec<_> = piece.text().split("```").collect();
            let has_code = expected
                .iter()
                .any(|s| s.role == Role::Block && !is_blank(s.c));
            ensure!(!has_code || parts.len() > 2, "its code has no fence");
            piece.text().chars().map(|c| (c, Role::Prose)).collect()
        }
        _ => piece.text().chars().map(|c| (c, Role::Prose)).collect(),
    };
    let has_roles = matches!(channel, Channel::Telegram | Channel::Discord);
    let mut shown = shown.into_iter();
    // An entity is shown as the character that it names.
    let is_entity = |s: &Shown| s.c == '&' && s.role == Role::Prose;
    for s in expected
        .iter()
        .take_while(|s| !is_entity(s))
        .filter(|s| s.c.is_alphanumeric())
    {
        // A table is shown as code.
        let any_role = !has_roles
            || (s.role != Role::Block && piece.source().contains('|'))
            || s.table.is_some();
        let is_it = |(c, role)| c == s.c && (role == s.role || any_role);
        ensure!(shown.any(is_it), "{s:?} is lost or has another role");
    }
    Ok(())
}

/// The characters that no repair and no reading of markup may add or take away.
fn essential(shown: &[(char, Role)]) -> impl Iterator<Item = (char, Role)> {
    shown.iter().copied().filter(|&(c, role)| {
        let is_markup = role == Role::Prose && c.is_ascii_punctuation();
        !is_blank(c) && !is_markup
    })
}

fn first_missing<T: PartialEq>(
    mut needed: impl Iterator<Item = T>,
    present: impl IntoIterator<Item = T>,
) -> Option<T> {
    let mut present = present.into_iter();
    needed.find(|item| !present.any(|other| other == *item))
}
