//! What a chat sees, from a provider through the whole stack.

use serde_json::json;
use tower::ServiceExt;
use tower_reply::{
    AccessLayer, Address, DefaultStack, FailoverLayer, Inbound, LlmService,
    deliver::Notices,
    failover::{FailoverHandle, Profile, ProfileState},
    llm::ModelSettings,
    markup::Format,
    message::{Attachment, BoxBot, ModelRef},
    testing::RecordingSink,
};

use super::*;

/// A chat with the model `m`, whose fallback is `other`.
pub(super) struct Chat {
    pub(super) bot: BoxBot,
    sink: RecordingSink,
    health: FailoverHandle,
}

pub(super) fn message(text: &str) -> Inbound {
    Inbound::new(Address::new("sms", "+15550100"), "ann", text)
}

impl Chat {
    pub(super) fn new(llm: impl LlmService) -> Self {
        let failover = FailoverLayer::new([Profile::api_key("a", KEY)])
            .with_model(ModelRef::new("p", "m"))
            .with_fallbacks([ModelRef::new("p", "other")]);
        let (sink, health) = (RecordingSink::new(), failover.handle());
        let stack = DefaultStack::new(llm, sink.clone(), Format::plain());
        let access = AccessLayer::new().with_allowed(["ann"]);
        let bot = stack.with_access(access).with_failover(failover).build();
        Self { bot, sink, health }
    }

    /// The messages that the bot answers with.
    pub(super) async fn send(&self, message: Inbound) -> Vec<String> {
        let before = self.sink.texts().len();
        let _outcome = self.bot.clone().oneshot(message).await;
        self.sink.texts().split_off(before)
    }

    pub(super) async fn say(&self, text: &str) -> Vec<String> {
        self.send(message(text)).await
    }

    pub(super) fn has_cooled(&self) -> bool {
        let mut profiles = self.health.snapshot().into_iter();
        profiles
            .any(|profile| profile.state != ProfileState::Ready || !profile.cooldowns.is_empty())
    }
}

fn chats(server: &Server) -> [Chat; 3] {
    dialects(server, &ModelSettings::new()).map(Chat::new)
}

#[tokio::test(start_paused = true)]
async fn a_refused_think_level_gives_an_answer_and_one_note() {
    for directive in ["/think off", "/think high"] {
        let server = strict(|body| {
            let mut fields = ["reasoning_effort", "reasoning", "thinking"].into_iter();
            fields
                .any(|name| body.get(name).is_some())
                .then_some("\"m\" does not support thinking")
        });
        for chat in chats(&server) {
            chat.say(directive).await;
            let first = chat.say("hi").await;
            assert!(
                matches!(&first[..], [note, answer] if note.contains("think level") && answer == "ok"),
                "{first:?}"
            );
            assert_eq!(chat.say("again").await, ["ok"]);
            assert!(!chat.has_cooled());
        }
        assert_eq!(server.received().len(), 3 * 3);
    }
}

#[tokio::test(start_paused = true)]
async fn a_photo_for_a_text_only_model_is_answered_without_it_and_nothing_cools() {
    for status in [400, 404] {
        let server = Server::new(move |request| match request.body.contains("iVBORw") {
            true => Canned::new(
                status,
                json!({ "error": { "message": "No endpoints found that support image input" } }),
            ),
            false => says(request, "4"),
        });
        for chat in chats(&server) {
            let photo = Attachment::image("image/png", &b"\x89PNG"[..]);
            let seen = chat
                .send(message("what is 2+2?").with_attachment(photo))
                .await;
            assert_eq!(
                seen,
                [
                    "This model cannot see images; it answers without them.",
                    "4"
                ]
            );
            assert_eq!(chat.say("sure?").await, ["4"]);
            assert!(!chat.has_cooled() && server.last().json()["model"] == "m");
        }
        assert_eq!(server.received().len(), 3 * 3);
    }
}

#[tokio::test(start_paused = true)]
async fn two_notes_are_each_told_once() {
    let server = strict(|body| match body.to_string().contains("iVBORw") {
        true => Some("This model does not support image input"),
        false => body
            .get("reasoning_effort")
            .map(|_| "Unknown field reasoning_effort"),
    });
    let chat = Chat::new(openai(&server));
    chat.say("/think high").await;
    let photo = Attachment::image("image/png", &b"\x89PNG"[..]);
    let seen = chat.send(message("look").with_attachment(photo)).await;
    assert!(
        seen[0].contains("think level") && seen[0].contains("images"),
        "{seen:?}"
    );
    assert_eq!(chat.say("well?").await, ["ok"]);
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_the_filters_leave_empty_goes_to_the_next_model() {
    for empty in [
        "<think>Hm.</think>",
        "<think>Hm.",
        "<tool_call>{}</tool_call>",
    ] {
        let server = Server::new(move |request| match request.json()["model"] == "m" {
            true => says(request, empty),
            false => says(request, "Lisbon."),
        });
        for chat in chats(&server) {
            assert_eq!(chat.say("capital?").await, ["Lisbon."]);
            assert!(!chat.has_cooled());
        }
    }
    let server = Server::new(|request| says(request, "NO_REPLY"));
    assert!(Chat::new(openai(&server)).say("ok").await.is_empty());
    assert_eq!(server.received().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_call_where_no_tool_was_offered_is_an_empty_reply() {
    let call = delta(json!({ "tool_calls": [{ "id": "a", "function": { "name": "f" } }] }));
    let server = Server::always(Canned::stream([call, finish("tool_calls")]));
    let (_, error) = crate::support::events(&openai(&server), crate::support::hi()).await;
    assert!(error.unwrap().to_string().contains("empty reply"));
    assert_eq!(
        Chat::new(openai(&server)).say("hi").await,
        [Notices::default().failed]
    );
    assert_eq!(server.last().json()["model"], "other");
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_the_provider_broke_off_says_so_in_every_dialect() {
    const TEXT: &str = "Take the pills only if";
    for reason in ["content_filter", "from_the_future"] {
        let server = Server::new(move |request| {
            let response = json!({ "incomplete_details": { "reason": reason } });
            Canned::stream(match request.url.rsplit('/').next() {
                Some("responses") => vec![
                    text_delta(TEXT),
                    json!({ "type": "response.incomplete", "response": response }),
                ],
                Some("messages") => [text_block(0, TEXT), message_end(reason)].concat(),
                _ => vec![content(TEXT), finish(reason)],
            })
        });
        for chat in chats(&server) {
            assert_eq!(
                chat.say("how?").await,
                [TEXT, &Notices::default().cut_short]
            );
        }
    }
}
