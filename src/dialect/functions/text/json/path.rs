//! The paths of `get_json_object`, with Spark's rules for the shape of a result.

use jiter::{Jiter, JiterResult, Peek};

use super::writer::{copy_text, copy_value, write_separator};

/// Longer paths could exhaust the stack, and select nothing in a value that jiter can parse.
const MAX_STEP_COUNT: usize = 200;

#[derive(Clone, Copy)]
pub enum Step<'a> {
    Field(&'a str),
    Index(usize),
    /// `[*]`
    Elements,
}

/// Returns `None` if `path` is invalid or can match nothing, as `.*` cannot in Spark.
pub fn parse_path(path: &str) -> Option<Vec<Step<'_>>> {
    let (mut rest, mut steps) = (path.strip_prefix('$')?, Vec::new());
    while !rest.is_empty() {
        let name;
        if let Some(field) = rest.strip_prefix('.') {
            (name, rest) = field.split_at(field.find(['.', '[']).unwrap_or(field.len()));
        } else if let Some(quoted) = rest.trim_start().strip_prefix("['") {
            (name, rest) = quoted
                .split_once("']")
                .filter(|(name, _)| !name.contains('\''))?;
        } else {
            let subscript;
            (subscript, rest) = rest.strip_prefix('[')?.split_once(']')?;
            steps.push(match subscript {
                "*" => Step::Elements,
                _ if subscript.contains('+') => return None,
                _ => Step::Index(subscript.trim_start().parse().ok()?),
            });
            continue;
        }
        steps.push(Step::Field(
            Some(name.trim_start()).filter(|name| !matches!(*name, "" | "*"))?,
        ));
    }
    (steps.len() <= MAX_STEP_COUNT).then_some(steps)
}

/// How selected values are written.
#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// The whole result, in which a string has no quotes.
    Text,
    Json,
    /// The elements of nested arrays are written in place of the arrays.
    Flattened,
}

/// Appends what `steps` select in the next value of `parser`. Returns whether anything matched.
pub fn select_values(parser: &mut Jiter, steps: &[Step], output: &mut String) -> JiterResult<bool> {
    Selector {
        parser,
        output,
        escapes_supplementary: true,
    }
    .select(steps, Style::Text)
}

struct Selector<'a, 'j> {
    parser: &'a mut Jiter<'j>,
    output: &'a mut String,
    escapes_supplementary: bool,
}

impl Selector<'_, '_> {
    fn select(&mut self, steps: &[Step], style: Style) -> JiterResult<bool> {
        let match_count = match (self.parser.peek()?, steps) {
            (_, []) if style == Style::Text => copy_text(self.parser, self.output).map(|()| 1)?,
            (Peek::Array, []) if style == Style::Flattened => {
                // Skipping the value checks its depth, which bounds the recursion.
                self.parser.clone().next_skip()?;
                self.select_elements(steps, style)?
            }
            (_, []) => {
                write_separator(self.output);
                copy_value(self.parser, self.escapes_supplementary, self.output).map(|()| 1)?
            }
            (Peek::Object, [Step::Field(name), rest @ ..]) => {
                return self.select_field(name, rest, style);
            }
            (Peek::Array, [Step::Index(index), rest @ ..]) => {
                let style = if let [Step::Elements, ..] = rest {
                    Style::Json
                } else {
                    style
                };
                return self.select_index(*index, rest, style);
            }
            (Peek::Array, [Step::Elements, Step::Elements, rest @ ..]) => {
                self.write_array(rest, Style::Flattened)?
            }
            (Peek::Array, [Step::Elements, rest @ ..]) if style == Style::Json => {
                self.write_array(rest, style)?
            }
            (Peek::Array, [Step::Elements, rest @ ..]) => {
                self.write_array_or_element(rest, style)?
            }
            (peek, _) => self.parser.known_skip(peek).map(|()| 0)?,
        };
        Ok(match_count > 0)
    }

    /// The first field called `name` that is not null and has a match.
    fn select_field(&mut self, name: &str, rest: &[Step], style: Style) -> JiterResult<bool> {
        let mut is_found = false;
        let mut key = self.parser.known_object()?;
        while let Some(other) = key {
            if !is_found && other == name && self.parser.peek()? != Peek::Null {
                is_found = self.select(rest, style)?;
            } else {
                self.parser.next_skip()?;
            }
            key = self.parser.next_key()?;
        }
        Ok(is_found)
    }

    fn select_index(&mut self, index: usize, rest: &[Step], style: Style) -> JiterResult<bool> {
        let (mut element, mut position, mut is_found) = (self.parser.known_array()?, 0, false);
        while let Some(peek) = element {
            if position == index {
                is_found = self.select(rest, style)?;
            } else {
                self.parser.known_skip(peek)?;
            }
            (element, position) = (self.parser.array_step()?, position + 1);
        }
        Ok(is_found)
    }

    /// Returns the number of elements that have a match.
    fn select_elements(&mut self, steps: &[Step], style: Style) -> JiterResult<usize> {
        let (mut element, mut match_count) = (self.parser.known_array()?, 0);
        while element.is_some() {
            match_count += usize::from(self.select(steps, style)?);
            element = self.parser.array_step()?;
        }
        Ok(match_count)
    }

    fn write_array(&mut self, steps: &[Step], style: Style) -> JiterResult<usize> {
        write_separator(self.output);
        self.output.push('[');
        let match_count = self.select_elements(steps, style)?;
        self.output.push(']');
        Ok(match_count)
    }

    /// Omits the brackets around a single match.
    fn write_array_or_element(&mut self, steps: &[Step], style: Style) -> JiterResult<usize> {
        let mut array = String::new();
        let mut selector = Selector {
            parser: self.parser,
            output: &mut array,
            escapes_supplementary: false,
        };
        let match_count = selector.write_array(
            steps,
            if style == Style::Text {
                Style::Json
            } else {
                style
            },
        )?;
        if match_count > 0 {
            write_separator(self.output);
            self.output.push_str(if match_count == 1 {
                &array[1..array.len() - 1]
            } else {
                &array
            });
        }
        Ok(match_count)
    }
}
