//! Plans the expressions over Hive maps, structs and `CHAR` that DataFusion does not handle.

use arrow::datatypes::{DataType, Field};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, DFSchema, Result, ScalarValue, TableReference};
use datafusion::functions::core::get_field;
use datafusion::functions_nested::expr_fn::{array_element, map_extract};
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawFieldAccessExpr};
use datafusion::logical_expr::{Case, Expr, ExprSchemable, GetFieldAccess, Operator, lit};

use crate::common::fields::{find_field, is_char};

#[derive(Debug)]
pub struct HiveTypePlanner;

impl ExprPlanner for HiveTypePlanner {
    fn plan_field_access(
        &self,
        access: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        let key = match &access.field_access {
            GetFieldAccess::NamedStructField { name } => lit(name.clone()),
            GetFieldAccess::ListIndex { key } => key.as_ref().clone(),
            GetFieldAccess::ListRange { .. } => return Ok(PlannerResult::Original(access)),
        };
        let data_type = access.expr.get_type(schema).unwrap_or(DataType::Null);
        Ok(
            match plan_keyed_access(access.expr.clone(), &data_type, key)? {
                Some((planned, _)) => PlannerResult::Planned(planned),
                None => PlannerResult::Original(access),
            },
        )
    }

    fn plan_compound_identifier(
        &self,
        field: &Field,
        qualifier: Option<&TableReference>,
        names: &[String],
    ) -> Result<PlannerResult<Vec<Expr>>> {
        let mut current = (
            Expr::Column(Column::from((qualifier, field))),
            field.data_type().clone(),
        );
        for name in names {
            match plan_keyed_access(current.0, &current.1, lit(name))? {
                Some(next) => current = next,
                None => return Ok(PlannerResult::Original(Vec::new())),
            }
        }
        Ok(PlannerResult::Planned(current.0))
    }
}

/// Returns `base[key]` and its type if `base` is a map, or a struct with a field that matches `key`
/// case-insensitively.
fn plan_keyed_access(
    base: Expr,
    data_type: &DataType,
    key: Expr,
) -> Result<Option<(Expr, DataType)>> {
    let call_get_field = |base, name: ScalarValue| get_field().call(vec![base, lit(name)]);
    Ok(match data_type {
        DataType::Struct(fields)
            if let Some(Some(Some(name))) = key.as_literal().map(ScalarValue::try_as_str) =>
        {
            let field = find_field(fields, name)?.map(|index| &fields[index]);
            field.map(|field| {
                (
                    call_get_field(base, field.name().as_str().into()),
                    field.data_type().clone(),
                )
            })
        }
        DataType::Map(entry, _) if let DataType::Struct(entry_fields) = entry.data_type() => {
            // `get_field` accepts only a literal, and compares it with the map keys without
            // casting.
            let key_type = entry_fields[0].data_type();
            let cast_literal = |literal: &ScalarValue| {
                let cast = literal
                    .cast_to(key_type)
                    .ok()
                    .filter(|cast| !cast.is_null())?;
                (cast.cast_to(&literal.data_type()).ok()? == *literal).then_some(cast)
            };
            let value = match key.as_literal().and_then(cast_literal) {
                Some(key) => call_get_field(base, key),
                None if key_type.is_integer()
                    && key
                        .as_literal()
                        .is_some_and(|key| key.data_type().is_integer()) =>
                {
                    lit(ScalarValue::try_new_null(entry_fields[1].data_type())?)
                }
                None => array_element(map_extract(base, key), lit(1i64)),
            };
            Some((value, entry_fields[1].data_type().clone()))
        }
        _ => None,
    })
}

/// Trims trailing spaces from literals that are compared with a `CHAR` value, because scans strip
/// `CHAR` padding.
impl FunctionRewrite for HiveTypePlanner {
    fn name(&self) -> &str {
        "trim_char_literals"
    }

    fn rewrite(
        &self,
        mut expr: Expr,
        schema: &DFSchema,
        _: &ConfigOptions,
    ) -> Result<Transformed<Expr>> {
        use Operator::*;
        let operands: Vec<&mut Expr> = match &mut expr {
            Expr::BinaryExpr(binary)
                if matches!(
                    binary.op,
                    Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom
                ) =>
            {
                vec![&mut binary.left, &mut binary.right]
            }
            Expr::Between(between) => vec![&mut between.expr, &mut between.low, &mut between.high],
            Expr::InList(list) => std::iter::once(list.expr.as_mut())
                .chain(&mut list.list)
                .collect(),
            Expr::Case(Case {
                expr: Some(value),
                when_then_expr,
                ..
            }) => {
                let whens = when_then_expr.iter_mut().map(|(when, _)| when.as_mut());
                std::iter::once(value.as_mut()).chain(whens).collect()
            }
            _ => return Ok(Transformed::no(expr)),
        };
        let is_padded = |operand: &Expr| {
            operand
                .as_literal()
                .and_then(|value| value.try_as_str()?)
                .is_some_and(|text| text.ends_with(' '))
        };
        let is_char_value = |operand: &Expr| {
            !matches!(operand, Expr::Cast(_) | Expr::TryCast(_))
                && operand
                    .to_field(schema)
                    .is_ok_and(|(_, field)| is_char(&field))
        };
        if !operands.iter().any(|operand| is_padded(operand))
            || !operands.iter().any(|operand| is_char_value(operand))
        {
            return Ok(Transformed::no(expr));
        }
        for operand in operands {
            if let Some(Some(Some(text))) = operand.as_literal().map(ScalarValue::try_as_str) {
                *operand = lit(text.trim_end_matches(' '));
            }
        }
        Ok(Transformed::yes(expr))
    }
}
