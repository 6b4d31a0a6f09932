//! What each platform says of itself through `Channel`.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::Instant;
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{
    Address, Outbound, PerRequestRetryLayer, Receipt,
    channel::{
        Capability, Channel, PlatformSink, discord::Discord, line::Line, slack::Slack, sms::Sms,
        telegram::Telegram, terminal::Terminal, whatsapp::WhatsApp,
    },
    message::{Action, MediaSource, SendError, SendErrorKind, Text},
};

use crate::{
    conformance::every_action,
    support::{FakeHttp, Reply},
};

fn http() -> FakeHttp {
    FakeHttp::new(|_| Reply::Hang)
}

fn all() -> [(&'static str, PlatformSink, Box<dyn Channel>); 7] {
    let telegram = Telegram::new(http(), "1:t").unwrap();
    let discord = Discord::new(http(), "t").unwrap();
    let slack = Slack::new(http(), "t").unwrap();
    let line = Line::new(http(), "t").unwrap();
    let whatsapp = WhatsApp::new(http(), "1", "t").unwrap();
    let sms = Sms::new(http(), "AC1", "t").unwrap();
    let terminal = Terminal::new(|_| Ok(()));
    [
        ("telegram", telegram.sink(), Box::new(telegram)),
        ("discord", discord.sink(), Box::new(discord)),
        ("slack", slack.sink(), Box::new(slack)),
        ("line", line.sink(), Box::new(line)),
        ("whatsapp", whatsapp.sink(), Box::new(whatsapp)),
        ("sms", sms.sink(), Box::new(sms)),
        ("terminal", terminal.sink(), Box::new(terminal)),
    ]
}

#[test]
fn its_capabilities_are_those_of_its_sink_and_its_format() {
    for (name, sink, channel) in all() {
        let has = |capability| channel.capabilities().contains(&capability);
        for action in every_action("1") {
            let capability = match &action {
                Action::Edit { .. } => Capability::Edits,
                Action::Typing => Capability::Typing,
                Action::Reaction { .. } => Capability::Reactions,
                Action::Poll(_) => Capability::Polls,
                Action::Buttons { .. } => Capability::Buttons,
                Action::Attachment(file) if matches!(file.source(), MediaSource::Bytes(_)) => {
                    Capability::Uploads
                }
                _ => continue,
            };
            let supported = sink.supports(&action);
            assert_eq!(has(capability), supported, "{name}: {capability:?}");
        }
        let has_edits = channel.format().edit_interval().is_some();
        assert_eq!(has(Capability::Edits), has_edits, "{name}");
        let has_buttons = channel.format().buttons().is_some();
        assert_eq!(has(Capability::Buttons), has_buttons, "{name}");
    }
}

/// When each try of a send that always fails is made, for each kind of transient error.
async fn tries(retry: PerRequestRetryLayer) -> Vec<Duration> {
    use SendErrorKind::{Closed, Connect, RateLimited, Server, Timeout};
    let (retry, start) = (retry.with_jitter(0.0), Instant::now());
    let tries = Arc::new(Mutex::new(Vec::new()));
    for kind in [RateLimited, Connect, Timeout, Closed, Server] {
        let tries = tries.clone();
        let sink = service_fn(move |_: Outbound| {
            tries.lock().unwrap().push(start.elapsed());
            async move { Err::<Receipt, _>(SendError::new(kind, "no")) }
        });
        let piece = Outbound::new(Address::new("any", "1"), Action::Text(Text::new("hi")));
        retry.layer(sink).oneshot(piece).await.unwrap_err();
    }
    tries.lock().unwrap().clone()
}

#[tokio::test(start_paused = true)]
async fn it_retries_by_its_own_preset_or_else_by_the_default() {
    for (name, _, channel) in all() {
        let expected = match name {
            "telegram" => PerRequestRetryLayer::telegram(),
            "discord" => PerRequestRetryLayer::discord(),
            _ => PerRequestRetryLayer::default(),
        };
        let actual = tries(channel.retry()).await;
        assert!(actual.len() > 5, "{name} never retries");
        assert_eq!(actual, tries(expected).await, "{name}");
    }
}

#[test]
fn each_spelling_of_a_discord_token_gives_the_same_bot_id() {
    for token in ["OTk.a.b", " OTk.a.b ", "Bot OTk.c.d"] {
        let discord = Discord::new(http(), token).unwrap();
        assert_eq!(discord.bot_id().as_deref(), Some("99"), "{token}");
    }
}
