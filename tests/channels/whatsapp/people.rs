//! One person under a number, a user id or both.

use tower_reply::{AccessLayer, message::Trust, store::MemoryRecords};

use super::*;
use crate::support::chat::stored;

const NUMBER: &str = "15550777";
const USER_ID: &str = "US.1349";

fn from(number: &str, user_id: &str) -> Value {
    let id = format!("wamid.{}", fastrand::u64(..));
    with(
        with(text_message(&id, "hi"), "from", number.into()),
        "from_user_id",
        user_id.into(),
    )
}

fn start(store: &MemoryRecords, access: AccessLayer) -> Chat {
    Chat::with_access(
        &whatsapp(&FakeHttp::new(success)).with_records(store.clone()),
        access,
    )
}

fn owned_by(owner: &str) -> AccessLayer {
    AccessLayer::new().with_allowed(["*"]).with_owners([owner])
}

fn chat_of(prompt: &Prompt) -> &str {
    prompt.address().unwrap().chat()
}

#[tokio::test(start_paused = true)]
async fn two_people_without_a_number_have_two_sessions() {
    let chat = start(&MemoryRecords::default(), owned_by(NUMBER));
    for user_id in [USER_ID, "US.2"] {
        let prompt = ask(&chat, from("", user_id)).await;
        assert_eq!((chat_of(&prompt), prompt.messages().len()), (user_id, 1));
    }
    assert!(post(&chat, from("", "")).await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_person_keeps_one_session_and_their_rights_under_either_id_through_a_restart() {
    for (first, kept) in [((NUMBER, ""), NUMBER), (("", USER_ID), USER_ID)] {
        for owner in [NUMBER, USER_ID] {
            let store = MemoryRecords::default();
            let chat = start(&store, owned_by(owner));
            let _ = ask(&chat, from(first.0, first.1)).await;
            let later = [(NUMBER, USER_ID), ("", USER_ID), (NUMBER, "")];
            for (turns, (number, user_id)) in (1..).zip(later) {
                let prompt = ask(&chat, from(number, user_id)).await;
                assert_eq!(
                    (prompt.messages().len(), prompt.trust()),
                    (2 * turns + 1, Trust::Owner)
                );
            }
            for (number, user_id) in later.into_iter().rev() {
                let prompt = ask(&start(&store, owned_by(owner)), from(number, user_id)).await;
                assert_eq!((chat_of(&prompt), prompt.trust()), (kept, Trust::Owner));
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_sender_is_not_stored_and_one_who_only_gave_a_command_is() {
    let store = MemoryRecords::default();
    let start = || start(&store, AccessLayer::new().with_owners([NUMBER]));
    assert!(post(&start(), from("15550666", "US.666")).await.is_none());
    assert_eq!(stored(&store, "whatsapp-people").await, "");

    let command = with(from(NUMBER, USER_ID), "text", json!({ "body": "/whoami" }));
    assert!(post(&start(), command).await.is_none());
    assert_eq!(ask(&start(), from("", USER_ID)).await.trust(), Trust::Owner);
}

#[tokio::test(start_paused = true)]
async fn a_number_that_passes_to_someone_else_takes_no_rights_along() {
    let store = MemoryRecords::default();
    let chat = start(&store, owned_by(USER_ID));
    let _ = ask(&chat, from(NUMBER, USER_ID)).await;
    for chat in [&chat, &start(&store, owned_by(USER_ID))] {
        for user_id in ["US.2", ""] {
            assert_eq!(ask(chat, from(NUMBER, user_id)).await.trust(), Trust::Guest);
        }
        assert_eq!(chat_of(&ask(chat, from("", USER_ID)).await), USER_ID);
    }
}

#[tokio::test(start_paused = true)]
async fn a_replica_does_not_restore_a_pair_that_another_has_dropped() {
    let store = MemoryRecords::default();
    let stale = start(&store, owned_by(USER_ID));
    let _ = ask(&stale, from(NUMBER, USER_ID)).await;
    // The new holder is refused there, so no new pair takes the place of the old.
    let strict = start(&store, AccessLayer::new().with_owners([USER_ID]));
    assert!(post(&strict, from(NUMBER, "US.2")).await.is_none());

    assert_eq!(ask(&stale, from(NUMBER, "")).await.trust(), Trust::Guest);
    assert_eq!(chat_of(&ask(&stale, from("", USER_ID)).await), USER_ID);
}

#[tokio::test(start_paused = true)]
async fn a_receipt_pairs_a_user_id_only_with_a_phone_number() {
    for recipient in ["Y2FwaV9ncm91cA", "120363040000000001", USER_ID] {
        let store = MemoryRecords::default();
        let chat = start(&store, owned_by(NUMBER));
        let _ = ask(&chat, from(NUMBER, USER_ID)).await;
        let receipt = json!({ "id": "wamid.out", "status": "sent", "recipient_id": recipient, "recipient_user_id": USER_ID });
        let body = notification([change("statuses", [receipt])]);
        chat.post(signed_with(SECRET, &body), body).await;
        let prompt = ask(&chat, from("", USER_ID)).await;
        assert_eq!((chat_of(&prompt), prompt.trust()), (NUMBER, Trust::Owner));
    }
}

#[tokio::test(start_paused = true)]
async fn a_receipt_tells_the_pair_unless_it_is_a_groups() {
    let (http, store) = (FakeHttp::new(success), MemoryRecords::default());
    let receipt = |to: &str, user_id: &str| json!({ "id": "wamid.out", "status": "sent", "recipient_id": to, "recipient_user_id": user_id });
    let to_group = with(
        receipt("Y2FwaV9ncm91cA", "US.2"),
        "recipient_type",
        "group".into(),
    );
    let receipts = change("statuses", [receipt(NUMBER, USER_ID), to_group]);
    receive(&whatsapp(&http).with_records(store.clone()), [receipts]).await;

    let chat = start(&store, owned_by(NUMBER));
    assert_eq!(chat_of(&ask(&chat, from("", USER_ID)).await), NUMBER);
    assert_eq!(chat_of(&ask(&chat, from("", "US.2")).await), "US.2");
}

#[tokio::test(start_paused = true)]
async fn a_failed_receipt_by_user_id_alone_sends_the_message_again() {
    let http = FakeHttp::new(success);
    let chat = Chat::new(&whatsapp(&http));
    let _ = ask(&chat, from("", USER_ID)).await;
    let failed = json!({
        "id": "wamid.out", "status": "failed", "recipient_id": "", "recipient_user_id": USER_ID,
        "errors": [{ "code": 131_016 }],
    });
    let body = notification([change("statuses", [failed])]);
    chat.post(signed_with(SECRET, &body), body).await;
    let requests = http.requests().into_iter();
    assert_eq!(
        requests
            .filter(|it| it.json()["recipient"] == USER_ID)
            .count(),
        2
    );
}

#[tokio::test(start_paused = true)]
async fn a_person_without_a_name_goes_by_their_username() {
    let mut change = change("messages", [from("", USER_ID)]);
    change["value"]["contacts"] = json!([
        { "wa_id": "", "user_id": "US.2", "profile": { "name": "Bob" } },
        { "wa_id": "", "user_id": USER_ID, "profile": { "username": "ann.k" } },
    ]);
    let received = receive(&whatsapp(&FakeHttp::new(success)), [change]).await;
    assert_eq!(received[0].sender().name(), Some("ann.k"));
}
