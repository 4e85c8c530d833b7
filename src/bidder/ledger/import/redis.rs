//! What version 1 kept in Redis: every instance's spend and holds, and which instances are running.

use std::time::{Duration, Instant};

use serde::Deserialize;

use super::adopt;
use super::version1::{Budgets, Hold, Sum, to_leases};
use crate::bidder::Error;
use crate::bidder::budget::{AccountId, Nanos, UnixMs};
use crate::bidder::ledger::campaigns;
use crate::bidder::ledger::head::Head;
use crate::bidder::ledger::money::Accounts;
use crate::redis::{Client, Command, Script};
use crate::store::sql::Database;

const PREFIX: &str = "bidloop:{money}:1:";
/// The script reads the first five.
const KEYS: [&str; 9] = ["state", "accounts", "holds", "pauses", "limits", "charges", "bases", "lapses", "retirements"];
const TIMEOUT: Duration = Duration::from_secs(2);
/// An instance that was killed seems to be running for two seconds.
const PATIENCE: Duration = Duration::from_secs(3);
const RUNNING: &str = "an instance of bidloop 0.1 is running on this Redis, and the two versions would each spend every \
                       budget; stop all old instances first";

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Item {
    Running,
    Stopped,
    Account { campaign: String, spent: Sum, day: i64, day_spent: Sum },
    Hold(Hold),
    Pause { campaign: String, paused: bool, time: UnixMs },
    Limit { campaign: String, time: UnixMs, budgets: Budgets },
}

/// Empty if Redis has nothing of version 1, and [`Error::Invalid`] while that is running.
fn read(redis: &Client) -> Result<Vec<Item>, Error> {
    if redis.call::<i64>(Command::new("EXISTS").arg((PREFIX, KEYS[0])).timeout(TIMEOUT)).wait()? == 0 {
        return Ok(Vec::new());
    }
    let call = Script::new(include_str!("redis.lua")).call(5).args(KEYS[..5].iter().map(|key| (PREFIX, *key)));
    let texts: Vec<Vec<u8>> = redis.call(call.timeout(TIMEOUT * 10)).wait()?;
    let items = texts.iter().map(|text| serde_json::from_slice(text)).collect::<Result<Vec<Item>, _>>()?;
    if matches!(items[..], [Item::Running]) { Err(Error::Invalid(RUNNING.into())) } else { Ok(items) }
}

/// Fails if an old instance is running. Before an upgrade, it also fails if Redis cannot say.
pub fn wait_for_old_instances(redis: &Client, is_upgrade: bool) -> Result<(), Error> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match read(redis) {
            Err(Error::Invalid(_)) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(200)),
            Err(error @ Error::Invalid(_)) => return Err(error),
            Err(error) if is_upgrade => {
                return Err(Error::Unavailable(format!("the upgrade waits for what Redis knows of spend: {error}")));
            }
            _ => return Ok(()),
        }
    }
}

/// Moves it all into the ledger. Where Redis says that more was spent than the ledger does, the larger figure stands.
pub fn take_over_redis(database: &Database, redis: &Client) -> Result<(), Error> {
    let items = read(redis)?;
    if items.is_empty() {
        return Ok(());
    }
    let mut connection = database.connection();
    connection.set_timeout(adopt::TIMEOUT);
    Head::change(&mut connection, |transaction, head| {
        let mut sums = Accounts::new();
        let mut holds = Vec::new();
        for item in items {
            match item {
                Item::Running | Item::Stopped => {}
                Item::Account { campaign, spent, day, day_spent } => {
                    let figures = AccountId::pair(&campaign, day).into_iter().zip([spent.nanos(), day_spent.nanos()]);
                    for (id, earlier) in figures.filter(|(_, earlier)| *earlier > Nanos::ZERO) {
                        sums.entry(id).or_default().earlier = earlier;
                    }
                }
                Item::Hold(hold) => holds.push(hold),
                Item::Pause { campaign, paused, time } => {
                    campaigns::record_pause(transaction, head, &campaign, paused, time.0)?;
                }
                Item::Limit { campaign, time, budgets } => adopt::keep_latest_limit(head, campaign, budgets.at(time)),
            }
        }
        adopt::add_sums(transaction, &sums)?;
        let mut leases = to_leases(head, holds.into_iter());
        // Redis knew of these only from their notices. Their instances' folders have the amounts.
        leases.retain(|_, lease| lease.amount > Nanos::ZERO);
        adopt::add_leases(transaction, head, leases)
    })?;
    Ok(redis.call(Command::new("UNLINK").args(KEYS.map(|key| (PREFIX, key))).timeout(TIMEOUT)).wait()?)
}
