//! What every platform with buttons must do. It implements [`Taps`] and calls `button_conformance!`.

use std::collections::HashSet;

use serde_json::Value;
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{
    Address, BoxError, ChunkLayer, Delivery, Error, Inbound, MentionLayer, Outbound, Outcome,
    Reply,
    channel::buttons::{PACKING, pack, shorten, unpack},
    dedupe::DedupeKey,
    message::{Action, Button, Choices, Event, SendErrorKind, Text},
};

use crate::{
    conformance::{Platform, typed},
    support::{FakeHttp, Recorded},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Direct,
    Group,
    Thread,
}

pub trait Taps: Platform {
    const PLACES: &[Place];
    /// In UTF-16 units, with two buttons.
    const LONGEST_LABEL: usize;
    const LONGEST_PAYLOAD: usize;

    /// The label of each button that a request posts, and what the platform keeps of it.
    fn buttons(sent: &Recorded) -> Vec<(String, Value)>;

    /// The event of a message from Ann.
    fn typed(place: Place, text: &str) -> Value;

    /// The event of Ann's tap on `button`, under the message that was `sent`.
    fn tap(place: Place, sent: &Recorded, button: &Value, serial: u32) -> Value;

    /// What the receiver makes of an event.
    async fn receive(event: Value) -> Vec<Inbound>;

    /// How a command is typed there.
    fn command(_: Place, line: &str) -> String {
        line.into()
    }
}

macro_rules! button_conformance {
    ($platform:ty) => {
        conformance!($platform, buttons:
            a_tap_comes_from_where_a_message_would
            a_redelivery_is_a_repeat_and_a_second_tap_is_not
            as_many_buttons_as_its_format_says_arrive_in_order
            labels_are_cut_between_characters_and_stay_distinct
            buttons_that_cannot_work_are_refused_unsent
            a_long_question_arrives_whole_with_its_buttons_last
            a_typed_approval_reaches_the_bot
        );
        #[cfg(feature = "tools")]
        conformance!($platform, approvals:
            the_first_button_runs_the_tool_once_and_the_second_never
        );
    };
}

pub fn question(buttons: impl IntoIterator<Item = Button>) -> Action {
    Action::Buttons {
        text: Text::new("Book it?"),
        buttons: buttons.into_iter().collect(),
    }
}

pub fn approval() -> [Button; 2] {
    [
        Button::new("Yes & <go>", "approve:7"),
        Button::new("/new", "deny:7"),
    ]
}

pub fn numbered(count: usize) -> impl Iterator<Item = Button> {
    (1..=count).map(|number| Button::new(format!("Room {number}"), format!("room:{number}")))
}

async fn one<P: Taps>(event: Value) -> Inbound {
    let [message] = P::receive(event).await.try_into().expect("one message");
    message
}

async fn send<P: Taps>(to: Option<&Address>, action: Action) -> Result<Recorded, Error> {
    let http = FakeHttp::new(P::success);
    let subject = P::connect(http.clone());
    let piece = Outbound::new(to.cloned().unwrap_or(subject.address), action);
    let result = subject.sink.oneshot(piece).await;
    assert_eq!(http.requests().len(), usize::from(result.is_ok()));
    assert!(result?.message_id().is_some());
    Ok(http.requests().remove(0))
}

fn labels<P: Taps>(sent: &Recorded) -> Vec<String> {
    P::buttons(sent).into_iter().map(|it| it.0).collect()
}

fn most<P: Taps>() -> usize {
    let format = P::connect(FakeHttp::new(P::success)).format;
    format.buttons().unwrap().0
}

pub async fn a_tap_comes_from_where_a_message_would<P: Taps>() {
    let origin = |it: &Inbound| {
        let sender = it.sender();
        let ids = (sender.id().to_owned(), sender.other_id().map(str::to_owned));
        (it.address().clone(), it.is_group(), ids, sender.is_bot())
    };
    for &place in P::PLACES {
        let message = one::<P>(P::typed(place, "book it")).await;
        assert_eq!(message.is_group(), place != Place::Direct);
        let sent = send::<P>(Some(message.address()), question(approval()));
        let sent = sent.await.unwrap();
        assert_eq!(P::texts(&sent), ["Book it?"]);
        assert_eq!(labels::<P>(&sent), approval().map(|it| it.label));
        for ((_, shown), button) in P::buttons(&sent).iter().zip(approval()) {
            let tap = one::<P>(P::tap(place, &sent, shown, 1)).await;
            assert_eq!(origin(&tap), origin(&message), "{place:?}");
            assert_eq!(tap.tapped(), Some(&*button.payload), "{place:?}");
            assert_eq!(tap.text(), button.label);
            assert!(tap.command().is_none() && tap.mentions_bot());
        }
    }
}

pub async fn a_redelivery_is_a_repeat_and_a_second_tap_is_not<P: Taps>() {
    let sent = send::<P>(None, question(approval())).await.unwrap();
    let key = async |serial| {
        let event = P::tap(Place::Direct, &sent, &P::buttons(&sent)[0].1, serial);
        DedupeKey::of(&one::<P>(event).await).unwrap()
    };
    assert_eq!(key(1).await, key(1).await);
    assert_ne!(key(1).await, key(2).await);
}

pub async fn as_many_buttons_as_its_format_says_arrive_in_order<P: Taps>() {
    for count in [1, 3, 4, 6, most::<P>()] {
        // The longest payload, with a label that takes all the room that is left beside it.
        let payload = "p".repeat(P::LONGEST_PAYLOAD);
        let last = Button::new("ก".repeat(200), payload.as_str());
        let action = question(numbered(count - 1).chain([last]));
        let sent = send::<P>(None, action).await.unwrap();
        let mut shown = P::buttons(&sent);
        let tap = P::tap(Place::Direct, &sent, &shown.pop().unwrap().1, 1);
        assert_eq!(one::<P>(tap).await.tapped(), Some(&*payload));
        let labels = shown.into_iter().map(|(label, _)| label);
        assert!(labels.eq(numbered(count - 1).map(|it| it.label)), "{count}");
    }
    assert!(P::LONGEST_PAYLOAD >= Button::MAX_PAYLOAD && P::LONGEST_LABEL >= 20);
}

pub async fn labels_are_cut_between_characters_and_stay_distinct<P: Taps>() {
    const FAMILY: &str = "👨‍👩‍👧";
    let shown = async |labels_given: [String; 2]| {
        let buttons = labels_given.into_iter().zip(["a", "b"]);
        let action = question(buttons.map(|(label, payload)| Button::new(label, payload)));
        let shown = labels::<P>(&send::<P>(None, action).await.unwrap());
        assert_eq!(HashSet::<_>::from_iter(shown.clone()).len(), 2, "{shown:?}");
        for label in &shown {
            let units = label.encode_utf16().count();
            assert!((1..=P::LONGEST_LABEL).contains(&units), "{label}");
        }
        shown
    };
    let full = "x".repeat(P::LONGEST_LABEL);
    let cut = shown([full.clone(), FAMILY.repeat(50)]).await;
    assert_eq!(
        cut,
        [full.clone(), FAMILY.repeat((full.len() - 1) / 8) + "…"]
    );
    shown([format!("{full} with a view"), format!("{full} with none")]).await;
    let blank = shown([" \n".into(), "two\n\tlines".into()]).await;
    assert_eq!(blank, ["1.", "2. two lines"]);
}

pub async fn buttons_that_cannot_work_are_refused_unsent<P: Taps>() {
    let (most, secret) = (most::<P>(), |payload: &str| Button::new("secret", payload));
    let too_long = "é".repeat(P::LONGEST_PAYLOAD / 2 + 1);
    for (action, words) in [
        (question([]), "has 0".into()),
        (question(numbered(most + 1)), format!("1 to {most} buttons")),
        (question([secret("")]), "button 1 has 0".into()),
        (
            question([secret("a"), secret(&too_long)]),
            format!("1 to {} bytes", P::LONGEST_PAYLOAD),
        ),
        (
            question([secret("a"), secret("a")]),
            "button 2 has the payload".into(),
        ),
    ] {
        let error = send::<P>(None, action).await.unwrap_err();
        assert_eq!(typed(&error).kind(), SendErrorKind::Rejected);
        let error = format!("{error:#}");
        assert!(
            error.contains(&words) && !error.contains("secret"),
            "{error}"
        );
    }
}

pub async fn a_long_question_arrives_whole_with_its_buttons_last<P: Taps>() {
    let http = FakeHttp::new(P::success);
    let subject = P::connect(http.clone());
    let (_, longest) = subject.format.buttons().unwrap();
    let words = Vec::from_iter((0..longest / 2).map(|number| format!("w{number}"))).join(" ");
    let reply = Reply::from_events([Event::Buttons(
        Choices::new(words.clone(), approval()).into(),
    )]);
    let sink = ChunkLayer::new(subject.format).layer(subject.sink);
    sink.oneshot(Delivery::new(subject.address, reply))
        .await
        .unwrap();

    let mut requests = http.requests();
    assert_eq!(
        Vec::from_iter(requests.iter().flat_map(P::texts)).join(" "),
        words
    );
    let last = requests.pop().unwrap();
    assert!(P::buttons(&last).len() == 2 && P::texts(&last)[0].len() <= longest);
    assert!(!requests.is_empty() && requests.iter().all(|it| P::buttons(it).is_empty()));
}

pub async fn a_typed_approval_reaches_the_bot<P: Taps>() {
    for &place in P::PLACES {
        let asked = one::<P>(P::typed(place, "book it")).await;
        for (name, code) in [("approve", ""), ("approve", "k7m2"), ("deny", "")] {
            let line = P::command(place, format!("/{name} {code}").trim());
            let message = one::<P>(P::typed(place, &line)).await;
            assert_eq!(message.address(), asked.address());
            let command = message.command().expect(&line);
            assert!(command.is(name) && command.arguments() == code, "{line}");
            let bot = service_fn(async |_| Ok::<_, BoxError>(Outcome::Answered));
            let outcome = MentionLayer::default().layer(bot).oneshot(message).await;
            assert_eq!(outcome.unwrap(), Outcome::Answered, "{line}");
        }
    }
}

#[test]
fn any_packed_button_gives_its_payload_back_and_stays_within_its_room() {
    const PARTS: [&str; 9] = ["a", " ", "\n", " ⟦#", "⟧", "#", "😀", "น้ำ", "\u{301}"];
    let mut random = fastrand::Rng::with_seed(1);
    let mut text = |length| -> String {
        let parts = 0..random.usize(length);
        parts.map(|_| random.choice(PARTS).unwrap()).collect()
    };
    for _ in 0..500 {
        let button = Button::new(text(0..60), text(1..8));
        let packed = pack(&button);
        assert!(packed.len() <= button.payload.len() + PACKING, "{packed}");
        assert_eq!(unpack(&packed).unwrap().payload, button.payload);
        assert!(shorten(&button.label, 20).encode_utf16().count() <= 20);
    }
    for typed in [
        "see issue [#12]",
        "the value of ⟦e⟧",
        "Yes ⟦#⟧",
        "a\nb ⟦#c⟧",
    ] {
        assert_eq!(unpack(typed), None);
    }
}
