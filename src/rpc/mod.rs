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
mod format;
mod functions;
mod http;
mod lua;
mod outcome;
mod server;
mod system;
pub mod wire;

pub use arguments::{Arguments, Callable};
pub use client::{Client, ClientConfig, Description, Encoded, Error, Pending};
pub use format::Format;
pub use functions::{Functions, Registered};
pub use lua::{ScriptError, Scripts};
pub use outcome::{Fault, Outcome};
pub use server::{Network, Service};

const MAX_ARGUMENT_BYTES: usize = 16 << 20;
/// For RPC only: a client must know how much it may have to hold.
const MAX_RESULT_BYTES: usize = 64 << 20;
/// The most collections within one another, counting the array of arguments.
const MAX_NESTING: usize = 100;
/// Most calls and results fit in a buffer of this size, and so need one allocation.
const USUAL_MESSAGE_BYTES: usize = 120;
