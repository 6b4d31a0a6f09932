use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use futures::{StreamExt, stream};
use tokio::time::sleep;
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn};
use tower_reply::{
    Address, BoxError, ChunkLayer, DeliverLayer, Inbound, InboxLayer, QueueLayer, Reply,
    SessionLayer,
    channel::{DownloadLayer, Downloader},
    inbox::MemoryInbox,
    markup::Format,
    message::{Attachment, Event, MediaKind, MediaSource, Message, Part, SendError, SendErrorKind},
    queue::QueueMode,
    testing::{RecordingSink, Script, ScriptedModel},
};

#[tokio::test(start_paused = true)]
async fn only_readable_images_within_the_caps_are_filled_in() {
    let downloader = Downloader::new(async |reference: String, _| match reference.as_str() {
        "png" | "past the count" => Ok(Bytes::from_static(b"\x89PNG")),
        "large" => Ok(Bytes::from_static(b"\x89PNG and much more")),
        "svg" => Ok(Bytes::from_static(b"<svg/>")),
        "hangs" => std::future::pending().await,
        "voice" => panic!("only images are fetched"),
        _ => Err("gone"),
    });
    let reference = |kind, name: &str| {
        Attachment::new(kind, MediaSource::Platform(name.into())).with_name(name)
    };
    let mut sent = vec![reference(MediaKind::Audio, "voice")];
    sent.extend(
        ["png", "large", "svg", "hangs", "gone", "past the count"]
            .map(|name| reference(MediaKind::Image, name)),
    );

    let layer = DownloadLayer::new(downloader)
        .with_max_bytes(8)
        .with_max_images(5);
    let message = sent.iter().cloned().fold(
        Inbound::new(Address::new("test", "1"), "ann", ""),
        Inbound::with_attachment,
    );
    let (seen, mut messages) = tokio::sync::mpsc::channel(1);
    let handler = service_fn(move |message: Inbound| {
        seen.try_send(message).unwrap();
        async { Ok::<_, BoxError>(Reply::empty()) }
    });
    let _reply = layer.layer(handler).oneshot(message).await.unwrap();
    let seen = messages.try_recv().unwrap();

    sent[1] = Attachment::image("image/png", &b"\x89PNG"[..]).with_name("png");
    assert_eq!(seen.attachments(), sent);
}

#[tokio::test(start_paused = true)]
async fn a_question_that_interrupts_a_download_is_still_about_its_photo() {
    let downloader = Downloader::new(async |_, _| {
        sleep(Duration::from_secs(2)).await;
        Ok::<_, BoxError>(Bytes::from_static(b"\x89PNG"))
    });
    let model = ScriptedModel::always(Script::new().pause(Duration::from_secs(5)).text("ok"));
    let sink = RecordingSink::new();
    let chunk = ChunkLayer::new(Format::plain());
    let bot = ServiceBuilder::new()
        .layer(QueueLayer::new(QueueMode::Interrupt))
        .layer(DeliverLayer::new(chunk.layer(sink.clone())))
        .layer(DownloadLayer::new(downloader))
        .layer(SessionLayer::default())
        .service(model.clone());
    let message = |text| Inbound::new(Address::new("test", "1"), "ann", text);
    let photo = Attachment::new(MediaKind::Image, MediaSource::Platform("p".into()));

    tokio::spawn(bot.clone().oneshot(message("").with_attachment(photo)));
    sleep(Duration::from_secs(1)).await;
    bot.oneshot(message("what is this?")).await.unwrap();

    let prompt = model.prompts().pop().unwrap();
    let mut parts = prompt.messages().iter().flat_map(Message::parts);
    assert!(parts.any(|part| matches!(part, Part::Image(_))));
    assert_eq!(sink.texts(), ["ok"]);
}

#[tokio::test(start_paused = true)]
async fn the_note_of_too_many_images_lets_a_reply_start_over_and_can_be_turned_off() {
    let downloader =
        Downloader::new(async |_, _| Ok::<_, BoxError>(Bytes::from_static(b"\x89PNG")));
    let handler = service_fn(async |_: Inbound| {
        Ok::<_, BoxError>(Reply::restartable(|restarts| {
            let accepted = async move { Event::text(restarts.are_accepted().to_string()) };
            stream::once(accepted).map(Ok::<_, BoxError>)
        }))
    });
    let note =
        Event::Note("I did not open all of those files, since my limit is 10 at a time.".into());
    for (notices, expected) in [(true, vec![note]), (false, vec![])] {
        let photo = Attachment::new(MediaKind::Image, MediaSource::Platform("p".into()));
        let message = Inbound::new(Address::new("test", "1"), "ann", "");
        let message = std::iter::repeat_n(photo, 12).fold(message, Inbound::with_attachment);
        let layer = DownloadLayer::new(downloader.clone()).with_notices(notices);
        let mut reply = layer.layer(handler).oneshot(message).await.unwrap();
        reply.accept_restarts();
        let events: Vec<_> = reply.map(Result::unwrap).collect().await;
        assert_eq!(events, [expected, vec![Event::text("true")]].concat());
    }
}

#[tokio::test(start_paused = true)]
async fn the_tries_of_a_resumed_reply_fetch_nothing_and_the_history_keeps_the_photo() {
    let fetches = Arc::new(AtomicUsize::new(0));
    let counted = fetches.clone();
    let downloader = Downloader::new(move |_, _| {
        counted.fetch_add(1, Ordering::Relaxed);
        async { Ok::<_, BoxError>(Bytes::from_static(b"\x89PNG")) }
    });
    let model = ScriptedModel::always(Script::new().text("A cat sits.\n\nIt is grey."));
    let outage = || SendError::new(SendErrorKind::Connect, "the platform is down");
    let sink = (2..6).fold(RecordingSink::new(), |sink, request| {
        sink.with_failure(request, outage())
    });
    let chunk = ChunkLayer::new(Format::plain().with_limit(12));
    let bot = ServiceBuilder::new()
        .layer(InboxLayer::new(MemoryInbox::default(), "bot"))
        .layer(DeliverLayer::new(chunk.layer(sink.clone())).with_typing(None))
        .layer(DownloadLayer::new(downloader))
        .layer(SessionLayer::default())
        .service(model.clone());
    let message = |id| Inbound::new(Address::new("test", "1"), "ann", "What?").with_id(id);
    let photo = Attachment::new(MediaKind::Image, MediaSource::Platform("p".into()));

    bot.clone()
        .oneshot(message("1").with_attachment(photo))
        .await
        .unwrap();
    sleep(Duration::from_secs(600)).await;
    assert_eq!(sink.texts(), ["A cat sits.", "It is grey."]);
    let once_for_the_model_and_once_for_the_history = 2;
    assert_eq!(
        fetches.load(Ordering::Relaxed),
        once_for_the_model_and_once_for_the_history
    );

    bot.clone().oneshot(message("2")).await.unwrap();
    sleep(Duration::from_secs(1)).await;
    let prompt = model.prompts().pop().unwrap();
    let asked = prompt.messages()[0].parts();
    assert!(
        matches!(asked, [_, tower_reply::message::Part::Image(_)]),
        "{asked:?}"
    );
}
