//! The transparency that the EU's Digital Services Act asks of an ad.

use serde_json::json;

/// For whom a campaign's ads are shown, and who paid.
#[derive(Clone, Debug)]
pub(crate) struct Dsa {
    /// The member `"dsa": {…}` of a bid's `ext`.
    pub member: Box<str>,
    /// Whether the ads show the notice themselves.
    pub adrender: bool,
}

impl Dsa {
    pub fn new(behalf: &str, paid: &str, adrender: bool) -> Self {
        let dsa = json!({"behalf": behalf, "paid": paid, "adrender": u8::from(adrender)});
        Self { member: format!("\"dsa\":{dsa}").into(), adrender }
    }
}
