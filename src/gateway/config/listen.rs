//! Checks the addresses to listen on. No host is looked up, since `check` uses no network.

use std::net::IpAddr;

use super::{Config, ConfigError};

impl Config {
    /// Fails if two listeners would need the same port.
    pub(in crate::gateway) fn check_listeners(&self) -> Result<(), ConfigError> {
        let listeners = [
            ("server.listen", Some(self.listen())),
            #[cfg(feature = "proxy")]
            ("proxy.listen", self.proxy.listen()),
        ];
        let mut earlier = Vec::<(&str, _)>::new();
        for (key, address) in listeners {
            let Some(address) = address.and_then(host_and_port) else {
                continue;
            };
            if let Some((other, _)) = earlier.iter().find(|(_, it)| overlap(address, *it)) {
                let problem = format!("`{other}` has this port too, and each needs its own");
                return Err(ConfigError::at(key, problem).with_related(other));
            }
            earlier.push((key, address));
        }
        Ok(())
    }
}

/// Port 0 is any that is free.
fn overlap((host, port): (&str, u16), (other_host, other_port): (&str, u16)) -> bool {
    let covers = |all: &str, one: &str| {
        let both = ip(all).zip(ip(one));
        both.is_some_and(|(all, one)| all.is_unspecified() && all.is_ipv4() == one.is_ipv4())
    };
    let shares_host = host == other_host || covers(host, other_host) || covers(other_host, host);
    port != 0 && port == other_port && shares_host
}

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
