use serde_json::Value;

use crate::{
    channel::rest::{Rest, RestResponse},
    message::{SendError, SendErrorKind},
};

/// The body of a success, or the error typed by Twilio's code.
pub(super) fn outcome(api: &Rest, answer: RestResponse) -> Result<Value, SendError> {
    if answer.is_success() {
        return Ok(answer.body);
    }
    let (status, code) = (answer.status.as_u16(), answer.body["code"].as_u64());
    // Twilio's codes have five digits or more. A proxy's `code` repeats the status.
    let code = code.filter(|code| *code >= 10_000 && answer.body["message"].is_string());
    let reason = api.quote([&answer.body["message"]]);
    let message = match code {
        Some(code) => format!("Twilio gave {status}: code {code}: {reason}"),
        None => format!("Twilio gave {status}: {reason}"),
    };
    let kind = code.map(|code| kind_of(code).unwrap_or(answer.kind_by_status()));
    Err(answer.error(kind, message))
}

/// The error in a receipt, which has only a code. An unknown code counts as permanent, since
/// each try is billed.
pub(super) fn of_receipt(code: Option<u64>) -> SendError {
    use SendErrorKind::{ChatGone, RateLimited, Rejected, Server};
    let (kind, meaning) = match code {
        Some(30_001 | 30_017 | 30_022) => (RateLimited, "a queue or the carrier is congested"),
        Some(30_003) => (Server, "the phone is off or out of reach"),
        Some(30_008) | None => (Server, "the carrier gave no reason"),
        Some(21_610 | 30_004) => (ChatGone, "the recipient has blocked it"),
        Some(30_005 | 30_006) => (ChatGone, "the number is unknown, or takes no SMS"),
        Some(30_007) => (Rejected, "it was filtered as spam"),
        Some(30_034) => (Rejected, "the sender is not registered for US A2P 10DLC"),
        Some(_) => (Rejected, "see Twilio's list of error codes"),
    };
    let code = code.map_or_else(String::new, |code| format!("code {code}: "));
    SendError::new(
        kind,
        format!("Twilio could not deliver it: {code}{meaning}"),
    )
    .with_outcome_unknown(false)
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
