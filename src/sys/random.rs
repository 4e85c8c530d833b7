//! Random bytes that are fit for secrets, from the kernel itself: an empty root has no /dev/urandom.

use std::io;

use super::check;

/// The kernel never cuts a request of up to 256 bytes short.
pub(crate) fn random_bytes<const N: usize>() -> io::Result<[u8; N]> {
    const { assert!(N <= 256) };
    let mut bytes = [0; N];
    // SAFETY: the call writes at most `N` bytes to a live local of that size, and keeps no pointer.
    let count = unsafe { libc::getrandom(bytes.as_mut_ptr().cast(), N, 0) };
    check(count as libc::c_int)?;
    Ok(bytes)
}
