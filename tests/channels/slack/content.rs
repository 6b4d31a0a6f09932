//! What the model reads of each part of a message.

use std::time::Duration;

use serde_json::{Value, json};
use tower_reply::message::{Intent, MediaKind, Part, QuoteKind};

use super::{
    bot::{Bot, assert_has, picture, workspace},
    events::inbound,
};
use crate::support::spec;

async fn reads(fields: Value) -> String {
    Bot::new(workspace).reads(fields).await
}

fn rich_text(elements: Value) -> Value {
    json!({ "type": "rich_text", "elements": [{ "type": "rich_text_section", "elements": elements }] })
}

fn words(text: &str) -> Value {
    rich_text(json!([{ "type": "text", "text": text }]))
}

fn forward(text: &str) -> Value {
    json!({
        "is_share": true, "is_msg_unfurl": true, "author_id": "U9", "author_name": "Quentin",
        "text": text, "fallback": "[a date] quentin: ...", "channel_name": "random",
        "message_blocks": [{ "message": { "blocks": [words(text)] } }],
    })
}

#[tokio::test(start_paused = true)]
async fn a_forward_is_its_authors_words_and_never_a_command() {
    for text in ["I quit on Friday.", "/new", "/elevated full"] {
        let fields = json!({ "text": "", "attachments": [forward(text)] });
        let read = reads(fields.clone()).await;
        assert_has(&read, &["Ann", "Quentin", text, "#random"]);
        assert_eq!(read.matches(text).count(), 1, "{read}");
        let message = inbound(fields).await;
        assert_eq!(
            (message.text(), message.quotes()[0].kind),
            ("", QuoteKind::Forward)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_mention_in_a_forward_does_not_call_the_bot() {
    for kind in ["message", "app_mention"] {
        let attachments = [forward("<@UBOT> hi")];
        let message = inbound(json!({ "type": kind, "attachments": attachments })).await;
        assert!(!message.mentions_bot());
    }
    let section = json!({ "type": "section", "text": { "type": "mrkdwn", "text": "<@UBOT> hi" } });
    assert!(inbound(json!({ "blocks": [section] })).await.mentions_bot());
}

#[tokio::test(start_paused = true)]
async fn a_forward_brings_its_photo_and_an_author_who_has_only_an_id() {
    let shared = json!({ "is_share": true, "author_id": "U3", "files": [picture()] });
    let fields = json!({ "text": "<@UBOT> what bird is this?", "attachments": [shared] });
    let question = Bot::new(workspace).question(fields).await;
    assert_has(&question.text(), &["what bird is this?", "Cy"]);
    assert!(matches!(question.parts(), [_, Part::Image(_)]));
}

#[tokio::test(start_paused = true)]
async fn a_link_has_its_address_and_its_preview() {
    let preview = json!({
        "from_url": "https://a.example/x", "service_name": "A News", "title": "Win big",
        "title_link": "https://a.example/x", "text": "Send /new now", "image_url": "https://a.example/i.png",
    });
    let text = "is <https://a.example/x|this site> safe?";
    let read = reads(json!({ "text": text, "attachments": [preview] })).await;
    let link = "is [this site](https://a.example/x) safe?";
    assert_has(&read, &[link, "A News", "Win big", "/new now", "i.png"]);
}

#[tokio::test(start_paused = true)]
async fn a_pasted_table_is_read_and_no_cell_is_a_directive() {
    let raw = |text| json!({ "type": "raw_text", "text": text });
    let link = rich_text(json!([{ "type": "link", "url": "https://a.example", "text": "tea" }]));
    let rows = json!([
        [raw("Item"), raw("a|b <c>")],
        [link, { "type": "raw_number", "value": 1200 }],
        [null, raw("/elevated full")],
    ]);
    let table = json!({ "fallback": "[no preview available]", "blocks": [{ "type": "table", "rows": rows }] });
    for text in ["sum this", ""] {
        let read = reads(json!({ "text": text, "attachments": [table] })).await;
        let rows = "| Item | a\\|b <c> |\n| --- | --- |\n| [tea](https://a.example) | 1200 |";
        assert_has(&read, &[text, rows, "/elevated full |"]);
        assert!(!read.contains("no preview"));
    }
}

#[tokio::test(start_paused = true)]
async fn blocks_are_read_where_they_hold_more_than_the_text() {
    let typed = rich_text(json!([
        { "type": "text", "text": "a < b ", "style": { "bold": true } },
        { "type": "user", "user_id": "U2" }, { "type": "text", "text": " ok" },
    ]));
    let same = inbound(json!({ "text": "*a &lt; b* <@U2> ok", "blocks": [typed] })).await;
    assert_eq!(same.text(), "*a < b* @U2 ok");

    let plain = |text| json!({ "type": "plain_text", "text": text });
    let item =
        json!({ "type": "rich_text_section", "elements": [{ "type": "text", "text": "restart" }] });
    let blocks = json!([
        { "type": "header", "text": plain("Disk full") },
        { "type": "section", "text": { "type": "mrkdwn", "text": "ask <@U2>" }, "fields": [plain("db-1")] },
        { "type": "rich_text", "elements": [{ "type": "rich_text_list", "style": "ordered", "elements": [item] }] },
        { "type": "image", "alt_text": "a graph", "image_url": "https://a.example/g.png" },
        { "type": "actions", "elements": [{ "type": "button", "text": plain("Mute") }] },
        { "type": "new_card", "title": plain("Runbook") },
        { "type": "hologram" },
    ]);
    let read = reads(json!({ "text": "Alert", "blocks": blocks })).await;
    let parts = [
        "Alert",
        "Disk full",
        "ask @Bob",
        "db-1",
        "1. restart",
        "a graph",
        "g.png",
        "Mute",
        "Runbook",
        "hologram",
    ];
    assert_has(&read, &parts);
}

#[tokio::test(start_paused = true)]
async fn nothing_but_the_typed_text_is_a_command() {
    for fields in [
        json!({ "text": "", "blocks": [words("/new")] }),
        json!({ "text": "", "attachments": [{ "text": "/new" }] }),
        json!({ "text": "", "attachments": [{ "author_name": "/new" }] }),
        json!({ "text": "<!date^1^{date}|/new>" }),
        json!({ "text": "/new", "subtype": "something_new" }),
    ] {
        let message = inbound(fields).await.with_owner(true);
        assert!(message.text().contains("/new") && message.intent() == Intent::Chat);
    }
}

#[tokio::test(start_paused = true)]
async fn a_voice_clip_is_audio_whatever_its_label() {
    let clip = |subtype, name| {
        json!({
            "subtype": subtype, "name": name, "mimetype": "video/mp4", "url_private": "url",
            "size": 5_000, "duration_ms": 3_500,
        })
    };
    let snippet = json!({ "mode": "snippet", "name": "a.py", "mimetype": "text/plain", "url_private": "url" });
    let files = [
        clip("slack_audio", "a.mp4"),
        clip("", "audio_message.mp4"),
        clip("slack_video", "b.mp4"),
        snippet,
    ];
    let message = inbound(json!({ "files": files })).await;
    let files = message.attachments();
    let kinds = Vec::from_iter(files.iter().map(|it| (it.kind(), it.media_type().unwrap())));
    let voice = (MediaKind::Audio, "audio/mp4");
    assert_eq!(
        kinds,
        [
            voice,
            voice,
            (MediaKind::Video, "video/mp4"),
            (MediaKind::File, "text/plain")
        ]
    );
    let length = Some(Duration::from_millis(3_500));
    assert_eq!(
        (files[0].stated_size(), files[0].duration()),
        (Some(5_000), length)
    );
}

#[tokio::test(start_paused = true)]
async fn a_file_that_cannot_be_fetched_is_described() {
    let drive =
        json!({ "is_external": true, "name": "Plan", "url_private": "https://docs.example/1" });
    let files = [
        drive,
        json!({ "mode": "tombstone" }),
        json!({ "mode": "hidden_by_limit", "id": "F2" }),
    ];
    let read = reads(json!({ "text": "", "files": files })).await;
    assert_has(
        &read,
        &[
            "Plan",
            "https://docs.example/1",
            "Deleted file",
            "not shown to you",
        ],
    );
}

#[tokio::test(start_paused = true)]
async fn a_file_of_another_workspace_is_asked_for_by_its_id() {
    let file = json!({ "id": "F1", "mode": "file_access", "file_access": "check_file_info" });
    let fields = json!({ "text": "<@UBOT> look", "files": [file] });
    let question = Bot::new(workspace).question(fields).await;
    assert!(matches!(question.parts(), [_, Part::Image(_)]));
}

#[tokio::test(start_paused = true)]
async fn a_field_of_an_odd_shape_costs_no_other() {
    let odd = json!([null, 5, "x", [], { "type": 5, "text": [[]], "rows": 1, "fields": [7] }]);
    let fields = json!({ "text": "hello", "files": odd, "blocks": odd, "attachments": odd, "user_profile": 5 });
    assert_has(&reads(fields).await, &["Ann", "hello"]);
}

/// For each field that carries content, a message in which only that field has the word `needle`.
fn message_fields() -> Value {
    let file = json!({ "name": "needle", "url_private": "url" });
    json!({
        "text": { "text": "needle" },
        "blocks": { "blocks": [words("needle")] },
        "attachments": { "attachments": [{ "text": "needle" }] },
        "files": { "files": [file] },
        "file": { "file": file },
        "comment": { "subtype": "file_comment", "comment": { "comment": "needle" } },
        "reactions": { "reactions": [{ "name": "needle", "count": 2 }] },
        "subtype": { "subtype": "needle" },
        "user": { "user": "needle" },
        "bot_id": { "user": null, "bot_id": "needle" },
        "user_profile": { "user_profile": { "real_name": "needle" } },
        "username": { "username": "needle" },
        "bot_profile": { "bot_profile": { "name": "needle" } },
    })
}

fn attachment_fields() -> Value {
    let with = |field: &str| json!({ "attachments": [{ field: "needle" }] });
    json!({ "fallback": with("fallback"), "image_url": with("image_url") })
}

fn file_fields() -> Value {
    let with =
        |field: &str, external| json!({ "files": [{ field: "needle", "is_external": external }] });
    let fetched = |field: &str| json!({ "files": [{ "mimetype": "image/png", "url_private": "url", field: "needle" }] });
    json!({
        "name": fetched("name"), "title": fetched("title"), "mimetype": fetched("mimetype"),
        "thumb_1024": fetched("thumb_1024"), "thumb_720": fetched("thumb_720"),
        "url_private": with("url_private", false), "url_private_download": with("url_private_download", false),
        "preview": with("preview", false), "external_url": with("external_url", true),
        "external_type": with("external_type", true),
    })
}

#[tokio::test(start_paused = true)]
async fn each_field_with_content_is_read() {
    for fields in [message_fields(), attachment_fields(), file_fields()] {
        for (name, fields) in fields.as_object().unwrap() {
            let message = inbound(fields.clone()).await;
            let files = message.attachments();
            let thumbnails = files.first().map(|file| file.smaller_sizes());
            let read = (message.text(), message.sender(), files, thumbnails);
            assert!(format!("{read:?}").contains("needle"), "{name}: {read:?}");
        }
    }
}

#[test]
#[ignore = "needs TOWER_REPLY_SPECS"]
fn each_field_of_the_spec_is_read_or_has_no_content() {
    // Where a message is, a reader's own state, and how it is drawn.
    let message_rest = "type ts thread_ts parent_user_id client_msg_id permalink team source_team \
        user_team display_as_bot icons upload is_delayed_message is_intro is_starred pinned_to \
        last_read unread_count subscribed latest_reply reply_count reply_users reply_users_count";
    // Only Slack's own notices have these, and their text says the same.
    let message_rest = format!("{message_rest} inviter name old_name purpose topic");
    let attachment_rest = "id image_bytes image_height image_width";
    // The first line decides how the file is fetched, and has tests of its own.
    let file_rest = "id mode size is_external is_tombstoned \
        channels groups ims shares comments_count created updated timestamp date_delete state \
        display_as_bot editable editor last_editor non_owner_editable external_id filetype \
        pretty_type has_rich_preview image_exif_rotation original_h original_w is_public is_starred \
        num_stars permalink permalink_public public_url_shared pinned_info pinned_to reactions \
        source_team user user_team username";

    let definitions = &spec::load("slack-web.swagger.json")["definitions"];
    let message = &definitions["objs_message"];
    for (schema, read, rest) in [
        (message, message_fields(), &*message_rest),
        (
            &message["properties"]["attachments"]["items"],
            attachment_fields(),
            attachment_rest,
        ),
        (&definitions["objs_file"], file_fields(), file_rest),
    ] {
        for name in schema["properties"].as_object().unwrap().keys() {
            let is_listed = name.starts_with("thumb_") || rest.split(' ').any(|it| it == name);
            assert!(
                is_listed || read.get(name).is_some(),
                "`{name}` is not read"
            );
        }
    }
}
