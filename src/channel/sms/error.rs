use serde_json::Value;

use crate::{
    channel::rest::{Answer, Rest},
    message::{SendError, SendErrorKind},
};

/// The body of a success, or the error typed by Twilio's code.
pub(super) fn outcome(api: &Rest, answer: Answer) -> Result<Value, SendError> {
    if answer.is_success() {
        return Ok(answer.body);
    }
    let (status, code) = (answer.status.as_u16(), answer.body["code"].as_u64());
    let reason = api.quote([&answer.body["message"]]);
    let message = match code {
        Some(code) => format!("Twilio gave {status}: code {code}: {reason}"),
        None => format!("Twilio gave {status}: {reason}"),
    };
    Err(answer.error(code.and_then(kind_of), message))
}

fn kind_of(code: u64) -> Option<SendErrorKind> {
    const OPTED_OUT: u64 = 21_610;
    const BAD_NUMBER: u64 = 21_211;
    const QUEUE_FULL: u64 = 30_001;
    Some(match code {
        20_003 => SendErrorKind::BadCredentials,
        20_429 | QUEUE_FULL => SendErrorKind::RateLimited,
        OPTED_OUT | BAD_NUMBER => SendErrorKind::ChatGone,
        _ => return None,
    })
}
