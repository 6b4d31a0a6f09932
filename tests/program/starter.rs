//! `init`, and the steps that it prints.

use std::fs;

use serde_json::json;
use tower_reply::gateway::Loader;

use crate::support::{BOT_TOKEN, FakeTelegram, Model, Program, WEBHOOK_SECRET, update};

fn written(program: &Program) -> String {
    fs::read_to_string(program.path("tower-reply.toml")).unwrap()
}

#[tokio::test]
async fn the_printed_variables_are_all_that_each_channel_needs() {
    let program = Program::new();
    let channels = Loader::new().channel_names();
    let init = program
        .run(&[&["init"], &channels[..], &["LINE"]].concat(), "")
        .await;
    assert_eq!(init.code, Some(0), "{init:?}");

    // The lines are pasted as they are, and then filled in.
    let mut variables = String::new();
    let lines: Vec<_> = init.stdout.lines().collect();
    for pair in lines.windows(2) {
        let (hint, Some(name)) = (pair[0], pair[1].strip_suffix('=')) else {
            continue;
        };
        assert!(hint.trim().starts_with("# "), "{name} has no hint");
        let value = match name.trim() {
            "TELEGRAM_BOT_TOKEN" => "1:x",
            "TWILIO_ACCOUNT_SID" => "AC1",
            "TWILIO_PUBLIC_URL" => "https://bot.example/webhooks/sms",
            _ => "1234",
        };
        variables += &format!("{hint}\n{name}={value}\n");
    }
    let unset = program.run(&["check"], "").await.stderr;
    let errors = Vec::from_iter(unset.lines().filter(|line| line.starts_with("error: ")));
    assert_eq!(errors.len(), variables.lines().count() / 2 - 1, "{unset}");
    assert!(errors.iter().all(|line| line.ends_with("add it to `.env`")));
    assert!(
        unset.contains("there is no model to answer with"),
        "{unset}"
    );

    let checked = program
        .with_file(".env", variables)
        .run(&["check"], "")
        .await;
    assert_eq!(checked.code, Some(0), "{checked:?}");
    let closed = checked.stderr.matches("so nobody may talk to the bot");
    assert_eq!(closed.count(), channels.len());
    let verdict = format!("valid, with {} warnings.\n", channels.len());
    assert!(checked.stderr.ends_with(&verdict), "{checked:?}");
}

#[tokio::test]
async fn the_steps_lead_from_a_bot_for_nobody_to_one_for_guests() {
    let (model, telegram) = (Model::saying("Welcome.").await, FakeTelegram::start().await);
    let variables = format!(
        "OPENAI_BASE_URL={}\nTELEGRAM_BOT_TOKEN={BOT_TOKEN}",
        model.0.url
    );
    let program = Program::new().with_file(".env", variables);
    let steps = program.run(&["init", "telegram"], "").await.stdout;
    for words in ["refused a sender", "`owners`", "[\"*\"]", "prompt.md"] {
        assert!(steps.contains(words), "{steps}");
    }
    let stand_in = format!(
        "base_url = '{}'\nwebhook_secret = '{WEBHOOK_SECRET}'\n",
        telegram.0.url
    );
    let config = written(&program).replace(":8080", ":0") + &stand_in;
    assert!(config.lines().count() < 25, "{config}");

    let program = program.with_file("tower-reply.toml", &config);
    let mut gateway = program.start(program.command(&["serve"])).await;
    gateway.telegram(&update(1, 77, 77, "hi")).await;
    gateway.wait_for_log("sender=\"77\"").await;
    gateway.stop().await;
    assert!(gateway.log().contains("who=\"nobody\"") && telegram.texts().is_empty());

    let config = config
        .replace("owners = []", "owners = [77]")
        .replace("allow_from = []", "allow_from = [\"*\"]")
        .replace("# system_prompt", "system_prompt");
    let program = program
        .with_file("tower-reply.toml", config)
        .with_file("prompt.md", "You are a concierge.\n");
    let gateway = program.start(program.command(&["serve"])).await;
    gateway.telegram(&update(2, 88, 88, "hi")).await;
    assert_eq!(telegram.wait_for_texts(1).await, ["Welcome."]);
    let system = &model.calls()[0]["messages"][0];
    assert_eq!(system["role"], json!("system"));
    assert!(
        system["content"]
            .as_str()
            .unwrap()
            .starts_with("You are a concierge.")
    );
    assert!(gateway.log().contains("owners 77; anyone else, as a guest"));
}

#[tokio::test]
async fn plain_init_has_an_example_channel_and_never_overwrites() {
    let program = Program::new().with_env("TELEGRAM_BOT_TOKEN", "1:t");
    assert_eq!(program.run(&["init"], "").await.code, Some(0));
    let checked = program.run(&["check"], "").await;
    assert!(checked.code == Some(0) && !checked.stdout.contains("[channels"));
    assert!(!checked.stderr.contains("tower-reply init"), "{checked:?}");

    let starter = written(&program);
    let (start, example) = starter.split_once("# [channels").unwrap();
    let edited = format!("{start}[channels{}", example.replace("\n# ", "\n"));
    let program = program.with_file("tower-reply.toml", &edited);
    let checked = program.run(&["check"], "").await;
    assert!(
        checked.stdout.contains("[[channels.telegram]]"),
        "{checked:?}"
    );

    assert_eq!(program.run(&["init", "line"], "").await.code, Some(1));
    assert_eq!(written(&program), edited);
}

#[tokio::test]
async fn a_misspelt_channel_writes_nothing() {
    let program = Program::new();
    let ended = program.run(&["init", "line", "telgram"], "").await;
    assert_eq!(ended.code, Some(2));
    assert!(ended.stderr.contains("'telegram'"), "{ended:?}");
    assert!(!program.path("tower-reply.toml").exists());
}

#[tokio::test]
async fn the_steps_name_the_config_that_was_written() {
    let program = Program::new();
    fs::create_dir(program.path("my bot")).unwrap();
    let ended = program
        .run(&["init", "line", "-c", "my bot/a.toml"], "")
        .await;
    for words in [
        "my bot/.env",
        "`tower-reply serve --config 'my bot/a.toml'`",
    ] {
        assert!(ended.stdout.contains(words), "{ended:?}");
    }
}

#[tokio::test]
async fn each_shell_gets_completions() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = Program::new().run(&["completions", shell], "").await.stdout;
        assert!(
            script.contains("dead-letters") && script.contains("env-file"),
            "{shell}"
        );
    }
}

#[tokio::test]
async fn bash_completes_what_follows_a_command() {
    const COMPLETE: &str = r#"eval "$SCRIPT"; COMP_WORDS=("$0" "$@"); COMP_CWORD=$#
        read -ra spec <<< "$(complete -p "$0")"
        "${spec[${#spec[@]}-2]}" "$0" "${COMP_WORDS[$#]}" "${COMP_WORDS[$#-1]}"; echo "${COMPREPLY[@]}""#;
    let script = Program::new()
        .run(&["completions", "bash"], "")
        .await
        .stdout;
    for (typed, completed) in [
        ("che", "check"),
        ("check --pr", "--probe"),
        ("init te", "telegram"),
        ("dead-letters re", "replay"),
        ("dead-letters replay --al", "--all"),
    ] {
        let mut bash = std::process::Command::new("bash");
        bash.args(["-c", COMPLETE, "tower-reply"])
            .args(typed.split(' '));
        let output = bash.env("SCRIPT", &script).output().unwrap();
        assert_eq!(
            String::from_utf8_lossy(&output.stdout).trim(),
            completed,
            "{typed}"
        );
    }
}
