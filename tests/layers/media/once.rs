//! Each file is fetched and paid for once, through retries and crashes.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use tokio::time::sleep;
use tower::ServiceBuilder;
use tower_reply::{
    Address, DeliverLayer, InboxLayer, SessionLayer,
    inbox::{InboxHandle, MemoryInbox},
    markup::Format,
    message::{BoxBot, ErrorClass, Part, SendErrorKind},
    store::{MemoryRecords, RecordStore},
    testing::{RecordingSink, Script, ScriptedModel},
};

use super::{documents::small_pdf, photos::noise, *};
use crate::support::{by_paragraph, last_prompt, llm_error, send_error};

const MINUTE: Duration = Duration::from_secs(60);
const FILES: [&str; 4] = ["voice", "notes", "pdf", "photo"];

/// What outlives a crash.
struct World {
    platform: Platform,
    inbox: MemoryInbox,
    records: MemoryRecords,
    transcriber: ScriptedModel,
    sink: RecordingSink,
    config: MediaConfig,
}

impl World {
    fn new() -> Self {
        let mut config = MediaConfig::default();
        config.max_image_side = 20;
        Self {
            platform: Platform::default(),
            inbox: MemoryInbox::default(),
            records: MemoryRecords::default(),
            transcriber: ScriptedModel::always("spoken words"),
            sink: RecordingSink::new(),
            config,
        }
    }

    fn start(&self, model: &ScriptedModel) -> (BoxBot, InboxHandle) {
        let inbox = InboxLayer::new(self.inbox.clone(), "bot");
        let sink = by_paragraph(Format::plain()).layer(self.sink.clone());
        let media = self
            .config
            .layer()
            .unwrap()
            .with_store(self.records.clone());
        let bot = ServiceBuilder::new()
            .layer(inbox.clone())
            .layer(DeliverLayer::new(sink).with_typing(None))
            .layer(self.platform.layer())
            .layer(media.with_transcription_model(self.transcriber.clone()))
            .layer(SessionLayer::default())
            .service(model.clone());
        (BoxBot::new(bot), inbox.handle())
    }

    async fn send_files(&self, bot: &BoxBot) {
        let files = [
            self.platform.upload(MediaKind::Audio, "voice", "OggS"),
            // As JSON, this would be past what a turn's checkpoints may hold.
            (self.platform).upload(MediaKind::File, "notes", "\u{1b}".repeat(300_000)),
            self.platform.upload(MediaKind::File, "pdf", small_pdf()),
            self.platform.upload(MediaKind::Image, "photo", noise(40)),
        ];
        let message = direct("Look").with_id("1");
        let message = files.into_iter().fold(message, Inbound::with_attachment);
        bot.clone().oneshot(message).await.unwrap();
    }

    async fn send_voice(&self, bot: &BoxBot, chat: &str) {
        let voice = self.platform.upload(MediaKind::Audio, chat, "OggS");
        let message = Inbound::new(Address::new("test", chat), chat, "").with_id("1");
        let message = message.with_attachment(voice);
        bot.clone().oneshot(message).await.unwrap();
    }

    async fn stored(&self) -> usize {
        self.records.list("media", "", None, 9).await.unwrap().len()
    }

    /// The first message of the model's last prompt has all four files.
    fn assert_all_arrived(&self, model: &ScriptedModel) {
        let prompt = model.prompts().pop().unwrap();
        let question = &prompt.messages()[0];
        for words in ["spoken words", "Room 12", &"\u{1b}".repeat(300_000)] {
            assert!(question.text().contains(words));
        }
        let [_, Part::Image(photo), _, Part::File(pdf)] = question.parts() else {
            panic!("{} parts", question.parts().len())
        };
        assert_eq!(*pdf.source(), MediaSource::Bytes(small_pdf()));
        assert!(photo.size() < noise(40).len() / 2);
        assert_eq!(self.transcriber.calls(), 1);
    }
}

fn down() -> Script {
    Script::new().fail(llm_error(ErrorClass::Overloaded))
}

/// It fails until the flag is set.
fn recovering(answer: &'static str) -> (ScriptedModel, Arc<AtomicBool>) {
    let is_up = Arc::new(AtomicBool::new(false));
    let flag = is_up.clone();
    let script = move |_: &_| match flag.load(Relaxed) {
        true => Script::new().text(answer),
        false => down(),
    };
    (ScriptedModel::from_fn(script), is_up)
}

#[tokio::test(start_paused = true)]
async fn the_retries_in_a_models_outage_fetch_and_transcribe_nothing() {
    let (world, (model, is_up)) = (World::new(), recovering("ok"));
    let (bot, _inbox) = world.start(&model);
    world.send_files(&bot).await;
    sleep(MINUTE).await;
    assert!(model.calls() > 3);
    assert_eq!(world.stored().await, 2);
    is_up.store(true, Relaxed);
    sleep(MINUTE).await;

    assert_eq!(world.sink.texts().last().unwrap(), "ok");
    world.assert_all_arrived(&model);
    assert_eq!(world.platform.fetched(), FILES);
    assert_eq!(world.stored().await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_crash_repeats_no_transcript_and_only_the_downloads_that_found_no_room() {
    for (room, again) in [(1 << 20, &[][..]), (0, &["pdf", "photo"])] {
        let mut world = World::new();
        world.config.max_stored_bytes = room;
        let (bot, inbox) = world.start(&ScriptedModel::always(Script::new().hang()));
        world.send_files(&bot).await;
        sleep(MINUTE / 6).await;
        inbox.abort();

        let model = ScriptedModel::always("ok");
        let _next = world.start(&model);
        sleep(2 * MINUTE).await;
        world.assert_all_arrived(&model);
        assert_eq!(world.platform.fetched(), [&FILES[..], again].concat());
        assert_eq!(world.stored().await, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_resumed_send_puts_the_files_in_the_history_without_a_fetch() {
    let mut world = World::new();
    world.sink = RecordingSink::new().with_failure(2, send_error(SendErrorKind::Connect));
    let model = ScriptedModel::always("One.\n\nTwo.");
    let (bot, _inbox) = world.start(&model);
    world.send_files(&bot).await;
    sleep(5 * MINUTE).await;
    assert_eq!(world.sink.texts(), ["One.", "Two."]);

    bot.clone().oneshot(direct("And?")).await.unwrap();
    sleep(MINUTE).await;
    assert_eq!(model.calls(), 2);
    world.assert_all_arrived(&model);
    assert_eq!(world.platform.fetched(), FILES);
    assert_eq!(world.stored().await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_transcribers_outage_is_waited_out_while_the_model_answers_others() {
    let (mut world, (transcriber, is_up)) = (World::new(), recovering("spoken words"));
    world.transcriber = transcriber;
    let model = ScriptedModel::always("ok");
    let (bot, _inbox) = world.start(&model);
    for chat in 0..30 {
        world.send_voice(&bot, &format!("chat {chat}")).await;
    }
    for _ in 0..20 {
        bot.clone().oneshot(direct("typed")).await.unwrap();
        sleep(MINUTE / 2).await;
    }
    assert_eq!(model.calls(), 20);
    is_up.store(true, Relaxed);
    sleep(MINUTE).await;

    assert_eq!(model.calls(), 50);
    assert!(last_prompt(&model)[0].contains("spoken words"));
    assert!(
        !world
            .sink
            .texts()
            .contains(&lines::NOT_TRANSCRIBED.default_text().into())
    );
    assert_eq!(world.platform.fetched().len(), 30);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_or_an_outage_that_does_not_end_gets_a_line_and_an_answer() {
    let refusal = Script::new().fail(llm_error(ErrorClass::Format));
    for (script, wait) in [(refusal, MINUTE), (down(), 62 * MINUTE)] {
        let mut world = World::new();
        world.transcriber = ScriptedModel::always(script);
        let (bot, _inbox) = world.start(&ScriptedModel::always("ok"));
        world.send_voice(&bot, "ann").await;
        sleep(wait).await;
        let texts = world.sink.texts();
        assert!(
            texts.ends_with(&[lines::NOT_TRANSCRIBED.default_text().into(), "ok".into()]),
            "{texts:?}"
        );
        assert_eq!(world.stored().await, 0);
    }
}
