#[cfg(feature = "oauth")]
mod endpoint;
mod grant;
mod login;
mod refresh;
mod source;

#[cfg(feature = "oauth")]
pub use self::endpoint::{InvalidEndpoint, TokenEndpoint, TokenFuture};
pub(super) use self::{
    grant::Secret,
    login::{Login, Tokens},
    refresh::{Access, access},
};
pub use self::{
    grant::{Grant, InvalidGrant, RefreshToken},
    source::OAuth,
};
