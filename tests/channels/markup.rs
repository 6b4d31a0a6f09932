//! A format that is made outside the crate can do all that Telegram's does.

use tower_reply::{
    chunker::{ChunkOptions, Chunker},
    markup::{Emphasis, Format, Html, Style, html_text},
};

/// Each message of `markdown`, with its plain fallback.
fn messages(format: &Format, markdown: &str) -> Vec<(String, Option<String>)> {
    let mut chunker = Chunker::whole(format.clone(), &ChunkOptions::default()).unwrap();
    chunker.push(markdown);
    chunker.finish();
    std::iter::from_fn(|| chunker.next_piece())
        .map(|piece| (piece.text().into(), piece.fallback().map(Into::into)))
        .collect()
}

fn own_html() -> Format {
    Format::plain().with_style(Html).with_limit(40)
}

const REPLY: &str = "**One** & *two* < ~~three~~, with `code` and \
    [a link](https://example.com/a/long/address/that/is/not/shown).\n\n#\n\n- last";

#[test]
fn telegrams_format_can_be_made_of_public_parts() {
    let own = own_html()
        .with_parsed_length(html_text)
        .with_plain_fallback(true);
    let expected = messages(&Format::telegram().with_limit(40), REPLY);
    assert!(expected.len() > 1);
    assert_eq!(messages(&own, REPLY), expected);
}

#[test]
fn a_parsed_length_leaves_the_markup_uncounted() {
    let markdown = "**a** **b** **c** **d** **e** **f** **g** &";
    assert!(messages(&own_html(), markdown).len() > 1);
    let parsed = own_html().with_parsed_length(html_text);
    assert_eq!(
        messages(&parsed, markdown),
        [(parsed.render(markdown), None)]
    );

    let capped = messages(&parsed.with_max_bytes(40), markdown);
    assert!(capped.len() > 1 && capped.iter().all(|(html, _)| html.len() <= 40));
}

#[test]
fn a_renderer_can_have_a_fallback() {
    let format = Format::plain()
        .with_renderer(|markdown| format!("<p>{markdown}</p>"))
        .with_plain_fallback(true);
    assert_eq!(
        messages(&format, "a **b**"),
        [("<p>a **b**</p>".into(), Some("a b".into()))]
    );
}

#[test]
fn a_fallback_fits_even_where_it_is_longer_than_the_markup() {
    #[derive(Debug)]
    struct ShortLinks;

    impl Style for ShortLinks {
        fn emphasis(&self, _: Emphasis) -> [&'static str; 2] {
            ["{", "}"]
        }

        fn link(&self, _: &str) -> Option<[String; 2]> {
            Some(["{".into(), "}".into()])
        }
    }

    let format = own_html().with_style(ShortLinks).with_plain_fallback(true);
    let sent = messages(&format, &"See [it](https://example.com/a). ".repeat(5));
    let plain: Vec<_> = sent.iter().filter_map(|(_, it)| it.as_deref()).collect();
    assert_eq!(plain.concat().matches("https://example.com/a").count(), 5);
    assert!(plain.iter().all(|text| text.len() <= 40), "{plain:?}");
}

#[test]
fn html_that_another_renderer_wrote_is_never_counted_short() {
    assert_eq!(html_text("<p>&quot;a&quot; &lt;</p>"), "\"a\" <");
    assert_eq!(html_text("a & b; &nbsp; 1 < 2"), "a & b; &nbsp; 1 < 2");
}
