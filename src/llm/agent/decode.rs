use serde::{
    Deserialize,
    de::{Error as _, IgnoredAny},
};

use crate::{
    llm::wire::{Decode, DecodeError, Output},
    message::{FinishReason, Usage},
};

#[derive(Default)]
pub(in crate::llm) struct Decoder;

/// A whole answer, or one event of a stream.
#[derive(Deserialize)]
struct Step {
    text: Option<String>,
    reasoning: Option<String>,
    usage: Option<Tokens>,
    done: Option<bool>,
    error: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    input_tokens: u64,
    output_tokens: u64,
}

impl Step {
    fn write(self, output: &mut Output) -> Result<(), DecodeError> {
        if self.error.is_some() {
            return Err(DecodeError::Reported);
        }
        output.reasoning(self.reasoning.unwrap_or_default());
        output.text(self.text.unwrap_or_default())?;
        if let Some(tokens) = self.usage {
            output.usage(Usage::new(tokens.input_tokens, tokens.output_tokens));
        }
        if self.done == Some(true) {
            output.finish(FinishReason::Stop);
            output.end();
        }
        Ok(())
    }
}

impl Decode for Decoder {
    fn event(&mut self, data: &str, output: &mut Output) -> Result<(), DecodeError> {
        serde_json::from_str::<Step>(data)?.write(output)
    }

    fn whole(&mut self, body: &str, output: &mut Output) -> Result<(), DecodeError> {
        let mut step: Step = serde_json::from_str(body)?;
        if step.text.is_none() && step.error.is_none() {
            return Err(serde_json::Error::missing_field("text").into());
        }
        step.done = Some(true);
        step.write(output)
    }
}
