//! Every kind of inbound message of the Cloud API, and every field of it, is read or listed as having no
//! content. Meta's spec is not among those that the tests read, so the samples state its fields.

use std::collections::BTreeSet;

use super::*;
use crate::support::fields::unread;

/// Checksums, tracking ids, second forms of what is read, and how a thing is drawn.
const WITHOUT_CONTENT: [&str; 25] = [
    "audio.sha256",
    "audio.url",
    "audio.voice",
    "contacts.phones.wa_id",
    "document.sha256",
    "document.url",
    "errors.code",
    "errors.href",
    "errors.message",
    "errors.title",
    "from",
    "id",
    "image.sha256",
    "image.url",
    "interactive.nfm_reply.name",
    "referral.ctwa_clid",
    "referral.media_type",
    "referral.source_id",
    "referral.thumbnail_url",
    "sticker.animated",
    "sticker.sha256",
    "sticker.url",
    "timestamp",
    "video.sha256",
    "video.url",
];

pub fn contact() -> Value {
    json!({
        "name": {
            "formatted_name": "Bob Lee", "prefix": "Dr", "first_name": "Robert", "middle_name": "K",
            "last_name": "Lee", "suffix": "Jr",
        },
        "org": { "company": "Acme", "department": "Legal", "title": "Counsel" },
        "phones": [{ "phone": "+1 555 0100", "wa_id": "15550100", "type": "CELL" }, { "phone": "+1 555 0199" }],
        "emails": [{ "email": "bob@example.org", "type": "WORK" }],
        "addresses": [{
            "street": "1 Beach Road", "city": "Hua Hin", "state": "Prachuap", "zip": "77110",
            "country": "Thailand", "country_code": "TH", "type": "HOME",
        }],
        "urls": [{ "url": "https://example.org/bob", "type": "WORK" }],
        "birthday": "1990-04-01",
    })
}

pub fn order() -> Value {
    let item = json!({ "product_retailer_id": "TEA", "quantity": 3, "item_price": 2.5, "currency": "USD" });
    json!({ "catalog_id": "77", "text": "no sugar", "product_items": [item] })
}

pub fn referral() -> Value {
    json!({
        "source_url": "https://example.org/ad", "source_id": "9", "source_type": "post", "headline": "Half price",
        "body": "Only today", "media_type": "video", "image_url": "https://example.org/i",
        "video_url": "https://example.org/v", "thumbnail_url": "https://example.org/t", "ctwa_clid": "c",
        "welcome_message": { "text": "Ask us" },
    })
}

fn samples() -> Vec<Value> {
    let of = |kind, content| message("a", kind, content);
    let media = |kind, mut content: Value| {
        for key in ["id", "mime_type", "sha256", "url"] {
            content[key] = key.into();
        }
        of(kind, content)
    };
    let interactive =
        |kind: &str, reply: Value| of("interactive", json!({ "type": kind, kind: reply }));
    let text_with = |key, value| with(text_message("a", "hi"), key, value);
    let product = json!({ "catalog_id": "77", "product_retailer_id": "TEA" });
    let error = json!({
        "code": 131_051, "title": "Unknown", "message": "Unknown", "href": "/docs",
        "error_data": { "details": "Not supported" },
    });
    vec![
        text_with("referral", referral()),
        text_with("context", json!({ "from": "15550009", "id": "wamid.old" })),
        text_with("context", json!({ "referred_product": product })),
        text_with("context", json!({ "forwarded": true })),
        text_with("context", json!({ "frequently_forwarded": true })),
        media("image", json!({ "caption": "look" })),
        media("video", json!({ "caption": "look" })),
        media(
            "document",
            json!({ "caption": "look", "filename": "a.pdf" }),
        ),
        media("audio", json!({ "voice": true })),
        media("sticker", json!({ "animated": true })),
        of(
            "location",
            json!({ "name": "Pier", "address": "1 Beach Road", "latitude": 1.5, "longitude": 2, "url": "https://example.org" }),
        ),
        of("contacts", json!([contact()])),
        of("order", order()),
        of("button", json!({ "text": "Yes", "payload": "confirm-12" })),
        interactive("button_reply", json!({ "id": "b1", "title": "Yes" })),
        interactive(
            "list_reply",
            json!({ "id": "r1", "title": "Tea", "description": "Green" }),
        ),
        interactive(
            "nfm_reply",
            json!({ "name": "flow", "body": "Sent", "response_json": "{\"size\":\"L\"}" }),
        ),
        interactive("call_permission_reply", json!({ "response": "accept" })),
        with(
            of("unsupported", json!({ "type": "poll_creation" })),
            "errors",
            json!([error]),
        ),
    ]
}

async fn read(message: Value) -> Vec<Inbound> {
    receive(
        &whatsapp(&FakeHttp::new(success)),
        [change("messages", [message])],
    )
    .await
}

#[tokio::test(start_paused = true)]
async fn each_field_is_read_or_has_no_content() {
    let mut all = BTreeSet::new();
    for sample in samples() {
        let text = read(sample.clone()).await[0].text().to_owned();
        assert_eq!(
            text.contains("Unsupported"),
            sample["type"] == "unsupported",
            "{text}"
        );
        all.extend(unread(&sample, read).await);
    }
    assert_eq!(Vec::from_iter(all), WITHOUT_CONTENT);
}
