//! The `system` namespace, for trying a connection out.

use std::future::ready;
use std::time::Duration;

use serde_json::value::RawValue;

use super::fault::Fault;
use super::format::Format;
use super::functions::{Call, CallFuture, Functions, Kind};
use super::{arguments, edn};
use crate::engine;
use crate::text::time;

const MAX_SLEEP_MS: u64 = 10_000;

impl Functions {
    /// Adds `system/echo`, `system/timestamp` and `system/sleep`.
    pub fn add_system(&self) {
        self.add_echo("system/echo x");
        self.add("system/timestamp", "Returns the Unix time in milliseconds.", || ready(time::now_ms())).read_only();
        self.add("system/sleep ms", "Waits that many milliseconds, at most 10,000, and returns them.", sleep)
            .read_only();
    }

    /// Adds a function that returns its argument. Unlike one on serde types, it keeps EDN's sets, keywords and tags.
    pub fn add_echo(&self, name: &str) {
        self.insert(1, name, "Returns its argument.", Kind::Async, echo).read_only();
    }
}

fn echo(Call { name, format, arguments, mut output }: Call) -> Result<CallFuture, Fault> {
    if format == Format::Edn
        && let Ok(text) = str::from_utf8(arguments)
        && let Ok(value) = edn::only_element(text)
    {
        output.extend_from_slice(value.as_bytes());
    } else {
        // Faulty EDN comes this way too, to be refused in the usual words.
        let ((value,), _memory) = arguments::decode::<(Box<RawValue>,)>(name, format, arguments)?;
        format.write(&value, &mut output)?;
    }
    Ok(Box::pin(ready(Ok(output))))
}

async fn sleep(ms: u64) -> Result<u64, Fault> {
    if ms > MAX_SLEEP_MS {
        return Err(Fault::invalid(format_args!("system/sleep waits {MAX_SLEEP_MS} ms at most, not {ms}")));
    }
    engine::sleep(Duration::from_millis(ms)).await;
    Ok(ms)
}
