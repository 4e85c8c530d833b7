//! A real PostgreSQL on a free port, with a folder of its own and SCRAM passwords.

use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use tempfile::TempDir;

use super::tls::{Authority, Certificate};
use super::{Process, free_port, wait_for, wait_until};

/// With characters that a URL must escape.
pub const PASSWORD: &str = "s3cret/p@ss+%";
/// The id of `nobody`, who runs the server when the tests run as root, which PostgreSQL refuses.
const NOBODY: u32 = 65534;

/// Debian keeps the server's programs off the path. `POSTGRES_BIN` names the folder of another version's.
static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| {
    if let Some(folder) = std::env::var_os("POSTGRES_BIN") {
        return folder.into();
    }
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    versions
        .map(|version| version.path().join("bin"))
        .filter(|bin| bin.join("initdb").exists())
        .max()
        .unwrap_or_default()
});

pub struct Postgres {
    pub port: u16,
    pub process: Process,
    pub folder: TempDir,
    settings: Vec<String>,
}

impl Postgres {
    /// It has the superuser `bidloop`. It does not sync, which loses nothing unless the machine goes down.
    pub fn start() -> Self {
        Self::start_with(&["fsync=off", "shared_buffers=16MB"])
    }

    /// With PostgreSQL's defaults and these settings.
    pub fn start_with(settings: &[&str]) -> Self {
        Self::start_with_files(settings, &[])
    }

    /// It shows `certificate`, trusts clients' certificates from `authority`, and has `rules` in pg_hba.conf.
    pub fn start_with_tls(authority: &Authority, certificate: &Certificate, rules: &str) -> Self {
        let read = |path| std::fs::read_to_string(path).unwrap();
        let files = [
            ("server.crt", read(&certificate.file)),
            ("server.key", read(&certificate.key)),
            ("root.crt", read(&authority.file)),
            ("pg_hba.conf", format!("{rules}\n")),
        ];
        Self::start_with_files(&["fsync=off", "shared_buffers=16MB", "ssl=on", "ssl_ca_file=root.crt"], &files)
    }

    fn start_with_files(settings: &[&str], files: &[(&str, String)]) -> Self {
        let (port, folder) = (free_port(), TempDir::new().unwrap());
        hand_over(folder.path());
        write_for_server(&folder.path().join("password"), PASSWORD);
        let mut initdb = server_program("initdb", folder.path());
        initdb.args(["-D", "data", "-U", "bidloop", "-A", "scram-sha-256", "--pwfile", "password"]);
        succeeded(initdb.args(["--no-sync", "--no-locale", "-E", "UTF8"]).output().unwrap());
        for (name, text) in files {
            write_for_server(&folder.path().join("data").join(name), text);
        }
        let settings = Vec::from_iter(settings.iter().map(|setting| format!("--{setting}")));
        Self { port, process: launch(port, folder.path(), &settings), folder, settings }
    }

    pub fn url(&self) -> String {
        self.url_at(self.port)
    }

    /// Its URL by way of a proxy or a pooler.
    pub fn url_at(&self, port: u16) -> String {
        format!("postgres://bidloop:s3cret%2Fp%40ss+%25@127.0.0.1:{port}/postgres")
    }

    /// Shuts it down in good order, closing its connections.
    pub fn stop(&mut self) {
        self.process.signal("INT");
        self.process.wait();
    }

    /// `kill -9` for the server and each of its own child processes, if it is running.
    pub fn kill(&mut self) {
        if self.process.has_exited() {
            return;
        }
        // Stopped, it starts no more children and reaps none, so these ids stay theirs.
        self.process.signal("STOP");
        let parent = self.process.id().to_string();
        let is_child = |id: &String| {
            let status = std::fs::read_to_string(format!("/proc/{id}/stat")).unwrap_or_default();
            status.rsplit(") ").next().and_then(|fields| fields.split(' ').nth(1)) == Some(&parent)
        };
        let ids =
            std::fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().into_string().ok());
        Command::new("sh").args(["-c", "kill -s KILL \"$@\"", "sh"]).args(ids.filter(is_child)).output().unwrap();
        self.process.kill();
    }

    /// Kills it if it is running, and starts it again on the same port and folder.
    pub fn restart(&mut self) {
        self.kill();
        self.process = launch(self.port, self.folder.path(), &self.settings);
    }

    /// psql, logged in, printing bare rows with `|` between the columns.
    pub fn psql(&self) -> Command {
        psql(&self.url())
    }

    /// Runs SQL through psql, which shares no code with our client, and insists that it succeeds.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        succeeded(self.psql().args(["-c", sql]).output().unwrap())
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // Unlike `kill -9`, this lets it give back its shared memory.
        if !self.process.has_exited() {
            self.process.signal("QUIT");
            self.process.wait();
        }
    }
}

/// PgBouncer in transaction mode, with one connection to the server for all its clients.
pub struct PgBouncer {
    pub port: u16,
    _process: Process,
    _folder: TempDir,
}

impl PgBouncer {
    pub fn start(postgres: &Postgres) -> Self {
        let port = free_port();
        let folder = TempDir::new().unwrap();
        hand_over(folder.path());
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\n\
             default_pool_size = 1\n",
            postgres.port
        );
        write_for_server(&folder.path().join("pgbouncer.ini"), &settings);
        write_for_server(&folder.path().join("users"), &format!("\"bidloop\" \"{PASSWORD}\"\n"));
        let program = Some("/usr/sbin/pgbouncer").filter(|path| Path::new(path).exists()).unwrap_or("pgbouncer");
        let mut command = as_server(Command::new(program), folder.path());
        command.arg("pgbouncer.ini");
        let process = Process::start(command);
        wait_until("PgBouncer to listen", || process.log().contains("process up"));
        Self { port, _process: process, _folder: folder }
    }

    #[track_caller]
    pub fn sql(&self, postgres: &Postgres, sql: &str) -> String {
        succeeded(psql(&postgres.url_at(self.port)).args(["-c", sql]).output().unwrap())
    }
}

/// The folder that holds `pg_dump` and its fellows. It is empty if they are on the path.
pub fn programs() -> &'static Path {
    &PROGRAMS
}

fn psql(url: &str) -> Command {
    let mut command = Command::new(PROGRAMS.join("psql"));
    command.args(["-XAtq", "-v", "ON_ERROR_STOP=1", url]).env("PGCLIENTENCODING", "UTF8");
    command
}

fn write_for_server(path: &Path, text: &str) {
    std::fs::write(path, text).unwrap();
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o600)).unwrap();
    hand_over(path);
}

fn hand_over(path: &Path) {
    if is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}

fn is_root() -> bool {
    std::fs::metadata("/proc/self").unwrap().uid() == 0
}

fn server_program(name: &str, folder: &Path) -> Command {
    as_server(Command::new(PROGRAMS.join(name)), folder)
}

fn as_server(mut command: Command, folder: &Path) -> Command {
    command.current_dir(folder);
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

#[track_caller]
fn succeeded(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').to_owned()
}

fn launch(port: u16, folder: &Path, settings: &[String]) -> Process {
    wait_for("PostgreSQL to start", || {
        let mut command = server_program("postgres", folder);
        command.args(["-D", "data", "-h", "127.0.0.1", "-p", &port.to_string(), "--lc_messages=C", "-k"]).arg(folder);
        command.args(settings);
        let mut process = Process::start(command);
        wait_until("PostgreSQL to listen", || process.has_exited() || process.log().contains("ready to accept"));
        // Killed processes hold on to the shared memory for a moment.
        assert!(!process.has_exited() || process.log().contains("still in use"), "PostgreSQL did not start");
        (!process.has_exited()).then_some(process)
    })
}
