//! Functions: registered once, and called over a multiplexed binary protocol or over HTTP.

mod arguments;
mod edn;
mod format;
mod functions;
mod http;
mod outcome;
mod system;

pub use arguments::{Arguments, Callable};
pub use format::Format;
pub use functions::{Functions, Registered};
pub use outcome::{Fault, Outcome};

/// The most bytes in a call's arguments.
const MOST_ARGUMENT_BYTES: usize = 16 << 20;
/// The most collections within one another, counting the array of arguments.
const MOST_NESTING: usize = 100;
