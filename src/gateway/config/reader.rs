//! Reads values as people write them: keys in snake or camel case, mode names in any case, ids as
//! numbers, numbers as text (which a variable gives), and a single item for a list.

use std::cell::RefCell;

use serde::{
    Deserializer,
    de::{
        DeserializeOwned, DeserializeSeed, Error as _, IntoDeserializer, MapAccess, SeqAccess,
        Visitor,
    },
    forward_to_deserialize_any,
};
use serde_json::{Map, Value};

use super::ConfigError;

type Keys = &'static [&'static str];

/// A table whose keys are shared out among several structs.
pub(crate) struct Table<'a> {
    value: &'a Value,
    known: RefCell<Vec<&'static str>>,
}

impl<'a> Table<'a> {
    pub(crate) fn new(value: &'a Value) -> Self {
        Self {
            value,
            known: RefCell::default(),
        }
    }

    /// Reads the keys that `T` has, and leaves the others.
    pub(crate) fn part<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        T::deserialize(Reader {
            value: self.value,
            shared: Some(&self.known),
        })
    }

    /// The same without `key`, which is for another part.
    pub(crate) fn part_without<T: DeserializeOwned>(
        &self,
        key: &'static str,
    ) -> Result<T, ConfigError> {
        let mut value = self.value.clone();
        if let Some(table) = value.as_object_mut() {
            table.retain(|written, _| spelled(written, &[key]).is_none());
        }
        self.parts_of(&value, |table| table.part())
    }

    /// Has `read` take its parts from `value`, which has some of this table's keys.
    pub(crate) fn parts_of<T>(&self, value: &Value, read: impl FnOnce(&Table<'_>) -> T) -> T {
        let table = Table::new(value);
        let parts = read(&table);
        self.known.borrow_mut().extend(table.known.take());
        parts
    }

    /// Fails on a key that no part has.
    pub(crate) fn finish(self) -> Result<(), ConfigError> {
        self.value
            .as_object()
            .map_or(Ok(()), |table| reject_unknown(table, &self.known.borrow()))
    }
}

pub(super) fn read<T: DeserializeOwned>(value: &Value) -> Result<T, ConfigError> {
    T::deserialize(Reader::of(value))
}

/// Reads a table whose keys belong to two structs.
pub(super) fn read_both<A, B>(value: &Value) -> Result<(A, B), ConfigError>
where
    A: DeserializeOwned,
    B: DeserializeOwned,
{
    let table = Table::new(value);
    let parts = (table.part()?, table.part()?);
    table.finish().map(|()| parts)
}

/// What all the spellings of a word have in common.
pub(super) fn letters(word: &str) -> String {
    word.trim().replace(['_', '-'], "").to_lowercase()
}

/// The name among `names` that `word` spells, whatever its case and its separators.
pub(super) fn spelled(word: &str, names: &[&'static str]) -> Option<&'static str> {
    let wanted = letters(word);
    names
        .iter()
        .copied()
        .filter(|name| letters(name) == wanted)
        .max_by_key(|name| name.len())
}

fn reject_unknown(table: &Map<String, Value>, known: &[&'static str]) -> Result<(), ConfigError> {
    match table.keys().find(|key| spelled(key, known).is_none()) {
        // As in `models.gpt-4.1`.
        Some(key) if key.starts_with(|c: char| c.is_ascii_digit()) => Err(ConfigError::at(
            key,
            "unknown key; a name with a dot in it needs quotes",
        )),
        Some(key) => Err(ConfigError::unknown("unknown key", key, known)),
        None => Ok(()),
    }
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    value: &'a Value,
    shared: Option<&'a RefCell<Vec<&'static str>>>,
}

impl<'a> Reader<'a> {
    fn of(value: &'a Value) -> Self {
        Self {
            value,
            shared: None,
        }
    }

    fn read_under<'de, T: DeserializeSeed<'de>>(
        self,
        key: &str,
        seed: T,
    ) -> Result<T::Value, ConfigError> {
        seed.deserialize(self).map_err(|error| match self.value {
            Value::String(text) => error.without(text).under(key),
            _ => error.under(key),
        })
    }

    /// Reads text as the number or the flag that it spells.
    fn scalar<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        let spelled = self
            .value
            .as_str()
            .and_then(|text| serde_json::from_str(&text.to_lowercase()).ok())
            .filter(|value: &Value| value.is_number() || value.is_boolean());
        let whole = self
            .value
            .as_f64()
            .filter(|number| self.value.is_f64() && number.fract() == 0.0 && number.abs() < 1e15);
        let plain: Option<Value> = spelled.or(whole.map(|number| (number as i64).into()));
        Reader::of(plain.as_ref().unwrap_or(self.value)).deserialize_any(visitor)
    }
}

macro_rules! scalars {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
            self.scalar(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = ConfigError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        match self.value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(flag) => visitor.visit_bool(*flag),
            Value::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(number), _) => visitor.visit_u64(number),
                (_, Some(number)) => visitor.visit_i64(number),
                _ => visitor.visit_f64(number.as_f64().unwrap_or(f64::NAN)),
            },
            Value::String(text) => visitor.visit_str(text),
            Value::Array(items) => visitor.visit_seq(Items(items.iter().enumerate())),
            Value::Object(table) => {
                let entries = table.iter().map(|(key, value)| (&**key, &**key, value));
                visitor.visit_map(Entries(entries, None))
            }
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: Keys,
        visitor: V,
    ) -> Result<V::Value, ConfigError> {
        let empty = Map::new();
        let table = match self.value {
            Value::Object(table) => table,
            Value::Null => &empty,
            _ if self.shared.is_some() => return Err(ConfigError::new("expected a table")),
            _ => {
                let mut keys = fields.to_vec();
                keys.retain(|key| !key.contains(char::is_uppercase));
                let problem = format!("expected a table; its keys are: {}", keys.join(", "));
                return Err(ConfigError::new(problem));
            }
        };
        match self.shared {
            Some(known) => known.borrow_mut().extend(fields),
            None => reject_unknown(table, fields)?,
        }
        let given = table.iter().filter(|(_, value)| !value.is_null());
        let entries =
            given.filter_map(|(key, value)| Some((spelled(key, fields)?, key.as_str(), value)));
        visitor.visit_map(Entries(entries, None))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: Keys,
        visitor: V,
    ) -> Result<V::Value, ConfigError> {
        let variant = self.value.as_str().and_then(|word| spelled(word, variants));
        let variant = variant.ok_or_else(|| ConfigError::unknown_variant("", variants))?;
        visitor.visit_enum(variant.into_deserializer())
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        match self.value {
            Value::Number(id) if !id.is_f64() => visitor.visit_string(id.to_string()),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        self.deserialize_string(visitor)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        match self.value {
            Value::Array(_) => self.deserialize_any(visitor),
            single => visitor.visit_seq(Items(std::iter::once(single).enumerate())),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        if self.value.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, ConfigError> {
        visitor.visit_newtype_struct(self)
    }

    scalars!(deserialize_bool deserialize_u16 deserialize_u32 deserialize_u64 deserialize_i64 deserialize_f64);

    forward_to_deserialize_any! {
        i8 i16 i32 u8 f32 char bytes byte_buf unit unit_struct tuple tuple_struct map identifier ignored_any
    }
}

struct Items<I>(I);

impl<'de, 'a, I: Iterator<Item = (usize, &'a Value)>> SeqAccess<'de> for Items<I> {
    type Error = ConfigError;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, ConfigError> {
        let read = |(index, item)| Reader::of(item).read_under(&format!("[{index}]"), seed);
        self.0.next().map(read).transpose()
    }
}

/// The entries to come, and the one whose key has just been read. An entry is the key that serde
/// expects, the key as it was written, and the value.
struct Entries<'a, I>(I, Option<(&'a str, &'a Value)>);

impl<'de, 'a, I: Iterator<Item = (&'a str, &'a str, &'a Value)>> MapAccess<'de> for Entries<'a, I> {
    type Error = ConfigError;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, ConfigError> {
        let Some((key, written, value)) = self.0.next() else {
            return Ok(None);
        };
        self.1 = Some((written, value));
        seed.deserialize(Reader::of(&key.into()))
            .map(Some)
            .map_err(|error| error.under(written))
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(
        &mut self,
        seed: V,
    ) -> Result<V::Value, ConfigError> {
        let Some((written, value)) = self.1.take() else {
            return Err(ConfigError::new("a value was asked for before its key"));
        };
        Reader::of(value).read_under(written, seed)
    }
}
