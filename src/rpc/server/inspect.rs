//! What a server tells about itself, in EDN: its functions, and the clients that have said hello.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use slab::Slab;

use crate::rpc::format::Format;
use crate::rpc::functions::{Function, Functions};
use crate::rpc::wire::inspection;
use crate::sys::lock;
use crate::text::time;

/// What an answer's length field can count.
const MAX_ANSWER_BYTES: usize = u16::MAX as usize;
/// How much is kept of a client's name and version.
const MAX_HELLO_BYTES: usize = 200;

/// Workers add to the list and remove from it, once for each connection; business threads read it.
pub(super) struct ClientList {
    started_ms: i64,
    descriptions: Mutex<Slab<String>>,
}

/// Keeps a client on the list.
pub(super) struct ListedClient {
    list: Arc<ClientList>,
    key: usize,
}

impl ClientList {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self { started_ms: time::now_ms(), descriptions: Mutex::default() })
    }

    pub(super) fn add(self: &Arc<Self>, peer: SocketAddr, library: &[u8], name: &[u8]) -> ListedClient {
        let shown = |text: &[u8]| quoted(&String::from_utf8_lossy(&text[..text.len().min(MAX_HELLO_BYTES)]));
        let description = format!(
            "{{:addr \"/{peer}\", :name {}, :version {}, :connected-on {}}}",
            shown(name),
            shown(library),
            instant(time::now_ms())
        );
        let key = lock(&self.descriptions).insert(description);
        ListedClient { list: self.clone(), key }
    }

    /// Lists as many clients as fit.
    fn describe(&self) -> String {
        let mut text = "{:connected-clients (".to_owned();
        let end = format!("), :started-on {}, :version \"{}\"}}", instant(self.started_ms), env!("CARGO_PKG_VERSION"));
        for (_, description) in lock(&self.descriptions).iter() {
            if text.len() + description.len() + end.len() > MAX_ANSWER_BYTES {
                break;
            }
            text.extend([description, " "]);
        }
        text.trim_end().to_owned() + &end
    }
}

impl Drop for ListedClient {
    fn drop(&mut self) {
        lock(&self.list.descriptions).remove(self.key);
    }
}

/// `None` if the question makes no sense, or its answer does not fit in a packet.
pub(super) fn answer(command: u8, argument: &[u8], functions: &Functions, clients: &ClientList) -> Option<Vec<u8>> {
    let argument = Format::Edn.decode::<Option<String>>(argument).ok()?.unwrap_or_default();
    let answer = match command {
        inspection::FUNCTIONS => {
            let mut names = functions.names();
            names.retain(|name| name.starts_with(&argument));
            Format::Edn.encode(&names).ok()?
        }
        inspection::DESCRIPTION => match functions.find(&argument) {
            Some(function) => describe(&function).into_bytes(),
            None => b"{}".to_vec(),
        },
        inspection::CLIENTS => clients.describe().into_bytes(),
        _ => return None,
    };
    (answer.len() <= MAX_ANSWER_BYTES).then_some(answer)
}

fn describe(function: &Function) -> String {
    let name = function.name.rsplit('/').next().unwrap_or_default();
    // A symbol cannot start with a digit.
    let name = if name.starts_with(char::is_alphabetic) { name.to_owned() } else { quoted(name) };
    format!("{{:name {name}, :doc {}, :arglists ([{}])}}", quoted(&function.doc), function.parameters.join(" "))
}

/// Any JSON string is an EDN string too.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn instant(ms: i64) -> String {
    format!("#inst \"{}\"", time::format_rfc3339(ms))
}
