//! The APIs want a plain object at the root of a tool's schema, and fail the whole request for
//! anything else. What is changed here only allows more, and the tool still checks its arguments.

use serde_json::{Map, Value, json};

use crate::message::Tool;

/// References may go round in a circle.
const MOST_MERGED: usize = 64;
const ALTERNATIVES: [&str; 2] = ["anyOf", "oneOf"];
#[rustfmt::skip]
const NOT_AT_ROOT: [&str; 12] = [
    "$schema", "$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const", "if", "then", "else", "required",
];
/// The keywords whose value is a schema or a list of them, and those whose value names schemas.
#[rustfmt::skip]
const SUBSCHEMAS: [&str; 6] = ["items", "prefixItems", "additionalProperties", "allOf", "anyOf", "oneOf"];
const NAMED_SUBSCHEMAS: [&str; 3] = ["properties", "$defs", "definitions"];

pub(super) fn with_plain_root(tool: &Tool) -> Tool {
    let mut merger = Merger {
        root: &tool.parameters,
        properties: Map::new(),
        choices: Vec::new(),
        merged: 0,
    };
    let required = merger.merge(&tool.parameters);
    let mut root = tool.parameters.as_object().cloned().unwrap_or_default();
    root.retain(|keyword, _| !NOT_AT_ROOT.contains(&keyword.as_str()));
    root.insert("type".into(), "object".into());
    root.insert("properties".into(), merger.properties.into());
    if !required.is_empty() {
        root.insert("required".into(), required.into());
    }
    let mut parameters = root.into();
    give_arrays_items(&mut parameters);
    let description = [tool.description.clone()].into_iter().chain(merger.choices);
    let description = description.collect::<Vec<_>>().join("\n");
    Tool::new(&tool.name, description, parameters)
}

/// Gathers the properties of all the schemas that make up a root.
struct Merger<'a> {
    root: &'a Value,
    properties: Map<String, Value>,
    /// Sentences that say what the merged schema no longer can.
    choices: Vec<String>,
    merged: usize,
}

impl<'a> Merger<'a> {
    /// Adds the properties of `schema`, and gives those that it always requires.
    fn merge(&mut self, schema: &'a Value) -> Vec<&'a str> {
        self.merged += 1;
        if self.merged > MOST_MERGED {
            return Vec::new();
        }
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            self.add_property(name, property);
        }
        let list = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
        let mut required: Vec<_> = list("required").filter_map(Value::as_str).collect();
        let pointer = schema["$ref"].as_str().and_then(|it| it.strip_prefix('#'));
        let referred = pointer.and_then(|pointer| self.root.pointer(pointer));
        for part in list("allOf").chain(referred) {
            required.extend(self.merge(part));
        }
        for keyword in ALTERNATIVES {
            let sets: Vec<_> = list(keyword).map(|choice| self.merge(choice)).collect();
            let is_in_all = |name: &&str| sets.iter().all(|set| set.contains(name));
            required.extend(sets.iter().take(1).flatten().copied().filter(is_in_all));
            if !sets.iter().any(|set| set.iter().all(is_in_all)) && !sets.is_empty() {
                let sets: Vec<_> = sets.iter().map(|set| set.join(", ")).collect();
                let sets = sets.join(") or (");
                self.choices
                    .push(format!("It needs the arguments ({sets})."));
            }
        }
        let mut seen = std::collections::HashSet::new();
        required.retain(|name| seen.insert(*name));
        required
    }

    /// A property that two schemas describe, such as the tag of an enum, may fit either.
    fn add_property(&mut self, name: &str, property: &Value) {
        let known = self.properties.entry(name).or_insert(property.clone());
        if known == property {
            return;
        }
        let is_only_choice = known.as_object().is_some_and(|it| it.len() == 1);
        match known.get_mut("anyOf").and_then(Value::as_array_mut) {
            Some(choices) if is_only_choice && choices.contains(property) => {}
            Some(choices) if is_only_choice => choices.push(property.clone()),
            _ => *known = json!({ "anyOf": [known.take(), property] }),
        }
    }
}

/// OpenAI refuses an array without `items`, at any depth.
fn give_arrays_items(schema: &mut Value) {
    let fields = match schema {
        Value::Array(schemas) => return schemas.iter_mut().for_each(give_arrays_items),
        Value::Object(fields) => fields,
        _ => return,
    };
    let is_array = |kind: &Value| match kind {
        Value::Array(kinds) => kinds.iter().any(|kind| kind == "array"),
        kind => kind == "array",
    };
    if fields.get("type").is_some_and(is_array) {
        fields.entry("items").or_insert(json!({}));
    }
    for (keyword, value) in fields {
        match value {
            Value::Object(named) if NAMED_SUBSCHEMAS.contains(&keyword.as_str()) => {
                named.values_mut().for_each(give_arrays_items);
            }
            _ if SUBSCHEMAS.contains(&keyword.as_str()) => give_arrays_items(value),
            _ => {}
        }
    }
}
