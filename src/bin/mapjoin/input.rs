//! Parses prompt input into SQL statements and backslash commands, each command on its own line.

use std::io::{self, stdin};

use datafusion_mapjoin::Script;

pub enum InputSegment<'a> {
    Statements(&'a str),
    /// The command text, without the backslash.
    Command(&'a str),
}

/// Splits `input` at its commands; pasted text can contain several. The last segment is always
/// `Statements`.
pub fn split_segments(input: &str) -> Vec<InputSegment<'_>> {
    let (mut segments, mut start, mut offset) = (Vec::new(), 0, 0);
    for line in input.split_inclusive('\n') {
        let preceding_text = &input[start..offset];
        offset += line.len();
        if let Some(command) = parse_command(line)
            && Script::is_complete(preceding_text)
        {
            segments.extend([
                InputSegment::Statements(preceding_text),
                InputSegment::Command(command),
            ]);
            start = offset;
        }
    }
    segments.push(InputSegment::Statements(&input[start..]));
    segments
}

fn parse_command(line: &str) -> Option<&str> {
    let line = line.trim().trim_end_matches(';');
    if line.eq_ignore_ascii_case("quit") || line.eq_ignore_ascii_case("exit") {
        return Some("q");
    }
    line.strip_prefix('\\')
}

/// Whether every statement in `input` is terminated by a semicolon.
pub fn is_complete(input: &str) -> bool {
    matches!(split_segments(input).pop(), Some(InputSegment::Statements(last)) if Script::is_complete(last))
}

/// Reads lines from standard input until the input is complete. Returns an empty string at EOF.
pub fn read_input() -> io::Result<String> {
    let mut input = String::new();
    loop {
        let previous_len = input.len();
        let is_eof = stdin().read_line(&mut input)? == 0;
        let line = &input[previous_len..];
        // `is_complete` rescans the whole input, so call it only after a line that can complete it.
        let may_be_complete = previous_len == 0 || line.contains(';') || line.contains("*/");
        if is_eof || (may_be_complete && is_complete(&input)) {
            return Ok(input.replace("\r\n", "\n"));
        }
    }
}
