//! `[admin]`, its token, and the life of its listener.

use std::time::Duration;

use tokio::net::TcpListener;

use super::{Api, Bot, client::TOKEN, config};
use crate::{
    durability_load::{kill, status},
    support::{FakeTelegram, Model, Program, says, update},
};

#[tokio::test]
async fn the_token_is_checked_first_on_every_path_and_is_never_logged() {
    let program = Program::new().with_env("RUST_LOG", "trace");
    let mut gateway = program.serve(&config()).await;
    let api = Api::of(&gateway);
    let (shorter, upper) = (&TOKEN[..TOKEN.len() - 1], TOKEN.to_uppercase());
    for header in [
        String::new(),
        "Authorization: Bearer\r\n".into(),
        "Authorization: Bearer ข\r\n".into(),
        format!("Authorization: {TOKEN}\r\n"),
        format!("Authorization: Basic {TOKEN}\r\n"),
        format!("Authorization: Bearer {TOKEN}x\r\n"),
        format!("Authorization: Bearer {shorter}\r\n"),
        format!("Authorization: Bearer {upper}\r\n"),
        format!("X-Api-Key: {TOKEN}\r\n"),
    ] {
        // The body never comes, so it is not waited for.
        let headers = format!("{header}Content-Length: 10\r\n");
        let in_query = format!("/admin/chats?token={TOKEN}");
        for (method, url) in [
            ("POST", "/admin/send"),
            ("PUT", "/admin/send"),
            ("GET", "/unknown"),
            ("GET", &in_query),
        ] {
            let refusal = api.raw(method, url, &headers, "").await;
            let head = &refusal.head;
            assert!(head.contains("www-authenticate: bearer") && !head.contains("allow:"));
            refusal.error(401, "unauthorized");
        }
    }
    let loose = format!("authorization: bEaReR  {TOKEN}\r\n");
    api.raw("GET", "/admin/chats", &loose, "").await.expect(200);

    // Neither listener has the other's routes.
    api.get("/metrics").await.error(404, "unknown_route");
    let bearer = [("authorization", &*format!("Bearer {TOKEN}"))];
    assert_eq!(gateway.post("/admin/send", &bearer, "{}").await.0, 404);

    gateway.stop().await;
    let log = gateway.log();
    assert!(log.contains("refused a missing or wrong token"), "{log}");
    assert!(!log.contains(shorter) && !log.contains(&upper), "{log}");
}

#[tokio::test]
async fn a_weak_token_or_a_bad_address_is_a_mistake_for_check_and_serve() {
    let token = format!("token = '{TOKEN}'");
    for (table, words) in [
        ("", "admin.token"),
        ("token = 'hunter2-hunter2'", "at least 16"),
        ("token = '  hunter2-hunter2  '", "at least 16"),
        ("token = 'hunter2-รหัสผ่านยาวๆ'", "all ASCII"),
        ("token = '${UNSET}'", "UNSET"),
        (&format!("{token}\nlisten = '8081'"), "admin.listen"),
        (&format!("{token}\nport = 8081"), "admin.port"),
        (
            &format!("{token}\nlisten = '127.0.0.1:8080'"),
            "server.listen",
        ),
    ] {
        let program = Program::with_config(&format!("[admin]\n{table}"));
        for command in ["check", "serve"] {
            let ended = program.run(&[command], "").await;
            let mistakes = ended.stderr.lines().filter(|it| it.contains("admin."));
            assert_eq!((ended.code, mistakes.count()), (Some(2), 1), "{ended:?}");
            let output = ended.stdout + &ended.stderr;
            assert!(output.contains(words), "{output}");
            assert!(!output.contains("hunter2") && !output.contains(TOKEN));
        }
    }
}

#[tokio::test]
async fn check_shows_loopback_by_default_hides_the_token_and_warns_of_a_public_address() {
    let check = async |config: &str| {
        let ended = Program::with_config(config).run(&["check"], "").await;
        assert_eq!(ended.code, Some(0), "{ended:?}");
        ended.stdout + &ended.stderr
    };
    assert!(!check("").await.contains("[admin]"));
    let token = "admin.token = 'sixteen-letters!'\n";
    let shown = check(token).await;
    let table = "[admin]\nlisten = \"127.0.0.1:8081\"\ntoken = \"[redacted]\"";
    assert!(shown.contains(table) && !shown.contains("TLS"), "{shown}");
    let shown = check(&format!("{token}admin.listen = '0.0.0.0:8081'")).await;
    assert!(shown.contains("admin.listen: other machines"), "{shown}");
}

#[tokio::test]
async fn a_port_that_is_taken_is_named_and_nothing_is_served() {
    let (taken, model) = (
        TcpListener::bind("127.0.0.1:0").await,
        Model::saying("").await,
    );
    let address = taken.as_ref().unwrap().local_addr().unwrap().to_string();
    let admin = config().replace("127.0.0.1:0", &address);
    let config = format!("server.listen = '127.0.0.1:0'\n{admin}{}", model.config());
    let ended = Program::with_config(&config).run(&["serve"], "").await;
    assert_eq!(ended.code, Some(1));
    let said = |words| ended.stderr.contains(words);
    assert!(
        said(&*address) && said("`admin.listen`") && !said("listening"),
        "{ended:?}"
    );
}

#[tokio::test]
async fn an_open_connection_does_not_hold_up_the_shutdown() {
    let mut bot = Bot::start("server.header_timeout_ms = 600_000\n").await;
    let _idle = tokio::net::TcpStream::connect(&bot.api.address)
        .await
        .unwrap();
    bot.api.get("/admin/chats").await.expect(200);
    bot.gateway.stop().await;
    assert!(!bot.gateway.log().contains("deadline"));
}

#[tokio::test]
async fn an_erase_outlives_its_request_and_the_shutdown_waits_for_it() {
    let model = Model::start(|_| says("Late.").after(Duration::from_secs(3_600))).await;
    let telegram = FakeTelegram::start().await;
    let (admin, llm, channel) = (config(), model.config(), telegram.config());
    let config = format!("store.lease_ms = 3000\ninbound.debounce_ms = 0\n{admin}{llm}{channel}");
    let program = Program::with_config(&config);
    let mut holder = program.serve(&config).await;
    holder.telegram(&update(1, 7, 7, "hello")).await;
    model.0.wait_for("/chat/completions", 1).await;
    let hasty = format!("server.request_timeout_ms = 1\n{config}");
    let mut gateway = program.serve(&hasty).await;
    // So the erase has to wait for its lease.
    kill(&mut holder).await;

    let refusal = Api::of(&gateway).delete("/admin/chats/telegram/7").await;
    assert!(refusal.error(503, "unavailable").contains("goes on"));
    gateway.stop().await;
    assert!(
        gateway
            .log()
            .contains(r#"done for the admin API action="erase""#)
    );
    assert_eq!(status(&program).await["backlog"], 0);
    assert_eq!(telegram.texts(), [""; 0]);
}
