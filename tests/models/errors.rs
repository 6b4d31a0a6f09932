//! What a provider or a layer of one's own needs to read an error.

use std::time::Duration;

use tower_reply::{
    BoxError, Error,
    message::{ErrorClass, LlmError, Overloaded, Secrets},
    transport::retry_after,
};

fn wait(headers: &[(&str, &str)]) -> Option<Duration> {
    let headers = headers
        .iter()
        .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
    retry_after(&headers.collect())
}

#[test]
fn milliseconds_come_before_seconds() {
    let both = [("retry-after-ms", "1500.5"), ("retry-after", "9")];
    assert_eq!(wait(&both), Some(Duration::from_micros(1_500_500)));
    let unreadable = [("retry-after-ms", "soon"), ("retry-after", "0.25")];
    assert_eq!(wait(&unreadable), Some(Duration::from_millis(250)));
}

#[test]
fn a_date_is_measured_from_the_servers_clock() {
    let headers = [
        ("date", "Wed, 21 Oct 2015 07:28:00 GMT"),
        ("retry-after", "Wed, 21 Oct 2015 07:28:33 GMT"),
    ];
    assert_eq!(wait(&headers), Some(Duration::from_secs(33)));
    assert_eq!(wait(&headers[1..]), None);
}

#[test]
fn odd_values_name_no_wait_and_huge_ones_saturate() {
    for value in ["0", "-3", "NaN", "inf", "", "tomorrow"] {
        assert_eq!(wait(&[("retry-after", value)]), None, "{value}");
    }
    assert_eq!(wait(&[("retry-after", "1e40")]), Some(Duration::MAX));
}

#[test]
fn whole_partial_masked_and_encoded_quotations_go() {
    let secrets = Secrets::default().with("123456789:AAHdqTcvCH1vGWJx");
    for (text, expected) in [
        ("bad 123456789:AAHdqTcvCH1vGWJx!", "bad [redacted]!"),
        ("ends in cvCH1vGWJx", "ends in [redacted]"),
        ("key: 123***WJx is wrong", "key: [redacted] is wrong"),
        ("123456789%3AAAHdqTcvCH1vGWJx", "[redacted]%3A[redacted]"),
        ("ไม่มี secret", "ไม่มี secret"),
    ] {
        assert_eq!(secrets.scrub(text), expected);
    }
}

#[test]
fn a_short_secret_leaves_other_words_whole() {
    let scrubbed = Secrets::default().with("x").scrub("key x exceeds max");
    assert_eq!(scrubbed, "key [redacted] exceeds max");
}

#[test]
fn a_reporter_that_walks_the_sources_prints_each_cause_once() {
    let inner = Error::new(Overloaded::new("the queue", 3));
    let error = Error::new(LlmError::new(ErrorClass::Unknown, "no answer").with_source(inner));
    let expected = [
        "no answer (unknown)",
        "the queue is full, at its limit of 3",
    ];
    assert_eq!(format!("{error:#}"), expected.join(": "));
    assert!(error.find::<Overloaded>().is_some());

    let boxed: BoxError = Box::new(error);
    let first: &dyn std::error::Error = &*boxed;
    let causes = std::iter::successors(Some(first), |&error| error.source());
    assert_eq!(
        causes.map(ToString::to_string).collect::<Vec<_>>(),
        expected
    );
}
