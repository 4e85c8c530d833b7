//! Redis keeps no money, only the ledger's id. Instances that share a Redis share campaigns, so if they have two
//! ledgers, each would spend every budget once.

use std::time::Duration;

use super::handle::Ledger;
use super::head::Head;
use super::import;
use crate::bidder::Error;
use crate::redis::{Client, Command};
use crate::store::sql::Database;

const KEY: &str = "bidloop:ledger:2";
const TIMEOUT: Duration = Duration::from_secs(2);

/// What is wrong if Redis belongs to a ledger that is neither this one, nor one that is or will be part of it.
pub fn conflict_in_redis(redis: &Client, head: &Head, merging: Option<&Head>) -> Option<String> {
    let owner = read_owner(redis).ok()??;
    let is_ours = owner == head.id || head.merged.contains(&owner) || merging.is_some_and(|local| local.id == owner);
    (!is_ours).then(conflict)
}

fn conflict() -> String {
    format!(
        "this Redis belongs to another ledger, and two ledgers would each spend every budget; give all instances the same \
         --database, or if that ledger is gone for good, run `DEL {KEY}` in Redis"
    )
}

fn read_owner(redis: &Client) -> Result<Option<String>, Error> {
    Ok(redis.call(Command::new("GET").arg(KEY).timeout(TIMEOUT)).wait()?)
}

/// Marks Redis as this ledger's, and takes over what version 1 kept there. Only an upgrade needs Redis to answer.
pub fn claim_redis(database: &Database, redis: &Client, id: &str, is_upgrade: bool) -> Result<(), Error> {
    let claimed = write_owner(redis, id).and_then(|()| import::take_over_redis(database, redis));
    if is_upgrade { claimed } else { Ok(()) }
}

fn write_owner(redis: &Client, id: &str) -> Result<(), Error> {
    Ok(redis.call(Command::new("SET").arg(KEY).arg(id).timeout(TIMEOUT)).wait()?)
}

/// Looks again, since Redis may have been away at the start, or emptied since. A conflict stops bidding. It blocks.
pub fn check_redis(ledger: &Ledger, redis: &Client) -> Result<(), Error> {
    let id = ledger.opened()?.ledger;
    if read_owner(redis)?.is_none() {
        redis.call::<()>(Command::new("SET").arg(KEY).arg(&id).arg("NX").timeout(TIMEOUT)).wait()?;
    }
    let mut found = None;
    if read_owner(redis)?.is_some_and(|owner| owner != id) {
        found = conflict_in_redis(redis, &ledger.read(Some(TIMEOUT), Head::read)?, None);
    }
    if found.is_none() {
        match import::take_over_redis(&ledger.database, redis) {
            Err(Error::Invalid(why)) => found = Some(why),
            outcome => outcome?,
        }
    }
    ledger.change_health(|health| health.conflict = found);
    Ok(())
}
