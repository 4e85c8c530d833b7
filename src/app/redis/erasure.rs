//! Gets deleted keys off the private Redis's disk.
//!
//! An append-only file holds every write, so a forgotten user's id stays in it until Redis rewrites the file.

use std::time::{Duration, Instant};

use super::folder::Folder;

/// A rewrite costs as much as the data is large, so large data waits longer between two.
const BYTES_PER_SECOND_OF_WAIT: u64 = 100_000;
const MIN_WAIT: Duration = Duration::from_secs(3);
const MAX_WAIT: Duration = Duration::from_secs(3600);

/// For one process of Redis. The first rewrite is due at once, since the last process may have owed one.
#[derive(Default)]
pub struct Eraser {
    last_rewrite: Option<Rewrite>,
}

struct Rewrite {
    started_at: Instant,
    /// How many deletions it covers.
    deletions: u64,
}

impl Eraser {
    /// Has the file rewritten if a key has been deleted since the last rewrite, and the wait is over.
    pub fn tick(&mut self, folder: &Folder, now: Instant) {
        let Some(info) = folder.ask("INFO persistence commandstats") else { return };
        if !info.contains("\nloading:0") || !info.contains("aof_rewrite_in_progress:0") {
            return;
        }
        let deletions = number_after(&info, "cmdstat_del:calls=") + number_after(&info, "cmdstat_unlink:calls=");
        if let Some(last) = &self.last_rewrite {
            let is_owed = deletions != last.deletions || info.contains("aof_last_bgrewrite_status:err");
            if !is_owed || now < last.started_at + wait_for(number_after(&info, "aof_base_size:")) {
                return;
            }
        }
        if folder.ask("BGREWRITEAOF").is_some_and(|reply| reply.starts_with('+')) {
            self.last_rewrite = Some(Rewrite { started_at: now, deletions });
        }
    }
}

fn wait_for(data_bytes: u64) -> Duration {
    Duration::from_secs(data_bytes / BYTES_PER_SECOND_OF_WAIT).clamp(MIN_WAIT, MAX_WAIT)
}

/// Zero if the label is absent, as it is for a command that has never run.
fn number_after(info: &str, label: &str) -> u64 {
    let Some((_, rest)) = info.split_once(label) else { return 0 };
    rest.split([',', '\r']).next().and_then(|digits| digits.parse().ok()).unwrap_or(0)
}
