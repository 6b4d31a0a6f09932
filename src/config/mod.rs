//! The layers' settings as serde types, to embed in a config of your own.
