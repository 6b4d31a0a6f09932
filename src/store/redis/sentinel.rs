//! Finds the primary through Sentinel, and notices when it is replaced.
//!
//! The client's own lookup believes the first sentinel that answers, and happens only when it
//! connects. But a sentinel may be out of date, and a deposed primary takes writes for seconds
//! before it is told. So all the sentinels are asked, for as long as the connection is in use.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::future::join_all;
use redis::{
    AsyncConnectionConfig, Client,
    aio::MultiplexedConnection,
    sentinel::{Sentinel, SentinelNodeConnectionInfo},
};
use tokio::time::sleep;

use crate::{message::Error, util::lock};

/// A sentinel takes a step of a failover about this often, and the promotion is not the first.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const SENTINEL_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Sentinels {
    members: Vec<Member>,
    name: String,
    database: i64,
    primary: SentinelNodeConnectionInfo,
}

/// Follows the sentinels' word on one primary, until its last clone is dropped.
#[derive(Clone)]
pub(super) struct Watch(Arc<AtomicBool>);

impl Watch {
    /// Whether a failover has begun or ended since the primary was found.
    pub(super) fn is_deposed(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

impl Sentinels {
    pub(super) fn new(
        clients: Vec<Client>,
        name: &str,
        database: i64,
        primary: SentinelNodeConnectionInfo,
    ) -> Self {
        let member = |client| Member {
            client,
            connection: Mutex::default(),
        };
        Self {
            members: clients.into_iter().map(member).collect(),
            name: name.into(),
            database,
            primary,
        }
    }

    pub(super) fn database(&self) -> String {
        format!("sentinel/{}/{}", self.name, self.database)
    }

    pub(super) async fn find_primary(self: Arc<Self>) -> Result<(Client, Watch), Error> {
        let name = &self.name;
        let failed = |cause: String| Error::new(format!("cannot find the primary {name}: {cause}"));
        let under_way = || failed("a failover is under way".into());
        let views = self.newest_views().await.map_err(failed)?;
        let (member, view) = settled(&views).ok_or_else(under_way)?;

        let lookup = async {
            let mut sentinel = Sentinel::build(vec![member.client.get_connection_info().clone()])?;
            sentinel.async_master_for(name, Some(&self.primary)).await
        };
        let client =
            (lookup.await).map_err(|error| failed(format!("{}: {error}", view.address)))?;
        if client.get_connection_info().addr().to_string() != view.address {
            return Err(under_way());
        }
        Ok((client, self.clone().watch(view.clone())))
    }

    fn watch(self: Arc<Self>, found: View) -> Watch {
        let watch = Watch(Arc::default());
        let is_deposed = Arc::downgrade(&watch.0);
        tokio::spawn(async move {
            while is_deposed.strong_count() > 0 {
                sleep(POLL_INTERVAL).await;
                // Without a sentinel that knows as much as was known then, the primary stays.
                if let Ok(views) = self.newest_views().await
                    && views.iter().all(|(_, view)| view.epoch >= found.epoch)
                    && settled(&views).is_none_or(|(_, view)| view.address != found.address)
                    && let Some(is_deposed) = is_deposed.upgrade()
                {
                    tracing::warn!(primary = found.address, "Sentinel is replacing the primary");
                    return is_deposed.store(true, Ordering::Relaxed);
                }
            }
        });
        watch
    }

    /// The views of the sentinels that know of the latest failover, or why none answered.
    async fn newest_views(&self) -> Result<Vec<(&Member, View)>, String> {
        let answers = join_all(self.members.iter().map(|it| it.view(&self.name))).await;
        let (mut views, mut errors) = (Vec::new(), Vec::new());
        for (member, answer) in self.members.iter().zip(answers) {
            let address = member.client.get_connection_info().addr();
            match answer {
                Ok(view) => views.push((member, view)),
                Err(error) => errors.push(format!("sentinel {address}: {error}")),
            }
        }
        let newest = views.iter().map(|(_, view)| view.epoch).max();
        let newest = newest.ok_or_else(|| errors.join("; "))?;
        views.retain(|(_, view)| view.epoch == newest);
        Ok(views)
    }
}

/// A view of a primary that no sentinel is replacing. The one that leads a failover names the old
/// primary to the end, while the others name the new one as soon as it is promoted.
fn settled<T>(views: &[(T, View)]) -> Option<&(T, View)> {
    let is_left = |address: &str| {
        (views.iter()).any(|(_, view)| view.is_failing_over && view.address == address)
    };
    views.iter().find(|(_, view)| !is_left(&view.address))
}

/// What one sentinel says of the primary.
#[derive(Clone)]
struct View {
    address: String,
    /// Every failover raises it.
    epoch: u64,
    is_failing_over: bool,
}

impl View {
    fn from_fields(fields: &HashMap<String, String>) -> Option<Self> {
        Some(Self {
            address: format!("{}:{}", fields.get("ip")?, fields.get("port")?),
            epoch: fields.get("config-epoch")?.parse().ok()?,
            is_failing_over: fields.get("flags")?.contains("failover_in_progress"),
        })
    }
}

/// One sentinel.
struct Member {
    client: Client,
    connection: Mutex<Option<MultiplexedConnection>>,
}

impl Member {
    async fn view(&self, name: &str) -> Result<View, Error> {
        let open = lock(&self.connection).clone();
        let mut connection = match open {
            Some(connection) => connection,
            None => {
                let config = AsyncConnectionConfig::new()
                    .set_connection_timeout(Some(SENTINEL_TIMEOUT))
                    .set_response_timeout(Some(SENTINEL_TIMEOUT));
                let client = &self.client;
                let connection = client.get_multiplexed_async_connection_with_config(&config);
                connection.await.map_err(Error::new)?
            }
        };
        let mut command = redis::cmd("SENTINEL");
        command.arg("MASTER").arg(name);
        let fields = command.query_async(&mut connection).await;
        *lock(&self.connection) = fields.is_ok().then_some(connection);
        let view = View::from_fields(&fields.map_err(Error::new)?);
        view.ok_or_else(|| Error::new("its answer has an unexpected form"))
    }
}
