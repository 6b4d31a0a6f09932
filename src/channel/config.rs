use std::fmt::Debug;

use serde::{Serialize, de::DeserializeOwned};

use super::Channel;
use crate::{
    config::{InvalidValue, Url},
    message::BoxError,
    transport::{BoxHttp, HttpService},
};

/// A platform's own keys in `[channels.NAME]`, and how they make its [`Channel`].
///
/// The gateway reads the keys that every channel has, such as `allow_from`, from the same table.
/// `check` prints what `Serialize` writes, so keep credentials in a
/// [`Secret`](crate::config::Secret). Use a struct with named fields and no `#[serde(flatten)]`,
/// since the fields tell the gateway which keys are known.
///
/// ```
/// # use tower_reply::{channel::Channel, markup::Format, message::BoxSink};
/// # struct Pager { token: Secret }
/// # impl Channel for Pager {
/// #     fn format(&self) -> Format { Format::plain() }
/// #     fn sink(&self) -> BoxSink { unimplemented!() }
/// # }
/// use tower_reply::{BoxError, channel::{BuildContext, ChannelConfig}, config::Secret};
///
/// #[derive(Debug, serde::Serialize, serde::Deserialize)]
/// struct PagerConfig {
///     token: Secret,
/// }
///
/// impl ChannelConfig for PagerConfig {
///     type Channel = Pager;
///     const NAME: &str = "pager";
///     const VARIABLES: &[(&str, &str)] = &[("token", "PAGER_TOKEN")];
///
///     fn build(&self, _: &BuildContext) -> Result<Pager, BoxError> {
///         Ok(Pager { token: self.token.clone() })
///     }
/// }
/// ```
pub trait ChannelConfig: DeserializeOwned + Serialize + Debug + Send + Sync + 'static {
    /// What it builds.
    type Channel: Channel;

    /// Its name under `[channels]` and `/webhooks`: letters, digits, `_` or `-`.
    const NAME: &str;

    /// Keys, each with an environment variable that supplies it if the table does not. A key may be
    /// listed again with another variable. None is used if the platform has several accounts.
    ///
    /// `init` writes these keys, so list each that an account must have.
    const VARIABLES: &[(&str, &str)] = &[];

    /// Keys that each choose a mode. Once one has a value, no variable supplies another. `init`
    /// writes the first.
    const ALTERNATIVES: &[&str] = &[];

    /// Keys, each with a few words on where its value is found, which `init` prints.
    const HINTS: &[(&str, &str)] = &[];

    /// The keys that a webhook request is checked against. The warning about a wrong signature
    /// names them.
    const WEBHOOK_KEYS: &[&str] = &[];

    /// Whether its chats can have threads. If not, a route for one is a mistake.
    const HAS_THREADS: bool = true;

    /// Checks the settings and builds the channel, without sending anything. An
    /// [`InvalidValue`](crate::config::InvalidValue) is reported at its key.
    fn build(&self, context: &BuildContext) -> Result<Self::Channel, BoxError>;

    /// An id from `allow_from` or `owners` as the platform writes it, or why it would match nobody.
    fn sender_id(id: &str) -> Result<String, &'static str> {
        Ok(id.to_owned())
    }

    /// A chat's id in a route as the platform writes it, or why it would match no chat.
    fn chat_id(id: &str) -> Result<String, &'static str> {
        Ok(id.to_owned())
    }

    /// The same for a thread's id.
    fn thread_id(id: &str) -> Result<String, &'static str> {
        Ok(id.to_owned())
    }

    /// Why an id from [`sender_id`](Self::sender_id) is unlikely to match anyone. It is only a
    /// warning, since a platform may change the shape of its ids.
    fn id_warning(id: &str) -> Option<&'static str> {
        let _ = id;
        None
    }

    /// The settings that are valid and yet unlikely to work, each with its fix. `check` prints
    /// them, and `serve` logs them.
    fn warnings(&self) -> Vec<InvalidValue> {
        Vec::new()
    }
}

/// What a [`ChannelConfig`] is given besides its own keys.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BuildContext {
    /// The HTTP client to reach the platform with.
    pub http: BoxHttp,
    /// A server to use in place of the platform's.
    pub base_url: Option<Url>,
    /// Whether a link in a reply may get a preview.
    pub link_previews: bool,
    /// Whether the bot answers a group's messages that do not mention it.
    pub answers_unmentioned: bool,
}

impl BuildContext {
    /// Uses `http`, and leaves the rest off.
    pub fn new(http: impl HttpService) -> Self {
        Self {
            http: BoxHttp::new(http),
            base_url: None,
            link_previews: false,
            answers_unmentioned: false,
        }
    }
}
