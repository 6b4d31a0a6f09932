//! Words what a sender has used, for `/status`.

use super::{Account, BudgetLayer, LOG, Level, Limit, Scope, lines};
use crate::message::{Inbound, Lines, Trust};

impl BudgetLayer {
    /// A line of plain text for each budget that the sender of `message` may see. Only an owner sees
    /// the total, and a guest sees no tokens or dollars. While the store is down there is none.
    pub fn status(&self, message: &Inbound) -> impl Future<Output = Vec<String>> + Send + use<> {
        let (layer, table, trust) = (self.clone(), message.turn().lines(), message.trust());
        let mut accounts = self.accounts_of(message);
        accounts.retain(|account| account.scope() != Scope::Total || trust == Trust::Owner);
        async move {
            let mut said = Vec::new();
            for account in accounts {
                match layer.ledger().levels(&account).await {
                    Ok(levels) => said.push(line(&account, &levels, trust, &table)),
                    Err(error) => {
                        let error = format_args!("{error:#}");
                        tracing::warn!(target: LOG, error, "could not read a budget");
                        break;
                    }
                }
            }
            said
        }
    }
}

fn line(account: &Account, levels: &[Level], trust: Trust, table: &Lines) -> String {
    let is_shown = |level: &&Level| trust != Trust::Guest || level.limit == Limit::Turns;
    let (shown, hidden): (Vec<_>, Vec<_>) = levels.iter().partition(is_shown);
    let mut figures = Vec::from_iter(shown.into_iter().map(|level| figure(level, table)));
    // `min` also turns the NaN of a limit of zero into a full share.
    let shares = hidden.iter().map(|it| (it.used / it.allowed).min(1.0));
    if let Some(share) = shares.reduce(f64::max) {
        let percent = (share * 100.0).floor();
        figures.push(table.say(&lines::STATUS_SHARE, &[("percent", &percent)]));
    }
    figures.retain(|figure| !figure.is_empty());
    let line = match account.scope() {
        Scope::Sender => lines::STATUS_SENDER,
        Scope::Chat => lines::STATUS_CHAT,
        _ => lines::STATUS_TOTAL,
    };
    table.say(&line, &[("figures", &figures.join(" · "))])
}

fn figure(level: &Level, table: &Lines) -> String {
    let (line, places) = match level.limit {
        Limit::Turns => (lines::STATUS_TURNS, 0),
        Limit::Tokens => (lines::STATUS_TOKENS, 0),
        Limit::Dollars if level.allowed < 1.0 => (lines::STATUS_DOLLARS, 4),
        Limit::Dollars => (lines::STATUS_DOLLARS, 2),
    };
    let [used, limit] = [level.used, level.allowed].map(|value| format!("{value:.places$}"));
    table.say(&line, &[("used", &used), ("limit", &limit)])
}
