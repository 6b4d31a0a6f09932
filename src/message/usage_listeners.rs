use std::sync::Arc;

use super::{Prompt, Usage};
use crate::util::debug_fields;

/// Callbacks for the usage of a model call whose reply never reports it.
///
/// A reply that is read to its end has an [`Event::Usage`](super::Event::Usage). One that is dropped,
/// as when its turn is stopped, or that fails before it begins, has none. A provider then tells the
/// listeners in the prompt's extensions. So count both: no call is reported in both ways.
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
pub struct UsageListeners(Arc<dyn Fn(&Usage) + Send + Sync>);

impl UsageListeners {
    /// Adds a listener to `prompt`. It is called from a destructor, so it must not block.
    pub fn add(prompt: &mut Prompt, listener: impl Fn(&Usage) + Send + Sync + 'static) {
        let earlier = prompt.extensions_mut().remove::<Self>();
        prompt.extensions_mut().insert(Self(Arc::new(move |usage| {
            if let Some(Self(earlier)) = &earlier {
                earlier(usage);
            }
            listener(usage);
        })));
    }

    /// Tells the listeners of `prompt` of usage that no event will carry.
    pub fn tell(prompt: &Prompt, usage: &Usage) {
        if let Some(Self(listeners)) = prompt.extensions().get() {
            listeners(usage);
        }
    }
}

debug_fields!(UsageListeners);
