use std::{
    env,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderValue, Request, Response, header, uri::Scheme};
use http_body_util::{BodyExt, Full, combinators::MapErr};
use hyper::body::Incoming;
use hyper_rustls::ConfigBuilderExt;
use hyper_util::{
    client::legacy,
    rt::{TokioExecutor, TokioTimer},
};
use rustls::{ClientConfig, crypto::CryptoProvider};
use secrecy::{ExposeSecret, SecretString};
use tower::Service;

use super::{
    TransportError, TransportErrorKind,
    connect::{Connector, connector},
    proxies::Proxies,
};
use crate::util::{Secrets, boxed_future, debug_fields};

const USER_AGENT: &str = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));

/// What a burst to one host has opened must not leave the others without descriptors.
const MAX_IDLE_PER_HOST: usize = 256;

/// The default [`HttpService`](super::HttpService): hyper with rustls. Clones share one pool.
///
/// It trusts the system's certificates (`SSL_CERT_FILE` replaces them), or Mozilla's where the
/// system has none. It follows `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY`, except to
/// this machine's loopback. It follows no redirect, which could carry a credential to another host.
/// Its cryptography is the process's default rustls provider, or ring's if none has been installed.
///
/// ```
/// use std::time::Duration;
/// use tower_reply::transport::Client;
///
/// let http = Client::builder().with_connect_timeout(Duration::from_secs(3)).build()?;
/// # Ok::<_, tower_reply::BoxError>(())
/// ```
#[derive(Clone)]
pub struct Client {
    pool: Arc<legacy::Client<Connector, Full<Bytes>>>,
    proxies: Arc<Proxies>,
}

/// Builds a [`Client`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ClientBuilder {
    connect_timeout: Duration,
    route: Route,
}

#[derive(Clone, Debug)]
enum Route {
    Variables(Variables),
    Direct,
    Proxy(SecretString),
}

#[derive(Clone)]
struct Variables(Arc<Lookup>);

type Lookup = dyn Fn(&str) -> Option<String> + Send + Sync;

debug_fields!(Variables);

/// A [`Client`] could not be built.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct BuildError(String);

impl Client {
    /// A client with the defaults. It fails if a proxy variable is malformed.
    pub fn new() -> Result<Self, BuildError> {
        Self::builder().build()
    }

    /// Starts from the defaults.
    pub fn builder() -> ClientBuilder {
        ClientBuilder {
            connect_timeout: Duration::from_secs(10),
            route: Route::Variables(Variables(Arc::new(|name| env::var(name).ok()))),
        }
    }
}

impl ClientBuilder {
    /// Limits the time for DNS, TCP, the proxy and TLS together. The default is 10 seconds.
    pub fn with_connect_timeout(mut self, limit: Duration) -> Self {
        self.connect_timeout = limit;
        self
    }

    /// Sends everything, loopback too, through this HTTP or SOCKS proxy, whatever the environment says.
    pub fn with_proxy(mut self, url: impl Into<String>) -> Self {
        self.route = Route::Proxy(url.into().into());
        self
    }

    /// Asks `lookup` for `HTTPS_PROXY` and the others, in place of the process's environment.
    pub fn with_proxy_variables(
        mut self,
        lookup: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.route = Route::Variables(Variables(Arc::new(lookup)));
        self
    }

    /// Uses no proxy, whatever the environment says.
    pub fn without_proxy(mut self) -> Self {
        self.route = Route::Direct;
        self
    }

    /// Builds the client. It fails if a proxy's URL is malformed.
    pub fn build(self) -> Result<Client, BuildError> {
        let proxies = match &self.route {
            Route::Variables(lookup) => Proxies::from_variables(&*lookup.0),
            Route::Direct => Ok(Proxies::none()),
            Route::Proxy(url) => Proxies::for_all("the proxy", url.expose_secret()),
        };
        let proxies = Arc::new(proxies.map_err(BuildError)?);
        let connector = connector(proxies.clone(), tls()?, self.connect_timeout);
        let pool = legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_max_idle_per_host(MAX_IDLE_PER_HOST)
            .build(connector);
        Ok(Client {
            pool: Arc::new(pool),
            proxies,
        })
    }
}

fn tls() -> Result<Arc<ClientConfig>, BuildError> {
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but builds anywhere"
    )]
    let ring = || Arc::new(rustls::crypto::ring::default_provider());
    let provider = CryptoProvider::get_default().map_or_else(ring, Arc::clone);
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| BuildError(format!("cannot set up TLS: {error}")))?;
    let trusting = builder
        .clone()
        .with_native_roots()
        .unwrap_or_else(|_| builder.with_webpki_roots());
    Ok(Arc::new(trusting.with_no_client_auth()))
}

impl Service<Request<Full<Bytes>>> for Client {
    type Response = Response<ResponseBody>;
    type Error = TransportError;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), TransportError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<Full<Bytes>>) -> ResponseFuture {
        let Some(server) = request.uri().authority().cloned() else {
            // Refused here, because hyper-util would log the path.
            let error = TransportError::new(TransportErrorKind::Connect, "the URL has no host");
            return ResponseFuture::new(async { Err(error) });
        };
        // Inside a tunnel, this header would reach the server.
        if request.uri().scheme() == Some(&Scheme::HTTP)
            && let Some(proxy) = self.proxies.intercept(request.uri())
            && let Some(auth) = proxy.basic_auth()
        {
            let headers = request.headers_mut();
            headers.insert(header::PROXY_AUTHORIZATION, auth.clone());
        }
        request
            .headers_mut()
            .entry(header::USER_AGENT)
            .or_insert(HeaderValue::from_static(USER_AGENT));

        let response = self.pool.request(request);
        ResponseFuture::new(async move {
            let response = response.await.map_err(|cause| {
                let error = typed(cause, TransportErrorKind::Other);
                let server = server.as_str().rsplit('@').next().unwrap_or_default();
                error.with_context(server)
            })?;
            let broken: fn(_) -> _ = |cause: hyper::Error| typed(cause, TransportErrorKind::Closed);
            Ok(response.map(|body| body.map_err(broken)))
        })
    }
}

/// hyper's errors never quote the request, so there is nothing to scrub.
fn typed(cause: impl Into<crate::BoxError>, otherwise: TransportErrorKind) -> TransportError {
    TransportError::from_cause(cause, otherwise, &Secrets::default())
}

debug_fields!(Client);

boxed_future! {
    /// The future of a [`Client`].
    ResponseFuture => Result<Response<ResponseBody>, TransportError>
}

/// The body of a [`Client`]'s response.
pub type ResponseBody = MapErr<Incoming, fn(hyper::Error) -> TransportError>;
