//! Seeded Markdown in many scripts, of the kind that models write and worse.

use fastrand::Rng;

const SCRIPTS: [(&str, &str, &str); 8] = [
    (
        "the a reply of queue is main.rs 3.50 snake_case don't e.g. Straße internationalisation",
        " ",
        ". ",
    ),
    ("привет мир очередь ответ и в сообщение", " ", "! "),
    ("你好 世界 消息 队列 的 ， 𠮷野家", "", "。"),
    (
        "こんにちは カタカナ か\u{3099} 「はい」 、 한국어 \u{1112}\u{1161}\u{11AB}",
        "",
        "！",
    ),
    ("สวัสดี น้ำ ที่นี่ ข้อความ กำลัง", "", " "),
    ("नमस्ते दुनिया क्षत्रिय संदेश है", " ", "। "),
    ("مرحبا بالعالم رِسَالَة שָׁלוֹם", " ", "؟ "),
    ("👨‍👩‍👧‍👦 🇹🇭 🇯🇵🇩🇪 👍🏽 ❤️ 1️⃣ e\u{301}\u{323} 😀", "", " "),
];

const STRAYS: &str =
    ":( :) * ** _ - + # > 1. 2) | < & <b> </b> <@1> <!here> @everyone [x] ] \\* \\` --- === ~5";

pub const FORMULAS: [&str; 6] = [
    r"$a_1 * b_2 \le c * d$",
    r"\(0.5\,n + \bar{x}_{i} + \bar{y}_{j}\)",
    r"$\weird{p | q} \{1, 2\}$",
    r"$$\sum_{i=1}^{n} i = \frac{n (n + 1)}{2}$$",
    r"\[ \unknown{x}. y_* + [a](b) + z_* \]",
    r"$\alpha$",
];

/// Their lines look like an underline, items and a rule.
pub const DISPLAYED: [&str; 2] = [
    "$$\n\\alpha x\n=\ny\n- z\n+ w\n$$",
    "\\[\n\\unknown{a_1 * b_1} \\\\\n- c * d\n---\n1. e\n\\]",
];

const CODE: [&str; 12] = [
    "let a = 1;",
    "    return x < y && z;",
    "\tindented(with, tab)",
    "",
    "# not a heading",
    "- not *a* list",
    "> no quote",
    "  print(\"你好 👍🏽\")",
    "a | b",
    "```js",
    "x = `template` + a_very_long_identifier_that_does_not_end_soon(and, its, arguments)",
    "}",
];

pub fn document(seed: u64) -> String {
    let mut rng = Rng::with_seed(seed);
    let text = blocks(&mut rng, 0, 6);
    match rng.u8(..12) {
        0 | 1 => text.replace('\n', "\r\n"),
        2 => text.replace('\n', "\r"),
        _ => text,
    }
}

/// Markup in no order at all.
pub fn soup(seed: u64) -> String {
    const PARTS: [&str; 51] = [
        "\n",
        "\n",
        "\n",
        "\n\n",
        "\r\n",
        "\r",
        " ",
        " ",
        " ",
        "  ",
        "    ",
        "\t",
        "a",
        "word",
        "two words",
        "End. ",
        "```",
        "~~~",
        "````",
        "`",
        "``",
        "> ",
        ">",
        "- ",
        "1. ",
        "12) ",
        "* ",
        "*",
        "**",
        "_",
        "~~",
        "[",
        "]",
        "](u)",
        "](",
        "![",
        "<ab:",
        "\n-|-\n",
        "==",
        "!",
        "(",
        ")",
        "|",
        "|-|",
        "---",
        "#",
        "\\",
        "<",
        "é",
        "👍🏽",
        "字。",
    ];
    let mut rng = Rng::with_seed(seed);
    (0..rng.usize(..80))
        .map(|_| pick(&mut rng, &PARTS))
        .collect()
}

/// A few kinds of markup, thick enough to meet in every way.
pub fn tangle(seed: u64) -> String {
    const THEMES: [&str; 6] = [
        "*¦*¦**¦***¦_¦__¦~¦~~¦ ¦ ¦a¦word¦some words¦.¦\n¦[¦](u)¦`¦\\¦\n> ¦\n>¦ि¦❤️¦字¦：",
        "[¦]¦](u)¦](¦![¦)¦(¦ \"¦\"¦<¦>¦`¦``¦*¦\\¦ ¦word¦some words¦\n¦\n> ¦&amp;¦<ab:",
        "|¦|¦\n¦\n|¦\n-|-\n¦\n|-|\n¦\\|¦\\¦`¦`¦*¦~~¦[¦](u)¦ ¦word¦some words¦a|b\n-|-\n",
        "\n¦\n¦\n\n\n¦\n\n\n\n\n\n\n\n\n¦\r\n¦\n```\n¦\n~~~¦```¦\n    ¦    ¦\t¦ ¦a¦code()¦some more code",
        "\n¦\n> ¦\n> ¦\n>\n>\n> ¦\n  ¦\n\n  ¦\n- ¦1. ¦> ¦```¦```\n¦    ¦\t¦a¦some more code¦\x0b",
        " $\\pi * r$ ¦ \\(\\odd{a_1} | b\\) ¦\n\n$$\n\\mu\n=\n- x\n$$\n¦\n¦\n\n¦:\n¦**a**¦\n## ¦\n- ¦\n  - ¦\n    ¦*¦word¦f() {",
    ];
    const EXTRAS: &str = "\r¦\n\n¦\n# ¦ #¦\n===¦\n---¦\n* ¦\n+¦\n12) ¦\n   ¦\n\t¦\n>>¦````¦~~~~¦'¦!¦:¦-¦=¦1¦\
        <b>¦<a@b.c>¦]:¦&¦&#42;¦https://e.com/¦/¦@here¦\0¦\x0c¦\u{a0}¦\u{3000}¦\u{200B}¦\u{200D}¦\u{301}¦\
        \u{600}¦🇹¦👍🏽¦字。¦“¦End. ";
    let mut rng = Rng::with_seed(seed);
    let mut parts: Vec<_> = pick(&mut rng, &THEMES).split('¦').collect();
    parts.retain(|_| rng.u8(..4) > 0);
    let others: Vec<_> = (THEMES
        .iter()
        .chain([&EXTRAS])
        .flat_map(|parts| parts.split('¦')))
    .collect();
    parts.extend((0..rng.usize(1..8)).map(|_| pick(&mut rng, &others)));
    (0..rng.usize(..60))
        .map(|_| pick(&mut rng, &parts))
        .collect()
}

/// Lines with margins at random, which start and end blocks in every way.
pub fn margins(seed: u64) -> String {
    const MARGINS: &str = "¦¦¦>¦> ¦ ¦  ¦   ¦    ¦\t¦- ¦1. ";
    const LINES: &str = "¦¦|a¦|-¦a|b¦-|-¦|`a|b`|¦- |¦|a\\¦\\¦```¦~~~¦````¦```a`¦a`¦`b c d¦\
        some words here¦*a¦b*¦[a¦](u)¦===¦---¦# h";
    let mut rng = Rng::with_seed(seed);
    let [margins, lines] = [(MARGINS, 2..7), (LINES, 3..9)].map(|(all, count)| {
        let all: Vec<_> = all.split('¦').collect();
        (0..rng.usize(count))
            .map(|_| pick(&mut rng, &all))
            .collect::<Vec<_>>()
    });
    let mut text = String::new();
    for _ in 0..rng.usize(2..14) {
        let (depth, length) = (rng.usize(..3), 1 + rng.usize(..6) / 5);
        text.extend((0..depth).map(|_| pick(&mut rng, &margins)));
        text.extend((0..length).map(|_| pick(&mut rng, &lines)));
        text.push('\n');
    }
    text
}

fn pick<'a>(rng: &mut Rng, options: &[&'a str]) -> &'a str {
    options[rng.usize(..options.len())]
}

fn blocks(rng: &mut Rng, depth: usize, most: usize) -> String {
    let mut text = block(rng, depth);
    for _ in 1..rng.usize(1..=most) {
        text += pick(rng, &["\n\n", "\n\n", "\n\n", "\n\n\n"]);
        text += &block(rng, depth);
    }
    text
}

fn block(rng: &mut Rng, depth: usize) -> String {
    match rng.u8(..if depth < 3 { 15 } else { 12 }) {
        0..=2 => paragraph(rng),
        3 => format!("{} {}", "#".repeat(rng.usize(1..=4)), words(rng, 5)),
        4 | 5 => fence(rng),
        6 => format!("{}\n{}", paragraph(rng), fence(rng)),
        7 => table(rng),
        8 => format!(
            "{}\n\n{}",
            words(rng, 3),
            indent("code()\n  more()\n\nend()", "    ", "    ")
        ),
        9 => format!("{}\n\n{}", words(rng, 3), pick(rng, &DISPLAYED)),
        10 | 11 => format!("{}\n\n{}", lead_in(rng), block(rng, depth + 1)),
        12 => indent(&blocks(rng, depth + 1, 3), "> ", "> "),
        _ => list(rng, depth),
    }
}

fn lead_in(rng: &mut Rng) -> String {
    let forms = ["## ¦", "¦\n===", "**¦**", "¦:", "¦：", "**¦:**", "¦\n\n---"];
    pick(rng, &forms).replace('¦', &words(rng, 3))
}

fn list(rng: &mut Rng, depth: usize) -> String {
    let (numbered, first, gap) = (rng.bool(), rng.usize(1..11), pick(rng, &[" ", " ", "   "]));
    let items: Vec<_> = (first..first + rng.usize(1..4))
        .map(|n| {
            let marker = if numbered {
                format!("{n}.{gap}")
            } else {
                format!("-{gap}")
            };
            let item = format!("{}\n{}", words(rng, 4), blocks(rng, depth + 1, 2));
            let item = if rng.bool() { item } else { paragraph(rng) };
            indent(&item, &marker, &" ".repeat(marker.len()))
        })
        .collect();
    items.join(pick(rng, &["\n", "\n\n"]))
}

fn indent(text: &str, first: &str, others: &str) -> String {
    format!("{first}{}", text.replace('\n', &format!("\n{others}")))
}

fn fence(rng: &mut Rng) -> String {
    let marker = pick(rng, &["```", "```", "~~~", "````"]);
    let mut text = format!(
        "{marker}{}\n",
        pick(rng, &["", "js", "python", "rust title=\"main.rs\""])
    );
    for _ in 0..rng.usize(1..9) {
        let may_nest = marker != "```" && rng.u8(..8) == 0;
        text += if may_nest { "```" } else { pick(rng, &CODE) };
        text += "\n";
    }
    let margin = pick(rng, &["", "", "", " "]);
    indent(&(text + marker), margin, margin)
}

fn table(rng: &mut Rng) -> String {
    let columns = rng.usize(2..4);
    let edge = pick(rng, &["|", "|", ""]);
    let row = |cells: Vec<String>| format!("{edge}{}{edge}", cells.join(" | "));
    let mut rows = vec![
        row((0..columns).map(|_| words(rng, 1)).collect()),
        row(vec!["---".into(); columns]),
    ];
    for _ in 0..rng.usize(1..7) {
        rows.push(row((0..columns).map(|_| phrase(rng, 3)).collect()));
    }
    // Only a pipe at its start lets a table interrupt a paragraph.
    let gap = if edge.is_empty() { "\n" } else { "" };
    gap.to_owned() + &rows.join("\n")
}

fn paragraph(rng: &mut Rng) -> String {
    let mut text = words(rng, 2);
    for _ in 0..rng.usize(1..9) {
        text += pick(rng, &[" ", " ", " ", ". ", "\n"]);
        text += &phrase(rng, 9);
        if rng.u8(..5) == 0 {
            text += " ";
            text += pick(rng, &STRAYS.split(' ').collect::<Vec<_>>());
        }
    }
    text
}

fn phrase(rng: &mut Rng, most: usize) -> String {
    let words = words(rng, most);
    match rng.u8(..19) {
        0 => format!("**{words}**"),
        1 => format!("_{words}_"),
        2 => format!("~~{words}~~"),
        3 => format!("`{words}`"),
        4 => format!("`` {words} ` x ``"),
        5 => format!("[{words}](https://e.com/a_b)"),
        6 => format!("({words})"),
        7 => format!("**a *{words}* `b c`**"),
        8 => "https://example.com/org_a/b?q=1".into(),
        9 => pick(rng, &FORMULAS).into(),
        _ => words,
    }
}

fn words(rng: &mut Rng, most: usize) -> String {
    let (words, space, stop) = SCRIPTS[if rng.bool() {
        0
    } else {
        rng.usize(..SCRIPTS.len())
    }];
    let words: Vec<_> = words.split(' ').collect();
    let mut text = pick(rng, &words).to_owned();
    for _ in 1..rng.usize(1..=most) {
        text += if rng.u8(..6) == 0 { stop } else { space };
        text += pick(rng, &words);
    }
    text
}
