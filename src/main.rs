//! The `bidloop` command.

fn main() {}
