//! Two layers of your own in the default stack: a redactor of streamed text, and a FAQ that answers
//! without the model. `docs/writing-a-layer.md` explains them.

use std::{
    sync::{Arc, Mutex},
    task::{Context, Poll},
};

use futures::future::{Either, Ready, ok};
use tower::{Layer, Service, ServiceExt, service_fn, util::MapResponseLayer};
use tower_reply::{markup::Format, message::Event, *};

/// Hides card numbers: 13 or more digits, with only spaces and dashes between them.
fn hide_cards(line: &str) -> String {
    let (mut shown, mut rest) = (String::new(), line);
    while let Some(start) = rest.find(|c: char| c.is_ascii_digit()) {
        let (before, from_digit) = rest.split_at(start);
        let end = from_digit.find(|c: char| !c.is_ascii_digit() && c != ' ' && c != '-');
        let number = from_digit[..end.unwrap_or(from_digit.len())].trim_end_matches([' ', '-']);
        let is_card = number.bytes().filter(u8::is_ascii_digit).count() >= 13;
        shown.extend([before, if is_card { "(hidden)" } else { number }]);
        rest = &from_digit[number.len()..];
    }
    shown + rest
}

/// Questions, and their answers in Markdown.
type Answers = &'static [(&'static str, &'static str)];

struct FaqLayer(Answers);

impl<S> Layer<S> for FaqLayer {
    type Service = Faq<S>;

    fn layer(&self, inner: S) -> Faq<S> {
        Faq {
            inner,
            answers: self.0,
        }
    }
}

#[derive(Clone)]
struct Faq<S> {
    inner: S,
    answers: Answers,
}

impl<S: Service<Inbound, Response = Reply> + Clone> Service<Inbound> for Faq<S> {
    type Response = Reply;
    type Error = S::Error;
    type Future = Either<Ready<Result<Reply, S::Error>>, S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, message: Inbound) -> Self::Future {
        let asked = message.text().trim().trim_end_matches('?');
        let mut answers = self.answers.iter();
        match answers.find(|(question, _)| question.eq_ignore_ascii_case(asked)) {
            Some((_, answer)) if turn::needs_answer(&message) => {
                // The inner service may have reserved a permit for this call. A clone has none.
                self.inner = self.inner.clone();
                Either::Left(ok(Reply::text(*answer)))
            }
            _ => Either::Right(self.inner.call(message)),
        }
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    // Stands in for a provider, whose deltas end anywhere.
    let model = service_fn(async |_: Prompt| {
        let deltas = ["Room 12 is paid with 4111 11", "11 1111 1", "111."];
        Ok::<_, BoxError>(Reply::from_events(deltas.map(Event::text)))
    });
    let chat = Arc::new(Mutex::new(Vec::new()));
    let shown = chat.clone();
    let sink = service_fn(move |piece: Outbound| {
        shown
            .lock()
            .unwrap()
            .extend(piece.text().map(str::to_owned));
        ok::<_, BoxError>(Receipt::default())
    });

    let redact = MapResponseLayer::new(|reply: Reply| reply.map_text(hide_cards));
    let faq = FaqLayer(&[("when is breakfast", "From **7** to **10**.")]);
    let bot = DefaultStack::new(model, sink, Format::plain())
        .with_layer(Stage::ANSWER, faq)
        .with_layer(Stage::MODEL, redact)
        .build();

    for text in ["When is breakfast?", "How did I pay?"] {
        let message = Inbound::new(Address::new("demo", "1"), "ann", text);
        bot.clone().oneshot(message).await?;
    }
    let chat = chat.lock().unwrap();
    assert_eq!(*chat, ["From 7 to 10.", "Room 12 is paid with (hidden)."]);
    println!("{}", chat.join("\n"));
    Ok(())
}
