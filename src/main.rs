//! The `bidloop` command.

mod app;

fn main() -> std::process::ExitCode {
    app::run()
}
