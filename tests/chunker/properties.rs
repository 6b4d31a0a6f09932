//! The properties, on generated text and on the CommonMark spec.

use fastrand::Rng;

use crate::{
    generate::{document, margins, soup, tangle},
    judge::{
        Excuse::{self, *},
        TALLY, check,
    },
    setup::{Channel, Setup},
};

/// `count` seeds with a generator each. `TOWER_REPLY_ROUNDS` multiplies them for a longer search.
pub fn seeds(count: u64) -> impl Iterator<Item = (u64, Rng)> {
    let rounds = std::env::var("TOWER_REPLY_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    (0..count * rounds).map(|seed| (seed, Rng::with_seed(!seed)))
}

/// Fails if the judge has used an excuse for more than its ceiling, in pieces per thousand. The
/// ceiling of one that is not listed is 1.
#[track_caller]
fn assert_few_excuses(ceilings: &[(Excuse, usize)]) {
    let tally = TALLY.take();
    println!("{tally:?}");
    assert!(tally.pieces >= 100, "{tally:?}");
    for (excuse, count) in &tally.excused {
        let listed = ceilings.iter().find(|(listed, _)| listed == excuse);
        let ceiling = listed.map_or(1, |(_, ceiling)| *ceiling);
        assert!(
            count * 1000 <= ceiling * tally.pieces,
            "{excuse:?}: {tally:?}"
        );
    }
}

#[test]
fn generated_markdown_keeps_its_meaning() {
    for (seed, mut rng) in seeds(500) {
        let limit = [rng.usize(40..80), rng.usize(80..400)][rng.usize(..2)];
        check(
            &Setup::varied(Channel::Markdown, limit, rng.u8(..)),
            &document(seed),
        );
    }
    assert_few_excuses(&[]);
}

#[test]
fn generated_markdown_keeps_its_meaning_on_every_platform() {
    for (seed, mut rng) in seeds(40) {
        for channel in &Channel::ALL[1..] {
            let limit = if *channel == Channel::Sms {
                160
            } else {
                rng.usize(60..300)
            };
            check(&Setup::varied(*channel, limit, rng.u8(..)), &document(seed));
        }
    }
    assert_few_excuses(&[]);
}

#[test]
fn markup_in_no_order_keeps_its_meaning() {
    for (seed, mut rng) in seeds(1500) {
        check(
            &Setup::varied(Channel::Markdown, rng.usize(32..64), rng.u8(..)),
            &soup(seed),
        );
    }
    assert_few_excuses(&[(Unreadable, 15)]);
}

#[test]
fn tangled_markup_keeps_its_meaning_on_every_platform() {
    for (seed, mut rng) in seeds(1000) {
        for text in [tangle(seed), margins(seed)] {
            let channel = [Channel::Markdown, Channel::ALL[rng.usize(1..7)]][rng.usize(..2)];
            check(&Setup::varied(channel, rng.usize(9..64), rng.u8(..)), &text);
        }
    }
    assert_few_excuses(&[(Unreadable, 10), (Cramped, 6)]);
}

#[test]
fn plain_text_is_cut_and_not_changed() {
    for (seed, mut rng) in seeds(100) {
        let setup = Setup::varied(Channel::ALL[rng.usize(..7)], rng.usize(8..160), rng.u8(..));
        check(
            &Setup {
                markdown: false,
                ..setup
            },
            &document(seed),
        );
    }
    assert_few_excuses(&[]);
}

#[test]
fn the_smallest_limits_still_hold() {
    for (seed, mut rng) in seeds(300) {
        let text = if seed % 10 == 0 {
            document(seed)
        } else {
            soup(seed)
        };
        check(
            &Setup::varied(Channel::Markdown, rng.usize(6..32), rng.u8(..)),
            &text,
        );
        check(
            &Setup::varied(Channel::ALL[rng.usize(1..7)], rng.usize(9..64), rng.u8(..)),
            &text,
        );
    }
    assert_few_excuses(&[(Unreadable, 5), (Cramped, 90)]);
}

#[test]
fn a_long_reply_keeps_its_meaning_at_the_real_limits() {
    let reply = include_str!("../../benches/data/reply-100kb.md");
    check(&Setup::streaming(800, 1200), reply);
    for channel in Channel::ALL {
        let limit = channel.format().limit();
        check(
            &Setup {
                channel,
                ..Setup::whole(limit)
            },
            &reply[..20_000],
        );
    }
    assert_few_excuses(&[]);
}

#[test]
#[ignore = "reads the CommonMark spec; set TOWER_REPLY_SPECS"]
fn the_commonmark_spec_keeps_its_meaning() {
    let folder = std::env::var("TOWER_REPLY_SPECS").expect("TOWER_REPLY_SPECS names no folder");
    let spec = std::fs::read_to_string(format!("{folder}/commonmark-spec.txt")).unwrap();
    for setup in [
        Setup::whole(4096),
        Setup::whole(60),
        Setup::streaming(800, 1200),
        Setup::streaming(50, 200),
    ] {
        check(&setup, &spec);
    }
    for channel in Channel::ALL {
        check(
            &Setup {
                channel,
                ..Setup::whole(channel.format().limit())
            },
            &spec,
        );
    }

    let opener = format!("{} example\n", "`".repeat(32));
    let examples: Vec<_> = spec.split(&opener).skip(1).collect();
    assert!(
        examples.len() > 600,
        "only {} examples were found",
        examples.len()
    );
    let mut rng = Rng::with_seed(0);
    for example in examples {
        let example = example.split_once("\n.\n").unwrap().0.replace('→', "\t");
        check(
            &Setup::varied(Channel::Markdown, rng.usize(6..20), rng.u8(..)),
            &example,
        );
        for limit in [20, 24, 32, 48, 200] {
            check(&Setup::whole(limit), &example);
            check(
                &Setup::varied(Channel::Markdown, limit, rng.u8(..)),
                &example,
            );
        }
        for channel in Channel::ALL {
            check(&Setup::varied(channel, 48, rng.u8(..)), &example);
        }
    }
}
