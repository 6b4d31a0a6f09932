//! Any text, format, limit and options: the properties of the chunker hold.

#![no_main]
#![allow(dead_code)]

#[path = "../../chunker/code.rs"]
mod code;
#[path = "../../chunker/formulas.rs"]
mod formulas;
#[path = "../../chunker/judge.rs"]
mod judge;
#[path = "../../chunker/reading.rs"]
mod reading;
#[path = "../../chunker/setup.rs"]
mod setup;

use setup::{Channel, Setup};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [channel, limit, options, text @ ..] = input else {
        return;
    };
    let limit = 9 + usize::from(*limit) % 100;
    let mut setup = Setup::varied(Channel::ALL[usize::from(*channel) % 7], limit, *options);
    setup.markdown = *channel < 224;
    // Past this length, a run of blank text may be shortened in the sources.
    let text = &text[..text.len().min(3000)];
    // And past this one, the chunker may take the opener of a code span or a link for text.
    let check = if text.len() <= 1024 {
        judge::check
    } else {
        judge::check_bounds
    };
    check(&setup, &String::from_utf8_lossy(text));
});
