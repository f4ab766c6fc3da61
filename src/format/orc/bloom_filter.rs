//! Prunes row groups with Bloom filters.

use datafusion::common::ScalarValue;
use datafusion::physical_expr::utils::{Guarantee, LiteralGuarantee};
use orc_rust::bloom_filter::BloomFilter;
use orc_rust::proto::BloomFilterIndex;

use super::file::OrcFile;
use super::schema::Kind;
use super::stripe::{StreamKind, StripeLayout};
use crate::common::fields::is_char;
use crate::format::byte_source::FileHandle;

/// More hash functions than this indicate a corrupt filter.
const MAX_HASH_FUNCTION_COUNT: u32 = 64;

/// Returns the row groups that contain none of the values to which `guarantee` restricts a column,
/// or `None` if no Bloom filter applies.
pub async fn find_row_groups_without_values(
    file: &OrcFile,
    handle: &FileHandle,
    layout: &StripeLayout,
    guarantee: &LiteralGuarantee,
) -> Option<Vec<usize>> {
    let (column_index, field) = file.table_schema.fields().find(guarantee.column.name())?;
    let column = file.get_column(column_index)?;
    // Some versions of the C++ writer hash integers differently.
    let is_hash_compatible = match column.kind {
        Kind::String | Kind::Varchar => field.data_type().is_string() && !is_char(field),
        _ => {
            column.data_type.is_integer()
                && field.data_type().is_integer()
                && file.tail.is_java_writer
        }
    };
    if !is_hash_compatible || guarantee.guarantee != Guarantee::In {
        return None;
    }
    let kind = StreamKind::BloomFilterUtf8;
    let source = layout
        .fetch_streams(handle, &[column.id], kind)
        .await
        .ok()?;
    let index: BloomFilterIndex = layout.read_index(&file.tail, &source, column.id, kind)?;
    if index.bloom_filter.len() != layout.row_group_count {
        return None;
    }
    let lacks_values = |&row_group: &usize| {
        let stored = &index.bloom_filter[row_group];
        (1..=MAX_HASH_FUNCTION_COUNT).contains(&stored.num_hash_functions())
            && BloomFilter::try_from_proto(stored).is_some_and(|filter| {
                !(guarantee.literals.iter())
                    .any(|literal| may_contain(&filter, literal, column.kind))
            })
    };
    Some((0..layout.row_group_count).filter(lacks_values).collect())
}

fn may_contain(filter: &BloomFilter, literal: &ScalarValue, kind: Kind) -> bool {
    if matches!(kind, Kind::String | Kind::Varchar) {
        let text = literal.try_as_str().flatten();
        return text.is_none_or(|text| filter.might_contain(text.as_bytes()));
    }
    let integer = match *literal {
        ScalarValue::Int8(value) => value.map(i64::from),
        ScalarValue::Int16(value) => value.map(i64::from),
        ScalarValue::Int32(value) => value.map(i64::from),
        ScalarValue::Int64(value) => value,
        _ => None,
    };
    integer.is_none_or(|integer| filter.test_hash(hash_integer(integer)))
}

/// Thomas Wang's hash, with Java's arithmetic shifts. `orc-rust` does not export its own.
fn hash_integer(value: i64) -> u64 {
    let mut key = (!value).wrapping_add(value << 21);
    key = (key ^ key >> 24).wrapping_mul(265);
    key = (key ^ key >> 14).wrapping_mul(21);
    key ^= key >> 28;
    key.wrapping_add(key << 31) as u64
}
