//! How a layer reads and merges its requests.

use std::sync::Arc;

use super::DebounceConfig;
use crate::message::{Inbound, Intent};

type Merge<R> = Arc<dyn Fn(&mut R, R) + Send + Sync>;
pub(super) type Read<R, T> = Arc<dyn Fn(&R) -> T + Send + Sync>;

pub(super) struct Rules<R> {
    pub(super) config: DebounceConfig,
    pub(super) merge: Merge<R>,
    pub(super) message: fn(&R) -> Option<&Inbound>,
    pub(super) classify: Option<Read<R, Handling>>,
    /// Without a classifier, whether a message's intent decides. Otherwise every request is held.
    pub(super) obeys_commands: bool,
    pub(super) size: Option<Read<R, usize>>,
    /// Requests merge only with those of the same shape.
    pub(super) shape: fn(&R) -> u128,
}

/// What a request does to the burst that is waiting under its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Handling {
    /// It joins the burst, or starts one. This is ordinary talk.
    Hold,
    /// It ends the burst, and follows it at once. This is a command.
    Flush,
    /// It overtakes the burst and leaves it alone. This is `/status`.
    Pass,
    /// It discards the burst, whose callers resolve as cancelled, and passes. This is `/stop`.
    /// From an owner in a group, it discards every burst of that chat.
    Cancel,
}

impl<R> Rules<R> {
    pub(super) fn handling(&self, request: &R) -> Handling {
        if let Some(classify) = &self.classify {
            return classify(request);
        }
        let message = (self.message)(request).filter(|_| self.obeys_commands);
        match message.map_or(Intent::Chat, Inbound::intent) {
            Intent::Chat => Handling::Hold,
            Intent::Command | Intent::Start | Intent::Reset => Handling::Flush,
            Intent::Status => Handling::Pass,
            Intent::Stop => Handling::Cancel,
        }
    }

    pub(super) fn size(&self, request: &R) -> usize {
        match &self.size {
            Some(size) => size(request),
            None => (self.message)(request).map_or(0, Inbound::size),
        }
    }
}

impl<R> Clone for Rules<R> {
    fn clone(&self) -> Self {
        Self {
            config: self.config.clone(),
            merge: self.merge.clone(),
            classify: self.classify.clone(),
            size: self.size.clone(),
            ..*self
        }
    }
}
