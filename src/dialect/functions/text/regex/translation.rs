//! Translates a pattern from Java's syntax to that of the `regex` and `fancy-regex` crates.

use super::classes::{translate_class, translate_escape, translate_range};
use super::empty_loops::EmptyLoopDetector;
use super::scanner::{Flags, Parsed, Scanner, expand_quotations, write_literal};

/// The characters that end a line for `.`, `^` and `$`.
pub const LINE_TERMINATORS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];
const TERMINATOR_MEMBERS: &str = r"\n\r\x85\x{2028}\x{2029}";
const OUTSIDE_CRLF: &str = r"(?!(?<=\r)\n)";

#[derive(Default)]
pub struct Translation {
    pub pattern: String,
    /// The text that the pattern matches, if it matches only one.
    pub literal: Option<String>,
    /// Whether `pattern` has a construct that the `regex` crate lacks.
    pub needs_backtracking: bool,
    /// Whether `pattern` treats `$` or `\Z` as the end of the input. That is incorrect for an
    /// input that ends with a line terminator, before which they also match.
    pub has_simplified_end: bool,
    /// The name of each capturing group, from group 1.
    pub group_names: Vec<Option<String>>,
    pub empty_loops: EmptyLoopDetector,
}

/// `simplifies_end` allows [`Translation::has_simplified_end`], which avoids backtracking.
pub fn translate_pattern(pattern: &str, simplifies_end: bool) -> Parsed<Translation> {
    let pattern = expand_quotations(pattern);
    let mut translator = Translator {
        scanner: Scanner {
            rest: &pattern,
            flags: Flags::default(),
        },
        simplifies_end,
        outer_flags: Vec::new(),
        output: Translation {
            literal: Some(String::new()),
            ..Translation::default()
        },
    };
    translator.translate_all()?;
    Ok(translator.output)
}

struct Translator<'a> {
    scanner: Scanner<'a>,
    simplifies_end: bool,
    /// The flags to restore at the end of each open group.
    outer_flags: Vec<Flags>,
    output: Translation,
}

impl Translator<'_> {
    fn translate_all(&mut self) -> Parsed<()> {
        let mut can_repeat = false;
        loop {
            self.scanner.skip_comments();
            if self.scanner.rest.is_empty() {
                return Ok(());
            }
            let character = self.scanner.read_character()?;
            if !"*+?{()|".contains(character) {
                let starts_assertion = |next| "AzZbBk123456789".contains(next);
                let is_assertion =
                    character == '\\' && self.scanner.peek().is_some_and(starts_assertion);
                self.output
                    .empty_loops
                    .add_atom(is_assertion || "^$".contains(character));
            }
            match character {
                '*' | '+' | '?' | '{' if can_repeat => self.translate_quantifier(character)?,
                '*' | '+' | '?' | '{' => return Err(format!("{character} has nothing to repeat")),
                '(' => self.open_group()?,
                ')' => {
                    self.scanner.flags = self.outer_flags.pop().ok_or("a ) closes no group")?;
                    self.write_syntax(")");
                    self.output.empty_loops.close_group();
                }
                '|' => {
                    self.write_syntax("|");
                    self.output.empty_loops.start_alternative();
                }
                '[' => {
                    let class = translate_class(&mut self.scanner, 0)?;
                    self.write_syntax(&class);
                }
                '.' if self.scanner.flags.dot_matches_all => self.write_syntax("(?s:.)"),
                '.' => self.write_syntax(&format!("[^{}]", self.get_terminators())),
                '^' if self.scanner.flags.is_multiline => {
                    let terminators = self.get_terminators();
                    self.write_line_anchor(&format!(r"(?:\A|(?<=[{terminators}]))(?!\z)"));
                }
                '^' => self.write_syntax(r"\A"),
                '$' if self.scanner.flags.is_multiline => {
                    self.write_line_anchor(&format!(r"(?=[{}]|\z)", self.get_terminators()));
                }
                '$' => self.write_end_anchor(),
                '\\' => self.translate_escape()?,
                _ => self.write_character(character),
            }
            can_repeat = !matches!(character, '*' | '+' | '?' | '{' | '(' | '|');
        }
    }

    fn write_syntax(&mut self, syntax: &str) {
        self.output.pattern.push_str(syntax);
        self.output.literal = None;
    }

    fn write_backtracking_syntax(&mut self, syntax: &str) {
        self.write_syntax(syntax);
        self.output.needs_backtracking = true;
    }

    fn write_character(&mut self, character: char) {
        if self.scanner.flags.ignores_case {
            return self.write_syntax(&translate_range(character, character, self.scanner.flags));
        }
        write_literal(character, &mut self.output.pattern);
        if let Some(literal) = &mut self.output.literal {
            literal.push(character);
        }
    }

    fn get_terminators(&self) -> &'static str {
        if self.scanner.flags.has_unix_lines {
            r"\n"
        } else {
            TERMINATOR_MEMBERS
        }
    }

    fn write_line_anchor(&mut self, anchor: &str) {
        let condition = if self.scanner.flags.has_unix_lines {
            ""
        } else {
            OUTSIDE_CRLF
        };
        self.write_backtracking_syntax(&format!("(?:{anchor}{condition})"));
    }

    fn write_end_anchor(&mut self) {
        if self.simplifies_end {
            self.output.has_simplified_end = true;
            self.write_syntax(r"\z");
        } else if self.scanner.flags.has_unix_lines {
            self.write_line_anchor(r"(?=\n?\z)");
        } else {
            self.write_line_anchor(&format!(r"(?=(?:\r\n|[{TERMINATOR_MEMBERS}])?\z)"));
        }
    }

    fn translate_quantifier(&mut self, first: char) -> Parsed<()> {
        if first == '{' {
            let bounds = self.scanner.read_until('}')?;
            let (min, max) = bounds.split_once(',').unwrap_or((bounds, ""));
            let parse_bound = |bound: &str| {
                bound
                    .parse::<u32>()
                    .ok()
                    .filter(|_| !bound.starts_with('+'))
            };
            let is_valid = parse_bound(min).is_some_and(|min| {
                max.is_empty() || parse_bound(max).is_some_and(|max| min <= max)
            });
            if !is_valid {
                return Err(format!("the repetition {{{bounds}}} is invalid"));
            }
            self.write_syntax(&format!("{{{bounds}}}"));
            self.output
                .empty_loops
                .add_quantifier(min == "0", bounds.contains(','));
        } else {
            self.output
                .empty_loops
                .add_quantifier(first != '+', first != '?');
            self.write_syntax(&first.to_string());
        }
        self.scanner.skip_comments();
        if self.scanner.skip_prefix("?") {
            self.write_syntax("?");
        } else if self.scanner.skip_prefix("+") {
            self.write_backtracking_syntax("+");
        }
        Ok(())
    }

    fn open_group(&mut self) -> Parsed<()> {
        self.outer_flags.push(self.scanner.flags);
        let mut kinds = ["?=", "?!", "?<=", "?<!", "?>"].into_iter();
        if let Some(kind) = kinds.find(|kind| self.scanner.skip_prefix(kind)) {
            self.write_backtracking_syntax(&format!("({kind}"));
            self.output.empty_loops.open_group(kind != "?>", false);
        } else if self.scanner.skip_prefix("?<") {
            let name = self.scanner.read_until('>')?;
            self.open_capturing_group(Some(name.into()));
        } else if self.scanner.skip_prefix("?") {
            self.read_flags()?;
        } else {
            self.open_capturing_group(None);
        }
        Ok(())
    }

    fn open_capturing_group(&mut self, name: Option<String>) {
        self.write_syntax("(");
        self.output.group_names.push(name);
        self.output.empty_loops.open_group(false, true);
    }

    /// Reads the rest of `(?flags)` or `(?flags:`.
    fn read_flags(&mut self) -> Parsed<()> {
        let mut is_set = true;
        loop {
            let letter = self.scanner.read_character()?;
            let flags = &mut self.scanner.flags;
            match letter {
                '-' => is_set = false,
                'i' => flags.ignores_case = is_set,
                'm' => flags.is_multiline = is_set,
                's' => flags.dot_matches_all = is_set,
                'd' => flags.has_unix_lines = is_set,
                'x' => flags.has_comments = is_set,
                'u' => flags.has_unicode_case = is_set,
                'U' => (flags.has_unicode_classes, flags.has_unicode_case) = (is_set, is_set),
                ':' => {
                    self.write_syntax("(?:");
                    self.output.empty_loops.open_group(false, false);
                    return Ok(());
                }
                ')' => {
                    self.outer_flags.pop();
                    return Ok(());
                }
                _ => return Err(format!("the flag {letter} is not supported")),
            }
        }
    }

    fn translate_escape(&mut self) -> Parsed<()> {
        let letter = self.scanner.read_character()?;
        match letter {
            'A' | 'z' | 'b' | 'B' => self.write_syntax(&format!(r"\{letter}")),
            'Z' => self.write_end_anchor(),
            'R' => self.write_syntax(r"(?:\r\n|[\x0a-\x0d\x85\x{2028}\x{2029}])"),
            '1'..='9' => {
                let first_digit = usize::from(letter as u8 - b'0');
                let group_count = self.output.group_names.len();
                let group = self.scanner.read_group_number(first_digit, group_count);
                self.write_backreference(group);
            }
            'k' if self.scanner.skip_prefix("<") => {
                let name = self.scanner.read_until('>')?;
                self.write_backreference(find_group(&self.output.group_names, name)?);
            }
            _ => match translate_escape(&mut self.scanner, letter)? {
                Some(class) => self.write_syntax(&class),
                None => {
                    let character = self.scanner.read_escaped_character(letter)?;
                    self.write_character(character);
                }
            },
        }
        Ok(())
    }

    fn write_backreference(&mut self, group: usize) {
        let flags = if self.scanner.flags.ignores_case {
            "i"
        } else {
            ""
        };
        self.write_backtracking_syntax(&format!(r"(?{flags}:\{group})"));
    }
}

/// The number of the group called `name`.
pub fn find_group(group_names: &[Option<String>], name: &str) -> Parsed<usize> {
    let index = group_names
        .iter()
        .position(|other| other.as_deref() == Some(name));
    Ok(index.ok_or_else(|| format!("no group is named {name}"))? + 1)
}
