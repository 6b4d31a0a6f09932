use std::sync::Arc;

use redis::{
    Client, IntoConnectionInfo, RedisConnectionInfo, TlsMode, parse_redis_url,
    sentinel::SentinelNodeConnectionInfo,
};

use super::{connection::Target, sentinel::Sentinels};

const SENTINEL_PORT: u16 = 26_379;

/// A URL names no Redis server. The URL is not shown, since it may hold a password.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "expected a URL of the form `redis://[user:password@]host[:port][/database]` or \
     `redis+sentinel://[user:password@]host[:port][,…]/name[/database][?sentinel_password=…]`, \
     with `rediss` for TLS"
)]
#[non_exhaustive]
pub struct InvalidUrl;

pub(super) fn parse(url: &str) -> Result<Target, InvalidUrl> {
    let url = url.trim();
    let (scheme, rest) = url.split_once(':').ok_or(InvalidUrl)?;
    let scheme = scheme.to_ascii_lowercase();
    let plain_scheme = scheme.strip_suffix("+sentinel");
    let is_tls = matches!(plain_scheme.unwrap_or(&scheme), "rediss" | "valkeys");
    let target = match plain_scheme {
        Some(scheme) => sentinels(scheme, rest, is_tls).map(|it| Target::Sentinels(Arc::new(it))),
        None => Client::open(url).ok().map(Arc::new).map(Target::Server),
    };
    let target = target.ok_or(InvalidUrl)?;
    if is_tls {
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but builds anywhere"
        )]
        let ring = rustls::crypto::ring::default_provider();
        // This fails only if there is one already. Without any, the client may panic.
        let _ = ring.install_default();
    }
    Ok(target)
}

/// A list of hosts is no URL, so each part is put into one for the client to read.
fn sentinels(scheme: &str, rest: &str, is_tls: bool) -> Option<Sentinels> {
    let rest = rest.strip_prefix("//").filter(|rest| !rest.contains('#'))?;
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, path) = rest.split_once('/')?;
    let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (name, database) = path.split_once('/').unwrap_or((path, ""));
    // With an `@` here, a password has held a `/`, and the rest of it must not be shown as a name.
    if name.is_empty() || path.contains('@') {
        return None;
    }

    let primary = format!("{scheme}://{login}@primary/{database}");
    let primary = primary.into_connection_info().ok()?;
    let primary = primary.redis_settings().clone();
    let database = primary.db();
    let mut primary = SentinelNodeConnectionInfo::default().set_redis_connection_info(primary);
    if is_tls {
        primary = primary.set_tls_mode(TlsMode::Secure);
    }

    let login = sentinel_login(query)?;
    let client = |host: &str| {
        let mut url = parse_redis_url(&format!("{scheme}://{host}"))?;
        url.set_port(url.port().or(Some(SENTINEL_PORT))).ok()?;
        let info = url.into_connection_info().ok()?;
        Client::open(info.set_redis_settings(login.clone())).ok()
    };
    let clients = hosts.split(',').map(client).collect::<Option<_>>()?;
    Some(Sentinels::new(clients, name, database, primary))
}

fn sentinel_login(query: &str) -> Option<RedisConnectionInfo> {
    // In a password a `+` is no space.
    let url = parse_redis_url(&format!("redis://sentinel?{}", query.replace('+', "%2B")))?;
    let mut pairs = url.query_pairs();
    pairs.try_fold(
        RedisConnectionInfo::default(),
        |login, (key, value)| match &*key {
            "sentinel_username" => Some(login.set_username(value)),
            "sentinel_password" => Some(login.set_password(value)),
            _ => None,
        },
    )
}
