//! I/O that must precede physical optimization, whose rules are synchronous: loading statistics,
//! sampling files, and the validation that bucket pruning requires.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::utils::{Guarantee, LiteralGuarantee, conjunction};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::config::ScanConfig;
use super::exec::TableScanExec;
use super::file::{add_path_context, format_file_path};
use super::statistics::TableStatistics;
use super::table::{Layout, TableFiles};
use super::validation::cache::ValidationStatus;
use super::validation::files::{ValidationMode, validate_files};
use super::validation::fingerprint::LayoutFingerprint;

/// The maximum number of key combinations for bucket pruning. More would select every bucket
/// anyway.
const MAX_LOOKUP_KEYS: usize = 1 << 16;

impl TableScanExec {
    /// Plans a scan for [`TableProvider::scan`](datafusion::catalog::TableProvider::scan).
    ///
    /// `filters` are used only to prune buckets; the caller must still apply them to the rows.
    pub(crate) async fn plan_scan(
        table: TableFiles,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Self> {
        let buckets = (table.layout.as_ref().ok())
            .and_then(|layout| find_lookup_buckets(&table, layout, session, filters));
        let is_bucket_selected = |bucket| buckets.as_ref().is_none_or(|b| b.contains(&bucket));
        let scan = Self::plan_bucket_scan(table, session, projection, &is_bucket_selected).await?;
        Ok(scan.with_config(|scan| scan.fetch = limit.filter(|_| filters.is_empty())))
    }

    /// Plans a scan that may omit the buckets for which `is_bucket_selected` is false. A file is
    /// omitted only if its bucketing is valid or trusted, so unvalidated files are validated first.
    pub(crate) async fn plan_bucket_scan(
        mut table: TableFiles,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        is_bucket_selected: &(dyn Fn(u32) -> bool + Sync),
    ) -> Result<Self> {
        let context = session.task_ctx();
        let all_columns = || Vec::from_iter(0..table.schema.fields().len());
        let projection = projection.cloned().unwrap_or_else(all_columns);
        table.files.retain(|file| file.meta.size > 0);
        let skipped_bucket_count = prune_buckets(&mut table, is_bucket_selected, &context).await?;

        // A plan can use the bucketing only if all bucket columns are projected.
        let is_projected = |layout: &Layout| layout.columns.iter().all(|c| projection.contains(c));
        if table.layout.as_ref().is_ok_and(is_projected) {
            let reports =
                validate_files(&table, Arc::clone(&context), ValidationMode::Sample).await;
            reports
                .into_iter()
                .try_for_each(|report| report.map(drop))?;
        }
        let is_sorted = drop_invalid_layout(&mut table);

        let table_statistics = collect_statistics(&table, &projection, &context).await?;
        let mut scan = ScanConfig::new(
            table,
            table_statistics,
            projection,
            session.config().target_partitions(),
        )?;
        scan.skipped_bucket_count = skipped_bucket_count;
        if !is_sorted {
            scan.trusted_sort_column_count = 0;
        }
        Ok(scan.into())
    }
}

/// Returns the buckets that can contain rows matching `filters`, or `None` unless `filters`
/// restrict every bucket column to a list of literals.
fn find_lookup_buckets(
    table: &TableFiles,
    layout: &Layout,
    session: &dyn Session,
    filters: &[Expr],
) -> Option<HashSet<u32>> {
    if filters.is_empty() || !layout.bucketing.colocates_equal_keys() {
        return None;
    }
    let schema = DFSchema::try_from(Arc::clone(&table.schema)).ok()?;
    let to_physical = |filter: &Expr| {
        let filter = datafusion::logical_expr::expr_rewriter::unnormalize_col(filter.clone());
        session.create_physical_expr(filter, &schema).ok()
    };
    let guarantees =
        LiteralGuarantee::analyze(&conjunction(filters.iter().filter_map(to_physical)));
    let column_literals = layout.columns.iter().map(|&key_column| {
        let field = table.schema.field(key_column);
        let constrains_column = |g: &&LiteralGuarantee| {
            g.guarantee == Guarantee::In
                && g.column.name() == field.name()
                && (g.literals.iter()).all(|value| value.data_type() == *field.data_type())
        };
        Some(
            guarantees
                .iter()
                .find(constrains_column)?
                .literals
                .iter()
                .collect_vec(),
        )
    });
    let column_literals: Vec<_> = column_literals.collect::<Option<_>>()?;
    let combinations = column_literals.into_iter().multi_cartesian_product();
    let keys = combinations.take(MAX_LOOKUP_KEYS + 1).collect_vec();
    if keys.len() > MAX_LOOKUP_KEYS {
        return None;
    }
    let key_column =
        |i: usize| ScalarValue::iter_to_array(keys.iter().map(|key| key[i].clone())).ok();
    let columns: Vec<_> = (0..layout.columns.len())
        .map(key_column)
        .collect::<Option<_>>()?;
    Some(
        layout
            .bucketing
            .assign_buckets(&columns)
            .ok()?
            .into_iter()
            .collect(),
    )
}

/// Removes the files known to contain only unselected buckets, and returns the number of pruned
/// buckets.
async fn prune_buckets(
    table: &mut TableFiles,
    is_bucket_selected: &(dyn Fn(u32) -> bool + Sync),
    context: &Arc<TaskContext>,
) -> Result<usize> {
    let Ok(&Layout { trusted, .. }) = table.layout.as_ref() else {
        return Ok(0);
    };
    let count_buckets =
        |table: &TableFiles| table.files.iter().filter_map(|f| f.bucket).unique().count();
    let is_excluded =
        |bucket: Option<u32>| bucket.is_some_and(|bucket| !is_bucket_selected(bucket));
    let candidates = table.files.iter().filter(|file| is_excluded(file.bucket));
    let candidates = table.with_files(candidates.cloned().collect());
    if candidates.files.is_empty() {
        return Ok(0);
    }
    if !trusted {
        let reports = validate_files(&candidates, Arc::clone(context), ValidationMode::Full).await;
        reports
            .into_iter()
            .try_for_each(|report| report.map(drop))?;
    }
    let (original_bucket_count, fingerprint) =
        (count_buckets(table), LayoutFingerprint::from_table(table));
    table.files.retain(|file| {
        let get_bucket_status = || {
            fingerprint
                .get_result(&candidates.validation_cache, file)
                .map(|v| v.bucket)
        };
        !is_excluded(file.bucket)
            || match get_bucket_status() {
                Some(ValidationStatus::Valid) => false,
                Some(ValidationStatus::InvalidAtRow(_)) => true,
                Some(ValidationStatus::SampleValid) | None => !trusted,
            }
    });
    Ok(original_bucket_count - count_buckets(table))
}

/// Replaces `table.layout` with an error if a file is known to violate the bucketing. Returns
/// whether the bucketing remains and no file is known to be unsorted.
fn drop_invalid_layout(table: &mut TableFiles) -> bool {
    if table.layout.is_err() {
        return false;
    }
    let (fingerprint, mut is_sorted) = (LayoutFingerprint::from_table(table), true);
    for file in &table.files {
        let result = fingerprint.get_result(&table.validation_cache, file);
        if file.bucket.is_none() || result.is_some_and(|result| result.bucket.is_invalid()) {
            table.layout = Err(format!(
                "file {} does not fit its bucket; ALTER TABLE {} COMPACT mends that",
                format_file_path(file),
                table.name
            ));
            return false;
        }
        is_sorted &= !result.is_some_and(|result| result.order.is_invalid());
    }
    is_sorted
}

async fn collect_statistics(
    table: &TableFiles,
    columns: &[usize],
    context: &TaskContext,
) -> Result<TableStatistics> {
    // The page index provides split points for sorted buckets, which are needed only if buckets are
    // few.
    let config = context.session_config();
    let has_few_buckets =
        |layout: &Layout| (layout.bucketing.bucket_count as usize) < 8 * config.target_partitions();
    let needs_split_points =
        !table.order.is_empty() && table.layout.as_ref().is_ok_and(has_few_buckets);
    let (largest_file_index, runtime) = (table.find_largest_file_index(), &context.runtime_env());
    let load_statistics = |index: usize| async move {
        let file = &table.files[index];
        if file.statistics.is_some() || !file.storage.format.has_statistics() {
            return Ok(file.statistics.clone());
        }
        let include_pages = needs_split_points && Some(index) == largest_file_index;
        let load = async {
            let input = table.resolve_file(file, runtime)?;
            file.storage
                .format
                .load_statistics(&input, include_pages)
                .await
        };
        load.await
            .map_err(|error| add_path_context(&format_file_path(file), error))
    };
    let concurrency = config.options().execution.meta_fetch_concurrency.get();
    let loads = stream::iter(0..table.files.len()).map(load_statistics);
    let file_statistics: Vec<_> = loads.buffered(concurrency).try_collect().await?;
    Ok(TableStatistics::from_files(
        table,
        &file_statistics,
        columns,
    ))
}
