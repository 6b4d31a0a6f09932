//! Reads what a message holds.

use serde_json::Value;

use crate::{
    channel::{
        buttons::{describe_tap, unpack},
        inbound::{describe, platform_file},
    },
    message::{Attachment, Button, MediaKind, Quote, QuoteKind},
};

/// The text and the file of a message object.
pub(super) fn read(message: &Value) -> (String, Option<Attachment>) {
    let kind = message["type"].as_str().unwrap_or_default();
    if let Some(button) = tapped(message) {
        return (button.label, None);
    }
    let content = &message[kind];
    let read = match kind {
        "image" => media(MediaKind::Image, content),
        "audio" | "voice" => media(MediaKind::Audio, content),
        "video" => media(MediaKind::Video, content),
        "sticker" => media(MediaKind::Sticker, content),
        "document" => {
            let media_type = content["mime_type"].as_str().unwrap_or_default();
            media(MediaKind::of_media_type(media_type), content)
        }
        _ if content.is_null() => None,
        _ => words(kind, content).map(|text| (text, None)),
    };
    read.unwrap_or_else(|| (unsupported(kind, message), None))
}

/// The button, if a message is a tap on one, on a list's row, or on a template's.
pub(super) fn tapped(message: &Value) -> Option<Button> {
    let (button, interactive) = (&message["button"], &message["interactive"]);
    let [label, description, data] = match (message["type"].as_str()?, interactive["type"].as_str())
    {
        ("button", _) => [&button["text"], &Value::Null, &button["payload"]],
        ("interactive", Some(kind @ ("button_reply" | "list_reply"))) => {
            ["title", "description", "id"].map(|key| &interactive[kind][key])
        }
        _ => return None,
    };
    let payload = plain(data).or_else(|| plain(label))?;
    Some(unpack(&payload).unwrap_or_else(|| {
        let data = labelled("data", data).filter(|_| data != label);
        Button::new(
            describe_tap([plain(label), plain(description), data]),
            payload,
        )
    }))
}

/// The advertisement or the product that the sender wrote from, which the chat shows with the message.
pub(super) fn previews(message: &Value) -> impl Iterator<Item = Quote> + use<> {
    let (ad, product) = (
        &message["referral"],
        &message["context"]["referred_product"],
    );
    let ad = ad.is_object().then(|| {
        let details = [
            plain(&ad["headline"]),
            plain(&ad["body"]),
            labelled("greeting", &ad["welcome_message"]["text"]),
            plain(&ad["source_url"]),
            labelled("image", &ad["image_url"]),
            labelled("video", &ad["video_url"]),
        ];
        let is_post = ad["source_type"] == "post";
        describe(if is_post { "Post" } else { "Advertisement" }, details)
    });
    let product = product.is_object().then(|| {
        let catalog = labelled("catalog", &product["catalog_id"]);
        describe("Product", [plain(&product["product_retailer_id"]), catalog])
    });
    let as_preview = |text: String| Quote::new(None, text).with_kind(QuoteKind::Preview);
    ad.into_iter().chain(product).map(as_preview)
}

fn words(kind: &str, content: &Value) -> Option<String> {
    match kind {
        "text" => content["body"].as_str().map(str::to_owned),
        "interactive" => interactive(content),
        "location" => Some(location(content)),
        "contacts" => {
            let cards = content.as_array().filter(|cards| !cards.is_empty())?;
            Some(Vec::from_iter(cards.iter().map(contact)).join("\n"))
        }
        "order" => Some(order(content)),
        _ => None,
    }
}

fn media(kind: MediaKind, content: &Value) -> Option<(String, Option<Attachment>)> {
    let [id, media_type, name] = ["id", "mime_type", "filename"].map(|key| content[key].as_str());
    let file = platform_file(kind, id?, media_type, name);
    let caption = content["caption"].as_str().unwrap_or_default();
    Some((caption.to_owned(), Some(file)))
}

fn interactive(content: &Value) -> Option<String> {
    let kind = content["type"].as_str()?;
    let reply = content.get(kind)?;
    Some(match kind {
        "nfm_reply" => form(reply),
        "call_permission_reply" => {
            describe("Answer to a request to call", [plain(&reply["response"])])
        }
        _ => return None,
    })
}

/// The answers to a Flow, or to a request for an address.
fn form(reply: &Value) -> String {
    let text = reply["response_json"].as_str().unwrap_or_default();
    let answers = match serde_json::from_str(text) {
        Ok(Value::Object(mut answers)) => {
            // The business's own key to the form.
            answers.remove("flow_token");
            Value::Object(answers).to_string()
        }
        _ => text.to_owned(),
    };
    describe("Filled in a form", [plain(&reply["body"]), Some(answers)])
}

fn location(place: &Value) -> String {
    let [name, address, url] = ["name", "address", "url"].map(|key| plain(&place[key]));
    let point = joined(place, &["latitude", "longitude"], ", ");
    describe("Location", [name, address, point, url])
}

fn contact(card: &Value) -> String {
    const NAME: &[&str] = &["prefix", "first_name", "middle_name", "last_name", "suffix"];
    const ADDRESS: &[&str] = &["street", "city", "state", "zip", "country", "country_code"];
    let shown_name = plain(&card["name"]["formatted_name"]);
    let full_name = joined(&card["name"], NAME, " ").filter(|it| Some(it) != shown_name.as_ref());
    let work = joined(&card["org"], &["title", "department", "company"], ", ");
    let mut details = vec![shown_name, full_name, work];
    for (list, keys) in [
        ("phones", &["phone"][..]),
        ("emails", &["email"]),
        ("addresses", ADDRESS),
        ("urls", &["url"]),
    ] {
        for item in card[list].as_array().into_iter().flatten() {
            let value = joined(item, keys, ", ").or_else(|| plain(&item["wa_id"]));
            let label = plain(&item["type"]).map(|label| format!(" ({label})"));
            details.push(value.map(|value| value + &label.unwrap_or_default()));
        }
    }
    details.push(labelled("birthday", &card["birthday"]));
    describe("Contact", details)
}

fn order(order: &Value) -> String {
    let line = |item: &Value| {
        let goods = joined(item, &["quantity", "product_retailer_id"], " x ")?;
        Some(match joined(item, &["item_price", "currency"], " ") {
            Some(price) => format!("{goods} at {price} each"),
            None => goods,
        })
    };
    let items = order["product_items"].as_array().into_iter().flatten();
    let catalog = labelled("catalog", &order["catalog_id"]);
    let rest = [catalog, labelled("note", &order["text"])];
    describe("Order", items.map(line).chain(rest))
}

/// WhatsApp does not pass on some kinds, such as a poll. It may name the kind, and give a reason.
fn unsupported(kind: &str, message: &Value) -> String {
    let is_telling = !matches!(kind, "unsupported" | "unknown");
    let error = &message["errors"][0];
    let details = [
        is_telling.then(|| kind.to_owned()),
        plain(&message[kind]["type"]),
        plain(&error["error_data"]["details"]).or_else(|| plain(&error["title"])),
    ];
    describe("Unsupported message", details)
}

fn plain(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

fn labelled(label: &str, value: &Value) -> Option<String> {
    Some(format!("{label}: {}", plain(value)?))
}

fn joined(object: &Value, keys: &[&str], separator: &str) -> Option<String> {
    let parts = Vec::from_iter(keys.iter().filter_map(|key| plain(&object[key])));
    (!parts.is_empty()).then(|| parts.join(separator))
}
