//! A hotel's day in front of strangers, on two replicas, one of which is killed.

mod line;
mod scene;

use std::time::{SystemTime, UNIX_EPOCH};

use futures::future::join_all;
use serde_json::json;

use self::scene::Scene;
use crate::{
    admin::Api,
    durability_load::kill,
    redis_server::RedisServer,
    support::{Model, Program, Serving},
};

const GUEST: &str = "Umalee";
const FLOODER: &str = "Uflooder";

/// The model reports 120 tokens for each call.
const BUDGET: &str = "budget.sender.tokens_per_day = 1200\n";
const CALLS_A_DAY: usize = 10;

const REQUEST: &str = r#"A room, please: call book {"name":"Malee","night":3}"#;
const QUESTION: &str = "May I bring my parrot?";
const ANSWER: &str = "Yes, the parrot is welcome.";
const REMINDER: &str = "Malee, check-in is at 3 pm.";
/// Something from each of those, and the guest's id.
const PERSONAL: [&str; 3] = ["Malee", "parrot", GUEST];

async fn play(store: &str, stored_bytes: impl Fn(&Program) -> Vec<u8>) {
    let began = today();
    let scene = Scene::new(store, BUDGET).await;
    let (line, staff) = (&scene.line, &scene.staff);
    let mut replicas = [scene.serve(0).await, scene.serve(1).await];

    // In the morning a guest asks for a room, while somebody floods the bot. Nothing is booked
    // until the guest taps the first button. LINE brings every event to both replicas.
    let booking = async {
        line.writes(GUEST, REQUEST, &replicas).await;
        let approve = line.first_button(GUEST).await;
        assert_eq!(scene.rooms.effects(), [""; 0]);
        line.taps(GUEST, &approve, &replicas).await;
    };
    tokio::join!(booking, flood(&scene, &replicas));
    scene.settle().await;

    // The guest asks for a person. The front desk, on Telegram, sees what was said and what follows.
    for text in ["/human", QUESTION] {
        line.writes(GUEST, text, &replicas).await;
        scene.settle().await;
    }

    // Minutes later the desk answers. LINE takes the answer, and its sender is killed before it
    // learns so. The other replica takes the chat over, and sends it again under the same retry key.
    line.expire_reply_tokens();
    line.withhold_receipt_of(ANSWER);
    staff.replies(QUESTION, ANSWER, &replicas).await;
    let sender = line.replica_that_waits().await;
    kill(&mut replicas[sender]).await;
    scene.settle().await;
    assert_eq!(line.repeats(), [ANSWER]);
    replicas[sender] = scene.serve(sender).await;

    // The desk hands the chat back. The flood goes on.
    let handing_back = staff.replies(QUESTION, "/resume", &replicas);
    tokio::join!(handing_back, flood(&scene, &replicas));
    scene.settle().await;

    // In the evening the hotel's own program sends a reminder, and tries both replicas.
    let apis = replicas.each_ref().map(Api::of);
    let reminder = json!({ "channel": "line", "chat": GUEST, "id": "night-3", "text": REMINDER });
    let accepted = join_all(apis.iter().map(|api| api.send(&reminder))).await;
    let duplicates = accepted
        .into_iter()
        .map(|it| it.expect(202)["duplicate"] == true);
    assert_eq!(duplicates.filter(|it| *it).count(), 1);
    scene.settle().await;
    line.writes(GUEST, "Thank you!", &replicas).await;
    scene.settle().await;

    // After the stay the guest asks for a copy of their data, and to be forgotten.
    let chat = format!("/admin/chats/line/{GUEST}");
    let export = apis[0].get(&chat).await.expect(200).to_string();
    assert_once_and_in_order(
        &export,
        &["A room", QUESTION, ANSWER, REMINDER, "Thank you"],
    );
    assert_eq!(found(&stored_bytes(&scene.program), PERSONAL), PERSONAL);
    let erased = apis[1].delete(&chat).await.expect(200);
    assert_eq!(
        erased,
        json!({ "sessions": 1, "waiting": 0, "dead_letters": 0 })
    );
    apis[0].get(&chat).await.error(404, "unknown_chat");
    let chats = apis[0].get("/admin/chats").await.expect(200);
    let flooder = json!({ "channel": "line", "chat": FLOODER, "sessions": 1, "waiting": 0, "dead_letters": 0 });
    assert_eq!(chats["chats"], json!([flooder]));
    for replica in &mut replicas {
        replica.stop().await;
        assert_eq!(
            found(replica.log().as_bytes(), ["Malee", "parrot"]),
            [""; 0]
        );
    }

    // Nothing of the guest is left in the store.
    assert_eq!(found(&stored_bytes(&scene.program), PERSONAL), [""; 0]);

    // One room was booked, and the guest and the desk got each message once.
    assert_eq!(
        scene.rooms.effects(),
        [r#"book {"name":"Malee","night":3}"#]
    );
    assert_each_has(
        &line.shown_to(GUEST),
        &[
            "book",
            "Result: book done",
            "A person will answer you here",
            ANSWER,
            "the assistant again",
            REMINDER,
            "Hello.",
        ],
    );
    let desk = staff.texts();
    assert_each_has(&desk, &["needs a person", QUESTION, "The bot answers"]);
    assert_once_and_in_order(&desk[0], &["A room", "Result: book done"]);

    // The model was called twice for the booking, never during the handoff, and once after it.
    let prompts = scene.model.calls().into_iter();
    let prompts = prompts.map(|call| Model::messages(&call).join("\n"));
    let (guests, flooders): (Vec<_>, Vec<_>) = prompts.partition(|it| it.contains("A room"));
    assert_eq!(guests.len(), 3);
    assert_once_and_in_order(&guests[2], &[QUESTION, ANSWER, REMINDER, "Thank you"]);

    // The flooder got a day's answers and one notice. Midnight would have begun a new budget.
    let (answers, notices): (Vec<_>, Vec<_>) =
        (line.shown_to(FLOODER).into_iter()).partition(|it| it == "Hello.");
    let days = 1 + (today() - began) as usize;
    assert_eq!(answers.len(), flooders.len());
    assert!(
        (CALLS_A_DAY..=CALLS_A_DAY * days).contains(&answers.len()),
        "{answers:?}"
    );
    assert!((1..=days).contains(&notices.len()), "{notices:?}");
    assert!(notices[0].contains("come back"), "{notices:?}");
}

async fn flood(scene: &Scene, replicas: &[Serving]) {
    for _ in 0..CALLS_A_DAY + 5 {
        scene.line.writes(FLOODER, "spam", replicas).await;
    }
}

fn today() -> u64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_secs()
        / 86_400
}

fn found<'a>(bytes: &[u8], words: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let is_in = |word: &&str| memchr::memmem::find(bytes, word.as_bytes()).is_some();
    words.into_iter().filter(is_in).collect()
}

#[track_caller]
fn assert_once_and_in_order(text: &str, parts: &[&str]) {
    let is_once = parts.iter().all(|part| text.matches(part).count() == 1);
    assert!(
        is_once && parts.iter().map(|it| text.find(it)).is_sorted(),
        "{text}"
    );
}

#[track_caller]
fn assert_each_has(messages: &[String], parts: &[&str]) {
    let each_has = messages
        .iter()
        .zip(parts)
        .all(|(it, part)| it.contains(part));
    assert!(each_has && messages.len() == parts.len(), "{messages:#?}");
}

#[tokio::test]
async fn on_sqlite() {
    let files = |program: &Program| {
        let read = |name| std::fs::read(program.path(name)).unwrap_or_default();
        ["state.db-wal", "state.db"].map(read).concat()
    };
    play("sqlite://state.db", files).await;
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn on_redis() {
    let server = RedisServer::start(&["--rdbcompression", "no"]);
    let keys_and_values = |_: &Program| {
        let client = redis::Client::open(server.url()).unwrap();
        let mut redis = client.get_connection().unwrap();
        let keys: Vec<Vec<u8>> = redis::cmd("KEYS").arg("*").query(&mut redis).unwrap();
        let with_value = |key: Vec<u8>| {
            let value: Option<_> = redis::cmd("DUMP").arg(&key).query(&mut redis).unwrap();
            [key, value.unwrap_or_default()].concat()
        };
        keys.into_iter().flat_map(with_value).collect()
    };
    play(&server.url(), keys_and_values).await;
}
