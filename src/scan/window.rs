//! A window of consecutive rows from a file, with its selection vector.

use arrow::array::{ArrayRef, UInt32Array};
use arrow::buffer::BooleanBuffer;
use datafusion::common::Result;

use super::file::DataFileReader;
use crate::format::values::ColumnValues;
use crate::kernel::simd;

/// Up to one batch of consecutive rows. Columns are decoded lazily, so rows that filters have
/// rejected are not decoded in the remaining columns.
pub struct Window<'a> {
    reader: &'a mut DataFileReader,
    row_count: usize,
    /// The indices of the selected rows, or `None` if every row is selected.
    selection: Option<UInt32Array>,
    /// The masks that produced `selection`. Each has one bit per row that the previous one selects.
    masks: Vec<BooleanBuffer>,
    columns: Vec<DecodedColumn>,
}

struct DecodedColumn {
    column: usize,
    /// The values at the rows that the first `applied_mask_count` masks select.
    values: ColumnValues,
    applied_mask_count: usize,
}

impl<'a> Window<'a> {
    pub fn new(reader: &'a mut DataFileReader, row_count: usize) -> Self {
        Self {
            reader,
            row_count,
            selection: None,
            masks: Vec::new(),
            columns: Vec::new(),
        }
    }

    /// The number of selected rows.
    pub fn len(&self) -> usize {
        self.selection
            .as_ref()
            .map_or(self.row_count, UInt32Array::len)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Decodes table column `column` if necessary, and returns its index in `self.columns`.
    pub fn decode_column(&mut self, column: usize) -> Result<usize> {
        if let Some(slot_index) = self.columns.iter().rposition(|c| c.column == column) {
            return Ok(slot_index);
        }
        // For a denser selection, decoding every row is as fast.
        let selection =
            (self.selection.as_ref()).filter(|rows| (1..=self.row_count / 4).contains(&rows.len()));
        self.columns.push(DecodedColumn {
            column,
            values: self.reader.read_column(column, selection)?,
            applied_mask_count: selection.map_or(0, |_| self.masks.len()),
        });
        Ok(self.columns.len() - 1)
    }

    /// Returns the values of table column `column` at the selected rows.
    pub fn get_values(&mut self, column: usize) -> Result<ColumnValues> {
        let slot_index = self.decode_column(column)?;
        let decoded = &mut self.columns[slot_index];
        if let [first_mask, later_masks @ ..] = &self.masks[decoded.applied_mask_count..] {
            let indices = match &self.selection {
                Some(selection) if decoded.applied_mask_count == 0 => selection.clone(),
                _ => {
                    let narrow = |indices: Vec<u32>, mask| simd::compress(&indices, mask);
                    later_masks
                        .iter()
                        .fold(simd::find_set_bits(first_mask), narrow)
                        .into()
                }
            };
            let is_dense = later_masks.is_empty() && indices.len() > first_mask.len() / 5;
            let mask = (is_dense && simd::has_fast_compress()).then_some(first_mask);
            decoded.values = decoded.values.take(&indices, mask)?;
            decoded.applied_mask_count = self.masks.len();
        }
        Ok(decoded.values.clone())
    }

    pub fn get_arrays(&mut self, columns: &[usize]) -> Result<Vec<ArrayRef>> {
        let get_array = |&column| self.get_values(column)?.to_plain();
        columns.iter().map(get_array).collect()
    }

    /// Returns `columns` at the selected rows. Sparse selections are compacted, because the values
    /// outlive this window.
    pub fn get_output_values(&mut self, columns: &[usize]) -> Result<Vec<ColumnValues>> {
        let is_sparse = self.len() < self.row_count / 4;
        let values = |&column| {
            let values = self.get_values(column)?;
            Ok(if is_sparse {
                values.into_compact()
            } else {
                values
            })
        };
        columns.iter().map(values).collect()
    }

    /// Narrows the selection to the set bits of `mask`, which has one bit for each selected row.
    pub fn apply_mask(&mut self, mask: &BooleanBuffer) {
        if mask.count_set_bits() == mask.len() {
            return;
        }
        let indices = match &self.selection {
            None => simd::find_set_bits(mask),
            Some(indices) => simd::compress(indices.values(), mask),
        };
        self.selection = Some(indices.into());
        self.masks.push(mask.clone());
    }
}
