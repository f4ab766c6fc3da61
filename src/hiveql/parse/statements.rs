//! Parses Hive statements other than `CREATE TABLE`, using sqlparser's primitives.

use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::sql::sqlparser::ast::ObjectName;
use datafusion::sql::sqlparser::keywords::Keyword::{self, *};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::alter::{
    parse_added_columns, parse_entry_change, parse_partition_conditions, parse_property_key,
};
use super::command::{Command, Partition, ShowCommand, TableCommand};
use super::literal::{
    consume_word, parse_list, parse_name, parse_partition_spec, parse_string, parse_table_name,
};
use super::view::parse_view_command;

/// Returns `None` without consuming tokens if the statement is not Hive-specific.
pub(super) fn parse_hive_command(parser: &mut Parser) -> Result<Option<Command>> {
    Ok(Some(if parser.parse_keyword(USE) {
        Command::Use(parse_name(parser)?)
    } else if parser.parse_keywords(&[CREATE, DATABASE]) {
        let if_not_exists = parser.parse_keywords(&[IF, NOT, EXISTS]);
        let name = parse_name(parser)?;
        if parser.parse_keyword(COMMENT) {
            parse_string(parser)?;
        }
        Command::CreateDatabase {
            name,
            if_not_exists,
        }
    } else if parser.parse_keywords(&[DROP, DATABASE]) {
        Command::DropDatabase {
            if_exists: parser.parse_keywords(&[IF, EXISTS]),
            name: parse_name(parser)?,
            cascade: parser.parse_one_of_keywords(&[CASCADE, RESTRICT]) == Some(CASCADE),
        }
    } else if let Some((table, command)) = parse_table_command(parser)? {
        Command::Alter(table, command)
    } else if let Some((view, command)) = parse_view_command(parser)? {
        Command::View(view, command)
    } else if let Some(show) = parse_show(parser)? {
        Command::Show(show)
    } else {
        return Ok(None);
    }))
}

fn parse_table_command(parser: &mut Parser) -> Result<Option<(ObjectName, TableCommand)>> {
    Ok(Some(if parser.parse_keywords(&[LOAD, DATA]) {
        let _ = parser.parse_keyword(LOCAL);
        parser.expect_keyword_is(INPATH)?;
        let source = parse_string(parser)?;
        let op = match parser.parse_keyword(OVERWRITE) {
            true => InsertOp::Overwrite,
            false => InsertOp::Append,
        };
        parser.expect_keywords(&[INTO, TABLE])?;
        let (table, partition) = (parse_table_name(parser)?, parse_optional_partition(parser)?);
        let load = TableCommand::Load {
            source,
            partition,
            op,
        };
        (table, load)
    } else if parser.parse_keyword(TRUNCATE) {
        let _ = parser.parse_keyword(TABLE);
        (
            parse_table_name(parser)?,
            TableCommand::Truncate(parse_optional_partition(parser)?),
        )
    } else if parser.parse_keywords(&[ALTER, TABLE]) {
        (parse_table_name(parser)?, parse_alter_table(parser)?)
    } else if parser.parse_keywords(&[MSCK, REPAIR, TABLE]) {
        (parse_table_name(parser)?, TableCommand::Repair)
    } else if parser.parse_keywords(&[REFRESH, TABLE]) {
        (parse_table_name(parser)?, TableCommand::NoOp)
    } else if parser.parse_keywords(&[ANALYZE, TABLE]) {
        let table = parse_table_name(parser)?;
        parse_optional_partition(parser)?;
        parser.expect_keywords(&[COMPUTE, STATISTICS])?;
        while parser.next_token() != Token::EOF {}
        (table, TableCommand::NoOp)
    } else {
        return Ok(None);
    }))
}

fn parse_alter_table(parser: &mut Parser) -> Result<TableCommand> {
    let reject_alter_form = || {
        plan_err!(
            "ALTER TABLE supports only ADD PARTITION (..), DROP PARTITION (..), COMPACT, ADD COLUMNS, \
             RENAME TO, SET TBLPROPERTIES and UNSET TBLPROPERTIES"
        )
    };
    if let Some(change) = parse_entry_change(parser)? {
        return Ok(TableCommand::Change(change));
    }
    if parser.parse_keywords(&[ADD, COLUMNS]) || parser.parse_keywords(&[ADD, COLUMN]) {
        return parse_added_columns(parser).map(TableCommand::AddColumns);
    }
    if parser.parse_keyword(ADD) {
        let if_not_exists = parser.parse_keywords(&[IF, NOT, EXISTS]);
        let mut partitions = Vec::new();
        while parser.peek_keyword(PARTITION) {
            let partition = parse_optional_partition(parser)?;
            let location = parser
                .parse_keyword(LOCATION)
                .then(|| parse_string(parser))
                .transpose()?;
            partitions.push((partition, location));
            let _ = parser.consume_token(&Token::Comma);
        }
        if partitions.is_empty() {
            return reject_alter_form();
        }
        return Ok(TableCommand::AddPartitions {
            partitions,
            if_not_exists,
        });
    }
    if parser.parse_keyword(DROP) {
        let if_exists = parser.parse_keywords(&[IF, EXISTS]);
        let mut partitions = Vec::new();
        while parser.parse_keyword(PARTITION) {
            partitions.push(parse_partition_conditions(parser)?);
            let _ = parser.consume_token(&Token::Comma);
        }
        if partitions.is_empty() {
            return reject_alter_form();
        }
        let _ = parser.parse_keyword(PURGE);
        return Ok(TableCommand::DropPartitions {
            partitions,
            if_exists,
        });
    }
    let partition = parse_optional_partition(parser)?;
    if consume_word(parser, "COMPACT") {
        // Compaction is always synchronous, and Hive's 'major' and 'minor' types are equivalent.
        let _ = parser.try_parse(|parser| parser.parse_value());
        let _ = parser.parse_keyword(AND) && consume_word(parser, "WAIT");
    } else if !consume_word(parser, "CONCATENATE") {
        return reject_alter_form();
    }
    Ok(TableCommand::Compact(partition))
}

fn parse_show(parser: &mut Parser) -> Result<Option<ShowCommand>> {
    let only_views = parser.parse_keywords(&[SHOW, VIEWS]);
    Ok(Some(
        if only_views || parser.parse_keywords(&[SHOW, TABLES]) {
            let database = parser
                .parse_one_of_keywords(&[IN, FROM])
                .map(|_| parse_name(parser));
            ShowCommand::Tables {
                database: database.transpose()?,
                pattern: parse_pattern(parser)?,
                only_views,
            }
        } else if parser.parse_keywords(&[SHOW, TBLPROPERTIES]) {
            let (table, mut key) = (parse_table_name(parser)?, None);
            if parser.consume_token(&Token::LParen) {
                key = Some(parse_property_key(parser)?);
                parser.expect_token(&Token::RParen)?;
            }
            ShowCommand::Properties(table, key)
        } else if parser.parse_keywords(&[SHOW, DATABASES])
            || parser.parse_keywords(&[SHOW, SCHEMAS])
        {
            ShowCommand::Databases {
                pattern: parse_pattern(parser)?,
            }
        } else if parser.parse_keywords(&[SHOW, CREATE, TABLE])
            || parser.parse_keywords(&[SHOW, CREATE, VIEW])
        {
            let table = parse_table_name(parser)?;
            let _ = parser.parse_keywords(&[AS, SERDE]);
            ShowCommand::CreateTable(table)
        } else if parser.parse_keywords(&[SHOW, PARTITIONS]) {
            ShowCommand::Partitions(parse_table_name(parser)?, parse_optional_partition(parser)?)
        } else if parser.parse_keywords(&[CHECK, TABLE]) {
            ShowCommand::Check(parse_table_name(parser)?)
        } else if consume_describe_formatted(parser) {
            ShowCommand::Formatted(parse_table_name(parser)?)
        } else {
            return Ok(None);
        },
    ))
}

fn consume_describe_formatted(parser: &mut Parser) -> bool {
    let forms: [&[Keyword]; 4] = [
        &[FORMATTED],
        &[EXTENDED],
        &[TABLE, FORMATTED],
        &[TABLE, EXTENDED],
    ];
    let verbs = [DESCRIBE, DESC].into_iter();
    itertools::iproduct!(verbs, forms)
        .any(|(verb, form)| parser.parse_keywords(&[&[verb], form].concat()))
}

fn parse_pattern(parser: &mut Parser) -> Result<Option<String>> {
    let has_pattern = parser.parse_keyword(LIKE) || parser.peek_token() != Token::EOF;
    has_pattern.then(|| parse_string(parser)).transpose()
}

fn parse_optional_partition(parser: &mut Parser) -> Result<Partition> {
    if !parser.parse_keyword(PARTITION) {
        return Ok(Partition::new());
    }
    parse_partition_spec(parse_list(parser, |parser| Ok(parser.parse_expr()?))?)
}
