//! Adds to a scalar function what depends on the literals in and around a call.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

use super::identity::identify_by_name;
use crate::dialect::functions::scalar::{Call, Parameters, define_function};
use crate::dialect::functions::text::rows::RETURNS_FIRST_TYPE;

/// Finds the range of an argument for which a call with the given arguments equals a literal.
type FindPreimage = fn(&[Expr], &Expr, &SimplifyContext) -> Result<PreimageResult>;

/// A function whose return type depends on both the types and the literal values of its arguments.
#[derive(Debug)]
pub struct LiteralTypedFunction {
    name: &'static str,
    /// Its return type is unused.
    function: Arc<ScalarUDF>,
    get_return_type: fn(&ReturnFieldArgs) -> Result<DataType>,
    find_preimage: FindPreimage,
}

impl LiteralTypedFunction {
    /// Creates the function named `names[0]`. The other names are its aliases.
    pub fn new(
        names: &[&'static str],
        parameters: Parameters,
        get_return_type: fn(&ReturnFieldArgs) -> Result<DataType>,
        kernel: fn(&Call) -> Result<ArrayRef>,
    ) -> Self {
        Self {
            name: names[0],
            function: define_function(names, parameters, RETURNS_FIRST_TYPE, kernel),
            get_return_type,
            find_preimage: |_, _, _| Ok(PreimageResult::None),
        }
    }

    pub fn with_preimage(self, find_preimage: FindPreimage) -> Self {
        Self {
            find_preimage,
            ..self
        }
    }

    pub fn build(self) -> Arc<ScalarUDF> {
        Arc::new(self.into())
    }
}

identify_by_name!(LiteralTypedFunction);

impl ScalarUDFImpl for LiteralTypedFunction {
    fn name(&self) -> &str {
        self.name
    }

    fn aliases(&self) -> &[String] {
        self.function.aliases()
    }

    fn signature(&self) -> &Signature {
        self.function.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.function.coerce_types(types)
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        plan_err!("the type of {} depends on its literal arguments", self.name)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Field::new(self.name, (self.get_return_type)(&arguments)?, true).into())
    }

    fn preimage(
        &self,
        arguments: &[Expr],
        literal: &Expr,
        context: &SimplifyContext,
    ) -> Result<PreimageResult> {
        (self.find_preimage)(arguments, literal, context)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        self.function.invoke_with_args(call)
    }
}
