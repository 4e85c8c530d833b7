//! Work to do as the process ends.

/// Has `work` run when `main` returns or `exit` is called. Other threads are still running then.
pub(crate) fn at_exit(work: extern "C" fn()) {
    // SAFETY: the call keeps only the pointer, and a function lives as long as the process. It fails only for want
    // of memory, and `work` is then not run.
    unsafe { libc::atexit(work) };
}
