use serde::{Deserialize, de::Error as _};
use serde_json::Value;

use crate::{
    llm::wire::{Decode, DecodeError, Output, read_usage},
    message::FinishReason,
};

/// What whisper.cpp writes for a stretch of silence.
const SILENCE: &str = "[BLANK_AUDIO]";

#[derive(Default)]
pub(in crate::llm) struct Decoder;

/// A whole response, or one event of a stream.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Transcript {
    r#type: Option<String>,
    text: Option<String>,
    usage: Value,
    error: Value,
}

impl Transcript {
    fn write(self, output: &mut Output) -> Result<(), DecodeError> {
        if !self.error.is_null() {
            return Err(DecodeError::Reported);
        }
        let Some(text) = self.text else {
            return Err(serde_json::Error::missing_field("text").into());
        };
        output.text(text.replace(SILENCE, "").trim().to_owned())?;
        // A model that is paid by the minute counts no tokens.
        if let Some(usage) = read_usage(&self.usage, "input_tokens", "output_tokens") {
            output.usage(usage);
        }
        output.finish(FinishReason::Stop);
        output.end();
        Ok(())
    }
}

impl Decode for Decoder {
    /// whisper.cpp reports a recording that it cannot read with a 200, and no key is to blame.
    const BLAMES_REQUEST: bool = true;

    /// The last event has the whole text.
    fn event(&mut self, data: &str, output: &mut Output) -> Result<(), DecodeError> {
        let event: Transcript = serde_json::from_str(data)?;
        let is_last = event.r#type.as_deref() == Some("transcript.text.done");
        if is_last || !event.error.is_null() {
            event.write(output)?;
        }
        Ok(())
    }

    fn whole(&mut self, body: &str, output: &mut Output) -> Result<(), DecodeError> {
        serde_json::from_str::<Transcript>(body)?.write(output)
    }
}
