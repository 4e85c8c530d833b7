//! The sizes that the codecs, the server and the client agree on.

pub(super) const MAX_ARGUMENT_BYTES: usize = 16 << 20;
/// A client must know how much it may have to hold, and a small call must not make a server write without end.
pub(super) const MAX_RESULT_BYTES: usize = 64 << 20;
/// The most collections within one another, counting the array of arguments.
pub(super) const MAX_NESTING: usize = 100;
/// Most calls and results fit in a buffer of this size, and so need one allocation.
pub(super) const USUAL_MESSAGE_BYTES: usize = 120;

pub(super) fn too_deep() -> String {
    format!("values are nested more than {MAX_NESTING} deep")
}
