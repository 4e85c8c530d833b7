//! A child process that cannot outlive its test.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::sync::mpsc::{Sender, channel};

use tempfile::NamedTempFile;

pub struct Process {
    child: Child,
    log: NamedTempFile,
}

type Order = (Command, Sender<Child>);

/// Children end with the thread that started them, so one thread that lasts starts them all.
static SPAWNER: LazyLock<Sender<Order>> = LazyLock::new(|| {
    let (orders, inbox) = channel::<Order>();
    std::thread::spawn(move || {
        for (mut command, reply) in inbox {
            match end_with_parent(&mut command).spawn() {
                Ok(child) => reply.send(child).unwrap(),
                Err(error) => eprintln!("cannot start {command:?}: {error}"),
            }
        }
    });
    orders
});

impl Process {
    /// Both of its outputs go to [`Process::log`].
    pub fn start(mut command: Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        command
            .stdin(Stdio::null())
            .stdout(log.as_file().try_clone().unwrap())
            .stderr(log.as_file().try_clone().unwrap());
        let (reply, child) = channel();
        SPAWNER.send((command, reply)).unwrap();
        Self { child: child.recv().expect("the program starts; `make test` installs what is missing"), log }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).unwrap()).into_owned()
    }

    /// Sends a signal by name, such as `TERM` or `STOP`.
    pub fn signal(&self, name: &str) {
        send_signal(&self.child, name);
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn wait(&mut self) -> ExitStatus {
        super::wait_for("the process to exit", || self.child.try_wait().unwrap())
    }

    pub fn resident_kib(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        status.split("VmRSS:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
    }

    pub fn open_files(&self) -> usize {
        std::fs::read_dir(format!("/proc/{}/fd", self.id())).unwrap().count()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- output of process {} ---\n{}", self.id(), self.log());
        }
    }
}

/// A program from docs/examples. `cargo test` builds them, unless it is told to run a single target.
pub fn example(name: &str) -> Command {
    let this_test = std::env::current_exe().unwrap();
    Command::new(this_test.parent().unwrap().with_file_name("examples").join(name))
}

/// Makes the child receive SIGTERM when the thread that starts it ends, even by `kill -9`.
#[allow(unsafe_code, reason = "the standard library has no way to ask for it")]
pub fn end_with_parent(command: &mut Command) -> &mut Command {
    let arm = || {
        // SAFETY: this option takes a signal's number, and touches no memory.
        unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM as libc::c_ulong) };
        Ok(())
    };
    // SAFETY: between fork and exec, `arm` makes one system call, and neither allocates nor locks.
    unsafe { command.process_group(0).pre_exec(arm) }
}

/// Sends a signal by name, such as `TERM` or `STOP`.
pub fn send_signal(child: &Child, name: &str) {
    let status = Command::new("sh").args(["-c", "kill -s $0 $1", name, &child.id().to_string()]).status();
    assert!(status.unwrap().success());
}
