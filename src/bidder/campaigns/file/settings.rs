//! Reads what the file says once, for all its campaigns.

use super::exchanges;
use crate::bidder::campaigns::{Rate, Zone};
use crate::bidder::document::{Node, Object};
use crate::bidder::exchanges::Exchanges;
use crate::bidder::openrtb::Currency;
use crate::bidder::privacy::Policy;
use crate::text::time;

const VERSION: u32 = 1;

/// The keys at the top of the file.
pub(super) const KEYS: &[&str] =
    &["version", "currency", "rates", "seat", "zone", "utc_offset", "exchanges", "tcf", "eids", "campaigns"];

/// Everything at the top of the file but the campaigns.
#[derive(Default)]
pub(crate) struct Settings {
    pub currency: Currency,
    pub rates: Vec<(Currency, Rate)>,
    pub seat: Option<Box<str>>,
    pub zone: Zone,
    pub exchanges: Exchanges,
    pub privacy: Policy,
}

pub(super) fn read(file: &Object) -> Option<Settings> {
    if let Some(version) = file.get("version")
        && version.scaled(0) != Some(VERSION.into())
    {
        return version.expected(format_args!("{VERSION}, the only version that this bidloop reads"));
    }
    let currency = file.get("currency").and_then(read_currency).unwrap_or_default();
    let seat = file.get("seat").and_then(Node::name);
    Some(Settings {
        currency,
        rates: file.get("rates").and_then(|rates| read_rates(rates, currency)).unwrap_or_default(),
        exchanges: exchanges::read(file.get("exchanges"), seat.as_deref()),
        seat,
        privacy: Policy::read(file),
        zone: read_clock(file).unwrap_or_default(),
    })
}

/// ISO 4217.
const CURRENCIES: &str = "\
    AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL BSD BTN BWP BYN BZD CAD CDF CHF \
    CLP CNY COP CRC CUP CVE CZK DJF DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP GEL GHS GIP GMD GNF GTQ GYD HKD HNL HTG \
    HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KMF KPW KRW KWD KYD KZT LAK LBP LKR LRD LSL LYD MAD MDL MGA \
    MKD MMK MNT MOP MRU MUR MVR MWK MXN MYR MZN NAD NGN NIO NOK NPR NZD OMR PAB PEN PGK PHP PKR PLN PYG QAR RON RSD \
    RUB RWF SAR SBD SCR SDG SEK SGD SHP SLE SOS SRD SSP STN SVC SYP SZL THB TJS TMT TND TOP TRY TTD TWD TZS UAH UGX \
    USD UYU UZS VES VND VUV WST XAF XCD XCG XOF XPF YER ZAR ZMW ZWG";

fn read_currency(node: Node) -> Option<Currency> {
    let Some(currency) = Currency::parse(&node.string().unwrap_or_default()) else {
        return node.expected("a three-letter code, such as \"USD\"");
    };
    if !CURRENCIES.contains(currency.as_str()) {
        node.warn(format!("{currency} is not an ISO 4217 currency, so no exchange will take it; check its spelling"));
    }
    Some(currency)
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

fn read_clock(file: &Object) -> Option<Zone> {
    let Some(offset) = file.get("utc_offset") else { return read_zone(file.get("zone")?) };
    if file.get("zone").is_some() {
        offset.note("the file has a \"zone\" too; remove \"utc_offset\"");
    }
    let zone = time::parse_offset(offset.string().unwrap_or_default().trim()).and_then(Zone::fixed);
    zone.or_else(|| offset.expected("a fixed offset such as \"-05:00\", or put a time zone's name in \"zone\""))
}

pub(super) fn read_zone(node: Node) -> Option<Zone> {
    let name = node.string().unwrap_or_default().trim().replace(' ', "_");
    if ["EST", "MST"].iter().any(|winter| winter.eq_ignore_ascii_case(&name)) {
        node.warn("this zone has no summer time; for a place's own clock, write a name such as \"America/New_York\"");
    }
    let zone = time::parse_offset(&name).map_or_else(|| Zone::named(&name), Zone::fixed);
    zone.or_else(|| node.expected("a time zone's IANA name, such as \"America/New_York\" or \"UTC\""))
}
