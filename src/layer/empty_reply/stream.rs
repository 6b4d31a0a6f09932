use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures::{Stream, StreamExt};

use crate::{
    chunker::{ReasoningTags, Segment},
    message::{Error, Event, FinishReason, Prompt, Reply},
    util::EventFilter,
};

/// How much text may wait for the filter, which is far faster in bulk than delta by delta.
const MAX_UNREAD: usize = 16 << 10;

/// Does what [`EmptyReplyLayer`](super::EmptyReplyLayer) does to the reply to `prompt`, for use
/// inside a provider.
pub fn fail_if_empty(reply: Reply, prompt: &Prompt) -> Reply {
    let tags = prompt.extensions().get::<ReasoningTags>().cloned();
    let has_tools = prompt.has_calls_answered();
    let mut filter = EventFilter::new(tags.unwrap_or_default(), prompt.turn(), has_tools);
    filter.allow_empty_if(prompt.allows_empty_reply());
    reply.wrap(|reply| Checked {
        reply,
        filter,
        unread: String::new(),
        may_have_tag: false,
        has_ended: false,
        finish: None,
        after_finish: None,
    })
}

struct Checked {
    reply: Reply,
    filter: EventFilter,
    unread: String,
    may_have_tag: bool,
    has_ended: bool,
    /// Held until it is clear whether it is the last event, in whose place the error would come.
    finish: Option<FinishReason>,
    after_finish: Option<Result<Event, Error>>,
}

impl Checked {
    fn push(&mut self, event: &Event) {
        match event {
            Event::Text(delta) if self.unread.len() + delta.len() <= MAX_UNREAD => {
                return self.unread.push_str(delta);
            }
            // These come after the text, and do not depend on it.
            Event::Usage(_) | Event::Finish(_) => {}
            _ => self.filter_unread(false),
        }
        self.may_have_tag |= matches!(event, Event::Text(delta) if delta.contains('<'));
        self.filter.push(event, |_| {});
    }

    fn filter_unread(&mut self, is_last: bool) {
        self.may_have_tag |= self.unread.contains('<');
        let mut has_answer = false;
        for line in self.unread.split_inclusive('\n') {
            self.filter.text.push(line, |segment| {
                has_answer |= matches!(segment, Segment::Text(text) if !text.trim().is_empty());
            });
            // Only a closing tag can take an answer back, so without one the rest changes nothing.
            if is_last && has_answer && !self.may_have_tag {
                break;
            }
        }
        self.unread.clear();
    }
}

impl Stream for Checked {
    type Item = Result<Event, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        while !self.has_ended {
            let next = match self.after_finish.take() {
                Some(item) => Some(item),
                None => ready!(self.reply.poll_next_unpin(cx)),
            };
            if next.is_none() {
                self.has_ended = true;
                self.filter_unread(true);
                if let Err(error) = self.filter.finish(|_| {}) {
                    return Poll::Ready(Some(Err(Error::new(error.with_scrubbed(true)))));
                }
            }
            if let Some(reason) = self.finish.take() {
                self.after_finish = next;
                return Poll::Ready(Some(Ok(Event::Finish(reason))));
            }
            if let Some(Ok(event)) = &next {
                self.push(event);
                if let Event::Finish(reason) = event {
                    self.finish = Some(*reason);
                    continue;
                }
            }
            return Poll::Ready(next);
        }
        Poll::Ready(None)
    }
}
