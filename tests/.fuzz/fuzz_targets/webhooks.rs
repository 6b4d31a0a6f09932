//! Whatever a platform sends, by webhook or socket, a receiver neither panics nor stops. It takes
//! nothing that is not signed, and fetches files and looks up names only at the platform's own hosts.
//!
//! Each input goes to every platform, through stand-ins that open no socket.

#![no_main]

#[allow(dead_code, unused_imports, reason = "the tests use more of it")]
#[path = "../../channels/support"]
mod support {
    mod bot;
    mod http;
    mod socket;

    pub use self::{bot::*, http::*, socket::*};
}

use std::{
    collections::BTreeSet,
    time::{Duration, SystemTime},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use http::{Request, request::Builder};
use serde_json::{Value, json};
use sha1::Sha1;
use sha2::Sha256;
use support::{FakeHttp, Recorded, Recorder, Reply, Sockets, deliver};
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{
    BoxError, Inbound,
    channel::{
        DownloadLayer, Downloader, Webhook, discord::Discord, line::Line, slack::Slack, sms::Sms,
        telegram::Telegram, whatsapp::WhatsApp,
    },
    message::{MediaSource, SendError},
};

const BASE_URL: &str = "http://127.0.0.1:1";
const PUBLIC_URL: &str = "http://127.0.0.1:2/sms";
const SECRET: &str = "the-secret";
const HOSTS: [&str; 10] = [
    "127.0.0.1",
    "cdn.discordapp.com",
    "media.discordapp.net",
    "images-ext-1.discordapp.net",
    "images-ext-2.discordapp.net",
    "files.slack.com",
    "files-origin.slack.com",
    "mms.twiliocdn.com",
    "media.twiliocdn.com",
    "s3-external-1.amazonaws.com",
];

/// One answer with the fields that any of the platforms looks for.
fn answer(request: &Recorded) -> Reply {
    if request.headers.contains_key("upgrade") {
        return Sockets::upgrade();
    }
    assert!(HOSTS.contains(&request.uri.host().unwrap()), "{request:?}");
    let body = json!({
        "ok": true, "url": "ws://127.0.0.1:1", "user": "bot", "user_id": "UBOT", "bot_id": "B1",
        "result": { "username": "mybot", "file_path": "photos/1.jpg" },
    });
    Reply::json(200, body)
}

fn mac<M: Mac + KeyInit>(key: &str, parts: &[&[u8]]) -> Vec<u8> {
    let mac = M::new_from_slice(key.as_bytes()).unwrap();
    let mac = parts.iter().fold(mac, M::chain_update);
    mac.finalize().into_bytes().to_vec()
}

fn post(name: &str, value: String) -> Builder {
    Request::post("/").header(name, value)
}

/// Checks the messages that the bot was given, fetches their files, and runs their lookups.
async fn inspect(bot: &Recorder, downloader: &Downloader) {
    for message in bot.take() {
        let year_3000 = SystemTime::UNIX_EPOCH + Duration::from_secs(32_503_680_000);
        let is_plausible = |time| (SystemTime::UNIX_EPOCH..year_3000).contains(&time);
        assert!(message.sent_at().is_none_or(is_plausible), "{message:?}");
        for file in message.attachments() {
            let MediaSource::Platform(reference) = file.source() else {
                panic!("{file:?} would reach a model without a check of its host");
            };
            let _ = downloader.fetch(reference, 1 << 10).await;
        }
        let model = service_fn(async |_: Inbound| Ok::<_, BoxError>(tower_reply::Reply::text("")));
        let download = DownloadLayer::new(downloader.clone()).layer(model);
        drop(download.oneshot(message).await.unwrap());
    }
}

/// Posts `body` without a signature, with another's, and with the right one.
async fn by_webhook(
    (bot, body): (&Recorder, &[u8]),
    webhook: Webhook,
    downloader: Downloader,
    sign: impl Fn(&str) -> Builder,
) {
    for head in [Request::post("/"), sign("another-secret")] {
        assert_eq!(deliver(&webhook, head, body.to_vec()).await.0, 401);
        assert!(bot.take().is_empty());
    }
    match deliver(&webhook, sign(SECRET), body.to_vec()).await.0 {
        200 => inspect(bot, &downloader).await,
        status => assert_eq!((status, bot.take().len()), (400, 0)),
    }
}

/// Sends `body` as a frame after the `greeting`, and gives the receiver time to dial again.
async fn by_socket(
    (bot, body): (&Recorder, &[u8]),
    (listening, mut sockets): (impl Future<Output = SendError>, Sockets),
    downloader: Downloader,
    greeting: &[Value],
) {
    let talk = async {
        let mut peer = sockets.accept().await;
        for frame in greeting {
            peer.send(frame.clone()).await;
        }
        peer.send_text(String::from_utf8_lossy(body).into()).await;
        tokio::time::sleep(Duration::from_secs(10)).await;
    };
    tokio::select! {
        biased;
        error = listening => panic!("the receiver stopped: {error}"),
        () = talk => inspect(bot, &downloader).await,
    }
}

async fn run(body: &[u8]) -> Result<(), BoxError> {
    let (http, bot) = (FakeHttp::new(answer), Recorder::default());
    let input = (&bot, body);

    let telegram = Telegram::new(http.clone(), "4242:token")?
        .with_base_url(BASE_URL)?
        .with_webhook_secret(SECRET)?
        .with_answer_edits(true);
    let sign = |key: &str| post("x-telegram-bot-api-secret-token", key.into());
    let webhook = telegram.webhook(bot.intake());
    by_webhook(input, webhook, telegram.downloader(), sign).await;

    let line = Line::new(http.clone(), "token")?
        .with_base_url(BASE_URL)?
        .with_channel_secret(SECRET)?;
    let sign = |key: &str| {
        let signature = mac::<Hmac<Sha256>>(key, &[body]);
        post("x-line-signature", BASE64_STANDARD.encode(signature))
    };
    by_webhook(input, line.webhook(bot.intake()), line.downloader(), sign).await;

    let whatsapp = WhatsApp::new(http.clone(), "2", "token")?
        .with_base_url(BASE_URL)?
        .with_app_secret(SECRET)?
        .with_verify_token("phrase")?;
    let sign = |key: &str| {
        let signature = hex::encode(mac::<Hmac<Sha256>>(key, &[body]));
        post("x-hub-signature-256", format!("sha256={signature}"))
    };
    let webhook = whatsapp.webhook(bot.intake());
    by_webhook(input, webhook.clone(), whatsapp.downloader(), sign).await;
    if let Ok(uri) = http::Uri::try_from([b"/?", body].concat()) {
        let mut fields = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        let knows_phrase = fields.any(|(_, value)| value == "phrase");
        let (status, _) = deliver(&webhook, Request::get(uri), "").await;
        assert!(status == 401 || knows_phrase, "{status}");
    }

    let sms = Sms::new(http.clone(), "AC1", SECRET)?
        .with_base_url(BASE_URL)?
        .with_public_url(PUBLIC_URL)?;
    let fields: BTreeSet<_> = form_urlencoded::parse(body).take(1_000).collect();
    let fields: String = (fields.iter())
        .flat_map(|(name, value)| [&**name, value])
        .collect();
    let sign = |key: &str| {
        let signature = mac::<Hmac<Sha1>>(key, &[PUBLIC_URL.as_bytes(), fields.as_bytes()]);
        post("x-twilio-signature", BASE64_STANDARD.encode(signature))
    };
    by_webhook(input, sms.webhook(bot.intake()), sms.downloader(), sign).await;

    let (client, sockets) = Sockets::over(&http);
    let slack = Slack::new(client, "token")?
        .with_base_url(BASE_URL)?
        .with_signing_secret(SECRET)?
        .with_app_token("app-token")?
        .with_slash_command("/bot")
        .with_answer_edits(true);
    let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs().to_string();
    let sign = |key: &str| {
        let signature = mac::<Hmac<Sha256>>(key, &[b"v0:", now.as_bytes(), b":", body]);
        post(
            "x-slack-signature",
            format!("v0={}", hex::encode(signature)),
        )
        .header("x-slack-request-timestamp", &now)
        .header("content-type", "application/x-www-form-urlencoded")
    };
    by_webhook(input, slack.webhook(bot.intake()), slack.downloader(), sign).await;
    let socket = (slack.listen(bot.intake()), sockets);
    let greeting = [json!({ "type": "hello" })];
    by_socket(input, socket, slack.downloader(), &greeting).await;

    let (client, sockets) = Sockets::over(&http);
    let discord = Discord::new(client, "OTk.a.token")?
        .with_base_url(BASE_URL)?
        .with_menus(tower_reply::channel::Menus::new([("new", "")]))
        .with_answer_edits(true);
    let ready = json!({ "session_id": "s", "user": { "id": "99", "username": "bot" } });
    let greeting = [
        json!({ "op": 10, "d": { "heartbeat_interval": 41_250 } }),
        json!({ "op": 0, "s": 1, "t": "READY", "d": ready }),
    ];
    let socket = (discord.listen(bot.intake()), sockets);
    by_socket(input, socket, discord.downloader(), &greeting).await;
    Ok(())
}

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    runtime.block_on(run(body)).unwrap();
});

/// Replaces one value somewhere in `json`, since changing bytes seldom leaves valid JSON.
fn mutate(json: &mut Value, random: &mut fastrand::Rng) {
    let children: Vec<_> = match json {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    };
    if let Some(child) = random.choice(children).filter(|_| random.u8(..10) > 0) {
        return mutate(child, random);
    }
    if let (Value::String(text), true) = (&mut *json, random.bool()) {
        let at = random.usize(..=text.len());
        let piece = [
            "😀", "é", "@", "<@", ">", "|", "`", "\n", "/../", ".", " /new ",
        ];
        let at = if text.is_char_boundary(at) { at } else { 0 };
        return text.insert_str(at, random.choice(piece).unwrap());
    }
    let number = random.i64(..) >> random.u8(..64);
    let odd = json!([
        null,
        true,
        "",
        [],
        {},
        0.5,
        u64::MAX,
        number,
        number.to_string(),
        [json]
    ]);
    *json = random.choice(odd.as_array().unwrap()).unwrap().clone();
}

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    let mut random = fastrand::Rng::with_seed(seed.into());
    if let (Ok(mut json), true) = (serde_json::from_slice(&data[..size]), random.bool()) {
        mutate(&mut json, &mut random);
        let text = json.to_string();
        if text.len() <= most {
            data[..text.len()].copy_from_slice(text.as_bytes());
            return text.len();
        }
    }
    libfuzzer_sys::fuzzer_mutate(data, size, most)
});
