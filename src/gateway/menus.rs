use crate::{
    channel::Menus,
    command::Commands,
    config::AccessConfig,
    message::{Lines, Trust},
};

/// Offers each sender their commands, in the words of `lines`.
pub(super) fn menus(commands: &Commands, access: &AccessConfig, lines: &Lines) -> Menus {
    let menu = |trust, is_group| {
        let open = commands.menu(trust, is_group);
        open.map(|command| (command.name().to_owned(), command.help_in(lines)))
            .collect()
    };
    let (least, members) = match access.allow_from.iter().any(|id| id.trim() == "*") {
        true => (Trust::Guest, &access.allow_from[..]),
        false => (Trust::Member, &[][..]),
    };
    let mut menus = Menus::new([]).with_lines(lines.clone());
    (menus.direct, menus.groups) = (menu(least, false), menu(least, true));
    for (ids, trust) in [(members, Trust::Member), (&access.owners, Trust::Owner)] {
        for id in ids.iter().map(|id| id.trim()).filter(|id| *id != "*") {
            menus.users.insert(id.to_owned(), menu(trust, false));
        }
    }
    menus
}
