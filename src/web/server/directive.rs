use std::{
    fmt,
    ops::Deref,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use tower::{Layer, Service};

use super::{
    Extract, Handler, JsonPointer, ResponseBody, Served, pass,
    read::{BodyLimits, body_limit_builders},
};
use crate::{
    directive::DirectiveLayer,
    message::{Address, BoxError, Directive, Inbound},
    util::{inner_accessors, take_ready},
    web::{OrLiteral, ResponseFuture},
};

impl DirectiveLayer {
    /// Wraps an HTTP handler, and moves the directives in the string at a JSON pointer to the
    /// request's [`FoundDirectives`].
    ///
    /// # Panics
    ///
    /// If `text` is a [literal](OrLiteral) that is not a JSON pointer, such as `/message/text`.
    #[track_caller]
    pub fn for_json(self, text: impl OrLiteral<JsonPointer>) -> HttpDirectiveLayer {
        HttpDirectiveLayer {
            directives: self,
            text: text.into_value(),
            is_owner: Arc::new(|_| false),
            bot_name: None,
            limits: BodyLimits::default(),
        }
    }
}

/// The directives of a request, in the order of its text.
///
/// [`HttpDirectiveLayer`] puts one in the extensions of every request, so extracting it cannot fail.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FoundDirectives(Vec<Directive>);

impl Deref for FoundDirectives {
    type Target = [Directive];

    fn deref(&self) -> &[Directive] {
        &self.0
    }
}

/// [`DirectiveLayer`] for an HTTP handler. It rewrites the body, so verify signatures outside it.
#[derive(Clone)]
#[must_use]
pub struct HttpDirectiveLayer {
    directives: DirectiveLayer,
    text: JsonPointer,
    is_owner: Extract<bool>,
    bot_name: Option<Arc<str>>,
    limits: BodyLimits,
}

impl HttpDirectiveLayer {
    /// Says which requests may use the directives that are for owners. By default none may.
    ///
    /// Below Debounce it sees only the last request of a burst, so key bursts on the sender.
    pub fn with_owner(
        mut self,
        is_owner: impl Fn(&Request<Bytes>) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.is_owner = Arc::new(is_owner);
        self
    }

    /// Names the bot, without the `@`, so that a mention may come before a directive.
    pub fn with_bot_name(mut self, name: impl Into<Arc<str>>) -> Self {
        self.bot_name = Some(name.into());
        self
    }

    body_limit_builders!();

    fn clean(&self, request: &mut Request<Bytes>) -> Option<FoundDirectives> {
        let field = self.text.text(request.body())?;
        let mut message = Inbound::new(Address::new("http", ""), "", field.text.as_str())
            .with_owner((self.is_owner)(request));
        if let Some(name) = &self.bot_name {
            message = message.with_bot_name(name.clone());
        }
        let message = self.directives.annotate(message);
        field.replace(request, message.text());
        Some(FoundDirectives(message.directives().to_vec()))
    }

    async fn serve<S: Handler>(self, handler: S, mut request: Request<Bytes>) -> Served<S> {
        let found = self.clean(&mut request).unwrap_or_default();
        request.extensions_mut().insert(found);
        pass(handler, request).await
    }
}

impl<S: Handler> Layer<S> for HttpDirectiveLayer {
    type Service = HttpDirectives<S>;

    fn layer(&self, inner: S) -> Self::Service {
        HttpDirectives {
            inner,
            layer: self.clone(),
        }
    }
}

impl fmt::Debug for HttpDirectiveLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpDirectiveLayer")
            .field("directives", &self.directives)
            .field("text", &self.text)
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}

/// The service of [`HttpDirectiveLayer`].
#[derive(Clone, Debug)]
pub struct HttpDirectives<S> {
    inner: S,
    layer: HttpDirectiveLayer,
}

impl<S> HttpDirectives<S> {
    inner_accessors!();
}

impl<S, B> Service<Request<B>> for HttpDirectives<S>
where
    S: Handler,
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<ResponseBody<S::Body>>;
    type Error = S::Error;
    type Future = ResponseFuture<Served<S>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (handler, layer) = (take_ready(&mut self.inner), self.layer.clone());
        ResponseFuture::new(async move {
            match layer.limits.read(request).await {
                Ok(request) => layer.serve(handler, request).await,
                Err(unread) => Ok(unread.into_response()),
            }
        })
    }
}
