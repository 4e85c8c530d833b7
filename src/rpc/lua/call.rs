//! Calling a script. Arguments go straight into the Redis command, and the reply straight into the result.

use serde::de::{Deserialize, IgnoredAny};
use serde::ser::{self, Serialize, Serializer};
use serde_json::value::RawValue;

use super::header::Keys;
use super::source::Source;
use crate::redis::{self, Command, Reply, Script, Value};
use crate::rpc::arguments;
use crate::rpc::fault::Fault;
use crate::rpc::functions::{Call, CallFuture, Function, Kind};
use crate::rpc::memory::Reservation;

/// Redis serves nobody else, bids included, while it makes a Lua value of each.
const MAX_ARGUMENTS: usize = 100_000;
/// About what Redis's protocol adds to each argument.
const FRAMING_BYTES: usize = 8;

pub(super) fn function(source: Source, redis: redis::Client) -> Result<Function, String> {
    let Source { name, header, script, .. } = source;
    let signature = format!("{name} {}", header.parameters.join(" "));
    let caller = Caller { redis, script, keys: header.keys, is_read_only: header.is_read_only };
    let function = Function::new(&signature, &header.doc, Kind::Lua, move |call| caller.start(call))?;
    function.declare_read_only(header.is_read_only);
    Ok(function)
}

/// What the calls of one script share.
struct Caller {
    redis: redis::Client,
    script: Script,
    keys: Keys,
    is_read_only: bool,
}

impl Caller {
    fn start(&self, call: Call) -> Result<CallFuture, Fault> {
        let Call { name, format, arguments, mut output } = call;
        let json = arguments::to_json(name, format, arguments)?;
        let values = read_arguments(name, &json)?;
        let memory = Reservation::for_copying(json.len() + values.len() * FRAMING_BYTES)?;
        let command = self.command(name, &values)?;
        let reply = self.redis.call::<Reply>(command);
        Ok(Box::pin(async move {
            let reply = reply.await.map_err(fault)?;
            drop(memory);
            format.write(&AsSerde(reply.value()), &mut output)?;
            Ok(output)
        }))
    }

    fn command(&self, name: &str, values: &[&RawValue]) -> Result<Command, Fault> {
        let count = values.len();
        let key_count = match self.keys {
            Keys::First(key_count) => key_count,
            Keys::All => count,
        };
        let not_a_key = |index: usize, why: &str| {
            let cause = format!("argument {} must be a key, which is a string or a number: {why}", index + 1);
            arguments::unreadable(name, &cause)
        };
        let mut command = self.script.call(key_count);
        for (index, value) in values.iter().enumerate() {
            if index < key_count && !can_be_key(value) {
                return Err(not_a_key(index, "it is neither"));
            }
            push_argument(&mut command, value).map_err(|error| unreadable(name, &error))?;
        }
        if count < key_count {
            return Err(not_a_key(count, "it is missing"));
        }
        if self.is_read_only {
            command = command.idempotent();
        }
        Ok(command)
    }
}

fn read_arguments<'a>(name: &str, json: &'a str) -> Result<Vec<&'a RawValue>, Fault> {
    // Counting takes no memory, so it comes first if the text is long enough to hold too many.
    if json.len() > MAX_ARGUMENTS && read_list::<IgnoredAny>(name, json)?.len() > MAX_ARGUMENTS {
        return Err(Fault::invalid(format_args!(
            "{name}: a script takes {MAX_ARGUMENTS} arguments at most; pass a long list as one argument, or in parts"
        )));
    }
    read_list(name, json)
}

/// `null` stands for no arguments.
fn read_list<'a, T: Deserialize<'a>>(name: &str, json: &'a str) -> Result<Vec<T>, Fault> {
    if !json.trim_ascii_start().starts_with(['[', 'n']) {
        return Err(arguments::unreadable(name, "expected an array of arguments"));
    }
    match serde_json::from_str::<Option<Vec<T>>>(json) {
        Ok(list) => Ok(list.unwrap_or_default()),
        Err(error) => Err(unreadable(name, &error)),
    }
}

fn unreadable(name: &str, error: &serde_json::Error) -> Fault {
    arguments::unreadable(name, &arguments::cause_of(error))
}

fn can_be_key(value: &RawValue) -> bool {
    matches!(value.get().as_bytes(), [b'"' | b'-' | b'0'..=b'9', ..])
}

/// A string goes in as its characters, and any other value as its JSON.
fn push_argument(command: &mut Command, value: &RawValue) -> serde_json::Result<()> {
    match value.get().as_bytes() {
        [b'"', characters @ .., b'"'] if !characters.contains(&b'\\') => command.push(characters),
        [b'"', ..] => command.push(serde_json::from_str::<String>(value.get())?),
        json => command.push(json),
    }
    Ok(())
}

fn fault(error: redis::Error) -> Fault {
    match error {
        redis::Error::Overloaded | redis::Error::NotRun(_) => Fault::busy(error),
        _ => Fault::failed(error),
    }
}

/// A script's reply, as a value that serde can write.
struct AsSerde<'a>(Value<'a>);

impl Serialize for AsSerde<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Nil | Value::NilArray => serializer.serialize_none(),
            Value::Integer(number) => serializer.serialize_i64(number),
            Value::Bytes(bytes) | Value::Status(bytes) => match str::from_utf8(bytes) {
                Ok(text) => serializer.serialize_str(text),
                Err(_) => Err(ser::Error::custom("the script returned a string that is not UTF-8; return it as hex")),
            },
            Value::Error(message) => serializer.collect_map([("error", String::from_utf8_lossy(message))]),
            Value::Array(items) => serializer.collect_seq(items.map(AsSerde)),
        }
    }
}
