//! Many chats at once, on several threads and the real clock.

use std::{collections::HashSet, time::Duration};

use tokio::task::{JoinSet, yield_now};
use tower::{Service, ServiceBuilder, ServiceExt};
use tower_reply::{
    Address, CommandLayer, DebounceLayer, DedupeLayer, DeliverLayer, DirectiveLayer,
    HumanDelayLayer, Inbound, Outcome, PerRequestRetryLayer, QueueLayer,
    markup::Format,
    message::BoxBot,
    testing::{RecordingSink, ScriptedModel},
};

use crate::support::*;

const CHATS: u64 = 24;
const MESSAGES: usize = 120;

/// Says numbers, with repeats, stops and dropped calls among them. Gives those that must be answered
/// and those that may be.
async fn talk(mut bot: BoxBot, chat: u64) -> (Address, Vec<usize>, HashSet<usize>) {
    let (address, mut random) = (
        Address::new("test", chat.to_string()),
        fastrand::Rng::with_seed(chat),
    );
    let mut calls = Vec::new();
    for number in 0..MESSAGES {
        let message =
            |text: String| Inbound::new(address.clone(), "ann", text.clone()).with_id(text);
        let call = tokio::spawn(bot.ready().await.unwrap().call(message(number.to_string())));
        let extra = match random.u8(0..40) {
            0 => Some(message("/stop".into()).with_id("")),
            1 => Some(message("/status".into()).with_id("")),
            2..6 => Some(message(number.to_string())),
            6 => {
                yield_now().await;
                call.abort();
                None
            }
            7..14 => {
                tokio::time::sleep(ms(1)).await;
                None
            }
            _ => None,
        };
        calls.push((Some(number), call));
        if let Some(extra) = extra {
            calls.push((None, tokio::spawn(bot.ready().await.unwrap().call(extra))));
        }
    }
    let (mut must, mut may) = (Vec::new(), HashSet::new());
    for (number, call) in calls {
        match call.await {
            Ok(Ok(Outcome::Answered | Outcome::Merged)) => must.extend(number),
            Ok(result) => may.extend(number.filter(|_| result.unwrap() == Outcome::Cancelled)),
            Err(aborted) => may.extend(number.filter(|_| aborted.is_cancelled())),
        }
    }
    (address, must, may)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn every_message_is_answered_once_and_in_order() {
    let model = ScriptedModel::from_fn(|prompt| prompt.last_user_text().replace('\n', "\n\n"));
    let (platform, queue) = (
        RecordingSink::new(),
        QueueLayer::default().with_max_depth(MESSAGES),
    );
    let sink = ServiceBuilder::new()
        .layer(by_paragraph(Format::markdown()))
        .layer(HumanDelayLayer::custom(ms(0), ms(1)))
        .layer(PerRequestRetryLayer::default())
        .service(platform.clone());
    let bot = ServiceBuilder::new()
        .layer(DedupeLayer::default())
        .layer(DebounceLayer::new(ms(1)).with_max_messages(3))
        .layer(DirectiveLayer::default())
        .layer(queue.clone())
        .layer(DeliverLayer::new(sink))
        .layer(CommandLayer::default())
        .layer(bare_sessions())
        .service(model.clone());

    let talks: JoinSet<_> = (0..CHATS)
        .map(|chat| talk(BoxBot::new(bot.clone()), chat))
        .collect();
    let talks = tokio::time::timeout(Duration::from_secs(120), talks.join_all()).await;
    let sent = platform.sent();
    let talks = talks.expect("a call never resolved");
    // However the threads run, no stop can cancel what was said after a chat's last one.
    let required: usize = talks.iter().map(|(_, must, _)| must.len()).sum();
    assert!(required >= CHATS as usize * MESSAGES / 8, "{required}");
    for (address, must, may) in talks {
        let pieces = sent
            .iter()
            .map(|sent| &sent.outbound)
            .filter(|piece| *piece.address() == address);
        let mut answered: Vec<usize> = pieces
            .filter_map(|piece| piece.text()?.parse().ok())
            .collect();
        assert!(
            answered.is_sorted_by(|earlier, later| earlier < later),
            "{answered:?}"
        );
        answered.retain(|number| !may.contains(number));
        assert_eq!(answered, must);
    }
    assert_eq!(
        (queue.handle().snapshot().running, model.in_flight()),
        (0, 0)
    );
}
