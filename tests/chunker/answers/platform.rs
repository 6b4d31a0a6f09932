//! What each platform accepts, and what it shows of a message.
//!
//! A new platform is one more entry in [`PLATFORMS`], with a function that reads its markup.

use tower_reply::markup::Format;

pub struct Platform {
    pub name: &'static str,
    pub format: fn() -> Format,
    /// Reads a message that is sent as markup.
    pub read: fn(&str, &mut Shown),
    /// Whether the platform takes a message, given what it shows of it.
    pub fits: fn(&str, &Shown) -> bool,
    /// Whether it has a fixed-width font.
    pub has_code: bool,
    /// Whether it reads markup only in a message that has a plain form too.
    pub has_fallback: bool,
}

pub const TELEGRAM: Platform = Platform {
    name: "telegram",
    format: Format::telegram,
    read: telegram,
    fits: |sent, shown| {
        let visible = shown.chars.iter().filter(|it| it.1 != Font::Hidden);
        let units: usize = visible.map(|it| it.0.len_utf16()).sum();
        units <= 4096 && sent.len() <= 32_768 && shown.entities <= 100
    },
    has_code: true,
    has_fallback: true,
};
pub const DISCORD: Platform = Platform {
    name: "discord",
    format: Format::discord,
    read: |sent, shown| fenced(sent, shown, true, discord),
    fits: |sent, _| sent.chars().count() <= 2000,
    has_code: true,
    has_fallback: false,
};
pub const SLACK: Platform = Platform {
    name: "slack",
    format: Format::slack,
    read: slack,
    fits: |sent, _| sent.encode_utf16().count() <= 4000,
    has_code: true,
    has_fallback: false,
};
pub const WHATSAPP: Platform = Platform {
    name: "whatsapp",
    format: Format::whatsapp,
    read: |sent, shown| fenced(sent, shown, false, |it, shown| marks(it, shown, false)),
    fits: |sent, _| sent.encode_utf16().count() <= 4096,
    has_code: true,
    has_fallback: false,
};
pub const LINE: Platform = Platform {
    name: "line",
    format: Format::line,
    read: |sent, shown| shown.push(sent.trim(), Font::Text),
    fits: |sent, _| sent.encode_utf16().count() <= 5000,
    has_code: false,
    has_fallback: false,
};
pub const SMS: Platform = Platform {
    name: "sms",
    format: Format::sms,
    read: |sent, shown| shown.push(sent, Font::Text),
    fits: |sent, _| septets(sent) <= 160,
    has_code: false,
    has_fallback: false,
};
pub const PLATFORMS: [Platform; 6] = [TELEGRAM, DISCORD, SLACK, WHATSAPP, LINE, SMS];

#[derive(Clone, Copy, PartialEq)]
pub enum Font {
    Text,
    Code,
    Block,
    /// The address behind a link's label, or a [`STRIKE`].
    Hidden,
}

/// What stands for each end of a line through text.
const STRIKE: &str = "~~";

/// A message as its reader sees it. A link is `label (address)`.
#[derive(Default)]
pub struct Shown {
    pub chars: Vec<(char, Font)>,
    pub entities: usize,
    /// Whether the platform would reject the markup, or act on it.
    pub is_invalid: bool,
}

impl Shown {
    pub fn push(&mut self, text: &str, font: Font) {
        self.chars.extend(text.chars().map(|c| (c, font)));
    }

    fn strike(&mut self, content: impl FnOnce(&mut Self)) {
        self.push(STRIKE, Font::Hidden);
        content(self);
        self.push(STRIKE, Font::Hidden);
    }

    fn push_address(&mut self, address: &str) {
        self.push(&format!(" ({address})"), Font::Hidden);
    }

    /// Shows the first character of `text`, and returns its length.
    fn push_first(&mut self, text: &str) -> usize {
        let c = text.chars().next().unwrap();
        self.chars.push((c, Font::Text));
        c.len_utf8()
    }
}

/// The length of an SMS, scaled so that a segment is 160 in either encoding.
pub fn septets(text: &str) -> usize {
    const GSM: &str = "\n\r€¡£¤¥§¿ÄÅÆÇÉÑÖØÜßàäåæèéìñòöøùüΓΔΘΛΞΠΣΦΨΩ";
    let units = text.encode_utf16().count();
    match text.contains(|c| !matches!(c, ' '..='_' | 'a'..='~') && !GSM.contains(c)) {
        true => (units * 160).div_ceil(70),
        false => units + text.matches(|c| "[\\]^{|}~€".contains(c)).count(),
    }
}

/// The address that starts `text`, as far as a platform would make a link of it.
pub fn address_at(text: &str) -> Option<&str> {
    (text.starts_with("http://") || text.starts_with("https://"))
        .then(|| &text[..text.find(ends_address).unwrap_or(text.len())])
}

/// The same, or one without a scheme, of which a phone makes a link too.
pub fn phone_link_at(text: &str) -> Option<&str> {
    match text.starts_with("www.") {
        true => text.split(ends_address).next(),
        false => address_at(text),
    }
}

fn ends_address(c: char) -> bool {
    !c.is_ascii_graphic() || "<>\"`".contains(c)
}

pub fn unescape(html: &str) -> String {
    let html = html.replace("&lt;", "<").replace("&gt;", ">");
    html.replace("&quot;", "\"").replace("&amp;", "&")
}

fn telegram(sent: &str, shown: &mut Shown) {
    const TAGS: [&str; 9] = ["b", "i", "u", "s", "a", "code", "pre", "blockquote", "span"];
    // Each open tag, with its attributes and the start of its content.
    let mut open: Vec<(&str, &str, usize)> = Vec::new();
    // Telegram splits emphasis around each entity inside it, so entities are counted by runs.
    let mut counted = 0;
    let mut rest = sent.trim();
    loop {
        let (text, tag) = rest.split_at(rest.find('<').unwrap_or(rest.len()));
        let inside = |name| open.iter().any(|it| it.0 == name);
        let font = match (inside("pre"), inside("code")) {
            (true, _) => Font::Block,
            (_, true) => Font::Code,
            _ => Font::Text,
        };
        shown.push(&unescape(text), font);
        if !text.is_empty() && font == Font::Text {
            let emphasis = open
                .iter()
                .skip(counted)
                .filter(|it| it.0.len() == 1 && it.0 != "a");
            shown.entities += emphasis.count();
            counted = open.len();
        }
        let Some((tag, after)) = tag.split_once('>') else {
            shown.is_invalid |= !tag.is_empty() || !open.is_empty();
            return;
        };
        let tag = &tag[1..];
        rest = after;
        let Some(closed) = tag.strip_prefix('/') else {
            let (name, attributes) = tag.split_once(' ').unwrap_or((tag, ""));
            shown.is_invalid |= !TAGS.contains(&name) || font == Font::Code;
            if font == Font::Text && ["a", "code", "pre", "blockquote"].contains(&name) {
                shown.entities += 1;
                counted = 0;
            }
            shown.push(if name == "s" { STRIKE } else { "" }, Font::Hidden);
            open.push((name, attributes, shown.chars.len()));
            continue;
        };
        let Some((name, attributes, start)) = open.pop().filter(|it| it.0 == closed) else {
            shown.is_invalid = true;
            return;
        };
        counted = counted.min(open.len());
        shown.push(if name == "s" { STRIKE } else { "" }, Font::Hidden);
        if name == "a" {
            let address = unescape(attributes.split('"').nth(1).unwrap_or(""));
            let has_dot = address.split('/').nth(2).is_some_and(|it| it.contains('.'));
            if has_dot && shown.chars[start..].iter().any(|it| it.1 == Font::Text) {
                shown.push_address(&address);
            }
        }
    }
}

/// Three backticks open and close a block anywhere in a line. Only Discord knows of languages.
fn fenced(sent: &str, shown: &mut Shown, is_discord: bool, prose: fn(&str, &mut Shown)) {
    let mut rest = sent.trim();
    while let Some((before, after)) = rest.split_once("```")
        && let Some((mut code, after)) = after.split_once("```")
    {
        prose(before, shown);
        if let Some((first, others)) = code.split_once('\n')
            && (first.is_empty() || is_discord && !first.contains(' '))
        {
            code = others;
        }
        // Discord takes a list's margin off the code in it.
        let margin = before
            .rsplit('\n')
            .next()
            .filter(|it| is_discord && it.trim().is_empty())
            .unwrap_or("");
        let code = code.replace(&format!("\n{margin}"), "\n");
        shown
            .chars
            .truncate(shown.chars.len() - margin.chars().count());
        let code = code.strip_prefix(margin).unwrap_or(&code);
        shown.push(code.strip_suffix('\n').unwrap_or(code), Font::Block);
        rest = after;
    }
    prose(rest, shown);
}

fn slack(sent: &str, shown: &mut Shown) {
    // Anything else in angle brackets is a mention or a command.
    shown.is_invalid = sent.split('<').skip(1).any(|it| address_at(it).is_none());
    // Stand-ins from the private use area keep the escapes out of the way of the links.
    let sent = sent.replace("&lt;", "\u{E000}").replace("&gt;", "\u{E001}");
    fenced(&sent.replace("&amp;", "&"), shown, false, |it, shown| {
        marks(it, shown, true)
    });
    for (c, _) in &mut shown.chars {
        match c {
            '\u{E000}' => *c = '<',
            '\u{E001}' => *c = '>',
            _ => {}
        }
    }
}

/// Slack's and WhatsApp's marks have no escape. A pair takes effect within a line, if it hugs its
/// content and touches no letter outside and no bare address.
fn marks(text: &str, shown: &mut Shown, has_links: bool) {
    let link_at = |at: usize| {
        let inside = text[at..].strip_prefix('<').filter(|_| has_links)?;
        Some(inside.split_once('>')?.0)
    };
    let closer = |from: usize, mark: char| {
        let mut at = from;
        while let Some(c) = text[at..].chars().next().filter(|&c| c != '\n') {
            let inside = &text[from..at];
            if c == mark
                && (mark == '`' || !inside.ends_with(char::is_whitespace))
                && inside.contains(|c| c != mark)
                && !text[at + 1..].starts_with(char::is_alphanumeric)
            {
                return Some(at);
            }
            let code = text[at..]
                .strip_prefix('`')
                .and_then(|it| it.split('\n').next()?.find('`'));
            at += match (link_at(at), address_at(&text[at..]), code) {
                _ if mark == '`' => c.len_utf8(),
                (Some(link), ..) => link.len() + 2,
                (_, Some(address), _) => address.len(),
                (.., Some(len)) => len + 2,
                _ => c.len_utf8(),
            };
        }
        None
    };
    let mut at = 0;
    while let Some(c) = text[at..].chars().next() {
        if matches!(c, '*' | '_' | '~' | '`')
            && !text[..at].ends_with(char::is_alphanumeric)
            && let after = &text[at + 1..]
            && (c == '`' || !after.starts_with(char::is_whitespace) && address_at(after).is_none())
            && let Some(end) = closer(at + 1, c)
        {
            match c {
                '`' => shown.push(&text[at + 1..end], Font::Code),
                '~' => shown.strike(|shown| marks(&text[at + 1..end], shown, has_links)),
                _ => marks(&text[at + 1..end], shown, has_links),
            }
            at = end + 1;
        } else if c == '<'
            && let Some(link) = link_at(at)
        {
            match link.split_once('|') {
                Some((address, label)) => {
                    marks(label, shown, false);
                    shown.push_address(address);
                }
                None => shown.push(link, Font::Text),
            }
            at += link.len() + 2;
        } else if c == 'h'
            && let Some(address) = address_at(&text[at..])
        {
            shown.push(address, Font::Text);
            at += address.len();
        } else {
            at += shown.push_first(&text[at..]);
        }
    }
}

/// Discord tries its rules at each character in turn. Its emphasis may span lines and touch letters.
fn discord(text: &str, shown: &mut Shown) {
    let mut at = 0;
    while at < text.len() {
        let (before, rest) = text.split_at(at);
        at += discord_rule(before, rest, shown).unwrap_or_else(|| shown.push_first(rest));
    }
}

fn discord_rule(before: &str, rest: &str, shown: &mut Shown) -> Option<usize> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    match rest.as_bytes()[0] {
        b'\\'
            if rest[1..]
                .starts_with(|c: char| !c.is_ascii_alphanumeric() && !c.is_whitespace()) =>
        {
            Some(1 + shown.push_first(&rest[1..]))
        }
        b'#' | b'-'
            if before
                .rsplit('\n')
                .next()?
                .trim_matches(['>', ' '])
                .is_empty() =>
        {
            let mut headings = ["# ", "## ", "### ", "-# "].into_iter();
            headings.find(|it| rest.starts_with(it)).map(str::len)
        }
        b'`' => {
            let ticks = &rest[..rest.find(|c| c != '`')?];
            let (code, _) = rest[ticks.len()..].split_once(ticks)?;
            shown.push(code, Font::Code);
            Some(code.len() + 2 * ticks.len())
        }
        b'h' => address_at(rest)
            .inspect(|it| shown.push(it, Font::Text))
            .map(str::len),
        b'<' => {
            let address =
                address_at(&rest[1..]).filter(|it| rest[1 + it.len()..].starts_with('>'))?;
            shown.push(address, Font::Text);
            Some(address.len() + 2)
        }
        b'[' => {
            let (label, after) = rest[1..].split_once("](")?;
            let (address, _) = after.split_once(')')?;
            address_at(address.trim_start_matches('<'))?;
            // In `[a] and [b](…)` the link starts at the second bracket.
            let depth = label.chars().try_fold(0_usize, |depth, c| match c {
                '[' => Some(depth + 1),
                ']' => depth.checked_sub(1),
                _ => Some(depth),
            });
            (depth == Some(0)).then_some(())?;
            discord(label, shown);
            shown.push_address(address.trim_matches(['<', '>']));
            Some(label.len() + address.len() + 4)
        }
        b'*' | b'_' | b'~' | b'|' => {
            ["**", "__", "~~", "||", "*", "_"]
                .into_iter()
                .find_map(|mark| {
                    let body = rest.strip_prefix(mark)?;
                    let opens = match mark {
                        "*" => !body.starts_with(char::is_whitespace),
                        "_" => !before.ends_with(is_word),
                        _ => true,
                    };
                    let closes = |&end: &usize| {
                        let (inside, Some(after)) = (&body[..end], body[end..].strip_prefix(mark))
                        else {
                            return false;
                        };
                        let escapes = inside.len() - inside.trim_end_matches('\\').len();
                        escapes % 2 == 0
                            && !after.starts_with(&mark[..1])
                            && match mark {
                                "*" => {
                                    !inside.ends_with(char::is_whitespace)
                                        && (inside.matches('*').count()
                                            - inside.matches(r"\*").count())
                                            % 2
                                            == 0
                                }
                                "_" => !after.starts_with(is_word),
                                _ => true,
                            }
                    };
                    let end = body
                        .char_indices()
                        .skip(1)
                        .map(|it| it.0)
                        .take_while(|_| opens)
                        .find(closes)?;
                    match mark {
                        "~~" => shown.strike(|shown| discord(&body[..end], shown)),
                        _ => discord(&body[..end], shown),
                    }
                    Some(end + 2 * mark.len())
                })
        }
        _ => None,
    }
}
