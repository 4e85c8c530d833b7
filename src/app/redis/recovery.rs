//! What to do when the private Redis cannot read its files: keep them aside, and go on with what can be saved.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use crate::telemetry::log;
use crate::text::time::{format_rfc3339, now_ms};

/// Redis's folder for its append-only files, and its list of them: a snapshot, and then files of later writes.
const FILES: &str = "appendonlydir";
const MANIFEST: &str = "appendonly.aof.manifest";

/// The name of a copy is this and the time.
const COPY_PREFIX: &str = "unreadable-";
/// A copy holds the ids of users who are forgotten later, and the law gives a month to erase those.
const COPY_DAYS: u64 = 27;

/// What Redis logs when the contents of its files are at fault. Any other failure, such as a lack of memory or of
/// permission, must leave the files where they are.
const SIGNS_OF_DAMAGE: [&str; 9] = [
    "Bad file format reading the append only file",
    "Unexpected end of file reading the append only file",
    "the truncated file is not the last file",
    "reading the RDB base file",
    "Internal error in RDB reading",
    "Short read or OOM loading DB",
    "FATAL AOF MANIFEST FILE ERROR",
    "doesn't exist: No such file",
    "Unknown command '",
];

/// If Redis's log blames the files, copies them aside, and cuts the originals short before the damage. If they
/// cannot be mended so, Redis will start empty. Says whether another start is worth trying.
pub fn recover(folder: &Path, log_file: &Path, checker: Command) -> io::Result<bool> {
    let files = folder.join(FILES);
    let redis_log = String::from_utf8_lossy(&fs::read(log_file).unwrap_or_default()).into_owned();
    if !files.exists() || !SIGNS_OF_DAMAGE.iter().any(|sign| redis_log.contains(sign)) {
        return Ok(false);
    }
    let aside = folder.join(format!("{COPY_PREFIX}{}", format_rfc3339(now_ms()).replace(':', "")));
    copy_files(&files, &aside)?;
    // The log goes with them, so that it can never accuse the mended files.
    fs::rename(log_file, aside.join("redis.log"))?;

    let bytes_before = total_bytes(&files)?;
    truncate_at_damage(&files, checker)?;
    let outcome = match bytes_before.saturating_sub(total_bytes(&files)?) {
        0 => {
            fs::remove_dir_all(&files)?;
            "it starts empty, without users' segments and functions' keys".to_owned()
        }
        cut => format!("it starts without their last {cut} bytes"),
    };
    let aside = aside.display();
    log::error(
        "redis_files_unreadable",
        format!(
            "the private Redis cannot read its files, so {outcome}; the files as they were are in {aside}, \
             which is deleted in {COPY_DAYS} days unless you move it"
        ),
    );
    Ok(true)
}

/// Removes what a killed rewrite has left behind. Nothing else would, and it may hold users' ids.
pub fn remove_unfinished_rewrites(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name().as_encoded_bytes().starts_with(b"temp-rewriteaof-") {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

/// Deletes the copies that have not changed for [`COPY_DAYS`].
pub fn remove_old_copies(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(COPY_PREFIX.as_bytes()) {
            continue;
        }
        let metadata = entry.metadata()?;
        let age = metadata.modified()?.elapsed().unwrap_or_default();
        if metadata.is_dir() && age.as_secs() >= COPY_DAYS * 86_400 {
            let path = entry.path();
            fs::remove_dir_all(&path)?;
            log::info("redis_copy_deleted", format_args!("{} was over {COPY_DAYS} days old", path.display()));
        }
    }
    Ok(())
}

/// Only the last file can be cut short. The checker is given no other, because Valkey 9's cannot read its own snapshots.
fn truncate_at_damage(files: &Path, mut checker: Command) -> io::Result<()> {
    // Each line is like `file appendonly.aof.1.incr.aof seq 1 type i`.
    let manifest = fs::read_to_string(files.join(MANIFEST)).unwrap_or_default();
    let Some(last_file) = manifest.split_whitespace().rfind(|word| word.ends_with(".incr.aof")) else { return Ok(()) };
    checker.arg("--fix").arg(files.join(last_file));
    checker.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut checker = checker.spawn()?;
    // It asks before it cuts. It may also give up without asking, and close the pipe.
    drop(checker.stdin.take().expect("it was piped").write_all(b"y\n"));
    checker.wait()?;
    Ok(())
}

/// Copies all of the files or none, so that a full disk does not gain a part of a copy at each attempt.
fn copy_files(from: &Path, to: &Path) -> io::Result<()> {
    let copy = || {
        for entry in fs::read_dir(from)? {
            let entry = entry?;
            fs::copy(entry.path(), to.join(entry.file_name()))?;
        }
        Ok(())
    };
    fs::create_dir(to)?;
    let copied = copy();
    if copied.is_err() {
        fs::remove_dir_all(to)?;
    }
    copied
}

fn total_bytes(folder: &Path) -> io::Result<u64> {
    let mut total = 0;
    for entry in fs::read_dir(folder)? {
        total += entry?.metadata()?.len();
    }
    Ok(total)
}
