//! Packs multi-column keys and short strings into one or two machine words.

use arrow::array::{Array, ArrayRef};
use arrow::buffer::NullBuffer;
use arrow::compute::SortOptions;

use super::Keys;
use super::bit_field::{BitField, ValueRange};
use super::components::{ComponentLayout, KeyComponent};
use super::word::Word;
use crate::kernel::parallelism::Parallelism;
use crate::kernel::select::gather::fill_nulls;
use crate::kernel::simd;

/// Packs keys using the value ranges of the build side. Words sort like their key components.
#[derive(Debug)]
pub struct KeyPacker {
    columns: Vec<ColumnLayout>,
    /// One bit field per key component, most significant first.
    fields: Vec<BitField>,
    is_wide: bool,
}

#[derive(Debug)]
struct ColumnLayout {
    layout: ComponentLayout,
    sort_options: SortOptions,
    /// Whether this build column contains a NULL. If so, an extra component holds a null flag.
    has_nulls: bool,
}

/// A key component and the null buffer of its source column.
type NullableComponent = (KeyComponent, Option<NullBuffer>);

impl KeyPacker {
    /// Derives a packer from the build `keys` and packs them. Returns `None` if a column has no
    /// layout or the keys need more than 128 bits.
    pub fn try_from_build_keys(
        keys: &[ArrayRef],
        sort_options: &[SortOptions],
        select_layout: fn(&ArrayRef) -> Option<ComponentLayout>,
        parallelism: Parallelism,
    ) -> Option<(Self, Keys)> {
        let to_column_layout = |(array, &sort_options): (&ArrayRef, _)| {
            Some(ColumnLayout {
                layout: select_layout(array)?,
                sort_options,
                has_nulls: array.null_count() > 0,
            })
        };
        let columns: Vec<_> = keys
            .iter()
            .zip(sort_options)
            .map(to_column_layout)
            .collect::<Option<_>>()?;
        let chunks = parallelism.map_chunks(keys[0].len().max(1), |row_range| {
            let len = row_range.end.min(keys[0].len()) - row_range.start;
            let slices: Vec<_> = keys
                .iter()
                .map(|key| key.slice(row_range.start, len))
                .collect();
            let components = split_key_columns(&columns, &slices);
            let value_ranges: Vec<_> = components.iter().map(compute_value_range).collect();
            (components, value_ranges)
        });
        let mut value_ranges = vec![ValueRange::EMPTY; chunks[0].1.len()];
        for (_, chunk_ranges) in &chunks {
            value_ranges
                .iter_mut()
                .zip(chunk_ranges)
                .for_each(|(merged, range)| *merged = merged.union(*range));
        }
        let encodings = [BitField::with_offset_encoding, BitField::with_min_width];
        let (fields, is_wide) =
            [(64, false), (128, true)]
                .into_iter()
                .find_map(|(word_bits, is_wide)| {
                    let mut encodings = encodings
                        .iter()
                        .map(|field| value_ranges.iter().copied().map(field).collect());
                    Some((
                        encodings.find(|fields: &Vec<_>| fits_in_word(fields, word_bits))?,
                        is_wide,
                    ))
                })?;
        let packer = Self {
            columns,
            fields,
            is_wide,
        };
        let keys = match is_wide {
            false => Keys::Words(
                parallelism
                    .concat(parallelism.map(chunks, |(components, _)| {
                        packer.pack_components::<u64>(components)
                    }))
                    .into(),
            ),
            true => Keys::Wide(parallelism.concat(
                parallelism.map(chunks, |(components, _)| packer.pack_components(components)),
            )),
        };
        Some((packer, keys))
    }

    /// Packs probe `keys`. A key outside the build side's ranges becomes [`Word::OUT_OF_RANGE`].
    pub fn encode_keys(&self, keys: &[ArrayRef]) -> Keys {
        match self.is_wide {
            false => Keys::Words(self.encode_words::<u64>(keys).into()),
            true => Keys::Wide(self.encode_words(keys)),
        }
    }

    /// Like [`KeyPacker::encode_keys`], for any word type `W` that is wide enough for the fields.
    pub fn encode_words<W: Word>(&self, keys: &[ArrayRef]) -> Vec<W> {
        let mut words = self.pack_components(split_key_columns(&self.columns, keys));
        for (column, key) in self.columns.iter().zip(keys) {
            fill_nulls(
                &mut words,
                key.nulls().filter(|_| !column.has_nulls),
                W::OUT_OF_RANGE,
            );
        }
        words
    }

    fn pack_components<W: Word>(&self, components: Vec<NullableComponent>) -> Vec<W> {
        let mut words = Vec::new();
        let mut bit_offset = 0;
        for ((mut component, nulls), field) in components.into_iter().zip(&self.fields).rev() {
            if nulls.is_some() {
                let mut filled = component.into_words();
                fill_nulls(&mut filled, nulls.as_ref(), field.min);
                component = KeyComponent::Words(filled);
            }
            field.pack_component(&component, bit_offset, &mut words);
            bit_offset += field.bit_width();
        }
        words
    }
}

/// Whether `fields` fit in `word_bits` bits and leave the all-ones value free for
/// [`Word::OUT_OF_RANGE`].
fn fits_in_word(fields: &[BitField], word_bits: u32) -> bool {
    let required_bits: u32 = fields.iter().map(BitField::bit_width).sum();
    required_bits < word_bits
        || required_bits == word_bits
            && fields
                .iter()
                .any(|f| f.max_encoded.count_ones() < f.bit_width())
}

fn split_key_columns(columns: &[ColumnLayout], keys: &[ArrayRef]) -> Vec<NullableComponent> {
    let mut components = Vec::new();
    for (column, key) in columns.iter().zip(keys) {
        let nulls = key.nulls().filter(|_| column.has_nulls);
        if column.has_nulls {
            let non_null_flag = u64::from(column.sort_options.nulls_first);
            let mut component = vec![non_null_flag; key.len()];
            fill_nulls(&mut component, nulls, 1 - non_null_flag);
            components.push((KeyComponent::Words(component), None));
        }
        for component in column.layout.split_column(key) {
            let component = if column.sort_options.descending {
                KeyComponent::Words(simd::map(&component.into_words(), |v| !v))
            } else {
                component
            };
            components.push((component, nulls.cloned()));
        }
    }
    components
}

fn compute_value_range((component, nulls): &NullableComponent) -> ValueRange {
    match nulls {
        Some(nulls) => ValueRange::from_component(&KeyComponent::Words(simd::compress(
            &component.clone().into_words(),
            nulls.inner(),
        ))),
        None => ValueRange::from_component(component),
    }
}
