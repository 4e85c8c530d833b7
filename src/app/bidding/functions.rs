//! `campaigns/`, `ledger/`, `users/`, `audience/` and `bidder/`: the bidder's methods as functions.

use std::sync::Arc;

use crate::bidder::{Bidder, Error, HistoryPage, Page, Selection};
use crate::engine::runtime::BlockingPool;
use crate::rpc::{Fault, Functions};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::CampaignFile;

/// Far more than the 64 KiB of segments that a user may have, however they are escaped and indented.
const MAX_SEGMENTS_JSON_BYTES: usize = 512 << 10;

#[derive(Deserialize)]
struct NamedSegments<'a> {
    #[serde(borrow)]
    segments: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reload {
    whole: bool,
}

/// Makes a function that has its own handle to the bidder, and whose errors say who is at fault.
macro_rules! with {
    ($bidder:ident, async |$($name:ident: $type:ty),*| $call:expr) => {{
        let $bidder = $bidder.clone();
        move |$($name: $type),*| {
            let $bidder = $bidder.clone();
            async move { $call.await.map_err(fault) }
        }
    }};
    ($bidder:ident, || $call:expr) => {{
        let $bidder = $bidder.clone();
        move || $call.map_err(fault)
    }};
    ($bidder:ident, |$($name:ident: $type:ty),*| $call:expr) => {{
        let $bidder = $bidder.clone();
        move |$($name: $type),*| $call.map_err(fault)
    }};
}

pub fn register(functions: &Functions, bidder: &Bidder, file: &CampaignFile) {
    let list = with!(bidder, |page: Option<Page>| bidder.list(&page.unwrap_or_default()));
    let doc =
        "Campaigns with their budgets, spend and state. The page is {search, state, sort, descending, offset, limit}.";
    functions.add_blocking("campaigns/list page", doc, list).read_only();
    let spend = with!(bidder, |id: String| bidder.spend(&id));
    functions.add_blocking("campaigns/spend id", "One campaign's spend, over all instances.", spend).read_only();
    let plan = with!(bidder, |id: String| bidder.plan(&id));
    functions
        .add_blocking("campaigns/plan id", "A campaign's spend by day, beside what its budget allows.", plan)
        .read_only();
    register_pausing(functions, bidder);
    let report = with!(bidder, |selection: Option<Selection>| bidder.report(&selection.unwrap_or_default()));
    let doc = "Bids, wins, spend, clicks and conversions. The selection is {from, to, campaign, by, top}.";
    functions.add_blocking("campaigns/report selection", doc, report).read_only();
    let csv = with!(bidder, |selection: Option<Selection>| {
        bidder.report(&selection.unwrap_or_default()).map(|report| report.to_csv())
    });
    functions.add_blocking("campaigns/csv selection", "The same report, as the text of a CSV file.", csv).read_only();
    let file = file.clone();
    let reload = with!(bidder, |how: Option<Reload>| {
        file.reload(&bidder, how.is_some_and(|how| how.whole)).map(|count| json!({"campaigns": count}))
    });
    let doc =
        "Applies what has changed in the campaign file, or with {whole: true} all of it. A bad one changes nothing.";
    functions.add_blocking("campaigns/reload how", doc, reload);

    register_edits(functions, bidder);

    let doc = "Lets all instances bid again after the ledger has lost commits.";
    functions.add_blocking("ledger/resume", doc, with!(bidder, || bidder.resume_ledger()));
    let doc = "Frees the money of bids whose exchange has never sent a notice, once their windows are over.";
    functions.add_blocking("ledger/release", doc, with!(bidder, || bidder.release_leases()));
    let doc = "For each exchange, how late its first notices have come, and how many wins have followed a loss.";
    functions.add_blocking("ledger/exchanges", doc, with!(bidder, || bidder.evidence())).read_only();

    let put = with!(bidder, async |id: String, segments: Box<RawValue>| put_user(&bidder, &id, &segments));
    functions.add("users/put id segments", "Replaces a user's segments.", put);
    let get = with!(bidder, async |id: String| bidder.get_user(&id));
    functions.add("users/get id", "A user's segments, and the impressions that count against caps.", get).read_only();
    let forget = with!(bidder, async |id: String| bidder.forget_user(&id));
    functions.add("users/forget id", "Deletes all that is stored about a user.", forget);
    let add = with!(bidder, async |segment: String, ids: Vec<String>, seconds: Option<u32>| {
        bidder.add_to_segment(&segment, &ids, seconds)
    });
    functions.add(
        "audience/add segment ids seconds",
        "Puts users into a segment, for so many seconds or for good.",
        add,
    );
    let remove = with!(bidder, async |segment: String, ids: Vec<String>| bidder.remove_from_segment(&segment, &ids));
    functions.add("audience/remove segment ids", "Takes users out of a segment.", remove);

    let doc = "What keeps a campaign from bidding on recent requests, and whether it is on course for its budget.";
    functions.add_blocking("campaigns/why id", doc, with!(bidder, |id: String| bidder.why(&id))).read_only();
    let explain = with!(bidder, |request: Box<RawValue>, page: Option<Page>, exchange: Option<String>| {
        // A request may also come as a string of its text, as the status page sends it.
        let text = serde_json::from_str::<String>(request.get());
        bidder.explain(
            text.as_deref().unwrap_or(request.get()).as_bytes(),
            &page.unwrap_or_default(),
            exchange.as_deref(),
        )
    });
    let doc = "Which campaigns would bid on a request, and what stops the others. It moves no money.";
    functions.add_blocking("bidder/explain request page exchange", doc, explain).read_only();
}

fn register_edits(functions: &Functions, bidder: &Bidder) {
    let get = with!(bidder, |id: String| bidder.get_campaign(&id));
    functions.add_blocking("campaigns/get id", "A campaign as it would stand in the file.", get).read_only();
    let put = with!(bidder, |campaign: Box<RawValue>| bidder.put_campaign(&campaign));
    functions.add_blocking("campaigns/put campaign", "Adds or replaces a campaign, on every instance.", put);
    let update = with!(bidder, |id: String, patch: Box<RawValue>| bidder.update_campaign(&id, &patch));
    let doc = "Changes the keys that the patch gives, and removes those that it gives as null, on every instance.";
    functions.add_blocking("campaigns/update id patch", doc, update);
    let remove = with!(bidder, |id: String| bidder.remove_campaign(&id));
    functions.add_blocking("campaigns/remove id", "Removes a campaign from every instance. Its spend is kept.", remove);
    let history = with!(bidder, |page: Option<HistoryPage>| bidder.history(&page.unwrap_or_default()));
    let doc = "What has changed in the campaigns, newest first. The page is {campaign, before, limit}.";
    functions.add_blocking("campaigns/history page", doc, history).read_only();
    let files = with!(bidder, || Ok(bidder.campaign_files()));
    let doc = "The campaigns in force as the text of a campaign file, and of each list that it names.";
    functions.add_blocking("campaigns/file", doc, files).read_only();
}

/// A pause is the brake on spending, so it has a thread of its own: slow reports can hold all of the server's.
fn register_pausing(functions: &Functions, bidder: &Bidder) {
    let pool = Arc::new(BlockingPool::new(1, 0));
    let set_paused = |paused: bool| {
        let (pool, bidder) = (pool.clone(), bidder.clone());
        move |id: String| {
            let bidder = bidder.clone();
            let done = pool.submit(move || bidder.pause(&id, paused));
            async move { done.await?.map_err(fault) }
        }
    };
    functions.add("campaigns/pause id", "Stops a campaign from bidding, on every instance.", set_paused(true));
    functions.add("campaigns/resume id", "Lets a paused campaign bid again.", set_paused(false));
}

/// Takes segments in the forms that people write: `["a", "b"]`, `"a, b"`, and either as `{"segments": …}`.
async fn put_user(bidder: &Bidder, id: &str, segments: &RawValue) -> Result<(), Error> {
    let mut json = segments.get();
    if json.len() > MAX_SEGMENTS_JSON_BYTES {
        return Err(Error::Invalid("a user's segments may take 65536 bytes; give fewer".into()));
    }
    let wrong_form = |_| Error::Invalid(r#"give the segments as in ["runners", "cyclists"]"#.into());
    if json.starts_with('{') {
        json = serde_json::from_str::<NamedSegments>(json).map_err(wrong_form)?.segments.get();
    }
    let names: Vec<String> = match serde_json::from_str::<String>(json) {
        Ok(with_commas) => with_commas.split(',').map(|name| name.trim().into()).collect(),
        Err(_) => serde_json::from_str(json).map_err(wrong_form)?,
    };
    bidder.put_user(id, &names).await
}

fn fault(error: Error) -> Fault {
    match error {
        Error::Invalid(why) => Fault::invalid(why),
        Error::Unavailable(why) => Fault::busy(why),
        Error::Failed(_) | Error::Io(_) => Fault::failed(error),
    }
}
