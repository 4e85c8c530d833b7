//! Test support: postgres.
