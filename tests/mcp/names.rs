//! The names that the model sees.

use tokio::time::sleep;
use tower_reply::tools::Permission;

use crate::{
    scripted::{Era, Scripted, builder},
    support::*,
};

fn server(name: &'static str, tools: &[&str]) -> Scripted {
    Scripted::new(name, Era::Modern, tools)
}

#[tokio::test(start_paused = true)]
async fn a_name_that_providers_refuse_gets_a_valid_one() {
    let long = "x".repeat(100);
    let (first, second) = (format!("{long}1"), format!("{long}2"));
    let given = ["a.b", "a/b", "a_b", first.as_str(), second.as_str(), "部屋"];
    let servers = server("hotel", &given).start().await;
    let names = names(&servers).await;
    assert_eq!(names[0], "hotel__a_b_2e7336dc");
    assert_eq!(names[2], "a_b");
    for (name, given) in names.iter().zip(given) {
        let is_valid = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        assert!(name.len() <= 64 && name.bytes().all(is_valid), "{name}");
        assert_eq!(answer(&servers, name).await, format!("hotel ran {given}"));
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_names_that_clash_get_a_prefix() {
    for lists in [
        [vec!["find", "book"], vec!["*", "find"]],
        [vec!["find", "book"], vec!["find", "fly", "react"]],
    ] {
        let (a, b) = (
            server("a", &["book", "find"]),
            server("b", &["find", "fly", "react"]),
        );
        let [for_a, for_b] = lists;
        let builder = builder(&[
            (&a, a.config().with_allow(for_a)),
            (&b, b.config().with_allow(for_b)),
        ]);
        let servers = builder.with_reserved_names(["react"]).start().unwrap();
        assert_eq!(
            names(&servers).await,
            ["book", "a__find", "b__find", "fly", "b__react"]
        );
        assert_eq!(answer(&servers, "b__find").await, "b ran find");
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_is_added_later_takes_no_name_and_no_permission() {
    let (a, b) = (server("a", &["x"]), server("b", &["book", "c.d", "find"]));
    let for_b = b.config().with_allow(["book"]).with_confirm(["*"]);
    let servers = builder(&[(&a, a.config().with_elevated(["*"])), (&b, for_b)])
        .start()
        .unwrap();
    let before = names(&servers).await.split_off(1);
    sleep(seconds(5)).await;

    a.announce(&before.iter().map(String::as_str).collect::<Vec<_>>());
    sleep(seconds(5)).await;
    let tools = tools(&servers).await;
    assert_eq!(names(&servers).await[3..], before);
    for tool in &tools[..3] {
        assert!(tool.tool().name.starts_with("a__"));
        assert_eq!(tool.permission(), Permission::Elevated);
    }
    assert_eq!(answer(&servers, "b__find").await, "b ran find");

    b.announce(&[]);
    sleep(seconds(5)).await;
    assert!(
        names(&servers)
            .await
            .iter()
            .all(|name| name.starts_with("a__"))
    );
}

#[tokio::test(start_paused = true)]
async fn a_name_does_not_depend_on_which_servers_are_up() {
    let cases = [("book", ["a__book", "find"]), ("*", ["a__book", "a__find"])];
    for (listed, expected) in cases {
        for is_down in [false, true] {
            let (a, b) = (server("a", &["book", "find"]), server("b", &["book"]));
            b.script().is_down = is_down;
            let for_b = b.config().with_allow([listed]);
            let servers = builder(&[(&a, a.config().with_confirm(["*"])), (&b, for_b)]);
            assert_eq!(names(&servers.start().unwrap()).await[..2], expected);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_cannot_take_the_name_that_was_made_for_another() {
    let hotel = server("hotel", &["a.b", "a_b_2e7336dc"]);
    let builder = hotel.builder(hotel.config().with_allow(["*"]));
    let names = names(
        &builder
            .with_reserved_names(["a_b_2e7336dc"])
            .start()
            .unwrap(),
    )
    .await;
    assert_eq!(names[0], "hotel__a_b_2e7336dc");
    assert_ne!(names[0], names[1]);
}
