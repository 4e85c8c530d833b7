//! The list of campaigns: searched, filtered, sorted and cut into pages. It blocks, so it is for the blocking pool.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::accounts::Standing;
use super::campaigns::State;
use crate::bidder::campaigns::{Book, Campaign};
use crate::bidder::{Bidder, Error};
use crate::text::fold::fold;

const USUAL_PAGE: usize = 100;
const MAX_PAGE: usize = 10_000;
const MAX_SEARCH_BYTES: usize = 1024;

/// Which campaigns to show. Unless it is sorted, the list has the book's order: highest CPM first.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Page {
    /// Only those that have each of these words in their id, name or advertiser, whatever the case and accents.
    pub search: String,
    /// Only those in this state.
    pub state: Option<State>,
    /// What to sort by.
    pub sort: Option<Order>,
    /// Whether the highest comes first.
    pub descending: bool,
    /// How many to skip.
    pub offset: usize,
    /// How many to show: 100 unless set.
    pub limit: Option<usize>,
}

/// What a list of campaigns can be sorted by.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// The name, or the id of a campaign without one.
    Name,
    /// Those that bid come first.
    State,
    /// The bid.
    Cpm,
    /// Today's spend.
    SpentToday,
    /// All spend.
    Spent,
    /// All wins.
    Wins,
}

/// A page of campaigns. Each is kept as its JSON, which takes a tenth of the memory of a tree.
#[derive(Serialize)]
struct Listing {
    campaigns: Vec<Box<RawValue>>,
    count: usize,
    currency: String,
    next: Option<usize>,
    obstacle: Option<String>,
}

/// A campaign, with all that it can be filtered and sorted by.
struct Entry<'a> {
    campaign: &'a Campaign,
    standing: Option<&'a Standing>,
    state: State,
    folded_name: String,
}

impl Bidder {
    /// A page of campaigns with their budgets, spend and state. While spend is unknown, it is null.
    pub fn list(&self, page: &Page) -> Result<impl Serialize + use<>, Error> {
        let snapshot = self.0.ledger.current_snapshot(false);
        let mut campaigns = page.find(&snapshot.book)?;
        let mut count = campaigns.len();
        // In the book's order the page is known already, and the ledger is asked about it alone.
        if page.is_in_book_order() {
            campaigns = page.cut(campaigns)?;
        }
        let known = self.standings(&campaigns);
        let now = self.0.ledger.now().unix;
        let mut entries = Vec::new();
        for (position, &campaign) in campaigns.iter().enumerate() {
            let standing = known.as_ref().ok().map(|(standings, _)| &standings[position]);
            let state = State::of(&snapshot, campaign, standing, now);
            let folded_name = fold(campaign.name().unwrap_or(campaign.id()));
            entries.push(Entry { campaign, standing, state, folded_name });
        }
        if !page.is_in_book_order() {
            entries.retain(|entry| page.state.is_none_or(|state| state == entry.state));
            if let Some(order) = page.sort {
                entries.sort_by(|a, b| if page.descending { order.compare(b, a) } else { order.compare(a, b) });
            }
            count = entries.len();
            entries = page.cut(entries)?;
        }

        let head = known.as_ref().ok().map(|(_, head)| head);
        let mut described = Vec::new();
        for entry in entries {
            described.push(to_raw_value(&self.describe(&snapshot, entry.campaign, entry.standing.zip(head)))?);
        }
        Ok(Listing {
            campaigns: described,
            count,
            currency: snapshot.book.currency().as_str().to_owned(),
            next: page.next(count),
            obstacle: known.err().map(|error| error.to_string()),
        })
    }
}

impl Page {
    /// The page in the book's order, how many campaigns match, and the next page's offset.
    pub(in crate::bidder) fn of<'b>(&self, book: &'b Book) -> Result<(Vec<&'b Campaign>, usize, Option<usize>), Error> {
        if !self.is_in_book_order() {
            return Err(Error::Invalid("only campaigns/list takes `state` and `sort`".into()));
        }
        let found = self.find(book)?;
        let count = found.len();
        Ok((self.cut(found)?, count, self.next(count)))
    }

    fn is_in_book_order(&self) -> bool {
        self.state.is_none() && self.sort.is_none()
    }

    fn find<'b>(&self, book: &'b Book) -> Result<Vec<&'b Campaign>, Error> {
        if self.search.len() > MAX_SEARCH_BYTES {
            return Err(Error::Invalid(format!("a search may have {MAX_SEARCH_BYTES} bytes")));
        }
        let search = fold(&self.search);
        let words = Vec::from_iter(search.split_whitespace());
        let matches = |campaign: &&Campaign| {
            let texts = [Some(campaign.id()), campaign.name(), campaign.advertiser()];
            let text = fold(&texts.map(Option::unwrap_or_default).join(" "));
            words.iter().all(|word| text.contains(word))
        };
        Ok(book.campaigns().iter().filter(|campaign| words.is_empty() || matches(campaign)).collect())
    }

    fn cut<T>(&self, all: Vec<T>) -> Result<Vec<T>, Error> {
        let limit = self.limit.unwrap_or(USUAL_PAGE);
        if !(1..=MAX_PAGE).contains(&limit) {
            return Err(Error::Invalid(format!("`limit` is from 1 to {MAX_PAGE}")));
        }
        Ok(all.into_iter().skip(self.offset).take(limit).collect())
    }

    fn next(&self, count: usize) -> Option<usize> {
        let next = self.offset.saturating_add(self.limit.unwrap_or(USUAL_PAGE));
        (next < count).then_some(next)
    }
}

impl Order {
    fn compare(self, a: &Entry, b: &Entry) -> Ordering {
        let by = |figure: fn(&Standing) -> i64| a.standing.map(figure).cmp(&b.standing.map(figure));
        match self {
            Self::Name => a.folded_name.cmp(&b.folded_name),
            Self::State => a.state.cmp(&b.state),
            Self::Cpm => a.campaign.cpm_micros().cmp(&b.campaign.cpm_micros()),
            Self::SpentToday => by(|standing| standing.today.spent().micros()),
            Self::Spent => by(|standing| standing.total.spent().micros()),
            Self::Wins => by(|standing| standing.total.tally.wins),
        }
    }
}
