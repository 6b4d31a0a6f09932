//! Helps a channel to send [buttons](Button), and to receive their taps.
//!
//! ```
//! # fn main() -> Result<(), tower_reply::BoxError> {
//! use tower_reply::{channel::buttons::ButtonLimits, message::Button};
//!
//! const LIMITS: ButtonLimits = ButtonLimits { count: 3, label: 12, payload: 64 };
//!
//! let rooms = [Button::new("A double room with a view", "7"), Button::new("A double room", "8")];
//! assert_eq!(LIMITS.labels(&rooms)?, ["1. A double…", "2. A double…"]);
//! # Ok(()) }
//! ```

use std::{collections::HashSet, sync::Arc, time::Duration};

use tokio::{sync::Semaphore, time::timeout};
use unicode_segmentation::UnicodeSegmentation;

use super::{Recent, api::rejected, inbound::describe};
use crate::{
    message::{Button, SendError},
    util::debug_fields,
};

/// The bytes that [`pack`] adds to a payload, at most.
pub const PACKING: usize = PACKED_LABEL + OPENING.len() + CLOSING.len();

const PACKED_LABEL: usize = 90;
/// People do not type these brackets, and other programs' payloads do not have them.
const OPENING: &str = " ⟦#";
const CLOSING: &str = "⟧";

const MOST_ACKNOWLEDGEMENTS: usize = 256;
/// No platform waits longer.
const ACKNOWLEDGE_TIMEOUT: Duration = Duration::from_secs(10);
const REMEMBERED: Duration = Duration::from_secs(600);

/// What a platform takes under one message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ButtonLimits {
    /// The most buttons.
    pub count: usize,
    /// The longest label, in UTF-16 units.
    pub label: usize,
    /// The longest payload, in bytes.
    pub payload: usize,
}

impl ButtonLimits {
    /// The label to show for each button: one line, cut to the limit. If any would be blank or like
    /// another, all are numbered.
    ///
    /// It fails where [`check`](Self::check) does.
    pub fn labels(&self, buttons: &[Button]) -> Result<Vec<String>, SendError> {
        self.check(buttons)?;
        let labels = Vec::from_iter(buttons.iter().map(|it| shorten(&it.label, self.label)));
        let mut seen = HashSet::new();
        if labels.iter().all(|it| !it.is_empty() && seen.insert(it)) {
            return Ok(labels);
        }
        let numbered = |(label, number)| shorten(&format!("{number}. {label}"), self.label);
        Ok(labels.iter().zip(1..).map(numbered).collect())
    }

    /// Fails for no buttons or too many, and for a payload that is empty, too long or repeated.
    pub fn check(&self, buttons: &[Button]) -> Result<(), SendError> {
        let (most, count) = (self.count, buttons.len());
        if !(1..=most).contains(&count) {
            return Err(rejected(format!(
                "a message takes 1 to {most} buttons here, and this one has {count}"
            )));
        }
        let mut seen = HashSet::new();
        for (button, number) in buttons.iter().zip(1..) {
            let (most, bytes) = (self.payload, button.payload.len());
            if !(1..=most).contains(&bytes) {
                return Err(rejected(format!(
                    "a payload takes 1 to {most} bytes here, and that of button {number} has {bytes}"
                )));
            }
            if !seen.insert(&button.payload) {
                return Err(rejected(format!(
                    "button {number} has the payload of an earlier one"
                )));
            }
        }
        Ok(())
    }
}

/// `text` on one line of at most `units` UTF-16 units. A cut falls between whole characters, and
/// leaves an ellipsis.
pub fn shorten(text: &str, units: usize) -> String {
    cut(text, units, |text| text.encode_utf16().count())
}

fn cut(text: &str, limit: usize, length: fn(&str) -> usize) -> String {
    const ELLIPSIS: &str = "…";
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    let line = Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ");
    if length(&line) <= limit {
        return line;
    }
    let mut used = length(ELLIPSIS);
    let kept = line.graphemes(true).take_while(|character| {
        used += length(character);
        used <= limit
    });
    String::from_iter(kept).trim_end().to_owned() + ELLIPSIS
}

/// A button's label and payload as one text, `Approve ⟦#approve:7⟧`. That is for a platform whose tap
/// does not tell the label, or whose button it was.
pub fn pack(button: &Button) -> String {
    let label = cut(&button.label.replace('⟦', "["), PACKED_LABEL, str::len);
    let label = if label.is_empty() { "…" } else { &label };
    format!("{label}{OPENING}{}{CLOSING}", button.payload)
}

/// The button that was [packed](pack) as `text`, if one was.
pub fn unpack(text: &str) -> Option<Button> {
    let (label, payload) = text.strip_suffix(CLOSING)?.split_once(OPENING)?;
    let is_packed = label.len() <= PACKED_LABEL && !label.contains('\n') && !payload.is_empty();
    is_packed.then(|| Button::new(label, payload))
}

/// The text of a tap on a button that others made, or whose label is not known.
pub fn describe_tap(details: impl IntoIterator<Item = Option<String>>) -> String {
    describe("Tapped a button", details)
}

/// Makes the calls that tell a platform of a tap's arrival, so that the receiver does not wait for
/// them. Clones share the limit of 256 calls at once.
#[derive(Clone)]
pub struct Acknowledgements {
    started: Recent<String, ()>,
    slots: Arc<Semaphore>,
}

impl Default for Acknowledgements {
    fn default() -> Self {
        Self {
            started: Recent::new(REMEMBERED),
            slots: Arc::new(Semaphore::new(MOST_ACKNOWLEDGEMENTS)),
        }
    }
}

impl Acknowledgements {
    /// Runs `call` in a task for up to 10 s, unless one was started for the tap `id` before. A
    /// failure is logged, and the tap counts all the same.
    pub fn start(
        &self,
        id: &str,
        call: impl Future<Output = Result<(), SendError>> + Send + 'static,
    ) {
        let is_new = |started: &mut Option<()>| started.replace(()).is_none();
        if !self.started.update(id.to_owned(), is_new) {
            return;
        }
        let Ok(slot) = self.slots.clone().try_acquire_owned() else {
            return tracing::warn!("could not acknowledge a tap: too many wait for the platform");
        };
        tokio::spawn(async move {
            match timeout(ACKNOWLEDGE_TIMEOUT, call).await {
                Ok(Ok(())) => {}
                Ok(Err(error)) => tracing::warn!(%error, "could not acknowledge a tap"),
                Err(_) => tracing::warn!("could not acknowledge a tap: no answer in time"),
            }
            drop(slot);
        });
    }
}

debug_fields!(Acknowledgements);
