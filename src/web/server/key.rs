use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use http::{Request, header};
use sha2::{Digest, Sha256};

/// Makes a key of several fields, which keep their boundaries.
///
/// It is a digest because keys are logged and kept, while a URL may hold a token and an id be long.
#[derive(Clone, Default)]
pub(crate) struct KeyDigest(Sha256);

impl KeyDigest {
    /// Starts with a request's method and whole URL, any part of which may name a tenant.
    pub(crate) fn within_url<B>(request: &Request<B>) -> Self {
        let uri = request.uri();
        // HTTP/2 has the host in the URI, and HTTP/1 in a header.
        let host = uri.authority().map(|host| host.as_str().as_bytes());
        let host = host.or_else(|| Some(request.headers().get(header::HOST)?.as_bytes()));
        Self::default().with([
            request.method().as_str().as_bytes(),
            host.unwrap_or_default(),
            uri.path().as_bytes(),
            uri.query().unwrap_or_default().as_bytes(),
        ])
    }

    pub(crate) fn add(&mut self, field: impl AsRef<[u8]>) {
        let field = field.as_ref();
        self.0.update((field.len() as u64).to_le_bytes());
        self.0.update(field);
    }

    pub(crate) fn with(mut self, fields: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        fields.into_iter().for_each(|field| self.add(field));
        self
    }

    pub(crate) fn into_text(self) -> String {
        BASE64_STANDARD_NO_PAD.encode(self.0.finalize())
    }

    pub(crate) fn into_number(self) -> u128 {
        let digest = self.0.finalize();
        u128::from_le_bytes(std::array::from_fn(|index| digest[index]))
    }
}
