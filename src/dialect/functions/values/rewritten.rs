//! Scalar functions that the optimizer replaces with another expression.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use super::arguments::{CoerceTypes, GetReturnType};
use super::identity::identify_by_name;

/// Builds an expression of the function's return type from the coerced arguments.
type Rewrite = fn(Vec<Expr>, &SimplifyContext) -> Result<Expr>;

#[derive(Debug)]
struct RewrittenFunction {
    name: &'static str,
    aliases: Vec<String>,
    coerce_types: CoerceTypes,
    get_return_type: GetReturnType,
    rewrite: Rewrite,
    signature: Signature,
}

/// Creates the function named `names[0]`. The other names are its aliases.
pub fn define_rewritten_function(
    names: &[&'static str],
    coerce_types: CoerceTypes,
    get_return_type: GetReturnType,
    rewrite: Rewrite,
) -> Arc<ScalarUDF> {
    Arc::new(ScalarUDF::new_from_impl(RewrittenFunction {
        name: names[0],
        aliases: names[1..].iter().map(ToString::to_string).collect(),
        coerce_types,
        get_return_type,
        rewrite,
        // A replacement may depend on the query's start time.
        signature: Signature::user_defined(Volatility::Stable),
    }))
}

identify_by_name!(RewrittenFunction);

impl ScalarUDFImpl for RewrittenFunction {
    fn name(&self) -> &str {
        self.name
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        (self.coerce_types)(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        (self.get_return_type)(types)
    }

    fn short_circuits(&self) -> bool {
        true
    }

    fn simplify(
        &self,
        arguments: Vec<Expr>,
        context: &SimplifyContext,
    ) -> Result<ExprSimplifyResult> {
        (self.rewrite)(arguments, context).map(ExprSimplifyResult::Simplified)
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        plan_err!(
            "{} needs the optimizer rule simplify_expressions",
            self.name
        )
    }
}
