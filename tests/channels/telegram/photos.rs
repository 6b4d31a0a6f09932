//! What the model and the chat get of a photo whose download goes wrong.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceBuilder};
use tower_reply::{
    ChunkLayer, DeliverLayer, SessionLayer,
    channel::DownloadLayer,
    markup::Format,
    message::{MediaSource, Part},
    session::Envelope,
    testing::{RecordingSink, Script, ScriptedModel},
};

use super::{SECRET, ok, refusal, telegram, update};
use crate::support::{FakeHttp, Reply, deliver};

#[derive(Debug, Default)]
struct Seen {
    /// The size of each image that the model got.
    images: Vec<usize>,
    prompt: String,
    chat: String,
    downloads: usize,
}

fn png(size: usize) -> Reply {
    let mut data = b"\x89PNG".to_vec();
    data.resize(size, 0);
    Reply::bytes(200, data)
}

fn photo() -> Value {
    let size = |id, side| json!({ "file_id": id, "width": side, "height": side / 2 });
    json!({ "photo": [size("tiny", 90), size("medium", 1_280), size("full", 2_560)] })
}

/// `file` answers the download of a file, given its id and the time since the message came.
async fn turn(
    fields: Value,
    mut file: impl FnMut(&str, Duration) -> Reply + Send + 'static,
) -> Seen {
    let start = Instant::now();
    let http = FakeHttp::new(move |request| match request.json()["file_id"].as_str() {
        Some("huge") => refusal(400, "Bad Request: file is too big", json!({})),
        Some(id) => ok(json!({ "file_path": id })),
        None => file(
            request.uri.path().rsplit('/').next().unwrap(),
            start.elapsed(),
        ),
    });
    let (telegram, sink) = (telegram(&http), RecordingSink::new());
    let model = ScriptedModel::always(Script::new().text("ok"));
    let bot = ServiceBuilder::new()
        .layer(DeliverLayer::new(
            ChunkLayer::new(Format::plain()).layer(sink.clone()),
        ))
        .layer(DownloadLayer::new(telegram.downloader()))
        .layer(SessionLayer::default().with_envelope(Envelope::off()))
        .service(model.clone());
    let head = http::Request::post("/").header("x-telegram-bot-api-secret-token", SECRET);
    let webhook = telegram.webhook(bot);
    deliver(&webhook, head, update(1, fields).to_string()).await;
    sleep(Duration::from_secs(61)).await;

    let mut seen = Seen {
        chat: sink.texts().join("\n\n"),
        downloads: http.requests_to("/getFile").len(),
        ..Seen::default()
    };
    for part in model.prompts()[0].messages().last().unwrap().parts() {
        match part {
            Part::Text(text) => seen.prompt += text,
            Part::Image(image) => match image.source() {
                MediaSource::Bytes(data) => seen.images.push(data.len()),
                other => panic!("{other:?}"),
            },
            other => panic!("{other:?}"),
        }
    }
    seen
}

#[track_caller]
fn assert_both_told(seen: &Seen, what: &str) {
    assert!(seen.images.is_empty());
    assert!(
        seen.prompt.contains(&format!("[Not shown to you: {what}]")),
        "{seen:?}"
    );
    let note = match what.split_once('(').unwrap().1 {
        "too large)" => "That file is too large for me to open.",
        "the download failed)" => "I could not download that file. Please send it again.",
        "not PNG, JPEG, GIF or WebP)" => "I can only open images in PNG, JPEG, GIF or WebP.",
        _ => "I cannot open that kind of file.",
    };
    assert_eq!(seen.chat, format!("{note}\n\nok"));
}

#[tokio::test(start_paused = true)]
async fn a_download_that_fails_for_a_while_is_tried_again() {
    let slow_down = Reply::bytes(429, "").with_header("retry-after", "9");
    for (failure, millis, most_tries) in [
        (Reply::bytes(503, ""), 1, 2),
        (Reply::bytes(502, "<html>"), 6_000, 5),
        (slow_down, 9_000, 2),
        (Reply::Fail(std::io::ErrorKind::ConnectionReset), 1, 2),
        (Reply::Hang, 1, 2),
    ] {
        let outage = Duration::from_millis(millis);
        let file = move |_: &str, at| {
            if at < outage {
                failure.clone()
            } else {
                png(10)
            }
        };
        let seen = turn(photo(), file).await;
        assert_eq!((&seen.images[..], &*seen.chat), (&[10][..], "ok"));
        assert!(seen.downloads <= most_tries, "{seen:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn both_are_told_of_a_failure_that_lasts() {
    let next_hour = Reply::bytes(429, "").with_header("retry-after", "3600");
    for (failure, most_tries) in [
        (Reply::bytes(502, ""), 9),
        (Reply::bytes(404, ""), 1),
        (next_hour, 1),
        (Reply::Hang, 2),
    ] {
        let seen = turn(photo(), move |_, _| failure.clone()).await;
        assert_both_told(&seen, "an image (the download failed)");
        assert!(seen.downloads <= most_tries, "{seen:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_photo_of_4_mb_gives_way_to_a_smaller_size_but_not_to_a_thumbnail() {
    let seen = turn(photo(), |id, _| {
        png(if id == "full" { 4_000_000 } else { id.len() })
    })
    .await;
    assert_eq!(
        (&seen.images[..], &*seen.chat),
        (&["medium".len()][..], "ok")
    );

    let seen = turn(photo(), |id, _| {
        png(if id == "tiny" { 10 } else { 4_000_000 })
    })
    .await;
    assert_both_told(&seen, "an image (too large)");
}

#[tokio::test(start_paused = true)]
async fn both_are_told_of_what_cannot_be_read_but_not_of_a_sticker() {
    let file = |id, kind| json!({ "document": { "file_id": id, "mime_type": kind } });
    let other = "(not a kind that can be read here)";
    for (fields, what) in [
        (file("huge", "image/png"), "an image (too large)"),
        (
            file("a", "image/heic"),
            "an image (not PNG, JPEG, GIF or WebP)",
        ),
        (file("a", "application/pdf"), &format!("a file {other}")),
        (
            json!({ "voice": { "file_id": "a" } }),
            &format!("a recording {other}"),
        ),
    ] {
        assert_both_told(&turn(fields, |_, _| Reply::bytes(200, "data")).await, what);
    }
    let sticker = json!({ "sticker": { "file_id": "a", "emoji": "👍" } });
    let seen = turn(sticker, |_, _| png(10)).await;
    assert_eq!(
        (&*seen.prompt, &*seen.chat),
        ("[Attached sticker: 👍]", "ok")
    );
}

#[tokio::test(start_paused = true)]
async fn a_question_in_reply_to_a_photo_or_a_file_is_about_it() {
    let asking = |quoted| json!({ "text": "what is this?", "reply_to_message": quoted });
    let seen = turn(asking(photo()), |_, _| png(10)).await;
    assert_eq!((&seen.images[..], &*seen.chat), (&[10][..], "ok"));
    assert!(seen.prompt.contains("[In reply to "), "{seen:?}");

    let mut album = asking(photo());
    album["media_group_id"] = "1".into();
    let seen = turn(album, |_, _| png(10)).await;
    assert!(seen.images.is_empty() && seen.prompt.contains("[Not shown to you: its files]"));
    assert!(
        seen.chat.contains("could not see all of the message"),
        "{seen:?}"
    );

    let pdf = json!({ "document": { "file_id": "a" }, "caption": "the lease" });
    let seen = turn(asking(pdf), |_, _| png(10)).await;
    assert_both_told(&seen, "a file (not a kind that can be read here)");
    assert!(seen.prompt.contains("> the lease"), "{seen:?}");
}

#[tokio::test(start_paused = true)]
async fn a_reply_to_another_chat_brings_what_it_quotes() {
    let fields =
        json!({ "text": "true?", "external_reply": photo(), "quote": { "text": "it flies" } });
    let seen = turn(fields, |_, _| png(10)).await;
    assert!(
        seen.images == [10] && seen.prompt.contains("> it flies"),
        "{seen:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_command_without_a_question_brings_no_quoted_photo() {
    for (text, images) in [
        ("/new", 0),
        ("/think high", 0),
        ("/think high what is it?", 1),
    ] {
        let seen = turn(
            json!({ "text": text, "reply_to_message": photo() }),
            |_, _| png(10),
        )
        .await;
        assert_eq!(seen.images.len(), images, "{text}");
    }
}
