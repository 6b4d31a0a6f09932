use bytes::Bytes;
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{
    Address, BoxError, Inbound,
    channel::{DownloadLayer, Downloader},
    message::{Attachment, MediaKind, MediaSource},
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
    let seen = layer
        .layer(service_fn(async |message: Inbound| {
            Ok::<_, BoxError>(message)
        }))
        .oneshot(message)
        .await
        .unwrap();

    sent[1] = Attachment::image("image/png", &b"\x89PNG"[..]).with_name("png");
    assert_eq!(seen.attachments(), sent);
}
