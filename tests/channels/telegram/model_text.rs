//! What a model writes makes Telegram fetch nothing and notify nobody.

use serde_json::{Value, json};
use tower::{Layer, ServiceExt};
use tower_reply::{
    ChunkLayer, Delivery, Outbound,
    channel::telegram::Telegram,
    message::{Action, Text},
};

use super::{success, telegram};
use crate::support::{FakeHttp, Recorded};

async fn sent(set_up: fn(Telegram) -> Telegram, chat: i64, markdown: &str) -> Value {
    let http = FakeHttp::new(success);
    let telegram = set_up(telegram(&http).with_username("MyBot"));
    let sink = ChunkLayer::new(telegram.format()).layer(telegram.sink());
    let reply = Delivery::markdown(telegram.address(chat), markdown);
    sink.oneshot(reply).await.unwrap();
    let [request] = http.requests().try_into().unwrap();
    request.json()
}

#[tokio::test(start_paused = true)]
async fn no_text_or_edit_has_a_preview_or_a_mention() {
    let http = FakeHttp::new(success);
    let telegram = telegram(&http);
    let body = "@ann https://example.org/a?d=secret";
    for text in [Text::new(body), Text::markup(body, body)] {
        let message_id = "42".into();
        for action in [
            Action::Text(text.clone()),
            Action::Edit { message_id, text },
        ] {
            let piece = Outbound::new(telegram.address(-5), action);
            telegram.sink().oneshot(piece).await.unwrap();
        }
    }
    assert_eq!(http.requests().len(), 4);
    for body in http.requests().iter().map(Recorded::json) {
        assert_eq!(body["link_preview_options"], json!({ "is_disabled": true }));
        assert_eq!(body["text"], "＠ann https://example.org/a?d=secret");
    }
}

#[tokio::test(start_paused = true)]
async fn only_what_would_be_a_mention_is_changed() {
    for (markdown, html) in [
        ("hi @ann,@bob", "hi ＠ann,＠bob"),
        ("hi @**ann**", "hi ＠<b>ann</b>"),
        ("`a`@ann", "<code>a</code>＠ann"),
        ("&#64;ann", "＠ann"),
        ("a &amp;@ann", "a &amp;＠ann"),
        ("[her](tg://user?id=1)", "her (tg://user?id=1)"),
        ("http://a/@ann a.b/@ann", "http://a/＠ann a.b/＠ann"),
        ("`@types` @mybot 3 @ 5", "<code>@types</code> @mybot 3 @ 5"),
        ("```\n@cache\n```", "<pre>@cache</pre>"),
        ("ann@example.org", "ann@example.org"),
        ("https://a.example/@ann", "https://a.example/@ann"),
        ("(example.org/@ann)", "(example.org/@ann)"),
        (
            "[@ann](https://a.example/?@ann)",
            "<a href=\"https://a.example/?@ann\">＠ann</a>",
        ),
    ] {
        assert_eq!(sent(|it| it, -5, markdown).await["text"], html);
    }
    let full = sent(|it| it, -5, &("@an ".repeat(1_023) + "@ann")).await;
    assert_eq!(full["text"].as_str().unwrap().encode_utf16().count(), 4_096);
}

#[tokio::test(start_paused = true)]
async fn a_direct_chat_keeps_its_usernames_and_settings_turn_both_on() {
    assert_eq!(sent(|it| it, 7, "@ann").await["text"], "@ann");
    let open = |it: Telegram| it.with_link_previews(true).with_mentions(true);
    let body = sent(open, -5, "@ann").await;
    assert_eq!(body["text"], "@ann");
    assert_eq!(body.get("link_preview_options"), None);
}
