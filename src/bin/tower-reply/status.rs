use std::io::{self, Write};

use serde_json::{Value, json};
use tower_reply::{BoxError, failover::ProfileStatus, inbox::DeadLetter};

use crate::{
    dead_letters::{self, seconds},
    setup::Setup,
    store::{self, Access},
};

/// `dead-letters` lists them all.
const DEAD_LETTERS_SHOWN: usize = 10;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args, setup: &Setup) -> Result<(), BoxError> {
    let stored = store::open(setup, Access::Read).await?;
    let backlog = stored.inbox().backlog().await?;
    let letters = stored.inbox().dead_letters(0, DEAD_LETTERS_SHOWN).await?;
    let profiles = stored.profiles().await?;
    let mut out = io::stdout();
    if args.json {
        let summary = |letter| dead_letters::summary_json(letter, cause(letter));
        let status = json!({
            "store": stored.location(),
            "store_exists": stored.exists(),
            "profiles": profiles.iter().map(profile_json).collect::<Value>(),
            "backlog": backlog.entries.values().sum::<u64>(),
            "backlog_by_inbox": backlog.entries,
            "dead_letters": backlog.dead_letters,
            "oldest_dead_letters": letters.iter().map(summary).collect::<Value>(),
        });
        return Ok(writeln!(out, "{status}")?);
    }

    let note = if stored.exists() {
        ""
    } else {
        " (nothing is stored)"
    };
    writeln!(out, "Store: {}{note}", stored.location())?;
    writeln!(out, "Profiles: {}", profiles.len())?;
    for profile in &profiles {
        let provider = profile.provider.as_deref().unwrap_or("*");
        writeln!(out, "  {provider}@{}: {}", profile.id, profile.state)?;
        for cooldown in &profile.cooldowns {
            let model = cooldown.model.as_deref().unwrap_or("every model");
            let (model, left) = (dead_letters::printable(model), seconds(cooldown.time_left));
            writeln!(out, "    {} for {model}, {left} left", cooldown.reason)?;
        }
    }
    writeln!(out, "Backlog: {}", backlog.entries.values().sum::<u64>())?;
    for (inbox, entries) in &backlog.entries {
        writeln!(out, "  {}: {entries}", dead_letters::printable(inbox))?;
    }
    writeln!(out, "Dead letters: {}", backlog.dead_letters)?;
    for letter in &letters {
        writeln!(out, "  {}", dead_letters::summary(letter, cause(letter)))?;
    }
    if !letters.is_empty() {
        let list = setup.command("dead-letters");
        writeln!(
            out,
            "  `{list}` lists them all, with their errors and texts"
        )?;
        writeln!(out, "  {}", dead_letters::how_to_replay(setup))?;
    }
    Ok(())
}

/// Why it was given up, in fixed words: the stored reason holds a provider's or a platform's error,
/// which may quote the message or the reply.
fn cause(letter: &DeadLetter) -> &'static str {
    const BY_START: [(&str, &str); 4] = [
        ("no model answered", "no model answered"),
        ("sending stopped", "the reply could not be sent"),
        ("its turn was cut off", "crashes cut its turn off"),
        ("a stored ", "what was stored cannot be read"),
    ];
    let known = BY_START
        .iter()
        .find(|(start, _)| letter.reason.starts_with(start));
    match known {
        Some((_, cause)) => cause,
        None if letter.inbox.starts_with("resend:") => "the platform could not deliver the reply",
        None => "its turn failed",
    }
}

fn profile_json(profile: &ProfileStatus) -> Value {
    let cooldowns = profile.cooldowns.iter().map(|cooldown| {
        json!({
            "model": cooldown.model,
            "reason": cooldown.reason,
            "failures": cooldown.step,
            "seconds_left": cooldown.time_left.as_secs(),
        })
    });
    json!({
        "provider": profile.provider,
        "id": profile.id,
        "state": profile.state.to_string(),
        "reason": profile.reason,
        "cooldowns": cooldowns.collect::<Value>(),
    })
}
