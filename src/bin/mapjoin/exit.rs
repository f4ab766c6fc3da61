//! The reasons that a script exits early, with their messages and exit codes.

use std::io::{ErrorKind, Write, stderr};
use std::process::ExitCode;

use datafusion::common::DataFusionError;
use datafusion_mapjoin::Position;

pub enum ExitReason {
    Failed(DataFusionError),
    Interrupted,
    /// The reader closed standard output, as `head` does.
    BrokenPipe,
}

impl<E: Into<DataFusionError>> From<E> for ExitReason {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

impl ExitReason {
    /// Classifies an `error` from a write to standard output.
    pub fn from_print_error(error: impl Into<DataFusionError>) -> Self {
        match error.into() {
            DataFusionError::IoError(error) if error.kind() == ErrorKind::BrokenPipe => {
                Self::BrokenPipe
            }
            error => Self::Failed(error),
        }
    }

    pub fn with_position(self, position: &Position) -> Self {
        match self {
            Self::Failed(error) => Self::Failed(position.blame(error)),
            other => other,
        }
    }

    pub fn print_message(&self) {
        let _ = match self {
            Self::Failed(error) => writeln!(stderr(), "Error: {}", format_single_line(error)),
            Self::Interrupted => writeln!(stderr(), "\nInterrupted"),
            Self::BrokenPipe => Ok(()),
        };
    }

    /// 130 and 141 are the codes that shells report for termination by SIGINT and SIGPIPE.
    pub fn to_exit_code(&self) -> ExitCode {
        match self {
            Self::Failed(_) => ExitCode::FAILURE,
            Self::Interrupted => ExitCode::from(130),
            Self::BrokenPipe => ExitCode::from(141),
        }
    }
}

/// Formats `error` as `report.sql:3: message`, where DataFusion would insert a `caused by` line.
fn format_single_line(error: &DataFusionError) -> String {
    match error {
        DataFusionError::Context(context, cause) => {
            format!("{context}: {}", format_single_line(cause))
        }
        DataFusionError::Diagnostic(_, cause) => format_single_line(cause),
        DataFusionError::Collection(errors) if let Some(first) = errors.first() => {
            format_single_line(first)
        }
        DataFusionError::SQL(error, _) => error.to_string(),
        DataFusionError::Plan(_)
        | DataFusionError::NotImplemented(_)
        | DataFusionError::SchemaError(..) => error
            .to_string()
            .lines()
            .map(str::trim)
            .collect::<Vec<_>>()
            .join(" "),
        error => error.to_string(),
    }
}
