//! Running the Lua scripts that keep the money in Redis. Any thread may.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::messages::{Account, BookTerms, Call, Entries, Response, Terms};
use super::micros_held;
use crate::bidder::Error;
use crate::bidder::campaigns::Campaign;
use crate::engine::runtime::random;
use crate::redis::{Client, Script};

/// Has the format's version, and the hash tag that keeps all keys in one slot.
const PREFIX: &str = "bidloop:{money}:1:";
const KEYS: [&str; 9] = ["state", "accounts", "holds", "charges", "pauses", "limits", "bases", "lapses", "retirements"];
const TIMEOUT: Duration = Duration::from_secs(2);
/// So that reading many accounts does not keep Redis from bids.
const ACCOUNTS_PER_READ: usize = 200;

macro_rules! script {
    ($($part:literal),*) => {
        Script::new(concat!(include_str!("lua/records.lua"), $(include_str!(concat!("lua/", $part, ".lua"))),*))
    };
}

pub(super) struct Scripts {
    redis: Client,
    sync: Script,
    replay: Script,
    arrival: Script,
    read: Script,
}

impl Scripts {
    pub(super) fn new(redis: &Client) -> Self {
        Self {
            redis: redis.clone(),
            sync: script!("accounts", "entries", "roster", "sync"),
            replay: script!("accounts", "entries", "replay"),
            arrival: script!("arrival"),
            read: script!("accounts", "read"),
        }
    }

    pub(super) async fn sync(&self, now: Option<i64>, call: &Call) -> Result<Response, Error> {
        self.run(&self.sync, now, call).await
    }

    pub(super) async fn replay(&self, now: Option<i64>, epoch: &str, entries: &Entries) -> Result<(), Error> {
        #[derive(Serialize)]
        struct Page<'a> {
            /// Names a change of pauses, as in a round.
            nonce: String,
            epoch: &'a str,
            entries: &'a Entries,
        }
        let page = Page { nonce: format!("{:x}", random()), epoch, entries };
        let is_current: bool = self.run(&self.replay, now, &page).await?;
        if is_current { Ok(()) } else { Err("Redis lost its state again".into()) }
    }

    /// Says whether Redis must now be rebuilt.
    pub(super) async fn arrival(&self, due_ms: i64, epoch: &str) -> Result<bool, Error> {
        self.run(&self.arrival, None, &json!({"due": due_ms, "epoch": epoch})).await
    }

    pub(super) async fn read(
        &self,
        now: Option<i64>,
        book: BookTerms,
        campaigns: &[&Campaign],
    ) -> Result<Option<Vec<Account>>, Error> {
        let mut accounts = Vec::new();
        for page in campaigns.chunks(ACCOUNTS_PER_READ) {
            let terms =
                Vec::from_iter(page.iter().map(|campaign| Terms::of(campaign, micros_held(campaign.cpm_micros()))));
            let read: Option<Vec<Account>> = self.run(&self.read, now, &json!({"book": book, "terms": terms})).await?;
            let Some(read) = read else { return Ok(None) };
            accounts.extend(read);
        }
        Ok(Some(accounts))
    }

    async fn run<T: DeserializeOwned>(
        &self,
        script: &Script,
        now: Option<i64>,
        call: &impl Serialize,
    ) -> Result<T, Error> {
        let keys = script.call(KEYS.len()).args(KEYS.map(|key| (PREFIX, key)));
        let command = keys.arg(serde_json::to_vec(call)?).args(now).timeout(TIMEOUT);
        Ok(serde_json::from_slice(&self.redis.call::<Vec<u8>>(command).await?)?)
    }
}
