//! Slack's angle brackets, which hold its links and mentions.

use super::api::Bot;
use crate::channel::inbound::without_commands;

/// The text as its sender saw it. `<@id>` becomes `@name` where the name is known, and
/// otherwise `@id`, for the lookup to replace.
pub(super) fn readable(text: &str, bot: &Bot) -> String {
    let mut parts = text.split('<');
    let mut plain = unescape(parts.next().unwrap_or_default());
    for part in parts {
        match part.split_once('>') {
            Some((inside, rest)) => {
                plain += &spelled_out(inside, bot);
                // An id must not run into the next word.
                let is_mention = inside.starts_with(['@', '#']) || inside.starts_with("!subteam");
                if is_mention && rest.starts_with(|c: char| c.is_ascii_alphanumeric()) {
                    plain.push(' ');
                }
                plain += &unescape(rest);
            }
            None => plain.extend(["<", &unescape(part)]),
        }
    }
    plain
}

pub(super) fn mentions(text: &str, bot: &Bot) -> bool {
    let mut after_openings = text.split("<@").skip(1);
    after_openings.any(|part| {
        part.strip_prefix(&bot.user_id)
            .is_some_and(|rest| rest.starts_with(['>', '|']))
    })
}

fn spelled_out(inside: &str, bot: &Bot) -> String {
    let (target, label) = inside.split_once('|').unwrap_or((inside, ""));
    let (target, label) = (unescape(target), unescape(label));
    let name = |id: &str| if label.is_empty() { id } else { &label }.to_owned();
    without_commands(&match target.split_at_checked(1) {
        Some(("@", id)) if id == bot.user_id => format!("@{}", bot.name),
        Some((sigil @ ("@" | "#"), id)) => format!("{sigil}{}", name(id)),
        Some(("!", audience)) => name(&format!("@{}", audience.trim_start_matches("subteam^"))),
        _ if label.is_empty() => target,
        // Slack links a bare domain or address, and keeps what was typed as the label.
        _ if without_scheme(&target) == label || target == label => label,
        _ => format!("[{label}]({target})"),
    })
}

fn without_scheme(url: &str) -> &str {
    let rest = url.split_once(':').map_or(url, |(_, rest)| rest);
    rest.trim_start_matches('/')
}

pub(super) fn unescape(text: &str) -> String {
    text.replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&amp;", "&")
}

pub(super) fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

/// `words`, which are mrkdwn, as a link to `url` if there is one.
pub(super) fn link(words: &str, url: Option<&str>) -> String {
    let Some(url) = url.map(|url| escape(url).replace('|', "%7C")) else {
        return words.to_owned();
    };
    match words.contains(['<', '>']) {
        true => format!("{words} <{url}>"),
        false => format!("<{url}|{words}>"),
    }
}

/// Keeps `<!channel>`, `<@id>` and their like from notifying anybody, and leaves links as they are.
pub(super) fn without_mentions(text: &str) -> String {
    text.replace("<!", "&lt;!").replace("<@", "&lt;@")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bot() -> Bot {
        Bot {
            user_id: "UBOT".into(),
            bot_id: None,
            name: "helper".into(),
        }
    }

    #[test]
    fn text_reads_as_it_was_typed() {
        for (sent, typed) in [
            ("<@UBOT> /new", "@helper /new"),
            ("<@UBOT|old> <@U1|ann> <@U2>", "@helper @ann @U2"),
            ("<#C1|general> <!here>", "#general @here"),
            ("<!subteam^S1|@ops>", "@ops"),
            ("<https://a.example/?b&amp;c>", "https://a.example/?b&c"),
            ("<http://main.rs|main.rs>", "main.rs"),
            ("<mailto:a@b.example|a@b.example>", "a@b.example"),
            ("<https://a.example|docs>", "[docs](https://a.example)"),
            ("<!subteam^S1> <#C1|> <@U2>Hi", "@S1 #C1 @U2 Hi"),
            ("<!date^1^{date}|/new>", "\u{2060}/new"),
            ("&lt;@UBOT&gt; &amp;lt; a < b", "<@UBOT> &lt; a < b"),
            ("<ไทย> <>", "ไทย "),
        ] {
            assert_eq!(readable(sent, &bot()), typed);
        }
    }

    #[test]
    fn only_the_whole_id_is_a_mention() {
        assert!(mentions("hi <@U1> <@UBOT>", &bot()));
        assert!(mentions("<@UBOT|helper>", &bot()));
        assert!(!mentions("<@UBOT2> &lt;@UBOT&gt; @helper", &bot()));
        assert!(!mentions("UBOT>", &bot()));
    }
}
