//! The REPL: input from a terminal or a pipe, history and backslash commands.

use std::io::{IsTerminal, Write, stdin, stdout};

use datafusion::common::{DataFusionError, exec_datafusion_err};
use datafusion_cli::command::{Command, OutputFormat};
use datafusion_cli::helper::CliHelper;
use datafusion_cli::print_format::PrintFormat;
use datafusion_mapjoin::Script;
use rustyline::config::Configurer;
use rustyline::error::ReadlineError;
use rustyline::history::{FileHistory, History};
use rustyline::{CompletionType, Config, Editor};

use crate::editor::EditorHelper;
use crate::exit::ExitReason;
use crate::input;
use crate::input::InputSegment;
use crate::shell::Shell;

const HISTORY_FILE_NAME: &str = ".mapjoin_history";

/// Reads and runs statements until `\q` or EOF. A failed statement does not end the loop.
pub async fn run_repl(shell: &mut Shell) -> Result<(), ExitReason> {
    if stdin().is_terminal() {
        run_terminal_repl(shell).await
    } else {
        run_pipe_repl(shell).await
    }
}

async fn run_terminal_repl(shell: &mut Shell) -> Result<(), ExitReason> {
    let to_external_error = |error| DataFusionError::External(Box::new(error));
    let config = Config::builder().completion_type(CompletionType::List);
    let config = config.max_history_size(1000).map_err(to_external_error)?;
    let mut editor = Editor::<EditorHelper, FileHistory>::with_config(config.build())
        .map_err(to_external_error)?;
    let dialect = shell.ctx.copied_config().options().sql_parser.dialect;
    editor.set_helper(Some(EditorHelper(CliHelper::new(
        &dialect,
        shell.print_options.color,
    ))));
    // History is optional, so I/O errors, such as from a read-only home directory, are ignored.
    let history_path = std::env::home_dir().map(|home| home.join(HISTORY_FILE_NAME));
    let _ = history_path.as_ref().map(|path| editor.load_history(path));
    // A separate history is saved, because the editor's also holds entries with credentials.
    let mut persisted_history = FileHistory::with_config(editor.config_mut());
    loop {
        editor.helper().inspect(|helper| helper.0.reset_hint());
        let input_text = match editor.readline("> ") {
            Ok(input_text) => input_text,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(to_external_error(error).into()),
        };
        let _ = editor.add_history_entry(input_text.trim_end());
        if let Some(path) = history_path
            .as_ref()
            .filter(|_| !Script::holds_secret(&input_text))
        {
            let _ = persisted_history
                .add(input_text.trim_end())
                .and_then(|_| persisted_history.append(path));
        }
        match execute_input(shell, &input_text).await {
            Ok(NextAction::Quit) => return Ok(()),
            Ok(NextAction::Prompt) => {}
            Err(reason) => reason.print_message(),
        }
    }
}

async fn run_pipe_repl(shell: &mut Shell) -> Result<(), ExitReason> {
    loop {
        // Read on a blocking thread, so that Ctrl-C is handled while the pipe has no data.
        let read_task = shell.query_runtime.spawn_blocking(input::read_input);
        let input_text = tokio::select! {
            read_result = read_task => read_result.map_err(std::io::Error::from)??,
            Ok(()) = tokio::signal::ctrl_c() => return Err(ExitReason::Interrupted),
        };
        if input_text.is_empty() {
            return Ok(());
        }
        match execute_input(shell, &input_text).await {
            Ok(NextAction::Quit) => return Ok(()),
            Ok(NextAction::Prompt) => {}
            Err(reason @ ExitReason::Failed(_)) => reason.print_message(),
            Err(reason) => return Err(reason),
        }
    }
}

enum NextAction {
    Prompt,
    Quit,
}

async fn execute_input(shell: &mut Shell, input_text: &str) -> Result<NextAction, ExitReason> {
    for segment in input::split_segments(input_text) {
        match segment {
            InputSegment::Statements(text) => shell.run_script(Script::new(text)).await?,
            InputSegment::Command(command) => {
                if let NextAction::Quit = execute_command(shell, command).await? {
                    return Ok(NextAction::Quit);
                }
            }
        }
    }
    Ok(NextAction::Prompt)
}

async fn execute_command(shell: &mut Shell, command: &str) -> Result<NextAction, ExitReason> {
    let unknown_command_error =
        |()| exec_datafusion_err!("'\\{command}' is not a command; \\? lists them");
    let words: Vec<_> = command.split_whitespace().collect();
    match words.join(" ").parse().map_err(unknown_command_error)? {
        Command::Quit => return Ok(NextAction::Quit),
        Command::Include(Some(file)) => shell.run_script(Script::read(file)?).await?,
        Command::ListTables => shell.run_script(Script::new("SHOW TABLES")).await?,
        Command::DescribeTableStmt(name) => {
            shell
                .run_script(Script::new(format!("DESCRIBE {name}")))
                .await?
        }
        Command::OutputFormat(Some(option)) => {
            option
                .parse::<OutputFormat>()
                .map_err(unknown_command_error)?
                .execute(&mut shell.print_options)?;
        }
        Command::OutputFormat(None) => writeln!(
            stdout(),
            "Output format is {:?}.",
            shell.print_options.format
        )?,
        // datafusion-cli would print it as CSV.
        Command::Help if shell.print_options.format == PrintFormat::Automatic => {
            let mut print_options = shell.print_options.clone();
            print_options.format = PrintFormat::Table;
            Command::Help
                .execute(&shell.ctx, &mut print_options)
                .await?
        }
        other => other.execute(&shell.ctx, &mut shell.print_options).await?,
    }
    Ok(NextAction::Prompt)
}
