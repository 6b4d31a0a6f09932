//! A process that is out of descriptors blames no key.

use std::io;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{
    Error, Prompt, Reply,
    llm::OpenAi,
    message::{BoxLlm, ErrorClass},
    transport::BoxHttp,
};

use super::{all_ready, keys, status};
use crate::support::{class, hi, refusal, typed};

const ENFILE: i32 = 23;
const EMFILE: i32 = 24;

fn failing(error: impl Fn() -> io::Error + Clone + Send + Sync + 'static) -> BoxHttp {
    BoxHttp::new(service_fn(move |_: Request<Full<Bytes>>| {
        std::future::ready(Err::<Response<Full<Bytes>>, _>(error()))
    }))
}

/// The errors of a provider, of a model of the user's own, and of an HTTP client, under failover.
async fn fail_with(
    error: impl Fn() -> io::Error + Clone + Send + Sync + 'static,
    cools: bool,
) -> Vec<Error> {
    let provider = OpenAi::new(failing(error.clone()));
    let provider = provider.with_base_url("http://model.test").unwrap();
    let own = error.clone();
    let own = service_fn(move |_: Prompt| std::future::ready(Err::<Reply, _>(own())));
    let mut errors = Vec::new();
    for llm in [BoxLlm::new(provider), BoxLlm::new(own)] {
        let layer = keys(&["a", "b"]);
        errors.push(refusal(&layer.layer(llm), hi()).await);
        assert_eq!(all_ready(&layer), !cools, "{errors:?}");
        assert_eq!(status(&layer).failures > 0, cools);
    }

    let layer = keys(&["a", "b"]);
    let client = layer.clone().for_bearer().layer(failing(error));
    let request = Request::post("http://model.test/v1/chat/completions");
    let body = Full::from(r#"{"model": "large", "messages": []}"#);
    let result = client.oneshot(request.body(body).unwrap()).await;
    errors.push(result.map(drop).unwrap_err());
    assert_eq!(all_ready(&layer), !cools, "{errors:?}");
    errors
}

#[tokio::test(start_paused = true)]
async fn no_form_of_failover_cools_a_key_and_the_error_is_one_that_passes() {
    for code in [EMFILE, ENFILE] {
        let bare = move || io::Error::from_raw_os_error(code);
        let mut errors = fail_with(bare, false).await;
        errors.extend(fail_with(move || io::Error::other(bare()), false).await);
        for error in errors {
            assert_eq!(class(&error), ErrorClass::Overloaded, "{error:#}");
            assert!(typed(&error).is_local(), "{error:#}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_connection_still_cools() {
    for error in fail_with(|| io::ErrorKind::ConnectionRefused.into(), true).await {
        assert!(!typed(&error).is_local());
    }
}
