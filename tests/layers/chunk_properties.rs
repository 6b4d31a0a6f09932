//! `ChunkLayer` on generated text: in each way to deliver, at any token size and speed, the chat
//! ends up with the chunker's pieces. So what `tests/chunker` shows of those holds for the chat.

#[allow(dead_code)]
#[path = "../chunker/formulas.rs"]
mod formulas;
#[allow(dead_code)]
#[path = "../chunker/generate.rs"]
mod generate;
#[allow(dead_code)]
#[path = "../chunker/reading.rs"]
mod reading;

use fastrand::Rng;
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{
    BoxError, ChunkLayer, Delivery, Outbound, Turn,
    chunk::Streaming,
    chunker::{ChunkMode, ChunkOptions, Chunker, Piece},
    markup::Format,
    message::{Action, PieceKind, SendErrorKind},
    testing::{RecordingSink, Script},
};

use crate::support::*;

/// A text, and how it is to be cut.
#[derive(Debug)]
struct Case {
    text: String,
    format: Format,
    options: ChunkOptions,
}

/// `TOWER_REPLY_ROUNDS` multiplies the cases for a longer search.
fn cases(count: u64) -> impl Iterator<Item = (Case, Rng)> {
    let rounds = std::env::var("TOWER_REPLY_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    (0..count * rounds).map(|seed| {
        let mut rng = Rng::with_seed(!seed);
        let text = match seed % 4 {
            0 => generate::document(seed),
            _ => generate::soup(seed),
        };
        let markdown = Format::markdown().with_edits(ms(1_000));
        let formats = [
            markdown,
            Format::telegram(),
            Format::discord(),
            Format::slack(),
        ];
        let (format, limit) = (rng.choice(formats).unwrap(), rng.usize(20..120));
        let mode = [ChunkMode::Length, ChunkMode::Newline][usize::from(rng.u8(..4) == 0)];
        let case = Case {
            // The layer has its own rule for the blank start of a reply.
            text: text.trim_start().to_owned(),
            format: format.with_limit(limit),
            options: ChunkOptions::default().with_mode(mode),
        };
        (case, rng)
    })
}

impl Case {
    fn pieces(&self, streaming: Streaming) -> Vec<Piece> {
        let mut chunker = match streaming {
            Streaming::Block => Chunker::streaming(self.format.clone(), &self.options),
            _ => Chunker::whole(self.format.clone(), &self.options),
        }
        .unwrap();
        chunker.push(&self.text);
        chunker.finish();
        std::iter::from_fn(|| chunker.next_piece()).collect()
    }

    /// The text in tokens of `size` characters, some of them slow.
    fn script(&self, size: usize, rng: &mut Rng) -> Script {
        let characters: Vec<char> = self.text.chars().collect();
        characters
            .chunks(size)
            .fold(Script::new(), |script, token| {
                let pause = [0, 0, 30, 400, 2_500][rng.usize(..5)];
                script.text(String::from_iter(token)).pause(ms(pause))
            })
    }

    async fn check(&self, streaming: Streaming, size: usize, rng: &mut Rng) -> RecordingSink {
        let sink = RecordingSink::new().with_latency(ms([0, 80, 1_500][rng.usize(..3)]));
        let pieces = self.pieces(streaming);
        let texts: Vec<String> = pieces.iter().map(|piece| piece.text().into()).collect();

        // An edit that is no message's last may arrive, and yet time out.
        let (recorder, finals, salt) = (sink.clone(), texts.clone(), rng.usize(..3));
        let flaky = service_fn(move |request: Outbound| {
            let text = request.text().unwrap().to_owned();
            let times_out = request.kind() == PieceKind::Edit
                && text.len() % 3 == salt
                && !finals.contains(&text);
            let call = recorder.clone().oneshot(request);
            async move {
                match call.await? {
                    _ if times_out => Err(BoxError::from(send_error(SendErrorKind::Timeout))),
                    receipt => Ok(receipt),
                }
            }
        });

        let turn = Turn::new();
        let delivery = Delivery::new(chat(), reply(self.script(size, rng))).with_turn(turn.clone());
        let layer = ChunkLayer::new(self.format.clone())
            .with_options(self.options.clone())
            .with_max_messages(usize::MAX)
            .with_streaming(streaming);
        let receipts = layer.layer(flaky).oneshot(delivery).await.unwrap();

        let context = format!("{streaming:?}, {size} at a time, {self:?}");
        let sources: String = pieces.iter().map(Piece::source).collect();
        assert_eq!(sink.texts(), texts, "{context}");
        assert_eq!(receipts.sent().len(), texts.len(), "{context}");
        assert_eq!(turn.delivered(), sources, "{context}");
        sink
    }

    /// Each request is one that the platform takes, and comes no sooner than it allows.
    fn check_steps(&self, sink: &RecordingSink) {
        let steps = sink.attempts();
        for step in &steps {
            let (Action::Text(text) | Action::Edit { text, .. }) = step.outbound.action() else {
                panic!("{step:?}");
            };
            let shown: String = match text.is_markup() {
                true => (reading::read_html(text.as_str()).unwrap().iter())
                    .map(|&(c, _)| c)
                    .collect(),
                false => text.as_str().into(),
            };
            // No unit counts fewer than the code points.
            let fits = shown.chars().count() <= self.format.limit();
            assert!(fits && !shown.trim().is_empty(), "{shown:?} {self:?}");
        }
        let interval = self.format.edit_interval().unwrap();
        let is_paced = (steps.windows(2)).all(|pair| pair[1].at - pair[0].at >= interval);
        assert!(is_paced, "{:?}", timeline(sink));
    }
}

#[tokio::test(start_paused = true)]
async fn edits_are_valid_and_paced_and_end_as_the_pieces_of_the_whole_text() {
    let mut edits = 0;
    for (case, mut rng) in cases(48) {
        for size in [1, rng.usize(2..8), rng.usize(8..200)] {
            let sink = case.check(Streaming::Edit, size, &mut rng).await;
            case.check_steps(&sink);
            edits += sink.attempts().len() - sink.texts().len();
        }
    }
    assert!(edits > 1_000, "only {edits} edits were made");
}

#[tokio::test(start_paused = true)]
async fn blocks_and_whole_replies_are_the_chunkers_pieces() {
    for (case, mut rng) in cases(32) {
        for streaming in [Streaming::Block, Streaming::Off] {
            for size in [1, rng.usize(2..200)] {
                case.check(streaming, size, &mut rng).await;
            }
        }
    }
}
