//! Connects a `HandoffLayer` to the commands and the tools.

#[cfg(feature = "tools")]
pub use self::tool::HandOffTool;
use crate::{
    HandoffLayer,
    command::{Command, Commands, Invocation},
    handoff::{HUMAN, lines},
    message::{Error, Event, Reply, Trust},
};

/// The built-in commands with `/human`, for the help and the platforms' menus.
///
/// [`DefaultStack::with_handoff`](super::DefaultStack::with_handoff) adds it by itself, and obeys
/// if it is turned off or kept for owners. `/resume` is not listed, since it works only as a reply in
/// the staff chat.
pub fn handoff_commands() -> Commands {
    // The handoff layer is above, so this answers only in a stack without one.
    let answer = async |call: Invocation| {
        let note = call.message().turn().say(&lines::UNAVAILABLE, &[]);
        Ok::<_, Error>(Reply::from_events([Event::Note(note)]))
    };
    let mut commands = Commands::default();
    let human = Command::new(HUMAN, answer).with_help_line(lines::HELP_HUMAN);
    let registered = commands.register(human);
    registered.expect("the name is valid, and not built in");
    commands
}

/// Lists `/human` in `commands`, and has `layer` obey the rules that they have for it.
pub(super) fn with_command(layer: HandoffLayer, commands: &mut Vec<Commands>) -> HandoffLayer {
    match commands.iter().rev().find_map(|it| it.get(HUMAN)) {
        Some(human) if !human.is_enabled() => layer.with_command_for(None),
        Some(human) if human.is_owners_only() => layer.with_command_for(Some(Trust::Owner)),
        Some(_) => layer,
        None => {
            commands.insert(0, handoff_commands());
            layer
        }
    }
}

#[cfg(feature = "tools")]
mod tool {
    use futures::future::{BoxFuture, ready};
    use serde_json::json;
    use tower::service_fn;

    use crate::{
        handoff::TurnHandoff,
        message::{Error, Tool},
        tools::{ToolContext, ToolHandler, ToolOutput, ToolRequest, ToolSource},
    };

    const DESCRIPTION: &str = "Pass this chat to a person on the staff, who answers in your place \
        from the next message on. Use it when the user asks for a person, or needs something that \
        you cannot do.";
    const DONE: &str = "The chat goes to the staff when this reply ends, and the user is told so \
        separately. Add at most one short sentence.";
    const REFUSED: &str = "No person can take this chat now. Say so, and help as far as you can.";

    /// The tool `hand_off`, with which the model passes its chat to the staff.
    ///
    /// It is offered only below a [`HandoffLayer`](crate::HandoffLayer), to a sender who may pause
    /// the chat.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct HandOffTool;

    impl HandOffTool {
        /// The name by which the model calls it.
        pub const NAME: &str = "hand_off";
    }

    impl ToolSource for HandOffTool {
        fn tools(&self, context: &ToolContext) -> BoxFuture<'static, Vec<ToolHandler>> {
            let handler = TurnHandoff::of(context.turn()).map(|handoff| {
                let about = "What the user needs, in one sentence, for the staff.";
                let reason = json!({ "type": "string", "description": about });
                let schema = json!({ "type": "object", "properties": { "reason": reason } });
                let run = service_fn(move |request| run(handoff.clone(), request));
                let tool = Tool::new(Self::NAME, DESCRIPTION, schema);
                ToolHandler::new(tool, run).with_repeatable(true)
            });
            Box::pin(ready(Vec::from_iter(handler)))
        }

        fn may_need_approval(&self) -> bool {
            false
        }
    }

    async fn run(handoff: TurnHandoff, request: ToolRequest) -> Result<ToolOutput, Error> {
        let reason = request.arguments["reason"].as_str().unwrap_or_default();
        if !handoff.hand_off(reason).await? {
            return Ok(ToolOutput::error(REFUSED));
        }
        // The guest is told, so the model may add nothing.
        request.context.turn().mark_shown_by_tool();
        Ok(ToolOutput::text(DONE))
    }
}
