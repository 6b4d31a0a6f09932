//! The Markdown of what a chat may see beside the answer.

use std::fmt::Write;

use crate::{
    markup::escape,
    message::{Answerer, ToolResult, Verbose},
};

const SHORT_OUTPUT_CHARS: usize = 200;

pub(super) fn tool_result(result: &ToolResult, verbose: Verbose) -> Option<String> {
    let heading = || {
        format!(
            "**{}**{}",
            escape(&result.name),
            if result.is_error { " failed" } else { "" }
        )
    };
    let output = result.output.trim_end();
    match verbose {
        Verbose::Off => None,
        _ if output.is_empty() => Some(heading()),
        Verbose::On => {
            let line = output.trim_start().lines().next().unwrap_or_default();
            let end = line
                .char_indices()
                .nth(SHORT_OUTPUT_CHARS)
                .map_or(line.len(), |(end, _)| end);
            let more = if end < output.trim_start().len() {
                " …"
            } else {
                ""
            };
            Some(format!("{}: {}{more}", heading(), escape(&line[..end])))
        }
        Verbose::Full => {
            let longest_run = output.split(|c| c != '`').map(str::len).max().unwrap_or(0);
            let fence = "`".repeat(longest_run.max(2) + 1);
            Some(format!("{}\n{fence}\n{output}\n{fence}", heading()))
        }
    }
}

pub(super) fn model_switch(answerer: &Answerer, verbose: Verbose) -> Option<String> {
    let mut note = match (&answerer.fallback_from, verbose) {
        (_, Verbose::Off) => return None,
        (Some(wanted), _) => format!("Switched from {wanted} to {}.", answerer.model),
        (None, Verbose::Full) if !answerer.failed.is_empty() => {
            format!("{} answers on another profile.", answerer.model)
        }
        (None, _) => return None,
    };
    if verbose == Verbose::Full {
        for attempt in &answerer.failed {
            let _ = write!(
                note,
                "\n{} ({}): {}",
                attempt.model, attempt.profile, attempt.class
            );
        }
    }
    Some(escape(&note))
}
