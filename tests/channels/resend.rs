//! Late reports, as a channel of one's own would pass them on.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{
    Address, InboxLayer, Outbound, Receipt,
    channel::resend::{Resend, ResendLayer},
    inbox::{DeadLetter, InboxStore, MemoryInbox},
    message::{Action, Attachment, MediaKind, MediaSource, SendError, SendErrorKind, Text},
    store::{MemoryRecords, RecordStore},
};

const LATENCY: Duration = Duration::from_secs(1);

/// A store, and a platform that numbers its messages from 1.
#[derive(Clone, Default)]
struct World {
    records: MemoryRecords,
    inbox: MemoryInbox,
    posts: Arc<Mutex<Vec<(Instant, Outbound)>>>,
}

impl World {
    fn process(&self) -> Resend {
        self.process_with(self.inbox_layer())
    }

    fn inbox_layer(&self) -> InboxLayer {
        InboxLayer::new(self.inbox.clone(), "pager").with_poll_interval(Duration::from_secs(1))
    }

    fn process_with(&self, inbox: InboxLayer) -> Resend {
        let posts = self.posts.clone();
        let sink = service_fn(move |piece: Outbound| {
            let mut posts = posts.lock().unwrap();
            posts.push((Instant::now(), piece));
            let id = posts.len().to_string();
            async {
                sleep(LATENCY).await;
                Ok(Receipt::new(id))
            }
        });
        let resend = ResendLayer::new(self.records.clone(), inbox).layer(sink);
        resend.resume();
        resend
    }

    /// What the platform has got, once nothing more will come.
    async fn posted(&self) -> Vec<Outbound> {
        sleep(Duration::from_secs(300)).await;
        let posts = self.posts.lock().unwrap();
        posts.iter().map(|(_, piece)| piece.clone()).collect()
    }

    async fn texts(&self) -> Vec<String> {
        let posted = self.posted().await;
        posted.iter().map(|it| it.text().unwrap().into()).collect()
    }

    async fn dead_letters(&self) -> Vec<DeadLetter> {
        self.inbox.dead_letters(0, 100).await.unwrap()
    }

    async fn keeps(&self, text: &str) -> bool {
        let records = self.records.list("resend/pager", "", None, 100).await;
        let mut values = records.unwrap().into_iter().map(|(_, value)| value);
        values.any(|value| String::from_utf8_lossy(&value).contains(text))
    }
}

fn chat() -> Address {
    Address::new("pager", "7")
        .with_account("a")
        .with_thread("t")
}

async fn say(resend: &Resend, text: &str) {
    let piece = Outbound::new(chat(), Action::Text(Text::new(text)));
    resend.clone().oneshot(piece).await.unwrap();
}

fn passing() -> SendError {
    SendError::new(SendErrorKind::Connect, "out of range")
}

fn permanent() -> SendError {
    SendError::new(SendErrorKind::Rejected, "filtered")
}

#[tokio::test(start_paused = true)]
async fn three_resends_wait_ever_longer_and_a_replay_starts_anew() {
    let world = World::default();
    let resend = world.process();
    say(&resend, "hello").await;
    for (id, wait) in [(1, 5), (2, 20), (3, 80)] {
        let reported = Instant::now();
        resend.failed(&id.to_string(), &passing()).await.unwrap();
        assert_eq!(world.texts().await.len(), id + 1);
        let waited = (world.posts.lock().unwrap()[id].0 - reported).as_secs();
        assert!((wait..wait + 3).contains(&waited), "{waited}");
    }
    resend.failed("4", &passing()).await.unwrap();
    assert_eq!(world.texts().await, ["hello"; 4]);
    let [letter] = world.dead_letters().await.try_into().unwrap();
    assert_eq!(letter.reason, "out of range (sent 4 times)");

    assert!(world.inbox.replay(letter.id).await.unwrap());
    assert_eq!(world.texts().await.len(), 5);
    resend.failed("5", &passing()).await.unwrap();
    assert_eq!(world.texts().await, ["hello"; 6]);
    assert!(world.dead_letters().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_permanent_failure_is_one_dead_letter_however_often_it_is_reported() {
    let world = World::default();
    let (one, other) = (world.process(), world.process());
    say(&one, "hello").await;
    let error = permanent();
    tokio::try_join!(one.failed("1", &error), other.failed("1", &error)).unwrap();
    assert_eq!(world.texts().await, ["hello"]);
    other.failed("1", &error).await.unwrap();
    assert_eq!(world.texts().await, ["hello"]);

    let [letter] = world.dead_letters().await.try_into().unwrap();
    let message = letter.to_inbound().unwrap();
    assert_eq!((message.address(), message.text()), (&chat(), "hello"));
    assert_eq!(letter.reason, "filtered");
    assert!(!world.keeps("hello").await);
}

#[tokio::test(start_paused = true)]
async fn reports_that_overtake_their_responses_count_all_the_same() {
    let world = World::default();
    let (sender, receiver) = (world.process(), world.process());
    for id in ["1", "2", "3", "4", "5"] {
        receiver.failed(id, &passing()).await.unwrap();
    }
    say(&sender, "hello").await;
    assert_eq!(world.texts().await, ["hello"; 4]);
    assert_eq!(world.dead_letters().await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_text_is_kept_only_until_it_is_delivered_or_a_week_old() {
    let world = World::default();
    let resend = ResendLayer::new(world.records.clone(), world.inbox_layer()).layer(service_fn(
        |piece: Outbound| async move { Ok(Receipt::new(piece.text().unwrap())) },
    ));
    resend.delivered("early").await.unwrap();
    for text in ["early", "late", "never"] {
        say(&resend, text).await;
    }
    assert!(!world.keeps("early").await && world.keeps("late").await);
    resend.delivered("late").await.unwrap();
    assert!(!world.keeps("late").await && world.keeps("never").await);
    tokio::time::advance(Duration::from_secs(7 * 86_400)).await;
    assert!(!world.keeps("never").await);
}

#[tokio::test(start_paused = true)]
async fn a_message_that_is_reported_both_ways_is_not_sent_again() {
    let world = World::default();
    let resend = world.process();
    say(&resend, "one").await;
    say(&resend, "two").await;
    resend.delivered("1").await.unwrap();
    resend.failed("1", &passing()).await.unwrap();
    resend.failed("2", &passing()).await.unwrap();
    resend.delivered("2").await.unwrap();
    assert_eq!(world.texts().await, ["one", "two"]);
}

#[tokio::test(start_paused = true)]
async fn after_a_restart_each_piece_is_sent_again_once_in_order_and_unchanged() {
    let world = World::default();
    let inbox = world.inbox_layer();
    let first = world.process_with(inbox.clone());
    let photo = Attachment::new(MediaKind::Image, MediaSource::Bytes("pixels".into()));
    let pieces = [
        Outbound::new(chat(), Action::Text(Text::markup("<b>a</b>", "a"))).with_reply_to("9"),
        Outbound::new(chat(), Action::Attachment(photo)),
        Outbound::new(chat(), Action::Text(Text::new("/stop"))),
    ];
    for piece in &pieces {
        first.clone().oneshot(piece.clone()).await.unwrap();
    }
    for id in ["1", "2", "3"] {
        first.failed(id, &passing()).await.unwrap();
    }
    inbox.handle().abort();
    assert_eq!(world.posted().await.len(), 3);

    let _second = world.process();
    let posted = world.posted().await;
    assert_eq!(posted.len(), 6);
    for (again, piece) in posted[3..].iter().zip(&pieces) {
        assert_eq!(
            (again.address(), again.action(), again.reply_to()),
            (piece.address(), piece.action(), piece.reply_to())
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_report_that_cannot_be_stored_is_refused_and_counts_when_it_comes_again() {
    let world = World::default();
    let full = world.process_with(world.inbox_layer().with_capacity(0));
    say(&full, "hello").await;
    assert!(full.failed("1", &passing()).await.is_err());
    let other = world.process();
    other.failed("1", &passing()).await.unwrap();
    assert_eq!(world.texts().await, ["hello"; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_store_that_fails_does_not_fail_a_send_that_was_accepted() {
    let world = World {
        records: MemoryRecords::new(0, 0),
        ..World::default()
    };
    say(&world.process(), "hello").await;
    assert_eq!(world.texts().await, ["hello"]);
}

#[tokio::test(start_paused = true)]
async fn a_dead_letters_reason_does_not_quote_the_reply() {
    let (world, text) = (World::default(), "Your card 4111111111111111 was charged");
    let resend = world.process();
    say(&resend, text).await;
    let quoting = SendError::new(SendErrorKind::Rejected, format!("filtered: {text}"));
    resend.failed("1", &quoting).await.unwrap();
    world.posted().await;
    let [letter] = world.dead_letters().await.try_into().unwrap();
    assert!(letter.reason.starts_with("filtered") && !letter.reason.contains("4111"));
}

#[tokio::test(start_paused = true)]
async fn a_piece_that_is_due_behind_one_that_must_wait_is_sent_again_once() {
    let slow = passing().with_retry_after(Duration::from_secs(60));
    for (first, expected) in [
        (slow, &["a", "b", "a", "b"][..]),
        (permanent(), &["a", "b", "b"]),
    ] {
        let world = World::default();
        let (resend, inbox) = {
            let inbox = world.inbox_layer();
            (world.process_with(inbox.clone()), inbox.handle())
        };
        say(&resend, "a").await;
        say(&resend, "b").await;
        resend.failed("1", &first).await.unwrap();
        resend.failed("2", &passing()).await.unwrap();
        inbox.abort();
        inbox.drain().await;
        sleep(Duration::from_secs(30)).await;
        let _restarted = world.process();
        assert_eq!(world.texts().await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_resend_waits_out_a_proxy_and_a_revoked_token() {
    for kind in [SendErrorKind::Intercepted, SendErrorKind::BadCredentials] {
        let (world, started) = (World::default(), Instant::now());
        let posts = world.posts.clone();
        let sink = service_fn(move |piece: Outbound| {
            let mut posts = posts.lock().unwrap();
            let result = match (1..120).contains(&started.elapsed().as_secs()) {
                true => Err(SendError::new(kind, "not now")),
                false => {
                    posts.push((Instant::now(), piece));
                    Ok(Receipt::new(posts.len().to_string()))
                }
            };
            async { result }
        });
        let resend = ResendLayer::new(world.records.clone(), world.inbox_layer()).layer(sink);
        let piece = Outbound::new(Address::new("pager", "7"), Action::Text(Text::new("hi")));
        resend.clone().oneshot(piece).await.unwrap();
        let report = SendError::new(SendErrorKind::Server, "out of range");
        resend.failed("1", &report).await.unwrap();
        assert_eq!(world.texts().await, ["hi", "hi"]);
        assert!(world.dead_letters().await.is_empty());
    }
}
