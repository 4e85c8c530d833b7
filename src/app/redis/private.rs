//! The private Redis: its folder, and the thread that owns its process.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::engine::runtime::spawn_thread;
use crate::sys::{Signal, end_with_parent, send_signal};
use crate::telemetry::log;
use crate::text::url;

use crate::app::Result;

const PROGRAMS: [&str; 2] = ["redis-server", "valkey-server"];
const SOCKET: &str = "redis.sock";
const LOG: &str = "redis.log";
/// How long the private Redis may take to listen, or to save and exit.
const TIMEOUT: Duration = Duration::from_secs(20);
const CHECK_EVERY: Duration = Duration::from_secs(1);

/// The private Redis's folder, held open.
pub struct Folder {
    path: PathBuf,
    handle: File,
}

impl Folder {
    pub fn open(data: &Path) -> io::Result<Self> {
        let path = data.join("redis").canonicalize()?;
        Ok(Self { handle: File::open(&path)?, path })
    }

    /// A socket's path may have 107 bytes. The way through the open folder is short wherever that is.
    fn socket(&self) -> PathBuf {
        let direct = Some(self.path.join(SOCKET)).filter(|path| path.to_str().is_some_and(|path| path.len() <= 107));
        direct.unwrap_or_else(|| format!("/proc/self/fd/{}/{SOCKET}", self.handle.as_raw_fd()).into())
    }

    pub fn url(&self) -> String {
        let mut path = Vec::new();
        url::percent_encode(&self.socket().as_os_str().as_bytes()[1..], &mut path);
        format!("unix:///{}", String::from_utf8_lossy(&path))
    }

    pub fn is_served(&self) -> bool {
        UnixStream::connect(self.socket()).is_ok()
    }

    /// Starts Redis, and waits until it listens.
    fn launch(&self) -> Result<Child> {
        let mut child = self.spawn(self.lock()?)?;
        let listens = wait_until(|| self.is_served() || !matches!(child.try_wait(), Ok(None)));
        if listens && child.try_wait()?.is_none() {
            return Ok(child);
        }
        child.kill()?;
        child.wait()?;
        Err(format!("the private Redis did not start: {}", self.last_words()).into())
    }

    /// Redis holds this lock as its standard input, so it is free only when the last Redis is really gone.
    /// After `kill -9` of a server, that one may still be saving.
    fn lock(&self) -> Result<File> {
        let lock = File::create(self.path.join("lock"))?;
        if wait_until(|| !matches!(lock.try_lock(), Err(TryLockError::WouldBlock))) {
            return Ok(lock);
        }
        let folder = self.path.display();
        Err(format!("another Redis is using {folder}; stop the bidloop that runs it, or choose another --data").into())
    }

    fn spawn(&self, lock: File) -> Result<Child> {
        let log = File::create(self.path.join(LOG))?;
        for program in PROGRAMS {
            let mut command = Command::new(program);
            command.current_dir(&self.path).stdout(log.try_clone()?).stderr(log.try_clone()?);
            command.stdin(Stdio::from(lock.try_clone()?));
            command.args(["--port", "0", "--unixsocket", SOCKET, "--unixsocketperm", "600"]);
            command.args(["--appendonly", "yes", "--save", "", "--loglevel", "warning"]);
            match end_with_parent(&mut command).spawn() {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                spawned => return spawned.map_err(|error| format!("cannot run {program}: {error}").into()),
            }
        }
        Err("neither redis-server nor valkey-server is installed; install one with `sudo apt-get install redis-server` \
             (or `sudo dnf install valkey`), or name a running Redis with --redis"
            .into())
    }

    fn last_words(&self) -> String {
        let path = self.path.join(LOG);
        let log = fs::read_to_string(&path).unwrap_or_default();
        format!("{}; see {}", log.lines().last().unwrap_or("it said nothing"), path.display())
    }
}

/// The thread that starts the private Redis, starts it again if it dies, and stops it.
pub struct Keeper {
    stop: Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Keeper {
    pub fn start(folder: Folder) -> Result<Self> {
        let ((stop, stopped), (report, started)) = (mpsc::channel(), mpsc::channel());
        let thread = spawn_thread("redis-keeper", move || {
            let mut child = match folder.launch() {
                Ok(child) => child,
                Err(error) => return drop(report.send(Err(error))),
            };
            drop(report.send(Ok(())));
            while stopped.recv_timeout(CHECK_EVERY) == Err(RecvTimeoutError::Timeout) {
                if let Ok(Some(status)) = child.try_wait() {
                    log::error(
                        "redis_ended",
                        format_args!("the private Redis ended ({status}): {}", folder.last_words()),
                    );
                    folder.launch().map_or_else(|error| log::error("redis_ended", error), |next| child = next);
                }
            }
            drop(send_signal(&mut child, Signal::Terminate));
            if !wait_until(|| !matches!(child.try_wait(), Ok(None))) {
                drop(child.kill().and_then(|()| child.wait()));
            }
        })?;
        started.recv()??;
        Ok(Self { stop, thread: Some(thread) })
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        self.thread.take().map(JoinHandle::join);
    }
}

/// Says whether `condition` came true in time. For what another process does without a signal to us.
fn wait_until(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + TIMEOUT;
    while !condition() {
        if Instant::now() >= deadline {
            return false;
        }
        thread::sleep(Duration::from_millis(2));
    }
    true
}
