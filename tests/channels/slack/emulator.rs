//! Calls the Slack emulator of the npm package `emulate`, at `TOWER_REPLY_SLACK_URL`.

use bytes::Bytes;
use http::Request;
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{
    BoxError, Inbound, Outbound, Reply,
    channel::{DownloadLayer, slack::Slack},
    message::{Action, Attachment, SendErrorKind, Text},
    transport::Client,
};

/// The emulator must be seeded with it.
const TOKEN: &str = "xoxb-emulator";
const CHANNEL: &str = "C000000001";

#[tokio::test]
#[ignore = "needs TOWER_REPLY_SLACK_URL"]
async fn the_emulator_takes_a_thread_of_posts_edits_reactions_and_files() {
    let url = std::env::var("TOWER_REPLY_SLACK_URL").expect("set TOWER_REPLY_SLACK_URL");
    let http = Client::builder().without_proxy().build().unwrap();
    let slack = Slack::new(http.clone(), TOKEN).unwrap();
    let slack = slack.with_base_url(&url).unwrap();
    let send = |address: &_, action| {
        let piece = Outbound::new(Clone::clone(address), action);
        slack.sink().oneshot(piece)
    };
    let post = |text| Action::Text(Text::new(text));

    let channel = slack.address(CHANNEL).await.unwrap();
    let receipt = send(&channel, post("draft")).await.unwrap();
    let root = receipt.message_id().unwrap();
    let thread = channel.with_thread(root);
    let eyes = Action::Reaction {
        message_id: root.into(),
        emoji: "👀".into(),
    };
    let edit = Action::Edit {
        message_id: root.into(),
        text: Text::new("final"),
    };
    let picture = Action::Attachment(Attachment::image("image/png", "picture"));
    for action in [edit, eyes.clone(), eyes, post("สวัสดี"), picture] {
        send(&thread, action).await.unwrap();
    }
    let nowhere = slack.address("C404").await.unwrap();
    let error = send(&nowhere, post("hi")).await.unwrap_err();
    assert_eq!(error.kind(), SendErrorKind::ChatGone);

    let downloads = DownloadLayer::new(slack.downloader());
    let read = service_fn(async |message: Inbound| {
        let quotes = message.quotes();
        assert_eq!(message.sender().name(), Some("admin"));
        assert_eq!(message.text(), "see #general");
        assert!(
            quotes[0].is_from_bot && quotes[0].text.starts_with("final"),
            "{quotes:?}"
        );
        Ok::<_, BoxError>(Reply::empty())
    });
    let mention = Inbound::new(
        thread.clone(),
        thread.account().unwrap(),
        format!("see #{CHANNEL}"),
    );
    let mention = mention.with_group(true).with_mention(true);
    drop(downloads.layer(read).oneshot(mention).await.unwrap());

    let query = json!({ "channel": CHANNEL, "ts": root }).to_string();
    let request = Request::post(format!("{url}/api/conversations.replies"))
        .header("authorization", format!("Bearer {TOKEN}"))
        .header("content-type", "application/json")
        .body(Full::new(Bytes::from(query)));
    let response = http.oneshot(request.unwrap()).await.unwrap();
    let body = response.into_body().collect().await.unwrap().to_bytes();
    let messages = &serde_json::from_slice::<Value>(&body).unwrap()["messages"];
    assert_eq!(messages[0]["text"], "final", "{messages}");
    assert_eq!(messages[0]["reactions"][0]["name"], "eyes");
    assert_eq!(messages[1]["text"], "สวัสดี");
    assert_eq!(messages[2]["files"][0]["name"], "image.png");
}
