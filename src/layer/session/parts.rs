//! A session in parts, so that a store writes only what a turn adds.
//!
//! The head has the settings and the figures, and says which parts make the history. It does not
//! grow with the history, since exchanges are numbered and listed in runs.
//!
//! | Part | Holds |
//! | --- | --- |
//! | `summary` | The text |
//! | `exchange:NUMBER` | JSON, with the names of its media in place of their bytes |
//! | `media:SHA256` | The bytes, once for all the exchanges of the session |

use std::{
    collections::{BTreeSet, HashMap},
    ops::Range,
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{
    SessionState,
    format::{ExchangeV1, SessionV1, WHAT},
    history::{Exchange, History},
    state::{Loaded, LoadedExchange},
};
use crate::{
    state::{
        FormatError,
        format::{self, Versioned},
    },
    util::{debug_fields, unique},
};

const SUMMARY: &str = "summary";

/// What a store writes to save a session in parts. See [`SessionState::to_parts`].
///
/// A part belongs to one session, and goes when that is deleted or expires.
#[derive(Clone)]
#[non_exhaustive]
pub struct SessionParts {
    /// Names this save. The store keeps it for the next call of `to_parts`.
    pub stamp: u64,
    /// Replaces the stored head.
    pub head: Vec<u8>,
    /// The names of the parts to remove. With `None`, all that are stored are removed.
    pub removed: Option<Vec<String>>,
    /// The parts to write after that, by name.
    pub written: Vec<(String, Bytes)>,
}

debug_fields!(SessionParts, stamp, removed);

#[derive(Serialize, Deserialize)]
struct HeadV2 {
    stamp: u64,
    has_summary: bool,
    exchanges: Vec<Range<u64>>,
    /// Without its history.
    session: SessionV1,
}

impl SessionState {
    /// The [stamp](SessionParts::stamp) of the save that [`from_parts`](Self::from_parts) read.
    pub fn stamp(&self) -> Option<u64> {
        self.loaded.as_ref().map(|loaded| loaded.stamp)
    }

    /// What to write over the save that has the stamp `stored`, in one atomic step.
    ///
    /// If this state was read from that save, it is only what has changed since. Otherwise it is
    /// the whole session. A revision would not tell: it starts again when a session expires.
    pub fn to_parts(&self, stored: Option<u64>) -> SessionParts {
        let loaded = self.loaded.as_deref().filter(|it| Some(it.stamp) == stored);
        let mut writer = PartWriter::over(loaded);
        if let Some(summary) = &self.history.summary {
            writer.summary(summary);
        }
        for exchange in &self.history.exchanges {
            writer.exchange(exchange);
        }
        let head = HeadV2 {
            stamp: unique(),
            has_summary: self.history.summary.is_some(),
            exchanges: writer.runs,
            session: SessionV1::without_history(self),
        };
        SessionParts {
            stamp: head.stamp,
            head: format::encode_v2(&head),
            removed: loaded
                .map(|loaded| &loaded.names - &writer.used)
                .map(Vec::from_iter),
            written: writer.written,
        }
    }

    /// Reads a head and all the parts of its session, as one save left them. The head may also be
    /// what [`to_bytes`](Self::to_bytes) gave, which has no parts.
    pub fn from_parts(head: &[u8], mut parts: HashMap<String, Bytes>) -> Result<Self, FormatError> {
        let head: HeadV2 = match format::decode_any::<SessionV1, _>(WHAT, head)? {
            Versioned::V1(whole) => return Ok(whole.into()),
            Versioned::V2(head) => head,
        };
        let damaged = || FormatError::damaged(WHAT);
        let mut loaded = Loaded {
            stamp: head.stamp,
            names: parts.keys().cloned().collect(),
            summary: None,
            exchanges: Vec::new(),
        };
        if head.has_summary {
            let text = parts.remove(SUMMARY).ok_or_else(damaged)?;
            loaded.summary = Some(String::from_utf8(text.into()).map_err(|_| damaged())?);
        }
        for number in head.exchanges.into_iter().flatten() {
            let part = parts.remove(&exchange_name(number)).ok_or_else(damaged)?;
            let mut stored: ExchangeV1 = format::decode(WHAT, &part)?;
            let media = stored.restore_media(&parts).ok_or_else(damaged)?;
            loaded.exchanges.push(LoadedExchange {
                number,
                exchange: stored.into(),
                media,
            });
        }
        let exchanges = loaded.exchanges.iter().map(|it| it.exchange.clone());
        Ok(Self {
            history: History {
                summary: loaded.summary.clone(),
                exchanges: exchanges.collect(),
            },
            loaded: Some(Arc::new(loaded)),
            ..head.session.into()
        })
    }
}

fn exchange_name(number: u64) -> String {
    format!("exchange:{number}")
}

/// Goes through a history in order, and writes the parts that the store lacks.
struct PartWriter<'a> {
    loaded: Option<&'a Loaded>,
    /// The stored exchanges after the last one that was found again.
    ahead: &'a [LoadedExchange],
    next_number: u64,
    runs: Vec<Range<u64>>,
    /// Every part that the history needs.
    used: BTreeSet<String>,
    written: Vec<(String, Bytes)>,
}

impl<'a> PartWriter<'a> {
    fn over(loaded: Option<&'a Loaded>) -> Self {
        let ahead = loaded.map_or(&[][..], |loaded| &loaded.exchanges);
        let ends = ahead.iter().map(|stored| stored.number.saturating_add(1));
        Self {
            loaded,
            ahead,
            next_number: ends.max().unwrap_or(0),
            runs: Vec::new(),
            used: BTreeSet::new(),
            written: Vec::new(),
        }
    }

    fn summary(&mut self, summary: &str) {
        self.used.insert(SUMMARY.into());
        if self.loaded.and_then(|it| it.summary.as_deref()) != Some(summary) {
            let text = summary.to_owned();
            self.written.push((SUMMARY.into(), text.into()));
        }
    }

    fn exchange(&mut self, exchange: &Exchange) {
        let number = match self.ahead.iter().position(|it| it.exchange == *exchange) {
            Some(index) => {
                let stored = &self.ahead[index];
                self.ahead = &self.ahead[index + 1..];
                self.used.extend(stored.media.iter().cloned());
                stored.number
            }
            None => self.new_exchange(exchange),
        };
        self.used.insert(exchange_name(number));
        let end = number.saturating_add(1);
        match self.runs.last_mut() {
            Some(run) if run.end == number => run.end = end,
            _ => self.runs.push(number..end),
        }
    }

    fn new_exchange(&mut self, exchange: &Exchange) -> u64 {
        let number = self.next_number;
        self.next_number = number.saturating_add(1);
        let mut stored = ExchangeV1::from(exchange);
        stored.detach_media(|data| self.media(data));
        let json = format::encode(&stored);
        self.written.push((exchange_name(number), json.into()));
        number
    }

    fn media(&mut self, data: Bytes) -> String {
        let digest = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&data));
        let name = format!("media:{digest}");
        let is_stored = self.loaded.is_some_and(|it| it.names.contains(&name));
        if self.used.insert(name.clone()) && !is_stored {
            self.written.push((name.clone(), data));
        }
        name
    }
}
