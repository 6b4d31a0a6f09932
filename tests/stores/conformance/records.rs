use bytes::Bytes;
use futures::future::try_join_all;
use tower_reply::store::RecordStore;

use super::{HOUR, OVER};

fn value(bytes: &'static [u8]) -> Option<Bytes> {
    Some(Bytes::from_static(bytes))
}

pub async fn values_are_kept_apart_removed_and_expire(store: impl RecordStore) {
    let records = [
        ("a", "b:c", value(b"\xFF\0"), None),
        ("a:b", "c", value(b""), Some(HOUR)),
        ("", "", value(b"empty names"), None),
        ("a", "b\0ü", value(b"odd key"), None),
    ];
    for (namespace, key, value, ttl) in records.clone() {
        assert_eq!(store.get(namespace, key).await.unwrap(), None);
        store.set(namespace, key, value, ttl).await.unwrap();
    }
    for (namespace, key, value, _) in records {
        assert_eq!(store.get(namespace, key).await.unwrap(), value);
    }
    for (key, value, ttl) in [("b:c", None, None), ("b\0ü", value(b"x"), Some(OVER))] {
        store.set("a", key, value, ttl).await.unwrap();
        assert_eq!(store.get("a", key).await.unwrap(), None);
    }
    assert_eq!(store.list("a", "", None, 9).await.unwrap(), []);
}

pub async fn a_swap_needs_the_expected_value(store: impl RecordStore) {
    for (expected, new, ttl, is_swapped, then) in [
        (value(b""), value(b"1"), None, false, None),
        (None, value(b""), Some(HOUR), true, value(b"")),
        (None, value(b"1"), None, false, value(b"")),
        (value(b""), value(b"1"), None, true, value(b"1")),
        (value(b"2"), None, None, false, value(b"1")),
        (value(b"1"), None, None, true, None),
        (None, value(b"1"), Some(OVER), true, None),
        (value(b"1"), value(b"2"), None, false, None),
        (None, value(b"2"), None, true, value(b"2")),
    ] {
        let swap = store.compare_and_swap("a", "key", expected, new, ttl);
        assert_eq!(swap.await.unwrap(), is_swapped);
        assert_eq!(store.get("a", "key").await.unwrap(), then);
    }
}

pub async fn a_counter_adds_and_keeps_its_expiry(store: impl RecordStore) {
    let add = async |amount, ttl| store.add("a", "count", amount, ttl).await;
    assert_eq!(add(5, Some(OVER)).await.unwrap(), 5);
    assert_eq!(
        add(2, Some(HOUR)).await.unwrap(),
        2,
        "the first has expired"
    );
    assert_eq!(add(-3, Some(OVER)).await.unwrap(), -1);
    assert_eq!(store.get("a", "count").await.unwrap(), value(b"-1"));
    assert_eq!(add(i64::MAX, None).await.unwrap(), i64::MAX - 1);
    assert!(add(2, None).await.is_err());
    assert_eq!(add(1, None).await.unwrap(), i64::MAX);

    store.set("a", "count", value(b"text"), None).await.unwrap();
    let error = add(1, None).await.unwrap_err();
    assert!(format!("{error:#}").contains("not a counter"), "{error:#}");
    assert_eq!(store.get("a", "count").await.unwrap(), value(b"text"));
}

pub async fn pages_follow_the_keys_within_a_prefix(store: impl RecordStore) {
    for key in ["b/ü", "c", "b/2", "b/", "a", "b/10", "b0", "b/3"] {
        let ttl = Some(if key == "b/3" { OVER } else { HOUR });
        store.set("n", key, Some(key.into()), ttl).await.unwrap();
    }
    store.set("n2", "b/1", value(b""), None).await.unwrap();
    for (prefix, after, limit, expected) in [
        ("b/", None, 2, &["b/", "b/10"][..]),
        ("b/", Some("b/10"), 2, &["b/2", "b/ü"]),
        ("b/", Some("b/ü"), 2, &[]),
        ("b/", Some("b/"), 1, &["b/10"]),
        ("b/", Some("a"), 1, &["b/"]),
        ("b/", Some("c"), 9, &[]),
        ("", Some("b/ü"), usize::MAX, &["b0", "c"]),
        ("", None, 0, &[]),
    ] {
        let expected = expected
            .iter()
            .map(|&key| (key.to_owned(), Bytes::from(key)));
        let page = store.list("n", prefix, after, limit).await.unwrap();
        assert_eq!(page, Vec::from_iter(expected), "{prefix} after {after:?}");
    }
}

pub async fn racing_callers_lose_no_sum_and_swap_once(store: impl RecordStore) {
    let adds = (0..50).map(|_| store.add("a", "count", 1, None));
    let mut sums = try_join_all(adds).await.unwrap();
    sums.sort_unstable();
    assert_eq!(sums, Vec::from_iter(1..=50));

    let swaps = (0..50).map(|_| store.compare_and_swap("a", "lock", None, value(b"mine"), None));
    let swaps = try_join_all(swaps).await.unwrap();
    assert_eq!(swaps.into_iter().filter(|won| *won).count(), 1);
}

#[tokio::test]
async fn a_full_store_in_memory_gives_up_what_would_expire_first() {
    let store = tower_reply::store::MemoryRecords::new(3, 20);
    let keys = async || {
        let page = store.list("", "", None, 9).await.unwrap();
        page.into_iter().map(|(key, _)| key).collect::<String>()
    };
    for (key, hours) in [("a", None), ("b", Some(2)), ("c", Some(1)), ("d", Some(3))] {
        let ttl = hours.map(|hours| HOUR * hours);
        store.set("", key, value(b"12"), ttl).await.unwrap();
    }
    assert_eq!(keys().await, "abd");
    store.set("", "e", value(&[0; 16]), None).await.unwrap();
    assert_eq!(keys().await, "ae");
    assert!(store.set("", "a", value(&[0; 20]), None).await.is_err());
    assert_eq!(keys().await, "ae");
}

pub async fn a_request_starts_at_the_call_and_outlives_its_future(store: impl RecordStore) {
    let _never_polled = store.add("eager", "counter", 1, None);
    drop(store.add("eager", "counter", 2, None));
    let both = async {
        while store.add("eager", "counter", 0, None).await.unwrap() < 3 {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
    };
    let patience = std::time::Duration::from_secs(5);
    tokio::time::timeout(patience, both).await.unwrap();
}
