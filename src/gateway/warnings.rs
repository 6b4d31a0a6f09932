use super::Gateway;

impl Gateway {
    /// The [config's warnings](super::Config::warnings), and those about its store and its
    /// channels as a whole. [`serve`](Self::serve) logs them.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.config.warnings();
        warnings.extend(self.assembly.location.warning.clone());
        if self.channels.is_empty() {
            let warning = "no channel is configured, so no message will arrive; add a table such \
                as [channels.telegram] to the config";
            warnings.push(warning.into());
        }
        warnings
    }
}
