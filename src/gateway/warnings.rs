use super::Gateway;

impl Gateway {
    /// The [config's warnings](super::Config::warnings), and those about its store and its
    /// channels as a whole. [`serve`](Self::serve) logs them.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.config.warnings();
        warnings.extend(self.assembly.location.warning.clone());
        let is_used = !self.channels.is_empty();
        #[cfg(feature = "proxy")]
        let is_used = is_used || self.proxy.is_some();
        if !is_used {
            let warning = "no channel is configured, so no message will arrive; add a table such \
                as [channels.telegram] to the config";
            warnings.push(warning.into());
        }
        warnings
    }
}
