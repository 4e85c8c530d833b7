//! Reading a campaign file, for `check` and `serve`.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use crate::bidder::campaigns::{Book, MAX_FILE_BYTES};

pub fn read(file: &Path) -> Result<Book, String> {
    let (path, mut bytes) = (file.display(), Vec::new());
    // One byte too many is enough for the file to be refused.
    let read = File::open(file).and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.map_err(|error| {
        let cure =
            if error.kind() == ErrorKind::NotFound { "; `bidloop init` writes a file to start from" } else { "" };
        format!("cannot read {path}: {error}{cure}")
    })?;
    Book::parse(&bytes).map_err(|faults| match faults.0.len() {
        1 => format!("{path} has 1 fault:\n{faults}"),
        count @ ..=1000 => format!("{path} has {count} faults:\n{faults}"),
        _ => format!("{path} has more than 1,000 faults:\n{faults}"),
    })
}
