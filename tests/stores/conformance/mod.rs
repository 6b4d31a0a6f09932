//! What every store must do. A span of zero has run out, and an hour has not, so little waits.

mod chats;
mod fence;
mod inbox;
mod layers;
mod records;

use std::time::Duration;

use tower_reply::{
    failover::MemoryHealthStore,
    inbox::MemoryInbox,
    session::MemorySessions,
    store::{MemoryRecords, redis::RedisStore, sqlite::SqliteStore},
};

use crate::support::RedisServer;

const HOUR: Duration = Duration::from_secs(3_600);
const OVER: Duration = Duration::ZERO;

/// Runs each check on each store. One with no store in memory is for what processes share.
macro_rules! suite {
    ($($module:ident::$check:ident $(on $memory:expr)?;)*) => {$(
        mod $check {
            use super::*;

            $(#[tokio::test]
            async fn memory() {
                $module::$check($memory).await;
            })?

            #[tokio::test]
            async fn sqlite() {
                let folder = tempfile::tempdir().unwrap();
                let store = SqliteStore::open(folder.path().join("state.db")).await;
                $module::$check(store.unwrap()).await;
            }

            #[tokio::test]
            #[ignore = "needs a Redis or Valkey server"]
            async fn redis() {
                let server = RedisServer::start(&[]);
                $module::$check(RedisStore::new(&server.url()).unwrap()).await;
            }
        }
    )*};
}

suite! {
    chats::chats_are_listed_once_in_order_across_inboxes on MemoryInbox::default();
    chats::an_erased_chat_keeps_only_its_keys_and_its_holder_is_told on MemoryInbox::default();
    chats::an_erase_without_a_token_ends_the_lease on MemoryInbox::default();
    chats::sessions_are_listed_by_chat on MemorySessions::default();
    chats::records_are_removed_by_prefix on MemoryRecords::default();
    inbox::a_key_is_taken_once_while_it_is_kept on MemoryInbox::default();
    inbox::a_full_inbox_notes_nothing_and_still_knows_duplicates on MemoryInbox::default();
    inbox::entries_come_back_in_order_and_unchanged on MemoryInbox::default();
    inbox::a_chat_has_one_holder_who_gets_its_news on MemoryInbox::default();
    inbox::a_lease_that_was_taken_over_writes_nothing on MemoryInbox::default();
    inbox::a_released_chat_waits_unless_it_has_an_unseen_entry on MemoryInbox::default();
    inbox::changes_reach_only_the_leased_chat on MemoryInbox::default();
    inbox::dead_letters_are_listed_replayed_discarded_and_expire on MemoryInbox::default();
    inbox::a_part_is_appended_once on MemoryInbox::default();
    inbox::a_holders_leases_are_renewed_together_and_taken_one_by_one on MemoryInbox::default();
    inbox::a_term_runs_down_only_while_the_store_is_in_use on MemoryInbox::default();
    inbox::a_share_is_taken_by_what_is_stored_and_given_back on MemoryInbox::default();
    inbox::racing_callers_store_once_and_lease_once on MemoryInbox::default();
    layers::sessions_are_kept_apart_and_expire on MemorySessions::default();
    layers::health_takes_only_the_next_version on MemoryHealthStore::default();
    layers::dedupe_claims_commits_and_releases;
    layers::a_session_is_saved_only_over_the_revision_that_was_loaded on MemorySessions::default();
    layers::the_roster_keeps_the_order_of_joining;
    records::values_are_kept_apart_removed_and_expire on MemoryRecords::default();
    records::a_swap_needs_the_expected_value on MemoryRecords::default();
    records::a_counter_adds_and_keeps_its_expiry on MemoryRecords::default();
    records::pages_follow_the_keys_within_a_prefix on MemoryRecords::default();
    records::racing_callers_lose_no_sum_and_swap_once on MemoryRecords::default();
    records::a_request_starts_at_the_call_and_outlives_its_future on MemoryRecords::default();
}
