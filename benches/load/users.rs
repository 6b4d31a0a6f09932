//! People who each send a message, wait for its answer, and send the next.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use axum::body::Body;
use http::{Request, StatusCode};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::peers::{Peers, Replies, WEBHOOK_SECRET};

const TURNS_IN_A_CONVERSATION: u32 = 5;
const PATIENCE: Duration = Duration::from_secs(60);

pub type Http = Client<HttpConnector, Body>;

pub fn http() -> Http {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    Client::builder(TokioExecutor::new()).build(connector)
}

#[derive(Clone)]
pub struct Users {
    http: Http,
    servers: Arc<[String]>,
    replies: Replies,
    next_id: Arc<AtomicU64>,
}

impl Users {
    pub fn new<'a>(peers: &Peers, servers: impl Iterator<Item = &'a str>) -> Self {
        Self {
            http: http(),
            servers: servers.map(str::to_owned).collect(),
            replies: peers.replies.clone(),
            next_id: Arc::new(AtomicU64::new(1)),
        }
    }

    pub async fn wait_until_ready(&self) {
        for server in &*self.servers {
            let get = || self.http.get(format!("{server}/readyz").parse().unwrap());
            let ready = async {
                while get().await.unwrap().status() != StatusCode::OK {
                    sleep(Duration::from_millis(20)).await;
                }
            };
            timeout(PATIENCE, ready).await.expect("never ready");
        }
    }

    /// Each of `people` holds `conversations`, each in a new chat. Gives the number of turns.
    pub async fn talk(&self, people: u64, conversations: u64) -> u32 {
        let person = |users: Self| async move {
            for _ in 0..conversations {
                let chat = users.new_id();
                for _ in 0..TURNS_IN_A_CONVERSATION {
                    users.ask(chat).await;
                }
            }
        };
        let people_talking: JoinSet<_> = (0..people).map(|_| person(self.clone())).collect();
        let talked = timeout(PATIENCE, people_talking.join_all()).await;
        talked.expect("an answer never came");
        u32::try_from(people * conversations).unwrap() * TURNS_IN_A_CONVERSATION
    }

    async fn ask(&self, chat: u64) {
        let id = self.new_id();
        let update = format!(
            r#"{{"update_id":{id},"message":{{"message_id":{id},"date":1770103800,
            "chat":{{"id":{chat},"type":"private"}},
            "from":{{"id":{chat},"is_bot":false,"first_name":"Ann"}},
            "text":"How much is the room for two nights, and is breakfast included?"}}}}"#
        );
        // As a load balancer would, with no regard to the chat.
        let server = &self.servers[fastrand::usize(..self.servers.len())];
        let request = Request::post(format!("{server}/webhooks/telegram"))
            .header("content-type", "application/json")
            .header("x-telegram-bot-api-secret-token", WEBHOOK_SECRET)
            .body(update.into());
        let answered = self.replies.expect(chat);
        let response = self.http.request(request.unwrap()).await.unwrap();
        assert_eq!(response.status(), StatusCode::OK);
        answered.await;
    }

    fn new_id(&self) -> u64 {
        self.next_id.fetch_add(1, Ordering::Relaxed)
    }
}
