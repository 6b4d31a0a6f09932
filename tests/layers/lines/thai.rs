//! Replaces every line with Thai, and makes each appear. The tests of `media` run in Thai too, and
//! those of the channels have the lines of a platform.
#![cfg(all(feature = "budget", feature = "openai", feature = "tools"))]

use std::{
    collections::BTreeSet,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use tokio::time::sleep;
use tower::{service_fn, util::MapRequestLayer};
use tower_reply::{
    Address, BoxError, ChunkLayer, DeliverLayer, DirectiveLayer, DownloadLayer, InboxLayer,
    QueueLayer, Stage, ToolLayer,
    command::Commands,
    directive::Models,
    download::Downloader,
    inbox::MemoryInbox,
    llm::{ModelSettings, OpenAi},
    message::{
        Action, Attachment, Attempt, CredentialKind, ErrorClass, Event, FinishReason, MediaKind,
        MediaSource, ModelRef, Quote, Think, Tool, ToolCall, ToolResult,
    },
    queue::QueueMode,
    testing::{Script, ScriptedModel},
    tools::{Permission, ToolHandler, ToolRequest},
};

use super::*;
use crate::support::{
    answered_by, answerer, bare_sessions, call_at, chat, in_group, llm_error, usage,
};

const ANSWER: &str = "คำตอบ";

/// Bots that share a table, and all that their chats were shown.
struct Tour {
    lines: Lines,
    shown: Vec<String>,
}

fn answering() -> ScriptedModel {
    ScriptedModel::always(ANSWER)
}

fn book() -> ToolHandler {
    let tool = Tool::new("book", "", serde_json::json!({ "type": "object" }));
    ToolHandler::new(
        tool,
        service_fn(async |_: ToolRequest| Ok::<_, BoxError>(ANSWER.to_owned())),
    )
}

fn with_file(file: Attachment) -> Inbound {
    guest("ดู").with_attachment(file)
}

impl Tour {
    async fn of(lines: Lines) -> String {
        let mut tour = Self {
            lines,
            shown: Vec::new(),
        };
        tour.commands().await;
        tour.opened_commands().await;
        tour.failures().await;
        tour.waiting().await;
        tour.sessions().await;
        tour.downloads().await;
        tour.providers().await;
        tour.tools().await;
        tour.budgets().await;
        tour.shown.join("\n")
    }

    fn bot(
        &self,
        model: impl LlmService,
        change: impl FnOnce(DefaultStack) -> DefaultStack,
    ) -> Bot {
        Bot::new(model, |stack| change(stack.with_lines(self.lines.clone())))
    }

    async fn send(&mut self, bot: &Bot, message: Inbound) {
        self.shown.extend(bot.send(message).await);
    }

    async fn say(&mut self, bot: &Bot, texts: &[&str]) {
        for text in texts {
            self.send(bot, guest(text)).await;
        }
    }

    async fn commands(&mut self) {
        let bot = self.bot(answering(), |it| it);
        let texts = [
            "/start",
            "/help",
            "/whoami",
            "/stop",
            "/compact",
            "ก",
            "/compact",
            "/new",
            "/think",
            "/think low",
            "/think",
            "/status",
            "/think: ก ข",
            "/verbose on",
            "/model ก/ข",
        ];
        self.say(&bot, &texts).await;
        self.send(&bot, guest("/new").with_group(true)).await;
        self.send(
            &bot,
            Inbound::new(chat().with_thread("7"), "meg", "/whoami"),
        )
        .await;
        for text in ["/whoami", "/help", "/elevated", "/elevated on"] {
            self.send(&bot, Inbound::new(chat(), "ann", text)).await;
        }

        let mut commands = Commands::default();
        commands.set_enabled("whoami", false).unwrap();
        let bot = self.bot(ScriptedModel::always(Script::new().hang()), |it| {
            it.with_commands(commands)
        });
        call_at(0, &bot.service, guest("ก"));
        sleep(Duration::from_secs(10)).await;
        self.say(&bot, &["/stop", "/whoami"]).await;
    }

    /// What a guest sees only once the config has opened it.
    async fn opened_commands(&mut self) {
        let mut commands = Commands::default();
        for name in ["status", "verbose", "reasoning", "model"] {
            commands.set_owners_only(name, false).unwrap();
        }
        let model = ScriptedModel::from_fn(|prompt| {
            let mut answerer = answerer("p/a", Some(1_000));
            answerer.profile = Some(("k".into(), CredentialKind::ApiKey));
            if prompt.last_user_text().ends_with('ข') {
                (answerer.fallback_from, answerer.context_size) =
                    (Some(ModelRef::new("p", "b")), None);
            }
            let Event::Usage(mut used) = usage(10, 2) else {
                unreachable!()
            };
            used.cached_tokens = 5;
            answerer.failed.push(Attempt::new(
                ModelRef::new("p", "a"),
                "j",
                ErrorClass::RateLimit,
            ));
            let call = ToolCall::new("1", "ค้นหา", "{}");
            let script = answered_by(answerer)
                .event(Event::Reasoning(ANSWER.into()))
                .event(Event::ToolCall(call.clone()))
                .event(Event::ToolResult(ToolResult::new(&call, ANSWER)))
                .event(Event::ToolResult(ToolResult::error(&call, ANSWER)));
            script.text(ANSWER).event(Event::Usage(used))
        });
        let bot = self.bot(model, |it| {
            it.with_commands(commands)
                .with_session(bare_sessions().with_wall_clock(SystemTime::UNIX_EPOCH))
                .with_directives(DirectiveLayer::default().with_model_for_everyone(true))
        });
        let texts = [
            "/model",
            "/verbose",
            "/verbose full",
            "/reasoning",
            "/reasoning on",
            "ก",
            "/status",
            "ข",
            "/status",
        ];
        self.say(&bot, &texts).await;
        for hours in [2, 50] {
            sleep(Duration::from_secs(hours * 3_600)).await;
            self.say(&bot, &["/status"]).await;
        }
        bot.service.clone().oneshot(guest("ก")).await.unwrap();
        self.say(&bot, &["/status", "/model p/c", "/model"]).await;
    }

    async fn failures(&mut self) {
        let begun = || Script::new().text(ANSWER);
        for script in [
            Script::new().fail("down"),
            begun().event(Event::Finish(FinishReason::Length)),
            begun().event(Event::Finish(FinishReason::Filtered)),
            Script::new().hang(),
            Script::new().text(format!("{ANSWER}\n\n").repeat(2_000)),
        ] {
            let bot = self.bot(ScriptedModel::always(script), |it| {
                it.with_deliver(|sink| {
                    DeliverLayer::new(sink).with_time_limit(Duration::from_secs(20))
                })
                .with_chunk(ChunkLayer::new(Format::plain()).with_max_messages(2))
            });
            self.say(&bot, &["ก"]).await;
        }
    }

    async fn waiting(&mut self) {
        let down = ScriptedModel::always(Script::new().fail(llm_error(ErrorClass::Overloaded)));
        let inbox = InboxLayer::new(MemoryInbox::default(), "a").with_shares(2, 2);
        let bot = self.bot(down, |it| it.with_inbox(inbox));
        self.say(&bot, &["ก"; 5]).await;

        let queue = QueueLayer::new(QueueMode::Followup).with_max_depth(0);
        let bot = self.bot(ScriptedModel::always(Script::new().hang()), |it| {
            it.with_queue(queue).with_overflow_notice("Busy.")
        });
        call_at(0, &bot.service, guest("ก"));
        sleep(Duration::from_secs(10)).await;
        self.say(&bot, &["ข"]).await;
    }

    async fn sessions(&mut self) {
        let overflow = || Script::new().fail(llm_error(ErrorClass::ContextOverflow));
        let narrow = ScriptedModel::from_fn(move |prompt| match prompt.last_user_text() {
            text if text.contains('จ') => {
                prompt.turn().mark_effect();
                overflow()
            }
            _ if prompt
                .messages()
                .iter()
                .map(|it| it.text().len())
                .sum::<usize>()
                > 20_000 =>
            {
                overflow()
            }
            _ => Script::new().text(ANSWER),
        });
        let bot = self.bot(narrow, |it| it);
        let long = "ก ".repeat(8_000);
        self.say(&bot, &[&long, "จ", "/new"]).await;
        let file = Attachment::new(MediaKind::File, MediaSource::Bytes("".into()));
        self.send(&bot, with_file(file.with_text(long))).await;
        let quote = Quote::new(None, "ก").with_incomplete(true);
        self.send(&bot, guest("ข").with_quote(quote)).await;

        let sessions = bare_sessions();
        for (offered, text) in [("a", "/model a"), ("b", "ก")] {
            let models = Models::new().with_model(ModelRef::new("p", offered));
            let directives = DirectiveLayer::default().with_models(models);
            let bot = self.bot(answering(), |it| {
                it.with_session(sessions.clone())
                    .with_directives(directives.with_model_for_everyone(true))
            });
            self.say(&bot, &[text]).await;
        }
    }

    async fn downloads(&mut self) {
        let downloader = Downloader::new(async |name: String, _| match name.as_str() {
            "gone" => Err(BoxError::from("gone")),
            _ => Ok(Bytes::from_static(b"no image")),
        });
        let download = DownloadLayer::new(downloader).with_max_images(1);
        let bot = self.bot(answering(), |it| it.with_download(download));
        let file = |kind, name: &str| Attachment::new(kind, MediaSource::Platform(name.into()));
        let image = |name| file(MediaKind::Image, name);
        for message in [
            with_file(image("gone")).with_attachment(image("second")),
            with_file(image("odd")),
            with_file(image("large").with_stated_size(1 << 30)),
            with_file(file(MediaKind::Video, "film")),
        ] {
            self.send(&bot, message).await;
        }
    }

    async fn tools(&mut self) {
        let calling = || ScriptedModel::always(Script::new().tool_call("book", "{}"));
        let tools = ToolLayer::new().with_tool(book()).with_max_rounds(1);
        let bot = self.bot(calling(), |it| it.with_tools(tools));
        self.say(&bot, &["ก"]).await;

        let tools = ToolLayer::new().with_tool(book().with_permission(Permission::Confirm));
        let mut for_owners = tower_reply::stack::approval_commands();
        for_owners.set_owners_only("approve", true).unwrap();
        let bot = self.bot(calling(), |it| {
            it.with_tools(tools.clone()).with_commands(for_owners)
        });
        self.send(&bot, in_group("bob", "/approve")).await;
        let chunk = ChunkLayer::new(Format::plain().with_buttons(3, 1_000));
        let bot = self.bot(calling(), |it| it.with_tools(tools).with_chunk(chunk));
        self.say(&bot, &["/help", "/approve"]).await;
        for (sender, text) in [
            ("bob", "ก"),
            ("sam", "/approve"),
            ("meg", "ข"),
            ("ann", "/approve"),
        ] {
            self.send(&bot, in_group(sender, text).with_mention(true))
                .await;
        }
        for sent in bot.sink.sent() {
            if let Action::Buttons { text, buttons } = sent.outbound.action() {
                self.shown.push(text.as_str().into());
                self.shown
                    .extend(buttons.iter().map(|it| it.label.to_string()));
            }
        }
    }

    async fn budgets(&mut self) {
        use tower_reply::budget::{BudgetLayer, Ledger, Limits};

        let all = Limits::new()
            .with_turns_per_minute(0)
            .with_tokens_per_day(9)
            .with_dollars_per_day(1.0);
        let spent = all.with_tokens_per_day(0);
        for (limits, hour) in [(all, 0), (spent, 0), (spent, 23)] {
            let now = SystemTime::UNIX_EPOCH + Duration::from_secs(hour * 3_600);
            let budget = BudgetLayer::new()
                .with_sender(limits)
                .with_chat(limits)
                .with_total(limits)
                .with_ledger(Ledger::default().with_time(now));
            let bot = self.bot(answering(), |it| it.with_budget(budget));
            self.say(&bot, &["ก", "/status"]).await;
            // An owner's status has the total, and English of its own.
            let status = bot.send(Inbound::new(chat(), "ann", "/status")).await;
            self.shown
                .extend(status.concat().lines().last().map(Into::into));
            let status = bot.send(Inbound::new(chat(), "meg", "/status")).await;
            self.shown
                .extend(status.concat().lines().last().map(Into::into));
        }
    }

    async fn providers(&mut self) {
        let http = axum::Router::<()>::new().fallback(async |body: String| {
            let mut problems = [
                ("image_url", "Could not process image"),
                (
                    "reasoning_effort\":\"low",
                    "Unsupported parameter: reasoning_effort",
                ),
                ("\"tools\"", "m does not support tools"),
            ]
            .into_iter();
            if let Some((_, problem)) = problems.find(|(field, _)| body.contains(field)) {
                let refusal = serde_json::json!({ "error": { "message": problem } });
                return (http::StatusCode::BAD_REQUEST, refusal.to_string());
            }
            let choice =
                serde_json::json!({ "delta": { "content": ANSWER }, "finish_reason": "stop" });
            (
                http::StatusCode::OK,
                format!("data: {{\"choices\":[{choice}]}}\n\n"),
            )
        });
        let photo = |bytes| with_file(Attachment::image("image/png", vec![0; bytes]));
        let scan = Attachment::new(MediaKind::File, MediaSource::Bytes("%PDF-".into()));
        let settings = ModelSettings::new;
        for (settings, message) in [
            (settings().with_images(false), photo(10)),
            (settings().with_images(true), photo(10)),
            (
                settings().with_pdfs(false),
                with_file(scan.with_media_type("application/pdf").with_pages(1)),
            ),
            (
                settings().with_think_levels([Think::Off]),
                guest("/think high ก"),
            ),
            (
                settings().with_think_levels([Think::Medium]),
                guest("/think high ก"),
            ),
            (
                settings().with_think_levels([Think::Low]),
                guest("/think low ก"),
            ),
        ] {
            let llm = OpenAi::new(http.clone())
                .with_base_url("http://127.0.0.1/v1")
                .unwrap();
            let bot = self.bot(llm.with_model("m").with_settings(settings), |it| it);
            self.send(&bot, message).await;
        }
        // Below Session, so that no history has to keep it.
        let enlarge = MapRequestLayer::new(|mut prompt: tower_reply::Prompt| {
            use tower_reply::message::{Message, Part, Role};
            let image = Attachment::image("image/png", vec![0; 64 << 20]);
            prompt.push(Message::new(Role::User, [Part::Image(image)]));
            prompt
        });
        let llm = OpenAi::new(http)
            .with_base_url("http://127.0.0.1/v1")
            .unwrap();
        let llm = llm
            .with_model("m")
            .with_settings(settings().with_images(true));
        let tools = ToolLayer::new().with_tool(book());
        let bot = self.bot(llm, |it| {
            it.with_layer(Stage::MODEL, enlarge).with_tools(tools)
        });
        self.send(&bot, Inbound::new(Address::new("test", "2"), "bob", "ก"))
            .await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_thai_bot_speaks_only_thai() {
    let shown = Tour::of(all_in_thai()).await;
    // What is left is what a sender has to type, and the name of the tool to approve.
    let is_typed = |word: &&str| word.starts_with('/') || word.contains('|') || *word == "book";
    let english: BTreeSet<_> = (shown.split_whitespace())
        .filter(|word| word.contains(|c: char| c.is_ascii_alphabetic()) && !is_typed(word))
        .collect();
    assert!(english.is_empty(), "{english:?}");
}

#[tokio::test(start_paused = true)]
async fn the_tour_meets_every_line_and_fills_every_placeholder() {
    let with_placeholders = |line: &Line| {
        let names = line.placeholders().map(|name| format!(" {{{name}}}"));
        (line.key(), thai(line) + &names.collect::<String>())
    };
    let shown = Tour::of(built_in().iter().map(with_placeholders).collect()).await;
    assert!(!shown.contains('{'), "{shown}");
    let toured = [
        tower_reply::message::common_lines::LINES,
        tower_reply::deliver::lines::LINES,
        tower_reply::queue::lines::LINES,
        tower_reply::session::lines::LINES,
        tower_reply::download::lines::LINES,
        tower_reply::llm::lines::LINES,
        tower_reply::command::lines::LINES,
        tower_reply::chunk::lines::LINES,
        tower_reply::tools::lines::LINES,
        tower_reply::budget::lines::LINES,
    ];
    let unseen = toured
        .concat()
        .into_iter()
        .filter(|line| !shown.contains(&thai(line)));
    // Only a platform's menu has that one.
    assert_eq!(
        Vec::from_iter(unseen.map(|line| line.key())),
        ["help_start"]
    );
}
