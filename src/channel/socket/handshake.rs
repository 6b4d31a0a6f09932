//! The opening handshake of RFC 6455, over any HTTP client.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{Request, StatusCode, header};
use hyper::upgrade::{OnUpgrade, Upgraded};
use sha1::{Digest, Sha1};

use crate::{
    channel::response::LONGEST_FOREIGN_WAIT,
    message::{SendError, SendErrorKind},
    transport::retry_after,
    util::net::Transport,
};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(20);

/// The URL may hold a ticket, so no error quotes it.
pub(super) async fn upgrade(
    transport: &Transport,
    base_url: &str,
    url: &str,
) -> Result<Upgraded, SendError> {
    let key = BASE64_STANDARD.encode(fastrand::u128(..).to_be_bytes());
    let request = Request::get(http_url(base_url, url)?)
        .header(header::CONNECTION, "Upgrade")
        .header(header::UPGRADE, "websocket")
        .header(header::SEC_WEBSOCKET_VERSION, "13")
        .header(header::SEC_WEBSOCKET_KEY, &key)
        .body(Bytes::new())
        .map_err(|_| unopened("its URL is malformed"))?;
    let exchange = async {
        let mut response = transport.send(request).await.map_err(unopened)?;
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            let error = unopened(format_args!("the server answered {}", response.status()));
            return Err(match retry_after(response.headers()) {
                Some(wait) => error.with_retry_after(wait.min(LONGEST_FOREIGN_WAIT)),
                None => error,
            });
        }
        let accepted = response.headers().get(header::SEC_WEBSOCKET_ACCEPT);
        if accepted.is_none_or(|accepted| *accepted != acceptance(&key)) {
            return Err(unopened("the server did not accept the key"));
        }
        let connection = response.extensions_mut().remove::<OnUpgrade>();
        connection
            .ok_or_else(|| unopened("the HTTP client does not pass on hyper's upgrades"))?
            .await
            .map_err(unopened)
    };
    tokio::time::timeout(HANDSHAKE_TIMEOUT, exchange)
        .await
        .map_err(|_| unopened(format_args!("no answer within {HANDSHAKE_TIMEOUT:?}")))?
}

/// A credential travels over the socket, so `ws://` is allowed only if the API is `http://`.
fn http_url(base_url: &str, url: &str) -> Result<String, SendError> {
    match url.split_once("://") {
        Some(("wss", rest)) => Ok(format!("https://{rest}")),
        Some(("ws", rest)) if base_url.starts_with("http://") => Ok(format!("http://{rest}")),
        _ => Err(unopened("its URL does not start with wss://")),
    }
}

fn acceptance(key: &str) -> String {
    let digest = Sha1::digest(format!("{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11"));
    BASE64_STANDARD.encode(digest)
}

fn unopened(reason: impl std::fmt::Display) -> SendError {
    SendError::new(
        SendErrorKind::Connect,
        format!("the WebSocket could not be opened: {reason}"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_of_rfc_6455_is_accepted_as_it_says() {
        let accepted = acceptance("dGhlIHNhbXBsZSBub25jZQ==");
        assert_eq!(accepted, "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=");
    }

    #[test]
    fn an_encrypted_api_cannot_name_a_clear_socket() {
        let url = |base_url, url| http_url(base_url, url).ok();
        assert_eq!(url("https://a", "wss://b/?c").unwrap(), "https://b/?c");
        assert_eq!(url("http://a", "ws://b").unwrap(), "http://b");
        assert_eq!(url("https://a", "ws://b"), None);
        assert_eq!(url("http://a", "b"), None);
    }
}
