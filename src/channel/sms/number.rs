//! Reads a number that an operator wrote.

pub(super) const NUMBER_FORM: &str =
    "a number starts with `+` and its country code, as in +15551234567";

/// A number or a short code without its punctuation, or an id on another of Twilio's channels.
pub(super) fn as_twilio_writes(id: &str) -> Option<String> {
    const LONGEST_SHORT_CODE: usize = 8;
    if id.contains(':') {
        return Some(id.to_owned());
    }
    let number = id.replace([' ', '-', '.', '(', ')'], "");
    let digits = number.strip_prefix('+');
    let is_complete = digits.is_some() || number.len() <= LONGEST_SHORT_CODE;
    let digits = digits.unwrap_or(&number);
    let is_number =
        digits.starts_with(|it| it != '0') && digits.bytes().all(|it| it.is_ascii_digit());
    (is_complete && is_number).then_some(number)
}
