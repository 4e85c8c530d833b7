//! `GET /vast`: the markup of a video or audio bid, for an exchange that wants it by URL. It moves no money.

use super::Bidder;
use super::auction::{self, Tokens};
use super::token::{MAX_CLAIM_BYTES, Purpose, Sealed};
use crate::http::{Request, Response};

impl Bidder {
    pub(super) async fn vast(&self, request: Request) -> Response {
        let ledger = &self.0.ledger;
        let token = request.query("t").unwrap_or_default();
        let mut buffer = [0; MAX_CLAIM_BYTES];
        let sealed = Sealed::decode(token.as_bytes(), &mut buffer);
        let Some(claim) = sealed.and_then(|sealed| ledger.verify(|key| key.verify(sealed, Purpose::Markup))) else {
            return Response::text(403, "this bidder did not sign that token; call the URL as the bid gave it");
        };

        let mut tracker = Vec::new();
        ledger.signer.sign(&claim, Purpose::Tracker, &mut Vec::new(), &mut tracker);
        let mut click = Vec::new();
        ledger.signer.sign_click(&claim, &mut Vec::new(), &mut click);
        let bid_id = &claim.bid.to_hex();
        let tokens = Tokens { bid_id, tracker: &tracker, click: &click, ..Tokens::default() };
        let snapshot = ledger.cached_snapshot();
        let creatives = snapshot.book.campaign(claim.campaign).map(|campaign| campaign.creatives()).unwrap_or_default();
        let creative = creatives.iter().find(|creative| creative.id() == claim.creative);
        let at_host = self.0.config.notice_base_for(&request);
        let base = at_host.as_deref().unwrap_or(&self.0.config.notice_base);
        let profile = snapshot.book.exchange(claim.exchange);
        let Some(vast) = creative.and_then(|creative| auction::vast(creative, profile, base, &tokens)) else {
            return Response::text(404, "the creative of this bid has been removed from its campaign");
        };

        // Players fetch VAST from the publisher's page, often with credentials, for which `*` does not do.
        let origin = request.header("origin").and_then(|origin| str::from_utf8(origin).ok());
        Response::new(200, "application/xml; charset=utf-8", vast.into_bytes())
            .header("access-control-allow-origin", origin.unwrap_or("*"))
            .header("access-control-allow-credentials", "true")
            .header("cache-control", "no-store")
    }
}
