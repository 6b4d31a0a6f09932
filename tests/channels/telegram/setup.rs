use serde_json::{Value, json};
use tower_reply::channel::{Channel, telegram::Telegram};

use super::{chat::assert_has, ok, telegram};
use crate::support::FakeHttp;

async fn problems(me: Value, webhook: Value, set_up: fn(Telegram) -> Telegram) -> Vec<String> {
    let http = FakeHttp::new(move |it| ok(if it.is("/getMe") { &me } else { &webhook }.clone()));
    set_up(telegram(&http)).setup_problems().await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn each_mistake_is_named_with_its_cure() {
    let groups = |joins: bool, reads: bool| json!({ "can_join_groups": joins, "can_read_all_group_messages": reads });
    let failing = |waiting: u8| json!({ "pending_update_count": waiting, "last_error_message": "Wrong response from the webhook: 401" });
    let none = || json!({});
    for (me, webhook, expected) in [
        (
            groups(true, false),
            none(),
            &["Privacy mode", "/setprivacy", "again"][..],
        ),
        (groups(true, true), none(), &[]),
        (groups(false, false), none(), &[]),
        (
            json!({ "supports_guest_queries": true }),
            none(),
            &["Guest mode"],
        ),
        (none(), json!({ "url": "" }), &["`webhook_url`"]),
        (
            none(),
            json!({ "allowed_updates": ["message"] }),
            &["lacks channel_post"],
        ),
        (none(), json!({ "allowed_updates": [] }), &[]),
        (none(), failing(3), &["(3)", "401"]),
        (none(), failing(0), &[]),
    ] {
        let found = problems(me, webhook, |it| it).await;
        assert_eq!(found.len(), expected.len().min(1), "{found:?}");
        assert_has(&found.concat(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_webhook_that_is_about_to_be_registered_is_no_mistake() {
    let with_url = |it: Telegram| it.with_webhook_url("https://bot.example");
    assert!(
        problems(json!({}), json!({ "url": "" }), with_url)
            .await
            .is_empty()
    );
}

#[tokio::test(start_paused = true)]
async fn a_webhook_that_is_left_alone_for_its_certificate_is_checked() {
    const URL: &str = "https://bot.example";
    let webhook = |has_certificate: bool| json!({ "url": URL, "has_custom_certificate": has_certificate, "allowed_updates": ["message"] });
    let with_url = |it: Telegram| it.with_webhook_url(URL);
    let found = problems(json!({}), webhook(true), with_url).await;
    assert_has(&found.concat(), &["lacks channel_post", "its certificate"]);

    let replacing = |it: Telegram| it.with_webhook_url(URL).with_replace_webhook(true);
    assert!(
        problems(json!({}), webhook(true), replacing)
            .await
            .is_empty()
    );
    assert!(
        problems(json!({}), webhook(false), with_url)
            .await
            .is_empty()
    );
}
