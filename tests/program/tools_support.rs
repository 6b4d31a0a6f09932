//! A model that calls the tools that it is told to, and a hotel's MCP server.

use std::time::Duration;

use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::support::{Answer, FakeTelegram, Model, Seen, Server, eventually, says, update};

/// Makes the call in a message such as `call book {"night": 3}`, and then reports its result.
pub async fn model() -> Model {
    Model::start(|request| {
        let call = request.json();
        let last = call["messages"].as_array().unwrap().last().unwrap();
        let text = last["content"].as_str().unwrap_or_default();
        match text.split_once("call ").and_then(|it| it.1.split_once(' ')) {
            _ if last["role"] == "tool" => says(&format!("Result: {text}")),
            Some((name, arguments)) => calls(name, arguments),
            None => says("Hello."),
        }
    })
    .await
}

/// It reports 100 tokens in and 20 out, as an answer does.
fn calls(name: &str, arguments: &str) -> Answer {
    let function = json!({ "name": name, "arguments": arguments });
    let id = format!("call_{}", fastrand::u32(..));
    let call = json!({ "index": 0, "id": id, "type": "function", "function": function });
    let events = [
        json!({ "choices": [{ "delta": { "tool_calls": [call] } }] }),
        json!({ "choices": [{ "delta": {}, "finish_reason": "tool_calls" }] }),
        json!({ "choices": [], "usage": { "prompt_tokens": 100, "completion_tokens": 20 } }),
    ];
    let events = events.map(|event| format!("data: {event}\n\n")).concat();
    let head = [("content-type", "text/event-stream")];
    Answer::new((head, events + "data: [DONE]\n\n"))
}

/// The names of the tools in the model's latest prompt, sorted.
pub fn offered(model: &Model) -> Vec<String> {
    let call = model.calls().pop().unwrap();
    let tools = call["tools"].as_array().into_iter().flatten();
    let mut names = Vec::from_iter(tools.map(|it| it["function"]["name"].as_str().unwrap().into()));
    names.sort();
    names
}

/// An MCP server over HTTP. A call with the argument `hang` takes effect, and gets no answer.
pub struct Hotel(pub Server);

impl Hotel {
    pub async fn start() -> Self {
        Self(Server::start(answer).await)
    }

    pub fn config(&self) -> String {
        format!(
            "[tools.mcp.hotel]\nurl = '{}/mcp'\nallow = ['availability']\nconfirm = ['book']\n\
             elevated = ['refund']\nrepeatable = ['availability']\n",
            self.0.url
        )
    }

    /// The parameters of each request of this method.
    pub fn requests(&self, method: &str) -> Vec<Value> {
        let requests = self.0.requests("").into_iter().map(|seen| seen.json());
        let wanted = requests.filter(|request| request["method"] == method);
        wanted.map(|request| request["params"].clone()).collect()
    }

    /// Each call that has reached it, as its name and its arguments.
    pub fn effects(&self) -> Vec<String> {
        let calls = self.requests("tools/call").into_iter();
        let show =
            |call: Value| format!("{} {}", call["name"].as_str().unwrap(), call["arguments"]);
        calls.map(show).collect()
    }

    pub async fn wait_for_effects(&self, count: usize) {
        let enough = async || (self.effects().len() >= count).then_some(());
        eventually("the hotel to be called", enough).await;
    }
}

fn answer(request: &Seen) -> Answer {
    let request = request.json();
    let (id, parameters) = (&request["id"], &request["params"]);
    let tool = |name| json!({ "name": name, "inputSchema": { "type": "object" } });
    let result = match request["method"].as_str() {
        None => return Answer::new(StatusCode::METHOD_NOT_ALLOWED),
        Some(_) if id.is_null() => return Answer::new(StatusCode::ACCEPTED),
        Some("initialize") => json!({
            "protocolVersion": "2025-11-25",
            "capabilities": { "tools": {} },
            "serverInfo": { "name": "hotel", "version": "1" },
        }),
        Some("tools/list") => {
            json!({ "tools": (["availability", "book", "refund", "demolish"].map(tool)) })
        }
        Some("tools/call") => {
            let text = format!("{} done", parameters["name"].as_str().unwrap());
            json!({ "content": [{ "type": "text", "text": text }] })
        }
        Some(_) => {
            let error = json!({ "code": -32601, "message": "Method not found" });
            return Answer::json(200, json!({ "jsonrpc": "2.0", "id": id, "error": error }));
        }
    };
    let answer = Answer::json(200, json!({ "jsonrpc": "2.0", "id": id, "result": result }));
    match parameters["arguments"]["hang"] == true {
        true => answer.after(Duration::from_secs(3_600)),
        false => answer,
    }
}

/// An MCP server on stdio with the tool `where`. It notes its start and its end in the file `life`.
pub const STDIO_SERVER: &str = r#"
echo started >> life
trap 'echo ended >> life' EXIT
trap exit TERM
while read -r line; do
  id=${line#*\"id\":}
  case $line in
    *'"initialize"'*) body='"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
    *'"tools/list"'*) body='"result":{"tools":[{"name":"where","inputSchema":{"type":"object"}}]}' ;;
    *'"tools/call"'*) body='"result":{"content":[{"type":"text","text":"'"${PWD##*/} $GREETING$SECRET"'"}]}' ;;
    *'"id":'*) body='"error":{"code":-32601,"message":"Method not found"}' ;;
    *) continue ;;
  esac
  echo "{\"jsonrpc\":\"2.0\",\"id\":${id%%[,\}]*},$body}"
done
"#;

/// The `sendMessage` that first has `words`.
pub async fn message_with(telegram: &FakeTelegram, words: &str) -> Value {
    let find = async || {
        let mut sent = telegram
            .0
            .requests("/sendMessage")
            .into_iter()
            .map(|it| it.json());
        sent.find(|message| message["text"].as_str().unwrap().contains(words))
    };
    eventually(&format!("a message with `{words}`"), find).await
}

/// The update for a tap by `user` on a button of the message that was sent as `sent`.
pub fn tap(id: u64, user: u64, sent: &Value, button: usize) -> Value {
    let rows = sent["reply_markup"]["inline_keyboard"].as_array().unwrap();
    let mut buttons = rows.iter().flat_map(|row| row.as_array().unwrap());
    let chat = sent["chat_id"].as_i64().unwrap();
    let mut message = update(1_000, chat, user, "A question")["message"].take();
    let bot = json!({ "id": 4242, "is_bot": true, "first_name": "Test", "username": "testbot" });
    let from = std::mem::replace(&mut message["from"], bot);
    message["reply_markup"] = sent["reply_markup"].clone();
    json!({ "update_id": id, "callback_query": {
        "id": format!("tap{id}"), "from": from, "message": message, "chat_instance": "1",
        "data": buttons.nth(button).unwrap()["callback_data"],
    } })
}
