//! Reads the characters and escape sequences of a Java pattern.

use std::fmt::Write;

/// A translation, or the reason why there is none.
pub type Parsed<T> = Result<T, String>;

/// The inline flags that are in effect.
#[derive(Clone, Copy, Default)]
pub struct Flags {
    pub ignores_case: bool,
    pub is_multiline: bool,
    pub dot_matches_all: bool,
    pub has_unix_lines: bool,
    pub has_comments: bool,
    pub has_unicode_case: bool,
    pub has_unicode_classes: bool,
}

pub struct Scanner<'a> {
    pub rest: &'a str,
    pub flags: Flags,
}

impl<'a> Scanner<'a> {
    pub fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    pub fn read_character(&mut self) -> Parsed<char> {
        let character = self.peek().ok_or("it ends unexpectedly")?;
        self.rest = &self.rest[character.len_utf8()..];
        Ok(character)
    }

    pub fn skip_prefix(&mut self, prefix: &str) -> bool {
        let rest = self.rest.strip_prefix(prefix);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    /// Reads the text before `terminator`, and skips the terminator.
    pub fn read_until(&mut self, terminator: char) -> Parsed<&'a str> {
        let parts = self.rest.split_once(terminator);
        let (text, rest) = parts.ok_or_else(|| format!("{terminator} is missing"))?;
        self.rest = rest;
        Ok(text)
    }

    /// Skips white space and comments if the `x` flag is set.
    pub fn skip_comments(&mut self) {
        while self.flags.has_comments {
            self.rest = self
                .rest
                .trim_start_matches([' ', '\t', '\n', '\x0b', '\x0c', '\r']);
            if !self.skip_prefix("#") {
                break;
            }
            self.rest = self.rest.trim_start_matches(|c| c != '\n' && c != '\r');
        }
    }

    /// Reads the digits after `first_digit` for as long as they form the number of a group.
    pub fn read_group_number(&mut self, first_digit: usize, group_count: usize) -> usize {
        let mut group = first_digit;
        while let Some(digit) = self.peek().and_then(|next| next.to_digit(10))
            && group * 10 + digit as usize <= group_count
        {
            group = group * 10 + digit as usize;
            self.rest = &self.rest[1..];
        }
        group
    }

    fn read_hex_digits(&mut self, count: usize) -> Parsed<u32> {
        let digits = self.rest.get(..count).unwrap_or_default();
        self.rest = &self.rest[digits.len()..];
        parse_hex(digits)
    }

    /// Reads the rest of the escape sequence for one character that starts with `\` and `letter`.
    pub fn read_escaped_character(&mut self, letter: char) -> Parsed<char> {
        let code = match letter {
            'a' => 7,
            't' => 9,
            'n' => 10,
            'f' => 12,
            'r' => 13,
            'e' => 27,
            'c' => u32::from(self.read_character()?) ^ 64,
            '0' => {
                let max_count = if self.rest.starts_with(['0', '1', '2', '3']) {
                    3
                } else {
                    2
                };
                let digits = self.rest.bytes().take(max_count);
                let count = digits
                    .take_while(|digit| matches!(digit, b'0'..=b'7'))
                    .count();
                let (digits, rest) = self.rest.split_at(count);
                self.rest = rest;
                u32::from_str_radix(digits, 8).map_err(|_| "an octal escape has no digits")?
            }
            'x' if self.skip_prefix("{") => parse_hex(self.read_until('}')?)?,
            'x' => self.read_hex_digits(2)?,
            'u' => match self.read_hex_digits(4)? {
                high @ 0xd800..0xdc00 if self.skip_prefix(r"\u") => {
                    match self.read_hex_digits(4)? {
                        low @ 0xdc00..0xe000 => 0x10000 + ((high & 0x3ff) << 10) + (low & 0x3ff),
                        _ => high,
                    }
                }
                code => code,
            },
            _ if letter.is_ascii_alphanumeric() => {
                return Err(format!(r"the escape sequence \{letter} is not supported"));
            }
            _ => letter.into(),
        };
        char::from_u32(code).ok_or_else(|| format!("U+{code:04X} is not a character"))
    }
}

fn parse_hex(digits: &str) -> Parsed<u32> {
    let code = u32::from_str_radix(digits, 16)
        .ok()
        .filter(|_| !digits.starts_with('+'));
    code.ok_or_else(|| "a hexadecimal escape is invalid".into())
}

/// Appends `character` so that it is literal both inside and outside a class.
pub fn write_literal(character: char, output: &mut String) {
    if character.is_ascii_alphanumeric() {
        output.push(character);
    } else {
        let _ = write!(output, r"\x{{{:x}}}", u32::from(character));
    }
}

/// Replaces each `\Q...\E` with escape sequences, as Java does before it parses a pattern.
pub fn expand_quotations(pattern: &str) -> String {
    let mut output = String::new();
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        if character != '\\' {
            output.push(character);
        } else if let Some(rest) = characters.as_str().strip_prefix('Q') {
            let (quoted, rest) = rest.split_once(r"\E").unwrap_or((rest, ""));
            for character in quoted.chars() {
                let _ = write!(output, r"\x{{{:x}}}", u32::from(character));
            }
            characters = rest.chars();
        } else {
            output.push(character);
            output.extend(characters.next());
        }
    }
    output
}
