//! What the client must know about Redis's commands. Any command that is not named here works too.

use super::resp::Items;

const MAX_NAME_BYTES: usize = 24;

/// How a command may use a connection that everyone shares.
#[derive(Clone, Copy, PartialEq, Debug)]
pub(super) enum Effect {
    /// Safe to send again.
    Reads,
    Writes,
    /// Its arguments decide: see [`objection`].
    Suspect,
}

/// The word in capitals. One that must be changed, and is longer than any command's name, becomes a question mark.
#[inline(always)]
fn in_capitals<'a>(word: &'a [u8], buffer: &'a mut [u8; MAX_NAME_BYTES]) -> &'a [u8] {
    if !word.iter().any(u8::is_ascii_lowercase) {
        return word;
    }
    let Some(capitals) = buffer.get_mut(..word.len()) else { return b"?" };
    capitals.copy_from_slice(word);
    capitals.make_ascii_uppercase();
    capitals
}

/// It is inlined so that, for a name in the source, the compiler finds the answer.
#[inline(always)]
#[rustfmt::skip]
pub(super) fn effect(name: &[u8]) -> Effect {
    match in_capitals(name, &mut [0; _]) {
        b"GET" | b"MGET" | b"GETRANGE" | b"STRLEN" | b"GETBIT" | b"BITCOUNT" | b"EXISTS" | b"TYPE" | b"TTL" | b"PTTL"
        | b"HGET" | b"HMGET" | b"HGETALL" | b"HKEYS" | b"HVALS" | b"HLEN" | b"HEXISTS" | b"HSCAN"
        | b"LRANGE" | b"LINDEX" | b"LLEN" | b"SMEMBERS" | b"SISMEMBER" | b"SMISMEMBER" | b"SCARD" | b"SSCAN"
        | b"ZRANGE" | b"ZREVRANGE" | b"ZRANGEBYSCORE" | b"ZSCORE" | b"ZMSCORE" | b"ZRANK" | b"ZCARD" | b"ZCOUNT"
        | b"ZSCAN" | b"XRANGE" | b"XREVRANGE" | b"XLEN" | b"PFCOUNT" | b"SCAN" | b"DBSIZE"
        | b"PING" | b"ECHO" | b"INFO" | b"TIME" | b"ROLE" | b"EVAL_RO" | b"EVALSHA_RO" | b"FCALL_RO" => Effect::Reads,
        b"XREAD" | b"XREADGROUP" | b"CLIENT" | b"SCRIPT" => Effect::Suspect,
        name if objection_to(name).is_some() => Effect::Suspect,
        _ => Effect::Writes,
    }
}

#[rustfmt::skip]
fn objection_to(name: &[u8]) -> Option<&'static str> {
    Some(match name {
        b"" => "is empty; give a command's name",
        b"BLPOP" | b"BRPOP" | b"BRPOPLPUSH" | b"BLMOVE" | b"BLMPOP" | b"BZPOPMIN" | b"BZPOPMAX" | b"BZMPOP" =>
            "would block the shared connection; use the same command without the B, and try again later",
        b"WAIT" | b"WAITAOF" =>
            "would block the shared connection; set min-replicas-to-write or appendfsync on the server",
        b"SUBSCRIBE" | b"PSUBSCRIBE" | b"SSUBSCRIBE" | b"UNSUBSCRIBE" | b"PUNSUBSCRIBE" | b"SUNSUBSCRIBE" =>
            "would take over the shared connection; use a stream, with XADD and XREAD",
        b"MONITOR" | b"SYNC" | b"PSYNC" | b"REPLCONF" => "would take over the shared connection; use redis-cli",
        b"WATCH" | b"UNWATCH" => "would watch on behalf of every caller; read and write in one Script",
        b"MULTI" | b"EXEC" | b"DISCARD" => "would take in other callers' commands; use Client::transaction",
        b"SELECT" | b"AUTH" | b"HELLO" => "would change the connection for every caller; put it in the URL",
        b"RESET" | b"QUIT" | b"ASKING" | b"READONLY" | b"READWRITE" =>
            "would change the connection for every caller; leave that to the client, or drop it",
        _ => return None,
    })
}

fn words(items: Items<'_>) -> impl Iterator<Item = &[u8]> + Clone {
    items.filter_map(|word| word.as_bytes())
}

/// Why this command cannot share a pipeline, and what to use instead.
pub(super) fn objection(command: Items) -> Option<String> {
    let mut words = words(command);
    let name = words.next()?;
    let second_is = |word: &[u8]| words.clone().next().is_some_and(|second| second.eq_ignore_ascii_case(word));
    let why = match in_capitals(name, &mut [0; _]) {
        b"CLIENT" if second_is(b"REPLY") => Some("REPLY would shift every caller's replies; drop the promise instead"),
        b"SCRIPT" if second_is(b"DEBUG") => Some("DEBUG would take over the shared connection; use redis-cli --ldb"),
        b"XREAD" | b"XREADGROUP" if stream_options(words.clone()).blocks => {
            Some("with BLOCK would block the shared connection; leave BLOCK out, and try again later")
        }
        name => objection_to(name),
    }?;
    Some(format!("the command {} {why}", name.escape_ascii()))
}

/// What the arguments of XREAD or XREADGROUP say.
struct StreamOptions<'a> {
    blocks: bool,
    first_stream: Option<&'a [u8]>,
}

fn stream_options<'a>(mut words: impl Iterator<Item = &'a [u8]>) -> StreamOptions<'a> {
    let mut blocks = false;
    while let Some(word) = words.next().filter(|word| !word.eq_ignore_ascii_case(b"STREAMS")) {
        blocks |= word.eq_ignore_ascii_case(b"BLOCK");
        if word.eq_ignore_ascii_case(b"GROUP") {
            // A group and a consumer may have any names.
            words.nth(1);
        }
    }
    StreamOptions { blocks, first_stream: words.next() }
}

/// The key that decides a command's node. A wrong guess costs a redirect, not a wrong result.
#[rustfmt::skip]
pub(super) fn first_key(command: Items<'_>) -> Option<&[u8]> {
    let mut words = words(command);
    match in_capitals(words.next()?, &mut [0; _]) {
        b"PING" | b"ECHO" | b"INFO" | b"SCAN" | b"KEYS" | b"CONFIG" | b"CLIENT" | b"CLUSTER" | b"SCRIPT" | b"FUNCTION"
        | b"COMMAND" | b"ACL" | b"SLOWLOG" | b"FLUSHALL" | b"FLUSHDB" => None,
        b"BITOP" | b"OBJECT" | b"MEMORY" | b"XGROUP" | b"XINFO" | b"LMPOP" | b"ZMPOP" | b"SINTERCARD" | b"ZINTERCARD"
        | b"ZUNION" | b"ZINTER" | b"ZDIFF" => words.nth(1),
        b"EVAL" | b"EVALSHA" | b"FCALL" | b"EVAL_RO" | b"EVALSHA_RO" | b"FCALL_RO" => {
            words.next();
            script_key(words)
        }
        b"XREAD" | b"XREADGROUP" => stream_options(words).first_stream,
        _ => words.next(),
    }
}

/// The first key of a script's call, given the count of keys and what follows it.
pub(super) fn script_key<'a>(mut words: impl Iterator<Item = &'a [u8]>) -> Option<&'a [u8]> {
    let count = words.next()?;
    if count == b"0" { None } else { words.next() }
}
