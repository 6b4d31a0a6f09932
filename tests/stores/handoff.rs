//! A handoff's records on each durable store, shared by two layers as by two replicas.

use std::sync::{Arc, Mutex};

use futures::future::{BoxFuture, join_all};
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{
    Address, Delivery, Error, HandoffLayer, Inbound, Outcome, Receipt,
    handoff::{Channels, HandoffRecords},
    message::{Quote, Receipts},
    store::{Erase, RecordStore, redis::RedisStore, sqlite::SqliteStore},
};

use crate::support::RedisServer;

/// Posts each message in 300 pieces, which is more than a page of relays.
#[derive(Clone, Default)]
struct Submitted(Arc<Mutex<Vec<(Address, String)>>>);

impl Channels for Submitted {
    fn post(&self, _: Delivery) -> BoxFuture<'_, Result<Receipts, Error>> {
        let receipts = (0..300).map(|id| Receipt::new(id.to_string()));
        Box::pin(async { Ok(Vec::from_iter(receipts).into()) })
    }

    fn submit(&self, _: &str, message: Inbound) -> BoxFuture<'_, Result<(), Error>> {
        let sent = (message.address().clone(), message.text().into());
        self.0.lock().unwrap().push(sent);
        Box::pin(async { Ok(()) })
    }
}

async fn replicas_share_a_pause_and_an_erase_leaves_nothing(store: impl RecordStore + Clone) {
    let (staff, submitted) = (Address::new("telegram", "-100"), Submitted::default());
    let replica = || HandoffLayer::new(staff.clone(), submitted.clone()).with_store(store.clone());
    let (one, other) = (replica(), replica());
    let below = service_fn(async |_: Inbound| Ok::<_, Error>(Outcome::Answered));
    let chat = Address::new("slack", "D1").with_account("UBOT");
    let thread = chat.clone().with_thread("7");

    let racing = join_all([&one, &other, &one, &other].map(|it| it.pause(&thread))).await;
    assert_eq!(racing.into_iter().flatten().filter(|it| *it).count(), 1);
    let asks = Inbound::new(thread.clone(), "ann", "Hello?");
    one.layer(below).oneshot(asks).await.unwrap();

    let quote = Quote::new(None, "").with_message_id("299");
    let answer = Inbound::new(staff.clone(), "olga", "Hello").with_owner(true);
    let answer = other.staff().layer(below).oneshot(answer.with_quote(quote));
    answer.await.unwrap();
    let last = submitted.0.lock().unwrap().pop();
    assert_eq!(last, Some((thread.clone(), "Hello".into())));

    let records = HandoffRecords::new(store.clone());
    records.erase(&chat).await.unwrap();
    assert!(!one.is_paused(&thread).await.unwrap());
    for space in ["handoff", "handoff-relays", "handoff-relay-index"] {
        assert_eq!(store.list(space, "", None, 1).await.unwrap(), []);
    }
}

#[tokio::test]
async fn on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    let store = SqliteStore::open(folder.path().join("state.db")).await;
    replicas_share_a_pause_and_an_erase_leaves_nothing(store.unwrap()).await;
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn on_redis() {
    let server = RedisServer::start(&[]);
    let store = RedisStore::new(&server.url()).unwrap();
    replicas_share_a_pause_and_an_erase_leaves_nothing(store).await;
}
