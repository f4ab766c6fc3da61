//! Makes -0.0 and 0.0 equal in a window's `PARTITION BY` and `ORDER BY`, as they are in `GROUP BY`.

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, lit};
use datafusion::optimizer::AnalyzerRule;

#[derive(Debug)]
pub struct NormalizeWindowKeys;

impl AnalyzerRule for NormalizeWindowKeys {
    fn name(&self) -> &str {
        "normalize_window_keys"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let plan = plan.transform_up_with_subqueries(|mut node| {
            let LogicalPlan::Window(window) = &mut node else {
                return Ok(Transformed::no(node));
            };
            for function in &mut window.window_expr {
                let name = NamePreserver::new_for_projection().save(function);
                let normalized = std::mem::take(function)
                    .transform_down(|expr| normalize_keys(expr, window.input.schema()))?;
                *function = name.restore(normalized.data);
            }
            Ok(Transformed::yes(node))
        })?;
        Ok(plan.data)
    }
}

fn normalize_keys(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    if let Expr::WindowFunction(window) = &mut expr {
        let order_by = window.params.order_by.iter_mut().map(|key| &mut key.expr);
        for key in window.params.partition_by.iter_mut().chain(order_by) {
            let data_type = key.get_type(schema)?;
            if data_type.is_floating() {
                // -0.0 + 0.0 is 0.0.
                *key = std::mem::take(key) + lit(ScalarValue::new_zero(&data_type)?);
            }
        }
    }
    Ok(Transformed::yes(expr))
}
