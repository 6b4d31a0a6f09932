//! How far a sender is trusted, and what that lets them set.

use std::fmt;

use super::Directive;

/// How far the bot trusts a sender, from least to most. [`AccessLayer`](crate::AccessLayer) sets it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Trust {
    /// Admitted by `*`, or with no access layer at all. A guest may talk, and steer their own direct
    /// chat. They see no reasoning, tool output, model or cost, and change nothing that a group shares.
    #[default]
    Guest,
    /// Admitted by their id. A member may use all but the owners' commands.
    Member,
    /// May do everything.
    Owner,
}

impl fmt::Display for Trust {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Guest => "guest",
            Self::Member => "member",
            Self::Owner => "owner",
        })
    }
}

/// The directives that a layer above has opened to everyone, for the layers below to know.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Opened {
    pub(crate) think: bool,
    pub(crate) verbose: bool,
    pub(crate) reasoning: bool,
}

impl Opened {
    /// Whether a guest's directive takes effect. `is_shared` if it would hold for others too.
    pub(crate) fn lets_guest_use(self, directive: &Directive, is_shared: bool) -> bool {
        match directive {
            Directive::Think(_) => self.think || !is_shared,
            Directive::Verbose(_) => self.verbose,
            Directive::Reasoning(_) => self.reasoning,
            // The directive layer has refused these where it must.
            Directive::Model(_) | Directive::Elevated(_) | Directive::Status => true,
        }
    }
}
