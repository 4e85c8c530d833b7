//! The request's side of a reason: the values that the rule looked at. It never shows a user's id or segments.

use std::collections::HashMap;

use serde_json::value::RawValue;

use super::wants::MAX_VALUE_BYTES;
use crate::bidder::auction::Reason;
use crate::bidder::campaigns::Campaign;
use crate::bidder::exchanges;
use crate::bidder::openrtb::{Floor, Format, Imp, Request, names, write_micros};
use crate::text::json::member;
use crate::text::time::format_rfc3339;
use crate::text::truncated;

const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
/// What a request has where it says nothing.
const NOTHING: &str = "(none)";

/// One request. Each value is looked for once, however many campaigns clash with it.
pub struct Has<'a> {
    request: &'a Request<'a>,
    exchange: &'a str,
    now_ms: i64,
    imp_texts: Option<Vec<&'a RawValue>>,
    of_request: HashMap<Reason, Option<String>>,
    of_imps: HashMap<(Reason, usize, bool), Option<String>>,
}

impl<'a> Has<'a> {
    pub fn new(request: &'a Request<'a>, exchange: &'a str, now_ms: i64) -> Self {
        Self { request, exchange, now_ms, imp_texts: None, of_request: HashMap::new(), of_imps: HashMap::new() }
    }

    /// What stopped `campaign` for `reason`, in a market of the impression at this position.
    pub fn value(&mut self, campaign: &Campaign, reason: Reason, imp: usize, on_deals: bool) -> Option<String> {
        let zone = campaign.zone();
        match reason {
            Reason::Hour => return Some(format!("hour {} in {zone}", zone.hour(self.now_ms))),
            Reason::Weekday => return Some(format!("{} in {zone}", WEEKDAYS[zone.weekday(self.now_ms) as usize])),
            Reason::Flight => return Some(format_rfc3339(self.now_ms)),
            Reason::Exchange if self.exchange.is_empty() => return Some(exchanges::DEFAULT.into()),
            Reason::Exchange => return Some(self.exchange.into()),
            _ => {}
        }
        let request = self.request;
        if let Some(value) = self.of_request.entry(reason).or_insert_with(|| of_request(request, reason)) {
            return Some(value.clone());
        }
        let texts = self.imp_texts.get_or_insert_with(|| {
            member(request.json(), "imp").and_then(|list| serde_json::from_str(list).ok()).unwrap_or_default()
        });
        let text = texts.get(imp).filter(|_| texts.len() == request.imps.len()).map_or("{}", |text| text.get());
        let find = || of_imp(&request.imps[imp], text, on_deals, reason);
        self.of_imps.entry((reason, imp, on_deals)).or_insert_with(find).clone()
    }
}

fn of_request(request: &Request, reason: Reason) -> Option<String> {
    let keys = |paths| quote(request.json(), paths);
    let device = &request.device;
    Some(match reason {
        Reason::Country => list(request.country()),
        Reason::Region => list(request.region()),
        Reason::City => list(request.city()),
        Reason::Metro => list(request.metro()),
        Reason::Zip => list(request.zip()),
        Reason::Site => list(request.bundle().into_iter().chain(request.domains())),
        Reason::Domain => list(request.domains()),
        Reason::Bundle => list(request.bundle()),
        Reason::Publisher => list(request.publisher_id()),
        Reason::Category => list(request.categories()),
        Reason::DeviceType => list((device.devicetype > 0).then(|| names::device_type(device.devicetype.into()))),
        Reason::Os => list(request.os()),
        Reason::Language => list([&*device.language]),
        Reason::Seat => keys(&["wseat", "bseat"]),
        Reason::BlockedAdvertiser => keys(&["badv"]),
        Reason::BlockedCategory => keys(&["bcat", "acat", "cattax"]),
        Reason::BlockedApp => keys(&["bapp"]),
        Reason::CreativeLanguage => keys(&["wlang", "wlangb"]),
        Reason::Dsa => keys(&["regs.dsa", "regs.ext.dsa"]),
        Reason::Currency => {
            let floors = request.imps.iter().map(|imp| format!("floor in {}", imp.floor.currency));
            list(request.cur.iter().map(|currency| format!("bids in {currency}")).chain(floors))
        }
        _ => return None,
    })
}

fn of_imp(imp: &Imp, json: &str, on_deals: bool, reason: Reason) -> Option<String> {
    const SLOTS: [&str; 4] = ["banner", "video", "audio", "native"];
    let keys = |paths| quote(json, paths);
    let slot_keys = |names: &[&str]| {
        let paths = SLOTS.iter().flat_map(|slot| names.iter().map(move |name| format!("{slot}.{name}")));
        quote(json, &Vec::from_iter(paths))
    };
    Some(match reason {
        Reason::Format => list(SLOTS.into_iter().filter(|slot| member(json, slot).is_some())),
        Reason::Size => list(imp.banner.iter().flat_map(|banner| banner.sizes()).map(size)),
        Reason::Placement => list(imp.tagid()),
        Reason::PrivateAuction | Reason::NoDeal | Reason::DealsOnly => {
            list(imp.pmp.deals.iter().map(|deal| format!("deal {}", &*deal.id.0)))
        }
        Reason::DealTerms => keys(&["pmp.deals"]),
        Reason::Floor => {
            let deals = imp.pmp.deals.iter().filter(|deal| on_deals && deal.floor.micros.0 > 0);
            let mut floors = Vec::from_iter(deals.map(|deal| format!("{} on {}", floor(deal.floor), &*deal.id.0)));
            floors.extend((imp.floor.micros.0 > 0).then(|| floor(imp.floor)));
            floors.extend(Some(slot_keys(&["mincpmpersec", "durfloors"])).filter(|keys| keys != NOTHING));
            list(floors)
        }
        Reason::Multiplier => keys(&["qty.multiplier"]),
        Reason::BillingId => keys(&["ext.billing_id"]),
        Reason::ExcludedCreative => keys(&["ext.excluded_creatives", "ext.allowed_restricted_category"]),
        Reason::Insecure => keys(&["secure"]),
        Reason::WindowTooLong => keys(&["exp", "dt"]),
        Reason::BannerType => keys(&["banner.btype"]),
        Reason::NativeAssets => keys(&["native.request"]),
        Reason::Mime => slot_keys(&["mimes"]),
        Reason::Duration => slot_keys(&["minduration", "maxduration", "rqddurs"]),
        Reason::Protocol => slot_keys(&["protocols", "protocol"]),
        Reason::Bitrate => slot_keys(&["minbitrate", "maxbitrate"]),
        Reason::Playback => slot_keys(&["linearity", "delivery", "skip", "boxingallowed"]),
        Reason::BlockedAttribute => slot_keys(&["battr"]),
        Reason::Api => slot_keys(&["api"]),
        _ => return None,
    })
}

fn size(format: &Format) -> String {
    if format.is_exact() {
        format!("{}x{}", format.w, format.h)
    } else {
        format!("{}:{}", format.wratio, format.hratio)
    }
}

fn floor(floor: Floor) -> String {
    let mut digits = Vec::new();
    write_micros(&mut digits, floor.micros.0);
    format!("floor {} {}", digits.escape_ascii(), floor.currency)
}

/// Those of the keys that are there, with their values as they were sent.
fn quote(json: &str, paths: &[impl AsRef<str>]) -> String {
    let pair = |path: &str| Some(format!("{path}: {}", truncated(member(json, path)?, MAX_VALUE_BYTES)));
    list(paths.iter().filter_map(|path| pair(path.as_ref())))
}

/// The first few values, each once.
fn list(values: impl IntoIterator<Item: AsRef<str>>) -> String {
    let mut shown: Vec<String> = Vec::new();
    for value in values.into_iter().take(MAX_VALUE_BYTES) {
        let value = truncated(value.as_ref(), MAX_VALUE_BYTES);
        if !value.is_empty() && !shown.contains(&value) {
            shown.push(value);
        }
    }
    if shown.is_empty() { NOTHING.into() } else { truncated(shown.join(", "), MAX_VALUE_BYTES) }
}
