//! Opening the ledger: make sure that it is the right one, bring in what is older, and apply the campaign file.
//!
//! Every step may be interrupted, and repeated.

use std::time::{Duration, Instant};

use super::folder::Folder;
use super::handle::{FRESH_FOR, Ledger, Opened};
use super::head::Head;
use super::notices::LATEST_NOTICE;
use super::redis::{claim_redis, conflict_in_redis};
use super::schema::{self, LOCK};
use super::{campaigns, import};
use crate::bidder::Error;
use crate::bidder::campaigns::Parts;
use crate::engine::runtime::random;
use crate::redis::Client;
use crate::store::sql::Database;

const NEEDS_DATABASE: &str = "this data folder's ledger is in PostgreSQL, and budgets would forget what it has spent; \
                              give --database, or start afresh with an empty data folder and Redis";
const WRONG_DATABASE: &str = "--database does not hold the ledger that this data folder has been using, and budgets \
                              would forget what it has spent; correct it, or start with an empty data folder";

/// What a database holds, before anything in it is changed.
enum Found {
    Nothing,
    Version1 { is_partial: bool },
    Ledger(Box<Head>),
}

pub fn open(
    ledger: &Ledger,
    local: &Database,
    folder: &mut Folder,
    redis: &Client,
    longest_window: Duration,
) -> Result<(), Error> {
    let found = look(&ledger.database)?;
    let found_locally = if ledger.is_shared() { look(local)? } else { Found::Nothing };
    check_identity(ledger.is_shared(), &found, &found_locally, folder.memory.ledger.as_deref())?;
    let is_upgrade = [&found, &found_locally].iter().any(|found| matches!(found, Found::Version1 { .. }));
    import::wait_for_old_instances(redis, is_upgrade)?;

    let head = create(&ledger.database)?;
    let local_head = if matches!(found_locally, Found::Nothing) { None } else { Some(create(local)?) };
    if let Some(conflict) = conflict_in_redis(redis, &head, local_head.as_ref()) {
        return Err(Error::Invalid(conflict));
    }
    if local_head.is_some() {
        import::merge(local, &ledger.database, &folder.memory.instance)?;
    }
    if folder.memory.ledger.as_ref() != Some(&head.id) {
        folder.memory.ledger = Some(head.id.clone());
        folder.memory.round = 0;
    }
    folder.save_memory()?;
    if local_head.is_some() {
        import::drop_merged(local)?;
    }
    claim_redis(&ledger.database, redis, &head.id, is_upgrade)?;

    join(ledger, &folder.memory.instance, longest_window)?;
    let opened = Opened { ledger: head.id, instance: folder.memory.instance.clone() };
    ledger.change_health(|health| health.opened = Some(opened));
    Ok(())
}

fn look(database: &Database) -> Result<Found, Error> {
    let mut connection = database.connection();
    let mut transaction = connection.snapshot()?;
    if transaction.has_table("ledger")? {
        return Ok(Found::Ledger(Box::new(Head::read(&mut transaction)?)));
    }
    if transaction.version("notices")? == Some(1) {
        return Ok(Found::Version1 { is_partial: import::is_partial(&mut transaction)? });
    }
    Ok(Found::Nothing)
}

fn check_identity(is_shared: bool, found: &Found, found_locally: &Found, expected: Option<&str>) -> Result<(), Error> {
    let is_partial = |found: &Found| match found {
        Found::Nothing => false,
        Found::Version1 { is_partial } => *is_partial,
        Found::Ledger(head) => head.is_partial,
    };
    let is_expected = |found: &Found| matches!(found, Found::Ledger(head) if Some(&*head.id) == expected);
    let is_lost = expected.is_some() && !is_expected(found) && !is_expected(found_locally);
    let lacks_its_rest = is_partial(found) || is_partial(found_locally) && matches!(found, Found::Nothing);
    if is_lost || lacks_its_rest {
        return Err(Error::Invalid(if is_shared { WRONG_DATABASE } else { NEEDS_DATABASE }.into()));
    }
    Ok(())
}

/// Creates the ledger if there is none, from version 1's tables if they are there.
fn create(database: &Database) -> Result<Head, Error> {
    let mut connection = database.connection();
    connection.set_timeout(import::TIMEOUT);
    let mut transaction = connection.write(LOCK)?;
    let is_new = !transaction.has_table("ledger")?;
    let version = schema::migrate(&mut transaction)?;
    if is_new {
        Head { id: format!("{:016x}", random()), ..Head::default() }.write(&mut transaction)?;
    }
    let mut head = Head::read(&mut transaction)?;
    if version == 1 {
        import::upgrade(&mut transaction, &mut head)?;
        head.write(&mut transaction)?;
    }
    transaction.commit()?;
    Ok(head)
}

/// Applies the campaign file, and puts this instance's key in force.
fn join(ledger: &Ledger, instance: &str, longest_window: Duration) -> Result<(), Error> {
    let file = ledger.snapshot().book.clone();
    let key = ledger.signer.to_hex();
    let mut connection = ledger.database.connection();
    connection.set_timeout(campaigns::EDIT_TIMEOUT);
    // No file says nothing, whereas a file without campaigns removes them.
    if *file.parts() != Parts::default() {
        campaigns::apply_file(&mut connection, instance, &file, false)?;
    }
    let others_lack_key = Head::change(&mut connection, |transaction, head| {
        ledger.follow_clock(head.now, Instant::now());
        import::apply_limits(transaction, head)?;
        let others_lack_key = ledger.is_shared() && !head.keys.is_empty() && !head.keys.contains_key(&key);
        head.keep_key(&key, longest_window + LATEST_NOTICE);
        Ok(others_lack_key)
    })?;
    if others_lack_key {
        // After this, each of them has the key or knows that it may be missing one.
        std::thread::sleep(FRESH_FOR);
    }
    Ok(())
}
