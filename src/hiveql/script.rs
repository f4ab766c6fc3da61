//! Iterates over the statements of a script, handling `source` and `${variable}` substitution.

use std::path::{Path, PathBuf};

use datafusion::common::{Result, exec_datafusion_err, plan_err};
use datafusion::prelude::{DataFrame, SessionContext};
use futures::TryStreamExt;
use futures::future::ok;

use super::limits::MAX_SOURCE_DEPTH;
use super::parse::{raw, split};
use super::position::Position;
use super::run::create_empty_result;
use super::statement::Statement;
use super::variables;
use crate::common::config::{Dialect, Settings};

/// A HiveQL script, parsed one statement at a time.
///
/// [`hiveql`](crate::MapJoinContextExt::hiveql) runs a whole script. Use this to see the
/// result of each statement:
///
/// ```
/// # use datafusion::prelude::*;
/// # use datafusion_mapjoin::{MapJoinExt, Script};
/// # #[tokio::main] async fn main() -> datafusion::error::Result<()> {
/// let ctx = SessionContext::new().with_mapjoin();
/// let mut script = Script::new("SET hivevar:n=2; SELECT ${n} + 1");
/// while let Some(statement) = script.next_statement(&ctx)? {
///     statement.run(&ctx).await?.show().await?;
/// }
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Script {
    /// The initial text, followed by each file that `source` opened and that is still being read.
    source_stack: Vec<Source>,
}

#[derive(Debug)]
struct Source {
    text: String,
    offset: usize,
    position: Position,
}

impl Script {
    /// A script of statements separated by semicolons.
    pub fn new(text: impl Into<String>) -> Self {
        let source_stack = vec![Source::new(text.into(), None)];
        Self { source_stack }
    }

    /// Reads the script at `path`: UTF-8, or UTF-16 with a byte-order mark. Errors include the file
    /// name and line number.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let source_stack = vec![Source::read(path.as_ref())?];
        Ok(Self { source_stack })
    }

    /// Whether every statement in `text` is terminated by a semicolon. An interactive prompt reads
    /// input until this is true.
    pub fn is_complete(text: &str) -> bool {
        // The dialects differ in whether a backslash escapes a quote.
        [Dialect::Hive, Dialect::DataFusion]
            .into_iter()
            .any(|dialect| {
                let mut rest = text;
                loop {
                    let statement_text = split::split_first_statement(rest, dialect);
                    if !statement_text.is_terminated {
                        return statement_text.text.is_empty();
                    }
                    rest = &rest[statement_text.end..];
                }
            })
    }

    /// Whether `text` may contain a credential, and so must not be written to a history file or a
    /// log.
    pub fn holds_secret(text: &str) -> bool {
        crate::common::config::secrets::contains_secret(text)
    }

    /// Parses the next statement. Run it before the next call, because later statements may use a
    /// variable that it sets. After an error, the next call continues with the following statement.
    pub fn next_statement(&mut self, ctx: &SessionContext) -> Result<Option<Statement>> {
        let dialect = Settings::from_config(ctx.state_ref().read().config_options()).dialect;
        while let Some(source) = self.source_stack.last_mut() {
            let Some((text, position)) = source.next_statement_text(dialect) else {
                self.source_stack.pop();
                continue;
            };
            let parsed = self.parse_statement(&text, &position, ctx);
            if let Some(statement) = parsed.map_err(|error| position.blame(error))? {
                return Ok(Some(statement));
            }
        }
        Ok(None)
    }

    /// Runs every statement, and returns the result of the last.
    pub(crate) async fn run(mut self, ctx: &SessionContext) -> Result<DataFrame> {
        let mut last_result: Option<(DataFrame, Position)> = None;
        while let Some(next) = self.next_statement(ctx).transpose() {
            // Execute an intermediate query before the next statement, so that its errors are
            // reported in order.
            if let Some((result, position)) = last_result.take() {
                drain_result(result)
                    .await
                    .map_err(|error| position.blame(error))?;
            }
            let statement = next?;
            let position = statement.position().clone();
            last_result = Some((statement.run(ctx).await?, position));
        }
        last_result.map_or_else(|| create_empty_result(ctx), |(result, _)| Ok(result))
    }

    /// Parses `text`. Returns `None` for `source`, which pushes its file onto `source_stack`, and
    /// for `quit` and `exit`, which end the script.
    fn parse_statement(
        &mut self,
        text: &str,
        position: &Position,
        ctx: &SessionContext,
    ) -> Result<Option<Statement>> {
        let config = ctx.copied_config();
        let text = variables::substitute_variables(text, &config)?;
        if ["quit", "exit"]
            .iter()
            .any(|verb| raw::strip_keyword(&text, verb) == Some(""))
        {
            self.source_stack.clear();
            return Ok(None);
        }
        let Some(path) = raw::strip_keyword(&text, "source") else {
            return Statement::parse(text, position.clone(), config.options()).map(Some);
        };
        if self.source_stack.len() > MAX_SOURCE_DEPTH {
            self.source_stack.truncate(1);
            return plan_err!("source is nested more than {MAX_SOURCE_DEPTH} files deep");
        }
        let path = raw::unquote(path);
        self.source_stack.push(Source::read(Path::new(&path))?);
        Ok(None)
    }
}

async fn drain_result(result: DataFrame) -> Result<()> {
    let batches = result.execute_stream().await?;
    batches.try_for_each(|_| ok(())).await
}

impl Source {
    fn new(text: String, file: Option<PathBuf>) -> Self {
        let mut rest = text.trim_start_matches('\u{feff}');
        if rest.starts_with("#!") {
            rest = rest.trim_start_matches(|c| c != '\n');
        }
        Self {
            offset: text.len() - rest.len(),
            text,
            position: Position::new(file),
        }
    }

    fn read(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path)
            .map_err(|error| exec_datafusion_err!("cannot read {}: {error}", path.display()))?;
        let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        if is_malformed {
            let valid_prefix = text
                .chars()
                .take_while(|&c| c != char::REPLACEMENT_CHARACTER);
            let line = 1 + valid_prefix.filter(|&c| c == '\n').count();
            let (path, encoding) = (path.display(), encoding.name());
            return plan_err!("{path}:{line} is not valid {encoding}: save the script as UTF-8");
        }
        // Normalize line endings, so that multi-line literals are platform-independent.
        Ok(Self::new(text.replace("\r\n", "\n"), Some(path.to_owned())))
    }

    fn next_statement_text(&mut self, dialect: Dialect) -> Option<(String, Position)> {
        while self.offset < self.text.len() {
            let rest = &self.text[self.offset..];
            let statement_text = split::split_first_statement(rest, dialect);
            self.position.advance(&rest[..statement_text.start]);
            let start = self.position.clone();
            self.position
                .advance(&rest[statement_text.start..statement_text.end]);
            self.offset += statement_text.end;
            if !statement_text.text.is_empty() {
                return Some((statement_text.text, start));
            }
        }
        None
    }
}
