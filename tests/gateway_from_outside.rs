//! Compiles the gateway's source outside the crate, which proves that it uses only the public API.
#![cfg(feature = "gateway")]

pub use tower_reply::*;

#[path = "../src/gateway/mod.rs"]
pub mod gateway;

#[test]
fn the_gateway_builds_from_the_public_api() {
    let loader = gateway::Loader::new().with_environment(|_| None);
    let config = loader.parse_toml("store.url = 'memory'").unwrap();
    assert!(gateway::Gateway::new(config).unwrap().model().is_none());
}
