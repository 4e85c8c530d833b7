//! Reading the campaign file for `serve`.

use std::path::Path;

use crate::bidder::campaigns::Book;
use crate::telemetry::log;

/// The most warnings that one reading puts in the log.
const MAX_LOGGED: usize = 20;

/// Reads the file, and logs its warnings.
pub fn read(path: &Path) -> Result<Book, String> {
    let book = Book::read(path).map_err(|error| error.to_string())?;
    let warnings = book.warnings();
    if !warnings.is_empty() {
        let shown: Vec<String> = warnings.iter().take(MAX_LOGGED).map(ToString::to_string).collect();
        let more = if warnings.len() > MAX_LOGGED { "\n`bidloop check` lists the rest" } else { "" };
        log::warn("campaign_warnings", format_args!("{} loads, but:\n{}{more}", path.display(), shown.join("\n")));
    }
    Ok(book)
}
