//! A tool's schema has a plain object at its root, and allows all that it allowed.

use super::*;
use crate::support::{ask, hi};

/// The description and the schema that every API gets.
async fn sent(schema: &Value) -> (String, Value) {
    let (server, mut all) = (Server::new(|request| says(request, "ok")), Vec::new());
    for llm in dialects(&server, &ModelSettings::new()) {
        let tool = Tool::new("f", "d", schema.clone());
        ask(&llm, hi().with_tool(tool)).await.unwrap();
        let body = server.last().json();
        let tool = body["tools"][0]
            .get("function")
            .unwrap_or(&body["tools"][0]);
        let schema = tool.get("input_schema").unwrap_or(&tool["parameters"]);
        all.push((tool["description"].as_str().unwrap().into(), schema.clone()));
    }
    all.dedup();
    assert_eq!(all.len(), 1);
    all.remove(0)
}

#[tokio::test]
async fn a_root_that_says_nothing_becomes_an_empty_object() {
    for schema in [
        json!(null),
        json!(true),
        json!({}),
        json!({ "type": "object", "properties": null, "required": null }),
        json!({ "$schema": "http://json-schema.org/draft-07/schema#", "type": ["object", "null"] }),
        json!({ "anyOf": [{ "$ref": "#" }, { "$ref": "#" }], "not": {}, "enum": [{}] }),
    ] {
        let expected = json!({ "type": "object", "properties": {} });
        assert_eq!(sent(&schema).await, ("d".into(), expected));
    }
}

#[tokio::test]
async fn a_plain_schema_is_unchanged() {
    let schema = json!({
        "type": "object", "required": ["oneOf", "a"], "additionalProperties": false,
        "properties": {
            "a": { "oneOf": [{ "type": "string" }, { "$ref": "#/$defs/n" }] },
            "oneOf": { "default": { "type": "array" } },
        },
        "$defs": { "n": { "type": "number" } },
    });
    assert_eq!(sent(&schema).await, ("d".into(), schema));
}

#[tokio::test]
async fn alternatives_are_merged_and_told_in_words() {
    let variant = |kind: &str, field: &str| {
        let properties = json!({ "kind": { "const": kind }, field: { "type": "string" } });
        json!({ "type": "object", "properties": properties, "required": ["kind", field] })
    };
    for keyword in ["oneOf", "anyOf"] {
        let schema = json!({
            keyword: [variant("inline", "text"), { "$ref": "#/$defs/link" }],
            "allOf": [{ "properties": { "name": { "type": "string" } }, "required": ["name"] }],
            "$defs": { "link": variant("link", "url") },
        });
        let (description, sent) = sent(&schema).await;
        assert_eq!(
            description,
            "d\nIt needs the arguments (kind, text) or (kind, url)."
        );
        assert_eq!(sent["required"], json!(["name", "kind"]));
        assert!(sent.get(keyword).is_none() && sent.get("allOf").is_none());
        for (arguments, is_valid) in [
            (json!({ "name": "n", "kind": "inline", "text": "t" }), true),
            (json!({ "name": "n", "kind": "link", "url": "u" }), true),
            (json!({ "name": "n", "kind": "other", "url": "u" }), false),
            (json!({ "name": "n", "kind": "link", "url": 1 }), false),
        ] {
            assert_eq!(jsonschema::is_valid(&schema, &arguments), is_valid);
            assert_eq!(jsonschema::is_valid(&sent, &arguments), is_valid);
        }
    }
}

#[tokio::test]
async fn every_array_gets_items() {
    let rows = json!({ "type": "array", "items": { "anyOf": [{ "type": ["array", "null"] }] } });
    let (_, sent) = sent(&json!({ "properties": { "rows": rows } })).await;
    assert_eq!(
        sent["properties"]["rows"]["items"]["anyOf"][0]["items"],
        json!({})
    );
}

#[tokio::test]
async fn a_reference_into_what_was_merged_means_what_it_did() {
    let to = |pointer: &str| json!({ "$ref": pointer });
    let tree = json!({ "type": "array", "items": to("#/anyOf/0/properties/tree") });
    let schema = json!({
        "properties": { "pair": { "properties": { "n": { "type": "number" } } } },
        "anyOf": [
            { "properties": { "from": { "type": "string" }, "tree": tree, "a b": {} } },
            { "properties": {
                "to": to("#/anyOf/0/properties/from"),
                "pair": { "type": "object" },
                "n": to("#/properties/pair/properties/n"),
                "own": to("#/$defs/moved0"),
                "escaped": to("#/anyOf/0/properties/a%20b"),
            } },
        ],
        "$defs": { "moved0": { "type": "boolean" } },
    });
    let (_, sent) = sent(&schema).await;
    assert!(!sent.to_string().contains("#/anyOf"), "{sent}");
    let valid = json!({ "to": "Porto", "tree": [[], [[]]], "n": 1, "own": true, "escaped": 1 });
    assert!(jsonschema::is_valid(&sent, &valid), "{sent}");
    for invalid in [
        json!({ "to": 1 }),
        json!({ "tree": [[1]] }),
        json!({ "n": "1" }),
        json!({ "own": "yes" }),
    ] {
        assert!(!jsonschema::is_valid(&sent, &invalid), "{invalid}");
    }
}
