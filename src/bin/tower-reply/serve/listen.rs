use std::{io, net::SocketAddr};

use tokio::net::{TcpListener, TcpSocket, lookup_host};

/// Connections that wait to be accepted. With the usual 128, those of a burst are dropped, and call
/// again only after a second. The system may lower it.
const BACKLOG: u32 = 4096;

/// Listens on the first of the host's addresses that it can. The error names the next step.
pub async fn listen(address: &str) -> Result<TcpListener, String> {
    bind_any(address).await.map_err(|error| {
        let step = match error.kind() {
            io::ErrorKind::AddrInUse => {
                "stop the program that has the port, which may be another `tower-reply serve`, or \
                 choose another port in `server.listen`"
            }
            io::ErrorKind::PermissionDenied => "choose a port above 1023 in `server.listen`",
            _ => "`server.listen` needs an address of this machine, such as 127.0.0.1, or 0.0.0.0 for all",
        };
        format!("cannot listen on {address}: {error}; {step}")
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
