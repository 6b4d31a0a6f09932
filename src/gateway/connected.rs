//! Connects each configured channel to a stack of its own.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::future::OptionFuture;
use tracing::Instrument;

use super::{
    Config, ConfigError,
    assembly::Assembly,
    config::ChannelEntry,
    directory::Listing,
    inbox_name::name_of,
    menus::menus,
    replica::{Replica, store_resends},
    send::{once::SentIds, refused::forget_refused},
    supervisor::Supervisor,
};
use crate::{
    BoxError, Error, Inbound,
    channel::{Channel, Cursor, Intake, ReceiverContext, resend::ResendLayer},
    transport::BoxHttp,
};

/// A platform's outage must not hold up the start.
const CONFLICT_TIMEOUT: Duration = Duration::from_secs(5);
const CREDENTIALS_INTERVAL: Duration = Duration::from_secs(15);

/// Builds every channel of `config`, and its stack. It sends nothing.
///
/// `given` has the channels that the program made in code, by their labels.
pub(super) fn connect_all(
    config: &Config,
    assembly: &Assembly,
    http: &BoxHttp,
    mut given: BTreeMap<String, Box<dyn Channel>>,
) -> Result<Vec<Connected>, ConfigError> {
    let mut built = Vec::new();
    for entry in &config.channels {
        let channel = given
            .remove(&entry.label)
            .map_or_else(|| entry.build(http), Ok);
        built.push((entry, channel.map_err(|error| error.under(&entry.key))?));
    }
    // Without a table, nobody would be allowed to talk to it.
    if let Some(label) = given.keys().next() {
        let problem = "this table is required, since the program has a channel of this name";
        return Err(ConfigError::at(label, problem).under("channels"));
    }
    let id_of = |(entry, channel): &(_, Box<dyn Channel>)| Some((*entry, channel.bot_id()?));
    let bots: Vec<(&ChannelEntry, _)> = built.iter().filter_map(id_of).collect();
    let connect = |(entry, channel): (&ChannelEntry, Box<dyn Channel>)| {
        let own_id = channel.bot_id();
        let siblings = bots.iter().filter(|(other, id)| {
            other.label != entry.label && other.kind == entry.kind && own_id.as_ref() == Some(id)
        });
        let siblings = siblings.map(|(other, _)| other.label.clone()).collect();
        Connected::new(entry, channel, siblings, config, assembly)
            .map_err(|error| error.under(&entry.key))
    };
    built.into_iter().map(connect).collect()
}

/// A channel with its stack.
pub(super) struct Connected {
    pub(super) label: String,
    pub(super) channel: Arc<dyn Channel>,
    pub(super) intake: Intake,
    /// `None` if the platform reports no failures after a send.
    pub(super) resend: Option<ResendLayer>,
    pub(super) listing: Arc<Listing>,
    /// `None` with a store, whose inbox knows the ids.
    pub(super) sent_ids: Option<SentIds>,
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
        if let Some(storage) = storage {
            channel.use_records(Arc::new(storage.clone()));
        }
        let resends = storage.and_then(|it| store_resends(&mut *channel, it, entry, config));
        if let Some(resend) = channel.resend_mut() {
            *resend = forget_refused(resend.clone(), &assembly.directory, &entry.label);
        }
        let (resend, channel) = (
            channel.resend_mut().cloned(),
            Arc::<dyn Channel>::from(channel),
        );
        let listing = assembly.directory.add(entry, channel.clone());
        let rate_limit = channel.rate_limit();
        let mut stack = assembly.stack(config, entry, &*channel, rate_limit.clone())?;
        let replica = Replica::new(
            entry, &channel, siblings, config, assembly, resends, rate_limit,
        );
        if let Some(replica) = &replica {
            stack = stack.with_inbox(replica.inbox.clone());
        }
        let intake = listing.open(stack.build(), |bot| {
            Intake::new(bot)
                .with_max_in_flight(config.server.max_in_flight.get())
                .with_wait(replica.is_some())
        });
        let mut context = ReceiverContext::new(intake.clone());
        context.menus = menus(&assembly.commands, &entry.common.access, &entry.reply.lines);
        if let Some(storage) = storage {
            let name = name_of(&entry.label, channel.bot_id().as_deref());
            context.cursor = Cursor::new(storage.clone(), &name);
        }
        Ok(Self {
            label: entry.label.clone(),
            resend,
            listing,
            sent_ids: replica.is_none().then(|| SentIds::new(config)),
            intake: context.intake.clone(),
            receiver: Supervisor::new(channel.clone(), context, replica.is_none()),
            channel,
            replica,
        })
    }

    /// Whether it has taken a send with the address and the id of this one.
    pub(super) async fn has_taken(&self, send: &Inbound) -> Result<bool, Error> {
        match &self.replica {
            Some(replica) => replica.inbox.knows(send).await,
            None => Ok(self.sent_ids.as_ref().is_some_and(|it| it.knows(send))),
        }
    }

    /// Why the channel must not start, if the platform says so in time.
    pub(super) async fn conflict(&self) -> Option<BoxError> {
        let asking = tokio::time::timeout(CONFLICT_TIMEOUT, self.channel.conflict());
        asking.await.ok()?.ok()?
    }

    /// Proves the credentials, and says who the bot is.
    pub(super) async fn probe(&self) -> Result<String, Error> {
        let bot = self.channel.identify().await.map_err(Error::new)?;
        match self.channel.conflict().await.map_err(Error::new)? {
            Some(conflict) => Err(Error::new(conflict)),
            None => Ok(bot),
        }
    }

    /// Runs the receiver, on one replica at a time, until this is dropped.
    pub(super) async fn receive(&self) {
        let span = tracing::info_span!("channel", name = self.label);
        let replica = self.replica.as_ref().map(|it| it.run(&self.receiver));
        tokio::join!(
            self.receiver.run().instrument(span),
            OptionFuture::from(replica),
            self.retry_credentials()
        );
    }

    /// Notices that refused credentials work again, even if this replica has nothing more to send.
    async fn retry_credentials(&self) {
        loop {
            tokio::time::sleep(CREDENTIALS_INTERVAL).await;
            if self.channel.refused_credentials().is_some() {
                let _ = tokio::time::timeout(CREDENTIALS_INTERVAL, self.channel.identify()).await;
            }
        }
    }

    /// Why the channel is down. A standby runs no receiver, so that is no problem of its own, unless
    /// it handed over because the receiver failed.
    pub(super) fn problem(&self) -> Option<String> {
        let stands_by = self.replica.as_ref().is_some_and(Replica::stands_by);
        let receives = !stands_by || self.receiver.is_backing_off();
        let problem = self.receiver.problem().filter(|_| receives);
        let problem = problem.or_else(|| self.channel.refused_credentials())?;
        Some(format!("{}: {problem}", self.label))
    }

    /// Takes no more messages, and waits for the turns of those that it has.
    pub(super) async fn drain(&self) {
        self.intake.drain().await;
        if let Some(replica) = &self.replica {
            replica.drain().await;
        }
    }

    /// Leaves the stored messages whose turns have not begun to the next start.
    pub(super) fn stop_starting_turns(&self) {
        if let Some(replica) = &self.replica {
            replica.inbox.stop_starting_turns();
        }
    }

    /// Drops the turns of stored messages. The next start takes them up.
    pub(super) fn abort(&self) {
        if let Some(replica) = &self.replica {
            replica.abort();
        }
    }
}
