//! Child processes.

use std::io;
use std::os::unix::process::{CommandExt, parent_id};
use std::process::{Child, Command};

use super::{Signal, check};

/// Makes the child receive SIGKILL when the *thread* that spawns it ends, even if the child is stuck or stopped.
///
/// The child also gets a process group of its own, so that Ctrl-C reaches the parent alone, which
/// can then finish its work before it stops the child.
pub fn kill_with_parent(command: &mut Command) -> &mut Command {
    let parent = std::process::id();
    let arm = move || {
        // SAFETY: this option takes a signal number and touches no memory.
        check(unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) })?;
        // The parent may have died before the line above.
        if parent_id() == parent { Ok(()) } else { Err(io::ErrorKind::NotFound.into()) }
    };
    // SAFETY: between fork and exec, `arm` makes two system calls, and neither allocates nor locks.
    unsafe { command.process_group(0).pre_exec(arm) }
}

/// Signals a child, unless it has already ended.
pub fn send_signal(child: &mut Child, signal: Signal) -> io::Result<()> {
    // The id of a child that has been waited for may belong to someone else by now.
    if child.try_wait()?.is_some() {
        return Ok(());
    }
    // SAFETY: the call takes two integers and touches no memory.
    check(unsafe { libc::kill(child.id() as libc::pid_t, signal as libc::c_int) })
}
