//! Where one request may go, and its head for each target. Nothing here waits.

use bytes::Bytes;
use http::{HeaderMap, header, request::Parts};

use super::{
    account::{is_key_parameter, remove_account, remove_keys},
    model_field::ModelField,
    settings::{Settings, no_address},
};
use crate::{
    message::{Error, ErrorClass, LlmError, ModelChoice, ModelRef, Target},
    util::net::AuthScheme,
    web::client::{
        RequestBody,
        endpoint::{Dialect, Endpoint},
        request_body::content_of,
    },
};

/// What is known of a request before it is first sent.
pub(super) struct Route {
    pub(super) endpoint: Endpoint,
    /// Whether it asks a model for an answer. Any other request only rotates keys.
    pub(super) asks_a_model: bool,
    pub(super) is_repeatable: bool,
    pub(super) wanted: ModelChoice,
    /// `None` if the model in the body is not to be changed, or cannot be.
    pub(super) field: Option<ModelField>,
    pub(super) dialect: Option<Dialect>,
}

impl Route {
    pub(super) fn new(
        settings: &Settings,
        default_provider: &str,
        head: &Parts,
        body: &impl RequestBody,
    ) -> Result<Self, Error> {
        let knows_models = settings.is_for_llm() || settings.models().next().is_some();
        let endpoint = if knows_models {
            Endpoint::of(head)
        } else {
            Endpoint::Other
        };
        let find = || ModelField::find(content_of(body)?);
        let field = match endpoint {
            Endpoint::Chat(..) => find(),
            Endpoint::Unknown => find().filter(|field| field.name.is_some()),
            Endpoint::Stateless | Endpoint::Other => None,
        };
        let asks_a_model = field.is_some() || matches!(endpoint, Endpoint::Chat(..));
        let is_stateless = asks_a_model || endpoint == Endpoint::Stateless;
        let mut route = Self {
            endpoint,
            asks_a_model,
            is_repeatable: settings.repeatable.allows(head, is_stateless),
            wanted: ModelChoice::new(ModelRef::default_of(default_provider)),
            field,
            dialect: match endpoint {
                Endpoint::Chat(_, dialect) => Some(dialect),
                _ => head
                    .headers
                    .contains_key("anthropic-version")
                    .then_some(Dialect::Anthropic),
            },
        };
        route.wanted = route.choose(settings, default_provider, head);

        let provider = route.wanted.model().provider();
        if !settings.can_reach(provider, default_provider) {
            return Err(Error::new(no_address("resolver", provider)));
        }
        if !route.has_dialect_of(settings, provider) {
            return Err(bad_request(format!(
                "`{provider}` does not speak this request's dialect"
            )));
        }
        if !settings.providers.is_empty() && leaves_the_base(head.uri.path()) {
            return Err(bad_request("the path leads out of the provider's base URL"));
        }
        Ok(route)
    }

    fn choose(&self, settings: &Settings, default_provider: &str, head: &Parts) -> ModelChoice {
        let name = self.field.as_ref().and_then(|field| field.name.as_deref());
        if let (Some(name), Some(resolve)) = (name, &settings.resolver)
            && let Some(choice) = resolve(name)
        {
            return choice;
        }
        let compatible = || {
            let all = settings.providers.iter();
            all.filter(|(name, _)| self.has_dialect_of(settings, name))
        };
        // The longest base URL that the request is below. A tie goes to the default provider.
        let addressed = compatible()
            .filter_map(|(name, api)| Some((api.route_of(&head.uri)?.len(), &**name)))
            .min_by_key(|&(rest, name)| (rest, name != default_provider));
        let provider = match addressed {
            Some((_, name)) => name,
            None if self.has_dialect_of(settings, default_provider) => default_provider,
            None => compatible()
                .next()
                .map_or(default_provider, |(name, _)| name),
        };
        let own = settings.failover.shared.config.model();
        ModelChoice::new(match (name, own) {
            (Some(name), _) => ModelRef::new(provider, name),
            (None, Some(own)) if self.field.is_some() && own.provider() == provider => own.clone(),
            (None, _) => ModelRef::default_of(provider),
        })
    }

    /// Whether `provider` can read this request. Dialects are not translated.
    pub(super) fn has_dialect_of(&self, settings: &Settings, provider: &str) -> bool {
        match (self.dialect, settings.api(provider)) {
            (Some(dialect), Some(api)) => api.dialect == dialect,
            _ => true,
        }
    }

    /// Whether the request can be made on `fallback`, and would differ there.
    pub(super) fn may_fall_back_to(&self, settings: &Settings, fallback: &ModelRef) -> bool {
        let is_the_same =
            fallback.is_default() && fallback.provider() == self.wanted.model().provider();
        self.field.is_some() && !is_the_same && self.has_dialect_of(settings, fallback.provider())
    }

    /// Puts `model` in the body, and gives the body if that changed it. A provider's default is the
    /// model that the caller named.
    pub(super) fn set_model(&mut self, model: &ModelRef, release: impl FnOnce()) -> Option<Bytes> {
        let mut models = [model, self.wanted.model()].into_iter();
        let named = models.find(|model| !model.is_default());
        self.field
            .as_mut()?
            .set(named.map(ModelRef::model), release)
    }

    /// Gives `head` the address and the credential of `target`.
    pub(super) fn address(
        &self,
        settings: &Settings,
        head: &mut Parts,
        target: &Target,
    ) -> Result<(), Error> {
        let sign = |scheme: &AuthScheme, head: &mut Parts| {
            scheme
                .sign(&mut head.headers, target.credential())
                .map_err(Error::new)
        };
        if let Some(scheme) = &settings.scheme {
            return sign(scheme, head);
        }
        remove_keys(&mut head.headers);
        let Some(api) = settings.api(target.model().provider()) else {
            return sign(
                &self.dialect.map_or(AuthScheme::Bearer, Dialect::auth),
                head,
            );
        };

        let mut query: Vec<_> = head.uri.query().unwrap_or_default().split('&').collect();
        for (_, other) in &settings.providers {
            // The caller's client may have been set up with any provider's key and query.
            query.retain(|pair| !other.query.split('&').any(|theirs| theirs == *pair));
            if let AuthScheme::Header(name) = &other.auth {
                head.headers.remove(name);
            }
        }
        query.retain(|pair| !pair.is_empty());
        // A base URL may be below another, and the longer one is then the one that was addressed.
        let apis = settings.providers.iter();
        let own_route = apis
            .filter_map(|(_, api)| api.route_of(&head.uri))
            .min_by_key(|route| route.len());
        let is_as_addressed = target.model().provider() == self.wanted.model().provider()
            && own_route.is_some()
            && own_route == api.route_of(&head.uri);
        if !is_as_addressed {
            remove_account(&mut head.headers);
            query.retain(|pair| !is_key_parameter(pair));
        }
        let route = match (self.endpoint, own_route) {
            // Another provider will not know a path such as `/agents/7/chat/completions`.
            (Endpoint::Chat(route, _), _) if !is_as_addressed => route,
            (_, Some(route)) => route,
            (_, None) => below_v1(head.uri.path()),
        };
        let uri = api.uri(route, &query.join("&"));
        head.uri = uri.map_err(|error| bad_request(format!("the URL is malformed: {error}")))?;
        head.headers.remove(header::HOST);
        add_headers(&api.headers, &mut head.headers)?;
        sign(&api.auth, head)
    }
}

/// Sets the headers that are configured for a provider or a model.
pub(crate) fn add_headers(configured: &HeaderMap, headers: &mut HeaderMap) -> Result<(), Error> {
    for (name, value) in configured {
        // The beta flags are a list, and the caller's go with its body.
        let added = if name == "anthropic-beta" {
            headers.try_append(name, value.clone()).map(drop)
        } else {
            headers.try_insert(name, value.clone()).map(drop)
        };
        added.map_err(|_| bad_request("the request has too many headers"))?;
    }
    Ok(())
}

/// The part of a path that is the same at every provider, where its base URL is not known.
fn below_v1(path: &str) -> &str {
    path.find("/v1/")
        .map_or(path, |at| &path[at + "/v1".len()..])
}

/// Whether a server or a client could resolve `path` to a place outside a base URL before it.
fn leaves_the_base(path: &str) -> bool {
    let plain = path
        .to_ascii_lowercase()
        .replace("%2e", ".")
        .replace("%2f", "/")
        .replace("%5c", "/");
    !path.starts_with('/') || plain.split(['/', '\\']).any(|segment| segment == "..")
}

fn bad_request(message: impl Into<String>) -> Error {
    Error::new(LlmError::new(ErrorClass::Format, message))
}
