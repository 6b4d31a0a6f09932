//! Counters that are kept outside the stacks, and read at each scrape of `/metrics`.

use std::sync::Arc;

use prometheus_client::{metrics::counter::ConstCounter, registry::Registry};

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

    pub(super) fn register_in(&self, registry: &mut Registry) {
        for (name, help, read) in &self.0 {
            registry.register(name, help, ConstCounter::new(read()));
        }
    }
}
