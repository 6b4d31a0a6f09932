use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use super::{
    DebounceConfig, Handling,
    backlog::Backlog,
    rules::{Read, Rules},
};
use crate::{
    message::{Address, Inbound},
    util::{
        config::{InvalidValue, to_millis},
        debug_fields,
    },
};

/// Merges bursts of requests. The [module](super) says when to use it, and where.
///
/// Its clones, and all the services that it wraps, share one backlog. [`DebounceConfig`] has the
/// settings. The window is rounded up to whole milliseconds.
#[must_use]
pub struct DebounceLayer<R = Inbound, K = SenderKey> {
    pub(super) key: Read<R, K>,
    pub(super) rules: Arc<Rules<R>>,
    pub(super) backlog: Arc<Mutex<Backlog<R, K>>>,
}

/// The default key: one sender in one session of one chat or thread.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SenderKey {
    address: Address,
    session: Option<Box<str>>,
    sender: Arc<str>,
}

impl DebounceLayer {
    /// Holds messages until their sender has been quiet for `window`. Zero turns merging off.
    pub fn new(window: Duration) -> Self {
        let key = |message: &Inbound| SenderKey {
            address: message.address().clone(),
            session: message.session().map(Into::into),
            sender: message.sender().shared_id(),
        };
        Self::custom(window, key, Inbound::merge).with_message(|message| Some(message))
    }
}

impl Default for DebounceLayer {
    fn default() -> Self {
        Self::new(Duration::from_millis(DebounceConfig::default().window_ms))
    }
}

impl DebounceConfig {
    /// The layer.
    pub fn layer(&self) -> Result<DebounceLayer, InvalidValue> {
        Ok(DebounceLayer::default().with_rules(|rules| rules.config = self.clone()))
    }
}

impl<R: 'static, K> DebounceLayer<R, K> {
    /// Debounces any type of request: those with one `key` are folded together by `merge`.
    ///
    /// It holds every request, and finds the message with [`Inbound::from_request`]. If the request
    /// wraps an `Inbound`, add [`with_message`](Self::with_message).
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// struct Change { file: String, lines: Vec<u32> }
    ///
    /// let layer = tower_reply::DebounceLayer::custom(
    ///     Duration::from_millis(200),
    ///     |change: &Change| change.file.clone(),
    ///     |all, later| all.lines.extend(later.lines),
    /// );
    /// ```
    pub fn custom(
        window: Duration,
        key: impl Fn(&R) -> K + Send + Sync + 'static,
        merge: impl Fn(&mut R, R) + Send + Sync + 'static,
    ) -> Self {
        let rules = Rules {
            config: DebounceConfig {
                window_ms: to_millis(window),
                ..DebounceConfig::default()
            },
            merge: Arc::new(merge),
            message: Inbound::from_request,
            classify: None,
            obeys_commands: false,
            size: None,
            shape: |_| 0,
        };
        Self {
            key: Arc::new(key),
            rules: Arc::new(rules),
            backlog: Arc::default(),
        }
    }

    /// Says where the message is in a request that wraps one. The request is then treated as an
    /// [`Inbound`] is: commands are not held, `/stop` stops its turn, an album is merged, and its
    /// size counts. The merge should call [`Inbound::merge`].
    ///
    /// ```
    /// use std::time::Duration;
    /// use tower_reply::{DebounceLayer, Inbound};
    ///
    /// struct Tenant { name: String, message: Inbound }
    ///
    /// let layer = DebounceLayer::custom(
    ///     Duration::from_millis(200),
    ///     |it: &Tenant| (it.name.clone(), it.message.address().clone(), it.message.sender().id().to_owned()),
    ///     |all, later| all.message.merge(later.message),
    /// )
    /// .with_message(|it| Some(&it.message));
    /// ```
    pub fn with_message(self, message: fn(&R) -> Option<&Inbound>) -> Self {
        self.with_rules(|rules| (rules.message, rules.obeys_commands) = (message, true))
    }

    /// Replaces the key. The new layer has a backlog of its own.
    pub fn with_key<K2>(
        self,
        key: impl Fn(&R) -> K2 + Send + Sync + 'static,
    ) -> DebounceLayer<R, K2> {
        DebounceLayer {
            key: Arc::new(key),
            rules: self.rules,
            backlog: Arc::default(),
        }
    }

    /// Replaces the merge, which folds a later request into the burst so far.
    pub fn with_merge(self, merge: impl Fn(&mut R, R) + Send + Sync + 'static) -> Self {
        self.with_rules(|rules| rules.merge = Arc::new(merge))
    }

    /// Replaces the judgement of which requests are held.
    pub fn with_classifier(
        self,
        classify: impl Fn(&R) -> Handling + Send + Sync + 'static,
    ) -> Self {
        self.with_rules(|rules| rules.classify = Some(Arc::new(classify)))
    }

    /// Says how many bytes a request counts against [`with_max_bytes`](Self::with_max_bytes). By
    /// default it is the [size](Inbound::size) of its message, or zero without one.
    pub fn with_size(self, size: impl Fn(&R) -> usize + Send + Sync + 'static) -> Self {
        self.with_rules(|rules| rules.size = Some(Arc::new(size)))
    }

    /// Ends a burst at most this many windows after its first request. With `None`
    /// only the caps on count and bytes end the burst of someone who keeps typing.
    pub fn with_max_windows(self, windows: impl Into<Option<u32>>) -> Self {
        let windows = windows.into().map_or(0, |windows| windows.max(1));
        self.with_rules(|rules| rules.config.max_windows = windows)
    }

    /// Ends a burst at this many requests.
    pub fn with_max_messages(self, messages: usize) -> Self {
        self.with_rules(|rules| rules.config.max_messages = messages)
    }

    /// Ends a burst before it passes this many bytes of text and media. A larger request
    /// goes on alone.
    pub fn with_max_bytes(self, bytes: usize) -> Self {
        self.with_rules(|rules| rules.config.max_bytes = bytes)
    }

    /// Fails with [`Overloaded`](crate::message::Overloaded) once this many requests wait, over all
    /// keys.
    pub fn with_max_backlog(self, requests: usize) -> Self {
        self.with_rules(|rules| rules.config.max_backlog = requests)
    }

    pub(super) fn with_rules(mut self, change: impl FnOnce(&mut Rules<R>)) -> Self {
        change(Arc::make_mut(&mut self.rules));
        self
    }
}

impl<R, K> Clone for DebounceLayer<R, K> {
    fn clone(&self) -> Self {
        Self {
            key: self.key.clone(),
            rules: self.rules.clone(),
            backlog: self.backlog.clone(),
        }
    }
}

debug_fields!(DebounceLayer<R, K>, rules.config);
