//! `[budget]` in the built program.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;
use tower::{ServiceExt, service_fn};
use tower_reply::{
    Error, Prompt,
    gateway::Loader,
    llm::OpenAi,
    message::LlmError,
    transport::{TransportError, TransportErrorKind},
};

use crate::support::{Answer, FakeTelegram, Model, Program, Serving, eventually, says, update};

const SPENT: &str = "The daily usage limit has been reached.";
const PRICES: &str = "prices = { input = 10_000, output = 50_000 }";

/// Waits for midnight if that could fall within a test.
async fn within_one_day() {
    let left = 86_400 - UNIX_EPOCH.elapsed().unwrap().as_secs() % 86_400;
    if left < 600 {
        tokio::time::sleep(Duration::from_secs(left + 1)).await;
    }
}

/// What `user` gets for `text` in their own chat.
async fn ask(gateway: &Serving, telegram: &FakeTelegram, user: u64, text: &str) -> String {
    let before = telegram.texts().len();
    let id = fastrand::u64(1..1 << 40);
    gateway.telegram(&update(id, user as i64, user, text)).await;
    telegram.wait_for_texts(before + 1).await.remove(before)
}

async fn wait_for_metric(gateway: &Serving, line: &str) {
    let has_it = async || gateway.get("/metrics").await.1.contains(line).then_some(());
    eventually(line, has_it).await;
}

/// The tables of `[budget]` that `check` prints.
async fn printed(name: &str, config: &str) -> String {
    let program = Program::new().with_file(name, config);
    let ended = program.run(&["check", "--config", name], "").await;
    assert_eq!(ended.code, Some(0), "{ended:?}");
    let tables = ended.stdout.split("\n\n").map(str::trim);
    Vec::from_iter(tables.filter(|table| table.starts_with("[budget"))).join("\n")
}

#[tokio::test]
async fn check_prints_a_budget_that_means_the_same() {
    let default = printed("a.toml", "").await;
    for limit in [
        "[budget.guest]",
        "turns_per_minute = 60",
        "tokens_per_day = 2000000",
    ] {
        assert!(default.contains(limit), "{default}");
    }
    let off = printed("a.toml", "[budget]").await;
    assert_eq!(off, "[budget.sender]");
    assert_eq!(printed("a.json5", "{ budget: {} }").await, off);
    let own = printed("a.json5", "{ budget: { total: { dollarsPerDay: '2.5' } } }").await;
    assert!(own.contains("dollars_per_day = 2.5") && !own.contains("guest"));
    for config in [default, off, own] {
        assert_eq!(printed("a.toml", &config).await, config);
    }
}

async fn mistake(config: &str) -> String {
    let ended = Program::with_config(config).run(&["check"], "").await;
    assert_eq!(ended.code, Some(2), "{config}: {ended:?}");
    ended.stderr
}

#[tokio::test]
async fn a_limit_that_is_no_number_above_zero_is_a_mistake() {
    for (key, values) in [
        ("turns_per_minute", &["0", "-1", "1.5"][..]),
        ("tokens_per_day", &["0", "'many'", "1e30"]),
        ("dollars_per_day", &["0", "-0.5", "nan", "inf"]),
        ("turns_per_day", &["1"]),
    ] {
        for value in values {
            let error = mistake(&format!("[budget]\nchat = {{ {key} = {value} }}")).await;
            assert!(
                error.contains(&format!("budget.chat.{key}")),
                "{value}: {error}"
            );
        }
    }
}

#[tokio::test]
async fn dollars_need_the_prices_of_every_model_that_can_be_reached() {
    let (model, telegram) = (Model::saying("ok").await, FakeTelegram::start().await);
    let route = format!(
        "[[routes]]\nchannel = 'telegram'\nmodel = 'main/x.1'\n{}",
        telegram.config()
    );
    for (top, provider) in [
        ("llm.fallbacks = ['main/x.1']", ""),
        ("llm.aliases.cheap = 'main/x.1'", ""),
        ("", "models.'x.1'.max_tokens = 9"),
        (&*route, ""),
        (
            "media.transcribe = 'main/x.1'",
            "defaults.prices = { input = 1, output = 1 }",
        ),
    ] {
        let config = format!(
            "budget.total.dollars_per_day = 5\nllm.model = 'main/m'\n{top}\n[providers.main]\n\
             api = 'openai'\nbase_url = '{}'\nmodels.m.{PRICES}\n{provider}\n",
            model.0.url
        );
        let error = mistake(&config).await;
        for words in [
            "budget.total.dollars_per_day",
            "main/x.1",
            "[providers.main.models.\"x.1\"]",
        ] {
            assert!(error.contains(words), "{error}");
        }
        let mended = Program::with_config(&format!("{config}models.'x.1'.{PRICES}"));
        assert_eq!(mended.run(&["check"], "").await.code, Some(0));
    }
}

#[tokio::test]
async fn only_guests_have_a_budget_by_default_and_an_empty_section_turns_it_off() {
    within_one_day().await;
    let model = Model::start(|_| {
        let usage = json!({ "prompt_tokens": 2_000_000, "completion_tokens": 1 });
        let choice = json!({ "message": { "content": "ok" }, "finish_reason": "stop" });
        Answer::json(200, json!({ "choices": [choice], "usage": usage }))
    });
    let model = model.await;
    for (section, is_limited) in [("", true), ("[budget]\n", false)] {
        let (telegram, program) = (FakeTelegram::start().await, Program::new());
        let channel = telegram.config().replace("['*']", "['*', 2]");
        let config = format!(
            "inbound.debounce_ms = 0\n{section}{}{channel}",
            model.config()
        );
        let gateway = program.serve(&config).await;
        for user in [1, 2, 1, 2, 3] {
            assert_eq!(ask(&gateway, &telegram, user, "hi").await, "ok");
        }
        let answer = ask(&gateway, &telegram, 3, "hi").await;
        assert_eq!(answer.starts_with(SPENT), is_limited, "{answer}");
        let status = ask(&gateway, &telegram, 3, "/status").await;
        assert_eq!(
            status.contains("/60 turns this minute · 100% used today"),
            is_limited
        );
        assert_eq!(ask(&gateway, &telegram, 4, "hi").await, "ok");
    }
    let program = Program::with_config(&model.config());
    assert_eq!(
        program
            .run(&["chat"], "a\nb\nc\n")
            .await
            .stdout
            .matches("ok")
            .count(),
        3
    );
}

#[tokio::test]
async fn dollars_hold_through_a_kill_in_the_middle_of_a_call_and_show_in_the_metrics() {
    within_one_day().await;
    let mut delays = [0, 600].into_iter().map(Duration::from_secs);
    let model = Model::start(move |_| says("ok").after(delays.next().unwrap_or_default())).await;
    let (telegram, program) = (FakeTelegram::start().await, Program::new());
    let config = format!(
        "inbound.debounce_ms = 0\nstore.lease_ms = 1000\nbudget.total.dollars_per_day = 3\n\
         {}defaults.{PRICES}\n{}",
        model.config(),
        telegram.config()
    );
    let gateway = program.serve(&config).await;
    assert_eq!(ask(&gateway, &telegram, 7, "hi").await, "ok");
    wait_for_metric(&gateway, "budget_used{limit=\"dollars_per_day\"} 2.0\n").await;
    // Its estimate alone is over a dollar.
    gateway
        .telegram(&update(1, 7, 7, &"word ".repeat(100)))
        .await;
    model.0.wait_for("/chat/completions", 2).await;
    drop(gateway);

    let gateway = program.serve(&config).await;
    assert!(telegram.wait_for_texts(2).await[1].starts_with(SPENT));
    gateway.telegram(&update(2, 7, 7, "hello?")).await;
    for line in [
        "messages_total{channel=\"telegram\",outcome=\"refused\"} 2\n",
        "budget_refusals_total{scope=\"total\",limit=\"dollars_per_day\"} 2\n",
        "budget_limit{limit=\"dollars_per_day\"} 3.0\n",
    ] {
        wait_for_metric(&gateway, line).await;
    }
    assert_eq!((model.calls().len(), telegram.texts().len()), (2, 2));
    let status = ask(&gateway, &telegram, 1, "/status").await;
    assert!(status.contains("Total budget: $3."), "{status}");
}

#[tokio::test]
async fn a_transcript_that_reports_no_usage_is_charged_to_its_sender() {
    within_one_day().await;
    let model = Model::start(|_| Answer::json(200, json!({ "text": "Hello" }))).await;
    let telegram = FakeTelegram::scripted(|request| match &request.path {
        path if path.ends_with("/getFile") => {
            let file = json!({ "ok": true, "result": { "file_path": "voice.oga" } });
            Some(Answer::json(200, file))
        }
        path if path.ends_with("/voice.oga") => Some(Answer::new("OggS".repeat(30_000))),
        _ => None,
    });
    let (telegram, program) = (telegram.await, Program::new());
    let top = "budget.sender.tokens_per_day = 900\nmedia.transcribe = 'main/ears'\n";
    let gateway = format!("{top}{}{}", model.config(), telegram.config());
    let gateway = program.serve(&gateway).await;
    let mut voice = update(1, 7, 7, "");
    voice["message"]["voice"] = json!({ "file_id": "v", "duration": 1 });
    gateway.telegram(&voice).await;
    assert!(telegram.wait_for_texts(1).await[0].starts_with(SPENT));
    assert_eq!(model.0.requests("/audio/transcriptions").len(), 1);
    assert_eq!(model.calls().len(), 0);
}

#[tokio::test]
async fn a_section_that_leaves_guests_no_daily_limit_gets_a_warning() {
    for (budget, allowed, warns) in [
        ("budget.guest.turns_per_minute = 10", "'*'", true),
        ("budget.total.turns_per_minute = 10", "5, '*'", true),
        ("budget.guest.turns_per_minute = 10", "5", false),
        ("budget.chat.tokens_per_day = 10", "'*'", false),
        ("budget = {}", "'*'", false),
        ("", "'*'", false),
    ] {
        let config =
            format!("{budget}\n[channels.telegram]\nbot_token = '1:x'\nallow_from = [{allowed}]");
        let config = Loader::new().with_environment(|_| None).parse_toml(&config);
        let warnings = config.unwrap().warnings();
        let has_it = warnings.iter().any(|it| it.contains("no limit for a day"));
        assert_eq!(has_it, warns, "{budget} {allowed}: {warnings:?}");
    }
}

#[tokio::test]
async fn a_guest_who_writes_too_fast_is_refused() {
    let (model, telegram) = (Model::saying("ok").await, FakeTelegram::start().await);
    let top = "inbound.debounce_ms = 0\nbudget.guest.turns_per_minute = 1\n";
    let (config, program) = (
        format!("{top}{}{}", model.config(), telegram.config()),
        Program::new(),
    );
    let gateway = program.serve(&config).await;
    gateway.wait_for_log("no limit for a day").await;
    // A minute may end between two messages.
    for answered in 0..10 {
        let answer = ask(&gateway, &telegram, 7, "hi").await;
        if answer != "ok" {
            assert!(answer.contains("try again in a minute"), "{answer}");
            assert!(answered > 0 && model.calls().len() == answered);
            return;
        }
    }
    panic!("nothing was refused");
}

#[tokio::test]
async fn a_reply_that_breaks_before_its_first_word_pays_for_its_time_up_to_max_tokens() {
    within_one_day().await;
    let mut answers = [Answer::new("").after(Duration::from_secs(1))].into_iter();
    let model = Model::start(move |_| answers.next().unwrap_or_else(|| says("ok"))).await;
    let (telegram, program) = (FakeTelegram::start().await, Program::new());
    // Only output has a price, and 150 tokens of it cost $3.
    let config = format!(
        "inbound.debounce_ms = 0\nbudget.total.dollars_per_day = 3\n{}defaults.max_tokens = 150\n\
         defaults.prices = {{ input = 0, output = 20_000 }}\n{}",
        model.config(),
        telegram.config()
    );
    let gateway = program.serve(&config).await;
    assert!(ask(&gateway, &telegram, 7, "hi").await.starts_with(SPENT));
    wait_for_metric(&gateway, "budget_used{limit=\"dollars_per_day\"} 3.0\n").await;
}

#[tokio::test(start_paused = true)]
async fn a_provider_tells_whether_a_connection_broke_after_the_prompt_was_sent() {
    use TransportErrorKind::{Closed, Connect};
    for (kind, millis, is_sent) in [
        (Closed, 30_000, true),
        (Closed, 5, false),
        (Connect, 10_000, false),
    ] {
        let http = service_fn(move |_: http::Request<_>| async move {
            tokio::time::sleep(Duration::from_millis(millis)).await;
            Err::<http::Response<String>, _>(TransportError::new(kind, "lost"))
        });
        let model = OpenAi::new(http).with_model("m");
        let model = model.with_base_url("http://127.0.0.1:1").unwrap();
        let error = Error::new(model.oneshot(Prompt::user("hi")).await.unwrap_err());
        let error = error.find::<LlmError>().unwrap();
        assert!(error.is_connection_fault(), "{error}");
        assert_eq!(error.is_prompt_sent(), is_sent, "{kind:?} {millis}");
    }
}
