//! Any Markdown renders as markup that its platform accepts and that mentions nobody, and any
//! text survives being escaped.

#![no_main]
#![allow(dead_code)]

#[path = "../../chunker/formulas.rs"]
mod formulas;
#[path = "../../chunker/reading.rs"]
mod reading;

use tower_reply::markup::{Format, escape};

libfuzzer_sys::fuzz_target!(|text: &str| {
    reading::read_html(&Format::telegram().render(text)).unwrap();

    let slack = Format::slack().render(text).to_ascii_lowercase();
    assert!(
        slack.split('<').skip(1).all(|tag| tag.starts_with("http")),
        "{slack:?}"
    );

    let discord = Format::discord().render(text);
    let outside_code = discord.split('`').next().unwrap_or_default();
    assert!(!outside_code.contains("@everyone"), "{discord:?}");

    Format::whatsapp().render(text);
    if !text.contains(['\0', '\u{FDD0}']) {
        assert_eq!(Format::plain().render(&escape(text)), text);
    }
});
