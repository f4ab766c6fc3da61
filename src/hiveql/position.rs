//! Source positions for error messages.

use std::fmt;
use std::path::PathBuf;

use datafusion::common::DataFusionError;

use super::errors::shorten_error;

/// The start position of a statement in a script.
#[derive(Debug, Clone)]
pub struct Position {
    file: Option<PathBuf>,
    pub(super) line: u64,
    pub(super) column: u64,
}

impl Position {
    pub(super) fn new(file: Option<PathBuf>) -> Self {
        Self {
            file,
            line: 1,
            column: 1,
        }
    }

    /// The 1-based line number.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// Advances past `text`, which starts at this position.
    pub(super) fn advance(&mut self, text: &str) {
        for c in text.chars() {
            (self.line, self.column) = match c {
                '\n' => (self.line + 1, 1),
                _ => (self.line, self.column + 1),
            };
        }
    }

    /// Adds this position to `error` as context, except for line 1 of a script that has no file.
    /// A syntax tree in its message is replaced with the name of the construct.
    pub fn blame(&self, error: DataFusionError) -> DataFusionError {
        let error = shorten_error(error);
        match (&self.file, self.line) {
            (None, 1) => error,
            _ => error.context(self.to_string()),
        }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.file {
            Some(file) => write!(f, "{}:{}", file.display(), self.line),
            None => write!(f, "line {}", self.line),
        }
    }
}
