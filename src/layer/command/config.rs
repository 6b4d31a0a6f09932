use serde::{Deserialize, Serialize};

use super::Commands;
use crate::util::config::{InvalidValue, require};

/// Who may use which of the [`Commands`]. Each list has names of commands or directives.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct CommandsConfig {
    /// Those that nobody may use.
    pub disabled: Vec<String>,
    /// Those that only owners may use.
    #[serde(alias = "ownersOnly")]
    pub owners_only: Vec<String>,
    /// Those that anyone may use.
    pub everyone: Vec<String>,
}

impl CommandsConfig {
    /// Changes `commands`, which then go to [`CommandLayer::new`](crate::CommandLayer::new).
    pub fn apply(&self, mut commands: Commands) -> Result<Commands, InvalidValue> {
        let names: Vec<_> = commands.iter().map(|command| command.name()).collect();
        let problem = format!("unknown command; expected one of: {}", names.join(", "));
        let unknown = |key, index| InvalidValue::new(format!("{key}[{index}]"), &problem);
        for (index, name) in self.disabled.iter().enumerate() {
            commands
                .set_enabled(name, false)
                .map_err(|_| unknown("disabled", index))?;
        }
        for (key, names, owners_only) in [
            ("everyone", &self.everyone, false),
            ("owners_only", &self.owners_only, true),
        ] {
            for (index, name) in names.iter().enumerate() {
                commands
                    .set_owners_only(name, owners_only)
                    .map_err(|_| unknown(key, index))?;
            }
        }
        let is_guarded = commands
            .get("elevated")
            .is_none_or(|command| command.is_owners_only());
        let problem = "/elevated is always for owners only";
        require(is_guarded, "everyone", problem).map(|()| commands)
    }
}
