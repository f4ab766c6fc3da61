//! Reads and builds arrays and maps. A kernel computes the indices of its result's elements, and
//! one gather copies them, so it works for every element type.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayBuilder, ArrayRef, AsArray, ListArray, MapArray, NullBufferBuilder,
    StringViewBuilder, StructArray, UInt32Array, make_array, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{cast, interleave, take};
use arrow::datatypes::{DataType, Field};
use arrow::row::{self, RowConverter, SortField};
use arrow::util::display::array_value_to_string;
use datafusion::common::{Result, exec_err, internal_err};
use datafusion::logical_expr::ColumnarValue;
use hashbrown::HashSet;

use crate::dialect::functions::scalar::Call;
use crate::dialect::functions::text::rows::{Column, Rows, check_length};
use crate::kernel::key::normalize_for_ordering;

/// An argument that is an array or a map. The elements of a map are its entries.
pub struct Lists {
    pub column: Column<ArrayRef>,
    /// Only the elements of this batch, even if the argument is a slice.
    pub elements: ArrayRef,
    offsets: OffsetBuffer<i32>,
}

impl Lists {
    pub fn read(call: &Call, index: usize) -> Result<Self> {
        Self::from_value(&call.arguments[index])
    }

    pub fn read_all(call: &Call) -> Result<Vec<Self>> {
        call.arguments.iter().map(Self::from_value).collect()
    }

    pub fn from_array(array: &ArrayRef) -> Result<Self> {
        Self::from_value(&ColumnarValue::Array(Arc::clone(array)))
    }

    pub fn from_value(value: &ColumnarValue) -> Result<Self> {
        let column = Column::from_value(value)?;
        let (offsets, elements): (_, &dyn Array) = match column.array.data_type() {
            DataType::List(_) => {
                let lists = column.array.as_list::<i32>();
                (lists.offsets().clone(), lists.values().as_ref())
            }
            DataType::Map(..) => (
                column.array.as_map().offsets().clone(),
                column.array.as_map().entries(),
            ),
            other => return internal_err!("expected a list or a map, found {other}"),
        };
        let (start, end) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
        let elements = elements.slice(start, end - start);
        Ok(Self {
            column,
            elements,
            offsets,
        })
    }

    pub fn is_valid(&self, row: usize) -> bool {
        self.column.array.is_valid(self.column.get_index(row))
    }

    /// The indices in `elements` for `row`. A NULL has none.
    #[inline]
    pub fn get_range(&self, row: usize) -> Range<usize> {
        let get_offset = |index: usize| (self.offsets[index] - self.offsets[0]) as usize;
        let index = self.column.get_index(row);
        get_offset(index)..get_offset(index + usize::from(self.is_valid(row)))
    }

    /// The keys and the values of a map's entries.
    pub fn get_entries(&self) -> (&ArrayRef, &ArrayRef) {
        let entries = self.elements.as_struct();
        (entries.column(0), entries.column(1))
    }
}

/// The offsets and the validity of a result that is an array or a map.
pub struct ListShape {
    offsets: OffsetBuffer<i32>,
    nulls: Option<NullBuffer>,
}

impl ListShape {
    /// `append_row` returns the number of elements in all rows so far, or `None` for NULL.
    pub fn build(
        rows: &Rows,
        mut append_row: impl FnMut(usize) -> Result<Option<usize>>,
    ) -> Result<Self> {
        let mut offsets = Vec::with_capacity(rows.count + 1);
        let (mut nulls, mut end) = (NullBufferBuilder::new(rows.count), 0);
        offsets.push(0);
        for row in 0..rows.count {
            let new_end = if rows.is_valid(row) {
                append_row(row)?
            } else {
                None
            };
            nulls.append(new_end.is_some());
            end = new_end.unwrap_or(end);
            check_length(end)?;
            offsets.push(end as i32);
        }
        Ok(Self {
            offsets: OffsetBuffer::new(offsets.into()),
            nulls: nulls.finish(),
        })
    }

    pub fn into_list(self, elements: ArrayRef) -> Result<ArrayRef> {
        let field = Arc::new(Field::new_list_field(elements.data_type().clone(), true));
        Ok(Arc::new(ListArray::try_new(
            field,
            self.offsets,
            elements,
            self.nulls,
        )?))
    }

    pub fn into_map(
        self,
        map_type: &DataType,
        keys: ArrayRef,
        values: ArrayRef,
    ) -> Result<ArrayRef> {
        let DataType::Map(entries_field, is_sorted) = map_type else {
            return internal_err!("expected a map type, found {map_type}");
        };
        let DataType::Struct(fields) = entries_field.data_type() else {
            return internal_err!("expected a struct type, found {entries_field}");
        };
        let entries = StructArray::try_new(fields.clone(), vec![keys, values], None)?;
        let field = Arc::clone(entries_field);
        Ok(Arc::new(MapArray::try_new(
            field,
            self.offsets,
            entries,
            self.nulls,
            *is_sorted,
        )?))
    }

    /// Like [`Self::into_map`], but a NULL or duplicate key is an error of `function`.
    pub fn into_checked_map(
        self,
        function: &str,
        map_type: &DataType,
        keys: ArrayRef,
        values: ArrayRef,
    ) -> Result<ArrayRef> {
        if keys.logical_null_count() > 0 {
            return exec_err!("{function}: a map key is NULL");
        }
        let (encoded, mut seen) = (Keys::encode(&keys)?, HashSet::new());
        for &[start, end] in self.offsets.array_windows() {
            seen.clear();
            if let Some(index) =
                (start as usize..end as usize).find(|&index| !seen.insert(encoded.get(index)))
            {
                let key = array_value_to_string(&keys, index)?;
                return exec_err!("{function}: the map key '{key}' occurs twice");
            }
        }
        self.into_map(map_type, Arc::clone(&encoded.normalized), values)
    }
}

/// An element's source and its index in that source.
pub type ElementIndex = (usize, usize);

/// Calls `select` for each row to append the indices of its elements. It returns false for NULL.
pub fn select_elements(
    rows: &Rows,
    mut select: impl FnMut(usize, &mut Vec<ElementIndex>) -> Result<bool>,
) -> Result<(ListShape, Vec<ElementIndex>)> {
    let mut indices = Vec::new();
    let shape = ListShape::build(rows, |row| {
        Ok(select(row, &mut indices)?.then_some(indices.len()))
    })?;
    Ok((shape, indices))
}

/// The source with which [`gather_elements`] yields NULL.
pub const NULL_ELEMENT: ElementIndex = (usize::MAX, 0);

/// Copies elements from `sources`, of which there is at least one.
pub fn gather_elements(sources: &[&ArrayRef], indices: &[ElementIndex]) -> Result<ArrayRef> {
    let mut sources: Vec<&dyn Array> = sources.iter().map(|source| source.as_ref()).collect();
    if !indices.contains(&NULL_ELEMENT) {
        return Ok(interleave(&sources, indices)?);
    }
    let (null, null_source) = (new_null_array(sources[0].data_type(), 1), sources.len());
    sources.push(&null);
    let indices = indices
        .iter()
        .map(|&(source, index)| (source.min(null_source), index));
    Ok(interleave(&sources, &indices.collect::<Vec<_>>())?)
}

/// Builds the arrays of `call`, which are NULL where an argument is, from elements of `sources`.
pub fn gather_lists(
    call: &Call,
    sources: &[&ArrayRef],
    select: impl FnMut(usize, &mut Vec<ElementIndex>) -> Result<bool>,
) -> Result<ArrayRef> {
    let (shape, indices) = select_elements(&Rows::new(call), select)?;
    shape.into_list(gather_elements(sources, &indices)?)
}

/// Returns one element of `source` for each row: the one that `select` returns, or NULL.
pub fn gather_rows(
    rows: &Rows,
    source: &ArrayRef,
    mut select: impl FnMut(usize) -> Result<Option<usize>>,
) -> Result<ArrayRef> {
    let indices =
        rows.try_map::<UInt32Array, _>(|row| Ok(select(row)?.map(|index| index as u32)))?;
    if source.is_empty() {
        return Ok(new_null_array(source.data_type(), rows.count));
    }
    Ok(take(source, &indices, None)?)
}

/// Builds arrays of strings. `append` adds the elements of a row, or returns false for NULL.
pub fn build_string_lists(
    call: &Call,
    mut append: impl FnMut(usize, &mut StringViewBuilder) -> Result<bool>,
) -> Result<ArrayRef> {
    let mut elements = StringViewBuilder::with_capacity(call.row_count);
    let shape = ListShape::build(&Rows::new(call), |row| {
        Ok(append(row, &mut elements)?.then(|| elements.len()))
    })?;
    shape.into_list(Arc::new(elements.finish()))
}

/// Values encoded as bytes that compare as Spark compares the values, with NULL first.
pub struct Keys {
    /// The values, with one representation of zero and of NaN.
    pub normalized: ArrayRef,
    rows: row::Rows,
    nulls: Option<NullBuffer>,
}

impl Keys {
    pub fn encode(values: &ArrayRef) -> Result<Self> {
        let normalized = normalize_values(values)?;
        let converter = RowConverter::new(vec![SortField::new(normalized.data_type().clone())])?;
        Ok(Self {
            rows: converter.convert_columns(&[Arc::clone(&normalized)])?,
            normalized,
            nulls: values.logical_nulls(),
        })
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        self.rows.row(index).data()
    }

    #[inline]
    pub fn is_null(&self, index: usize) -> bool {
        self.nulls
            .as_ref()
            .is_some_and(|nulls| nulls.is_null(index))
    }
}

/// Makes all zeros equal and all NaNs equal, at any depth.
fn normalize_values(values: &ArrayRef) -> Result<ArrayRef> {
    Ok(match values.data_type() {
        DataType::List(_) | DataType::Struct(_) => {
            let data = values.to_data();
            let children = data
                .child_data()
                .iter()
                .map(|child| Ok(normalize_values(&make_array(child.clone()))?.into_data()));
            let children = children.collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        float if float.is_floating() => cast(&normalize_for_ordering(values)?, float)?,
        _ => Arc::clone(values),
    })
}
