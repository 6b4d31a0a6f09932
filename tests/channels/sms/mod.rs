mod content;
mod sink;
mod webhook;

use serde_json::json;
use tower_reply::channel::sms::Sms;

use crate::support::{FakeHttp, Recorded, Reply};

const ACCOUNT: &str = "AC00000000000000000000000000000001";
const TOKEN: &str = "the-auth-t0ken";
const PUBLIC_URL: &str = "https://bot.example/sms?a=1";

fn account(http: &FakeHttp, token: &str) -> Sms {
    let sms = Sms::new(http.clone(), ACCOUNT, token).unwrap();
    sms.with_base_url("http://127.0.0.1:1").unwrap()
}

fn sms(http: &FakeHttp) -> Sms {
    account(http, TOKEN).with_public_url(PUBLIC_URL).unwrap()
}

fn success(_: &Recorded) -> Reply {
    Reply::json(
        201,
        json!({ "sid": "SM900", "status": "queued", "error_code": null }),
    )
}
