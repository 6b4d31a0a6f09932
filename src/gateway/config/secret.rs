use crate::config::Secret;

pub(super) const HIDDEN: &str = Secret::HIDDEN;

/// Whether `text` has a run of letters and digits such as keys and tokens have, and names do not.
pub(super) fn looks_secret(text: &str) -> bool {
    const SHORTEST_WITH_A_DIGIT: usize = 12;
    const SHORTEST: usize = 32;
    text.split(|c: char| !c.is_ascii_alphanumeric()).any(|run| {
        let has_digit = run.contains(|c: char| c.is_ascii_digit());
        run.len() >= SHORTEST || (has_digit && run.len() >= SHORTEST_WITH_A_DIGIT)
    })
}

/// An error must quote names, but a secret may have been pasted where a name belongs.
pub(super) fn without_secrets(text: &str) -> String {
    const BREAKS: [char; 3] = [' ', '`', '.'];
    let shown = |piece: &'_ str| match looks_secret(piece) {
        true => format!("{HIDDEN}{}", &piece[piece.trim_end_matches(BREAKS).len()..]),
        false => piece.replace(char::is_control, "\u{fffd}"),
    };
    text.split_inclusive(BREAKS).map(shown).collect()
}
