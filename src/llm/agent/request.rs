use serde_json::{Value, json};

use crate::{
    llm::wire::{Call, Encoded, Image, object},
    message::{Address, Message, Part, Role, Think},
};

pub(super) fn encode(call: &Call<'_>) -> Encoded {
    let prompt = call.prompt;
    let messages = call.messages.iter().map(|each| message(call, each));
    // After a failover amid calls, their results come after the question.
    let mut latest = prompt.messages().iter().rev();
    let question = latest.find(|it| it.role() == Role::User && !it.has_tool_results());
    let mut body = object([
        ("model", call.model.into()),
        (
            "text",
            question.map(Message::text).unwrap_or_default().into(),
        ),
        ("messages", messages.collect()),
        ("system", prompt.system().into()),
        ("conversation", prompt.address().map(conversation).into()),
        ("think", prompt.think().map(Think::as_str).into()),
        ("elevated", prompt.elevated().as_str().into()),
    ]);
    if let Some(sender) = prompt.sender() {
        let role = prompt.trust().to_string();
        body.insert("sender".into(), json!({ "id": sender.id(), "role": role }));
    }
    Encoded::new(body, prompt.think())
}

fn conversation(address: &Address) -> Value {
    json!({
        "channel": address.channel(),
        "account": address.account(),
        "chat": address.chat(),
        "thread": address.thread(),
    })
}

fn message(call: &Call<'_>, message: &Message) -> Value {
    let role = match message.role() {
        Role::User => "user",
        Role::Assistant => "assistant",
    };
    let images = message.parts().iter().filter_map(|part| match part {
        Part::Image(_) if !call.settings.takes_images() => Some(None),
        Part::Image(attachment) => Some(Image::of(attachment).map(Image::into_url)),
        _ => None,
    });
    object([
        ("role", role.into()),
        ("text", message.text().into()),
        ("images", images.collect()),
    ])
    .into()
}
