//! What the model reads of a WhatsApp chat.

use tower_reply::{AccessLayer, store::MemoryRecords};

use super::{
    fields::{contact, order, referral},
    *,
};
use crate::support::chat::{ANSWER, assert_lacks, assert_reads, images, stored};

/// Meta, which has a photo under each id.
fn platform(request: &Recorded) -> Reply {
    match request.uri.path() {
        "/file" => Reply::bytes(200, &b"\x89PNG"[..]),
        _ if request.method == "GET" => {
            Reply::json(200, json!({ "url": "http://127.0.0.1:1/file" }))
        }
        _ => success(request),
    }
}

fn start() -> Chat {
    let owners = AccessLayer::new()
        .with_allowed(["*"])
        .with_owners(["15550002"]);
    Chat::with_access(&whatsapp(&FakeHttp::new(platform)), owners)
}

fn photo(id: &str, media_id: &str) -> Value {
    message(
        id,
        "image",
        json!({ "id": media_id, "mime_type": "image/png", "caption": "a bird" }),
    )
}

fn in_group(message: Value) -> Value {
    with(message, "group_id", "Y2FwaV9ncm91cA".into())
}

fn from_bob(message: Value) -> Value {
    with(message, "from", "15550009".into())
}

fn replying(message: Value, id: &str, author: &str) -> Value {
    with(message, "context", json!({ "id": id, "from": author }))
}

fn forwarded(message: Value) -> Value {
    with(message, "context", json!({ "forwarded": true }))
}

#[tokio::test(start_paused = true)]
async fn what_is_shared_is_described_and_is_no_command() {
    let chat = start();
    let answers = json!({ "size": "L", "flow_token": "the-token" }).to_string();
    let form = json!({ "type": "nfm_reply", "nfm_reply": { "response_json": answers } });
    let product = json!({ "id": "wamid.x", "referred_product": { "product_retailer_id": "TEA" } });
    let cases: [(Value, &[&str]); 9] = [
        (
            message("a", "contacts", json!([contact()])),
            &[
                "Bob Lee",
                "+1 555 0199",
                "bob@example.org (WORK)",
                "Hua Hin",
                "Acme",
                "1990-04-01",
            ],
        ),
        (
            message("b", "order", order()),
            &["3 x TEA at 2.5 USD each", "no sugar"],
        ),
        (
            with(text_message("c", "hi"), "referral", referral()),
            &["Half price", "https://example.org/ad"],
        ),
        (
            with(text_message("d", "price?"), "context", product),
            &["price?", "TEA"],
        ),
        (
            message(
                "e",
                "button",
                json!({ "text": "/new", "payload": "/think high" }),
            ),
            &["Tapped", "/new", "/think high"],
        ),
        (message("f", "interactive", form), &["\"size\":\"L\""]),
        (
            message("g", "unsupported", json!({ "type": "poll_creation" })),
            &["Unsupported", "poll_creation"],
        ),
        (
            message("h", "hologram", json!({})),
            &["Unsupported", "hologram"],
        ),
        (
            message("i", "interactive", Value::Null),
            &["Unsupported", "interactive"],
        ),
    ];
    for (message, expected) in cases {
        let prompt = ask(&chat, message).await;
        assert_reads(&prompt, expected);
        assert_lacks(&prompt, "the-token");
        assert_lacks(&prompt, "In reply");
    }
}

#[tokio::test(start_paused = true)]
async fn a_forward_is_not_the_senders_words_and_no_command_or_mention() {
    let chat = start();
    let _ = ask(&chat, text_message("a", "hello")).await;
    let prompt = ask(&chat, forwarded(text_message("b", "/new"))).await;
    assert_reads(&prompt, &["Forwarded", "/new"]);
    assert_eq!(prompt.messages().len(), 3);

    let often = json!({ "frequently_forwarded": true });
    let prompt = ask(
        &chat,
        with(text_message("c", "/elevated full"), "context", often),
    )
    .await;
    assert_reads(&prompt, &["many times", "/elevated full"]);
    assert_eq!(prompt.elevated(), Prompt::user("").elevated());

    let prompt = ask(&chat, forwarded(photo("d", "3003"))).await;
    assert_reads(&prompt, &["Forwarded", "a bird"]);
    assert_eq!(images(&prompt), 1);

    let prompt = ask(&chat, replying(text_message("e", "true?"), "b", "15550002")).await;
    assert_reads(&prompt, &["Forwarded", "/new"]);
    let mention = forwarded(text_message("f", "@15550001 hi"));
    assert!(post(&chat, in_group(mention)).await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_quote_gives_its_text_author_and_photo_within_its_own_chat() {
    let chat = start();
    assert!(
        post(&chat, in_group(from_bob(photo("a", "3003"))))
            .await
            .is_none()
    );
    let question = |id| replying(text_message(id, "@15550001 what is it?"), "a", "15550009");
    let prompt = ask(&chat, in_group(question("b"))).await;
    assert_reads(&prompt, &["Ann", "Bob", "a bird"]);
    assert_eq!(images(&prompt), 1);

    let doubt = replying(text_message("c", "really?"), "wamid.out", "15550001");
    assert_reads(
        &ask(&chat, in_group(doubt)).await,
        &["the assistant", ANSWER],
    );

    let elsewhere = ask(&chat, question("d")).await;
    assert_lacks(&elsewhere, "a bird");
    assert_eq!(images(&elsewhere), 0);
}

#[tokio::test(start_paused = true)]
async fn an_album_that_quotes_a_photo_brings_it_once() {
    let chat = start();
    let _ = ask(&chat, photo("a", "1")).await;
    let album = [photo("b", "2"), photo("c", "3")].map(|it| replying(it, "a", "15550002"));
    let body = notification([change("messages", album)]);
    let prompt = chat.post(signed_with(SECRET, &body), body).await.unwrap();
    assert_eq!(images(&prompt), 3);
}

#[tokio::test(start_paused = true)]
async fn an_edit_changes_a_quote_and_a_deletion_clears_the_history_too() {
    let chat = start();
    let question = |id| replying(text_message(id, "what?"), "a", "15550002");
    let _ = ask(&chat, text_message("a", "I quit")).await;
    let edit = json!({ "original_message_id": "a", "message": { "type": "text", "text": { "body": "I resign" } } });
    assert!(post(&chat, message("b", "edit", edit)).await.is_none());
    assert_reads(&ask(&chat, question("c")).await, &["I resign"]);

    let revoke = message("d", "revoke", json!({ "original_message_id": "a" }));
    assert!(post(&chat, revoke).await.is_none());
    let prompt = ask(&chat, question("e")).await;
    assert_lacks(&prompt, "I resign");
    assert!(
        !prompt
            .messages()
            .iter()
            .any(|it| it.text().contains("I quit"))
    );
}

#[tokio::test(start_paused = true)]
async fn after_a_restart_a_quote_gives_its_photo_and_the_store_has_no_words() {
    let (http, store) = (FakeHttp::new(platform), MemoryRecords::default());
    let start = || Chat::new(&whatsapp(&http).with_records(store.clone()));
    let _ = ask(&start(), photo("a", "3003")).await;
    let kept = stored(&store, "quotes").await;
    assert!(
        ["a bird", "Ann", ANSWER]
            .iter()
            .all(|it| !kept.contains(it)),
        "{kept}"
    );

    let prompt = ask(
        &start(),
        replying(text_message("b", "what?"), "a", "15550002"),
    )
    .await;
    assert_eq!(images(&prompt), 1);
}
