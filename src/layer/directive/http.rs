use std::sync::Arc;

use bytes::Bytes;
use http::Request;

use super::{DirectiveLayer, Directives};
use crate::{
    message::{Address, Inbound},
    util::{body::BodyLimits, debug_fields},
    web::{
        FoundDirectives, Handler, JsonPointer, OrLiteral,
        server::{
            Extract, MissingField, Served, body_limit_builders, http_service, pass, unadapted,
        },
    },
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
        let text = text.into_value();
        HttpDirectiveLayer {
            directives: self,
            missing: MissingField::new(format!("a text at `{text}`"), "no directives are read"),
            text,
            is_owner: Arc::new(|_| false),
            bot_name: None,
            limits: BodyLimits::default(),
        }
    }
}

/// [`DirectiveLayer`] for an HTTP handler. It rewrites the body, so verify signatures outside it.
///
/// Use it to let people write `/think high` to a service of your own. Put it below Debounce, so that
/// it reads the merged text.
///
/// ```
/// use axum::{Extension, Router, routing::post};
/// use tower_reply::{DirectiveLayer, web::FoundDirectives};
///
/// async fn handle(Extension(found): Extension<FoundDirectives>, cleaned: String) {}
///
/// let directives = DirectiveLayer::default().for_json("/text");
/// let app: Router = Router::new().route("/hook", post(handle)).layer(directives);
/// ```
#[derive(Clone)]
#[must_use]
pub struct HttpDirectiveLayer {
    directives: DirectiveLayer,
    text: JsonPointer,
    missing: MissingField,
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

    async fn serve<S: Handler<Bytes>>(self, handler: S, mut request: Request<Bytes>) -> Served<S> {
        let found = self.clean(&mut request);
        self.missing.note(&request, found.is_some());
        request.extensions_mut().insert(found.unwrap_or_default());
        pass(handler, request).await
    }
}

debug_fields!(HttpDirectiveLayer, directives, text, limits);

http_service!(HttpDirectiveLayer => HttpDirectives);
unadapted!(Directives);
