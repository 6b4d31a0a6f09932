//! The JSON Schema of a typed tool's arguments.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::Value;

/// Without references, which many servers do not follow, and without what only costs tokens.
pub(super) fn schema_of<A: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<A>();
    schema.remove("title");
    schema.to_value()
}
