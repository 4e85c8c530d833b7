//! From a caller's JSON to packed rows, in one pass and on the caller's thread.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::json::{describe, parse_time};
use super::table::DEVICE_LOG;
use crate::engine::runtime::random;
use crate::store::{Error, Rows};
use crate::text::time;

/// Every later call waits until this one is written.
const MAX_ROWS: usize = 100_000;
const MAX_NAME_BYTES: usize = 512;
const MAX_VALUE_BYTES: usize = 1 << 20;

/// Ids for rows that come without one: the second of the start, 96 random bits, and a count added to them.
/// So they never meet another run's, and they rise, which keeps inserts at the end of the index.
pub(super) struct Ids {
    first: u128,
    used: AtomicU64,
}

impl Ids {
    pub(super) fn new() -> Self {
        let noise = (u128::from(random()) << 64 | u128::from(random())) >> 32;
        Self { first: ((time::now_ms() / 1000) as u128) << 96 | noise, used: AtomicU64::new(0) }
    }

    fn next(&self) -> u128 {
        self.first + u128::from(self.used.fetch_add(1, Relaxed))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Row<'a> {
    #[serde(borrow)]
    unit: &'a RawValue,
    field: &'a RawValue,
    value: &'a RawValue,
    time: Option<&'a RawValue>,
    id: Option<&'a RawValue>,
}

struct Intake<'a> {
    rows: Rows,
    ids: &'a Ids,
    now_ms: i64,
    fresh_id: String,
}

pub(super) fn parse(json: &str, ids: &Ids, now_ms: i64) -> Result<Rows, Error> {
    let mut intake = Intake { rows: Rows::new(&DEVICE_LOG), ids, now_ms, fresh_id: String::new() };
    let mut reader = serde_json::Deserializer::from_str(json);
    match reader.deserialize_any(&mut intake).and_then(|()| reader.end()) {
        Ok(()) => Ok(intake.rows),
        Err(error) => {
            Err(Error::Rejected(format!("row {}: {}; no row was stored", intake.rows.len() + 1, describe(&error))))
        }
    }
}

impl Intake<'_> {
    fn add(&mut self, row: &Row) -> Result<(), String> {
        if self.rows.len() == MAX_ROWS {
            return Err(format!("a call takes {MAX_ROWS} rows at most; split it"));
        }
        let id = match row.id {
            Some(number) if number.get().parse::<i128>().is_ok() => number.get().into(),
            Some(id) => name("id", id)?,
            None => {
                self.fresh_id.clear();
                write!(self.fresh_id, "{:032x}", self.ids.next()).expect("a string takes any text");
                self.fresh_id.as_str().into()
            }
        };
        let unit = name("unit", row.unit)?;
        let field = name("field", row.field)?;
        let (value, kind) = value(row.value)?;
        let time = row.time.map_or(Ok(self.now_ms), |time| parse_time("time", time))?;
        let row = [(*id).into(), (*unit).into(), (*field).into(), value.as_deref().into(), kind.into(), time.into()];
        self.rows.push(&row).map_err(|error| error.to_string())
    }
}

/// The text of a JSON string. `None` for any other value, and for half a surrogate pair.
fn unquote(json: &RawValue) -> Option<Cow<'_, str>> {
    let text = json.get().strip_prefix('"')?.strip_suffix('"')?;
    if text.contains('\\') { serde_json::from_str(json.get()).ok() } else { Some(text.into()) }
}

fn name<'a>(key: &str, json: &'a RawValue) -> Result<Cow<'a, str>, String> {
    let name = unquote(json).filter(|text| (1..=MAX_NAME_BYTES).contains(&text.len()));
    name.ok_or_else(|| format!("`{key}` must be a string of 1 to {MAX_NAME_BYTES} bytes of Unicode"))
}

/// A value's text and kind. A number keeps the digits that it came with.
fn value(json: &RawValue) -> Result<(Option<Cow<'_, str>>, &'static str), String> {
    let (text, kind) = match json.get().as_bytes()[0] {
        b'n' => return Ok((None, "null")),
        b'[' | b'{' => return Err("`value` must be a string, a number, a boolean or null".into()),
        b'"' => (unquote(json).ok_or("`value` holds half a surrogate pair, which is not Unicode")?, "string"),
        b't' | b'f' => (json.get().into(), "boolean"),
        _ => (json.get().into(), "number"),
    };
    if text.len() > MAX_VALUE_BYTES {
        return Err(format!("`value` is longer than {MAX_VALUE_BYTES} bytes"));
    }
    Ok((Some(text), kind))
}

impl<'de> Visitor<'de> for &mut Intake<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object with `unit`, `field` and `value`")
    }

    fn visit_map<M: MapAccess<'de>>(self, row: M) -> Result<(), M::Error> {
        self.add(&Row::deserialize(MapAccessDeserializer::new(row))?).map_err(de::Error::custom)
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut rows: S) -> Result<(), S::Error> {
        while rows.next_element_seed(&mut *self)?.is_some() {}
        Ok(())
    }
}

/// An element of the array, which may only be a row.
impl<'de> DeserializeSeed<'de> for &mut Intake<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, row: D) -> Result<(), D::Error> {
        row.deserialize_map(self)
    }
}
