//! Adds to a message what Slack's event leaves out: its thread, names, and the details of some files.

use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::timeout;

use super::{
    api::{Api, Bot},
    file,
    names::{self, Directory},
    queries::Queries,
    thread::{Earlier, Thread},
};
use crate::{
    channel::{Recent, inbound::with_quoted},
    message::{Address, Attachment, Error, Inbound},
};

const DAY: Duration = Duration::from_secs(86_400);
const FILES_DEADLINE: Duration = Duration::from_secs(3);
const FILES_AT_ONCE: usize = 4;

pub(super) struct Lookup {
    queries: Queries,
    directory: Directory,
    /// The threads in which the model is known to have answered.
    answered: Recent<Address, ()>,
}

impl Lookup {
    pub(super) fn new(api: Api) -> Self {
        Self {
            queries: Queries::new(api),
            directory: Directory::new(),
            answered: Recent::new(DAY),
        }
    }

    pub(super) async fn complete(&self, message: &mut Inbound) -> Result<(), Error> {
        let bot = self.queries.api.bot().await.map_err(Error::new)?;
        let mut earlier = self.thread(message, bot).await;
        self.name_all(message, &mut earlier, bot).await;
        add_thread(message, earlier);
        self.describe_files(message).await;
        Ok(())
    }

    /// In a direct chat, or without a mention, the bot hears every message. Then it needs the thread
    /// only until its first answer there.
    async fn thread(&self, message: &Inbound, bot: &Bot) -> Vec<Earlier> {
        let address = message.address();
        let is_reply = |start: &&str| message.ids().all(|id| id != *start);
        let Some(start) = address.thread().filter(is_reply) else {
            return Vec::new();
        };
        let is_called_in = message.is_group() && message.mentions_bot();
        if !is_called_in && self.answered.get(address.clone()).is_some() {
            return Vec::new();
        }
        let thread = Thread::before(message, start, &self.queries).await;
        if !is_called_in && thread.first_unseen(bot).is_some() {
            self.answered.set(address.clone(), Some(()));
            return Vec::new();
        }
        let mut earlier = thread.into_quotes(bot);
        // A gap would be named at every turn, though the session most likely has none.
        earlier.retain(|(quote, _)| is_called_in || quote.message_id.is_some());
        earlier
    }

    async fn name_all(&self, message: &mut Inbound, earlier: &mut [Earlier], bot: &Bot) {
        let sender = message.sender().clone();
        let mut ids = Vec::from_iter(sender.name().is_none().then(|| sender.id().to_owned()));
        ids.extend(names::mentioned(message.text()).map(Into::into));
        let quotes = || (message.quotes().iter()).chain(earlier.iter().map(|(quote, _)| quote));
        let unnamed = quotes().filter(|quote| quote.author.is_none() && !quote.is_from_bot);
        ids.extend(unnamed.filter_map(|quote| quote.author_id.clone()));
        ids.extend(quotes().flat_map(|quote| names::mentioned(&quote.text).map(Into::into)));
        let names = self.directory.names(&self.queries, ids).await;

        if let Some(name) = names.get(sender.id()).filter(|_| sender.name().is_none()) {
            *message.sender_mut() = sender.with_name(name);
        }
        names.fill_in(message.text_mut(), &bot.name);
        let earlier = earlier.iter_mut().map(|(quote, _)| quote);
        for quote in message.quotes_mut().iter_mut().chain(earlier) {
            names.fill_in(&mut quote.text, &bot.name);
            if let (None, Some(id)) = (&quote.author, &quote.author_id) {
                quote.author = names.get(id).map(Into::into);
            }
        }
    }

    /// A file that stays undescribed fails its download, and the sender is told.
    async fn describe_files(&self, message: &mut Inbound) {
        let files = message.attachments().iter().enumerate();
        let pending = files.filter_map(|(at, it)| Some((at, file::pending_id(it)?.to_owned())));
        let ask = |(at, id): (usize, String)| async move {
            (at, self.queries.ask("files.info", &[("file", &id)]).await)
        };
        let mut answers = stream::iter(Vec::from_iter(pending))
            .map(ask)
            .buffered(FILES_AT_ONCE)
            .boxed();
        let _ = timeout(FILES_DEADLINE, async {
            while let Some((at, answer)) = answers.next().await {
                let (file, line) = answer.map(|it| file::read(&it["file"])).unwrap_or_default();
                let pending: &mut Attachment = &mut message.attachments_mut()[at];
                let is_own = pending.author().is_none();
                if let Some(file) = file {
                    *pending = pending
                        .author()
                        .into_iter()
                        .fold(file, Attachment::with_author);
                }
                if let Some(line) = line.filter(|_| is_own) {
                    let gap = if message.text().is_empty() { "" } else { "\n" };
                    message.text_mut().extend([gap, &line]);
                }
            }
        })
        .await;
    }
}

fn add_thread(message: &mut Inbound, earlier: Vec<Earlier>) {
    let mut thread = Inbound::new(message.address().clone(), message.sender().clone(), "");
    for (quote, files) in earlier {
        thread = with_quoted(thread, quote, files);
    }
    message.attachments_mut().append(thread.attachments_mut());
    message.quotes_mut().append(thread.quotes_mut());
}
