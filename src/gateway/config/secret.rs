use crate::config::Secret;

pub(super) const HIDDEN: &str = Secret::HIDDEN;

/// In a name, these tell of a secret.
const SECRET_WORDS: [&str; 5] = ["key", "token", "secret", "password", "auth"];

/// What a reference names, as it is written.
pub(super) enum Source {
    Variable(String),
    File(String),
}

/// The values that references brought in and that may be secrets, under whichever key they stand.
#[derive(Clone, Debug, Default)]
pub(crate) struct KnownSecrets(Vec<Secret>);

impl KnownSecrets {
    /// A shorter value would be found in ordinary words.
    const SHORTEST: usize = 6;

    /// A key for a credential hides its own value. So a short one there, such as a local server's
    /// `ollama`, need not be sought in other values, where it may be an ordinary word.
    pub(super) fn note(&mut self, source: &Source, value: &str, key: &str, is_whole_value: bool) {
        const SHORTEST_REAL_CREDENTIAL: usize = 12;
        let value = value.trim();
        if ends_in_secret_word(key) && is_whole_value && value.len() < SHORTEST_REAL_CREDENTIAL {
            return;
        }
        let is_secret = match source {
            Source::Variable(name) => name.split('_').any(ends_in_secret_word),
            // Prose.
            Source::File(_) if !value.bytes().all(|byte| byte.is_ascii_graphic()) => false,
            Source::File(path) => {
                has_secret_word(path)
                    || has_secret_word(key)
                    || !is_whole_value
                    || !looks_like_name(value)
            }
        };
        if is_secret {
            self.add(value);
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

pub(super) fn has_secret_word(name: &str) -> bool {
    let name = name.to_lowercase();
    SECRET_WORDS.iter().any(|word| name.contains(word))
}

fn ends_in_secret_word(name: &str) -> bool {
    let name = name.to_lowercase();
    SECRET_WORDS.iter().any(|word| name.ends_with(word))
}

/// Whether it is short and made of words, as `Asia/Bangkok` and `openai/gpt-4o` are.
fn looks_like_name(text: &str) -> bool {
    const LONGEST: usize = 31;
    const LONGEST_WORD: usize = 12;
    const LONGEST_WITH_A_DIGIT: usize = 6;
    let is_word = |word: &str| {
        let has_digit = word.contains(|c: char| c.is_ascii_digit());
        let longest = if has_digit {
            LONGEST_WITH_A_DIGIT
        } else {
            LONGEST_WORD
        };
        word.len() <= longest && word.bytes().all(|byte| byte.is_ascii_alphanumeric())
    };
    text.len() <= LONGEST && text.split(['/', '_', '-', '.', ':']).all(is_word)
}

/// An error must quote names, but a secret may have been pasted where a name belongs.
pub(super) fn without_secrets(text: &str) -> String {
    const BREAKS: [char; 3] = [' ', '`', '.'];
    let shown = |piece: &'_ str| match Secret::is_likely(piece) {
        true => format!("{HIDDEN}{}", &piece[piece.trim_end_matches(BREAKS).len()..]),
        false => piece.replace(char::is_control, "\u{fffd}"),
    };
    text.split_inclusive(BREAKS).map(shown).collect()
}
