use futures::TryStreamExt;
use tower::Service;

use super::state::{Exchange, History};
use crate::{
    chunker::{ReasoningTags, Segment},
    message::{BoxError, Error, ErrorClass, Event, LlmError, Message, Prompt, Reply, Role, Totals},
    util::call_ready,
};

const INSTRUCTION: &str = "Summarise the conversation below for an assistant who will carry it on. Keep names, \
    facts, decisions and open questions. Write only the summary, briefly, in the language of the conversation.";

const MOST_CALLS: usize = 16;
const LONGEST_SUMMARY: usize = 16 << 10;

/// How much of the history stays word for word.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keep {
    /// Up to two of the latest exchanges, if they are a small part of the whole.
    Latest,
    Nothing,
}

/// Has the model summarise a history.
pub(super) struct Compactor<'a, S> {
    pub(super) model: &'a mut S,
    /// An empty prompt with the session's model and extensions.
    pub(super) blank: &'a Prompt,
    pub(super) spent: &'a mut Totals,
}

impl<S> Compactor<'_, S>
where
    S: Service<Prompt, Response = Reply, Error: Into<BoxError>>,
{
    pub(super) async fn compact(
        &mut self,
        history: &History,
        keep: Keep,
    ) -> Result<History, Error> {
        let kept = if keep == Keep::Latest {
            latest_worth_keeping(history)
        } else {
            0
        };
        let (older, latest) = history.exchanges.split_at(history.exchanges.len() - kept);
        let transcript = transcript(older);

        // The transcript may itself overflow the model: then it is folded in, a part at a time.
        let (mut summary, mut rest, mut part_size) = (
            history.summary.clone(),
            transcript.as_str(),
            transcript.len(),
        );
        for _ in 0..MOST_CALLS {
            let (part, after) = rest.split_at(boundary_at_or_before(rest, part_size.max(4)));
            match self.summarise(summary.as_deref(), part).await {
                Ok(longer) if after.is_empty() => {
                    tracing::info!(exchanges = older.len(), "compacted the history");
                    return Ok(History {
                        summary: Some(longer),
                        exchanges: latest.to_vec(),
                    });
                }
                Ok(longer) => (summary, rest) = (Some(longer), after),
                Err(error) if class_of(&error) == Some(ErrorClass::ContextOverflow) => {
                    part_size = part.len() / 2
                }
                Err(error) => return Err(error),
            }
        }
        Err(Error::new(format!(
            "the history could not be summarised in {MOST_CALLS} model calls"
        )))
    }

    async fn summarise(
        &mut self,
        earlier: Option<&str>,
        transcript: &str,
    ) -> Result<String, Error> {
        let earlier = earlier
            .map(|summary| format!("Summary of what came before:\n{summary}\n\n"))
            .unwrap_or_default();
        let mut prompt = self
            .blank
            .clone()
            .with_system(INSTRUCTION)
            .with_can_compact(true);
        prompt.push(Message::user(format!("{earlier}{transcript}")));

        let mut reply = call_ready(self.model, prompt).await?;
        reply.accept_restarts();
        let mut written = String::new();
        while written.len() < LONGEST_SUMMARY
            && let Some(event) = reply.try_next().await?
        {
            match event {
                Event::Text(delta) => written.push_str(&delta),
                Event::Usage(usage) => self.spent.add((&usage).into()),
                Event::Restart => written.clear(),
                _ => {}
            }
        }
        let summary = without_reasoning(&written);
        match summary[..boundary_at_or_before(&summary, LONGEST_SUMMARY)].trim() {
            "" => Err(Error::new(LlmError::new(
                ErrorClass::EmptyReply,
                "the model wrote an empty summary",
            ))),
            summary => Ok(summary.to_owned()),
        }
    }
}

pub(super) fn class_of(error: &Error) -> Option<ErrorClass> {
    error.find::<LlmError>().map(LlmError::class)
}

fn latest_worth_keeping(history: &History) -> usize {
    let mut room = history.size() / 3;
    let fits = |exchange: &&Exchange| {
        room.checked_sub(exchange.size())
            .map(|left| room = left)
            .is_some()
    };
    history
        .exchanges
        .iter()
        .skip(1)
        .rev()
        .take(2)
        .take_while(fits)
        .count()
}

fn transcript(exchanges: &[Exchange]) -> String {
    let line = |message: &Message| {
        let speaker = if message.role() == Role::User {
            "User"
        } else {
            "Assistant"
        };
        format!("{speaker}: {}", message.text())
    };
    exchanges
        .iter()
        .flat_map(Exchange::messages)
        .map(line)
        .collect::<Vec<_>>()
        .join("\n\n")
}

pub(super) fn without_reasoning(written: &str) -> String {
    let mut text = String::new();
    let mut keep_text = |segment: Segment<'_>| {
        if let Segment::Text(part) = segment {
            text.push_str(part);
        }
    };
    let mut tags = ReasoningTags::default();
    tags.push(written, &mut keep_text);
    tags.finish(&mut keep_text);
    text
}

fn boundary_at_or_before(text: &str, index: usize) -> usize {
    (0..=index.min(text.len()))
        .rfind(|index| text.is_char_boundary(*index))
        .unwrap_or(0)
}
