//! Parses `CREATE VIEW`, `ALTER VIEW` and `DROP VIEW`.

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::sql::sqlparser::ast::ObjectName;
use datafusion::sql::sqlparser::keywords::Keyword::*;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::alter::parse_entry_change;
use super::literal::{
    consume_word, parse_escaped_string, parse_list, parse_name, parse_properties, parse_table_name,
};
use super::view_command::{CreateView, QueryText, ViewCommand};

/// Returns `None` without consuming tokens if the statement is not one of these.
pub(super) fn parse_view_command(parser: &mut Parser) -> Result<Option<(ObjectName, ViewCommand)>> {
    if parser.parse_keywords(&[DROP, VIEW]) {
        let if_exists = parser.parse_keywords(&[IF, EXISTS]);
        let name = parse_table_name(parser)?;
        let _ = parser.parse_keyword(RESTRICT);
        return Ok(Some((name, ViewCommand::Drop { if_exists })));
    }
    if parser.parse_keywords(&[ALTER, VIEW]) {
        let name = parse_table_name(parser)?;
        let command = match parse_entry_change(parser)? {
            Some(change) => ViewCommand::Change(change),
            None if parser.parse_keyword(AS) => ViewCommand::SetQuery(parse_query_text(parser)?),
            None => {
                return plan_err!(
                    "ALTER VIEW supports only AS, RENAME TO, SET TBLPROPERTIES and UNSET TBLPROPERTIES"
                );
            }
        };
        return Ok(Some((name, command)));
    }
    let header = parser.maybe_parse(|parser| {
        parser.expect_keyword_is(CREATE)?;
        let or_replace = parser.parse_keywords(&[OR, REPLACE]);
        let temporary = parser.parse_one_of_keywords(&[TEMP, TEMPORARY]).is_some();
        parser.expect_keyword_is(VIEW)?;
        Ok((or_replace, temporary))
    })?;
    let parse_rest = |(or_replace, temporary)| parse_create_view(parser, or_replace, temporary);
    header.map(parse_rest).transpose()
}

fn parse_create_view(
    parser: &mut Parser,
    or_replace: bool,
    temporary: bool,
) -> Result<(ObjectName, ViewCommand)> {
    let if_not_exists = parser.parse_keywords(&[IF, NOT, EXISTS]);
    let name = parse_table_name(parser)?;
    let mut view = CreateView {
        if_not_exists,
        or_replace,
        temporary,
        ..Default::default()
    };
    if parser.peek_token() == Token::LParen {
        view.columns = parse_list(parser, |parser| {
            let name = parse_name(parser)?;
            let has_comment = parser.parse_keyword(COMMENT);
            let comment = has_comment.then(|| parse_escaped_string(parser));
            Ok((name, comment.transpose()?))
        })?;
    }
    loop {
        match parser.expect_one_of_keywords(&[AS, COMMENT, TBLPROPERTIES, WITH])? {
            AS => break,
            COMMENT => view.comment = Some(parse_escaped_string(parser)?),
            TBLPROPERTIES => view.properties.extend(parse_properties(parser)?),
            _ if parser.parse_keyword(SCHEMA) && consume_word(parser, "COMPENSATION") => {}
            _ => {
                return not_impl_err!(
                    "the only WITH clause of CREATE VIEW is WITH SCHEMA COMPENSATION, the default"
                );
            }
        }
    }
    view.query = parse_query_text(parser)?;
    Ok((name, ViewCommand::Create(Box::new(view))))
}

/// Checks the syntax of the query that ends the statement, and returns its start.
fn parse_query_text(parser: &mut Parser) -> Result<QueryText> {
    let first_index = parser.index();
    parser.parse_query()?;
    // The tokens may have been reordered, and a generated one may have no location.
    let starts = (first_index..parser.index()).map(|index| parser.token_at(index).span.start);
    let start = starts.filter(|start| start.line > 0).min();
    Ok(QueryText {
        start: start.map_or_default(|start| (start.line, start.column)),
        text: String::new(),
    })
}
