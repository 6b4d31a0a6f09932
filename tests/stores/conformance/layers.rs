use std::sync::Arc;

use serde_json::json;
use tower::{Layer, ServiceExt};
use tower_reply::{
    Address, SessionLayer,
    dedupe::{ClaimStatus::*, DedupeStore},
    failover::{HealthRecord, HealthStore},
    session::{Envelope, SaveTerms, SessionKey, SessionStore},
    store::Roster,
    testing::ScriptedModel,
};

use super::{HOUR, OVER};
use crate::support::{chat, message};

async fn talk(store: &Arc<impl SessionStore>, text: &str) {
    let layer = SessionLayer::default().with_envelope(Envelope::off());
    let session = (layer.with_store(store.clone())).layer(ScriptedModel::always("yes"));
    let reply = session.oneshot(message(text)).await.unwrap();
    reply.into_text().await.unwrap();
}

pub async fn sessions_are_kept_apart_and_expire(store: impl SessionStore) {
    let (store, own) = (Arc::new(store), SessionKey::from(chat()));
    talk(&store, "one").await;
    talk(&store, "\"two\"\0 ü").await;
    let state = store.load(&own).await.unwrap().unwrap();
    let texts: Vec<_> = state.messages().map(|message| message.text()).collect();
    assert_eq!(texts, ["one", "yes", "\"two\"\0 ü", "yes"]);

    for (key, expiry, is_kept) in [
        (own.clone().with_name(""), None, true),
        (chat().with_thread("").into(), Some(HOUR), true),
        (chat().with_account("").into(), Some(OVER), false),
        (Address::new("test", "1\",null").into(), None, true),
    ] {
        assert!(store.load(&key).await.unwrap().is_none(), "{key:?}");
        let terms = SaveTerms::new(0).with_idle_expiry(expiry);
        assert!(store.save(&key, state.clone(), terms).await.unwrap());
        assert_eq!(store.load(&key).await.unwrap().is_some(), is_kept);
    }
    store.delete(&own).await.unwrap();
    assert!(store.load(&own).await.unwrap().is_none());
}

pub async fn a_session_is_saved_only_over_the_revision_that_was_loaded(store: impl SessionStore) {
    let (store, key) = (Arc::new(store), SessionKey::from(chat()));
    talk(&store, "one").await;
    let old = store.load(&key).await.unwrap().unwrap();
    talk(&store, "two").await;
    let save = async |replaces, expiry| {
        let terms = SaveTerms::new(replaces).with_idle_expiry(expiry);
        store.save(&key, old.clone(), terms).await.unwrap()
    };
    for replaces in [0, 1, 3] {
        assert!(!save(replaces, None).await, "{replaces}");
    }
    let state = store.load(&key).await.unwrap().unwrap();
    assert_eq!((state.revision(), state.messages().count()), (2, 4));
    assert!(save(2, Some(OVER)).await);
    assert!(!save(1, None).await, "it has expired");
    assert!(save(0, None).await);

    // The session starts again, and reaches the revision that `old` was loaded at.
    store.delete(&key).await.unwrap();
    talk(&store, "other").await;
    assert!(save(1, None).await);
    let state = store.load(&key).await.unwrap().unwrap();
    assert!(state.messages().eq(old.messages()));
}

pub async fn health_takes_only_the_next_version(store: impl HealthStore) {
    let record = |version: u64| {
        let stored = json!({ "v1": {
            "version": version, "cooldowns": [], "generation": 3, "verdicts": 0, "refresh_lease": 0,
            "tokens": { "access": "a", "refresh": "r", "refresh_at": 1, "expires_at": u64::MAX },
        } });
        HealthRecord::from_bytes(stored.to_string().as_bytes()).unwrap()
    };
    for (version, is_taken) in [(0, false), (2, false), (1, true), (1, false), (2, true)] {
        assert_eq!(store.replace("k", record(version)).await.unwrap(), is_taken);
    }
    let mut keys = vec![Arc::from("other"); 20];
    keys[18] = "k".into();
    let mut expected = vec![None; 20];
    expected[18] = Some(record(2));
    assert_eq!(store.load(&keys).await.unwrap(), expected);
    assert_eq!(store.load(&[]).await.unwrap(), []);
}

pub async fn dedupe_claims_commits_and_releases(store: impl DedupeStore) {
    let key = "1".into();
    let claim = async |holder, lease, ttl| store.claim(&key, holder, lease, ttl).await.unwrap();
    assert_eq!(claim(1, OVER, HOUR).await, Granted);
    assert_eq!(
        claim(u64::MAX, HOUR, OVER).await,
        Granted,
        "a lease runs out"
    );
    for _ in 0..2 {
        assert_eq!(
            claim(1, OVER, OVER).await,
            Taken,
            "a repeat changes nothing"
        );
        store.release(&key, 1).await.unwrap();
    }
    assert_eq!(
        claim(u64::MAX, OVER, HOUR).await,
        Granted,
        "its holder sets the lease"
    );
    assert_eq!(claim(2, HOUR, HOUR).await, Granted);
    store.release(&key, 2).await.unwrap();
    assert_eq!(claim(3, HOUR, HOUR).await, Granted);

    store.commit(&key, HOUR).await.unwrap();
    store.release(&key, 3).await.unwrap();
    assert_eq!(
        claim(3, OVER, HOUR).await,
        Committed,
        "a late renewal changes nothing"
    );
    assert_eq!(claim(4, HOUR, OVER).await, Committed);
    assert_eq!(
        claim(4, HOUR, HOUR).await,
        Granted,
        "a repeat sets how long a key stays"
    );
}

pub async fn the_roster_keeps_the_order_of_joining(store: impl Roster) {
    for (group, member, term, expected) in [
        ("g", 9, HOUR, &[9][..]),
        ("g", u64::MAX, HOUR, &[9, u64::MAX]),
        ("h", 1, HOUR, &[1]),
        ("g", 1, HOUR, &[9, u64::MAX, 1]),
        ("g", 9, HOUR, &[9, u64::MAX, 1]),
        ("g", 9, OVER, &[u64::MAX, 1]),
        ("g", 9, HOUR, &[u64::MAX, 1, 9]),
        ("h", 1, OVER, &[]),
    ] {
        assert_eq!(store.attend(group, member, term).await.unwrap(), expected);
    }
}
