//! Voice notes and files, through the built program.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{Answer, FakeTelegram, Model, PNG, Program, Server, says, update};

const NO_DEBOUNCE: &str = "inbound.debounce_ms = 0\n";

/// Every file on it has this content.
async fn telegram_with(file: Vec<u8>) -> FakeTelegram {
    FakeTelegram::scripted(move |request| match &request.path {
        path if path.ends_with("/getFile") => {
            let file = json!({ "ok": true, "result": { "file_path": "content" } });
            Some(Answer::json(200, file))
        }
        path if path.ends_with("/content") => Some(Answer::new(file.clone())),
        _ => None,
    })
    .await
}

fn with_file(field: &str, file: Value) -> Value {
    let mut update = update(1, 7, 7, "");
    let message = update["message"].as_object_mut().unwrap();
    message.remove("text");
    message.insert(field.into(), file);
    update
}

fn voice_note() -> Value {
    let voice = json!({ "file_id": "v", "duration": 3, "mime_type": "audio/ogg" });
    with_file("voice", voice)
}

fn transcriber_at(url: &str) -> String {
    format!(
        "media.transcribe = 'ears/whisper-1'\n\
         providers.ears = {{ api = 'openai', base_url = '{url}/v1' }}\n"
    )
}

#[tokio::test]
#[ignore = "needs a whisper.cpp server; set TOWER_REPLY_WHISPER_URL"]
async fn real_speech_reaches_the_model_as_words() {
    let url = std::env::var("TOWER_REPLY_WHISPER_URL").expect("set TOWER_REPLY_WHISPER_URL");
    // "What is the capital of France?", in Opus as Telegram has it.
    let clip = include_bytes!("../models/captures/france.oga");
    let (model, telegram) = (
        Model::saying("Paris").await,
        telegram_with(clip.into()).await,
    );
    let program = Program::new();
    let config = transcriber_at(&url) + NO_DEBOUNCE + &model.config() + &telegram.config();
    let gateway = program.serve(&config).await;

    gateway.telegram(&voice_note()).await;
    // On one busy core the transcript can take longer than the usual patience.
    let began = Instant::now();
    while model.calls().is_empty() && began.elapsed() < Duration::from_secs(300) {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    assert_eq!(telegram.wait_for_texts(1).await[0], "Paris");
    let asked = Model::messages(&model.calls()[0]).remove(0);
    assert!(
        asked.to_lowercase().contains("capital of france"),
        "{asked}"
    );
}

#[tokio::test]
async fn a_voice_note_outlasts_a_503_and_a_crash_repeats_neither_its_download_nor_its_transcript() {
    let mut transcriptions = 0;
    let ears = Server::start(move |_| {
        transcriptions += 1;
        match transcriptions {
            1 => Answer::json(503, json!({ "error": { "message": "busy" } })),
            _ => Answer::json(200, json!({ "text": "Is room 12 free?" })),
        }
    });
    let mut wait = Duration::from_secs(3_600);
    let model = Model::start(move |_| says("It is.").after(std::mem::take(&mut wait))).await;
    let (ears, telegram) = (ears.await, telegram_with(b"OggS sound".into()).await);
    let program = Program::new();
    let config = transcriber_at(&ears.url) + NO_DEBOUNCE + &model.config() + &telegram.config();
    let mut gateway = program.serve(&config).await;
    gateway.telegram(&voice_note()).await;
    model.0.wait_for("/chat/completions", 1).await;
    gateway.signal("KILL").await;
    gateway.exit_code().await;

    let _gateway = program.serve(&config).await;
    let asked = model.0.wait_for("/chat/completions", 2).await[1].json();
    assert!(Model::messages(&asked)[0].contains("Is room 12 free?"));
    assert_eq!(ears.requests("/v1/audio/transcriptions").len(), 2);
    assert_eq!(telegram.0.requests("/content").len(), 1);
}

#[tokio::test]
async fn by_default_code_is_read_a_voice_note_is_declined_and_no_path_is_opened() {
    let (model, telegram) = (
        Model::saying("ok").await,
        telegram_with(b"print(12)".into()).await,
    );
    let program = Program::new().with_file("secret.txt", "the safe's code");
    let config = format!("{NO_DEBOUNCE}{}{}", model.config(), telegram.config());
    let mut gateway = program.serve(&config).await;
    let mut code = with_file("document", json!({ "file_id": "d", "file_name": "a.py" }));
    (code["update_id"], code["message"]["message_id"]) = (2.into(), 2.into());
    let updates = [code, update(3, 1, 1, "/attach secret.txt"), voice_note()];
    for (count, update) in updates.iter().enumerate() {
        gateway.telegram(update).await;
        telegram.wait_for_texts(count + 1).await;
    }
    gateway.stop().await;

    let asked = Value::from(model.calls()).to_string();
    assert!(asked.contains("print(12)") && !asked.contains("the safe"));
    assert!(telegram.texts()[2].starts_with("I cannot listen"));
    assert_eq!(telegram.0.requests("/content").len(), 1);
}

#[tokio::test]
async fn a_script_attaches_by_a_flag_and_its_input_cannot() {
    let model = Model::saying("ok").await;
    let program = Program::with_config(&model.config())
        .with_file("notes.txt", "room 12")
        .with_file("photo", PNG)
        .with_file("secret.txt", "the safe's code");
    let flags = ["--attach", "notes.txt", "--attach", "photo"];
    let ended = program.run(&flags, "Look\n/attach secret.txt\n").await;
    assert_eq!(ended.code, Some(0), "{ended:?}");
    let asked = Value::from(model.calls()).to_string();
    assert!(asked.contains("room 12") && asked.contains("data:image/png"));
    assert!(!asked.contains("the safe"));

    let ended = Program::new().with_file("a.txt", "alone");
    let ended = ended.run(&["chat", "--attach", "a.txt"], "").await;
    assert!(ended.stdout.contains("alone"), "{ended:?}");
    let ended = program.run(&["--attach", "missing.txt"], "").await;
    assert!(ended.code == Some(1) && ended.stderr.contains("cannot attach missing.txt"));
}

#[tokio::test]
async fn a_mistake_in_the_section_names_its_key() {
    for key in [
        "max_decoders = 0",
        "max_page = 1",
        "transcribe = 'nobody/m'",
    ] {
        let program = Program::with_config(&format!("media.{key}"));
        let ended = program.run(&["check"], "").await;
        let name = format!("media.{}", key.split(' ').next().unwrap());
        assert!(
            ended.code == Some(2) && ended.stderr.contains(&name),
            "{ended:?}"
        );
    }
}

#[tokio::test]
async fn no_filter_shows_a_part_of_a_pdf_in_the_log() {
    use lopdf::{Document, Object, Stream, dictionary};

    // lopdf logs the whole of a font whose encoding it cannot read.
    let font = dictionary! { "Type" => "Font", "BaseFont" => "Canary", "Encoding" => 1 };
    let mut pdf = Document::with_version("1.5");
    let content = b"BT /F 9 Tf (Room 12) Tj ET".to_vec();
    let (tree, content) = (pdf.new_object_id(), Stream::new(dictionary! {}, content));
    let page = dictionary! {
        "Type" => "Page", "Parent" => tree, "Contents" => pdf.add_object(content),
        "Resources" => dictionary! { "Font" => dictionary! { "F" => font } },
    };
    let kids = vec![Object::from(pdf.add_object(page))];
    pdf.set_object(
        tree,
        dictionary! { "Type" => "Pages", "Count" => 1, "Kids" => kids },
    );
    let catalog = pdf.add_object(dictionary! { "Type" => "Catalog", "Pages" => tree });
    pdf.trailer.set("Root", catalog);
    let mut data = Vec::new();
    pdf.save_to(&mut data).unwrap();

    for filter in ["warn", "trace", "lopdf::object=trace"] {
        let program = Program::new()
            .with_file("a.pdf", &data)
            .with_env("RUST_LOG", filter);
        let ended = program.run(&["chat", "--attach", "a.pdf"], "").await;
        assert!(ended.stdout.contains("Room 12"), "{ended:?}");
        assert!(
            !ended.stderr.contains("Canary") && !ended.stderr.contains("lopdf"),
            "{ended:?}"
        );
    }
}
