//! File statistics from a Parquet footer.

use arrow::datatypes::DataType;
use parquet::basic::Encoding;
use parquet::file::metadata::RowGroupMetaData;

use super::footer::Footer;
use super::plain::PlainDecoderKind;
use super::zone_maps::ParquetZoneMaps;
use crate::format::statistics::{FileStatistics, ZoneMaps};

/// Minimum number of rows per dictionary entry for dictionary encoding to be retained.
const MIN_ROWS_PER_DICTIONARY_ENTRY: f64 = 4.0;

impl FileStatistics for Footer {
    fn get_row_count(&self) -> usize {
        self.row_count()
    }

    fn get_zone_maps(&self) -> Box<dyn ZoneMaps + '_> {
        let row_group_indices = Vec::from_iter(0..self.row_groups().len());
        Box::new(ParquetZoneMaps::from_row_groups(self, row_group_indices))
    }

    fn get_page_zone_maps(&self, column: usize) -> Option<Box<dyn ZoneMaps + '_>> {
        let row_group_indices = Vec::from_iter(0..self.row_groups().len());
        let zones = ParquetZoneMaps::try_from_pages(self, row_group_indices, column)?;
        Some(Box::new(zones))
    }

    fn get_null_count(&self, column: usize) -> Option<usize> {
        let Some(column) = self.get_column(column) else {
            return Some(self.row_count());
        };
        let leaf_index = column.leaf_index?;
        let null_count = |group: &RowGroupMetaData| {
            let null_count = group.column(leaf_index).statistics()?.null_count_opt()?;
            (null_count <= group.num_rows() as u64).then_some(null_count as usize)
        };
        self.row_groups().iter().map(null_count).sum()
    }

    fn estimate_decoded_width(&self, column: usize) -> Option<usize> {
        let column = self.get_column(column)?;
        if column.field.data_type() == &DataType::Boolean {
            return Some(1);
        }
        let leaf_indices = self.get_leaf_indices(column);
        let chunks = (self.row_groups().iter()).flat_map(|group| {
            leaf_indices
                .iter()
                .map(|&leaf_index| group.column(leaf_index))
        });
        let bytes = chunks.map(|chunk| {
            let uncompressed_bytes = chunk.uncompressed_size();
            let bytes = chunk
                .unencoded_byte_array_data_bytes()
                .unwrap_or(uncompressed_bytes);
            16.0 * chunk.num_values() as f64 + bytes as f64
        });
        Some((bytes.sum::<f64>() / self.row_count().max(1) as f64).ceil() as usize)
    }

    /// Whether at least 75% of the rows of `column` are in dictionary-encoded chunks whose
    /// dictionary has far fewer entries than the chunk has rows.
    fn should_keep_dictionary(&self, column: usize) -> bool {
        let Some((column, leaf_index)) = self
            .get_column(column)
            .and_then(|c| Some((c, c.leaf_index?)))
        else {
            return false;
        };
        let dictionary_encoded = |group: &&RowGroupMetaData| {
            let chunk = group.column(leaf_index);
            let encodings = chunk.page_encoding_stats_mask();
            let encodings = encodings.unwrap_or(chunk.encodings_mask());
            let start = chunk
                .dictionary_page_offset()
                .unwrap_or(chunk.data_page_offset());
            // The footer has no dictionary entry count, but the keys' bit width gives an upper
            // bound.
            let dictionary_bytes = chunk.data_page_offset() as f64 - start as f64;
            let row_count = group.num_rows() as f64;
            let bits_per_key =
                8.0 * (chunk.compressed_size() as f64 - dictionary_bytes) / row_count;
            PlainDecoderKind::try_from_chunk(column, chunk).is_some()
                && !encodings.is_set(Encoding::PLAIN)
                && bits_per_key.exp2() * MIN_ROWS_PER_DICTIONARY_ENTRY <= row_count
        };
        let dictionary_encoded = self.row_groups().iter().filter(dictionary_encoded);
        let encoded_row_count: f64 = dictionary_encoded
            .map(|group| group.num_rows() as f64)
            .sum();
        !self.is_small_file() && encoded_row_count >= 0.75 * self.row_count() as f64
    }
}
