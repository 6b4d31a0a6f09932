//! The Markdown of what a chat may see beside the answer.

use std::borrow::Cow;

use super::lines::{
    ATTEMPT_FAILED, MODEL_SWITCHED, PROFILE_SWITCHED, TOOL_CALL, TOOL_FAILED, TOOL_RESULT,
};
use crate::{
    markup::escape,
    message::{Answerer, Line, LineValues, Lines, ToolCall, ToolResult, Verbose},
    util::fenced,
};

const SHORT_OUTPUT_CHARS: usize = 200;

pub(super) fn tool_call(call: &ToolCall, verbose: Verbose, lines: &Lines) -> Option<String> {
    let arguments = match call.arguments.trim() {
        "{}" => Cow::Borrowed(""),
        // The first line of indented JSON is only a brace.
        all if verbose == Verbose::On => {
            Vec::from_iter(all.lines().map(str::trim)).join(" ").into()
        }
        all => all.into(),
    };
    about_tool(&TOOL_CALL, &call.name, &arguments, verbose, lines)
}

pub(super) fn tool_result(result: &ToolResult, verbose: Verbose, lines: &Lines) -> Option<String> {
    let line = match result.is_error {
        true => &TOOL_FAILED,
        false => &TOOL_RESULT,
    };
    about_tool(line, &result.name, result.output.trim_end(), verbose, lines)
}

/// `line` as a heading, and `text` as it is: its start, or with [`Verbose::Full`] all of it.
fn about_tool(
    line: &Line,
    name: &str,
    text: &str,
    verbose: Verbose,
    lines: &Lines,
) -> Option<String> {
    if verbose == Verbose::Off {
        return None;
    }
    // A model can call a tool by any name.
    let heading = lines.say(line, &[("tool", &shortened(name))]);
    match verbose {
        _ if heading.is_empty() => None,
        _ if text.is_empty() => Some(heading),
        Verbose::Full => Some(format!("{heading}\n{}", fenced(text))),
        _ => Some(format!("{heading}: {}", escape(&shortened(text)))),
    }
}

fn shortened(text: &str) -> String {
    let text = text.trim_start();
    let line = text.lines().next().unwrap_or_default();
    let short: String = line.chars().take(SHORT_OUTPUT_CHARS).collect();
    let more = if short.len() < text.len() { " …" } else { "" };
    short + more
}

pub(super) fn model_switch(answerer: &Answerer, verbose: Verbose, lines: &Lines) -> Option<String> {
    let model = &answerer.model;
    let mut note = match (&answerer.fallback_from, verbose) {
        (_, Verbose::Off) => return None,
        (Some(wanted), _) => lines.say(&MODEL_SWITCHED, &[("wanted", wanted), ("model", model)]),
        (None, Verbose::Full) if !answerer.failed.is_empty() => {
            lines.say(&PROFILE_SWITCHED, &[("model", model)])
        }
        (None, _) => return None,
    };
    if note.is_empty() {
        return None;
    }
    if verbose == Verbose::Full {
        for attempt in &answerer.failed {
            let values: LineValues<'_> = &[
                ("model", &attempt.model),
                ("profile", &attempt.profile),
                ("error", &attempt.class),
            ];
            let line = lines.say(&ATTEMPT_FAILED, values);
            if !line.is_empty() {
                note.extend(["\n", &line]);
            }
        }
    }
    Some(note)
}
