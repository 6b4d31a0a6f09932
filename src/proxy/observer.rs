use http::StatusCode;

use crate::message::{ErrorClass, Usage};

/// Is told what the proxy does, as for metrics. No argument comes from a caller, so each is fit for a
/// label. The methods are called in a request's own task, and must not block.
pub trait Observer: Send + Sync + 'static {
    /// A request got a response's head. `key` is the id of its key, if it had one. The status is 499
    /// if the caller hung up first.
    fn on_response(&self, key: Option<&str>, status: StatusCode) {
        let _ = (key, status);
    }

    /// An attempt failed, and the next target is looked for.
    fn on_failure(&self, class: ErrorClass) {
        let _ = class;
    }

    /// An attempt has used tokens, whether or not it was read to its end.
    fn on_usage(&self, key: &str, usage: &Usage) {
        let _ = (key, usage);
    }
}

/// Takes no notice.
impl Observer for () {}
