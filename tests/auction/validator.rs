//! What OpenRTB allows a bid to be, written from its rules over plain JSON. It shares no code with the auction.

use std::collections::HashSet;

use serde_json::Value;

type Verdict<T = ()> = Result<T, String>;

macro_rules! ensure {
    ($kept:expr) => {
        if !$kept {
            return Err(format!("broken: {}", stringify!($kept)));
        }
    };
}

pub fn present(value: &Value) -> bool {
    !value.is_null() && value != ""
}

pub fn list(value: &Value) -> Vec<&Value> {
    value.as_array().map_or(vec![value], |items| items.iter().collect()).into_iter().filter(|it| present(it)).collect()
}

pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| if value.is_null() { String::new() } else { value.to_string() }, String::from)
}

pub fn number(value: &Value) -> f64 {
    value.as_bool().map(f64::from).or_else(|| text(value).parse().ok()).unwrap_or(0.0)
}

pub fn words(value: &Value) -> Vec<String> {
    list(value).into_iter().map(|word| text(word).to_lowercase()).collect()
}

fn numbers(value: &Value) -> Vec<f64> {
    list(value).into_iter().map(number).collect()
}

fn mimes(value: &Value) -> Vec<String> {
    words(value).iter().map(|mime| mime.replace("/jpg", "/jpeg")).collect()
}

fn open_or_has<T: PartialEq>(allowed: &[T], ours: &T) -> bool {
    allowed.is_empty() || allowed.contains(ours)
}

/// Whether `domain` is `listed`, which may be a URL, or lies under it.
pub fn is_under(domain: &str, listed: &str) -> bool {
    let host = listed.rsplit("://").next().unwrap().split('/').next().unwrap().trim_start_matches("www.");
    domain == host || domain.ends_with(&format!(".{host}"))
}

/// One unit of `currency`, in the file's.
fn rate(file: &Value, currency: &Value) -> Verdict<f64> {
    let code = if present(currency) { text(currency).to_uppercase() } else { "USD".into() };
    let own = (code == file["currency"].as_str().unwrap_or("USD")).then_some(1.0);
    own.or(file["rates"][&code].as_f64()).ok_or(format!("no rate for {code}"))
}

/// A creative, set against an impression in the open auction or on one of its deals.
pub struct Pairing<'a> {
    pub file: &'a Value,
    pub request: &'a Value,
    pub imp: &'a Value,
    pub deal: Option<&'a Value>,
    pub campaign: &'a Value,
    pub creative: &'a Value,
}

impl Pairing<'_> {
    /// Whether a bid of `price`, in the file's currency, keeps every restriction.
    pub fn permits(&self, price: f64) -> Verdict {
        self.check_request()?;
        self.check_market(price)?;
        let kind = self.kind();
        let (slot, ad) = (&self.imp[kind], &self.creative[kind]);
        ensure!(slot.is_object());
        ensure!(!numbers(&self.creative["attr"]).iter().any(|attr| numbers(&slot["battr"]).contains(attr)));
        ensure!(numbers(&self.creative["api"]).iter().all(|api| numbers(&slot["api"]).contains(api)));
        let markup = format!("{}{}", self.creative["adm"], self.creative["native"]).replace("xmlns=\\\"http:", "");
        ensure!(number(&self.imp["secure"]) == 0.0 || !markup.contains("http://"));
        match kind {
            "banner" => self.check_banner(slot, ad, &markup),
            "native" => check_native_fit(&native_request(slot)?, ad),
            _ => check_stream(slot, ad),
        }
    }

    fn kind(&self) -> &'static str {
        ["banner", "video", "audio", "native"].into_iter().find(|kind| self.creative[kind].is_object()).unwrap()
    }

    fn check_request(&self) -> Verdict {
        let (request, seat) = (self.request, text(&self.file["seat"]));
        ensure!(open_or_has(&words(&request["wseat"]), &seat) && !words(&request["bseat"]).contains(&seat));
        ensure!(
            list(&request["cur"]).iter().any(|cur| rate(self.file, cur).is_ok()) || list(&request["cur"]).is_empty()
        );
        let (domains, categories) = (words(&self.campaign["adomain"]), words(&self.campaign["cat"]));
        ensure!(!words(&request["badv"]).iter().any(|barred| domains.iter().any(|ours| is_under(ours, barred))));
        let names = |key, ours: &String| {
            words(&request[key]).iter().any(|it| format!("{ours}-").starts_with(&format!("{it}-")))
        };
        ensure!(!categories.iter().any(|ours| names("bcat", ours)));
        ensure!(
            list(&request["acat"]).is_empty()
                || !categories.is_empty() && categories.iter().all(|it| names("acat", it))
        );
        ensure!(!words(&request["bapp"]).contains(&text(&self.campaign["bundle"])));
        let language = text(&self.creative["language"]);
        ensure!(language == "xx" || open_or_has(&words(&request["wlang"]), &language));
        ensure!(!present(&self.imp["qty"]["multiplier"]) || number(&self.imp["qty"]["multiplier"]) > 0.0);
        Ok(())
    }

    fn check_market(&self, price: f64) -> Verdict {
        let seconds = number(&self.creative[self.kind()]["duration"]);
        let by_length = |terms: &Value| {
            let covers = |it: &&Value| {
                number(&it["mindur"]) <= seconds && it["maxdur"].as_f64().is_none_or(|most| seconds <= most)
            };
            let ranges = list(&terms["durfloors"]).into_iter().filter(covers).map(|it| number(&it["bidfloor"]));
            ranges.fold(number(&terms["mincpmpersec"]) * seconds, f64::max)
        };
        let (deal, imp) = (self.deal.unwrap_or(&Value::Null), self.imp);
        let floors = [
            (by_length(deal), deal),
            (number(&deal["bidfloor"]), deal),
            (by_length(&imp[self.kind()]), imp),
            (number(&imp["bidfloor"]), imp),
        ];
        if let Some((floor, terms)) = floors.into_iter().find(|(floor, _)| *floor > 0.0) {
            let meets_floor = price + 1e-9 >= floor * rate(self.file, &terms["bidfloorcur"])?;
            ensure!(meets_floor);
        }
        let Some(deal) = self.deal else {
            ensure!(number(&self.imp["pmp"]["private_auction"]) == 0.0 && self.campaign["deals_only"] != true);
            return Ok(());
        };
        ensure!(list(&self.campaign["deals"]).iter().any(|ours| text(ours) == text(&deal["id"])));
        ensure!(open_or_has(&words(&deal["wseat"]), &text(&self.file["seat"])));
        let admitted = words(&deal["wadomain"]);
        let is_admitted = |ours: &String| admitted.is_empty() || admitted.iter().any(|it| is_under(ours, it));
        ensure!(words(&self.campaign["adomain"]).iter().all(is_admitted));
        Ok(())
    }

    fn check_banner(&self, slot: &Value, ad: &Value, markup: &str) -> Verdict {
        let (w, h) = (number(&ad["w"]), number(&ad["h"]));
        let sizes = Some(list(&slot["format"])).filter(|sizes| !sizes.is_empty()).unwrap_or(vec![slot]);
        let exact = sizes.iter().any(|size| number(&size["w"]) == w && number(&size["h"]) == h);
        let shaped = |it: &&Value| w * number(&it["hratio"]) == h * number(&it["wratio"]) && w >= number(&it["wmin"]);
        let flexible = sizes.iter().filter(|size| number(&size["wratio"]) > 0.0).any(shaped);
        let screen = &self.request["device"];
        let takes_screen = number(&self.imp["instl"]) != 0.0 && sizes.iter().all(|size| number(&size["w"]) == 0.0);
        ensure!(exact || flexible || takes_screen && w <= number(&screen["w"]) && h <= number(&screen["h"]));
        let ours = if present(&ad["mimes"]) { mimes(&ad["mimes"]) } else { vec!["text/html".into()] };
        ensure!(ours.iter().all(|mime| open_or_has(&mimes(&slot["mimes"]), mime)));
        for (kind, tag) in [(2.0, "<img"), (3.0, "<script"), (4.0, "<iframe")] {
            ensure!(!(numbers(&slot["btype"]).contains(&kind) && markup.contains(tag)));
        }
        Ok(())
    }
}

fn check_stream(slot: &Value, ad: &Value) -> Verdict {
    let within = |ours: &str, least: &str, most: &str| {
        number(&ad[ours]) >= number(&slot[least]) && (!present(&slot[most]) || number(&ad[ours]) <= number(&slot[most]))
    };
    ensure!(mimes(&ad["mimes"]).iter().any(|mime| mimes(&slot["mimes"]).contains(mime)));
    ensure!(open_or_has(&numbers(&slot["rqddurs"]), &number(&ad["duration"])));
    ensure!(present(&slot["rqddurs"]) || within("duration", "minduration", "maxduration"));
    ensure!(within("bitrate", "minbitrate", "maxbitrate"));
    ensure!(open_or_has(&[numbers(&slot["protocols"]), numbers(&slot["protocol"])].concat(), &number(&ad["protocol"])));
    ensure!(open_or_has(&numbers(&slot["linearity"]), &ad["linearity"].as_f64().unwrap_or(1.0)));
    ensure!(open_or_has(&numbers(&slot["delivery"]), &ad["delivery"].as_f64().unwrap_or(2.0)));
    Ok(())
}

fn unwrapped(value: &Value) -> Verdict<Value> {
    let value = value.as_str().map_or(Ok(value.clone()), serde_json::from_str).map_err(|error| error.to_string())?;
    Ok(value.get("native").unwrap_or(&value).clone())
}

fn native_request(slot: &Value) -> Verdict<Value> {
    unwrapped([&slot["request"], &slot["request_native"], slot].into_iter().find(|it| present(it)).unwrap())
}

fn text_suits(wanted: &Value, ours: &Value) -> bool {
    present(ours) && (!present(&wanted["len"]) || text(ours).chars().count() as f64 <= number(&wanted["len"]))
}

fn image_suits(wanted: &Value, ours: &Value) -> bool {
    [("w", "wmin"), ("h", "hmin")].iter().all(|(side, least)| match present(&wanted[least]) {
        true => number(&ours[side]) >= number(&wanted[least]),
        false => !present(&wanted[side]) || number(&ours[side]) == number(&wanted[side]),
    })
}

/// The creative's texts or image URLs that may fill `asset`.
fn native_choices<'a>(asset: &Value, ad: &'a Value) -> Vec<&'a Value> {
    let texts = |wanted, ours| Vec::from_iter(list(ours).into_iter().filter(|it| text_suits(wanted, it)));
    let wanted = &asset["img"];
    if asset["title"].is_object() {
        texts(&asset["title"], &ad["title"])
    } else if asset["data"].is_object() {
        let names = [(1, "sponsored"), (2, "desc"), (3, "rating"), (12, "ctatext")];
        let name = names.iter().find(|(kind, _)| asset["data"]["type"] == *kind).map_or("", |(_, name)| name);
        texts(&asset["data"], &ad["data"][name])
    } else {
        let kind = |image: &Value| ["icon", "logo", "main"].iter().position(|it| image["type"] == *it).unwrap() + 1;
        let images = list(&ad["images"]).into_iter().filter(|image| wanted.is_object() && image_suits(wanted, image));
        let images = images.filter(|image| open_or_has(&numbers(&wanted["type"]), &(kind(image) as f64)));
        images.filter(|it| open_or_has(&mimes(&wanted["mimes"]), &text(&it["mime"]))).map(|it| &it["url"]).collect()
    }
}

fn check_native_fit(request: &Value, ad: &Value) -> Verdict {
    let assets = list(&request["assets"]);
    ensure!(assets.iter().any(|asset| !native_choices(asset, ad).is_empty()));
    ensure!(assets.iter().all(|asset| number(&asset["required"]) == 0.0 || !native_choices(asset, ad).is_empty()));
    Ok(())
}

fn check_native_reply(request: &Value, ad: &Value, adm: &Value) -> Verdict {
    let reply = unwrapped(adm)?;
    ensure!(present(&reply["link"]["url"]));
    let (asked, filled) = (list(&request["assets"]), list(&reply["assets"]));
    ensure!(asked.iter().all(|it| number(&it["required"]) == 0.0 || filled.iter().any(|ours| ours["id"] == it["id"])));
    for ours in filled {
        let asset = asked.iter().find(|asset| asset["id"] == ours["id"]).ok_or("an asset that was not asked for")?;
        let (kind, key) =
            *[("title", "text"), ("data", "value"), ("img", "url")].iter().find(|it| present(&asset[it.0])).unwrap();
        ensure!(native_choices(asset, ad).iter().any(|choice| text(choice) == ours[kind][key]));
    }
    for tracker in list(&reply["eventtrackers"]) {
        let offers =
            |it: &&Value| it["event"] == tracker["event"] && list(&it["methods"]).contains(&&tracker["method"]);
        ensure!(list(&request["eventtrackers"]).iter().any(offers));
    }
    Ok(())
}

fn with_id<'a>(items: &'a Value, id: &Value) -> Verdict<&'a Value> {
    list(items).into_iter().find(|item| id == &text(&item["id"])).ok_or(format!("nothing has the id {id}"))
}

/// Checks a response against its request, and against the campaign file that it claims to come from.
pub fn validate(file: &Value, request: &Value, response: &Value) -> Verdict {
    ensure!(response["id"] == text(&request["id"]));
    let allowed = Some(words(&request["cur"])).filter(|codes| !codes.is_empty()).unwrap_or(vec!["usd".into()]);
    ensure!(allowed.contains(&text(&response["cur"]).to_lowercase()));
    let [seatbid] = list(&response["seatbid"])[..] else { return Err("not one seatbid".into()) };
    ensure!(seatbid["seat"] == file["seat"] && !list(&seatbid["bid"]).is_empty());
    let mut markets = HashSet::new();
    for bid in list(&seatbid["bid"]) {
        let (imp, campaign) = (with_id(&request["imp"], &bid["impid"])?, with_id(&file["campaigns"], &bid["cid"])?);
        let is_dynamic_pod = present(&imp["video"]["poddur"]) || present(&imp["audio"]["poddur"]);
        ensure!(markets.insert((text(&bid["impid"]), present(&bid["dealid"]))) || is_dynamic_pod);
        let deal = bid.get("dealid").map(|id| with_id(&imp["pmp"]["deals"], id)).transpose()?;
        let pairing =
            Pairing { file, request, imp, deal, campaign, creative: with_id(&campaign["creatives"], &bid["crid"])? };
        let price = bid["price"].as_f64().ok_or("no price")? * rate(file, &response["cur"])?;
        ensure!(price > 0.0 && price <= number(&campaign["cpm"]) + 1e-9);
        pairing.permits(price)?;
        check_bid(&pairing, bid)?;
    }
    Ok(())
}

/// Whether the bid tells the truth about its creative.
fn check_bid(pairing: &Pairing, bid: &Value) -> Verdict {
    let (kind, campaign) = (pairing.kind(), pairing.campaign);
    let ad = &pairing.creative[kind];
    ensure!(present(&bid["id"]) && present(&bid["adm"]) && !text(&bid["adm"]).contains("{{bi"));
    ensure!(["", "banner", "video", "audio", "native"].get(number(&bid["mtype"]) as usize) == Some(&kind));
    ensure!(words(&bid["adomain"]) == words(&campaign["adomain"]) && words(&bid["cat"]) == words(&campaign["cat"]));
    ensure!(numbers(&pairing.creative["attr"]).iter().all(|attr| numbers(&bid["attr"]).contains(attr)));
    ensure!(bid["w"] == ad["w"] && bid["h"] == ad["h"] && bid["bundle"] == campaign["bundle"]);
    ensure!(bid["dur"] == ad["duration"] && bid["protocol"] == ad["protocol"]);
    ensure!(["nurl", "burl", "lurl"].iter().all(|url| text(&bid[url]).contains("${AUCTION_PRICE}")));
    if kind == "native" { check_native_reply(&native_request(&pairing.imp[kind])?, ad, &bid["adm"]) } else { Ok(()) }
}
