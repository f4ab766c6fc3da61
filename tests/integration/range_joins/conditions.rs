//! Join conditions, each as SQL and as a Rust function, and a nested loop join over the latter.

use datafusion::common::JoinType;
use itertools::Itertools;

/// The columns `(a, b, k)` of a build row, or `(x, y, j)` of a probe row. `k` and `j` are always
/// plain integers.
pub type Row = [Option<i64>; 3];

pub struct Condition {
    pub sql: &'static str,
    /// The `index` field of `EXPLAIN`, if the bounds are plain integers and the join has no keys.
    pub index: &'static str,
    /// Whether it works on plain integers only.
    pub is_arithmetic: bool,
    pub evaluate: fn(Row, Row) -> bool,
}

fn is_less(left: Option<i64>, right: Option<i64>) -> bool {
    left.zip(right).is_some_and(|(left, right)| left < right)
}

fn is_at_most(left: Option<i64>, right: Option<i64>) -> bool {
    is_less(left, right) || is_equal(left, right)
}

fn is_equal(left: Option<i64>, right: Option<i64>) -> bool {
    left.is_some() && left == right
}

fn subtract(left: Option<i64>, right: Option<i64>) -> Option<i64> {
    Some(left? - right?)
}

pub fn list_conditions() -> Vec<Condition> {
    let compare = |sql, index, evaluate: fn(Row, Row) -> bool| Condition {
        sql,
        index,
        is_arithmetic: false,
        evaluate,
    };
    let compute = |sql, index, evaluate: fn(Row, Row) -> bool| Condition {
        is_arithmetic: true,
        ..compare(sql, index, evaluate)
    };
    vec![
        compare("x BETWEEN a AND b", "range(a, b)", |[a, b, _], [x, ..]| {
            is_at_most(a, x) && is_at_most(x, b)
        }),
        compare("x < b AND a < x", "range(a, b)", |[a, b, _], [x, ..]| {
            is_less(a, x) && is_less(x, b)
        }),
        compare("a >= x AND a < y", "range(a)", |[a, ..], [x, y, _]| {
            is_at_most(x, a) && is_less(a, y)
        }),
        compare("x < b AND y > a", "range(a, b)", |[a, b, _], [x, y, _]| {
            is_less(x, b) && is_less(a, y)
        }),
        compare("a > x", "range(a)", |[a, ..], [x, ..]| is_less(x, a)),
        compare("a <= x AND b < y", "range(a, b)", |[a, b, _], [x, y, _]| {
            is_at_most(a, x) && is_less(b, y)
        }),
        compare(
            "k < j AND x >= a AND x < b",
            "range(a, b)",
            |[a, b, k], [x, _, j]| is_less(k, j) && is_at_most(a, x) && is_less(x, b),
        ),
        compare("a < x AND b <> y", "range(a)", |[a, b, _], [x, y, _]| {
            is_less(a, x) && (is_less(b, y) || is_less(y, b))
        }),
        compare(
            "x >= a AND (x < b OR b IS NULL)",
            "range(a, b)",
            |[a, b, _], [x, ..]| is_at_most(a, x) && (is_less(x, b) || b.is_none()),
        ),
        compare(
            "(y IS NULL OR a < y) AND (x IS NULL OR b IS NULL OR x <= b)",
            "range(a, b)",
            |[a, b, _], [x, y, _]| {
                (y.is_none() || is_less(a, y)) && (x.is_none() || b.is_none() || is_at_most(x, b))
            },
        ),
        compare(
            "a = x OR y = b",
            "hash(a) OR hash(b)",
            |[a, b, _], [x, y, _]| is_equal(a, x) || is_equal(b, y),
        ),
        compare(
            "(a = x AND k = j OR (b IS NOT DISTINCT FROM y) OR a = y) AND b <> x",
            "hash(a, k) OR hash(b) OR hash(a)",
            |[a, b, k], [x, y, j]| {
                (is_equal(a, x) && is_equal(k, j) || b == y || is_equal(a, y))
                    && (is_less(b, x) || is_less(x, b))
            },
        ),
        compare(
            "a = x OR b IS NULL OR y IS NULL",
            "hash(a) OR hash(b IS NULL) OR hash(y IS NULL)",
            |[a, b, _], [x, y, _]| is_equal(a, x) || b.is_none() || y.is_none(),
        ),
        compare(
            "k = j AND x BETWEEN a AND b OR y BETWEEN a AND b",
            "hash(k) AND range(a, b) OR range(a, b)",
            |[a, b, k], [x, y, j]| {
                let contains = |point| is_at_most(a, point) && is_at_most(point, b);
                is_equal(k, j) && contains(x) || contains(y)
            },
        ),
        compare("a <> x", "none", |[a, ..], [x, ..]| {
            is_less(a, x) || is_less(x, a)
        }),
        compare(
            "CASE WHEN k = j THEN a < x ELSE b = y END",
            "none",
            |[a, b, k], [x, y, j]| {
                if is_equal(k, j) {
                    is_less(a, x)
                } else {
                    is_equal(b, y)
                }
            },
        ),
        compare("", "none", |_, _| true),
        compute(
            "x IN (a, b, k)",
            "hash(a) OR hash(b) OR hash(k)",
            |[a, b, k], [x, ..]| is_equal(x, a) || is_equal(x, b) || is_equal(x, k),
        ),
        compute(
            "x BETWEEN a - 3 AND a + 3",
            "range(a - 3, a + 3)",
            |[a, ..], [x, ..]| subtract(x, a).is_some_and(|difference| difference.abs() <= 3),
        ),
        compute(
            "abs(x - a) < 4",
            "range(a - 4, a + 4)",
            |[a, ..], [x, ..]| subtract(x, a).is_some_and(|difference| difference.abs() < 4),
        ),
        compute("j >= abs(a - x)", "range(a)", |[a, ..], [x, _, j]| {
            is_at_most(subtract(a, x).map(i64::abs), j)
        }),
        compute(
            "x - a BETWEEN 1 AND k",
            "range(a + 1, a + k)",
            |[a, _, k], [x, ..]| is_less(a, x) && is_at_most(subtract(x, a), k),
        ),
        compute("(x - y) * (a - k) = 12", "none", |[a, _, k], [x, y, _]| {
            subtract(x, y)
                .zip(subtract(a, k))
                .is_some_and(|(p, q)| p * q == 12)
        }),
        compute(
            "k <> 0 AND x < 50 / k",
            "range(50 / k)",
            |[.., k], [x, ..]| is_less(x, k.and_then(|k| 50i64.checked_div(k))),
        ),
        compute("j <> 0 AND a < 50 / j", "range(a)", |[a, ..], [.., j]| {
            is_less(a, j.and_then(|j| 50i64.checked_div(j)))
        }),
        compute(
            "CASE WHEN j > 0 AND k > 0 THEN a / k = x / j ELSE false END",
            "none",
            |[a, _, k], [x, _, j]| {
                let divide = |n: Option<i64>, divisor: Option<i64>| n?.checked_div(divisor?);
                is_equal(divide(a, k), divide(x, j))
            },
        ),
    ]
}

/// Returns the sorted, formatted result of a join whose output columns are the row indexes of its
/// sides, and the mark.
pub fn compute_join(
    rows: &[Vec<Row>; 2],
    join_type: JoinType,
    is_match: impl Fn(Row, Row) -> bool,
) -> Vec<String> {
    use JoinType::*;
    let mut is_matched = rows.each_ref().map(|rows| vec![false; rows.len()]);
    let mut lines = Vec::new();
    for (build, probe) in (0..rows[0].len()).cartesian_product(0..rows[1].len()) {
        if is_match(rows[0][build], rows[1][probe]) {
            (is_matched[0][build], is_matched[1][probe]) = (true, true);
            if matches!(join_type, Inner | Left | Right | Full) {
                lines.push(format!("{build}|{probe}"));
            }
        }
    }
    for (side, flags) in is_matched.iter().enumerate() {
        for (row, &flag) in flags.iter().enumerate() {
            lines.extend(match (side, join_type, flag) {
                (0, Left | Full, false) => Some(format!("{row}|NULL")),
                (1, Right | Full, false) => Some(format!("NULL|{row}")),
                (0, LeftMark, _) | (1, RightMark, _) => Some(format!("{row}|{flag}")),
                (0, LeftSemi, true)
                | (1, RightSemi, true)
                | (0, LeftAnti, false)
                | (1, RightAnti, false) => Some(row.to_string()),
                _ => None,
            });
        }
    }
    lines.into_iter().sorted().collect()
}
