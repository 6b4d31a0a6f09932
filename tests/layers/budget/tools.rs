//! Rounds of tools, and approvals.

use serde_json::json;
use tower::service_fn;
use tower_reply::{
    BoxError, ToolLayer,
    message::{InboundKind, Tool},
    tools::{Permission, ToolHandler},
};

use super::*;

/// A rig whose model calls the tool `book` in every round, and the count of that tool's runs.
fn looping(budget: BudgetLayer, permission: Permission) -> (Rig, Arc<AtomicUsize>) {
    let runs = Arc::<AtomicUsize>::default();
    let counter = runs.clone();
    let book = service_fn(move |_| {
        counter.fetch_add(1, Relaxed);
        async { Ok::<_, BoxError>("booked".to_owned()) }
    });
    let book = ToolHandler::new(Tool::new("book", "", json!({ "type": "object" })), book);
    let tools = ToolLayer::new().with_tool(book.with_permission(permission));
    let model = ScriptedModel::from_fn(|prompt| {
        let arguments = json!({ "room": prompt.messages().len() });
        Script::new()
            .tool_call("book", arguments)
            .event(usage(100, 20))
    });
    (Rig::with(budget, model, |it| it.with_tools(tools)), runs)
}

#[tokio::test(start_paused = true)]
async fn a_loop_is_one_turn_and_stops_with_the_line_once_the_budget_is_spent() {
    let budget = BudgetLayer::new().with_total(turns(1).with_tokens_per_day(300));
    let (rig, runs) = looping(budget, Permission::Allow);
    let started = tokio::time::Instant::now();
    assert_eq!(
        rig.send(from("ann", "go")).await,
        (Outcome::Answered, SPENT.into())
    );
    assert!(started.elapsed() < ms(100));
    assert_eq!((rig.model.calls(), runs.load(Relaxed)), (3, 3));
    assert_eq!(rig.used().await, [1.0, 360.0]);
    assert_eq!(rig.say("ann", "go").await, "");
}

#[tokio::test(start_paused = true)]
async fn an_approval_runs_its_tool_though_the_budget_is_spent_and_no_model_is_asked() {
    for (limits, line) in [(tokens(100), SPENT), (turns(1), TOO_FAST)] {
        let (rig, runs) = looping(BudgetLayer::new().with_sender(limits), Permission::Confirm);
        assert!(rig.say("ann", "go").await.contains("/approve"));
        assert_eq!(rig.send(in_chat(2, "ann", "hi")).await.1, line);
        assert_eq!(rig.say("ann", "/approve").await, line);
        assert_eq!((rig.model.calls(), runs.load(Relaxed)), (1, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn what_an_owner_approves_is_charged_to_the_person_who_asked() {
    let budget = BudgetLayer::new().with_sender(tokens(200));
    let (rig, runs) = looping(budget, Permission::Confirm);
    rig.say("ann", "go").await;
    let approve = || {
        let mut sent = rig.sink.sent().into_iter().rev();
        let payload = sent.find_map(|sent| match sent.outbound.action() {
            tower_reply::message::Action::Buttons { buttons, .. } => {
                Some(buttons[0].payload.clone())
            }
            _ => None,
        });
        in_chat("ann", "olga", "").with_kind(InboundKind::Tap(payload.unwrap()))
    };
    assert!(rig.send(approve()).await.1.contains("/approve"));
    assert_eq!(rig.send(approve()).await.1, SPENT);
    assert_eq!((rig.model.calls(), runs.load(Relaxed)), (2, 2));
}
