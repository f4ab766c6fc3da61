//! Parses the replacement of `regexp_replace` by the rules of Java's `Matcher`.

use super::scanner::{Flags, Parsed, Scanner};
use super::translation::find_group;

pub enum Part {
    Text(String),
    Group(usize),
}

/// `$1` and `${name}` refer to groups, and a backslash makes the next character literal.
pub fn parse_replacement(replacement: &str, group_names: &[Option<String>]) -> Parsed<Vec<Part>> {
    let mut scanner = Scanner {
        rest: replacement,
        flags: Flags::default(),
    };
    let mut parts = Vec::new();
    while !scanner.rest.is_empty() {
        if scanner.skip_prefix("${") {
            parts.push(Part::Group(find_group(
                group_names,
                scanner.read_until('}')?,
            )?));
        } else if scanner.skip_prefix("$") {
            let digit = scanner.read_character()?.to_digit(10);
            let first_digit = digit.ok_or("$ is not followed by a group number")? as usize;
            let group = scanner.read_group_number(first_digit, group_names.len());
            if group > group_names.len() {
                return Err(format!("the pattern has no group {group}"));
            }
            parts.push(Part::Group(group));
        } else {
            scanner.skip_prefix("\\");
            let character = scanner.read_character()?;
            match parts.last_mut() {
                Some(Part::Text(text)) => text.push(character),
                _ => parts.push(Part::Text(character.into())),
            }
        }
    }
    Ok(parts)
}
