//! The tools by which a model acts in its chat.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use serde_json::{Value, json};
use tokio::time::sleep;
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{
    BoxError, ChunkLayer, DefaultStack, Error, InboxLayer, Outcome, Prompt, ToolLayer,
    failover::{FailoverLayer, Profile},
    inbox::MemoryInbox,
    markup::Format,
    message::{
        Action, Attachment, BoxBot, Button, Event, MediaKind, MediaSource, ModelRef, Part, Poll,
        SendError, SendErrorKind, Tool, ToolCall, ToolResult,
    },
    store::Lease,
    testing::{RecordingSink, Script, ScriptedModel},
    tools::{ChatTool, ChatTools, ToolContext, ToolHandler, ToolOutput, ToolRequest, ToolSource},
    turn::{Journal, Record, Step},
};

use crate::support::{call_at, chat, direct, ms, send_error};

fn calling(words: &str, calls: &[(&str, Value)]) -> Script {
    let script = Script::new().deltas(Some(words).filter(|words| !words.is_empty()));
    (calls.iter().zip(1..)).fold(script, |script, ((name, arguments), id): (_, u32)| {
        let call = ToolCall::new(format!("{name}{id}"), *name, arguments.to_string());
        script.event(Event::ToolCall(call))
    })
}

fn stack(model: &ScriptedModel, sink: &RecordingSink, format: Format) -> DefaultStack {
    DefaultStack::new(model.clone(), sink.clone(), format)
        .with_tool_source(|sink| ChatTools::new(sink, ChatTool::ALL))
}

async fn ask(bot: BoxBot) -> Outcome {
    bot.oneshot(direct("hi").with_id("m1")).await.unwrap()
}

/// The results in the model's latest prompt.
fn results(model: &ScriptedModel) -> Vec<ToolResult> {
    let prompt = model.prompts().pop().unwrap();
    let parts = prompt.messages().iter().flat_map(|it| it.parts());
    let result = |part: &Part| match part {
        Part::ToolResult(result) => Some(result.clone()),
        _ => None,
    };
    parts.filter_map(result).collect()
}

fn actions(sink: &RecordingSink) -> Vec<Action> {
    let sent = sink.sent().into_iter();
    sent.map(|it| it.outbound.action().clone()).collect()
}

fn question(question: &str, options: &[&str]) -> Value {
    json!({ "question": question, "options": options })
}

/// What one call sends, or else the error that the model reads.
async fn try_with(
    configure: impl FnOnce(ChatTools) -> ChatTools,
    tool: ChatTool,
    arguments: Value,
) -> Result<Action, String> {
    let sink = RecordingSink::new();
    let chunk = ChunkLayer::new(Format::markdown().with_buttons(10, 1_000));
    let tools = configure(ChatTools::new(chunk.layer(sink.clone()), [tool]));
    let prompt = Prompt::user("").with_address(chat()).with_message_id("m1");
    let context = ToolContext::of(&prompt);
    let service = tools.tools(&context).await[0].service();
    let output = service.oneshot(ToolRequest::new("1", arguments, context));
    let (output, mut sent) = (output.await.unwrap(), actions(&sink));
    assert_eq!(sent.len(), usize::from(!output.is_error));
    sent.pop().ok_or(output.text)
}

async fn try_call(tool: ChatTool, arguments: Value) -> Result<Action, String> {
    try_with(|tools| tools, tool, arguments).await
}

fn attachment(action: Action) -> Attachment {
    match action {
        Action::Attachment(file) => file,
        other => panic!("{other:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn each_call_is_one_request_to_the_chat_after_the_words_before_it() {
    let elsewhere = json!({ "emoji": "👍", "chat": "2", "message_id": "m0" });
    let calls = [
        ("react", elsewhere),
        ("poll", question("Lunch?", &["Soup", "Rice"])),
        ("send_file", json!({ "text": "a,b", "name": "prices.csv" })),
        ("send_sticker", json!({ "sticker": "446/1988" })),
    ];
    let model = ScriptedModel::new([calling("One moment.", &calls), "Done.".into()]);
    let sink = RecordingSink::new().with_latency(ms(500));
    ask(stack(&model, &sink, Format::markdown()).build()).await;

    let (sent, actions) = (sink.sent(), actions(&sink));
    assert_eq!(sent.len(), 6);
    assert_eq!(sent[0].outbound.text(), Some("One moment."));
    assert!(sent[1].at >= sent[0].at + ms(500));
    let (message_id, emoji) = ("m1".into(), "👍".into());
    assert_eq!(actions[1], Action::Reaction { message_id, emoji });
    assert_eq!(
        actions[2],
        Action::Poll(Poll::new("Lunch?", ["Soup", "Rice"]))
    );
    let file = attachment(actions[3].clone());
    assert_eq!(file.name(), Some("prices.csv"));
    assert_eq!(file.source(), &MediaSource::Bytes("a,b".into()));
    let sticker = attachment(actions[4].clone());
    assert_eq!(sticker.kind(), MediaKind::Sticker);
    assert_eq!(sticker.source(), &MediaSource::Platform("446/1988".into()));
    assert_eq!(sent[5].outbound.text(), Some("Done."));

    assert!(sent.iter().all(|it| *it.outbound.address() == chat()));
    let keys = sent.iter().map(|it| it.outbound.idempotency_key());
    assert_eq!(std::collections::HashSet::<_>::from_iter(keys).len(), 6);
    assert!(results(&model).iter().all(|result| !result.is_error));
}

#[tokio::test(start_paused = true)]
async fn a_retry_repeats_only_that_request_and_under_its_key() {
    let calls = [("poll", question("Lunch?", &["Soup", "Rice"]))];
    let model = ScriptedModel::new([calling("Vote:", &calls), "Thanks.".into()]);
    let sink = RecordingSink::new().with_failure(2, SendError::rate_limited(ms(3_000)));
    ask(stack(&model, &sink, Format::markdown()).build()).await;

    let attempts = sink.attempts();
    assert_eq!(attempts.len(), 4);
    let key = |index: usize| attempts[index].outbound.idempotency_key();
    assert_eq!(key(1), key(2));
    assert!(attempts[2].at >= attempts[1].at + ms(3_000));
    assert_eq!(sink.texts(), ["Vote:", "Thanks."]);
    assert!(!results(&model)[0].is_error);
}

#[tokio::test(start_paused = true)]
async fn the_model_cannot_repeat_a_send_that_may_have_arrived() {
    let calls = [("poll", question("Tea?", &["yes", "no"]))];
    let model = ScriptedModel::new([calling("", &calls), calling("", &calls), "Sorry.".into()]);
    let sink = RecordingSink::new().with_failure(1, send_error(SendErrorKind::Timeout));
    let once = tower::layer::util::Identity::new();
    let bot = stack(&model, &sink, Format::markdown()).with_send_retry(once);
    ask(bot.build()).await;
    assert_eq!(
        (sink.attempts().len(), sink.texts()),
        (2, vec!["Sorry.".into()])
    );
}

#[tokio::test(start_paused = true)]
async fn the_model_learns_how_a_send_failed_and_the_turn_goes_on() {
    use SendErrorKind::{ChatGone, Rejected, Timeout};
    for (kind, told) in [
        (Rejected, "The platform refused it: scripted"),
        (ChatGone, "Not sent"),
        (Timeout, "it may have arrived"),
    ] {
        let calls = [("react", json!({ "emoji": "🦑" }))];
        let model = ScriptedModel::new([calling("", &calls), "Sorry.".into()]);
        let sink = RecordingSink::new().with_failure(1, send_error(kind));
        let once = tower::layer::util::Identity::new();
        let bot = stack(&model, &sink, Format::markdown()).with_send_retry(once);
        assert_eq!(ask(bot.build()).await, Outcome::Answered);
        let result = &results(&model)[0];
        assert!(
            result.is_error && result.output.contains(told),
            "{result:?}"
        );
        assert_eq!(sink.texts(), ["Sorry."]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_turn_makes_only_so_many_sends_and_the_next_starts_anew() {
    let four = vec![("send_sticker", json!({ "sticker": "1" })); 4];
    let scripts = [calling("", &four), calling("", &four), "Enough.".into()];
    let model = ScriptedModel::new([scripts.clone(), scripts].concat());
    let sink = RecordingSink::new();
    let bot = stack(&model, &sink, Format::markdown()).build();
    ask(bot.clone()).await;
    assert_eq!(sink.sent().len(), 5 + 1);
    let refused = results(&model).into_iter().filter(|it| it.is_error);
    let refused = Vec::from_iter(refused.map(|it| it.output));
    assert_eq!(refused.len(), 3);
    assert!(refused[0].contains("only 5"), "{refused:?}");

    bot.oneshot(direct("more").with_id("m2")).await.unwrap();
    assert_eq!(sink.sent().len(), 2 * (5 + 1));
}

#[tokio::test(start_paused = true)]
async fn a_stop_ends_the_wait_for_a_retry_and_nothing_more_is_sent() {
    let calls = vec![("poll", question("Lunch?", &["Soup", "Rice"])); 2];
    let model = ScriptedModel::new([calling("", &calls), "Never.".into()]);
    let sink = RecordingSink::new().with_failure(1, SendError::rate_limited(ms(20_000)));
    let bot = stack(&model, &sink, Format::markdown()).build();
    let turn = call_at(0, &bot, direct("hi").with_id("m1"));
    let stop = call_at(10_000, &bot, direct("/stop").with_id("m2"));
    assert_eq!(turn.await.unwrap().unwrap(), Outcome::Cancelled);
    stop.await.unwrap().unwrap();
    sleep(Duration::from_secs(120)).await;
    assert!(
        !actions(&sink)
            .iter()
            .any(|it| matches!(it, Action::Poll(_)))
    );
    assert_eq!(model.calls(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_an_inbox_resumes_repeats_no_send_and_loses_no_words() {
    let calls = [("offer_choices", question("Which?", &["Single", "Double"]))];
    let model = ScriptedModel::new([calling("We have two.", &calls), "Take your time.".into()]);
    let sink = RecordingSink::new().with_failure(3, send_error(SendErrorKind::Connect));
    let bot = stack(&model, &sink, Format::markdown())
        .with_send_retry(tower::layer::util::Identity::new())
        .with_inbox(InboxLayer::new(MemoryInbox::default(), "test"));
    let bot = bot.build();
    assert_eq!(ask(bot.clone()).await, Outcome::Stored);
    sleep(Duration::from_secs(600)).await;
    let list = "Which?\n\n1. Single\n2. Double";
    assert_eq!(sink.texts(), ["We have two.", list, "Take your time."]);
    assert_eq!(model.calls(), 2);
}

/// The journal of a run whose chat has gone to another process.
struct Lost(Lease);

impl Journal for Lost {
    fn append(&self, _: Step) {}

    fn commit(&self) -> BoxFuture<'static, Result<(), Error>> {
        Box::pin(async { Err(Error::new("the lease is lost")) })
    }

    fn record(&self) -> Arc<Record> {
        Arc::default()
    }

    fn lease(&self) -> &Lease {
        &self.0
    }

    fn is_leased(&self) -> bool {
        false
    }

    fn will_retry(&self, _: &Error) -> bool {
        false
    }
}

#[tokio::test(start_paused = true)]
async fn a_process_that_has_lost_the_chat_sends_nothing() {
    let sink = RecordingSink::new();
    let chunk = ChunkLayer::new(Format::markdown()).layer(sink.clone());
    let context = ToolContext::of(&Prompt::user("").with_address(chat()));
    let lost = Lost(Lease::new("test", "1", 1));
    context.turn().set_journal(Arc::new(lost));
    let tools = ChatTools::new(chunk, [ChatTool::Poll]);
    let poll = tools.tools(&context).await[0].service();
    let request = ToolRequest::new("1", question("Lunch?", &["Soup", "Rice"]), context);
    assert!(poll.oneshot(request).await.is_err());
    assert!(sink.attempts().is_empty());
}

#[tokio::test(start_paused = true)]
async fn choices_are_buttons_that_pass_for_no_approval_or_else_a_list_of_plain_labels() {
    let labels = [
        "approve:1234",
        "*Suite*",
        "海の見える広いお部屋と朝食つきの特別な席",
    ];
    let calls = [("offer_choices", question("Which **room**?", &labels))];
    let offer = async |format| {
        let model = ScriptedModel::new([calling("", &calls), "NO_REPLY".into()]);
        let sink = RecordingSink::new();
        ask(stack(&model, &sink, format).build()).await;
        assert!(!results(&model)[0].is_error, "{:?}", results(&model));
        let [action] = actions(&sink).try_into().unwrap();
        action
    };
    let Action::Buttons { text, buttons } = offer(Format::telegram().with_buttons(3, 1_000)).await
    else {
        panic!("no buttons");
    };
    assert_eq!(text.as_str(), "Which <b>room</b>?");
    assert_eq!(Vec::from_iter(buttons.iter().map(|it| &*it.label)), labels);
    assert_eq!(&*buttons[0].payload, "choice:1:approve:1234");
    assert!(buttons[2].payload.starts_with("choice:3:海の見える"));
    assert!(buttons[2].payload.len() <= Button::MAX_PAYLOAD);

    let Action::Text(list) = offer(Format::telegram().with_buttons(2, 1_000)).await else {
        panic!("no list");
    };
    assert!(list.as_str().contains("\n2. *Suite*\n"), "{list:?}");
}

#[tokio::test(start_paused = true)]
async fn bad_arguments_send_nothing_and_say_what_to_change() {
    use ChatTool::{OfferChoices, Poll, React, SendFile};
    let long = "x".repeat(301);
    for (tool, arguments, told) in [
        (React, json!({}), "missing field `emoji`"),
        (React, json!({ "emoji": ":thumbsup:" }), "one emoji"),
        (React, json!({ "emoji": "../../x" }), "one emoji"),
        (React, json!({ "emoji": "👍👍" }), "one emoji"),
        (React, json!({ "emoji": "好" }), "one emoji"),
        (React, json!({ "emoji": "" }), "one emoji"),
        (Poll, question("?", &["a"]), "2 to 10 options, not 1"),
        (Poll, question("?", &["a"; 11]), "not 11"),
        (Poll, question("?", &["a", " a\n"]), "Option 2 repeats"),
        (Poll, question("?", &["a", "\n"]), "Option 2 is empty"),
        (Poll, question("?", &["a", &long[..56]]), "Shorten it to 55"),
        (Poll, question(&long, &["a", "b"]), "Shorten it to 300"),
        (OfferChoices, question(" ", &["a", "b"]), "is empty"),
        (OfferChoices, question("?", &["a", &long[..21]]), "to 20"),
        (SendFile, json!({ "path": "/etc/hostname" }), "either"),
        (SendFile, json!({ "file": "1", "text": "a" }), "either"),
        (SendFile, json!({ "file": "Cargo.toml" }), "a path or a URL"),
        (
            SendFile,
            json!({ "file": "https://example.invalid/a" }),
            "a path or a URL",
        ),
    ] {
        let error = try_call(tool, arguments.clone()).await.unwrap_err();
        assert!(error.contains(told), "{arguments}: {error}");
    }
    for emoji in ["❤️", "1️⃣", "🇯🇵", "👍🏽", "ℹ️", "🅰️", "Ⓜ️", "©️", "👩🏽‍❤️‍💋‍👨🏿"]
    {
        let sent = try_call(React, json!({ "emoji": emoji })).await;
        assert!(sent.is_ok(), "{emoji}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_sticker_is_no_address_or_path_and_a_list_admits_only_its_own() {
    let named = |sticker: &str| json!({ "sticker": sticker });
    for id in ["CAACAgIAAxkBAAE-_x", "749054660769218631", "446/1988"] {
        assert!(try_call(ChatTool::SendSticker, named(id)).await.is_ok());
    }
    for id in [
        "https://example.invalid/a.webp",
        "example.invalid",
        "file:///tmp/a",
        "attach://a",
        "/tmp/a",
        "stickers/a",
        "1/2/3",
        "../1",
        "",
    ] {
        let sent = try_call(ChatTool::SendSticker, named(id)).await;
        assert!(sent.is_err(), "{id}");
    }

    let wave = MediaSource::Platform("1001".into());
    let list = |tools: ChatTools| tools.with_sticker("wave", wave.clone());
    let sent = try_with(list, ChatTool::SendSticker, named("wave")).await;
    assert_eq!(attachment(sent.unwrap()).source(), &wave);
    let guessed = try_with(list, ChatTool::SendSticker, named("1002")).await;
    assert_eq!(guessed.unwrap_err(), "The stickers are: wave.");
}

#[tokio::test(start_paused = true)]
async fn a_text_file_has_a_name_that_is_no_path_and_no_program() {
    let long = format!("{}.md", "x".repeat(500));
    for (given, sent) in [
        ("Menu (May).MD", "Menu (May).md"),
        ("予約.csv", "予約.csv"),
        ("../../etc/passwd", "passwd.txt"),
        ("C:\\temp\\run.bat", "run.bat.txt"),
        ("login.html", "login.html.txt"),
        ("a\u{202e}txt.exe", "a_txt.exe.txt"),
        ("a\"\r\n<!here>.txt", "a_____here.txt"),
        (".bashrc", "file.bashrc.txt"),
        ("", "file.txt"),
        (&long, &long[440..]),
    ] {
        let arguments = json!({ "text": "hello", "name": given, "file": "" });
        let file = attachment(try_call(ChatTool::SendFile, arguments).await.unwrap());
        assert_eq!(file.name(), Some(sent));
        assert_eq!(file.media_type(), Some("text/plain"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_tools_file_is_sent_by_its_id_in_that_turn_only() {
    let bytes = |data: &'static [u8]| MediaSource::Bytes(data.into());
    let files = [
        Attachment::image("image/jpeg", &b"\x89PNG"[..]),
        Attachment::image("image/svg+xml", "<svg/>"),
        Attachment::new(MediaKind::File, bytes(b"%PDF"))
            .with_media_type("application/pdf\r\nX: y")
            .with_name("/srv/hotel/invoice 7.pdf"),
    ];
    let output = (files.into_iter()).fold(ToolOutput::text("Here."), ToolOutput::with_file);
    let give = service_fn(move |_| std::future::ready(Ok::<_, BoxError>(output.clone())));
    let invoice = ToolHandler::new(Tool::new("invoice", "", json!({})), give);
    let send = |id: &str| ("send_file", json!({ "file": id, "name": "a.exe" }));
    let model = ScriptedModel::new([
        calling("", &[("invoice", json!({}))]),
        calling("", &["file-0-0-0", "file-0-0-1", "file-0-0-2"].map(send)),
        "Sent.".into(),
        calling("", &[send("file-0-0-0")]),
        "Gone.".into(),
    ]);
    let sink = RecordingSink::new();
    let bot = stack(&model, &sink, Format::markdown())
        .with_tools(ToolLayer::new().with_tool(invoice))
        .build();
    ask(bot.clone()).await;
    assert!(results(&model)[0].output.contains("file-0-0-2"));
    let shown = actions(&sink).into_iter().take(3).map(attachment);
    let shown = shown.map(|it| format!("{} {:?} {:?}", it.kind(), it.name(), it.media_type()));
    assert_eq!(
        Vec::from_iter(shown),
        [
            r#"image Some("file.png") Some("image/png")"#,
            r#"file Some("file.svg") Some("image/svg+xml")"#,
            r#"file Some("invoice 7.pdf") Some("application/octet-stream")"#,
        ]
    );

    bot.oneshot(direct("again").with_id("m2")).await.unwrap();
    assert!(results(&model).pop().unwrap().is_error);
    assert_eq!(sink.sent().len(), 3 + 2);
}

#[tokio::test(start_paused = true)]
async fn a_prompt_without_a_chat_is_offered_nothing() {
    let sink = ChunkLayer::new(Format::markdown()).layer(RecordingSink::new());
    let tools = ChatTools::new(sink, ChatTool::ALL);
    let prompt = Prompt::user("");
    assert!(tools.tools(&ToolContext::of(&prompt)).await.is_empty());
    let context = ToolContext::of(&prompt.with_address(chat()));
    for handler in tools.tools(&context).await {
        assert!(jsonschema::meta::is_valid(&handler.tool().parameters));
    }
}

#[tokio::test(start_paused = true)]
async fn a_model_may_add_nothing_only_to_what_the_chat_was_shown() {
    for (emoji, texts) in [("👍", &[][..]), ("no emoji", &["Lisbon."])] {
        let model = ScriptedModel::new([
            calling("", &[("react", json!({ "emoji": emoji }))]),
            "<think>That was all.</think>".into(),
            "Lisbon.".into(),
        ]);
        let failover = FailoverLayer::new([Profile::api_key("a", "k")])
            .with_model(ModelRef::new("p", "first"))
            .with_fallbacks([ModelRef::new("p", "second")]);
        let sink = RecordingSink::new();
        let stack = stack(&model, &sink, Format::plain()).with_failover(failover);
        ask(stack.build()).await;
        assert_eq!(model.calls(), 2 + texts.len());
        assert_eq!(actions(&sink).len(), 1);
        assert_eq!(sink.texts(), texts);
    }
}
