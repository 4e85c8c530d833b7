//! How libc reports an error.

use std::io;

/// Turns libc's "-1 and errno" into a `Result`.
pub(super) fn check(returned: libc::c_int) -> io::Result<()> {
    if returned == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
