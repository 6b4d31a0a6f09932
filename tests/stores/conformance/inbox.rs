use std::time::Duration;

use bytes::Bytes;
use futures::future::try_join_all;
use tower_reply::{
    inbox::{Change, InboxStore, Insertion, LeaseUpdate, NewEntry, Share},
    store::Lease,
};

use super::{HOUR, OVER};

const KEEP: LeaseUpdate = LeaseUpdate::Keep;

fn keyed(key: &str, keep: Duration) -> NewEntry {
    NewEntry::new("a", "text").with_key(key.into(), keep)
}

async fn add(store: &impl InboxStore, chat: &str, message: &'static str) {
    let inserted = store.insert("bot", NewEntry::new(chat, message), 100).await;
    assert_eq!(inserted.unwrap(), Insertion::Stored);
}

/// The token that it offers is ten times the holder.
async fn acquire(store: &impl InboxStore, holder: u64, term: Duration) -> Vec<Lease> {
    let leases = store.acquire("bot", holder, holder * 10, term, 10);
    leases.await.unwrap()
}

fn lease(chat: &str, token: u64) -> Lease {
    Lease::new("bot", chat, token)
}

async fn ids(store: &impl InboxStore, chat: &str) -> Vec<u64> {
    let entries = store.read(&lease(chat, 0), 0, 100).await.unwrap();
    entries.iter().map(|entry| entry.id).collect()
}

pub async fn a_key_is_taken_once_while_it_is_kept(store: impl InboxStore) {
    use Insertion::{Duplicate, Stored};
    for (inbox, key, keep, expected) in [
        ("bot", "1", HOUR, Stored),
        ("bot", "1", HOUR, Duplicate),
        ("other", "1", HOUR, Stored),
        ("bot", "0", OVER, Stored),
        ("bot", "0", Duration::MAX, Stored),
        ("bot", "0", HOUR, Duplicate),
    ] {
        let inserted = store.insert(inbox, keyed(key, keep), usize::MAX).await;
        assert_eq!(inserted.unwrap(), expected, "{inbox} {key} {keep:?}");
    }

    let held = &acquire(&store, 1, HOUR).await[0];
    let removals = ids(&store, "a").await.into_iter().map(Change::Remove);
    assert!(store.write(held, removals.collect(), KEEP).await.unwrap());
    let again = store.insert("bot", keyed("1", HOUR), 9).await;
    assert_eq!(again.unwrap(), Duplicate, "the key outlives its entry");
}

pub async fn a_full_inbox_notes_nothing_and_still_knows_duplicates(store: impl InboxStore) {
    let insert = async |inbox, key| store.insert(inbox, keyed(key, HOUR), 1).await.unwrap();
    assert_eq!(insert("bot", "1").await, Insertion::Stored);
    assert_eq!(insert("bot", "2").await, Insertion::Full);
    assert_eq!(insert("bot", "1").await, Insertion::Duplicate);
    assert_eq!(insert("other", "2").await, Insertion::Stored);

    let held = &acquire(&store, 1, HOUR).await[0];
    let removal = Change::Remove(ids(&store, "a").await[0]);
    let twice = vec![removal.clone(), removal];
    assert!(store.write(held, twice, KEEP).await.unwrap());
    let counts = store.backlog().await.unwrap().entries;
    assert_eq!(counts, [("other".into(), 1)].into());
    assert_eq!(insert("bot", "2").await, Insertion::Stored);
    assert_eq!(insert("bot", "3").await, Insertion::Full);
}

pub async fn entries_come_back_in_order_and_unchanged(store: impl InboxStore) {
    let chat = "'; DROP TABLE chats; -- \0 *:{ü}\r\n";
    let messages: Vec<Bytes> = (0..=11).map(|n| vec![n, 0, 0xFF, b'\n'].into()).collect();
    for message in &messages {
        let entry = NewEntry::new(chat, message.clone());
        store.insert("bot", entry, 100).await.unwrap();
        add(&store, "", "between").await;
    }
    let leases = store.acquire("bot", u64::MAX, u64::MAX, HOUR, usize::MAX);
    let leases = leases.await.unwrap();
    let held = lease(chat, u64::MAX);
    assert!(leases.len() == 2 && leases.contains(&held), "{leases:?}");

    let mut read = store.read(&held, 0, 5).await.unwrap();
    assert_eq!(read.len(), 5);
    read.extend(store.read(&held, read[4].id, usize::MAX).await.unwrap());
    assert!(read.iter().map(|entry| &entry.message).eq(&messages));
    assert!(read.is_sorted_by(|earlier, later| earlier.id < later.id));
    assert!((read.iter()).all(|entry| entry.progress.is_empty() && entry.age < HOUR));
    assert_eq!(store.read(&held, u64::MAX, 5).await.unwrap(), []);
}

pub async fn a_chat_has_one_holder_who_gets_its_news(store: impl InboxStore) {
    add(&store, "a", "1").await;
    assert_eq!(store.acquire("other", 1, 10, HOUR, 9).await.unwrap(), []);
    assert_eq!(store.acquire("bot", 1, 10, HOUR, 0).await.unwrap(), []);
    assert_eq!(acquire(&store, 1, HOUR).await, [lease("a", 10)]);
    assert_eq!(acquire(&store, 1, HOUR).await, []);

    add(&store, "a", "2").await;
    add(&store, "a", "3").await;
    assert_eq!(acquire(&store, 2, HOUR).await, []);
    let news = store.acquire("bot", 1, 99, HOUR, 0).await.unwrap();
    assert_eq!(news, [lease("a", 10)], "news needs no room");
    assert_eq!(acquire(&store, 1, HOUR).await, []);

    add(&store, "b", "1").await;
    add(&store, "c", "1").await;
    let first = store.acquire("bot", 2, 20, HOUR, 1).await.unwrap();
    assert_eq!(first, [lease("b", 20)]);
}

pub async fn a_lease_that_was_taken_over_writes_nothing(store: impl InboxStore) {
    add(&store, "a", "1").await;
    let old = acquire(&store, 1, OVER).await.remove(0);
    let again = store.acquire("bot", 1, 99, OVER, 9).await.unwrap();
    assert_eq!(again, [lease("a", 10)], "its own holder keeps the token");
    store.renew("bot", 1, HOUR).await.unwrap();
    assert!(store.write(&old, vec![], LeaseUpdate::Keep).await.unwrap());
    assert_eq!(acquire(&store, 2, HOUR).await, [], "it was renewed");

    store.renew("bot", 1, OVER).await.unwrap();
    assert!(store.write(&old, vec![], LeaseUpdate::Keep).await.unwrap());
    add(&store, "a", "2").await;
    assert_eq!(acquire(&store, 2, HOUR).await, [lease("a", 20)]);
    let before = ids(&store, "a").await;
    let release = LeaseUpdate::Release {
        seen: 0,
        wait: OVER,
    };
    let stale = store.write(&old, vec![Change::Remove(before[0])], release);
    assert!(!stale.await.unwrap());
    assert_eq!(ids(&store, "a").await, before);
    assert_eq!(acquire(&store, 1, HOUR).await, []);
}

pub async fn a_released_chat_waits_unless_it_has_an_unseen_entry(store: impl InboxStore) {
    let release = async |token, changes, seen, wait| {
        let released = store.write(
            &lease("a", token),
            changes,
            LeaseUpdate::Release { seen, wait },
        );
        released.await.unwrap()
    };
    add(&store, "a", "1").await;
    acquire(&store, 1, HOUR).await;
    let seen = ids(&store, "a").await[0];
    add(&store, "a", "2").await;
    assert!(release(10, vec![], seen, HOUR).await);
    assert!(!release(10, vec![], seen, HOUR).await, "the lease is over");
    assert_eq!(acquire(&store, 2, HOUR).await, [lease("a", 20)]);

    assert!(release(20, vec![], u64::MAX, HOUR).await);
    assert_eq!(acquire(&store, 1, HOUR).await, []);
    add(&store, "a", "3").await;
    assert_eq!(acquire(&store, 3, HOUR).await, [lease("a", 30)]);

    let all = ids(&store, "a").await.into_iter().map(Change::Remove);
    assert!(release(30, all.collect(), 0, OVER).await);
    assert_eq!(acquire(&store, 1, HOUR).await, [], "an empty chat is gone");
    add(&store, "a", "4").await;
    assert!(ids(&store, "a").await[0] > seen + 2, "no id is used twice");
}

pub async fn changes_reach_only_the_leased_chat(store: impl InboxStore) {
    add(&store, "a", "old").await;
    add(&store, "b", "other").await;
    acquire(&store, 1, HOUR).await;
    let (own, other) = (ids(&store, "a").await[0], ids(&store, "b").await[0]);
    let mut changes = vec![Change::Progress(own, "overwritten".into()); 3_000];
    changes.extend([
        Change::Message(own, "new".into()),
        Change::Progress(own, "half".into()),
        Change::Progress(other, "stray".into()),
        Change::Append(other, 1, "stray".into()),
        Change::Bury(other, "stray".into(), HOUR),
        Change::Remove(other),
        Change::Progress(other + 1, "missing".into()),
    ]);
    assert!(store.write(&lease("a", 10), changes, KEEP).await.unwrap());
    for (chat, expected) in [("a", ["new", "half"]), ("b", ["other", ""])] {
        let [entry] = &store.read(&lease(chat, 10), 0, 9).await.unwrap()[..] else {
            panic!("{chat} should have one entry")
        };
        assert_eq!(
            [&entry.message[..], &entry.progress[..]],
            expected.map(str::as_bytes)
        );
    }
    assert_eq!(store.backlog().await.unwrap().dead_letters, 0);
}

pub async fn dead_letters_are_listed_replayed_discarded_and_expire(store: impl InboxStore) {
    for message in ["expired", "replayed", "discarded", "alive"] {
        add(&store, "a", message).await;
    }
    let held = &acquire(&store, 1, HOUR).await[0];
    let all = ids(&store, "a").await;
    let changes = vec![
        Change::Bury(all[0], "old".into(), OVER),
        Change::Progress(all[1], "ha".into()),
        Change::Append(all[1], 1, "lf".into()),
        Change::Bury(all[1], "first".into(), HOUR),
        Change::Bury(all[2], "second".into(), HOUR),
    ];
    for _ in 0..2 {
        assert!(store.write(held, changes.clone(), KEEP).await.unwrap());
    }
    let backlog = store.backlog().await.unwrap();
    assert_eq!((backlog.entries["bot"], backlog.dead_letters), (1, 2));
    for (after, id, reason, message) in [
        (0, all[1], "first", "replayed"),
        (all[1], all[2], "second", "discarded"),
    ] {
        let [letter] = &store.dead_letters(after, 1).await.unwrap()[..] else {
            panic!("expected one letter")
        };
        assert_eq!(
            (letter.id, &*letter.inbox, &*letter.reason),
            (id, "bot", reason)
        );
        assert_eq!(letter.message, message);
    }

    for (id, exists) in [
        (all[0], false),
        (all[3], false),
        (all[1], true),
        (all[1], false),
    ] {
        assert_eq!(store.replay(id).await.unwrap(), exists);
    }
    for exists in [true, false] {
        assert_eq!(store.discard(all[2]).await.unwrap(), exists);
    }
    assert_eq!(acquire(&store, 1, HOUR).await, [lease("a", 10)]);
    let replayed = store.read(held, all[3], 9).await.unwrap().remove(0);
    assert_eq!(
        (replayed.message, replayed.progress),
        ("replayed".into(), "half".into())
    );
    let backlog = store.backlog().await.unwrap();
    assert_eq!((backlog.entries["bot"], backlog.dead_letters), (2, 0));
}

pub async fn racing_callers_store_once_and_lease_once(store: impl InboxStore) {
    let insert = |n: u64| {
        let entry = NewEntry::new((n % 50).to_string(), "text").with_key((n % 50).into(), HOUR);
        store.insert("bot", entry, 100)
    };
    let inserted = try_join_all((0..400).map(insert)).await.unwrap();
    assert_eq!(
        inserted
            .iter()
            .filter(|it| **it == Insertion::Stored)
            .count(),
        50
    );

    let leases = try_join_all((1..=20).map(|holder| store.acquire("bot", holder, holder, HOUR, 5)));
    let leases = leases.await.unwrap().concat();
    let chats: std::collections::HashSet<_> = leases.iter().map(|lease| &lease.chat).collect();
    assert_eq!((leases.len(), chats.len()), (50, 50));
}

pub async fn a_part_is_appended_once(store: impl InboxStore) {
    add(&store, "a", "text").await;
    let held = &acquire(&store, 1, HOUR).await[0];
    let id = ids(&store, "a").await[0];
    let part = |number, text: &'static str| Change::Append(id, number, text.into());
    for (changes, expected) in [
        (vec![part(1, "a"), part(2, "\0b")], "a\0b"),
        (vec![part(1, "a"), part(2, "\0b")], "a\0b"),
        (vec![part(10, "c"), part(9, "late"), part(11, "")], "a\0bc"),
        (vec![Change::Progress(id, "x".into()), part(1, "y")], "xy"),
        (vec![Change::Message(id, "new".into()), part(2, "z")], "xyz"),
    ] {
        assert!(store.write(held, changes, KEEP).await.unwrap());
        assert_eq!(store.read(held, 0, 1).await.unwrap()[0].progress, expected);
    }

    let bury = vec![Change::Bury(id, "why".into(), HOUR)];
    assert!(store.write(held, bury, KEEP).await.unwrap() && store.replay(id).await.unwrap());
    let id = ids(&store, "a").await[0];
    for (change, expected) in [
        (Change::Append(id, 1, "!".into()), "xyz!"),
        (Change::Progress(id, "anew".into()), "anew"),
    ] {
        assert!(store.write(held, vec![change], KEEP).await.unwrap());
        assert_eq!(store.read(held, 0, 1).await.unwrap()[0].progress, expected);
    }
}

pub async fn a_holders_leases_are_renewed_together_and_taken_one_by_one(store: impl InboxStore) {
    let held_by = async |holder| {
        let mut leases = store.leases("bot", holder).await.unwrap();
        leases.sort_by_key(|lease| lease.chat.clone());
        leases
    };
    for chat in ["a", "b", "c"] {
        add(&store, chat, "1").await;
    }
    acquire(&store, 1, OVER).await;
    store.renew("bot", 1, HOUR).await.unwrap();
    store.renew("other", 1, OVER).await.unwrap();
    store.renew("bot", 3, OVER).await.unwrap();
    assert_eq!(acquire(&store, 2, HOUR).await, []);
    assert_eq!(held_by(1).await, ["a", "b", "c"].map(|it| lease(it, 10)));

    store.renew("bot", 1, OVER).await.unwrap();
    assert_eq!(store.acquire("bot", 2, 20, HOUR, 0).await.unwrap(), []);
    let taken = store.acquire("bot", 2, 20, HOUR, 1).await.unwrap();
    assert_eq!((taken.len(), held_by(2).await), (1, taken.clone()));

    // Its news renews what is left to it.
    let left = held_by(1).await;
    assert!(left.len() == 2 && left.iter().all(|it| it.chat != taken[0].chat));
    add(&store, &left[0].chat, "2").await;
    assert_eq!(
        store.acquire("bot", 1, 99, HOUR, 0).await.unwrap(),
        left[..1]
    );
    assert_eq!(acquire(&store, 2, HOUR).await, []);

    let release = LeaseUpdate::Release {
        seen: u64::MAX,
        wait: HOUR,
    };
    assert!(store.write(&left[0], vec![], release).await.unwrap());
    assert_eq!(held_by(1).await, left[1..]);
}

pub async fn a_term_runs_down_only_while_the_store_is_in_use(store: impl InboxStore) {
    const TERM: Duration = Duration::from_secs(1);
    add(&store, "a", "1").await;
    acquire(&store, 1, TERM).await;
    // A silence counts for a fifth of the term, even the first, which is longer than all of it.
    for silences in 1..=5 {
        tokio::time::sleep(TERM / 4 + TERM * u32::from(silences == 1)).await;
        let taken = acquire(&store, 2, HOUR).await;
        assert_eq!(taken.len(), usize::from(silences == 5), "{silences}");
    }
}

pub async fn a_share_is_taken_by_what_is_stored_and_given_back(store: impl InboxStore) {
    use Insertion::{ChatFull, Duplicate, SenderFull, Stored};
    let insert = async |inbox, chat: &str, sender: &str, key: u64| {
        let entry = NewEntry::new(chat, "text").with_key(key.into(), HOUR);
        let entry = entry.with_share(Share::new(sender, 2, 3));
        store.insert(inbox, entry, 100).await.unwrap()
    };
    for (inbox, chat, sender, key, expected) in [
        ("bot", "a", "ann", 1, Stored),
        ("bot", "b", "ann", 2, Stored),
        ("bot", "c", "ann", 3, SenderFull),
        ("bot", "a", "ann", 1, Duplicate),
        ("other", "a", "ann", 3, Stored),
        ("bot", "a", "bob", 4, Stored),
        ("bot", "a", "", 5, Stored),
        ("bot", "a", "bob", 6, ChatFull),
        ("bot", "a", "ann", 7, SenderFull),
    ] {
        assert_eq!(insert(inbox, chat, sender, key).await, expected, "{key}");
    }

    acquire(&store, 1, HOUR).await;
    let removal = Change::Remove(ids(&store, "a").await[0]);
    let burial = Change::Bury(ids(&store, "b").await[0], "why".into(), HOUR);
    for (chat, change, keys) in [("a", removal, [3, 8]), ("b", burial, [6, 9])] {
        let held = lease(chat, 10);
        assert!(store.write(&held, vec![change; 2], KEEP).await.unwrap());
        assert_eq!(insert("bot", chat, "ann", keys[0]).await, Stored);
        assert_eq!(insert("bot", "c", "ann", keys[1]).await, SenderFull);
    }
    let unlimited = Share::new("ann", usize::MAX, usize::MAX);
    let entry = NewEntry::new("a", "text").with_share(unlimited);
    assert_eq!(store.insert("bot", entry, 100).await.unwrap(), Stored);
}
