//! Markdown in each platform's markup.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use tower_reply::markup::{Format, escape};

use crate::{
    generate::soup,
    reading::read_html,
    setup::{Channel, Setup, length},
};

/// Checks the renderings for Telegram, Discord, Slack, WhatsApp and LINE, in that order.
#[track_caller]
pub fn assert_renders(markdown: &str, expected: [&str; 5]) {
    use Channel::*;
    let rendered = [Telegram, Discord, Slack, WhatsApp, Line].map(|c| c.format().render(markdown));
    assert_eq!(rendered, expected);
}

#[test]
fn a_code_span_is_not_swallowed_by_what_precedes_it() {
    for format in [Format::discord(), Format::slack(), Format::whatsapp()] {
        assert_eq!(format.render("`a`[`b`]()"), "`a`\u{200B}`b`");
    }
    assert_eq!(Format::discord().render("\\<ab:`c>`"), "\\<ab:`c>`");
}

#[test]
fn emphasis() {
    assert_renders(
        "__a__ _b_ ~~c~~ `d<`",
        [
            "<b>a</b> <i>b</i> <s>c</s> <code>d&lt;</code>",
            "**a** *b* ~~c~~ `d<`",
            "*a* _b_ ~c~ `d&lt;`",
            "*a* _b_ ~c~ `d<`",
            "a b ~~c~~ d<",
        ],
    );
    assert_renders(
        "**a\nb**",
        ["<b>a\nb</b>", "**a\nb**", "*a*\n*b*", "*a*\n*b*", "a\nb"],
    );
}

#[test]
fn bold_needs_no_space_in_a_script_that_has_none() {
    assert_renders(
        "**注意：**这是**“重点”**的",
        [
            "<b>注意：</b>这是<b>“重点”</b>的",
            "**注意：**这是**“重点”**的",
            "*注意：*\u{200B}这是\u{200B}*“重点”*\u{200B}的",
            "*注意*：这是“重点”的",
            "注意：这是“重点”的",
        ],
    );
    let line = Format::line();
    assert_eq!(
        line.render("**스크립트(script)**라고"),
        "스크립트(script)라고"
    );
    assert_eq!(
        line.render("**`a`**是 `是**：` 是\\**："),
        "a是 是**： 是**："
    );
    assert_eq!(line.render("**(Note)**this"), "**(Note)**this");
}

#[test]
fn marks_that_touch_do_not_run_together() {
    assert_renders("*a*_b_", ["<i>ab</i>", "*ab*", "_ab_", "_ab_", "ab"]);
    let discord = Format::discord();
    assert_eq!(discord.render("~~\\~a~~"), "~~\\~a~~");
    assert_eq!(discord.render("<<ab:>`>`"), "\\<ab:`>`");
    assert_eq!(discord.render("*[\na](u)*"), "*a (u)*");
}

#[test]
fn odd_characters_are_text() {
    let telegram = Format::telegram();
    assert_eq!(telegram.render("\x0b\n    a"), "\x0b\n    a");
    assert_eq!(telegram.render("\u{FDD0}<a"), "\u{FDD0}&lt;a");
    assert_eq!(telegram.render("<ab:\u{a0}>"), "ab:\u{a0}");
}

#[test]
fn stars_between_operands_are_text() {
    for text in [
        "2*3*4",
        "5*x + 3*y",
        "(a+b)*(c+d)*(e+f)",
        "2**10 and 2**20",
        "x**n + y**n",
        "src/*/tests/*.rs",
        "https://example.com/web/*/a/*/b",
    ] {
        for channel in [Channel::Telegram, Channel::Sms] {
            assert_eq!(channel.format().render(text), text);
        }
    }
    assert_eq!(Format::discord().render("2*3*4"), r"2\*3\*4");
    assert_eq!(
        Format::telegram().render("**B**old un**believ**able *a*/*b*/*c* 很*重要*的"),
        "<b>B</b>old un<b>believ</b>able <i>a</i>/<i>b</i>/<i>c</i> 很<i>重要</i>的"
    );
}

#[test]
fn backticks_in_prose_open_no_fence() {
    for format in [Format::slack(), Format::whatsapp()] {
        assert_eq!(
            format.render("Start with ``` like so:\n\n```\ncode\n```"),
            "Start with ``\u{200B}` like so:\n\n```\ncode\n```"
        );
    }
}

#[test]
fn headings() {
    assert_renders(
        "## A **b**\nc\n#### D",
        [
            "<b>A b</b>\n\nc\n\n<b>D</b>",
            "## A **b**\n\nc\n\n**D**",
            "*A b*\n\nc\n\n*D*",
            "*A b*\n\nc\n\n*D*",
            "A b\n\nc\n\nD",
        ],
    );
}

#[test]
fn lists() {
    let (dots, dashes) = (
        "3. a\n   • b\n     c\n4. d\n\ne",
        "3. a\n   - b\n     c\n4. d\n\ne",
    );
    assert_renders(
        "3. a\n    * b\n      c\n4. d\n\ne",
        [dots, dashes, dots, dashes, dots],
    );
    assert_renders("1990. a\n2005. b", ["1990. a\n2005. b"; 5]);
}

#[test]
fn quotations() {
    let marked = "> a\n> \n> b\n\nc";
    assert_renders(
        "> a\n>> b\n\nc",
        [
            "<blockquote>a\n\nb</blockquote>\n\nc",
            marked,
            marked,
            marked,
            marked,
        ],
    );
}

#[test]
fn links() {
    let spelled = "a b (https://e.com/?x=1&y=|)";
    assert_renders(
        "[a `b`](https://e.com/?x=1&y=|)",
        [
            "<a href=\"https://e.com/?x=1&amp;y=|\">a <code>b</code></a>",
            "[a `b`](https://e.com/?x=1&y=|)",
            "<https://e.com/?x=1&amp;y=%7C|a b>",
            "a `b` (https://e.com/?x=1&y=|)",
            spelled,
        ],
    );
    for markdown in [
        "<https://e.com/_a_/b>",
        "![](https://e.com/_a_/b)",
        "https://e.com/_a_/b",
    ] {
        assert_renders(markdown, ["https://e.com/_a_/b"; 5]);
    }
}

#[test]
fn code() {
    assert_renders(
        "~~~rust,no_run\n  a && b\n\nc\n~~~",
        [
            "<pre><code class=\"language-rust\">  a &amp;&amp; b\n\nc</code></pre>",
            "```rust\n  a && b\n\nc\n```",
            "```\n  a &amp;&amp; b\n\nc\n```",
            "```\n  a && b\n\nc\n```",
            "  a && b\n\nc",
        ],
    );
    let apart = "- a\n```\nb\n```";
    assert_renders(
        "- a\n  ```\n  b\n  ```",
        [
            "• a\n<pre>b</pre>",
            "- a\n  ```\n  b\n  ```",
            &apart.replace('-', "•"),
            apart,
            "• a\nb",
        ],
    );
}

#[test]
fn code_in_a_container_goes_on_without_stray_markers() {
    assert_eq!(
        Format::slack().render("> a\n> ```\n> b\n> ```"),
        "> a\n\n```\nb\n```"
    );
    assert_eq!(
        Format::slack().render("> ```\n> a\n> ```\n> b\n>\n> c"),
        "```\na\n```\n\n> b\n> \n> c"
    );
    for channel in [Channel::Discord, Channel::Slack] {
        let setup = Setup {
            channel,
            ..Setup::whole(28)
        };
        let pieces = setup.cut("1. ```\n   one two six\n   three four five\n   ```");
        assert_eq!(pieces[1].text(), "```\nthree four five\n```");
    }
}

#[test]
fn code_cannot_end_its_own_fence() {
    for channel in [Channel::Discord, Channel::Slack, Channel::WhatsApp] {
        assert_eq!(
            channel.format().render("````\n```\n````"),
            "```\n``\u{200B}`\n```"
        );
    }
}

#[test]
fn tables() {
    let grid = "Name | n\n-----|----|-------\n世界 | 10 | excess";
    let (html, fenced) = (format!("<pre>{grid}</pre>"), format!("```\n{grid}\n```"));
    assert_renders(
        "| **Name** | n |\n|-|-:|\n| 世界 | 10 | excess |",
        [
            &html,
            &fenced,
            &fenced,
            &fenced,
            "Name | n\n世界 | 10 | excess",
        ],
    );
}

#[test]
fn an_empty_header_leaves_no_blank_line() {
    let (table, fenced) = ("| | |\n|-|-|\n|a|b|\n|cc|d|", "```\na  | b\ncc | d\n```");
    let html = "<pre>a  | b\ncc | d</pre>";
    assert_renders(table, [html, fenced, fenced, fenced, "a | b\ncc | d"]);
}

#[test]
fn html_is_text_and_hides_no_markdown() {
    assert_eq!(
        Format::telegram().render("<details>\n**a**\n```\nb\n```\n<!-- c --> &lt;i&gt;"),
        "&lt;details&gt;\n<b>a</b>\n\n<pre>b</pre>\n\n&lt;!-- c --&gt; &lt;i&gt;"
    );
}

#[test]
fn nothing_in_a_link_or_an_info_string_takes_effect() {
    let render = |markdown| Format::telegram().render(markdown);
    assert_eq!(render("[a](tg://user?id=1)"), "a (tg://user?id=1)");
    assert_eq!(
        render("[a](<http://e.com/\" x=\"y>)"),
        "<a href=\"http://e.com/%22%20x=%22y\">a</a>"
    );
    assert_eq!(render("```a\"><b>\nc\n```"), "<pre>c</pre>");
}

#[test]
fn no_mention_takes_effect() {
    for text in [
        "@everyone @here <@1> <@&2> <@!3> <!channel> <!subteam^S1> <#4>",
        "&#64;everyone @[every]()one \\@here &lt;@1> &lt;!here&gt;",
        "[a](!channel) [b](@U1) [@everyone](https://e.com/@here) https://e.com/@everyone",
    ] {
        for markdown in [true, false] {
            let cut = |channel| {
                Setup {
                    channel,
                    markdown,
                    ..Setup::whole(500)
                }
                .cut(text)
                .remove(0)
            };
            let (discord, slack) = (cut(Channel::Discord), cut(Channel::Slack));
            for mention in ["@everyone", "@here", "<@1", "<@&", "<@!"] {
                assert!(!discord.text().contains(mention), "{discord:?}");
            }
            assert!(
                !slack.text().replace("<https:", "").contains('<'),
                "{slack:?}"
            );
        }
    }
}

#[test]
fn discord_gets_a_backslash_only_where_it_would_see_markup() {
    let text = "**Note** - snake_case, 2 * 3, C:\\dir, #1, a | b, ~5 [x]";
    assert_eq!(Format::discord().render(text), text);
    assert_eq!(
        Format::discord().render("-# \\*a\\* ||b||"),
        "\\-# \\*a\\* \\|\\|b\\|\\|"
    );
}

#[test]
fn sms_typography_is_made_plain_only_where_that_avoids_ucs2() {
    let typeset = "“It’s 9–5\u{a0}— or so…”";
    assert_eq!(Format::sms().render(typeset), "\"It's 9-5 - or so...\"");
    for kept in [format!("{typeset} 😀"), "…".repeat(70)] {
        assert_eq!(Format::sms().render(&kept), kept);
    }
    assert_eq!(Format::line().render(typeset), typeset);
}

#[test]
fn sms_markup_needs_no_ucs2() {
    let text = Format::sms().render("# a\n- `b`\n\n---\n> c\n```\nd\n```");
    assert_eq!(text, "a\n\n- b\n\n---\n\n> c\n\nd");
    assert_eq!(length(Channel::Sms, &text), text.len());
}

#[test]
fn markup_around_nothing_is_shown_as_written() {
    for channel in [Channel::Telegram, Channel::Line] {
        assert_eq!(
            Setup {
                channel,
                ..Setup::whole(100)
            }
            .cut("#")[0]
                .text(),
            "#"
        );
    }
}

#[test]
fn the_fallback_spells_out_links_if_that_fits() {
    for (limit, fallback) in [(40, "a & b (https://e.com)"), (12, "a & b")] {
        let setup = Setup {
            channel: Channel::Telegram,
            ..Setup::whole(limit)
        };
        assert_eq!(
            setup.cut("**a** & [b](https://e.com)")[0].fallback(),
            Some(fallback)
        );
    }
}

#[test]
fn escaped_text_renders_as_itself() {
    let fixed = [
        "\n a  \n\n\n    b\n",
        "&amp; &#42; <a@b.c> a\r",
        "a\n:-\n1. b",
        "https://e.com/_a_/~b",
    ];
    for text in (0..500).map(soup).chain(fixed.map(String::from)) {
        let markdown = escape(&text);
        let mut parsed = String::new();
        for event in Parser::new_ext(
            &markdown,
            Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH,
        ) {
            match event {
                Event::Text(text) => parsed.push_str(&text),
                Event::SoftBreak => parsed.push('\n'),
                Event::Start(Tag::Paragraph) if !parsed.is_empty() => parsed.push_str("\n\n"),
                Event::Start(Tag::Paragraph) | Event::End(TagEnd::Paragraph) => {}
                other => panic!("{other:?} in {markdown:?}"),
            }
        }
        assert_eq!(parsed, text);
        assert_eq!(Format::line().render(&markdown), text);
        let shown = read_html(&Format::telegram().render(&markdown)).unwrap();
        assert!(
            shown.iter().map(|&(c, _)| c).eq(text.chars()),
            "{markdown:?}"
        );
    }
}

#[test]
fn underscores_in_a_path_are_shown() {
    for path in ["pkg/__init__.py", "src/__tests__/a.js", "www.a.org/_b_/c"] {
        assert_eq!(Format::telegram().render(path), path);
    }
    assert_eq!(
        Format::telegram().render("_and_/_or_, __this__."),
        "<i>and</i>/<i>or</i>, <b>this</b>."
    );
}
