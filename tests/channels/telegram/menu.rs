//! The command menus, against a stand-in that keeps a list for each scope as Telegram does.

use std::{
    collections::BTreeMap,
    future::pending,
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::{Value, json};
use tokio::{net::TcpListener, time::timeout};
use tower_reply::{
    channel::Menus,
    gateway::{Gateway, Loader},
};

use super::{TOKEN, ok, refusal, success, telegram};
use crate::support::{FakeHttp, Reply, spec};

const HELP: (&str, &str) = ("help", "List the commands");
const NEW: (&str, &str) = ("new", "Start over");
const BOOK: (&str, &str) = ("book", "Book a room");
const NEVER_WROTE: u64 = 404;

/// The lists, by their scope's type or chat.
#[derive(Clone, Default)]
struct Lists(Arc<Mutex<BTreeMap<String, Value>>>);

impl Lists {
    fn http(&self) -> FakeHttp {
        let lists = self.0.clone();
        FakeHttp::new(move |request| {
            let (body, mut lists) = (request.json(), lists.lock().unwrap());
            let scope = match &body["scope"]["chat_id"] {
                Value::Null => body["scope"]["type"].as_str().unwrap_or("default").into(),
                chat if chat == NEVER_WROTE => {
                    return refusal(400, "Bad Request: chat not found", json!({}));
                }
                chat => chat.to_string(),
            };
            match request.uri.path().rsplit('/').next().unwrap() {
                "getMyCommands" => return ok(lists.get(&scope).cloned().unwrap_or(json!([]))),
                "setMyCommands" => lists.insert(scope, body["commands"].clone()),
                "deleteMyCommands" => lists.remove(&scope),
                _ => return success(request),
            };
            ok(json!(true))
        })
    }

    fn set(&self, scope: &str, entries: &[(&str, &str)]) {
        let entry = |(name, help): &(_, _)| json!({ "command": name, "description": help });
        let list = entries.iter().map(entry).collect();
        self.0.lock().unwrap().insert(scope.into(), list);
    }

    fn list(&self, scope: &str) -> Option<Value> {
        self.0.lock().unwrap().get(scope).cloned()
    }

    /// The names in the first of these scopes that has a list.
    fn shown(&self, scopes: &[&str]) -> String {
        let list = scopes.iter().find_map(|scope| self.list(scope)).unwrap();
        let names = list.as_array().unwrap().iter();
        let names: Vec<_> = names.map(|it| it["command"].as_str().unwrap()).collect();
        names.join(" ")
    }

    fn direct(&self, user: &str) -> String {
        self.shown(&[user, "all_private_chats", "default"])
    }

    fn group(&self) -> String {
        self.shown(&["all_group_chats", "default"])
    }
}

fn menus() -> Menus {
    Menus::new([HELP, NEW])
        .with_groups([HELP])
        .with_user(NEVER_WROTE, [HELP])
        .with_user(500, [HELP, NEW, ("model", "Choose one")])
}

async fn start(lists: &Lists, menus: &Menus) -> FakeHttp {
    let http = lists.http();
    telegram(&http).set_menus(menus).await.unwrap();
    http
}

#[tokio::test(start_paused = true)]
async fn the_operators_entries_show_in_every_scope_until_the_operator_removes_them() {
    let lists = Lists::default();
    lists.set("default", &[BOOK, ("help", "Call the desk")]);
    let made = lists.list("default").unwrap();
    start(&lists, &menus()).await;
    let again = start(&lists, &menus()).await;

    assert!(again.requests().iter().all(|it| it.is("/getMyCommands")));
    let kept = lists.list("default").unwrap();
    assert_eq!([&kept[0], &kept[1]], [&made[0], &made[1]]);
    let shown = || [lists.direct("7"), lists.group(), lists.direct("500")];
    assert_eq!(
        shown(),
        ["book help new", "book help", "book help new model"]
    );

    lists.set("default", &[("rooms", "See the rooms")]);
    start(&lists, &menus()).await;
    assert_eq!(
        shown(),
        ["rooms help new", "rooms help", "rooms help new model"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_list_that_the_operator_made_for_one_scope_stays_in_that_scope() {
    let lists = Lists::default();
    lists.set("default", &[BOOK]);
    lists.set("all_private_chats", &[("bill", "See my bill")]);
    lists.set("all_chat_administrators", &[("ban", "Ban a user")]);
    for _ in 0..2 {
        start(&lists, &menus()).await;
        assert_eq!(lists.direct("7"), "bill help new");
        assert_eq!(lists.direct("500"), "bill help new model");
        assert_eq!(lists.group(), "book help");
        assert_eq!(lists.shown(&["all_chat_administrators"]), "ban help");
    }
}

#[tokio::test(start_paused = true)]
async fn our_earlier_entries_go_unless_the_operator_has_edited_them() {
    let lists = Lists::default();
    let unmarked = ("reasoning", "Show the model's reasoning");
    lists.set("default", &[HELP, unmarked, BOOK]);
    start(&lists, &menus()).await;
    assert_eq!(lists.direct("7"), "book help new");

    let edited = lists.list("default").unwrap().to_string();
    let edited = serde_json::from_str(&edited.replace("Start over", "Begin again")).unwrap();
    lists.0.lock().unwrap().insert("default".into(), edited);
    start(&lists, &Menus::new([("stop", "")])).await;
    assert_eq!(lists.direct("7"), "book new stop");
    assert_eq!(lists.list("all_group_chats"), None);
}

#[tokio::test(start_paused = true)]
async fn a_full_menu_keeps_the_operators_entries_and_an_unread_one_is_not_written() {
    let (lists, long) = (Lists::default(), "é".repeat(256));
    let names: Vec<_> = (0..99).map(|number| format!("own{number}")).collect();
    let own: Vec<_> = names.iter().map(|name| (&**name, &*long)).collect();
    lists.set("default", &own);
    start(&lists, &menus()).await;
    assert_eq!(lists.direct("500"), names.join(" ") + " help");
    let copy = lists.list("500").unwrap();
    assert_eq!(
        copy[0]["description"].as_str().unwrap().chars().count(),
        256
    );

    let down = FakeHttp::new(|_| Reply::bytes(502, ""));
    telegram(&down).set_menus(&menus()).await.unwrap_err();
    assert!(down.requests_to("/setMyCommands").is_empty());
}

/// Runs a gateway with these keys in its channel's table.
async fn serve(http: FakeHttp, keys: &str, seconds: u64) {
    let config = format!(
        "store.url = 'memory'\nllm.model = 'local/m'
        providers.local = {{ api = 'openai', base_url = 'http://127.0.0.1:1' }}
        [channels.telegram]\nbot_token = '{TOKEN}'\nbase_url = 'http://127.0.0.1:1'\n{keys}"
    );
    let config = Loader::new().with_environment(|_| None).parse_toml(&config);
    let gateway = Gateway::builder(config.unwrap())
        .with_http(http)
        .build()
        .unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let serving = gateway.serve(listener, pending());
    let time = Duration::from_secs(seconds);
    timeout(time, serving).await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn guests_members_and_owners_are_each_offered_what_they_may_use() {
    const MEMBERS: &str = "book new stop status compact whoami help start think verbose reasoning";
    let lists = Lists::default();
    lists.set("default", &[BOOK]);
    serve(lists.http(), "allow_from = ['*', 2, 1]\nowners = [1]", 10).await;
    let (direct, group) = (lists.direct("7"), lists.group());
    assert!(
        direct.starts_with("book new ") && group.starts_with("book ") && group.contains("help")
    );
    for closed in ["verbose", "reasoning", "model", "elevated"] {
        assert!(!direct.contains(closed) && !group.contains(closed));
    }
    assert!(!group.contains("new") && !group.contains("think"));
    assert_eq!(lists.direct("2"), MEMBERS);
    assert_eq!(lists.direct("1"), format!("{MEMBERS} elevated model"));

    serve(lists.http(), "allow_from = [2]", 10).await;
    assert_eq!(lists.group(), MEMBERS);
}

#[tokio::test(start_paused = true)]
async fn a_menu_that_could_not_be_set_at_start_up_is_set_later() {
    let mut failures = 0..1;
    let http = FakeHttp::new(move |request| {
        match request.is("/getMyCommands") && failures.next().is_some() {
            true => Reply::bytes(502, ""),
            false => success(request),
        }
    });
    serve(http.clone(), "webhook_secret = 's'", 70).await;
    assert!(!http.requests_to("/setMyCommands").is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_live_bots_menu_is_left_alone_while_its_webhook_is_not_known() {
    let down = FakeHttp::new(|request| match request.is("/getWebhookInfo") {
        true => Reply::bytes(502, ""),
        false => success(request),
    });
    serve(down.clone(), "", 70).await;
    assert!(down.requests_to("/setMyCommands").is_empty());
}

#[tokio::test(start_paused = true)]
#[ignore = "reads Telegram's spec; set TOWER_REPLY_SPECS"]
async fn every_menu_request_fits_the_spec() {
    let (spec, lists) = (spec::telegram(), Lists::default());
    let mut requests = start(&lists, &menus()).await.requests();
    requests.extend(start(&lists, &Menus::new([HELP])).await.requests());
    assert!(requests.iter().any(|it| it.is("/deleteMyCommands")));
    for request in requests {
        let method = request.uri.path().rsplit('/').next().unwrap();
        spec::assert_fits(&spec, &spec["definitions"][method], &request.json());
    }
}
