//! A bidder with prices of its own: `BIDLOOP_SECRET=… pricing HTTP_PORT REDIS_URL`, beside a `campaigns.json`.
//!
//! It shades each bid by what Redis knows of the site. After `SET shade:news.example 0.8`, bids there are 80% of
//! their campaign's CPM. Targeting, budgets, caps and notices work as they do in `bidloop serve`.

use std::error::Error;
use std::{env, fs};

use bidloop::bidder::auction::Candidate;
use bidloop::bidder::campaigns::Book;
use bidloop::bidder::{Bidder, Config, Pricing, User};
use bidloop::redis::{Client, Command};
use bidloop::store::{self, Store};

struct Shading(Client);

impl Pricing for Shading {
    async fn price(&self, bid: &Candidate<'_>, _: &User<'_>) -> Option<i64> {
        let site = bid.request().domain().unwrap_or_default();
        let shade: Option<f64> = self.0.call(Command::new("GET").arg(("shade:", site))).await.ok()?;
        Some((bid.price_micros() as f64 * shade.unwrap_or(1.0)).round() as i64)
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let usage = "usage: BIDLOOP_SECRET=… pricing HTTP_PORT REDIS_URL";
    let (port, redis_url) = env::args().nth(1).zip(env::args().nth(2)).ok_or(usage)?;
    let (address, secret) = (format!("127.0.0.1:{port}"), env::var("BIDLOOP_SECRET").map_err(|_| usage)?);

    let book = Book::parse(&fs::read("campaigns.json")?)?;
    let redis = Client::connect(&redis_url)?;
    fs::create_dir_all("bidloop-data")?;
    let store = Store::open("bidloop-data".as_ref(), store::Config::default())?;

    let config = Config::new(&format!("http://{address}"), secret.as_bytes())?.pricing(Shading(redis.clone()));
    let bidder = Bidder::start(book, config, &redis, &store)?;
    Ok(bidloop::serve(address, bidder.routes())?)
}
