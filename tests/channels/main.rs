//! Each platform's receiver and sink against an in-process stand-in, under the paused clock.
#![cfg(all(feature = "gateway", feature = "testing"))]

#[macro_use]
mod conformance;
#[macro_use]
mod buttons;
#[cfg(feature = "tools")]
mod approvals;
mod definition;
mod discord;
mod download;
mod download_budget;
mod intake;
mod line;
mod markup;
mod outages;
mod own;
mod rate_limit;
mod readiness;
mod recent;
mod resend;
mod settings;
mod signature;
mod slack;
mod sms;
mod support;
mod telegram;
mod whatsapp;
