use std::{
    sync::{Arc, Once},
    task::{Context, Poll},
};

use http::{Request, Response};
use tower::Service;

use super::{exchange::Exchange, route::Route, settings::Settings};
use crate::{
    failover::{Exhausted, LOG, search::Search},
    message::Error,
    util::{Secrets, inner_accessors, net::InvalidSetting, take_ready},
    web::{
        ResponseFuture,
        client::{HttpClient, ReplayBody, RequestBody, endpoint::Endpoint},
    },
};

/// The service of [`HttpFailoverLayer`](super::HttpFailoverLayer) and
/// [`LlmFailoverLayer`](super::LlmFailoverLayer).
///
/// The client below finds the [`Target`](crate::message::Target) in a request's extensions. The
/// caller finds an [`Answerer`](crate::message::Answerer) in those of a response that was accepted,
/// and [`Exhausted`] in those of a last response after which no target was left.
#[derive(Clone, Debug)]
pub struct HttpFailover<S> {
    inner: S,
    settings: Arc<Settings>,
    checked: Arc<Checked>,
}

#[derive(Debug)]
struct Checked {
    default_provider: Result<Arc<str>, InvalidSetting>,
    warned_of_body: Once,
    warned_of_dialect: Once,
}

impl<S> HttpFailover<S> {
    pub(super) fn new(inner: S, settings: Settings) -> Self {
        let default_provider = settings.check();
        if let Ok(default) = &default_provider {
            settings.warn_of_unused_profiles(default);
        }
        Self {
            inner,
            settings: Arc::new(settings),
            checked: Arc::new(Checked {
                default_provider,
                warned_of_body: Once::new(),
                warned_of_dialect: Once::new(),
            }),
        }
    }

    inner_accessors!();

    /// Says once of each cause that the layer's models do not apply to a request.
    fn warn_of_skipped_models(&self, route: &Route) {
        let settings = &*self.settings;
        let may_ask_a_model = matches!(route.endpoint, Endpoint::Chat(..) | Endpoint::Unknown);
        if !may_ask_a_model || settings.models().next().is_none() {
            return;
        }
        if route.field.is_none() {
            self.checked.warned_of_body.call_once(|| {
                tracing::warn!(
                    target: LOG,
                    "a request gets no fallback, since its body is not JSON with a `model`, \
                     or is of a type that needs `BufferBodyLayer` above this layer"
                );
            });
        } else if let Some(model) = settings
            .models()
            .find(|model| !route.has_dialect_of(settings, model.provider()))
        {
            self.checked.warned_of_dialect.call_once(|| {
                tracing::warn!(
                    target: LOG,
                    %model,
                    "a fallback is skipped for requests in another dialect"
                );
            });
        }
    }
}

impl<S: HttpClient<B>, B: RequestBody> Service<Request<B>> for HttpFailover<S> {
    type Response = Response<ReplayBody<S::Body>>;
    type Error = Error;
    type Future = ResponseFuture<Result<Self::Response, Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (client, settings) = (take_ready(&mut self.inner), self.settings.clone());
        let (head, body) = request.into_parts();
        let route = match &self.checked.default_provider {
            Ok(default) => Route::new(&settings, default, &head, &body),
            Err(invalid) => Err(Error::new(invalid.clone())),
        };
        let route = match route {
            Ok(route) => route,
            Err(error) => return ResponseFuture::new(async { Err(error) }),
        };
        self.warn_of_skipped_models(&route);

        let may_use = |fallback: &_| route.may_fall_back_to(&settings, fallback);
        let mut search = Search::new(&settings.failover.shared, Some(&route.wanted), may_use);
        // A client's error may quote the URL, whose query may hold a key.
        let queries = settings.providers.iter().map(|(_, api)| &*api.query);
        let queries = queries.chain(head.uri.query());
        search.unlogged = queries.fold(Secrets::default(), Secrets::with);

        let mut exchange = Exchange {
            client,
            settings,
            route,
            head,
            body,
            last: None,
        };
        ResponseFuture::new(async move {
            let outcome = search.run(&mut exchange).await;
            let Some(mut response) = exchange.last else {
                outcome?;
                return Err(Error::new("no response came"));
            };
            let extensions = response.extensions_mut();
            match outcome {
                Ok((pick, ())) => drop(extensions.insert(*search.answerer(&pick, None))),
                Err(error) => {
                    if let Some(exhausted) = error.find::<Exhausted>() {
                        extensions.insert(exhausted.clone());
                    }
                }
            }
            Ok(response)
        })
    }
}
