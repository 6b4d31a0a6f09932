//! Reads JSON5 without losing anything in silence.
//!
//! `serde_json::Value` would keep only the last of two equal keys, which is what pasting a block
//! makes, would read `Infinity` as nothing, and would recurse until the stack overflows.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};

use super::ConfigError;

const DEEPEST: usize = 64;

pub(super) fn parse(text: &str) -> Result<Value, ConfigError> {
    if text.trim().is_empty() {
        return Ok(Map::new().into());
    }
    let tree = ::json5::from_str(text).map(|Tree(tree)| tree);
    tree.map_err(|error| {
        let position = error.position();
        let line = position.map_or(text.lines().count(), |position| position.line + 1);
        let (problem, place) = (error.to_string(), position.map(|at| format!(" at {at}")));
        let problem = problem.trim_end_matches(&place.unwrap_or_default());
        ConfigError::at_line(text, line, problem)
    })
}

struct Tree(Value);

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node { depth: 0 }.deserialize(deserializer).map(Self)
    }
}

#[derive(Clone, Copy)]
struct Node {
    depth: usize,
}

impl Node {
    fn child<E: Error>(self) -> Result<Self, E> {
        match self.depth + 1 {
            depth @ ..=DEEPEST => Ok(Self { depth }),
            _ => Err(E::custom(format!("nested more than {DEEPEST} deep"))),
        }
    }
}

impl<'de> DeserializeSeed<'de> for Node {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($method:ident($type:ty) => $convert:expr;)*) => {$(
        fn $method<E>(self, value: $type) -> Result<Value, E> {
            Ok($convert(value))
        }
    )*};
}

fn as_text(number: impl ToString) -> Value {
    number.to_string().into()
}

impl<'de> Visitor<'de> for Node {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    scalars! {
        visit_bool(bool) => Value::from;
        visit_i64(i64) => Value::from;
        visit_u64(u64) => Value::from;
        visit_str(&str) => Value::from;
        visit_i128(i128) => as_text;
        visit_u128(u128) => as_text;
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(match number.is_finite() {
            true => number.into(),
            false => as_text(number),
        })
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let (child, mut list) = (self.child()?, Vec::new());
        while let Some(item) = items.next_element_seed(child)? {
            list.push(item);
        }
        Ok(list.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let (child, mut table) = (self.child()?, Map::new());
        while let Some(key) = entries.next_key::<String>()? {
            if table.contains_key(&key) {
                let problem = format!("the table that starts here has the key `{key}` twice");
                return Err(A::Error::custom(problem));
            }
            table.insert(key, entries.next_value_seed(child)?);
        }
        Ok(table.into())
    }
}
