//! Against a real llama.cpp server with the key `test-key` and a context of a few thousand tokens.

use tower::{Layer, ServiceBuilder, ServiceExt};
use tower_reply::{
    Address, Inbound, Prompt, SessionLayer,
    failover::{FailoverLayer, Profile},
    llm::{Anthropic, ModelSettings, OpenAi, Responses},
    message::{
        Attachment, BoxLlm, Credential, ErrorClass, Event, FinishReason, Message, Part, Role, Think,
    },
    retry::PerRequestRetryLayer,
    session::{MemorySessions, SessionStore},
    transport::Client,
};

use crate::support::{ask, class, events, refusal};

fn dialects(max_tokens: u32) -> [BoxLlm; 3] {
    dialects_with(ModelSettings::new().with_max_tokens(max_tokens))
}

fn dialects_with(settings: ModelSettings) -> [BoxLlm; 3] {
    dialects_at("TOWER_REPLY_LLAMA_URL", "smollm2", settings)
}

fn dialects_at(variable: &str, model: &str, settings: ModelSettings) -> [BoxLlm; 3] {
    let url = std::env::var(variable).unwrap_or_else(|_| panic!("set {variable}"));
    let url = format!("{}/v1", url.trim_end_matches('/'));
    let http = Client::new().unwrap();
    let settings = settings.with_temperature(0.0);
    let key = Credential::api_key("test-key");
    let openai = OpenAi::new(http.clone())
        .with_base_url(&url)
        .unwrap()
        .with_model(model);
    let responses = Responses::new(http.clone())
        .with_base_url(&url)
        .unwrap()
        .with_model(model);
    let anthropic = Anthropic::new(http)
        .with_base_url(&url)
        .unwrap()
        .with_model(model);
    [
        BoxLlm::new(
            openai
                .with_credential(key.clone())
                .with_settings(settings.clone()),
        ),
        BoxLlm::new(
            responses
                .with_credential(key.clone())
                .with_settings(settings.clone()),
        ),
        BoxLlm::new(anthropic.with_credential(key).with_settings(settings)),
    ]
}

fn question() -> Prompt {
    Prompt::user("What is the capital of France?")
}

#[tokio::test]
#[ignore = "needs a llama.cpp server; set TOWER_REPLY_LLAMA_URL"]
async fn all_three_dialects_answer() {
    for llm in dialects(24) {
        let history = [
            Message::user("Hi"),
            Message::assistant("Hello!"),
            Message::user("Hm."),
        ];
        let mut prompt = Prompt::new(history)
            .with_system("Be brief.")
            .with_cache_key("k");
        prompt.push(question().messages()[0].clone());
        let text = ask(&llm, prompt.with_think(Think::Off)).await.unwrap();
        assert!(text.contains("Paris"), "{text}");
    }
}

#[tokio::test]
#[ignore = "needs a llama.cpp server; set TOWER_REPLY_LLAMA_URL"]
async fn a_reply_cut_by_the_limit_says_so() {
    for llm in dialects(16) {
        let (events, _) = events(&llm, Prompt::user("Tell me a long story about France.")).await;
        let [
            Event::Model(_),
            ..,
            Event::Usage(usage),
            Event::Finish(FinishReason::Length),
        ] = &events[..]
        else {
            panic!("{events:?}");
        };
        assert!(
            usage.input_tokens > 8 && usage.output_tokens == 16,
            "{usage:?}"
        );
    }
}

#[tokio::test]
#[ignore = "needs a llama.cpp server; set TOWER_REPLY_LLAMA_URL"]
async fn a_wrong_key_and_then_the_right_one_give_an_answer() {
    for provider in dialects(24) {
        let failover = FailoverLayer::new([
            Profile::api_key("a", "wrong-key"),
            Profile::api_key("b", "test-key"),
        ]);
        let llm = ServiceBuilder::new()
            .layer(failover.clone())
            .layer(PerRequestRetryLayer::llm());
        assert!(
            ask(&llm.service(provider), question())
                .await
                .unwrap()
                .contains("Paris")
        );
        let reasons: Vec<_> = failover
            .handle()
            .snapshot()
            .iter()
            .map(|status| status.reason)
            .collect();
        assert_eq!(reasons, [Some(ErrorClass::Auth), None]);
    }
}

#[tokio::test]
#[ignore = "needs a llama.cpp server; set TOWER_REPLY_LLAMA_URL"]
async fn an_overflow_is_known_as_such() {
    for llm in dialects(8) {
        let error = refusal(&llm, Prompt::user("many words ".repeat(10_000))).await;
        assert_eq!(class(&error), ErrorClass::ContextOverflow, "{error}");
    }
}

#[tokio::test]
#[ignore = "needs a llama.cpp server; set TOWER_REPLY_LLAMA_URL"]
async fn a_chat_that_overflows_is_compacted_and_answered() {
    // So small a model would copy the transcript up to its token limit, and that is no whole summary.
    let ends = ["."];
    let one_sentence = ModelSettings::new()
        .with_body_field("stop", ends)
        .with_body_field("stop_sequences", ends);
    for llm in dialects_with(one_sentence.with_max_tokens(100)) {
        let (store, chat) = (MemorySessions::default(), Address::new("test", "1"));
        let bot = SessionLayer::default().with_store(store.clone()).layer(llm);
        // The second message is more than the rest of a context of 2,048 tokens.
        for (room, sentences) in [(1, 10), (2, 98)] {
            let notes = format!("Room {room} has a bed, a desk, a lamp and a view of the sea. ");
            let message = Inbound::new(chat.clone(), "ann", notes.repeat(sentences));
            let answer = bot
                .clone()
                .oneshot(message)
                .await
                .unwrap()
                .into_text()
                .await;
            assert!(!answer.unwrap().is_empty());
        }
        let state = store.load(&chat.into()).await.unwrap().unwrap();
        let oldest = state.messages().next().unwrap().text();
        assert!(oldest.starts_with("[Summary"), "{oldest}");
    }
}

#[tokio::test]
#[ignore = "needs a llama.cpp server; set TOWER_REPLY_LLAMA_URL"]
async fn a_model_without_vision_answers_without_the_image() {
    let image = Part::Image(Attachment::image("image/png", &b"\x89PNG"[..]));
    let parts = [Part::Text(question().last_user_text()), image];
    for llm in dialects(16) {
        let prompt = Prompt::new([Message::new(Role::User, parts.clone())]);
        let (events, error) = events(&llm, prompt).await;
        assert!(
            matches!(&events[..], [_, Event::Note(note), Event::Text(_), ..] if note.contains("cannot see")),
            "{events:?} {error:?}"
        );
    }
}

#[tokio::test]
#[ignore = "needs a llama.cpp server; set TOWER_REPLY_LLAMA_URL"]
async fn a_repeated_prompt_is_read_from_the_cache() {
    for llm in dialects(16) {
        ask(&llm, question()).await.unwrap();
        let (events, _) = events(&llm, question()).await;
        let is_cached =
            |event: &Event| matches!(event, Event::Usage(usage) if usage.cached_tokens > 8);
        assert!(events.iter().any(is_cached), "{events:?}");
    }
}

#[cfg(feature = "tools")]
#[tokio::test]
#[ignore = "needs a llama.cpp server whose model calls tools; set TOWER_REPLY_LLAMA_TOOLS_URL"]
async fn a_tool_is_called_in_all_three_dialects_and_replayed_in_another() {
    use std::sync::{Arc, Mutex};

    use tower_reply::{ToolLayer, session::Envelope, tools::ToolHandler};

    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Numbers {
        a: i64,
        b: i64,
    }

    let runs = Arc::new(Mutex::new(Vec::new()));
    let log = runs.clone();
    let add = ToolHandler::from_fn("add", "Adds two numbers", move |Numbers { a, b }, _| {
        log.lock().unwrap().push((a, b));
        async move { Ok(a + b) }
    });
    let tools = ToolLayer::new().with_tool(add);
    let sessions = SessionLayer::default().with_envelope(Envelope::off());
    let ask = async |llm: &BoxLlm, chat: usize, text: &str| {
        let message = Inbound::new(Address::new("test", chat.to_string()), "ann", text);
        let reply = sessions.layer(tools.layer(llm.clone())).oneshot(message);
        let answer = reply.await.unwrap().into_text().await.unwrap();
        println!("{chat}: {text} {answer}");
        answer.replace(',', "")
    };

    let settings = ModelSettings::new().with_max_tokens(64);
    let llms = dialects_at("TOWER_REPLY_LLAMA_TOOLS_URL", "smollm2-tools", settings);
    for (chat, llm) in llms.iter().enumerate() {
        let answer = ask(llm, chat, "What is 1234 plus 4321?").await;
        assert!(answer.contains("5555"), "{answer}");
        assert_eq!(std::mem::take(&mut *runs.lock().unwrap()), [(1234, 4321)]);
    }
    // Messages gets the call that was made in Chat Completions.
    let answer = ask(&llms[2], 0, "What was the result?").await;
    assert!(answer.contains("5555"), "{answer}");
}
