//! Any text, format, limit and options: the chunker ends, loses nothing, keeps to the limit, cuts
//! no cluster, and does not care how the text is divided.

#![no_main]
#![allow(dead_code)]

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
    let limit = 5 + usize::from(*limit) % 100;
    let mut setup = Setup::varied(Channel::ALL[usize::from(*channel) % 7], limit, *options);
    setup.markdown = *channel < 224;
    // Past this length, a run of blank text may be shortened in the sources.
    let text = &text[..text.len().min(3000)];
    judge::check_bounds(&setup, &String::from_utf8_lossy(text));
});
