//! Plans `array[index]`, `map[key]` and `struct.field`.

use arrow::datatypes::DataType;
use datafusion::common::{Result, plan_err};
use datafusion::functions::core::get_field;
use datafusion::logical_expr::{Expr, lit};

use super::builder::ExprBuilder;
use crate::common::fields::find_field;
use crate::dialect::cast::{format_type, get_element_field, get_entry_fields};
use crate::dialect::operators::OPERATORS;

impl ExprBuilder<'_> {
    /// Plans `base[key]`, which is NULL for a missing index or key.
    pub fn plan_subscript(&self, base: Expr, key: Expr) -> Result<Expr> {
        let (base_type, key_type) = (self.get_type(&base)?, self.get_type(&key)?);
        let name = key.as_literal().and_then(|key| key.try_as_str()?);
        match &base_type {
            DataType::Null => Ok(base),
            DataType::Struct(fields) if let Some(name) = name => match find_field(fields, name)? {
                Some(index) => Ok(get_field().call(vec![base, lit(fields[index].name())])),
                None => plan_err!("the struct has no field {name}"),
            },
            _ if let Some((key_field, _)) = get_entry_fields(&base_type) => {
                let key = self.coerce(key, key_field.data_type())?;
                Ok(OPERATORS.get_map_value.call(vec![base, key]))
            }
            _ if get_element_field(&base_type).is_some()
                && (key_type.is_integer() || key_type.is_null()) =>
            {
                Ok(OPERATORS
                    .get_element
                    .call(vec![base, self.coerce(key, &DataType::Int64)?]))
            }
            _ => plan_err!(
                "a value of type {} takes no subscript or field of type {}",
                format_type(&base_type),
                format_type(&key_type)
            ),
        }
    }
}
