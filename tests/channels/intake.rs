use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use tower::{Layer, ServiceExt, limit::ConcurrencyLimitLayer, service_fn};
use tower_reply::{
    Address, BoxError, Error, Inbound,
    channel::Intake,
    message::{NotReady, Overloaded},
};

fn message(text: &str) -> Inbound {
    Inbound::new(Address::new("test", "1"), "ann", text)
}

async fn slow_turn(message: Inbound) -> Result<(), BoxError> {
    if message.text() != "unacknowledged" {
        message.turn().acknowledge();
    }
    assert_ne!(message.text(), "panic");
    sleep(Duration::from_secs(60)).await;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn it_returns_at_once_refuses_when_full_and_drains() {
    let (intake, started) = (
        Intake::new(service_fn(slow_turn)).with_max_in_flight(2),
        Instant::now(),
    );
    intake.accept(message("a")).await.unwrap();
    intake.accept(message("b")).await.unwrap();
    assert!(
        intake
            .accept(message("c"))
            .await
            .unwrap_err()
            .find::<Overloaded>()
            .is_some()
    );
    assert_eq!((started.elapsed(), intake.in_flight()), (Duration::ZERO, 2));

    intake.drain().await;
    assert_eq!(
        (started.elapsed(), intake.in_flight()),
        (Duration::from_secs(60), 0)
    );
    assert!(intake.accept(message("d")).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_panic_frees_its_slot() {
    let intake = Intake::new(service_fn(slow_turn)).with_max_in_flight(1);
    intake.accept(message("panic")).await.unwrap();
    sleep(Duration::from_millis(1)).await;
    intake.accept(message("next")).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_bot_that_stays_unready_is_an_error() {
    let intake = Intake::new(ConcurrencyLimitLayer::new(1).layer(service_fn(slow_turn)));
    intake.accept(message("a")).await.unwrap();
    assert!(
        intake
            .accept(message("b"))
            .await
            .unwrap_err()
            .to_string()
            .contains("not ready")
    );
}

#[tokio::test(start_paused = true)]
async fn a_drain_waits_for_a_message_that_is_still_waiting_for_the_bot() {
    let gate = ConcurrencyLimitLayer::new(1).layer(service_fn(slow_turn));
    let (intake, mut holder) = (Intake::new(gate.clone()), gate);
    let started = Instant::now();
    holder.ready().await.unwrap();
    let release = async {
        sleep(Duration::from_secs(5)).await;
        drop(holder);
    };
    let drained = async {
        sleep(Duration::from_secs(1)).await;
        intake.drain().await;
        started.elapsed()
    };
    let (accepted, (), drained) = tokio::join!(intake.accept(message("a")), release, drained);
    accepted.unwrap();
    assert_eq!(drained, Duration::from_secs(65));
}

#[tokio::test(start_paused = true)]
async fn a_bot_that_acknowledges_nothing_is_waited_for_and_outlives_the_wait() {
    let (intake, started) = (Intake::new(service_fn(slow_turn)), Instant::now());
    intake.accept(message("unacknowledged")).await.unwrap();
    assert_eq!(started.elapsed(), Duration::from_secs(60));

    let accept = intake.accept(message("unacknowledged"));
    assert!(timeout(Duration::from_secs(3), accept).await.is_err());
    intake.drain().await;
    assert_eq!(started.elapsed(), Duration::from_secs(120));
}

#[tokio::test(start_paused = true)]
async fn a_message_that_always_fails_is_taken_at_its_third_offer() {
    let refuse = service_fn(async |_: Inbound| Err::<(), _>(Error::new("refused")));
    let intake = Intake::new(refuse);
    for is_taken in [false, false, true] {
        for id in ["1", "2"] {
            let result = intake.accept(message("spam").with_id(id)).await;
            assert_eq!(result.is_ok(), is_taken);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn no_error_above_an_inbox_causes_an_acknowledgement() {
    use tower_reply::{InboxLayer, Outcome, inbox::MemoryInbox};

    let answer = service_fn(async |_: Inbound| Ok::<_, Error>(Outcome::Answered));
    let inbox = InboxLayer::new(MemoryInbox::default(), "bot").layer(answer);
    let intake = Intake::new(service_fn(move |message: Inbound| {
        let inbox = inbox.clone();
        async move {
            match message.text() {
                "first" => tower::ServiceExt::oneshot(inbox, message).await,
                _ => Err(Error::new("the budget's database is down")),
            }
        }
    }));
    intake.accept(message("first")).await.unwrap();
    for _ in 0..10 {
        assert!(intake.accept(message("a").with_id("1")).await.is_err());
    }
}

#[tokio::test(start_paused = true)]
async fn a_transient_error_never_loses_a_message() {
    use tower::timeout::error::Elapsed;
    use tower_reply::{InboxLayer, Outcome, inbox::MemoryInbox};

    let errors = [
        Error::new(Overloaded::new("the test", 1)),
        NotReady::wrap(Error::new("closed")),
        Error::new(Elapsed::new()),
    ];
    let failing = |error: Error| {
        service_fn(move |_: Inbound| std::future::ready(Err::<(), _>(error.clone())))
    };
    let mut intakes = Vec::from(errors.map(failing).map(Intake::new));
    let inbox = InboxLayer::new(MemoryInbox::default(), "bot");
    let answer = service_fn(async |_: Inbound| Ok::<_, Error>(Outcome::Answered));
    intakes.push(Intake::new(inbox.layer(answer)));
    inbox.handle().drain().await;
    for intake in intakes {
        for _ in 0..10 {
            assert!(intake.accept(message("a").with_id("1")).await.is_err());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_panic_above_an_inbox_is_bounded_and_quotes_no_text() {
    let panics = service_fn(async |message: Inbound| -> Result<(), Error> {
        panic!("cannot read {}", message.text())
    });
    let intake = Intake::new(panics).with_wait(true);
    for _ in 0..2 {
        let error = intake.accept(message("private")).await.unwrap_err();
        assert!(!format!("{error:#} {error:?}").contains("private"));
    }
    intake.accept(message("private")).await.unwrap();
}
