//! Reads as much of a response as it takes to classify it, within limits of size and time.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response, StatusCode, header, response::Parts};
use http_body::Body;
use tokio::time::{Instant, timeout, timeout_at};

use super::{
    failure::HttpFailure,
    first_output::{BodyStart, MAX_REPORT, Scanner},
    replay::{Progress, ReplayBody},
};
use crate::{
    message::{BoxError, LlmError},
    util::{Secrets, body::is_event_stream},
};

/// How long an error's body is waited for. The status still gives a class if nothing comes.
const REPORT_WAIT: Duration = Duration::from_secs(5);
/// How long a model's 200 is held for its first output, by default.
pub(crate) const FIRST_OUTPUT_WAIT: Duration = Duration::from_secs(180);

/// What a failover layer tells a retry layer below it, in a request's extensions. The
/// [`Target`](crate::message::Target) is there too.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct FailoverHint {
    /// Whether it tries another target after any failure, and not only after a refusal.
    pub handles_any_failure: bool,
    /// How long it holds a 200 for its first output, if the request asks a model.
    pub first_output_wait: Option<Duration>,
}

/// In a response's extensions: a retry layer has waited in vain for the first output, so a failover
/// layer above does not wait again.
#[derive(Clone, Copy, Debug)]
pub struct NoOutputInTime;

pub(crate) enum Inspection {
    Fine,
    Failed(HttpFailure),
    /// A model's 200 has shown neither output nor an error in time.
    Silent,
}

/// Asks for a response that can be read as it comes.
pub(crate) fn refuse_compression(headers: &mut HeaderMap) {
    // If the map is full, the response may be compressed, and is then classified by its status
    // alone.
    let _full = headers.try_insert(
        header::ACCEPT_ENCODING,
        HeaderValue::from_static("identity"),
    );
}

/// Whether the body is compressed, and so cannot be read.
pub(crate) fn is_encoded(headers: &HeaderMap) -> bool {
    let mut codings = headers.get_all(header::CONTENT_ENCODING).iter();
    codings.any(|coding| !coding.as_bytes().eq_ignore_ascii_case(b"identity"))
}

/// Classifies a response. With `output_by`, it is a model's, and a 200 is read up to its first output.
/// `secrets` is called only for a failure.
pub(crate) async fn inspect<B: Body<Data = Bytes, Error: Into<BoxError>>>(
    response: Response<B>,
    output_by: Option<Instant>,
    secrets: impl FnOnce() -> Secrets,
) -> (Response<ReplayBody<B>>, Inspection) {
    let (mut head, body) = response.into_parts();
    let mut body = ReplayBody::new(body);
    let is_readable = !is_encoded(&head.headers);

    let inspection = if head.status.as_u16() >= 400 {
        if is_readable {
            let reading = async { while let Progress::More = body.read_more(MAX_REPORT).await {} };
            let _late = timeout(REPORT_WAIT, reading).await;
        }
        Inspection::Failed(HttpFailure::of_response(
            &head,
            body.start(),
            output_by.is_some(),
            &secrets(),
        ))
    } else if head.extensions.remove::<NoOutputInTime>().is_some() {
        Inspection::Silent
    } else if let Some(deadline) =
        output_by.filter(|_| head.status == StatusCode::OK && is_readable)
    {
        let reading = timeout_at(deadline, first_output(&head, &mut body, secrets));
        reading.await.unwrap_or(Inspection::Silent)
    } else {
        Inspection::Fine
    };
    (Response::from_parts(head, body), inspection)
}

/// Reads a model's 200 until it shows output or an error.
async fn first_output<B: Body<Data = Bytes, Error: Into<BoxError>>>(
    head: &Parts,
    body: &mut ReplayBody<B>,
    secrets: impl FnOnce() -> Secrets,
) -> Inspection {
    let mut scanner = Scanner::default();
    let start = loop {
        match body.read_more(scanner.cap()).await {
            Progress::More => {
                if let Some(start) = scanner.scan(body.start()) {
                    break Some(start);
                }
            }
            Progress::CapReached => return Inspection::Fine,
            Progress::End => break scanner.finish(body.start()),
            Progress::Broken(error) => return Inspection::Failed(HttpFailure::started(error)),
        }
    };
    Inspection::Failed(match start {
        Some(BodyStart::Output) => return Inspection::Fine,
        Some(BodyStart::Error(report)) => HttpFailure::of_response(head, &report, true, &secrets()),
        None if body.start().is_empty() && !is_event_stream(&head.headers) => {
            return Inspection::Fine;
        }
        None => HttpFailure::started(LlmError::connection("the stream ended before any output")),
    })
}
