use std::fmt;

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
