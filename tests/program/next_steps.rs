//! What `serve` and the store's commands tell an operator, and how `serve` is ended.

use std::time::Duration;

use bytes::Bytes;
use http::{Response, StatusCode, request::Parts};
use http_body_util::Full;
use serde_json::json;
use tower::ServiceExt;
use tower_reply::channel::webhook::{Endpoint, Webhook};

use crate::{
    durability_load::wait_for_empty_backlog,
    logs::Logs,
    sms,
    support::{Answer, FakeTelegram, Model, Program, Server, WEBHOOK_SECRET, says, update},
};

#[tokio::test]
async fn serve_names_its_webhooks_its_store_and_who_is_admitted() {
    let (program, telegram) = (Program::new(), FakeTelegram::start().await);
    let account = |name, config: String| {
        config.replace("[channels.telegram]", "[[channels.telegram]]") + name
    };
    let members = format!("{:?}", Vec::from_iter(11..=22));
    let config = account("", telegram.config())
        + &account(
            "name = 'b'",
            telegram.polling_config().replace("['*']", &members),
        );
    let log = program.serve(&config).await.log();
    let store = program.path("").canonicalize().unwrap().join("state.db");
    for words in [
        &format!("store=sqlite://{}", store.display()),
        r#"channel="telegram" path="/webhooks/telegram""#,
        r#"channel="telegram" who="owners 1; anyone else, as a guest""#,
        r#"channel="telegram/b" who="owners 1; members 11, 12, 13, 14, 15, 16, 17, 18, 19, 20 and 2 more""#,
    ] {
        assert!(log.contains(words), "no `{words}` in {log}");
    }
    assert!(!log.contains("/webhooks/telegram/b"), "{log}");
}

#[tokio::test]
async fn a_webhook_takes_a_final_slash_and_a_wrong_secret_is_named_once() {
    let (program, telegram) = (Program::new(), FakeTelegram::start().await);
    let mut gateway = program.serve(&telegram.config()).await;
    for (secret, status) in [("s3cret", 401), ("s3cret", 401), (WEBHOOK_SECRET, 200)] {
        let header = [("x-telegram-bot-api-secret-token", secret)];
        let body = update(1, 7, 7, "hi").to_string();
        assert_eq!(
            gateway.post("/webhooks/telegram/", &header, body).await.0,
            status
        );
    }
    gateway.stop().await;
    assert_eq!(telegram.texts().len(), 1);
    let log = gateway.log();
    let warning = "wrong or missing signature; check `webhook_secret` in channels.telegram";
    assert!(
        log.matches(warning).count() == 1 && !log.contains("s3cret"),
        "{log}"
    );
}

#[tokio::test]
async fn twilio_may_sign_the_url_without_the_slash_that_the_config_has() {
    let (program, twilio) = (Program::new(), Server::start(sms::fake_twilio).await);
    let gateway = program
        .serve(&sms::config(&twilio).replace("/twilio'", "/twilio/'"))
        .await;
    sms::post(&gateway, "SM1", "+15550002").await;
}

#[tokio::test]
async fn twilio_may_sign_the_url_with_a_slash_but_no_other() {
    let (program, twilio) = (Program::new(), Server::start(sms::fake_twilio).await);
    let gateway = program
        .serve(&sms::config(&twilio).replace("/twilio'", "/twilio?a=1'"))
        .await;
    for (signed, status) in [
        ("/twilio/?a=1", 200),
        ("/twilio?a=1/", 401),
        ("/other/?a=1", 401),
    ] {
        let signature =
            sms::signature(&format!("https://bot.example{signed}"), &Default::default());
        let answer = gateway
            .post("/webhooks/sms/", &[("x-twilio-signature", &signature)], "")
            .await;
        assert_eq!(answer.0, status, "{signed}");
    }
    gateway
        .wait_for_log("check `auth_token` and `public_url` in channels.sms")
        .await;
}

#[tokio::test(start_paused = true)]
async fn the_warning_comes_again_after_a_minute_with_the_count() {
    struct Refusing;
    impl Endpoint for Refusing {
        async fn receive(&self, _: Parts, _: Bytes) -> Result<Response<Bytes>, StatusCode> {
            Err(StatusCode::UNAUTHORIZED)
        }
    }
    let (logs, webhook) = (Logs::capture(), Webhook::new(Refusing));
    for _ in 0..=60 {
        let request = http::Request::post("/").body(Full::<Bytes>::default());
        webhook.clone().oneshot(request.unwrap()).await.unwrap();
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    let text = logs.text();
    let warnings = text.lines().filter(|line| line.contains("WARN"));
    let counts = warnings.map(|line| line.rsplit(' ').next().unwrap());
    assert_eq!(Vec::from_iter(counts), ["refused=1", "refused=60"]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_hangup_drains_even_if_it_comes_twice() {
    let model = Model::start(|_| says("Late.").after(Duration::from_secs(2))).await;
    let telegram = FakeTelegram::start().await;
    let config = format!(
        "server.listen = '127.0.0.1:0'\n{}{}",
        model.config(),
        telegram.config()
    );
    let program = Program::with_config(&config);
    // The tests themselves may run under `nohup`.
    let serve = program.command_under(&["env", "--default-signal=HUP"], &["serve"]);
    let mut gateway = program.start(serve).await;
    gateway.telegram(&update(1, 7, 7, "hi")).await;
    model.0.wait_for("", 1).await;
    gateway.signal("HUP").await;
    gateway.wait_for_log("shutting down").await;
    gateway.signal("HUP").await;
    assert_eq!(gateway.exit_code().await, Some(0));
    assert_eq!(telegram.texts(), ["Late."]);

    let mut gateway = program
        .start(program.command_under(&["nohup"], &["serve"]))
        .await;
    gateway.signal("HUP").await;
    gateway.telegram(&update(2, 7, 7, "again")).await;
    telegram.wait_for_texts(2).await;
    assert!(!gateway.log().contains("shutting down"));
    gateway.stop().await;
}

#[tokio::test]
async fn a_failure_names_the_next_step() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let model = Model::saying("ok").await;
    let config = format!(
        "server.listen = '{}'\n{}",
        taken.local_addr().unwrap(),
        model.config()
    );
    let program =
        Program::with_config(&config).with_file("b.toml", "store.url = 'sqlite://b.toml'");
    let sought = program.path("").canonicalize().unwrap().join("state.db");
    let sought = format!(
        "no store was found at sqlite://{}; `serve` makes it",
        sought.display()
    );
    for (args, code, words) in [
        (&["serve"][..], 1, "choose another port in `server.listen`"),
        (&["status"], 0, &sought),
        (&["dead-letters"], 0, &sought),
        (&["dead-letters", "replay", "--all"], 0, &sought),
        (
            &["dead-letters", "replay", "5"],
            1,
            "`tower-reply dead-letters` shows the ids",
        ),
        (
            &["check", "-c", "a.toml"],
            2,
            "write it with `tower-reply init --config a.toml`",
        ),
        (
            &["status", "-c", "b.toml"],
            1,
            "name another file in `store.url`",
        ),
        (&["init"], 1, "write another with `--config FILE`"),
    ] {
        let ended = program.run(args, "").await;
        assert!(
            ended.code == Some(code) && ended.stderr.contains(words),
            "{args:?}: {ended:?}"
        );
    }
}

#[tokio::test]
async fn the_store_is_shown_in_a_shell_without_the_keys() {
    let model = Model::start(|_| Answer::json(401, json!({}))).await;
    let telegram = FakeTelegram::start().await;
    let config = format!(
        "server.listen = '127.0.0.1:0'\nstore = {{ model_outage_ms = 0, max_tries = 1 }}\n\
         session.system_prompt = '${{file:prompt.md}}'\n{}{}",
        model.config().replace("sk-model-key", "${KEY}"),
        telegram.config()
    );
    let program = Program::with_config(&config).with_file("prompt.md", "Be brief.");
    let mut serve = program.command(&["serve"]);
    serve.env("KEY", "sk-model-key");
    let mut gateway = program.start(serve).await;
    gateway.telegram(&update(1, 7, 7, "hi")).await;
    let replay = "`tower-reply dead-letters replay --all` has them answered";
    let file = program.path("tower-reply.toml").canonicalize().unwrap();
    let from_anywhere = format!("replay --all --config {}` has them", file.display());
    gateway.wait_for_log(&from_anywhere).await;
    wait_for_empty_backlog(&program).await;
    gateway.stop().await;
    std::fs::remove_file(program.path("prompt.md")).unwrap();

    let shown = program.run(&["status"], "").await;
    assert!(
        shown.stdout.contains("Profiles: 1\n  main@a: cooling"),
        "{shown:?}"
    );
    assert!(shown.stdout.contains(replay) && shown.stderr.is_empty());
    assert!(
        program
            .run(&["dead-letters"], "")
            .await
            .stderr
            .contains(replay)
    );
    for args in [
        &["backup", "copy.db"][..],
        &["dead-letters", "drop", "--all"],
    ] {
        assert_eq!(program.run(args, "").await.code, Some(0));
    }
    // Another key under the same name does not hide the health of the one that is in use.
    let program = program.with_env("KEY", "another");
    let shown = program.run(&["status"], "").await.stdout;
    assert!(shown.contains("Profiles: 1\n  main@a: cooling"), "{shown}");

    let misspelt = Program::with_config("stroe.url = 'sqlite://other.db'");
    assert_eq!(misspelt.run(&["status"], "").await.code, Some(2));
}

#[tokio::test]
async fn a_post_to_a_wrong_path_is_told_the_right_ones_once() {
    let (program, telegram) = (Program::new(), FakeTelegram::start().await);
    let mut gateway = program.serve(&telegram.config()).await;
    assert_eq!(gateway.get("/favicon.ico").await.0, 404);
    assert!(!gateway.log().contains("not served"));
    for path in ["/webhook/s3cret", "/s3cret"] {
        assert_eq!(gateway.post(path, &[], "{}").await.0, 404);
    }
    gateway.stop().await;
    let log = gateway.log();
    let warning = "not served; a platform's webhook URL must lead to /webhooks/telegram";
    assert!(
        log.matches(warning).count() == 1 && !log.contains("s3cret"),
        "{log}"
    );
}

#[tokio::test]
async fn the_programs_own_words_are_not_taken_for_a_quoted_reply() {
    let model = Model::saying("Sorry, this is not my own answer: Marigold gave it.").await;
    let telegram = FakeTelegram::scripted(|request| {
        let is_send = request.path.ends_with("/sendMessage");
        is_send.then(|| Answer::json(400, json!({})))
    })
    .await;
    let program = Program::new();
    let gateway = program.serve(&(model.config() + &telegram.config())).await;
    gateway.telegram(&update(1, 7, 7, "hi")).await;
    let words = "Telegram's sendMessage gave 400: no Bot API answer (this is not the platform's own answer)";
    gateway.wait_for_log(words).await;
    assert!(!gateway.log().contains("[redacted]"), "{}", gateway.log());
}

#[tokio::test]
async fn a_refused_token_of_a_webhook_names_the_next_step() {
    let refusal = json!({ "message": "Authentication failed" });
    let line = Server::start(move |_| Answer::json(401, refusal.clone())).await;
    let config = format!(
        "channels.line = {{ access_token = 'a', channel_secret = 'b', base_url = '{}' }}",
        line.url
    );
    let program = Program::new();
    let gateway = program.serve(&config).await;
    gateway
        .wait_for_log("copy its token from the platform again")
        .await;
}

#[tokio::test]
async fn a_probe_has_a_verdict_for_a_store_that_is_not_made() {
    for (url, start, words) in [
        (
            "sqlite://new/state.db",
            "# ok      store: ",
            "`serve` will make it",
        ),
        ("memory", "# ok      store: memory", ""),
        (
            "sqlite://tower-reply.toml/state.db",
            "# FAILED  store: ",
            "tower-reply.toml",
        ),
    ] {
        let program = Program::with_config(&format!("store.url = '{url}'"));
        let said = program.run(&["check", "--probe"], "").await.stdout;
        let verdict = said.lines().next().unwrap();
        assert!(
            verdict.starts_with(start) && verdict.contains(words),
            "{verdict}"
        );
        assert_eq!(std::fs::read_dir(program.path("")).unwrap().count(), 1);
    }
}
