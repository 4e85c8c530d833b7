//! Setting, showing and forgetting what is known of a user.

use std::collections::BTreeMap;
use std::time::Instant;

use serde_json::{Value, json};

use super::REDIS_TIMEOUT;
use crate::bidder::openrtb::MAX_USER_ID_BYTES;
use crate::bidder::{Bidder, Error, User};

const MAX_SEGMENT_BYTES: usize = 64 << 10;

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
        self.0.users.put(checked_user_id(id)?, &list).await
    }

    /// A user's segments, and how many impressions count against each campaign's cap.
    pub async fn get_user(&self, id: &str) -> Result<Value, Error> {
        let record = self.0.users.look_up(checked_user_id(id)?, Instant::now() + REDIS_TIMEOUT).await?;
        let (user, mut impressions) = (User::new(Some(id), Some(record.fields())), BTreeMap::<_, u32>::new());
        for campaign in user.impressions(self.0.ledger.now().unix.0) {
            *impressions.entry(String::from_utf8_lossy(campaign)).or_default() += 1;
        }
        Ok(json!({"id": id, "segments": Vec::from_iter(user.segments()), "impressions": impressions}))
    }

    /// Deletes all that is stored about a user, and says whether there was anything.
    pub async fn forget_user(&self, id: &str) -> Result<bool, Error> {
        self.0.users.forget(checked_user_id(id)?).await
    }
}

fn checked_user_id(id: &str) -> Result<&str, Error> {
    let id = Some(id).filter(|id| (1..=MAX_USER_ID_BYTES).contains(&id.len()));
    id.ok_or_else(|| Error::Invalid(format!("a user id has from 1 to {MAX_USER_ID_BYTES} bytes")))
}
