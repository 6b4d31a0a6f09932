//! The requests of streamable HTTP, over an [`HttpService`](crate::transport::HttpService).

use std::{
    collections::HashMap,
    error::Error as StdError,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use http::{
    HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri, header::ACCEPT,
};
use rmcp::{
    ErrorData,
    model::{ClientJsonRpcMessage, ClientRequest, JsonRpcMessage, ServerJsonRpcMessage},
    transport::{
        StreamableHttpClientTransport,
        common::client_side_sse::ExponentialBackoff,
        streamable_http_client::{
            SseError, StreamableHttpClient, StreamableHttpClientTransportConfig,
            StreamableHttpError, StreamableHttpPostResponse as PostResponse,
        },
    },
};
use rmcp_sse::{Sse, SseStream};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::{
    transport::{Body, Transport, TransportError, TransportErrorKind, read_body},
    util::body::is_event_stream,
};

/// The most bytes in one message of a server: a line, a body or an event.
pub(super) const MAX_MESSAGE_BYTES: usize = 16 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
/// rmcp's default is 16, with which a few slow calls would hold up every chat.
const MAX_REQUESTS: usize = 1024;
const MAX_RESUMPTIONS: usize = 3;
/// The bounds on a server's `retry` field, in milliseconds.
const RESUME_AFTER_MS: (u64, u64) = (100, 60_000);

const SESSION_ID: &str = "mcp-session-id";
const EVENT_STREAM: &str = "text/event-stream";

type Events = BoxStream<'static, Result<Sse, SseError>>;
type Failure = StreamableHttpError<HttpError>;
type ProtocolHeaders = HashMap<HeaderName, HeaderValue>;

/// A request that brought no message. It quotes neither the request nor the response.
#[derive(Debug, thiserror::Error)]
pub(super) enum HttpError {
    #[error(transparent)]
    Transport(#[from] TransportError),
    #[error("the server answered HTTP {0}{hint}", hint = hint(*.0))]
    Status(StatusCode),
    #[error("the server no longer knows the session")]
    SessionExpired,
    #[error("the answer is not an MCP message")]
    Unreadable,
}

fn hint(status: StatusCode) -> &'static str {
    match status.as_u16() {
        300..=399 => "; redirects are not followed, so check `url`",
        401 | 403 => "; check `headers`",
        404 | 405 => "; check that `url` is its streamable HTTP endpoint",
        _ => "",
    }
}

impl HttpError {
    /// Finds it in the error of rmcp's transport.
    pub(super) fn find<'a>(error: &'a (dyn StdError + 'static)) -> Option<&'a Self> {
        match error.downcast_ref::<Failure>()? {
            Failure::Client(error) => Some(error),
            _ => None,
        }
    }

    /// Whether the server is known not to have acted on the request.
    pub(super) fn had_no_effect(&self) -> bool {
        match self {
            Self::Transport(error) => !error.may_have_been_written(),
            Self::Status(status) => turns_away(*status),
            Self::SessionExpired => true,
            Self::Unreadable => false,
        }
    }
}

/// A proxy answers 408, 460 or 499 when it has given up on a request that it passed on.
fn turns_away(status: StatusCode) -> bool {
    matches!(status.as_u16(), 307 | 308 | 400..=407 | 409..=431)
}

impl From<HttpError> for Failure {
    fn from(error: HttpError) -> Self {
        Self::Client(error)
    }
}

/// Where a server is. rmcp is told neither the address nor the headers, so it cannot log them.
pub(super) struct Endpoint {
    pub(super) transport: Transport,
    pub(super) uri: Uri,
    pub(super) headers: HeaderMap,
}

/// The client of one connection.
#[derive(Clone)]
pub(super) struct Client {
    pub(super) endpoint: Arc<Endpoint>,
    /// Is told when a stream cannot be opened, since the server may be gone.
    pub(super) recheck: Arc<Notify>,
    /// Ends every request. rmcp would wait for those of a handshake for ever.
    pub(super) closed: CancellationToken,
}

impl Client {
    pub(super) fn into_transport(self) -> StreamableHttpClientTransport<Self> {
        // With a new session, rmcp would send the refused call again.
        let mut config = StreamableHttpClientTransportConfig::default()
            .reinit_on_expired_session(false)
            .max_concurrent_requests(MAX_REQUESTS);
        // To resume is a GET for the rest of the answer, and does not repeat the call.
        let mut resumptions = ExponentialBackoff::default();
        resumptions.max_times = Some(MAX_RESUMPTIONS);
        config.retry_config = Arc::new(resumptions);
        StreamableHttpClientTransport::with_client(self, config)
    }

    fn request(
        &self,
        method: Method,
        session: Option<&str>,
        protocol_headers: ProtocolHeaders,
    ) -> Request<Bytes> {
        let mut request = Request::new(Bytes::new());
        *request.method_mut() = method;
        *request.uri_mut() = self.endpoint.uri.clone();
        let headers = request.headers_mut();
        headers.clone_from(&self.endpoint.headers);
        headers.extend(protocol_headers);
        let accepted = HeaderValue::from_static("application/json, text/event-stream");
        headers.insert(ACCEPT, accepted);
        set_header(&mut request, SESSION_ID, session);
        request
    }

    async fn send(&self, request: Request<Bytes>) -> Result<Response<Body>, HttpError> {
        let response = self.endpoint.transport.send(request);
        let Some(response) = self.closed.run_until_cancelled(response).await else {
            let kind = TransportErrorKind::Closed;
            return Err(TransportError::new(kind, "the connection was closed").into());
        };
        let closed = self.closed.clone().cancelled_owned();
        Ok(response?.map(|body| body.take_until(closed).boxed()))
    }

    async fn post(
        &self,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        headers: ProtocolHeaders,
    ) -> Result<PostResponse, Failure> {
        let mut request = self.request(Method::POST, session.as_deref(), headers);
        set_header(&mut request, "content-type", Some("application/json"));
        *request.body_mut() = serde_json::to_vec(&message)?.into();
        let response = self.send(request).await?;

        let status = response.status();
        if status == StatusCode::NOT_FOUND && session.is_some() {
            return Err(HttpError::SessionExpired.into());
        }
        let JsonRpcMessage::Request(asked) = message else {
            return match status.is_success() {
                true => Ok(PostResponse::Accepted),
                false => Err(HttpError::Status(status).into()),
            };
        };
        if !status.is_success() {
            // Some servers answer 400 for a session that they do not know.
            let is_list = matches!(asked.request, ClientRequest::ListToolsRequest(_));
            if is_list && status == StatusCode::BAD_REQUEST && session.is_some() {
                return Err(HttpError::SessionExpired.into());
            }
            let error = refusal(response, &asked.request).await?;
            let message = ServerJsonRpcMessage::error(error, Some(asked.id));
            return Ok(PostResponse::Json(message, None));
        }
        if status == StatusCode::ACCEPTED {
            return Ok(PostResponse::Accepted);
        }
        let session = response.headers().get(SESSION_ID);
        let session = session.and_then(|id| Some(id.to_str().ok()?.to_owned()));
        if is_event_stream(response.headers()) {
            return Ok(PostResponse::Sse(events(response.into_body()), session));
        }
        let message = read_message(response, MAX_MESSAGE_BYTES).await?;
        Ok(PostResponse::Json(message, session))
    }

    async fn get(&self, request: Request<Bytes>) -> Result<Events, Failure> {
        let failure = match self.send(request).await {
            Ok(response) => match response.status() {
                StatusCode::OK if is_event_stream(response.headers()) => {
                    return Ok(events(response.into_body()));
                }
                StatusCode::METHOD_NOT_ALLOWED => return Err(Failure::ServerDoesNotSupportSse),
                status if status.is_server_error() => HttpError::Status(status).into(),
                // Not `SessionExpired`, which rmcp would turn into the server's answer to the call.
                _ => Failure::ServerDoesNotSupportSse,
            },
            Err(error) => error.into(),
        };
        self.recheck.notify_one();
        Err(failure)
    }
}

impl StreamableHttpClient for Client {
    type Error = HttpError;

    async fn post_message(
        &self,
        _: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: ProtocolHeaders,
    ) -> Result<PostResponse, Failure> {
        self.post(message, session, headers).await
    }

    async fn get_stream(
        &self,
        _: Arc<str>,
        session: Option<Arc<str>>,
        last_event_id: Option<String>,
        _: Option<String>,
        headers: ProtocolHeaders,
    ) -> Result<Events, Failure> {
        let mut request = self.request(Method::GET, session.as_deref(), headers);
        set_header(&mut request, "accept", Some(EVENT_STREAM));
        set_header(&mut request, "last-event-id", last_event_id.as_deref());
        self.get(request).await
    }

    async fn delete_session(
        &self,
        _: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: ProtocolHeaders,
    ) -> Result<(), Failure> {
        let request = self.request(Method::DELETE, Some(&session), headers);
        Ok(self.send(request).await.map(drop)?)
    }
}

fn set_header(request: &mut Request<Bytes>, name: &'static str, value: Option<&str>) {
    if let Some(value) = value.and_then(|value| HeaderValue::from_str(value).ok()) {
        request.headers_mut().insert(name, value);
    }
}

async fn read_message(
    response: Response<Body>,
    cap: usize,
) -> Result<ServerJsonRpcMessage, HttpError> {
    let body = read_body(response.into_body(), cap).await?;
    serde_json::from_slice(&body).map_err(|_| HttpError::Unreadable)
}

/// The JSON-RPC error in a response that is no success. A server of the older era may refuse the
/// probe for the newer one without such an error, so one is made up.
async fn refusal(response: Response<Body>, asked: &ClientRequest) -> Result<ErrorData, HttpError> {
    let status = response.status();
    let is_probe = matches!(asked, ClientRequest::DiscoverRequest(_));
    let is_call = matches!(asked, ClientRequest::CallToolRequest(_));
    if !status.is_client_error()
        || matches!(status.as_u16(), 401 | 403 | 408 | 429)
        || (is_call && !turns_away(status))
    {
        return Err(HttpError::Status(status));
    }
    match read_message(response, MAX_ERROR_BYTES).await {
        Ok(JsonRpcMessage::Error(error)) => Ok(error.error),
        _ if is_probe => Ok(ErrorData::invalid_request(status.to_string(), None)),
        _ => Err(HttpError::Status(status)),
    }
}

fn events(body: Body) -> Events {
    let unfinished = Arc::new(AtomicUsize::new(0));
    let counted = unfinished.clone();
    let body = body.map(move |chunk| {
        let chunk = chunk?;
        if counted.fetch_add(chunk.len(), Relaxed) + chunk.len() > MAX_MESSAGE_BYTES {
            let kind = TransportErrorKind::TooLarge;
            return Err(TransportError::new(kind, "an event is too large"));
        }
        Ok(chunk)
    });
    let checked = move |event: Result<Sse, SseError>| match event {
        Ok(mut event) => {
            unfinished.store(0, Relaxed);
            let (least, most) = RESUME_AFTER_MS;
            event.retry = event.retry.map(|wait| wait.clamp(least, most));
            vec![Ok(event)]
        }
        Err(error @ SseError::Body(_)) if unfinished.load(Relaxed) <= MAX_MESSAGE_BYTES => {
            vec![Err(error)]
        }
        // To resume would bring the same event again. An empty id makes rmcp forget its place.
        Err(error) => vec![Ok(Sse::default().id("")), Err(error)],
    };
    let events = SseStream::from_bytes_stream(body).map(checked);
    events.flat_map(stream::iter).boxed()
}
