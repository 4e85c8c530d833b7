//! Lua scripts, which Redis knows by their SHA-1.

use std::sync::Arc;

use super::catalog::Effect;
use super::command::Form;
use super::{Command, Value};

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
        let encode = |words: [&str; 2]| {
            let mut bytes = Vec::new();
            words.iter().for_each(|word| Value::Bytes(word.as_bytes()).encode(&mut bytes));
            bytes
        };
        let (eval, evalsha) = (encode(["EVAL", &source]), encode(["EVALSHA", &hex(digest)]));
        Self(Arc::new(Prepared { source, digest, eval, evalsha }))
    }

    /// Starts a call. Its first `keys` arguments are KEYS, and the rest ARGV.
    pub fn call(&self, keys: usize) -> Command {
        Command::empty(Form::Script(self.clone()), Effect::Writes).arg(keys)
    }

    /// The Lua text.
    pub fn source(&self) -> &str {
        &self.0.source
    }

    /// The name that Redis knows it by.
    pub fn sha(&self) -> String {
        hex(self.0.digest)
    }

    /// The command that compiles it without running it.
    pub(crate) fn load(&self) -> Command {
        Command::new("SCRIPT").arg("LOAD").arg(self.source()).idempotent()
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

/// SHA-1 as in RFC 3174. Here it is a name, not a defence.
fn sha1(message: &[u8]) -> Digest {
    let mut padded = [message, &[0x80]].concat();
    padded.resize((padded.len() + 8).next_multiple_of(64) - 8, 0);
    padded.extend((message.len() as u64 * 8).to_be_bytes());
    let mut digest: Digest = [0x6745_2301, 0xefcd_ab89, 0x98ba_dcfe, 0x1032_5476, 0xc3d2_e1f0];
    for block in padded.chunks(64) {
        let mut words = Vec::from_iter(block.as_chunks().0.iter().copied().map(u32::from_be_bytes));
        for at in 16..80 {
            words.push((words[at - 3] ^ words[at - 8] ^ words[at - 14] ^ words[at - 16]).rotate_left(1));
        }
        let mixed = words.into_iter().enumerate().fold(digest, |[a, b, c, d, e], (round, word)| {
            let (mix, constant) = match round / 20 {
                0 => (b & c | !b & d, 0x5a82_7999),
                1 => (b ^ c ^ d, 0x6ed9_eba1),
                2 => (b & c | b & d | c & d, 0x8f1b_bcdc),
                _ => (b ^ c ^ d, 0xca62_c1d6),
            };
            let sum = [mix, e, constant, word].into_iter().fold(a.rotate_left(5), u32::wrapping_add);
            [sum, a, b.rotate_left(30), c, d]
        });
        digest = std::array::from_fn(|at| digest[at].wrapping_add(mixed[at]));
    }
    digest
}
