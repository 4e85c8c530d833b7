//! The OpenRTB bidder.
//!
//! [`openrtb`] reads a request, [`campaigns`] reads the campaign file, and the [`auction`] sets one against the
//! other; none of them does any IO. `budget` has the rules of money, and `ledger` keeps it in SQL. A [`Bidder`] puts
//! them together behind `/bid` and the notice URLs. Its handlers run on the business threads, and it owns two more.
//!
//! ```no_run
//! use bidloop::bidder::campaigns::Book;
//! use bidloop::bidder::{Bidder, Config};
//! use bidloop::{redis, store};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let book = Book::parse(&std::fs::read("campaigns.json")?)?;
//! let redis = redis::Client::connect("redis://127.0.0.1:6379")?;
//! let store = store::Store::open("data".as_ref(), store::Config::default())?;
//! let config = Config::new("http://127.0.0.1:8080", std::env::var("SECRET")?.as_bytes())?;
//! let running = Bidder::start(book, config, &redis, &store)?;
//! bidloop::serve("127.0.0.1:8080", running.routes())?;
//! # Ok(())
//! # }
//! ```

pub mod auction;
pub mod campaigns;
pub mod exchanges;
pub mod openrtb;

mod bidding;
mod budget;
mod clicks;
mod config;
pub(crate) mod document;
mod error;
mod explain;
mod feedback;
pub(crate) mod ledger;
mod manage;
mod meters;
mod notices;
mod obstacle;
mod privacy;
mod rejections;
pub(crate) mod reports;
mod service;
mod sync;
mod terms;
mod token;
mod users;
mod vast;

pub use config::{Config, Pricing};
pub use error::Error;
pub use manage::{HistoryPage, Order, Page, State};
pub(crate) use obstacle::Obstacle;
pub(crate) use rejections::REJECTIONS;
pub use reports::{Report, Selection};
pub use service::{Bidder, Running};
pub use users::User;
