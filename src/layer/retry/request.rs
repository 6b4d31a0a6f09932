use std::time::Duration;

use crate::{
    message::{Address, Error, Outbound, PieceKind, Prompt, SendError, SendErrorKind, Target},
    turn::{ModelTrouble, PacedRetry, Turn},
    util::{Quotable, Secrets},
};

/// An inbox repeats a paced turn anyway, and learns whether the message is at fault only when the
/// run ends. So a run that has been failing for this long ends.
const LONGEST_PACED_FAILURE: Duration = Duration::from_secs(10);

/// A single request, which is safe to repeat by itself.
///
/// Every method has a default, so `impl Retryable for MyRequest {}` is enough for a type of your own.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a single request, so `PerRequestRetryLayer` will not repeat it",
    note = "repeating a whole `Delivery` or `Inbound` would post again the pieces that had arrived",
    note = "put the layer directly around the sink (below `ChunkLayer`), or around the provider",
    note = "for a request type of your own, implement `Retryable`"
)]
pub trait Retryable: Clone + Send + 'static {
    /// The target that [failover](crate::FailoverLayer::for_custom) chose for this request.
    ///
    /// With it, the other methods by default leave a failure to failover while another target is
    /// ready, share the server's wait with other requests, and keep the credential out of the log.
    fn target(&self) -> Option<&Target> {
        None
    }

    /// Whether a failure of this request is worth any retry.
    fn wants_retry(&self) -> bool {
        !self.target().is_some_and(Target::has_alternative)
    }

    /// Whether making the request twice does something twice.
    fn has_effect(&self) -> bool {
        true
    }

    /// A count of [effects](Turn::effects). A call during which it changes is never repeated.
    fn effects(&self) -> u64 {
        0
    }

    /// The chat in which later requests must not overtake this one while it is retried.
    fn ordered_within(&self) -> Option<&Address> {
        None
    }

    /// The turn whose stop ends the waiting.
    fn stopped_by(&self) -> Option<&Turn> {
        None
    }

    /// A simpler request to make at once after `error`, using up no attempt. It is tried only once.
    fn fallback(&self, error: &Error) -> Option<Self> {
        let _ = error;
        None
    }

    /// Called when `error` is going to be retried, before the wait.
    fn before_retry(&self, error: &Error) {
        if let Some(target) = self.target() {
            target.report_retry(error);
        }
    }

    /// What the log may say of `error`, which could quote a secret of this request.
    fn describe(&self, error: &Error) -> String {
        without_credential(error, self.target())
    }
}

fn without_credential(error: &Error, target: Option<&Target>) -> String {
    let credential = target.map_or("", |target| target.credential().expose().trim());
    Secrets::default()
        .with(credential)
        .scrub(&format!("{error:#}"))
}

impl Retryable for Outbound {
    fn wants_retry(&self) -> bool {
        self.kind() != PieceKind::Status
    }

    fn has_effect(&self) -> bool {
        self.kind().keeps_order()
    }

    fn ordered_within(&self) -> Option<&Address> {
        self.kind().keeps_order().then(|| self.address())
    }

    fn stopped_by(&self) -> Option<&Turn> {
        Some(self.turn())
    }

    fn fallback(&self, error: &Error) -> Option<Self> {
        error
            .find::<SendError>()
            .filter(|error| error.kind() == SendErrorKind::BadMarkup)?;
        self.without_markup()
    }

    fn describe(&self, error: &Error) -> String {
        let words = Quotable::Piece(self.clone().into());
        Secrets::default()
            .with_words(words)
            .scrub(&format!("{error:#}"))
    }
}

impl Retryable for Prompt {
    fn target(&self) -> Option<&Target> {
        Prompt::target(self)
    }

    fn wants_retry(&self) -> bool {
        let is_long = |since: tokio::time::Instant| since.elapsed() >= LONGEST_PACED_FAILURE;
        let is_left_to_inbox = self.turn().get::<PacedRetry>().is_some()
            && ModelTrouble::first_failure(self.turn()).is_some_and(is_long);
        !is_left_to_inbox && !self.target().is_some_and(Target::has_alternative)
    }

    fn has_effect(&self) -> bool {
        false
    }

    fn effects(&self) -> u64 {
        self.turn().effects()
    }

    fn stopped_by(&self) -> Option<&Turn> {
        Some(self.turn())
    }

    fn before_retry(&self, error: &Error) {
        ModelTrouble::report_failure(self.turn());
        if let Some(target) = self.target() {
            target.report_retry(error);
        }
    }

    fn describe(&self, error: &Error) -> String {
        let words = Secrets::default().with_words(Quotable::Prompt(self.clone()));
        without_credential(&words.redact(error.clone()), self.target())
    }
}
