//! What a chat sees of a failover.

use futures::{StreamExt, stream};
use tokio::time::sleep;
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn};
use tower_reply::{
    Address, Error, Inbound, LlmService, Outcome, Prompt, Reply,
    chunk::ChunkLayer,
    deliver::DeliverLayer,
    markup::Format,
    message::{ErrorClass, Event, LlmError},
    session::SessionLayer,
    testing::RecordingSink,
};

use super::{Upstream, keys, two_models};
use crate::support::{logs::Logs, secs};

async fn group_turn(llm: impl LlmService) -> (Result<Outcome, Error>, Vec<String>) {
    let sink = RecordingSink::new();
    let bot = ServiceBuilder::new()
        .layer(DeliverLayer::new(
            ChunkLayer::new(Format::markdown()).layer(sink.clone()),
        ))
        .layer(SessionLayer::default())
        .service(llm);
    let message = Inbound::new(Address::new("test", "1"), "ann", "hi").with_group(true);
    (bot.oneshot(message).await, sink.texts())
}

/// The first key's reply breaks a second after `begun`, and the second key's is whole.
fn breaking_after(begun: String) -> impl LlmService {
    keys(&["a", "b"]).layer(service_fn(move |prompt: Prompt| {
        let begun = stream::iter([Ok(Event::text(&begun))]);
        let cut = stream::once(async {
            sleep(secs(1)).await;
            Err(LlmError::connection("reset"))
        });
        let is_first = prompt.target().unwrap().profile() == "a";
        let reply = if is_first {
            Reply::new(begun.chain(cut))
        } else {
            Reply::text("Whole.")
        };
        async { Ok::<_, Error>(reply) }
    }))
}

#[tokio::test(start_paused = true)]
async fn a_group_sees_a_neutral_line_when_every_account_is_empty() {
    let (logs, upstream) = (Logs::capture(), Upstream::new());
    upstream.fail("large", ErrorClass::Billing);
    upstream.fail("small", ErrorClass::Billing);
    let (outcome, texts) = group_turn(upstream.under(&two_models(&["a", "b"]))).await;

    let [line] = &texts[..] else {
        panic!("{texts:?}")
    };
    assert!(
        !["billing", "scripted", "main/"]
            .iter()
            .any(|detail| line.contains(detail)),
        "{line}"
    );
    assert!(
        outcome.is_err() && logs.text().contains("main/small with `b` (billing)"),
        "{}",
        logs.text()
    );
    assert_eq!(
        upstream.timed_calls(),
        ["0 large:a", "0 large:b", "0 small:a", "0 small:b"]
    );
}

#[tokio::test(start_paused = true)]
async fn text_that_was_not_sent_yet_is_discarded() {
    let (outcome, texts) = group_turn(breaking_after("A start".into())).await;
    assert!(outcome.is_ok());
    assert_eq!(texts, ["Whole."]);
}

#[tokio::test(start_paused = true)]
async fn text_that_was_sent_is_completed_with_what_arrived_and_a_notice() {
    let (_, texts) = group_turn(breaking_after("One more paragraph.\n\n".repeat(100))).await;
    let seen = texts.concat();
    assert_eq!(seen.matches("One more paragraph.").count(), 100);
    assert!(
        seen.contains("cut short") && !seen.contains("Whole."),
        "{texts:?}"
    );
}
