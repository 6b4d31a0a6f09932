//! Turns the form of an incoming message into an [`Inbound`].
//!
//! SMS and MMS have only a text and files. The other fields come from RCS and WhatsApp senders,
//! which Twilio posts to the same webhook.

use super::{Sms, form::Form};
use crate::{
    channel::inbound::{describe, named_sender, platform_file, unread_quote, with_quoted},
    message::{Attachment, Inbound, MediaKind, Quote, QuoteKind, Sender},
};

/// The layout of an MMS, which only names its other parts.
const LAYOUT: &str = "application/smil";

/// `None` if there is nothing to answer.
pub(super) fn read(sms: &Sms, form: &Form<'_>) -> Option<Inbound> {
    let (from, to) = (form.get("From")?, form.get("To")?);
    let sender = named_sender(Sender::new(from), form.get("ProfileName"));
    let mut inbound =
        Inbound::new(sms.address(to, from), sender, "").with_id(form.get("MessageSid")?);
    let (text, files) = (text_of(form), files_of(form));
    if text.trim().is_empty() && files.is_empty() {
        *inbound.text_mut() = unreadable(form)?;
    } else if ["Forwarded", "FrequentlyForwarded"]
        .map(|it| form.get(it))
        .contains(&Some("true"))
    {
        let quote = Quote::new(None, text).with_kind(QuoteKind::Forward);
        inbound = with_quoted(inbound, quote, files);
    } else {
        *inbound.text_mut() = text;
        inbound.attachments_mut().extend(files);
    }
    let quotes = [replied_to(form, to), advertisement(form)];
    inbound.quotes_mut().extend(quotes.into_iter().flatten());
    Some(inbound)
}

/// What was typed, and then a line for each thing that was tapped or shared.
fn text_of(form: &Form<'_>) -> String {
    const TAPPED: [&str; 4] = ["ButtonText", "ListTitle", "ButtonPayload", "ListId"];
    let field = |name| form.get(name).map(str::to_owned);
    let described = |what, mut details: Vec<Option<String>>| {
        details.retain(Option::is_some);
        details.dedup();
        (!details.is_empty()).then(|| describe(what, details))
    };
    // A tap is repeated as the body, though the sender typed none of it.
    let is_typed = |body: &String| !TAPPED.iter().any(|name| form.get(name) == Some(body));
    let point = form.get("Latitude").zip(form.get("Longitude"));
    let point = point.map(|(latitude, longitude)| format!("{latitude}, {longitude}"));
    let lines = [
        field("Body").filter(is_typed),
        described("Tapped", TAPPED.map(field).into()),
        described("Location", vec![field("Label"), field("Address"), point]),
        described("Form", vec![field("FlowData").or(field("InteractiveData"))]),
    ];
    lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

fn files_of(form: &Form<'_>) -> Vec<Attachment> {
    let file = |index: usize| {
        let url = form.get(&format!("MediaUrl{index}"))?;
        let media_type = form.get(&format!("MediaContentType{index}"));
        let kind = MediaKind::of_media_type(media_type.unwrap_or_default());
        // An MMS has no file names, and a name tells the model what the text is.
        let name = match media_type.and_then(|it| it.split(';').next()) {
            Some("text/vcard" | "text/x-vcard" | "text/directory") => Some("contact.vcf"),
            Some("text/calendar" | "text/x-vcalendar") => Some("event.ics"),
            _ => None,
        };
        // Not a public URL: fetching it takes the account's login.
        Some(platform_file(kind, url, media_type, name))
    };
    let files = (0..).map_while(file);
    files.filter(|it| it.media_type() != Some(LAYOUT)).collect()
}

/// Describes a message that had content, none of which came. `None` for a blank text.
fn unreadable(form: &Form<'_>) -> Option<String> {
    let kind = form.get("MessageType").filter(|kind| *kind != "text");
    let had_files = form.get("NumMedia").is_some_and(|count| count != "0");
    let what = "Message of a kind that cannot be read";
    (kind.is_some() || had_files).then(|| describe(what, [kind.map(str::to_owned)]))
}

/// Twilio names only its id. The downloader looks up the words.
fn replied_to(form: &Form<'_>, own_number: &str) -> Option<Quote> {
    let mut quote = unread_quote().with_message_id(form.get("OriginalRepliedMessageSid")?);
    let author = form.get("OriginalRepliedMessageSender");
    quote.author_id = author.map(str::to_owned);
    if author == Some(own_number) {
        return Some(quote.with_from_bot(true));
    }
    quote.author = author.map(|number| form.get("ProfileName").unwrap_or(number).to_owned());
    Some(quote)
}

/// The advertisement that the sender tapped to start the chat.
fn advertisement(form: &Form<'_>) -> Option<Quote> {
    let fields = ["ReferralHeadline", "ReferralBody", "ReferralSourceUrl"];
    let lines: Vec<_> = fields.iter().filter_map(|name| form.get(name)).collect();
    let quote = Quote::new(Some("an advertisement".to_owned()), lines.join("\n"));
    (!lines.is_empty()).then(|| quote.with_kind(QuoteKind::Preview))
}
