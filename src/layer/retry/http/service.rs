use std::task::{Context, Poll};

use http::{Request, Response};
use tokio::time::{Instant, sleep};
use tower::Service;

use super::rules::{Rules, Settings, for_any_preset};
use crate::{
    message::Error,
    util::{Quotable, after, inner_accessors, ready, take_ready},
    web::{
        ResponseFuture,
        client::{
            HttpClient, ReplayBody,
            failure::HttpFailure,
            inspect::{Inspection, NoOutputInTime, inspect, refuse_compression},
            request_body::content_of,
        },
    },
};

/// The service of [`HttpRetryLayer`](super::HttpRetryLayer) and [`LlmRetryLayer`](super::LlmRetryLayer).
#[derive(Clone, Debug)]
pub struct HttpRetry<S> {
    pub(super) inner: S,
    pub(super) settings: Settings,
}

impl<S> HttpRetry<S> {
    inner_accessors!();
}

impl<S, B> Service<Request<B>> for HttpRetry<S>
where
    S: HttpClient<B>,
    B: Clone + Send + 'static,
{
    type Response = Response<ReplayBody<S::Body>>;
    type Error = Error;
    type Future = ResponseFuture<Result<Self::Response, Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (mut head, body) = request.into_parts();
        if self.settings.is_for_llm {
            refuse_compression(&mut head.headers);
        }
        let mut rules = Rules::new(&self.settings, &head);
        let secrets = rules
            .secrets
            .clone()
            .with_words(Quotable::Body(content_of(&body)));
        let (mut client, retry) = (take_ready(&mut self.inner), self.settings.policy.clone());
        ResponseFuture::new(async move {
            let mut attempt = 1;
            loop {
                let call = client.call(Request::from_parts(head.clone(), body.clone()));
                let (last, failure) = match call.await.map_err(Error::new) {
                    Err(error) => (Err(error.clone()), HttpFailure::of_client(error)),
                    Ok(response) => {
                        let output_by = rules
                            .first_output_wait
                            .map(|wait| after(Instant::now(), wait));
                        match inspect(response, output_by, || secrets.clone()).await {
                            (response, Inspection::Failed(failure)) => (Ok(response), failure),
                            (response, Inspection::Fine) => return Ok(response),
                            (mut response, Inspection::Silent) => {
                                response.extensions_mut().insert(NoOutputInTime);
                                return Ok(response);
                            }
                        }
                    }
                };
                rules.note(&failure);
                let Some(delay) = retry.next_delay(attempt, &for_any_preset(failure), &rules)
                else {
                    return last;
                };
                // Frees the connection before the wait.
                drop(last);
                sleep(delay).await;
                ready(&mut client).await?;
                attempt += 1;
            }
        })
    }
}
