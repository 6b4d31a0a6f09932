//! Many chats at once, the judgement of what they saw, and other help for the tests of stores.

use std::{collections::BTreeMap, time::Duration};

use futures::future::join_all;
use serde_json::{Value, json};

use crate::support::{
    Answer, FakeTelegram, Model, Program, Server, Serving, eventually, says, update,
};

pub const CHATS: u64 = 20;
const CUT_SHORT: &str = "(The reply was cut short.)";

/// Each message is a turn, and each paragraph a piece.
pub const SETTINGS: &str = "inbound.debounce_ms = 0\nqueue.mode = 'followup'\n\
                            reply = { min_chars = 5, max_chars = 30 }\n";

pub fn pieces(question: &str) -> [String; 3] {
    [1, 2, 3].map(|number| format!("To {question}, part {number} of 3."))
}

/// Answers with the [`pieces`] of the last word of the prompt.
pub async fn model() -> Model {
    Model::start(|request| {
        let prompt = Model::messages(&request.json()).pop().unwrap();
        says(&pieces(prompt.rsplit(' ').next().unwrap()).join("\n\n"))
    })
    .await
}

/// Takes long enough over each message for a kill to find some in flight.
pub async fn slow_telegram() -> FakeTelegram {
    FakeTelegram::scripted(|request| {
        let sent = Answer::json(200, json!({ "ok": true, "result": { "message_id": 1 } }));
        (request.path.ends_with("/sendMessage")).then(|| sent.after(Duration::from_millis(40)))
    })
    .await
}

/// Posts message `round` of every chat, and then again, as a platform may.
pub async fn post_round(round: u64, gateways: &[&Serving]) {
    let post = async |chat: u64| {
        let update = update(
            round * CHATS + chat,
            chat as i64,
            chat,
            &format!("m{round}"),
        );
        for attempt in 0..2 {
            let gateway = gateways[(chat + round + attempt) as usize % gateways.len()];
            let taken = async || (gateway.telegram(&update).await == 200).then_some(());
            eventually("the gateway to take a message", taken).await;
        }
    };
    join_all((1..=CHATS).map(post)).await;
}

/// `status --json`, with the config in the program's folder.
pub async fn status(program: &Program) -> Value {
    let ended = program.run(&["status", "--json"], "").await;
    serde_json::from_str(&ended.stdout).unwrap_or_else(|_| panic!("{ended:?}"))
}

pub async fn wait_for_empty_backlog(program: &Program) -> Value {
    let empty = async || Some(status(program).await).filter(|status| status["backlog"] == 0);
    eventually("an empty backlog", empty).await
}

/// Every chat got every reply in order, with at most one piece doubled for each kill.
pub fn judge(telegram: &FakeTelegram, rounds: u64, kills: usize) {
    let mut chats = BTreeMap::<String, Vec<String>>::new();
    for request in telegram.0.requests("/sendMessage") {
        let body = request.json();
        let text = body["text"].as_str().unwrap().to_owned();
        chats
            .entry(body["chat_id"].to_string())
            .or_default()
            .push(text);
    }
    assert_eq!(chats.len() as u64, CHATS);
    for (chat, sent) in chats {
        let mut once = sent.clone();
        once.dedup();
        let mut upsets = sent.len() - once.len();
        assert!(upsets <= kills, "{chat}: {sent:#?}");
        let mut once = once.into_iter().peekable();
        upsets = 0;
        for round in 0..rounds {
            let expected = pieces(&format!("m{round}")).into_iter();
            let arrived = expected
                .take_while(|piece| once.next_if_eq(piece).is_some())
                .count();
            let was_cut_short = once.next_if_eq(CUT_SHORT).is_some();
            upsets += usize::from(was_cut_short);
            assert!(
                arrived == 3 || (arrived > 0 && was_cut_short),
                "{chat}: {sent:#?}"
            );
        }
        assert!(
            once.next().is_none() && upsets <= kills,
            "{chat}: {sent:#?}"
        );
    }
}

pub async fn kill(gateway: &mut Serving) {
    gateway.signal("KILL").await;
    assert_eq!(gateway.exit_code().await, None);
}

/// A slow token endpoint, whose first refresh token works only once.
pub struct Issuer(Server);

impl Issuer {
    pub async fn start() -> Self {
        let mut is_spent = false;
        let answer = move |_: &_| match std::mem::replace(&mut is_spent, true) {
            true => Answer::json(400, json!({ "error": "invalid_grant" })),
            false => Answer::json(200, json!({ "access_token": "new", "refresh_token": "r1" }))
                .after(Duration::from_millis(700)),
        };
        Self(Server::start(answer).await)
    }

    /// The model's config, with a login in place of its key.
    pub fn config(&self, model: &Model) -> String {
        let url = &self.0.url;
        let login = format!(
            "oauth = {{ token_url = '{url}/token', client_id = 'c', refresh_token = 'r0' }}"
        );
        model.config().replace("api_key = 'sk-model-key'", &login)
    }

    pub async fn wait_for_refresh(&self) {
        self.0.wait_for("/token", 1).await;
    }

    pub fn assert_refreshed_once_for(&self, model: &Model) {
        assert_eq!(self.0.requests("/token").len(), 1);
        for call in model.0.requests("/chat/completions") {
            assert_eq!(call.headers["authorization"], "Bearer new");
        }
    }
}
