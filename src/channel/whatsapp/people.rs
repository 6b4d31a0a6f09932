//! Keeps one id for a person, who may arrive under a phone number, a user id or both.
//!
//! The id that the bot met them by stays theirs, since their session is found by it. What is learned
//! goes to the store only once the bot answers them, so it holds nothing of a refused sender.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::{
    channel::{Recent, records::Records},
    message::{Error, Sender},
    state::{MemoryRecords, RecordStore},
};

const NAMESPACE: &str = "whatsapp-people";
const DAY: Duration = Duration::from_secs(86_400);
const LIFETIME: Duration = Duration::from_secs(400 * 86_400);

/// Clones share what is known.
#[derive(Clone)]
pub(super) struct People {
    /// The business's number, since each business knows a person by another user id.
    bot: String,
    memory: Records,
    store: Option<Records>,
    /// When each user id's record in the store was last renewed.
    renewed: Recent<String, Instant>,
}

/// Recorded under each of its ids.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Person {
    user_id: String,
    number: Option<String>,
    goes_by_number: bool,
}

impl People {
    pub(super) fn new(bot: &str) -> Self {
        Self {
            bot: bot.to_owned(),
            memory: Records::new(MemoryRecords::new(40_000, 16 << 20), NAMESPACE, LIFETIME),
            store: None,
            renewed: Recent::new(DAY),
        }
    }

    pub(super) fn use_store(&mut self, store: impl RecordStore) {
        self.store = Some(Records::new(store, NAMESPACE, LIFETIME));
    }

    /// The person with these ids, which are remembered as a pair. `None` if there is neither.
    pub(super) async fn meet(
        &self,
        number: Option<&str>,
        user_id: Option<&str>,
    ) -> Result<Option<Sender>, Error> {
        let Some(user_id) = user_id else {
            return match number {
                Some(number) => self.find(number).await.map(Some),
                None => Ok(None),
            };
        };
        let stored = self.stored(user_id).await?;
        let known = match &stored {
            Some(person) => Some(person.clone()),
            None => self.memory.get(&[&self.bot, user_id]).await?,
        };
        let known_number = known.as_ref().and_then(|it| it.number.as_deref());
        let person = Person {
            user_id: user_id.to_owned(),
            number: number.or(known_number).map(str::to_owned),
            goes_by_number: (known.as_ref()).map_or(number.is_some(), |it| it.goes_by_number),
        };
        if let Some(store) = &self.store
            && stored.as_ref() != Some(&person)
        {
            self.unpair(store, &person).await?;
            if stored.is_some() {
                self.write(store, &person).await?;
            } else {
                self.renewed.set(person.user_id.clone(), None);
            }
        }
        self.unpair(&self.memory, &person).await?;
        self.write(&self.memory, &person).await?;
        Ok(Some(person.into()))
    }

    /// The person with this id of either kind.
    pub(super) async fn find(&self, id: &str) -> Result<Sender, Error> {
        if let Some(person) = self.stored(id).await? {
            return Ok(person.into());
        }
        let Some(person) = self.memory.get::<Person>(&[&self.bot, id]).await? else {
            return Ok(id.into());
        };
        // Another replica may have seen the number pass to someone else.
        Ok(match self.stored(&person.user_id).await? {
            Some(latest) if !latest.ids().contains(&id) => id.into(),
            Some(_) => person.into(),
            None => {
                // Another process may have erased the pair, and needs it to find the new chat.
                self.renewed.set(person.user_id.clone(), None);
                person.into()
            }
        })
    }

    /// The same, by memory alone.
    pub(super) async fn recall(&self, id: &str) -> Result<Sender, Error> {
        let person = self.memory.get::<Person>(&[&self.bot, id]).await?;
        Ok(person.map_or_else(|| id.into(), Into::into))
    }

    /// Stores the ids of someone whom the bot answers.
    pub(super) async fn keep(&self, sender: &Sender) -> Result<(), Error> {
        let (Some(store), Some(person)) = (&self.store, Person::of(sender)) else {
            return Ok(());
        };
        let renewed = self.renewed.get(person.user_id.clone());
        if renewed.is_some_and(|at| at.elapsed() < DAY) {
            return Ok(());
        }
        // A message may have waited, while a later one told more.
        let key = [&*self.bot, &*person.user_id];
        let latest = match store.get(&key).await? {
            Some(stored) => Some(stored),
            None => self.memory.get(&key).await?,
        };
        let latest = latest.as_ref().unwrap_or(&person);
        self.write(store, latest).await?;
        self.renewed.set(person.user_id, Some(Instant::now()));
        Ok(())
    }

    /// Forgets the pair under this id. Their other id still finds it, until that is erased too.
    pub(super) async fn erase(&self, id: &str) -> Result<(), Error> {
        for records in self.store.iter().chain([&self.memory]) {
            records.set(&[&self.bot, id], None::<&Person>).await?;
        }
        self.renewed.set(id.to_owned(), None);
        Ok(())
    }

    async fn stored(&self, id: &str) -> Result<Option<Person>, Error> {
        match &self.store {
            Some(store) => store.get(&[&self.bot, id]).await,
            None => Ok(None),
        }
    }

    async fn write(&self, records: &Records, person: &Person) -> Result<(), Error> {
        for id in person.ids() {
            records.set(&[&self.bot, id], Some(person)).await?;
        }
        Ok(())
    }

    /// Removes the pairs that contradict `person`. A number can pass to someone else, who must not
    /// get the rights of its former holder's user id.
    async fn unpair(&self, records: &Records, person: &Person) -> Result<(), Error> {
        for id in person.ids() {
            let Some(other) = records.get::<Person>(&[&self.bot, id]).await? else {
                continue;
            };
            let is_same = other.user_id == person.user_id && other.number == person.number;
            let Some(number) = other.number.filter(|_| !is_same) else {
                continue;
            };
            if other.user_id != person.user_id {
                // With no record, a waiting message or a replica's memory would restore the pair.
                let former_holder = Person {
                    user_id: other.user_id,
                    number: None,
                    goes_by_number: false,
                };
                self.write(records, &former_holder).await?;
            }
            records.set(&[&self.bot, &number], None::<&Person>).await?;
        }
        Ok(())
    }
}

impl Person {
    /// `None` for someone who has only a number, of whom there is nothing to remember.
    fn of(sender: &Sender) -> Option<Self> {
        let goes_by_number = !is_user_id(sender.id());
        let (number, user_id) = match goes_by_number {
            true => (Some(sender.id()), sender.other_id()?),
            false => (sender.other_id(), sender.id()),
        };
        Some(Self {
            user_id: user_id.to_owned(),
            number: number.map(str::to_owned),
            goes_by_number,
        })
    }

    fn ids(&self) -> Vec<&str> {
        let number = self.number.as_deref();
        number.into_iter().chain([&*self.user_id]).collect()
    }
}

impl From<Person> for Sender {
    fn from(person: Person) -> Self {
        match person.number {
            Some(number) if person.goes_by_number => {
                Self::new(number).with_other_id(person.user_id)
            }
            Some(number) => Self::new(person.user_id).with_other_id(number),
            None => Self::new(person.user_id),
        }
    }
}

/// A user id starts with a country and a dot.
pub(super) fn is_user_id(id: &str) -> bool {
    matches!(id.as_bytes(), [b'A'..=b'Z', b'A'..=b'Z', b'.', ..])
}

/// A phone number has up to 15 digits.
pub(super) fn is_phone_number(id: &str) -> bool {
    id.bytes().all(|byte| b"0123456789+-() ".contains(&byte))
        && id.bytes().filter(u8::is_ascii_digit).count() <= 15
}

/// An address may come from storage, so its form has to tell.
pub(super) fn is_group(chat: &str) -> bool {
    !is_phone_number(chat) && !is_user_id(chat)
}
