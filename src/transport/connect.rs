//! Opens a connection: directly or through a proxy, then TLS, all within one time limit.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use http::{Uri, uri::Scheme};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::{
    legacy::connect::{
        Connected, Connection, HttpConnector,
        proxy::{SocksV4, SocksV5, Tunnel},
    },
    proxy::matcher::Intercept,
};
use rustls::ClientConfig;
use tower::{
    Service, ServiceExt, service_fn,
    util::{BoxCloneSyncService, Oneshot},
};

use super::proxies::Proxies;
use crate::message::BoxError;

/// Keeps a NAT from forgetting a connection on which a model is thinking in silence.
const KEEPALIVE: Duration = Duration::from_secs(30);

type Connect = BoxCloneSyncService<Uri, MaybeHttpsStream<Socket>, BoxError>;

/// The pool clones this for each request, so what it holds is cloned only for a new connection.
#[derive(Clone)]
pub(super) struct Connector(Arc<Connect>);

impl Service<Uri> for Connector {
    type Response = MaybeHttpsStream<Socket>;
    type Error = BoxError;
    type Future = Oneshot<Connect, Uri>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, server: Uri) -> Self::Future {
        Connect::clone(&self.0).oneshot(server)
    }
}

pub(super) fn connector(
    proxies: Arc<Proxies>,
    tls: Arc<ClientConfig>,
    limit: Duration,
) -> Connector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(KEEPALIVE));
    // It is shared out among a host's addresses, so one dead address does not use it all up.
    tcp.set_connect_timeout(Some(limit));

    let proxy_tls = tls.clone();
    let route = service_fn(move |server: Uri| {
        let (tcp, tls, proxy) = (tcp.clone(), proxy_tls.clone(), proxies.intercept(&server));
        async move {
            match proxy {
                Some(proxy) => through(proxy, server, tcp, tls).await,
                None => Ok(Socket::new(tcp.oneshot(server).await?)),
            }
        }
    });
    let secured = HttpsConnector::from((route, tls));
    let connect = Connect::new(secured.map_future(move |connecting| async move {
        tokio::time::timeout(limit, connecting)
            .await
            .unwrap_or_else(|_| Err(format!("no connection within {limit:?}").into()))
    }));
    Connector(Arc::new(connect))
}

async fn through(
    proxy: Intercept,
    server: Uri,
    tcp: HttpConnector,
    tls: Arc<ClientConfig>,
) -> Result<Socket, BoxError> {
    let address = proxy.uri().clone();
    match proxy.uri().scheme_str() {
        Some(scheme @ ("socks4" | "socks4a")) => {
            let socks = SocksV4::new(address, tcp).local_dns(scheme == "socks4");
            Ok(Socket::new(socks.oneshot(server).await?))
        }
        Some(scheme @ ("socks5" | "socks5h")) => {
            let mut socks = SocksV5::new(address, tcp).local_dns(scheme == "socks5");
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            Ok(Socket::new(socks.oneshot(server).await?))
        }
        _ if server.scheme() == Some(&Scheme::HTTPS) => {
            let mut tunnel = Tunnel::new(address, HttpsConnector::from((tcp, tls)));
            if let Some(auth) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(auth.clone());
            }
            Ok(Socket::new(tunnel.oneshot(server).await?))
        }
        _ => Ok(Socket {
            forwards: true,
            ..Socket::new(HttpsConnector::from((tcp, tls)).oneshot(address).await?)
        }),
    }
}

trait Io: Read + Write + Send {}

impl<T: Read + Write + Send> Io for T {}

/// A connection that leads to the server, by whichever route.
pub(super) struct Socket {
    io: Pin<Box<dyn Io>>,
    /// It ends at a proxy, which needs the whole URL in each request.
    forwards: bool,
}

impl Socket {
    fn new(io: impl Io + 'static) -> Self {
        Self {
            io: Box::pin(io),
            forwards: false,
        }
    }
}

impl Connection for Socket {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.forwards)
    }
}

impl Read for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        self.io.as_mut().poll_read(cx, buffer)
    }
}

impl Write for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.io.as_mut().poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.io.as_mut().poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.io.as_mut().poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.io.as_mut().poll_shutdown(cx)
    }
}
