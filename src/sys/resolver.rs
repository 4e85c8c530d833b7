//! Keeps a static glibc from loading the host's plug-ins for looking up names.
//!
//! Even a static glibc loads the shared libraries that /etc/nsswitch.conf names, such as `mdns4_minimal`. They
//! belong to the host's glibc, and crash the process if that is another version. The sources `files` and `dns` are
//! built in (since glibc 2.34), so those alone are used.

use std::ffi::{c_char, c_int};

unsafe extern "C" {
    fn __nss_configure_lookup(database: *const c_char, sources: *const c_char) -> c_int;
}

/// The C runtime calls this before `main`, so no lookup in the process can come first.
#[used]
// SAFETY: the section holds pointers to functions of this type, and this one needs nothing of Rust's runtime.
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = use_built_in_sources;

extern "C" fn use_built_in_sources() {
    for (database, sources) in [(c"hosts", c"files dns"), (c"services", c"files"), (c"passwd", c"files")] {
        // SAFETY: both are C strings that last for ever, and there is no other thread yet.
        unsafe { __nss_configure_lookup(database.as_ptr(), sources.as_ptr()) };
    }
}
