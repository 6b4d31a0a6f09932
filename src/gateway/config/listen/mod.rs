//! Checks the addresses to listen on. No host is looked up, since `check` uses no network.

mod ports;

use std::net::IpAddr;

use super::ConfigError;

/// Trims `address`, and fails unless it is a host and a port.
pub(super) fn check_address(key: &str, address: &mut String) -> Result<(), ConfigError> {
    *address = address.trim().to_owned();
    let problem = "expected a host and a port up to 65535, as in `127.0.0.1:8080`";
    (host_and_port(address).map(drop)).ok_or_else(|| ConfigError::at(key, problem))
}

/// Whether only this machine can reach `address`.
#[cfg(any(feature = "admin", feature = "proxy"))]
pub(super) fn is_loopback(address: &str) -> bool {
    host_and_port(address).is_some_and(|(host, _)| {
        host.eq_ignore_ascii_case("localhost") || ip(host).is_some_and(|ip| ip.is_loopback())
    })
}

fn host_and_port(address: &str) -> Option<(&str, u16)> {
    let (host, port) = address.rsplit_once(':')?;
    let is_host = !host.is_empty() && !host.contains(['/', ' ', '@']);
    Some((host, port.parse().ok().filter(|_| is_host)?))
}

fn ip(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}
