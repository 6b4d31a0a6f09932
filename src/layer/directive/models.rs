use std::sync::Arc;

use crate::message::{ModelChoice, ModelRef};

/// The models that `/model` may choose among.
///
/// ```
/// use tower_reply::{directive::Models, message::ModelRef};
///
/// let large = ModelRef::new("main", "large-2");
/// let models = Models::new().with_alias("smart", large.clone()).with_profile("main", "work");
/// let choice = models.resolve("Smart@work").unwrap();
/// assert_eq!((choice.model(), choice.profile()), (&large, Some("work")));
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Models {
    models: Vec<ModelRef>,
    aliases: Vec<(String, ModelRef)>,
    /// Provider and profile id.
    profiles: Vec<(String, Arc<str>)>,
}

impl Models {
    /// No models.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a model. If two providers have a model of one name, the bare name means the first.
    pub fn with_model(mut self, model: ModelRef) -> Self {
        if !self.models.contains(&model) {
            self.models.push(model);
        }
        self
    }

    /// Adds a model, and another name for it.
    pub fn with_alias(mut self, alias: impl Into<String>, model: ModelRef) -> Self {
        self.aliases.push((alias.into(), model.clone()));
        self.with_model(model)
    }

    /// Lets `@profile` follow the models of `provider`.
    pub fn with_profile(
        mut self,
        provider: impl Into<String>,
        profile: impl Into<Arc<str>>,
    ) -> Self {
        self.profiles.push((provider.into(), profile.into()));
        self
    }

    /// Reads `provider/model`, a model or an alias, and an optional `@profile`, in any letter case.
    pub fn resolve(&self, word: &str) -> Option<ModelChoice> {
        // A model's own name may have an `@` in it.
        if let Some(model) = self.find(word) {
            return Some(ModelChoice::new(model.clone()));
        }
        let (name, profile) = word.rsplit_once('@')?;
        let model = self.find(name)?;
        let is_it = |(provider, id): &&(String, Arc<str>)| {
            provider == model.provider() && id.eq_ignore_ascii_case(profile)
        };
        let (_, id) = self.profiles.iter().find(is_it)?;
        Some(ModelChoice::new(model.clone()).with_profile(id.clone()))
    }

    fn find(&self, name: &str) -> Option<&ModelRef> {
        let in_full = |model: &&ModelRef| {
            let rest = name.split_at_checked(model.provider().len());
            rest.is_some_and(|(provider, rest)| {
                provider.eq_ignore_ascii_case(model.provider())
                    && rest
                        .strip_prefix('/')
                        .is_some_and(|rest| rest.eq_ignore_ascii_case(model.model()))
            })
        };
        let alias = |(alias, _): &&(String, ModelRef)| alias.eq_ignore_ascii_case(name);
        let bare = |model: &&ModelRef| model.model().eq_ignore_ascii_case(name);
        let found = self.models.iter().find(in_full);
        let found = found.or_else(|| Some(&self.aliases.iter().find(alias)?.1));
        found.or_else(|| self.models.iter().find(bare))
    }

    /// Each model with its aliases.
    pub(super) fn list(&self) -> Vec<(ModelRef, Vec<String>)> {
        let with_aliases = |model: &ModelRef| {
            let aliases = self.aliases.iter().filter(|(_, target)| target == model);
            (
                model.clone(),
                aliases.map(|(alias, _)| alias.clone()).collect(),
            )
        };
        self.models.iter().map(with_aliases).collect()
    }
}

/// Reads `provider/model[@profile]` without a list of models. An `@` right after a slash is part of
/// the model's name.
pub(super) fn read_by_form(word: &str) -> Option<ModelChoice> {
    match word
        .rsplit_once('@')
        .filter(|(model, profile)| !model.ends_with('/') && !profile.contains('/'))
    {
        Some((_, "")) => None,
        Some((model, profile)) => {
            Some(ModelChoice::new(ModelRef::parse(model)?).with_profile(profile))
        }
        None => ModelRef::parse(word).map(ModelChoice::new),
    }
}
