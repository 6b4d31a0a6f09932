#[cfg(feature = "oauth")]
mod endpoint;
mod grant;
mod login;
mod refresh;
mod source;

#[cfg(feature = "oauth")]
pub use self::endpoint::{InvalidEndpoint, TokenEndpoint, TokenFuture};
use self::{grant::Secret, login::Tokens};
pub use self::{
    grant::{Grant, InvalidGrant, RefreshToken},
    source::OAuth,
};
pub(super) use self::{
    login::Login,
    refresh::{Access, access},
};
