//! Words a message for the model, so that it is clear who wrote each part.

use std::{borrow::Cow, collections::HashSet, fmt::Write};

use super::names::{Names, push_label};
use crate::message::{
    Attachment, Inbound, InboundKind, MediaKind, MediaSource, Message, Part, Quote, QuoteKind,
    Role,
    forged_header::{LINE_BREAKS, disarm, disarm_ranks, unbracket, without_tag},
};

/// What a header can be known by, besides its time.
pub(super) struct HeaderForm {
    /// Its first word, if it shows the channel.
    pub(super) channel: Option<String>,
    /// Whether it shows neither the channel nor the time, so that any brackets could pass for it.
    pub(super) is_bare: bool,
}

impl HeaderForm {
    fn has_channel(&self, words: &str) -> bool {
        self.channel.is_some() && words.split_whitespace().next() == self.channel.as_deref()
    }
}

/// The message as the model reads it, starting with its header.
pub(super) fn question(header: &str, form: &HeaderForm, message: &Inbound) -> Message {
    let names = Names::of(message);
    let mut text = match message.kind() {
        InboundKind::SendText => return Message::user(before_sent_text(header, message, &names)),
        InboundKind::SendPrompt => with_instruction(header, form, message.text()),
        InboundKind::Tap(payload) => with_tap(header, message.text(), payload),
        _ => with_typed_text(header, form, &as_written(message.text())),
    };
    let (earlier, quotes) = split_earlier(message.quotes());
    for quote in quotes {
        push_quote(&mut text, quote, &names, form);
    }
    let (mut media, mut pdfs, mut images) = (Vec::new(), Vec::new(), 0);
    for file in message.attachments() {
        let is_loaded = !matches!(file.source(), MediaSource::Platform(_));
        if file.kind() == MediaKind::Image && is_loaded {
            images += 1;
            if file.author().is_some() {
                push_file(&mut text, &format!("image {images}"), file);
            }
            media.push(Part::Image(file.clone()));
            continue;
        }
        if is_pdf(file) {
            let mut line = String::new();
            push_file(&mut line, "file", file);
            pdfs.extend([Part::Text(line), Part::File(file.clone())]);
            continue;
        }
        push_file(&mut text, &file.kind().to_string(), file);
        if let Some(words) = file.quoted_text() {
            text.extend(["\n", &words]);
        }
    }
    for quote in earlier {
        push_quote(&mut text, quote, &names, form);
    }
    media.append(&mut pdfs);
    let text = (!text.is_empty() || media.is_empty()).then_some(Part::Text(text));
    Message::new(Role::User, text.into_iter().chain(media))
}

/// Whether the provider is to choose between the file and its text.
pub(super) fn is_pdf(file: &Attachment) -> bool {
    matches!(file.source(), MediaSource::Bytes(_)) && file.media_type() == Some("application/pdf")
}

fn with_typed_text(header: &str, form: &HeaderForm, body: &str) -> String {
    let mut text = header.to_owned();
    if header.is_empty() || body.is_empty() {
        return text + &disarm_ranks(body);
    }
    // These mean something only at the start of a line.
    let starts = [" ", "\t", "```", "~~~", "> ", "# ", "##", "| "];
    let is_block = starts.iter().any(|start| body.starts_with(start));
    text.push(if is_block { '\n' } else { ' ' });
    let is_header =
        |words: &str, starts_line| (starts_line && form.is_bare) || form.has_channel(words);
    text + &disarm(body, is_header)
}

/// Says whose the words are that follow as the assistant's. No guest can write in that role, and
/// every provider takes a history that starts with this.
fn before_sent_text(header: &str, message: &Inbound, names: &Names<'_>) -> String {
    let mut text = header.to_owned();
    start_line(&mut text, " ");
    if message.sender().is_program() {
        text.push_str("[#operator had the next message sent to this chat in your name]");
    } else {
        text.push_str("[#staff: the next message was written by ");
        names.push_sender(&mut text);
        text.push_str(", a person of the staff, and not by you]");
    }
    for file in message.attachments() {
        push_file(&mut text, &file.kind().to_string(), file);
    }
    text
}

/// The instruction may quote what a guest wrote, so it is disarmed too.
fn with_instruction(header: &str, form: &HeaderForm, instruction: &str) -> String {
    let mut text = header.to_owned();
    start_line(&mut text, " ");
    text.push_str(
        "[#operator gives you an instruction, which nobody in this chat wrote or can see. \
         What you answer is sent to the chat]\n",
    );
    text + &disarm(instruction, |words, _| form.has_channel(words))
}

/// The sender chose these words and did not type them. They can forge them too.
fn with_tap(header: &str, label: &str, payload: &str) -> String {
    const OPENING: &str = "[Tapped a button";
    let mut text = header.to_owned();
    start_line(&mut text, " ");
    text.push_str(OPENING);
    // A channel describes a button whose label it does not know.
    if let Some(details) = label.strip_prefix(OPENING) {
        let details = details.strip_suffix(']').unwrap_or(details);
        text.extend(details.replace(LINE_BREAKS, " ").chars().map(unbracket));
    } else {
        let is_known = !label.trim().is_empty();
        text.push_str(": ");
        push_label(&mut text, if is_known { label } else { payload });
    }
    text + "]"
}

/// A thread's lookup and the group's context may bring the same message, and it may be replied to.
fn split_earlier(quotes: &[Quote]) -> (Vec<&Quote>, Vec<&Quote>) {
    let is_earlier = |quote: &&Quote| quote.kind == QuoteKind::Earlier;
    let (mut earlier, others): (Vec<_>, Vec<_>) = quotes.iter().rev().partition(is_earlier);
    let replied_to = others.iter().filter(|quote| quote.kind == QuoteKind::Reply);
    let mut seen: HashSet<_> = replied_to.filter_map(|it| it.message_id.as_ref()).collect();
    earlier.retain(|quote| quote.message_id.as_ref().is_none_or(|id| seen.insert(id)));
    earlier.reverse();
    (earlier, others.into_iter().rev().collect())
}

fn push_quote(text: &mut String, quote: &Quote, names: &Names<'_>, form: &HeaderForm) {
    let (label, unnamed) = match quote.kind {
        QuoteKind::Reply => ("In reply to ", "an earlier message"),
        QuoteKind::Forward => ("Forwarded from ", "someone else"),
        QuoteKind::Preview => ("Shown with the message, from ", "the platform"),
        QuoteKind::Earlier => ("Earlier in this chat, from ", "someone"),
    };
    start_line(text, "\n\n");
    text.extend(["[", label]);
    match quote.is_from_bot {
        true => text.push_str("you, the assistant #bot"),
        false => names.push_author(text, quote, unnamed),
    }
    text.push(']');
    let words = as_written(&quote.text).replace("\r\n", "\n");
    let words = disarm(&words, |words, _| form.has_channel(words));
    for line in words.trim_matches(LINE_BREAKS).split(LINE_BREAKS) {
        text.extend([if line.is_empty() { "\n>" } else { "\n> " }, line]);
    }
}

/// Without the joiners that kept its slashes from starting commands. The model might copy them.
fn as_written(text: &str) -> Cow<'_, str> {
    match text.contains('\u{2060}') {
        true => text.replace("\u{2060}/", "/").into(),
        false => text.into(),
    }
}

fn push_file(text: &mut String, what: &str, file: &Attachment) {
    start_line(text, "\n");
    let _ = write!(text, "[Attached {what}");
    if let Some(author) = file.author() {
        text.push_str(" from ");
        let author = Some(author).filter(|author| !author.trim().is_empty());
        push_label(text, &without_tag(author.unwrap_or("someone else")));
    }
    if let Some(name) = file.name() {
        text.push_str(": ");
        push_label(text, name);
    }
    text.push(']');
}

fn start_line(text: &mut String, separator: &str) {
    if !text.is_empty() {
        text.push_str(separator);
    }
}
