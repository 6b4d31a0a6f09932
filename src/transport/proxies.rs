//! Which proxy, if any, leads to a server.

use std::net::IpAddr;

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

pub(super) struct Proxies {
    matcher: Matcher,
    /// The environment's proxy is for leaving the machine, and must not read what stays on it.
    spares_loopback: bool,
}

impl Proxies {
    pub(super) fn none() -> Self {
        Self {
            matcher: Matcher::builder().build(),
            spares_loopback: false,
        }
    }

    /// One proxy for every server. `setting` names it in the error.
    pub(super) fn for_all(setting: &str, url: &str) -> Result<Self, String> {
        let matcher = Matcher::builder().all(url.to_owned()).build();
        match matcher.intercept(&Uri::from_static("https://any.invalid")) {
            Some(_) => Ok(Self {
                matcher,
                spares_loopback: false,
            }),
            // The value is not quoted, since it may hold a password.
            None => Err(format!(
                "{setting} is not a URL such as http://host:port or socks5://host:port"
            )),
        }
    }

    pub(super) fn from_variables(lookup: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let variable = |name: &str| {
            let value = lookup(name).or_else(|| lookup(&name.to_lowercase()));
            value.unwrap_or_default()
        };
        // hyper-util applies the wildcard to names only. Under CGI, a request can set `HTTP_PROXY`.
        if variable("NO_PROXY").trim() == "*" || lookup("REQUEST_METHOD").is_some() {
            return Ok(Self::none());
        }
        // It also skips a malformed value, and traffic would then bypass the proxy.
        let checked = |name| match variable(name) {
            url if url.is_empty() => Ok(url),
            url => Self::for_all(name, &url).map(|_| url),
        };
        let matcher = Matcher::builder()
            .https(checked("HTTPS_PROXY")?)
            .http(checked("HTTP_PROXY")?)
            .all(checked("ALL_PROXY")?)
            .no(variable("NO_PROXY"));
        Ok(Self {
            matcher: matcher.build(),
            spares_loopback: true,
        })
    }

    pub(super) fn intercept(&self, server: &Uri) -> Option<Intercept> {
        if self.spares_loopback && server.host().is_some_and(is_loopback) {
            return None;
        }
        self.matcher.intercept(server)
    }
}

fn is_loopback(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        // A server that listens on `0.0.0.0` prints that as its address.
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => {
            let last_label = host.trim_end_matches('.').rsplit('.').next();
            last_label.is_some_and(|label| label.eq_ignore_ascii_case("localhost"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_and_exempt_hosts_are_direct() {
        for (host, exempt, is_direct) in [
            ("127.8.0.1:80", "", true),
            ("[::1]:80", "", true),
            ("[::ffff:127.0.0.1]", "", true),
            ("0.0.0.0", "", true),
            ("LocalHost.", "", true),
            ("llm.localhost", "", true),
            ("localhost.test", "", false),
            ("192.0.2.1", "a.test", false),
            ("192.0.2.1", "a.test, 192.0.2.0/24", true),
            ("192.0.2.1", "*", true),
        ] {
            let proxies = Proxies::from_variables(|name| match name {
                "ALL_PROXY" => Some("http://proxy.test".into()),
                "no_proxy" => Some(exempt.into()),
                _ => None,
            });
            let server = format!("https://{host}").parse().unwrap();
            let proxy = proxies.unwrap().intercept(&server);
            assert_eq!(proxy.is_none(), is_direct, "{host} {exempt}");
        }
    }
}
