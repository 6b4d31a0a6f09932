//! Which headers pass, in each direction. All that are not named here stay behind.

use http::{HeaderMap, HeaderName, HeaderValue, Request, Uri, header, request::Parts};
use memchr::memmem;

use super::mask::Masker;

/// The head to send upstream, for a caller whose key is `secret`. Failover gives it an address.
pub(super) fn for_provider(head: &Parts, secret: &str) -> Request<()> {
    let mut request = Request::new(());
    *request.method_mut() = head.method.clone();
    *request.headers_mut() = filter(&head.headers, |name, value| {
        let passes = match name {
            "accept" | "content-type" | "openai-beta" => true,
            "anthropic-workspace-id" => false,
            name => name.starts_with("anthropic-"),
        };
        passes && memmem::find(value, secret.as_bytes()).is_none()
    });
    let content_type = request.headers_mut().entry(header::CONTENT_TYPE);
    content_type.or_insert(HeaderValue::from_static("application/json"));

    if let Some(query) = head.uri.query() {
        let holds_key = |pair: &str| {
            let mut decoded = form_urlencoded::parse(pair.as_bytes());
            pair.contains(secret)
                || decoded.any(|(name, value)| name.contains(secret) || value.contains(secret))
        };
        let pairs: Vec<_> = query.split('&').filter(|pair| !holds_key(pair)).collect();
        // It is no longer than the caller's URL, and made of its characters.
        *request.uri_mut() = Uri::try_from(format!("/?{}", pairs.join("&"))).unwrap_or_default();
    }
    request
}

/// The headers of a provider's response that the caller gets.
pub(super) fn for_caller(headers: &HeaderMap, masker: &Masker) -> HeaderMap {
    filter(headers, |name, value| {
        let passes = matches!(
            name,
            "cache-control"
                | "content-encoding"
                | "content-type"
                | "request-id"
                | "retry-after"
                | "retry-after-ms"
                | "x-accel-buffering"
                | "x-request-id"
                | "x-should-retry"
        );
        passes && !masker.finds_key_in(value)
    })
}

/// The most headers that pass. A map panics when it is full.
const MAX_HEADERS: usize = 100;

fn filter(headers: &HeaderMap, passes: impl Fn(&str, &[u8]) -> bool) -> HeaderMap {
    let of_connection = headers.get_all(header::CONNECTION);
    let is_hop_by_hop = |name: &HeaderName| {
        let lists = of_connection.iter().map(HeaderValue::as_bytes);
        let mut named = lists.flat_map(|list| list.split(|&byte| byte == b','));
        named.any(|named| {
            named
                .trim_ascii()
                .eq_ignore_ascii_case(name.as_str().as_bytes())
        })
    };
    let mut kept = HeaderMap::with_capacity(8);
    let passing = headers
        .iter()
        .filter(|(name, value)| passes(name.as_str(), value.as_bytes()) && !is_hop_by_hop(name));
    for (name, value) in passing.take(MAX_HEADERS) {
        // A copy, since the original would keep a connection's read buffer from being used again.
        if let Ok(value) = HeaderValue::from_bytes(value.as_bytes()) {
            kept.append(name, value);
        }
    }
    kept
}

/// The size that a request says its body has.
pub(super) fn declared_length(headers: &HeaderMap) -> Option<u64> {
    headers
        .get(header::CONTENT_LENGTH)?
        .to_str()
        .ok()?
        .parse()
        .ok()
}
