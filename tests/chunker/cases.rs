//! Texts that other chunkers get wrong, each whole and streamed, at every token size.

use tower_reply::chunker::Piece;

use crate::{
    judge::check,
    setup::{Channel, Setup},
};

/// The texts of the pieces, which are the same whatever the size of the tokens.
pub fn texts(setup: Setup, text: &str) -> Vec<String> {
    let pieces = check(&setup, text);
    for size in 1..=text.chars().count().min(64) {
        assert_eq!(setup.cut_by(text, size), pieces, "{size} at a time");
    }
    pieces.iter().map(Piece::text).map(str::to_owned).collect()
}

#[track_caller]
pub fn assert_cuts(limit: usize, text: &str, expected: &[&str]) {
    assert_eq!(texts(Setup::whole(limit), text), expected, "whole");
    assert_eq!(
        texts(Setup::streaming(10, limit), text),
        expected,
        "streamed"
    );
}

#[test]
fn a_dot_inside_a_word_ends_no_sentence() {
    for text in [
        "The file is called main.rs and costs 3.50 today",
        "Go to https://example.com/a/b?q=1 now",
    ] {
        assert_cuts(60, text, &[text]);
        let preference = tower_reply::chunker::Break::Sentence;
        assert_eq!(
            texts(
                Setup {
                    preference,
                    ..Setup::streaming(10, 60)
                },
                text
            ),
            [text]
        );
    }
}

#[test]
fn no_cluster_is_cut() {
    for (cluster, count, each) in [("🇹🇭", 30, 10), ("👨‍👩‍👧‍👦", 10, 3), ("ก่", 60, 20), ("ที่", 60, 13)]
    {
        let clusters = vec![cluster; count];
        let expected: Vec<_> = clusters.chunks(each).map(<[_]>::concat).collect();
        let expected: Vec<_> = expected.iter().map(String::as_str).collect();
        assert_cuts(40, &clusters.concat(), &expected);
    }
}

#[test]
fn an_emoji_counts_as_two_units() {
    let [full, rest] = [1998, 1004].map(|count| "😀".repeat(count));
    assert_cuts(3996, &"😀".repeat(5000), &[&full, &full, &rest]);
}

#[test]
fn chinese_is_cut_after_a_full_stop() {
    let sentence = "字".repeat(39) + "。";
    let rest = sentence.repeat(12) + &"字".repeat(20);
    assert_cuts(
        2000,
        &(sentence.repeat(50) + &rest),
        &[&sentence.repeat(50), &rest],
    );
    assert_cuts(
        1990,
        &(sentence.repeat(49) + &rest),
        &[&sentence.repeat(49), &rest],
    );
}

#[test]
fn a_fence_is_cut_between_lines_and_reopened() {
    let text = "```js\nlet a = 1;\nlet b = 2;\nlet c = 3;\nlet d = 4;\n```";
    assert_cuts(
        32,
        text,
        &[
            "```js\nlet a = 1;\nlet b = 2;\n```",
            "```js\nlet c = 3;\nlet d = 4;\n```",
        ],
    );
    for setup in [Setup::whole(32), Setup::streaming(10, 32)] {
        let pieces = texts(setup, &text.replace('\n', "\r\n"));
        let code = pieces.iter().flat_map(|piece| {
            let lines: Vec<_> = piece.lines().collect();
            assert_eq!([lines[0], lines[lines.len() - 1]], ["```js", "```"]);
            lines[1..lines.len() - 1].to_vec()
        });
        assert!(
            code.eq(["let a = 1;", "let b = 2;", "let c = 3;", "let d = 4;"]),
            "{pieces:?}"
        );
    }
}

#[test]
fn code_keeps_its_indentation() {
    assert_cuts(
        32,
        "```py\nif a:\n    first()\n    second()\n    third()\n```",
        &[
            "```py\nif a:\n    first()\n```",
            "```py\n    second()\n```",
            "```py\n    third()\n```",
        ],
    );
}

#[test]
fn a_fence_is_reopened_inside_its_quote() {
    assert_cuts(
        32,
        "> ```js\n> one();\n> two();\n> three();\n> four();\n> five();\n> ```",
        &[
            "> ```js\n> one();\n> two();\n> ```",
            "> ```js\n> three();\n> ```",
            "> ```js\n> four();\n> ```",
            "> ```js\n> five();\n> ```",
        ],
    );
}

#[test]
fn a_fence_is_reopened_inside_its_list() {
    assert_cuts(
        32,
        "- a\n  - b\n    ```js\n    a();\n    b();\n    c();\n    d();\n    e();\n    ```",
        &[
            "- a\n  - b",
            "- - ```js\n    a();\n    ```",
            "- - ```js\n    b();\n    ```",
            "- - ```js\n    c();\n    ```",
            "- - ```js\n    d();\n    ```",
            "- - ```js\n    e();\n    ```",
        ],
    );
}

#[test]
fn a_long_info_string_shrinks_to_the_language() {
    assert_cuts(
        32,
        "```js title=\"src/app/main.js\"\nlet a = 1;\nlet b = 2;\n```",
        &["```js\nlet a = 1;\nlet b = 2;\n```"],
    );
}

#[test]
fn three_backticks_may_be_a_code_span() {
    assert_cuts(
        40,
        "```npm test``` runs it.\n\nThen read the report and tell me.",
        &[
            "```npm test``` runs it.",
            "Then read the report and tell me.",
        ],
    );
}

#[test]
fn a_marker_with_a_language_closes_no_fence() {
    assert_cuts(
        32,
        "```text\n```js\none two\nthree four\nfive six\n```",
        &[
            "```text\n```js\none two\n```",
            "```text\nthree four\nfive six\n```",
        ],
    );
}

#[test]
fn an_unclosed_parenthesis_is_text() {
    assert_cuts(
        32,
        "Sorry :( the server is down again today and tomorrow",
        &["Sorry :( the server is down", "again today and tomorrow"],
    );
}

#[test]
fn emphasis_stays_in_one_message() {
    assert_cuts(
        32,
        "ok then, but **do not run this here** now",
        &["ok then, but", "**do not run this here** now"],
    );
}

#[test]
fn a_link_stays_in_one_message() {
    assert_cuts(
        44,
        "also see [the setup guide](https://example.com/g)",
        &["also see", "[the setup guide](https://example.com/g)"],
    );
}

#[test]
fn each_part_of_a_table_has_the_header() {
    let table = |rows: &[u8]| {
        let rows: String = rows.iter().map(|n| format!("\n| r{n} | {n} |")).collect();
        format!("| id | n |\n|---|---|{rows}")
    };
    assert_cuts(
        48,
        &table(&[1, 2, 3, 4, 5, 6]),
        &[&table(&[1, 2]), &table(&[3, 4]), &table(&[5, 6])],
    );
}

#[test]
fn telegram_shows_a_tag_as_text_and_a_url_intact() {
    let text = "See https://example.com/org_a/billing <b>now</b> & 1 < 2";
    for setup in [Setup::whole(4096), Setup::streaming(10, 4096)] {
        let setup = Setup {
            channel: Channel::Telegram,
            ..setup
        };
        let html = "See https://example.com/org_a/billing &lt;b&gt;now&lt;/b&gt; &amp; 1 &lt; 2";
        assert_eq!(texts(setup, text), [html]);
        assert_eq!(setup.cut(text)[0].fallback(), Some(text));
    }
}

#[test]
fn the_same_paragraph_twice_is_sent_twice() {
    assert_cuts(
        20,
        "Say it once more.\n\nSay it once more.",
        &["Say it once more."; 2],
    );
}
