use std::sync::Mutex;

use hashlink::LruCache;

use crate::{message::ModelRef, util::lock};

const MAX_MODELS: usize = 256;

/// A model streams again after this many replies in a row without the tag. Otherwise one user, by
/// asking for the tag, would end streaming for all.
const REPLIES_TO_FORGET: u8 = 20;

/// The models that end their reasoning with a tag which they never opened.
///
/// `None` stands for a service that does not name its model.
#[derive(Debug)]
pub(super) struct UnopenedReasoning(Mutex<LruCache<Option<ModelRef>, u8>>);

impl Default for UnopenedReasoning {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(MAX_MODELS)))
    }
}

impl UnopenedReasoning {
    pub(super) fn remember(&self, model: &Option<ModelRef>) {
        lock(&self.0).insert(model.clone(), REPLIES_TO_FORGET);
    }

    /// Counts a reply of `model`, and says whether to wait for the tag in it.
    pub(super) fn begin_reply(&self, model: &Option<ModelRef>) -> bool {
        let mut models = lock(&self.0);
        let Some(replies_left) = models.get_mut(model).filter(|left| **left > 0) else {
            return false;
        };
        *replies_left -= 1;
        true
    }
}
