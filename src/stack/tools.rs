//! The tools of a stack, some of which are made on its sink.

use tower::layer::util::Identity;

use super::{approval_commands, slot::Slot};
use crate::{
    ToolLayer,
    command::Commands,
    message::{BoxAnswer, BoxDeliverySink, BoxLlm},
    tools::{APPROVE, DENY},
};

type AddSource = Box<dyn FnOnce(ToolLayer, BoxDeliverySink) -> ToolLayer + Send>;

#[derive(Default)]
pub(super) struct Tools {
    /// `None` leaves the stack without a loop.
    pub(super) layer: Option<ToolLayer>,
    pub(super) sources: Vec<AddSource>,
}

impl Tools {
    /// The approval layer and the loop. The former's commands go into `commands`.
    pub(super) fn build(
        self,
        sink: &BoxDeliverySink,
        commands: &mut Vec<Commands>,
    ) -> (Slot<BoxAnswer>, Slot<BoxLlm>) {
        let Some(layer) = self.layer else {
            return (Box::new(Identity::new()), Box::new(Identity::new()));
        };
        let layer = (self.sources.into_iter()).fold(layer, |layer, add| add(layer, sink.clone()));
        if !layer.may_need_approval() {
            return (Box::new(Identity::new()), Box::new(layer));
        }
        let has_both = |it: &Commands| it.get(APPROVE).and(it.get(DENY)).is_some();
        if !commands.iter().any(has_both) {
            // First, so that a later change to them stays.
            commands.insert(0, approval_commands());
        }
        let mut approvals = layer.approvals();
        if let Some(approve) = commands.iter().rev().find_map(|it| it.get(APPROVE)) {
            approvals = approvals
                .with_owners_only(approve.is_owners_only())
                .with_commands(approve.is_enabled());
        }
        (Box::new(approvals), Box::new(layer))
    }
}
