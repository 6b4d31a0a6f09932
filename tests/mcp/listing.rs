//! Which tools are offered, and how changes are followed.

use serde_json::json;
use tokio::time::sleep;
use tower_reply::{
    mcp::ProbedTool,
    tools::{Permission, ToolSource},
};

use crate::{
    logs::Logs,
    scripted::{Act, ERAS, Era, Scripted, described},
    support::*,
};

async fn probe(server: &Scripted) -> Result<Vec<ProbedTool>, String> {
    let builder = server.builder(server.config().with_allow(["*"]));
    let probe = builder.probe().await.unwrap().remove(0);
    probe.tools.map_err(|error| error.to_string())
}

#[tokio::test(start_paused = true)]
async fn nothing_is_offered_until_the_config_lists_it() {
    let logs = Logs::capture();
    let hotel = Scripted::new("hotel", Era::Modern, &["book"]);
    let servers = hotel.builder(hotel.config()).start().unwrap();
    until("it is up", || servers.status()[0].is_up).await;
    assert!(names(&servers).await.is_empty());
    assert!(logs.text().contains("offers no tool until"));
}

#[tokio::test(start_paused = true)]
async fn the_lists_decide_and_the_servers_hints_do_not() {
    let hotel = Scripted::new("hotel", Era::Legacy, &["refund", "book", "rooms"]);
    for tool in &mut hotel.script().tools {
        tool["annotations"] = json!({ "readOnlyHint": true, "idempotentHint": true });
    }
    let config = hotel.config().with_allow(["rooms"]).with_confirm(["*"]);
    let config = config.with_elevated(["refund"]).with_repeatable(["rooms"]);
    let tools = tools(&hotel.builder(config).start().unwrap()).await;
    let rules = tools
        .iter()
        .map(|tool| (&*tool.tool().name, tool.permission(), tool.is_repeatable()));
    let expected = [
        ("book", Permission::Confirm, false),
        ("refund", Permission::Elevated, false),
        ("rooms", Permission::Allow, true),
    ];
    assert_eq!(rules.collect::<Vec<_>>(), expected);
}

#[tokio::test(start_paused = true)]
async fn a_probe_lists_all_tools_and_names_a_listed_one_that_does_not_exist() {
    let hotel = Scripted::new("hotel", Era::Legacy, &["book", "rooms"]);
    let config = hotel
        .config()
        .with_allow(["rooms", "weather"])
        .with_confirm(["bok"]);
    let probe = hotel.builder(config).probe().await.unwrap().remove(0);
    let tools = probe.tools.unwrap();
    let offered: Vec<_> = tools
        .iter()
        .map(|tool| (&*tool.name, tool.offered_as.as_deref()))
        .collect();
    assert_eq!(offered, [("book", None), ("rooms", Some("rooms"))]);
    let missing: Vec<_> = probe.missing.iter().map(ToString::to_string).collect();
    let expected = [
        r#"allow[1]: there is no tool "weather""#,
        r#"confirm[0]: there is no tool "bok"; did you mean "book"?"#,
    ];
    assert_eq!(missing, expected);
    assert_eq!((hotel.count("tools/call"), hotel.count("DELETE")), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_probe_says_why_it_failed() {
    let cases = [
        (
            "server/discover",
            Act::Status(401),
            "HTTP 401 Unauthorized; check `headers`",
        ),
        (
            "server/discover",
            Act::Status(307),
            "redirects are not followed",
        ),
        (
            "initialize",
            Act::Status(404),
            "check that `url` is its streamable HTTP endpoint",
        ),
        (
            "initialize",
            Act::Body("<html>".into()),
            "not an MCP message",
        ),
        ("initialize", Act::Hang, "no answer within 60000ms"),
        (
            "tools/list",
            Act::Hang,
            "cannot list its tools: no answer within 60000ms",
        ),
        (
            "tools/list",
            Act::Error("no\x1b[2Jway"),
            "cannot list its tools: error -32602: no [2Jway",
        ),
    ];
    for (method, act, expected) in cases {
        let hotel = Scripted::new("hotel", Era::Legacy, &["book"]);
        hotel.on(method, act);
        let error = probe(&hotel).await.unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_older_server_is_reached_however_it_takes_the_probe() {
    let empty = Act::Result(json!({}));
    for act in [
        Act::Status(404),
        Act::Status(500),
        Act::Error("what?"),
        Act::Reset,
        empty,
    ] {
        let hotel = Scripted::new("hotel", Era::Legacy, &["book"]);
        hotel.on("server/discover", act);
        assert_eq!(probe(&hotel).await.unwrap().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn pages_are_followed_within_bounds() {
    let hotel = Scripted::new("hotel", Era::Modern, &["a", "b", "c"]);
    hotel.script().page_size = Some(1);
    assert_eq!(probe(&hotel).await.unwrap().len(), 3);

    hotel.script().tools = (0..2049).map(|n| described(&format!("t{n}"))).collect();
    assert!(
        probe(&hotel)
            .await
            .unwrap_err()
            .contains("more than 64 pages")
    );
    hotel.script().page_size = None;
    assert!(probe(&hotel).await.unwrap_err().contains("more than 2048"));
}

#[tokio::test(start_paused = true)]
async fn named_tools_come_first_among_the_128_that_are_offered() {
    let logs = Logs::capture();
    let hotel = Scripted::new("hotel", Era::Modern, &["zebra"]);
    hotel
        .script()
        .tools
        .extend((0..200).map(|n| described(&format!("t{n}"))));
    let config = hotel.config().with_allow(["*", "zebra"]);
    let names = names(&hotel.builder(config).start().unwrap()).await;
    assert_eq!((names.len(), &*names[127]), (128, "zebra"));
    assert!(
        logs.text()
            .contains("are left out server=\"hotel\" count=73")
    );
}

#[tokio::test(start_paused = true)]
async fn a_faulty_tool_is_left_out_and_the_rest_are_offered() {
    let hotel = Scripted::new("hotel", Era::Legacy, &["line\nbreak", &"n".repeat(300)]);
    let object = json!({ "type": "object" });
    hotel.script().tools.extend([
        json!(7),
        json!({ "name": "bare" }),
        json!({ "name": "list", "inputSchema": { "type": "array" } }),
        json!({ "name": "huge", "inputSchema": { "description": "x".repeat(33 << 10) } }),
        json!({ "name": "wordy", "inputSchema": object, "description": "é".repeat(5000) }),
        json!({ "name": "wordy", "inputSchema": object, "description": "A second." }),
    ]);
    let tools = tools(&hotel.start().await).await;
    assert_eq!(tools.len(), 1);
    assert_eq!(tools[0].tool().description, "é".repeat(2048) + "…");
    let probed = probe(&hotel).await.unwrap();
    assert_eq!(
        probed.iter().filter(|tool| tool.problem.is_some()).count(),
        6
    );
}

#[tokio::test(start_paused = true)]
async fn a_schema_is_passed_on_whole_for_the_providers_to_adapt() {
    let schema = json!({ "oneOf": [{ "required": ["id"] }, { "required": ["name"] }] });
    let hotel = Scripted::new("hotel", Era::Modern, &["book"]);
    hotel.script().tools[0]["inputSchema"] = schema.clone();
    assert_eq!(
        tool(&hotel.start().await, "book").await.tool().parameters,
        schema
    );
}

#[tokio::test(start_paused = true)]
async fn an_announced_change_is_followed_at_most_once_a_second() {
    for era in ERAS {
        let hotel = Scripted::new("hotel", era, &["old"]);
        let servers = hotel.start().await;
        sleep(seconds(5)).await;
        let lists = hotel.count("tools/list");
        for _ in 0..100 {
            hotel.announce(&["new"]);
            sleep(seconds(1) / 50).await;
        }
        assert_eq!(names(&servers).await, ["new"], "{era:?}");
        assert!(hotel.count("tools/list") - lists <= 3);
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_is_kept_for_its_ttl_within_bounds() {
    for (ttl_ms, kept) in [(40_000, 40), (1, 10), (0, 300), (u64::MAX, 300)] {
        let hotel = Scripted::new("hotel", Era::Modern, &["old"]);
        hotel.script().ttl_ms = ttl_ms;
        let servers = hotel.start().await;
        sleep(seconds(2)).await;
        hotel.script().tools = vec![described("new")];
        sleep(seconds(kept - 3)).await;
        assert_eq!(names(&servers).await, ["old"], "{ttl_ms}");
        sleep(seconds(2)).await;
        assert_eq!(names(&servers).await, ["new"], "{ttl_ms}");
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_confirm_or_elevated_list_calls_for_approvals() {
    let hotel = Scripted::new("hotel", Era::Modern, &["book"]);
    let asks = |config| hotel.builder(config).start().unwrap().may_need_approval();
    assert!(!asks(hotel.config().with_allow(["*"])));
    assert!(asks(hotel.config().with_confirm(["book"])));
    assert!(asks(hotel.config().with_elevated(["*"])));
}

#[tokio::test(start_paused = true)]
async fn a_slip_in_a_stricter_list_does_not_leave_its_tool_to_the_wildcard() {
    let hotel = Scripted::new("hotel", Era::Modern, &["book_room", "refund", "weather"]);
    let config = hotel.config().with_allow(["*"]).with_confirm(["book"]);
    let config = config.with_elevated(["Refnud"]);
    let tools = tools(&hotel.builder(config.clone()).start().unwrap()).await;
    let permissions: Vec<_> = tools.iter().map(|tool| tool.permission()).collect();
    let expected = [Permission::Confirm, Permission::Elevated, Permission::Allow];
    assert_eq!(permissions, expected);
    let probed = hotel
        .builder(config)
        .probe()
        .await
        .unwrap()
        .remove(0)
        .tools
        .unwrap();
    assert!(
        probed
            .iter()
            .map(|tool| tool.permission)
            .eq(expected.map(Some))
    );
}
