//! Classifies calls by the functions of a session.

use std::collections::HashSet;

use datafusion::execution::SessionState;
use datafusion::logical_expr::Volatility;
use datafusion::sql::sqlparser::ast::Expr;

use crate::hiveql::syntax::get_call_name;

pub struct FunctionNames {
    pub(super) aggregates: HashSet<String>,
    volatile_scalars: HashSet<String>,
}

impl FunctionNames {
    pub fn new(state: &SessionState) -> Self {
        let scalars = state.scalar_functions().iter();
        let volatile_scalars =
            scalars.filter(|(_, function)| function.signature().volatility == Volatility::Volatile);
        Self {
            aggregates: state.aggregate_functions().keys().cloned().collect(),
            volatile_scalars: volatile_scalars.map(|(name, _)| name.clone()).collect(),
        }
    }

    /// Whether `expr` calls an aggregate function without `OVER`.
    pub fn is_aggregate(&self, expr: &Expr) -> bool {
        get_call_name(expr).is_some_and(|name| self.aggregates.contains(&name))
    }

    pub fn is_volatile(&self, expr: &Expr) -> bool {
        get_call_name(expr).is_some_and(|name| self.volatile_scalars.contains(&name))
    }
}
