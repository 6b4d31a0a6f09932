use serde_json::{Value, json};

use super::{Answer, Seen, Server};

/// A stand-in for an OpenAI server.
pub struct Model(pub Server);

/// A streamed answer that reports 100 tokens in and 20 out.
pub fn says(text: &str) -> Answer {
    let characters: Vec<char> = text.chars().collect();
    let deltas = characters
        .chunks(7)
        .map(|delta| json!({ "choices": [{ "delta": { "content": String::from_iter(delta) } }] }));
    let end = [
        json!({ "choices": [{ "delta": {}, "finish_reason": "stop" }] }),
        json!({ "choices": [], "usage": { "prompt_tokens": 100, "completion_tokens": 20 } }),
    ];
    let events: String = deltas
        .chain(end)
        .map(|event| format!("data: {event}\n\n"))
        .collect();
    Answer::new((
        [("content-type", "text/event-stream")],
        events + "data: [DONE]\n\n",
    ))
}

impl Model {
    pub async fn start(answer: impl FnMut(&Seen) -> Answer + Send + 'static) -> Self {
        Self(Server::start(answer).await)
    }

    pub async fn saying(text: &str) -> Self {
        let text = text.to_owned();
        Self::start(move |_| says(&text)).await
    }

    /// `[llm]` and `[providers.main]`, with the key `sk-model-key`.
    pub fn config(&self) -> String {
        let url = &self.0.url;
        format!(
            "[llm]\nmodel = 'main/m'\n\
             [providers.main]\napi = 'openai'\nbase_url = '{url}/v1'\nprofiles = [{{ id = 'a', api_key = 'sk-model-key' }}]\n"
        )
    }

    /// The body of each call so far.
    pub fn calls(&self) -> Vec<Value> {
        self.0
            .requests("/chat/completions")
            .iter()
            .map(Seen::json)
            .collect()
    }

    /// The text of each message of a call.
    pub fn messages(call: &Value) -> Vec<String> {
        let messages = call["messages"].as_array().unwrap().iter();
        messages
            .map(|message| message["content"].as_str().unwrap_or_default().to_owned())
            .collect()
    }
}
