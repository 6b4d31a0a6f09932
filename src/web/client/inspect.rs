//! Reads as much of a response as it takes to judge it, within limits of size and time.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response, StatusCode, header};
use http_body::Body;
use tokio::time::{Instant, timeout, timeout_at};

use super::{
    fault::Fault,
    first_output::{MAX_REPORT, Opening, Scanner},
    replay::{Progress, ReplayBody},
};
use crate::{message::BoxError, util::Secrets};

/// How long an error's body is waited for. The status still gives a class if nothing comes.
const REPORT_WAIT: Duration = Duration::from_secs(5);
/// How long a model's 200 is held for its first output, by default.
pub(crate) const FIRST_OUTPUT_WAIT: Duration = Duration::from_secs(180);

/// From failover to retry, in a request's extensions.
#[derive(Clone, Copy)]
pub(crate) struct FromFailover {
    /// Whether it moves on after any fault of a target, and not only after a refusal.
    pub(crate) takes_any_fault: bool,
    /// How long it holds a 200 for its first output, if the request asks a model.
    pub(crate) first_output_wait: Option<Duration>,
}

/// From retry to failover, in a response's extensions: the wait for output has been spent.
#[derive(Clone, Copy)]
pub(crate) struct StayedSilent;

pub(crate) enum Finding {
    Fine,
    Failed(Fault),
    /// A model's 200 has shown neither output nor an error in time.
    Silent,
}

/// Asks for a response that can be read as it comes.
pub(crate) fn refuse_compression(headers: &mut HeaderMap) {
    // A map that is full keeps what it has, and a compressed response is judged by its status.
    let _full = headers.try_insert(
        header::ACCEPT_ENCODING,
        HeaderValue::from_static("identity"),
    );
}

/// Judges a response. With `output_by`, it is a model's, and a 200 is read up to its first output.
pub(crate) async fn inspect<B: Body<Data = Bytes, Error: Into<BoxError>>>(
    response: Response<B>,
    output_by: Option<Instant>,
    secrets: &Secrets,
) -> (Response<ReplayBody<B>>, Finding) {
    let (mut head, body) = response.into_parts();
    let mut body = ReplayBody::new(body);
    let is_readable = head
        .headers
        .get(header::CONTENT_ENCODING)
        .is_none_or(|coding| coding.as_bytes().eq_ignore_ascii_case(b"identity"));

    let finding = if head.status.as_u16() >= 400 {
        if is_readable {
            let reading = async { while let Progress::More = body.read_more(MAX_REPORT).await {} };
            let _late = timeout(REPORT_WAIT, reading).await;
        }
        Finding::Failed(Fault::of_response(
            &head,
            body.start(),
            output_by.is_some(),
            secrets,
        ))
    } else if head.extensions.remove::<StayedSilent>().is_some() {
        Finding::Silent
    } else if let Some(deadline) =
        output_by.filter(|_| head.status == StatusCode::OK && is_readable)
    {
        match timeout_at(deadline, opening(&mut body)).await {
            Ok(Ok(Opening::Output)) => Finding::Fine,
            Ok(Ok(Opening::Error(report))) => {
                Finding::Failed(Fault::of_response(&head, &report, true, secrets))
            }
            Ok(Err(None)) if !is_event_stream(&head.headers) && body.start().is_empty() => {
                Finding::Fine
            }
            Ok(Err(fault)) => Finding::Failed(fault.unwrap_or_else(Fault::cut_short)),
            Err(_) => Finding::Silent,
        }
    } else {
        Finding::Fine
    };
    (Response::from_parts(head, body), finding)
}

/// How a body begins. The error is `None` if the body ended first, and its fault if it broke.
async fn opening<B: Body<Data = Bytes, Error: Into<BoxError>>>(
    body: &mut ReplayBody<B>,
) -> Result<Opening, Option<Fault>> {
    let mut scanner = Scanner::default();
    loop {
        match body.read_more(scanner.cap()).await {
            Progress::More => {
                if let Some(opening) = scanner.scan(body.start()) {
                    return Ok(opening);
                }
            }
            Progress::CapReached => return Ok(Opening::Output),
            Progress::End => return scanner.finish(body.start()).ok_or(None),
            Progress::Broken(error) => return Err(Some(Fault::of_body(error))),
        }
    }
}

fn is_event_stream(headers: &HeaderMap) -> bool {
    let kind = headers.get(header::CONTENT_TYPE);
    kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
}
