//! The `bidloop` command.

fn main() -> std::process::ExitCode {
    bidloop::app::run()
}
