//! Every layer keeps the `Contract`, and its clones share their state.

use std::fmt::Debug;

use tokio::time::sleep;
use tower::{Layer, Service, layer::layer_fn, service_fn};
use tower_reply::{
    AccessLayer, Address, CommandLayer, DebounceLayer, DedupeLayer, DeliverLayer, Delivery,
    DirectiveLayer, Error, FailoverLayer, HumanDelayLayer, Inbound, InboxLayer, MentionLayer,
    Outbound, Outcome, PerRequestRetryLayer, Prompt, QueueLayer, RateLimitLayer, Receipt, Reply,
    channel::{DownloadLayer, Downloader},
    chunk::Streaming,
    failover::Profile,
    inbox::MemoryInbox,
    markup::Format,
    message::{Action, Attachment, ErrorClass, MediaKind, MediaSource, PieceKind, Text},
    queue::QueueMode,
    rate_limit::Rate,
    session::MemorySessions,
    testing::{RecordingSink, Script, ScriptedModel},
};

use crate::{dedupe::SlowStore, handler::Handler, support::*};

fn message(chat: Address, name: &str) -> Inbound {
    Inbound::new(chat, "ann", name).with_id(name)
}

fn prompt(chat: Address, name: &str) -> Prompt {
    Prompt::user(name).with_address(chat)
}

fn block(chat: Address, name: &str) -> Outbound {
    Outbound::new(chat, Action::Text(Text::new(name))).with_position(PieceKind::Block, 1)
}

fn admitted(message: Inbound, seen: &mut String) -> Result<Outcome, Error> {
    seen.push_str(message.text());
    Ok(Outcome::Answered)
}

fn replied(message: Inbound, seen: &mut String) -> Result<Reply, Error> {
    admitted(message, seen).map(|_| Reply::text("a\n\nb"))
}

fn prompted(prompt: Prompt, seen: &mut String) -> Result<Reply, Error> {
    seen.push_str(&prompt.last_user_text());
    Ok(Reply::text("ok"))
}

fn sent(piece: Outbound, seen: &mut String) -> Result<Receipt, Error> {
    seen.extend(piece.text());
    Ok(Receipt::new("1"))
}

fn inbox() -> InboxLayer {
    InboxLayer::new(MemoryInbox::default(), "bot")
        .with_keep_keys(ms(60_000))
        .with_poll_interval(ms(1_000))
}

fn failover() -> FailoverLayer {
    FailoverLayer::new(["bad", "good"].map(|id| Profile::api_key(id, format!("key-{id}"))))
}

fn rate_limit() -> RateLimitLayer {
    RateLimitLayer::per_chat()
        .with_rate(Rate::per_second(1))
        .with_overall_rate(Rate::per_second(50))
}

#[test]
fn the_layers_that_only_look_keep_the_contract() {
    check(|| AccessLayer::new().with_allowed(["*"]), message, admitted);
    check(MentionLayer::default, message, admitted);
    check(DirectiveLayer::default, message, admitted);
    check(CommandLayer::default, message, replied);
}

#[test]
fn inbox_keeps_the_contract() {
    check(inbox, message, admitted);
}

#[test]
fn dedupe_keeps_the_contract() {
    check(DedupeLayer::default, message, admitted);
    let stored = || DedupeLayer::default().with_store(SlowStore::seeded(1));
    check(stored, message, admitted);
}

#[test]
fn debounce_keeps_the_contract() {
    check(DebounceLayer::default, message, admitted);
    check(|| DebounceLayer::new(ms(0)), message, admitted);
    let command = |chat, name: &str| message(chat, &format!("/status {name}"));
    check(DebounceLayer::default, command, admitted);
}

#[test]
fn queue_keeps_the_contract() {
    check(QueueLayer::default, message, admitted);
    check(|| QueueLayer::new(QueueMode::Followup), message, admitted);
}

#[test]
fn deliver_keeps_the_contract() {
    let platform = service_fn(async |_: Outbound| {
        sleep(ms(5)).await;
        Ok::<_, Error>(Receipt::default())
    });
    let layer = || DeliverLayer::new(by_paragraph(Format::plain()).layer(platform));
    check(layer, message, replied);
}

#[test]
fn deliver_keeps_the_contract_with_its_sink() {
    let echo = service_fn(async |message: Inbound| Ok::<_, Error>(Reply::text(message.text())));
    let deliver = |sink| DeliverLayer::new(by_paragraph(Format::plain()).layer(sink)).layer(echo);
    check(|| layer_fn(deliver), message, sent);
}

#[test]
fn download_keeps_the_contract() {
    let layer = || {
        DownloadLayer::new(Downloader::new(async |_, _| {
            sleep(ms(5)).await;
            Ok::<_, Error>(b"GIF89a".as_slice().into())
        }))
    };
    let with_image = |chat, name: &str| {
        let source = MediaSource::Platform("file".into());
        message(chat, name).with_attachment(Attachment::new(MediaKind::Image, source))
    };
    check(layer, message, replied);
    check(layer, with_image, replied);
}

#[test]
fn media_keeps_the_contract() {
    let layer = || {
        let listen = service_fn(async |_: Attachment| {
            sleep(ms(5)).await;
            Ok::<_, Error>("Hello".to_owned())
        });
        tower_reply::MediaLayer::default().with_transcriber(listen)
    };
    let with_files = |chat, name: &str| {
        let file = |kind| Attachment::new(kind, MediaSource::Bytes("words".into()));
        let message = message(chat, name).with_attachment(file(MediaKind::Audio));
        message.with_attachment(file(MediaKind::File))
    };
    check(layer, message, replied);
    check(layer, with_files, replied);
}

#[test]
fn session_keeps_the_contract() {
    let layer = || bare_sessions().with_store(MemorySessions::new(10, usize::MAX));
    check(layer, message, prompted);
}

#[test]
fn failover_keeps_the_contract() {
    check(failover, prompt, |prompt: Prompt, seen| {
        match prompt.target().unwrap().profile() {
            "bad" => Err(Error::new(llm_error(ErrorClass::Overloaded))),
            _ => prompted(prompt, seen),
        }
    });
}

#[test]
fn chunk_keeps_the_contract() {
    let streamed = |chat, name: &str| {
        let script = Script::new().text("a\n\nb").pause(ms(1_500)).text(name);
        Delivery::new(chat, reply(script))
    };
    for streaming in [Streaming::Block, Streaming::Off, Streaming::Edit] {
        let layer = || by_paragraph(Format::discord()).with_streaming(streaming);
        check(layer, streamed, sent);
    }
}

#[test]
fn human_delay_keeps_the_contract() {
    check(HumanDelayLayer::natural, block, sent);
    check(HumanDelayLayer::off, block, sent);
}

#[test]
fn retry_keeps_the_contract() {
    let fails_once = |piece: Outbound, seen: &mut String| {
        let mark = piece.text().unwrap().to_uppercase();
        if !seen.contains(&mark) {
            seen.push_str(&mark);
            return Err(Error::new("first attempt"));
        }
        sent(piece, seen)
    };
    check(PerRequestRetryLayer::default, block, fails_once);
}

#[test]
fn rate_limit_keeps_the_contract() {
    check(rate_limit, block, sent);
}

/// Sends two requests to one chat, through two services that clones of `layer` made.
async fn through_two<L, S, R>(
    layer: L,
    inner: &S,
    request: fn(Address, &str) -> R,
    names: [&str; 2],
) where
    L: Layer<S> + Clone,
    L::Service:
        Service<R, Response: Send, Error: Debug + Send, Future: Send> + Clone + Send + 'static,
    S: Clone,
    R: Send + 'static,
{
    let [first, second] = names.map(|name| request(chat(), name));
    let [one, other] = [layer.clone(), layer].map(|layer| layer.layer(inner.clone()));
    responses([call_at(0, &one, first), call_at(1, &other, second)]).await;
}

#[tokio::test(start_paused = true)]
async fn services_of_one_layer_share_its_state() {
    let (handler, inbox) = (Handler::taking(100), inbox());
    through_two(inbox.clone(), &handler, message, ["a", "a"]).await;
    inbox.handle().drain().await;
    assert_eq!(handler.timeline(), ["0 a"]);

    let handler = Handler::taking(100);
    through_two(DedupeLayer::default(), &handler, message, ["a", "a"]).await;
    assert_eq!(handler.timeline(), ["0 a"]);

    let handler = Handler::taking(100);
    through_two(DebounceLayer::default(), &handler, message, ["a", "b"]).await;
    assert_eq!(handler.timeline(), ["501 a\nb"]);

    let handler = Handler::taking(100);
    through_two(QueueLayer::default(), &handler, message, ["a", "b"]).await;
    assert_eq!(handler.timeline(), ["0 a", "100 b"]);

    let (sessions, model) = (bare_sessions(), ScriptedModel::always("ok"));
    for text in ["a", "b"] {
        let bot = answering(sessions.clone(), model.clone(), &RecordingSink::new());
        say(&bot, text).await;
    }
    assert_eq!(last_prompt(&model), ["a", "ok", "b"]);

    let model = ScriptedModel::from_fn(|prompt| match prompt.target().unwrap().profile() {
        "bad" => Script::new().fail(llm_error(ErrorClass::Auth)),
        _ => Script::new().text("ok"),
    });
    through_two(failover(), &model, prompt, ["a", "b"]).await;
    assert_eq!(model.calls(), 3, "the bad key is tried only once");

    let (sink, delay) = (
        RecordingSink::new(),
        HumanDelayLayer::custom(ms(100), ms(0)),
    );
    through_two(delay, &sink, block, ["a", "b"]).await;
    assert_eq!(timeline(&sink), ["100 a", "200 b"]);

    let sink = RecordingSink::new().with_failure(1, "down");
    through_two(PerRequestRetryLayer::default(), &sink, block, ["a", "b"]).await;
    assert_eq!(timeline(&sink), ["0 a", "300 a", "300 b"]);

    let sink = RecordingSink::new();
    through_two(rate_limit(), &sink, block, ["a", "b"]).await;
    assert_eq!(timeline(&sink), ["0 a", "1000 b"]);
}
