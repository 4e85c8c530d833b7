//! Calling a script. Arguments go straight into the Redis command, and the reply straight into the result.

use std::fmt;

use serde::de::{self, IgnoredAny, SeqAccess, Visitor};
use serde::ser::{self, Serialize, Serializer};
use serde_json::value::RawValue;

use super::source::{Keys, Source};
use crate::redis::{self, Command, Reply, Value};
use crate::rpc::arguments;
use crate::rpc::fault::Fault;
use crate::rpc::functions::{Call, Function, Kind};
use crate::rpc::memory::Reservation;

/// Redis serves nobody else, bids included, while it makes a Lua value of each.
const MAX_ARGUMENTS: usize = 100_000;
/// About what Redis's protocol adds to each argument.
const FRAMING_BYTES: usize = 8;

pub(super) fn function(source: Source, redis: redis::Client) -> Result<Function, String> {
    let Source { signature, doc, keys, read_only, script, .. } = source;
    let function = Function::new(&signature, &doc, Kind::Lua, move |Call { name, format, arguments, mut output }| {
        let json = arguments::to_json(name, format, arguments)?;
        // Text that is not an array counts as none here, and is refused below.
        let count = serde_json::from_str::<Vec<IgnoredAny>>(&json).map_or(0, |all| all.len());
        if count > MAX_ARGUMENTS {
            let cure = "pass a long list as one argument, or in parts";
            return Err(Fault::invalid(format_args!(
                "{name}: a script takes {MAX_ARGUMENTS} arguments at most; {cure}"
            )));
        }
        let memory = Reservation::for_copying(json.len() + count * FRAMING_BYTES)?;

        let keys = match keys {
            Keys::First(keys) => keys,
            Keys::All => count,
        };
        let command = arguments::visit(&json, Appender { command: script.call(keys), keys })
            .map_err(|error| arguments::unreadable(name, &arguments::cause_of(&error)))?;
        let reply = redis.call::<Reply>(if read_only { command.idempotent() } else { command });
        Ok(Box::pin(async move {
            let reply = reply.await.map_err(|error| match error {
                redis::Error::Overloaded | redis::Error::NotRun(_) => Fault::busy(error),
                _ => Fault::failed(error),
            })?;
            drop(memory);
            format.write(&AsSerde(reply.value()), &mut output)?;
            Ok(output)
        }))
    })?;
    function.declare_read_only(read_only);
    Ok(function)
}

/// Appends a string as its characters, and any other value as its JSON.
struct Appender {
    command: Command,
    keys: usize,
}

impl<'de> Visitor<'de> for Appender {
    type Value = Command;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array of arguments")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Command, E> {
        self.visit_seq(arguments::none())
    }

    fn visit_seq<S: SeqAccess<'de>>(mut self, mut values: S) -> Result<Command, S::Error> {
        let not_a_key = |index: usize, why| {
            de::Error::custom(format_args!(
                "argument {} must be a key, which is a string or a number: {why}",
                index + 1
            ))
        };
        let mut count = 0;
        while let Some(value) = values.next_element::<&RawValue>()? {
            match value.get().as_bytes() {
                [b'"', plain @ .., b'"'] if !plain.contains(&b'\\') => self.command.push(plain),
                escaped @ [b'"', ..] => {
                    self.command.push(serde_json::from_slice::<String>(escaped).map_err(de::Error::custom)?);
                }
                number @ [b'-' | b'0'..=b'9', ..] => self.command.push(number),
                _ if count < self.keys => return Err(not_a_key(count, "it is neither")),
                other => self.command.push(other),
            }
            count += 1;
        }
        if count < self.keys { Err(not_a_key(count, "it is missing")) } else { Ok(self.command) }
    }
}

struct AsSerde<'a>(Value<'a>);

impl Serialize for AsSerde<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let not_text = |_| ser::Error::custom("the script returned a string that is not UTF-8; return it as hex");
        match self.0 {
            Value::Nil | Value::NilArray => serializer.serialize_none(),
            Value::Integer(number) => serializer.serialize_i64(number),
            Value::Bytes(text) | Value::Status(text) => {
                serializer.serialize_str(str::from_utf8(text).map_err(not_text)?)
            }
            Value::Error(message) => serializer.collect_map([("error", String::from_utf8_lossy(message))]),
            Value::Array(items) => serializer.collect_seq(items.map(AsSerde)),
        }
    }
}
