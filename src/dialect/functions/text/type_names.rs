//! `typeof`.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::StringViewArray;
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::ScalarUDF;

use super::rows::RETURNS_STRING;
use crate::dialect::cast::{format_type, get_element_field, get_entry_fields};
use crate::dialect::functions::scalar::{Parameters, define_function};

pub fn define_functions() -> Vec<Arc<ScalarUDF>> {
    let parameters = Parameters::Custom(|types| match types {
        [_] => Ok(types.to_vec()),
        _ => plan_err!("the function takes one argument"),
    });
    vec![define_function(
        &["typeof"],
        parameters,
        RETURNS_STRING,
        |call| {
            let name = format_spark_type(&call.arguments[0].data_type())?;
            Ok(Arc::new(StringViewArray::from_iter_values(repeat_n(
                name,
                call.row_count,
            ))))
        },
    )]
}

fn format_spark_type(data_type: &DataType) -> Result<String> {
    let format_field = |field: &FieldRef| format_spark_type(field.data_type());
    Ok(match data_type {
        DataType::Struct(fields) => {
            let fields = fields
                .iter()
                .map(|field| Ok(format!("{}:{}", field.name(), format_field(field)?)));
            format!("struct<{}>", fields.collect::<Result<Vec<_>>>()?.join(","))
        }
        // Spark's name has the interval's first and last fields, which Arrow's types lack.
        DataType::Interval(_) | DataType::Duration(_) => {
            return plan_err!("typeof does not support intervals");
        }
        _ if let Some(element) = get_element_field(data_type) => {
            format!("array<{}>", format_field(element)?)
        }
        _ if let Some((key, value)) = get_entry_fields(data_type) => {
            format!("map<{},{}>", format_field(key)?, format_field(value)?)
        }
        _ => format_type(data_type).to_lowercase(),
    })
}
