//! SQL storage.

/// A handle to the database.
#[derive(Clone)]
pub struct Store;
