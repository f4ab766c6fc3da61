//! Implements `TABLESAMPLE`, which DataFusion parses but ignores.

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::functions::math::expr_fn::random;
use datafusion::logical_expr::planner::RelationPlannerContext;
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, TableScan, lit,
};
use datafusion::sql::sqlparser::ast::{self, TableSample, TableSampleBucket, TableSampleUnit};
use std::sync::Arc;

use crate::table::{BucketIdUdf, SampledTable};

use crate::bucket::{BucketHash, Bucketing, KeyType};
use crate::catalog::warehouse::to_file_table;
use crate::table::FileTable;
use crate::table::definition::{Column, ColumnType, TableDefinition};

/// Returns a plan that selects the rows of `relation` that are in `sample`.
pub(super) fn apply_sample(
    mut relation: LogicalPlan,
    sample: TableSample,
    context: &mut dyn RelationPlannerContext,
) -> Result<LogicalPlan> {
    let unsupported_error = || {
        plan_datafusion_err!(
            "{sample} is not supported: TABLESAMPLE accepts (BUCKET x OUT OF y [ON columns]), \
             (n PERCENT) with n from 0 to 100, or (n ROWS)"
        )
    };
    if sample.seed.is_some() || sample.offset.is_some() {
        return Err(unsupported_error());
    }
    let sampled = match (&sample.bucket, &sample.quantity) {
        (Some(bucket), _) => {
            let predicate = build_bucket_predicate(&mut relation, bucket, context)?;
            LogicalPlanBuilder::from(relation).filter(predicate)
        }
        (_, Some(quantity)) if quantity.unit == Some(TableSampleUnit::Rows) => {
            let row_count = quantity.value.to_string().parse::<i64>().ok();
            let row_count = row_count
                .and_then(|row_count| row_count.try_into().ok())
                .ok_or_else(unsupported_error)?;
            LogicalPlanBuilder::from(relation).limit(0, Some(row_count))
        }
        (_, Some(quantity)) => {
            let percent = quantity.value.to_string().parse::<f64>().ok();
            let percent = percent
                .filter(|p| (0.0..=100.0).contains(p))
                .ok_or_else(unsupported_error)?;
            LogicalPlanBuilder::from(relation).filter(build_random_predicate(percent / 100.0))
        }
        _ => return Err(unsupported_error()),
    };
    sampled?.build()
}

fn build_random_predicate(probability: f64) -> Expr {
    random().lt(lit(probability))
}

/// Builds Hive's predicate for `BUCKET x OUT OF y`: the row hashes to the 1-based bucket `x` of
/// `y`. If the keys are columns of a catalog table, also rewrites the scan in `relation` to prune
/// the files that contain no such row.
fn build_bucket_predicate(
    relation: &mut LogicalPlan,
    sample: &TableSampleBucket,
    context: &mut dyn RelationPlannerContext,
) -> Result<Expr> {
    let parse_number = |value: &ast::ValueWithSpan| value.to_string().parse::<u32>().unwrap_or(0);
    let (bucket, bucket_count) = (parse_number(&sample.bucket), parse_number(&sample.total));
    if !(1..=bucket_count).contains(&bucket) || bucket_count > Bucketing::MAX_BUCKET_COUNT {
        let max_bucket_count = Bucketing::MAX_BUCKET_COUNT;
        return plan_err!(
            "TABLESAMPLE({sample}) requires 1 <= x <= y <= {max_bucket_count} in BUCKET x OUT OF y"
        );
    }
    let source_table = find_scanned_table(relation);
    let table = source_table
        .as_ref()
        .map(|table| table.source.get_definition());
    let schema = &Arc::clone(relation.schema());
    let keys: Vec<Expr> = match (sample.on.clone().map(flatten_sample_keys), table) {
        (Some(on), _) if on.iter().any(is_random) => {
            return Ok(build_random_predicate(1.0 / f64::from(bucket_count)));
        }
        (Some(on), _) => {
            let planned = on.into_iter().map(|key| context.sql_to_expr(key, schema));
            planned.collect::<Result<_>>()?
        }
        (None, Some(table)) if let Some(buckets) = &table.buckets => {
            let column_index = |name: &String| Column::find_index(&table.columns, name);
            let column_indices = buckets.columns.iter().filter_map(column_index);
            column_indices
                .map(|i| Expr::Column(schema.qualified_field(i).into()))
                .collect()
        }
        _ => {
            return plan_err!(
                "TABLESAMPLE({sample}) requires ON columns: the table is not bucketed"
            );
        }
    };
    let column_index = |key: &Expr| schema.maybe_index_of_column(key.try_as_col()?);
    let get_key_type = |key: &Expr| {
        let column_type = match (table, column_index(key)) {
            (Some(table), Some(column_index)) => table.columns[column_index].column_type.clone(),
            _ => ColumnType::from_arrow(&key.get_type(schema)?)?,
        };
        let hash_key_type = column_type.key_type();
        hash_key_type.ok_or_else(|| {
            plan_datafusion_err!("TABLESAMPLE cannot hash {key} of type {column_type}")
        })
    };
    let types = keys.iter().map(get_key_type).collect::<Result<Vec<_>>>()?;
    let bucketing = Bucketing {
        bucket_hash: select_bucket_hash(table, &types)?,
        bucket_count,
        key_types: types,
    };
    let bucket = bucket - 1;
    if let (Some(table), Some(columns)) = (source_table, keys.iter().map(column_index).collect()) {
        let bucketing = bucketing.clone();
        let source = provider_as_source(Arc::new(SampledTable {
            table,
            columns,
            bucketing,
            bucket,
        }));
        if let Some(scan) = find_table_scan(relation) {
            scan.source = source;
        }
    }
    Ok(BucketIdUdf::create_udf(bucketing)
        .call(keys)
        .eq(lit(bucket)))
}

fn flatten_sample_keys(on: ast::Expr) -> Vec<ast::Expr> {
    match on {
        ast::Expr::Tuple(keys) => keys,
        ast::Expr::Nested(inner) => flatten_sample_keys(*inner),
        key => vec![key],
    }
}

fn is_random(key: &ast::Expr) -> bool {
    let text = key.to_string();
    text.eq_ignore_ascii_case("rand()") || text.eq_ignore_ascii_case("random()")
}

/// Returns the `TableScan` if `relation` is an optionally aliased scan without a projection.
fn find_table_scan(relation: &mut LogicalPlan) -> Option<&mut TableScan> {
    match relation {
        LogicalPlan::SubqueryAlias(alias) => find_table_scan(Arc::make_mut(&mut alias.input)),
        LogicalPlan::TableScan(scan) => Some(scan).filter(|scan| scan.projection.is_none()),
        _ => None,
    }
}

fn find_scanned_table(relation: &mut LogicalPlan) -> Option<FileTable> {
    let provider = source_as_provider(&find_table_scan(relation)?.source).ok()?;
    to_file_table(&*provider)
}

/// Selects the hash function for a sample. Prefers that of `table`, so that a sample on its bucket
/// columns maps to whole files. As in Hive, a bucketed table that declares no bucketing version
/// uses version 1, which is also the fallback for unsupported key types.
fn select_bucket_hash(table: Option<&TableDefinition>, keys: &[KeyType]) -> Result<BucketHash> {
    let declared_hash = table.map(TableDefinition::get_declared_hash).transpose()?;
    let bucket_hash = match (declared_hash.flatten(), table) {
        (Some(bucket_hash), _) => bucket_hash,
        (None, Some(table)) if table.buckets.is_some() => BucketHash::HiveV1,
        (None, _) => BucketHash::HiveV2,
    };
    let is_supported = keys.iter().all(|key| bucket_hash.is_stable_for(*key));
    Ok(if is_supported {
        bucket_hash
    } else {
        BucketHash::HiveV1
    })
}
