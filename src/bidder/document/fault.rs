//! What is wrong with a campaign file.

use std::fmt;

/// The most faults that are written out. Past that, one mistake is usually being repeated.
pub(super) const MAX_SHOWN: usize = 1_000;

/// One mistake in a campaign file, or one warning about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The line, from 1.
    pub line: usize,
    /// The column, from 1.
    pub column: usize,
    /// The id of the campaign that it is in, if that has one.
    pub campaign: Option<String>,
    /// The path to the value, such as `budget.daily`: from the campaign if that is named, else from the top.
    pub key: String,
    /// The cause and the cure.
    pub message: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "line {}, column {}", self.line, self.column)?;
        if let Some(campaign) = &self.campaign {
            write!(f, ", campaign {campaign:?}")?;
        }
        if !self.key.is_empty() {
            write!(f, ", {}", self.key)?;
        }
        write!(f, ": {}", self.message)
    }
}

/// The mistakes in a campaign file, up to 1,001, in the file's order. Displays as one line for each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Faults(pub Vec<Fault>);

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (n, fault) in self.0.iter().take(MAX_SHOWN).enumerate() {
            write!(f, "{}{fault}", if n > 0 { "\n" } else { "" })?;
        }
        if self.0.len() > MAX_SHOWN {
            write!(f, "\nand more, which are not counted; mend these first")?;
        }
        Ok(())
    }
}

impl std::error::Error for Faults {}
