use crate::support::*;
use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};
use tower::Layer;
use tower_reply::{failover::*, inbox::*, message::*, store::sqlite::SqliteStore, testing::*, *};

#[tokio::test]
#[ignore]
async fn generate() {
    use tower::ServiceExt;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.db");
    let store = SqliteStore::open(&path).await.unwrap();
    let model = ScriptedModel::from_fn(|prompt| match prompt.last_user_text().as_str() {
        t if t.contains("doomed") => Script::new().fail("no model answered"),
        t if t.contains("waiting") => Script::new().hang(),
        t if t.contains("half") => {
            Script::new()
                .text("**one**\n\n**two**\n\nthree")
                .event(Event::Attachment(Attachment::image(
                    "image/png",
                    &b"PNG"[..],
                )))
        }
        _ => Script::new()
            .event(Event::Model(Box::new(Answerer::new(ModelRef::new(
                "main", "m",
            )))))
            .text("A cat.")
            .event(Event::Usage(Usage::new(100, 20))),
    });
    let sink = tower::service_fn(|piece: Outbound| async move {
        if piece.text().is_some_and(|t| t.contains("two")) {
            println!("KEY {}", piece.idempotency_key());
            std::future::pending::<()>().await;
        }
        Ok::<_, BoxError>(Receipt::new("7"))
    });
    let mut world = World::new(&model, &sink);
    world.chunk = by_paragraph(markup::Format::telegram());
    let bot = world.stack(
        InboxLayer::new(store.clone(), "bot")
            .with_keep_keys(Duration::MAX)
            .with_keep_dead_letters(Duration::MAX),
        store.clone(),
    );
    let of = |chat: &str, text: &str| {
        Inbound::new(Address::new("test", chat), "ann", text).with_id(text)
    };
    for m in [
        of("1", "/think high"),
        of("1", "What is this?").with_attachment(Attachment::image("image/png", &b"PNG"[..])),
        of("dead", "doomed"),
        of("half", "half"),
        of("half", "sent"),
        Inbound::new(
            Address::new("test", "group")
                .with_account("42")
                .with_thread("5"),
            Sender::new("bob").with_name("Bob"),
            "waiting",
        )
        .with_id("8")
        .with_event_id("e8")
        .with_session("work")
        .with_bot_name("bot")
        .with_group(true)
        .with_mention(true)
        .with_owner(true)
        .with_intent(Intent::Chat)
        .with_sent_at(SystemTime::UNIX_EPOCH + secs(1_770_103_800))
        .with_quote(Quote::new(Some("Ann".into()), "earlier"))
        .with_attachment(
            Attachment::new(MediaKind::Audio, MediaSource::Platform("f1".into()))
                .with_name("a.ogg"),
        ),
    ] {
        bot.clone().oneshot(m).await.unwrap();
    }
    let refresher = tower::service_fn(|_: RefreshToken| async {
        Ok::<_, BoxError>(
            Grant::new("rotated-access")
                .with_refresh_token("rotated-refresh")
                .with_lifetime(secs(100 * 365 * 86_400)),
        )
    });
    let failover = FailoverLayer::new([
        Profile::oauth("me", OAuth::new("first-refresh", refresher)).with_provider("main"),
        Profile::api_key("key", "sk-example").with_provider("other"),
    ])
    .with_model(ModelRef::new("other", "m"))
    .with_fallbacks([ModelRef::new("main", "m")])
    .with_cooldown([secs(100 * 365 * 86_400)])
    .with_store(Arc::new(store.clone()));
    let llm = ScriptedModel::new([
        Script::new().fail(LlmError::new(ErrorClass::Auth, "no")),
        "ok".into(),
    ]);
    failover
        .layer(llm)
        .oneshot(Prompt::user("hi"))
        .await
        .unwrap()
        .into_text()
        .await
        .unwrap();
    tokio::time::sleep(secs(3)).await;
    let file = rusqlite::Connection::open(&path).unwrap();
    let _ = std::fs::remove_file("/tmp/st/version-1.db");
    file.execute_batch(
        "UPDATE sessions SET expires_at = 9223372036854775807; VACUUM INTO '/tmp/st/version-1.db'",
    )
    .unwrap();
    let _: Option<MemoryInbox> = None;
}
