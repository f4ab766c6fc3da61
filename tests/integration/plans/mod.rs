//! Snapshots of physical plans, in `tests/plans`. `INSTA_UPDATE=always cargo test plans::`
//! rewrites them.

mod strategies;
mod tpch;

use std::path::Path;

/// Compares `text` with the snapshot `name`. `directory` is the temporary directory of the tables.
fn assert_snapshot(name: &str, text: &str, directory: &Path) {
    let directory = directory.to_str().unwrap().trim_start_matches('/');
    let text = text.replace(directory, "DIRECTORY");
    insta::with_settings!(
        { snapshot_path => "../../plans", prepend_module_to_snapshot => false, omit_expression => true },
        { insta::assert_snapshot!(name, text) }
    );
}
