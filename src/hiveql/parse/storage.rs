//! Parses the storage format clauses of `CREATE TABLE`.

use std::collections::BTreeMap;

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::keywords::Keyword::{self, *};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::literal::{parse_escaped_string, parse_name, parse_properties, parse_string};
use crate::table::definition::{Format, StorageDescription, TableDefinition};

/// Parses the remainder of a `USING`, `WITH`, `STORED` or `ROW` clause into `storage`.
pub(super) fn parse_storage_clause(
    clause: Keyword,
    parser: &mut Parser,
    storage: &mut StorageDescription,
) -> Result<()> {
    match clause {
        USING => {
            let mut provider = parse_name(parser)?;
            while parser.consume_token(&Token::Period) {
                provider = format!("{provider}.{}", parse_name(parser)?);
            }
            storage.provider = Some(provider);
        }
        WITH => {
            parser.expect_keyword_is(SERDEPROPERTIES)?;
            storage.serde_properties.extend(parse_properties(parser)?);
        }
        STORED => {
            parser.expect_keyword_is(AS)?;
            if parser.parse_keyword(INPUTFORMAT) {
                storage.input_format = Some(parse_string(parser)?);
                parser.expect_keyword_is(OUTPUTFORMAT)?;
                storage.output_format = Some(parse_string(parser)?);
            } else {
                storage.set_stored_as(&parse_name(parser)?)?;
            }
        }
        _ => {
            parser.expect_keyword_is(FORMAT)?;
            match parser.expect_one_of_keywords(&[SERDE, DELIMITED])? {
                SERDE => storage.serde = Some(parse_string(parser)?),
                _ => parse_delimited(parser, &mut storage.serde_properties)?,
            }
        }
    }
    Ok(())
}

fn parse_delimited(
    parser: &mut Parser,
    serde_properties: &mut BTreeMap<String, String>,
) -> Result<()> {
    let clauses: [(&[Keyword], &str); 6] = [
        (&[FIELDS, TERMINATED, BY], "field.delim"),
        (&[ESCAPED, BY], "escape.delim"),
        (&[COLLECTION, ITEMS, TERMINATED, BY], "collection.delim"),
        (&[MAP, KEYS, TERMINATED, BY], "mapkey.delim"),
        (&[LINES, TERMINATED, BY], "line.delim"),
        (&[NULL, DEFINED, AS], "serialization.null.format"),
    ];
    while let Some((_, key)) = clauses
        .iter()
        .find(|(keywords, _)| parser.parse_keywords(keywords))
    {
        serde_properties.insert(key.to_string(), parse_escaped_string(parser)?);
    }
    Ok(())
}

/// Moves the options of Spark's `USING hive` that correspond to Hive's clauses from `options` to
/// `storage`.
pub(super) fn take_hive_options(
    options: &mut BTreeMap<String, String>,
    storage: &mut StorageDescription,
) -> Result<()> {
    for (key, class) in [
        ("serde", &mut storage.serde),
        ("inputFormat", &mut storage.input_format),
    ] {
        *class = take_option(options, key).or(class.take());
    }
    if let Some(name) = take_option(options, "fileFormat") {
        storage.set_stored_as(&name)?;
    }
    for (option, key) in [
        ("fieldDelim", "field.delim"),
        ("escapeDelim", "escape.delim"),
        ("collectionDelim", "collection.delim"),
        ("mapkeyDelim", "mapkey.delim"),
        ("lineDelim", "line.delim"),
    ] {
        (storage.serde_properties)
            .extend(take_option(options, option).map(|value| (key.to_owned(), value)));
    }
    Ok(())
}

/// Returns the format that `storage` declares, and moves its other properties to `table`.
pub(super) fn resolve_format(
    storage: StorageDescription,
    table: &mut TableDefinition,
) -> Result<Format> {
    let serde = storage.serde.clone();
    let format = storage.into_format(&mut table.properties)?;
    if let Some((provider, serde)) = format.get_provider().zip(serde)
        && format.to_storage_description().serde.as_ref() != Some(&serde)
    {
        return plan_err!("USING {provider} cannot be combined with the SerDe {serde}");
    }
    // Spark's `SHOW CREATE TABLE` prints Hive's text tables this way, without their delimiters.
    if format == Format::SparkText && !table.columns.is_empty() && !table.has_only_string_column() {
        return StorageDescription::default().into_format(&mut table.properties);
    }
    Ok(format)
}

/// Removes the data source option `key`, matched case-insensitively, and returns its value.
pub(super) fn take_option(options: &mut BTreeMap<String, String>, key: &str) -> Option<String> {
    options
        .extract_if(.., |name, _| name.eq_ignore_ascii_case(key))
        .last()
        .map(|(_, value)| value)
}
