//! Requests, the campaign file, the auction and the commands around them.

mod allocations;
#[path = "../support/allocator.rs"]
mod allocator;
mod calendar;
mod commands;
mod consent;
mod effort;
mod file;
mod fixtures;
mod formats;
mod hostile;
mod lists;
mod markup;
mod minimal;
mod parts;
mod pods;
mod prices;
mod profiles;
mod reader;
mod requests;
mod rules;
mod samples;
mod scan;
#[path = "../support/mod.rs"]
mod support;
mod targeting;
mod validator;
mod vast;
mod warnings;
