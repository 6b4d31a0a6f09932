use http::Uri;

use crate::channel::InvalidSetting;

/// The webhook's URL, as Twilio knows it. It has no `Debug`, since it may hold a password.
pub(super) struct PublicUrl {
    pub(super) as_given: String,
    /// Twilio leaves out any login and fragment, and signs with the port or without.
    pub(super) as_signed: [String; 2],
}

impl PublicUrl {
    pub(super) fn new(url: &str) -> Result<Self, InvalidSetting> {
        let url = url.trim();
        let as_signed = signed_forms(url).ok_or(InvalidSetting::new(
            "public_url",
            "must be the webhook's whole http:// or https:// URL",
        ))?;
        Ok(Self {
            as_given: url.to_owned(),
            as_signed,
        })
    }
}

fn signed_forms(url: &str) -> Option<[String; 2]> {
    let url = url.split('#').next()?;
    let uri: Uri = url.parse().ok()?;
    let (scheme, default_port) = match uri.scheme_str()? {
        "https" => ("https", 443),
        "http" => ("http", 80),
        _ => return None,
    };
    let host = uri.host().filter(|host| !host.is_empty())?;
    let port = uri.port_u16().unwrap_or(default_port);
    // As written, since `Uri` would add a slash to an empty path.
    let rest = url
        .split_once("://")?
        .1
        .strip_prefix(uri.authority()?.as_str())?;
    Some([
        format!("{scheme}://{host}{rest}"),
        format!("{scheme}://{host}:{port}{rest}"),
    ])
}
