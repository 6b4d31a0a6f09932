//! Who may call, and what can be reached.

use futures::stream;

use super::support::*;

#[test]
fn a_key_has_sixteen_printable_characters() {
    assert!(Key::new("app", "0123456789abcdef\n").is_ok());
    for secret in [
        "",
        "0123456789abcde",
        "0123456789 abcdef",
        "éééééééééééééééé",
    ] {
        assert_eq!(Key::new("app", secret).unwrap_err().setting(), "key");
    }
    assert!(!format!("{:?}", builder(&layer())).contains(KEY));
}

#[test]
fn a_proxy_that_cannot_work_is_not_built() {
    let key = |id, secret| Key::new(id, secret).unwrap();
    let unowned = FailoverLayer::new([Profile::api_key("a", KEY_A)]);
    for (builder, setting) in [
        (
            Proxy::builder(layer()).with_provider("main", main_provider()),
            "keys",
        ),
        (
            Proxy::builder(layer()).with_key(key("app", KEY)),
            "providers",
        ),
        (builder(&layer()).with_key(key("app", KEY_A)), "keys"),
        (builder(&layer()).with_key(key("other", KEY)), "keys"),
        (builder(&unowned), "profiles"),
    ] {
        let error = builder.build(axum::Router::<()>::new()).unwrap_err();
        assert_eq!(error.setting(), setting);
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_comes_in_either_header() {
    let (seen, other) = (Seen::default(), "other-0123456789abcdef");
    let builder = builder(&layer()).with_key(Key::new("other", other).unwrap());
    let proxy = Upstream::new([ok(ANSWER)]).behind(builder.with_observer(seen.clone()));
    let post = || Request::post(CHAT);
    for request in [
        post().header("authorization", format!("bearer {KEY}")),
        post().header("x-api-key", other),
        post()
            .header("authorization", "Bearer stale")
            .header("x-api-key", KEY),
    ] {
        assert_eq!(send(&proxy, request, WHOLE).await.body(), ANSWER);
    }
    assert_eq!(seen.events.all(), ["app 200", "other 200", "app 200"]);
}

#[tokio::test(start_paused = true)]
async fn a_wrong_key_gets_401_before_its_body_is_read() {
    let (proxy, upstream) = proxy(&layer(), [ok(ANSWER)]);
    let start = Instant::now();
    for path in [CHAT, RESPONSES, MESSAGES, "/v1/models", "/nowhere"] {
        let post = || Request::post(path);
        for request in [
            post(),
            post().header("x-api-key", ""),
            post().header("x-api-key", &KEY[..KEY.len() - 1]),
            post().header("x-api-key", format!("{KEY}0")),
            post().header("x-api-key", KEY_A),
            post().header("authorization", format!("Basic {KEY}")),
            Request::post(format!("{path}?key={KEY}")),
        ] {
            let endless = Body::from_stream(stream::pending::<std::io::Result<Bytes>>());
            let response = send(&proxy, request, endless).await;
            assert_eq!(
                error_at(path, &response),
                (401, "authentication_error".into())
            );
        }
    }
    assert_eq!((upstream.calls().len(), start.elapsed()), (0, secs(0)));
}

#[tokio::test(start_paused = true)]
async fn only_the_four_routes_are_served() {
    let (proxy, upstream) = proxy(&layer(), [ok(ANSWER)]);
    for path in [
        "/",
        "/v1/files",
        "/v1/responses/resp_1",
        "/v1/models/large",
        "/v1/chat/completions/../../files",
        "/v1/files/../chat/completions",
        "/v1/%2e%2e/v1/chat/completions",
        "//v1/chat/completions",
    ] {
        assert_eq!(
            error_at(CHAT, &post(&proxy, path, WHOLE).await).0,
            404,
            "{path}"
        );
    }
    let response = post(&proxy, "/v1/messages/batches", WHOLE).await;
    assert_eq!(
        error_at(MESSAGES, &response),
        (404, "not_found_error".into())
    );
    for (path, method, allowed) in [
        (CHAT, "GET", "POST"),
        (MESSAGES, "DELETE", "POST"),
        ("/v1/models", "POST", "GET"),
    ] {
        let response = send(&proxy, request(path).method(method), "").await;
        assert_eq!(error_at(path, &response).0, 405);
        assert_eq!(response.headers()["allow"], allowed);
    }
    assert!(upstream.calls().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_request_goes_to_its_provider_whatever_host_it_names() {
    let (proxy, upstream) = proxy(&layer(), [ok(ANSWER)]);
    let request = request("http://spare.test/v1/chat/completions").header("host", "other.test");
    send(&proxy, request, WHOLE).await;
    let call = &upstream.calls()[0];
    assert_eq!(call.uri(), "http://main.test/v1/chat/completions");
    assert!(!call.headers().contains_key("host"));
}

#[tokio::test(start_paused = true)]
async fn a_redirect_is_neither_followed_nor_passed_on() {
    let moved = status(307, "").header("location", "http://other.test/");
    let (proxy, upstream) = proxy(&layer(), [moved]);
    let response = post(&proxy, CHAT, WHOLE).await;
    assert_eq!(error_at(CHAT, &response).0, 503);
    assert!(!response.headers().contains_key("location"));
    assert_eq!(upstream.asked(), ["main large"; 2]);
}

#[tokio::test(start_paused = true)]
async fn it_is_mounted_in_a_router() {
    let (proxy, upstream) = proxy(&layer(), [ok(ANSWER)]);
    let app = axum::Router::new()
        .nest_service("/llm", proxy.clone())
        .fallback_service(proxy);
    for path in ["/llm/v1/responses?x=1", "/v1/responses?x=1"] {
        let request = request(path).body(Body::from(WHOLE)).unwrap();
        assert_eq!(
            crate::support::call(&app, request).await,
            (200, ANSWER.into())
        );
        let call = upstream.calls().pop().unwrap();
        assert_eq!(call.uri(), "http://main.test/v1/responses?x=1");
    }
}
