//! Compiled Java patterns, which find matches in the order that Java's `Matcher` does.

use std::ops::Range;

use datafusion::common::{Result, exec_datafusion_err, exec_err};
use hashbrown::HashMap;
use memchr::memmem::Finder;

use super::scanner::Parsed;
use super::translation::{LINE_TERMINATORS, Translation, translate_pattern};
use crate::dialect::functions::scalar::Call;

/// The most patterns that one batch keeps, if they come from a column.
const MAX_BATCH_PATTERNS: usize = 1024;
const BACKTRACK_LIMIT: usize = 100_000_000;

#[derive(Clone)]
enum Engine {
    Byte(u8),
    Literal(Box<Finder<'static>>),
    Automaton(regex::Regex, regex::CaptureLocations),
    Backtracking(Box<fancy_regex::Regex>),
}

impl Engine {
    fn new(translation: &Translation) -> Parsed<Self> {
        Ok(match translation.literal.as_deref().map(str::as_bytes) {
            Some(&[byte]) => Self::Byte(byte),
            Some(literal) => Self::Literal(Box::new(Finder::new(literal).into_owned())),
            None if translation.needs_backtracking => {
                let mut builder = fancy_regex::RegexBuilder::new(&translation.pattern);
                let regex = builder.backtrack_limit(BACKTRACK_LIMIT).build();
                Self::Backtracking(Box::new(regex.map_err(summarize_error)?))
            }
            None => {
                let regex = regex::Regex::new(&translation.pattern).map_err(summarize_error)?;
                let locations = regex.capture_locations();
                Self::Automaton(regex, locations)
            }
        })
    }
}

/// The last line of `error`. The lines before it quote the translated pattern.
fn summarize_error(error: impl ToString) -> String {
    let message = error.to_string();
    let line = message.lines().last().unwrap_or_default();
    line.trim_start_matches("error: ").into()
}

/// A clone shares the compiled program but has its own scratch space, so threads do not contend.
#[derive(Clone)]
pub struct Pattern {
    engine: Engine,
    /// The engine for inputs that end with a line terminator, if they need another.
    terminated_engine: Option<Engine>,
    pub group_names: Vec<Option<String>>,
    /// The range of each group in the last match that captured groups, from group 1.
    groups: Vec<Range<usize>>,
    has_empty_loop: bool,
}

impl Pattern {
    fn compile(pattern: &str) -> Parsed<Self> {
        let translation = translate_pattern(pattern, true)?;
        let terminated_engine = (translation.has_simplified_end)
            .then(|| Engine::new(&translate_pattern(pattern, false)?));
        Ok(Self {
            engine: Engine::new(&translation)?,
            terminated_engine: terminated_engine.transpose()?,
            groups: vec![0..0; translation.group_names.len()],
            has_empty_loop: translation.empty_loops.is_found,
            group_names: translation.group_names,
        })
    }

    #[inline]
    fn select_engine<'a>(
        engine: &'a mut Engine,
        terminated_engine: &'a mut Option<Engine>,
        text: &str,
    ) -> &'a mut Engine {
        match terminated_engine {
            Some(engine) if text.ends_with(LINE_TERMINATORS) => engine,
            _ => engine,
        }
    }

    pub fn is_match(&mut self, text: &str) -> Result<bool> {
        match Self::select_engine(&mut self.engine, &mut self.terminated_engine, text) {
            Engine::Automaton(regex, _) => Ok(regex.is_match(text)),
            _ => Ok(self.find_next(text, &mut 0, false)?.is_some()),
        }
    }

    /// Finds the first match at or after the byte offset `start`, and advances `start` past it.
    /// With `captures_groups`, it also sets the results of [`Self::get_group`].
    #[inline]
    pub fn find_next(
        &mut self,
        text: &str,
        start: &mut usize,
        captures_groups: bool,
    ) -> Result<Option<Range<usize>>> {
        if captures_groups && self.has_empty_loop {
            return exec_err!(
                "cannot capture a group in a loop that can match the empty string, as in (a*)*"
            );
        }
        let offset = *start;
        let Some(rest) = text.as_bytes().get(offset..) else {
            return Ok(None);
        };
        let to_range = |index: usize, length: usize| offset + index..offset + index + length;
        let found = match Self::select_engine(&mut self.engine, &mut self.terminated_engine, text) {
            Engine::Byte(byte) => memchr::memchr(*byte, rest).map(|index| to_range(index, 1)),
            Engine::Literal(finder) => finder
                .find(rest)
                .map(|index| to_range(index, finder.needle().len())),
            Engine::Automaton(regex, locations) if captures_groups => {
                let found = regex.captures_read_at(locations, text, offset);
                for (range, group) in self.groups.iter_mut().zip(1..) {
                    *range = locations.get(group).map_or(0..0, |(start, end)| start..end);
                }
                found.map(|found| found.range())
            }
            Engine::Automaton(regex, _) => regex.find_at(text, offset).map(|found| found.range()),
            Engine::Backtracking(regex) => {
                find_by_backtracking(regex, text, offset, &mut self.groups)?
            }
        };
        if let Some(range) = &found {
            *start = range.end;
            if range.is_empty() {
                *start += text[range.end..].chars().next().map_or(1, char::len_utf8);
            }
        }
        Ok(found)
    }

    /// The text of `group` in the match `found`. It is empty if the group did not participate.
    #[inline]
    pub fn get_group<'a>(&self, text: &'a str, found: &Range<usize>, group: usize) -> &'a str {
        &text[group
            .checked_sub(1)
            .map_or(found, |index| &self.groups[index])
            .clone()]
    }

    /// Splits `text` into at most `max_count` parts, as Java's `String.split` does.
    #[inline]
    pub fn split<'a>(
        &mut self,
        text: &'a str,
        max_count: usize,
        mut emit: impl FnMut(&'a str),
    ) -> Result<()> {
        let (mut search_start, mut part_start, mut count) = (0, 0, 1);
        while count < max_count
            && let Some(found) = self.find_next(text, &mut search_start, false)?
        {
            if found.end > 0 {
                emit(&text[part_start..found.start]);
                (part_start, count) = (found.end, count + 1);
            }
        }
        emit(&text[part_start..]);
        Ok(())
    }
}

fn find_by_backtracking(
    regex: &fancy_regex::Regex,
    text: &str,
    start: usize,
    groups: &mut [Range<usize>],
) -> Result<Option<Range<usize>>> {
    let describe = |error| exec_datafusion_err!("a regular expression failed: {error}");
    if groups.is_empty() {
        return Ok(regex
            .find_from_pos(text, start)
            .map_err(describe)?
            .map(|found| found.range()));
    }
    let Some(captures) = regex.captures_from_pos(text, start).map_err(describe)? else {
        return Ok(None);
    };
    for (range, group) in groups.iter_mut().zip(1..) {
        *range = captures.get(group).map_or(0..0, |found| found.range());
    }
    Ok(captures.get(0).map(|found| found.range()))
}

/// The patterns of one batch. Looking up the same pattern as for the previous row is a comparison.
pub struct Patterns<'a> {
    call: &'a Call<'a>,
    compiled: Vec<(String, Pattern)>,
    indices: HashMap<String, usize>,
    last_index: usize,
}

impl<'a> Patterns<'a> {
    pub fn new(call: &'a Call<'a>) -> Self {
        Self {
            call,
            compiled: Vec::new(),
            indices: HashMap::new(),
            last_index: 0,
        }
    }

    #[inline]
    pub fn get(&mut self, pattern: &str) -> Result<&mut Pattern> {
        if self
            .compiled
            .get(self.last_index)
            .is_none_or(|(last, _)| last != pattern)
        {
            self.last_index = self.find_or_compile(pattern)?;
        }
        Ok(&mut self.compiled[self.last_index].1)
    }

    fn find_or_compile(&mut self, pattern: &str) -> Result<usize> {
        if let Some(&index) = self.indices.get(pattern) {
            return Ok(index);
        }
        if self.compiled.len() == MAX_BATCH_PATTERNS {
            *self = Self::new(self.call);
        }
        let name = self.call.name;
        let compiled = self.call.get_compiled(pattern, |pattern| {
            Pattern::compile(pattern).map_err(|reason| {
                exec_datafusion_err!("{name}: cannot use the pattern '{pattern}': {reason}")
            })
        })?;
        self.indices.insert(pattern.into(), self.compiled.len());
        self.compiled.push((pattern.into(), compiled));
        Ok(self.compiled.len() - 1)
    }
}
