//! Counters that are kept outside the stacks, and read at each scrape of `/metrics`.

use std::sync::Arc;

use prometheus_client::{
    metrics::{
        counter::{ConstCounter, Counter},
        family::Family,
    },
    registry::Registry,
};

type Read = Arc<dyn Fn() -> u64 + Send + Sync>;

/// Counters that two labels tell apart.
pub(super) type CounterFamily = Family<[(&'static str, String); 2], Counter>;

/// Each has its name and its help.
#[derive(Clone, Default)]
pub(super) struct Counters {
    single: Vec<(String, String, Read)>,
    families: Vec<(&'static str, &'static str, CounterFamily)>,
}

impl Counters {
    pub(super) fn add(
        &mut self,
        name: &str,
        help: &str,
        read: impl Fn() -> u64 + Send + Sync + 'static,
    ) {
        self.single.push((name.into(), help.into(), Arc::new(read)));
    }

    #[cfg(feature = "proxy")]
    pub(super) fn add_family(
        &mut self,
        name: &'static str,
        help: &'static str,
        family: CounterFamily,
    ) {
        self.families.push((name, help, family));
    }

    /// Refuses what would make the exposition unreadable.
    pub(super) fn check(&self) -> Result<(), String> {
        for (index, (name, help, _)) in self.single.iter().enumerate() {
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
            if name.is_empty() || !name.bytes().all(is_plain) || help.contains(['\n', '\\', '"']) {
                return Err(format!(
                    "the counter `{name}` needs a name of letters, digits and `_`, and help without a line break, a backslash or a double quote"
                ));
            }
            if self.single[..index].iter().any(|(other, ..)| other == name) {
                return Err(format!("the counter `{name}` is given twice"));
            }
        }
        Ok(())
    }

    pub(super) fn register_in(&self, registry: &mut Registry) {
        for (name, help, read) in &self.single {
            registry.register(name, help, ConstCounter::new(read()));
        }
        for (name, help, family) in &self.families {
            registry.register(*name, *help, family.clone());
        }
    }
}
