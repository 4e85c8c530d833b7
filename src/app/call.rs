//! `bidloop call`: calls a function on one server or on all of them, or lists the functions.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Read, Write};
use std::time::Duration;

use crate::bidder::document::laid_out;
use crate::rpc::discovery::{Choice, Cluster};
use crate::rpc::{Client, ClientConfig, Description, Error, Format};
use serde_json::value::RawValue;

use super::options::flag;
use super::{Command, Options, Result, flags, redis};

pub const COMMAND: Command = Command {
    name: "call",
    arguments: &["[NS/FN]", "[JSON-ARGS]"],
    summary: "Call a function over RPC, or list them; `-` reads the arguments from standard input",
    flags: &[
        flags::RPC,
        flag("timeout", "SECONDS", "30", "How long to wait for the result"),
        flag("edn", "", "", "Speaks EDN on the wire, for a slacker server that has no JSON"),
        flag("all", "", "", "Calls every server that has announced itself in Redis, instead of `--rpc`"),
        flags::REDIS,
        flags::REDIS_PASSWORD,
        flags::TLS_CA,
        flags::DATA,
    ],
    run,
};

/// More than any call may carry, so that the client refuses it and says why.
const MAX_INPUT_BYTES: u64 = 64 << 20;

type Json = Box<RawValue>;

fn run(options: &Options) -> Result {
    let config = ClientConfig {
        format: if options.is_on("edn") { Format::Edn } else { Format::Json },
        timeout: Duration::from_secs_f64(options.number("timeout", 0.001..=86_400.0)?),
        ..ClientConfig::default()
    };
    let call = match &options.arguments[..] {
        [] => None,
        [name, arguments @ ..] => Some((name, read_arguments(arguments.first().map_or("[]", String::as_str))?)),
    };
    if options.is_on("all") {
        let redis = redis::find(options)?;
        let cluster = Cluster::connect(&redis.client, Choice::Random, config)?;
        return call.map_or_else(|| list_all(&cluster), |(name, arguments)| call_all(&cluster, name, &arguments));
    }
    let client =
        Client::connect_with(options.get::<String>("rpc")?, config).map_err(|error| format!("--rpc: {error}"))?;
    match call {
        None => print_functions(&client.list("").map_err(|error| explain(&error))?),
        Some((name, arguments)) => {
            let result: Json = client.call(name, arguments).wait().map_err(|error| explain_call(name, &error))?;
            // A person gets lines to read, and a program one line.
            let text = if io::stdout().is_terminal() { laid_out(result.get()) } else { format!("{result}\n") };
            Ok(write!(io::stdout(), "{text}")?)
        }
    }
}

fn read_arguments(word: &str) -> Result<Json> {
    let text = if word == "-" { io::read_to_string(io::stdin().take(MAX_INPUT_BYTES))? } else { word.into() };
    let fault = match serde_json::from_str::<Json>(text.trim_start_matches('\u{feff}')) {
        Ok(arguments) if arguments.get().starts_with('[') => return Ok(arguments),
        Ok(_) => "they are not an array".into(),
        Err(error) => error.to_string(),
    };
    Err(format!("wrong arguments: {fault}; give a JSON array in single quotes, such as '[1, \"two\"]'").into())
}

fn call_all(cluster: &Cluster, name: &str, arguments: &RawValue) -> Result {
    let calls = cluster.call_all::<Json>(name, arguments);
    let (count, mut failures) = (calls.len(), 0);
    for (address, result) in calls {
        match result.wait() {
            Ok(result) => writeln!(io::stdout(), "{address}\t{result}")?,
            Err(error) => {
                eprintln!("{address}\t{}", printable(&error.to_string()));
                failures += 1;
            }
        }
    }
    match (count, failures) {
        (0, _) => Err(format!("no server announces {name}; `bidloop call --all` lists the functions").into()),
        (_, 0) => Ok(()),
        _ => Err(format!("{name} failed on {failures} of {count} servers").into()),
    }
}

fn list_all(cluster: &Cluster) -> Result {
    let (servers, mut functions) = (cluster.servers(), BTreeMap::new());
    if servers.is_empty() {
        return Err(
            "no server has announced itself in this Redis; check --redis, and the servers' --rpc-advertise".into()
        );
    }
    for (address, client) in servers {
        functions.extend(client.list("").map_err(|error| format!("{address}: {}", printable(&error.to_string())))?);
    }
    print_functions(&functions)
}

fn print_functions(functions: &BTreeMap<String, Description>) -> Result {
    for (name, Description { doc, arglists }) in functions {
        let parameters = arglists.iter().flatten().take(1).flatten().map(|name| name.as_str().unwrap_or("_"));
        let (parameters, doc) = (Vec::from_iter(parameters).join(", "), doc.as_deref().unwrap_or_default());
        writeln!(io::stdout(), "{}", printable(&format!("{name} [{parameters}]")))?;
        doc.lines().try_for_each(|line| writeln!(io::stdout(), "    {}", printable(line.trim())))?;
    }
    Ok(())
}

fn explain_call(name: &str, error: &Error) -> String {
    let explanation = explain(error);
    if explanation.starts_with(name) { explanation } else { format!("{name}: {explanation}") }
}

pub(super) fn explain(error: &Error) -> String {
    let cure = match error {
        Error::NoSuchFunction => "; `bidloop call` lists them",
        Error::NotSent(cause) if cause.starts_with("cannot reach") => "; start `bidloop serve`, or give its --rpc",
        Error::TimedOut => "; --timeout allows more",
        _ => "",
    };
    printable(&error.to_string()) + cure
}

/// A server's text must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
