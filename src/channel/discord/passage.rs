//! Puts embeds and components into words.

use serde_json::Value;

use super::{
    files,
    json::{owned, words},
};
use crate::{
    channel::inbound::{describe, items, platform_file},
    message::{Attachment, MediaKind},
};

/// Lines of text, and the files that go with them.
#[derive(Default)]
pub(super) struct Passage {
    pub(super) lines: Vec<String>,
    pub(super) files: Vec<Attachment>,
}

impl Passage {
    pub(super) fn is_empty(&self) -> bool {
        self.lines.is_empty() && self.files.is_empty()
    }

    pub(super) fn text(&self) -> String {
        self.lines.join("\n")
    }

    pub(super) fn append(&mut self, other: Self) {
        self.lines.extend(other.lines);
        self.files.extend(other.files);
    }

    pub(super) fn describe(
        &mut self,
        what: &str,
        details: impl IntoIterator<Item = Option<String>>,
    ) {
        self.lines.push(describe(what, details));
    }

    pub(super) fn of_embed(embed: &Value) -> Self {
        let mut this = Self::default();
        let (provider, author) = (&embed["provider"], &embed["author"]);
        this.lines.extend(link(&provider["name"], &provider["url"]));
        this.lines.extend(link(&author["name"], &author["url"]));
        this.lines.extend(link(&embed["title"], &embed["url"]));
        this.lines.extend(owned(&embed["description"]));
        for field in items(&embed["fields"]) {
            let parts = [&field["name"], &field["value"]].map(words);
            let parts: Vec<_> = parts.into_iter().flatten().collect();
            this.lines.push(parts.join(": "));
        }
        this.add_picture(&embed["image"], &embed["image"]["description"]);
        // A link to a picture has it as its thumbnail. Any other thumbnail is a decoration.
        let thumbnail = &embed["thumbnail"];
        if embed["type"] == "image" || embed["type"] == "gifv" {
            this.add_picture(thumbnail, &thumbnail["description"]);
        } else if thumbnail.is_object() {
            this.describe("Thumbnail", [owned(&thumbnail["description"])]);
        }
        if let video @ Value::Object(_) = &embed["video"] {
            this.describe("Video", [&video["description"], &video["url"]].map(owned));
        }
        this.add_components(&embed["components"]);
        this.lines.extend(owned(&embed["footer"]["text"]));
        this.lines.extend(owned(&embed["timestamp"]));
        if this.is_empty() {
            this.describe("An embed that cannot be read", []);
        }
        this
    }

    pub(super) fn add_components(&mut self, components: &Value) {
        for component in items(components) {
            self.add_component(component);
        }
    }

    fn add_component(&mut self, component: &Value) {
        const ROW: u64 = 1;
        const BUTTON: u64 = 2;
        const TEXT_MENU: u64 = 3;
        const TEXT_INPUT: u64 = 4;
        const USER_MENU: u64 = 5;
        const CHANNEL_MENU: u64 = 8;
        const SECTION: u64 = 9;
        const TEXT: u64 = 10;
        const THUMBNAIL: u64 = 11;
        const GALLERY: u64 = 12;
        const FILE: u64 = 13;
        const SEPARATOR: u64 = 14;
        const CONTAINER: u64 = 17;
        let field = |name: &str| owned(&component[name]);
        match component["type"].as_u64().unwrap_or_default() {
            ROW | SECTION | CONTAINER => {
                self.add_components(&component["components"]);
                if component["accessory"].is_object() {
                    self.add_component(&component["accessory"]);
                }
            }
            BUTTON => {
                let label = with_emoji(&component["emoji"], &component["label"]);
                self.describe("Button", [label, field("url")]);
            }
            TEXT_MENU | USER_MENU..=CHANNEL_MENU => {
                let options = items(&component["options"]).iter().map(|option| {
                    let label = with_emoji(&option["emoji"], &option["label"])?;
                    Some(match words(&option["description"]) {
                        Some(description) => format!("{label} ({description})"),
                        None => label,
                    })
                });
                self.describe("Menu", [field("placeholder")].into_iter().chain(options));
            }
            TEXT_INPUT => self.describe("Text box", ["label", "placeholder", "value"].map(field)),
            TEXT => self.lines.extend(field("content")),
            THUMBNAIL => self.describe("Thumbnail", [field("description")]),
            GALLERY => {
                for item in items(&component["items"]) {
                    self.add_picture(&item["media"], &item["description"]);
                }
            }
            FILE => self.add_file_component(component),
            SEPARATOR => {}
            _ => self.describe("A component that cannot be read", [field("label")]),
        }
    }

    fn add_file_component(&mut self, component: &Value) {
        let (file, name) = (&component["file"], words(&component["name"]));
        let Some(url) = words(&file["url"]) else {
            return self.describe("File", [name.map(Into::into)]);
        };
        let media_type = words(&file["content_type"]);
        let kind = MediaKind::of_media_type(media_type.unwrap_or_default());
        let file = platform_file(kind, url, media_type, name);
        self.files.push(match component["size"].as_u64() {
            Some(size) => file.with_stated_size(size),
            None => file,
        });
    }

    fn add_picture(&mut self, media: &Value, description: &Value) {
        let (file, description) = (files::proxied(media), owned(description));
        if description.is_some() || (media.is_object() && file.is_none()) {
            let url = owned(&media["url"]).filter(|_| file.is_none());
            self.describe("Picture", [description, url]);
        }
        self.files.extend(file);
    }
}

fn link(label: &Value, url: &Value) -> Option<String> {
    match (words(label), words(url)) {
        (Some(label), Some(url)) => Some(format!("[{label}]({url})")),
        (label, url) => label.or(url).map(Into::into),
    }
}

/// A label after its emoji. A custom emoji is written as `:name:`.
pub(super) fn with_emoji(emoji: &Value, label: &Value) -> Option<String> {
    let emoji = words(&emoji["name"]).map(|name| match emoji["id"].is_string() {
        true => format!(":{name}:"),
        false => name.to_owned(),
    });
    match (emoji, words(label)) {
        (Some(emoji), Some(label)) => Some(format!("{emoji} {label}")),
        (emoji, label) => emoji.or(label.map(Into::into)),
    }
}
