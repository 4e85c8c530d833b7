//! Functions: registered once, and called over a multiplexed binary protocol or over HTTP.
//!
//! The protocol is that of slacker, a Clojure library, whose clients and servers work with these.
//!
//! ```
//! use bidloop::engine::Server;
//! use bidloop::rpc::{Client, Functions, Service};
//!
//! let functions = Functions::default();
//! functions.add("math/add a b", "Adds two numbers.", async |a: i64, b: i64| a + b);
//!
//! let mut server = Server::default();
//! let address = server.listen("127.0.0.1:0", Service::new(functions))?;
//! let _running = server.start()?;
//!
//! let sum: i64 = Client::connect(address)?.call("math/add", (1, 2)).wait()?;
//! assert_eq!(sum, 3);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod arguments;
mod client;
pub mod discovery;
mod edn;
mod fault;
mod format;
mod functions;
mod http;
mod limits;
mod lua;
mod memory;
mod outcome;
mod scan;
mod server;
mod system;
pub mod wire;

pub use arguments::{Arguments, Callable};
pub use client::{Client, ClientConfig, Description, Encoded, Error, Pending};
pub use fault::Fault;
pub use format::Format;
pub use functions::{Functions, Registered};
pub use lua::{ScriptError, Scripts};
pub use outcome::Outcome;
pub use server::{Network, Service};
