//! Counters that are kept outside the stacks, and read at each scrape of `/metrics`.

use std::{fmt, sync::Arc};

use axum::{body::Body, response::Response};
use futures::{StreamExt, stream};
use prometheus_client::{encoding::text, metrics::counter::ConstCounter, registry::Registry};

type Read = Arc<dyn Fn() -> u64 + Send + Sync>;

#[derive(Clone, Default)]
pub(super) struct Counters(Vec<(String, String, Read)>);

impl Counters {
    pub(super) fn add(
        &mut self,
        name: &str,
        help: &str,
        read: impl Fn() -> u64 + Send + Sync + 'static,
    ) {
        self.0.push((name.into(), help.into(), Arc::new(read)));
    }

    /// Refuses what would make the exposition unreadable.
    pub(super) fn check(&self) -> Result<(), String> {
        for (index, (name, help, _)) in self.0.iter().enumerate() {
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
            if name.is_empty() || !name.bytes().all(is_plain) || help.contains(['\n', '\\', '"']) {
                return Err(format!(
                    "the counter `{name}` needs a name of letters, digits and `_`, and help without a line break, a backslash or a double quote"
                ));
            }
            if self.0[..index].iter().any(|(other, ..)| other == name) {
                return Err(format!("the counter `{name}` is given twice"));
            }
        }
        Ok(())
    }

    /// Puts the counters before the other metrics, whose text ends the exposition.
    pub(super) fn add_to(&self, scrape: Response) -> Response {
        match self.encode() {
            Ok(text) if scrape.status().is_success() => scrape.map(|others| {
                let own = stream::iter([Ok(text.into())]);
                Body::from_stream(own.chain(others.into_data_stream()))
            }),
            _ => scrape,
        }
    }

    fn encode(&self) -> Result<String, fmt::Error> {
        let mut registry = Registry::with_prefix("tower_reply");
        for (name, help, read) in &self.0 {
            registry.register(name, help, ConstCounter::new(read()));
        }
        let mut exposition = String::new();
        text::encode_registry(&mut exposition, &registry).map(|()| exposition)
    }
}
