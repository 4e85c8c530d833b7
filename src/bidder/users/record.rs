//! Reads a user's hash, in place.

use std::ops::Range;

use super::caps::Counts;
use super::keys;
use crate::bidder::auction::Auction;
use crate::bidder::budget::UnixMs;
use crate::redis::{self, Command, FromReply, Reply, Value};

/// What is known of the person behind a request.
#[derive(Clone, Copy)]
pub struct User<'a> {
    id: Option<&'a str>,
    segments: &'a [u8],
    timed_segments: &'a [u8],
    now: UnixMs,
}

impl<'a> User<'a> {
    pub(in crate::bidder) fn new(id: Option<&'a str>, record: Option<&'a Record>, now: UnixMs) -> Self {
        let segments = record.map(Record::segments).unwrap_or_default();
        let timed_segments = record.map(Record::timed_segments).unwrap_or_default();
        Self { id, segments, timed_segments, now }
    }

    /// The auction's user, with the segments left out where the request's privacy signals bar them.
    #[inline]
    pub(in crate::bidder) fn in_auction(auction: &'a Auction, record: Option<&'a Record>, now: UnixMs) -> Self {
        Self::new(auction.user_id(), record.filter(|_| auction.may_use_segments()), now)
    }

    /// `None` if the request has none, or forbids using it.
    pub fn id(&self) -> Option<&'a str> {
        self.id
    }

    /// Empty if the user is unknown, or could not be looked up.
    pub fn segments(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let names = self.segment_names().filter_map(|name| str::from_utf8(name).ok());
        names.map(str::trim).filter(|name| !name.is_empty())
    }

    /// The segments as they are stored, which is quicker.
    pub(in crate::bidder) fn segment_names(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let timed = self.timed_segments().map(|(name, _)| name);
        self.segments.split(|byte| *byte == b',').chain(timed)
    }

    /// The segments that will expire, and when.
    pub(in crate::bidder) fn timed_segments(&self) -> impl Iterator<Item = (&'a [u8], UnixMs)> + use<'a> {
        let now = self.now;
        let entries = self.timed_segments.split(|byte| *byte == b',').filter_map(read_timed_segment);
        entries.filter(move |(_, expiry)| *expiry > now)
    }
}

fn read_timed_segment(entry: &[u8]) -> Option<(&[u8], UnixMs)> {
    let colon = entry.iter().position(|byte| *byte == b':')?;
    let expiry_s: u32 = str::from_utf8(&entry[..colon]).ok()?.parse().ok()?;
    Some((&entry[colon + 1..], UnixMs(i64::from(expiry_s) * 1000)))
}

/// A user's hash, as Redis sent it.
pub(in crate::bidder) struct Record {
    reply: Reply,
    /// Where in the reply each field lies. One that is missing is empty.
    fields: [Range<u32>; 3],
}

impl Record {
    /// The command that it answers.
    pub(super) fn command(id: &str) -> Command {
        let mut command = Command::new("HMGET");
        command.push(keys::user(id));
        command.push(keys::SEGMENTS);
        command.push(keys::TIMED_SEGMENTS);
        command.push(keys::OLD_IMPRESSIONS);
        command
    }

    fn segments(&self) -> &[u8] {
        self.field(0)
    }

    fn timed_segments(&self) -> &[u8] {
        self.field(1)
    }

    /// The impressions from bidloop 0.1 that still count.
    #[inline]
    pub fn old_impressions(&self, now: UnixMs) -> Counts {
        let mut counts = Counts::default();
        let mut rest = self.field(2);
        while let Some((campaign, expiry)) = take_old_impression(&mut rest) {
            if expiry > now {
                counts.add(&String::from_utf8_lossy(campaign));
            }
        }
        counts
    }

    fn field(&self, position: usize) -> &[u8] {
        let Range { start, end } = self.fields[position];
        &self.reply.as_wire()[start as usize..end as usize]
    }
}

fn take_old_impression<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8], UnixMs)> {
    let expiry_s = u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?);
    let _bid = rest.split_off(..28)?;
    let length = *rest.split_off_first()?;
    Some((rest.split_off(..usize::from(length))?, UnixMs(i64::from(expiry_s) * 1000)))
}

impl FromReply for Record {
    fn from_value(value: Value) -> Result<Self, redis::Error> {
        Self::from_reply(value.parse()?)
    }

    fn from_reply(reply: Reply) -> Result<Self, redis::Error> {
        let mut fields = [0..0, 0..0, 0..0];
        let Some(mut values) = reply.value().items() else { return Ok(Self { reply, fields }) };
        for field in &mut fields {
            if let Some(bytes) = values.next().and_then(Value::as_bytes) {
                let start = bytes.as_ptr().addr() - reply.as_wire().as_ptr().addr();
                *field = start as u32..(start + bytes.len()) as u32;
            }
        }
        Ok(Self { reply, fields })
    }
}
