use http::Uri;

/// The webhook's URL, as Twilio knows it. It has no `Debug`, since it may hold a password.
pub(super) struct PublicUrl {
    pub(super) as_given: String,
    /// Twilio leaves out any login and fragment, and signs with the port or without. Its console
    /// may have the URL with a final slash or without.
    pub(super) as_signed: [String; 4],
}

impl PublicUrl {
    pub(super) fn parse(as_given: &str) -> Option<Self> {
        let url = as_given.split('#').next()?;
        let uri: Uri = url.parse().ok()?;
        let (scheme, default_port) = match uri.scheme_str()? {
            "https" => ("https", 443),
            "http" => ("http", 80),
            _ => return None,
        };
        let host = uri.host().filter(|host| !host.is_empty())?;
        let port = uri.port_u16().unwrap_or(default_port);
        // As written, since `Uri` would add a slash to an empty path.
        let (_, after_scheme) = url.split_once("://")?;
        let rest = after_scheme.strip_prefix(uri.authority()?.as_str())?;
        let (path, query) = rest.split_at(rest.find('?').unwrap_or(rest.len()));
        let path = path.strip_suffix('/').unwrap_or(path);
        Some(Self {
            as_given: as_given.to_owned(),
            as_signed: [
                format!("{scheme}://{host}{path}{query}"),
                format!("{scheme}://{host}:{port}{path}{query}"),
                format!("{scheme}://{host}{path}/{query}"),
                format!("{scheme}://{host}:{port}{path}/{query}"),
            ],
        })
    }
}
