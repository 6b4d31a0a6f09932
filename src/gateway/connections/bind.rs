use std::{io, net::SocketAddr};

use tokio::net::{TcpListener, TcpSocket, lookup_host};

use crate::gateway::Config;

/// Connections that wait to be accepted. With the usual 128, those of a burst are dropped, and call
/// again only after a second. The system may lower it.
const BACKLOG: u32 = 4096;

impl Config {
    /// Listens on [its address](Self::listen), with room for a burst of connections. The error
    /// names the next step.
    pub async fn bind(&self) -> io::Result<TcpListener> {
        bind(self.listen(), "server.listen").await
    }
}

/// Listens on the first of the host's addresses that it can. `key` is where the config has it.
pub(in crate::gateway) async fn bind(address: &str, key: &str) -> io::Result<TcpListener> {
    bind_any(address).await.map_err(|error| {
        let step = match error.kind() {
            io::ErrorKind::AddrInUse => format!(
                "stop the program that has the port, which may be another `tower-reply serve`, or \
                 choose another port in `{key}`"
            ),
            io::ErrorKind::PermissionDenied => format!("choose a port above 1023 in `{key}`"),
            _ => format!(
                "`{key}` needs an address of this machine, such as 127.0.0.1, or 0.0.0.0 for all"
            ),
        };
        let problem = format!("cannot listen on {address}: {error}; {step}");
        io::Error::new(error.kind(), problem)
    })
}

async fn bind_any(address: &str) -> io::Result<TcpListener> {
    let bind = |address: SocketAddr| {
        let socket = match address {
            SocketAddr::V4(_) => TcpSocket::new_v4(),
            SocketAddr::V6(_) => TcpSocket::new_v6(),
        }?;
        // On Windows this would let another process take the port.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    let mut listener = Err(io::Error::other("the host has no address"));
    for address in lookup_host(address).await? {
        listener = listener.or_else(|_| bind(address));
    }
    listener
}
