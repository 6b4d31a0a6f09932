use crate::{channel::Channel, gateway::GatewayBuilder};

impl GatewayBuilder {
    /// Adds a channel that is made in code. It runs as a built-in one does, by the common keys of
    /// `[channels.NAME]`, which [`Loader::with_channel_table`] lets the config have. For one of
    /// several accounts, `name` is as in `pager/work`.
    ///
    /// A channel with keys of its own needs only [`Loader::with_channel`].
    ///
    /// ```
    /// use tower_reply::{channel::terminal::Terminal, gateway::{Gateway, Loader}};
    ///
    /// let loader = Loader::new().with_channel_table("console");
    /// let config = loader.parse_toml(r#"channels.console.allow_from = ["you"]"#)?;
    /// let gateway = Gateway::builder(config).with_channel("console", Terminal::stdout()).build()?;
    /// # Ok::<_, tower_reply::BoxError>(())
    /// ```
    ///
    /// [`Loader::with_channel`]: crate::gateway::Loader::with_channel
    /// [`Loader::with_channel_table`]: crate::gateway::Loader::with_channel_table
    pub fn with_channel(mut self, name: &str, channel: impl Channel) -> Self {
        match self.channels.0.insert(name.into(), Box::new(channel)) {
            None => self,
            Some(_) => self.mistake(format!("the channel `{name}` is given twice")),
        }
    }
}
