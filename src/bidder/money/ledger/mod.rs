//! The tables: the ledger proper, which goes on to PostgreSQL, and what an instance must remember by itself.
//!
//! Any thread may write. Reading blocks, and is for the archive thread and the blocking pool.

mod export;
mod latecomers;
mod totals;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use export::{Selection, export};
pub(super) use totals::Days;
pub(in crate::bidder) use totals::Tally;

use super::messages::{Applied, Limit, Pause, Peer, Stated};
use super::{Kind, Notice, due_at_earliest};
use crate::bidder::Error;
use crate::engine::Promise;
use crate::engine::runtime::random;
use crate::store::{self, Column, Reader, Rows, Store, Table, Value, Writer};
use latecomers::Latecomers;

/// One row for each bid and kind. The id is the bid's, a dash and the kind, so ids sort by due time.
pub static NOTICES: Table = Table::new(
    "notices",
    1,
    &[
        Column::text("id"),
        Column::text("kind"),
        Column::integer("time"),
        Column::integer("bid_time"),
        Column::integer("day"),
        Column::text("exchange"),
        Column::text("auction"),
        Column::text("bid"),
        Column::text("campaign"),
        Column::text("creative"),
        Column::text("deal"),
        Column::text("currency"),
        Column::text("raw_price"),
        Column::text("loss_reason"),
        Column::integer("bid_nanos"),
        Column::integer("cost_nanos"),
        Column::integer("charged"),
        Column::integer("estimated"),
        Column::integer("late"),
    ],
)
.indexes(&[&["time"]])
.essential()
.expires_by("time");

static PAUSES: Table = Table::new(
    "pauses",
    1,
    &[Column::text("id"), Column::integer("time"), Column::text("campaign"), Column::integer("paused")],
)
.essential();

/// Budgets that reloads have changed. They bind the instances that loaded their own files earlier.
static LIMITS: Table = Table::new(
    "limits",
    1,
    &[Column::text("id"), Column::integer("time"), Column::text("campaign"), Column::text("budgets")],
)
.indexes(&[&["time"]])
.essential();

static BID_COUNTS: Table = Table::new(
    "bid_counts",
    1,
    &[
        Column::text("id"),
        Column::integer("time"),
        Column::text("campaign"),
        Column::integer("day"),
        Column::integer("bids"),
    ],
)
.indexes(&[&["day"]])
.essential()
.expires_by("time");

/// One row for each round that opened or closed holds, until the last of them has lapsed.
static HOLDS: Table = Table::new(
    "holds",
    1,
    &[Column::text("id"), Column::integer("time"), Column::integer("due"), Column::text("holds")],
)
.indexes(&[&["due"]])
.local()
.essential();

static INSTANCE: Table =
    Table::new("instance", 1, &[Column::integer("id"), Column::text("memory")]).local().essential();

/// What a client may fill a price or a reason with.
const MAX_RAW_CHARACTERS: usize = 128;
/// A notice that has waited this long for PostgreSQL is a latecomer. It is well within the lag of folding.
const OVERDUE_MS: i64 = 60_000;

pub(super) type Written = Promise<(), store::Error>;

/// What an instance knows about itself and the others, through restarts.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Memory {
    pub(super) id: String,
    pub(super) peers: Vec<Peer>,
    pub(super) skew_ms: i64,
    /// That of its first hold.
    pub(super) currency: Option<String>,
    /// The last that Redis told it of.
    pub(super) epoch: String,
    /// Whether it last ran with PostgreSQL.
    is_shared: bool,
    revision: i64,
    /// When its last hold is due.
    #[serde(skip)]
    pub(super) last_due_ms: i64,
}

impl Memory {
    fn read(reader: &Reader) -> Result<Self, Error> {
        let mut memory = Self { id: format!("{:016x}", random()), ..Self::default() };
        reader.journal("SELECT memory FROM instance ORDER BY id DESC LIMIT 1", &[], |row| {
            memory = serde_json::from_str(text(&row[0]))?;
            Ok::<_, Error>(())
        })?;
        Ok(memory)
    }

    fn write(&mut self, instance: &Writer) -> Written {
        self.revision += 1;
        let written = instance.write_row(&[self.revision.into(), to_json(self).into()]);
        instance.delete("id < (SELECT max(id) FROM instance)", &[]);
        written
    }
}

/// When forwarding was last looked at, and Redis's epoch then.
#[derive(Clone, Default)]
pub(super) struct Watch {
    pub(super) time_ms: i64,
    pub(super) epoch: String,
}

pub(in crate::bidder) struct Ledger {
    /// Alike for instances that share their notices.
    name: String,
    reader: Reader,
    notices: Writer,
    pauses: Writer,
    limits: Writer,
    bid_counts: Writer,
    holds: Writer,
    instance: Writer,
    totals: Writer,
    pub(super) latecomers: Latecomers,
}

impl Ledger {
    pub(super) fn open(store: &Store) -> Result<(Self, Memory), Error> {
        let (reader, is_shared) = (store.reader().clone(), store.reader().has_database());
        let (instance, totals) = (store.attach(&INSTANCE)?, store.attach(&totals::TOTALS)?);
        let (latecomers, mut memory) = (Latecomers::open(store)?, Memory::read(&reader)?);
        if memory.is_shared && !is_shared && memory.currency.is_some() {
            let cause = "this data folder's ledger is in PostgreSQL, and budgets would forget what it has spent";
            let cure = "give --database, or start afresh with an empty data folder and Redis";
            return Err(Error::Invalid(format!("{cause}; {cure}")));
        }
        let is_new = memory.revision == 0;
        // First, because what follows cannot be undone. It can be repeated.
        if is_new || memory.is_shared != is_shared {
            memory.is_shared = is_shared;
            memory.write(&instance).wait()?;
        }
        // Notices begin to leave the journal as soon as their table is attached.
        if is_shared && !is_new {
            totals::carry_over(&reader, &memory.id, &totals, &latecomers)?;
            latecomers.expect_journal(&memory.epoch)?;
        }
        let ledger = Self {
            name: if is_shared { "postgres".into() } else { memory.id.clone() },
            reader,
            notices: store.attach(&NOTICES)?,
            pauses: store.attach(&PAUSES)?,
            limits: store.attach(&LIMITS)?,
            bid_counts: store.attach(&BID_COUNTS)?,
            holds: store.attach(&HOLDS)?,
            instance,
            totals,
            latecomers,
        };
        // No budget needs them, so retention may take them all.
        ledger.bid_counts.spare("FALSE", &[]);
        memory.last_due_ms = ledger.reader.journal_number("SELECT max(due) FROM holds", &[])?.unwrap_or(0);
        Ok((ledger, memory))
    }

    pub(super) fn name(&self) -> String {
        self.name.clone()
    }

    /// Whether it is in PostgreSQL, and so covers every instance.
    pub(in crate::bidder) fn is_shared(&self) -> bool {
        self.reader.has_database()
    }

    pub(super) fn write_memory(&self, memory: &mut Memory) -> Written {
        memory.write(&self.instance)
    }

    pub(super) fn write_notice(&self, notice: &Notice, time_ms: i64, charges_wins: bool) -> (Applied, Written) {
        let Notice { kind, claim, .. } = *notice;
        let (bid, stated) = (claim.bid.to_string(), notice.stated_nanos());
        let is_charged = kind.is_charged(charges_wins);
        let cost_nanos = if kind == Kind::Loss { 0 } else { stated.unwrap_or(claim.cost_nanos) };
        let flag = |is_set: bool| Value::Integer(is_set.into());
        let row = [
            format!("{bid}-{}", kind.name()).into(),
            kind.name().into(),
            time_ms.into(),
            claim.time_ms.into(),
            i64::from(claim.day).into(),
            storable(claim.exchange),
            storable(claim.auction),
            bid.as_str().into(),
            claim.campaign.into(),
            storable(claim.creative),
            storable(claim.deal),
            claim.currency.as_str().into(),
            storable(shortened(notice.price)),
            storable(shortened(notice.reason)),
            claim.cost_nanos.into(),
            cost_nanos.into(),
            flag(is_charged),
            flag(kind != Kind::Loss && stated.is_none()),
            flag(notice.is_late(time_ms)),
        ];
        let applied = Applied::new(
            &bid,
            kind,
            claim.campaign,
            claim.day.into(),
            claim.cost_nanos,
            is_charged.then_some(cost_nanos),
        );
        (applied, self.notices.write_row(&row))
    }

    pub(super) fn write_pause(&self, pause: &Pause) -> Written {
        let (campaign, paused) = (&*pause.campaign, i64::from(pause.paused));
        self.pauses.write_row(&[new_id(pause.time).into(), pause.time.into(), campaign.into(), paused.into()])
    }

    pub(super) fn write_limits(&self, time_ms: i64, limits: &[Limit]) -> Result<(), Error> {
        let mut rows = Rows::new(&LIMITS);
        for Limit { campaign, budgets, .. } in limits {
            rows.push(&[new_id(time_ms).into(), time_ms.into(), (**campaign).into(), to_json(budgets).into()])?;
        }
        Ok(self.limits.write(rows).wait()?)
    }

    pub(super) fn write_holds(&self, time_ms: i64, holds: &[Stated]) -> Written {
        let due_ms = holds.iter().map(Stated::due_ms).max().unwrap_or(0);
        self.holds.write_row(&[new_id(time_ms).into(), time_ms.into(), due_ms.into(), to_json(&holds).into()])
    }

    pub(super) fn delete_holds_due_before(&self, time_ms: i64) -> Result<(), Error> {
        if self.reader.journal_number("SELECT min(due) FROM holds", &[])?.is_some_and(|due_ms| due_ms < time_ms) {
            self.holds.delete("due < $1", &[time_ms.into()]).wait()?;
        }
        Ok(())
    }

    pub(super) fn write_bid_counts(&self, time_ms: i64, counts: &BTreeMap<(Box<str>, i32), i64>) -> Written {
        let (mut rows, id) = (Rows::new(&BID_COUNTS), new_id(time_ms));
        let pushed = counts.iter().enumerate().try_for_each(|(number, ((campaign, day), bids))| {
            let (id, day) = (format!("{id}-{number}"), i64::from(*day));
            rows.push(&[id.into(), time_ms.into(), (**campaign).into(), day.into(), (*bids).into()])
        });
        pushed.map_or_else(|error| Promise::ready(Err(error)), |()| self.bid_counts.write(rows))
    }

    /// The time of the oldest notice that PostgreSQL may lack.
    pub(super) fn oldest_unforwarded(&self) -> Result<Option<i64>, Error> {
        Ok(if self.is_shared() { self.reader.journal_number("SELECT min(time) FROM notices", &[])? } else { None })
    }

    /// Tells all instances of notices that were overdue, once PostgreSQL has them.
    pub(super) fn watch_forwarding(&self, last: &Watch, now_ms: i64) -> Result<(), Error> {
        // A machine that was suspended may have forwarded some unseen. Before any epoch, its clock is only a guess.
        if self.is_shared() && !last.epoch.is_empty() && last.time_ms < now_ms - OVERDUE_MS {
            self.latecomers.expect(due_at_earliest(last.time_ms - OVERDUE_MS), &last.epoch)?;
        }
        match self.oldest_unforwarded()? {
            Some(oldest_ms) if oldest_ms < now_ms - OVERDUE_MS => self.latecomers.expect_journal(&last.epoch),
            _ => self.latecomers.announce(now_ms),
        }
    }

    /// Waits for the overdue notices, if there are any, to tell of them.
    pub(super) fn finish_forwarding(&self, now_ms: i64, patience: Duration) -> Result<(), Error> {
        if self.latecomers.are_expected()? {
            self.notices.wait_until_forwarded(patience)?;
        }
        self.latecomers.announce(now_ms)
    }

    pub(super) fn holds_since(
        &self,
        time_ms: i64,
        mut each: impl FnMut(Stated) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.reader.journal("SELECT holds FROM holds WHERE time >= $1", &[time_ms.into()], |row| {
            serde_json::from_str::<Vec<Stated>>(text(&row[0]))?.into_iter().try_for_each(&mut each)
        })
    }

    pub(super) fn pauses_since(
        &self,
        time_ms: i64,
        mut each: impl FnMut(Pause) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let sql = "SELECT campaign, paused, time FROM pauses WHERE time >= $1 ORDER BY time DESC";
        self.reader.everywhere(sql, &[time_ms.into()], |row| {
            each(Pause { campaign: text(&row[0]).into(), paused: number(&row[1]) == 1, time: number(&row[2]) })
        })
    }

    /// At least the latest of each campaign.
    pub(super) fn limits_since(
        &self,
        time_ms: i64,
        mut each: impl FnMut(Limit) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let sql = "SELECT campaign, budgets, time FROM limits WHERE time >= $1
                   AND (campaign, time) IN (SELECT campaign, max(time) FROM limits WHERE time >= $1 GROUP BY campaign)";
        self.reader.everywhere(sql, &[time_ms.into()], |row| {
            let budgets = serde_json::from_str(text(&row[1]))?;
            each(Limit { campaign: text(&row[0]).into(), budgets, time: row[2].as_integer() })
        })
    }

    /// At least the notices received since `time_ms` for bids due from `horizon_ms`, less the losses of bids due
    /// before `live_ms`, which have no hold left to give back.
    pub(super) fn notices_since(
        &self,
        [time_ms, horizon_ms, live_ms]: [i64; 3],
        mut each: impl FnMut(Applied) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (column, from) = if time_ms > horizon_ms { ("time", time_ms.into()) } else { ("id", first_id(horizon_ms)) };
        // The second condition is put so that no database takes it for a range of the index on `id`.
        let sql = format!(
            "SELECT bid, kind, campaign, day, bid_nanos, cost_nanos, charged FROM notices
             WHERE {column} >= $1 AND (kind <> 'loss' OR bid >= $2)"
        );
        self.reader.everywhere(&sql, &[from, first_id(live_ms)], |row| {
            let kind =
                Kind::ALL.into_iter().find(|kind| kind.name() == text(&row[1])).ok_or("a notice of no known kind")?;
            let charge = (number(&row[6]) == 1).then(|| number(&row[5]));
            each(Applied::new(text(&row[0]), kind, text(&row[2]), number(&row[3]), number(&row[4]), charge))
        })
    }
}

/// Sorts before the ids of all bids that are due at or after a whole second, and after the others.
fn first_id(due_ms: i64) -> Value<'static> {
    format!("{:08x}", (due_ms / 1000).clamp(0, u32::MAX.into())).into()
}

fn new_id(time_ms: i64) -> String {
    format!("{time_ms:011x}-{:016x}", random())
}

fn text<'a>(value: &'a Value) -> &'a str {
    value.as_text().unwrap_or_default()
}

fn number(value: &Value) -> i64 {
    value.as_integer().unwrap_or_default()
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("plain data")
}

/// SQL text cannot hold NUL, and a notice must not be refused for one.
fn storable(text: &str) -> Value<'_> {
    if text.contains('\0') { text.replace('\0', "\u{fffd}").into() } else { text.into() }
}

fn shortened(text: &str) -> &str {
    &text[..text.char_indices().nth(MAX_RAW_CHARACTERS).map_or(text.len(), |(end, _)| end)]
}
