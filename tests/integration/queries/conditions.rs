//! Random conditions, each as SQL and as a function that evaluates a row in three-valued logic.

use std::cmp::Ordering;

use itertools::Itertools;
use rand::prelude::*;

use super::relations::{Column, Generator, Relation};
use super::tables::{Kind, Value};

type NullableBool = Option<bool>;
type Evaluator = Box<dyn Fn(&[Value]) -> NullableBool>;

pub struct Condition {
    pub sql: String,
    pub evaluate: Evaluator,
}

type Operator = (&'static str, fn(Ordering) -> bool);

const EQUALS: Operator = ("=", Ordering::is_eq);
const OPERATORS: [Operator; 6] = [
    EQUALS,
    ("<>", Ordering::is_ne),
    ("<", Ordering::is_lt),
    ("<=", Ordering::is_le),
    (">", Ordering::is_gt),
    (">=", Ordering::is_ge),
];

fn compare_values(a: Value, operator: Operator, b: Value) -> NullableBool {
    Some(operator.1(a?.cmp(&b?)))
}

fn any_true(results: impl IntoIterator<Item = NullableBool>) -> NullableBool {
    let rank = |value: &NullableBool| value.map_or(1, |value| 2 * u8::from(value));
    results.into_iter().max_by_key(rank).unwrap_or(Some(false))
}

fn not(value: NullableBool) -> NullableBool {
    value.map(|value| !value)
}

impl Condition {
    fn new(sql: String, evaluate: impl Fn(&[Value]) -> NullableBool + 'static) -> Self {
        Self {
            sql: format!("({sql})"),
            evaluate: Box::new(evaluate),
        }
    }

    pub fn is_satisfied_by(&self, row: &[Value]) -> bool {
        (self.evaluate)(row) == Some(true)
    }

    pub fn new_equality(columns: &[Column], a: usize, b: usize, null_safe: bool) -> Self {
        let operator = if null_safe { "<=>" } else { "=" };
        let sql = format!("{} {operator} {}", columns[a].sql, columns[b].sql);
        Self::new(sql, move |row| match null_safe {
            true => Some(row[a] == row[b]),
            false => compare_values(row[a], EQUALS, row[b]),
        })
    }

    pub fn and(self, other: Self) -> Self {
        Self::new(
            format!("{} AND {}", self.sql, other.sql),
            move |row| match (self.evaluate)(row) {
                Some(false) => Some(false),
                first => not(any_true([not(first), not((other.evaluate)(row))])),
            },
        )
    }

    fn or(self, other: Self) -> Self {
        Self::new(format!("{} OR {}", self.sql, other.sql), move |row| {
            any_true([(self.evaluate)(row), (other.evaluate)(row)])
        })
    }

    /// Substitutes this condition for `?` in `sql`. `map_result` computes the value of the
    /// enclosing expression from the value of this condition.
    fn wrap_in(self, sql: &str, map_result: fn(NullableBool) -> NullableBool) -> Self {
        Self::new(sql.replace('?', &self.sql), move |row| {
            map_result((self.evaluate)(row))
        })
    }
}

impl Generator<'_> {
    /// Generates a condition over `columns`, which contains subqueries if `has_subquery` is set.
    pub fn generate_condition(&mut self, columns: &[Column], has_subquery: bool) -> Condition {
        let inner = match has_subquery {
            true => self.generate_subquery(columns),
            false => self.generate_comparison(columns),
        };
        match self.rng.random_range(0..if has_subquery { 12 } else { 24 }) {
            0 | 1 => self.generate_comparison(columns).or(inner),
            2 => inner.or(self.generate_condition(columns, has_subquery)),
            3 => inner.and(self.generate_condition(columns, false)),
            4 => inner
                .or(self.generate_comparison(columns))
                .wrap_in("NOT ?", not),
            5 => inner.wrap_in("? IS NULL", |value| Some(value.is_none())),
            6 => inner.wrap_in("? IS NOT FALSE", |value| Some(value != Some(false))),
            7 => inner.wrap_in("CASE ? WHEN false THEN 1 ELSE 0 END = 1", |value| {
                Some(value == Some(false))
            }),
            _ => inner,
        }
    }

    fn generate_comparison(&mut self, columns: &[Column]) -> Condition {
        let a = self.pick_column(columns);
        let (Column { sql, kind, .. }, operator) = (&columns[a], self.pick_random(&OPERATORS));
        let literal = Some(self.rng.random_range(0..12));
        match self.rng.random_range(0..8) {
            0 => Condition::new(format!("{sql} IS NULL"), move |row| Some(row[a].is_none())),
            1 => {
                let list = [literal, Some(3), Some(self.rng.random_range(0..30))];
                let list_sql = list
                    .iter()
                    .map(|&value| kind.format_literal(value))
                    .join(", ");
                Condition::new(format!("{sql} IN ({list_sql})"), move |row| {
                    any_true(list.map(|value| compare_values(row[a], EQUALS, value)))
                })
            }
            2..5 => {
                let b = self.pick_column_of_kind(columns, *kind).unwrap();
                let sql = format!("{sql} {} {}", operator.0, columns[b].sql);
                Condition::new(sql, move |row| compare_values(row[a], operator, row[b]))
            }
            _ => {
                let sql = format!("{sql} {} {}", operator.0, kind.format_literal(literal));
                Condition::new(sql, move |row| compare_values(row[a], operator, literal))
            }
        }
    }

    fn generate_subquery(&mut self, outer: &[Column]) -> Condition {
        let Relation {
            from,
            columns,
            mut rows,
            ..
        } = self.pick_table();
        let mut filters = vec!["true".to_owned()];
        if self.rng.random() {
            let filter = self.generate_condition(&columns, false);
            rows.retain(|row| filter.is_satisfied_by(row));
            filters.push(filter.sql);
        }
        let correlation = self
            .rng
            .random::<bool>()
            .then(|| self.pick_column_pair(outer, &columns));
        filters.extend(correlation.map(|(a, b)| format!("{} = {}", outer[a].sql, columns[b].sql)));
        let from_and_where = format!("FROM {from} WHERE {}", filters.join(" AND "));

        let (x, y) = self.pick_column_pair(outer, &columns);
        let is_count = outer[x].kind == Kind::Number && self.rng.random_ratio(1, 4);
        let evaluate_subquery = move |row: &[Value]| -> Vec<Value> {
            let is_correlated_match = |inner: &&Vec<Value>| {
                correlation.is_none_or(|(a, b)| row[a].is_some() && row[a] == inner[b])
            };
            let values = rows
                .iter()
                .filter(is_correlated_match)
                .map(|inner| inner[y]);
            match is_count {
                true => vec![Some(values.flatten().count() as i64)],
                false => values.collect(),
            }
        };
        let query = match is_count {
            true => format!("(SELECT count({}) {from_and_where})", columns[y].sql),
            false => format!("(SELECT {} {from_and_where})", columns[y].sql),
        };
        let (sql, operator) = (&outer[x].sql, self.pick_random(&OPERATORS));
        let (sql, operator, is_all_quantifier) = match self.rng.random_range(0..8) {
            0 | 1 => (format!("{sql} IN {query}"), EQUALS, false),
            2..5 => (format!("{sql} NOT IN {query}"), OPERATORS[1], true),
            5 => (format!("{sql} {} ANY {query}", operator.0), operator, false),
            6 => (format!("{sql} {} ALL {query}", operator.0), operator, true),
            _ => {
                let sql = format!("EXISTS {query}");
                return Condition::new(sql, move |row| Some(!evaluate_subquery(row).is_empty()));
            }
        };
        Condition::new(sql, move |row| {
            let results = evaluate_subquery(row).into_iter();
            let results = results.map(|value| compare_values(row[x], operator, value));
            match is_all_quantifier {
                true => not(any_true(results.map(not))),
                false => any_true(results),
            }
        })
    }
}
