//! `FROM .. INSERT .. INSERT ..` and `INSERT OVERWRITE DIRECTORY`.

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::sql::sqlparser::keywords::Keyword::*;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use itertools::Itertools;

use super::token_lists::{
    Tokens, build_tokens, find_keyword, get_token, iterate_top_level, starts_query,
};
use crate::hiveql::limits::check_statement_size;
use crate::hiveql::parse::command::Command;
use crate::hiveql::parse::tokens::get_keyword;

fn find_inserts(tokens: &[TokenWithSpan]) -> impl Iterator<Item = usize> {
    iterate_top_level(tokens).filter(|&index| {
        get_keyword(tokens, index) == INSERT
            && matches!(get_keyword(tokens, index + 1), INTO | OVERWRITE)
    })
}

/// Returns one `[WITH ..] INSERT .. SELECT .. FROM source ..` for each branch of `[WITH ..] FROM
/// source INSERT .. SELECT ..`, or none for another statement.
pub fn split_multi_insert(tokens: &[TokenWithSpan]) -> Result<Vec<Tokens>> {
    let insert_indices = find_inserts(tokens).collect_vec();
    let head = &tokens[..insert_indices.first().copied().unwrap_or(0)];
    // An `INSERT` after a `SELECT` indicates a missing semicolon.
    let (FROM | WITH | EXPLAIN, Some(from_index), None) = (
        get_keyword(head, 0),
        find_keyword(head, &[FROM]),
        find_keyword(head, &[SELECT]),
    ) else {
        return Ok(Vec::new());
    };
    // Each token is at least one byte of the expanded statement.
    check_statement_size(head.len() * insert_indices.len())?;
    let (prefix, source) = head.split_at(from_index);
    let bounds = insert_indices
        .into_iter()
        .chain([tokens.len()])
        .tuple_windows();
    let expand_branch = |(start, end)| {
        let branch: &[TokenWithSpan] = &tokens[start..end];
        let Some(select_index) = find_keyword(branch, &[SELECT]) else {
            return plan_err!("each INSERT of FROM .. INSERT requires a SELECT");
        };
        let clause_index = iterate_top_level(branch)
            .find(|&index| index > select_index && starts_clause(branch, index));
        let (insert, clauses) = branch.split_at(clause_index.unwrap_or(branch.len()));
        Ok([prefix, insert, source, clauses].concat())
    };
    bounds.map(expand_branch).collect()
}

/// Whether a clause that follows `FROM` starts at `index`.
fn starts_clause(tokens: &[TokenWithSpan], index: usize) -> bool {
    let is_name = get_keyword(tokens, index - 1) == AS
        || matches!(get_token(tokens, index - 1), Token::Period | Token::Comma);
    match (get_keyword(tokens, index), get_keyword(tokens, index + 1)) {
        _ if is_name => false,
        (WHERE | HAVING | QUALIFY | LIMIT, _) | (LATERAL, VIEW) => true,
        (GROUP | ORDER | SORT | CLUSTER | DISTRIBUTE, BY) => true,
        (WINDOW, _) => get_keyword(tokens, index + 2) == AS,
        _ => false,
    }
}

/// Parses `[WITH ..] INSERT OVERWRITE [LOCAL] DIRECTORY ['path'] clauses query` as `CREATE TABLE ..
/// clauses LOCATION 'path' AS query`, whose format clauses it shares.
pub fn parse_directory_insert(
    tokens: &[TokenWithSpan],
    parse: &dyn Fn(Tokens) -> Result<Command>,
) -> Result<Option<Command>> {
    let Some(insert_index) = find_inserts(tokens).next() else {
        return Ok(None);
    };
    let (with_clause, insert) = tokens.split_at(insert_index);
    let is_local = get_keyword(insert, 2) == LOCAL;
    let keyword_count = 3 + usize::from(is_local);
    if get_keyword(insert, 1) != OVERWRITE || get_keyword(insert, keyword_count - 1) != DIRECTORY {
        return Ok(None);
    }
    match get_keyword(tokens, 0) {
        EXPLAIN => {
            return not_impl_err!(
                "EXPLAIN INSERT OVERWRITE DIRECTORY is not supported: explain its query"
            );
        }
        INSERT => {}
        WITH if find_keyword(with_clause, &[SELECT]).is_none() => {}
        _ => return Ok(None),
    }
    let (span, rest) = (insert[0].span, &insert[keyword_count..]);
    let Some(query_index) = iterate_top_level(rest).find(|&index| starts_query(&rest[index..]))
    else {
        return plan_err!("INSERT OVERWRITE DIRECTORY requires a query");
    };
    let (clauses, query) = rest.split_at(query_index);
    if find_keyword(clauses, &[PARTITIONED, CLUSTERED, LOCATION, LIKE]).is_some() {
        return plan_err!(
            "INSERT OVERWRITE DIRECTORY accepts only ROW FORMAT, STORED AS, USING and OPTIONS"
        );
    }
    // Spark also accepts the path as an option of `USING`.
    let create = match get_keyword(clauses, 0) {
        USING => "CREATE TABLE directory",
        _ => "CREATE TABLE directory LOCATION",
    };
    let (open, close) = (build_tokens("(", span), build_tokens(")", span));
    let query = match with_clause {
        [] => query.to_vec(),
        _ => [with_clause, &open, query, &close].concat(),
    };
    let create = [
        &build_tokens(create, span),
        clauses,
        &build_tokens("AS", span),
        &query,
    ]
    .concat();
    let Command::CreateTable(table) = parse(create)? else {
        return plan_err!("INSERT OVERWRITE DIRECTORY requires a quoted path");
    };
    match table.definition.location.as_deref() {
        None | Some("") => plan_err!("INSERT OVERWRITE DIRECTORY requires a path"),
        Some(path) if is_local && path.contains("://") && !path.starts_with("file:") => {
            plan_err!("INSERT OVERWRITE LOCAL DIRECTORY requires a local path")
        }
        Some(_) => Ok(Some(Command::InsertDirectory(table))),
    }
}
