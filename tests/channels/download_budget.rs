//! The memory for the images of all turns.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use futures::future::join_all;
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn};
use tower_reply::{
    Address, BoxError, ChunkLayer, DeliverLayer, Inbound, InboxLayer, Outcome, Reply, SessionLayer,
    Turn,
    download::{DownloadBudget, DownloadLayer, Downloader},
    inbox::MemoryInbox,
    markup::Format,
    message::{
        Attachment, BoxAnswer, BoxBot, MediaKind, MediaSource, Message, Part, SendError,
        SendErrorKind,
    },
    testing::{RecordingSink, Script, ScriptedModel},
    turn::Ending,
};

const IMAGE: usize = 8 << 10;
const TURN: Duration = Duration::from_secs(100);

/// Its images are as large as they may be, unless they are called `small`. It lists its fetches.
fn layer(budget: &DownloadBudget) -> (DownloadLayer, Arc<Mutex<Vec<String>>>) {
    let fetched = Arc::<Mutex<Vec<String>>>::default();
    let list = fetched.clone();
    let downloader = Downloader::new(move |name: String, cap| {
        let mut image = b"\x89PNG".to_vec();
        image.resize(if name == "small" { 1 << 10 } else { cap }, 0);
        list.lock().unwrap().push(name);
        async { Ok::<_, BoxError>(Bytes::from(image)) }
    });
    let layer = DownloadLayer::new(downloader).with_max_bytes(IMAGE);
    (layer.with_budget(budget.clone()), fetched)
}

fn slow_model() -> ScriptedModel {
    ScriptedModel::always(Script::new().text("I see.").pause(TURN).text(" Nice."))
}

fn bot(layer: DownloadLayer, model: &ScriptedModel) -> BoxBot {
    let sink = ChunkLayer::new(Format::plain()).layer(RecordingSink::new());
    let bot = ServiceBuilder::new()
        .layer(DeliverLayer::new(sink).with_typing(None))
        .layer(layer)
        .layer(SessionLayer::default())
        .service(model.clone());
    BoxBot::new(bot)
}

fn album(name: &str, images: usize) -> Inbound {
    let photo = Attachment::new(MediaKind::Image, MediaSource::Platform(name.into()));
    let message = Inbound::new(Address::new("test", name), "ann", "Look");
    std::iter::repeat_n(photo, images).fold(message, Inbound::with_attachment)
}

fn answers_nothing() -> BoxAnswer {
    let answer = service_fn(async |_: Inbound| Ok::<_, BoxError>(Reply::empty()));
    BoxAnswer::new(answer)
}

#[tokio::test(start_paused = true)]
async fn a_hundred_albums_on_two_channels_take_turns_and_lose_no_image() {
    let (budget, model) = (DownloadBudget::new(70 * IMAGE), slow_model());
    let [(first, fetched), (second, also_fetched)] = [layer(&budget), layer(&budget)];
    let bots = [bot(first, &model), bot(second, &model)];
    let turns =
        (0..100).map(|n| tokio::spawn(bots[n % 2].clone().oneshot(album(&n.to_string(), 10))));
    let turns: Vec<_> = turns.collect();

    sleep(TURN / 2).await;
    for round in 1..=15 {
        let fetches = fetched.lock().unwrap().len() + also_fetched.lock().unwrap().len();
        assert_eq!(fetches, 1_000.min(round * 70));
        sleep(TURN).await;
    }
    for outcome in join_all(turns).await {
        assert_eq!(outcome.unwrap().unwrap(), Outcome::Answered);
    }
    for prompt in model.prompts() {
        let parts = prompt.messages().iter().flat_map(Message::parts);
        assert_eq!(parts.filter(|it| matches!(it, Part::Image(_))).count(), 10);
    }
    assert_eq!(budget.held(), 0);
}

#[tokio::test(start_paused = true)]
async fn photos_do_not_overtake_an_album_and_other_messages_do_not_wait() {
    let budget = DownloadBudget::new(4 * IMAGE);
    let (layer, fetched) = layer(&budget);
    let bot = bot(layer, &slow_model());
    // The second is larger than the whole budget.
    let turns = [("first", 1), ("album", 10), ("last", 1)]
        .map(|(name, images)| tokio::spawn(bot.clone().oneshot(album(name, images))));
    sleep(Duration::from_secs(1)).await;

    let voice = Attachment::new(MediaKind::Audio, MediaSource::Platform("voice".into()));
    let others = [album("text", 0), album("voice", 0).with_attachment(voice)];
    let began = Instant::now();
    join_all(others.map(|message| bot.clone().oneshot(message))).await;
    assert!(began.elapsed() < TURN + Duration::from_secs(1));

    join_all(turns).await;
    let mut order = fetched.lock().unwrap().clone();
    order.dedup();
    assert_eq!(order, ["first", "album", "last"]);
}

#[tokio::test(start_paused = true)]
async fn a_stop_ends_a_wait_and_frees_the_room_of_a_running_turn() {
    let budget = DownloadBudget::new(IMAGE);
    let (layer, fetched) = layer(&budget);
    let bot = bot(layer, &slow_model());
    let [running, waiting] = ["running", "waiting"].map(|name| {
        let message = album(name, 1);
        (
            message.turn().clone(),
            tokio::spawn(bot.clone().oneshot(message)),
        )
    });
    sleep(Duration::from_secs(1)).await;

    for (turn, call) in [waiting, running] {
        turn.stop();
        assert_eq!(call.await.unwrap().unwrap(), Outcome::Cancelled);
    }
    assert_eq!(*fetched.lock().unwrap(), ["running"]);
    assert_eq!(budget.held(), 0);
}

#[tokio::test(start_paused = true)]
async fn without_deliver_the_reply_holds_what_the_images_take() {
    let budget = DownloadBudget::new(10 * IMAGE);
    let service = layer(&budget).0.layer(answers_nothing());
    let reply = service.oneshot(album("small", 3)).await.unwrap();
    assert_eq!(budget.held(), 3 << 10);
    drop(reply);
    assert_eq!(budget.held(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_second_call_in_one_turn_does_not_wait_for_the_first() {
    let budget = DownloadBudget::new(IMAGE);
    let service = layer(&budget).0.layer(answers_nothing());
    let managed = Turn::new().manage();
    for _ in 0..2 {
        let message = album("twice", 1);
        managed.turn().merge(message.turn());
        let call = service.clone().oneshot(message);
        drop(tokio::time::timeout(TURN, call).await.unwrap().unwrap());
        assert_eq!(budget.held(), IMAGE);
    }
    managed.end(Ending::Finished).await;
    assert_eq!(budget.held(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_resumed_turn_does_not_wait_behind_all_new_ones() {
    let (layer, fetched) = layer(&DownloadBudget::new(IMAGE));
    let outage = || SendError::new(SendErrorKind::Connect, "the platform is down");
    let sink = RecordingSink::new().with_failure(2, outage());
    let sink = ChunkLayer::new(Format::plain().with_limit(12)).layer(sink);
    let resuming = ServiceBuilder::new()
        .layer(InboxLayer::new(MemoryInbox::default(), "bot"))
        .layer(DeliverLayer::new(sink).with_typing(None))
        .layer(layer.clone())
        .layer(SessionLayer::default())
        .service(ScriptedModel::always("A cat sits.\n\nIt is grey."));
    let message = album("resumed", 1).with_id("1");
    resuming.clone().oneshot(message).await.unwrap();
    sleep(Duration::from_millis(10)).await;

    let model = ScriptedModel::always(Script::new().pause(Duration::from_secs(30)).text("ok"));
    let bot = bot(layer, &model);
    join_all((0..20).map(|n| bot.clone().oneshot(album(&n.to_string(), 1)))).await;
    assert_eq!(
        fetched.lock().unwrap()[..4],
        ["resumed", "0", "1", "resumed"]
    );
}

#[tokio::test(start_paused = true)]
async fn the_wait_for_memory_does_not_use_up_a_turns_time() {
    let (layer, _) = layer(&DownloadBudget::new(IMAGE));
    let bot = bot(layer, &slow_model());
    // One at a time, so the last waits for longer than the limit of half an hour.
    let turns = (0..25).map(|n| tokio::spawn(bot.clone().oneshot(album(&n.to_string(), 1))));
    for turn in join_all(turns).await {
        assert_eq!(turn.unwrap().unwrap(), Outcome::Answered);
    }
}
