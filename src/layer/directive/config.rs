use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{DirectiveLayer, Models};
use crate::{
    message::ModelRef,
    util::config::{InvalidValue, require},
};

/// The settings of a [`DirectiveLayer`]: what `/model` may choose, and who may use it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DirectiveConfig {
    /// The models, each as `provider/model`. Without this and `aliases`, any model may be named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub models: Option<Vec<ModelRef>>,
    /// Short names for these or further models.
    pub aliases: BTreeMap<String, ModelRef>,
    /// For each provider, the ids that may follow its models as `@profile`.
    pub profiles: BTreeMap<String, Vec<String>>,
    /// Whether anyone may choose, and not only owners.
    #[serde(alias = "modelForEveryone")]
    pub model_for_everyone: bool,
}

impl DirectiveConfig {
    /// The layer.
    pub fn layer(&self) -> Result<DirectiveLayer, InvalidValue> {
        let layer = DirectiveLayer::default().with_model_for_everyone(self.model_for_everyone);
        if self.models.is_none() && self.aliases.is_empty() {
            require(self.profiles.is_empty(), "profiles", "needs `models`")?;
            return Ok(layer);
        }
        let mut models = self
            .models
            .iter()
            .flatten()
            .cloned()
            .fold(Models::new(), Models::with_model);
        for (alias, model) in &self.aliases {
            let is_word = !alias.is_empty() && !alias.contains(char::is_whitespace);
            let key = format!("aliases.{alias}");
            require(is_word, &key, "an alias must be one word")?;
            models = models.with_alias(alias, model.clone());
        }
        for (provider, ids) in &self.profiles {
            for id in ids {
                models = models.with_profile(provider, id.as_str());
            }
        }
        Ok(layer.with_models(models))
    }
}
