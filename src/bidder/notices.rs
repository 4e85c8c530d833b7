//! `/win`, `/bill` and `/loss`: verify, journal, try Redis, acknowledge. They run on a business thread.

use std::time::{Duration, Instant};

use super::Bidder;
use super::money::{Kind, Notice};
use crate::engine::before;
use crate::http::{Request, Response};
use crate::telemetry::log;

/// How long an acknowledgement waits for Redis, so that whoever asks next finds the notice applied.
const REDIS_TIMEOUT: Duration = Duration::from_millis(500);

/// What became of a notice.
#[derive(Clone, Copy)]
pub(super) enum Outcome {
    Recorded,
    Late,
    Unbilled,
    Forged,
    TooOld,
    Failed,
}

impl Outcome {
    /// Each at the position of its number.
    pub(super) const NAMES: [&str; 6] = ["recorded", "late", "test", "forged", "too_old", "failed"];
}

impl Bidder {
    pub(super) async fn notice(self, kind: Kind, request: Request) -> Response {
        let outcome = self.settle(kind, &request).await;
        self.0.meters.notice(kind, outcome);
        match outcome {
            Outcome::Recorded | Outcome::Late | Outcome::Unbilled => Response::empty(204),
            Outcome::Forged => {
                Response::text(403, "this bidder did not sign that token; call the URL as the bid gave it")
            }
            Outcome::TooOld => Response::text(410, "the notice comes more than an hour after its window"),
            Outcome::Failed => {
                Response::text(503, "the notice could not be stored; send it again").header("retry-after", "1")
            }
        }
    }

    async fn settle(&self, kind: Kind, request: &Request) -> Outcome {
        let (parts, mut scratch) = (&self.0, Vec::new());
        let [token, price, reason] = ["t", "price", "reason"].map(|name| request.query(name).unwrap_or_default());
        let Some(claim) = parts.config.money.signer.verify(token.as_bytes(), &mut scratch) else {
            return Outcome::Forged;
        };
        let (notice, now_ms) = (Notice { kind, claim, price: &price, reason: &reason }, parts.treasury.now().unix_ms);
        if claim.is_test || notice.is_audit() {
            return Outcome::Unbilled;
        }
        if notice.is_too_old(now_ms) {
            if kind != Kind::Loss {
                let (kind, bid, campaign) = (kind.name(), claim.bid, claim.campaign);
                log::warn(
                    "notice_too_old",
                    format_args!("the {kind} for bid {bid} of {campaign} is not in the ledger"),
                );
            }
            return Outcome::TooOld;
        }
        let applied = match parts.treasury.settle(&notice).await {
            Ok(applied) => applied,
            Err(error) => {
                log::error("notice_refused", format_args!("notices cannot be stored: {error}"));
                return Outcome::Failed;
            }
        };
        let deadline = Instant::now() + REDIS_TIMEOUT;
        if !claim.user.is_empty() && kind.is_charged(parts.config.money.charges_wins) {
            parts.users.count_impression(&claim, now_ms, deadline).await;
        }
        before(deadline, applied).await;
        if notice.is_late(now_ms) { Outcome::Late } else { Outcome::Recorded }
    }
}
