//! The error object in a provider's JSON.

use std::time::Duration;

use serde_json::Value;

use super::{
    labels::{DECISIVE_LABELS, IMPLIED_STATUSES, LABEL_FIELDS},
    wording,
};
use crate::{
    message::ErrorClass::{self, Format, Unknown},
    util::net,
};

pub(super) struct Report<'a> {
    error: &'a Value,
    pub(super) message: &'a str,
}

impl<'a> Report<'a> {
    pub(super) fn new(json: &'a Value, body: &'a str) -> Self {
        // Gemini may wrap its error in an array.
        let json = json.get(0).unwrap_or(json);
        let error = [
            &json["error"],
            &json["choices"][0]["error"],
            &json["response"]["error"],
        ]
        .into_iter()
        .find(|error| !error.is_null())
        .unwrap_or(json);
        let message = [error, &error["message"], &error["detail"]]
            .into_iter()
            .find_map(Value::as_str);
        Self {
            error,
            // JSON without a message may be part of a reply, which does not belong in a log.
            message: message.unwrap_or(if json.is_null() { body } else { "" }),
        }
    }

    fn details(&self) -> impl Iterator<Item = &'a Value> {
        self.error["details"].as_array().into_iter().flatten()
    }

    fn look_up<T: Copy>(&self, table: &[(T, &[&str])]) -> Option<T> {
        let fields = LABEL_FIELDS
            .iter()
            .filter_map(|field| self.error.pointer(field));
        let reasons = self.details().map(|detail| &detail["reason"]);
        let labels: Vec<_> = fields.chain(reasons).filter_map(Value::as_str).collect();
        let row = table
            .iter()
            .find(|(_, known)| known.iter().any(|label| labels.contains(label)));
        row.map(|(value, _)| *value)
    }

    pub(super) fn implied_status(&self) -> Option<u16> {
        let code = self.error["code"]
            .as_u64()
            .and_then(|code| u16::try_from(code).ok());
        code.filter(|code| (400..600).contains(code))
            .or_else(|| self.look_up(IMPLIED_STATUSES))
            .or_else(|| self.has_bad_request_code().then_some(400))
    }

    /// The Responses API marks a bad request only by its code.
    fn has_bad_request_code(&self) -> bool {
        let code = self.error["code"].as_str().unwrap_or_default();
        let words = ["invalid", "image", "policy", "unsupported"];
        words.iter().any(|word| code.contains(word))
    }

    pub(super) fn class(&self, status: Option<u16>) -> ErrorClass {
        let metadata = &self.error["metadata"];
        if !metadata["reasons"].is_null() || !metadata["flagged_input"].is_null() {
            return Format;
        }
        // llama.cpp answers malformed JSON with a 500 and its parser's exception.
        let is_malformed = self.message.starts_with("[json.exception.");
        self.look_up(DECISIVE_LABELS)
            .or(is_malformed.then_some(Format))
            .or_else(|| wording::of_message(self.message, status))
            .or_else(|| ErrorClass::of_status(status?))
            .unwrap_or(Unknown)
    }

    pub(super) fn retry_delay(&self) -> Option<Duration> {
        let delay = self
            .details()
            .find_map(|detail| detail["retryDelay"].as_str())?;
        net::seconds(delay.strip_suffix('s')?.parse().ok()?)
    }

    /// Gemini asks for a retry in seconds even when the quota is gone for the day.
    pub(super) fn is_daily_quota(&self) -> bool {
        let violations = self
            .details()
            .filter_map(|detail| detail["violations"].as_array());
        let entries = self.details().chain(violations.flatten());
        let mut quotas = entries.filter_map(|entry| entry["quotaId"].as_str());
        quotas.any(|id| id.contains("PerDay"))
    }
}
