//! The Markdown of what a chat may see beside the answer.

use crate::{
    markup::escape,
    message::{Answerer, ToolResult, Verbose},
};

const SHORT_OUTPUT_CHARS: usize = 200;

pub(super) fn tool_result(result: &ToolResult, verbose: Verbose) -> Option<String> {
    let failed = if result.is_error { " failed" } else { "" };
    let heading = || format!("**{}**{failed}", escape(&result.name));
    let output = result.output.trim_end();
    match verbose {
        Verbose::Off => None,
        _ if output.is_empty() => Some(heading()),
        Verbose::On => {
            let line = output.trim_start().lines().next().unwrap_or_default();
            let short: String = line.chars().take(SHORT_OUTPUT_CHARS).collect();
            let is_cut = short.len() < output.trim_start().len();
            let more = if is_cut { " …" } else { "" };
            Some(format!("{}: {}{more}", heading(), escape(&short)))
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
            note += &format!(
                "\n{} ({}): {}",
                attempt.model, attempt.profile, attempt.class
            );
        }
    }
    Some(escape(&note))
}
