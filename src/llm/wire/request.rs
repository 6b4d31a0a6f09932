//! The body of a request, and an API's limits on it.

use serde_json::{Map, Value};

use crate::message::Think;

pub(in crate::llm) struct Encoded {
    pub(in crate::llm) body: Map<String, Value>,
    /// The level that the model is given, which may not be the one asked for.
    pub(in crate::llm) think: Option<Think>,
    /// A digest of the prompt, added to the kind of the reply's opaque data to tie the two together.
    #[cfg(feature = "_vendor")]
    pub(in crate::llm) binding: String,
}

impl Encoded {
    pub(in crate::llm) fn new(body: Map<String, Value>, think: Option<Think>) -> Self {
        Self {
            body,
            think,
            #[cfg(feature = "_vendor")]
            binding: String::new(),
        }
    }
}

/// What an API allows in a request.
pub(in crate::llm) struct Limits {
    /// The names that the token limit may have.
    pub(in crate::llm) token_limit_fields: &'static [&'static str],
    pub(in crate::llm) requires_token_limit: bool,
    /// All images and files together, in base64. It leaves room for the text.
    pub(in crate::llm) media_bytes: usize,
    /// The pages of all PDFs together, given the model's context size.
    pub(in crate::llm) pdf_pages: fn(Option<u32>) -> usize,
    /// The longer side of an image, in pixels.
    pub(in crate::llm) image_side: u32,
}

#[cfg(any(feature = "openai", feature = "responses"))]
impl Limits {
    pub(in crate::llm) const OPENAI: Self = Self {
        token_limit_fields: &["max_tokens", "max_completion_tokens"],
        requires_token_limit: false,
        media_bytes: 47_000_000,
        pdf_pages: |_| usize::MAX,
        image_side: u32::MAX,
    };
}

/// A JSON object. Unlike `json!`, it moves its values in and does not copy them.
pub(in crate::llm) fn object<const N: usize>(fields: [(&str, Value); N]) -> Map<String, Value> {
    let owned = |(name, value): (&str, Value)| (name.to_owned(), value);
    fields.into_iter().map(owned).collect()
}
