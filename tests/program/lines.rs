//! `reply.notices` and `reply.welcome`.

use tower_reply::{
    gateway::{Config, Gateway, Loader},
    lines::{Line, built_in},
};

use crate::support::{FakeTelegram, Model, Program, eventually, update};

const SMS: &str =
    "[channels.sms]\naccount_sid = 'AC1'\nauth_token = 't'\npublic_url = 'https://a.test/sms'\n";

fn parse(text: &str) -> Result<Config, String> {
    let loader = Loader::new().with_environment(|_| None);
    let loader = loader.with_lines(&[
        Line::text("own_line", "Mine, {name}."),
        Line::text("own_braces", "{{a}}"),
    ]);
    let config = loader.parse_toml(&format!("store.url = 'memory'\n{text}"));
    let config = config.map_err(|error| error.to_string())?;
    Gateway::new(config.clone()).map_err(|error| error.to_string())?;
    Ok(config)
}

#[tokio::test]
async fn a_mistake_names_the_key_and_suggests_what_was_meant() {
    let too_long = format!("{SMS}notices.shortened = '{}'", "ก".repeat(900));
    for (text, error) in [
        (
            "reply.notices.faild = 'ก'",
            "reply.notices.faild: unknown key; did you mean `failed`?",
        ),
        (
            "reply.notices.commandOff = '{comand}'",
            "reply.notices.commandOff: unknown placeholder; this line has {command}",
        ),
        (
            "reply.notices.own_line = '{nam}'",
            "reply.notices.own_line: unknown placeholder; this line has {name}",
        ),
        (
            "reply = { welcome = 'a', notices.welcome = 'b' }",
            "reply.welcome: `notices.welcome` sets the same line",
        ),
        (
            &format!("{SMS}shortened_notice = 'a'\nnotices.shortened = 'b'"),
            "channels.sms.shortened_notice: `notices.shortened` sets the same line",
        ),
        (
            "queue.overflow_notice = 'a'\nreply.notices.overflow = 'b'",
            "queue.overflow_notice: `reply.notices.overflow` sets the same line",
        ),
        (
            "reply.notices.discord_option = 'ข้อความ (ถ้ามี)'",
            "reply.notices.discord_option: Discord takes only letters",
        ),
        (
            "reply.notices.help_new = ''",
            "reply.notices.help_new: must not be empty",
        ),
        (
            "reply.notices = { cut_short = '', cutShort = '' }",
            "this key is given twice",
        ),
        ("reply.notices = 'ก'", "reply.notices: expected a table"),
        (
            &format!("{SMS}notices.stoped = 'ก'"),
            "channels.sms.notices.stoped: unknown key; did you mean `stopped`?",
        ),
        (&too_long, "notices.shortened: must fit in one message"),
    ] {
        let found = parse(text).unwrap_err();
        assert!(found.contains(error), "{found}");
    }
}

#[tokio::test]
async fn a_channel_overrides_single_lines_in_either_spelling() {
    for (reply, channel, welcome) in [
        ("welcome = 'all'", "", "all"),
        ("welcome = 'all'", "notices.welcome = 'own'", "own"),
        ("notices.welcome = 'all'", "welcome = 'own'", "own"),
        ("welcome = 'all'", "welcome = ''", ""),
        ("notices.welcome = 'all'", "", "all"),
    ] {
        let text = format!(
            "[reply]\n{reply}\nnotices.failed = 'f'\n{SMS}{channel}\nnotices.cutShort = 'c'"
        );
        let printed: toml::Value =
            toml::from_str(&parse(&text).unwrap().to_toml().unwrap()).unwrap();
        let sms = &printed["channels"]["sms"][0];
        let mut notices = sms["notices"].as_table().unwrap().clone();
        let welcomes = [notices.remove("welcome"), sms.get("welcome").cloned()];
        assert_eq!(
            Vec::from_iter(welcomes.into_iter().flatten()),
            [welcome.into()],
            "{text}"
        );
        assert_eq!(notices, toml::toml! { cut_short = "c" failed = "f" });
    }
}

#[tokio::test]
async fn the_printed_table_has_every_line_and_reads_back_the_same() {
    let config = "reply.notices.welcome = \"ก \\\"ข\\\"\\n$${x}\"";
    let printed = parse(config).unwrap().lines_to_toml();
    assert_eq!(parse(&printed).unwrap().lines_to_toml(), printed);
    let table: toml::Value = toml::from_str(&printed).unwrap();
    let table = table["reply"]["notices"].as_table().unwrap();
    assert_eq!(table.len(), built_in().len() + 2);
    assert_eq!(table["own_line"].as_str(), Some("Mine, {name}."));
    assert_eq!(table["own_braces"].as_str(), Some("{a}"));
}

#[tokio::test]
async fn the_printed_table_leaves_a_line_to_its_other_name() {
    let config =
        "queue.overflow_notice = 'Busy {now}'\n[reply]\nwelcome = 'Hi'\nshortened_notice = 'Cut'\n";
    let printed = parse(config).unwrap().lines_to_toml();
    for (key, other) in [
        ("welcome", "reply.welcome"),
        ("shortened", "reply.shortened_notice"),
        ("overflow", "queue.overflow_notice"),
    ] {
        assert!(
            printed.contains(&format!("\n# `{key}` is set by `{other}`.")),
            "{key}"
        );
    }
    let pasted = parse(&format!("{config}{printed}")).unwrap();
    assert_eq!(pasted.lines_to_toml(), printed);
    let resolved: toml::Value = toml::from_str(&pasted.to_toml().unwrap()).unwrap();
    assert_eq!(resolved["reply"]["notices"].get("welcome"), None);
}

#[tokio::test]
async fn braces_in_the_notices_of_version_0_1_load() {
    let config = format!(
        "queue.overflow_notice = '{{a}}'\n[reply]\nshortened_notice = '{{b}}'\n\
         notices = {{ failed = '{{c}}', cut_short = '{{}}', token_limit = '{{{{d}}}}' }}\n\
         {SMS}shortened_notice = '… {{more}}'"
    );
    assert!(
        parse(&config)
            .unwrap()
            .lines_to_toml()
            .contains("token_limit = \"{{d}}\"")
    );
}

#[tokio::test]
async fn a_guest_on_telegram_meets_only_thai() {
    let (model, telegram) = (Model::saying("ห้องว่างค่ะ").await, FakeTelegram::start().await);
    let others = built_in()
        .into_iter()
        .filter(|line| line.key() != "welcome");
    let table: String = others
        .map(|line| format!("{} = 'ไทย'\n", line.key()))
        .collect();
    let config = format!(
        "{}{}[reply]\nwelcome = '**สวัสดี** ค่ะ'\n[reply.notices]\n{table}",
        model.config(),
        telegram.config()
    );
    let program = Program::new();
    let mut gateway = program.serve(&config).await;
    for (id, text, texts) in [(1, "/start", 1), (2, "/start room_12", 3), (3, "/new", 4)] {
        gateway.telegram(&update(id, 7, 7, text)).await;
        telegram.wait_for_texts(texts).await;
    }
    let welcome = "<b>สวัสดี</b> ค่ะ";
    assert_eq!(telegram.texts(), [welcome, welcome, "ห้องว่างค่ะ", "ไทย"]);
    assert!(
        Model::messages(&model.calls()[0])
            .concat()
            .contains("\"room_12\"")
    );

    let owners = async || {
        (telegram.0.requests("/setMyCommands").into_iter())
            .find(|it| it.json()["scope"]["type"] == "chat")
    };
    eventually("the owner's menu", owners).await;
    gateway.stop().await;
    for menu in telegram.0.requests("/setMyCommands") {
        for entry in menu.json()["commands"].as_array().unwrap() {
            assert!(
                entry["description"].as_str().unwrap().starts_with("ไทย"),
                "{entry}"
            );
        }
    }
}

#[tokio::test]
async fn check_prints_the_table_without_the_channels_tokens() {
    let config = "reply.notices.welcome = 'สวัสดี'\nchannels.telegram.bot_token = '${UNSET_TOKEN}'";
    let ended = Program::with_config(config)
        .run(&["check", "--lines"], "")
        .await;
    assert_eq!(ended.code, Some(0), "{}", ended.stderr);
    assert!(
        ended.stdout.contains("Markdown.\nwelcome = \"สวัสดี\"\n"),
        "{}",
        ended.stdout
    );
    let again = Program::with_config(&ended.stdout)
        .run(&["check", "--lines"], "")
        .await;
    assert_eq!(again.stdout, ended.stdout);
}
