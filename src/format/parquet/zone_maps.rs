//! Zone maps: the reliable min/max statistics and null counts of row groups and pages.

use std::ops::Range;

use arrow::array::{ArrayRef, BooleanArray, UInt64Array};
use arrow::compute::nullif;
use arrow::datatypes::DataType;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::{ColumnOrder, SortOrder, Type};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::page_index::column_index::ColumnIndexMetaData;

use super::catch_decoder_panic;
use super::column::FileColumn;
use super::footer::Footer;
use crate::common::fields::is_char;
use crate::format::statistics::{ZoneMaps, contains_floats};

/// Statistics of a set of row groups, or of one column's pages in them. Each row group or page is a
/// zone. Column indices refer to the table schema.
pub struct ParquetZoneMaps<'a> {
    footer: &'a Footer,
    row_group_indices: Vec<usize>,
    /// The column index and its pages. `None` if the zones are row groups.
    pages: Option<(usize, Vec<PageRows>)>,
}

/// A page's row group index, and its row range within that row group.
type PageRows = (usize, Range<usize>);

impl<'a> ParquetZoneMaps<'a> {
    pub fn from_row_groups(footer: &'a Footer, row_group_indices: Vec<usize>) -> Self {
        Self {
            footer,
            row_group_indices,
            pages: None,
        }
    }

    /// Returns `None` unless the page index is loaded and covers `column` in all of
    /// `row_group_indices`.
    pub fn try_from_pages(
        footer: &'a Footer,
        row_group_indices: Vec<usize>,
        column: usize,
    ) -> Option<Self> {
        let leaf_index = footer.get_column(column)?.leaf_index?;
        let mut pages = Vec::new();
        for &row_group_index in &row_group_indices {
            let column_index = footer
                .metadata
                .column_index()?
                .get(row_group_index)?
                .get(leaf_index)?;
            let locations = footer.get_page_locations(row_group_index, leaf_index)?;
            if matches!(column_index, ColumnIndexMetaData::NONE)
                || column_index.num_pages() != locations.len() as u64
            {
                return None;
            }
            let mut boundaries =
                Vec::from_iter(locations.iter().map(|p| p.first_row_index as usize));
            boundaries.push(footer.row_groups()[row_group_index].num_rows() as usize);
            if boundaries[0] != 0 || !boundaries.is_sorted() {
                return None;
            }
            pages.extend(
                boundaries
                    .windows(2)
                    .map(|boundaries| (row_group_index, boundaries[0]..boundaries[1])),
            );
        }
        Some(Self {
            footer,
            row_group_indices,
            pages: Some((column, pages)),
        })
    }

    pub fn page_rows(&self) -> &[PageRows] {
        self.pages.as_ref().map_or(&[], |(_, pages)| pages)
    }

    fn get_bounds(&self, column: usize, is_max: bool) -> Option<ArrayRef> {
        let (column, leaf_index, converter) = self.create_converter(column)?;
        // Trimming the padding of a CHAR value can make it sort before the stored minimum.
        if !is_order_preserving(column.field.data_type(), column.table_field.data_type())
            || is_char(&column.table_field)
        {
            return None;
        }
        let metadata = &self.footer.metadata;
        let descriptor = metadata.file_metadata().schema_descr().column(leaf_index);
        // Writers that record no column order compared all values as signed.
        let always_signed = descriptor.sort_order() == SortOrder::SIGNED
            && matches!(descriptor.physical_type(), Type::INT32 | Type::INT64);
        let column_order =
            (metadata.file_metadata().column_orders()).and_then(|orders| orders.get(leaf_index));
        let has_type_defined_order =
            matches!(column_order, Some(ColumnOrder::TYPE_DEFINED_ORDER(_)));
        if descriptor.physical_type() == Type::INT96 || !(always_signed || has_type_defined_order) {
            return None;
        }
        let bounds = if self.pages.is_some() {
            let (column_index, offset_index) = (metadata.column_index()?, metadata.offset_index()?);
            catch_decoder_panic(|| match is_max {
                true => {
                    converter.data_page_maxes(column_index, offset_index, &self.row_group_indices)
                }
                false => {
                    converter.data_page_mins(column_index, offset_index, &self.row_group_indices)
                }
            })
            .ok()?
        } else {
            let bounds = catch_decoder_panic(|| match is_max {
                true => converter.row_group_maxes(self.iter_row_group_metadata()),
                false => converter.row_group_mins(self.iter_row_group_metadata()),
            });
            let is_deprecated = self.iter_row_group_metadata().map(|group| {
                let statistics = group.column(leaf_index).statistics();
                !always_signed && statistics.is_some_and(|s| s.is_min_max_deprecated())
            });
            nullif(
                &bounds.ok()?,
                &BooleanArray::from_iter(is_deprecated.map(Some)),
            )
            .ok()?
        };
        let bounds = column.convert_to_table_type(bounds).ok()?;
        (bounds.len() == self.zone_count()).then_some(bounds)
    }

    fn create_converter(
        &self,
        column_index: usize,
    ) -> Option<(&'a FileColumn, usize, StatisticsConverter<'a>)> {
        if self
            .pages
            .as_ref()
            .is_some_and(|(page_column_index, _)| *page_column_index != column_index)
        {
            return None;
        }
        let column = self.footer.get_column(column_index)?;
        let schema = self.footer.metadata.file_metadata().schema_descr();
        let converter =
            StatisticsConverter::from_column_index(column.leaf_index?, &column.field, schema);
        let converter = converter.ok()?.with_missing_null_counts_as_zero(false);
        Some((column, column.leaf_index?, converter))
    }

    fn iter_row_group_metadata(&self) -> impl Iterator<Item = &'a RowGroupMetaData> {
        let row_groups = self.footer.row_groups();
        self.row_group_indices
            .iter()
            .map(|&row_group_index| &row_groups[row_group_index])
    }
}

/// Whether bounds of `file_type` values remain valid after conversion to `table_type`.
///
/// Always false for floats, whose bounds exclude NaN.
fn is_order_preserving(file_type: &DataType, table_type: &DataType) -> bool {
    use DataType::*;
    let is_byte_array =
        |t: &DataType| t.is_string() || matches!(t, Binary | LargeBinary | BinaryView);
    match (file_type, table_type) {
        _ if contains_floats(file_type) => false,
        (Dictionary(_, file_type), _) => is_order_preserving(file_type, table_type),
        (_, Dictionary(_, table_type)) => is_order_preserving(file_type, table_type),
        (Timestamp(_, from), Timestamp(_, to)) => from.is_some() || to.is_none(),
        (Decimal128(..), Decimal128(..)) => true,
        _ => {
            file_type == table_type
                || (file_type.is_integer() && table_type.is_integer())
                || (is_byte_array(file_type) && is_byte_array(table_type))
        }
    }
}

impl ZoneMaps for ParquetZoneMaps<'_> {
    fn get_min_values(&self, column: usize) -> Option<ArrayRef> {
        self.get_bounds(column, false)
    }

    fn get_max_values(&self, column: usize) -> Option<ArrayRef> {
        self.get_bounds(column, true)
    }

    fn zone_count(&self) -> usize {
        (self.pages.as_ref()).map_or(self.row_group_indices.len(), |(_, pages)| pages.len())
    }

    fn get_null_counts(&self, column: usize) -> Option<UInt64Array> {
        let (_, _, converter) = self.create_converter(column)?;
        let metadata = &self.footer.metadata;
        let counts = if self.pages.is_some() {
            let (column_index, offset_index) = (metadata.column_index()?, metadata.offset_index()?);
            catch_decoder_panic(|| {
                converter.data_page_null_counts(column_index, offset_index, &self.row_group_indices)
            })
        } else {
            catch_decoder_panic(|| converter.row_group_null_counts(self.iter_row_group_metadata()))
        };
        counts.ok()
    }

    fn get_row_counts(&self) -> UInt64Array {
        match &self.pages {
            Some((_, pages)) => pages.iter().map(|(_, rows)| rows.len() as u64).collect(),
            None => self
                .iter_row_group_metadata()
                .map(|g| g.num_rows() as u64)
                .collect(),
        }
    }
}
