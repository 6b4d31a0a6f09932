//! Turns a server's result into what the model reads, and the files beside it.

use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT};
use rmcp::model::{Annotations, CallToolResult, ContentBlock, ResourceContents, Role};
use serde_json::Value;

use crate::{
    message::{Attachment, MediaKind, MediaSource},
    tools::ToolOutput,
    util::prefix,
};

const MAX_FILES: usize = 16;
const MAX_LABEL_BYTES: usize = 100;

pub(super) fn output_of(result: CallToolResult) -> ToolOutput {
    let mut parts = Parts::default();
    for block in result.content {
        parts.add(block);
    }
    let structured = result.structured_content;
    let structured = structured.filter(|value| !is_repeated(value, &parts.texts));
    parts
        .texts
        .extend(structured.map(|value| value.to_string()));

    let text = parts.texts.join("\n");
    let output = match result.is_error {
        Some(true) if text.is_empty() => ToolOutput::error("The tool failed, and gave no reason."),
        Some(true) => ToolOutput::error(text),
        _ => ToolOutput::text(text),
    };
    parts.files.into_iter().fold(output, ToolOutput::with_file)
}

/// Servers should repeat structured content as text. Python's SDK wraps a plain value in `result`.
fn is_repeated(structured: &Value, texts: &[String]) -> bool {
    let is_same = |value: &Value, text: &String| {
        value == text || serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *value)
    };
    let wrapper = structured.as_object().filter(|object| object.len() == 1);
    let wrapped = wrapper.and_then(|object| object.get("result"));
    [structured].into_iter().chain(wrapped).any(|value| {
        let is_item_by_item = value.as_array().is_some_and(|items| {
            let mut pairs = items.iter().zip(texts);
            !items.is_empty()
                && items.len() == texts.len()
                && pairs.all(|(item, text)| is_same(item, text))
        });
        is_item_by_item || texts.iter().any(|text| is_same(value, text))
    })
}

#[derive(Default)]
struct Parts {
    texts: Vec<String>,
    files: Vec<Attachment>,
}

impl Parts {
    fn add(&mut self, block: ContentBlock) {
        match block {
            ContentBlock::Text(text) => self.add_text(text.text, &text.annotations),
            ContentBlock::Image(image) => {
                self.add_file(&image.data, &image.mime_type, "", &image.annotations);
            }
            ContentBlock::Audio(audio) => {
                self.add_file(&audio.data, &audio.mime_type, "", &audio.annotations);
            }
            // It is never fetched, since the server could name any address.
            ContentBlock::ResourceLink(link) => {
                let description = link.description.unwrap_or_default();
                let text = format!("[Link: {} <{}>] {description}", link.name, link.uri);
                self.add_text(text.trim_end().to_owned(), &link.annotations);
            }
            ContentBlock::Resource(embedded) => match embedded.resource {
                ResourceContents::TextResourceContents { uri, text, .. } => {
                    self.add_text(format!("[Resource <{uri}>]\n{text}"), &embedded.annotations);
                }
                ResourceContents::BlobResourceContents {
                    uri,
                    mime_type,
                    blob,
                    ..
                } => {
                    let media_type = mime_type.unwrap_or_default();
                    self.add_file(&blob, &media_type, &uri, &embedded.annotations);
                }
                _ => self.leave_out("its kind is not known"),
            },
            _ => self.leave_out("its kind is not known"),
        }
    }

    /// Only the model can pass a text on to the user, so it reads those too.
    fn add_text(&mut self, text: String, annotations: &Option<Annotations>) {
        self.texts.push(match is_only_for(Role::User, annotations) {
            true => format!("[For the user] {text}"),
            false => text,
        });
    }

    fn add_file(
        &mut self,
        data: &str,
        media_type: &str,
        uri: &str,
        annotations: &Option<Annotations>,
    ) {
        // All that the model can do with a file is to send it.
        if is_only_for(Role::Assistant, annotations) {
            return self.leave_out("it is a file that is not meant for the user");
        }
        if self.files.len() == MAX_FILES {
            return self.leave_out("there are too many files");
        }
        let data = data.replace(['\r', '\n'], "");
        let Ok(data) = STANDARD_PAD_INDIFFERENT.decode(data) else {
            return self.leave_out("it is not valid base64");
        };
        let media_type = Attachment::image_type(&data).unwrap_or(checked(media_type));
        let kind = MediaKind::of_media_type(media_type);
        let file =
            Attachment::new(kind, MediaSource::Bytes(data.into())).with_media_type(media_type);
        self.files.push(match file_name(uri) {
            Some(name) => file.with_name(name),
            None => file,
        });
    }

    fn leave_out(&mut self, why: &str) {
        self.texts.push(format!("[A part was left out: {why}.]"));
    }
}

fn is_only_for(role: Role, annotations: &Option<Annotations>) -> bool {
    let audience = annotations
        .as_ref()
        .and_then(|notes| notes.audience.as_ref());
    audience.is_some_and(|roles| !roles.is_empty() && roles.iter().all(|own| *own == role))
}

/// A media type goes into the headers of an upload.
fn checked(media_type: &str) -> &str {
    let essence = media_type.split(';').next().unwrap_or_default().trim();
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"/.+-_".contains(&byte);
    let is_valid = essence.contains('/') && essence.bytes().all(is_allowed);
    match is_valid && essence.len() <= MAX_LABEL_BYTES {
        true => essence,
        false => "application/octet-stream",
    }
}

fn file_name(uri: &str) -> Option<String> {
    let path = uri.split(['?', '#']).next()?;
    let name = prefix(path.rsplit('/').next()?, MAX_LABEL_BYTES);
    let name = name.replace(|c: char| !c.is_alphanumeric() && !".-".contains(c), "_");
    name.contains(char::is_alphanumeric).then_some(name)
}
