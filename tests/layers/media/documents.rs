use lopdf::{
    Document, EncryptionState, EncryptionVersion, Object, Permissions, Stream, dictionary,
};
use tower::buffer::BufferLayer;

use super::*;

/// Each page has one of these contents, and can draw the form `Fm`.
fn document(pages: &[&[u8]]) -> Document {
    let mut document = Document::with_version("1.5");
    let font = dictionary! { "Type" => "Font", "Subtype" => "Type1", "BaseFont" => "Courier" };
    let form = b"BT /F 9 Tf (Total: 12) Tj ET".to_vec();
    let form = document.add_object(Stream::new(dictionary! { "Subtype" => "Form" }, form));
    let resources = dictionary! {
        "Font" => dictionary! { "F" => font },
        "XObject" => dictionary! { "Fm" => form },
    };
    let (tree, mut kids) = (document.new_object_id(), Vec::<Object>::new());
    for content in pages {
        let mut content = Stream::new(dictionary! {}, content.to_vec());
        content.compress().unwrap();
        let content = document.add_object(content);
        let page = dictionary! { "Type" => "Page", "Parent" => tree, "Contents" => content };
        kids.push(document.add_object(page).into());
    }
    let pages = dictionary! {
        "Type" => "Pages", "Count" => kids.len() as i64, "Kids" => kids, "Resources" => resources,
    };
    document.set_object(tree, pages);
    let catalog = document.add_object(dictionary! { "Type" => "Catalog", "Pages" => tree });
    document.trailer.set("Root", catalog);
    let id = Object::string_literal("0123456789abcdef");
    document.trailer.set("ID", vec![id.clone(), id]);
    document
}

fn saved(mut document: Document) -> Bytes {
    let mut data = Vec::new();
    document.save_to(&mut data).unwrap();
    data.into()
}

const ROOM: &[u8] = b"BT /F 9 Tf [(Ro) 20 (om) -300.5 (12)] TJ 0 -12 Td (is free.) Tj ET";

pub(super) fn small_pdf() -> Bytes {
    saved(document(&[ROOM]))
}

#[tokio::test(start_paused = true)]
async fn text_and_code_are_read_whatever_their_label() {
    let utf16: Vec<u8> = "\u{feff}ก,b"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let platform = Platform::default();
    let files = [
        (MediaKind::File, "message.txt", "text/plain", &b"hello"[..]),
        (MediaKind::File, "a.py", "application/octet-stream", b"pass"),
        (MediaKind::Video, "a.ts", "video/mp2t", b"let a"),
        (MediaKind::File, "a.csv", "application/vnd.ms-excel", &utf16),
    ];
    let files = files.map(|(kind, name, media_type, data)| {
        let file = platform.upload(kind, name, data.to_vec());
        file.with_media_type(media_type).with_author("Quentin")
    });
    let seen = platform.send(MediaLayer::default(), files).await;
    let texts: Vec<_> = seen.files.iter().map(|it| it.text().unwrap()).collect();
    assert_eq!(texts, ["hello", "pass", "let a", "ก,b"]);
    assert!(seen.files.iter().all(|it| it.author() == Some("Quentin")));
    assert!(seen.notes.is_empty() && seen.text.is_empty(), "{seen:?}");
}

#[tokio::test(start_paused = true)]
async fn a_binary_or_malformed_file_gets_a_line() {
    for data in [&b"\x7fELF\0\0"[..], b"caf\xe9 au lait"] {
        let seen = send_file(MediaLayer::default(), "a", data).await;
        seen.assert_refused(&notices().not_text);
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_fetched_in_vain() {
    let platform = Platform::default();
    let files = [
        (platform.upload(MediaKind::File, "a.txt", "")).with_stated_size(32_000_001),
        platform.upload(MediaKind::File, "a.ZIP", ""),
        platform.upload(MediaKind::Video, "a", ""),
    ];
    let seen = platform.send(MediaLayer::default(), files).await;
    let note = "I could not open a file (too large); a file (not a kind that can be read here); \
        a video (not a kind that can be read here).";
    assert_eq!(seen.notes, [note]);
    assert!(platform.fetched().is_empty());
}

#[tokio::test(start_paused = true)]
async fn files_past_the_count_or_larger_than_stated_are_told_of() {
    let platform = Platform::default();
    let upload = |number: u8| platform.upload(MediaKind::File, &number.to_string(), "a");
    let mut files: Vec<_> = (0..11).map(upload).collect();
    files[0] = (platform.upload(MediaKind::File, "b", "eleven long")).with_stated_size(1);
    let seen = platform
        .send(media(|it| it.max_file_bytes = 10), files)
        .await;
    let note = "I could not open a file (too large); a file (past the limit of 10 at a time).";
    assert_eq!(seen.notes, [note]);
    assert_eq!(seen.files.iter().filter_map(Attachment::text).count(), 9);
}

#[tokio::test(start_paused = true)]
async fn text_past_the_limit_of_a_message_is_cut_between_characters_and_not_in_silence() {
    let platform = Platform::default();
    let files = [("a", "12345"), ("b", "กขค")];
    let files = files.map(|(name, text)| platform.upload(MediaKind::File, name, text));
    let seen = platform
        .send(media(|it| it.max_text_bytes = 10), files)
        .await;
    assert_eq!(seen.files[1].text(), Some("ก"));
    assert_eq!(seen.notes, [notices().partly_read]);
    let line = "[Not shown to you: the rest of a file (too long), attachment 2 of 2]";
    assert_eq!(seen.text, line);

    let twice = vec![platform.upload(MediaKind::File, "c", "123456"); 2];
    let seen = (platform.send(media(|it| it.max_text_bytes = 10), twice)).await;
    assert_eq!(seen.files[1].text(), Some("1234"));
}

#[tokio::test(start_paused = true)]
async fn behind_a_buffer_the_reader_is_named() {
    let (platform, media) = (Platform::default(), MediaLayer::default());
    let echo = service_fn(async |message: Inbound| {
        Ok::<_, Error>(Reply::text(message.attachments()[0].text().unwrap()))
    });
    let below = BufferLayer::new(1).layer(media.layer(echo));
    let service = platform.layer().with_reader(media.reader()).layer(below);
    let message = direct("").with_attachment(platform.upload(MediaKind::File, "a", "words"));
    let reply = service.oneshot(message).await.unwrap();
    assert_eq!(reply.into_text().await.unwrap(), "words");
}

#[tokio::test(start_paused = true)]
async fn a_pdf_keeps_its_bytes_and_gets_its_text() {
    let pdf = saved(document(&[ROOM, b"/Fm Do"]));
    let seen = send_file(MediaLayer::default(), "no extension", pdf.clone()).await;
    let file = &seen.files[0];
    assert_eq!(file.text(), Some("Room 12\nis free.\n\nTotal: 12"));
    assert_eq!(file.media_type(), Some("application/pdf"));
    assert_eq!((seen.data(), file.pages()), (Some(&pdf), Some(2)));
    assert!(seen.notes.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_scan_is_left_to_a_model_that_takes_pdfs() {
    let pdf = saved(document(&[b"0 0 9 9 re f"]));
    let seen = send_file(MediaLayer::default(), "a.pdf", pdf.clone()).await;
    assert_eq!((seen.data(), seen.files[0].text()), (Some(&pdf), None));
}

#[tokio::test(start_paused = true)]
async fn an_encrypted_pdf_is_read_only_if_it_needs_no_password_and_never_goes_as_a_file() {
    let encrypted = |user_password| {
        let mut document = document(&[ROOM]);
        let state = EncryptionState::try_from(EncryptionVersion::V2 {
            document: &document,
            owner_password: "owner",
            user_password,
            key_length: 128,
            permissions: Permissions::all(),
        });
        document.encrypt(&state.unwrap()).unwrap();
        send_file(MediaLayer::default(), "a.pdf", saved(document))
    };
    (encrypted("secret").await).assert_refused(&notices().encrypted);
    let seen = encrypted("").await;
    assert_eq!(seen.files[0].text(), Some("Room 12\nis free."));
    assert_eq!(seen.data(), None);
}

#[tokio::test(start_paused = true)]
async fn a_pdf_past_the_pages_or_the_text_is_read_in_part() {
    let pdf = saved(document(&[ROOM; 3]));
    for layer in [
        media(|it| it.max_pages = 1),
        media(|it| it.max_text_bytes = 16),
    ] {
        let seen = send_file(layer, "a.pdf", pdf.clone()).await;
        assert_eq!(seen.files[0].text(), Some("Room 12\nis free."));
        assert_eq!(seen.data(), None);
        assert_eq!(seen.notes, [notices().partly_read]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pdf_does_not_inflate_without_bound() {
    let pdf = saved(document(&[&vec![b' '; 17 << 20], ROOM]));
    assert!(pdf.len() < 100_000);
    let seen = send_file(MediaLayer::default(), "a.pdf", pdf).await;
    assert_eq!(seen.files[0].text(), Some("Room 12\nis free."));
    assert_eq!(seen.notes, [notices().partly_read]);

    // Each is within the limit of one stream. lopdf would not write them under their real type.
    let mut many = document(&[ROOM]);
    let header = dictionary! { "Type" => "ObjXyz", "N" => 0, "First" => 0 };
    let mut stream = Stream::new(header, vec![b' '; 6 << 20]);
    stream.compress().unwrap();
    for _ in 0..3 {
        many.add_object(stream.clone());
    }
    let mut many = saved(many).to_vec();
    while let Some(at) = many.windows(6).position(|it| it == b"ObjXyz") {
        many[at..at + 6].copy_from_slice(b"ObjStm");
    }
    let seen = send_file(MediaLayer::default(), "a.pdf", many).await;
    seen.assert_refused(&notices().too_large);
}

#[tokio::test(start_paused = true)]
async fn a_damaged_pdf_is_read_or_told_of_and_never_fails_the_turn() {
    let seen = send_file(MediaLayer::default(), "a.pdf", "%PDF-1.7 and no more").await;
    seen.assert_refused(&notices().broken);
    let (pdf, mut random) = (small_pdf(), fastrand::Rng::with_seed(1));
    for _ in 0..200 {
        let mut damaged = pdf.to_vec();
        for _ in 0..4 {
            damaged[random.usize(..pdf.len())] = random.u8(..);
        }
        let seen = send_file(MediaLayer::default(), "a.pdf", damaged).await;
        assert!(seen.data().is_some() || seen.notes.len() == 1, "{seen:?}");
    }
}
