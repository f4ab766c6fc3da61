//! Runs a query and prints its rows as datafusion-cli does.

use std::io::{self, ErrorKind, StdoutLock, Write, stdout};
use std::sync::Arc;
use std::time::Instant;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use datafusion::common::{Result, plan_datafusion_err};
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use datafusion::physical_plan::{ExecutionPlanProperties, execute_stream};
use datafusion::prelude::{DataFrame, SessionConfig};
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::{MaxRows, PrintOptions};
use futures::TryStreamExt;

use crate::exit::ExitReason;
use crate::hive_output::print_hive_rows;
use crate::progress::Progress;

/// A result is buffered until its query succeeds. Above this size, line-oriented formats stream
/// their rows instead, so that memory use is bounded.
const MAX_BUFFERED_BYTES: usize = 16 << 20;

pub async fn print_result(
    result: DataFrame,
    mut options: PrintOptions,
    is_hive_format: bool,
    start: Instant,
    progress: &Progress,
) -> Result<(), ExitReason> {
    let task_ctx = Arc::new(result.task_ctx());
    let plan = result.create_physical_plan().await?;
    drop(result);
    let is_unbounded = plan.boundedness().is_unbounded();
    if options.format == PrintFormat::Automatic {
        options.format = if is_unbounded || is_hive_format {
            PrintFormat::Csv
        } else {
            PrintFormat::Table
        };
    }
    let is_line_format = !matches!(options.format, PrintFormat::Table | PrintFormat::Json);
    if is_unbounded && plan.pipeline_behavior() == EmissionType::Final {
        return Err(plan_datafusion_err!(
            "the query cannot emit rows: it must read an unbounded source to its end"
        )
        .into());
    }
    if is_unbounded && !is_line_format {
        let error =
            plan_datafusion_err!("an unbounded source requires --format csv, tsv or nd-json");
        return Err(error.into());
    }
    let max_row_count = match (options.format, options.maxrows) {
        (PrintFormat::Table, MaxRows::Limited(row_count)) => row_count,
        _ => usize::MAX,
    };

    let (schema, format_options) = (plan.schema(), &task_ctx.session_config().options().format);
    let reservation = MemoryConsumer::new("result").register(task_ctx.memory_pool());
    let print_rows = |batches: &[RecordBatch], with_header| {
        progress.finish_statement();
        let mut writer = StdoutWriter {
            stdout: stdout().lock(),
            is_pipe_broken: false,
        };
        let (format, max_rows) = (options.format, options.maxrows);
        let printed = if is_hive_format {
            let header =
                (with_header && prints_hive_header(task_ctx.session_config())).then_some(&*schema);
            print_hive_rows(&mut writer, header, batches)
        } else {
            format.print_batches(
                &mut writer,
                schema.clone(),
                batches,
                max_rows,
                with_header,
                format_options,
            )
        };
        printed.map_err(|error| match writer.is_pipe_broken {
            true => ExitReason::BrokenPipe,
            false => ExitReason::Failed(error),
        })
    };
    let mut stream = execute_stream(plan, task_ctx.clone())?;
    let (mut buffered, mut buffered_bytes) = (Vec::new(), 0);
    let (mut row_count, mut is_streaming) = (0, false);
    while let Some(batch) = stream.try_next().await? {
        let (previous_row_count, bytes) = (row_count, get_record_batch_memory_size(&batch));
        row_count += batch.num_rows();
        // The table format shows its truncation marker only if it receives a row beyond `maxrows`.
        if previous_row_count > max_row_count || row_count == previous_row_count {
            continue;
        }
        buffered.push(batch);
        buffered_bytes += bytes;
        if !is_line_format {
            reservation.try_grow(bytes)?;
        } else if is_streaming || is_unbounded || buffered_bytes > MAX_BUFFERED_BYTES {
            print_rows(&std::mem::take(&mut buffered), !is_streaming)?;
            is_streaming = true;
        }
    }
    print_rows(&buffered, !is_streaming)?;
    // With no columns and no batches, this prints only the row count, the time and the profile.
    options
        .print_batches(
            Schema::empty().into(),
            &[],
            start,
            row_count,
            format_options,
        )
        .map_err(ExitReason::from_print_error)
}

fn prints_hive_header(config: &SessionConfig) -> bool {
    config.options().entries().into_iter().any(|entry| {
        entry.key == "hive.cli.print.header"
            && entry
                .value
                .is_some_and(|value| value.eq_ignore_ascii_case("true"))
    })
}

/// Standard output that records a broken pipe, because Arrow's CSV writer converts an I/O error to
/// a string.
struct StdoutWriter {
    stdout: StdoutLock<'static>,
    is_pipe_broken: bool,
}

impl StdoutWriter {
    fn record_broken_pipe<T>(&mut self, result: io::Result<T>) -> io::Result<T> {
        result.inspect_err(|error| self.is_pipe_broken |= error.kind() == ErrorKind::BrokenPipe)
    }
}

impl Write for StdoutWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let result = self.stdout.write(bytes);
        self.record_broken_pipe(result)
    }

    fn flush(&mut self) -> io::Result<()> {
        let result = self.stdout.flush();
        self.record_broken_pipe(result)
    }
}
