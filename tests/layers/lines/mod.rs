//! The table of what the bot says in its own words.

mod manual;
mod table;
mod thai;
mod welcome;

use tower::ServiceExt;
use tower_reply::{
    AccessLayer, DefaultStack, Inbound, LlmService,
    lines::{Line, Lines, built_in},
    markup::Format,
    message::BoxBot,
    testing::RecordingSink,
};

/// Thai words that no other line has.
pub fn thai(line: &Line) -> String {
    let place = built_in().iter().position(|it| it == line).unwrap();
    let digit = |it: char| char::from_u32(0xe50 + it.to_digit(10).unwrap()).unwrap();
    let number: String = place.to_string().chars().map(digit).collect();
    format!("ข้อความที่{number}ค่ะ")
}

pub fn all_in_thai() -> Lines {
    built_in().iter().map(|it| (it.key(), thai(it))).collect()
}

/// A default stack that admits anybody, with `ann` as the owner and `meg` as a member.
struct Bot {
    service: BoxBot,
    sink: RecordingSink,
}

impl Bot {
    fn new(model: impl LlmService, change: impl FnOnce(DefaultStack) -> DefaultStack) -> Self {
        let sink = RecordingSink::new();
        let access = AccessLayer::new().with_owners(["ann"]);
        let stack = DefaultStack::new(model, sink.clone(), Format::plain())
            .with_access(access.with_allowed(["*", "meg"]));
        let service = change(stack).build();
        Self { service, sink }
    }

    /// What the chat is shown within a minute of `message`, whether or not its turn fails.
    async fn send(&self, message: Inbound) -> Vec<String> {
        let before = self.sink.texts().len();
        _ = self.service.clone().oneshot(message).await;
        tokio::time::sleep(std::time::Duration::from_secs(60)).await;
        self.sink.texts().split_off(before)
    }
}

fn guest(text: &str) -> Inbound {
    Inbound::new(crate::support::chat(), "bob", text).with_bot_name("bot")
}
