//! The service contract, for the forms that take HTTP requests or a type of the user's own.

use http::{Request, Response};
use tower_reply::{
    Address, Error, FailoverLayer, PerRequestRetryLayer, failover::Profile, message::Target,
};

use crate::support::check;

fn failover() -> FailoverLayer {
    FailoverLayer::new(["bad", "good"].map(|id| Profile::api_key(id, format!("key-{id}"))))
}

fn chat(_: Address, name: &str) -> Request<String> {
    let request = Request::post("/v1/chat/completions").header("x-name", name);
    request.body(r#"{"model":"m"}"#.into()).unwrap()
}

fn answer<B>(request: Request<B>, seen: &mut String) -> Result<Response<String>, Error> {
    let key = request.headers().get("authorization");
    let status = if key.is_some_and(|key| key == "Bearer key-bad") {
        401
    } else {
        seen.push_str(request.headers()["x-name"].to_str().unwrap());
        200
    };
    Response::builder()
        .status(status)
        .body("{}".into())
        .map_err(Error::new)
}

#[test]
fn the_http_forms_keep_the_contract() {
    check(|| failover().for_bearer(), chat, answer::<String>);
    check(|| failover().for_llm(), chat, answer);
    check(
        || PerRequestRetryLayer::default().for_http(),
        chat,
        answer::<String>,
    );
    check(|| PerRequestRetryLayer::llm().for_llm(), chat, answer);
}

#[test]
fn failover_on_any_type_keeps_the_contract() {
    check(
        || failover().for_custom(|name: &String, target| (name.clone(), target)),
        |_, name| name.to_owned(),
        |(name, target): (String, Target), seen| match target.profile() {
            "bad" => Err(Error::new("HTTP 401")),
            _ => {
                seen.push_str(&name);
                Ok(())
            }
        },
    );
}
