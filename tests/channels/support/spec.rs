//! Checks requests against the platforms' public specs, from the folder `TOWER_REPLY_SPECS`.

use std::{fs, path::Path};

use serde_json::{Map, Value, json};

pub fn load(file: &str) -> Value {
    let folder = std::env::var("TOWER_REPLY_SPECS").expect("set TOWER_REPLY_SPECS");
    serde_json::from_slice(&fs::read(Path::new(&folder).join(file)).unwrap()).unwrap()
}

/// What is wrong with `instance` by `schema`, whose references point into `document`.
pub fn violations(document: &Value, schema: &Value, instance: &Value) -> Vec<String> {
    let mut root = json!({ "allOf": [schema] });
    for shared in ["components", "definitions"] {
        root[shared] = document.get(shared).cloned().unwrap_or_else(|| json!({}));
    }
    let validator = jsonschema::draft202012::new(&root).unwrap();
    validator
        .iter_errors(instance)
        .map(|error| format!("{}: {error}", error.instance_path()))
        .collect()
}

#[track_caller]
pub fn assert_fits(document: &Value, schema: &Value, instance: &Value) {
    assert!(schema.is_object(), "the spec has no such schema");
    let violations = violations(document, schema, instance);
    assert!(
        violations.is_empty(),
        "{instance} breaks the spec: {violations:#?}"
    );
}

/// Telegram's spec, which has a format of its own, with each method and type as a JSON Schema under
/// `definitions`.
pub fn telegram() -> Value {
    fn of_type(name: &str) -> Value {
        match name {
            "Integer" | "String" | "Boolean" => json!({ "type": name.to_lowercase() }),
            "Float" => json!({ "type": "number" }),
            _ => match name.strip_prefix("Array of ") {
                Some(item) => json!({ "type": "array", "items": of_type(item) }),
                None => json!({ "$ref": format!("#/definitions/{name}") }),
            },
        }
    }
    fn any_of(names: &Value) -> Value {
        json!({ "anyOf": names.as_array().unwrap().iter().map(|name| of_type(name.as_str().unwrap())).collect::<Vec<_>>() })
    }
    fn of_entry(entry: &Value) -> Value {
        if let Some(subtypes) = entry.get("subtypes") {
            return any_of(subtypes);
        }
        let fields = || entry["fields"].as_array().into_iter().flatten();
        let properties: Map<_, _> = fields()
            .map(|field| {
                (
                    field["name"].as_str().unwrap().into(),
                    any_of(&field["types"]),
                )
            })
            .collect();
        let required: Vec<_> = fields()
            .filter(|field| field["required"] == true)
            .map(|field| &field["name"])
            .collect();
        json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
    }

    let spec = load("telegram-bot-api.json");
    let entries = ["methods", "types"]
        .into_iter()
        .flat_map(|section| spec[section].as_object().unwrap());
    json!({ "definitions": entries.map(|(name, entry)| (name.clone(), of_entry(entry))).collect::<Map<_, _>>() })
}
