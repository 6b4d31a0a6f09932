//! The properties that hold for every text. It shares no code with the crate.

use std::ops::Range;

use pulldown_cmark::{Event, Parser, Tag};
use tower_reply::chunker::Piece;
use unicode_segmentation::UnicodeSegmentation;

use crate::{
    reading::{Document, Role, Shown, read_discord, read_html, read_markdown},
    setup::{Channel, Setup},
};

/// Under this limit, a piece may have no room for a fence and the indentation of its code.
const ROOMY: usize = 32;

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

/// Checks also that each piece shows what its source does.
pub fn check(setup: &Setup, text: &str) -> Vec<Piece> {
    let pieces = check_bounds(setup, text);
    // CommonMark lets a tab follow a closing fence, and pulldown-cmark does not.
    let is_disputed = |line: &str| {
        let marked = line.trim_end();
        (marked.ends_with("```") || marked.ends_with("~~~")) && line[marked.len()..].contains('\t')
    };
    // It also misreads a backslash that breaks a line, after a header or at the end of a label.
    let mut lines = text.split(['\r', '\n']).filter(|line| !line.is_empty());
    let is_misread = |(header, below): (&str, &str)| {
        let is_table = header.contains('|') && below.contains("-|");
        header.ends_with('\\') && (is_table || below.trim_start().starts_with(']'))
    };
    if lines.clone().zip(lines.clone().skip(1)).any(is_misread) || lines.any(is_disputed) {
        return pieces;
    }
    let Document {
        shown,
        repeats,
        hides_code,
    } = read_markdown(text);
    each_piece(setup, text, &pieces, |piece, range| {
        if !setup.markdown {
            return keeps_plain_text(setup, piece);
        }
        let from = shown.partition_point(|shown| shown.at < range.start);
        let to = shown.partition_point(|shown| shown.at < range.end);
        if setup.channel == Channel::Markdown {
            return keeps_markdown(setup, piece, &shown[..from], &shown[from..to], hides_code);
        }
        let repeated: String = (repeats.iter())
            .filter(|(scope, _)| {
                scope.start < range.start && range.start < scope.end || scope.contains(&range.end)
            })
            .map(|(_, text)| text.as_str())
            .collect();
        keeps_rendered(setup, piece, &shown[from..to], &repeated)
    });
    let sent: usize = pieces.iter().map(|piece| piece.source().len()).sum();
    let lost = shown.iter().find(|s| s.at >= sent && !is_blank(s.c));
    // An entity may name a blank, which `each_piece` has checked.
    let lost = lost.filter(|s| s.c != '&' || setup.channel == Channel::Markdown);
    assert!(lost.is_none(), "lost {lost:?}\n{setup:?}\n{text:?}");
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
    // An empty fence may be dropped with its info string.
    let is_markup = |line: &str| {
        let text = line
            .split("```")
            .next()
            .and_then(|text| text.split("~~~").next());
        (text.unwrap_or_default().chars())
            .all(|c| is_blank(c) || (setup.markdown && ">`|:-=*+.)".contains(c)))
    };
    let names_blanks = |line: &str| {
        let is_hidden = |event| match event {
            Event::Text(text) => text.chars().all(is_blank),
            other => matches!(other, Event::Start(Tag::Paragraph) | Event::End(_)),
        };
        let is_rendered = setup.markdown && setup.channel != Channel::Markdown;
        is_rendered && line.contains('&') && Parser::new(line.trim()).all(is_hidden)
    };
    assert!(
        (rest.split(['\r', '\n'])).all(|line| is_markup(line) || names_blanks(line)),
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
        ensure!(!fallback.chars().all(is_blank), "the fallback is blank");
        shown = read_html(piece.text())?
            .into_iter()
            .map(|(c, _)| c)
            .collect();
    }
    ensure!(
        length(setup.channel, &shown) <= setup.limit,
        "it is too long"
    );
    ensure!(!shown.chars().all(is_blank), "it is blank");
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

fn keeps_markdown(
    setup: &Setup,
    piece: &Piece,
    earlier: &[Shown],
    expected: &[Shown],
    hides_code: bool,
) -> Verdict {
    let shown = read_markdown(piece.text()).shown;
    if setup.limit >= ROOMY {
        let (meant, kept) = (code_lines(expected), code_lines(&shown));
        // Blank lines at a cut may go if they leave no room for the line below them.
        let blank = meant.iter().take_while(|line| line.is_empty()).count();
        let margin = piece.text().lines().last().map_or(0, str::len);
        let needed = piece
            .source()
            .len()
            .max(piece.text().len() + blank * margin);
        let is_crowded = needed > setup.limit && meant.ends_with(&kept);
        ensure!(
            meant == kept || (is_crowded && kept.len() + blank >= meant.len()),
            "code {meant:?} became {kept:?}"
        );
    }

    let roles = |shown: &[Shown]| visible(setup, piece, shown.iter().map(|s| (s.c, s.role)));
    let missing = first_missing(roles(expected), roles(&shown));
    ensure!(missing.is_none(), "{missing:?} is lost or has another role");

    // Only a table's header may be shown again. Markup that was cut may show as prose.
    let table = expected.iter().chain(earlier.last()).find_map(|s| s.table);
    let is_header = |s: &&Shown| table.is_some_and(|(start, _)| s.table == Some((start, true)));
    let header: Vec<_> = earlier.iter().filter(is_header).copied().collect();
    let allowed = header.iter().map(|s| s.c).chain(piece.source().chars());
    let extra = first_missing(roles(&shown).into_iter().map(|(c, _)| c), allowed);
    ensure!(extra.is_none(), "{extra:?} is doubled or out of order");

    let code = |shown: &[Shown]| {
        roles(shown)
            .into_iter()
            .filter(|(_, role)| *role != Role::Prose)
    };
    let extra = first_missing(code(&shown), code(&header).chain(code(expected)));
    ensure!(hides_code || extra.is_none(), "{extra:?} became code");
    Ok(())
}

fn keeps_rendered(setup: &Setup, piece: &Piece, expected: &[Shown], repeated: &str) -> Verdict {
    let channel = setup.channel;
    let as_prose = |text: &str| text.chars().map(|c| (c, Role::Prose)).collect();
    let shown: Vec<_> = match channel {
        Channel::Telegram if piece.fallback().is_some() => read_html(piece.text())?,
        Channel::Discord => read_discord(piece.text())
            .iter()
            .map(|s| (s.c, s.role))
            .collect(),
        Channel::Slack => {
            let text = piece.text().replace("&lt;", "<").replace("&gt;", ">");
            as_prose(&text.replace("&amp;", "&"))
        }
        _ => as_prose(piece.text()),
    };
    let text: String = (shown.iter().map(|&(c, _)| c).filter(|&c| c != '\u{200B}')).collect();

    // SMS has plain quotes, dashes and spaces.
    let is_simplified = |c: char| channel == Channel::Sms && !c.is_ascii() && !c.is_alphanumeric();
    let blocks = expected.chunk_by(|a, b| a.block == b.block);
    for block in blocks.filter(|block| setup.limit >= ROOMY && block[0].block.is_some()) {
        let code = code_lines(block).join("\n");
        let lines = text
            .split('\n')
            .map(|line| if line.trim().is_empty() { "" } else { line });
        let code = code.trim_matches('\n');
        ensure!(
            code.contains(is_simplified) || lines.collect::<Vec<_>>().join("\n").contains(code),
            "code {code:?} was changed"
        );
        let has_fences = matches!(channel, Channel::Slack | Channel::WhatsApp);
        ensure!(
            !has_fences || code.is_empty() || piece.text().matches("```").count() >= 2,
            "its code has no fence"
        );
    }

    // An entity is shown as the character that it names.
    let has_entity = |rest: &str| rest.starts_with(|c: char| c.is_ascii_alphabetic() || c == '#');
    if piece.source().split('&').skip(1).any(has_entity) {
        return Ok(());
    }
    let has_roles = matches!(channel, Channel::Telegram | Channel::Discord);
    let mut rest = visible(setup, piece, shown.iter().copied()).into_iter();
    for s in expected {
        // Discord has less markup than its reader here, so its punctuation is checked below.
        let is_mark = s.role == Role::Prose && s.c.is_ascii_punctuation();
        let may_differ = is_simplified(s.c) || (channel == Channel::Discord && is_mark);
        // A table is shown as code.
        let any_role = s.table.is_some();
        let role = if has_roles { s.role } else { Role::Prose };
        if let (false, [(c, role)]) = (may_differ, &visible(setup, piece, [(s.c, role)])[..]) {
            let is_it = |shown: (char, Role)| shown.0 == *c && (shown.1 == *role || any_role);
            ensure!(rest.any(is_it), "{s:?} is lost or has another role");
        }
    }

    if channel == Channel::Discord {
        let needed = expected
            .iter()
            .map(|s| s.c)
            .filter(|&c| c.is_ascii_punctuation() && !may_pair(setup, c));
        let missing = first_missing(needed, piece.text().chars());
        ensure!(missing.is_none(), "{missing:?} is lost");
    }

    // An address may be percent-encoded, and a list numbered afresh.
    let mut allowed: Vec<char> = piece.source().chars().chain(repeated.chars()).collect();
    let unencoded = text.split('%').enumerate();
    let unencoded = unencoded.flat_map(|(index, part)| part.chars().skip(2 * index.min(1)));
    for c in unencoded.filter(|c| c.is_alphabetic()) {
        let at = allowed.iter().position(|&other| other == c);
        allowed.swap_remove(at.ok_or_else(|| format!("{c:?} is doubled"))?);
    }
    Ok(())
}

/// The lines of the blocks of code. Without a fence, a block cannot start or end with a blank one.
fn code_lines(shown: &[Shown]) -> Vec<String> {
    let mut all = Vec::new();
    for block in shown.chunk_by(|a, b| a.block == b.block) {
        let Some((_, is_fenced)) = block[0].block else {
            continue;
        };
        let code: String = block.iter().map(|s| s.c).collect();
        let lines = code
            .lines()
            .map(|line| if line.chars().all(is_blank) { "" } else { line });
        let code: String = lines.flat_map(|line| [line, "\n"]).collect();
        let code = if is_fenced {
            &code
        } else {
            code.trim_matches('\n')
        };
        all.extend(code.lines().map(str::to_owned));
    }
    all
}

/// The characters that are not blank, with as much of their role as the limit has room for.
fn visible(
    setup: &Setup,
    piece: &Piece,
    shown: impl IntoIterator<Item = (char, Role)>,
) -> Vec<(char, Role)> {
    let marks = if setup.channel == Channel::Markdown {
        4
    } else {
        6
    };
    let fills_it = |cluster| length(setup.channel, cluster) + marks > setup.limit;
    let is_bare = setup.limit < ROOMY && piece.text().graphemes(true).any(fills_it);
    let simplify = |(c, role)| match role {
        _ if is_bare => (c, Role::Prose),
        Role::Block if setup.limit < ROOMY => (c, Role::Span),
        role => (c, role),
    };
    shown
        .into_iter()
        .filter(|&(c, _)| !is_blank(c))
        .map(simplify)
        .filter(|&(c, role)| role != Role::Prose || !may_pair(setup, c))
        .collect()
}

fn may_pair(setup: &Setup, c: char) -> bool {
    setup.jumbled && matches!(c, '*' | '_' | '~')
}

fn first_missing<T: PartialEq>(
    needed: impl IntoIterator<Item = T>,
    present: impl IntoIterator<Item = T>,
) -> Option<T> {
    let mut present = present.into_iter();
    needed
        .into_iter()
        .find(|item| !present.any(|other| other == *item))
}
