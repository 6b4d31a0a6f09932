//! A client that holds every answer against the description.

use std::{cell::RefCell, collections::BTreeSet, time::Duration};

use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use super::description::{Operation, check_answer};
use crate::support::Serving;

pub const TOKEN: &str = "admin-token-do-not-log";

pub fn config() -> String {
    format!("admin = {{ listen = '127.0.0.1:0', token = '{TOKEN}' }}\n")
}

pub struct Api {
    pub address: String,
    /// Each as `METHOD /path STATUS`.
    pub seen: RefCell<BTreeSet<String>>,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: Value,
}

impl Response {
    /// The body, which must have come with `status`.
    #[track_caller]
    pub fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        self.body
    }

    /// The message of the error, which must have this status and code.
    #[track_caller]
    pub fn error(self, status: u16, code: &str) -> String {
        let error = &self.expect(status)["error"];
        assert_eq!(error["code"], code, "{error}");
        error["message"].as_str().unwrap().into()
    }
}

impl Api {
    pub fn of(gateway: &Serving) -> Self {
        let log = gateway.log();
        let (_, rest) = log.split_once("serving the admin API address=").unwrap();
        Self {
            address: rest.lines().next().unwrap().into(),
            seen: RefCell::default(),
        }
    }

    pub async fn get(&self, url: &str) -> Response {
        self.call("GET", url, "").await
    }

    pub async fn post(&self, url: &str) -> Response {
        self.call("POST", url, "").await
    }

    pub async fn delete(&self, url: &str) -> Response {
        self.call("DELETE", url, "").await
    }

    pub async fn send(&self, body: &Value) -> Response {
        self.call("POST", "/admin/send", &body.to_string()).await
    }

    /// With the content type that `curl -d` gives.
    pub async fn call(&self, method: &str, url: &str, body: &str) -> Response {
        let headers = format!(
            "Authorization: Bearer {TOKEN}\r\nContent-Type: application/x-www-form-urlencoded\r\n\
             Content-Length: {}\r\n",
            body.len()
        );
        self.raw(method, url, &headers, body).await
    }

    pub async fn raw(&self, method: &str, url: &str, headers: &str, body: &str) -> Response {
        let response = self.try_raw(method, url, headers, body).await;
        response.expect("the connection ended without an answer")
    }

    /// It writes HTTP itself, so that a test can announce a body and withhold it.
    pub async fn try_raw(
        &self,
        method: &str,
        url: &str,
        headers: &str,
        body: &str,
    ) -> Option<Response> {
        let request = format!(
            "{method} {url} HTTP/1.1\r\nHost: x\r\nConnection: close\r\n{headers}\r\n{body}"
        );
        let mut socket = TcpStream::connect(&self.address).await.unwrap();
        socket.write_all(request.as_bytes()).await.ok()?;
        let mut text = String::new();
        let reading = timeout(Duration::from_secs(90), socket.read_to_string(&mut text));
        reading.await.expect("no answer").ok()?;

        let (head, body) = text.split_once("\r\n\r\n")?;
        let response = Response {
            status: head.split(' ').nth(1).unwrap().parse().unwrap(),
            head: head.to_lowercase(),
            body: serde_json::from_str(body).unwrap_or_else(|_| panic!("not JSON: {text}")),
        };
        for header in ["cache-control: no-store", "content-type: application/json"] {
            assert!(response.head.contains(header), "{head}");
        }
        assert!(!text.contains(TOKEN), "{text}");
        let operation = Operation::find(method, url);
        check_answer(operation, response.status, &response.body);
        let answer = operation.map(|it| format!("{} {}", it.name(), response.status));
        self.seen.borrow_mut().extend(answer);
        Some(response)
    }
}
