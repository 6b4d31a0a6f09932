//! The layers' configs, read by plain serde as a user's own config would read them.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{command::Commands, config::*, inbox::MemoryInbox, markup::Format, *};

fn read<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

#[track_caller]
fn has_defaults<T: Default + Serialize>(expected: Value) {
    let defaults = serde_json::to_value(T::default()).unwrap();
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&defaults[key], value, "{key}");
    }
}

/// A layer takes its defaults from its config type, so these are the layers' too.
#[test]
fn the_defaults_are_those_that_the_docs_state() {
    const DAY_MS: u64 = 86_400_000;
    has_defaults::<AccessConfig>(json!({ "allow_from": [], "owners": [] }));
    has_defaults::<MentionConfig>(json!({ "require_mention": true }));
    has_defaults::<InboxConfig>(json!({
        "lease_ms": 10_000, "min_delay_ms": 5_000, "max_delay_ms": 600_000,
        "max_tries": 150, "max_crashes": 10, "max_age_ms": DAY_MS,
        "max_per_sender": 2_000, "max_per_chat": 8_000,
        "keep_keys_ms": 8 * DAY_MS, "keep_dead_letters_ms": 30 * DAY_MS,
    }));
    has_defaults::<DedupeConfig>(
        json!({ "ttl_ms": 1_200_000, "capacity": 5_000, "release_on_failure": true }),
    );
    has_defaults::<DebounceConfig>(json!({ "window_ms": 500, "max_windows": 5 }));
    has_defaults::<DirectiveConfig>(json!({ "models": null, "model_for_everyone": false }));
    has_defaults::<QueueConfig>(json!({ "mode": "collect", "max_depth": 20, "max_turns": 20_000 }));
    has_defaults::<DeliverConfig>(json!({ "typing": true }));
    has_defaults::<SessionConfig>(json!({
        "idle_expiry_ms": 30 * DAY_MS, "max_exchanges": 100, "max_bytes": 8 << 20,
        "drop_oldest": false, "timezone": "UTC", "think": null, "verbose": "off", "reasoning": "off",
        "envelope": {
            "channel": true, "sender": true, "elapsed": true,
            "weekday": true, "timestamp": true, "zone": true,
        },
    }));
    has_defaults::<ChunkConfig>(json!({
        "streaming": "auto", "chunk_mode": "length", "break_preference": "paragraph", "markdown": true,
    }));
    // It changes a preset, so it must state no figure of its own.
    let retry = serde_json::to_value(RetryConfig::default()).unwrap();
    assert!(retry.as_object().unwrap().values().all(Value::is_null));
}

#[tokio::test(start_paused = true)]
async fn the_default_dedupe_capacity_is_the_layers_own() {
    let answer = service_fn(async |_: Inbound| Ok::<_, BoxError>(Outcome::Answered));
    let bot = DedupeLayer::default().layer(answer);
    let send = async |id: usize| {
        let message = Inbound::new(Address::new("test", "1"), "ann", "hi").with_id(id.to_string());
        bot.clone().oneshot(message).await.unwrap()
    };
    for id in 0..=DedupeConfig::default().capacity {
        send(id).await;
    }
    assert_eq!(send(1).await, Outcome::Duplicate);
    assert_eq!(send(0).await, Outcome::Answered);
}

fn in_camel_case(value: Value) -> Value {
    let Value::Object(table) = value else {
        return value;
    };
    let camel = |key: &str| {
        let mut words = key.split('_');
        let first = words.next().unwrap().to_owned();
        words.fold(first, |key, word| {
            key + &word[..1].to_uppercase() + &word[1..]
        })
    };
    (table.into_iter())
        .map(|(key, value)| (camel(&key), in_camel_case(value)))
        .collect()
}

/// `optional` sets each key that the default leaves out.
fn takes_every_key_in_either_case<T>(optional: Value)
where
    T: DeserializeOwned + Serialize + PartialEq + std::fmt::Debug,
{
    let config: T = read(optional);
    let mut written = serde_json::to_value(&config).unwrap();
    assert_eq!(read::<T>(written.clone()), config);
    assert_eq!(read::<T>(in_camel_case(written.clone())), config);
    written["no_such_key"] = 1.into();
    let error = serde_json::from_value::<T>(written).unwrap_err();
    assert!(error.to_string().contains("no_such_key"), "{error}");
}

#[test]
fn keys_are_in_snake_or_camel_case_and_unknown_ones_are_refused() {
    takes_every_key_in_either_case::<AccessConfig>(json!({}));
    takes_every_key_in_either_case::<MentionConfig>(json!({}));
    takes_every_key_in_either_case::<InboxConfig>(json!({}));
    takes_every_key_in_either_case::<DedupeConfig>(json!({}));
    takes_every_key_in_either_case::<DebounceConfig>(json!({}));
    takes_every_key_in_either_case::<DirectiveConfig>(json!({}));
    takes_every_key_in_either_case::<QueueConfig>(json!({}));
    takes_every_key_in_either_case::<DeliverConfig>(json!({}));
    takes_every_key_in_either_case::<CommandsConfig>(json!({}));
    takes_every_key_in_either_case::<SessionConfig>(json!({ "system_prompt": "Hi" }));
    takes_every_key_in_either_case::<HumanDelayConfig>(json!({ "min_ms": 1, "max_ms": 2 }));
    takes_every_key_in_either_case::<RateLimitConfig>(json!({ "per_chat": { "every_ms": 5 } }));
    takes_every_key_in_either_case::<ChunkConfig>(
        json!({ "min_chars": 1, "max_chars": 9, "reasoning_tags": ["t"] }),
    );
    takes_every_key_in_either_case::<RetryConfig>(
        json!({ "min_delay_ms": 1, "max_delay_ms": 2, "max_wait_ms": 3, "resend_unknown": false }),
    );
    takes_every_key_in_either_case::<FailoverConfig>(
        json!({ "preferred_profile": "a", "time_limit_ms": 1 }),
    );
}

#[test]
fn a_mode_is_named_in_any_case() {
    let chunk: ChunkConfig =
        read(json!({ "streaming": "EDIT", "chunkMode": "Newline", "breakPreference": "Sentence" }));
    assert_eq!(chunk.streaming, chunk::Streaming::Edit);
    assert_eq!(chunk.chunk_mode, chunker::ChunkMode::Newline);
    assert_eq!(chunk.break_preference, chunker::Break::Sentence);
    let queue: QueueConfig = read(json!({ "mode": "Follow-Up" }));
    assert_eq!(queue.mode, queue::QueueMode::Followup);
    let session: SessionConfig = read(json!({ "think": "High" }));
    assert_eq!(session.think, Some(message::Think::High));
    let delay = |mode| read::<HumanDelayConfig>(json!({ "mode": mode })).mode;
    assert_eq!(delay(json!("Default")), Some(HumanDelayMode::Natural));
    assert_eq!(delay(Value::Null), None);

    for wrong in [json!("sometimes"), json!(false)] {
        let error = serde_json::from_value::<QueueConfig>(json!({ "mode": wrong })).unwrap_err();
        assert!(error.to_string().contains("interrupt"), "{error}");
    }
}

#[test]
fn a_value_out_of_range_names_its_key() {
    let retry = |value| read::<RetryConfig>(value).apply(Default::default()).err();
    let rates = |value| (read::<RateLimitConfig>(value).apply(RateLimitLayer::per_chat())).err();
    let inbox = |value| (read::<InboxConfig>(value).layer(MemoryInbox::default(), "a")).err();
    let chunk = |value| read::<ChunkConfig>(value).layer(Format::discord()).err();
    let access = |value| read::<AccessConfig>(value).layer().err();
    let commands = |value| (read::<CommandsConfig>(value).apply(Commands::default())).err();
    let session = |value| read::<SessionConfig>(value).layer().err();
    let queue = |value| read::<QueueConfig>(value).layer().err();
    let directive = |value| read::<DirectiveConfig>(value).layer().err();
    for (error, key) in [
        (retry(json!({ "attempts": 0 })), "attempts"),
        (retry(json!({ "jitter": 1.5 })), "jitter"),
        (retry(json!({ "minDelayMs": 60_000 })), "min_delay_ms"),
        (
            rates(json!({ "overall": { "every_ms": -1 } })),
            "overall.every_ms",
        ),
        (
            rates(json!({ "per_chat": { "every_ms": 1, "burst": 0 } })),
            "per_chat.burst",
        ),
        (inbox(json!({ "lease_ms": 999 })), "lease_ms"),
        (inbox(json!({ "max_delay_ms": 1 })), "min_delay_ms"),
        (
            chunk(json!({ "min_chars": 9, "max_chars": 8 })),
            "min_chars",
        ),
        (chunk(json!({ "max_chars": 1 })), "max_chars"),
        (access(json!({ "owners": ["*"] })), "owners"),
        (access(json!({ "allow_from": [1, "2,3"] })), "allow_from[1]"),
        (commands(json!({ "disabled": ["nope"] })), "disabled[0]"),
        (commands(json!({ "everyone": ["elevated"] })), "everyone"),
        (session(json!({ "timezone": "Mars/Base" })), "timezone"),
        (queue(json!({ "max_turns": 0 })), "max_turns"),
        (
            directive(json!({ "aliases": { "a b": "p/m" } })),
            "aliases.a b",
        ),
    ] {
        assert_eq!(error.expect(key).key(), key);
    }
}

#[tokio::test(start_paused = true)]
async fn the_layers_do_as_configured() {
    let access: AccessConfig = read(json!({ "allowFrom": [7] }));
    let debounce: DebounceConfig = read(json!({ "windowMs": 800 }));
    let dedupe: DedupeConfig = read(json!({ "ttlMs": 1_000 }));
    let bot = (
        access.layer().unwrap(),
        dedupe.layer().unwrap(),
        debounce.layer().unwrap(),
    )
        .layer(service_fn(async |_: Inbound| {
            Ok::<_, BoxError>(Outcome::Answered)
        }));
    let send = async |sender: &str| {
        let message = Inbound::new(Address::new("test", "1"), sender, "hi").with_id("1");
        bot.clone().oneshot(message).await.unwrap()
    };

    let started = tokio::time::Instant::now();
    assert_eq!(send("8").await, Outcome::Refused);
    assert_eq!(send("7").await, Outcome::Answered);
    assert_eq!(started.elapsed().as_millis(), 800);
    assert_eq!(send("7").await, Outcome::Duplicate);
    tokio::time::advance(std::time::Duration::from_millis(1_001)).await;
    assert_eq!(send("7").await, Outcome::Answered);
}
