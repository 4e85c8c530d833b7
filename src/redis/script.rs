//! Lua scripts, which Redis knows by their SHA-1.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::resp::Value;
use super::sha1::sha1;

const MAX_LOCAL_HANDLES: usize = 256;

thread_local! {
    /// By the address of what they share, which no other script can have while the handle lives.
    static LOCAL_HANDLES: RefCell<BTreeMap<usize, Arc<Script>>> = const { RefCell::new(BTreeMap::new()) };
}

/// A Lua script. Clones share it.
///
/// Nothing needs registering: the first call on each connection carries the source, and later ones the
/// SHA alone. If Redis has forgotten it since, the call is repeated with the source.
#[derive(Clone)]
pub struct Script(Arc<Prepared>);

struct Prepared {
    source: String,
    digest: Digest,
    /// The first two strings of a call, in each form.
    eval: Vec<u8>,
    evalsha: Vec<u8>,
}

pub(super) type Digest = [u32; 5];

impl Script {
    /// Talks to no server. [`Client::load`](super::Client::load) finds out whether it compiles.
    pub fn new(source: impl Into<String>) -> Self {
        let source = source.into();
        let digest = sha1(source.as_bytes());
        let eval = encode("EVAL", &source);
        let evalsha = encode("EVALSHA", &hex(digest));
        Self(Arc::new(Prepared { source, digest, eval, evalsha }))
    }

    /// The Lua text.
    pub fn source(&self) -> &str {
        &self.0.source
    }

    /// The name that Redis knows it by.
    pub fn sha(&self) -> String {
        hex(self.0.digest)
    }

    /// A handle for a command to hold. Each thread counts references of its own, because to clone the script
    /// for every call would be a write to a cache line that all threads share.
    pub(super) fn local_handle(&self) -> Arc<Self> {
        let found = LOCAL_HANDLES.try_with(|handles| {
            let mut handles = handles.borrow_mut();
            if handles.len() > MAX_LOCAL_HANDLES {
                handles.clear();
            }
            handles.entry(Arc::as_ptr(&self.0).addr()).or_insert_with(|| Arc::new(self.clone())).clone()
        });
        // The table is gone if the thread is ending.
        found.unwrap_or_else(|_| Arc::new(self.clone()))
    }

    pub(super) fn digest(&self) -> Digest {
        self.0.digest
    }

    pub(super) fn opening(&self, with_source: bool) -> &[u8] {
        if with_source { &self.0.eval } else { &self.0.evalsha }
    }
}

fn hex(digest: Digest) -> String {
    digest.map(|word| format!("{word:08x}")).concat()
}

fn encode(command: &str, argument: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    Value::Bytes(command.as_bytes()).encode(&mut bytes);
    Value::Bytes(argument.as_bytes()).encode(&mut bytes);
    bytes
}
