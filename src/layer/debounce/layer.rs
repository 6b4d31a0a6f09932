use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tower::Layer;

use super::{Debounce, backlog::Backlog, window::Limits};
use crate::{
    message::{Address, Inbound, Intent},
    util::debug_fields,
};

/// Merges bursts of requests. See the [module](super) for how.
///
/// Its clones, and all the services that it wraps, share one backlog.
pub struct DebounceLayer<R = Inbound, K = SenderKey> {
    pub(super) key: Arc<dyn Fn(&R) -> K + Send + Sync>,
    pub(super) rules: Arc<Rules<R>>,
    pub(super) backlog: Arc<Mutex<Backlog<R, K>>>,
}

type Merge<R> = Arc<dyn Fn(&mut R, R) + Send + Sync>;
type Classify<R> = Arc<dyn Fn(&R) -> Handling + Send + Sync>;

pub(super) struct Rules<R> {
    pub(super) merge: Merge<R>,
    /// The user's classifier, if there is one.
    pub(super) classify: Option<Classify<R>>,
    pub(super) default_classify: fn(&R) -> Handling,
    /// Requests merge only with those of the same shape.
    pub(super) shape: fn(&R) -> u128,
    pub(super) size: Arc<dyn Fn(&R) -> usize + Send + Sync>,
    pub(super) limits: Limits,
    pub(super) max_backlog: usize,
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
        let classify = |message: &Inbound| match message.intent() {
            Intent::Chat => Handling::Hold,
            Intent::Command | Intent::Reset => Handling::Flush,
            Intent::Status => Handling::Pass,
            Intent::Stop => Handling::Cancel,
        };
        Self::custom(window, key, Inbound::merge)
            .with_rules(|rules| rules.default_classify = classify)
            .with_size(Inbound::size)
    }
}

/// A window of 500 ms.
impl Default for DebounceLayer {
    fn default() -> Self {
        Self::new(Duration::from_millis(500))
    }
}

impl<R, K> DebounceLayer<R, K> {
    /// Debounces any type of request: those with one `key` are folded together by `merge`.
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
            merge: Arc::new(merge),
            classify: None,
            default_classify: |_| Handling::Hold,
            shape: |_| 0,
            size: Arc::new(|_| 0),
            limits: Limits {
                window,
                max_windows: Some(5),
                max_messages: 50,
                max_bytes: 16 << 20,
            },
            max_backlog: 50_000,
        };
        Self {
            key: Arc::new(key),
            rules: Arc::new(rules),
            backlog: Arc::default(),
        }
    }

    /// Replaces the key. The new layer has a backlog of its own.
    #[must_use]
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
    #[must_use]
    pub fn with_merge(self, merge: impl Fn(&mut R, R) + Send + Sync + 'static) -> Self {
        self.with_rules(|rules| rules.merge = Arc::new(merge))
    }

    /// Replaces the judgement of which requests are held.
    #[must_use]
    pub fn with_classifier(
        self,
        classify: impl Fn(&R) -> Handling + Send + Sync + 'static,
    ) -> Self {
        self.with_rules(|rules| rules.classify = Some(Arc::new(classify)))
    }

    /// Says how many bytes a request counts against [`with_max_bytes`](Self::with_max_bytes). For a
    /// [`custom`](Self::custom) layer the default is none.
    #[must_use]
    pub fn with_size(self, size: impl Fn(&R) -> usize + Send + Sync + 'static) -> Self {
        self.with_rules(|rules| rules.size = Arc::new(size))
    }

    /// Ends a burst at most this many windows after its first request: 5 by default. With `None`
    /// only the caps on count and bytes end the burst of someone who keeps typing.
    #[must_use]
    pub fn with_max_windows(self, windows: impl Into<Option<u32>>) -> Self {
        self.with_rules(|rules| rules.limits.max_windows = windows.into())
    }

    /// Ends a burst at this many requests: 50 by default.
    #[must_use]
    pub fn with_max_messages(self, messages: usize) -> Self {
        self.with_rules(|rules| rules.limits.max_messages = messages)
    }

    /// Ends a burst before it passes this many bytes of text and media: 16 MiB by default. A larger
    /// request goes on alone.
    #[must_use]
    pub fn with_max_bytes(self, bytes: usize) -> Self {
        self.with_rules(|rules| rules.limits.max_bytes = bytes)
    }

    /// Fails with [`Overloaded`](crate::message::Overloaded) once this many requests wait, over all
    /// keys: 50,000 by default.
    #[must_use]
    pub fn with_max_backlog(self, requests: usize) -> Self {
        self.with_rules(|rules| rules.max_backlog = requests)
    }

    /// A layer with the same limits, for requests that wrap this one's. A burst holds no more than
    /// `max_bytes` either.
    pub(crate) fn adapt<R2, K2>(
        &self,
        layer: DebounceLayer<R2, K2>,
        shape: fn(&R2) -> u128,
        max_bytes: usize,
    ) -> DebounceLayer<R2, K2> {
        layer.with_rules(|rules| {
            rules.shape = shape;
            rules.limits = self.rules.limits;
            rules.limits.max_bytes = max_bytes.min(rules.limits.max_bytes);
            rules.max_backlog = self.rules.max_backlog;
        })
    }

    /// What the user's classifier says, if there is one.
    pub(crate) fn custom_handling(&self, request: &R) -> Option<Handling> {
        self.rules
            .classify
            .as_ref()
            .map(|classify| classify(request))
    }

    pub(crate) fn handling(&self, request: &R) -> Handling {
        self.custom_handling(request)
            .unwrap_or_else(|| (self.rules.default_classify)(request))
    }

    pub(crate) fn merge(&self, all: &mut R, later: R) {
        (self.rules.merge)(all, later);
    }

    pub(crate) fn size(&self, request: &R) -> usize {
        (self.rules.size)(request)
    }

    fn with_rules(mut self, change: impl FnOnce(&mut Rules<R>)) -> Self {
        change(Arc::make_mut(&mut self.rules));
        self
    }
}

impl<S, R, K> Layer<S> for DebounceLayer<R, K> {
    type Service = Debounce<S, R, K>;

    fn layer(&self, inner: S) -> Self::Service {
        Debounce {
            inner,
            layer: self.clone(),
        }
    }
}

impl<R> Clone for Rules<R> {
    fn clone(&self) -> Self {
        Self {
            merge: self.merge.clone(),
            classify: self.classify.clone(),
            size: self.size.clone(),
            ..*self
        }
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

debug_fields!(DebounceLayer<R, K>, rules.limits, rules.max_backlog);
