use std::{sync::Arc, time::Duration};

use futures::future::OptionFuture;
use tracing::Instrument;

use super::{Given, menus::menus};
use crate::{
    BoxError, Error,
    channel::{Channel, Intake, ReceiverContext, Webhook},
    gateway::{
        Config, ConfigError, assembly::Assembly, config::ChannelEntry, replica::Replica,
        resends::Resends, supervisor::Supervisor,
    },
    transport::BoxHttp,
};

/// A platform's outage must not hold up the start.
const CONFLICT_TIMEOUT: Duration = Duration::from_secs(5);

/// Builds every channel of `config`, and its stack. It sends nothing.
pub(in crate::gateway) fn connect_all(
    config: &Config,
    assembly: &Assembly,
    http: &BoxHttp,
    mut given: Given,
) -> Result<Vec<Connected>, ConfigError> {
    let mut built = Vec::new();
    for entry in &config.channels {
        let channel = given.take_or_build(entry, http);
        built.push((entry, channel.map_err(|error| error.under(&entry.key))?));
    }
    given.finish()?;
    let bots: Vec<_> = built
        .iter()
        .filter_map(|(entry, channel)| Some((entry.label(), entry.kind, channel.bot_id()?)))
        .collect();
    let connect = |(entry, channel): (&ChannelEntry, Box<dyn Channel>)| {
        let (own_label, own_id) = (entry.label(), channel.bot_id());
        let siblings = bots.iter().filter(|(label, kind, id)| {
            *label != own_label && *kind == entry.kind && own_id.as_ref() == Some(id)
        });
        let siblings = siblings.map(|(label, ..)| label.clone()).collect();
        Connected::new(entry, channel, siblings, config, assembly)
            .map_err(|error| error.under(&entry.key))
    };
    built.into_iter().map(connect).collect()
}

/// A channel with its stack.
pub(in crate::gateway) struct Connected {
    pub(in crate::gateway) label: String,
    channel: Arc<dyn Channel>,
    intake: Intake,
    receiver: Supervisor,
    /// `None` while the state is in memory.
    replica: Option<Replica>,
}

impl Connected {
    fn new(
        entry: &ChannelEntry,
        mut channel: Box<dyn Channel>,
        siblings: Vec<String>,
        config: &Config,
        assembly: &Assembly,
    ) -> Result<Self, ConfigError> {
        let storage = assembly.storage.as_ref();
        let resends = storage.and_then(|it| Resends::attach(&mut *channel, it, entry, config));
        let (label, channel) = (entry.label(), Arc::<dyn Channel>::from(channel));
        let rate_limit = channel.rate_limit();
        let (common, reply) = (&entry.common, &entry.reply);
        let mut stack =
            assembly.stack(&label, config, common, reply, &*channel, rate_limit.clone())?;
        let replica = Replica::new(
            entry, &channel, siblings, config, assembly, resends, rate_limit,
        );
        if let Some(replica) = &replica {
            stack = stack.with_inbox(replica.inbox.clone());
        }
        let intake =
            Intake::new(stack.build()).with_max_in_flight(config.server.max_in_flight.get());
        let mut context = ReceiverContext::new(intake);
        context.menus = menus(&assembly.commands, &entry.common.access);
        Ok(Self {
            label,
            intake: context.intake.clone(),
            receiver: Supervisor::new(channel.clone(), context, replica.is_none()),
            channel,
            replica,
        })
    }

    pub(in crate::gateway) fn webhook(&self) -> Option<Webhook> {
        self.channel.webhook(self.intake.clone())
    }

    pub(in crate::gateway) fn failed_receipts(&self) -> Option<u64> {
        self.channel.failed_receipts()
    }

    /// Why the channel must not start, if the platform says so in time.
    pub(in crate::gateway) async fn conflict(&self) -> Option<BoxError> {
        let asking = tokio::time::timeout(CONFLICT_TIMEOUT, self.channel.conflict());
        asking.await.ok()?.ok()?
    }

    /// Proves the credentials, and says who the bot is.
    pub(in crate::gateway) async fn probe(&self) -> Result<String, Error> {
        let bot = self.channel.identify().await.map_err(Error::new)?;
        match self.channel.conflict().await.map_err(Error::new)? {
            Some(conflict) => Err(Error::new(conflict)),
            None => Ok(bot),
        }
    }

    /// Runs the receiver, on one replica at a time, until this is dropped.
    pub(in crate::gateway) async fn receive(&self) {
        let span = tracing::info_span!("channel", name = self.label);
        let replica = self.replica.as_ref().map(|it| it.run(&self.receiver));
        tokio::join!(
            self.receiver.run().instrument(span),
            OptionFuture::from(replica)
        );
    }

    /// Why the channel is down. A standby runs no receiver, and so has no problem, unless it handed
    /// over because its own receiver failed.
    pub(in crate::gateway) fn problem(&self) -> Option<String> {
        let stands_by = self.replica.as_ref().is_some_and(Replica::stands_by);
        if stands_by && !self.receiver.is_backing_off() {
            return None;
        }
        Some(format!("{}: {}", self.label, self.receiver.problem()?))
    }

    /// Takes no more messages, and waits for the turns of those that it has.
    pub(in crate::gateway) async fn drain(&self) {
        self.intake.drain().await;
        if let Some(replica) = &self.replica {
            replica.drain().await;
        }
    }

    /// Drops the turns of stored messages. The next start takes them up.
    pub(in crate::gateway) fn abort(&self) {
        if let Some(replica) = &self.replica {
            replica.abort();
        }
    }
}
