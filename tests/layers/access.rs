//! `AccessLayer` and `MentionLayer`.

use tower::{Layer, ServiceBuilder, ServiceExt};
use tower_reply::{
    AccessLayer, DebounceLayer, DirectiveLayer, Inbound, MentionLayer,
    Outcome::{self, Answered, Ignored, Merged, Refused},
    command::Commands,
    message::{Attachment, Sender},
};

use crate::{handler::Handler, support::*};

async fn admit(layer: &AccessLayer, message: Inbound) -> (Outcome, Option<bool>) {
    let handler = Handler::taking(0);
    let outcome = layer.layer(handler.clone()).oneshot(message).await.unwrap();
    (outcome, handler.take().first().map(Inbound::is_from_owner))
}

fn from(sender: impl Into<Sender>) -> Inbound {
    Inbound::new(chat(), sender, "hi")
}

#[tokio::test(start_paused = true)]
async fn without_a_list_only_owners_may_talk() {
    let layer = AccessLayer::new().with_owners(["ann"]);
    assert_eq!(admit(&layer, from("ann")).await, (Answered, Some(true)));
    assert_eq!(admit(&layer, from("bob")).await, (Refused, None));
    let impostor = Sender::new("eve").with_name("ann");
    assert_eq!(admit(&layer, from(impostor)).await, (Refused, None));
}

#[tokio::test(start_paused = true)]
async fn a_star_admits_anyone_but_bots_and_makes_no_owner() {
    let layer = AccessLayer::new().with_allowed(["*"]).with_owners(["*"]);
    assert_eq!(
        admit(&layer, from("bob").with_owner(true)).await,
        (Answered, Some(false))
    );
    assert_eq!(
        admit(&layer, from(Sender::new("b").with_bot(true))).await,
        (Ignored, None)
    );
}

#[tokio::test(start_paused = true)]
async fn a_group_is_answered_only_when_the_bot_is_meant() {
    let bot = ServiceBuilder::new()
        .map_request(|message| Commands::default().classify(message))
        .layer(DirectiveLayer::default())
        .layer(MentionLayer::default())
        .service(Handler::taking(0));
    let cases = [
        (direct("hi"), Answered),
        (direct("/help@other"), Ignored),
        (in_group("ann", "hi"), Ignored),
        (in_group("ann", "hi").with_mention(true), Answered),
        (in_group("ann", "@Bot, hi"), Answered),
        (in_group("ann", "@bottle hi"), Ignored),
        (in_group("ann", "/help"), Answered),
        (in_group("ann", "/help@BOT"), Answered),
        (in_group("ann", "/think high"), Answered),
        (in_group("ann", "/think@other high"), Ignored),
        (in_group("ann", "/shrug"), Ignored),
        (in_group("ann", "try /think high"), Ignored),
    ];
    for (message, expected) in cases {
        let text = message.text().to_owned();
        assert_eq!(
            bot.clone().oneshot(message).await.unwrap(),
            expected,
            "{text}"
        );
    }
    let open = MentionLayer::default()
        .with_required(false)
        .layer(Handler::taking(0));
    assert_eq!(open.oneshot(in_group("ann", "hi")).await.unwrap(), Answered);
}

#[tokio::test(start_paused = true)]
async fn a_mention_counts_for_its_whole_burst() {
    let handler = Handler::taking(0);
    let bot = ServiceBuilder::new()
        .layer(DebounceLayer::default())
        .layer(MentionLayer::default())
        .service(handler.clone());
    let photo =
        |byte| in_group("ann", "").with_attachment(Attachment::image("image/png", vec![byte]));
    let burst = [
        (0, photo(1).with_mention(true)),
        (100, photo(2)),
        (200, in_group("ann", "what is this?")),
    ];
    assert_eq!(play(&bot, burst).await, [Merged, Merged, Answered]);
    assert_eq!(handler.timeline(), ["700 what is this?"]);
    assert_eq!(handler.take()[0].attachments().len(), 2);
}
