//! What every platform's sink must do. A platform implements [`Platform`] and calls `conformance!`.

use std::{io::ErrorKind, time::Duration};

use tokio::time::Instant;
use tower::{Layer, ServiceExt};
use tower_reply::{
    Address, ChunkLayer, Delivery, Error, Outbound, PerRequestRetryLayer, Receipt,
    channel::Channel,
    markup::Format,
    message::{
        Action, Attachment, BoxSink, MediaKind, MediaSource, Poll, SendError, SendErrorKind, Text,
    },
};

use crate::{
    buttons::{approval, question},
    support::{FakeHttp, Recorded, Reply},
};

pub trait Platform: 'static {
    /// The credentials that [`connect`](Self::connect) uses.
    const SECRETS: &[&str];

    /// A body of its own under 2xx that says too little to be told from a proxy's.
    const BARE_SUCCESS: Option<&str> = None;

    fn connect(http: FakeHttp) -> Subject;

    /// The platform's answer to a request that it takes.
    fn success(request: &Recorded) -> Reply;

    /// Its real refusals of a text, each with the kind and the wait that it must become.
    fn refusals() -> Vec<(Reply, SendErrorKind, Option<Duration>)>;

    /// The texts that a request posts.
    fn texts(request: &Recorded) -> Vec<String>;
}

pub struct Subject {
    pub channel: Box<dyn Channel>,
    pub sink: BoxSink,
    pub supports: Box<dyn Fn(&Action) -> bool>,
    /// `Debug` of the platform and of its sink.
    pub debug: String,
    pub format: Format,
    pub retry: PerRequestRetryLayer,
    pub address: Address,
    /// An id that the platform could have given a message.
    pub message_id: &'static str,
}

macro_rules! conformance {
    ($platform:ty) => {
        conformance!($platform, conformance:
            a_text_arrives_unchanged_in_one_request
            it_sends_what_it_supports_and_refuses_the_rest
            refusals_are_typed
            network_faults_are_typed_and_hold_no_secret
            silence_ends_at_a_deadline
            a_retry_repeats_the_very_same_request
            a_long_reply_arrives_whole_and_in_order
        );
        conformance!($platform, outages:
            an_answer_that_is_not_the_platforms_is_an_outage
            a_proxy_cannot_ask_for_a_wait_that_outlasts_a_reply
            replies_outlast_a_proxys_pages
            replies_wait_for_a_revoked_token
            a_refusal_of_one_chat_is_final_and_holds_back_no_other
        );
    };
    ($platform:ty, $module:ident: $($test:ident)+) => {
        mod $module {
            use super::*;
            $(
                #[tokio::test(start_paused = true)]
                async fn $test() {
                    crate::$module::$test::<$platform>().await;
                }
            )+
        }
    };
}

/// One action of each kind.
pub fn every_action(message_id: &str) -> Vec<Action> {
    let file = |kind, source| {
        Action::Attachment(
            Attachment::new(kind, source)
                .with_name("a \"file\".png")
                .with_media_type("image/png"),
        )
    };
    let url = || MediaSource::Url("https://files.example/a.png".into());
    let bytes = || MediaSource::Bytes(b"\x89PNG data".as_slice().into());
    vec![
        Action::Text(Text::new("text")),
        Action::Batch(vec![Text::new("one"), Text::new("two")]),
        Action::Edit {
            message_id: message_id.into(),
            text: Text::new("edited"),
        },
        Action::Typing,
        Action::Reaction {
            message_id: message_id.into(),
            emoji: "👍".into(),
        },
        file(MediaKind::Image, url()),
        file(MediaKind::Image, bytes()),
        file(MediaKind::File, url()),
        file(MediaKind::File, bytes()),
        file(MediaKind::Sticker, url()),
        Action::Poll(Poll::new("Tea?", ["yes", "no"])),
        question(approval()),
    ]
}

async fn send_text<P: Platform>(http: FakeHttp, text: &str) -> Result<Receipt, Error> {
    let subject = P::connect(http);
    subject
        .sink
        .oneshot(Outbound::new(
            subject.address,
            Action::Text(Text::new(text)),
        ))
        .await
}

async fn failure<P: Platform>(reply: Reply) -> Error {
    let error = send_text::<P>(FakeHttp::new(move |_| reply.clone()), "text")
        .await
        .expect_err("the send must fail");
    assert_no_secret::<P>(&format!("{error:#} {error:?}"));
    error
}

pub fn typed(error: &Error) -> &SendError {
    error
        .find()
        .unwrap_or_else(|| panic!("not a SendError: {error:?}"))
}

fn assert_no_secret<P: Platform>(output: &str) {
    assert!(
        !P::SECRETS.iter().any(|secret| output.contains(secret)),
        "a secret is in: {output}"
    );
}

pub async fn a_text_arrives_unchanged_in_one_request<P: Platform>() {
    let (http, text) = (
        FakeHttp::new(P::success),
        "a \"quote\", 1+1=2, 50% \\ สวัสดี 😀\nnext line",
    );
    let receipt = send_text::<P>(http.clone(), text).await.unwrap();
    assert!(receipt.message_id().is_some());
    let [request] = &http.requests()[..] else {
        panic!("expected one request, got {:?}", http.requests())
    };
    assert_eq!(P::texts(request), [text]);
    assert_no_secret::<P>(&P::connect(http).debug);
}

pub async fn it_sends_what_it_supports_and_refuses_the_rest<P: Platform>() {
    for action in every_action(P::connect(FakeHttp::new(P::success)).message_id) {
        let http = FakeHttp::new(P::success);
        let subject = P::connect(http.clone());
        let result = subject
            .sink
            .oneshot(Outbound::new(subject.address, action.clone()))
            .await;
        if (subject.supports)(&action) {
            assert!(result.is_ok(), "{action:?}: {result:?}");
            assert!(
                action == Action::Typing || !http.requests().is_empty(),
                "{action:?} sent nothing"
            );
        } else {
            assert_eq!(
                typed(&result.unwrap_err()).kind(),
                SendErrorKind::Unsupported,
                "{action:?}"
            );
            assert!(http.requests().is_empty(), "{action:?}");
        }
    }
}

pub async fn refusals_are_typed<P: Platform>() {
    use SendErrorKind::{BadCredentials, ChatGone, RateLimited, Rejected};
    let refusals = P::refusals();
    for wanted in [RateLimited, BadCredentials, Rejected] {
        assert!(
            refusals.iter().any(|(_, kind, _)| *kind == wanted),
            "no example of {wanted:?}"
        );
    }
    for (reply, kind, wait) in refusals {
        let error = failure::<P>(reply.clone()).await;
        assert_eq!(
            (typed(&error).kind(), typed(&error).retry_after()),
            (kind, wait),
            "{reply:?}"
        );
        if matches!(kind, RateLimited | BadCredentials | ChatGone | Rejected) {
            assert!(!typed(&error).is_outcome_unknown(), "{reply:?}");
        }
    }
}

pub async fn network_faults_are_typed_and_hold_no_secret<P: Platform>() {
    for (fault, kind, unknown) in [
        (ErrorKind::ConnectionRefused, SendErrorKind::Connect, false),
        (ErrorKind::ConnectionReset, SendErrorKind::Closed, true),
        (ErrorKind::TimedOut, SendErrorKind::Timeout, true),
    ] {
        let error = failure::<P>(Reply::Fail(fault)).await;
        assert_eq!(
            (typed(&error).kind(), typed(&error).is_outcome_unknown()),
            (kind, unknown)
        );
    }
}

pub async fn silence_ends_at_a_deadline<P: Platform>() {
    let started = Instant::now();
    let error = failure::<P>(Reply::Hang).await;
    assert_eq!(
        (typed(&error).kind(), typed(&error).is_outcome_unknown()),
        (SendErrorKind::Timeout, true)
    );
    assert!(started.elapsed() <= Duration::from_secs(60));
}

pub async fn a_retry_repeats_the_very_same_request<P: Platform>() {
    let mut slow_down = P::refusals()
        .into_iter()
        .find(|(_, kind, _)| *kind == SendErrorKind::RateLimited);
    let wait = slow_down
        .as_ref()
        .and_then(|(_, _, wait)| *wait)
        .unwrap_or_default();
    let http = FakeHttp::new(move |request| {
        slow_down
            .take()
            .map_or_else(|| P::success(request), |(reply, ..)| reply)
    });
    let subject = P::connect(http.clone());
    subject
        .retry
        .layer(subject.sink)
        .oneshot(Outbound::new(
            subject.address,
            Action::Text(Text::new("once")),
        ))
        .await
        .unwrap();

    let [first, second] = &http.requests()[..] else {
        panic!("expected two requests")
    };
    assert_eq!(
        (&first.uri, &first.headers, &first.body),
        (&second.uri, &second.headers, &second.body)
    );
    assert!(second.at - first.at >= wait);
}

pub async fn a_long_reply_arrives_whole_and_in_order<P: Platform>() {
    let http = FakeHttp::new(P::success);
    let subject = P::connect(http.clone());
    let limit = subject.format.limit();
    let words: Vec<String> = (0..limit / 2).map(|number| format!("w{number}")).collect();
    ChunkLayer::new(subject.format)
        .layer(subject.sink)
        .oneshot(Delivery::markdown(subject.address, words.join(" ")))
        .await
        .unwrap();

    let texts: Vec<String> = http.requests().iter().flat_map(P::texts).collect();
    assert!(texts.len() > 1 && texts.iter().all(|text| text.len() <= limit));
    assert_eq!(texts.join(" "), words.join(" "));
}
