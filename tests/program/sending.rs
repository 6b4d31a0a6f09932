//! `tower-reply send`, and `Gateway::send`.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use serde_json::{Value, json};
use tower::{layer::layer_fn, service_fn};
use tower_reply::{
    Address, Error, Inbound, Outcome, Stage,
    channel::{Channel, ChannelFuture},
    gateway::{ChatError, ChatRef, Gateway, GatewayBuilder, Loader, Outgoing},
    markup::Format,
    message::{BoxBot, BoxSink},
    testing::{RecordingSink, ScriptedModel},
};

use crate::{sms, support::*, whatsapp};

/// A folder with this config, in which `serve` runs.
async fn serving(config: &str) -> (Program, Serving) {
    let config = format!("inbound.debounce_ms = 0\n{config}");
    let program = Program::with_config(&config);
    let gateway = program.serve(&config).await;
    (program, gateway)
}

async fn send(program: &Program, args: &[&str]) -> Value {
    let ended = program.run(&[&["send", "--json"], args].concat(), "").await;
    assert_eq!(ended.code, Some(0), "{ended:?}");
    serde_json::from_str(&ended.stdout).unwrap()
}

async fn dead_letter(program: &Program) -> Value {
    eventually("a dead letter", async || {
        let listed = program.run(&["dead-letters", "--json"], "").await.stdout;
        serde_json::from_str(listed.lines().next()?).ok()
    })
    .await
}

/// What the model read before the message of its call with this number.
async fn history(model: &Model, call: usize) -> Vec<String> {
    model.0.wait_for("/chat/completions", call).await;
    let mut body = model.calls().remove(call - 1);
    let messages = body["messages"].as_array_mut().unwrap();
    messages.retain(|it| it["role"] != "system");
    messages.pop();
    Model::messages(&body)
}

#[tokio::test]
async fn the_command_stores_a_send_once_and_serve_puts_it_in_the_chats_history() {
    let (model, telegram) = (Model::saying("ok").await, FakeTelegram::start().await);
    let config = model.config() + &telegram.config();
    let (program, mut gateway) = serving(&config).await;
    gateway.stop().await;

    let args = ["send", "telegram", "7", "-", "--id", "b/1"];
    let first = program.run(&args, "Check-in is at **3**").await;
    assert_eq!(first.stdout, "Accepted: b/1\n", "{first:?}");
    assert!(
        first
            .stderr
            .contains("nobody serves the inbox telegram@4242")
    );
    assert_eq!(telegram.texts().len(), 0);

    let gateway = program.serve(&config).await;
    let repeat = send(&program, &["telegram", "7", "other", "--id", "b/1"]).await;
    assert_eq!(repeat, json!({ "id": "b/1", "duplicate": true }));
    send(&program, &["telegram", " +7", "--prompt", "Offer a taxi"]).await;
    gateway.telegram(&update(1, 7, 7, "thanks")).await;
    let history = history(&model, 2).await;
    assert_eq!([&history[1], &history[3]], ["Check-in is at **3**", "ok"]);
    assert!(history[2].ends_with("]\nOffer a taxi"), "{history:?}");
    assert_eq!(
        telegram.wait_for_texts(3).await,
        ["Check-in is at <b>3</b>", "ok", "ok"]
    );

    send(
        &program,
        &["telegram", "-100", "Hi", "--thread", "5", "--id", "b/1"],
    )
    .await;
    let sent = telegram.0.wait_for("/sendMessage", 4).await[3].json();
    assert_eq!([&sent["chat_id"], &sent["message_thread_id"]], [-100, 5]);
}

#[tokio::test]
async fn the_command_says_what_is_wrong() {
    let (model, telegram) = (Model::saying("ok").await, FakeTelegram::start().await);
    let config = model.config() + &telegram.config();
    let unused = Program::with_config(&config);
    let in_memory = Program::with_config(&format!("store.url = 'memory'\n{config}"));
    let (program, _gateway) = serving(&config).await;
    let huge = "a".repeat(70_000);
    let cases: [(_, &[&str], _, _); 9] = [
        (&unused, &["telegram", "7", "a"], 1, "no store was found"),
        (&in_memory, &["telegram", "7", "a"], 2, "POST /admin/send"),
        (
            &program,
            &["telegarm", "7", "a"],
            2,
            "did you mean `telegram`?",
        ),
        (&program, &["telegram", "@ann", "a"], 2, "by its number"),
        (
            &program,
            &["telegram", "", "a"],
            2,
            "`chat` must not be empty",
        ),
        (
            &program,
            &["telegram", "7", " "],
            2,
            "`text` must not be blank",
        ),
        (
            &program,
            &["telegram", "7", "--prompt", &huge],
            2,
            "at most 65536 bytes",
        ),
        (
            &program,
            &["telegram", "7", "a", "--id", ""],
            2,
            "`id` must not be blank",
        ),
        (
            &program,
            &["telegram", "7", "a", "--prompt", "b"],
            2,
            "cannot be used with",
        ),
    ];
    for (program, args, code, words) in cases {
        let ended = program.run(&[&["send"], args].concat(), "").await;
        assert!(
            ended.code == Some(code) && ended.stderr.contains(words),
            "{ended:?}"
        );
    }
    assert_eq!(std::fs::read_dir(unused.path("")).unwrap().count(), 1);
}

#[tokio::test]
async fn a_text_may_start_with_a_hyphen_but_a_mistyped_option_is_not_sent() {
    let (model, telegram) = (Model::saying("ok").await, FakeTelegram::start().await);
    let (program, _gateway) = serving(&(model.config() + &telegram.config())).await;
    for mistake in [&["--jsno"][..], &["-x"], &["--prompt", "--json"]] {
        let args = [&["send", "telegram", "-100"], mistake].concat();
        let ended = program.run(&args, "").await;
        assert_eq!(ended.code, Some(2), "{ended:?}");
    }
    send(&program, &["telegram", "-100", "- towels", "--id", "a"]).await;
    send(&program, &["telegram", "-100", "--id", "b", "-5% today"]).await;
    send(&program, &["telegram", "-100", "--prompt", "- be brief"]).await;
    let texts = telegram.wait_for_texts(3).await;
    assert!(texts[0].ends_with(" towels"), "{texts:?}");
    assert_eq!(texts[1..], ["-5% today", "ok"]);
}

#[tokio::test]
async fn a_platforms_refusal_cannot_control_the_terminal() {
    let refusal = json!({ "message": "no\u{1b}[2Jway\u{9b}2J" });
    let line = Server::start(move |_| Answer::json(400, refusal.clone())).await;
    let telegram = FakeTelegram::start().await;
    let (program, mut gateway) = serving(&telegram.config()).await;
    gateway.stop().await;
    let config = format!(
        "[channels.line]\naccess_token = 'token-1'\nchannel_secret = 'secret-1'\nallow_from = ['*']\nbase_url = '{}'",
        line.url
    );
    let program = program.with_file("tower-reply.toml", config);
    let ended = program.run(&["send", "line", "U1", "a"], "").await;
    assert!(ended.stderr.contains("[2Jway"), "{ended:?}");
    assert!(!ended.stderr.contains(['\u{1b}', '\u{9b}']), "{ended:?}");
}

#[tokio::test]
async fn a_chat_that_has_blocked_the_bot_gives_a_dead_letter_with_the_id() {
    let telegram = FakeTelegram::scripted(|request| {
        let refusal = json!({ "ok": false, "error_code": 403, "description": "Forbidden: bot was blocked by the user" });
        (request.path.ends_with("/sendMessage")).then(|| Answer::json(403, refusal))
    });
    let (model, telegram) = (Model::saying("ok").await, telegram.await);
    let (program, _gateway) = serving(&(model.config() + &telegram.config())).await;
    send(&program, &["telegram", "7", "Hello", "--id", "b1"]).await;
    let letter = dead_letter(&program).await;
    assert!(letter["reason"].to_string().contains("blocked"), "{letter}");
    assert_eq!(letter["send"], json!({ "kind": "text", "id": "b1" }));
    let listed = program.run(&["dead-letters"], "").await.stdout;
    assert!(listed.contains("text to send, id b1: Hello"), "{listed}");
    assert_eq!(telegram.texts(), ["Hello"]);
}

#[tokio::test]
async fn whatsapp_knows_a_number_in_any_form_and_its_closed_window_is_in_the_dead_letter() {
    let (model, meta) = (Model::saying("ok").await, whatsapp::fake_whatsapp(0).await);
    let (program, gateway) = serving(&(model.config() + &whatsapp::config(&meta))).await;
    send(&program, &["whatsapp", "+1 (555) 0002", "Hello"]).await;
    whatsapp::post(&gateway, "messages", whatsapp::hello("15550002")).await;
    assert_eq!(history(&model, 1).await[1], "Hello");

    send(&program, &["whatsapp", "+15550404", "Hello"]).await;
    let reason = dead_letter(&program).await["reason"].to_string();
    assert!(reason.contains("the 24-hour window is closed"), "{reason}");
}

#[tokio::test]
async fn a_send_that_whatsapp_refuses_later_is_a_dead_letter_and_leaves_the_history() {
    let (model, meta) = (Model::saying("ok").await, whatsapp::fake_whatsapp(0).await);
    let (program, gateway) = serving(&(model.config() + &whatsapp::config(&meta))).await;
    for text in ["Arrives", "Too late"] {
        send(&program, &["whatsapp", "15550002", text]).await;
    }
    meta.wait_for("/messages", 2).await;
    let errors = json!([{ "code": 131_047, "title": "Re-engagement message" }]);
    let report = json!({ "id": "wamid.2", "status": "failed", "errors": errors });
    whatsapp::post(&gateway, "statuses", report).await;
    let letter = dead_letter(&program).await;
    assert!(
        letter["reason"]
            .to_string()
            .contains("the 24-hour window is closed")
    );
    assert_eq!(letter["text"], "Too late");
    whatsapp::post(&gateway, "messages", whatsapp::hello("15550002")).await;
    assert_eq!(history(&model, 1).await[1..], ["Arrives"]);
}

#[tokio::test]
async fn sms_sends_from_the_configured_number_and_an_opt_out_is_in_the_dead_letter() {
    let (model, twilio) = (
        Model::saying("ok").await,
        Server::start(sms::fake_twilio).await,
    );
    let config = model.config() + &sms::config(&twilio);
    let (program, gateway) = serving(&format!("{config}from = '+1 555 0001'\n")).await;
    send(&program, &["sms", "+1 555-0002", "Hello"]).await;
    sms::post(&gateway, "SM1", "+15550002").await;
    assert_eq!(history(&model, 1).await[1], "Hello");

    send(&program, &["sms", "+15550404", "Hello"]).await;
    let reason = dead_letter(&program).await["reason"].to_string();
    assert!(reason.contains("unsubscribed"), "{reason}");

    let program = program.with_file("tower-reply.toml", config);
    let ended = program.run(&["send", "sms", "+15550002", "a"], "").await;
    assert!(ended.stderr.contains("set `from`"), "{ended:?}");
}

fn in_memory(channels: &str) -> GatewayBuilder {
    let loader = Loader::new().with_environment(|_| None);
    let config = format!("store.url = 'memory'\nproviders.own.api = 'custom'\n{channels}");
    let config = loader.with_channel_table("pager").parse_toml(&config);
    Gateway::builder(config.unwrap()).with_provider("own", ScriptedModel::always("ok"))
}

/// Answers every message itself.
fn ending_in(
    builder: GatewayBuilder,
    answer: impl Fn(&Inbound) -> Outcome + Clone + Send + Sync + 'static,
) -> Gateway {
    let layer = layer_fn(move |_: BoxBot| {
        let answer = answer.clone();
        service_fn(move |message: Inbound| std::future::ready(Ok::<_, Error>(answer(&message))))
    });
    builder.with_layer(Stage::ADMIT, layer).build().unwrap()
}

#[tokio::test]
async fn each_platform_gives_the_address_that_its_receiver_does() {
    let bot = json!({ "ok": true, "user": "bot", "user_id": "UBOT", "userId": "Ubot" });
    let api = Server::start(move |_| Answer::json(200, bot.clone())).await;
    let tables = [
        "[channels.telegram]\nbot_token = '4242:token'",
        "[channels.discord]\nbot_token = 'MTIzNDU2.a.b'",
        "[channels.slack]\nbot_token = 'xoxb-a'\nsigning_secret = 's'",
        "[channels.line]\naccess_token = 'a'\nchannel_secret = 's'",
        "[channels.whatsapp]\naccess_token = 'a'\napp_secret = 's'\nverify_token = 'v'\nphone_number_id = 2002",
        "[channels.sms]\naccount_sid = 'AC1'\nauth_token = 'a'\npublic_url = 'https://a.example/webhooks/sms'\nfrom = '+15550001'",
    ];
    let tables = tables.map(|it| format!("{it}\nallow_from = ['*']\nbase_url = '{}'\n", api.url));
    let (addresses, seen) = std::sync::mpsc::channel();
    let gateway = ending_in(in_memory(&tables.concat()), move |message| {
        addresses.send(message.address().to_string()).unwrap();
        Outcome::Answered
    });
    let cases = [
        ("telegram", "-100", Some("1"), Some("telegram@4242:-100")),
        (
            "telegram",
            "-100",
            Some("direct-5"),
            Some("telegram@4242:-100#direct-5"),
        ),
        ("telegram", "-100", Some("general"), None),
        ("discord", "100", Some("200"), Some("discord@123456:200")),
        ("discord", "#general", None, None),
        (
            "slack",
            "C1",
            Some("17.0001"),
            Some("slack@UBOT:C1#17.0001"),
        ),
        ("slack", "C1", Some("p17"), None),
        ("slack", "U1", None, None),
        ("line", "U1", None, Some("line@Ubot:U1")),
        ("line", "U1", Some("1"), None),
        ("line", "@ann", None, None),
        ("whatsapp", "TH.12ab", None, Some("whatsapp@2002:TH.12ab")),
        ("whatsapp", "081 234 5678", None, None),
        (
            "sms",
            "whatsapp:+15550002",
            None,
            Some("sms@whatsapp:+15550001:whatsapp:+15550002"),
        ),
        ("sms", "15551230002", None, None),
    ];
    for (channel, chat, thread, expected) in cases {
        let mut chat = ChatRef::new(channel, chat);
        chat.thread = thread.map(Into::into);
        let address = match gateway.send(Outgoing::text(chat.clone(), "a")).await {
            Ok(_) => seen.try_recv().ok(),
            Err(ChatError::Invalid(_)) => None,
            Err(other) => panic!("{chat}: {other}"),
        };
        assert_eq!(address.as_deref(), expected, "{chat}");
    }
}

struct Pager(RecordingSink);

impl Channel for Pager {
    fn format(&self) -> Format {
        Format::plain()
    }

    fn sink(&self) -> BoxSink {
        BoxSink::new(self.0.clone())
    }

    fn bot_id(&self) -> Option<String> {
        Some("p1".into())
    }
}

fn with_pager(sink: &RecordingSink) -> GatewayBuilder {
    in_memory("channels.pager.allow_from = ['ann']\n").with_channel("pager", Pager(sink.clone()))
}

fn page() -> Outgoing {
    Outgoing::text(ChatRef::new("pager", "7"), "Hello").with_id("b1")
}

#[tokio::test(start_paused = true)]
async fn the_memory_store_remembers_an_id_for_days_too() {
    let sink = RecordingSink::new();
    let gateway = with_pager(&sink).build().unwrap();
    let (first, second) = tokio::join!(gateway.send(page()), gateway.send(page()));
    assert!(!first.unwrap().is_duplicate && second.unwrap().is_duplicate);
    tokio::time::sleep(Duration::from_secs(7 * 86_400)).await;
    assert!(gateway.send(page()).await.unwrap().is_duplicate);
    assert_eq!(sink.texts(), ["Hello"]);
    let address = Address::new("pager", "7").with_account("p1");
    assert_eq!(sink.sent()[0].outbound.address(), &address);
}

#[tokio::test(start_paused = true)]
async fn a_send_that_a_layer_turns_away_is_not_accepted() {
    let gateway = ending_in(with_pager(&RecordingSink::new()), |_| Outcome::Refused);
    for _ in 0..2 {
        assert!(matches!(
            gateway.send(page()).await,
            Err(ChatError::Unavailable(_))
        ));
    }
}

/// Once it is set, the chat `7` goes by `ann`.
struct Renaming(RecordingSink, Arc<AtomicBool>);

impl Channel for Renaming {
    fn format(&self) -> Format {
        Format::plain()
    }

    fn sink(&self) -> BoxSink {
        BoxSink::new(self.0.clone())
    }

    fn complete_address(&self, given: Address) -> ChannelFuture<'_, Address> {
        Box::pin(async { Ok(self.all_addresses(given).await?.remove(0)) })
    }

    fn all_addresses(&self, given: Address) -> ChannelFuture<'_, Vec<Address>> {
        let is_renamed = self.1.load(Ordering::Relaxed);
        let other = is_renamed.then(|| Address::new("pager", "ann"));
        Box::pin(async { Ok(other.into_iter().chain([given]).collect()) })
    }
}

#[tokio::test(start_paused = true)]
async fn in_memory_an_id_holds_through_a_change_of_address_and_an_erase() {
    let (sink, is_renamed) = (RecordingSink::new(), Arc::new(AtomicBool::new(false)));
    let gateway = in_memory("channels.pager.allow_from = ['ann']\n")
        .with_channel("pager", Renaming(sink.clone(), is_renamed.clone()));
    let gateway = gateway.build().unwrap();
    assert!(!gateway.send(page()).await.unwrap().is_duplicate);
    is_renamed.store(true, Ordering::Relaxed);
    assert!(gateway.send(page()).await.unwrap().is_duplicate);
    let next = gateway.send(page().with_id("b2")).await.unwrap();
    assert!(!next.is_duplicate);
    tokio::time::sleep(Duration::from_secs(60)).await;

    let erased = gateway.erase_chat(&ChatRef::new("pager", "7")).await;
    assert_eq!(erased.unwrap().sessions, 2);
    assert!(gateway.send(page()).await.unwrap().is_duplicate);
    assert_eq!(sink.texts(), ["Hello"; 2]);
}
