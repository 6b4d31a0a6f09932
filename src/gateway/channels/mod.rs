//! Connects each configured channel to a stack of its own.

mod discord;
mod line;
mod slack;
mod sms;
mod telegram;
mod webhook_only;
mod whatsapp;

use std::{
    fmt,
    sync::{Arc, atomic::Ordering},
};

use futures::future::BoxFuture;
use serde::{Serialize, de::DeserializeOwned};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{
    Config, ConfigError,
    assembly::Assembly,
    config::{self, ChannelConfig, ChannelEntry, Table},
    parts::ChannelParts,
    replica::Replica,
    resends::Resends,
};
use crate::{
    Error,
    channel::{Health, Intake, Webhook, resend::ResendLayer},
    command::Commands,
    message::SendError,
    transport::BoxHttp,
};

/// Every platform, by its name under `[channels]`.
pub(super) const PLATFORMS: &[(&str, ReadPlatform)] = &[
    ("line", read::<line::LineConfig>),
    ("sms", read::<sms::SmsConfig>),
    ("discord", read::<discord::DiscordConfig>),
    ("slack", read::<slack::SlackConfig>),
    ("telegram", read::<telegram::TelegramConfig>),
    ("whatsapp", read::<whatsapp::WhatsAppConfig>),
];

/// The HTTP client, of any type, since a [`Platform`] cannot be generic.
pub(super) type Http = BoxHttp;

pub(super) type ReadPlatform = fn(&Table<'_>) -> Result<Arc<dyn Platform>, ConfigError>;

fn read<P: Platform + DeserializeOwned>(
    table: &Table<'_>,
) -> Result<Arc<dyn Platform>, ConfigError> {
    Ok(Arc::new(table.part::<P>()?))
}

/// Asks a platform for the bot's id.
pub(super) type BotIdLookup =
    Box<dyn Fn() -> BoxFuture<'static, Result<Option<String>, SendError>> + Send + Sync>;

/// A platform's own keys.
pub(super) trait Platform: ToTable + fmt::Debug + Send + Sync + 'static {
    /// Checks the settings and builds both sides. It sends nothing.
    fn connect(
        &self,
        common: &ChannelConfig,
        http: &Http,
    ) -> Result<(ChannelParts, Box<dyn Receiver>), ConfigError>;

    /// The bot's public id, if the settings tell it. The bot's inbox is found by it, so
    /// it must not change with a new token.
    fn bot_id(&self, _: &Http) -> Option<String> {
        None
    }

    /// Where the settings do not tell the id. It must give the account that messages are
    /// addressed with.
    fn bot_id_lookup(&self, _: &ChannelConfig, _: &Http) -> Option<BotIdLookup> {
        None
    }

    /// These settings with a place for what it has accepted, if it reports failures after a send.
    fn with_resend(&self, _: ResendLayer) -> Option<Box<dyn Platform>> {
        None
    }

    /// Whether every request carries an idempotency key, and the platform drops one that it has
    /// seen. Not so on LINE, where only a push has one.
    fn ignores_repeats(&self) -> bool {
        false
    }
}

pub(super) trait ToTable {
    fn to_table(&self) -> Result<toml::Table, ConfigError>;
}

impl<T: Serialize> ToTable for T {
    fn to_table(&self) -> Result<toml::Table, ConfigError> {
        config::table(self)
    }
}

/// A platform's receiving side.
pub(super) trait Receiver: Send + Sync {
    /// Its endpoint, if it receives by webhook.
    fn webhook(&self, intake: Intake) -> Option<Webhook>;

    /// Why it must not start: it would take the messages of a server that is running.
    fn conflict(&self) -> BoxFuture<'_, Option<Error>> {
        Box::pin(async { None })
    }

    /// Its set-up calls, and then its poller or socket if it has one.
    fn run(&self, intake: Intake, commands: Arc<Commands>) -> BoxFuture<'static, ()>;

    /// Proves the credentials, and says who the bot is.
    fn probe(&self) -> BoxFuture<'_, Result<String, Error>>;

    fn health(&self) -> Health;

    /// How many accepted messages were reported as not delivered, if the platform reports that.
    fn failed_receipts(&self) -> Option<u64> {
        None
    }
}

pub(super) struct Channel {
    pub(super) label: String,
    pub(super) intake: Intake,
    pub(super) receiver: Box<dyn Receiver>,
    /// `None` while the state is in memory.
    replica: Option<Replica>,
}

impl Channel {
    pub(super) fn connect(
        entry: &ChannelEntry,
        config: &Config,
        assembly: &Assembly,
        http: &Http,
    ) -> Result<Self, ConfigError> {
        let under_key = |error: ConfigError| error.under(&entry.key);
        let (resends, platform) = assembly
            .storage
            .as_ref()
            .and_then(|storage| Resends::new(storage, entry, config, http))
            .unzip();
        let (parts, receiver) = platform
            .as_deref()
            .unwrap_or(&*entry.platform)
            .connect(&entry.common, http)
            .map_err(under_key)?;
        let (label, rate_limit) = (entry.label(), parts.rate_limit.clone());
        let stack = assembly.stack(&label, config, &entry.common, &entry.reply, parts);
        let mut stack = stack.map_err(under_key)?;
        let replica = Replica::new(entry, config, assembly, http, rate_limit, resends);
        if let Some(replica) = &replica {
            stack = stack.with_inbox(replica.inbox.clone());
        }
        let intake =
            Intake::new(stack.build()).with_max_in_flight(config.server.max_in_flight.get());
        Ok(Self {
            label,
            intake,
            receiver,
            replica,
        })
    }

    /// Runs the receiver, on one replica at a time, until this is dropped.
    pub(super) async fn receive(&self, commands: &Arc<Commands>) {
        let receiver = || -> BoxFuture<'static, ()> {
            let run = self.receiver.run(self.intake.clone(), commands.clone());
            Box::pin(run.instrument(tracing::info_span!("channel", name = self.label)))
        };
        match &self.replica {
            Some(replica) => replica.run(receiver).await,
            None => drop(AbortOnDropHandle::new(tokio::spawn(receiver())).await),
        }
    }

    /// Why the channel is down. A replica that stands by runs no receiver, and so has no problem.
    pub(super) fn problem(&self) -> Option<String> {
        match &self.replica {
            Some(replica) if replica.stands_by.load(Ordering::Relaxed) => None,
            _ => Some(format!(
                "{}: {}",
                self.label,
                self.receiver.health().problem()?
            )),
        }
    }

    /// Takes no more messages, and waits for the turns of those that it has.
    pub(super) async fn drain(&self) {
        self.intake.drain().await;
        if let Some(replica) = &self.replica {
            tokio::join!(replica.leave(), replica.inbox.drain());
            // Last, since a turn's send may find that its failure has been reported already.
            if let Some(resends) = &replica.resends {
                resends.handle().drain().await;
            }
        }
    }

    /// Drops the turns of stored messages. The next start takes them up.
    pub(super) fn abort(&self) {
        if let Some(replica) = &self.replica {
            replica.inbox.abort();
            if let Some(resends) = &replica.resends {
                resends.handle().abort();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{PerRequestRetryLayer, gateway::Loader, transport::BoxHttp};

    #[test]
    fn a_channel_without_a_preset_of_its_own_retries_by_the_default() {
        let config = "
            [channels]
            line = { access_token = 'a', channel_secret = 's' }
            slack = { bot_token = 'xoxb-a', signing_secret = 's' }
            whatsapp = { access_token = 'a', app_secret = 's', verify_token = 'v', phone_number_id = '1' }
            sms = { account_sid = 'AC00000000000000000000000000000000', auth_token = 'a', public_url = 'https://bot.example/sms' }
        ";
        let loader = Loader::new().with_environment(|_| None);
        let channels = loader.parse_toml(config).unwrap().channels;
        let http = BoxHttp::new(axum::Router::<()>::new());
        let default = format!("{:?}", PerRequestRetryLayer::default());
        assert_eq!(channels.len(), 4);
        for entry in channels {
            let (parts, _) = entry.platform.connect(&entry.common, &http).unwrap();
            assert_eq!(format!("{:?}", parts.retry), default, "{}", entry.kind);
        }
    }
}
