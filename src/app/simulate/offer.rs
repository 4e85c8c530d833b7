//! One bid as the exchange sees it: plain JSON, read with none of the bidder's code.

use serde_json::Value;

/// A bid, with all that it is judged against.
#[derive(Clone, Copy)]
pub struct Offer<'a> {
    pub request: &'a Value,
    pub response: &'a Value,
    /// The size of the response before compression.
    pub response_bytes: usize,
    pub seatbid: &'a Value,
    pub bid: &'a Value,
    /// Null if the bid names none of the request's.
    pub imp: &'a Value,
    /// The bids before it in the response.
    pub earlier: &'a [Value],
}

impl<'a> Offer<'a> {
    /// Every bid of a response.
    pub fn all(request: &'a Value, response: &'a Value, response_bytes: usize) -> Vec<Self> {
        let mut offers = Vec::new();
        for seatbid in list(&response["seatbid"]) {
            let bids = list(&seatbid["bid"]);
            for (position, bid) in bids.iter().enumerate() {
                let imp = with_id(&request["imp"], &bid["impid"]);
                offers.push(Self { request, response, response_bytes, seatbid, bid, imp, earlier: &bids[..position] });
            }
        }
        offers
    }

    /// A member of the bid that is a string. Empty if it is anything else.
    pub fn text(&self, key: &str) -> &'a str {
        self.bid[key].as_str().unwrap_or_default()
    }

    pub fn price_micros(&self) -> i64 {
        micros(&self.bid["price"])
    }

    /// `banner`, `video`, `audio` or `native`.
    pub fn format(&self) -> &'static str {
        ["", "banner", "video", "audio", "native"].get(number(&self.bid["mtype"]) as usize).unwrap_or(&"")
    }

    /// Whether it answers a test request, which the server books nothing for.
    pub fn is_test(&self) -> bool {
        number(&self.request["test"]) == 1.0
    }

    pub fn is_stream(&self) -> bool {
        matches!(self.format(), "video" | "audio")
    }

    /// The impression's object for the bid's format.
    pub fn slot(&self) -> &'a Value {
        &self.imp[self.format()]
    }

    /// Null in the open auction.
    pub fn deal(&self) -> &'a Value {
        with_id(&self.imp["pmp"]["deals"], &self.bid["dealid"])
    }

    /// Whether the impression has room for several ads.
    pub fn is_in_dynamic_pod(&self) -> bool {
        number(&self.slot()["poddur"]) > 0.0
    }

    /// The addresses that showing the ad would call.
    pub fn trackers(&self) -> Vec<String> {
        let adm = self.text("adm");
        match self.format() {
            "banner" => {
                let sources = adm.split("src=\"").skip(1).filter_map(|rest| rest.split('"').next());
                sources.map(|url| url.replace("&amp;", "&")).collect()
            }
            "native" => {
                let reply: Value = serde_json::from_str(adm).unwrap_or_default();
                let reply = reply.get("native").unwrap_or(&reply);
                let events = list(&reply["eventtrackers"]).iter().map(|tracker| &tracker["url"]);
                events.chain(list(&reply["imptrackers"])).map(text).collect()
            }
            _ => {
                let Ok(vast) = roxmltree::Document::parse(adm) else { return Vec::new() };
                let impressions = vast.descendants().filter(|node| node.tag_name().name() == "Impression");
                impressions.filter_map(|node| Some(node.text()?.trim().to_owned())).collect()
            }
        }
    }
}

/// The items of a list. Recorded requests may have a lone value in its place.
pub fn list(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        lone => std::slice::from_ref(lone),
    }
}

pub fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// A number, in quotes or not. Zero for anything else.
pub fn number(value: &Value) -> f64 {
    value.as_f64().or_else(|| value.as_str()?.parse().ok()).unwrap_or(0.0)
}

pub fn micros(value: &Value) -> i64 {
    (number(value) * 1e6).round() as i64
}

pub fn with_id<'a>(items: &'a Value, id: &Value) -> &'a Value {
    list(items).iter().find(|item| !id.is_null() && text(&item["id"]) == text(id)).unwrap_or(&Value::Null)
}
