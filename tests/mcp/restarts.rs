//! Servers that are slow to start, hang or die.

use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use tower_reply::{
    mcp::McpConfig,
    message::{Part, ToolCall},
    tools::ToolSource,
    turn::ToolLog,
};

use crate::{
    logs::Logs,
    scripted::{Act, ERAS, Era, Scripted, builder, event, text},
    support::*,
};

#[tokio::test(start_paused = true)]
async fn turns_wait_for_a_slow_server_only_in_the_first_five_seconds() {
    let slow = Scripted::new("slow", Era::Modern, &["fly"]);
    let hotel = Scripted::new("hotel", Era::Modern, &["book"]);
    slow.on("tools/list", Act::Hang);
    let all = |server| (server, Scripted::config(server).with_allow(["*"]));
    let start = Instant::now();
    let servers = builder(&[all(&slow), all(&hotel)]).start().unwrap();
    for _ in 0..2 {
        assert_eq!(answer(&servers, "hotel__book").await, "hotel ran book");
        assert_eq!(start.elapsed(), seconds(5));
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_turn_with_a_stored_call_waits_longer_for_its_server() {
    // The call's tool, whether the late server comes up, and how long the turn may take.
    let cases = [
        ("fly", true, 20..60),
        ("fly", false, 60..61),
        ("book", true, 0..1),
        ("own", true, 0..1),
        ("swim", false, 60..61),
    ];
    for (name, comes_up, expected) in cases {
        let late = Scripted::new("late", Era::Modern, &["fly"]);
        let hotel = Scripted::new("hotel", Era::Modern, &["book"]);
        late.go_down();
        let configs = [
            (&late, late.config().with_confirm(["*"])),
            (&hotel, hotel.config().with_allow(["book"])),
        ];
        let start = Instant::now();
        let servers = builder(&configs)
            .with_reserved_names(["own"])
            .start()
            .unwrap();
        tokio::spawn(async move {
            sleep(seconds(20)).await;
            late.script().is_down = !comes_up;
        });

        let context = context();
        let stored = vec![Part::ToolCall(ToolCall::new("1", name, "{}"))];
        let log = ToolLog::of(context.turn()).unwrap();
        log.add_round(context.turn(), stored).await.unwrap();
        let tools = servers.tools(&context).await;
        assert!(
            expected.contains(&start.elapsed().as_secs()),
            "{name} {:?}",
            start.elapsed()
        );
        assert_eq!(tools.len(), if name == "fly" && comes_up { 2 } else { 1 });
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_is_down_is_tried_with_backoff_and_delays_no_turn() {
    let hotel = Scripted::new("hotel", Era::Modern, &["book"]);
    hotel.go_down();
    let start = Instant::now();
    let servers = hotel.start().await;
    assert!(names(&servers).await.is_empty());
    assert_eq!(start.elapsed(), seconds(0));

    sleep(seconds(200)).await;
    let times: Vec<_> = hotel.script().seen.iter().map(|seen| seen.at).collect();
    for (index, pair) in times.windows(2).enumerate() {
        let plain = (0.25 * 2_f64.powi(index as i32)).min(30.0);
        let share = (pair[1] - pair[0]).as_secs_f64() / plain;
        assert!(
            (0.79..1.21).contains(&share),
            "wait {index} is {share} of {plain}"
        );
    }
    assert!(times.len() > 10);
    assert_eq!(servers.status()[0].restarts, times.len() as u64 - 1);

    hotel.script().is_down = false;
    until("it is up", || servers.status()[0].is_up).await;
    assert_eq!(names(&servers).await, ["book"]);
}

#[tokio::test(start_paused = true)]
async fn while_it_is_down_its_tools_stay_and_a_call_waits_briefly() {
    for era in ERAS {
        let hotel = Scripted::new("hotel", era, &["book"]);
        let servers = hotel.start().await;
        sleep(seconds(100)).await;
        hotel.go_down();
        until("that is noticed", || !servers.status()[0].is_up).await;
        let back = async {
            sleep(seconds(2)).await;
            hotel.script().is_down = false;
        };
        assert_eq!(
            tokio::join!(answer(&servers, "book"), back).0,
            "hotel ran book"
        );

        sleep(seconds(100)).await;
        hotel.go_down();
        until("that is noticed", || !servers.status()[0].is_up).await;
        let start = Instant::now();
        assert_not_run(call(&servers, "book").await);
        assert_eq!(start.elapsed(), seconds(10));
        assert_eq!(hotel.count("tools/call"), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_connection_means_that_the_call_did_not_run() {
    let hotel = Scripted::new("hotel", Era::Modern, &["book"]);
    let servers = hotel.start().await;
    sleep(seconds(5)).await;
    hotel.script().is_down = true;
    assert_not_run(call(&servers, "book").await);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_hangs_is_connected_to_anew() {
    let hotel = Scripted::new("hotel", Era::Legacy, &["book"]);
    let servers = hotel.start().await;
    hotel.on("book", Act::Hang);
    hotel.on("tools/list", Act::Hang);
    assert!(timeout(seconds(30), call(&servers, "book")).await.is_err());
    until("it is given up", || !servers.status()[0].is_up).await;
    hotel.script().acts.clear();
    assert_eq!(answer(&servers, "book").await, "hotel ran book");
    assert_eq!(hotel.count("initialize"), 2);
}

#[tokio::test(start_paused = true)]
async fn a_list_that_fails_costs_neither_the_connection_nor_the_tools() {
    for era in ERAS {
        for act in [
            Act::Failure(200, -32603),
            Act::Status(429),
            Act::Status(503),
        ] {
            let hotel = Scripted::new("hotel", era, &["book"]);
            let servers = hotel.start().await;
            sleep(seconds(5)).await;
            hotel.on("tools/list", act);
            hotel.announce(&["book", "rooms"]);
            sleep(seconds(120)).await;
            assert_eq!(answer(&servers, "book").await, "hotel ran book");
            assert!(hotel.count("tools/list") < 20);

            hotel.script().acts.clear();
            sleep(seconds(40)).await;
            assert_eq!(names(&servers).await, ["book", "rooms"]);
            assert_eq!(servers.status()[0].restarts, 0);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_session_is_replaced_if_it_is_unknown_or_lists_nothing_for_ten_minutes() {
    for (act, lasts) in [(Act::Failure(400, -32000), 0), (Act::Status(503), 590)] {
        let hotel = Scripted::new("hotel", Era::Legacy, &["book"]);
        let servers = hotel.start().await;
        sleep(seconds(5)).await;
        hotel.on("tools/list", act);
        hotel.announce(&["book"]);
        sleep(seconds(lasts)).await;
        assert!(servers.status()[0].is_up);
        until("it connects again", || hotel.count("initialize") > 1).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_running_call_outlives_the_replacement_of_its_connection() {
    let hotel = Scripted::new("hotel", Era::Legacy, &["book"]);
    hotel.on("book", Act::Stream(String::new()));
    let servers = hotel.start().await;
    let meanwhile = async {
        sleep(seconds(5)).await;
        hotel.on("tools/list", Act::Status(404));
        hotel.announce(&["book"]);
        until("it connects again", || hotel.count("initialize") > 2).await;
        let id = &hotel.messages("tools/call")[0]["id"];
        let result = json!({ "jsonrpc": "2.0", "id": id, "result": text("booked") });
        hotel.script().streams[0].send(Ok(event(result))).unwrap();
    };
    assert_eq!(
        tokio::join!(answer(&servers, "book"), meanwhile).0,
        "booked"
    );
}

#[tokio::test(start_paused = true)]
async fn a_handshake_that_is_given_up_leaves_no_request_open() {
    let hotel = Scripted::new("hotel", Era::Modern, &["book"]);
    hotel.on("server/discover", Act::Stream(String::new()));
    let config = hotel.config().with_start_timeout(seconds(2));
    assert!(
        hotel.builder(config).probe().await.unwrap()[0]
            .tools
            .is_err()
    );
    until("it hangs up", || hotel.script().streams[0].is_closed()).await;
}

#[tokio::test(start_paused = true)]
async fn shutting_down_or_dropping_ends_all_requests() {
    for is_dropped in [false, true] {
        let hotel = Scripted::new("hotel", Era::Legacy, &["book"]);
        hotel.on("DELETE", Act::Hang);
        let servers = hotel.start().await;
        if is_dropped {
            drop(servers);
        } else {
            timeout(seconds(4), servers.shutdown()).await.unwrap();
            assert!(!servers.status()[0].is_up);
            assert_not_run(call(&servers, "book").await);
        }
        until("the session is ended", || hotel.count("DELETE") == 1).await;
        let requests = hotel.script().seen.len();
        sleep(seconds(600)).await;
        assert_eq!(hotel.script().seen.len(), requests);
    }
}

#[tokio::test(start_paused = true)]
async fn no_log_has_the_key_and_ours_have_no_arguments() {
    let logs = Logs::capture();
    let hotel = Scripted::new("hotel", Era::Legacy, &["book"]);
    let config = McpConfig::url("http://hotel.test/s/PATHSECRET/mcp?key=QUERYSECRET");
    let config = config.with_header("authorization", "Bearer HEADSECRET");
    let servers = hotel.builder(config.with_allow(["*"])).start().unwrap();
    hotel.on("book", Act::Reset);
    assert_unknown(call_with(&servers, "book", json!({ "guest": "Marigold" })).await);
    assert!(!logs.text().contains("SECRET"));

    hotel.on(
        "tools/list",
        Act::Error("bad PATHSECRET;QUERYSECRET;HEADSECRET"),
    );
    sleep(seconds(400)).await;
    let logs = logs.text();
    let ours = logs
        .lines()
        .filter(|line| !line.contains(" rmcp::"))
        .collect::<String>();
    assert!(
        ours.contains("bad [redacted];[redacted];[redacted]"),
        "{ours}"
    );
    assert!(
        !ours.contains("SECRET") && !ours.contains("Marigold"),
        "{ours}"
    );
}
