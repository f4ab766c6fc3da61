//! Format-neutral statistics of a file. Column indices refer to the table schema.

use std::fmt::Debug;

use arrow::array::{ArrayRef, UInt64Array};
use arrow::datatypes::DataType;

/// The statistics of one file, from its metadata or from a catalog. All counts and bounds are exact.
pub trait FileStatistics: Debug + Send + Sync {
    fn get_row_count(&self) -> usize;

    fn get_null_count(&self, column: usize) -> Option<usize>;

    /// Returns zone maps that cover every row, with one zone per row group.
    fn get_zone_maps(&self) -> Box<dyn ZoneMaps + '_>;

    /// Returns the zone maps of the pages of `column`, if they are loaded.
    fn get_page_zone_maps(&self, column: usize) -> Option<Box<dyn ZoneMaps + '_>>;

    /// Estimates the decoded size in bytes of one value of a variable-width column.
    fn estimate_decoded_width(&self, column: usize) -> Option<usize>;

    /// Whether `column` is mostly dictionary-encoded, with far fewer entries than rows.
    fn should_keep_dictionary(&self, column: usize) -> bool;
}

/// The statistics of a sequence of zones: row ranges such as row groups or pages.
///
/// Each array has one element per zone, which is NULL if it is unknown. Bounds have the table's
/// type, and must hold for the values that a reader returns.
pub trait ZoneMaps {
    fn zone_count(&self) -> usize;

    fn get_min_values(&self, column: usize) -> Option<ArrayRef>;

    fn get_max_values(&self, column: usize) -> Option<ArrayRef>;

    fn get_null_counts(&self, column: usize) -> Option<UInt64Array>;

    fn get_row_counts(&self) -> UInt64Array;
}

/// Whether `data_type` contains floats, whose stored bounds are unreliable because they exclude NaN.
pub fn contains_floats(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => contains_floats(values),
        DataType::Struct(fields) => fields
            .iter()
            .any(|field| contains_floats(field.data_type())),
        _ => data_type.is_floating(),
    }
}
