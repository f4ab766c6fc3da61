//! Plans comparisons, `IN`, `BETWEEN`, `LIKE` and `CASE`.

use std::mem::take;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{
    Between, Case, Expr, Like, LogicalPlan, Operator, Projection, Subquery, binary_expr, lit,
};
use itertools::Itertools;

use super::builder::{ExprBuilder, reject_operands};
use crate::dialect::cast::{CastMode, contains_type, format_type, normalize_type};
use crate::dialect::coercion::find_comparison_type;
use crate::dialect::operators::OPERATORS;

impl ExprBuilder<'_> {
    /// Plans `=`, `<`, `<=>` or another comparison.
    pub fn plan_comparison(
        &self,
        mut left: Expr,
        operator: Operator,
        mut right: Expr,
    ) -> Result<Expr> {
        let [left_type, right_type] = self.get_operand_types(&left, &right)?;
        let Some(target) = find_comparison_type(&left_type, &right_type) else {
            return reject_operands(&left_type, operator, &right_type);
        };
        match left.as_literal() {
            Some(_) => self.coerce_operands(&mut right, vec![&mut left], &target)?,
            None => self.coerce_operands(&mut left, vec![&mut right], &target)?,
        }
        Ok(binary_expr(left, operator, right))
    }

    /// Casts `value` and the `others` with which it is compared to `target`. If only its
    /// representation differs from `target`, as a dictionary's does, and the `others` are literals
    /// that it can represent, they are cast instead.
    fn coerce_operands<'a>(
        &self,
        value: &'a mut Expr,
        mut others: Vec<&'a mut Expr>,
        target: &DataType,
    ) -> Result<()> {
        // DataFusion compares the floats within a nested value by their bits.
        if target.is_nested() && contains_type(target, DataType::is_floating) {
            for operand in others.into_iter().chain([value]) {
                let coerced = self.coerce(take(operand), target)?;
                *operand = OPERATORS.normalize_floats.call(vec![coerced]);
            }
            return Ok(());
        }
        let value_type = self.get_type(value)?;
        let is_literal_or_char = |other: &&mut Expr| {
            other.as_literal().is_some() || matches!(self.get_char_length(other), Ok(Some(_)))
        };
        if target.is_string()
            && self.get_char_length(value)?.is_some()
            && others.iter().all(is_literal_or_char)
        {
            // Neither side is padded: `HiveTypePlanner` trims the literals.
            let mut literals = others
                .into_iter()
                .filter(|other| other.as_literal().is_some());
            return literals.try_for_each(|literal| self.coerce_in_place(literal, target));
        }
        others
            .iter_mut()
            .try_for_each(|other| self.coerce_in_place(other, target))?;
        if value_type != *target
            && normalize_type(&value_type) == *target
            && self.narrow_literals(&mut others, &value_type)
        {
            return Ok(());
        }
        self.coerce_in_place(value, target)
    }

    /// Casts `exprs` to `target` if all are literals that the inverse cast restores, and returns
    /// whether they were.
    fn narrow_literals(&self, exprs: &mut [&mut Expr], target: &DataType) -> bool {
        let narrow_literal = |expr: &&mut Expr| {
            let value = expr.as_literal()?;
            let narrowed = self.convert_literal(value, target, CastMode::Try).ok()?;
            let restored = self.convert_literal(&narrowed, &value.data_type(), CastMode::Try);
            (restored.ok()? == *value).then(|| lit(narrowed))
        };
        let narrowed: Option<Vec<_>> = exprs.iter().map(narrow_literal).collect();
        (narrowed.map(|narrowed| {
            exprs
                .iter_mut()
                .zip(narrowed)
                .for_each(|(expr, narrowed)| **expr = narrowed)
        }))
        .is_some()
    }

    pub(super) fn plan_between(&self, between: Between) -> Result<Expr> {
        let Between {
            expr,
            negated,
            low,
            high,
        } = between;
        let lower = self.plan_comparison(*expr.clone(), Operator::GtEq, *low)?;
        let upper = self.plan_comparison(*expr, Operator::LtEq, *high)?;
        Ok(match (lower, upper) {
            (Expr::BinaryExpr(lower), Expr::BinaryExpr(upper)) if lower.left == upper.left => {
                Expr::Between(Between::new(lower.left, negated, lower.right, upper.right))
            }
            (lower, upper) if negated => !lower.and(upper),
            (lower, upper) => lower.and(upper),
        })
    }

    pub(super) fn plan_in_list(&self, mut list: InList) -> Result<Expr> {
        let value_type = self.get_type(&list.expr)?;
        let item_types = list.list.iter().map(|item| self.get_type(item));
        let types: Vec<_> = std::iter::once(Ok(value_type.clone()))
            .chain(item_types)
            .try_collect()?;
        let target = Self::require_wider_type(&types, "IN")?;
        let mut items = Vec::from_iter(&mut list.list);
        // Distinct dates or integers have distinct strings, so the column need not be cast.
        if target.is_string() && (value_type.is_integer() || value_type == DataType::Date32) {
            items
                .iter_mut()
                .try_for_each(|item| self.coerce_in_place(item, &target))?;
            if self.narrow_literals(&mut items, &value_type) {
                return Ok(Expr::InList(list));
            }
        }
        self.coerce_operands(&mut list.expr, items, &target)?;
        Ok(Expr::InList(list))
    }

    /// Casts `value` and the column of `subquery` to the type that `find_type` returns for theirs.
    pub(super) fn coerce_subquery(
        &self,
        value: &mut Expr,
        subquery: &mut Subquery,
        find_type: impl Fn(&DataType, &DataType) -> Option<DataType>,
    ) -> Result<()> {
        let input = Arc::clone(&subquery.subquery);
        let [column] = &input.schema().columns()[..] else {
            return Ok(());
        };
        let (inner, column) = (
            ExprBuilder {
                schema: input.schema(),
                zone: self.zone,
            },
            Expr::Column(column.clone()),
        );
        let (value_type, column_type) = (self.get_type(value)?, inner.get_type(&column)?);
        let Some(target) = find_type(&value_type, &column_type) else {
            return reject_operands(&value_type, Operator::Eq, &column_type);
        };
        if self.get_char_length(value)?.is_some() && inner.get_char_length(&column)?.is_some() {
            return Ok(());
        }
        self.coerce_in_place(value, &target)?;
        let coerced = inner.coerce(column.clone(), &target)?;
        if coerced != column {
            let name = input.schema().field(0).name();
            let projection = Projection::try_new(vec![coerced.alias(name)], Arc::clone(&input))?;
            subquery.subquery = Arc::new(LogicalPlan::Projection(projection));
        }
        Ok(())
    }

    pub(super) fn coerce_like(&self, like: &mut Like) -> Result<()> {
        for operand in [&mut like.expr, &mut like.pattern] {
            let data_type = self.get_type(operand)?;
            **operand = match normalize_type(&data_type) {
                _ if data_type.is_nested() => {
                    return plan_err!("LIKE does not apply to {}", format_type(&data_type));
                }
                DataType::Utf8View => self.pad_char(take(operand))?,
                _ => self.coerce(take(operand), &DataType::Utf8View)?,
            };
        }
        // DataFusion supports only the backslash as the escape character.
        if let Some(escape) = like.escape_char.filter(|&escape| escape != '\\')
            && let Some(Some(Some(pattern))) =
                like.pattern.as_literal().map(|value| value.try_as_str())
        {
            let (mut translated, mut chars) = (String::new(), pattern.chars());
            while let Some(c) = chars.next() {
                match c {
                    _ if c == escape => match chars.next() {
                        Some(escaped) => translated.extend(['\\', escaped]),
                        None => {
                            return plan_err!(
                                "the pattern '{pattern}' ends with its escape character"
                            );
                        }
                    },
                    '\\' => translated.push_str(r"\\"),
                    _ => translated.push(c),
                }
            }
            (*like.pattern, like.escape_char) = (lit(translated), None);
        }
        Ok(())
    }

    pub(super) fn plan_case(&self, mut case: Case) -> Result<Expr> {
        if let Some(value) = case.expr.take() {
            let mut values = Vec::new();
            for (condition, _) in &mut case.when_then_expr {
                **condition =
                    self.plan_comparison(*value.clone(), Operator::Eq, take(condition))?;
                if let Expr::BinaryExpr(equality) = condition.as_ref() {
                    values.push(equality.left.clone());
                }
            }
            // The operand is evaluated once if every branch casts it in the same way.
            if let Ok(value) = values.into_iter().all_equal_value() {
                case.expr = Some(value);
                for (condition, _) in &mut case.when_then_expr {
                    if let Expr::BinaryExpr(equality) = take(condition.as_mut()) {
                        *condition = equality.right;
                    }
                }
            }
        }
        let results = case.when_then_expr.iter_mut().map(|(_, result)| result);
        self.widen_in_place(
            results
                .chain(&mut case.else_expr)
                .map(Box::as_mut)
                .collect(),
            "CASE",
        )?;
        Ok(Expr::Case(case))
    }
}
