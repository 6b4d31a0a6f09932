use crate::{channel::Menus, command::Commands, config::AccessConfig, message::Trust};

/// Offers each sender the commands that they may use.
pub(super) fn menus(commands: &Commands, access: &AccessConfig) -> Menus {
    let menu = |trust, is_group| {
        let open = commands.menu(trust, is_group);
        open.map(|command| (command.name(), command.help()))
    };
    let (least, members) = match access.allow_from.iter().any(|id| id.trim() == "*") {
        true => (Trust::Guest, &access.allow_from[..]),
        false => (Trust::Member, &[][..]),
    };
    let mut menus = Menus::new(menu(least, false)).with_groups(menu(least, true));
    for (ids, trust) in [(members, Trust::Member), (&access.owners, Trust::Owner)] {
        for id in ids.iter().map(|id| id.trim()).filter(|id| *id != "*") {
            menus = menus.with_user(id, menu(trust, false));
        }
    }
    menus
}
