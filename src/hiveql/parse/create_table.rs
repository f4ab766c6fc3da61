//! Parses Hive and Spark `CREATE TABLE`, accepting the clauses in any order.

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::keywords::Keyword::*;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::command::CreateTable;
use super::literal::{
    consume_word, parse_escaped_string, parse_list, parse_name, parse_properties, parse_string,
    parse_table_name,
};
use super::storage::{parse_storage_clause, resolve_format, take_hive_options, take_option};
use super::tokens::{get_group_length, get_keyword};
use super::types::{expect_binary_collation, parse_column_type, parse_count};
use crate::hiveql::object_stores::is_store_option;
use crate::table::definition::{
    Buckets, Column, Format, SortKey, StorageDescription, TableDefinition,
};
use datafusion::sql::parser::Statement;

/// Whether `tokens` form a `CREATE TABLE` with Hive or Spark syntax that DataFusion would reject.
pub(super) fn is_hive_form(tokens: &[TokenWithSpan]) -> bool {
    let is_modifier = |keyword| matches!(keyword, OR | REPLACE | TEMP | TEMPORARY | EXTERNAL);
    let table_index = (1..)
        .find(|&i| !is_modifier(get_keyword(tokens, i)))
        .unwrap_or(0);
    if get_keyword(tokens, 0) != CREATE || get_keyword(tokens, table_index) != TABLE {
        return false;
    }
    let is_external = (1..table_index).any(|i| get_keyword(tokens, i) == EXTERNAL);
    // The optionally qualified name follows `TABLE` or `TABLE IF NOT EXISTS`.
    let name_index = match get_keyword(tokens, table_index + 1) {
        IF => table_index + 4,
        _ => table_index + 1,
    };
    let mut index = name_index + 1;
    while tokens
        .get(index)
        .is_some_and(|token| token.token == Token::Period)
    {
        index += 2;
    }
    let (mut has_stored_as, mut has_location) = (false, false);
    while index < tokens.len() {
        if let Some(length) = get_group_length(&tokens[index..]) {
            if has_hive_type(&tokens[index..index + length]) {
                return true;
            }
            index += length;
            continue;
        }
        match get_keyword(tokens, index) {
            CLUSTERED | USING | TBLPROPERTIES | COMMENT | LIKE => return true,
            ROW if get_keyword(tokens, index + 1) == FORMAT => return true,
            STORED | LOCATION | PARTITIONED if !is_external => return true,
            STORED
                if matches!(
                    get_keyword(tokens, index + 2),
                    TEXTFILE | ORC | JSONFILE | INPUTFORMAT
                ) =>
            {
                return true;
            }
            STORED => (has_stored_as, index) = (true, index + 2),
            LOCATION => has_location = true,
            AS => break,
            _ => {}
        }
        index += 1;
    }
    is_external && !(has_stored_as && has_location)
}

/// Whether `tokens` start with `CREATE .. EXTERNAL TABLE`.
pub(super) fn is_external(tokens: &[TokenWithSpan]) -> bool {
    get_keyword(tokens, 0) == CREATE
        && (1..5).any(|i| (get_keyword(tokens, i), get_keyword(tokens, i + 1)) == (EXTERNAL, TABLE))
}

/// Whether `sql` creates an external Parquet table with a column list and no options other than
/// object store options.
pub(super) fn may_be_hive_parquet(sql: &Statement) -> bool {
    matches!(sql, Statement::CreateExternalTable(table)
        if table.file_type.eq_ignore_ascii_case("parquet")
            && !table.columns.is_empty()
            && table.options.iter().all(|(key, _)| is_store_option(key)))
}

fn has_hive_type(columns: &[TokenWithSpan]) -> bool {
    (1..columns.len()).any(|i| match (&columns[i - 1].token, &columns[i].token) {
        (Token::Word(_), Token::Word(word)) => matches!(word.keyword, BINARY | TIMESTAMP_NTZ),
        (Token::Word(word), Token::Lt) => word.keyword == MAP,
        (_, token) => *token == Token::Colon,
    })
}

pub(super) fn parse_create_table(parser: &mut Parser) -> Result<CreateTable> {
    parser.expect_keyword_is(CREATE)?;
    let or_replace = parser.parse_keywords(&[OR, REPLACE]);
    let (mut temporary, mut is_external) = (false, false);
    while let Some(modifier) = parser.parse_one_of_keywords(&[TEMP, TEMPORARY, EXTERNAL]) {
        temporary |= modifier != EXTERNAL;
        is_external |= modifier == EXTERNAL;
    }
    parser.expect_keyword_is(TABLE)?;
    let if_not_exists = parser.parse_keywords(&[IF, NOT, EXISTS]);
    let name = parse_table_name(parser)?;

    let mut table = TableDefinition::hive();
    let mut not_null_columns = Vec::new();
    let like = parser
        .parse_keyword(LIKE)
        .then(|| parse_table_name(parser))
        .transpose()?;
    if like.is_none() && parser.peek_token() == Token::LParen {
        table.columns = parse_list(parser, |parser| {
            parse_column_or_constraint(parser, &mut not_null_columns)
        })?
        .into_iter()
        .flatten()
        .collect();
    }
    let mut storage = StorageDescription::default();
    let mut seen_clauses = Vec::new();
    let clauses = [
        USING,
        OPTIONS,
        PARTITIONED,
        CLUSTERED,
        ROW,
        STORED,
        WITH,
        LOCATION,
        COMMENT,
        TBLPROPERTIES,
        DEFAULT,
    ];
    while let Some(clause) = parser.parse_one_of_keywords(&clauses) {
        if seen_clauses.contains(&clause) {
            return plan_err!("CREATE TABLE {name} has {clause:?} twice");
        }
        seen_clauses.push(clause);
        match clause {
            PARTITIONED => parse_partitioned_by(parser, &mut table, &mut not_null_columns)?,
            CLUSTERED => parse_clustered_by(parser, &mut table)?,
            DEFAULT => {
                parser.expect_keyword_is(COLLATION)?;
                expect_binary_collation(parser)?;
            }
            LOCATION => table.location = Some(parse_string(parser)?),
            COMMENT => table.comment = Some(parse_escaped_string(parser)?),
            OPTIONS | TBLPROPERTIES => table.properties.extend(parse_properties(parser)?),
            _ => parse_storage_clause(clause, parser, &mut storage)?,
        }
    }
    let query = parser
        .parse_keyword(AS)
        .then(|| parser.parse_query())
        .transpose()?;

    if seen_clauses.contains(&USING) {
        // Spark also accepts the location as the `path` option.
        let path = take_option(&mut table.properties, "path");
        if table
            .location
            .as_ref()
            .zip(path.as_ref())
            .is_some_and(|(location, path)| location != path)
        {
            return plan_err!("CREATE TABLE {name} has conflicting LOCATION and path option");
        }
        table.location = table.location.or(path);
        take_hive_options(&mut table.properties, &mut storage)?;
    }
    table.format = resolve_format(storage, &mut table)?;
    let has_explicit_format = table.format != Format::text('\x01')
        || seen_clauses
            .iter()
            .any(|clause| matches!(clause, USING | ROW | STORED));
    Ok(CreateTable {
        name,
        if_not_exists,
        or_replace,
        temporary,
        is_external,
        definition: table,
        has_explicit_format,
        not_null_columns,
        like,
        query,
    })
}

/// Returns `None` for a key constraint, which is discarded because Hive and Spark do not enforce
/// it.
fn parse_column_or_constraint(
    parser: &mut Parser,
    not_null_columns: &mut Vec<String>,
) -> Result<Option<Column>> {
    let is_key =
        matches!(&parser.peek_nth_token_ref(1).token, Token::Word(word) if word.keyword == KEY);
    if (is_key || parser.peek_keyword(CONSTRAINT))
        && parser.parse_optional_table_constraint()?.is_some()
    {
        while ["DISABLE", "NOVALIDATE", "RELY", "NORELY"]
            .iter()
            .any(|word| consume_word(parser, word))
        {}
        return Ok(None);
    }
    let name = parse_name(parser)?;
    parse_column(parser, name, not_null_columns).map(Some)
}

/// Appends `name` to `not_null_columns` if the column is declared `NOT NULL`.
fn parse_column(
    parser: &mut Parser,
    name: String,
    not_null_columns: &mut Vec<String>,
) -> Result<Column> {
    let column_type = parse_column_type(parser)?;
    let mut comment = None;
    loop {
        if parser.parse_keyword(COMMENT) {
            comment = Some(parse_escaped_string(parser)?);
        } else if parser.parse_keywords(&[NOT, NULL]) {
            not_null_columns.push(name.clone());
        } else if !parser.parse_keywords(&[PRIMARY, KEY]) {
            return Ok(Column {
                name,
                column_type,
                comment,
            });
        }
    }
}

/// Parses `PARTITIONED BY`. Hive declares the columns with types here, whereas Spark references
/// columns of the column list.
fn parse_partitioned_by(
    parser: &mut Parser,
    table: &mut TableDefinition,
    not_null_columns: &mut Vec<String>,
) -> Result<()> {
    parser.expect_keyword_is(BY)?;
    table.partitioned_by = parse_list(parser, |parser| {
        let name = parse_name(parser)?;
        if !matches!(parser.peek_token().token, Token::Comma | Token::RParen) {
            if table.columns.is_empty() {
                return plan_err!(
                    "PARTITIONED BY cannot declare types without a table column list"
                );
            }
            table
                .columns
                .push(parse_column(parser, name.clone(), not_null_columns)?);
        }
        Ok(name)
    })?;
    Ok(())
}

fn parse_clustered_by(parser: &mut Parser, table: &mut TableDefinition) -> Result<()> {
    parser.expect_keyword_is(BY)?;
    let columns = parse_list(parser, parse_name)?;
    if parser.parse_keywords(&[SORTED, BY]) {
        table.sorted_by = parse_list(parser, |parser| {
            Ok(SortKey {
                column: parse_name(parser)?,
                descending: parser.parse_one_of_keywords(&[ASC, DESC]) == Some(DESC),
            })
        })?;
    }
    parser.expect_keyword_is(INTO)?;
    let count = parse_count(parser)?;
    parser.expect_keyword_is(BUCKETS)?;
    table.buckets = Some(Buckets { columns, count });
    Ok(())
}
