//! The APIs want a plain object at the root of a tool's schema, and fail the whole request for
//! anything else. What is changed here only allows more, and the tool still checks its arguments.

use serde_json::{Map, Value, json};

use crate::message::Tool;

/// References may go round in a circle.
const MOST_MERGED: usize = 64;
/// Each is a copy, and they may lie within each other. Further references allow anything.
const MOST_MOVED: usize = 16;
const ALTERNATIVES: [&str; 2] = ["anyOf", "oneOf"];
#[rustfmt::skip]
const NOT_AT_ROOT: [&str; 12] = [
    "$schema", "$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const", "if", "then", "else", "required",
];
/// The keywords whose value is a schema or a list of them, and those whose value names schemas.
#[rustfmt::skip]
const SUBSCHEMAS: [&str; 15] = [
    "items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "additionalProperties",
    "unevaluatedProperties", "propertyNames", "allOf", "anyOf", "oneOf", "not", "if", "then", "else",
];
#[rustfmt::skip]
const NAMED_SUBSCHEMAS: [&str; 6] = [
    "properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions",
];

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
    if parameters != tool.parameters {
        mend_references(&mut parameters, &tool.parameters);
    }
    for_each_schema(&mut parameters, &mut give_array_items);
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

/// Copies to `$defs` what the references in `flat` meant in `original`, where that has changed.
fn mend_references(flat: &mut Value, original: &Value) {
    let mut mender = Mender {
        original,
        flat: flat.clone(),
        moved: Vec::new(),
    };
    for_each_schema(flat, &mut |schema| mender.mend(schema));
    // A copy may have such references too, so the list grows meanwhile.
    let mut index = 0;
    while let Some(mut copy) = mender.moved.get(index).map(|&target| target.clone()) {
        for_each_schema(&mut copy, &mut |schema| mender.mend(schema));
        if !flat["$defs"].is_object() {
            flat["$defs"] = json!({});
        }
        flat["$defs"][mender.name_of(index)] = copy;
        index += 1;
    }
}

struct Mender<'a> {
    original: &'a Value,
    flat: Value,
    moved: Vec<&'a Value>,
}

impl Mender<'_> {
    fn mend(&mut self, schema: &mut Map<String, Value>) {
        let reference = schema.get("$ref").and_then(Value::as_str);
        let pointer = reference.and_then(|it| it.strip_prefix('#'));
        let Some(pointer) = pointer.filter(|it| it.starts_with('/')) else {
            return;
        };
        let target = self.original.pointer(pointer);
        // One with escapes is not followed here, but may lead into what was taken out.
        let keyword = pointer.split('/').nth(1).unwrap_or_default();
        if target == self.flat.pointer(pointer) && !NOT_AT_ROOT.contains(&keyword) {
            return;
        }
        let index = target.and_then(|target| {
            let known = self.moved.iter().position(|it| *it == target);
            known.or_else(|| {
                let index = self.moved.len();
                (index < MOST_MOVED).then(|| self.moved.push(target))?;
                Some(index)
            })
        });
        match index.map(|index| format!("#/$defs/{}", self.name_of(index))) {
            Some(reference) => schema.insert("$ref".into(), reference.into()),
            None => schema.remove("$ref"),
        };
    }

    fn name_of(&self, index: usize) -> String {
        let mut name = format!("moved{index}");
        while self.original["$defs"].get(&name).is_some() {
            name.push('_');
        }
        name
    }
}

/// OpenAI refuses an array without `items`.
fn give_array_items(schema: &mut Map<String, Value>) {
    let is_array = |kind: &Value| match kind {
        Value::Array(kinds) => kinds.iter().any(|kind| kind == "array"),
        kind => kind == "array",
    };
    if schema.get("type").is_some_and(is_array) {
        schema.entry("items").or_insert(json!({}));
    }
}

fn for_each_schema(schema: &mut Value, visit: &mut impl FnMut(&mut Map<String, Value>)) {
    let fields = match schema {
        Value::Array(all) => return all.iter_mut().for_each(|it| for_each_schema(it, visit)),
        Value::Object(fields) => fields,
        _ => return,
    };
    visit(fields);
    for (keyword, value) in fields {
        match value {
            Value::Object(named) if NAMED_SUBSCHEMAS.contains(&keyword.as_str()) => {
                named.values_mut().for_each(|it| for_each_schema(it, visit));
            }
            _ if SUBSCHEMAS.contains(&keyword.as_str()) => for_each_schema(value, visit),
            _ => {}
        }
    }
}
