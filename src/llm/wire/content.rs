use base64::{Engine, engine::general_purpose::STANDARD};

use crate::message::{Attachment, MediaSource};

/// An image as the APIs take it.
pub(in crate::llm) enum Image<'a> {
    Inline { media_type: &'a str, base64: String },
    Url(&'a str),
}

impl<'a> Image<'a> {
    pub(in crate::llm) fn of(attachment: &'a Attachment) -> Option<Self> {
        match attachment.source() {
            MediaSource::Bytes(data) => Some(Self::Inline {
                // Platforms mislabel images, and Anthropic refuses a type that the data belies.
                media_type: Attachment::image_type(data)
                    .or(attachment.media_type())
                    .unwrap_or("image/jpeg"),
                base64: STANDARD.encode(data),
            }),
            MediaSource::Url(url) => Some(Self::Url(url)),
            MediaSource::Platform(_) => None,
        }
    }

    /// Its address, or a `data:` URL.
    #[cfg(any(feature = "agent", feature = "openai", feature = "responses"))]
    pub(in crate::llm) fn into_url(self) -> String {
        match self {
            Self::Inline { media_type, base64 } => format!("data:{media_type};base64,{base64}"),
            Self::Url(url) => url.to_owned(),
        }
    }
}

/// A PDF as the APIs take it. The files that are left in a call's messages are all PDFs.
#[cfg(feature = "_vendor")]
pub(in crate::llm) fn pdf_base64(file: &Attachment) -> Option<String> {
    super::files::pdf_data(file).map(|data| STANDARD.encode(data))
}
