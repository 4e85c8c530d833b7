//! The thread that owns the private Redis: it starts it, checks on it every second, and stops it.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::erasure::Eraser;
use super::folder::Folder;
use super::process::{Process, last_words};
use super::recovery;
use crate::app::Result;
use crate::engine::runtime::spawn_thread;
use crate::telemetry::log;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// How long one script may keep Redis from everyone else.
const MAX_BUSY: Duration = Duration::from_secs(5);
const MAX_SILENCE: Duration = Duration::from_secs(10);

/// Dropping it stops Redis, and waits until that is done.
pub struct Keeper {
    stop: Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Keeper {
    pub fn start(folder: Folder) -> Result<Self> {
        let (stop, stop_requested) = mpsc::channel();
        let (report, started) = mpsc::channel();
        // Redis ends with the thread that starts it, so even the first start happens there.
        let thread = spawn_thread("redis-keeper", move || match Process::start(&folder) {
            Ok(process) => {
                drop(report.send(Ok(())));
                keep(&folder, process, &stop_requested);
            }
            Err(error) => drop(report.send(Err(error))),
        })?;
        started.recv()??;
        Ok(Self { stop, thread: Some(thread) })
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        if let Some(thread) = self.thread.take() {
            drop(thread.join());
        }
    }
}

fn keep(folder: &Folder, mut process: Process, stop_requested: &Receiver<()>) {
    let mut watch = Watch::default();
    while stop_requested.recv_timeout(CHECK_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        if let Err(error) = recovery::remove_old_copies(&folder.path) {
            log::warn("redis_copy_kept", format!("cannot delete an old copy in {}: {error}", folder.path.display()));
        }
        if process.has_ended() {
            log::error("redis_ended", format!("the private Redis ended: {}", last_words(folder)));
        } else if let Err(why) = watch.check(folder) {
            log::error("redis_replaced", format!("the private Redis {why}, so it is killed and started again"));
            process.kill();
        } else {
            continue;
        }
        watch = Watch::default();
        // A large file's damage is found only after Redis has begun to answer.
        match process.recover_files(folder).and_then(|_| Process::start(folder)) {
            Ok(next) => process = next,
            Err(error) => log::error("redis_ended", error),
        }
    }
    process.stop(folder);
}

/// What the checks on one process have seen.
#[derive(Default)]
struct Watch {
    /// The first check that found Redis silent or busy, if none has found it well since.
    stuck_since: Option<Instant>,
    eraser: Eraser,
}

impl Watch {
    /// An error says why Redis has to be replaced.
    fn check(&mut self, folder: &Folder) -> Result<(), String> {
        let asked_at = Instant::now();
        let reply = folder.ask("PING");
        let is_busy = reply.as_ref().is_some_and(|reply| reply.starts_with("-BUSY"));
        if reply.is_some() && !is_busy {
            self.stuck_since = None;
            self.eraser.tick(folder, asked_at);
            return Ok(());
        }
        let stuck_for = asked_at - *self.stuck_since.get_or_insert(asked_at);
        if is_busy && stuck_for >= MAX_BUSY {
            self.stuck_since = None;
            return kill_script(folder);
        }
        if stuck_for >= MAX_SILENCE {
            return Err(format!("has been silent for {MAX_SILENCE:?}"));
        }
        Ok(())
    }
}

/// Redis refuses to kill a script that has written. Its writes are not in the file yet, so a restart undoes them.
fn kill_script(folder: &Folder) -> Result<(), String> {
    match folder.ask("SCRIPT KILL") {
        Some(reply) if reply.starts_with("-NOTBUSY") => Ok(()),
        Some(reply) if reply.starts_with("+OK") => {
            log::error("redis_script_killed", format!("a Lua script ran for over {MAX_BUSY:?}, and was killed"));
            Ok(())
        }
        _ => Err(format!("has run one script for over {MAX_BUSY:?}, and cannot stop it")),
    }
}
