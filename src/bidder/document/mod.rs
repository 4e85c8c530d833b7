//! Reads JSON that a person wrote: the campaign file, and its parts.
//!
//! Unlike a request it is read strictly, since a misspelt cap must never mean "no cap". A reader walks the [`Node`]s,
//! notes whatever is wrong and carries on, so that all faults are told at once, each with its place.

mod canonical;
mod difference;
mod fault;
mod layout;
mod locate;
mod node;
mod patch;

pub(crate) use canonical::{Replacements, canonical, canonical_object};
pub(crate) use difference::{Difference, differences};
pub use fault::{Fault, Faults};
pub(crate) use layout::laid_out;
pub(crate) use node::{MAX_NAME_BYTES, Node, Object, shorten};
pub(crate) use patch::merge_patch;

use serde::de::IgnoredAny;

/// The largest campaign file.
pub const MAX_FILE_BYTES: usize = 512 << 20;

/// What `reader` makes of a document, and its warnings; or else its faults.
pub(crate) fn read<T>(bytes: &[u8], reader: impl FnOnce(Node) -> Option<T>) -> Result<(T, Vec<Fault>), Faults> {
    if bytes.len() > MAX_FILE_BYTES {
        let cure = "remove campaigns that have ended";
        return Err(locate::fatal(bytes, 0, format!("the file is over {} MiB; {cure}", MAX_FILE_BYTES >> 20)));
    }
    let not_utf8 = |offset| locate::fatal(bytes, offset, "the file is not UTF-8; save it as UTF-8".into());
    let text = str::from_utf8(bytes).map_err(|error| not_utf8(error.valid_up_to()))?.trim_start_matches('\u{feff}');
    let notes = node::Notes::default();
    let root = Node::root(text, &notes);
    let value = reader(root);
    let faults = notes.faults.take();
    if let Some(value) = value
        && faults.is_empty()
    {
        return Ok((value, locate::place(text, root, notes.warnings.take())));
    }
    match serde_json::from_str::<IgnoredAny>(text) {
        Ok(_) => Err(Faults(locate::place(text, root, faults))),
        Err(error) => Err(locate::syntax_error(text, &error)),
    }
}
