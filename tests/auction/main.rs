//! Requests, the campaign file, the auction and the commands around them.

mod allocations;
mod commands;
mod file;
mod fixtures;
mod formats;
mod hostile;
mod markup;
mod prices;
mod requests;
mod rules;
mod samples;
mod scan;
#[path = "../support/mod.rs"]
mod support;
mod validator;
