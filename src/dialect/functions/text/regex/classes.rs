//! Translates Java's character classes. Each result is a bracketed class, so it can be nested.

use super::scanner::{Flags, Parsed, Scanner, write_literal};

/// The `regex` crate rejects deeper nesting too.
const MAX_DEPTH: usize = 100;

/// Translates a class such as `\d` or `\p{L}` after its `\` and `letter`. Returns `None` for any
/// other escape sequence.
pub fn translate_escape(scanner: &mut Scanner, letter: char) -> Parsed<Option<String>> {
    let is_unicode = scanner.flags.has_unicode_classes;
    let members = match letter.to_ascii_lowercase() {
        letter @ ('d' | 'w' | 's') if is_unicode => format!(r"\{letter}"),
        'd' => "0-9".into(),
        'w' => "0-9A-Za-z_".into(),
        's' => r"\x09-\x0d\x20".into(),
        'h' => r"\x09\x20\xa0\x{1680}\x{180e}\x{2000}-\x{200a}\x{202f}\x{205f}\x{3000}".into(),
        'v' => r"\x0a-\x0d\x85\x{2028}\x{2029}".into(),
        'p' if scanner.skip_prefix("{") => {
            translate_property(scanner.read_until('}')?, scanner.flags)?
        }
        'p' => translate_property(&scanner.read_character()?.to_string(), scanner.flags)?,
        _ => return Ok(None),
    };
    let negation = if letter.is_ascii_uppercase() { "^" } else { "" };
    Ok(Some(format!("[{negation}{members}]")))
}

fn translate_property(name: &str, flags: Flags) -> Parsed<String> {
    let unsupported = || Err(format!(r"the class \p{{{name}}} is not supported"));
    let ascii_members = match name {
        "Lower" | "Upper" if flags.ignores_case => "A-Za-z",
        "Lower" => "a-z",
        "Upper" => "A-Z",
        "ASCII" => r"\x00-\x7f",
        "Alpha" => "A-Za-z",
        "Digit" => "0-9",
        "Alnum" => "0-9A-Za-z",
        "Punct" => r"\x21-\x2f\x3a-\x40\x5b-\x60\x7b-\x7e",
        "Graph" => r"\x21-\x7e",
        "Print" => r"\x20-\x7e",
        "Blank" => r"\x09\x20",
        "Cntrl" => r"\x00-\x1f\x7f",
        "XDigit" => "0-9A-Fa-f",
        "Space" => r"\x09-\x0d\x20",
        _ => "",
    };
    if !ascii_members.is_empty() {
        return if flags.has_unicode_classes {
            unsupported()
        } else {
            Ok(ascii_members.into())
        };
    }
    let property = match name.strip_prefix("Is").unwrap_or(name) {
        "Lu" | "Ll" | "Lt" if flags.ignores_case => "LC".into(),
        "Lowercase" | "Uppercase" if flags.ignores_case => "Cased".into(),
        category if category.len() <= 2 => format!("gc={category}"),
        "Digit" => "Nd".into(),
        property @ ("Alphabetic" | "Letter" | "Ideographic" | "Lowercase" | "Uppercase"
        | "Punctuation" | "Control" | "White_Space") => property.into(),
        script if name.starts_with("Is") => format!("sc={script}"),
        _ if name.starts_with("sc=") || name.starts_with("script=") => name.into(),
        _ => return unsupported(),
    };
    Ok(format!(r"\p{{{property}}}"))
}

/// The class of the characters from `first` to `last`, in both cases if `flags` ask for that.
pub fn translate_range(first: char, last: char, flags: Flags) -> String {
    let mut output = String::from("[");
    let mut write_range = |first, last| {
        write_literal(first, &mut output);
        output.push('-');
        write_literal(last, &mut output);
    };
    write_range(first, last);
    if flags.ignores_case {
        let end = if flags.has_unicode_case {
            last
        } else {
            last.min('z')
        };
        for character in first..=end {
            let others = [
                character.to_lowercase().collect::<Vec<_>>(),
                character.to_uppercase().collect(),
            ];
            for other in others {
                if let [other] = other[..]
                    && !(first..=last).contains(&other)
                {
                    write_range(other, other);
                }
            }
        }
    }
    output + "]"
}

/// Translates a class after its `[`.
pub fn translate_class(scanner: &mut Scanner, depth: usize) -> Parsed<String> {
    if depth > MAX_DEPTH {
        return Err("its classes are nested too deeply".into());
    }
    let mut output = String::from(if scanner.skip_prefix("^") { "[^" } else { "[" });
    let prefix_length = output.len();
    loop {
        scanner.skip_comments();
        let first = match scanner.read_character()? {
            ']' if output.len() > prefix_length => return Ok(output + "]"),
            '[' => {
                output += &translate_class(scanner, depth + 1)?;
                continue;
            }
            '&' if scanner.skip_prefix("&") => {
                if output.len() == prefix_length || scanner.rest.starts_with([']', '&']) {
                    return Err("&& lacks an operand".into());
                }
                output += "&&";
                continue;
            }
            '\\' => {
                let letter = scanner.read_character()?;
                if let Some(class) = translate_escape(scanner, letter)? {
                    output += &class;
                    continue;
                }
                scanner.read_escaped_character(letter)?
            }
            character => character,
        };
        let last = read_range_end(scanner)?.unwrap_or(first);
        if last < first {
            return Err(format!("the range {first}-{last} is empty"));
        }
        output += &translate_range(first, last, scanner.flags);
    }
}

fn read_range_end(scanner: &mut Scanner) -> Parsed<Option<char>> {
    scanner.skip_comments();
    if scanner.rest.starts_with("-]") || scanner.rest.starts_with("-[") || !scanner.skip_prefix("-")
    {
        return Ok(None);
    }
    scanner.skip_comments();
    Ok(Some(match scanner.read_character()? {
        '\\' => {
            let letter = scanner.read_character()?;
            scanner.read_escaped_character(letter)?
        }
        character => character,
    }))
}
