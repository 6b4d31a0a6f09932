use std::sync::Arc;

use crate::message::{Error, Prompt, Target};

type Listen = dyn Fn(&Target, &Error) + Send + Sync;

/// Rides on a prompt, so that whoever chose its target hears of failures that are retried below.
#[derive(Clone)]
pub(crate) struct RetryListener(Arc<Listen>);

impl RetryListener {
    pub(crate) fn attach(
        prompt: &mut Prompt,
        listen: impl Fn(&Target, &Error) + Send + Sync + 'static,
    ) {
        prompt.extensions_mut().insert(Self(Arc::new(listen)));
    }

    pub(crate) fn tell(prompt: &Prompt, error: &Error) {
        if let (Some(Self(listen)), Some(target)) = (prompt.extensions().get(), prompt.target()) {
            listen(target, error);
        }
    }
}
