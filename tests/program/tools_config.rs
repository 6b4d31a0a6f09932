//! `[tools]`, its servers and the builder's tools, as an operator sees them.

use std::fs;

use serde_json::json;
use tower::{ServiceExt, service_fn};
use tower_reply::{
    BoxError,
    channel::terminal::Terminal,
    gateway::{Gateway, Loader},
    message::Tool,
    tools::{Permission, ToolContext, ToolHandler, ToolRequest},
};

use crate::{
    support::{Answer, FakeTelegram, Program, Server, eventually, update},
    tools_support::{Hotel, STDIO_SERVER, message_with, model, offered},
};

const LOCAL: &str = "[tools.mcp.local]\ncommand = ['/bin/sh', 'server.sh']\n\
                     env = { GREETING = 'hello' }\nallow = ['*']\n";
const ALL_CHAT_TOOLS: &str =
    "[tools]\nchat = ['react', 'poll', 'send_file', 'send_sticker', 'offer_choices']\n";

fn life(program: &Program, file: &str) -> String {
    fs::read_to_string(program.path(file)).unwrap_or_default()
}

#[tokio::test]
async fn channels_share_one_server_which_ends_after_the_drain() {
    let (model, telegram) = (model().await, FakeTelegram::start().await);
    let sms = format!(
        "[channels.sms]\naccount_sid = 'AC{0}'\nauth_token = '{0}'\nbase_url = '{1}'\n\
         public_url = '{1}/webhooks/sms'\n",
        "0".repeat(32),
        telegram.0.url
    );
    let config = format!("{}{}{sms}{LOCAL}", model.config(), telegram.config());
    let program = Program::with_config(&config).with_file("server.sh", STDIO_SERVER);
    for command in [&["check"][..], &["status"], &["dead-letters", "list"]] {
        let ended = program.run(command, "").await;
        assert_eq!(ended.code, Some(0), "{ended:?}");
    }
    assert_eq!(life(&program, "life"), "");

    let mut gateway = program.serve(&config).await;
    let is_up = async || {
        let (_, metrics) = gateway.get("/metrics").await;
        (metrics.contains("mcp_server_up{server=\"local\"} 1")).then_some(())
    };
    eventually("the server to be connected", is_up).await;
    // The message is still in its debounce window when the drain begins.
    gateway.telegram(&update(1, 7, 7, "call where {}")).await;
    gateway.stop().await;
    message_with(&telegram, " hello").await;
    assert_eq!(life(&program, "life"), "started\nended\n");
}

#[tokio::test]
async fn the_terminal_has_tools_and_approval_and_a_command_starts_beside_the_config() {
    let model = model().await;
    let config = format!("{}{}", model.config(), LOCAL.replace("allow", "confirm"));
    let program = Program::new().with_env("SECRET", "leaked");
    fs::create_dir(program.path("inn")).unwrap();
    let program =
        (program.with_file("inn/bot.toml", config)).with_file("inn/server.sh", STDIO_SERVER);
    let input = "call where {}\n/approve\n/approve\n/help\n";
    let ended = program.run(&["--config", "inn/bot.toml"], input).await;
    assert_eq!(ended.code, Some(0), "{ended:?}");
    assert_eq!(
        ended.stdout.matches("Result: inn hello\n").count(),
        1,
        "{ended:?}"
    );
    let (_, help) = ended.stdout.split_once("/new").unwrap();
    assert!(
        help.contains("/approve") && help.contains("/deny"),
        "{help}"
    );
    assert_eq!(life(&program, "inn/life"), "started\nended\n");
}

#[tokio::test]
async fn a_server_that_is_down_leaves_the_gateway_ready_and_answering() {
    let (model, telegram) = (model().await, FakeTelegram::start().await);
    let down = Server::start(|_| Answer::json(503, json!({}))).await;
    let tools = format!("[tools.mcp.down]\nurl = '{}'\nallow = ['*']\n", down.url);
    let config = format!("{}{}{tools}", model.config(), telegram.config());
    let program = Program::with_config(&config);
    let gateway = program.serve(&config).await;
    gateway.telegram(&update(1, 7, 7, "hi")).await;
    assert_eq!(telegram.wait_for_texts(1).await, ["Hello."]);
    assert_eq!(gateway.get("/readyz").await.0, 200);
    let (_, metrics) = gateway.get("/metrics").await;
    assert!(metrics.contains("mcp_server_up{server=\"down\"} 0"));

    let ended = program.run(&[], "hi\n").await;
    assert_eq!(ended.stdout.trim(), "Hello.");
    assert!(ended.stderr.contains("`down`"), "{ended:?}");
}

#[tokio::test]
async fn approve_and_deny_are_commands_only_where_a_tool_can_need_them() {
    let (model, hotel) = (model().await, Hotel::start().await);
    let only_allowed = format!(
        "[tools.mcp.hotel]\nurl = '{}'\nallow = ['*']\n",
        hotel.0.url
    );
    for (tools, has_them) in [
        ("", false),
        (ALL_CHAT_TOOLS, false),
        (&only_allowed, false),
        (&hotel.config(), true),
    ] {
        let telegram = FakeTelegram::start().await;
        let config = format!("{}{}{tools}", model.config(), telegram.config());
        let program = Program::new();
        let gateway = program.serve(&config).await;
        gateway.telegram(&update(1, 7, 7, "/help")).await;
        let help = telegram.wait_for_texts(1).await.concat();
        let menu = telegram.0.wait_for("/setMyCommands", 1).await[0].json();
        for name in ["approve", "deny"] {
            assert_eq!(help.contains(name), has_them, "{tools}\n{help}");
            assert_eq!(menu.to_string().contains(name), has_them, "{tools}\n{menu}");
        }
    }
}

#[tokio::test]
async fn chat_tools_are_offered_only_if_listed_and_where_the_platform_can() {
    let model = model().await;
    Program::with_config(&model.config()).run(&[], "hi\n").await;
    assert!(model.calls()[0].get("tools").is_none());

    let config = format!("{}{ALL_CHAT_TOOLS}", model.config());
    let input = "call offer_choices {\"question\":\"Which?\",\"options\":[\"*a*\",\"b\"]}\n";
    let ended = Program::with_config(&config).run(&[], input).await;
    assert!(
        ended.stdout.starts_with("Which?\n\n1. *a*\n2. b\n"),
        "{ended:?}"
    );
    let in_terminal = ["offer_choices", "poll", "react", "send_file"];
    assert_eq!(offered(&model), in_terminal);

    let (telegram, program) = (FakeTelegram::start().await, Program::new());
    let gateway = program.serve(&(config + &telegram.config())).await;
    gateway.telegram(&update(1, 7, 7, "hi")).await;
    telegram.wait_for_texts(1).await;
    assert_eq!(
        offered(&model),
        [&in_terminal[..], &["send_sticker"]].concat()
    );
}

#[tokio::test]
async fn a_probe_lists_the_tools_and_fails_on_a_listed_one_that_does_not_exist() {
    let hotel = Hotel::start().await;
    let probe = async |config: &str| {
        let program = Program::with_config(config);
        program.run(&["check", "--probe"], "").await
    };
    let ended = probe(&hotel.config()).await;
    let line = "tools.mcp.hotel: availability (allow, repeatable), book (confirm), ";
    assert!(ended.stdout.contains(line), "{ended:?}");
    assert!(ended.stdout.contains("demolish (not offered)"));
    assert_eq!(ended.code, Some(0));

    let ended = probe(&hotel.config().replace("'book'", "'bok'")).await;
    let failure = ended.stdout.lines().find(|line| line.contains("FAILED"));
    assert!(failure.unwrap().contains("bok"), "{ended:?}");
    assert_eq!(ended.code, Some(1));
    assert!(hotel.effects().is_empty());
}

#[tokio::test]
async fn no_secret_of_a_server_is_printed() {
    let refusing = Server::start(|_| Answer::json(401, json!({}))).await;
    let config = format!(
        "[tools.mcp.remote]\nurl = '{}/s/canary0123456789/mcp?key=canary-query'\n\
         headers = {{ Authorization = 'Bearer canary-header' }}\nallow = ['*']\n\
         [tools.mcp.local]\nenv = {{ DB = 'canary-env' }}\nallow = ['*']\n\
         command = ['/bin/sh', '-c', ':', '--token', 'canary-a', '--api-key=canary-b', 'db://u:canary-c@h/d']\n",
        refusing.url
    );
    for command in [&["check"][..], &["check", "--probe"]] {
        let ended = Program::with_config(&config).run(command, "").await;
        assert!(ended.stdout.contains("[tools.mcp.remote]"), "{ended:?}");
        assert!(ended.stdout.contains("\"/bin/sh\""), "{ended:?}");
        assert!(!format!("{ended:?}").contains("canary"), "{ended:?}");
    }
    let loaded = loader().parse_toml(&config).unwrap();
    assert!(!format!("{loaded:?}").contains("canary"));
}

fn loader() -> Loader {
    Loader::new().with_environment(|_| None)
}

#[test]
fn a_mistake_in_the_section_names_its_key() {
    let telegram = "channels.telegram.bot_token = '1:a'";
    for (keys, told) in [
        (
            "chat = ['react', 'pol']",
            "tools.chat[1]: unknown chat tool; did you mean `poll`?",
        ),
        ("max_rounds = 0", "tools.max_rounds: "),
        ("max_chat_sends = 0", "tools.max_chat_sends: "),
        ("max_round = 3", "did you mean `max_rounds`?"),
        ("mcp.hotel.allow = ['a']", "tools.mcp.hotel"),
        ("mcp.hotel.comand = ['a']", "did you mean `command`?"),
        (
            "stickers.telegram.hi = '1'",
            "add `send_sticker` to `tools.chat`",
        ),
        (
            "chat = 'send_sticker'\nstickers.telegram.hi = ''",
            "tools.stickers.telegram.hi: ",
        ),
        (
            "chat = 'send_sticker'\nstickers.telgram.hi = '1'",
            "did you mean `telegram`?",
        ),
        (
            "mcp.a = { command = 'a', confirm = '*' }\n[commands]\nowners_only = '/deny'",
            "commands.owners_only: /deny is always open to the person who asked",
        ),
    ] {
        let config = format!("store.url = 'memory'\n{telegram}\n[tools]\n{keys}");
        let error = loader().parse_toml(&config).and_then(Gateway::new);
        let error = error.unwrap_err().to_string();
        assert!(error.contains(told), "{keys}: {error}");
    }
}

#[tokio::test]
async fn a_program_adds_tools_of_its_own() {
    let tool = |name: &str| {
        let run = service_fn(async |request: ToolRequest| {
            Ok::<_, BoxError>(format!("for {}", request.context.sender().unwrap().id()))
        });
        ToolHandler::new(Tool::new(name, "", json!({ "type": "object" })), run)
    };
    let model = model().await;
    let config = format!(
        "store.url = 'memory'\ntools.chat = 'poll'\n{}",
        model.config()
    );
    let builder = || Gateway::builder(loader().parse_toml(&config).unwrap());
    let gateway = builder()
        .with_tool(tool("book").with_permission(Permission::Confirm))
        .with_tool_source(move |_: &ToolContext| vec![tool("rooms")])
        .build()
        .unwrap();
    let (shown, lines) = std::sync::mpsc::channel();
    let terminal =
        Terminal::new(move |piece| shown.send(piece.to_owned()).map_err(std::io::Error::other));
    let bot = gateway.terminal_bot(&terminal, false).unwrap();
    for line in ["call book {}", "/approve"] {
        bot.clone().oneshot(terminal.message(line)).await.unwrap();
    }
    assert_eq!(lines.try_iter().last().unwrap(), "Result: for you");
    assert_eq!(offered(&model), ["book", "poll", "rooms"]);

    for (names, told) in [
        (["a", "a"], "given twice"),
        (["a", "a b"], "no tool name"),
        (["a", "poll"], "tools.chat"),
    ] {
        let builder = (names.map(tool).into_iter()).fold(builder(), |it, tool| it.with_tool(tool));
        let error = builder.build().unwrap_err().to_string();
        assert!(error.contains(told), "{error}");
    }
}

#[test]
fn a_model_names_a_sticker_by_its_id_only_where_it_could_guess_nobodys_file() {
    use tower_reply::channel::{
        Capability, Channel, discord::Discord, line::Line, slack::Slack, sms::Sms,
        telegram::Telegram, whatsapp::WhatsApp,
    };
    let http = || tower_reply::transport::Client::new().unwrap();
    let takes_ids = |channel: &dyn Channel| channel.capabilities().contains(&Capability::Stickers);
    assert!(takes_ids(&Telegram::new(http(), "1:t").unwrap()));
    assert!(takes_ids(&Discord::new(http(), "t").unwrap()));
    assert!(takes_ids(&Line::new(http(), "t").unwrap()));
    assert!(!takes_ids(&WhatsApp::new(http(), "1", "t").unwrap()));
    assert!(!takes_ids(&Slack::new(http(), "t").unwrap()));
    assert!(!takes_ids(&Sms::new(http(), "AC1", "t").unwrap()));
}

#[test]
fn elevated_tools_without_an_owner_get_a_warning() {
    for (list, is_warned) in [("allow_from", true), ("owners", false)] {
        let config = format!(
            "[channels.telegram]\nbot_token = '1:a'\n{list} = ['7']\n\
             [tools.mcp.hotel]\ncommand = ['a']\nelevated = ['refund']"
        );
        let warnings = loader().parse_toml(&config).unwrap().warnings().concat();
        assert_eq!(warnings.contains("tools.mcp.hotel.elevated"), is_warned);
    }
}
