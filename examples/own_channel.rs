//! A channel of your own: a `Format`, a sink, and a receiver that feeds the bot.
//!
//! This one runs on a `DefaultStack`. The gateway takes the same type: see `own_gateway`.

use std::convert::Infallible;

use tokio::sync::{Mutex, mpsc};
use tower::service_fn;
use tower_reply::{
    channel::{Channel, ChannelFuture, ReceiverContext},
    markup::Format,
    message::BoxSink,
    *,
};

const PAGER_WIDTH: usize = 40;

/// Two queues stand in for the platform's server.
struct Pager {
    incoming: Mutex<mpsc::Receiver<(u32, String)>>,
    outgoing: mpsc::Sender<String>,
}

impl Channel for Pager {
    fn format(&self) -> Format {
        Format::plain().with_limit(PAGER_WIDTH)
    }

    /// Fail with a `message::SendError` to tell retry what is worth repeating.
    fn sink(&self) -> BoxSink {
        let outgoing = self.outgoing.clone();
        BoxSink::new(service_fn(move |piece: Outbound| {
            let outgoing = outgoing.clone();
            async move {
                // Typing and reactions have no text, and a pager cannot show them.
                if let Some(text) = piece.text() {
                    outgoing.send(text.to_owned()).await?;
                }
                Ok::<_, BoxError>(Receipt::default())
            }
        }))
    }

    fn run(&self, context: ReceiverContext) -> ChannelFuture<'_, Infallible, BoxError> {
        Box::pin(async move {
            let mut incoming = self.incoming.lock().await;
            loop {
                let (id, text) = incoming.recv().await.ok_or("the server is gone")?;
                let message = Inbound::new(Address::new("pager", "555"), "ann", text);
                // This does not wait for the answer, so a burst can merge and `/stop` can overtake.
                let message = message.with_id(id.to_string());
                context.intake.accept(message).await?;
            }
        })
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let ((keypad, incoming), (outgoing, mut screen)) = (mpsc::channel(8), mpsc::channel(8));
    let incoming = Mutex::new(incoming);
    let pager = Pager { incoming, outgoing };

    let forecast = "It is **sunny** all of this morning.\n\nTake an umbrella for the evening.";
    let llm = service_fn(move |_: Prompt| async move { Ok::<_, BoxError>(Reply::text(forecast)) });
    let bot = DefaultStack::new(llm, pager.sink(), pager.format())
        .with_human_delay(HumanDelayLayer::off())
        .build();
    let receiver = tokio::spawn(async move { pager.run(ReceiverContext::new(bot)).await });

    keypad.send((1, "Weather?".to_owned())).await?;
    for expected in [
        "It is sunny all of this morning.",
        "Take an umbrella for the evening.",
    ] {
        let page = screen.recv().await.ok_or("no page came")?;
        assert_eq!(page, expected);
        println!("{page}");
    }
    receiver.abort();
    Ok(())
}
