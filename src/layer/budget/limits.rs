//! The three limits, and the units and windows in which they are counted.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    message::Usage,
    util::config::{InvalidValue, require},
};

/// Dollars are counted in billionths, since a cheap call costs less than a millionth.
const UNITS_PER_DOLLAR: f64 = 1e9;
/// The most that one call adds to a counter, so that a wild report cannot make it overflow.
const LARGEST_CHARGE: i64 = 1_000_000_000_000_000;

/// What one [`Account`](super::Account) may use. A limit that is not set is not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
#[must_use]
pub struct Limits {
    /// Turns in each minute of the clock.
    #[serde(alias = "turnsPerMinute", skip_serializing_if = "Option::is_none")]
    pub turns_per_minute: Option<u64>,
    /// Tokens read and written in each day of UTC. Cached tokens count in full.
    #[serde(alias = "tokensPerDay", skip_serializing_if = "Option::is_none")]
    pub tokens_per_day: Option<u64>,
    /// Dollars in each day of UTC, by the [prices](super::Ledger::with_prices) of the models.
    #[serde(alias = "dollarsPerDay", skip_serializing_if = "Option::is_none")]
    pub dollars_per_day: Option<f64>,
}

/// One of the [`Limits`]. It displays as its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Limit {
    /// Turns a minute.
    Turns,
    /// Tokens a day.
    Tokens,
    /// Dollars a day.
    Dollars,
}

impl Limits {
    /// No limit.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the turns a minute. Zero allows none.
    pub fn with_turns_per_minute(mut self, turns: u64) -> Self {
        self.turns_per_minute = Some(turns);
        self
    }

    /// Sets the tokens a day. Zero allows none.
    pub fn with_tokens_per_day(mut self, tokens: u64) -> Self {
        self.tokens_per_day = Some(tokens);
        self
    }

    /// Sets the dollars a day. Zero allows none, and so does a negative number or NaN.
    pub fn with_dollars_per_day(mut self, dollars: f64) -> Self {
        self.dollars_per_day = Some(dollars);
        self
    }

    /// Whether none is set.
    pub fn is_unlimited(&self) -> bool {
        *self == Self::new()
    }

    /// Fails on a limit that allows nothing. Elsewhere in a config zero means no limit, so either
    /// reading of it here would surprise someone.
    pub fn check(&self) -> Result<(), InvalidValue> {
        let problem = "expected a number above zero; for no limit, leave the key out";
        for limit in Limit::ALL {
            let is_valid = self.units(limit).is_none_or(|units| units > 0)
                && (limit != Limit::Dollars || self.dollars_per_day.is_none_or(f64::is_finite));
            require(is_valid, &limit.to_string(), problem)?;
        }
        Ok(())
    }

    /// The limits that are set, each with its value.
    pub fn iter(&self) -> impl Iterator<Item = (Limit, f64)> + use<> {
        let limits = *self;
        let value = move |limit: Limit| Some((limit, limit.value_of(limits.units(limit)?)));
        Limit::ALL.into_iter().filter_map(value)
    }

    /// These limits, with those that they leave open taken from `others`.
    pub(super) fn or(self, others: Self) -> Self {
        Self {
            turns_per_minute: self.turns_per_minute.or(others.turns_per_minute),
            tokens_per_day: self.tokens_per_day.or(others.tokens_per_day),
            dollars_per_day: self.dollars_per_day.or(others.dollars_per_day),
        }
    }

    pub(super) fn has_daily(&self) -> bool {
        self.tokens_per_day.is_some() || self.dollars_per_day.is_some()
    }

    /// A limit in the units of its counter.
    pub(super) fn units(&self, limit: Limit) -> Option<i64> {
        match limit {
            Limit::Turns => self.turns_per_minute.map(signed),
            Limit::Tokens => self.tokens_per_day.map(signed),
            Limit::Dollars => self.dollars_per_day.map(units_of_dollars),
        }
    }
}

impl Limit {
    pub(super) const ALL: [Self; 3] = [Self::Turns, Self::Tokens, Self::Dollars];
    pub(super) const DAILY: [Self; 2] = [Self::Tokens, Self::Dollars];

    /// When the window that holds `now` ends. Both count from 1970.
    pub(super) fn window_end(self, now: Duration) -> Duration {
        let length = match self {
            Self::Turns => 60,
            Self::Tokens | Self::Dollars => 86_400,
        };
        Duration::from_secs((now.as_secs() / length + 1) * length)
    }

    /// What a model call adds to this limit's counter. `None` if its price is not known.
    pub(super) fn charge(self, usage: &Usage) -> Option<i64> {
        let tokens = usage.input_tokens.saturating_add(usage.output_tokens);
        let units = match self {
            Self::Turns => 0,
            Self::Tokens => signed(tokens),
            Self::Dollars if tokens == 0 && usage.cost.is_none() => 0,
            Self::Dollars => units_of_dollars(usage.cost.filter(|cost| *cost >= 0.0)?),
        };
        Some(units.min(LARGEST_CHARGE))
    }

    /// A counter as turns, tokens or dollars.
    pub(super) fn value_of(self, units: i64) -> f64 {
        match self {
            Self::Dollars => units as f64 / UNITS_PER_DOLLAR,
            Self::Turns | Self::Tokens => units as f64,
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Turns => "turns_per_minute",
            Self::Tokens => "tokens_per_day",
            Self::Dollars => "dollars_per_day",
        })
    }
}

fn signed(count: u64) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}

/// Any amount above zero is at least one unit.
fn units_of_dollars(dollars: f64) -> i64 {
    ((dollars * UNITS_PER_DOLLAR).round() as i64).max((dollars > 0.0).into())
}
