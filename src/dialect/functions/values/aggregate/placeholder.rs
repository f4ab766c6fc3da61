//! Functions that have a signature, but are replaced before they are executed.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::function::{
    AccumulatorArgs, PartitionEvaluatorArgs, WindowUDFFieldArgs,
};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Expr, PartitionEvaluator, Signature, Volatility,
    WindowUDF, WindowUDFImpl,
};

use super::call::AggregateCall;
use crate::dialect::functions::values::arguments::{CoerceTypes, GetReturnType};
use crate::dialect::functions::values::identity::identify_by_name;

/// The optional clause that an aggregate function accepts.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Clause {
    None,
    IgnoreNulls,
    /// DataFusion passes the clause's sort key as argument 0.
    WithinGroup,
}

#[derive(Debug, Clone)]
pub struct Placeholder {
    pub name: &'static str,
    /// Builds the replacement, which must have the type that `get_return_type` reports.
    pub expand: fn(AggregateCall) -> Result<Expr>,
    coerce_types: CoerceTypes,
    get_return_type: GetReturnType,
    clause: Clause,
    signature: Signature,
}

impl Placeholder {
    pub fn new(
        name: &'static str,
        coerce_types: CoerceTypes,
        get_return_type: GetReturnType,
        expand: fn(AggregateCall) -> Result<Expr>,
    ) -> Self {
        Self {
            name,
            expand,
            coerce_types,
            get_return_type,
            clause: Clause::None,
            signature: Signature::user_defined(Volatility::Immutable),
        }
    }

    pub fn with_clause(self, clause: Clause) -> Self {
        Self { clause, ..self }
    }

    /// The same function under another name. DataFusion would give all calls of an alias that have
    /// the same arguments one column name, whatever their other clauses.
    pub fn with_name(&self, name: &'static str) -> Self {
        Self {
            name,
            ..self.clone()
        }
    }

    pub fn into_aggregate(self) -> Arc<AggregateUDF> {
        Arc::new(AggregateUDF::new_from_impl(self))
    }

    pub fn into_window_function(self) -> Arc<WindowUDF> {
        Arc::new(WindowUDF::new_from_impl(self))
    }

    fn report_not_expanded<T>(&self) -> Result<T> {
        plan_err!(
            "{} of the hive dialect needs the analyzer rules of with_mapjoin",
            self.name
        )
    }
}

identify_by_name!(Placeholder);

impl AggregateUDFImpl for Placeholder {
    fn name(&self) -> &str {
        self.name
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

    fn supports_null_handling_clause(&self) -> bool {
        self.clause == Clause::IgnoreNulls
    }

    fn supports_within_group_clause(&self) -> bool {
        self.clause == Clause::WithinGroup
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.report_not_expanded()
    }
}

impl WindowUDFImpl for Placeholder {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        (self.coerce_types)(types)
    }

    fn field(&self, arguments: WindowUDFFieldArgs) -> Result<FieldRef> {
        let fields = arguments.input_fields().iter();
        let types: Vec<_> = fields.map(|field| field.data_type().clone()).collect();
        Ok(Field::new(arguments.name(), (self.get_return_type)(&types)?, true).into())
    }

    fn partition_evaluator(
        &self,
        _: PartitionEvaluatorArgs,
    ) -> Result<Box<dyn PartitionEvaluator>> {
        self.report_not_expanded()
    }
}
