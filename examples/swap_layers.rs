//! Tests a bot with its slow layers swapped out. The `testing` feature has richer stand-ins for the
//! model and the sink.

use std::time::Duration;

use tower::{ServiceExt, layer::util::Identity, service_fn};
use tower_reply::{markup::Format, *};

/// What the program and its tests share.
fn stack(llm: impl LlmService, sink: impl ChannelSink) -> DefaultStack {
    DefaultStack::new(llm, sink, Format::plain())
        .with_access(AccessLayer::new().with_allowed(["ann"]))
        .with_debounce(DebounceLayer::new(Duration::from_secs(60)))
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let llm = service_fn(async |_: Prompt| Ok::<_, BoxError>(Reply::text("Hello!")));
    let sink = service_fn(async |_: Outbound| Ok::<_, BoxError>(Receipt::default()));
    let bot = stack(llm, sink)
        .with_debounce(Identity::new())
        .with_human_delay(HumanDelayLayer::off())
        .build();

    for (sender, expected) in [("ann", Outcome::Answered), ("bob", Outcome::Refused)] {
        let call = bot
            .clone()
            .oneshot(Inbound::new(Address::new("test", "1"), sender, "hi"));
        let outcome = tokio::time::timeout(Duration::from_secs(10), call).await??;
        assert_eq!(outcome, expected);
        println!("{sender}: {outcome:?}");
    }
    Ok(())
}
