//! The campaign's side of a reason: what it asks for, in the words of the campaign file.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::bidder::auction::Reason;
use crate::bidder::campaigns::creative::{Media, MediaFile, StreamAd};
use crate::bidder::campaigns::{Book, Campaign, Creative};
use crate::bidder::openrtb::Codes;
use crate::text::json::member;
use crate::text::truncated;

/// The longest text of what a campaign wants, or of what a request has.
pub const MAX_VALUE_BYTES: usize = 160;
const MAX_LIST_VALUES: usize = 5;

#[derive(Deserialize)]
struct ListFile {
    file: String,
}

/// `json` is the campaign's text. Some reasons are no campaign's doing, and have nothing to show.
pub fn wants(book: &Book, campaign: &Campaign, json: &str, reason: Reason) -> Option<String> {
    let keys = |paths: &[&str]| Vec::from_iter(paths.iter().filter_map(|path| quote(book, json, path)));
    let targeting = |key: &str| keys(&[&format!("target.{key}"), &format!("exclude.{key}")]);
    let pieces = match reason {
        Reason::Placement
        | Reason::Exchange
        | Reason::Country
        | Reason::Region
        | Reason::City
        | Reason::Metro
        | Reason::Zip
        | Reason::Site
        | Reason::Domain
        | Reason::Bundle
        | Reason::Publisher
        | Reason::Category
        | Reason::DeviceType
        | Reason::Os
        | Reason::Language
        | Reason::Weekday
        | Reason::Hour
        | Reason::Segment => targeting(reason.name()),
        Reason::Privacy | Reason::NoUserId | Reason::UserUnavailable => {
            keys(&["cap", "target.segment", "exclude.segment"])
        }
        Reason::CapReached => keys(&["cap"]),
        Reason::PrivateAuction | Reason::NoDeal | Reason::DealsOnly => keys(&["deals"]),
        Reason::BlockedAdvertiser | Reason::DealTerms => keys(&["adomain"]),
        Reason::BlockedCategory => keys(&["cat", "cattax"]),
        Reason::BlockedApp => keys(&["bundle"]),
        Reason::Flight => keys(&["start", "end"]),
        Reason::Dsa => keys(&["dsa"]),
        Reason::BillingId => keys(&["billing_id"]),
        Reason::Pacing | Reason::BudgetSpent | Reason::Held => keys(&["budget"]),
        Reason::Currency => vec![book.currency().to_string()],
        Reason::Floor | Reason::Outbid | Reason::PricedOut => {
            vec![format!("{} {}", keys(&["cpm"]).concat(), book.currency())]
        }
        _ => {
            let values: BTreeSet<_> = campaign.creatives().iter().flat_map(|it| of_creative(it, reason)).collect();
            Vec::from_iter(values)
        }
    };
    (!pieces.is_empty()).then(|| truncated(pieces.join(", "), MAX_VALUE_BYTES))
}

/// A key with its value. A list from a file shows its first values, since its stored name says nothing.
fn quote(book: &Book, json: &str, path: &str) -> Option<String> {
    let value = member(json, path)?;
    let list = serde_json::from_str::<ListFile>(value).ok().and_then(|list| book.parts().lists.get(&list.file));
    let Some(list) = list else { return Some(format!("{path}: {}", truncated(value, MAX_VALUE_BYTES))) };
    let mut values = list.lines().skip(1);
    let first = Vec::from_iter(values.by_ref().take(MAX_LIST_VALUES)).join(", ");
    let more = if values.next().is_some() { ", …" } else { "" };
    Some(format!("{path}: [{first}{more}]"))
}

fn of_creative(creative: &Creative, reason: Reason) -> Vec<String> {
    let codes = |key: &str, codes: Codes| {
        (1..=Codes::HIGHEST).filter(|&code| codes.contains(code)).map(|code| format!("{key} {code}")).collect()
    };
    match (reason, &creative.media) {
        (Reason::Format, _) => vec![format!("{:?}", creative.media_type()).to_lowercase()],
        (Reason::BlockedAttribute, _) => codes("attr", creative.attr),
        (Reason::Api, _) => codes("api", creative.api),
        (Reason::CreativeLanguage, _) => creative.language.iter().map(|code| code.to_string()).collect(),
        (Reason::ExcludedCreative, _) => vec![creative.id().into()],
        (Reason::Size, Media::Banner(ad)) => vec![format!("{}x{}", ad.w, ad.h)],
        (Reason::Mime, Media::Banner(ad)) => ad.mimes.iter().map(|mime| mime.to_string()).collect(),
        (Reason::BannerType, Media::Banner(ad)) => codes("btype", ad.kinds),
        (_, Media::Video(ad) | Media::Audio(ad)) => of_stream(ad, reason),
        _ => Vec::new(),
    }
}

fn of_stream(ad: &StreamAd, reason: Reason) -> Vec<String> {
    let files = |show: fn(&MediaFile) -> String| ad.parts.iter().flat_map(|part| &part.files).map(show).collect();
    match reason {
        Reason::Mime => files(|file| file.mime.to_string()),
        Reason::Bitrate => files(|file| format!("{} kbit/s", file.max_bitrate)),
        Reason::Duration => vec![format!("{} s", ad.duration)],
        Reason::Protocol => vec![format!("protocol {}", ad.protocol)],
        _ => Vec::new(),
    }
}
