use axum::{Json, Router, routing::post};
use futures::TryStreamExt;
use http::StatusCode;
use serde_json::{Value, json};
use tower::ServiceExt;
use tower_reply::{
    Address, Prompt,
    llm::{Agent, ModelSettings},
    message::*,
};

async fn answer(status: u16, body: &'static str) -> Result<Vec<Event>, Error> {
    let status = StatusCode::from_u16(status).unwrap();
    let agent = Agent::new(Router::new().route("/", post(move || async move { (status, body) })));
    let events: Vec<_> = agent
        .oneshot(Prompt::user("hi"))
        .await?
        .try_collect()
        .await?;
    Ok(events[1..].to_vec())
}

async fn posted(settings: ModelSettings, prompt: Prompt) -> Value {
    let echo = async |Json(turn): Json<Value>| Json(json!({ "text": turn.to_string() }));
    let agent = Agent::new(Router::new().route("/", post(echo))).with_settings(settings);
    let reply = agent.oneshot(prompt).await.unwrap();
    serde_json::from_str(&reply.into_text().await.unwrap()).unwrap()
}

#[tokio::test]
async fn images_are_urls_and_one_that_cannot_be_shown_is_null() {
    let at = |source| Attachment::new(MediaKind::Image, source);
    let images = [
        Attachment::image("image/jpeg", &b"\x89PNG\r\n\x1a\n"[..]),
        at(MediaSource::Url("https://images.test/a.jpg".into())),
        at(MediaSource::Platform("file-7".into())),
    ];
    let parts = [Part::Text("see".into())]
        .into_iter()
        .chain(images.map(Part::Image));
    let prompt = Prompt::new([Message::new(Role::User, parts)]);
    let seen = json!([
        "data:image/png;base64,iVBORw0KGgo=",
        "https://images.test/a.jpg",
        null
    ]);
    for (settings, images) in [
        (ModelSettings::new(), seen),
        (
            ModelSettings::new().with_images(false),
            json!([null, null, null]),
        ),
    ] {
        let expected = json!([{ "role": "user", "text": "see", "images": images }]);
        assert_eq!(posted(settings, prompt.clone()).await["messages"], expected);
    }
}

#[tokio::test]
async fn the_agent_is_posted_the_conversation() {
    let prompt = Prompt::new([Message::assistant("Yes?"), Message::user("hi")])
        .with_address(Address::new("sms", "1"))
        .with_think(Think::Low);
    let expected = json!({
        "model": "default", "text": "hi", "system": null, "think": "low", "elevated": "off",
        "conversation": { "channel": "sms", "account": null, "chat": "1", "thread": null },
        "messages": [
            { "role": "assistant", "text": "Yes?", "images": [] },
            { "role": "user", "text": "hi", "images": [] },
        ],
    });
    assert_eq!(posted(ModelSettings::new(), prompt).await, expected);
}

#[tokio::test]
async fn the_agent_is_told_who_is_asking() {
    let prompt = Prompt::user("hi").with_sender("U1", tower_reply::message::Trust::Member);
    let body = posted(ModelSettings::new(), prompt).await;
    assert_eq!(body["sender"], json!({ "id": "U1", "role": "member" }));
}

#[tokio::test]
async fn a_stream_gives_its_events() {
    let stream = concat!(
        "data: {\"reasoning\":\"hm\"}\n\n: ping\n\ndata: {\"text\":\"Hel\"}\n\n",
        "data: {\"text\":\"lo\",\"usage\":{\"input_tokens\":3,\"output_tokens\":2},\"done\":true}\n\n",
    );
    let expected = [
        Event::Reasoning("hm".into()),
        Event::text("Hel"),
        Event::text("lo"),
        Event::Usage(Usage::new(3, 2)),
        Event::Finish(FinishReason::Stop),
    ];
    assert_eq!(answer(200, stream).await.unwrap(), expected);
}

#[tokio::test]
async fn a_bad_answer_names_its_cause() {
    for (status, body, cause) in [
        (200, r#"{"reply":"hi"}"#, "missing field `text`"),
        (200, r#"{"text":""}"#, "answered with nothing"),
        (200, "data: {\"text\":\"Hel\"}\n\n", "ended without"),
        (200, "data: {\"error\":\"no tools\"}\n\n", "no tools"),
        (
            429,
            r#"{"error":"slow down"}"#,
            "slow down (rate limit, HTTP 429)",
        ),
    ] {
        let error = format!("{:#}", answer(status, body).await.unwrap_err());
        assert!(error.contains(cause), "{error}");
    }
}

#[cfg(feature = "gateway")]
#[tokio::test]
async fn the_gateway_stands_in_front_of_an_agent() {
    use tower_reply::{
        channel::terminal::Terminal,
        gateway::{Gateway, Loader},
    };

    let whoami = async |headers: http::HeaderMap| {
        Json(json!({ "text": headers["authorization"].to_str().unwrap() }))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, Router::new().route("/turn", post(whoami))).into_future());

    let loader = Loader::new().with_environment(|_| None);
    let mut config = "[providers.mine]\napi = 'agent'\napi_key = 'sesame'\n".to_owned();
    let error = loader.parse_toml(&config).unwrap_err().to_string();
    assert!(error.contains("providers.mine.base_url"), "{error}");

    config += &format!("base_url = 'http://{address}/turn'");
    let gateway = Gateway::new(loader.parse_toml(&config).unwrap()).unwrap();
    let log = crate::support::Log::default();
    let printed = log.clone();
    let terminal = Terminal::new(move |text| {
        printed.push(text.trim());
        Ok(())
    });
    let bot = gateway.terminal_bot(&terminal, false).unwrap();
    bot.oneshot(terminal.message("hi")).await.unwrap();
    assert_eq!(log.all(), ["Bearer sesame"]);
}

#[tokio::test]
async fn the_url_is_used_as_it_is_written() {
    let echo = async |uri: http::Uri| Json(json!({ "text": uri.to_string() }));
    for url in [
        "http://a.test/turn",
        "http://a.test/turn/",
        "http://a.test/?v=1",
    ] {
        let agent = Agent::new(Router::new().fallback(echo)).with_base_url(url);
        let reply = agent.unwrap().oneshot(Prompt::user("hi")).await.unwrap();
        assert_eq!(reply.into_text().await.unwrap(), url);
    }
}
