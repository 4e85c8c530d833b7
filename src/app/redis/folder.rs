//! The private Redis's folder, and the way to the socket in it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::text::url;

pub const SOCKET: &str = "redis.sock";
const MAX_SOCKET_PATH_BYTES: usize = 107;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);

/// The folder, held open.
pub struct Folder {
    pub path: PathBuf,
    handle: File,
}

impl Folder {
    pub fn open(data: &Path) -> io::Result<Self> {
        let path = data.join("redis").canonicalize()?;
        Ok(Self { handle: File::open(&path)?, path })
    }

    pub fn url(&self) -> String {
        let mut path = Vec::new();
        url::percent_encode(&self.socket().as_os_str().as_bytes()[1..], &mut path);
        format!("unix:///{}", String::from_utf8_lossy(&path))
    }

    pub fn is_served(&self) -> bool {
        UnixStream::connect(self.socket()).is_ok()
    }

    /// Runs a command on a connection of its own, and returns the raw reply, unless Redis is silent.
    ///
    /// The shared client will not do for this: its connection may be the very one that a script is blocking.
    pub fn ask(&self, command: &str) -> Option<String> {
        let mut socket = UnixStream::connect(self.socket()).ok()?;
        socket.set_read_timeout(Some(ANSWER_TIMEOUT)).ok()?;
        socket.write_all(format!("{command}\r\nQUIT\r\n").as_bytes()).ok()?;
        let mut reply = String::new();
        socket.read_to_string(&mut reply).ok()?;
        Some(reply).filter(|reply| !reply.is_empty())
    }

    /// The way through the open folder is short, however long the folder's own path is.
    fn socket(&self) -> PathBuf {
        let direct = self.path.join(SOCKET);
        if direct.to_str().is_some_and(|path| path.len() <= MAX_SOCKET_PATH_BYTES) {
            return direct;
        }
        format!("/proc/self/fd/{}/{SOCKET}", self.handle.as_raw_fd()).into()
    }
}
