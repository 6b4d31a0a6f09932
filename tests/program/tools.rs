//! Tools and approvals, as a chat sees them.

use serde_json::json;

use crate::{
    durability_load::{kill, wait_for_empty_backlog},
    redis_server::RedisServer,
    support::{FakeTelegram, Model, Program, Serving, eventually, update},
    tools_support::{Hotel, message_with, model, offered, tap},
};

const SQLITE: &str = "sqlite://state.db";
const BOOK: &str = r#"call book {"night":3}"#;
const BOOKED: &str = r#"book {"night":3}"#;
const OWNER: u64 = 1;
const GUEST: u64 = 7;
const APPROVE: usize = 0;
const DENY: usize = 1;

struct Bot {
    model: Model,
    telegram: FakeTelegram,
    hotel: Hotel,
    program: Program,
    config: String,
}

impl Bot {
    async fn new(store: &str, more: &str) -> Self {
        let (model, telegram) = (model().await, FakeTelegram::start().await);
        let hotel = Hotel::start().await;
        let config = format!(
            "inbound.debounce_ms = 0\nstore = {{ url = '{store}', lease_ms = 3000 }}\n{more}\n{}{}{}",
            model.config(),
            telegram.config(),
            hotel.config()
        );
        Self {
            program: Program::with_config(&config),
            model,
            telegram,
            hotel,
            config,
        }
    }

    async fn serve(&self) -> Serving {
        let gateway = self.program.serve(&self.config).await;
        let is_up = async || {
            let (_, metrics) = gateway.get("/metrics").await;
            (metrics.contains("mcp_server_up{server=\"hotel\"} 1")).then_some(())
        };
        eventually("the hotel to be connected", is_up).await;
        gateway
    }

    /// Posts an update, and gives all that the bot then says.
    async fn exchange(&self, gateway: &Serving, update: &serde_json::Value) -> String {
        let before = self.telegram.texts().len();
        assert_eq!(gateway.telegram(update).await, 200);
        self.telegram.wait_for_texts(before + 1).await;
        wait_for_empty_backlog(&self.program).await;
        self.telegram.texts()[before..].join("\n")
    }

    async fn say(&self, gateway: &Serving, id: u64, user: u64, text: &str) -> String {
        (self.exchange(gateway, &update(id, user as i64, user, text))).await
    }

    fn results(&self) -> usize {
        let texts = self.telegram.texts();
        texts.iter().filter(|it| it.starts_with("Result")).count()
    }
}

#[tokio::test]
async fn a_guest_books_once_by_tapping_twice_after_a_restart() {
    let bot = Bot::new(SQLITE, "").await;
    let mut gateway = bot.serve().await;
    let asked = bot.say(&gateway, 1, GUEST, BOOK).await;
    assert!(asked.contains("book") && asked.contains("night"), "{asked}");
    assert_eq!(offered(&bot.model), ["availability", "book"]);
    gateway.stop().await;
    assert!(bot.hotel.effects().is_empty());

    let mut gateway = bot.serve().await;
    let question = message_with(&bot.telegram, "night").await;
    let taps = [2, 3].map(|id| tap(id, GUEST, &question, APPROVE));
    tokio::join!(gateway.telegram(&taps[0]), gateway.telegram(&taps[1]));
    message_with(&bot.telegram, "Result: book done").await;
    gateway.telegram(&taps[0]).await;
    wait_for_empty_backlog(&bot.program).await;
    bot.telegram.0.wait_for("/answerCallbackQuery", 2).await;
    gateway.stop().await;
    assert_eq!(bot.hotel.effects(), [BOOKED]);
    assert_eq!(bot.results(), 1);
}

#[tokio::test]
async fn in_a_group_a_bystander_cannot_answer_and_an_owner_can() {
    let bot = Bot::new(SQLITE, "").await;
    let gateway = bot.serve().await;
    let mut asking = update(1, -5, GUEST, &format!("@testbot {BOOK}"));
    asking["message"]["entities"] = json!([{ "type": "mention", "offset": 0, "length": 8 }]);
    bot.exchange(&gateway, &asking).await;
    let question = message_with(&bot.telegram, "night").await;
    for attempt in [
        tap(2, 8, &question, APPROVE),
        tap(3, 8, &question, DENY),
        update(4, -5, 8, "/approve@testbot"),
    ] {
        bot.exchange(&gateway, &attempt).await;
    }
    assert!(bot.hotel.effects().is_empty());
    assert_eq!(bot.model.calls().len(), 1);

    let approval = tap(5, OWNER, &question, APPROVE);
    assert_eq!(bot.exchange(&gateway, &approval).await, "Result: book done");
    assert_eq!(bot.hotel.effects(), [BOOKED]);
}

#[tokio::test]
async fn a_denial_or_a_new_message_runs_nothing() {
    let bot = Bot::new(SQLITE, "").await;
    let gateway = bot.serve().await;
    bot.say(&gateway, 1, GUEST, BOOK).await;
    let denied = bot.say(&gateway, 2, GUEST, "/deny").await;
    assert!(denied.contains("denied"), "{denied}");
    bot.say(&gateway, 3, GUEST, BOOK).await;
    assert_eq!(bot.say(&gateway, 4, GUEST, "never mind").await, "Hello.");
    bot.say(&gateway, 5, GUEST, "/approve").await;
    bot.say(&gateway, 6, GUEST, "call demolish {}").await;
    assert!(bot.hotel.effects().is_empty());
}

#[tokio::test]
async fn an_elevated_tool_follows_an_owners_level() {
    let bot = Bot::new(SQLITE, "").await;
    let gateway = bot.serve().await;
    let refund = "call refund {}";
    bot.say(&gateway, 1, GUEST, "/elevated full").await;
    for (id, user) in [(2, GUEST), (3, OWNER)] {
        let told = bot.say(&gateway, id, user, refund).await;
        assert!(told.contains("no such tool"), "{told}");
        assert_eq!(offered(&bot.model), ["availability", "book"]);
    }

    bot.say(&gateway, 4, OWNER, "/elevated ask").await;
    bot.say(&gateway, 5, OWNER, refund).await;
    assert_eq!(offered(&bot.model), ["availability", "book", "refund"]);
    assert!(bot.hotel.effects().is_empty());
    let approved = bot.say(&gateway, 6, OWNER, "/approve").await;
    assert_eq!(approved, "Result: refund done");

    bot.say(&gateway, 7, OWNER, "/elevated full").await;
    assert_eq!(bot.say(&gateway, 8, OWNER, refund).await, approved);
    assert_eq!(bot.hotel.effects(), ["refund {}", "refund {}"]);
}

#[tokio::test]
async fn a_kill_during_a_tool_gives_one_effect_and_an_unknown_outcome() {
    let bot = Bot::new(SQLITE, "").await;
    let mut gateway = bot.serve().await;
    (bot.say(&gateway, 1, GUEST, r#"call book {"hang":true}"#)).await;
    let approval = tap(
        2,
        GUEST,
        &message_with(&bot.telegram, "hang").await,
        APPROVE,
    );
    gateway.telegram(&approval).await;
    bot.hotel.wait_for_effects(1).await;
    kill(&mut gateway).await;

    let gateway = bot.serve().await;
    gateway.telegram(&approval).await;
    message_with(&bot.telegram, "outcome is unknown").await;
    wait_for_empty_backlog(&bot.program).await;
    assert_eq!(bot.hotel.effects(), [r#"book {"hang":true}"#]);
    assert_eq!(bot.results(), 1);
}

#[tokio::test]
async fn a_repeatable_tool_runs_again_after_a_kill() {
    let bot = Bot::new(SQLITE, "").await;
    let mut gateway = bot.serve().await;
    let asking = update(1, 7, GUEST, r#"call availability {"hang":true}"#);
    gateway.telegram(&asking).await;
    bot.hotel.wait_for_effects(1).await;
    kill(&mut gateway).await;
    let _gateway = bot.serve().await;
    bot.hotel.wait_for_effects(2).await;
    assert_eq!(bot.model.calls().len(), 1);
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn taps_on_two_replicas_book_once_and_outlive_the_one_that_asked() {
    let redis = RedisServer::start(&[]);
    let bot = Bot::new(&redis.url(), "").await;
    let mut asker = bot.serve().await;
    bot.say(&asker, 1, GUEST, BOOK).await;
    let (first, second) = (bot.serve().await, bot.serve().await);
    kill(&mut asker).await;

    let question = message_with(&bot.telegram, "night").await;
    let taps = [2, 3].map(|id| tap(id, GUEST, &question, APPROVE));
    tokio::join!(
        first.telegram(&taps[0]),
        second.telegram(&taps[1]),
        second.telegram(&taps[0])
    );
    message_with(&bot.telegram, "Result: book done").await;
    wait_for_empty_backlog(&bot.program).await;
    assert_eq!(bot.hotel.effects(), [BOOKED]);
    assert_eq!(bot.results(), 1);
}

#[tokio::test]
async fn chat_tools_reach_telegram_and_a_choice_comes_back_with_its_label() {
    let tools = "[tools]\nchat = ['react', 'send_sticker', 'send_file', 'offer_choices']\n\
                 stickers.telegram.wave = 'CAACwave'";
    let bot = Bot::new(SQLITE, tools).await;
    let gateway = bot.serve().await;
    for (call, id) in [
        r#"call react {"emoji":"👍"}"#,
        r#"call send_sticker {"sticker":"wave"}"#,
        r#"call send_file {"text":"Room 12","name":"../booking.md"}"#,
        r#"call offer_choices {"question":"Which room?","options":["Single","Sea view"]}"#,
    ]
    .into_iter()
    .zip(1..)
    {
        bot.say(&gateway, id, GUEST, call).await;
    }
    let only = |method| <[_; 1]>::try_from(bot.telegram.0.requests(method)).unwrap();
    let ([reaction], [sticker]) = (only("/setMessageReaction"), only("/sendSticker"));
    let emoji = json!([{ "type": "emoji", "emoji": "👍" }]);
    let expected = json!({ "chat_id": 7, "message_id": 1, "reaction": emoji });
    assert_eq!(reaction.json(), expected);
    assert_eq!(
        sticker.json(),
        json!({ "chat_id": 7, "sticker": "CAACwave" })
    );
    let [upload] = only("/sendDocument");
    let form = String::from_utf8_lossy(&upload.body);
    assert!(form.contains("filename=\"booking.md\"") && form.contains("Room 12"));

    let choices = message_with(&bot.telegram, "Which room?").await;
    bot.exchange(&gateway, &tap(5, GUEST, &choices, 1)).await;
    let read = Model::messages(&bot.model.calls().pop().unwrap()).pop();
    assert!(read.as_ref().unwrap().contains("Sea view"), "{read:?}");
}

#[tokio::test]
async fn metrics_count_each_call_that_ran_and_each_round_of_the_model() {
    let bot = Bot::new(SQLITE, "[tools]\nchat = 'react'").await;
    let gateway = bot.serve().await;
    bot.say(&gateway, 1, GUEST, "call availability {}").await;
    bot.say(&gateway, 2, GUEST, "call react {}").await;
    bot.say(&gateway, 3, GUEST, "call invented {}").await;
    let hanging = update(4, 7, GUEST, r#"call availability {"hang":true}"#);
    gateway.telegram(&hanging).await;
    bot.hotel.wait_for_effects(2).await;
    bot.say(&gateway, 5, GUEST, "/stop").await;

    let (_, metrics) = gateway.get("/metrics").await;
    for line in [
        r#"tool_calls_total{tool="availability",outcome="succeeded"} 1"#,
        r#"tool_calls_total{tool="availability",outcome="interrupted"} 1"#,
        r#"tool_calls_total{tool="availability",outcome="failed"} 0"#,
        r#"tool_calls_total{tool="react",outcome="failed"} 1"#,
        r#"tokens_total{direction="input"} 700"#,
    ] {
        assert!(metrics.contains(&format!("{line}\n")), "{line}\n{metrics}");
    }
    assert!(!metrics.contains("invented"));
}
