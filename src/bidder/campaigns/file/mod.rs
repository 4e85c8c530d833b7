//! Reads a campaign file. Unlike a request it is read strictly, since a misspelt cap must never mean "no cap".

mod campaign;
mod creative;
mod exchanges;
mod inspect;
mod locate;
mod native;
mod node;
mod targeting;

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::HashSet;

use serde::de::IgnoredAny;

use super::index::Index;
use super::{Book, Faults, Rate};
use crate::bidder::openrtb::Currency;
use crate::text::time;
use campaign::Entry;
use node::Node;

/// The largest campaign file.
pub const MAX_FILE_BYTES: usize = 512 << 20;

const VERSION: u32 = 1;
const KEYS: &[&str] = &["version", "currency", "rates", "seat", "utc_offset", "exchanges", "campaigns"];

pub(super) fn read(file: &[u8]) -> Result<Book, Faults> {
    if file.len() > MAX_FILE_BYTES {
        let cure = "remove campaigns that have ended";
        return Err(locate::fatal(file, 0, format!("the file is over {} MiB; {cure}", MAX_FILE_BYTES >> 20)));
    }
    let not_utf8 = |offset| locate::fatal(file, offset, "the file is not UTF-8; save it as UTF-8".into());
    let text = str::from_utf8(file).map_err(|error| not_utf8(error.valid_up_to()))?.trim_start_matches('\u{feff}');
    let notes = RefCell::default();
    let root = Node { json: text.trim_ascii(), notes: &notes };
    let book = read_book(root);
    book.filter(|_| notes.borrow().is_empty()).ok_or_else(|| match serde_json::from_str::<IgnoredAny>(text) {
        Ok(_) => locate::place_notes(text, root),
        Err(error) => locate::syntax_error(text, &error),
    })
}

fn read_book(root: Node) -> Option<Book> {
    let file = root.object(KEYS)?;
    if let Some(version) = file.get("version").filter(|version| version.scaled(0) != Some(VERSION.into())) {
        return version.expected(format_args!("{VERSION}, the only version that this bidloop reads"));
    }
    let currency = file.get("currency").and_then(read_currency).unwrap_or_default();
    let mut book = Book {
        currency,
        rates: file.get("rates").and_then(|rates| read_rates(rates, currency)).unwrap_or_default(),
        seat: file.get("seat").and_then(Node::name),
        utc_offset_ms: file.get("utc_offset").and_then(read_offset).unwrap_or(0),
        ..Book::default()
    };
    book.exchanges = exchanges::read(file.get("exchanges"), book.seat());
    let mut ids = HashSet::new();
    let campaigns = file.require("campaigns", "[…]")?.items();
    let entries = campaigns.into_iter().filter_map(|node| campaign::read(node, book.utc_offset_ms, &mut ids));
    let entries = entries.collect();
    shelve(&mut book, entries);
    Some(book)
}

/// Puts the campaigns into the book in order of price, and indexes them.
fn shelve(book: &mut Book, mut entries: Vec<Entry>) {
    entries.sort_by_cached_key(|entry| Reverse(entry.campaign.cpm_micros));
    book.index = Index::new();
    book.campaigns.reserve_exact(entries.len());
    for (index, Entry { mut campaign, terms, deals_only }) in (0..).zip(entries) {
        campaign.index = index;
        book.index.push(&campaign, terms, deals_only);
        book.campaigns.push(campaign);
    }
    book.index.compact(book.campaigns.len());
    book.by_id = (0..book.campaigns.len() as u32).collect();
    book.by_id.sort_unstable_by_key(|&index| book.campaigns[index as usize].id());
}

fn read_currency(node: Node) -> Option<Currency> {
    Currency::parse(&node.string().unwrap_or_default())
        .or_else(|| node.expected("a three-letter code, such as \"USD\""))
}

fn read_rates(node: Node, own: Currency) -> Option<Vec<(Currency, Rate)>> {
    let mut rates: Vec<(Currency, Rate)> = Vec::new();
    for (key, value) in node.members().or_else(|| node.expected("an object such as {\"EUR\": 1.08}"))? {
        let rate = value.scaled(Rate::DECIMALS).and_then(Rate::from_picos);
        let rate = rate.or_else(|| value.expected(format_args!("what one unit is worth in {own}, such as 1.08")));
        let (Some(currency), Some(rate)) = (read_currency(key), rate) else { continue };
        if rates.iter().any(|(earlier, _)| *earlier == currency) {
            key.note("this currency is given twice; keep one");
        } else if currency != own {
            rates.push((currency, rate));
        } else if rate != Rate::PAR {
            key.note("this is the file's own currency; remove its rate");
        }
    }
    Some(rates)
}

fn read_offset(node: Node) -> Option<i64> {
    let offset = time::parse_offset(node.string().unwrap_or_default().trim());
    offset.or_else(|| node.expected("a fixed offset such as \"+00:00\" or \"-05:00\""))
}
