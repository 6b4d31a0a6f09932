//! The directive parser and `DirectiveLayer`.

use proptest::prelude::*;
use tower::{Layer, ServiceExt};
use tower_reply::{
    DirectiveLayer, Inbound,
    directive::{Models, Parser},
    message::{
        Argument::{self, Invalid, Missing, Refused, Value},
        Directive, Elevated, ModelChoice, ModelRef, ShowReasoning, Think, Verbose,
    },
};

use crate::{handler::Handler, support::*};

const HIGH: Directive = Directive::Think(Value(Think::High));
const VERBOSE: Directive = Directive::Verbose(Value(Verbose::On));

fn model(name: &str) -> ModelChoice {
    ModelChoice::new(ModelRef::parse(name).unwrap())
}

fn parser() -> Parser {
    let models = Models::new()
        .with_alias("smart", ModelRef::new("main", "large"))
        .with_model(ModelRef::new("openai", "@cf/llama"))
        .with_model(ModelRef::new("vertex", "claude@2025"))
        .with_profile("openai", "work");
    Parser::new().with_models(models)
}

#[track_caller]
fn check(text: &str, body: &str, directives: &[Directive]) {
    let parsed = parser().parse(text, Some("bot"));
    assert_eq!(
        (parsed.body(), parsed.directives()),
        (body, directives),
        "{text:?}"
    );
}

#[test]
fn every_name_takes_every_value() {
    for name in ["think", "thinking", "t"] {
        for word in ["off", "minimal", "low", "medium", "high", "xhigh"] {
            check(
                &format!("/{name} {word}"),
                "",
                &[Directive::Think(Value(word.parse().unwrap()))],
            );
        }
    }
    for (word, value) in [
        ("on", Verbose::On),
        ("off", Verbose::Off),
        ("full", Verbose::Full),
    ] {
        check(
            &format!("/verbose {word} /v {word}"),
            "",
            &[
                Directive::Verbose(Value(value)),
                Directive::Verbose(Value(value)),
            ],
        );
    }
    for word in ["on", "off", "stream"] {
        let value: ShowReasoning = word.parse().unwrap();
        check(
            &format!("/reasoning {word}"),
            "",
            &[Directive::Reasoning(Value(value))],
        );
    }
    for word in ["on", "off", "ask", "full"] {
        let value: Elevated = word.parse().unwrap();
        check(
            &format!("/elevated {word}"),
            "",
            &[Directive::Elevated(Value(value))],
        );
    }
}

#[test]
fn every_spelling_counts_at_the_start() {
    for text in [
        "/think high",
        "/THINK High",
        "/think: high",
        "/think:high",
        "/think@Bot high",
        " @bot: /t\u{a0}high",
    ] {
        check(&format!("{text} สวัสดี"), "สวัสดี", &[HIGH]);
    }
    check(
        "/t high\n/v on /status hi",
        "hi",
        &[HIGH, VERBOSE, Directive::Status],
    );
    check("@bot /new", "/new", &[]);
}

#[test]
fn at_the_start_a_missing_or_wrong_value_counts_too() {
    check("/think", "", &[Directive::Think(Missing)]);
    check("/think /v on", "", &[Directive::Think(Missing), VERBOSE]);
    check(
        "/think\nhigh tide",
        "high tide",
        &[Directive::Think(Missing)],
    );
    check(
        "/think hard now",
        "now",
        &[Directive::Think(Invalid("hard".into()))],
    );
}

#[test]
fn further_in_a_directive_leaves_no_gap() {
    check("a /t high b", "a b", &[HIGH]);
    check("a /t high /v on b", "a b", &[HIGH, VERBOSE]);
    check("a /t high\nb", "a\nb", &[HIGH]);
    check("a\r\n/t high /v on\r\n  b", "a\r\n  b", &[HIGH, VERBOSE]);
    check("a\n  /t high b", "a\n  b", &[HIGH]);
    check("`x` /t high `y`", "`x` `y`", &[HIGH]);
    check("how are you /status\n", "how are you", &[Directive::Status]);
    check(
        "use /model smart now",
        "use now",
        &[Directive::Model(Value(model("main/large")))],
    );
}

#[test]
fn everything_else_passes_byte_for_byte() {
    for text in [
        "Check that /model and /models work",
        "not /tmp/x",
        "/tmp/x",
        "/t.txt high",
        "```\ntimeout /t 5\n```",
        "```\nrun /t high\n```",
        "~~~\nrun /t high",
        "see ```run\n\n/t high\n``` now",
        "run `a /t high ` now",
        "look:\n\n    run /t high",
        "https://example.com/t high",
        "a/t high",
        "a /t higher",
        "a /t high, then",
        "a /t\nhigh",
        "the /status page",
        "/thinker high",
        "/unknown  word \n",
        "/think@other high",
        "@other /unknown",
        "@bot",
        "  spaces\t\r\n\n",
    ] {
        check(text, text, &[]);
    }
}

#[test]
fn indented_code_after_a_directive_survives() {
    check(
        "/think high\n    if a:\n        b()\n",
        "    if a:\n        b()\n",
        &[HIGH],
    );
    check("/think high\n\n\t/v on", "\t/v on", &[HIGH]);
}

#[test]
fn a_model_is_named_in_full_bare_or_by_alias() {
    let cases = [
        (
            "openai/@cf/llama@work",
            Value(model("openai/@cf/llama").with_profile("work")),
        ),
        ("@cf/llama", Value(model("openai/@cf/llama"))),
        ("vertex/claude@2025", Value(model("vertex/claude@2025"))),
        ("LARGE", Value(model("main/large"))),
        ("smart", Value(model("main/large"))),
        ("smart@work", Invalid("smart@work".into())),
        ("main/other", Invalid("main/other".into())),
    ];
    for (word, argument) in cases {
        check(&format!("/model {word}"), "", &[Directive::Model(argument)]);
    }
    let by_form = Parser::new().parse("/model openai/@cf/llama@work", None);
    let expected = model("openai/@cf/llama").with_profile("work");
    assert_eq!(by_form.directives(), [Directive::Model(Value(expected))]);
}

/// Quadratic work on any of these would not end in any test run.
#[test]
fn a_long_run_of_directives_is_parsed_whole() {
    let indent = format!("a\n{}", "\u{a0}".repeat(100_000));
    for (start, each) in [
        ("", "/t:"),
        ("a ", "/t low "),
        (&indent, "/t low "),
        ("`a` ", "/t low b\n"),
    ] {
        let text = format!("{start}{}z", each.repeat(100_000));
        assert_eq!(parser().parse(&text, None).directives().len(), 100_000);
    }
}

#[tokio::test]
async fn model_and_elevated_are_for_owners() {
    async fn allowed(layer: DirectiveLayer, message: Inbound) -> Vec<bool> {
        let handler = Handler::taking(0);
        layer.layer(handler.clone()).oneshot(message).await.unwrap();
        let is_allowed = |directive: &Directive| {
            !matches!(
                directive,
                Directive::Model(Refused) | Directive::Elevated(Argument::Refused)
            )
        };
        handler.take()[0]
            .directives()
            .iter()
            .map(is_allowed)
            .collect()
    }
    let (layer, message) = (DirectiveLayer::default, || {
        direct("/model a/b /elevated on /t low")
    });
    assert_eq!(allowed(layer(), message()).await, [false, false, true]);
    assert_eq!(
        allowed(layer(), message().with_owner(true)).await,
        [true; 3]
    );
    assert_eq!(
        allowed(layer().with_model_for_everyone(true), message()).await,
        [true, false, true]
    );
}

fn awkward_text() -> impl Strategy<Value = String> {
    let tokens = [
        "/t",
        "/think",
        "/v",
        "/model",
        "/status",
        "high",
        "on",
        "smart",
        "@bot",
        "@",
        ":",
        "/",
        " ",
        " ",
        " ",
        "\n",
        "\r\n",
        "\t",
        "    ",
        "\u{a0}",
        "`",
        "```",
        "é",
        "👩‍👧",
        " /t high ",
    ];
    prop::collection::vec(prop::sample::select(tokens.to_vec()), 0..24)
        .prop_map(|parts| parts.concat())
}

proptest! {
    #![proptest_config(seeded(2_000))]

    #[test]
    fn the_body_is_the_text_with_parts_taken_out(text in prop_oneof![4 => awkward_text(), 1 => ".*"]) {
        let parsed = parser().parse(&text, None);
        let mut rest = text.chars();
        prop_assert!(parsed.body().chars().all(|kept| rest.any(|c| c == kept)));
        prop_assert_eq!(parsed.directives().is_empty(), parsed.body() == text);
    }

    #[test]
    fn nothing_in_a_fence_is_touched(code in awkward_text()) {
        let fenced = format!("~~~\n{code}\n~~~");
        check(&fenced, &fenced, &[]);
        check(&format!("/t high\n{fenced}"), &fenced, &[HIGH]);
    }

    #[test]
    fn directives_among_words_are_all_found_and_take_no_word(
        parts in prop::collection::vec((0..4, "[a-zก-ฮ]{1,6}", "[ \n]"), 1..12),
    ) {
        let (mut text, mut words, mut directives) = (String::new(), Vec::new(), Vec::new());
        for (kind, word, gap) in &parts {
            match kind {
                0 => directives.push(HIGH),
                1 => directives.push(VERBOSE),
                _ => words.push(word.as_str()),
            }
            text.extend([["/Think: high", "/v@bot on"].get(*kind as usize).unwrap_or(&word.as_str()), gap.as_str()]);
        }
        let parsed = parser().parse(&text, Some("bot"));
        prop_assert_eq!(parsed.directives(), directives);
        prop_assert_eq!(parsed.body().split_whitespace().collect::<Vec<_>>(), words);
        prop_assert!(!parsed.body().contains("  "));
    }
}
