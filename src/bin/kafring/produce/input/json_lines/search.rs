//! Checks a line of JSON and finds some of its fields, in one pass.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::produce::input::Failure;

/// Where a value starts and ends, if the object has it.
pub type Found = Option<(usize, usize)>;

/// serde_json would say that each is on line 1.
#[cold]
pub fn explain(error: serde_json::Error) -> Failure {
    if error.is_data() {
        return Failure::new("object", "not a JSON object, so it has no fields");
    }
    Failure::new("JSON", format!("not JSON: {}", error.to_string().replace(" at line 1 column ", " at column ")))
}

/// Notes where an object has the values of these names. Of a name that it has twice, the last counts.
#[inline]
pub fn find(json: &str, names: &[String], found: &mut [Found]) -> serde_json::Result<()> {
    found.fill(None);
    let mut deserializer = serde_json::Deserializer::from_str(json);
    deserializer.deserialize_map(Search { json, names, found })?;
    deserializer.end()
}

struct Search<'a> {
    json: &'a str,
    names: &'a [String],
    found: &'a mut [Found],
}

impl<'de> Visitor<'de> for Search<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut object: M) -> Result<(), M::Error> {
        while let Some(wanted) = object.next_key_seed(Among(self.names))? {
            let Some(wanted) = wanted else {
                object.next_value::<IgnoredAny>()?;
                continue;
            };
            let value = object.next_value::<&RawValue>()?.get();
            let start = value.as_ptr().addr() - self.json.as_ptr().addr();
            for (_, found) in self.names.iter().zip(&mut *self.found).filter(|(name, _)| *name == wanted) {
                *found = Some((start, start + value.len()));
            }
        }
        Ok(())
    }
}

/// Reads a name without copying it.
struct Among<'a>(&'a [String]);

impl<'de, 'a> DeserializeSeed<'de> for Among<'a> {
    type Value = Option<&'a str>;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Self::Value, D::Error> {
        from.deserialize_str(self)
    }
}

impl<'a> Visitor<'_> for Among<'a> {
    type Value = Option<&'a str>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a name")
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<Self::Value, E> {
        Ok(self.0.iter().map(String::as_str).find(|wanted| *wanted == name))
    }
}
