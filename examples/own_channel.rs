//! A channel of your own is three things: a `Format`, a sink, and code that makes an `Inbound`.

use tokio::sync::mpsc;
use tower::{ServiceExt, service_fn};
use tower_reply::{markup::Format, *};

const PAGER_WIDTH: usize = 40;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let format = Format::plain().with_limit(PAGER_WIDTH);

    // Fail with a `message::SendError` to tell retry what is worth repeating.
    let (transmitter, mut pager) = mpsc::channel(8);
    let sink = service_fn(move |piece: Outbound| {
        let transmitter = transmitter.clone();
        async move {
            // Typing and reactions have no text, and a pager cannot show them.
            if let Some(text) = piece.text() {
                transmitter.send(text.to_owned()).await?;
            }
            Ok::<_, BoxError>(Receipt::default())
        }
    });

    let forecast = "It is **sunny** all of this morning.\n\nTake an umbrella for the evening.";
    let llm = service_fn(move |_: Prompt| async move { Ok::<_, BoxError>(Reply::text(forecast)) });
    let bot = DefaultStack::new(llm, sink, format)
        .with_human_delay(HumanDelayLayer::off())
        .build();

    // A real receiver spawns each call, so that a burst can merge and `/stop` can overtake.
    let message = Inbound::new(Address::new("pager", "555"), "ann", "Weather?").with_id("1");
    bot.oneshot(message).await?;

    for expected in [
        "It is sunny all of this morning.",
        "Take an umbrella for the evening.",
    ] {
        let page = pager.try_recv()?;
        assert_eq!(page, expected);
        println!("{page}");
    }
    Ok(())
}
