//! The conditions of `DROP PARTITION`.

use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::Operator;
use itertools::Itertools;

use super::Column;
use super::name::TableName;
use super::partition::{Partition, PartitionSelector, PartitionSpec};

/// `column operator value` in a `PARTITION` clause.
#[derive(Debug)]
pub struct PartitionCondition {
    pub column: String,
    /// A comparison operator.
    pub operator: Operator,
    pub value: Option<ScalarValue>,
}

/// A [`PartitionCondition`] whose value has the type of its partition column.
pub struct Comparison {
    column_index: usize,
    operator: Operator,
    value: ScalarValue,
}

impl Comparison {
    /// The NULL partition matches only `= NULL`.
    pub fn matches_partition(&self, partition: &Partition) -> bool {
        let value = &partition.values[self.column_index];
        match self.operator {
            Operator::Eq => *value == self.value,
            _ if value.is_null() => false,
            Operator::Lt => *value < self.value,
            Operator::LtEq => *value <= self.value,
            Operator::Gt => *value > self.value,
            Operator::GtEq => *value >= self.value,
            _ => *value != self.value,
        }
    }
}

/// Converts `conditions` on the partition `columns` of `table`.
pub fn resolve_conditions(
    table: &TableName,
    columns: &[Column],
    conditions: &[PartitionCondition],
) -> Result<Vec<Comparison>> {
    if columns.is_empty() {
        return plan_err!("{table} is not partitioned");
    }
    let select = |spec: &PartitionSpec| PartitionSelector::new(&table.to_string(), columns, spec);
    let to_spec =
        |condition: &PartitionCondition| (condition.column.clone(), condition.value.clone());
    // This fails on two equalities for one column.
    let equalities = conditions.iter().filter(|c| c.operator == Operator::Eq);
    select(&equalities.map(to_spec).collect_vec())?;
    if conditions.is_empty() || conditions.iter().any(|c| c.value.is_none()) {
        return plan_err!("DROP PARTITION requires a value for each column that it lists");
    }
    let mut comparisons = Vec::new();
    for condition @ PartitionCondition {
        column, operator, ..
    } in conditions
    {
        let spec = [to_spec(condition)];
        reject_empty_values(&spec)?;
        let values = select(&spec)?.values;
        for (column_index, value) in values.into_iter().enumerate() {
            if *operator != Operator::Eq && value.as_ref().is_some_and(ScalarValue::is_null) {
                return plan_err!("DROP PARTITION cannot compare {column} with NULL by {operator}");
            }
            comparisons.extend(value.map(|value| Comparison {
                column_index,
                operator: *operator,
                value,
            }));
        }
    }
    Ok(comparisons)
}

/// An empty value usually comes from an unset variable, and would select the NULL partition.
pub fn reject_empty_values(partition: &PartitionSpec) -> Result<()> {
    let is_empty = |value: &ScalarValue| value.try_as_str().flatten() == Some("");
    match partition
        .iter()
        .find(|(_, value)| value.as_ref().is_some_and(is_empty))
    {
        Some((column, _)) => plan_err!(
            "PARTITION gives {column} an empty value. For the default partition, write NULL"
        ),
        None => Ok(()),
    }
}
