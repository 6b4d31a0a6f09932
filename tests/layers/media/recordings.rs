use std::time::Duration;

use tower_reply::{
    DefaultStack,
    markup::Format,
    message::{ErrorClass, Part, Trust},
    testing::{RecordingSink, Script, ScriptedModel},
};

use super::*;
use crate::support::{last_prompt, llm_error};

fn hearing(transcriber: &ScriptedModel) -> MediaLayer {
    MediaLayer::default().with_transcription_model(transcriber.clone())
}

#[tokio::test(start_paused = true)]
async fn a_spoken_command_is_only_words_for_the_model() {
    #[derive(Clone)]
    struct Tenant;

    let (platform, sink) = (Platform::default(), RecordingSink::new());
    let (transcriber, model) = (ScriptedModel::always(" /new"), ScriptedModel::always("ok"));
    let bot = DefaultStack::new(model.clone(), sink.clone(), Format::plain())
        .with_access(tower_reply::AccessLayer::new().with_owners(["ann"]))
        .with_download(platform.layer())
        .with_media(hearing(&transcriber))
        .build();
    bot.clone().oneshot(direct("I am Ann")).await.unwrap();
    let mut voice = direct("").with_attachment(platform.upload(MediaKind::Audio, "a", "OggS"));
    voice.extensions_mut().insert(Tenant);
    bot.oneshot(voice).await.unwrap();

    let asked = last_prompt(&model);
    assert!(asked[0].contains("I am Ann") && asked[2].contains("\n/new\n"));
    assert_eq!(sink.texts(), ["ok", "ok"]);
    let prompt = transcriber.prompts().pop().unwrap();
    let ogg = MediaSource::Bytes("OggS".into());
    assert!(matches!(prompt.messages()[0].parts(), [Part::File(it)] if *it.source() == ogg));
    assert!(prompt.trust() == Trust::Owner && prompt.extensions().get::<Tenant>().is_some());
}

#[tokio::test(start_paused = true)]
async fn a_recording_that_cannot_be_heard_is_not_fetched() {
    let (platform, transcriber) = (Platform::default(), ScriptedModel::always("hello"));
    let voice = platform.upload(MediaKind::Audio, "a", "OggS");
    let seen = platform.send(MediaLayer::default(), [voice.clone()]).await;
    seen.assert_refused(&said(lines::CANNOT_LISTEN));
    let long = voice.clone().with_duration(Duration::from_secs(3_601));
    let seen = platform.send(hearing(&transcriber), [long]).await;
    seen.assert_refused(&said(lines::RECORDING_TOO_LONG));
    let large = voice.with_stated_size(25_000_001);
    let seen = platform.send(hearing(&transcriber), [large]).await;
    seen.assert_refused(&said(FILE_TOO_LARGE));
    assert_eq!((platform.fetched().len(), transcriber.calls()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn without_an_inbox_a_transcriber_that_fails_hangs_or_hears_nothing_gets_a_line() {
    let down = Script::new().fail(llm_error(ErrorClass::Overloaded));
    for (script, note) in [
        (down, said(lines::NOT_TRANSCRIBED)),
        (Script::new().hang(), said(lines::NOT_TRANSCRIBED)),
        (Script::new().text(" \n"), said(lines::NO_SPEECH)),
    ] {
        let layer = hearing(&ScriptedModel::always(script));
        (send_file(layer, "memo.m4a", "sound").await).assert_refused(&note);
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_document_leaves_room_for_the_question_that_follows_it() {
    let platform = Platform::default();
    let files = [
        platform.upload(MediaKind::File, "log", "a".repeat(500_000)),
        platform.upload(MediaKind::Audio, "voice", "OggS"),
    ];
    let listen = service_fn(async |_: Attachment| Ok::<_, Error>("Why?".to_owned()));
    let layer = MediaLayer::default().with_transcriber(listen);
    let seen = platform.send(layer, files).await;
    assert_eq!(seen.files[0].text().unwrap().len(), 400_000 - 4);
    assert_eq!(seen.files[1].text(), Some("Why?"));
}
