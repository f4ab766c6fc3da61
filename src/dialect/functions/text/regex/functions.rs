//! `rlike`, the `regexp_` functions, `split` and `str_to_map`.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int32Array, StringViewArray, StringViewBuilder};
use arrow::datatypes::DataType::{self, Int32};
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::logical_expr::ScalarUDF;

use super::pattern::{Pattern, Patterns};
use super::replacement::{Part, parse_replacement};
use crate::dialect::functions::scalar::{
    Call, Parameters, Returns, STRING_TYPE, define_pattern_function,
};
use crate::dialect::functions::text::collections::{
    ListShape, build_string_lists, create_list_type, create_map_type,
};
use crate::dialect::functions::text::rows::{Ints, Rows, Strings};

pub fn define_functions() -> Vec<Arc<ScalarUDF>> {
    let define = |names, string_count, int_count, return_type, kernel| {
        let types = [vec![STRING_TYPE; string_count], vec![Int32; int_count]].concat();
        let parameters = Parameters::Fixed(types, string_count);
        define_pattern_function(names, parameters, Returns::Fixed(return_type), kernel)
    };
    let list_type = create_list_type(STRING_TYPE);
    vec![
        define(
            &["rlike", "regexp", "regexp_like"],
            2,
            0,
            DataType::Boolean,
            compute_rlike,
        ),
        define(
            &["regexp_replace"],
            3,
            1,
            STRING_TYPE,
            compute_regexp_replace,
        ),
        define(
            &["regexp_extract"],
            2,
            1,
            STRING_TYPE,
            compute_regexp_extract,
        ),
        define(
            &["regexp_extract_all"],
            2,
            1,
            list_type.clone(),
            compute_regexp_extract_all,
        ),
        define(&["regexp_substr"], 2, 0, STRING_TYPE, compute_regexp_substr),
        define(&["regexp_count"], 2, 0, Int32, compute_regexp_count),
        define(&["regexp_instr"], 2, 1, Int32, compute_regexp_instr),
        define(&["split"], 2, 1, list_type, compute_split),
        define_pattern_function(
            &["str_to_map"],
            Parameters::Fixed(vec![STRING_TYPE; 3], 1),
            Returns::Fixed(create_map_type(STRING_TYPE, STRING_TYPE)),
            compute_str_to_map,
        ),
    ]
}

/// The first two arguments of a function: strings, and the patterns to find in them.
struct Search<'a> {
    texts: Strings,
    sources: Strings,
    call: &'a Call<'a>,
}

impl<'a> Search<'a> {
    fn new(call: &'a Call<'a>) -> Result<(Self, Patterns<'a>)> {
        let (texts, sources) = (Strings::read(call, 0)?, Strings::read(call, 1)?);
        Ok((
            Self {
                texts,
                sources,
                call,
            },
            Patterns::new(call),
        ))
    }

    #[inline]
    fn get<'p>(&self, row: usize, patterns: &'p mut Patterns) -> Result<(&str, &'p mut Pattern)> {
        Ok((self.texts.get(row), patterns.get(self.sources.get(row))?))
    }

    fn check_group(&self, pattern: &Pattern, group: i32) -> Result<usize> {
        match usize::try_from(group) {
            Ok(group) if group <= pattern.group_names.len() => Ok(group),
            _ => exec_err!("{}: the pattern has no group {group}", self.call.name),
        }
    }
}

fn compute_rlike(call: &Call) -> Result<ArrayRef> {
    let (search, mut patterns) = Search::new(call)?;
    Rows::new(call).try_map::<BooleanArray, _>(|row| {
        let (text, pattern) = search.get(row, &mut patterns)?;
        pattern.is_match(text).map(Some)
    })
}

fn compute_regexp_replace(call: &Call) -> Result<ArrayRef> {
    let (search, mut patterns) = Search::new(call)?;
    let (replacements, positions) = (Strings::read(call, 2)?, Ints::read_or(call, 3, 1)?);
    let is_constant = call.get_constant(1).and(call.get_constant(2)).is_some();
    let mut parsed = None;
    Rows::new(call).write_strings(|row, output| {
        let (text, pattern) = search.get(row, &mut patterns)?;
        let offset = match positions.get(row) {
            1 => Some(0),
            position @ 2.. => text
                .char_indices()
                .nth(position as usize - 1)
                .map(|(offset, _)| offset),
            position => {
                return exec_err!("regexp_replace: the position {position} is not positive");
            }
        };
        let (prefix, text) = text.split_at(offset.unwrap_or(text.len()));
        output.push_str(prefix);
        let replacement = replacements.get(row);
        if !is_constant {
            parsed = None;
        }
        let (parts, captures_groups) = parsed.get_or_insert_with(|| {
            let parts = parse_replacement(replacement, &pattern.group_names);
            let captures_groups = parts
                .iter()
                .flatten()
                .any(|part| matches!(part, Part::Group(1..)));
            (parts, captures_groups)
        });
        let (mut search_start, mut copied_end) = (0, 0);
        while offset.is_some()
            && let Some(found) = pattern.find_next(text, &mut search_start, *captures_groups)?
        {
            output.push_str(&text[copied_end..found.start]);
            // As in Spark, an invalid replacement is an error only if there is a match.
            let parts = parts.as_ref().map_err(|reason| {
                exec_datafusion_err!(
                    "regexp_replace: cannot use the replacement '{replacement}': {reason}"
                )
            })?;
            for part in parts {
                output.push_str(match part {
                    Part::Text(literal) => literal,
                    Part::Group(group) => pattern.get_group(text, &found, *group),
                });
            }
            copied_end = found.end;
        }
        output.push_str(&text[copied_end..]);
        Ok(true)
    })
}

fn compute_regexp_extract(call: &Call) -> Result<ArrayRef> {
    let (search, mut patterns) = Search::new(call)?;
    let groups = Ints::read_or(call, 2, 1)?;
    Rows::new(call).try_map::<StringViewArray, _>(|row| {
        let ((text, pattern), group) = (search.get(row, &mut patterns)?, groups.get(row));
        Ok(Some(match pattern.find_next(text, &mut 0, group > 0)? {
            Some(found) => pattern.get_group(text, &found, search.check_group(pattern, group)?),
            None => "",
        }))
    })
}

fn compute_regexp_extract_all(call: &Call) -> Result<ArrayRef> {
    let (search, mut patterns) = Search::new(call)?;
    let groups = Ints::read_or(call, 2, 1)?;
    build_string_lists(call, |row, elements| {
        let ((text, pattern), group) = (search.get(row, &mut patterns)?, groups.get(row));
        let mut start = 0;
        while let Some(found) = pattern.find_next(text, &mut start, group > 0)? {
            elements.append_value(pattern.get_group(
                text,
                &found,
                search.check_group(pattern, group)?,
            ));
        }
        Ok(true)
    })
}

fn compute_regexp_substr(call: &Call) -> Result<ArrayRef> {
    let (search, mut patterns) = Search::new(call)?;
    Rows::new(call).try_map::<StringViewArray, _>(|row| {
        let (text, pattern) = search.get(row, &mut patterns)?;
        let found = pattern.find_next(text, &mut 0, false)?;
        Ok(found
            .filter(|found| !found.is_empty())
            .map(|found| &text[found]))
    })
}

fn compute_regexp_count(call: &Call) -> Result<ArrayRef> {
    let (search, mut patterns) = Search::new(call)?;
    Rows::new(call).try_map::<Int32Array, _>(|row| {
        let (text, pattern) = search.get(row, &mut patterns)?;
        let (mut start, mut count) = (0, 0);
        while pattern.find_next(text, &mut start, false)?.is_some() {
            count += 1;
        }
        Ok(Some(count))
    })
}

/// As in Spark, the group argument has no effect.
fn compute_regexp_instr(call: &Call) -> Result<ArrayRef> {
    let (search, mut patterns) = Search::new(call)?;
    Rows::new(call).try_map::<Int32Array, _>(|row| {
        let (text, pattern) = search.get(row, &mut patterns)?;
        let found = pattern.find_next(text, &mut 0, false)?;
        Ok(Some(found.map_or(0, |found| {
            text[..found.start].chars().count() as i32 + 1
        })))
    })
}

fn compute_split(call: &Call) -> Result<ArrayRef> {
    let (search, mut patterns) = Search::new(call)?;
    let limits = Ints::read_or(call, 2, -1)?;
    build_string_lists(call, |row, elements| {
        let (text, pattern) = search.get(row, &mut patterns)?;
        let mut max_count = match limits.get(row) {
            ..=0 => usize::MAX,
            limit => limit as usize,
        };
        // Spark omits the empty part after the last character.
        if search.sources.get(row).is_empty() {
            max_count = max_count.min(text.chars().count());
        }
        pattern.split(text, max_count, |part| elements.append_value(part))?;
        Ok(true)
    })
}

fn compute_str_to_map(call: &Call) -> Result<ArrayRef> {
    let texts = Strings::read(call, 0)?;
    let entry_delimiters = Strings::read_or(call, 1, ",")?;
    let key_delimiters = Strings::read_or(call, 2, ":")?;
    let (mut entry_patterns, mut key_patterns) = (Patterns::new(call), Patterns::new(call));
    let (mut keys, mut values) = (StringViewBuilder::new(), StringViewBuilder::new());
    let (mut entries, mut entry_count) = (Vec::new(), 0);
    let shape = ListShape::build(&Rows::new(call), |row| {
        let entry_pattern = entry_patterns.get(entry_delimiters.get(row))?;
        entry_pattern.split(texts.get(row), usize::MAX, |entry| entries.push(entry))?;
        entry_count += entries.len();
        let key_pattern = key_patterns.get(key_delimiters.get(row))?;
        for entry in entries.drain(..) {
            let (mut parts, mut part_count) = ([None; 2], 0);
            key_pattern.split(entry, 2, |part| {
                parts[part_count] = Some(part);
                part_count += 1;
            })?;
            keys.append_option(parts[0]);
            values.append_option(parts[1]);
        }
        Ok(Some(entry_count))
    })?;
    shape.into_checked_map(
        call.name,
        call.return_type,
        Arc::new(keys.finish()),
        Arc::new(values.finish()),
    )
}
