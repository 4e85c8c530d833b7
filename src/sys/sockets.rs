//! What mio leaves out about sockets.

use std::io;
use std::os::fd::AsRawFd;

use super::check;

/// Lets the process open as many files as it may without privilege, and says how many that is.
pub(crate) fn raise_open_file_limit() -> io::Result<usize> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the call writes one `rlimit`, a live local, and keeps no pointer.
    check(unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) })?;
    limit.rlim_cur = limit.rlim_max;
    // SAFETY: the call reads one `rlimit`, a live local, and keeps no pointer.
    check(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) })?;
    Ok(usize::try_from(limit.rlim_cur).unwrap_or(usize::MAX))
}

/// Replaces the default backlog of 128, and turns Nagle's algorithm off for every socket accepted later.
pub(crate) fn tune_listener(listener: &impl AsRawFd, backlog: usize) -> io::Result<()> {
    let (socket, on): (_, libc::c_int) = (listener.as_raw_fd(), 1);
    let size = size_of_val(&on) as libc::socklen_t;
    // SAFETY: the call reads `size` bytes of `on`, a live local of that size.
    check(unsafe { libc::setsockopt(socket, libc::IPPROTO_TCP, libc::TCP_NODELAY, (&raw const on).cast(), size) })?;
    // SAFETY: the call takes two integers, and `listener` keeps the descriptor open.
    check(unsafe { libc::listen(socket, backlog.try_into().unwrap_or(libc::c_int::MAX)) })
}
