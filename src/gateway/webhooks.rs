//! Routes the channels' webhooks, and warns of a request that misses them.

use std::{future::ready, sync::Arc};

use axum::Router;
use http::{Method, StatusCode, Uri};

use super::{Gateway, routes};
use crate::{
    channel::Webhook,
    util::{LogThrottle, body::BodyBudget},
};

/// Each with its channel's label.
pub(super) struct Webhooks(Vec<(String, Webhook)>);

impl Webhooks {
    pub(super) fn of(gateway: &Gateway) -> Self {
        let channels = gateway.channels.iter().zip(&gateway.config.channels);
        let webhooks = channels.filter_map(|(connected, entry)| {
            let webhook = connected.channel.webhook(connected.intake.clone())?;
            let webhook = webhook.with_secret_name(entry.webhook_settings());
            Some((connected.label.clone(), webhook))
        });
        Self(webhooks.collect())
    }

    pub(super) fn channels(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(label, _)| label.as_str())
    }

    pub(super) fn router(self, bodies: &BodyBudget) -> Router<Arc<Gateway>> {
        let advice = match &Vec::from_iter(self.channels().map(routes::webhook))[..] {
            [] => "no channel receives by webhook".to_owned(),
            paths => format!(
                "a platform's webhook URL must lead to {}",
                paths.join(" or ")
            ),
        };
        let misses = Arc::new((LogThrottle::default(), advice));
        let mut router = Router::new().fallback(move |method: Method, uri: Uri| {
            let (throttle, advice) = &*misses;
            // Meta verifies a webhook with a GET.
            let may_be_platforms = method == Method::POST || uri.path().starts_with("/webhook");
            if may_be_platforms && let Some(requests) = throttle.count() {
                // The request's own path may hold a secret.
                tracing::warn!(
                    requests,
                    "a request came to a path that is not served; {advice}"
                );
            }
            ready(StatusCode::NOT_FOUND)
        });
        for (label, webhook) in self.0 {
            let (path, webhook) = (
                routes::webhook(&label),
                webhook.with_body_budget(bodies.clone()),
            );
            router = router
                .route_service(&format!("{path}/"), webhook.clone())
                .route_service(&path, webhook);
        }
        router
    }
}
