//! What is known of models. Settings override the levels and the control.

use crate::message::Think::{self, High, Low, Medium, Minimal, Off, XHigh};

/// How one model wants to be called.
#[derive(Clone, Copy, Debug)]
pub(super) struct Traits {
    pub(super) levels: &'static [Think],
    /// It takes an effort, where others take a budget.
    pub(super) adaptive: bool,
    pub(super) unasked: Unasked,
    pub(super) takes_temperature: bool,
    /// The default `max_tokens` of a reply without thinking.
    pub(super) answer_tokens: u32,
}

/// What a model does when a request says nothing of thinking.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Unasked {
    Answers,
    Thinks,
    Unknown,
}

pub(super) const EFFORTS: &[Think] = &[Off, Low, Medium, High, XHigh];

const BUDGETED: Traits = Traits {
    levels: &[Off, Minimal, Low, Medium, High, XHigh],
    adaptive: false,
    unasked: Unasked::Answers,
    takes_temperature: true,
    answer_tokens: 8192,
};

const ADAPTIVE: Traits = Traits {
    levels: EFFORTS,
    adaptive: true,
    takes_temperature: false,
    ..BUDGETED
};

impl Traits {
    pub(super) fn of(model: &str) -> Self {
        let Some((_, name)) = model.split_once("claude") else {
            // A compatible server, where a budget is the control most widely understood.
            return Self {
                unasked: Unasked::Unknown,
                ..BUDGETED
            };
        };
        match version(name) {
            _ if name.contains("fable") => Self {
                levels: &[Low, Medium, High, XHigh],
                unasked: Unasked::Thinks,
                ..ADAPTIVE
            },
            Some((..3, _) | (3, ..7)) => Self {
                levels: &[Off],
                answer_tokens: 4096,
                ..BUDGETED
            },
            Some((3, _) | (4, ..6)) => BUDGETED,
            Some((4, 6)) => Self {
                levels: &[Off, Low, Medium, High],
                takes_temperature: true,
                ..ADAPTIVE
            },
            Some((4, _)) => ADAPTIVE,
            Some((5, _)) if name.contains("sonnet") => Self {
                unasked: Unasked::Thinks,
                ..ADAPTIVE
            },
            _ => Self {
                unasked: Unasked::Unknown,
                ..ADAPTIVE
            },
        }
    }
}

/// The version in `-3-7-sonnet`, `-opus-4.6` or `-sonnet-4-20250514`, where a date is no part of it.
fn version(name: &str) -> Option<(u8, u8)> {
    let mut numbers = name
        .split(|c: char| !c.is_ascii_alphanumeric())
        .map(|word| word.parse::<u8>().ok())
        .skip_while(Option::is_none);
    Some((numbers.next()??, numbers.next().flatten().unwrap_or(0)))
}
