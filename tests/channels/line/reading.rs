//! What the model reads of a LINE chat.

use std::time::Duration;

use tokio::time::sleep;
use tower_reply::{AccessLayer, Prompt, channel::Channel, store::MemoryRecords};

use super::*;
use crate::support::chat::{ANSWER, Chat, assert_lacks, assert_reads, images, stored};

const WEEK: Duration = Duration::from_secs(7 * 86_400);

/// LINE, where `U1` is Ann and `U2` is Bob.
fn platform(request: &Recorded) -> Reply {
    match request.uri.path().rsplit('/').next().unwrap() {
        "U1" => Reply::json(200, json!({ "displayName": "Ann" })),
        "U2" => Reply::json(200, json!({ "displayName": "Bob" })),
        "U3" => refusal(404, "Not found"),
        "U4" => Reply::Hang,
        "content" => Reply::bytes(200, &b"\x89PNG"[..]),
        _ => success(request),
    }
}

fn start() -> (FakeHttp, Chat) {
    let http = FakeHttp::new(platform);
    let chat = Chat::new(&line(&http));
    (http, chat)
}

fn from(user: &str, chat: &str, id: u32, mut message: Value) -> Value {
    let mut event = event(id, chat);
    message["id"] = id.to_string().into();
    event["source"]["userId"] = user.into();
    event["message"] = message;
    event
}

fn words(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn photo() -> Value {
    json!({ "type": "image", "contentProvider": { "type": "line" } })
}

/// Ann mentions the bot, in reply to a message.
fn asking_about(quoted: u32, chat: &str, id: u32) -> Value {
    let mention =
        json!({ "mentionees": [{ "type": "user", "index": 0, "length": 4, "isSelf": true }] });
    let message = json!({ "type": "text", "text": "@bot what?", "mention": mention, "quotedMessageId": quoted.to_string() });
    from("U1", chat, id, message)
}

/// Ann replies to the bot's answer, with no mention.
fn doubting(chat: &str, id: u32) -> Value {
    from(
        "U1",
        chat,
        id,
        json!({ "type": "text", "text": "really?", "quotedMessageId": "900" }),
    )
}

fn other_event(kind: &str, chat: &str, id: u32, content: Value) -> Value {
    let mut event = event(id, chat);
    (event["type"], event["message"]) = (kind.into(), Value::Null);
    event[kind] = content;
    event
}

async fn post(chat: &Chat, event: Value) -> Option<Prompt> {
    let body = json!({ "destination": "Ubot", "events": [event] }).to_string();
    chat.post(signed(&body), body).await
}

async fn ask(chat: &Chat, event: Value) -> Prompt {
    post(chat, event).await.expect("a turn")
}

#[tokio::test(start_paused = true)]
async fn what_is_shared_is_described_and_is_no_command() {
    let (http, chat) = start();
    let external = json!({ "type": "external", "originalContentUrl": "https://example.org/a.mp4" });
    let emoji = json!([{ "index": 3, "length": 6 }, { "index": 4, "length": 2 }, { "index": 99, "length": 1 }]);
    let mention = json!({ "mentionees": [{ "type": "user", "index": 0, "length": 14 }] });
    let cases: [(Value, &[&str]); 7] = [
        (
            json!({ "type": "sticker", "packageId": "4", "stickerId": "7", "keywords": ["hi", "wave"], "text": "/new" }),
            &["hi, wave", "/new"],
        ),
        (
            json!({ "type": "text", "text": "😀 (love)!", "emojis": emoji }),
            &["😀 [Emoji: love]!"],
        ),
        (
            json!({ "type": "text", "text": "@A /think high hi", "mention": mention }),
            &["/think high hi"],
        ),
        (
            json!({ "type": "location", "title": "/think high", "address": "1 Beach Road" }),
            &["/think high", "1 Beach Road"],
        ),
        (
            json!({ "type": "video", "contentProvider": external, "duration": 61_000 }),
            &["External video", "https://example.org/a.mp4", "61 s"],
        ),
        (
            json!({ "type": "hologram" }),
            &["Unsupported message", "hologram"],
        ),
        (
            json!({ "type": "sticker" }),
            &["Unsupported message", "sticker"],
        ),
    ];
    for (id, (message, expected)) in (1..).zip(cases) {
        assert_reads(&ask(&chat, from("U1", "U1", id, message)).await, expected);
    }
    assert!(http.requests_to("/content").is_empty());
    assert!(
        http.requests()
            .iter()
            .all(|it| it.uri.host() == Some("127.0.0.1"))
    );
}

#[tokio::test(start_paused = true)]
async fn a_postback_is_a_turn_on_its_reply_token_and_no_command() {
    let (http, chat) = start();
    let tap = json!({ "data": "/new", "params": { "date": "2027-01-05" } });
    for (id, place) in [(1, "U1"), (2, "C1")] {
        let event = other_event("postback", place, id, tap.clone());
        assert_reads(
            &ask(&chat, event.clone()).await,
            &["Tapped", "/new", "2027-01-05"],
        );
        assert!(post(&chat, event).await.is_none(), "a redelivery");
    }
    assert_eq!(http.requests_to("/reply")[1].json()["replyToken"], "r2");

    let tab = json!({ "data": "b", "params": { "newRichMenuAliasId": "b", "status": "SUCCESS" } });
    assert!(
        post(&chat, other_event("postback", "U1", 3, tab))
            .await
            .is_none()
    );
}

#[tokio::test(start_paused = true)]
async fn a_quote_gives_its_text_author_and_photo() {
    let (http, chat) = start();
    let sticker =
        json!({ "type": "sticker", "packageId": "4", "stickerId": "7", "keywords": ["wave"] });
    for (id, message) in (1..).zip([words("I quit on Friday."), photo(), sticker]) {
        assert!(post(&chat, from("U2", "C1", id, message)).await.is_none());
    }
    assert!(http.requests().is_empty());

    assert_reads(
        &ask(&chat, asking_about(1, "C1", 11)).await,
        &["Ann", "Bob", "I quit on Friday."],
    );
    let prompt = ask(&chat, asking_about(2, "C1", 12)).await;
    assert_eq!(images(&prompt), 1);
    assert_lacks(&prompt, "someone else");
    assert_eq!(http.requests_to("/message/2/content").len(), 1);
    assert_reads(
        &ask(&chat, asking_about(3, "C1", 13)).await,
        &["Bob", "wave"],
    );
    assert_reads(
        &ask(&chat, doubting("C1", 14)).await,
        &["the assistant", ANSWER],
    );
}

#[tokio::test(start_paused = true)]
async fn no_chat_reads_the_messages_of_another() {
    let http = FakeHttp::new(platform);
    let line = line(&http)
        .with_records(MemoryRecords::default())
        .with_store_quotes(true);
    let chat = Chat::new(&line);
    let _ = ask(&chat, from("U2", "U1", 1, words("my PIN is 4711"))).await;
    let _ = ask(&chat, from("U2", "U1", 2, photo())).await;

    assert_lacks(&ask(&chat, asking_about(1, "C1", 3)).await, "4711");
    assert_eq!(images(&ask(&chat, asking_about(2, "C1", 4)).await), 0);
    assert_eq!(http.requests_to("/content").len(), 1);
    assert!(post(&chat, doubting("C2", 5)).await.is_none());
}

#[tokio::test(start_paused = true)]
async fn an_unsent_message_is_forgotten_by_every_replica_and_an_edit_replaces_one() {
    let (http, store) = (FakeHttp::new(platform), MemoryRecords::default());
    let replica = || {
        Chat::new(
            &line(&http)
                .with_records(store.clone())
                .with_store_quotes(true),
        )
    };
    let (one, other) = (replica(), replica());
    let original = from("U1", "U1", 1, words("I quit"));
    let _ = ask(&one, original.clone()).await;
    let mut edit = from("U1", "U1", 1, words("I resign"));
    edit["type"] = "messageEdited".into();
    assert!(post(&other, edit.clone()).await.is_none());
    assert_reads(&ask(&one, asking_about(1, "U1", 2)).await, &["I resign"]);

    post(
        &other,
        other_event("unsend", "U1", 3, json!({ "messageId": "1" })),
    )
    .await;
    post(&other, original).await;
    post(&one, edit).await;
    for (id, chat) in [(4, &one), (5, &other)] {
        let prompt = ask(chat, asking_about(1, "U1", id)).await;
        assert_reads(&prompt, &["Not shown to you"]);
    }
    let stored = stored(&store, "quotes").await;
    assert!(
        !stored.contains("I quit") && !stored.contains("I resign"),
        "{stored}"
    );
}

#[tokio::test(start_paused = true)]
async fn the_store_has_nothing_that_was_not_for_the_bot_and_words_only_if_asked() {
    for stores_text in [false, true] {
        let (http, store) = (FakeHttp::new(platform), MemoryRecords::default());
        let start = || {
            let line = line(&http)
                .with_records(store.clone())
                .with_store_quotes(stores_text);
            Chat::with_access(&line, AccessLayer::new().with_allowed(["U1"]))
        };
        let chat = start();
        post(&chat, from("U1", "C1", 1, photo())).await;
        post(&chat, from("U1", "C1", 2, words("gossip"))).await;
        post(&chat, from("U2", "U1", 3, words("let me in"))).await;
        assert_eq!(stored(&store, "quotes").await, "");

        let _ = ask(&chat, asking_about(2, "C1", 4)).await;
        let _ = ask(&chat, from("U1", "U1", 5, photo())).await;
        let _ = ask(&chat, from("U1", "U1", 6, words("my diary"))).await;
        let kept = stored(&store, "quotes").await;
        assert!(!kept.contains("gossip"), "{kept}");
        assert_eq!(
            [kept.contains("my diary"), kept.contains(ANSWER)],
            [stores_text; 2]
        );

        let restarted = start();
        let text = ask(&restarted, doubting("C1", 7)).await.last_user_text();
        assert_eq!(
            (text.contains("the assistant"), text.contains(ANSWER)),
            (true, stores_text)
        );
        assert_eq!(images(&ask(&restarted, asking_about(5, "U1", 8)).await), 1);
        let text = ask(&restarted, asking_about(6, "U1", 9))
            .await
            .last_user_text();
        assert_eq!(text.contains("my diary"), stores_text);

        sleep(WEEK).await;
        assert_eq!(stored(&store, "quotes").await, "");
        assert_lacks(&ask(&chat, asking_about(2, "C1", 10)).await, "gossip");
    }
}

#[tokio::test(start_paused = true)]
async fn a_quote_in_group_talk_is_filled_in_only_if_the_model_is_to_answer() {
    let line = line(&FakeHttp::new(platform));
    let reply = json!({ "type": "text", "text": "no!", "quotedMessageId": "1" });
    let events = [
        from("U2", "C1", 1, words("gossip")),
        from("U1", "C1", 2, reply),
    ];
    let reply = receive(&line, events).await.remove(1);
    assert!(!format!("{reply:?}").contains("gossip"));

    let handler = tower::service_fn(async |message: Inbound| {
        let [quote] = message.quotes() else {
            panic!("{message:?}")
        };
        assert!(!quote.is_incomplete);
        let seen = format!("{}: {}", quote.author.as_ref().unwrap(), quote.text);
        Ok::<_, tower_reply::BoxError>(tower_reply::Reply::text(seen))
    });
    let download = tower_reply::channel::DownloadLayer::new(line.downloader());
    let seen = tower::Layer::layer(&download, handler)
        .oneshot(reply)
        .await
        .unwrap();
    assert_eq!(seen.into_text().await.unwrap(), "Bob: gossip");
}

#[tokio::test(start_paused = true)]
async fn memory_for_quotes_is_bounded_in_bytes() {
    let line = line(&FakeHttp::new(platform));
    let long = |id| from("U2", "C1", id, words(&"a".repeat(1 << 20)));
    for id in 1..=33 {
        receive(&line, [long(id)]).await;
        sleep(Duration::from_secs(1)).await;
    }
    let replies = receive(
        &line,
        [asking_about(1, "C1", 41), asking_about(33, "C1", 42)],
    )
    .await;
    let is_kept = replies
        .iter()
        .map(|it| it.quotes()[0].text.len() == 1 << 20);
    assert_eq!(Vec::from_iter(is_kept), [false, true]);
}

#[tokio::test(start_paused = true)]
async fn a_name_is_asked_for_once_an_hour_and_its_lack_fails_no_turn() {
    let (http, chat) = start();
    for id in [1, 2] {
        assert_reads(
            &ask(&chat, from("U1", "U1", id, words("hi"))).await,
            &["Ann"],
        );
        assert_reads(
            &ask(&chat, from("U3", "U1", id + 10, words("hi"))).await,
            &["U3"],
        );
    }
    for id in [21, 22] {
        assert_reads(
            &ask(&chat, from("U4", "U1", id, words("hi"))).await,
            &["U4"],
        );
    }
    let asked = |user| http.requests_to(&format!("/v2/bot/profile/{user}")).len();
    assert_eq!(["U1", "U3", "U4"].map(asked), [1; 3]);
    sleep(Duration::from_secs(3_600)).await;
    let _ = ask(&chat, from("U1", "U1", 3, words("hi"))).await;
    assert_eq!(asked("U1"), 2);

    let mut in_room = asking_about(0, "R1", 5);
    in_room["source"] = json!({ "type": "room", "roomId": "R1", "userId": "U1" });
    for (event, path) in [(asking_about(0, "C1", 4), "group/C1"), (in_room, "room/R1")] {
        assert_reads(&ask(&chat, event).await, &["Ann"]);
        assert_eq!(
            http.requests_to(&format!("/v2/bot/{path}/member/U1")).len(),
            1
        );
    }
}

#[tokio::test(start_paused = true)]
async fn by_default_a_long_answer_is_one_message() {
    let answer = ["a", "b", "c"].map(|it| it.repeat(900)).join("\n\n");
    let http = FakeHttp::new(platform);
    let line = line(&http);
    let model = tower_reply::testing::ScriptedModel::always(answer.as_str());
    let bot = tower_reply::DefaultStack::new(model, line.sink(), line.format()).build();
    let hello = Inbound::new(line.address("U1"), "U1", "hello");
    bot.oneshot(hello).await.unwrap();
    let pushes = http.requests_to("/push");
    let sent = Vec::from_iter(pushes.iter().map(|it| it.json()["messages"].clone()));
    assert_eq!(sent, [json!([{ "type": "text", "text": answer }])]);
}

#[tokio::test(start_paused = true)]
async fn a_file_that_is_not_ready_is_asked_for_again() {
    let mut unready = 2;
    let http = FakeHttp::new(move |request| match request.is("/content") && unready > 0 {
        true => {
            unready -= 1;
            Reply::bytes(202, "")
        }
        false => platform(request),
    });
    let chat = Chat::new(&line(&http));
    assert_eq!(images(&ask(&chat, from("U1", "U1", 1, photo())).await), 1);
    assert_eq!(http.requests_to("/content").len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_missing_or_inactive_webhook_and_chat_mode_are_named() {
    let endpoint = |active: bool| {
        Reply::json(
            200,
            json!({ "endpoint": "https://example.org", "active": active }),
        )
    };
    let cases: [(Reply, &str, &[&str]); 3] = [
        (endpoint(true), "bot", &[]),
        (
            endpoint(false),
            "chat",
            &["The webhook is off", "Chat is on"],
        ),
        (
            refusal(404, "Webhook endpoint not found"),
            "bot",
            &["LINE has no webhook URL"],
        ),
    ];
    for (endpoint, mode, expected) in cases {
        let http =
            FakeHttp::new(
                move |request| match request.is("/v2/bot/channel/webhook/endpoint") {
                    true => endpoint.clone(),
                    false => Reply::json(200, json!({ "userId": "Ubot", "chatMode": mode })),
                },
            );
        let problems = line(&http).setup_problems().await.unwrap();
        assert_eq!(problems.len(), expected.len(), "{problems:?}");
        assert!(
            problems
                .iter()
                .zip(expected)
                .all(|(it, start)| it.starts_with(start))
        );
    }
    let proxy = FakeHttp::new(|_| Reply::bytes(404, "no route"));
    line(&proxy).setup_problems().await.unwrap_err();
}
