//! Translates the spellings of Hive's flags that clap cannot declare.

use std::ffi::OsString;

/// The long flags that Hive also accepts with one dash.
const LONG_FLAGS: [&str; 6] = [
    "database", "define", "hiveconf", "hivevar", "silent", "verbose",
];

pub fn translate_hive_flags(arguments: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let (mut output, mut arguments) = (Vec::new(), arguments.peekable());
    while let Some(argument) = arguments.next() {
        let text = argument.to_str().unwrap_or_default();
        let value = arguments
            .peek()
            .and_then(|value| value.to_str())
            .unwrap_or_default();
        let name = text
            .strip_prefix('-')
            .and_then(|flag| flag.split('=').next());
        output.push(match text {
            _ if name.is_some_and(|name| LONG_FLAGS.contains(&name)) => format!("-{text}").into(),
            // With a size, `-d` is datafusion-cli's `--disk-limit`.
            "-d" if value.contains('=') => "--define".into(),
            // A script that starts with a comment looks like a flag.
            "-e" | "-c" | "--command" if value.starts_with("--") && value.contains('\n') => {
                let command = format!("--command={value}");
                arguments.next();
                command.into()
            }
            _ => argument,
        });
    }
    output
}
