//! A tool's approval from end to end, with each platform's own requests and events.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use serde_json::{Value, json};
use tower::ServiceExt;
use tower_reply::{
    AccessLayer, DefaultStack, InboxLayer, MentionLayer, Prompt, ToolLayer,
    inbox::MemoryInbox,
    message::Part,
    testing::{Script, ScriptedModel},
    tools::{Permission, ToolHandler},
};

use crate::{buttons::Taps, support::FakeHttp};

pub async fn the_first_button_runs_the_tool_once_and_the_second_never<P: Taps>() {
    for (place, button, expected) in P::PLACES.iter().flat_map(|&it| [(it, 0, 1), (it, 1, 0)]) {
        let runs = Arc::new(AtomicUsize::new(0));
        let counter = runs.clone();
        let book = ToolHandler::from_fn("book", "Books a room", move |_: Value, _| {
            counter.fetch_add(1, Ordering::Relaxed);
            async { Ok("booked") }
        });
        let model = ScriptedModel::from_fn(|prompt: &Prompt| {
            let mut parts = prompt.messages().iter().flat_map(|it| it.parts());
            match parts.any(|part| matches!(part, Part::ToolResult(_))) {
                true => Script::new().text("Done."),
                false => Script::new().tool_call("book", json!({ "room": 7 })),
            }
        });
        let http = FakeHttp::new(P::success);
        let subject = P::connect(http.clone());
        let bot = DefaultStack::new(model, subject.sink, subject.format)
            .with_access(AccessLayer::new().with_allowed(["*"]))
            .with_inbox(InboxLayer::new(MemoryInbox::default(), "bot"))
            .with_mention(MentionLayer::default().with_required(false))
            .with_tools(ToolLayer::new().with_tool(book.with_permission(Permission::Confirm)))
            .build();
        let hear = async |event| {
            let message = P::receive(event).await.remove(0);
            bot.clone().oneshot(message).await.unwrap();
            tokio::time::sleep(Duration::from_secs(30)).await;
        };

        hear(P::typed(place, "book room 7")).await;
        let mut requests = http.requests().into_iter();
        let question = requests.find(|it| !P::buttons(it).is_empty()).unwrap();
        assert!(P::texts(&question)[0].contains("room"));
        assert_eq!(runs.load(Ordering::Relaxed), 0);
        let buttons = P::buttons(&question);
        for (serial, button) in [(1, button), (1, button), (2, 0)] {
            hear(P::tap(place, &question, &buttons[button].1, serial)).await;
        }
        assert_eq!(runs.load(Ordering::Relaxed), expected, "{place:?}");
    }
}
