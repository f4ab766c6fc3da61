//! Parses statement text into a [`Command`].
//!
//! ```text
//! split ─┬─ raw
//!        └─ tokens ─┬─ create_table, statements
//!                   └─ DataFusion's parser
//! ```

mod alter;
mod command;
mod create_table;
mod grammar;
mod hive;
mod literal;
pub mod raw;
pub mod split;
mod statements;
mod storage;
mod tokens;
mod types;
mod unsupported;
mod view;
mod view_command;

use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, plan_datafusion_err};
use datafusion::sql::parser::{DFParser, DFParserBuilder};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, dialect_from_str};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

pub use command::{Command, CreateTable, Partition, ShowCommand, TableCommand};
pub use literal::{normalize_ident, parse_partition_spec, unescape};
pub use view_command::{CreateView, EntryChange, ViewCommand};

use super::position::Position;
use super::stack::with_large_stack;
use crate::common::config::{self, Settings};
use crate::table::definition::ColumnType;

/// Parses `text`, a single statement that begins at `start` in its script.
pub fn parse_statement(text: &str, start: &Position, options: &ConfigOptions) -> Result<Command> {
    if let Some(set) = raw::SetCommand::parse(text) {
        return Ok(Command::Set(set));
    }
    let dialect_name = &options.sql_parser.dialect;
    let is_hive = Settings::from_config(options).dialect == config::Dialect::Hive;
    let dialect = match is_hive {
        true if let Some(set) = raw::SetCommand::parse_time_zone(text) => {
            return Ok(Command::Set(set));
        }
        true => Box::new(hive::HiveGrammar),
        false => dialect_from_str(dialect_name)
            .ok_or_else(|| plan_datafusion_err!("unsupported SQL dialect {dialect_name}"))?,
    };
    let tokens = tokens::tokenize(text, start, dialect.as_ref(), is_hive)?;
    unsupported::reject_unsupported(&tokens)?;
    let parse = |tokens| parse_rewritten(tokens, dialect.as_ref(), options);
    grammar::parse_with_hive_grammar(&tokens, dialect.as_ref(), &parse)
}

fn parse_rewritten(
    tokens: Vec<TokenWithSpan>,
    dialect: &dyn Dialect,
    options: &ConfigOptions,
) -> Result<Command> {
    let parse_tokens = |is_hive_table| {
        let parser = DFParserBuilder::new(tokens.clone())
            .with_dialect(dialect)
            .with_recursion_limit(options.sql_parser.recursion_limit.get())
            .build()?;
        with_large_stack(|| parse_command(parser, is_hive_table))
    };
    match parse_tokens(create_table::is_hive_form(&tokens)) {
        Ok(Command::Sql(sql))
            if create_table::may_be_hive_parquet(&sql)
                && let Ok(Command::CreateTable(table)) = parse_tokens(true) =>
        {
            Ok(Command::CreateExternalParquet(table, sql))
        }
        // Retry with Hive's grammar, which has clauses that DataFusion lacks, such as a column
        // `COMMENT`.
        Err(error) if create_table::is_external(&tokens) => parse_tokens(true).map_err(|_| error),
        parsed => parsed,
    }
}

/// Returns the Hive type that `text` names, if any.
pub fn parse_type_name(text: &str) -> Option<ColumnType> {
    let mut parser = Parser::new(&GenericDialect).try_with_sql(text).ok()?;
    let column_type = types::parse_column_type(&mut parser).ok()?;
    (parser.peek_token() == Token::EOF).then_some(column_type)
}

fn parse_command(mut parser: DFParser, is_hive_table: bool) -> Result<Command> {
    let command = if is_hive_table {
        Command::CreateTable(Box::new(create_table::parse_create_table(
            &mut parser.parser,
        )?))
    } else if let Some(command) = statements::parse_hive_command(&mut parser.parser)? {
        command
    } else {
        Command::Sql(Box::new(parser.parse_statement()?))
    };
    if parser.parser.peek_token() != Token::EOF {
        let found = parser.parser.peek_token();
        parser.parser.expected::<()>("end of statement", found)?;
    }
    Ok(command)
}
