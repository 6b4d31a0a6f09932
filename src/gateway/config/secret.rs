use crate::config::Secret;

pub(super) const HIDDEN: &str = Secret::HIDDEN;

/// The values that references brought in and that may be secrets, under whichever key they stand.
#[derive(Clone, Debug, Default)]
pub(crate) struct KnownSecrets(Vec<Secret>);

impl KnownSecrets {
    /// A shorter value would be found in ordinary words.
    const SHORTEST: usize = 6;

    pub(super) fn note_variable(&mut self, name: &str, value: &str) {
        const WORDS: [&str; 4] = ["KEY", "TOKEN", "SECRET", "PASSWORD"];
        let is_telling = |part: &str| WORDS.iter().any(|word| part.ends_with(word));
        if name.to_uppercase().split('_').any(is_telling) {
            self.add(value);
        }
    }

    /// A file of one word is a secret, and any other is prose.
    pub(super) fn note_file(&mut self, text: &str) {
        if text.trim().bytes().all(|byte| byte.is_ascii_graphic()) {
            self.add(text);
        }
    }

    fn add(&mut self, value: &str) {
        let secret = Secret::new(value);
        let length = secret.expose().len();
        if length >= Self::SHORTEST && !self.0.iter().any(|it| it.expose() == secret.expose()) {
            // The longest come first, since one may hold another.
            let at = self.0.partition_point(|it| it.expose().len() > length);
            self.0.insert(at, secret);
        }
    }

    pub(super) fn hidden_in(&self, text: &str) -> String {
        let hide = |text: String, secret: &Secret| text.replace(secret.expose(), HIDDEN);
        self.0.iter().fold(text.to_owned(), hide)
    }
}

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
