//! What Telegram makes of HTML, beyond its length.

/// Telegram ignores the later entities of a message.
pub(super) const MAX_ENTITIES: usize = 100;

/// How many entities Telegram makes of `html`, at most.
///
/// Each element is one. Bold, italics and strikethrough are also split where another element
/// starts inside them, and where a link or code ends.
pub(super) fn count_entities(html: &str) -> usize {
    // Of the open emphases, the outer `split` count once more if text follows.
    let (mut count, mut open, mut split, mut in_code) = (0, 0_usize, 0, false);
    for part in html.split('<').skip(1) {
        let (tag, text) = part.split_once('>').unwrap_or((part, ""));
        let name = tag.trim_start_matches('/').split(' ').next();
        let is_emphasis = matches!(name, Some("b" | "i" | "s"));
        if tag.starts_with('/') {
            open = open.saturating_sub(is_emphasis.into());
            split = if is_emphasis { split.min(open) } else { open };
            in_code = false;
        } else {
            // The `code` in a `pre` only names its language.
            count += usize::from(!in_code);
            split = open;
            open += usize::from(is_emphasis);
            in_code = matches!(name, Some("pre" | "code"));
        }
        if !text.is_empty() && !in_code {
            count += std::mem::take(&mut split);
        }
    }
    count
}

/// Whether Telegram keeps a link to `url`. It drops one to `localhost` or to a placeholder such as
/// `<host>:PORT`, and says nothing.
pub(super) fn keeps_link(url: &str) -> bool {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let authority = authority.rsplit('@').next().unwrap_or_default();
    let (host, port) = authority.split_once(':').unwrap_or((authority, "80"));
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c) || !c.is_ascii();
    host.trim_matches('.').contains('.')
        && host.chars().all(is_in_name)
        && port.parse::<u16>().is_ok_and(|port| port > 0)
}
