//! Logs the library's info and warning messages to standard error. `RUST_LOG` enables DataFusion's.

use std::io::{Write, stderr};
use std::sync::Arc;

use log::{Level, LevelFilter};

use crate::progress::Progress;

const LIBRARY_LOG_TARGET: &str = "datafusion_mapjoin";

pub fn init_logger(quiet: bool, progress: Arc<Progress>) {
    let level = if quiet { Level::Warn } else { Level::Info };
    env_logger::Builder::new()
        .filter_level(LevelFilter::Error)
        .filter_module(LIBRARY_LOG_TARGET, level.to_level_filter())
        .parse_default_env()
        .format(move |_, record| {
            let label = match record.level() {
                Level::Warn if record.target().starts_with(LIBRARY_LOG_TARGET) => {
                    "Warning".to_owned()
                }
                Level::Info if record.target().starts_with(LIBRARY_LOG_TARGET) => "Note".to_owned(),
                level => format!("{level} {}", record.target()),
            };
            progress.suspend(|| _ = writeln!(stderr(), "{label}: {}", record.args()));
            Ok(())
        })
        .init();
}
