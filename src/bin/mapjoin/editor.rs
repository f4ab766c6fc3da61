//! Line editor support: highlighting, completion and detection of complete input.

use std::borrow::Cow;

use datafusion_cli::helper::CliHelper;
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Helper};

use crate::input::is_complete;

/// Reuses datafusion-cli's highlighting and hints, but not its validator, which rejects Hive
/// statements.
pub struct EditorHelper(pub CliHelper);

impl Helper for EditorHelper {}

impl Validator for EditorHelper {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(match is_complete(context.input()) {
            true => ValidationResult::Valid(None),
            false => ValidationResult::Incomplete,
        })
    }
}

impl Completer for EditorHelper {
    type Candidate = Pair;

    /// Completes a path inside quotes, as after `LOCATION` and `INPATH`, and after `\i`.
    fn complete(
        &self,
        line: &str,
        position: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        if line[..position].matches('\'').count() % 2 == 1 || line.starts_with("\\i ") {
            return FilenameCompleter::new().complete_path(line, position);
        }
        // Some terminals paste text as keystrokes, so a tab must still separate the adjacent words.
        let space = Pair {
            display: String::new(),
            replacement: " ".to_owned(),
        };
        Ok((position, vec![space]))
    }
}

impl Hinter for EditorHelper {
    type Hint = String;

    fn hint(&self, line: &str, position: usize, context: &Context) -> Option<String> {
        self.0.hint(line, position, context)
    }
}

impl Highlighter for EditorHelper {
    fn highlight<'l>(&self, line: &'l str, position: usize) -> Cow<'l, str> {
        self.0.highlight(line, position)
    }

    fn highlight_char(&self, line: &str, position: usize, kind: CmdKind) -> bool {
        self.0.highlight_char(line, position, kind)
    }

    fn highlight_hint<'h>(&self, hint: &'h str) -> Cow<'h, str> {
        self.0.highlight_hint(hint)
    }
}
