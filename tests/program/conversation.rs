//! One conversation with every directive and command, checked at both ends.

use std::time::Duration;

use serde_json::Value;

use crate::support::{FakeTelegram, Model, Program, Serving, says, update};

const OWNER: u64 = 1;
const GUEST: u64 = 2;

const SETTINGS: &str = "
inbound.debounce_ms = 0
session = { system_prompt = 'Be brief.', timezone = 'ICT-7' }
";

const MODELS: &str = "
models.m = { context_size = 4000, prices = { input = 100, output = 500 } }
models.large = { think_levels = ['low', 'medium'] }
";

struct Chat {
    gateway: Serving,
    telegram: FakeTelegram,
    model: Model,
    _program: Program,
    last_id: u64,
    read: usize,
}

impl Chat {
    async fn start() -> Self {
        let model = Model::start(|request| match Model::messages(&request.json()).concat() {
            all if all.starts_with("Summarise") => says("They talked."),
            all if all.ends_with("take your time") => {
                says("too late").after(Duration::from_secs(3_600))
            }
            all if all.ends_with("ponder") => says("<think>Hmm.</think>Pondered."),
            _ => says("Answer."),
        })
        .await;
        let (program, telegram) = (Program::new(), FakeTelegram::start().await);
        let llm = model
            .config()
            .replace("[llm]", "[llm]\naliases.big = 'main/large'");
        let gateway = program
            .serve(&format!("{SETTINGS}{llm}{MODELS}{}", telegram.config()))
            .await;
        Self {
            gateway,
            telegram,
            model,
            _program: program,
            last_id: 0,
            read: 0,
        }
    }

    async fn send(&mut self, chat: i64, user: u64, text: &str) {
        self.last_id += 1;
        assert_eq!(
            self.gateway
                .telegram(&update(self.last_id, chat, user, text))
                .await,
            200
        );
    }

    async fn next_texts(&mut self, count: usize) -> Vec<String> {
        self.read += count;
        self.telegram
            .wait_for_texts(self.read)
            .await
            .split_off(self.read - count)
    }

    /// The one message that answers `text`, in the user's own chat.
    async fn ask_as(&mut self, user: u64, text: &str) -> String {
        self.send(user as i64, user, text).await;
        self.next_texts(1).await.join("\n---\n")
    }

    async fn ask(&mut self, text: &str) -> String {
        self.ask_as(OWNER, text).await
    }

    /// `/status` overtakes, so it may be asked before the last turn has been written.
    async fn status_with(&mut self, words: &str) -> String {
        crate::support::eventually(words, async || {
            Some(self.ask("/status").await).filter(|status| status.contains(words))
        })
        .await
    }

    fn last_call(&self) -> Value {
        self.model.calls().pop().unwrap()
    }

    fn last_prompt(&self) -> Vec<String> {
        Model::messages(&self.last_call())
    }
}

#[tokio::test]
async fn a_whole_conversation() {
    let mut chat = Chat::start().await;
    let envelope = "[TELEGRAM User1 +0s Tue 2026-02-03 14:30 ICT]";

    assert!(chat.ask("/start").await.starts_with("Hello!"));
    assert!(
        chat.ask("/help")
            .await
            .contains("/model name[@profile] - Choose the model")
    );
    assert_eq!(
        chat.ask("/whoami").await,
        "Id: 1\nRole: owner\nChannel: telegram\nChat: 1"
    );
    assert!(chat.model.calls().is_empty());

    // With text, a directive holds for one turn.
    assert_eq!(chat.ask("/think high สวัสดี").await, "Answer.");
    assert_eq!(
        chat.last_prompt(),
        [
            "Be brief.",
            "[TELEGRAM User1 Tue 2026-02-03 14:30 ICT] สวัสดี"
        ]
    );
    assert_eq!(chat.last_call()["reasoning_effort"], "high");
    assert_eq!(
        chat.ask("Check that /model and /models work").await,
        "Answer."
    );
    assert_eq!(
        chat.last_prompt()[2..],
        [
            "Answer.".to_owned(),
            format!("{envelope} Check that /model and /models work")
        ]
    );
    assert_eq!(chat.last_call()["reasoning_effort"], Value::Null);

    // Alone, it is kept.
    assert_eq!(
        chat.ask("/T: LOW /v@testbot on").await,
        "Thinking is now low.\nVerbose is now on."
    );
    assert_eq!(
        chat.ask("/thinking").await,
        "Thinking is low. Choices: off, minimal, low, medium, high, xhigh."
    );
    assert_eq!(
        chat.ask("/verbose loud").await,
        "\"loud\" is not a value of /verbose. Choices: on, off, full."
    );
    assert_eq!(chat.ask("/elevated ask").await, "Elevated is now ask.");
    assert_eq!(chat.ask("/reasoning on").await, "Reasoning is now on.");
    assert_eq!(chat.model.calls().len(), 2);
    chat.send(1, OWNER, "ponder").await;
    assert_eq!(
        chat.next_texts(2).await,
        [
            "<blockquote><i>Reasoning</i>\nHmm.</blockquote>",
            "Pondered."
        ]
    );
    assert_eq!(chat.last_call()["reasoning_effort"], "low");

    let status = chat.status_with("300 in").await;
    let lines: Vec<_> = status
        .lines()
        .map(|line| line.split_once(' ').unwrap().1)
        .collect();
    assert_eq!(
        lines[1..4],
        [
            "Model: main/m · api-key (a)",
            "Tokens: 300 in / 60 out · $0.060",
            "Context: 120/4K (3%) · Compactions: 0"
        ]
    );
    assert!(
        lines[4].starts_with("Session: telegram:user:1 · updated "),
        "{status}"
    );
    assert_eq!(
        lines[5..],
        ["Think: low · Verbose: on", "Queue: collect (depth 0)"]
    );

    assert_eq!(
        chat.ask("/model").await,
        "Model is main/m. Choices: main/m, main/large (big)."
    );
    assert_eq!(chat.ask("/model big@a").await, "Model is now main/large@a.");
    chat.send(1, OWNER, "and now? /think xhigh").await;
    let [note, answer] = &chat.next_texts(2).await[..] else {
        panic!("expected a note and an answer")
    };
    assert!(
        note.contains("xhigh") && note.contains("medium") && answer == "Answer.",
        "{note}"
    );
    assert_eq!(
        [
            &chat.last_call()["model"],
            &chat.last_call()["reasoning_effort"]
        ],
        ["large", "medium"]
    );
    assert!(chat.last_prompt().contains(&"Pondered.".to_owned()));

    // The large model has no prices, so the total is no longer known.
    assert!(!chat.status_with("400 in").await.contains('$'));
    assert_eq!(
        chat.ask("/compact").await,
        "Compacted the conversation into a summary (exchanges: 4)."
    );
    assert!(chat.last_prompt()[1].contains("สวัสดี"));
    chat.status_with("Compactions: 1").await;
    let calls = chat.model.calls().len();
    chat.send(1, OWNER, "take your time").await;
    chat.model.0.wait_for("", calls + 1).await;
    assert_eq!(
        chat.last_prompt().concat(),
        format!(
            "Be brief.[Summary of the conversation so far]\nThey talked.\n{envelope} take your time"
        )
    );
    chat.send(1, OWNER, "queued").await;
    chat.status_with("depth 1").await;
    assert_eq!(chat.ask("/stop").await, "Stopped.");

    for reset in ["/new", "/reset", "/clear"] {
        assert_eq!(chat.ask(reset).await, "Started a new conversation.");
    }
    assert_eq!(chat.model.calls().len(), calls + 1);
    assert_eq!(chat.ask("/unknown word").await, "Answer.");
    assert_eq!(
        chat.last_prompt(),
        [
            "Be brief.",
            "[TELEGRAM User1 Tue 2026-02-03 14:30 ICT] /unknown word"
        ]
    );
    assert_eq!(chat.last_call()["model"], "m");

    assert_eq!(
        chat.ask_as(GUEST, "/model big").await,
        "Only an owner of this bot may use /model."
    );
    assert_eq!(
        chat.ask_as(GUEST, "/elevated full").await,
        "Only an owner of this bot may use /elevated."
    );

    // A group is answered only when the bot is meant.
    for ignored in [
        "just chatting",
        "/new@otherbot",
        "/otherbots_command",
        "@testbotx hi",
    ] {
        chat.send(-9, GUEST, ignored).await;
    }
    chat.send(-9, GUEST, "@testbot what now?").await;
    assert_eq!(chat.next_texts(1).await, ["Answer."]);
    assert_eq!(
        chat.last_prompt(),
        [
            "Be brief.",
            "[TELEGRAM User2 #d4735e3a Tue 2026-02-03 14:30 ICT] what now?"
        ]
    );
    chat.send(-9, GUEST, "@testbot /new").await;
    assert_eq!(
        chat.next_texts(1).await,
        ["In a group, guests may not use /new."]
    );
    chat.send(-9, OWNER, "@testbot /new").await;
    assert_eq!(chat.next_texts(1).await, ["Started a new conversation."]);

    chat.gateway.stop().await;
    assert_eq!(chat.telegram.texts().len(), chat.read);
}
