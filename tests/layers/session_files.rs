//! Files in a question and in a history.

use tower::ServiceExt;
use tower_reply::{
    Prompt, SessionLayer,
    message::{Attachment, BoxBot, ErrorClass, MediaKind, MediaSource, Message, Part},
    session::{MemorySessions, SessionState, SessionStore},
    testing::{RecordingSink, Script, ScriptedModel},
};

use crate::support::*;

fn scan(name: &str, bytes: usize) -> Attachment {
    let mut data = format!("%PDF-{name}").into_bytes();
    data.resize(bytes, 0);
    Attachment::new(MediaKind::File, MediaSource::Bytes(data.into()))
        .with_media_type("application/pdf")
        .with_name(name)
        .with_pages(3)
}

fn pdf(name: &str, bytes: usize) -> Attachment {
    scan(name, bytes).with_text(format!("words of {name}"))
}

fn bot(sessions: SessionLayer, model: &ScriptedModel) -> BoxBot {
    answering(sessions, model.clone(), &RecordingSink::new())
}

async fn send(bot: &BoxBot, file: Attachment) {
    let message = direct("look").with_attachment(file);
    bot.clone().oneshot(message).await.unwrap();
}

fn files(prompt: &Prompt) -> Vec<&str> {
    let parts = prompt.messages().iter().flat_map(Message::parts);
    let names = parts.filter_map(|part| match part {
        Part::File(file) => file.name(),
        _ => None,
    });
    names.collect()
}

fn summaries(model: &ScriptedModel) -> Vec<Prompt> {
    model
        .prompts()
        .into_iter()
        .filter(asks_for_summary)
        .collect()
}

#[tokio::test(start_paused = true)]
async fn old_files_give_way_to_their_text_and_cost_no_exchange_and_no_summary() {
    for drops_oldest in [false, true] {
        let model = ScriptedModel::always("ok");
        let bot = bot(bare_sessions().with_drop_oldest(drops_oldest), &model);
        say(&bot, "first").await;
        for (file, kept) in [
            (pdf("a", 5 << 20), &["a"][..]),
            (scan("b", 2 << 20), &["a", "b"]),
            (pdf("c", 4 << 20), &["b", "c"]),
            (pdf("d", 7 << 20), &["d"]),
        ] {
            send(&bot, file).await;
            say(&bot, "and?").await;
            assert_eq!(files(model.prompts().last().unwrap()), kept);
        }
        let texts = last_prompt(&model);
        assert_eq!((texts.len(), &*texts[0]), (17, "first"));
        assert_eq!(texts[2], "look\n[Attached file: a]\n```\nwords of a\n```");
        assert_eq!(texts[6], "look\n[Attached file: b]\n[A file was here]");
        assert!(summaries(&model).is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_file_larger_than_the_history_goes_once_and_crowds_out_no_other() {
    let model = ScriptedModel::always("ok");
    let bot = bot(bare_sessions(), &model);
    send(&bot, scan("a", 1 << 20)).await;
    send(&bot, pdf("b", 20 << 20)).await;
    say(&bot, "and?").await;
    let prompts = model.prompts();
    assert_eq!(prompts.len(), 3);
    assert_eq!(
        (files(&prompts[1]), files(&prompts[2])),
        (vec!["a", "b"], vec!["a"])
    );
    assert!(last_prompt(&model)[2].contains("words of b"));
}

#[tokio::test(start_paused = true)]
async fn a_summary_reads_the_text() {
    let model = ScriptedModel::always("ok");
    let bot = bot(bare_sessions().with_max_exchanges(1), &model);
    send(&bot, pdf("a", 99)).await;
    say(&bot, "two").await;
    say(&bot, "three").await;
    let summary = &summaries(&model)[0];
    assert!(files(summary).is_empty() && summary.last_user_text().contains("words of a"));
}

#[tokio::test(start_paused = true)]
async fn a_rejected_prompt_is_asked_again_with_the_text_of_earlier_files() {
    let model = ScriptedModel::from_fn(|prompt| {
        match prompt.messages().len() > 1 && !files(prompt).is_empty() {
            true => Script::new().fail(llm_error(ErrorClass::Format)),
            false => "ok".into(),
        }
    });
    let bot = bot(bare_sessions(), &model);
    send(&bot, pdf("a", 99)).await;
    say(&bot, "and?").await;
    assert_eq!(model.prompts().len(), 3);
    assert!(last_prompt(&model)[0].contains("words of a"));
}

#[tokio::test(start_paused = true)]
async fn a_count_that_falls_as_one_file_replaces_another_is_no_sign_of_a_cut() {
    let model = ScriptedModel::from_fn(|prompt| {
        let pages = if files(prompt) == ["a"] {
            90_000
        } else {
            20_000
        };
        Script::from("ok").event(usage(pages + text_size(prompt) / 4, 1))
    });
    let bot = bot(bare_sessions(), &model);
    send(&bot, pdf("a", 99)).await;
    send(&bot, pdf("b", 99).with_text("x".repeat(300_000))).await;
    say(&bot, "and?").await;
    assert!(summaries(&model).is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_file_is_stored_once_beside_its_exchanges_and_comes_back_whole() {
    let store = MemorySessions::default();
    let bot = bot(
        bare_sessions().with_store(store.clone()),
        &ScriptedModel::always("ok"),
    );
    let file = pdf("a", 100_000);
    send(&bot, file.clone()).await;
    send(&bot, file.clone()).await;
    let state = store.load(&chat().into()).await.unwrap().unwrap();

    let parts = state.to_parts(None);
    let written: usize = parts.written.iter().map(|(_, data)| data.len()).sum();
    assert!((100_000..102_000).contains(&written), "{written}");
    let in_parts = SessionState::from_parts(&parts.head, parts.written.into_iter().collect());
    for read in [in_parts, SessionState::from_bytes(&state.to_bytes())] {
        let question = read.unwrap().messages().nth(2).unwrap();
        assert_eq!(question.parts().last(), Some(&Part::File(file.clone())));
    }
}

fn log(name: &str, bytes: usize) -> Attachment {
    let file = Attachment::new(MediaKind::File, MediaSource::Platform(String::new()));
    file.with_name(name)
        .with_text("1234,5678\n".repeat(bytes / 10))
}

/// It takes 16,000 bytes of text, and no file.
fn small_model() -> ScriptedModel {
    ScriptedModel::from_fn(
        |prompt| match text_size(prompt) > 16_000 || !files(prompt).is_empty() {
            true => Script::new().fail(llm_error(ErrorClass::ContextOverflow)),
            false => answered_by(answerer("a/small", Some(4_000))).text("ok"),
        },
    )
}

fn shown(sink: &RecordingSink) -> String {
    timeline(sink).join("\n")
}

#[tokio::test(start_paused = true)]
async fn files_that_overflow_the_context_are_halved_and_cost_no_summary() {
    let long_pdf = scan("a", 99).with_text("1234,5678\n".repeat(40_000));
    for (file, calls) in [(log("a", 100_000), 4), (long_pdf, 6)] {
        let (model, sink) = (small_model(), RecordingSink::new());
        let bot = answering(bare_sessions(), model.clone(), &sink);
        say(&bot, "first").await;
        let typed = "why? ".repeat(200);
        let message = direct(&typed).with_attachment(file);
        let message = message.with_attachment(log("b", 0).with_text("a short one"));
        bot.clone().oneshot(message).await.unwrap();

        assert_eq!(model.prompts().len(), 1 + calls);
        assert!(summaries(&model).is_empty());
        let asked = last_prompt(&model);
        assert_eq!(asked[0], "first");
        assert!(asked[2].starts_with(&typed) && asked[2].len() > 12_000);
        for words in ["Not shown to you", "1234,5678\n```", "a short one"] {
            assert!(asked[2].contains(words), "{words}");
        }
        let shown = shown(&sink);
        assert!(
            shown.contains("only a part") && shown.ends_with("ok"),
            "{shown}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_history_keeps_what_the_model_read_of_a_file() {
    let model = small_model();
    let bot = bot(bare_sessions(), &model);
    send(&bot, log("a", 80_000)).await;
    let asked = last_prompt(&model);
    say(&bot, "and?").await;
    assert_eq!(last_prompt(&model), [&*asked[0], "ok", "and?"]);
}

#[tokio::test(start_paused = true)]
async fn a_short_file_stays_whole_when_the_history_is_what_overflows() {
    let model = ScriptedModel::from_fn(|prompt| {
        match text_size(prompt) > 16_000 && !asks_for_summary(prompt) {
            true => Script::new().fail(llm_error(ErrorClass::ContextOverflow)),
            false => "ok".into(),
        }
    });
    let bot = bot(bare_sessions(), &model);
    say(&bot, &"word ".repeat(2_800)).await;
    send(&bot, log("a", 4_000)).await;
    assert!(!summaries(&model).is_empty());
    assert_eq!(
        last_prompt(&model).pop().unwrap().matches("5678").count(),
        400
    );
}

#[tokio::test(start_paused = true)]
async fn a_scan_that_overflows_is_left_out_and_typed_words_are_never_cut() {
    let (model, sink) = (small_model(), RecordingSink::new());
    let bot = answering(bare_sessions(), model.clone(), &sink);
    let typed = "word ".repeat(4_000);
    let message = direct(&typed).with_attachment(log("a", 400_000));
    bot.clone().oneshot(message).await.unwrap();
    assert_eq!(model.prompts().len(), 8);
    assert!(last_prompt(&model)[0].starts_with(&typed));
    assert!(shown(&sink).contains("send a shorter one"));

    send(&bot, scan("a", 99)).await;
    assert!(last_prompt(&model)[0].contains("[Not shown to you: a PDF"));
    assert!(shown(&sink).contains("only a part") && shown(&sink).ends_with("ok"));
}

#[tokio::test(start_paused = true)]
async fn a_count_that_falls_as_a_file_goes_as_text_is_no_sign_of_a_cut() {
    let model = ScriptedModel::from_fn(|prompt| {
        let pages = if prompt.messages().len() == 1 {
            9_000
        } else {
            0
        };
        Script::from("ok").event(usage(pages + text_size(prompt) / 4, 1))
    });
    let bot = bot(bare_sessions(), &model);
    send(&bot, pdf("a", 99)).await;
    for _ in 0..4 {
        say(&bot, &"word ".repeat(1_600)).await;
    }
    assert!(summaries(&model).is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_size_of_a_prompt_is_stored_as_a_pair_with_its_files_beside_it() {
    let store = MemorySessions::default();
    let model = ScriptedModel::from_fn(|_| Script::from("ok").event(usage(1_500, 1)));
    let bot = bot(bare_sessions().with_store(store.clone()), &model);
    let stored = async || {
        let bytes = store
            .load(&chat().into())
            .await
            .unwrap()
            .unwrap()
            .to_bytes();
        assert_eq!(SessionState::from_bytes(&bytes).unwrap().to_bytes(), bytes);
        String::from_utf8_lossy(&bytes).into_owned()
    };
    say(&bot, "hi").await;
    assert!(
        stored()
            .await
            .contains(r#""truncation":[1500,[2,0]],"compactions""#)
    );
    send(&bot, pdf("a", 99)).await;
    assert!(stored().await.contains(r#",0]],"files":1,"#));
}
