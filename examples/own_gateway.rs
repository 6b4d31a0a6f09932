//! The gateway with a layer, a command, a channel and a provider of its own.
//!
//! It runs offline: a guest pages the bot four times, and then the gateway shuts down.

use std::{convert::Infallible, sync::Arc, time::Duration};

use tokio::{
    net::TcpListener,
    sync::{Mutex, mpsc},
};
use tower::{ServiceExt, layer::layer_fn, service_fn};
use tower_reply::{
    channel::{Channel, ChannelFuture, ReceiverContext},
    command::Command,
    gateway::{Gateway, Loader},
    markup::Format,
    message::{BoxAnswer, BoxSink},
    store::RecordStore,
    *,
};

const CONFIG: &str = r#"
server.listen = "127.0.0.1:0"
store.url = "memory"
providers.front_desk.api = "custom"

[channels.pager]
allow_from = ["*"]
debounce_ms = 0
"#;

const QUESTIONS_A_DAY: i64 = 2;

/// The layer. It counts in the gateway's store, so on SQLite or Redis the count outlives a restart.
async fn quota(
    records: Arc<dyn RecordStore>,
    inner: BoxAnswer,
    message: Inbound,
) -> Result<Reply, Error> {
    let (sender, day) = (message.sender().id(), Duration::from_secs(86_400));
    if turn::needs_answer(&message)
        && records.add("quota", sender, 1, Some(day)).await? > QUESTIONS_A_DAY
    {
        return Ok(Reply::text("That is all for today."));
    }
    inner.oneshot(message).await
}

/// The channel. Two queues stand for its network.
struct Pager {
    incoming: Mutex<mpsc::Receiver<Inbound>>,
    outgoing: mpsc::Sender<String>,
}

impl Channel for Pager {
    fn format(&self) -> Format {
        Format::plain().with_limit(80)
    }

    fn sink(&self) -> BoxSink {
        let outgoing = self.outgoing.clone();
        BoxSink::new(service_fn(move |piece: Outbound| {
            let outgoing = outgoing.clone();
            async move {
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
            while let Some(message) = incoming.recv().await {
                context.intake.accept(message).await?;
            }
            Err("the pager network has closed".into())
        })
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let ((to_bot, incoming), (outgoing, mut from_bot)) = (mpsc::channel(8), mpsc::channel(8));
    let incoming = Mutex::new(incoming);
    let model = service_fn(async |_: Prompt| Ok::<_, BoxError>(Reply::text("We have a room.")));
    let hours = async |_| Ok::<_, BoxError>(Reply::text("Nine to five."));

    let config = Loader::new()
        .with_channel_table("pager")
        .parse_toml(CONFIG)?;
    let listener = TcpListener::bind(config.listen()).await?;
    let builder = Gateway::builder(config);
    let records = builder.records()?;
    let quota_layer = layer_fn(move |inner: BoxAnswer| {
        let records = records.clone();
        service_fn(move |message| quota(records.clone(), inner.clone(), message))
    });
    let gateway = builder
        .with_layer(Stage::ANSWER, quota_layer)
        .with_command(Command::new("hours", hours).with_help("Show the opening hours"))
        .with_channel("pager", Pager { incoming, outgoing })
        .with_provider("front_desk", model)
        .build()?;

    let conversation = async {
        let script = [
            ("A room for tonight?", "We have a room."),
            ("And for tomorrow?", "We have a room."),
            ("And for Sunday?", "That is all for today."),
            // Commands are answered above the quota's stage.
            ("/hours", "Nine to five."),
        ];
        for (id, (text, expected)) in script.into_iter().enumerate() {
            let message = Inbound::new(Address::new("pager", "555"), "ann", text);
            let sent = to_bot.send(message.with_id(id.to_string())).await;
            sent.expect("the gateway is running");
            let answer = from_bot.recv().await.expect("the gateway is running");
            println!("> {text}\n{answer}");
            assert_eq!(answer, expected);
        }
    };
    // A real program passes a signal here, such as `tokio::signal::ctrl_c`.
    Ok(gateway.serve(listener, conversation).await?)
}
