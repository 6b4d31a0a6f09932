//! A whole bot, put together with `ServiceBuilder`. Closures stand in for the model and the chat.

use tokio::sync::mpsc;
use tower::{ServiceBuilder, ServiceExt};
use tower_reply::{failover::Profile, markup::Format, message::*, *};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let llm = ServiceBuilder::new()
        .failover([
            Profile::api_key("spent", "key-1"),
            Profile::api_key("fresh", "key-2"),
        ])
        .llm_retry()
        .service_fn(
            async |prompt: Prompt| match prompt.target().map(Target::profile) {
                Some("fresh") => Ok(Reply::text(format!(
                    "You said: {}",
                    prompt.last_user_text()
                ))),
                _ => Err(LlmError::new(ErrorClass::Billing, "no credit left")),
            },
        );

    let (post, mut chat) = mpsc::channel(8);
    let sink = ServiceBuilder::new()
        .chunk(Format::markdown())
        .human_delay()
        .per_request_retry()
        .per_chat_rate_limit()
        .service_fn(move |piece: Outbound| {
            let posted = piece.text().map(|text| post.try_send(text.to_owned()));
            async { posted.transpose().map(|_| Receipt::default()) }
        });

    let bot = ServiceBuilder::new()
        .access(["ann"])
        .dedupe()
        .debounce()
        .directives()
        .mention()
        .queue()
        .deliver(sink)
        .commands()
        .layer(SessionLayer::default().with_envelope(session::Envelope::off()))
        .service(llm);

    let say = |id: &str, text: &str| {
        let message = Inbound::new(Address::new("demo", "1"), "ann", text).with_id(id);
        bot.clone().oneshot(message)
    };
    let outcomes = tokio::try_join!(say("1", "hello"), say("1", "hello"), say("2", "anyone?"))?;
    assert_eq!(
        outcomes,
        (Outcome::Merged, Outcome::Duplicate, Outcome::Answered)
    );

    let answer = chat.try_recv()?;
    assert_eq!(answer, "You said: hello\nanyone?");
    println!("{outcomes:?}\n{answer}");
    Ok(())
}
