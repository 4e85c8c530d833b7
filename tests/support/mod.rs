//! What the test binaries share: real servers to test against, and ways to wait for them.

#![allow(dead_code, unused_imports, reason = "each test binary uses a part")]

pub mod cluster;
pub mod http;
mod mutations;
pub mod postgres;
mod process;
pub mod proxy;
mod redis;
#[cfg(feature = "bidder")]
mod server;
#[cfg(feature = "bidder")]
pub mod time;
pub mod tls;

use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

pub use mutations::mutations;
pub use process::{Process, end_with_parent, example, send_signal};
pub use redis::Redis;
#[cfg(feature = "bidder")]
pub use server::{Bidloop, bidloop, refusal_to_serve};

/// How long a test waits for anything. Only a failing test waits this long.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// Waits until `probe` gives something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Waits until `condition` holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// A free loopback port below the kernel's ephemeral range, so that it stays free while its server restarts.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| AtomicU32::new(fastrand::u32(..20_000)));
    let next = || 10_000 + (NEXT.fetch_add(1, Ordering::Relaxed) % 20_000) as u16;
    wait_for("a free port", || Some(next()).filter(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()))
}

/// A path among the published samples, which are not part of this repository. CI requires them.
pub fn shared(path: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared").join(path);
    if path.exists() {
        return Some(path);
    }
    assert!(std::env::var_os("CI").is_none(), "CI needs {}", path.display());
    // Written directly, because the harness hides what a passing test prints.
    std::io::stderr().write_all(format!("skipped: {} is absent\n", path.display()).as_bytes()).unwrap();
    None
}
