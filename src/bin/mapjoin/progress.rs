//! A terminal progress line for long-running statements.

use std::io::{IsTerminal, stderr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::common::Result;
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use indicatif::{HumanCount, ProgressBar};
use parking_lot::Mutex;

/// A statement that finishes within this delay shows no progress line.
const INITIAL_DELAY: Duration = Duration::from_millis(500);
const REDRAW_INTERVAL: Duration = Duration::from_millis(100);

/// Displays the metrics of the running plan.
///
/// It is registered as a no-op optimizer rule so that it also sees the plans that `INSERT` and
/// `CREATE TABLE .. AS` execute internally.
#[derive(Debug)]
pub struct Progress {
    enabled: bool,
    state: Mutex<ProgressState>,
}

#[derive(Debug, Default)]
struct ProgressState {
    plan: Option<Arc<dyn ExecutionPlan>>,
    spinner: Option<ProgressBar>,
    /// Whether the statement has started printing or has ended.
    is_finished: bool,
}

impl Progress {
    pub fn new(quiet: bool) -> Self {
        Self {
            enabled: !quiet && stderr().is_terminal(),
            state: Mutex::default(),
        }
    }

    pub fn begin_statement(&self) {
        *self.state.lock() = ProgressState::default();
    }

    /// Redraws the line until the future is dropped.
    pub async fn run_redraw_loop(&self) -> ! {
        if !self.enabled {
            std::future::pending::<()>().await;
        }
        let start = Instant::now();
        tokio::time::sleep(INITIAL_DELAY).await;
        loop {
            self.redraw(start.elapsed());
            tokio::time::sleep(REDRAW_INTERVAL).await;
        }
    }

    fn redraw(&self, elapsed: Duration) {
        let mut state = self.state.lock();
        if state.is_finished {
            return;
        }
        let mut counts = ProgressCounts::default();
        state
            .plan
            .iter()
            .for_each(|plan| counts.add_plan_metrics(plan.as_ref()));
        let spinner = state.spinner.get_or_insert_with(ProgressBar::new_spinner);
        spinner.set_message(format!(
            "{:.1}s{}",
            elapsed.as_secs_f64(),
            counts.format_counts()
        ));
        spinner.tick();
    }

    /// Clears the line for the rest of the statement, and drops the plan to release its memory.
    pub fn finish_statement(&self) {
        let finished_state = ProgressState {
            is_finished: true,
            ..ProgressState::default()
        };
        let mut state = self.state.lock();
        if let Some(spinner) = std::mem::replace(&mut *state, finished_state).spinner {
            spinner.finish_and_clear();
        }
    }

    /// Hides the progress line while `print` runs.
    pub fn suspend(&self, print: impl FnOnce()) {
        let spinner = self.state.lock().spinner.clone();
        match spinner {
            Some(spinner) => spinner.suspend(print),
            None => print(),
        }
    }
}

impl PhysicalOptimizerRule for Progress {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut state = self.state.lock();
        if self.enabled && !state.is_finished {
            state.plan = Some(Arc::clone(&plan));
        }
        Ok(plan)
    }

    fn name(&self) -> &str {
        "progress"
    }

    fn schema_check(&self) -> bool {
        false
    }
}

#[derive(Default)]
struct ProgressCounts {
    rows_read: usize,
    buckets_joined: usize,
    rows_written: usize,
    buckets_written: usize,
}

impl ProgressCounts {
    fn add_plan_metrics(&mut self, plan: &dyn ExecutionPlan) {
        let children = plan.children();
        if let Some(metrics) = plan.metrics() {
            let sum = |name| metrics.sum_by_name(name).map_or(0, |sum| sum.as_usize());
            if children.is_empty() {
                self.rows_read += metrics.output_rows().unwrap_or(0);
            }
            self.buckets_joined += sum("buckets_joined");
            self.rows_written += sum("rows_written");
            self.buckets_written += sum("buckets_written");
        }
        children
            .into_iter()
            .for_each(|child| self.add_plan_metrics(child.as_ref()));
    }

    fn format_counts(&self) -> String {
        let counts = [
            (self.rows_read, "rows read"),
            (self.buckets_joined, "buckets joined"),
            (self.rows_written, "rows written"),
            (self.buckets_written, "buckets written"),
        ];
        let nonzero = counts.into_iter().filter(|(count, _)| *count > 0);
        nonzero
            .map(|(count, label)| format!(" | {} {label}", HumanCount(count as u64)))
            .collect()
    }
}
