//! Reading the campaign file for `serve`.

use std::path::Path;

use crate::bidder::campaigns::Book;
use crate::telemetry::log;

/// The most warnings that one reading puts in the log.
const MAX_LOGGED: usize = 8;

/// Reads the file, and logs its warnings.
pub fn read(path: &Path) -> Result<Book, String> {
    let book = Book::read(path).map_err(|error| error.to_string())?;
    let warnings = book.warnings();
    if !warnings.is_empty() {
        let shown: Vec<String> = warnings.iter().take(MAX_LOGGED).map(ToString::to_string).collect();
        let summary = format!("{} loads with warnings, all of which `bidloop check` lists", path.display());
        log::warn("campaign_warnings", format_args!("{summary}:\n{}", shown.join("\n")));
    }
    Ok(book)
}
