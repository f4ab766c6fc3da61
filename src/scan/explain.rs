//! `EXPLAIN` output of a scan.

use std::fmt;

use datafusion::physical_expr_common::physical_expr::fmt_sql;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan};
use itertools::Itertools;

use super::exec::TableScanExec;
use crate::common::plan::{ExplainFields, fmt_explain_fields};

impl DisplayAs for TableScanExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let is_tree_format = format == DisplayFormatType::TreeRender;
        let fields = self.build_explain_fields(is_tree_format);
        fmt_explain_fields(self.name(), &[fields], format, f)
    }
}

impl TableScanExec {
    fn build_explain_fields(&self, is_tree_format: bool) -> ExplainFields {
        let (scan, table) = (&self.config, &self.config.table);
        let get_column_name = |column: usize| table.schema.field(column).name().as_str();
        let mut fields = vec![
            ("table", table.name.clone()),
            ("format", table.format.name().to_owned()),
            ("files", table.files.len().to_string()),
        ];
        let mut add_field = |key, value: String| {
            if !value.is_empty() {
                fields.push((key, value));
            }
        };
        if let (Some((scanned_bucket_count, _)), Ok(layout)) =
            (scan.get_bucket_counts(), &table.layout)
        {
            add_field(
                "buckets",
                format!(
                    "{scanned_bucket_count} of {}",
                    layout.bucketing.bucket_count
                ),
            );
        }
        if let Some(partitioning) = &scan.bucket_partitioning {
            add_field("bucket_groups", partitioning.group_count.to_string());
            if !partitioning.split_points.is_empty() {
                add_field(
                    "key_ranges",
                    (partitioning.split_points.len() + 1).to_string(),
                );
            }
        }
        let outputs = scan.projection.iter().zip(scan.schema.fields());
        if !is_tree_format {
            add_field("partitions", scan.partitions.len().to_string());
            let mut columns =
                outputs
                    .clone()
                    .map(|(&column, field)| match get_column_name(column) {
                        name if name == field.name() => name.to_owned(),
                        name => format!("{name} as {}", field.name()),
                    });
            add_field("projection", format!("[{}]", columns.join(", ")));
        }
        let format_list = |items: Vec<String>| match items.is_empty() {
            true => String::new(),
            false => format!("[{}]", items.join(", ")),
        };
        let dictionary_encoded = outputs
            .zip(&scan.dictionary_encoded)
            .filter(|(_, dictionary_encoded)| **dictionary_encoded);
        let dictionary_encoded = dictionary_encoded.map(|((_, field), _)| field.name().clone());
        add_field("dictionaries", format_list(dictionary_encoded.collect()));
        let predicates = [
            ("filter", &scan.filters),
            ("dynamic_filter", &scan.dynamic_filters),
        ];
        for (key, conjuncts) in predicates {
            let mut conjuncts = conjuncts.iter().map(|conjunct| {
                let text = fmt_sql(conjunct.as_ref()).to_string();
                match conjuncts.len() > 1 && text.contains(" OR ") {
                    true => format!("({text})"),
                    false => text,
                }
            });
            add_field(key, conjuncts.join(" AND "));
        }
        let runtime_filters = scan.runtime_filters.iter().map(|filter| {
            let columns = filter.columns.iter().map(|&column| get_column_name(column));
            format!("({})", columns.format(", "))
        });
        add_field("key_filters", format_list(runtime_filters.collect()));
        add_field("limit", scan.fetch.iter().join(""));
        fields
    }
}
