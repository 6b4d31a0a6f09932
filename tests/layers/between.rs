//! Foreign layers between Command and Session.

use std::{
    sync::{Arc, Mutex},
    task::{Context, Poll},
};

use futures::future::{self, BoxFuture};
use tokio::time::sleep;
use tower::{Layer, Service, ServiceBuilder, ServiceExt, layer::layer_fn, service_fn};
use tower_reply::{
    CommandLayer, DefaultStack, DeliverLayer, DirectiveLayer, Error, Inbound, InboxLayer, Reply,
    inbox::MemoryInbox,
    markup::Format,
    message::{BoxAnswer, BoxBot, InboundKind, Think},
    stack::Stage,
    testing::{RecordingSink, ScriptedModel},
    turn::{SessionAction, SessionControl, SessionLink, SessionReport, SessionRequest},
};

use crate::support::*;

const REFUSAL: &str = "Quota reached";
const RESET: &str = "Started a new conversation.";

/// Lets `limit` calls through, and refuses the rest with a reply or an error.
#[derive(Clone)]
struct Quota<S> {
    inner: S,
    limit: usize,
    fails: bool,
    seen: Arc<Mutex<Vec<String>>>,
}

fn quota(limit: usize) -> Quota<()> {
    Quota {
        inner: (),
        limit,
        fails: false,
        seen: Arc::default(),
    }
}

impl<S> Layer<S> for Quota<()> {
    type Service = Quota<S>;

    fn layer(&self, inner: S) -> Quota<S> {
        Quota {
            inner,
            limit: self.limit,
            fails: self.fails,
            seen: self.seen.clone(),
        }
    }
}

impl<S> Service<Inbound> for Quota<S>
where
    S: Service<Inbound, Response = Reply, Error = Error, Future: Send + 'static>,
{
    type Response = Reply;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Reply, Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, message: Inbound) -> Self::Future {
        let mut seen = self.seen.lock().unwrap();
        seen.push(message.text().to_owned());
        match (seen.len() <= self.limit, self.fails) {
            (true, _) => Box::pin(self.inner.call(message)),
            (false, true) => Box::pin(future::err(Error::new(REFUSAL))),
            (false, false) => Box::pin(future::ok(Reply::text(REFUSAL))),
        }
    }
}

struct Bot {
    service: BoxBot,
    model: ScriptedModel,
    sink: RecordingSink,
}

#[derive(Clone, Copy, Debug)]
enum Assembly {
    Stage,
    SessionSlot,
    ByHand,
}

impl Bot {
    fn new<L>(assembly: Assembly, has_inbox: bool, between: L) -> Self
    where
        L: Layer<BoxAnswer> + Send + 'static,
        L::Service: Service<Inbound, Response = Reply, Error = Error, Future: Send + 'static>
            + Clone
            + Send
            + Sync
            + 'static,
    {
        let (model, sink) = (ScriptedModel::always("ok"), RecordingSink::new());
        let stack = DefaultStack::new(model.clone(), sink.clone(), Format::plain());
        let below =
            move |between: &L, model| between.layer(BoxAnswer::new(bare_sessions().layer(model)));
        let mut service = match assembly {
            Assembly::Stage => stack
                .with_session(bare_sessions())
                .with_layer(Stage::ANSWER, between)
                .build(),
            Assembly::SessionSlot => {
                let sessions = ServiceBuilder::new()
                    .layer(between)
                    .layer_fn(BoxAnswer::new);
                stack.with_session(sessions.layer(bare_sessions())).build()
            }
            Assembly::ByHand => BoxBot::new(
                ServiceBuilder::new()
                    .layer(DirectiveLayer::default())
                    .layer(DeliverLayer::new(
                        by_paragraph(Format::plain()).layer(sink.clone()),
                    ))
                    .layer(CommandLayer::default())
                    .service(below(&between, model.clone())),
            ),
        };
        if has_inbox {
            service = BoxBot::new(InboxLayer::new(MemoryInbox::default(), "bot").layer(service));
        }
        Self {
            service,
            model,
            sink,
        }
    }

    /// One bot for each way to put `between` in a stack, with and without an inbox.
    fn all(between: impl Fn() -> Quota<()>) -> impl Iterator<Item = (Self, Quota<()>)> {
        let assemblies = [Assembly::Stage, Assembly::SessionSlot, Assembly::ByHand];
        let cases = assemblies
            .into_iter()
            .flat_map(|it| [(it, false), (it, true)]);
        cases.map(move |(assembly, has_inbox)| {
            println!("{assembly:?}, inbox: {has_inbox}");
            let quota = between();
            (Self::new(assembly, has_inbox, quota.clone()), quota)
        })
    }

    async fn send(&self, message: Inbound) -> String {
        let before = self.sink.texts().len();
        self.service.clone().oneshot(message).await.unwrap();
        sleep(ms(30_000)).await;
        self.sink.texts()[before..].join("|")
    }

    async fn ask(&self, text: &str) -> String {
        self.send(direct(text)).await
    }
}

#[tokio::test(start_paused = true)]
async fn commands_neither_reach_nor_use_up_a_quota() {
    for (bot, quota) in Bot::all(|| quota(2)) {
        assert_eq!(bot.ask("one").await, "ok");
        assert_eq!(bot.ask("/think high").await, "Thinking is now high.");
        assert_eq!(bot.ask("two").await, "ok");
        assert_eq!(bot.model.prompts()[1].think(), Some(Think::High));
        assert_eq!(bot.ask("three").await, REFUSAL);
        assert!(bot.ask("/status").await.contains("Think: high"));
        assert_eq!(
            bot.ask("/compact").await,
            "Compacted the conversation into a summary (exchanges: 2)."
        );
        assert_eq!(bot.ask("/new").await, RESET);
        assert!(!bot.ask("/status").await.contains("Think: high"));
        assert_eq!(*quota.seen.lock().unwrap(), ["one", "two", "three"]);
    }
}

#[tokio::test(start_paused = true)]
async fn commands_work_though_the_quota_has_never_let_a_message_through() {
    for fails in [false, true] {
        for (bot, _) in Bot::all(|| Quota { fails, ..quota(0) }) {
            assert_eq!(bot.ask("/think low").await, "Thinking is now low.");
            assert!(bot.ask("/status").await.contains("Think: low"));
            assert_eq!(bot.ask("/compact").await, "There is nothing to compact.");
            assert_eq!(bot.ask("/new").await, RESET);
            assert_eq!(bot.model.calls(), 0);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_question_after_new_is_still_subject_to_the_quota() {
    for (bot, _) in Bot::all(|| quota(1)) {
        bot.ask("one").await;
        assert_eq!(bot.ask("/new two").await, format!("{RESET}|{REFUSAL}"));
        assert_eq!(bot.ask("/compact").await, "There is nothing to compact.");
        assert_eq!(bot.model.calls(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_quota_swallows_no_notice() {
    for (bot, _) in Bot::all(|| quota(2)) {
        let in_old_chat = |id: &str| {
            Inbound::new(tower_reply::Address::new("test", "old"), "ann", id).with_id(id)
        };
        bot.send(in_old_chat("kept")).await;
        bot.send(in_old_chat("secret")).await;
        for kind in [
            InboundKind::MovedFrom("old".into()),
            InboundKind::Unsent("secret".into()),
        ] {
            assert_eq!(bot.send(direct("").with_kind(kind)).await, "");
        }
        bot.ask("/compact").await;
        assert_eq!(last_prompt(&bot.model), ["User: kept\n\nAssistant: ok"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_layer_that_hides_readiness_is_skipped_once_a_message_has_passed_it() {
    let quota = quota(1);
    let closure = layer_fn(move |inner: BoxAnswer| {
        let inner = quota.layer(inner);
        service_fn(move |message: Inbound| inner.clone().oneshot(message))
    });
    let bot = Bot::new(Assembly::ByHand, false, closure);
    for (text, answer) in [("one", "ok"), ("two", REFUSAL), ("/new", RESET)] {
        assert_eq!(bot.ask(text).await, answer);
    }
}

#[tokio::test(start_paused = true)]
async fn commands_follow_a_layer_that_names_the_session() {
    for assembly in [Assembly::SessionSlot, Assembly::ByHand] {
        let rename = tower::util::MapRequestLayer::new(|it: Inbound| it.with_session("named"));
        let bot = Bot::new(assembly, false, rename);
        for text in ["/think high", "old"] {
            bot.ask(text).await;
        }
        assert_eq!(bot.model.prompts()[0].think(), Some(Think::High));
        for text in ["/new", "fresh"] {
            bot.ask(text).await;
        }
        assert_eq!(last_prompt(&bot.model), ["fresh"]);
    }
}

#[tokio::test(start_paused = true)]
async fn commands_follow_a_layer_that_chooses_between_two_sessions() {
    let model = ScriptedModel::always("ok");
    let sessions = [(); 2].map(|()| bare_sessions().layer(model.clone()));
    let router = service_fn(move |message: Inbound| {
        let is_ann = message.sender().id() == "ann";
        sessions[usize::from(is_ann)].clone().oneshot(message)
    });
    let answer = CommandLayer::default().layer(router);
    let ask = async |sender: &str, text: &str| {
        let reply = answer.clone().oneshot(Inbound::new(chat(), sender, text));
        reply.await.unwrap().into_text().await.unwrap();
        last_prompt(&model)
    };
    for (sender, text) in [("bob", "b1"), ("ann", "a1"), ("ann", "/new")] {
        ask(sender, text).await;
    }
    assert_eq!(ask("ann", "a2").await, ["a2"]);
    assert_eq!(ask("bob", "b2").await, ["b1", "ok", "b2"]);
}

#[tokio::test(start_paused = true)]
async fn two_bots_from_one_command_layer_keep_their_own_sessions() {
    let (commands, model) = (CommandLayer::default(), ScriptedModel::always("ok"));
    let bots = [(); 2].map(|()| commands.layer(bare_sessions().layer(model.clone())));
    for (bot, text) in [(0, "a"), (1, "b"), (1, "/new"), (0, "c")] {
        let reply = bots[bot].clone().oneshot(direct(text)).await.unwrap();
        reply.into_text().await.unwrap();
    }
    assert_eq!(last_prompt(&model), ["a", "ok", "c"]);
}

#[tokio::test(start_paused = true)]
async fn in_the_default_stack_not_even_the_first_command_reaches_the_quota() {
    let quota = quota(0);
    let bot = Bot::new(Assembly::Stage, false, quota.clone());
    assert_eq!(bot.ask("/new").await, RESET);
    assert!(quota.seen.lock().unwrap().is_empty());
}

/// A user's own sessions, which only note what they are asked.
#[derive(Default)]
struct OwnSessions(Mutex<Vec<SessionAction>>);

impl SessionControl for OwnSessions {
    fn execute(&self, request: SessionRequest) -> BoxFuture<'static, Result<SessionReport, Error>> {
        self.0.lock().unwrap().push(request.action);
        let mut report = SessionReport::default();
        report.compacted = 7;
        Box::pin(future::ok(report))
    }
}

#[tokio::test(start_paused = true)]
async fn the_built_in_commands_work_with_a_users_own_session() {
    for is_given in [true, false] {
        let own = Arc::new(OwnSessions::default());
        let control: Arc<dyn SessionControl> = own.clone();
        let mut commands = CommandLayer::default();
        if is_given {
            commands = commands.with_session(control.clone());
        }
        let session = service_fn(move |mut message: Inbound| {
            let request = SessionLink::receive(&control, &mut message);
            async move {
                if let Some(request) = request
                    && !request.await?
                {
                    return Ok::<_, Error>(Reply::empty());
                }
                Ok(Reply::text(format!("heard {}", message.text())))
            }
        });
        let sink = RecordingSink::new();
        let deliver = DeliverLayer::new(by_paragraph(Format::plain()).layer(sink.clone()));
        let bot = BoxBot::new(deliver.layer(commands.layer(session)));
        for text in ["/compact", "/new hi"] {
            say(&bot, text).await;
        }
        assert_eq!(
            sink.texts(),
            [
                "Compacted the conversation into a summary (exchanges: 7).",
                RESET,
                "heard hi"
            ]
        );
        let reset = SessionAction::Reset(Default::default());
        assert_eq!(*own.0.lock().unwrap(), [SessionAction::Compact, reset]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_default_stack_keeps_the_session_that_command_was_given() {
    struct Given(Mutex<usize>);

    impl SessionControl for Given {
        fn execute(&self, _: SessionRequest) -> BoxFuture<'static, Result<SessionReport, Error>> {
            *self.0.lock().unwrap() += 1;
            Box::pin(future::err(Error::new("no report")))
        }
    }

    let given = Arc::new(Given(Mutex::new(0)));
    let (model, sink) = (ScriptedModel::always("Hi"), RecordingSink::new());
    let bot = DefaultStack::new(model, sink, Format::plain())
        .with_command_layer(CommandLayer::default().with_session(given.clone()))
        .build();
    let _ = bot.oneshot(direct("/new")).await;
    assert_eq!(*given.0.lock().unwrap(), 1);
}
