//! The published OpenAPI description, as the judge of requests and answers.

use std::{collections::BTreeSet, sync::LazyLock};

use serde_json::{Value, json};

pub static DESCRIPTION: LazyLock<Value> = LazyLock::new(|| {
    let text = include_str!("../../../docs/admin.openapi.json");
    let mut description = serde_json::from_str(text).unwrap();
    forbid_other_fields(&mut description);
    description
});

/// Clients must let an answer gain fields, but no answer may have one that is not described.
fn forbid_other_fields(value: &mut Value) {
    if let Some(fields) = value.as_object_mut() {
        fields.values_mut().for_each(forbid_other_fields);
        if fields.get("type") == Some(&json!("object")) {
            fields.insert("additionalProperties".into(), false.into());
        }
    }
}

fn resolved(value: &'static Value) -> &'static Value {
    let follow = |link: &str| DESCRIPTION.pointer(&link[1..]).unwrap();
    value["$ref"].as_str().map_or(value, follow)
}

#[derive(Clone, Copy)]
pub struct Operation {
    pub method: &'static str,
    pub path: &'static str,
}

impl Operation {
    pub fn all() -> Vec<Self> {
        let paths = DESCRIPTION["paths"].as_object().unwrap().iter();
        let of_path = |(path, item): (&'static String, &'static Value)| {
            let keys = item.as_object().unwrap().keys();
            (keys.filter(|key| *key != "parameters")).map(move |method| Self { method, path })
        };
        paths.flat_map(of_path).collect()
    }

    pub fn find(method: &str, url: &str) -> Option<Self> {
        let asked = Vec::from_iter(url.split('?').next().unwrap().split('/'));
        let fits = |it: &Self| {
            let parts = Vec::from_iter(it.path.split('/'));
            let is_same = |(part, asked): (&&str, &&str)| part == asked || part.starts_with('{');
            parts.len() == asked.len() && parts.iter().zip(&asked).all(is_same)
        };
        (Self::all().into_iter()).find(|it| it.method.eq_ignore_ascii_case(method) && fits(it))
    }

    pub fn name(self) -> String {
        format!("{} {}", self.method.to_uppercase(), self.path)
    }

    fn entry(self) -> &'static Value {
        &DESCRIPTION["paths"][self.path][self.method]
    }

    /// Each as `METHOD /path STATUS`.
    pub fn answers(self) -> impl Iterator<Item = String> {
        let statuses = self.entry()["responses"].as_object().unwrap().keys();
        (statuses.filter(|it| *it != "default")).map(move |it| format!("{} {it}", self.name()))
    }

    pub fn query_parameters(self) -> BTreeSet<&'static str> {
        let lists = [&DESCRIPTION["paths"][self.path], self.entry()];
        let lists = lists
            .into_iter()
            .filter_map(|it| it["parameters"].as_array());
        let in_query = lists
            .flatten()
            .map(resolved)
            .filter(|it| it["in"] == "query");
        in_query.map(|it| it["name"].as_str().unwrap()).collect()
    }

    pub fn takes(self, body: &Value) -> bool {
        faults(&self.entry()["requestBody"], body).is_empty()
    }

    pub fn example(self) -> &'static Value {
        &self.entry()["requestBody"]["content"]["application/json"]["example"]
    }
}

/// Panics unless the description has this answer. Without an operation it must be the usual error.
pub fn check_answer(operation: Option<Operation>, status: u16, body: &Value) {
    let response = match operation {
        Some(operation) => resolved(&operation.entry()["responses"][status.to_string()]),
        None => &DESCRIPTION["components"]["responses"]["Other"],
    };
    assert!(!response.is_null(), "{status} is not described: {body}");
    assert_eq!(faults(response, body), [""; 0], "{status}: {body}");
}

fn faults(with_content: &Value, body: &Value) -> Vec<String> {
    let mut schema = with_content["content"]["application/json"]["schema"].clone();
    assert!(schema.is_object(), "no schema: {with_content}");
    schema["components"] = DESCRIPTION["components"].clone();
    let validator = jsonschema::draft202012::new(&schema).unwrap();
    let faults = validator.iter_errors(body).map(|it| it.to_string());
    faults.collect()
}
