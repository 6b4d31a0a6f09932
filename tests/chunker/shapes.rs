//! What makes a valid cut a good one: what fits stays whole, and the rest keeps its context.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};
use tower_reply::chunker::{Break, Piece};

use crate::{
    cases::{assert_cuts, texts},
    generate::document,
    properties::seeds,
    reading::read_html,
    setup::{Channel, Setup, length},
};

fn events(markdown: &str) -> impl Iterator<Item = (Event<'_>, Range<usize>)> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    Parser::new_ext(markdown, options).into_offset_iter()
}

/// Generated documents that pulldown-cmark reads as the chunker does.
fn documents(count: u64) -> impl Iterator<Item = (String, fastrand::Rng)> {
    let all = seeds(count).map(|(seed, rng)| (document(seed), rng));
    all.filter(|(text, _)| !text.contains(['\r', '<']))
}

/// Each piece but the first, and where its source starts.
fn cuts(pieces: &[Piece]) -> impl Iterator<Item = (usize, &Piece)> {
    let ends = pieces.iter().scan(0, |end, piece| {
        *end += piece.source().len();
        Some(*end)
    });
    ends.zip(pieces.iter().skip(1))
}

fn varied(channel: Channel, limit: usize, choice: u8, text: &str) -> Setup {
    let mut setup = Setup::varied(channel, limit, choice);
    // A sentence is sent before a pipe further on can show that it was in a header.
    if setup.preference == Break::Sentence && text.contains("---\n") {
        setup.preference = Break::Newline;
    }
    setup
}

fn on(channel: Channel, limit: usize) -> Setup {
    Setup {
        channel,
        ..Setup::whole(limit)
    }
}

#[test]
fn a_span_or_a_block_that_fits_with_ease_is_not_cut() {
    for (text, mut rng) in documents(400) {
        let channel = Channel::ALL[rng.usize(..7)];
        let setup = varied(channel, rng.usize(120..400), rng.u8(..), &text);
        let pieces = setup.cut(&text);
        let mut table_end = 0;
        for (event, range) in events(&text) {
            // The header may leave a row any amount of room.
            if range.start < table_end {
                continue;
            } else if let Event::Start(Tag::Table(_)) = event {
                table_end = range.end;
            }
            let belongs_together = matches!(
                event,
                Event::Code(_)
                    | Event::Start(
                        Tag::Emphasis
                            | Tag::Strong
                            | Tag::Strikethrough
                            | Tag::Link { .. }
                            | Tag::CodeBlock(_)
                            | Tag::Table(_)
                    )
            );
            let source = text[range.clone()].trim_end();
            let is_cut =
                cuts(&pieces).any(|(at, _)| range.start < at && at < range.start + source.len());
            if belongs_together && is_cut {
                let lines = source
                    .lines()
                    .map(|line| line.trim_start_matches([' ', '>']));
                let alone = match event {
                    Event::Start(Tag::Table(_)) => &lines.collect::<Vec<_>>().join("\n"),
                    _ => source,
                };
                let rendered = channel.format().render(alone);
                let shown = match channel {
                    Channel::Telegram => read_html(&rendered)
                        .unwrap()
                        .iter()
                        .map(|(c, _)| c)
                        .collect(),
                    _ => rendered,
                };
                let is_long = 2 * length(channel, &shown) > setup.limit;
                assert!(is_long, "{source:?} was cut\n{setup:?}\n{text:?}");
            }
        }
    }
}

/// The quotations and items around the fence or the table at `at`, and its language or header.
fn context(markdown: &str, at: usize) -> Option<(Vec<bool>, String)> {
    let mut quotes = Vec::new();
    let mut in_table = false;
    for (event, range) in events(markdown) {
        let is_around =
            range.start <= at && at < range.start + markdown[range.clone()].trim_end().len();
        match event {
            Event::Start(Tag::BlockQuote(_)) if is_around => quotes.push(true),
            Event::Start(Tag::Item) if is_around => quotes.push(false),
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) if is_around => {
                let marker = markdown[range]
                    .chars()
                    .take_while(|c| matches!(c, '`' | '~'));
                return Some((
                    quotes,
                    marker
                        .chain(info.chars().take_while(|&c| c != ' '))
                        .collect(),
                ));
            }
            Event::Start(Tag::Table(_)) => in_table = is_around,
            Event::Start(Tag::TableHead) if in_table => {
                quotes.retain(|&is_quote| is_quote);
                return Some((quotes, markdown[range].trim().to_owned()));
            }
            _ => {}
        }
    }
    None
}

#[test]
fn a_fence_or_a_table_goes_on_as_it_began() {
    let mut checked = 0;
    for (text, mut rng) in documents(400) {
        let setup = varied(Channel::Markdown, rng.usize(150..250), rng.u8(..), &text);
        for (at, piece) in cuts(&setup.cut(&text)) {
            let (above, below) = (context(&text, at - 1), context(&text, at));
            if above.is_some() && above == below {
                let first_line = piece.text().lines().next().unwrap();
                let reopened = context(piece.text(), first_line.len() - 1);
                assert_eq!(reopened, above, "{piece:?}\n{setup:?}\n{text:?}");
                checked += 1;
            }
        }
    }
    assert!(checked > 50, "only {checked} cuts were in one");
}

#[test]
fn a_link_too_long_to_repeat_keeps_its_address_whole() {
    let url = "https://docs.example.com/ru/latest/getting-started/installation/linux.html";
    let sms = on(Channel::Sms, 160);
    assert_eq!(
        texts(
            sms,
            &format!("Смотрите [руководство по установке]({url}) сначала.")
        ),
        [
            "Смотрите руководство по установке",
            &format!("({url})"),
            "сначала."
        ]
    );
    let url = format!("https://example.com/{}", "a".repeat(130));
    assert_eq!(
        texts(sms, &format!("See [the installation guide]({url}) first.")),
        ["See the installation guide", &format!("({url}) first.")]
    );
}

#[test]
fn a_span_is_measured_as_the_platform_counts() {
    let (word, url) = (
        "x".repeat(30),
        format!("https://example.com/{}", "a".repeat(40)),
    );
    assert_eq!(
        texts(
            on(Channel::Telegram, 45),
            &format!("{word} [the setup guide here]({url}) ok")
        ),
        [
            word,
            format!("<a href=\"{url}\">the setup guide here</a> ok")
        ]
    );
    let text =
        "(сначала выполните в терминале вот эту самую команду `cargo build --release` и далее)";
    assert_eq!(
        texts(on(Channel::Sms, 160), text)[1],
        "cargo build --release и далее)"
    );
}

#[test]
fn a_span_in_a_long_row_stays_whole() {
    assert_cuts(
        56,
        "|a|b|\n|-|-|\n|1|one two three four [the setup guide](http://a.b) ok|",
        &[
            "|a|b|\n|-|-|\n|1|one two three four",
            "|a|b|\n|-|-|\n| | [the setup guide](http://a.b) ok|",
        ],
    );
}

#[test]
fn the_padding_of_a_table_takes_no_room() {
    let table = |width: usize| {
        let rows = (0..100).map(|row| format!("| {row:<width$} | {:width$} |\n", "On or off"));
        "| Option | Value |\n|-|-|\n".to_owned() + &rows.collect::<String>()
    };
    for channel in &Channel::ALL[1..] {
        let setup = on(*channel, 400);
        assert_eq!(texts(setup, &table(30)), texts(setup, &table(0)));
    }
}

#[test]
fn the_minimum_is_half_of_a_short_sms() {
    let setup = Setup {
        min: Some(800),
        ..on(Channel::Sms, 160)
    };
    let pieces = texts(setup, &format!("Да.\n\n{}", "один два три ".repeat(20)));
    assert!(pieces[0].chars().count() >= 35, "{pieces:?}");
}

#[test]
fn wide_parentheses_and_spaces_count() {
    assert_cuts(
        14,
        "先备份数据（不要运行。先验证）再继续",
        &["先备份数据", "（不要运行。先验证）再继续"],
    );
    assert_cuts(
        8,
        "あいうえお\u{3000}かきくけこ",
        &["あいうえお", "かきくけこ"],
    );
}

#[test]
fn no_sentence_ends_in_a_heading_or_a_header() {
    let setup = Setup {
        preference: Break::Sentence,
        ..Setup::streaming(4, 100)
    };
    assert_eq!(
        texts(setup, "## 1. Install it\nDo so. Now"),
        ["## 1. Install it\nDo so.", "Now"]
    );
    let table = "|Its no. | b|\n|-|-|\n|1|2|";
    assert_eq!(texts(setup, table), [table]);
}

#[test]
fn a_long_heading_is_cut_at_a_wide_stop() {
    assert_cuts(
        14,
        "## 下载安装包。解压到任意目录",
        &["## 下载安装包。", "解压到任意目录"],
    );
}

#[test]
fn an_address_that_prose_runs_on_from_stays_whole() {
    let url = "https://example.com/docs/setup";
    let text = format!("{}{url}{}", "中".repeat(30), "文".repeat(30));
    assert!(texts(Setup::whole(50), &text)[1].starts_with(url));
    let url = format!("https://example.com/{}", "a".repeat(80));
    assert_eq!(
        texts(on(Channel::Sms, 160), &format!("请访问{url}获取帮助。")),
        ["请访问", &url, "获取帮助。"]
    );
}

#[test]
fn each_part_of_a_row_is_a_record() {
    let table = "|Название тарифа|Стоимость в месяц|Что входит в тариф|\n|-|-|-|\n\
                 |Базовый|300 рублей|Звонки и интернет по всей стране|";
    assert_eq!(
        texts(on(Channel::Sms, 160), table),
        [
            "Название тарифа: Базовый\nСтоимость в месяц: 300 рублей",
            "Что входит в тариф: Звонки и интернет по всей стране"
        ]
    );
}

#[test]
fn trimmings_that_leave_room_for_only_a_scrap_are_given_up() {
    assert_cuts(
        25,
        "> ```typescript\n> const a = 1;\n> ```",
        &["> ```\n> const a =\n> ```", "```\n 1;\n```"],
    );
    let sms = on(Channel::Sms, 160);
    let table = "|Название тарифа|Стоимость в месяц|Что входит в тариф|\n|-|-|-|\n\
                 |Базовый|300 рублей|Звонки и интернет по всей стране|";
    assert!(
        texts(sms, table)
            .last()
            .unwrap()
            .starts_with("Что входит в тариф: Звонки")
    );
    let table = "|Название|Ссылка|\n|-|-|\n|Rust|[учебник языка](https://doc.rust-lang.org/book/index.html)|";
    let link = "учебник языка (https://doc.rust-lang.org/book/index.html)";
    assert!(texts(sms, table).last().unwrap().contains(link));
}
