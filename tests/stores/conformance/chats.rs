use tower_reply::{
    Address,
    inbox::{Change, ChatBacklog, InboxStore, Insertion, LeaseUpdate, NewEntry, Share},
    session::{SaveTerms, SessionKey, SessionState, SessionStore},
    store::{Lease, RecordStore, chat_prefix},
};

use super::{HOUR, OVER};

async fn add(store: &impl InboxStore, inbox: &str, chat: &str, message: &'static str) {
    let entry = NewEntry::new(chat, message).with_key(message.into(), HOUR);
    let inserted = store.insert(inbox, entry.with_share(Share::new("ann", 9, 9)), 100);
    assert_eq!(inserted.await.unwrap(), Insertion::Stored, "{message}");
}

/// Chat `a` has a lease, entries and a dead letter in one inbox, and an entry in another. `ab` has
/// only a dead letter, `b` only an entry, and `c` only a dead letter that has expired.
async fn fill(store: &impl InboxStore) -> Lease {
    for (chat, message) in [("a", "1"), ("a", "2"), ("ab", "3"), ("c", "4")] {
        add(store, "bot", chat, message).await;
    }
    let mut leases = store.acquire("bot", 1, 10, HOUR, 9).await.unwrap();
    leases.sort_by_key(|lease| lease.chat.clone());
    let release = LeaseUpdate::Release {
        seen: 0,
        wait: OVER,
    };
    let endings = [(HOUR, LeaseUpdate::Keep), (HOUR, release), (OVER, release)];
    for (lease, (keep, update)) in leases.iter().zip(endings) {
        let id = store.read(lease, 0, 9).await.unwrap().pop().unwrap().id;
        let bury = vec![Change::Bury(id, "why".into(), keep)];
        assert!(store.write(lease, bury, update).await.unwrap());
    }
    add(store, "old", "a", "5").await;
    add(store, "bot", "a", "6").await;
    add(store, "old", "b", "7").await;
    leases.remove(0)
}

pub async fn chats_are_listed_once_in_order_across_inboxes(store: impl InboxStore) {
    fill(&store).await;
    let all = [("a", 3, 1), ("ab", 0, 1), ("b", 1, 0)];
    let all = all.map(|(chat, entries, dead)| ChatBacklog::new(chat, entries, dead));
    for (prefix, after, limit, expected) in [
        ("", None, usize::MAX, &all[..]),
        ("", None, 2, &all[..2]),
        ("", Some("a"), 1, &all[1..2]),
        ("", Some("ab"), 9, &all[2..]),
        ("a", None, 9, &all[..2]),
        ("b", Some("a"), 9, &all[2..]),
        ("a", Some("b"), 9, &[]),
    ] {
        let page = store.chats(prefix, after, limit).await.unwrap();
        assert_eq!(page, expected, "{prefix:?} {after:?} {limit}");
    }

    let kept = store.messages("a", 0, usize::MAX).await.unwrap();
    let seen = kept
        .iter()
        .map(|it| (&it.message[..], it.reason.as_deref()));
    let expected = [
        (&b"1"[..], None),
        (b"2", Some("why")),
        (b"5", None),
        (b"6", None),
    ];
    assert_eq!(Vec::from_iter(seen), expected);
    assert_eq!(
        store.messages("a", kept[0].id, 2).await.unwrap(),
        kept[1..3]
    );
    assert_eq!(store.messages("a", kept[1].id, 9).await.unwrap(), kept[2..]);
    assert_eq!(store.messages("a", u64::MAX, 9).await.unwrap(), []);
}

pub async fn an_erased_chat_keeps_only_its_keys_and_its_holder_is_told(store: impl InboxStore) {
    let lease = fill(&store).await;
    store.acquire("bot", 1, 10, HOUR, 0).await.unwrap();
    store.erase("a", Some(11)).await.unwrap();

    let left = [("a", 0, 0), ("ab", 0, 1), ("b", 1, 0)];
    let left = left.map(|(chat, entries, dead)| ChatBacklog::new(chat, entries, dead));
    assert_eq!(store.chats("", None, 9).await.unwrap(), left);
    let backlog = store.backlog().await.unwrap();
    assert_eq!(
        (backlog.entries, backlog.dead_letters),
        ([("old".into(), 1)].into(), 1)
    );
    assert!(
        !store
            .write(&lease, Vec::new(), LeaseUpdate::Keep)
            .await
            .unwrap()
    );
    assert_eq!(store.acquire("bot", 2, 20, HOUR, 9).await.unwrap(), []);
    let news = store.acquire("bot", 1, 10, HOUR, 9).await.unwrap();
    assert_eq!(news, [Lease::new("bot", "a", 11)]);
    assert_eq!(store.leases("bot", 1).await.unwrap(), news);
    let release = LeaseUpdate::Release {
        seen: 0,
        wait: OVER,
    };
    assert!(store.write(&news[0], Vec::new(), release).await.unwrap());
    assert_eq!(store.chats("", None, 9).await.unwrap(), left[1..]);
    let due = store.acquire("old", 1, 10, HOUR, 9).await.unwrap();
    assert_eq!(due, [Lease::new("old", "b", 10)]);

    let again = store.insert("bot", NewEntry::new("a", "1").with_key("1".into(), HOUR), 9);
    assert_eq!(again.await.unwrap(), Insertion::Duplicate);
    let within_share = NewEntry::new("a", "8").with_share(Share::new("ann", 1, 1));
    assert_eq!(
        store.insert("bot", within_share, 1).await.unwrap(),
        Insertion::Stored
    );
}

pub async fn an_erase_without_a_token_ends_the_lease(store: impl InboxStore) {
    let lease = fill(&store).await;
    for _ in 0..2 {
        store.erase("a", None).await.unwrap();
    }
    assert_eq!(store.chats("", None, 1).await.unwrap()[0].chat, "ab");
    assert!(
        !store
            .write(&lease, Vec::new(), LeaseUpdate::Keep)
            .await
            .unwrap()
    );
    assert_eq!(store.leases("bot", 1).await.unwrap(), []);
    assert_eq!(store.acquire("bot", 1, 10, HOUR, 9).await.unwrap(), []);
}

pub async fn sessions_are_listed_by_chat(store: impl SessionStore) {
    let chat = |id: &str| Address::new("test", id).with_account("bot");
    let keys: [SessionKey; 6] = [
        chat("1").with_thread("ü").into(),
        SessionKey::from(chat("1")).with_name("work"),
        chat("1").into(),
        chat("10").into(),
        chat("1\",null").into(),
        Address::new("test", "1").into(),
    ];
    let save = async |key: &SessionKey, expiry| {
        let terms = SaveTerms::new(0).with_idle_expiry(expiry);
        assert!(
            store
                .save(key, SessionState::default(), terms)
                .await
                .unwrap()
        );
    };
    for (key, expiry) in keys.iter().zip([None, Some(HOUR)].into_iter().cycle()) {
        save(key, expiry).await;
        assert_eq!(SessionKey::from_name(&key.to_name()).as_ref(), Some(key));
    }
    save(&chat("1").with_thread("expired").into(), Some(OVER)).await;

    let (names, prefix) = (
        keys.each_ref().map(SessionKey::to_name),
        chat_prefix(&chat("1")),
    );
    assert_eq!(store.names("", None, usize::MAX).await.unwrap(), names);
    assert_eq!(store.names(&prefix, None, 9).await.unwrap(), names[..3]);
    assert_eq!(
        store.names("", Some(&names[1]), 2).await.unwrap(),
        names[2..4]
    );
    store.delete(&keys[0]).await.unwrap();
    assert_eq!(store.names(&prefix, None, 9).await.unwrap(), names[1..3]);
}

pub async fn records_are_removed_by_prefix(store: impl RecordStore) {
    let keys = (0..70).map(|number| ("a", format!("1/{number}")));
    for (namespace, key) in keys.chain([("a", "10".into()), ("b", "1/".into())]) {
        store
            .set(namespace, &key, Some("x".into()), None)
            .await
            .unwrap();
    }
    assert_eq!(store.remove_all("a", "1/").await.unwrap(), 70);
    for namespace in ["a", "b"] {
        assert_eq!(store.list(namespace, "", None, 9).await.unwrap().len(), 1);
    }
}
