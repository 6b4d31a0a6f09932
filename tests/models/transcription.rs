//! Speech to text, against scripted responses and a real server.
#![cfg(all(feature = "client", feature = "transcription"))]

use serde_json::json;
use tower::ServiceBuilder;
use tower_reply::{
    ConcurrencyLimitLayer, PerRequestRetryLayer, Prompt,
    failover::{FailoverLayer, Profile, ProfileState},
    llm::{ModelSettings, Prices, Transcription},
    message::{
        Attachment, Credential, ErrorClass, Event, MediaKind, MediaSource, Message, Part, Role,
    },
    transport::Client,
};

use crate::support::{
    ask, class, events, hours,
    http::{BASE_URL, Canned, Server},
    refusal, shown,
};

const KEY: &str = "sk-live-4f9a8b7c6d5e4f3a2b1c";

fn recording(data: &[u8]) -> Attachment {
    Attachment::new(MediaKind::Audio, MediaSource::Bytes(data.to_vec().into()))
}

fn prompt(recording: Attachment) -> Prompt {
    Prompt::new([Message::new(Role::User, [Part::File(recording)])])
}

fn voice() -> Prompt {
    prompt(recording(b"OggS voice").with_name("private.oga"))
}

fn transcriber(server: &Server) -> Transcription {
    let service = Transcription::new(server.router.clone()).with_base_url(BASE_URL);
    service.unwrap().with_credential(Credential::api_key(KEY))
}

fn hears(text: &str) -> Canned {
    Canned::new(200, json!({ "text": text }))
}

#[tokio::test]
async fn the_request_is_a_form_and_the_reply_has_the_transcript_and_its_usage() {
    let usage = json!({ "type": "tokens", "input_tokens": 14, "output_tokens": 3 });
    let server = Server::always(Canned::new(
        200,
        json!({ "text": " Hello.\n", "usage": usage }),
    ));
    let settings = ModelSettings::new()
        .with_body_field("include", json!(["logprobs"]))
        .with_body_field("language", "th")
        .with_prices(Prices::new(1e6, 2e6));
    let (events, error) = events(&transcriber(&server).with_settings(settings), voice()).await;
    let [
        Event::Model(_),
        Event::Text(text),
        Event::Usage(usage),
        Event::Finish(_),
    ] = &events[..]
    else {
        panic!("{events:?} {error:?}")
    };
    assert_eq!((&**text, usage.cost), ("Hello.", Some(20.0)));

    let request = server.last();
    assert_eq!(request.url, format!("{BASE_URL}/audio/transcriptions"));
    assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
    let content_type = request.headers["content-type"].to_str().unwrap();
    let boundary = content_type.strip_prefix("multipart/form-data; boundary=");
    let body = request.body.replace(boundary.unwrap(), "B");
    for part in [
        "name=\"model\"\r\n\r\ngpt-transcribe\r\n--B\r\n",
        "name=\"language\"\r\n\r\nth\r\n--B\r\n",
        "name=\"include[]\"\r\n\r\nlogprobs\r\n--B\r\n",
        "name=\"file\"; filename=\"recording.ogg\"\r\nContent-Type: audio/ogg\r\n\r\nOggS voice\r\n--B--\r\n",
    ] {
        assert!(body.contains(part), "{body}");
    }
}

#[tokio::test]
async fn the_base_url_of_a_chat_api_leads_to_the_same_path() {
    let server = Server::always(hears("ok"));
    for path in [
        "/",
        "/responses",
        "/chat/completions",
        "/audio/transcriptions",
    ] {
        let service = transcriber(&server).with_base_url(&format!("{BASE_URL}{path}"));
        ask(&service.unwrap(), voice()).await.unwrap();
        assert_eq!(
            server.last().url,
            format!("{BASE_URL}/audio/transcriptions")
        );
    }
}

#[tokio::test]
async fn the_extension_comes_from_the_bytes_then_the_type_then_the_name() {
    let server = Server::always(hears("ok"));
    let mislabelled = |data: &[u8]| {
        recording(data)
            .with_media_type("audio/flac")
            .with_name("a.wav")
    };
    let unknown = || recording(b"?");
    for (file, extension) in [
        (mislabelled(include_bytes!("captures/france.oga")), "ogg"),
        (mislabelled(b"\0\0\0\x1cftypM4A "), "m4a"),
        (mislabelled(b"\0\0\0\x1cftypisom"), "mp4"),
        (mislabelled(b"\0\0\0\x18ftyp3gp4"), "mp4"),
        (mislabelled(b"#!AMR\n"), "amr"),
        (mislabelled(b"\x1a\x45\xdf\xa3"), "webm"),
        (mislabelled(b"ID3\x04"), "mp3"),
        (mislabelled(b"\xff\xfb\x90"), "mp3"),
        (mislabelled(b"\xff\xf1\x5c"), "aac"),
        (mislabelled(b"RIFF\0\0\0\0WAVE"), "wav"),
        (recording(b"fLaC"), "flac"),
        (mislabelled(b""), "flac"),
        (unknown().with_media_type("audio/ogg; codecs=opus"), "ogg"),
        (unknown().with_media_type("audio/x-m4a"), "m4a"),
        (unknown().with_media_type("a/b").with_name("A.OGA"), "ogg"),
        (unknown().with_name("a.\"\r\n"), "bin"),
    ] {
        ask(&transcriber(&server), prompt(file)).await.unwrap();
        let name = format!("filename=\"recording.{extension}\"");
        assert!(server.last().body.contains(&name), "{extension}");
    }
}

#[tokio::test]
async fn a_prompt_that_cannot_be_transcribed_costs_no_request() {
    let server = Server::always(hears("ok"));
    let two = [(); 2].map(|()| Part::File(recording(b"OggS")));
    for prompt in [
        Prompt::user("hi"),
        Prompt::new([Message::new(Role::User, two)]),
        prompt(recording(b"").with_source(MediaSource::Platform("id".into()))),
        prompt(recording(&vec![0; (25 << 20) + 1])),
    ] {
        let error = refusal(&transcriber(&server), prompt).await;
        assert_eq!(class(&error), ErrorClass::Format);
    }
    assert!(server.received().is_empty());
}

#[tokio::test(start_paused = true)]
async fn failures_have_the_classes_of_any_model_and_show_no_key() {
    let says =
        |status, message: &str| Canned::new(status, json!({ "error": { "message": message } }));
    for (response, expected) in [
        (
            says(401, &format!("Incorrect API key: {KEY}")),
            ErrorClass::Auth,
        ),
        (says(429, "Slow down"), ErrorClass::RateLimit),
        (says(400, "Invalid file format."), ErrorClass::Format),
        (says(503, "Busy"), ErrorClass::Overloaded),
        (
            Canned::new(200, json!({ "error": "FFmpeg conversion failed." })),
            ErrorClass::Format,
        ),
        (
            Canned::new(200, json!({ "words": "private" })),
            ErrorClass::Unknown,
        ),
        (Canned::new(200, "private words"), ErrorClass::Unknown),
        (hears(&"private ".repeat(2 << 20)), ErrorClass::Unknown),
        (Canned::new(200, "").pause(hours(1)), ErrorClass::Timeout),
    ] {
        let error = refusal(&transcriber(&Server::always(response)), voice()).await;
        let shown = shown(&error);
        assert_eq!(class(&error), expected, "{shown}");
        assert!(
            !shown.contains(KEY) && !shown.contains("private"),
            "{shown}"
        );
    }
}

#[tokio::test]
async fn a_streamed_transcript_is_read_once() {
    let server = Server::always(Canned::stream([
        json!({ "type": "transcript.text.delta", "delta": "Hello" }),
        json!({ "type": "transcript.text.done", "text": "Hello" }),
    ]));
    assert_eq!(ask(&transcriber(&server), voice()).await.unwrap(), "Hello");
}

#[tokio::test(start_paused = true)]
async fn failover_moves_past_a_bad_key_and_takes_silence_for_an_answer() {
    for (heard, transcript) in [("", ""), (" [BLANK_AUDIO]\n", ""), ("<think>", "<think>")] {
        let server =
            Server::new(
                move |request| match request.headers["authorization"] == "Bearer bad" {
                    true => Canned::new(401, "{}"),
                    false => hears(heard),
                },
            );
        let failover =
            FailoverLayer::new([Profile::api_key("a", "bad"), Profile::api_key("b", "good")]);
        let service = ServiceBuilder::new()
            .layer(failover.clone())
            .layer(PerRequestRetryLayer::llm())
            .layer(ConcurrencyLimitLayer::new(1))
            .service(transcriber(&server));
        for _ in 0..2 {
            assert_eq!(ask(&service, voice()).await.unwrap(), transcript);
        }
        let states: Vec<_> = failover
            .handle()
            .snapshot()
            .iter()
            .map(|it| it.state)
            .collect();
        assert_eq!(states, [ProfileState::Cooling, ProfileState::Ready]);
        assert_eq!(server.received().len(), 3);
    }
}

#[tokio::test]
#[ignore = "needs a whisper.cpp server; set TOWER_REPLY_WHISPER_URL"]
async fn real_speech_silence_and_noise() {
    let url = std::env::var("TOWER_REPLY_WHISPER_URL").expect("set TOWER_REPLY_WHISPER_URL");
    let service = Transcription::new(Client::new().unwrap());
    let service = service.with_base_url(&format!("{url}/v1")).unwrap();
    let of = |data: &[u8]| prompt(recording(data));

    let words = ask(&service, of(include_bytes!("captures/france.oga"))).await;
    assert_eq!(words.unwrap(), "What is the capital of France?");
    let silence = ask(&service, of(include_bytes!("captures/silence.ogg"))).await;
    assert_eq!(silence.unwrap(), "");
    let error = refusal(&service, of(b"OggS and nothing more")).await;
    assert_eq!(class(&error), ErrorClass::Format);
}
