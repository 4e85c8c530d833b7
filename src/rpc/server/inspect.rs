//! What a server tells about itself, in EDN: its functions, and the clients that have said hello.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use slab::Slab;

use crate::rpc::{Format, Functions};
use crate::sys::lock;
use crate::text::time;

/// What an answer's length field can count.
const MAX_ANSWER_BYTES: usize = u16::MAX as usize;
/// How much is kept of a client's name and version.
const LONGEST_GREETING: usize = 200;

/// Workers add to the list and remove from it, once for each connection; business threads read it.
pub(super) struct Clients {
    started_ms: i64,
    descriptions: Mutex<Slab<String>>,
}

/// Keeps a client on the list.
pub(super) struct Presence(Arc<Clients>, usize);

impl Clients {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self { started_ms: time::now_ms(), descriptions: Mutex::default() })
    }

    pub(super) fn greet(self: &Arc<Self>, peer: SocketAddr, library: &[u8], name: &[u8]) -> Presence {
        let [library, name] =
            [library, name].map(|text| quoted(&String::from_utf8_lossy(&text[..text.len().min(LONGEST_GREETING)])));
        let now = instant(time::now_ms());
        let description = format!("{{:addr \"/{peer}\", :name {name}, :version {library}, :connected-on {now}}}");
        Presence(self.clone(), lock(&self.descriptions).insert(description))
    }

    /// Lists as many clients as fit.
    fn describe(&self) -> String {
        let (started, version) = (instant(self.started_ms), env!("CARGO_PKG_VERSION"));
        let (mut text, end) =
            ("{:connected-clients (".to_owned(), format!("), :started-on {started}, :version \"{version}\"}}"));
        for (_, description) in lock(&self.descriptions).iter() {
            if text.len() + description.len() + end.len() > MAX_ANSWER_BYTES {
                break;
            }
            text.extend([description, " "]);
        }
        text.trim_end().to_owned() + &end
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        lock(&self.0.descriptions).remove(self.1);
    }
}

/// `None` if the question makes no sense, or its answer does not fit in a packet.
pub(super) fn answer(command: u8, argument: &[u8], functions: &Functions, clients: &Clients) -> Option<Vec<u8>> {
    let argument = Format::Edn.decode::<Option<String>>(argument).ok()?.unwrap_or_default();
    let answer = match command {
        0 => {
            let names = Vec::from_iter(functions.names().into_iter().filter(|name| name.starts_with(&argument)));
            Format::Edn.encode(&names).ok()?
        }
        1 => functions.find(&argument).map_or("{}".into(), |function| {
            let name = function.name.rsplit('/').next().unwrap_or_default();
            // A symbol cannot start with a digit.
            let name = if name.starts_with(char::is_alphabetic) { name.to_owned() } else { quoted(name) };
            let (doc, parameters) = (quoted(&function.doc), function.parameters.join(" "));
            format!("{{:name {name}, :doc {doc}, :arglists ([{parameters}])}}").into()
        }),
        2 => clients.describe().into(),
        _ => return None,
    };
    Some(answer).filter(|answer| answer.len() <= MAX_ANSWER_BYTES)
}

/// Any JSON string is an EDN string too.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn instant(ms: i64) -> String {
    format!("#inst \"{}\"", time::format_rfc3339(ms))
}
