//! Failover for a server that passes on other programs' requests, and has read them already.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::Full;

use super::{
    LlmApi,
    account::{is_key_parameter, names_a_secret},
    exchange::Exchange,
    route::Route,
    settings::Settings,
};
pub(crate) use super::{model_field::ModelField, route::add_headers};
use crate::{
    failover::{
        Exhausted, FailoverLayer,
        caution::{Caution, FailureHook},
        search::Search,
    },
    message::{Credential, Error, ErrorClass, LlmError, ModelChoice, ModelRef},
    util::{
        Secrets,
        net::{AuthScheme, InvalidSetting},
    },
    web::client::{
        FailedResponse, HttpClient, ReplayBody,
        endpoint::{Dialect, Endpoint},
    },
};

/// A read of the store for each request would cost more than all the rest.
const MAX_HEALTH_AGE: Duration = Duration::from_secs(1);
/// An answer that is not streamed and has not failed by now is most likely being written.
const PROBE_LIMIT: Duration = Duration::from_secs(10);

/// Shares a layer's health, model and fallbacks. The client below limits the time of each attempt.
pub(crate) struct Relay {
    settings: Arc<Settings>,
    /// A client's error may quote a URL, whose query may hold a key.
    unlogged: Secrets,
    on_failure: FailureHook,
}

/// What a request asks for.
pub(crate) struct Wanted {
    /// The path below a base URL.
    pub(crate) route: &'static str,
    pub(crate) dialect: Dialect,
    pub(crate) field: ModelField,
    pub(crate) model: ModelRef,
    /// Whether only the caller has named the model.
    pub(crate) is_unlisted: bool,
}

impl Relay {
    /// Models at other providers than these are skipped.
    pub(crate) fn new(
        failover: FailoverLayer,
        providers: Vec<(Arc<str>, LlmApi)>,
        on_failure: impl Fn(ErrorClass) + Send + Sync + 'static,
    ) -> Result<Self, InvalidSetting> {
        let queries = providers.iter().map(|(_, api)| &*api.query);
        let unlogged = queries.fold(Secrets::default(), Secrets::with);
        let settings = Arc::new(Settings {
            providers,
            first_output_wait: Duration::MAX,
            ..Settings::new(failover, None)
        });
        settings.check_profiles()?;
        Ok(Self {
            settings,
            unlogged,
            on_failure: Arc::new(on_failure),
        })
    }

    /// The layer's model.
    pub(crate) fn model(&self) -> Option<&ModelRef> {
        self.settings.failover.shared.config.model()
    }

    /// The layer's model and its fallbacks.
    pub(crate) fn models(&self) -> impl Iterator<Item = &ModelRef> {
        self.settings.models()
    }

    /// Gives the response that was accepted, with its `Answerer`, or that which refused the request
    /// as a bad one. Fallbacks are used only if they pass `may_use`.
    pub(crate) async fn ask<S: HttpClient<Full<Bytes>>>(
        &self,
        client: S,
        request: Request<Full<Bytes>>,
        wanted: Wanted,
        may_use: impl Fn(&ModelRef) -> bool,
    ) -> Result<Response<ReplayBody<S::Body>>, Error> {
        let settings = &self.settings;
        let wants_stream = wanted.field.wants_stream;
        let route = Route {
            endpoint: Endpoint::Chat(wanted.route, wanted.dialect),
            asks_a_model: true,
            is_repeatable: true,
            wanted: ModelChoice::new(wanted.model),
            field: Some(wanted.field),
            dialect: Some(wanted.dialect),
        };
        let may_use = |fallback: &ModelRef| {
            settings.api(fallback.provider()).is_some()
                && route.may_fall_back_to(settings, fallback)
                && may_use(fallback)
        };
        let mut search = Search::new(&settings.failover.shared, Some(&route.wanted), may_use);
        search.unlogged = self.unlogged.clone();
        search.caution = Caution {
            is_unlisted: wanted.is_unlisted,
            hides_fallbacks: true,
            forbids: Some(is_forbidden),
            is_unexplained: Some(is_plain_500),
            max_health_age: MAX_HEALTH_AGE,
            probe_limit: (!wants_stream).then_some(PROBE_LIMIT),
            omits_span: true,
            on_failure: Some(self.on_failure.clone()),
        };

        let (head, body) = request.into_parts();
        let mut exchange = Exchange {
            client,
            settings: settings.clone(),
            route,
            head,
            body,
            last: None,
        };
        match (search.run(&mut exchange).await, exchange.last) {
            (Ok((pick, ())), Some(mut response)) => {
                let answerer = *search.answerer(&pick, None);
                response.extensions_mut().insert(answerer);
                Ok(response)
            }
            (Ok(_), None) => Err(Error::new("no response came")),
            (Err(error), Some(refusal)) if error.find::<Exhausted>().is_none() => Ok(refusal),
            (Err(error), _) => Err(error),
        }
    }
}

/// Whether the provider knows the key, but does not let it use this route, model or feature.
pub(crate) fn is_forbidden(error: &Error) -> bool {
    // OpenAI answers 401 for a missing scope, and LiteLLM for a model that a key may not use.
    const WORDS: [&str; 4] = ["scope", "permission", "not allowed", "access to"];
    let forbids = |failed: &FailedResponse| match failed.status().as_u16() {
        401 => says(failed, &WORDS) && !says(failed, &["invalid_api_key"]),
        status => status == 403,
    };
    error.find().is_some_and(forbids) && ErrorClass::of(error) == ErrorClass::Auth
}

/// Servers such as llama.cpp answer 500 to many a bad request.
fn is_plain_500(error: &Error) -> bool {
    let is_plain = |error: &LlmError| {
        let has_no_advice = error.retry_after().is_none();
        error.status() == Some(500) && error.class() == ErrorClass::Overloaded && has_no_advice
    };
    error.find().is_some_and(is_plain)
        && !error
            .find()
            .is_some_and(|failed| says(failed, &["overloaded"]))
}

fn says(failed: &FailedResponse, words: &[&str]) -> bool {
    let text = String::from_utf8_lossy(failed.body()).to_ascii_lowercase();
    words.iter().any(|word| text.contains(word))
}

impl LlmApi {
    /// The secrets in its query and its headers, and in `more` that are sent to it.
    pub(crate) fn secrets<'a>(
        &'a self,
        more: impl Iterator<Item = &'a HeaderMap>,
    ) -> Vec<Credential> {
        let pairs = self.query.split('&').filter(|pair| is_key_parameter(pair));
        let in_query = pairs.filter_map(|pair| Some(pair.split_once('=')?.1));
        let in_headers = (more.chain([&self.headers]).flatten())
            .filter(|(name, _)| {
                names_a_secret(name.as_str())
                    || matches!(&self.auth, AuthScheme::Header(own) if own == *name)
            })
            // The last word leaves out a scheme such as `Bearer`.
            .filter_map(|(_, value)| value.to_str().ok()?.split_whitespace().next_back());
        in_query
            .chain(in_headers)
            .map(Credential::api_key)
            .collect()
    }
}
