//! Cutting speed.

use std::{hint::black_box, time::Duration};

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use text_splitter::{MarkdownSplitter, TextSplitter};
use tower_reply::{
    chunker::{Break, ChunkOptions, Chunker, ReplyFilter},
    markup::Format,
};

const REPLY: &str = include_str!("data/reply-100kb.md");

/// Texts that make other chunkers take quadratic time: a name, a start, and what then repeats.
const AWKWARD: [(&str, &str, &str); 13] = [
    ("reply", "", REPLY),
    ("one word", "", "a"),
    ("one paragraph", "", "some words, and more. "),
    ("one fence", "```js\n", "let a = 1;\n"),
    ("one line of code", "```js\n", "let a = 1; "),
    ("one table", "| a | b |\n|---|---|\n", "| 1 | 2 |\n"),
    ("one row", "| a | b |\n|---|---|\n", "`a| "),
    ("openers", "", "( [ *a _b. `` "),
    ("backticks", "a ", "`"),
    ("quotes", "", "> "),
    ("blank lines", "a", "\n"),
    ("flags", "", "🇹🇭"),
    ("one cluster", "e", "\u{301}"),
];

/// Texts that are costly to render or to fit, in the same form.
const COSTLY: [(&str, &str, &str); 23] = [
    ("empty fences", "", "```\n"),
    ("stars and backticks", "", "*`"),
    ("open images", "", "![a]("),
    ("lazy lines", ">>>>>>>>>>>>>>>>>>>>>>>>>>>>>>>> a\n", "b\n"),
    (
        "records",
        "|first of three|second of three|third of three, and long|\n|-|-|-|\n",
        "|a|b|c|\n",
    ),
    ("stars", "a ", "*"),
    ("stray marks", "", "*_~`[]()<>|\\"),
    ("emphases", "", "*a* "),
    ("code spans", "", "`a` "),
    ("links", "", "[a](http://b.c) "),
    ("addresses", "", "http://a。"),
    ("hidden marks", "", "****a"),
    ("escaped backticks", "", "\\``"),
    ("open brackets", "", "**\\[*;"),
    ("prices", "", "$1 "),
    ("formulas", "", "$\\frac{a}{b}$ "),
    ("open formulas", "", "$$\n\\[\na\n"),
    ("headings", "", "# a\n"),
    ("introductions", "", "a:\n\n"),
    ("items", "", "- a\n"),
    ("sub-items", "- a\n", "  - b\n"),
    ("unfenced code", "f() {\n", "    a = b*c;\n"),
    ("ampersands", "", "&"),
];

/// Divides `text` as a model would, four characters at a time.
fn deltas(text: &str) -> Vec<&str> {
    let starts: Vec<_> = text.char_indices().step_by(4).map(|(at, _)| at).collect();
    let ends = starts.iter().skip(1).copied().chain([text.len()]);
    starts
        .iter()
        .zip(ends)
        .map(|(&start, end)| &text[start..end])
        .collect()
}

fn cut(mut chunker: Chunker, deltas: &[&str]) {
    let drain = |chunker: &mut Chunker| {
        while let Some(piece) = chunker.next_piece() {
            black_box(piece);
        }
    };
    for delta in deltas {
        chunker.push(delta);
        drain(&mut chunker);
    }
    chunker.finish();
    drain(&mut chunker);
}

fn streaming(format: Format, preference: Break) -> Chunker {
    Chunker::streaming(
        format,
        &ChunkOptions::default().with_break_preference(preference),
    )
    .unwrap()
}

fn whole(format: Format) -> Chunker {
    Chunker::whole(format, &ChunkOptions::default()).unwrap()
}

fn reply(c: &mut Criterion) {
    let deltas = deltas(REPLY);
    let mut group = c.benchmark_group("reply");
    group.throughput(Throughput::BytesDecimal(REPLY.len() as u64));
    for (name, format) in [
        ("markdown", Format::markdown()),
        ("telegram", Format::telegram()),
        ("discord", Format::discord()),
        ("slack", Format::slack()),
        ("sms", Format::sms()),
    ] {
        group.bench_function(BenchmarkId::new("streamed", name), |b| {
            b.iter(|| cut(streaming(format.clone(), Break::Paragraph), &deltas));
        });
        group.bench_function(BenchmarkId::new("whole", name), |b| {
            b.iter(|| cut(whole(format.clone()), &[REPLY]));
        });
    }
    group.bench_function("streamed/by sentence", |b| {
        b.iter(|| cut(streaming(Format::markdown(), Break::Sentence), &deltas));
    });
    group.bench_function("whole/text-splitter markdown", |b| {
        let splitter = MarkdownSplitter::new(4096);
        b.iter(|| splitter.chunks(REPLY).map(black_box).count());
    });
    group.bench_function("whole/text-splitter plain", |b| {
        let splitter = TextSplitter::new(4096);
        b.iter(|| splitter.chunks(REPLY).map(black_box).count());
    });
    group.bench_function("streamed/filters", |b| b.iter(|| filter(&deltas)));
    group.finish();
}

fn filter(deltas: &[&str]) {
    let mut filter = ReplyFilter::default();
    for delta in deltas {
        filter.push(delta, |segment| _ = black_box(segment));
    }
}

/// Ten times the text should take ten times as long.
fn growth(c: &mut Criterion) {
    let mut group = c.benchmark_group("growth");
    group
        .sample_size(10)
        .warm_up_time(Duration::from_millis(100));
    group.measurement_time(Duration::from_millis(600));
    for (name, start, unit) in AWKWARD {
        for bytes in [100_000, 1_000_000] {
            let text = start.to_owned() + &unit.repeat(bytes / unit.len());
            let deltas = deltas(&text);
            group.throughput(Throughput::BytesDecimal(text.len() as u64));
            group.bench_function(BenchmarkId::new(format!("streamed {name}"), bytes), |b| {
                b.iter(|| cut(streaming(Format::markdown(), Break::Paragraph), &deltas));
            });
            group.bench_function(BenchmarkId::new(format!("whole {name}"), bytes), |b| {
                b.iter(|| cut(whole(Format::markdown()), &[&text]));
            });
        }
    }
    group.finish();
}

/// No text of 30 KB should take a quarter of a second on any platform.
fn platforms(c: &mut Criterion) {
    const BYTES: usize = 30_000;
    let mut group = c.benchmark_group("platforms");
    group
        .sample_size(10)
        .warm_up_time(Duration::from_millis(20));
    group.measurement_time(Duration::from_millis(100));
    let header = |columns| format!("{}|\n{}|\n", "|a".repeat(columns), "|-".repeat(columns));
    let (wide, widest) = (header(30), header(900));
    let tables = [
        ("30 columns", &*wide, "|b|\n"),
        ("900 columns", &*widest, "|b|\n"),
    ];
    for (name, start, unit) in AWKWARD.into_iter().chain(COSTLY).chain(tables) {
        let mut text = start.to_owned() + &unit.repeat(BYTES.div_ceil(unit.len()));
        text.truncate((0..=BYTES).rfind(|&at| text.is_char_boundary(at)).unwrap());
        let deltas = deltas(&text);
        for (platform, format) in [
            ("telegram", Format::telegram()),
            ("discord", Format::discord()),
            ("slack", Format::slack()),
            ("whatsapp", Format::whatsapp()),
            ("line", Format::line()),
            ("sms", Format::sms()),
        ] {
            group.bench_function(
                BenchmarkId::new(format!("streamed {name}"), platform),
                |b| {
                    b.iter(|| cut(streaming(format.clone(), Break::Paragraph), &deltas));
                },
            );
            group.bench_function(BenchmarkId::new(format!("whole {name}"), platform), |b| {
                b.iter(|| cut(whole(format.clone()), &[&text]));
            });
        }
    }
    group.finish();
}

criterion_group!(benches, reply, growth, platforms);
criterion_main!(benches);
