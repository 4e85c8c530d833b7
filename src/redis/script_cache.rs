//! Which scripts one connection has sent in full, so that their SHA is enough from then on.

use std::collections::BTreeMap;

use super::script::{Digest, Script};

const MAX_SCRIPTS: usize = 4096;

/// Each script, with the group whose command last carried its source.
#[derive(Default)]
pub(super) struct ScriptCache(BTreeMap<Digest, Option<u64>>);

impl ScriptCache {
    /// Whether this call must carry the source. If so, the source counts as sent.
    ///
    /// Each group sends the source anew, because a call that was repeated after NOSCRIPT would lose its place.
    pub fn needs_source(&mut self, script: &Script, group: Option<u64>) -> bool {
        if let Some(sent_by) = self.0.get(&script.digest())
            && (group.is_none() || group == *sent_by)
        {
            return false;
        }
        if self.0.len() == MAX_SCRIPTS {
            self.0.clear();
        }
        self.0.insert(script.digest(), group);
        true
    }
}
