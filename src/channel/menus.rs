use std::collections::BTreeMap;

use crate::message::Lines;

/// The commands of one menu, as names and descriptions.
pub type Menu = Vec<(String, String)>;

/// The commands that each kind of chat is offered.
///
/// ```
/// use tower_reply::channel::Menus;
///
/// let (help, model) = (("help", "List the commands"), ("model", "Choose the model"));
/// let menus = Menus::new([help]).with_user(1234, [help, model]);
/// assert_eq!(menus.users["1234"].len(), 2);
/// ```
#[derive(Clone, Debug)]
#[must_use]
#[non_exhaustive]
pub struct Menus {
    /// For direct chats.
    pub direct: Menu,
    /// For groups.
    pub groups: Menu,
    /// For the direct chats of users who may do more, by their ids.
    pub users: BTreeMap<String, Menu>,
    /// Rewords what a platform's menu shows beside the commands.
    pub lines: Lines,
}

impl Menus {
    /// The same commands in every chat.
    pub fn new<'a>(commands: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let direct = menu(commands);
        Self {
            groups: direct.clone(),
            direct,
            users: BTreeMap::new(),
            lines: Lines::new(),
        }
    }

    /// Sets [`lines`](Self::lines).
    pub fn with_lines(mut self, lines: Lines) -> Self {
        self.lines = lines;
        self
    }

    /// Offers these instead in groups.
    pub fn with_groups<'a>(
        mut self,
        commands: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Self {
        self.groups = menu(commands);
        self
    }

    /// Offers these instead in one user's direct chat.
    pub fn with_user<'a>(
        mut self,
        id: impl ToString,
        commands: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Self {
        self.users.insert(id.to_string(), menu(commands));
        self
    }
}

fn menu<'a>(commands: impl IntoIterator<Item = (&'a str, &'a str)>) -> Menu {
    let owned = |(name, help): (&str, &str)| (name.to_owned(), help.to_owned());
    commands.into_iter().map(owned).collect()
}
