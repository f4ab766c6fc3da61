//! A call of an aggregate or window function, from which its replacement is built.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, not_impl_err, plan_err};
use datafusion::logical_expr::expr::{
    AggregateFunction, NullTreatment, Sort, WindowFunction, WindowFunctionParams,
};
use datafusion::logical_expr::{AggregateUDF, Expr, WindowUDF, lit};

#[derive(Clone)]
pub struct AggregateCall {
    pub name: &'static str,
    /// Already cast to the parameter types.
    pub arguments: Vec<Expr>,
    pub argument_types: Vec<DataType>,
    pub return_type: DataType,
    pub is_distinct: bool,
    pub filter: Option<Expr>,
    /// The order of the aggregated values, from `ORDER BY` or `WITHIN GROUP`.
    pub order_by: Vec<Sort>,
    pub null_treatment: Option<NullTreatment>,
    /// The call's `OVER` clause. Only its partitioning, order and frame are used.
    pub window: Option<WindowFunctionParams>,
}

impl AggregateCall {
    pub fn get_argument(&self, index: usize) -> Expr {
        self.arguments[index].clone()
    }

    /// A NULL that passes the result type to a function.
    pub fn create_typed_null(&self) -> Result<Expr> {
        Ok(lit(ScalarValue::try_from(&self.return_type)?))
    }

    /// Whether rows leave the window frame as it advances.
    pub fn is_sliding(&self) -> bool {
        (self.window.as_ref()).is_some_and(|window| !window.window_frame.is_ever_expanding())
    }

    pub fn with_filter(mut self, condition: Expr) -> Self {
        self.filter = self.filter.into_iter().chain([condition]).reduce(Expr::and);
        self
    }

    /// Removes the optional `ignoreNulls` argument at `index`, and applies it as `IGNORE NULLS`.
    pub fn with_ignore_nulls_argument(mut self, index: usize) -> Result<Self> {
        match self.arguments.get(index) {
            None | Some(Expr::Literal(ScalarValue::Boolean(Some(false)), _)) => {}
            Some(Expr::Literal(ScalarValue::Boolean(Some(true)), _)) => {
                self.null_treatment = Some(NullTreatment::IgnoreNulls);
            }
            Some(_) => {
                return plan_err!(
                    "argument {} of {} must be TRUE or FALSE",
                    index + 1,
                    self.name
                );
            }
        }
        self.arguments.truncate(index);
        Ok(self)
    }

    /// Calls an order-insensitive `function` with the clauses of this call.
    pub fn call_aggregate(&self, function: Arc<AggregateUDF>, arguments: Vec<Expr>) -> Expr {
        self.call_ordered_aggregate(function, arguments, Vec::new())
    }

    /// Calls `function` with the clauses of this call. A call with a window has no `order_by`.
    pub fn call_ordered_aggregate(
        &self,
        function: Arc<AggregateUDF>,
        arguments: Vec<Expr>,
        order_by: Vec<Sort>,
    ) -> Expr {
        match &self.window {
            Some(window) => Expr::from(WindowFunction {
                fun: function.into(),
                params: self.create_window_parameters(window, arguments),
            }),
            None => Expr::AggregateFunction(AggregateFunction::new_udf(
                function,
                arguments,
                self.is_distinct,
                self.filter.clone().map(Box::new),
                order_by,
                self.null_treatment,
            )),
        }
    }

    pub fn call_window_function(
        &self,
        function: Arc<WindowUDF>,
        arguments: Vec<Expr>,
    ) -> Result<Expr> {
        match &self.window {
            Some(window) if !self.is_distinct && self.filter.is_none() => {
                Ok(Expr::from(WindowFunction {
                    fun: function.into(),
                    params: self.create_window_parameters(window, arguments),
                }))
            }
            _ => not_impl_err!("{} with OVER takes neither DISTINCT nor FILTER", self.name),
        }
    }

    fn create_window_parameters(
        &self,
        window: &WindowFunctionParams,
        arguments: Vec<Expr>,
    ) -> WindowFunctionParams {
        WindowFunctionParams {
            args: arguments,
            filter: self.filter.clone().map(Box::new),
            null_treatment: self.null_treatment,
            distinct: self.is_distinct,
            ..window.clone()
        }
    }
}
