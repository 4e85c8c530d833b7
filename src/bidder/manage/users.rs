//! Setting, showing and forgetting what is known of users.

use std::collections::BTreeMap;
use std::time::Instant;

use serde::Serialize;
use serde_json::{Value, json};

use super::REDIS_TIMEOUT;
use crate::bidder::document::MAX_NAME_BYTES;
use crate::bidder::openrtb::MAX_USER_ID_BYTES;
use crate::bidder::users::{Change, Changed, MAX_SEGMENT_BYTES};
use crate::bidder::{Bidder, Error, User};
use crate::text::time::format_rfc3339;

const MAX_IDS_PER_CALL: usize = 100_000;
const MAX_MEMBERSHIP_SECONDS: u32 = 3660 * 86_400;

impl Bidder {
    /// Replaces a user's segments.
    pub async fn put_user(&self, id: &str, segments: &[String]) -> Result<(), Error> {
        if let Some(name) = segments.iter().find(|name| name.contains(',')) {
            return Err(Error::Invalid(format!("the segment {name:?} has a comma; give each segment by itself")));
        }
        let list = segments.join(",");
        if list.len() > MAX_SEGMENT_BYTES {
            return Err(Error::Invalid(format!("a user's segments may take {MAX_SEGMENT_BYTES} bytes; give fewer")));
        }
        check_user_id(id)?;
        Ok(self.0.users.segments.replace(id, &list).await?)
    }

    /// A user's segments and when they expire, and the impressions and reservations that count against each cap.
    pub async fn get_user(&self, id: &str) -> Result<Value, Error> {
        check_user_id(id)?;
        let now = self.0.ledger.now().unix;
        let deadline = Instant::now() + REDIS_TIMEOUT;
        let record = self.0.users.look_up(id, deadline).await?;
        let seen = self.0.users.seen(id, &record, now, deadline).await?;
        let user = User::new(Some(id), Some(&record), now);
        let mut expires = BTreeMap::new();
        for (name, expiry) in user.timed_segments() {
            expires.insert(String::from_utf8_lossy(name), format_rfc3339(expiry.0));
        }
        Ok(json!({
            "id": id, "segments": Vec::from_iter(user.segments()), "expires": expires,
            "impressions": seen.impressions, "reserved": seen.reserved,
        }))
    }

    /// Deletes all that is stored about a user, and says whether there was anything.
    pub async fn forget_user(&self, id: &str) -> Result<bool, Error> {
        check_user_id(id)?;
        // A request can spell an id in many ways, and the sample soon fills again.
        self.0.sample.clear();
        self.0.users.forget(id).await
    }

    /// Puts users into a segment, for so many seconds or for good. Their other segments stay as they are.
    pub async fn add_to_segment(
        &self,
        segment: &str,
        ids: &[String],
        seconds: Option<u32>,
    ) -> Result<impl Serialize + use<>, Error> {
        let change = match seconds {
            None => Change::Add,
            Some(seconds @ 1..=MAX_MEMBERSHIP_SECONDS) => {
                Change::AddUntil { unix_s: (self.0.ledger.now().unix.0 + 999) / 1000 + i64::from(seconds) }
            }
            Some(_) => return Err(Error::Invalid(format!("give from 1 to {MAX_MEMBERSHIP_SECONDS} seconds, or none"))),
        };
        self.change_segment(segment, ids, change).await
    }

    /// Takes users out of a segment. Their other segments stay as they are.
    pub async fn remove_from_segment(&self, segment: &str, ids: &[String]) -> Result<impl Serialize + use<>, Error> {
        self.change_segment(segment, ids, Change::Remove).await
    }

    async fn change_segment(&self, segment: &str, ids: &[String], change: Change) -> Result<Changed, Error> {
        let segment = segment.trim();
        if !(1..=MAX_NAME_BYTES).contains(&segment.len()) || segment.contains(',') {
            return Err(Error::Invalid(format!("a segment's name has from 1 to {MAX_NAME_BYTES} bytes, and no comma")));
        }
        if ids.len() > MAX_IDS_PER_CALL {
            return Err(Error::Invalid(format!("one call takes {MAX_IDS_PER_CALL} ids at most; send them in parts")));
        }
        for id in ids {
            check_user_id(id)?;
        }
        let changed = self.0.users.segments.change(segment, ids, change, self.0.ledger.now().unix).await;
        changed.map_err(|error| Error::Failed(format!("some users may have been left out; call again: {error}")))
    }
}

fn check_user_id(id: &str) -> Result<(), Error> {
    if id.is_empty() || id.len() > MAX_USER_ID_BYTES {
        return Err(Error::Invalid(format!("a user id has from 1 to {MAX_USER_ID_BYTES} bytes")));
    }
    Ok(())
}
