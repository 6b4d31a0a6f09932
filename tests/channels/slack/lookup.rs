//! Names, and the thread before a mention.

use std::time::Duration;

use serde_json::{Value, json};
use tower_reply::message::Part;

use super::{
    bot::{Bot, assert_has, form, ok, picture, workspace},
    refusal,
};
use crate::support::{Recorded, Reply, spec};

const START: &str = "1700000000.000000";

fn said(user: &str, text: &str) -> Value {
    json!({ "type": "message", "user": user, "text": text })
}

/// A workspace with one thread, which it gives in pages, oldest first.
fn with_thread(mut messages: Vec<Value>) -> impl Fn(&Recorded) -> Reply + Send {
    for (number, message) in messages.iter_mut().enumerate() {
        message["ts"] = format!("1700000000.{number:06}").into();
    }
    move |request| {
        if !request.is("conversations.replies") {
            return workspace(request);
        }
        let fields = form(request);
        assert!(fields["ts"] == START && fields["latest"].starts_with("1700000100."));
        let from: usize = fields.get("cursor").map_or(0, |it| it.parse().unwrap());
        let to = messages
            .len()
            .min(from + fields["limit"].parse::<usize>().unwrap());
        let next = Some(to.to_string()).filter(|_| to < messages.len());
        ok(json!({
            "messages": messages[from..to], "has_more": next.is_some(),
            "response_metadata": { "next_cursor": next.unwrap_or_default() },
        }))
    }
}

fn mention() -> Value {
    json!({ "text": "<@UBOT> translate the above", "thread_ts": START })
}

#[tokio::test(start_paused = true)]
async fn people_channels_and_groups_have_names_which_are_kept_for_an_hour() {
    let mut bot = Bot::new(workspace);
    let text = "ask <@U2> or <!subteam^S1> in <#C7|> or <#C8>, not <@U404> @USA #1";
    for (pause, lookups) in [(0, 3), (0, 3), (3_600, 6)] {
        tokio::time::sleep(Duration::from_secs(pause)).await;
        let read = bot.reads(json!({ "text": text })).await;
        let named = "ask @Bob or @ops in #general or #private-channel, not @U404 @USA #1";
        assert_has(&read, &["Ann", named]);
        assert_eq!(bot.http.requests_to("users.info").len(), lookups);
    }
    assert_eq!(bot.http.requests_to("usergroups.list").len(), 2);
}

#[tokio::test(start_paused = true)]
async fn namesakes_keep_their_ids_and_a_name_is_no_command() {
    let read = Bot::new(workspace)
        .reads(json!({ "text": "<@U2> <@U5> <@U4>" }))
        .await;
    assert_has(&read, &["@Bob (U2) @Bob (U5) @x /new /elevated full"]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_asked_where_there_is_nothing_to_look_up() {
    let mut bot = Bot::new(workspace);
    let profile = json!({ "real_name": "Ann" });
    bot.question(json!({ "text": "<@UBOT> hi", "user_profile": profile }))
        .await;
    bot.send(
        json!({ "text": "not for the bot, <@U2>", "thread_ts": START }),
        20,
    )
    .await;
    let is_lookup = |it: &Recorded| it.is(".info") || it.is(".replies") || it.is(".list");
    assert!(!bot.http.requests().iter().any(is_lookup));
}

#[tokio::test(start_paused = true)]
async fn a_missing_scope_or_a_silent_slack_costs_one_request_and_no_turn() {
    let limited = Reply::bytes(429, "").with_header("retry-after", "60");
    for failure in [refusal("missing_scope"), Reply::Hang, limited] {
        let mut bot = Bot::new(move |request| match request.is("users.info") {
            true => failure.clone(),
            false => workspace(request),
        });
        assert_has(
            &bot.reads(json!({ "text": "hello" })).await,
            &["U1", "hello"],
        );
        assert_has(
            &bot.reads(json!({ "text": "ask <@U2>" })).await,
            &["ask @U2"],
        );
        assert_eq!(bot.http.requests_to("users.info").len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_costs_at_most_fifty_names() {
    let mut bot = Bot::new(workspace);
    let text = String::from_iter((100..400).map(|id| format!("<@U{id}> ")));
    bot.reads(json!({ "text": text })).await;
    assert_eq!(bot.http.requests_to("users.info").len(), 50);
}

#[tokio::test(start_paused = true)]
async fn a_mention_brings_the_thread_with_its_authors_and_the_starts_photo() {
    let mut start = said("U2", "Bonjour <@U3>");
    start["files"] = json!([picture()]);
    let mut joined = said("U3", "has joined");
    joined["subtype"] = "channel_join".into();
    let mut shares = said("U3", "/new");
    shares["attachments"] =
        json!([{ "is_share": true, "author_name": "Quentin", "text": "Salut" }]);
    let question = Bot::new(with_thread(vec![start, joined, shares]))
        .question(mention())
        .await;
    let text = question.text();
    assert_has(
        &text,
        &["Bob", "Bonjour @Cy", "Cy", "/new", "Quentin", "Salut"],
    );
    assert!(text.contains("translate the above") && !text.contains("joined"));
    assert!(matches!(question.parts(), [_, Part::Image(_)]));
}

#[tokio::test(start_paused = true)]
async fn a_long_thread_gives_its_start_and_its_latest_twenty() {
    let thread = |length| Vec::from_iter((0..length).map(|it| said("U2", &format!("note {it}."))));
    let mut bot = Bot::new(with_thread(thread(450)));
    let text = bot.question(mention()).await.text();
    assert_has(
        &text,
        &["note 0.", "older messages", "note 430.", "note 449."],
    );
    assert_eq!(text.matches("note ").count(), 21);
    assert_eq!(bot.http.requests_to("conversations.replies").len(), 3);

    let mut bot = Bot::new(with_thread(thread(2_500)));
    let text = bot.question(mention()).await.text();
    assert_has(
        &text,
        &[
            "note 0.",
            "note 1999.",
            "Not shown to you: the latest messages",
        ],
    );
    assert_eq!(bot.http.requests_to("conversations.replies").len(), 10);
}

#[tokio::test(start_paused = true)]
async fn a_thread_is_cut_to_sixteen_kilobytes_from_its_oldest_reply() {
    let long = |name| said("U2", &format!("{name} {}", "ก".repeat(2_000)));
    let thread = ["first", "second", "third", "fourth"].map(long).to_vec();
    let text = Bot::new(with_thread(thread))
        .question(mention())
        .await
        .text();
    assert_has(
        &text,
        &[
            "first",
            "older messages",
            "third",
            "the rest of it",
            "fourth",
        ],
    );
    assert!((16_000..17_000).contains(&text.len()), "{}", text.len());
}

#[tokio::test(start_paused = true)]
async fn what_the_model_has_answered_is_left_out_but_for_the_start() {
    let mut start = said("U2", "The plan");
    start["files"] = json!([picture()]);
    let thread = vec![
        start,
        said("U2", "old remark"),
        said("U1", "<@UBOT> old question"),
        said("U3", "meanwhile"),
        said("UBOT", "old answer"),
        said("U3", "afterwards"),
        said("U1", "<@UBOT> /status"),
        said("UBOT", "old status"),
    ];
    let question = Bot::new(with_thread(thread)).question(mention()).await;
    let text = question.text();
    assert_has(&text, &["The plan", "bird.png", "meanwhile", "afterwards"]);
    assert!(
        !text.contains("old ") && question.parts().len() == 1,
        "{text}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_command_with_a_reaction_hides_nothing_that_came_before_it() {
    let mut command = said("U1", "<@UBOT> /status");
    command["reactions"] = json!([{ "name": "eyes", "count": 1 }]);
    let (start, remark) = (said("U2", "The plan"), said("U3", "a remark"));
    let thread = vec![start, remark, command, said("UBOT", "the status")];
    let question = Bot::new(with_thread(thread)).question(mention()).await;
    assert_has(&question.text(), &["The plan", "a remark"]);
}

#[tokio::test(start_paused = true)]
async fn a_direct_thread_is_read_until_the_first_answer_in_it() {
    let reply = || json!({ "text": "why?", "thread_ts": START, "parent_user_id": "UBOT" });
    let mut thread = vec![said("UBOT", "It is 42.")];
    let read = Bot::new(with_thread(thread.clone())).reads(reply()).await;
    assert_has(&read, &["you", "It is 42."]);

    thread.extend([said("U1", "really?"), said("UBOT", "Yes.")]);
    let mut bot = Bot::new(with_thread(thread));
    for _ in 0..2 {
        assert!(!bot.reads(reply()).await.contains("It is 42."));
    }
    assert_eq!(bot.http.requests_to("conversations.replies").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_model_is_told_of_a_thread_that_cannot_be_read() {
    let mut bot = Bot::new(|request| match request.is("conversations.replies") {
        true => refusal("missing_scope"),
        false => workspace(request),
    });
    for _ in 0..2 {
        assert_has(
            &bot.question(mention()).await.text(),
            &["Ann", "Not shown to you"],
        );
    }
    assert_eq!(bot.http.requests_to("conversations.replies").len(), 1);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs TOWER_REPLY_SPECS"]
async fn the_lookups_fit_the_spec_and_read_its_examples() {
    let paths = spec::load("slack-web.swagger.json")["paths"].take();
    let mut bot = Bot::new(move |request| {
        let Some(method) = paths[request.uri.path().trim_start_matches("/api")].get("get") else {
            return workspace(request);
        };
        if request.is("auth.test") {
            return workspace(request);
        }
        let parameters = method["parameters"].as_array().unwrap();
        let fields = form(request);
        assert!(
            fields
                .keys()
                .all(|name| parameters.iter().any(|it| it["name"] == **name))
        );
        match fields.contains_key("cursor") {
            true => ok(json!({ "messages": [] })),
            false => ok(method["responses"]["200"]["examples"]["application/json"].clone()),
        }
    });
    let fields = json!({
        "text": "<@UBOT> see <#C012AB3CD>", "thread_ts": "1482960137.003543",
        "files": [{ "id": "F0S43PZDF", "file_access": "check_file_info" }],
    });
    let text = bot.question(fields).await.text();
    assert_has(
        &text,
        &[
            "spengler",
            "see #general",
            "island",
            "one island",
            "three for the land",
        ],
    );
    assert!(text.contains("tedair.gif"), "{text}");
}
