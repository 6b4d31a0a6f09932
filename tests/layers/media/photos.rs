use std::io::Cursor;

use image::{
    DynamicImage, GenericImageView, ImageEncoder, ImageFormat, RgbImage, RgbaImage,
    codecs::jpeg::JpegEncoder,
};
use tower_reply::download::DownloadBudget;

use super::*;

fn encoded(image: impl Into<DynamicImage>, format: ImageFormat) -> Bytes {
    let mut data = Cursor::new(Vec::new());
    image.into().write_to(&mut data, format).unwrap();
    data.into_inner().into()
}

/// It does not compress.
pub(super) fn noise(side: u32) -> Bytes {
    let mut random = fastrand::Rng::with_seed(1);
    let image = RgbImage::from_fn(side, side, |_, _| [(); 3].map(|()| random.u8(..)).into());
    encoded(image, ImageFormat::Png)
}

async fn send_photo(media: MediaLayer, data: impl Into<Bytes>) -> Seen {
    let platform = Platform::default();
    let photo = platform.upload(MediaKind::Image, "photo", data);
    platform.send(media, [photo.with_author("Quentin")]).await
}

fn decoded(seen: &Seen) -> DynamicImage {
    image::load_from_memory(seen.data().unwrap()).unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_small_photo_is_left_as_it_is_also_if_it_came_as_a_file() {
    let photo = noise(20);
    let as_photo = send_photo(MediaLayer::default(), photo.clone()).await;
    let as_file = send_file(MediaLayer::default(), "scan", photo.clone()).await;
    assert_eq!(as_photo.files[0].author(), Some("Quentin"));
    for seen in [as_photo, as_file] {
        assert_eq!(seen.data(), Some(&photo));
        assert_eq!(seen.files[0].kind(), MediaKind::Image);
        assert_eq!(seen.files[0].media_type(), Some("image/png"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_photo_is_turned_upright_and_scaled() {
    // Its left half is white, and its Exif says to turn it clockwise.
    let image = RgbImage::from_fn(400, 200, |x, _| [if x < 200 { 255 } else { 0 }; 3].into());
    let exif = b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let mut jpeg = Vec::new();
    let mut encoder = JpegEncoder::new(&mut jpeg);
    encoder.set_exif_metadata(exif.to_vec()).unwrap();
    image.write_with_encoder(encoder).unwrap();
    for (side, size) in [(100, (50, 100)), (300, (150, 300)), (2_000, (200, 400))] {
        let seen = send_photo(media(|it| it.max_image_side = side), jpeg.clone()).await;
        let (image, (width, height)) = (decoded(&seen), size);
        assert_eq!(image.dimensions(), size);
        let top_right = image.get_pixel(width - 5, 5)[0];
        assert!(top_right > 240 && image.get_pixel(5, height - 5)[0] < 15);
    }
}

#[tokio::test(start_paused = true)]
async fn a_photo_is_scaled_until_its_bytes_fit_and_a_clear_ground_becomes_white() {
    let seen = send_photo(
        MediaLayer::default().with_max_image_bytes(9_000),
        noise(200),
    )
    .await;
    assert!(seen.data().unwrap().len() <= 9_000);
    assert_eq!(seen.files[0].media_type(), Some("image/jpeg"));

    let clear = encoded(RgbaImage::new(200, 200), ImageFormat::WebP);
    let seen = send_photo(media(|it| it.max_image_side = 100), clear).await;
    assert_eq!(decoded(&seen).get_pixel(50, 50).0, [255; 4]);
}

#[tokio::test(start_paused = true)]
async fn a_photo_past_the_usual_size_gets_through_to_be_scaled() {
    let padded = [&noise(20)[..], &vec![0; 20_000_000]].concat();
    let platform = Platform::default();
    let stated = platform.upload(MediaKind::Image, "stated", padded.clone());
    let photos = [
        stated.with_stated_size(padded.len() as u64),
        platform.upload(MediaKind::Image, "small", noise(20)),
        platform.upload(MediaKind::Image, "unstated", padded),
    ];
    let seen = platform.send(MediaLayer::default(), photos).await;
    assert!(seen.notes.is_empty(), "{seen:?}");
    assert!(seen.files.iter().all(|file| file.size() < 2_000));
    // The first try of the last one is refused for its size.
    let fetches = ["stated", "small", "unstated", "unstated"];
    assert_eq!(platform.fetched(), fetches);
}

#[tokio::test(start_paused = true)]
async fn albums_that_outgrow_their_room_together_do_not_wait_for_each_other() {
    let (platform, budget) = (Platform::default(), DownloadBudget::new(32 << 10));
    let small = platform.upload(MediaKind::Image, "small", noise(20));
    let large = platform.upload(MediaKind::Image, "large", noise(80));
    let count = service_fn(async |message: Inbound| {
        let is_loaded = |it: &&Attachment| matches!(it.source(), MediaSource::Bytes(_));
        let loaded = message.attachments().iter().filter(is_loaded);
        Ok::<_, Error>(Reply::text(loaded.count().to_string()))
    });
    let download = platform.layer().with_budget(budget.clone());
    let service = (download.with_max_bytes(8 << 10)).layer(MediaLayer::default().layer(count));
    let albums = (0..4).map(async |_| {
        let album = direct("").with_attachment(small.clone());
        let call = service
            .clone()
            .oneshot(album.with_attachment(large.clone()));
        call.await.unwrap().into_text().await.unwrap()
    });
    assert_eq!(futures::future::join_all(albums).await, ["2"; 4]);
    assert_eq!(budget.held(), 0);
}

#[tokio::test(start_paused = true)]
async fn too_many_pixels_are_refused_by_the_header() {
    // It claims 60,000 by 60,000 pixels, and has one.
    let mut gif = encoded(RgbaImage::new(1, 1), ImageFormat::Gif).to_vec();
    gif[6..10].copy_from_slice(&[0x60, 0xea, 0x60, 0xea]);
    (send_photo(MediaLayer::default(), gif).await).assert_refused(&said(FILE_TOO_LARGE));
    let seen = send_photo(media(|it| it.max_pixels = 399), noise(20)).await;
    seen.assert_refused(&said(FILE_TOO_LARGE));
}

#[tokio::test(start_paused = true)]
async fn a_broken_photo_and_one_in_heic_each_get_a_line() {
    let half = noise(20).slice(..600);
    (send_photo(MediaLayer::default(), half).await).assert_refused(&said(lines::FILE_BROKEN));
    let heic = &b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"[..];
    let seen = send_file(MediaLayer::default(), "IMG_1.HEIC", heic).await;
    seen.assert_refused(&said(IMAGE_FORMAT));
    let seen = send_photo(MediaLayer::default(), heic).await;
    seen.assert_refused(&said(IMAGE_FORMAT));
}

#[tokio::test(start_paused = true)]
async fn a_long_screenshot_is_not_shrunk_in_silence() {
    for (height, notes) in [(1_200, vec![said(lines::IMAGE_SHRUNK)]), (240, vec![])] {
        let screenshot = encoded(RgbImage::new(108, height), ImageFormat::Png);
        let seen = send_photo(media(|it| it.max_image_side = 200), screenshot).await;
        assert_eq!(decoded(&seen).height(), 200);
        assert_eq!(seen.text.contains("illegible"), !notes.is_empty());
        assert_eq!(seen.notes, notes);
    }
}

#[tokio::test(start_paused = true)]
async fn an_animation_does_not_lose_its_frames_in_silence() {
    for (frames, side, is_told) in [(2, 10, true), (1, 10, false), (2, 20, false)] {
        let mut gif = Vec::new();
        let frames = vec![image::Frame::new(RgbaImage::new(20, 20)); frames];
        (image::codecs::gif::GifEncoder::new(&mut gif).encode_frames(frames)).unwrap();
        let seen = send_photo(media(|it| it.max_image_side = side), gif).await;
        assert_eq!(decoded(&seen).width(), side);
        assert_eq!(seen.notes == [said(lines::FIRST_FRAME)], is_told);
        assert_eq!(seen.text.contains("first frame"), is_told);
    }
}
