use lopdf::{
    Document, EncryptionState, EncryptionVersion, Object, Permissions, Stream, content::Content,
    dictionary,
};
use tower::buffer::BufferLayer;

use super::*;

// A file is decoded on another thread, whose allocations a test cannot count.
#[path = "../../../src/layer/media/pdf/cost.rs"]
mod cost;

/// Each page has one of these contents, and can draw the form `Fm` and the image `Im`. The font `F`
/// has no widths, `W` and `C` have, and `X` cannot be decoded.
fn document(pages: &[&[u8]]) -> Document {
    let mut document = Document::with_version("1.5");
    let font = dictionary! { "Type" => "Font", "Subtype" => "Type1", "BaseFont" => "Courier" };
    let form = b"BT /F 9 Tf (Total: 12) Tj ET".to_vec();
    let form = document.add_object(Stream::new(dictionary! { "Subtype" => "Form" }, form));
    let image = document.add_object(Stream::new(dictionary! { "Subtype" => "Image" }, vec![0]));
    let with_widths = dictionary! {
        "Type" => "Font", "Subtype" => "Type1", "FirstChar" => 32,
        "Widths" => vec![Object::from(600); 95],
    };
    let widths: Vec<Object> = vec![
        1.into(),
        vec![Object::from(940)].into(),
        2.into(),
        3.into(),
        220.into(),
    ];
    let unmapped = dictionary! {
        "Type" => "Font", "Subtype" => "Type0", "Encoding" => "Identity-H",
        "DescendantFonts" => vec![Object::from(dictionary! { "W" => widths })],
    };
    let map = "/CIDInit /ProcSet findresource begin\n12 dict begin\nbegincmap\n\
        /CMapName /Adobe-Identity-UCS def\n/CMapType 2 def\n\
        1 begincodespacerange\n<0000> <FFFF>\nendcodespacerange\n\
        3 beginbfchar\n<0001> <0057>\n<0002> <0069>\n<0003> <006C>\nendbfchar\n\
        endcmap\nCMapName currentdict /CMap defineresource pop\nend\nend\n";
    let mut mapped = unmapped.clone();
    mapped.set(
        "ToUnicode",
        document.add_object(Stream::new(dictionary! {}, map.into())),
    );
    let resources = dictionary! {
        "Font" => dictionary! { "F" => font, "W" => with_widths, "C" => mapped, "X" => unmapped },
        "XObject" => dictionary! { "Fm" => form, "Im" => image },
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
async fn a_binary_file_is_refused_and_a_malformed_one_is_read_with_a_line() {
    let seen = send_file(MediaLayer::default(), "a", &b"\x7fELF\0\0"[..]).await;
    seen.assert_refused(&said(lines::FILE_NOT_TEXT));
    for (data, text) in [
        (&b"tea,\xa35"[..], "tea,\u{fffd}5"),
        (b"ok \xe0\xb8", "ok \u{fffd}"),
    ] {
        let seen = send_file(MediaLayer::default(), "a.csv", data).await;
        assert_eq!(seen.files[0].text(), Some(text));
        assert_eq!(seen.notes, [said(lines::FILE_NOT_UTF8)]);
        assert!(seen.text.contains("not in UTF-8"));
    }
    let seen = send_file(media(|it| it.max_text_bytes = 5), "a", &b"\xa3123456"[..]).await;
    assert_eq!(
        seen.notes,
        [said(lines::PARTLY_READ), said(lines::FILE_NOT_UTF8)]
    );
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
    assert_eq!(seen.notes, [said(FILE_TOO_LARGE), said(FILE_KIND)]);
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
    assert_eq!(seen.notes, [said(FILE_TOO_LARGE), said(TOO_MANY_FILES)]);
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
    assert_eq!(seen.notes, [said(lines::PARTLY_READ)]);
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
    (encrypted("secret").await).assert_refused(&said(lines::PDF_ENCRYPTED));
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
        assert_eq!(seen.notes, [said(lines::PARTLY_READ)]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pdf_does_not_inflate_without_bound() {
    let pdf = saved(document(&[&vec![b' '; 17 << 20], ROOM]));
    assert!(pdf.len() < 100_000);
    let seen = send_file(MediaLayer::default(), "a.pdf", pdf).await;
    assert_eq!(seen.files[0].text(), Some("Room 12\nis free."));
    assert_eq!(seen.notes, [said(lines::PDF_PAGES_MISSING)]);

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
    seen.assert_refused(&said(FILE_TOO_LARGE));
}

#[tokio::test(start_paused = true)]
async fn a_damaged_pdf_is_left_to_a_model_that_takes_pdfs_and_never_fails_the_turn() {
    let seen = send_file(MediaLayer::default(), "a.pdf", "%PDF-1.7 and no more").await;
    assert!(seen.data().is_some() && seen.files[0].text().is_none());
    assert_eq!(seen.files[0].media_type(), Some("application/pdf"));
    let (pdf, mut random) = (small_pdf(), fastrand::Rng::with_seed(1));
    for _ in 0..200 {
        let mut damaged = pdf.to_vec();
        for _ in 0..4 {
            damaged[random.usize(..pdf.len())] = random.u8(..);
        }
        let seen = send_file(MediaLayer::default(), "a.pdf", damaged).await;
        assert!(
            seen.data().is_some() || !seen.notes.is_empty() || seen.files[0].text().is_some(),
            "{seen:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_pdf_may_start_after_a_byte_order_mark_or_a_blank_line() {
    for start in ["\u{feff}", "\r\n", "\u{feff}\n"] {
        let data = [start.as_bytes(), &small_pdf()[..]].concat();
        let seen = send_file(MediaLayer::default(), "a.pdf", data).await;
        assert_eq!(seen.files[0].text(), Some("Room 12\nis free."));
        assert_eq!(seen.data(), Some(&small_pdf()));
    }
    let seen = send_file(MediaLayer::default(), "a", "It starts with %PDF-1.7").await;
    assert_eq!(seen.files[0].text(), Some("It starts with %PDF-1.7"));
}

#[tokio::test(start_paused = true)]
async fn a_pdf_with_mostly_unreadable_pages_has_no_text_and_one_with_some_says_so() {
    let scan = &b"/Im Do BT /F 9 Tf (Scanned with CamScanner) Tj ET"[..];
    let undecodable = &b"BT /X 9 Tf <004100420043> Tj /F 9 Tf (7) Tj ET"[..];
    for page in [scan, undecodable] {
        for pages in [&[page][..], &[ROOM, page, page]] {
            let seen = send_file(MediaLayer::default(), "a", saved(document(pages))).await;
            assert!(seen.data().is_some() && seen.files[0].text().is_none());
        }
        let pdf = saved(document(&[ROOM, ROOM, page]));
        let seen = send_file(MediaLayer::default(), "a", pdf).await;
        assert!(seen.data().is_some() && seen.files[0].text().is_some());
        assert_eq!(seen.notes, [said(lines::PDF_PAGES_MISSING)]);
        assert!(seen.text.contains("some pages"));
    }
    // A page keeps its text beside a logo, a lost symbol or a lost word. Only the word is told of.
    let words = "BT /F 9 Tf (The room is free from Monday until the end of the month) Tj";
    for (rest, notes) in [
        ("ET /Im Do", 0),
        ("/X 9 Tf <0041> Tj ET", 0),
        ("/X 9 Tf <00410042> Tj ET", 1),
    ] {
        let pdf = saved(document(&[format!("{words} {rest}").as_bytes()]));
        let seen = send_file(MediaLayer::default(), "a", pdf).await;
        assert!(seen.files[0].text().unwrap().starts_with("The room"));
        assert_eq!(seen.notes.len(), notes);
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_gap_on_the_page_is_a_space() {
    let mut cases = vec![
        (
            "/C 10 Tf <0001> Tj 9.4 0 Td <0002> Tj 2.2 0 Td <0003> Tj 5 0 Td <0002> Tj".to_owned(),
            "Wil i",
        ),
        ("/W 10 Tf (12) Tj ET BT 12 0 Td (34) Tj".to_owned(), "1234"),
        ("/W 10 Tf (10) Tj 12 4 Td /W 7 Tf (2) Tj".to_owned(), "10 2"),
    ];
    for (content, text) in [
        ("(12) Tj 100 0 Td (34) Tj", "12 34"),
        ("1 0 0 1 9 9 Tm (12) Tj 1 0 0 1 99 9 Tm (34) Tj", "12 34"),
        ("1 0 0 1 99 9 Tm (1) Tj 1 0 0 1 9 9 Tm (2) Tj", "1 2"),
        (
            "0 1 -1 0 9 9 Tm (1) Tj 6 0 Td (2) Tj 0 -12 Td (3) Tj",
            "12\n3",
        ),
        ("[(of)] TJ /W 10 Tf [(fice)] TJ", "office"),
        ("(1) Tj 6 0 Td (2) Tj 6 0 Td (3) Tj", "123"),
        ("30 Tc (12) Tj", "1 2"),
        ("(1) Tj ET 1 0 0 1 0 -20 cm BT (2) Tj", "1\n2"),
    ] {
        cases.extend(["F", "W"].map(|font| (format!("/{font} 10 Tf {content}"), text)));
    }
    for (content, text) in cases {
        let pdf = saved(document(&[format!("BT {content} ET").as_bytes()]));
        let seen = send_file(MediaLayer::default(), "a.pdf", pdf).await;
        assert_eq!(seen.files[0].text(), Some(text), "{content}");
    }
}

/// The page `ROOM`, as object 9, and then `more`. No table lists them.
fn written(page: &str, more: &str) -> String {
    let room = str::from_utf8(ROOM).unwrap();
    format!(
        "%PDF-1.5\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n\
        2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n\
        3 0 obj<</Type/Page/Contents 9 0 R/Resources<</Font<</F 4 0 R>>>>{page}>>endobj\n\
        4 0 obj<</Type/Font/Subtype/Type1>>endobj\n{}{more}trailer<</Root 1 0 R>>",
        stream(9, "", room)
    )
}

fn stream(number: u32, keys: &str, content: &str) -> String {
    let length = content.len();
    format!("{number} 0 obj<<{keys}/Length {length}>>stream\n{content}\nendstream endobj\n")
}

fn object_stream(number: u32, table: &str, objects: &str) -> String {
    let keys = format!("/Type/ObjStm/N 1/First {}", table.len());
    stream(number, &keys, &format!("{table}{objects}"))
}

/// Each of its entries splits a range that has a long array.
fn split_map(entries: usize) -> String {
    let array = "<0041> ".repeat(entries);
    let splits = (0..entries).map(|it| format!("<{:04X}> <0042>\n", 2 * it + 1));
    format!(
        "/CIDInit /ProcSet findresource begin\n12 dict begin\nbegincmap\n/CMapType 2 def\n\
        1 beginbfrange\n<0000> <{:04X}> [{array}]\nendbfrange\n1 beginbfchar\n{}endbfchar\n\
        endcmap\nCMapName currentdict /CMap defineresource pop\nend\nend\n",
        2 * entries,
        splits.collect::<String>()
    )
}

#[test]
fn lopdf_takes_no_more_memory_than_is_counted() {
    let values = "0 ,[],[0],[[[]]],<<>>,<</a/b>>,/,(),(a),<>,.1,+1,-1,null,true0,false,0 0 R";
    for value in values.split(',') {
        // A list has just doubled at these lengths.
        for count in [5, 1_025] {
            let source = format!("[{}] TJ", value.repeat(count));
            let parse = || {
                assert!(
                    Content::decode_iter(source.as_bytes())
                        .next()
                        .unwrap()
                        .is_ok()
                )
            };
            let taken = allocation_counter::measure(parse).bytes_max as usize;
            assert!(
                taken <= cost::of_objects(source.as_bytes()),
                "{value}: {taken}"
            );
        }
    }
    let map = split_map(300);
    let font = dictionary! {
        "Type" => "Font", "ToUnicode" => Stream::new(dictionary! {}, map.clone().into()),
    };
    let read = || drop(font.get_font_encoding_with_limit(&Document::new(), 1 << 20));
    let taken = allocation_counter::measure(read).bytes_max as usize;
    assert!(
        (1 << 20..cost::of_map(map.as_bytes())).contains(&taken),
        "{taken}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_pdf_that_would_take_too_much_memory_is_refused_before_it_is_parsed() {
    let mut files = Vec::new();
    for values in ["0 ".repeat(500_000), "[]".repeat(200_000)] {
        files.extend([
            written("/A 5 0 R", &format!("5 0 obj[{values}]endobj\n")),
            written(
                "/A 5 0 R",
                &object_stream(6, "5 0 ", &format!("[{values}]")),
            ),
            written("", &stream(9, "", &format!("[{values}] TJ"))),
            written("", "").replace("/Root", &format!("/A[{values}]/Root")),
        ]);
    }
    let font = "4 0 obj<</Type/Font/ToUnicode 5 0 R>>endobj\n";
    files.push(written("", &(stream(5, "", &split_map(3_000)) + font)));
    files.push(written("", &object_stream(6, &"5 0 ".repeat(800_000), "0")));
    for file in files {
        let seen = send_file(MediaLayer::default(), "a.pdf", file).await;
        seen.assert_refused(&said(FILE_TOO_LARGE));
    }
}

#[tokio::test(start_paused = true)]
async fn what_a_pdf_lists_many_times_or_no_page_draws_costs_nothing() {
    let large = format!("[{}]", "0 ".repeat(5_000));
    let table: String = (10..1_010).map(|it| format!("{it} 0 ")).collect();
    let all: String = (10..1_010).map(|it| format!("{it} 0 R ")).collect();
    let links = format!("5 0 obj[{}]endobj\n", "[]".repeat(200_000));
    for file in [
        written(&format!("/A[{all}]"), &object_stream(6, &table, &large)),
        written("/Annots 5 0 R", &links),
    ] {
        let seen = send_file(MediaLayer::default(), "a.pdf", file).await;
        assert_eq!(seen.files[0].text(), Some("Room 12\nis free."));
    }
}

#[tokio::test(start_paused = true)]
async fn a_page_with_a_large_drawing_keeps_its_text() {
    let drawing = "0 0 9 9 re f\n".repeat(20_000);
    let image = format!(
        "BI /W 200000 /H 1 /BPC 8 /CS /G ID {} EI",
        "[".repeat(200_000)
    );
    let words = "The room (and the hall) is free from Monday until the end of the month";
    let page = format!("{drawing}{image} % a (\nBT/F 9 Tf[({words})<2E>]TJ ET");
    let file = written("", &stream(9, "", &page));
    let seen = send_file(MediaLayer::default(), "a.pdf", file).await;
    assert_eq!(seen.files[0].text(), Some(&*format!("{words}.")));
}

#[tokio::test(start_paused = true)]
async fn the_last_update_of_a_pdf_counts_and_a_file_inside_it_does_not() {
    let new = stream(8, "", "BT /F 9 Tf (New) Tj ET");
    let page = "<</Type/Page/Contents 8 0 R/Resources<</Font<</F 4 0 R>>>>>>";
    let packed = new.clone() + &object_stream(6, "3 0 ", page);
    let inner = written("", "");
    let attached = format!(
        "5 0 obj<</Length 7 0 R>>stream\n{inner}\nendstream endobj 7 0 obj {} endobj\n",
        inner.len()
    );
    let replaced = new.replace("8 0 obj", "9 0 obj");
    for file in [
        written("", &replaced),
        written("", &replaced.replace("/Length 22", "/Length 3")),
        written("", &replaced).replace("trailer", ""),
        written("", &replaced) + "trailer<</Size 10>>",
        written("", &packed),
        written("", &(replaced + &attached)),
    ] {
        let seen = send_file(MediaLayer::default(), "a.pdf", file).await;
        assert_eq!(seen.files[0].text(), Some("New"));
    }
}

async fn text_of(file: String) -> Option<String> {
    let seen = send_file(MediaLayer::default(), "a.pdf", file).await;
    assert!(seen.notes.is_empty(), "{seen:?}");
    seen.files[0].text().map(str::to_owned)
}

/// The file was not parsed, and goes on as it is.
async fn assert_broken(file: String) {
    let seen = send_file(MediaLayer::default(), "a.pdf", file).await;
    assert!(seen.data().is_some(), "{seen:?}");
    assert_eq!((seen.files[0].text(), seen.files[0].pages()), (None, None));
}

const NEW: &str = "BT /F 9 Tf (New) Tj ET";

#[tokio::test(start_paused = true)]
async fn a_filter_whose_memory_has_no_bound_is_never_run() {
    for keys in [
        "/Filter/BrotliDecode",
        "/Filter[/AHx/Brotli#44ecode]",
        "/Filter/Fl/DecodeParms<</Predictor 2/Colors 33>>",
        "/Filter[/AHx/Fl]/DecodeParms[null<</Predictor 12/Columns 65537>>]",
        "/Filter/Fl/DecodeParms<</Predictor 2/BitsPerComponent 17>>",
    ] {
        assert_broken(written("", &stream(9, keys, NEW))).await;
        let image = stream(5, &format!("/Subtype/Image{keys}"), "0");
        assert!(text_of(written("/A 5 0 R", &image)).await.is_some());
    }
    let usual = "/DecodeParms<</Colors 32/Columns 65536/BitsPerComponent 16>>";
    let file = written("", &stream(9, usual, NEW));
    assert_eq!(text_of(file).await.unwrap(), "New");
}

#[tokio::test(start_paused = true)]
async fn a_stream_keeps_all_its_data_when_its_length_is_hard_to_find() {
    let indirect = |number: u32, data: &str| {
        format!("{number} 0 obj<</Length 7 0 R>>stream\n{data}\nendstream\nendobj\n")
    };
    let length = |data: &str| format!("7 0 obj {} endobj\n", data.len());
    let packed = |data: &str| object_stream(6, "7 0 ", &data.len().to_string());
    // A linearized or updated file has more than one end.
    let inner = written("", "").replace("1.5\n", "1.5\n%%EOF\n") + "\n%%EOF\n";
    let other = stream(8, "", &format!("\n{}", length("")));
    for more in [packed(&inner), length(&inner) + &other] {
        let more = stream(9, "", NEW) + &indirect(5, &inner) + &more;
        assert_eq!(text_of(written("", &more)).await.unwrap(), "New");
    }
    let (word, words) = (
        NEW.replace("New", "endobj"),
        NEW.replace("New", "endstream endobj"),
    );
    let file = written("", &(indirect(9, &word) + &packed(&word)));
    assert_eq!(text_of(file).await.unwrap(), "endobj");
    let file = written("", &(indirect(9, &words) + &length(&words) + &other));
    assert_eq!(text_of(file).await.unwrap(), "endstream endobj");
}

#[tokio::test(start_paused = true)]
async fn the_text_after_an_inline_image_is_read_or_told_of() {
    let drawing = "0 0 9 9 re f\n".repeat(20_000);
    let words = "BT /F 9 Tf (The room is free from Monday until the end of the month) Tj ET";
    let file = |end: &str| {
        let page = format!("{drawing}{words} q BI /W 1 /H 1 /BPC 8 /CS /G ID x{end} {NEW}");
        written("", &stream(9, "", &page))
    };
    assert!(text_of(file("EI\nQ")).await.unwrap().ends_with("New"));
    let seen = send_file(MediaLayer::default(), "a.pdf", file("")).await;
    assert_eq!(seen.notes, [said(lines::PDF_PAGES_MISSING)]);
}

#[tokio::test(start_paused = true)]
async fn a_string_is_not_taken_for_the_header_of_an_object() {
    for title in [
        "Q1 2024 objectives",
        "\n1 2024 objectives",
        "see 4 0 obj",
        "see 4 0 obj too",
        "see\n4 0 obj",
    ] {
        let text = text_of(written(&format!("/T({title})"), "")).await;
        assert_eq!(text.as_deref(), Some("Room 12\nis free."), "{title}");
    }
    for line_end in [" ", "\r"] {
        let file = written("", "").replace("endobj\n", &format!("endobj{line_end}"));
        assert!(text_of(file.replacen('\n', line_end, 1)).await.is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn a_damaged_update_does_not_bring_back_the_old_text() {
    let update = object_stream(6, "3 0 ", "<</Type/Page>>");
    for damaged in [
        update.replace("/N", "/Filter/FlateDecode/N"),
        update.replace("/N", "/Filter/Unknown/N"),
        update.replace("/First", "/Firsx"),
        update.replace("/N 1", "/N ]"),
        update.replace("3 0 ", "x 0 "),
    ] {
        assert_broken(written("", &damaged)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_encrypted_pdf_without_its_trailer_is_not_taken_for_a_scan() {
    let cut = |more: &str| written("", more).replace("trailer<</Root 1 0 R>>", "");
    assert_broken(cut("5 0 obj<</Filter/Standard/V 2>>endobj\n")).await;
    let font = stream(5, "/Filter/Fl/Encoding/StandardEncoding", "");
    assert!(text_of(cut(&font)).await.is_some());
}
