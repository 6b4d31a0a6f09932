//! Roles alternate on the wire, whatever was stopped or silent before.

use tokio::time::sleep;
use tower::ServiceExt;
use tower_reply::{Outcome, message::ToolCall};

use super::{
    chat::{Chat, message},
    *,
};
use crate::support::{ask, hours, secs};

fn roles(body: &Value) -> Vec<&str> {
    let messages = body
        .get("input")
        .unwrap_or(&body["messages"])
        .as_array()
        .unwrap();
    messages
        .iter()
        .filter_map(|message| message["role"].as_str())
        .collect()
}

/// Gives 500 unless roles alternate. It answers `hello`, and anything else with `otherwise`.
fn strict_template(otherwise: fn(&Received) -> Canned) -> Server {
    Server::new(move |request| {
        let body = request.json();
        if roles(&body).windows(2).any(|pair| pair[0] == pair[1]) {
            Canned::new(500, "roles must alternate")
        } else if request.body.contains("hello") {
            says(request, "Hi!")
        } else {
            otherwise(request)
        }
    })
}

#[tokio::test(start_paused = true)]
async fn a_chat_goes_on_after_a_silent_turn() {
    let server = strict_template(|request| says(request, "NO_REPLY"));
    for chat in dialects(&server, &ModelSettings::new()).map(Chat::new) {
        assert!(chat.say("my name is Ann").await.is_empty());
        assert_eq!(chat.say("hello").await, ["Hi!"]);
        assert!(server.last().body.contains("my name is Ann"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_chat_goes_on_after_a_stopped_turn() {
    let server = strict_template(|_| Canned::stream([]).pause(hours(1)));
    for chat in dialects(&server, &ModelSettings::new()).map(Chat::new) {
        let turn = tokio::spawn(chat.bot.clone().oneshot(message("my name is Ann")));
        sleep(secs(5)).await;
        chat.say("/stop").await;
        assert_eq!(turn.await.unwrap().unwrap(), Outcome::Cancelled);
        assert_eq!(chat.say("hello").await, ["Hi!"]);
        assert!(server.last().body.contains("my name is Ann"));
    }
}

#[tokio::test]
async fn any_history_alternates_from_the_users_turn_and_loses_no_text() {
    let server = Server::new(|request| says(request, "ok"));
    for llm in dialects(&server, &ModelSettings::new()) {
        for choices in 0..81_u32 {
            let history = (0..4).map(|place| match choices / 3_u32.pow(place) % 3 {
                0 => Message::user(format!("text-{place}")),
                1 => Message::assistant(format!("text-{place}")),
                _ => Message::assistant(" "),
            });
            let prompt = Prompt::new(history.chain([Message::user("last")]));
            ask(&llm, prompt.clone()).await.unwrap();
            let sent = server.last();
            let json = sent.json();
            let expected = ["user", "assistant"].into_iter().cycle();
            assert!(
                roles(&json)
                    .into_iter()
                    .zip(expected)
                    .all(|(role, due)| role == due),
                "{json}"
            );
            assert!(
                prompt
                    .messages()
                    .iter()
                    .all(|message| sent.body.contains(message.text().trim()))
            );
        }
    }
}

#[tokio::test]
async fn a_message_after_unanswered_tool_results_gets_a_turn_between() {
    let call = ToolCall::new("x".repeat(70), "f", "{}");
    let [said, results] = tool_round(&[Event::ToolCall(call)]);
    let prompt = Prompt::new([Message::user("hi"), said, results, Message::user("well?")]);
    let prompt = with_tool(prompt);
    let server = Server::always(openai_says("ok"));
    ask(&openai(&server), prompt).await.unwrap();
    let body = server.last().json();
    assert_eq!(
        roles(&body),
        ["user", "assistant", "tool", "assistant", "user"]
    );
    let id = &body["messages"][2]["tool_call_id"];
    assert!(id.as_str().unwrap().len() <= 40 && *id == body["messages"][1]["tool_calls"][0]["id"]);
}
