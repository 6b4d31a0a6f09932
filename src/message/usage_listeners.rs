use std::{fmt, sync::Arc};

use super::{Prompt, Usage};

/// Those who want to know what a model call used when its reply cannot tell them.
///
/// A reply that is read to its end has an [`Event::Usage`](super::Event::Usage). One that is dropped,
/// as when its turn is stopped, or that fails before it begins, has none. A provider then tells the
/// listeners that ride on the prompt. So count both: no call is told in both ways.
///
/// ```
/// use std::sync::{Arc, atomic::{AtomicU64, Ordering::Relaxed}};
/// use tower_reply::{Prompt, message::{Usage, UsageListeners}};
///
/// let (mut prompt, spent) = (Prompt::user("hi"), Arc::new(AtomicU64::new(0)));
/// let counter = spent.clone();
/// UsageListeners::add(&mut prompt, move |usage| _ = counter.fetch_add(usage.output_tokens, Relaxed));
///
/// // A model service of your own does this when its reply is dropped.
/// UsageListeners::tell(&prompt, &Usage::new(10, 3));
/// assert_eq!(spent.load(Relaxed), 3);
/// ```
#[derive(Clone)]
pub struct UsageListeners(Vec<Arc<Listen>>);

type Listen = dyn Fn(&Usage) + Send + Sync;

impl UsageListeners {
    /// Adds a listener to `prompt`. It is called from a destructor, so it must not block.
    pub fn add(prompt: &mut Prompt, listener: impl Fn(&Usage) + Send + Sync + 'static) {
        let listeners = prompt
            .extensions_mut()
            .get_or_insert_with(|| Self(Vec::new()));
        listeners.0.push(Arc::new(listener));
    }

    /// Tells the listeners of `prompt` of usage that no event will carry.
    pub fn tell(prompt: &Prompt, usage: &Usage) {
        if let Some(Self(listeners)) = prompt.extensions().get() {
            listeners.iter().for_each(|listener| listener(usage));
        }
    }
}

impl fmt::Debug for UsageListeners {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("UsageListeners")
            .field(&self.0.len())
            .finish()
    }
}
