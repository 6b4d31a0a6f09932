use super::{host_and_port, ip};
use crate::gateway::{Config, ConfigError};

impl Config {
    /// Fails if two listeners would need the same port.
    pub(in crate::gateway) fn check_listeners(&self) -> Result<(), ConfigError> {
        let listeners = [
            ("server.listen", Some(self.listen())),
            #[cfg(feature = "admin")]
            ("admin.listen", self.admin.listen()),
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
