//! Stands in for `postgres/` in a build without that feature: a database that cannot be made.

use std::sync::Arc;

use super::{Error, Parts, Table, Value};

pub(super) enum Database {}

impl Database {
    pub(super) fn new(_url: &str, _writable: bool) -> Result<Arc<Self>, Error> {
        Err(Error::Rejected(
            "--database needs the `postgres` feature; build with `make`, or `--features postgres`".into(),
        ))
    }

    pub(super) fn start_forwarding(&self, _: &Parts, _connections: usize) -> Result<(), Error> {
        match *self {}
    }

    pub(super) fn prepare(&self, _: &Table) -> Result<(), Error> {
        match *self {}
    }

    pub(super) fn select<E>(&self, _: &str, _: &[Value], _: impl FnMut(&[Value]) -> Result<(), E>) -> Result<(), E> {
        match *self {}
    }
}
