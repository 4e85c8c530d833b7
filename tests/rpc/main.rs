//! Functions over RPC and HTTP, the client, Lua functions and discovery.

mod client;
mod codecs;
mod command;
mod discovery;
mod exchanges;
mod fixture;
mod functions;
mod limits;
mod lua;
mod server;
#[path = "../support/mod.rs"]
mod support;
