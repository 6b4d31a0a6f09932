//! Rewrites a reply's text line by line, wherever its deltas happen to be cut.

use std::{collections::VecDeque, mem};

use futures::{StreamExt, stream};

use super::{Error, Event, Reply};

const LONGEST_LINE: usize = 1 << 20;

impl Reply {
    /// Passes each line of the answer and of the reasoning through `map`.
    ///
    /// A model's deltas end anywhere, even inside a word, so a search in each delta misses matches.
    /// This holds text back until its line is complete. `map` gets the line with its line break,
    /// if it has one, and returns what takes its place.
    ///
    /// - `map` may keep state between lines. The answer and the reasoning each get a fresh clone,
    ///   and so does each part and each restart.
    /// - A line also ends where the chat sees a break: at a tool call, a file or the end of a part,
    ///   and for reasoning where the answer goes on.
    /// - If the reply breaks off, its unfinished line is dropped: `map` could not judge it.
    /// - A line over 1 MiB ends the reply with an error.
    /// - Notes, tool calls and tool results pass unchanged.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::Error> {
    /// use tower_reply::{Reply, message::Event};
    ///
    /// let reply = Reply::from_events([Event::text("The code is 47"), Event::text("11.")]);
    /// let redacted = reply.map_text(|line| line.replace("4711", "[hidden]"));
    /// assert_eq!(redacted.into_text().await?, "The code is [hidden].");
    /// # Ok(()) }
    /// ```
    pub fn map_text<F>(self, map: F) -> Self
    where
        F: FnMut(&str) -> String + Clone + Send + 'static,
    {
        let mapper = Mapper {
            answer: LineBuffer::new(&map, Event::Text),
            reasoning: LineBuffer::new(&map, Event::Reasoning),
            map,
            ready: VecDeque::new(),
        };
        self.wrap(|events| {
            stream::try_unfold((events, mapper), async |(mut events, mut mapper)| {
                while mapper.ready.is_empty() {
                    let Some(event) = events.next().await else {
                        mapper.flush();
                        break;
                    };
                    mapper.push(event?)?;
                }
                let next = mapper.ready.pop_front();
                Ok::<_, Error>(next.map(|event| (event, (events, mapper))))
            })
        })
    }
}

struct Mapper<F> {
    /// Never called: the others are cloned from it.
    map: F,
    answer: LineBuffer<F>,
    reasoning: LineBuffer<F>,
    ready: VecDeque<Event>,
}

impl<F: FnMut(&str) -> String + Clone> Mapper<F> {
    fn push(&mut self, event: Event) -> Result<(), Error> {
        match &event {
            Event::Text(delta) => {
                // The reasoning is over, and must not come after the answer.
                if !delta.trim_start().is_empty() {
                    self.reasoning.flush(&mut self.ready);
                }
                return self.answer.push(delta, &mut self.ready);
            }
            Event::Reasoning(delta) => return self.reasoning.push(delta, &mut self.ready),
            Event::Restart => self.reset(),
            Event::EndOfPart => {
                self.flush();
                self.reset();
            }
            Event::ToolCall(_) | Event::Attachment(_) | Event::Buttons(_) | Event::Finish(_) => {
                self.flush()
            }
            // The chat may see the text on both sides of these as one line.
            Event::Model(_)
            | Event::Note(_)
            | Event::Usage(_)
            | Event::Opaque(_)
            | Event::ToolResult(_) => {}
        }
        self.ready.push_back(event);
        Ok(())
    }

    fn flush(&mut self) {
        self.reasoning.flush(&mut self.ready);
        self.answer.flush(&mut self.ready);
    }

    fn reset(&mut self) {
        self.answer = LineBuffer::new(&self.map, Event::Text);
        self.reasoning = LineBuffer::new(&self.map, Event::Reasoning);
    }
}

/// One kind of text, and its unfinished line.
struct LineBuffer<F> {
    map: F,
    event: fn(String) -> Event,
    line: String,
}

impl<F: FnMut(&str) -> String + Clone> LineBuffer<F> {
    fn new(map: &F, event: fn(String) -> Event) -> Self {
        Self {
            map: map.clone(),
            event,
            line: String::new(),
        }
    }

    fn push(&mut self, delta: &str, ready: &mut VecDeque<Event>) -> Result<(), Error> {
        for text in delta.split_inclusive('\n') {
            if self.line.len() + text.len() > LONGEST_LINE {
                return Err(Error::new("a line of the reply is longer than 1 MiB"));
            }
            self.line.push_str(text);
            if text.ends_with('\n') {
                self.flush(ready);
            }
        }
        Ok(())
    }

    fn flush(&mut self, ready: &mut VecDeque<Event>) {
        if !self.line.is_empty() {
            ready.push_back((self.event)((self.map)(&mem::take(&mut self.line))));
        }
    }
}
