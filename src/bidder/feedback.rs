//! Outcomes that come inside later bid requests, as Google's `bid_feedback` does, in place of loss notices.
//!
//! Feedback charges nothing: it may say that a bid won, but only the bill says that its ad was shown.

use super::Bidder;
use super::budget::{Kind, Loss};
use super::exchanges::Exchange;
use super::meters::Outcome;
use super::openrtb::Feedback;
use super::rejections::{Call, Rejection};
use super::token::{MAX_CLAIM_BYTES, Sealed};

/// Google's creative status codes, and OpenRTB's loss reasons that mean the same.
const STATUS_WON: u32 = 1;
const STATUS_OUTBID: u32 = 79;
const REASON_WON: u32 = 0;
const REASON_OUTBID: u32 = 102;

impl Bidder {
    pub(super) fn take_feedback(&self, entries: &[Feedback], exchange: &str, profile: &Exchange) {
        let (ledger, meters) = (&self.0.ledger, &self.0.meters);
        let mut buffer = [0; MAX_CLAIM_BYTES];
        for entry in entries.iter().filter(|entry| entry.creative_status_code > 0 && !entry.token().is_empty()) {
            let sealed = Sealed::decode(entry.token().as_bytes(), &mut buffer);
            let Some(stake) = sealed.and_then(|sealed| ledger.verify(|key| key.verify_stake(sealed))) else {
                meters.notice(Kind::Loss, Outcome::Forged);
                self.0.rejections.count(Call::Notice, Rejection::Forged, Some(exchange));
                continue;
            };
            if entry.creative_status_code == STATUS_WON {
                meters.loss(Some(REASON_WON));
                continue;
            }
            meters.notice(Kind::Loss, Outcome::Recorded);
            meters.loss((entry.creative_status_code == STATUS_OUTBID).then_some(REASON_OUTBID));
            let is_final = profile.losses_are_final();
            let drawn = stake.cost_nanos.into();
            ledger.lose(is_final, || Loss {
                bid: stake.bid,
                exchange: exchange.into(),
                drawn,
                is_final,
                is_by_url: false,
            });
        }
    }
}
