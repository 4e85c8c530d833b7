//! Functions.

/// The registry of functions.
#[derive(Clone)]
pub struct Functions;
