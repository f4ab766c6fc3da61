//! Encodes the operands of an inequality as words, so that it holds exactly if
//! `build word <= probe word`.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use itertools::Itertools;

use super::ranks::ValueRanks;
use crate::kernel::key::{ComponentLayout, normalize_for_equality};
use crate::kernel::select::gather::fill_nulls;
use crate::kernel::simd;

/// The word of a build row that no probe row matches.
pub const UNMATCHABLE: u64 = u64::MAX;

/// The largest offset of a value. The words above it are reserved for NULLs.
const MAX_OFFSET: u64 = u64::MAX - 8;

/// An inequality between a build operand and a probe operand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Comparison {
    /// Whether it is `build >= probe` instead of `build <= probe`.
    pub is_upper_bound: bool,
    pub is_strict: bool,
    /// Whether it holds for a NULL operand, as `[build, probe]`. For example,
    /// `probe < build OR build IS NULL` has `[true, false]`.
    pub accepts_null: [bool; 2],
}

/// Whether the words of `data_type` have the order of DataFusion's comparison operators.
pub fn supports_bound_type(data_type: &DataType) -> bool {
    match data_type {
        // DataFusion orders -0.0 before 0.0 in a dictionary, and nowhere else.
        DataType::Dictionary(_, values) => !values.is_floating() && supports_bound_type(values),
        DataType::Boolean => true,
        other => other.is_primitive() || other.is_string() || other.is_binary(),
    }
}

#[derive(Debug)]
pub struct BoundCodec {
    comparison: Comparison,
    encoding: Encoding,
    max_offset: u64,
}

/// Maps a value to an offset that compares with the offset of any build value as the values do.
#[derive(Debug)]
enum Encoding {
    /// The distance from `min`, after clamping to one step beyond the build values.
    Distance {
        min: u128,
        max: u128,
    },
    Rank(Box<ValueRanks>),
}

/// Unsigned integers that have the order of a numeric column's values.
enum OrderedNumbers {
    Narrow(Vec<u64>),
    Wide(Vec<u128>),
}

impl OrderedNumbers {
    fn from_array(array: &ArrayRef) -> Self {
        let components = ComponentLayout::Number.split_column(array).into_iter();
        let mut words = components.map(|component| component.into_words());
        match (words.next().unwrap_or_default(), words.next()) {
            (words, None) => Self::Narrow(words),
            (high, Some(low)) => {
                let halves = high.into_iter().zip(low);
                let combine = |(high, low)| u128::from(high) << 64 | u128::from(low);
                Self::Wide(halves.map(combine).collect())
            }
        }
    }

    /// Returns the range of the non-null values of `array`, extended by one in both directions.
    fn find_outer_range(array: &ArrayRef) -> (u128, u128) {
        fn find_min_max<T: Copy + Ord + Into<u128>>(values: &[T], array: &ArrayRef) -> [u128; 2] {
            let min_max = match array.nulls() {
                Some(nulls) => nulls.valid_indices().map(|row| values[row]).minmax(),
                None => values.iter().copied().minmax(),
            };
            (min_max.into_option()).map_or([0; 2], |(min, max)| [min.into(), max.into()])
        }
        let ([min, max], type_max) = match Self::from_array(array) {
            Self::Narrow(values) => (find_min_max(&values, array), u64::MAX.into()),
            Self::Wide(values) => (find_min_max(&values, array), u128::MAX),
        };
        (min.saturating_sub(1), max.saturating_add(1).min(type_max))
    }
}

impl BoundCodec {
    /// Chooses the encoding for the `build` operand, and returns its words.
    pub fn from_build_values(
        build: &ArrayRef,
        comparison: Comparison,
    ) -> Result<(Self, Vec<u64>), ArrowError> {
        let build = normalize_for_equality(build)?;
        let is_number = !build.data_type().is_binary()
            && !build.data_type().is_string()
            && ComponentLayout::try_from_array(&build).is_some();
        let range = is_number
            .then(|| OrderedNumbers::find_outer_range(&build))
            .filter(|(min, max)| max - min <= MAX_OFFSET.into());
        let (max_offset, encoding) = match range {
            Some((min, max)) => ((max - min) as u64, Encoding::Distance { min, max }),
            None => {
                let ranks = ValueRanks::new(&build)?;
                (ranks.get_max_rank(), Encoding::Rank(Box::new(ranks)))
            }
        };
        let codec = Self {
            comparison,
            encoding,
            max_offset,
        };
        let null_word = match comparison.accepts_null {
            [true, _] => 0,
            [false, true] => UNMATCHABLE - 1,
            [false, false] => UNMATCHABLE,
        };
        let words = codec.encode_values(&build, 1 + u64::from(comparison.is_strict), null_word)?;
        Ok((codec, words))
    }

    /// Returns the words of the `probe` operand. All are less than [`UNMATCHABLE`].
    pub fn encode_probe_values(&self, probe: &ArrayRef) -> Result<Vec<u64>, ArrowError> {
        let null_word = match self.comparison.accepts_null {
            [_, true] => UNMATCHABLE - 1,
            [_, false] => 0,
        };
        self.encode_values(&normalize_for_equality(probe)?, 1, null_word)
    }

    /// Returns `min_word` plus the offset of each value, which is reversed for an upper bound.
    fn encode_values(
        &self,
        values: &ArrayRef,
        min_word: u64,
        null_word: u64,
    ) -> Result<Vec<u64>, ArrowError> {
        // `!offset + max_offset + 1` is `max_offset - offset`.
        let (flipped_bits, addend) = match self.comparison.is_upper_bound {
            true => (u64::MAX, min_word + self.max_offset + 1),
            false => (0, min_word),
        };
        let to_word = move |offset: u64| (offset ^ flipped_bits).wrapping_add(addend);
        let mut words = match self.encoding {
            Encoding::Rank(ref ranks) => simd::map(&ranks.find_ranks(values)?, to_word),
            Encoding::Distance { min, max } => match OrderedNumbers::from_array(values) {
                OrderedNumbers::Narrow(numbers) => {
                    let (min, max) = (min as u64, max as u64);
                    simd::map(&numbers, move |n| to_word(n.max(min).min(max) - min))
                }
                OrderedNumbers::Wide(numbers) => simd::map(&numbers, move |n| {
                    to_word((n.max(min).min(max) - min) as u64)
                }),
            },
        };
        fill_nulls(&mut words, values.nulls(), null_word);
        Ok(words)
    }

    pub fn memory_size(&self) -> usize {
        match &self.encoding {
            Encoding::Distance { .. } => 0,
            Encoding::Rank(ranks) => ranks.memory_size(),
        }
    }
}
