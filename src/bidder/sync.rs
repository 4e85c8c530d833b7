//! `GET /sync`: gives a browser an id in our cookie, and tells it to an exchange, which sends it back in bid requests
//! as `user.buyeruid`. The exchange keeps the table of matches, so nothing is stored here.

use super::privacy::Consent;
use super::{Bidder, exchanges};
use crate::http::{Request, Response};
use crate::sys::random_bytes;
use crate::text::url::{form_decode, percent_encode, query_pairs};

const COOKIE: &str = "bidloop_id";
const ID_DIGITS: usize = 32;
/// Browsers send a cookie to a third party only if it has the first two. It lasts 13 months, and is never prolonged.
const COOKIE_ATTRIBUTES: &str = "SameSite=None; Secure; HttpOnly; Path=/; Max-Age=33696000";

impl Bidder {
    pub(super) async fn sync(&self, request: Request) -> Response {
        self.answer_sync(&request).header("cache-control", "no-store")
    }

    fn answer_sync(&self, request: &Request) -> Response {
        let snapshot = self.0.ledger.cached_snapshot();
        let settings = &snapshot.book.settings;
        let name = request.query("exchange").unwrap_or(exchanges::DEFAULT.into());
        let is_known = name == exchanges::DEFAULT
            || settings.exchanges.named.iter().any(|(known, _)| **known == *name)
            || self.0.config.exchanges.iter().any(|known| *known == name);
        let Some(sync_url) = settings.exchanges.get(&name).sync_url().filter(|_| is_known) else {
            return Response::text(404, "call /sync?exchange=NAME, for an exchange whose profile has a \"sync_url\"");
        };
        let consent = Consent::of_query(&settings.privacy, |name| request.query(name));
        if !consent.may_sync || browser_objects(request) || !is_legible(request.query_string()) {
            return Response::empty(204);
        }
        if let Some(id) = id_in_cookie(request) {
            return redirect(sync_url, id, request);
        }
        let Ok(random) = random_bytes() else { return Response::text(503, "the system gives no random numbers") };
        let id = format!("{:0ID_DIGITS$x}", u128::from_be_bytes(random));
        redirect(sync_url, &id, request).header("set-cookie", &format!("{COOKIE}={id}; {COOKIE_ATTRIBUTES}"))
    }
}

/// Global Privacy Control, and Do Not Track.
fn browser_objects(request: &Request) -> bool {
    ["sec-gpc", "dnt"].iter().any(|name| request.header(name) == Some(b"1"))
}

/// A signal that cannot be decoded would pass for one that is absent.
fn is_legible(query: &str) -> bool {
    query_pairs(query).all(|(_, value)| form_decode(value).is_some())
}

/// Only what looks like an id of ours counts, since it goes into a URL.
fn id_in_cookie(request: &Request) -> Option<&str> {
    let headers = request.headers().filter(|(name, _)| name.eq_ignore_ascii_case(b"cookie"));
    let cookies = headers.flat_map(|(_, value)| value.split(|byte| *byte == b';'));
    let mut ours = cookies.filter_map(|cookie| cookie.trim_ascii().strip_prefix(COOKIE.as_bytes())?.strip_prefix(b"="));
    let id = ours.find(|id| id.len() == ID_DIGITS && id.iter().all(u8::is_ascii_hexdigit))?;
    str::from_utf8(id).ok()
}

fn redirect(sync_url: &str, id: &str, request: &Request) -> Response {
    let [uid, signals @ ..] = exchanges::SYNC_PLACEHOLDERS;
    let mut url = sync_url.replace(uid, id);
    for placeholder in signals {
        let name = placeholder.trim_matches(['{', '}']);
        let mut value = Vec::new();
        percent_encode(request.query(name).unwrap_or_default().as_bytes(), &mut value);
        url = url.replace(placeholder, &String::from_utf8_lossy(&value));
    }
    Response::empty(302).header("location", &url)
}
