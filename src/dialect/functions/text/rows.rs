//! Typed access to the arguments of a call, and the loops that build its result.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayAccessor, ArrayRef, BinaryArray, BinaryBuilder, Int32Array, StringViewArray,
    StringViewBuilder,
};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, exec_err, internal_datafusion_err};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};

use crate::dialect::functions::scalar::{Call, Parameters, Returns, STRING_TYPE};

pub const BINARY_TYPE: DataType = DataType::Binary;
pub const RETURNS_STRING: Returns = Returns::Fixed(STRING_TYPE);
pub const RETURNS_INT: Returns = Returns::Fixed(DataType::Int32);
pub const RETURNS_BOOLEAN: Returns = Returns::Fixed(DataType::Boolean);
pub const RETURNS_FIRST_TYPE: Returns = Returns::Custom(|types| Ok(types[0].clone()));

/// `count` required parameters of type `STRING`.
pub fn take_strings(count: usize) -> Parameters {
    Parameters::Fixed(vec![STRING_TYPE; count], count)
}

/// One required parameter of type `BINARY`.
pub fn take_binary() -> Parameters {
    Parameters::Fixed(vec![BINARY_TYPE], 1)
}

/// An argument's values. A constant is stored once, and every row reads it.
pub struct Column<A> {
    pub array: A,
    index_mask: usize,
}

pub type Strings = Column<StringViewArray>;
pub type Bytes = Column<BinaryArray>;
pub type Ints = Column<Int32Array>;

impl Column<ArrayRef> {
    pub fn from_value(value: &ColumnarValue) -> Result<Self> {
        let (array, index_mask) = match value {
            ColumnarValue::Scalar(value) => (value.to_array()?, 0),
            ColumnarValue::Array(array) => (Arc::clone(array), usize::MAX),
        };
        Ok(Self { array, index_mask })
    }

    pub fn downcast<A: Array + Clone + 'static>(&self) -> Result<Column<A>> {
        let array = self.array.as_any().downcast_ref::<A>().ok_or_else(|| {
            internal_datafusion_err!("unexpected argument type {}", self.array.data_type())
        })?;
        Ok(self.with_array(array.clone()))
    }
}

impl<A> Column<A> {
    /// The index in `array` of the value for `row`.
    #[inline]
    pub fn get_index(&self, row: usize) -> usize {
        row & self.index_mask
    }

    /// A column that is indexed as this one is.
    pub fn with_array<B>(&self, array: B) -> Column<B> {
        let index_mask = self.index_mask;
        Column { array, index_mask }
    }
}

impl<A: Array + Clone + 'static> Column<A> {
    pub fn read(call: &Call, index: usize) -> Result<Self> {
        Column::from_value(&call.arguments[index])?.downcast()
    }

    /// Reads the arguments from `first_index` on.
    pub fn read_all(call: &Call, first_index: usize) -> Result<Vec<Self>> {
        let indices = first_index..call.arguments.len();
        indices.map(|index| Self::read(call, index)).collect()
    }

    /// Reads the optional argument `index`.
    pub fn read_or<T>(call: &Call, index: usize, default: T) -> Result<Self>
    where
        A: FromIterator<Option<T>>,
    {
        if index < call.arguments.len() {
            return Self::read(call, index);
        }
        let array = A::from_iter([Some(default)]);
        let index_mask = 0;
        Ok(Self { array, index_mask })
    }

    /// The value for `row`, which is arbitrary if it is NULL.
    #[inline]
    pub fn get<'a>(&'a self, row: usize) -> <&'a A as ArrayAccessor>::Item
    where
        &'a A: ArrayAccessor,
    {
        ArrayAccessor::value(&&self.array, self.get_index(row))
    }

    #[inline]
    pub fn get_optional<'a>(&'a self, row: usize) -> Option<<&'a A as ArrayAccessor>::Item>
    where
        &'a A: ArrayAccessor,
    {
        (self.array.is_valid(self.get_index(row))).then(|| self.get(row))
    }
}

/// The rows of a result. Those that are NULL because of an argument are not computed.
pub struct Rows {
    pub count: usize,
    nulls: Option<NullBuffer>,
}

impl Rows {
    /// The result is NULL where any argument is.
    pub fn new(call: &Call) -> Self {
        Self::with_strict_arguments(call, call.arguments.len())
    }

    /// The result is NULL where any of the first `argument_count` arguments is.
    pub fn with_strict_arguments(call: &Call, argument_count: usize) -> Self {
        let count = call.row_count;
        let nulls = (call.arguments[..argument_count].iter())
            .filter_map(|argument| match argument {
                ColumnarValue::Scalar(value) => {
                    value.is_null().then(|| NullBuffer::new_null(count))
                }
                ColumnarValue::Array(array) => array.logical_nulls(),
            })
            .reduce(|left, right| NullBuffer::new(left.inner() & right.inner()));
        Self { count, nulls }
    }

    /// The result is NULL where `array` is.
    pub fn from_array(array: &dyn Array) -> Self {
        let (count, nulls) = (array.len(), array.logical_nulls());
        Self { count, nulls }
    }

    pub fn from_validity(validity: NullBuffer) -> Self {
        Self {
            count: validity.len(),
            nulls: Some(validity),
        }
    }

    #[inline]
    pub fn is_valid(&self, row: usize) -> bool {
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
    }

    /// Builds an array of type `A` from the value that `compute` returns for each row.
    pub fn map<A, T>(&self, mut compute: impl FnMut(usize) -> T) -> Result<ArrayRef>
    where
        A: Array + FromIterator<Option<T>> + 'static,
    {
        let values = (0..self.count).map(|row| self.is_valid(row).then(|| compute(row)));
        Ok(Arc::new(values.collect::<A>()))
    }

    /// Like [`Self::map`], for a `compute` that can fail or return NULL.
    pub fn try_map<A, T>(
        &self,
        mut compute: impl FnMut(usize) -> Result<Option<T>>,
    ) -> Result<ArrayRef>
    where
        A: Array + FromIterator<Option<T>> + 'static,
    {
        let mut first_error = None;
        let values = (0..self.count).map(|row| {
            if first_error.is_some() || !self.is_valid(row) {
                return None;
            }
            compute(row).unwrap_or_else(|error| {
                first_error = Some(error);
                None
            })
        });
        let array: ArrayRef = Arc::new(values.collect::<A>());
        first_error.map_or(Ok(array), Err)
    }

    /// Builds strings that `write` appends to an empty buffer. It returns false for NULL.
    pub fn write_strings(
        &self,
        mut write: impl FnMut(usize, &mut String) -> Result<bool>,
    ) -> Result<ArrayRef> {
        let mut builder = StringViewBuilder::with_capacity(self.count);
        let mut buffer = String::new();
        for row in 0..self.count {
            buffer.clear();
            if self.is_valid(row) && write(row, &mut buffer)? {
                builder.try_append_value(&buffer)?;
            } else {
                builder.append_null();
            }
        }
        Ok(Arc::new(builder.finish()))
    }

    /// Like [`Self::write_strings`], for binary values.
    pub fn write_bytes(
        &self,
        mut write: impl FnMut(usize, &mut Vec<u8>) -> Result<bool>,
    ) -> Result<ArrayRef> {
        let mut builder = BinaryBuilder::with_capacity(self.count, 0);
        let mut buffer = Vec::new();
        for row in 0..self.count {
            buffer.clear();
            if self.is_valid(row) && write(row, &mut buffer)? {
                check_length(builder.values_slice().len() + buffer.len())?;
                builder.append_value(&buffer);
            } else {
                builder.append_null();
            }
        }
        Ok(Arc::new(builder.finish()))
    }
}

/// Fails if `length` bytes or elements are too many for Arrow's 32-bit offsets.
pub fn check_length(length: usize) -> Result<()> {
    if length > i32::MAX as usize {
        return exec_err!("a function's result is too long: {length} bytes or elements");
    }
    Ok(())
}

/// Computes `call` with a `function` of DataFusion or datafusion-spark.
pub fn delegate_call(call: &Call, function: &ScalarUDF) -> Result<ArrayRef> {
    delegate_with_arguments(call, function, call.arguments.to_vec())
}

/// Like [`delegate_call`], with other arguments.
pub fn delegate_with_arguments(
    call: &Call,
    function: &ScalarUDF,
    args: Vec<ColumnarValue>,
) -> Result<ArrayRef> {
    let create_field = |data_type| Arc::new(Field::new("", data_type, true));
    let arg_fields = (args.iter().map(ColumnarValue::data_type).map(create_field)).collect();
    let result = function.inner().invoke_with_args(ScalarFunctionArgs {
        args,
        arg_fields,
        number_rows: call.row_count,
        return_field: create_field(call.return_type.clone()),
        config_options: Arc::clone(call.options),
    })?;
    Ok(cast(&result.into_array(call.row_count)?, call.return_type)?)
}
