//! Registering slash commands, and checking the application's set-up.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::{Value, json};
use tower_reply::channel::{Menus, discord::Discord};

use super::{
    discord, message, refusal,
    session::{Listening, dispatch, keep_alive},
    stack::menus,
    success,
};
use crate::support::{FakeHttp, Recorded, Recorder, Reply, spec};

/// An application's commands. Like Discord, it takes five new ones in 20 s.
#[derive(Clone, Default)]
struct Registry(Arc<Mutex<Vec<Value>>>);

impl Registry {
    /// Runs a bot for five minutes, and gives its writes.
    async fn run(&self, set_up: impl FnOnce(Discord) -> Discord) -> Vec<Recorded> {
        let (list, mut posts) = (self.0.clone(), 0);
        let http = FakeHttp::new(move |request| {
            let mut list = list.lock().unwrap();
            match request.method.as_str() {
                "GET" if request.is("/98/commands") => Reply::json(200, json!(*list)),
                "POST" => {
                    let mut command = request.json();
                    command["id"] = fastrand::u64(..).to_string().into();
                    list.retain(|it| it["name"] != command["name"] || it["type"] != 1);
                    list.push(command.clone());
                    posts += 1;
                    Reply::json(201, command)
                        .with_header("x-ratelimit-remaining", &(4 - (posts - 1) % 5).to_string())
                        .with_header("x-ratelimit-reset-after", "20")
                }
                "DELETE" => {
                    list.retain(|it| !request.is(&format!("/{}", it["id"].as_str().unwrap())));
                    Reply::bytes(204, "")
                }
                _ => success(request),
            }
        });
        let mut bot = Listening::with(&http, Recorder::default().intake(), set_up);
        keep_alive(&mut bot.ready().await, Duration::from_secs(300)).await;
        bot.task.abort();
        let requests = http.requests().into_iter();
        requests.filter(|it| it.method != "GET").collect()
    }

    fn names(&self) -> Vec<String> {
        let list = self.0.lock().unwrap();
        let name = |command: &Value| command["name"].as_str().unwrap().to_owned();
        list.iter().map(name).collect()
    }
}

fn operators(id: u32, name: &str) -> Value {
    json!({ "id": id.to_string(), "type": 1, "name": name, "description": "Theirs" })
}

#[tokio::test(start_paused = true)]
async fn only_what_changed_is_written_and_the_operators_commands_stay() {
    let theirs = [operators(1, "roll"), operators(2, "think")];
    let registry = Registry(Arc::new(Mutex::new(theirs.to_vec())));
    assert_eq!(registry.run(|it| it.with_menus(menus())).await.len(), 1);
    assert_eq!(registry.names(), ["roll", "think", "status"]);
    assert!(registry.run(|it| it.with_menus(menus())).await.is_empty());
    assert!(registry.run(|it| it).await.is_empty());

    let reworded = Menus::new([("status", "Other words"), ("new", "")]);
    assert_eq!(registry.run(|it| it.with_menus(reworded)).await.len(), 2);
    assert_eq!(registry.names(), ["roll", "think", "new", "status"]);
    let off = |it: Discord| it.with_menus(menus()).with_slash_commands(false);
    assert_eq!(registry.run(off).await.len(), 2);
    assert_eq!(*registry.0.lock().unwrap(), theirs);
}

#[tokio::test(start_paused = true)]
async fn a_command_stays_ours_when_its_option_is_translated() {
    let registry = Registry::default();
    let thai = [
        ("discord_option", "ข้อความ ต่อท้าย"),
        ("discord_option_help", "ถ้ามี"),
    ];
    let thai = || menus().with_lines(thai.into_iter().collect());
    let written = registry.run(|it| it.with_menus(menus())).await.len();
    let writes = registry.run(|it| it.with_menus(thai())).await;
    let option = &writes[0].json()["options"][0];
    assert_eq!(option["name"], "ข้อความ_ต่อท้าย");
    assert_eq!(option["description"], "ถ้ามี");
    assert!(registry.run(|it| it.with_menus(thai())).await.is_empty());
    let back = registry.run(|it| it.with_menus(menus())).await;
    assert_eq!([writes.len(), back.len()], [written; 2]);
}

#[tokio::test(start_paused = true)]
async fn an_option_that_discord_would_refuse_keeps_its_default() {
    let long = "ก".repeat(101);
    let lines = [
        ("discord_option", "ข้อความ (ถ้ามี)"),
        ("discord_option_help", &long),
    ];
    let menus = menus().with_lines(lines.into_iter().collect());
    let writes = Registry::default().run(|it| it.with_menus(menus)).await;
    let option = &writes[0].json()["options"][0];
    assert_eq!(option["name"], "arguments");
    assert_eq!(
        option["description"],
        "What follows the command, if anything"
    );
}

#[tokio::test(start_paused = true)]
async fn many_commands_are_registered_at_discords_pace_and_within_its_limit() {
    let theirs = (0..88).map(|id| operators(id, &format!("theirs{id}")));
    let registry = Registry(Arc::new(Mutex::new(theirs.collect())));
    let names: Vec<_> = (0..15).map(|number| format!("ours{number}")).collect();
    let menus = Menus::new(names.iter().map(|name| (name.as_str(), "Ours")));
    let writes = registry.run(|it| it.with_menus(menus)).await;
    assert_eq!((writes.len(), registry.names().len()), (12, 100));
    let mut spans = writes.windows(6).map(|six| six[5].at - six[0].at);
    assert!(spans.all(|span| span >= Duration::from_secs(20)));
}

async fn odd_commands() -> Vec<Value> {
    let long = "é".repeat(300);
    let direct = [("Status", "Both"), ("new", &long), ("two words", "No")];
    let menus = (Menus::new(direct).with_groups([direct[0]])).with_user(11, [("model", "Mine")]);
    let writes = Registry::default().run(|it| it.with_menus(menus)).await;
    writes.iter().map(Recorded::json).collect()
}

#[tokio::test(start_paused = true)]
async fn a_command_is_offered_where_everybody_may_use_it() {
    let [new, status] = odd_commands().await.try_into().unwrap();
    assert_eq!(new["contexts"], json!([1]));
    assert_eq!(new["description"], "é".repeat(100));
    assert_eq!(status["name"], "status");
    assert_eq!(status["contexts"], json!([0, 1]));
}

#[tokio::test(start_paused = true)]
#[ignore = "needs TOWER_REPLY_SPECS"]
async fn each_command_fits_the_spec() {
    let document = spec::load("discord.openapi.json");
    let schema = &document["components"]["schemas"]["ApplicationCommandCreateRequest"];
    for command in odd_commands().await {
        spec::assert_fits(&document, schema, &command);
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_that_cannot_be_read_is_not_written_and_does_not_stop_receiving() {
    for (failure, tries) in [
        (Reply::bytes(502, "<html>"), 3),
        (Reply::json(200, json!({ "ok": true })), 3),
        (refusal(403, 50001, "Missing Access"), 1),
    ] {
        let http = FakeHttp::new(move |request| match request.is("/commands") {
            true => failure.clone(),
            false => success(request),
        });
        let recorder = Recorder::default();
        let mut bot = Listening::with(&http, recorder.intake(), |it| it.with_menus(menus()));
        let mut peer = bot.ready().await;
        keep_alive(&mut peer, Duration::from_secs(150)).await;
        dispatch(&mut peer, 2, "MESSAGE_CREATE", message(json!({}))).await;
        assert_eq!(recorder.take_one().text(), "hi");
        assert_eq!(bot.health.problem(), None);
        assert_eq!(http.requests_to("/commands").len(), tries);
        assert!(http.requests().iter().all(|it| it.method == "GET"));
    }
}

fn application(answer: Value) -> FakeHttp {
    FakeHttp::new(move |request| match request.is("/applications/@me") {
        true => Reply::json(200, answer.clone()),
        false => success(request),
    })
}

#[tokio::test(start_paused = true)]
async fn the_content_intent_is_judged_by_the_applications_flags() {
    for (flags, is_asked_for, words) in [
        (1 << 18, true, None),
        (1 << 19, true, None),
        (1 << 19, false, Some("does not ask")),
        (1 << 23, true, Some("refuses the connection")),
        (0, false, Some("cannot read a quoted message")),
    ] {
        let http = application(json!({ "id": "98", "flags": flags }));
        let discord = discord(http).with_message_content(is_asked_for);
        let problems = discord.setup_problems().await.unwrap();
        assert_eq!(problems.len(), usize::from(words.is_some()));
        assert!(problems.concat().contains(words.unwrap_or_default()));
    }
}

#[tokio::test(start_paused = true)]
async fn an_interactions_url_is_named_and_gets_no_commands() {
    let url = "https://a.example";
    let http = application(json!({ "id": "98", "flags": 0, "interactions_endpoint_url": url }));
    let problems = discord(http.clone()).setup_problems().await.unwrap();
    assert!(problems[1].contains("Interactions Endpoint URL"));
    let intake = Recorder::default().intake();
    let mut bot = Listening::with(&http, intake, |it| it.with_menus(menus()));
    keep_alive(&mut bot.ready().await, Duration::from_secs(60)).await;
    let [read] = http.requests_to("/commands").try_into().unwrap();
    assert_eq!(read.method, "GET");
}
