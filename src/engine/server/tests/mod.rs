//! The server's parts, each by itself, with no socket and no real time.

mod admission;
mod connection;
mod dealer;
