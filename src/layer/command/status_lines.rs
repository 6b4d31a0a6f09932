use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};

use crate::{message::Inbound, util::debug_fields};

type Source = dyn Fn(&Inbound) -> BoxFuture<'static, Vec<String>> + Send + Sync;

/// More lines for `/status` from a layer above Command, which may depend on the sender or come from
/// a store. A source is asked only if the message asks for the status. Guests see its lines too.
///
/// ```
/// use tower::util::MapRequestLayer;
/// use tower_reply::{Inbound, command::StatusLines};
///
/// let layer = MapRequestLayer::new(|mut message: Inbound| {
///     StatusLines::add(&mut message, |_| async { vec!["Plan: free".to_owned()] });
///     message
/// });
/// ```
#[derive(Clone, Default)]
pub struct StatusLines(Vec<Arc<Source>>);

impl StatusLines {
    /// Adds a source of lines, in plain text, to `message`.
    pub fn add<F>(message: &mut Inbound, source: impl Fn(&Inbound) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Vec<String>> + Send + 'static,
    {
        let Self(sources) = message.extensions_mut().get_or_insert_default();
        sources.push(Arc::new(move |message| source(message).boxed()));
    }

    pub(super) fn ask(message: &Inbound) -> Vec<BoxFuture<'static, Vec<String>>> {
        let sources = message.extensions().get().map_or(&[][..], |Self(all)| all);
        sources.iter().map(|source| source(message)).collect()
    }
}

debug_fields!(StatusLines);
