//! A history's last messages, for a person to read.

use super::history::{Exchange, History};
use crate::message::{Message, Part};

/// How the questions start that stand for a send. Nobody in the chat can write them.
const NOT_FROM_CHAT: [&str; 2] = ["[#operator", "[#staff"];

pub(super) fn recent(history: &History, has_header: bool, most: usize) -> Vec<Message> {
    let exchanges = history.exchanges.iter().rev();
    let said = exchanges.flat_map(|it| [answer(it), question(it, has_header)]);
    let mut recent = Vec::from_iter(said.flatten().take(most));
    recent.reverse();
    recent
}

fn question(exchange: &Exchange, has_header: bool) -> Option<Message> {
    let text = exchange.question.text();
    let header = text
        .split_once(']')
        .filter(|_| has_header && text.starts_with('['));
    let words = header.map_or(&*text, |(_, words)| words.trim_start());
    if NOT_FROM_CHAT.iter().any(|start| words.starts_with(start)) {
        return None;
    }
    let parts = exchange.question.parts().iter();
    let images = parts.filter(|part| matches!(part, Part::Image(_))).count();
    Some(Message::user(
        (words.to_owned() + &"\n[Image]".repeat(images)).trim(),
    ))
}

fn answer(exchange: &Exchange) -> Option<Message> {
    let parts = exchange.rounds.iter().map(|round| round.words().to_owned());
    let parts = parts.chain(exchange.answer.as_ref().map(Message::text));
    let parts = Vec::from_iter(parts.filter(|part| !part.is_empty()));
    (!parts.is_empty()).then(|| Message::assistant(parts.join("\n")))
}
