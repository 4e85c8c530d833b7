//! Starting and stopping the private Redis's process.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use super::folder::{Folder, SOCKET};
use super::recovery;
use crate::app::Result;
use crate::sys::{Signal, kill_with_parent, send_signal};

const PROGRAMS: [&str; 2] = ["redis-server", "valkey-server"];
const LOG: &str = "redis.log";
/// How long Redis may take to answer after its start, or to exit.
const TIMEOUT: Duration = Duration::from_secs(20);
/// Most data loads within this time. The server starts without waiting for larger data, and bids meanwhile.
const USUAL_LOADING: Duration = Duration::from_secs(1);

#[rustfmt::skip]
const SETTINGS: &[&str] = &[
    "--port", "0", "--unixsocket", SOCKET, "--unixsocketperm", "600",
    "--appendonly", "yes", "--save", "", "--loglevel", "warning",
    // After this many milliseconds of one script, Redis answers BUSY and accepts SCRIPT KILL.
    "--lua-time-limit", "2000",
];

pub struct Process {
    child: Child,
    program: &'static str,
}

impl Process {
    /// Starts Redis, and waits until it answers. If it cannot read its files, it is started on what can be saved.
    pub fn start(folder: &Folder) -> Result<Self> {
        loop {
            let mut process = Self::spawn(folder)?;
            wait_until(TIMEOUT, || process.has_ended() || folder.ask("PING").is_some());
            wait_until(USUAL_LOADING, || !folder.ask("PING").is_some_and(|reply| reply.starts_with("-LOADING")));
            if !process.has_ended() && folder.ask("PING").is_some() {
                return Ok(process);
            }
            process.kill();
            if !process.recover_files(folder)? {
                return Err(format!("the private Redis did not start: {}", last_words(folder)).into());
            }
        }
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    /// Redis appends each write to its file as it goes, so this loses no more than a crash of Redis would.
    pub fn kill(&mut self) {
        // Both fail only if it has ended already.
        drop(self.child.kill());
        drop(self.child.wait());
    }

    /// Lets Redis flush its file and exit. One that is stuck in a script would ignore the request.
    pub fn stop(mut self, folder: &Folder) {
        let is_busy = folder.ask("PING").is_some_and(|reply| reply.starts_with("-BUSY"));
        if !is_busy && send_signal(&mut self.child, Signal::Terminate).is_ok() {
            wait_until(TIMEOUT, || self.has_ended());
        }
        self.kill();
    }

    /// For a Redis that has ended. If unreadable files were the cause, mends that and returns true.
    pub fn recover_files(&mut self, folder: &Folder) -> Result<bool> {
        let gave_up_by_itself = self.child.try_wait()?.is_some_and(|status| status.code() == Some(1));
        if !gave_up_by_itself {
            return Ok(false);
        }
        // Redis's program is also the tool that checks its files, when it is called by that name.
        let mut checker = command(self.program, folder);
        checker.arg0(self.program.replace("server", "check-aof"));
        let recovered = recovery::recover(&folder.path, &folder.path.join(LOG), checker);
        recovered.map_err(|error| format!("cannot set the private Redis's unreadable files aside: {error}").into())
    }

    fn spawn(folder: &Folder) -> Result<Self> {
        let lock = lock(folder)?;
        recovery::remove_unfinished_rewrites(&folder.path)?;
        let log = File::create(folder.path.join(LOG))?;
        for program in PROGRAMS {
            let mut command = command(program, folder);
            command.args(SETTINGS);
            command.stdin(Stdio::from(lock.try_clone()?)).stdout(log.try_clone()?).stderr(log.try_clone()?);
            match command.spawn() {
                Ok(child) => return Ok(Self { child, program }),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(format!("cannot run {program}: {error}").into()),
            }
        }
        Err("neither redis-server nor valkey-server is installed; install one with `sudo apt-get install redis-server` \
             (or `sudo dnf install valkey`), or name a running Redis with --redis"
            .into())
    }
}

fn command(program: &str, folder: &Folder) -> Command {
    let mut command = Command::new(program);
    // Redis refuses to start under a locale that is not installed.
    command.current_dir(&folder.path).env("LC_ALL", "C");
    kill_with_parent(&mut command);
    command
}

/// Redis holds this lock as its standard input, so it is free only when the last Redis and its children are gone.
fn lock(folder: &Folder) -> Result<File> {
    let lock = File::create(folder.path.join("lock"))?;
    if wait_until(TIMEOUT, || !matches!(lock.try_lock(), Err(TryLockError::WouldBlock))) {
        return Ok(lock);
    }
    let folder = folder.path.display();
    Err(format!("another Redis is using {folder}; stop the bidloop that runs it, or choose another --data").into())
}

/// The last line of Redis's log, and where to find the rest.
pub fn last_words(folder: &Folder) -> String {
    let path = folder.path.join(LOG);
    let log = fs::read_to_string(&path).unwrap_or_default();
    format!("{}; see {}", log.lines().last().unwrap_or("it said nothing"), path.display())
}

/// Says whether `condition` came true in time. For what another process does without a signal to us.
fn wait_until(timeout: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + timeout;
    while !condition() {
        if Instant::now() >= deadline {
            return false;
        }
        thread::sleep(Duration::from_millis(2));
    }
    true
}
