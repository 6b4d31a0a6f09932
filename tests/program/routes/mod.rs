//! `[[routes]]`, as chats see them.

mod config;

use serde_json::{Value, json};
use tower::ServiceExt;
use tower_reply::{channel::discord::Discord, message::SendError, transport::Client};

use crate::{
    support::{
        Answer, FakeTelegram, Model, Program, Server, SocketServer, WEBHOOK_SECRET, eventually,
        says, update,
    },
    tools_support::{Hotel, model, offered},
};

const QUICK: &str = "inbound.debounce_ms = 0\nreply.streaming = 'off'\n";

/// Answers with the model and the system prompt that it was asked with.
async fn mirror() -> Model {
    Model::start(|request| {
        let call = request.json();
        let first = &call["messages"][0];
        let system = first["content"]
            .as_str()
            .filter(|_| first["role"] == "system");
        let system = system
            .and_then(|text| text.lines().next())
            .unwrap_or("none");
        says(&format!("{} {system}", call["model"].as_str().unwrap()))
    })
    .await
}

fn in_topic(mut update: Value, topic: u64) -> Value {
    update["message"]["message_thread_id"] = topic.into();
    update["message"]["is_topic_message"] = true.into();
    update["message"]["chat"]["is_forum"] = true.into();
    update
}

#[tokio::test]
async fn a_thread_wins_over_its_chat_and_an_account_over_its_platform() {
    let (model, telegram) = (mirror().await, FakeTelegram::start().await);
    let account = |name| {
        let table = telegram
            .config()
            .replace("[channels.telegram]", "[[channels.telegram]]");
        format!("{table}name = '{name}'\nrequire_mention = false\n")
    };
    let routes = "
        [llm.aliases]
        quick = 'main/small'
        [[routes]]
        channel = 'telegram/work'
        system_prompt = 'work'
        [[routes]]
        channel = 'Telegram'
        system_prompt = 'any'
        model = 'main/medium'
        [[routes]]
        channel = 'telegram'
        chat = -100456
        system_prompt = '${file:billing.md}'
        [[routes]]
        channel = 'telegram'
        chat = '-100456'
        thread = 7
        model = 'Quick'
        [[routes]]
        channel = 'terminal'
        system_prompt = 'local'
    ";
    let accounts = account("home") + &account("work");
    let config = format!("{QUICK}{}{accounts}{routes}", model.config());
    let program = Program::with_config(&config).with_file("billing.md", "billing\n");
    let gateway = program.serve(&config).await;
    let cases = [
        ("home", update(1, 7, 7, "hi"), "medium any"),
        ("work", update(2, 8, 8, "hi"), "medium work"),
        ("work", update(3, -100456, 7, "hi"), "medium billing"),
        (
            "work",
            in_topic(update(4, -100456, 7, "hi"), 7),
            "small billing",
        ),
        (
            "home",
            in_topic(update(5, -100456, 7, "hi"), 8),
            "medium billing",
        ),
        ("home", update(6, 1, 1, "/status"), "Model: main/medium"),
    ];
    for (index, (account, update, answer)) in cases.into_iter().enumerate() {
        let path = format!("/webhooks/telegram/{account}");
        let secret = [("x-telegram-bot-api-secret-token", WEBHOOK_SECRET)];
        assert_eq!(
            gateway.post(&path, &secret, update.to_string()).await.0,
            200
        );
        let said = telegram.wait_for_texts(index + 1).await.remove(index);
        assert!(said.contains(answer), "{said}, and not {answer}");
    }
    let ended = program.run(&[], "hi\n").await;
    assert_eq!(ended.stdout.trim(), "m local", "{ended:?}");
}

#[tokio::test]
async fn prices_do_not_put_a_routes_model_on_the_menu_of_other_chats() {
    let (model, telegram) = (mirror().await, FakeTelegram::start().await);
    let config = format!(
        "{QUICK}commands.everyone = ['model']\n{}{}\
         [providers.main.models]\nlarge = {{ context_size = 9000 }}\nopen = {{}}\n\
         [[routes]]\nchannel = 'telegram'\nchat = 8\nmodel = 'main/large'\n",
        model.config(),
        telegram.config()
    );
    let program = Program::with_config(&config);
    let gateway = program.serve(&config).await;
    let said = [
        (7, "/model main/large"),
        (7, "hi"),
        (7, "/model open hi"),
        (8, "hi"),
    ];
    for (index, (user, text)) in said.into_iter().enumerate() {
        gateway
            .telegram(&update(index as u64 + 1, user, user as u64, text))
            .await;
        telegram.wait_for_texts(index + 1).await;
    }
    let asked = Vec::from_iter(model.calls().into_iter().map(|call| call["model"].clone()));
    assert_eq!(asked, ["m", "open", "large"]);
}

#[tokio::test]
async fn each_chat_has_only_the_tools_that_its_route_names() {
    let (model, telegram) = (model().await, FakeTelegram::start().await);
    let hotel = Hotel::start().await;
    let route =
        |chat, tools| format!("[[routes]]\nchannel = 'telegram'\nchat = {chat}\ntools = {tools}\n");
    let routes = [
        route(11, "[]"),
        route(12, "'hotel'"),
        route(13, "['availability', 'offerChoices']"),
        route(14, "['hotel.book', 'hotel.refund']"),
    ];
    let config = format!(
        "{QUICK}{}{}[tools]\nchat = ['react', 'offer_choices']\n{}{}",
        model.config(),
        telegram.config(),
        hotel.config(),
        routes.concat()
    );
    let program = Program::with_config(&config);
    let gateway = program.serve(&config).await;
    let is_up = async || {
        let (_, metrics) = gateway.get("/metrics").await;
        (metrics.contains("mcp_server_up{server=\"hotel\"} 1")).then_some(())
    };
    eventually("the hotel to be connected", is_up).await;
    let cases = [
        (
            10,
            &["availability", "book", "offer_choices", "react"][..],
            true,
        ),
        (11, &[], false),
        (12, &["availability", "book"], true),
        (13, &["availability", "offer_choices"], true),
        (14, &["book"], false),
    ];
    for (index, (chat, tools, runs)) in cases.into_iter().enumerate() {
        gateway
            .telegram(&update(chat, chat as i64, chat, "call availability {}"))
            .await;
        let said = telegram.wait_for_texts(index + 1).await.remove(index);
        assert_eq!(offered(&model), tools, "{chat}");
        assert_eq!(said.contains("availability done"), runs, "{chat}: {said}");
    }
    assert_eq!(hotel.effects().len(), 3);
}

#[tokio::test]
async fn the_probe_finds_a_slip_that_only_a_server_can_tell() {
    let (model, hotel) = (model().await, Hotel::start().await);
    let config = format!(
        "{}[tools.mcp.hotel]\nurl = '{}'\nallow = ['*']\n\
         [[routes]]\nchannel = 'terminal'\ntools = ['hotel.book', 'hotel.bok']\n",
        model.config(),
        hotel.0.url
    );
    let ended = Program::with_config(&config)
        .run(&["check", "--probe"], "")
        .await;
    let said = format!("{}{}", ended.stdout, ended.stderr);
    assert_ne!(ended.code, Some(0), "{said}");
    assert!(
        said.contains(r#"hotel: routes[0].tools[1]: there is no tool "bok" (it has"#),
        "{said}"
    );
}

#[tokio::test]
async fn a_discord_channels_route_covers_its_threads_and_a_categorys_covers_nothing() {
    const CHANNEL: &str = "200000000000000000";
    let (model, socket) = (mirror().await, SocketServer::start().await);
    let url = socket.url.clone();
    let api = Server::start(move |request| {
        let body = match request.path.rsplit('/').next().unwrap() {
            "bot" => json!({ "url": url, "shards": 1 }),
            "@me" => json!({ "id": "99", "username": "testbot", "flags": 0 }),
            "201" => json!({ "id": "201", "guild_id": "100", "type": 11, "parent_id": CHANNEL }),
            "202" => json!({ "id": "202", "guild_id": "100", "type": 0, "parent_id": CHANNEL }),
            "commands" if request.body.is_empty() => json!([]),
            _ => json!({ "id": "1" }),
        };
        Answer::json(200, body)
    });
    let api = api.await;
    let config = format!(
        "{QUICK}{}[channels.discord]\nbot_token = 'OTk.token.x'\nbase_url = '{}'\nallow_from = ['*']\n\
         require_mention = false\n[[routes]]\nchannel = 'discord'\nchat = {CHANNEL}\nsystem_prompt = 'support'\n",
        model.config(),
        api.url
    );
    let program = Program::with_config(&config);
    let _gateway = program.serve(&config).await;
    let mut discord = socket.accept().await;
    discord
        .send(json!({ "op": 10, "d": { "heartbeat_interval": 300_000 } }))
        .await;
    discord.next().await;
    let event = |number: u64, name, data| json!({ "op": 0, "s": number, "t": name, "d": data });
    let user = json!({ "id": "99", "username": "testbot", "bot": true });
    let ready = json!({ "session_id": "s1", "resume_gateway_url": socket.url, "user": user });
    discord.send(event(1, "READY", ready)).await;
    for (channel, answer) in [(201, "m support"), (202, "m none")] {
        let message = json!({
            "id": format!("30{channel}"), "channel_id": channel.to_string(), "guild_id": "100",
            "type": 0, "author": { "id": "7", "username": "ann" }, "content": "hi", "mentions": [],
        });
        discord
            .send(event(channel, "MESSAGE_CREATE", message))
            .await;
        let posts = api
            .wait_for(&format!("/channels/{channel}/messages"), 1)
            .await;
        assert_eq!(posts[0].json()["content"], answer);
    }
}

#[tokio::test]
async fn discords_outage_is_worth_a_retry_and_its_refusal_gives_no_wider_route() {
    let api = Server::start(|request| match request.path.ends_with("/1") {
        true => Answer::json(503, json!({})),
        false => Answer::json(403, json!({ "message": "Missing Access", "code": 50001 })),
    });
    let api = api.await;
    let discord = Discord::new(Client::new().unwrap(), "OTk.token.x").unwrap();
    let discord = discord.with_base_url(&api.url).unwrap();
    let parent = |chat| discord.parent_lookup().oneshot(discord.address(chat));
    let error = parent(1).await.unwrap_err();
    let error = error.find::<SendError>().unwrap();
    assert!(!error.is_permanent() && !error.is_outcome_unknown());
    let error = parent(2).await.unwrap_err();
    assert!(error.find::<SendError>().unwrap().is_permanent());
}

#[tokio::test]
async fn model_default_names_the_model_that_it_returns_to() {
    let model = mirror().await;
    let menu = "[providers.main.models.other]\n";
    let route = "[[routes]]\nchannel = 'terminal'\nmodel = 'main/small'\n";
    for (route, default) in [(route, "small"), ("", "m")] {
        let program = Program::with_config(&format!("{}{menu}{route}", model.config()));
        let input = "/model other\nhi\n/model default\n/status\nhi\n";
        let said = program.run(&[], input).await.stdout;
        let (_, after) = said.split_once("other none").expect(&said);
        assert_eq!(
            after.matches(&format!("main/{default}")).count(),
            2,
            "{said}"
        );
        assert!(after.contains(&format!("{default} none")), "{said}");
    }
}
