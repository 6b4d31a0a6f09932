use tower_reply::channel::Channel;

use super::*;

/// Meta, where the token is of the app 55 and the number is in the account 77.
fn meta(subscribed: Reply) -> WhatsApp {
    let entities =
        json!([{ "entity_type": "WABA", "id": "77" }, { "entity_type": "APP", "id": "55" }]);
    whatsapp(&FakeHttp::new(move |request| {
        match request.uri.path_and_query().unwrap().as_str() {
            "/v23.0/2002?fields=health_status" => {
                Reply::json(200, json!({ "health_status": { "entities": entities } }))
            }
            "/v23.0/77/subscribed_apps" => subscribed.clone(),
            other => panic!("{other}"),
        }
    }))
}

#[tokio::test(start_paused = true)]
async fn an_app_that_is_not_subscribed_is_named_with_the_cure() {
    for (apps, problems) in [(&[][..], 1), (&["11"], 1), (&["11", "55"], 0)] {
        let apps = apps
            .iter()
            .map(|id| json!({ "whatsapp_business_api_data": { "id": id } }));
        let whatsapp = meta(Reply::json(200, json!({ "data": Value::from_iter(apps) })));
        let found = whatsapp.setup_problems().await.unwrap();
        assert_eq!(found.len(), problems);
        assert!(
            found
                .iter()
                .all(|it| it.contains("/v23.0/77/subscribed_apps"))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_token_that_may_not_look_is_no_problem_and_an_outage_is_an_error() {
    let whatsapp = meta(Reply::json(
        403,
        json!({ "error": { "code": 200, "type": "OAuthException" } }),
    ));
    assert!(whatsapp.setup_problems().await.unwrap().is_empty());
    assert_eq!(whatsapp.refused_credentials(), None);
    meta(Reply::bytes(502, ""))
        .setup_problems()
        .await
        .unwrap_err();
}
