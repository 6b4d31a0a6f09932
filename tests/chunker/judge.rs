//! The properties that hold for every text. It shares no code with the crate.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use tower_reply::chunker;
use unicode_segmentation::UnicodeSegmentation;

use crate::{
    code::{as_code, code_of, mark_what_has_no_room},
    formulas::clear_formulas,
    reading::{
        Document, INERT, Role, Shown, is_blank, is_readable, read_discord, read_for_a_platform,
        read_html, read_markdown, read_slack,
    },
    setup::{Channel, Setup, length},
};

type Verdict = Result<(), String>;

macro_rules! ensure {
    ($holds:expr, $($why:tt)*) => {
        if !$holds {
            return Err(format!($($why)*));
        }
    };
}

/// A piece as the judge sees it. Unlike the crate's, a test can make a wrong one.
#[derive(Clone, Debug)]
pub struct Piece {
    pub text: String,
    pub fallback: Option<String>,
    pub source: String,
}

impl From<&chunker::Piece> for Piece {
    fn from(piece: &chunker::Piece) -> Self {
        Self {
            text: piece.text().into(),
            fallback: piece.fallback().map(Into::into),
            source: piece.source().into(),
        }
    }
}

impl Piece {
    fn text(&self) -> &str {
        &self.text
    }

    fn fallback(&self) -> Option<&str> {
        self.fallback.as_deref()
    }

    fn source(&self) -> &str {
        &self.source
    }
}

/// A reason to waive a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Excuse {
    /// The reference parser misreads the text, so the meaning of no piece is checked.
    Unreadable,
    /// One cluster is larger than a message, and so is cut.
    OversizedCluster,
    /// An SMS passes the limit to keep a link whole.
    LongLink,
    /// An SMS of plain text was changed to ASCII.
    SimplifiedSms,
    /// A cluster leaves no room for the marks of code.
    Cramped,
    /// Backticks in a cell that the table does not show became code.
    HiddenCode,
    /// An underscore in an address may change how the marks around it pair.
    UnderscoreInAddress,
    /// A part of a formula had no room as code, and has escapes.
    EscapedFormula,
    /// The text has what a platform is shown otherwise than CommonMark would, such as `<br>` or a
    /// comment in code without a fence. Then only its letters and digits are checked.
    Reinterpreted,
}

/// How many pieces this thread has judged, and how many of them it excused.
#[derive(Debug, Default)]
pub struct Tally {
    pub pieces: usize,
    pub excused: BTreeMap<Excuse, usize>,
}

thread_local! {
    pub static TALLY: RefCell<Tally> = RefCell::default();
}

/// Counts `excuse` if it `applies`, and returns that.
fn excused(excuse: Excuse, applies: bool) -> bool {
    if applies {
        TALLY.with_borrow_mut(|tally| *tally.excused.entry(excuse).or_default() += 1);
    }
    applies
}

/// Cuts `text` and checks what holds at any limit: size, content, clusters and token sizes.
pub fn check_bounds(setup: &Setup, text: &str) -> Vec<chunker::Piece> {
    cut_and_judge(setup, text, judge_bounds)
}

/// Checks also that each piece shows what its source does.
pub fn check(setup: &Setup, text: &str) -> Vec<chunker::Piece> {
    cut_and_judge(setup, text, judge)
}

fn cut_and_judge(
    setup: &Setup,
    text: &str,
    judge: fn(&Setup, &str, &[Piece]) -> Verdict,
) -> Vec<chunker::Piece> {
    let pieces = setup.cut(text);
    for size in [1, 2 + text.len() % 11] {
        assert_eq!(
            setup.cut_by(text, size),
            pieces,
            "{size} at a time, {setup:?}\n{text:?}"
        );
    }
    let seen: Vec<_> = pieces.iter().map(Piece::from).collect();
    if let Err(why) = judge(setup, text, &seen) {
        panic!("{why}\n{setup:?}\n{text:?}");
    }
    pieces
}

fn judge_bounds(setup: &Setup, text: &str, pieces: &[Piece]) -> Verdict {
    TALLY.with_borrow_mut(|tally| tally.pieces += pieces.len());
    let clusters: Vec<_> = text.grapheme_indices(true).collect();
    each_piece(setup, text, pieces, |piece, range| {
        is_sendable(setup, piece)?;
        let (start, cluster) = clusters[clusters.partition_point(|&(at, _)| at <= range.start) - 1];
        let is_whole = start == range.start || text[start..range.start].trim().is_empty();
        // A backtick that marks code is not shown, and so is no part of a cluster.
        let is_whole = is_whole || (setup.markdown && text[range.start..].starts_with('`'));
        ensure!(
            is_whole || excused(Excuse::OversizedCluster, is_oversized(setup, cluster)),
            "it starts inside {cluster:?}"
        );
        Ok(())
    })
}

/// Says what is wrong with `pieces` as the pieces of `text`, if anything.
pub fn judge(setup: &Setup, text: &str, pieces: &[Piece]) -> Verdict {
    judge_bounds(setup, text, pieces)?;
    if !is_readable(text) {
        pieces
            .iter()
            .for_each(|_| _ = excused(Excuse::Unreadable, true));
        return Ok(());
    }
    let Document {
        mut shown,
        repeats,
        headers,
        hidden_code,
        numbers,
    } = match setup.channel {
        Channel::Markdown => read_markdown(text),
        _ => read_for_a_platform(text),
    };
    mark_what_has_no_room(setup, text, &mut shown);
    if setup.channel != Channel::Markdown && text.contains('&') {
        // A platform shows the character that an entity names.
        shown.retain(|s| s.role != Role::Prose || !is_in_entity(text, s.at));
    }
    each_piece(setup, text, pieces, |piece, range| {
        if !setup.markdown {
            return keeps_plain_text(setup, piece);
        }
        let from = shown.partition_point(|shown| shown.at < range.start);
        let to = shown.partition_point(|shown| shown.at < range.end);
        keeps_formulas(setup, piece, text, &range, &shown[from..to])?;
        if setup.channel == Channel::Markdown {
            let digits = numbers.iter().filter(|(at, _)| range.contains(at));
            let missing = first_missing(digits.map(|&(_, c)| c), piece.text().chars());
            ensure!(missing.is_none(), "the number with {missing:?} is lost");
            let hides_code = hidden_code
                .iter()
                .any(|row| row.start < range.end && range.start < row.end);
            return keeps_markdown(setup, piece, &shown[..from], &shown[from..to], hides_code);
        }
        let mut repeated: String = (repeats.iter())
            .filter(|(scope, _)| {
                scope.start < range.start && range.start < scope.end || scope.contains(&range.end)
            })
            .map(|(_, text)| text.as_str())
            .collect();
        let mut has_part_of_row = false;
        for (table, header) in &headers {
            let rows = text.get(table.start.max(range.start)..table.end.min(range.end));
            let rows = rows.unwrap_or_default().split_terminator(['\r', '\n']);
            repeated.push_str(&header.repeat(rows.clone().count()));
            has_part_of_row |= rows.clone().count() == 3 && rows.skip(2).any(may_be_part_of_row);
        }
        // Such a row is shown with the headers of its own cells only.
        let is_expected = |s: &&Shown| !(has_part_of_row && matches!(s.table, Some((_, true))));
        let expected: Vec<_> = shown[from..to]
            .iter()
            .filter(is_expected)
            .copied()
            .collect();
        let keeps = |is_checked: &dyn Fn(&Shown) -> Option<Shown>| {
            let expected: Vec<_> = expected.iter().filter_map(is_checked).collect();
            keeps_rendered(setup, piece, &expected, &repeated)
        };
        let verdict = keeps(&|&s| Some(s)).or_else(|why| {
            // An underscore in an address is text, so the marks around it may pair with others.
            let mut addresses = ["://", "www."]
                .into_iter()
                .flat_map(|start| piece.source().split(start).skip(1));
            let has_underscore =
                |rest: &str| rest.split([' ', '\n']).take(1).any(|url| url.contains('_'));
            ensure!(
                excused(Excuse::UnderscoreInAddress, addresses.any(has_underscore)),
                "{why}"
            );
            keeps(&|&s| (s.role != Role::Prose || !"*_~".contains(s.c)).then_some(s))
        });
        verdict.or_else(|why| {
            ensure!(
                excused(Excuse::Reinterpreted, may_be_reinterpreted(text)),
                "{why}"
            );
            keeps(&|&s| {
                let is_kept = s.c.is_alphanumeric() && !is_rewritten(text, s.at);
                // As in a table, any role will do.
                let table = s.table.or(Some((0, false)));
                is_kept.then_some(Shown {
                    block: None,
                    table,
                    ..s
                })
            })
        })
    })?;
    let sent: usize = pieces.iter().map(|piece| piece.source().len()).sum();
    let lost = shown.iter().find(|s| s.at >= sent && !is_blank(s.c));
    ensure!(lost.is_none(), "lost {lost:?}");
    Ok(())
}

fn each_piece(
    setup: &Setup,
    text: &str,
    pieces: &[Piece],
    judge: impl Fn(&Piece, Range<usize>) -> Verdict,
) -> Verdict {
    let mut start = 0;
    for piece in pieces {
        let range = start..start + piece.source().len();
        start = range.end;
        let verdict = match text.get(range.clone()) == Some(piece.source()) {
            true => judge(piece, range),
            false => Err("its source is not the next part of the text".into()),
        };
        verdict.map_err(|why| format!("{why}\n{piece:?}"))?;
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
    ensure!(
        (rest.split(['\r', '\n'])).all(|line| is_markup(line) || names_blanks(line)),
        "lost {rest:?}"
    );
    Ok(())
}

fn is_oversized(setup: &Setup, cluster: &str) -> bool {
    // An escape before the cluster counts too.
    let may_be_escaped =
        setup.channel == Channel::Discord && cluster.contains(|c: char| c.is_ascii_punctuation());
    setup.channel.width(cluster) + usize::from(may_be_escaped) > setup.limit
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
        length(setup.channel, &shown) <= setup.limit
            || excused(Excuse::LongLink, grew_for_a_link(setup, &shown)),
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

fn grew_for_a_link(setup: &Setup, shown: &str) -> bool {
    let start = |word: &str| ["http", "www."].iter().filter_map(|it| word.find(it)).min();
    let links = (shown.split_whitespace()).filter_map(|word| Some(&word[start(word)?..]));
    let longest = links.map(|link| length(Channel::Sms, link)).max();
    setup.channel == Channel::Sms
        && longest > Some(setup.limit.max(160))
        && length(Channel::Sms, shown) <= 1_600
}

fn keeps_plain_text(setup: &Setup, piece: &Piece) -> Verdict {
    let bare = |text: &str| match setup.channel {
        Channel::Discord => text.replace(['\\', '\u{200B}'], ""),
        _ => text.to_owned(),
    };
    let sent = match setup.channel {
        Channel::Slack => read_slack(piece.text()),
        _ => bare(piece.text()),
    };
    let is_simplified =
        setup.channel == Channel::Sms && !piece.source().is_ascii() && sent.is_ascii();
    ensure!(
        sent.trim_matches(is_blank) == bare(piece.source()).trim_matches(is_blank)
            || excused(Excuse::SimplifiedSms, is_simplified),
        "it was changed"
    );
    Ok(())
}

/// A formula that is cut, or is not rendered, shows its source.
fn keeps_formulas(
    setup: &Setup,
    piece: &Piece,
    text: &str,
    range: &Range<usize>,
    expected: &[Shown],
) -> Verdict {
    // These may be margins, or the marks of code.
    let counts = |c: &char| !is_blank(*c) && !">`".contains(*c);
    for formula in clear_formulas(text) {
        let is_cut = formula.start < range.start || range.end < formula.end;
        let part = expected
            .iter()
            .filter(|s| s.in_formula && formula.contains(&s.at));
        let part: String = part.map(|s| s.c).filter(counts).collect();
        if !part.is_empty() && (is_cut || setup.channel == Channel::Markdown) {
            let sent = piece.fallback().unwrap_or(piece.text());
            let sent: String = read_slack(sent).chars().filter(counts).collect();
            // The last resort is an escape before each mark.
            ensure!(
                sent.contains(&part)
                    || excused(
                        Excuse::EscapedFormula,
                        first_missing(part.chars(), sent.chars()).is_none()
                    ),
                "the formula {part:?} was changed"
            );
        }
    }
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
    // A span with backticks in it may be shorter as a block.
    let has_block = expected.iter().any(|s| s.block.is_some());
    let marks = if has_block {
        setup.channel.block()
    } else {
        setup.channel.fence()
    };
    if !excused(Excuse::Cramped, is_cramped(setup, piece, marks)) {
        keeps_code(expected, &shown)?;
    }

    let visible = visible(setup, piece);
    let roles = |shown: &[Shown]| -> Vec<_> {
        shown
            .iter()
            .filter_map(|s| visible((s.c, s.role)))
            .collect()
    };
    let others: Vec<_> = expected.iter().copied().filter(|s| !s.in_formula).collect();
    let missing = first_missing(roles(&others), roles(&shown));
    ensure!(missing.is_none(), "{missing:?} is lost or has another role");

    // Only a table's header may be shown again. Markup that was cut may show as prose.
    let table = earlier.last().and_then(|s| s.table);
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
    // The parts of a formula that is cut are code.
    let as_code = |s: &Shown| Shown {
        role: if s.in_formula { Role::Span } else { s.role },
        ..*s
    };
    let allowed: Vec<_> = header.iter().chain(expected).map(as_code).collect();
    let extra = first_missing(code(&shown), code(&allowed));
    ensure!(
        extra.is_none() || excused(Excuse::HiddenCode, hides_code),
        "{extra:?} became code"
    );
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
        Channel::Slack => as_prose(&read_slack(piece.text())),
        _ => as_prose(piece.text()),
    };
    let text: String = (shown.iter().map(|&(c, _)| c).filter(|&c| c != '\u{200B}')).collect();

    // SMS has plain quotes, dashes and spaces.
    let is_simplified = |c: char| channel == Channel::Sms && !c.is_ascii() && !c.is_alphanumeric();
    let blocks = expected.chunk_by(|a, b| a.block == b.block);
    let has_blocks = !excused(Excuse::Cramped, is_cramped(setup, piece, channel.block()));
    for block in blocks.filter(|block| has_blocks && block[0].block.is_some()) {
        let text = as_code(&text);
        // Indented code keeps its four spaces amid code without a fence.
        let indented = format!("\n{text}").replace("\n    ", "\n\0");
        let outdented = indented.replace("\n\0", "\n");
        let code = code_of(block);
        for part in code.split(|s| s.may_go) {
            let part: String = part.iter().map(|s| s.c).collect();
            // There a blank line at a cut goes, as it does in prose.
            let part = match indented.contains("\n\0")
                && piece
                    .source()
                    .trim_start_matches([' ', '\t'])
                    .starts_with(['\r', '\n'])
            {
                true => part.trim_start_matches('\n').to_owned(),
                false => part,
            };
            ensure!(
                part.contains(is_simplified) || text.contains(&part) || outdented.contains(&part),
                "code {part:?} was changed"
            );
        }
        let code: Vec<_> = code.iter().filter(|s| !is_blank(s.c)).collect();
        let has_fences = matches!(channel, Channel::Slack | Channel::WhatsApp);
        ensure!(
            !has_fences || code.is_empty() || piece.text().matches("```").count() >= 2,
            "its code has no fence"
        );
    }

    let has_roles = matches!(channel, Channel::Telegram | Channel::Discord);
    let visible = visible(setup, piece);
    let mut rest = shown.iter().copied().filter_map(visible);
    for s in expected.iter().filter(|s| !s.in_formula) {
        // Discord has less markup than its reader here, so its punctuation is checked below.
        let is_mark = s.role == Role::Prose && s.c.is_ascii_punctuation();
        let may_differ = is_simplified(s.c) || (channel == Channel::Discord && is_mark);
        // A table is shown as code.
        let any_role = s.table.is_some();
        let role = if has_roles { s.role } else { Role::Prose };
        if let (false, Some((c, role))) = (may_differ, visible((s.c, role))) {
            // A record has each header beside its value, which may be in the next piece.
            if let Some((_, true)) = s.table {
                let row_goes_on = !piece.source().trim_end().ends_with('|');
                ensure!(text.contains(c) || row_goes_on, "{s:?} is lost");
                continue;
            }
            let is_it = |shown: (char, Role)| shown.0 == c && (shown.1 == role || any_role);
            ensure!(rest.any(is_it), "{s:?} is lost or has another role");
        }
    }

    if channel == Channel::Discord {
        let needed = expected
            .iter()
            .filter(|s| !s.in_formula && !matches!(s.table, Some((_, true))))
            .map(|s| s.c)
            .filter(|&c| c.is_ascii_punctuation());
        let missing = first_missing(needed, piece.text().chars());
        ensure!(missing.is_none(), "{missing:?} is lost");
    }

    // An address may be percent-encoded, and a list numbered afresh, so only letters are counted.
    let source = [piece.source(), repeated].concat();
    let mut allowed: Vec<char> = source.chars().collect();
    for (at, _) in source
        .match_indices('&')
        .filter(|&(at, _)| is_in_entity(&source, at))
    {
        let entity = source[at..].split_inclusive(';').next().unwrap();
        for event in Parser::new(entity) {
            if let Event::Text(named) = event {
                allowed.extend(named.chars());
            }
        }
    }
    let unencoded = text.split('%').enumerate();
    let unencoded = unencoded.flat_map(|(index, part)| part.chars().skip(2 * index.min(1)));
    // A formula or a subscript brings letters of its own.
    let has_maths = source.contains(['$', '\\', INERT]) || source.to_lowercase().contains("<su");
    let is_symbol = |c: char| has_maths && !c.is_ascii() && !source.contains(c);
    for c in unencoded.filter(|&c| c.is_alphabetic() && !is_symbol(c)) {
        let at = allowed.iter().position(|&other| other == c);
        allowed.swap_remove(at.ok_or_else(|| format!("{c:?} is doubled"))?);
    }
    Ok(())
}

fn keeps_code(expected: &[Shown], shown: &[Shown]) -> Verdict {
    let (meant, kept) = (code_of(expected), code_of(shown));
    // Each length of `kept` that what was meant so far could account for.
    let mut lengths = BTreeSet::from([0]);
    for s in &meant {
        let is_next = |&&len: &&usize| kept.get(len).is_some_and(|kept| kept.c == s.c);
        let longer = lengths.iter().filter(is_next).map(|len| len + 1);
        lengths = (longer.chain(lengths.iter().copied().filter(|_| s.may_go))).collect();
    }
    let text = |code: &[Shown]| code.iter().map(|s| s.c).collect::<String>();
    ensure!(
        lengths.contains(&kept.len()),
        "code {:?} became {:?}",
        text(&meant),
        text(&kept)
    );
    Ok(())
}

/// Whether a cluster of the piece leaves no room for `marks`, which are then given up.
fn is_cramped(setup: &Setup, piece: &Piece, marks: usize) -> bool {
    setup.channel.widest(piece.source()) + marks > setup.limit
}

/// Gives a character that is not blank as much of its role as the limit has room for.
fn visible(setup: &Setup, piece: &Piece) -> impl Fn((char, Role)) -> Option<(char, Role)> + Copy {
    let is_bare = is_cramped(setup, piece, setup.channel.span(piece.source()));
    let has_no_fence = is_cramped(setup, piece, setup.channel.fence());
    move |(c, role)| match role {
        _ if is_blank(c) => None,
        _ if is_bare => Some((c, Role::Prose)),
        Role::Block if has_no_fence => Some((c, Role::Span)),
        role => Some((c, role)),
    }
}

/// Whether `text` may have a tag, a reference, a box or an alert that is rendered, or unfenced code
/// whose marks are kept.
fn may_be_reinterpreted(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    let rendered = [
        "<br", "</br", "<su", "][", "]: ", "[^", "[!", "[ ] ", "[x] ", "${",
    ];
    let lines = || text.split(['\r', '\n']).map(str::trim_start);
    let markers = ["# ", "+ ", "*", "---", "===", ">>> "];
    let has_marker = lines().any(|line| markers.iter().any(|marker| line.starts_with(marker)));
    let may_be_code = text.contains(['=', ';', '{', '}', '(', '[', '/', '<', '#', ':']);
    let is_fence =
        |line: &str| line.starts_with("```") && !line.trim_start_matches('`').contains('`');
    let span_has_lines = lines()
        .filter(|line| line.contains('`') && !is_fence(line))
        .count()
        > 1;
    // In a listing, an indented block is text like the lines around it.
    let has_indented_block =
        Parser::new(&text).any(|it| it == Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)));
    rendered.iter().any(|mark| text.contains(mark))
        || (may_be_code && (has_marker || span_has_lines || has_indented_block))
}

/// Whether `row` lacks its closing pipe, or starts with an empty cell.
fn may_be_part_of_row(row: &str) -> bool {
    let cells = row.trim_start_matches([' ', '\t', '>']).strip_prefix('|');
    !row.trim_end().ends_with('|') || cells.is_some_and(|cells| cells.trim_start().starts_with('|'))
}

/// Whether the letter or digit at `at` may be in a tag, a subscript or a box.
fn is_rewritten(text: &str, at: usize) -> bool {
    let before = text[..at].to_ascii_lowercase();
    let tag = before
        .rsplit_once('<')
        .map(|(_, tag)| tag.trim_start_matches('/'));
    before.ends_with('[') && text[at..].starts_with(['x', 'X'])
        || tag.is_some_and(|tag| tag.len() < 3 || tag.starts_with("su"))
}

/// Whether `at` is in what may be an entity.
fn is_in_entity(text: &str, at: usize) -> bool {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '#';
    let start = match text[at..].starts_with('&') {
        true => at,
        false => text[..at]
            .trim_end_matches(is_in_name)
            .len()
            .saturating_sub(1),
    };
    let name = text.get(start..).and_then(|rest| rest.strip_prefix('&'));
    name.is_some_and(|name| name.trim_start_matches(is_in_name).starts_with(';'))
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
