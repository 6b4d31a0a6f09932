//! Reads a response into a [`Reply`], within limits of time and size.

use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use futures::{FutureExt, Stream, StreamExt, TryStreamExt, future, stream};
use http::{Response, response::Parts};
use sse_stream::SseByteStream;
use tokio::time::{Instant, Sleep, sleep_until, timeout, timeout_at};

use super::{Decode, DecodeError, Output, span::record_error};
use crate::{
    message::{Error, ErrorClass, Event, LlmError, Reply},
    util::{
        Secrets, after, detach,
        net::{Body, TransportError, TransportErrorKind, read_body},
    },
};

/// The most bytes between two signs of progress, and so in one event or an unstreamed reply.
const MAX_EVENT: usize = 8 << 20;
/// Each token costs about 300 bytes of a stream, so this is several times the longest reply.
const MAX_STREAM: usize = 256 << 20;
const MAX_ERROR_BODY: usize = 64 << 10;
/// How long to wait for data that cannot change the outcome: an error's body, or the usage after a
/// finished reply.
const GRACE: Duration = Duration::from_secs(5);
/// A connection that breaks sooner, with no response, may have been stale or have led to no server.
const SENT_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub(super) struct Timeouts {
    pub(super) first_event: Duration,
    pub(super) idle: Duration,
}

/// A call that failed before its reply began.
pub(super) struct Failure {
    pub(super) error: LlmError,
    /// The server's own report of it, if any. It may hold secrets.
    pub(super) report: String,
}

impl From<LlmError> for Box<Failure> {
    fn from(error: LlmError) -> Self {
        let report = String::new();
        Box::new(Failure { error, report })
    }
}

/// Sends a request with `sending`, and reads the response up to its first content.
pub(super) async fn read<D: Decode>(
    sending: impl Future<Output = Result<Response<Body>, TransportError>>,
    mut output: Output,
    timeouts: Timeouts,
    secrets: Secrets,
) -> Result<Reply, Box<Failure>> {
    let began = Instant::now();
    let deadline = after(began, timeouts.first_event);
    let late = |_| silence(false, timeouts);
    let response = timeout_at(deadline, sending).await.map_err(late)?;
    let unanswered = |error: TransportError| {
        let is_sent = error.may_have_been_written() && began.elapsed() >= SENT_AFTER;
        from_transport(&error).with_prompt_sent(is_sent)
    };
    let (head, body) = response.map_err(unanswered)?.into_parts();
    if !head.status.is_success() {
        let report = error_body(Bytes::new(), body).await;
        let error = LlmError::from_response(&head, &report, &secrets);
        return Err(Box::new(Failure { error, report }));
    }

    output.meter.is_running = true;
    let content = timeout_at(deadline, Content::of(&head, body, &secrets)).await;
    let content = content.map_err(late).flatten();
    output.meter.is_running = content.is_ok();
    let mut reader = Reader {
        source: None,
        since_progress: Arc::default(),
        decoder: D::default(),
        output,
        head,
        secrets,
        report: String::new(),
        failure: None,
        timeouts,
        timer: Box::pin(sleep_until(deadline)),
        timer_is_stale: false,
        has_begun: false,
    };
    match content.map_err(|error| error.with_prompt_sent(true))? {
        Content::Whole(whole) => {
            let decoded = reader.feed(&String::from_utf8_lossy(&whole), D::whole);
            reader.close(decoded.err());
        }
        Content::Stream(opening, body) => {
            let chunks = metered(opening, body, reader.since_progress.clone());
            reader.source = Some(SseByteStream::new(chunks));
        }
    }
    while reader.source.is_some() && !reader.output.has_content() {
        future::poll_fn(|cx| reader.poll_step(cx)).await;
    }
    match reader.failure.take() {
        Some(error) => Err(Box::new(Failure {
            error,
            report: reader.report,
        })),
        None => Ok(Reply::new(reader)),
    }
}

/// The body of a response whose status is a success.
enum Content {
    Whole(Vec<u8>),
    Stream(Bytes, Body),
}

impl Content {
    /// The content type is no guide: proxies and small servers get it wrong in both directions.
    async fn of(head: &Parts, mut body: Body, secrets: &Secrets) -> Result<Self, LlmError> {
        let broken = |error| from_transport(&error);
        let opening = opening(&mut body).await.map_err(broken)?;
        match opening[..] {
            [b'<', ..] => {
                let page = error_body(opening, body).await;
                Err(LlmError::from_response(head, &page, secrets))
            }
            [b'{' | b'[', ..] => {
                let rest = read_body(body, MAX_EVENT).await.map_err(broken)?;
                Ok(Self::Whole([opening, rest].concat()))
            }
            // No key is to blame, and another try would fare the same.
            [0x1f, 0x8b, ..] => Err(LlmError::new(
                ErrorClass::Format,
                "the reply is compressed with gzip, though the request ruled that out",
            )),
            _ => Ok(Self::Stream(opening, body)),
        }
    }
}

/// The first chunk that is not blank, from its first byte that is not.
async fn opening(body: &mut Body) -> Result<Bytes, TransportError> {
    let mut skipped = 0;
    while let Some(chunk) = body.try_next().await? {
        let blank = chunk.len() - chunk.trim_ascii_start().len();
        if blank < chunk.len() {
            return Ok(chunk.slice(blank..));
        }
        skipped += blank;
        if skipped > MAX_EVENT {
            return Err(TransportError::too_large(MAX_EVENT));
        }
    }
    Ok(Bytes::new())
}

/// As much of an error's body as arrives within [`GRACE`]. The status alone is enough to classify
/// it.
async fn error_body(opening: Bytes, mut body: Body) -> String {
    let mut text = Vec::from(opening);
    let reading = async {
        while text.len() < MAX_ERROR_BODY
            && let Some(Ok(chunk)) = body.next().await
        {
            text.extend_from_slice(&chunk);
        }
    };
    let _late = timeout(GRACE, reading).await;
    text.truncate(MAX_ERROR_BODY);
    String::from_utf8_lossy(&text).into_owned()
}

/// The error of an exchange that brought no whole response.
fn from_transport(cause: &TransportError) -> LlmError {
    let error = match cause.kind() {
        _ if TransportError::has_local_cause(&Error::new(cause.clone())) => {
            LlmError::local("this process is out of descriptors or memory")
        }
        TransportErrorKind::TooLarge => {
            LlmError::new(ErrorClass::Unknown, "the reply was not read")
        }
        TransportErrorKind::Connect => LlmError::connection("cannot connect to the provider"),
        TransportErrorKind::Timeout => {
            LlmError::connection("the connection timed out").with_class(ErrorClass::Timeout)
        }
        TransportErrorKind::Closed | TransportErrorKind::Other => {
            LlmError::connection("the connection to the provider failed")
        }
    };
    error.with_source(cause.clone())
}

/// Whether `data` has an error object, though in a shape that the decoder could not read.
fn is_error_report(data: &str) -> bool {
    let json: serde_json::Value = serde_json::from_str(data).unwrap_or_default();
    // Gemini may wrap its error in an array.
    !json.get(0).unwrap_or(&json)["error"].is_null()
}

fn silence(has_begun: bool, timeouts: Timeouts) -> LlmError {
    let message = if has_begun {
        format!("the model fell silent for {:?}", timeouts.idle)
    } else {
        format!("the model did not begin within {:?}", timeouts.first_event)
    };
    LlmError::new(ErrorClass::Timeout, message)
}

/// The provider is up, and this is its answer. Asking again would only pay for more blanks.
fn only_blanks() -> LlmError {
    let message = "the model wrote only blanks until the timeout";
    LlmError::new(ErrorClass::Timeout, message)
        .with_should_retry(false)
        .with_transient(false)
}

/// serde quotes a value of the wrong type, which may be the reply's text.
fn without_input(error: &serde_json::Error) -> String {
    let text = error.to_string();
    match text.rsplit_once(", expected ") {
        Some((_, expected)) => format!("expected {expected}"),
        None => text,
    }
}

/// The chunks of a stream, which fail when they pass a cap, since the SSE parser has none.
fn metered(opening: Bytes, body: Body, since_progress: Arc<AtomicUsize>) -> Body {
    let mut total = 0;
    let chunks = stream::iter([Ok(opening)]).chain(body).map(move |chunk| {
        let chunk = chunk?;
        total += chunk.len();
        if total > MAX_STREAM {
            Err(TransportError::too_large(MAX_STREAM))
        } else if since_progress.fetch_add(chunk.len(), Ordering::Relaxed) > MAX_EVENT {
            Err(TransportError::too_large(MAX_EVENT))
        } else {
            Ok(chunk)
        }
    });
    // Some servers leave out the blank line after their last event.
    let blank_line = stream::iter([Ok(Bytes::from_static(b"\n\n"))]);
    chunks.chain(blank_line).boxed()
}

/// Decodes a response into events.
struct Reader<D> {
    /// Gone once the reply is over.
    source: Option<SseByteStream<Body>>,
    since_progress: Arc<AtomicUsize>,
    decoder: D,
    output: Output,
    head: Parts,
    secrets: Secrets,
    /// The error that the server sent inside its response.
    report: String,
    failure: Option<LlmError>,
    timeouts: Timeouts,
    timer: Pin<Box<Sleep>>,
    /// The timer restarts when the wait does, so a slow reader is not taken for a slow model.
    timer_is_stale: bool,
    has_begun: bool,
}

impl<D: Decode> Reader<D> {
    fn feed(
        &mut self,
        data: &str,
        decode: impl FnOnce(&mut D, &str, &mut Output) -> Result<(), DecodeError>,
    ) -> Result<(), LlmError> {
        let decoded = if data.len() > MAX_EVENT {
            Err(DecodeError::TooLarge)
        } else {
            decode(&mut self.decoder, data, &mut self.output)
        };
        decoded.map_err(|error| match error {
            DecodeError::Unreadable(error) if error.is_eof() => {
                LlmError::connection("the reply ended in the middle of an event")
            }
            DecodeError::Unreadable(error) if !is_error_report(data) => {
                let message = format!("the reply is unreadable: {}", without_input(&error));
                LlmError::new(ErrorClass::Unknown, message)
            }
            DecodeError::Reported | DecodeError::Unreadable(_) => {
                self.report = data.to_owned();
                let error = LlmError::from_response(&self.head, data, &self.secrets);
                match error.class() {
                    ErrorClass::Unknown if D::BLAMES_REQUEST => {
                        error.with_class(ErrorClass::Format)
                    }
                    _ => error,
                }
            }
            DecodeError::TooLarge => {
                LlmError::new(ErrorClass::Unknown, "the reply is too large to hold")
            }
        })
    }

    /// Handles one event, the end of the stream, or a timeout.
    fn poll_step(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(source) = &mut self.source else {
            return Poll::Ready(());
        };
        let step = match source.poll_next_unpin(cx) {
            Poll::Ready(Some(Ok(event))) => self.decode(&event),
            Poll::Ready(Some(Err(error))) => {
                let error = Error::new(error);
                Err(match error.find() {
                    Some(cause) => from_transport(cause),
                    None => LlmError::connection(format!("the stream is broken: {error}")),
                })
            }
            Poll::Ready(None) => {
                self.output.end();
                Ok(())
            }
            Poll::Pending => Err(ready!(self.poll_silence(cx))),
        };
        if step.is_err() || self.output.has_ended() {
            self.close(step.err());
        }
        Poll::Ready(())
    }

    fn decode(&mut self, event: &sse_stream::Sse) -> Result<(), LlmError> {
        let data = event.data.as_deref().unwrap_or_default().trim();
        if event.event.as_deref() == Some("error") {
            self.feed(data, |_, _, _| Err(DecodeError::Reported))?;
        } else if data.starts_with(['{', '[']) {
            // Anything else is some server's keep-alive.
            self.feed(data, D::event)?;
        }
        if self.output.take_progress() {
            self.since_progress.store(0, Ordering::Relaxed);
            self.timer_is_stale = true;
            self.has_begun = true;
        }
        Ok(())
    }

    fn poll_silence(&mut self, cx: &mut Context<'_>) -> Poll<LlmError> {
        if self.timer_is_stale {
            self.timer_is_stale = false;
            let mut limit = self.timeouts.idle;
            if self.output.is_finished() {
                limit = limit.min(GRACE);
            }
            self.timer.as_mut().reset(after(Instant::now(), limit));
        }
        self.timer
            .poll_unpin(cx)
            .map(|()| match self.output.is_writing_blanks() {
                true => only_blanks(),
                false => silence(self.has_begun, self.timeouts),
            })
    }

    fn close(&mut self, cause: Option<LlmError>) {
        if let (Some(source), None) = (self.source.take(), &cause) {
            // Only a body that was read to its end lets its connection be used again.
            let rest = source.for_each(|_| future::ready(()));
            detach(timeout(GRACE, rest).map(drop).boxed());
        }
        let failure = self.output.close(cause).err();
        self.failure = failure.map(|error| error.with_prompt_sent(true));
    }
}

impl<D: Decode> Stream for Reader<D> {
    type Item = Result<Event, LlmError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            if let Some(event) = self.output.next() {
                return Poll::Ready(Some(Ok(event)));
            }
            if self.source.is_none() {
                let Some(error) = self.failure.take() else {
                    return Poll::Ready(None);
                };
                record_error(&self.output.meter.span, &error);
                return Poll::Ready(Some(Err(error.with_scrubbed(true))));
            }
            ready!(self.poll_step(cx));
        }
    }
}
