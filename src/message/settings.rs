use super::{Directive, Elevated, ModelChoice, ShowReasoning, Think, Verbose};

/// What directives can set, for a turn or for a session. `None` leaves the default.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// How hard the model should think.
    pub think: Option<Think>,
    /// Whether the chat sees tool results and model switches.
    pub verbose: Option<Verbose>,
    /// Whether the chat sees the model's reasoning.
    pub reasoning: Option<ShowReasoning>,
    /// What an owner has allowed.
    pub elevated: Option<Elevated>,
    /// The model to use.
    pub model: Option<ModelChoice>,
}

impl Settings {
    /// These settings, with `defaults` for those that are not set.
    #[must_use]
    pub fn or(self, defaults: &Self) -> Self {
        Self {
            think: self.think.or(defaults.think),
            verbose: self.verbose.or(defaults.verbose),
            reasoning: self.reasoning.or(defaults.reasoning),
            elevated: self.elevated.or(defaults.elevated),
            model: self.model.or_else(|| defaults.model.clone()),
        }
    }

    /// Takes over each valid value among `directives`; a later one wins.
    pub fn apply(&mut self, directives: &[Directive]) {
        fn set<T: Clone>(setting: &mut Option<T>, value: Option<&T>) {
            if value.is_some() {
                *setting = value.cloned();
            }
        }
        for directive in directives {
            match directive {
                Directive::Think(argument) => set(&mut self.think, argument.value()),
                Directive::Verbose(argument) => set(&mut self.verbose, argument.value()),
                Directive::Reasoning(argument) => set(&mut self.reasoning, argument.value()),
                Directive::Elevated(argument) => set(&mut self.elevated, argument.value()),
                Directive::Model(argument) => set(&mut self.model, argument.value()),
                Directive::Status => {}
            }
        }
    }
}
