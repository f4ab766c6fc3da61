//! Chooses a key representation from the build side and encodes key columns in it.

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray};
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use arrow::row::{RowConverter, SortField};

use super::bit_field::{BitField, ValueRange};
use super::components::{ComponentLayout, reinterpret_values};
use super::keys::Keys;
use super::packing::KeyPacker;
use crate::kernel::parallelism::Parallelism;

/// Encodes key columns as [`Keys`] in the representation chosen for one build side.
#[derive(Debug)]
pub enum KeyCodec {
    /// A single 64-bit column, used without copying. The caller must mask its NULLs.
    Identity,
    Packed(KeyPacker),
    Text,
    RowFormat(RowConverter, Vec<DataType>),
}

impl KeyCodec {
    /// Whether a column of `data_type` can be a join key.
    pub fn supports_type(data_type: &DataType) -> bool {
        RowConverter::supports_fields(&[SortField::new(data_type.clone())])
    }

    /// Chooses the codec for a join table and encodes `columns`, which must have passed through
    /// [`super::normalize_for_equality`].
    ///
    /// A single 64-bit column is packed only if its packed range is at most `max_dense_range`.
    /// Otherwise the extra pass has no benefit.
    pub fn for_table(
        columns: &[ArrayRef],
        max_dense_range: u64,
        parallelism: Parallelism,
    ) -> Result<(Self, Keys), ArrowError> {
        if let [column] = columns
            && column.data_type().primitive_width() == Some(size_of::<u64>())
            && column.null_count() == 0
            && let Some(layout) = ComponentLayout::try_from_array(column)
            && BitField::with_offset_encoding(ValueRange::from_component(
                &layout.split_column(column)[0],
            ))
            .max_encoded
                > max_dense_range
        {
            return Ok((Self::Identity, Keys::Words(reinterpret_values(column))));
        }
        let default_sort_options = vec![SortOptions::default(); columns.len()];
        Self::from_build_keys(
            columns,
            &default_sort_options,
            ComponentLayout::try_from_array_unordered,
            parallelism,
        )
    }

    /// Chooses an order-preserving codec and encodes `columns`, which must have passed through
    /// [`super::normalize_for_ordering`].
    pub fn for_merge(
        columns: &[ArrayRef],
        sort_options: &[SortOptions],
    ) -> Result<(Self, Keys), ArrowError> {
        Self::from_build_keys(
            columns,
            sort_options,
            ComponentLayout::try_from_array,
            Parallelism::Serial,
        )
    }

    fn from_build_keys(
        columns: &[ArrayRef],
        sort_options: &[SortOptions],
        select_layout: fn(&ArrayRef) -> Option<ComponentLayout>,
        parallelism: Parallelism,
    ) -> Result<(Self, Keys), ArrowError> {
        if let Some((packer, keys)) =
            KeyPacker::try_from_build_keys(columns, sort_options, select_layout, parallelism)
        {
            return Ok((Self::Packed(packer), keys));
        }
        let codec = match columns {
            [text]
                if text.data_type().is_string()
                    && text.null_count() == 0
                    && !sort_options[0].descending =>
            {
                Self::Text
            }
            _ => {
                let types: Vec<_> = columns
                    .iter()
                    .map(|column| column.data_type().clone())
                    .collect();
                let fields = types.iter().zip(sort_options).map(|(data_type, &options)| {
                    SortField::new_with_options(data_type.clone(), options)
                });
                Self::RowFormat(RowConverter::new(fields.collect())?, types)
            }
        };
        let keys = codec.encode_keys(columns)?;
        Ok((codec, keys))
    }

    /// Encodes probe key `columns`, which must have passed through
    /// [`super::normalize_for_equality`].
    pub fn encode_keys(&self, columns: &[ArrayRef]) -> Result<Keys, ArrowError> {
        Ok(match self {
            Self::Identity => Keys::Words(reinterpret_values(&columns[0])),
            Self::Packed(packer) => packer.encode_keys(columns),
            Self::Text => {
                let views = cast(&columns[0], &DataType::Utf8View)?;
                Keys::Bytes(views.as_string_view().clone().to_binary_view())
            }
            Self::RowFormat(converter, types) => {
                let columns = columns
                    .iter()
                    .zip(types)
                    .map(|(column, target_type)| cast(column, target_type));
                let rows = converter.convert_columns(&columns.collect::<Result<Vec<_>, _>>()?)?;
                Keys::Bytes(BinaryViewArray::from_iter_values(
                    rows.iter().map(|row| row.data()),
                ))
            }
        })
    }
}
