//! A Telegram bot.
//!
//! ```sh
//! TELEGRAM_BOT_TOKEN=… ANTHROPIC_API_KEY=… \
//!   cargo run --example telegram_bot --features client,anthropic,telegram
//! ```
//!
//! It answers anybody. Send it `/whoami`, and set `TELEGRAM_OWNER` to that id to keep it to yourself.

use std::env;

use tower_reply::{
    channel::telegram::Telegram, llm::Anthropic, message::Credential, transport::Client, *,
};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let required = |name| env::var(name).map_err(|_| format!("set {name}"));
    let http = Client::new()?;
    let telegram = Telegram::new(http.clone(), &required("TELEGRAM_BOT_TOKEN")?)?;
    let llm =
        Anthropic::new(http).with_credential(Credential::api_key(required("ANTHROPIC_API_KEY")?));

    let mut stack = DefaultStack::new(llm, telegram.sink(), telegram.format())
        .with_send_retry(PerRequestRetryLayer::telegram())
        .with_rate_limit(telegram.rate_limit());
    match env::var("TELEGRAM_OWNER") {
        Ok(owner) => stack = stack.with_access(AccessLayer::new().with_owners([owner])),
        Err(_) => eprintln!("TELEGRAM_OWNER is not set, so anybody may talk to this bot."),
    }
    Err(telegram.listen(stack.build()).await.into())
}
