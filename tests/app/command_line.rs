//! Help, versions, the environment, usage errors and `init`.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::support::{self, Process, bidloop, free_port, http, wait_until};
use crate::{Ended, PROJECT, assert_says, output_of, run, serve};

const COMMANDS: [&str; 6] = ["init", "check", "serve", "call", "simulate", "export"];

fn typed(words: &[&str]) -> Ended {
    run(bidloop(TempDir::new().unwrap().path()).args(words))
}

#[test]
fn help_lists_every_command_on_standard_output() {
    for wish in ["--help", "-h", "help"] {
        let help = typed(&[wish]);
        assert_eq!((help.status, help.errors.as_str()), (Some(0), ""));
        assert_says(&help.out, &COMMANDS);
    }
}

#[test]
fn a_commands_help_runs_nothing() {
    let folder = TempDir::new().unwrap();
    for command in COMMANDS {
        let help = output_of(bidloop(folder.path()).args([command, "--help"]));
        assert_says(&help, &[&format!("Usage: bidloop {command}")]);
        assert_eq!(help, typed(&["help", command]).out);
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    assert_says(&typed(&["serve", "-h"]).out, &["--listen ADDR", "[default: 127.0.0.1:8080]", "BIDLOOP_"]);
}

#[test]
fn the_version_is_one_line() {
    for wish in ["--version", "-V"] {
        assert_eq!(typed(&[wish]).out, format!("bidloop {}\n", env!("CARGO_PKG_VERSION")));
    }
}

#[test]
fn the_reference_page_is_current() {
    let page = fs::read_to_string(Path::new(PROJECT).join("docs/reference/commands.md")).unwrap();
    assert!(page == typed(&["help", "--markdown"]).out, "run `bidloop help --markdown > docs/reference/commands.md`");
}

#[test]
fn a_command_line_that_makes_no_sense_exits_with_2_and_says_why() {
    let cases: [(&[&str], &str); 10] = [
        (&[], "a command is needed"),
        (&["sevre"], "no command `sevre`"),
        (&["serve", "--lisen", "x"], "no flag --lisen; did you mean --listen?"),
        (&["serve", "-redis", "x"], "did you mean --redis?"),
        (&["init", "-f"], "no flag -f"),
        (&["serve", "--listen"], "--listen needs a value"),
        (&["serve", "--secret", "--workers=1"], "--secret needs a value"),
        (&["serve", "now"], "takes only flags"),
        (&["check"], "takes FILE"),
        (&["init", "a", "b"], "takes [DIR]"),
    ];
    for (words, cause) in cases {
        let ended = typed(words);
        assert_eq!((ended.status, ended.out.as_str()), (Some(2), ""), "{words:?}");
        assert_says(&ended.errors, &[cause]);
    }
}

#[test]
fn the_environment_sets_flags_and_the_command_line_wins() {
    let (folder, [loser, public, private]) = (TempDir::new().unwrap(), [(); 3].map(|()| free_port()));
    let mut command = serve(folder.path());
    command.env("BIDLOOP_LISTEN", format!("127.0.0.1:{loser}")).args(["--listen", &format!("127.0.0.1:{public}")]);
    command.env("BIDLOOP_PRIVATE", format!("127.0.0.1:{private}")).env("BIDLOOP_PRIVATE_TOKEN", "from-the-environment");
    let server = Process::start(command);
    wait_until("the greeting", || server.log().contains("Try: curl"));
    assert_says(&server.log(), &[&format!("http://127.0.0.1:{public}/bid"), &format!("http://127.0.0.1:{private}/")]);
    assert_eq!(http::get(([127, 0, 0, 1], private).into(), "/metrics").status, 401);
}

#[test]
fn a_misspelt_variable_and_the_campaign_files_warnings_are_logged_and_check_shows_the_warnings() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("campaigns.json"), crate::CAMPAIGNS.replace("\"USD\"", "\"UDS\"")).unwrap();
    let warning = "line 3, column 15, currency: UDS is not";
    assert_says(&output_of(bidloop(folder.path()).args(["check", "campaigns.json"])), &[warning, "with 1 warning"]);

    let mut command = serve(folder.path());
    command.env("BIDLOOP_DATABSE", "hunter2");
    let server = Process::start(command);
    wait_until("the warning", || server.log().contains(warning));
    assert_says(&server.log(), &["BIDLOOP_DATABSE is set", "did you mean BIDLOOP_DATABASE?"]);
    assert!(!server.log().contains("hunter2") && !server.log().contains("BIDLOOP_LISTEN"), "{}", server.log());
}

#[test]
fn check_counts_faults_only_as_far_as_it_lists_them() {
    let folder = TempDir::new().unwrap();
    for (campaigns, words) in [(1, "has 1 fault:"), (1000, "has 1000 faults:"), (5000, "has more than 1,000 faults:")] {
        let file = serde_json::json!({"campaigns": vec![0; campaigns]});
        fs::write(folder.path().join("bad.json"), file.to_string()).unwrap();
        assert_says(&run(bidloop(folder.path()).args(["check", "bad.json"])).errors, &[words]);
    }
}

#[test]
fn init_fills_gaps_and_overwrites_nothing() {
    let folder = TempDir::new().unwrap();
    let (campaigns, request) = (folder.path().join("new/campaigns.json"), folder.path().join("new/request.json"));
    output_of(bidloop(folder.path()).args(["init", "new"]));
    output_of(bidloop(folder.path()).arg("check").arg(&campaigns));
    fs::write(&campaigns, "mine").unwrap();
    fs::remove_file(&request).unwrap();

    let said = output_of(bidloop(folder.path()).args(["init", "new"]));
    assert_says(&said, &["kept  new/campaigns.json", "wrote new/request.json"]);
    assert_eq!(fs::read_to_string(campaigns).unwrap(), "mine");
    assert_eq!(fs::read_to_string(request).unwrap(), crate::REQUEST);
}

#[test]
fn init_writes_every_starter_file() {
    let folder = TempDir::new().unwrap();
    output_of(bidloop(folder.path()).arg("init"));
    output_of(
        std::process::Command::new("diff").arg("-r").arg(folder.path()).arg(format!("{PROJECT}/src/app/starter")),
    );
}

#[test]
fn hostile_command_lines_never_panic() {
    let folder = TempDir::new().unwrap();
    // Each costs a process. `check` only reads, whatever it is told.
    for line in support::mutations(&["--help a", "-- --a=b", "--=x -é", "a.json -1"]).take(200) {
        let line = String::from_utf8_lossy(&line).replace(['\0', '/'], "");
        let ended = run(bidloop(folder.path()).arg("check").args(line.split(' ').take(100)));
        assert!(matches!(ended.status, Some(0..=2)), "{line}: {ended:?}");
    }
}
