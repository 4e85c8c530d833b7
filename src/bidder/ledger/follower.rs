//! Following the ledger's campaigns and pauses. It belongs to the ledger's thread.
//!
//! Building a large book takes seconds, so a thread of its own does that, and rounds go on with the old one.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, TryRecvError};

use super::campaigns;
use super::handle::Ledger;
use super::head::{Head, Revisions};
use super::snapshot::Snapshot;
use crate::bidder::Error;
use crate::bidder::campaigns::Book;
use crate::engine::runtime::spawn_thread;
use crate::store::sql::Connection;
use crate::sys::lock;
use crate::telemetry::log;

/// The campaigns of one revision.
struct Edition {
    book: Arc<Book>,
    revision: i64,
}

#[derive(Default)]
pub struct Follower {
    has_begun: bool,
    reading: Option<Receiver<Result<Edition, Error>>>,
    /// Why the campaigns could not be read last time.
    pub trouble: Option<String>,
}

impl Follower {
    /// A snapshot that is nearer to the `latest` revisions than the one in force, if there is one yet.
    pub fn follow(
        &mut self,
        ledger: &Arc<Ledger>,
        connection: &mut Connection,
        latest: Revisions,
    ) -> Result<Option<Snapshot>, Error> {
        let old = ledger.snapshot();
        // At the start there is nothing to bid on meanwhile.
        let edition = if self.has_begun { self.take_edition() } else { Some(read_edition(ledger)?) };
        let revision = edition.as_ref().map_or(old.revisions.campaigns, |edition| edition.revision);
        let is_behind = revision != latest.campaigns || self.trouble.is_some();
        if is_behind && self.reading.is_none() && edition.is_none() {
            self.start_reading(ledger.clone())?;
        }
        if edition.is_none() && old.revisions.pauses == latest.pauses {
            return Ok(None);
        }
        let mut transaction = connection.snapshot()?;
        let revisions = Revisions { campaigns: revision, pauses: Head::read(&mut transaction)?.revisions.pauses };
        let paused = campaigns::read_paused(&mut transaction)?;
        let book = edition.map_or(old.book.clone(), |edition| edition.book);
        self.has_begun = true;
        Ok(Some(Snapshot::new(book, &paused, revisions, Some(&old))))
    }

    fn start_reading(&mut self, ledger: Arc<Ledger>) -> Result<(), Error> {
        let (sender, receiver) = mpsc::channel();
        spawn_thread("campaigns", move || {
            let edition = read_edition(&ledger);
            let is_urgent = edition.is_ok();
            drop(sender.send(edition));
            ledger.inbox.post(is_urgent, |_| ());
        })?;
        self.reading = Some(receiver);
        Ok(())
    }

    fn take_edition(&mut self) -> Option<Edition> {
        let read = match self.reading.as_ref()?.try_recv() {
            Ok(read) => read,
            Err(TryRecvError::Empty) => return None,
            Err(TryRecvError::Disconnected) => Err("the thread that reads the campaigns has died".into()),
        };
        self.reading = None;
        let read = read.inspect_err(|error| log::error("campaigns_unread", error));
        self.trouble = read.as_ref().err().map(Error::to_string);
        read.ok()
    }
}

fn read_edition(ledger: &Ledger) -> Result<Edition, Error> {
    let (head, parts) =
        ledger.read(None, |transaction| Ok((Head::read(transaction)?, campaigns::read(transaction)?)))?;
    let built = [Some(ledger.snapshot().book.clone()), lock(&ledger.spare_book).clone()];
    let unreadable = |faults| Error::Unavailable(format!("the ledger's campaigns cannot be read:\n{faults}"));
    let book = match built.into_iter().flatten().find(|book| *book.parts() == parts) {
        Some(book) => book,
        None => Arc::new(Book::from_parts(parts).map_err(unreadable)?),
    };
    Ok(Edition { book, revision: head.revisions.campaigns })
}
