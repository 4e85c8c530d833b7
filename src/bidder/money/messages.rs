//! The Lua scripts' arguments and replies, which are JSON. Times are Unix milliseconds, and amounts are micros
//! unless they say otherwise.

use serde::{Deserialize, Serialize};

use super::{Kind, Obstacle, micros_held};
use crate::bidder::auction::Reason;
use crate::bidder::campaigns::{Book, Campaign, Pacing};

const NANOS_PER_UNIT: i128 = 1_000_000_000;

/// Units and nanos, which Lua can add exactly however large the amount.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Sum(i64, i64);

impl From<i128> for Sum {
    fn from(nanos: i128) -> Self {
        Self(nanos.div_euclid(NANOS_PER_UNIT) as i64, nanos.rem_euclid(NANOS_PER_UNIT) as i64)
    }
}

/// One round's side of the conversation.
#[derive(Serialize)]
pub(super) struct Call {
    /// Names whatever this call starts.
    pub nonce: String,
    pub member: Member,
    pub book: BookTerms,
    /// The longest that a hold may be drawn on.
    pub life: i64,
    pub entries: Entries,
    pub asks: Vec<Ask>,
}

#[derive(Serialize)]
pub(super) struct Member {
    /// Belongs to the data folder.
    pub id: String,
    /// Belongs to the process.
    pub run: String,
    pub ledger: String,
    pub fingerprint: String,
    /// The last epoch heard of, and the last caught up in.
    pub epoch: String,
    pub caught_up: String,
    pub recall: String,
    /// All that was received before this is applied, or is in this call.
    pub mark: i64,
    /// All that was received before this is also in the ledger's final place.
    pub stored: i64,
    pub folded: i64,
    /// On its last call, when its last hold is due.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leaves: Option<i64>,
    pub peers: Vec<Peer>,
    /// For how long others may be silent, a new epoch stays closed, and a bid is remembered after it is due.
    pub silence: i64,
    pub grace: i64,
    pub memory: i64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Peer {
    pub id: String,
    joined: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    leaves: Option<i64>,
}

#[derive(Serialize)]
pub(super) struct BookTerms {
    utc_offset: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    loaded: Option<i64>,
    /// What money and days are counted in. A book with no campaigns counts neither.
    #[serde(skip_serializing_if = "Option::is_none")]
    units: Option<String>,
}

impl BookTerms {
    pub(super) fn of(book: &Book, loaded: Option<i64>) -> Self {
        let utc_offset = book.utc_offset_ms();
        let units = (!book.campaigns().is_empty()).then(|| format!("{}{utc_offset:+}", book.currency()));
        Self { utc_offset, loaded, units }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Budgets {
    #[serde(skip_serializing_if = "Option::is_none")]
    total: Option<Sum>,
    #[serde(skip_serializing_if = "Option::is_none")]
    daily: Option<Sum>,
}

impl Budgets {
    fn of(campaign: &Campaign) -> Self {
        let sum = |micros: Option<i64>| micros.map(|micros| (i128::from(micros) * 1000).into());
        Self { total: sum(campaign.budget().total_micros), daily: sum(campaign.budget().daily_micros) }
    }
}

#[derive(Serialize)]
pub(super) struct Terms {
    pub campaign: Box<str>,
    /// The price of one bid.
    pub need: i64,
    #[serde(flatten)]
    budgets: Budgets,
    even: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    start: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    finish: Option<i64>,
}

impl Terms {
    pub(super) fn of(campaign: &Campaign, need: i64) -> Self {
        Self {
            campaign: campaign.id().into(),
            need: need.max(1),
            budgets: Budgets::of(campaign),
            even: campaign.budget().pacing == Pacing::Even,
            start: campaign.start_ms(),
            finish: campaign.end_ms(),
        }
    }
}

#[derive(Serialize)]
pub(super) struct Ask {
    #[serde(with = "hexadecimal")]
    pub number: u64,
    pub terms: Terms,
    pub demand: Demand,
    pub window: i64,
}

/// How much an instance could use.
#[derive(Serialize)]
pub(super) struct Demand {
    /// One bid. It is sent with the terms.
    #[serde(skip)]
    pub need: i64,
    /// The bids that are waiting.
    pub waiting: i64,
    /// The rate to provide for, within the two bounds.
    pub per_second: i64,
    pub least: i64,
    pub most: i64,
}

/// What the ledger has to tell Redis.
#[derive(Default, Serialize)]
pub(super) struct Entries {
    pub holds: Vec<Stated>,
    pub notices: Vec<Applied>,
    pub pauses: Vec<Pause>,
    pub limits: Vec<Limit>,
    pub bases: Vec<Base>,
}

impl Entries {
    pub(super) fn len(&self) -> usize {
        self.holds.len() + self.notices.len() + self.pauses.len() + self.limits.len() + self.bases.len()
    }
}

/// A hold: its number, campaign, day, due time and amount. The journal has the same form.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Stated(#[serde(with = "hexadecimal")] u64, Box<str>, i32, i64, i64);

impl Stated {
    pub(super) fn new(number: u64, campaign: &str, grant: Grant) -> Self {
        Self(number, campaign.into(), grant.day, grant.due, grant.amount)
    }

    pub(super) fn due_ms(&self) -> i64 {
        self.3
    }
}

/// A notice: its bid, kind, campaign and day, the micros that it takes off the hold, and the nanos that it charges.
#[derive(Clone, Serialize)]
pub(super) struct Applied(Box<str>, &'static str, Box<str>, i64, i64, i64);

impl Applied {
    /// A win that is not charged leaves its money held for the bill.
    pub(super) fn new(bid: &str, kind: Kind, campaign: &str, day: i64, bid_nanos: i64, charge: Option<i64>) -> Self {
        let settles = if kind == Kind::Loss || charge.is_some() { micros_held(bid_nanos) } else { 0 };
        Self(bid.into(), kind.name(), campaign.into(), day, settles, charge.unwrap_or(0))
    }

    pub(super) fn campaign(&self) -> &str {
        &self.2
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Pause {
    pub campaign: Box<str>,
    pub paused: bool,
    pub time: i64,
}

/// Budgets that a reload has changed.
#[derive(Clone, Serialize)]
pub(super) struct Limit {
    pub campaign: Box<str>,
    #[serde(flatten)]
    pub budgets: Budgets,
    /// When Redis first heard of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<i64>,
}

impl Limit {
    pub(super) fn of(campaign: &Campaign) -> Self {
        Self { campaign: campaign.id().into(), budgets: Budgets::of(campaign), time: None }
    }
}

/// A campaign's sums before the horizon, in all and on the last day that has any.
#[derive(Clone, Serialize)]
pub(super) struct Base {
    pub ledger: String,
    pub campaign: String,
    pub spent: Sum,
    pub wins: i64,
    pub bills: i64,
    pub day: i64,
    pub day_spent: Sum,
}

/// Redis's side of a round.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Response(pub(super) Outcome);

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Outcome {
    Answer(Box<Answer>),
    Objection(Objection),
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Objection {
    Secret,
    Units,
    Twin,
}

impl From<Objection> for Obstacle {
    fn from(objection: Objection) -> Self {
        match objection {
            Objection::Secret => Self::OtherSecret,
            Objection::Units => Self::OtherUnits,
            Objection::Twin => Self::Twin,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Answer {
    pub now: i64,
    pub epoch: String,
    /// Whether holds are granted.
    pub open: bool,
    /// Holds due before this have lapsed.
    pub lapsed: i64,
    /// Bids due before this are in the totals, and no longer known one by one.
    pub horizon: i64,
    /// Where the caller would have to catch up from, and whether also before the horizon.
    pub since: i64,
    pub lacks_bases: bool,
    pub peers: Vec<Peer>,
    pub awaited: Vec<String>,
    pub dropped: Vec<String>,
    /// Changes with any pause or budget. Only then do the pauses come.
    pub recall: String,
    pub pauses: Vec<Pause>,
    /// One for each ask, if it is open.
    pub replies: Vec<Reply>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Reply {
    Granted(Grant),
    Refused { why: Refusal, may_return: bool },
}

impl Reply {
    pub(super) fn grant(self) -> Option<Grant> {
        if let Self::Granted(grant) = self { Some(grant) } else { None }
    }
}

#[derive(Clone, Copy, Deserialize)]
pub(super) struct Grant {
    pub amount: i64,
    pub day: i32,
    /// For how long it may be drawn on.
    pub life: i64,
    /// When it may lapse: a whole second.
    pub due: i64,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Refusal {
    Paused,
    Spent,
    Pacing,
}

impl From<Refusal> for Reason {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Paused => Self::Paused,
            Refusal::Spent => Self::BudgetSpent,
            Refusal::Pacing => Self::Pacing,
        }
    }
}

/// A campaign's money, over all instances.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Account {
    spent: Sum,
    day_spent: Sum,
    held: f64,
    pace: Option<f64>,
    obstacle: Option<Refusal>,
    /// Today, counted from 1970 on the campaign file's clock.
    pub day: i64,
    /// The bids with a win or a bill.
    pub wins: i64,
    /// The bids with a bill.
    pub bills: i64,
}

impl Account {
    /// All that has been charged.
    pub fn spent_nanos(&self) -> i128 {
        i128::from(self.spent.0) * NANOS_PER_UNIT + i128::from(self.spent.1)
    }

    /// What has been charged for today's bids.
    pub fn spent_today_nanos(&self) -> i128 {
        i128::from(self.day_spent.0) * NANOS_PER_UNIT + i128::from(self.day_spent.1)
    }

    /// What is set aside for bids that are unsettled or yet to be made.
    pub fn held_micros(&self) -> i64 {
        self.held as i64
    }

    /// What even pacing would have spent today by now.
    pub fn pace_micros(&self) -> Option<i64> {
        self.pace.map(|micros| micros as i64)
    }

    /// Why no more would be held for a bid at its full CPM.
    pub fn refusal(&self) -> Option<Reason> {
        self.obstacle.map(Reason::from)
    }
}

/// A hold's number, as it stands in a bid's id. Lua could not keep it as a number.
mod hexadecimal {
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(number: &u64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{number:016x}"))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
        u64::from_str_radix(<&str>::deserialize(deserializer)?, 16).map_err(de::Error::custom)
    }
}
