//! Generates random queries, and computes their expected rows with nested loops during generation.

use itertools::Itertools;
use rand::prelude::*;

use super::conditions::Condition;
use super::tables::{COLUMNS, Kind, Row, Table, Value};

/// A generated join is discarded if it has more matching pairs than this.
const MAX_JOIN_ROWS: usize = 1500;

#[derive(Clone)]
pub struct Column {
    pub sql: String,
    pub kind: Kind,
    /// The index in [`COLUMNS`] of the source column, or `None` for a computed column.
    source_index: Option<usize>,
}

const KEY: Option<usize> = Some(0);
const SECOND_KEY: Option<usize> = Some(1);

/// The contents of a `FROM` clause, with its expected rows.
#[derive(Clone)]
pub struct Relation {
    pub from: String,
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
    aliases: Vec<String>,
}

/// A complete `SELECT` with its expected rows. Its columns are named `c0`, `c1`, ...
pub struct Query {
    pub sql: String,
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
}

impl Query {
    /// Sorts on every column, and keeps the first `limit` rows.
    pub fn with_top_k(mut self, limit: usize) -> Self {
        let order = (0..self.columns.len()).map(|index| format!("c{index} NULLS FIRST"));
        self.sql = format!(
            "{} ORDER BY {} LIMIT {limit}",
            self.sql,
            { order }.join(", ")
        );
        self.rows.sort();
        self.rows.truncate(limit);
        self
    }
}

pub struct Generator<'a> {
    pub rng: StdRng,
    tables: &'a [Table],
    alias_count: usize,
}

impl<'a> Generator<'a> {
    pub fn new(tables: &'a [Table], rng: StdRng) -> Self {
        Self {
            rng,
            tables,
            alias_count: 0,
        }
    }

    pub fn pick_random<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.rng).unwrap()
    }

    pub fn generate_query(&mut self, depth: u32) -> Query {
        let mut input = self.generate_operand(depth);
        let join_count = match depth {
            0 => self.pick_random(&[0, 1, 1, 1, 1, 2, 2, 3, 4]),
            _ => self.pick_random(&[0, 0, 1]),
        };
        for _ in 0..join_count {
            let right = self.generate_operand(depth);
            input = self.generate_join(&input, &right).unwrap_or(input);
        }
        if self.rng.random_ratio(2, 5) {
            let has_subquery = self.rng.random_ratio(2, 5);
            let filter = self.generate_condition(&input.columns, has_subquery);
            input.rows.retain(|row| filter.is_satisfied_by(row));
            input.from = format!("{} WHERE {}", input.from, filter.sql);
        }
        let hint = match self.pick_random(&["", "", "", "", "MAPJOIN", "MAPJOIN", "MERGE"]) {
            "" => String::new(),
            name => format!(
                "/*+ {name}({}) */",
                input.aliases.choose(&mut self.rng).unwrap()
            ),
        };
        let mut column_indices = vec![self.pick_column(&input.columns)];
        column_indices.extend((0..input.columns.len()).filter(|&index| {
            match input.columns[index].source_index {
                KEY | SECOND_KEY => self.rng.random(),
                _ => self.rng.random_ratio(1, 4),
            }
        }));
        let column_indices = column_indices.into_iter().unique().collect_vec();
        match self.rng.random_range(0..8) {
            0 | 1 => {
                let group_indices = &column_indices[..column_indices
                    .len()
                    .min(self.pick_random(&[0, 1, 1, 1, 2, 3]))];
                self.generate_aggregate(&input, group_indices, &hint)
            }
            2 => {
                let mut query =
                    project_columns(&input, &column_indices, &format!("{hint} DISTINCT"));
                query.rows = query.rows.into_iter().unique().collect();
                query
            }
            3 => {
                self.generate_set_operation(project_columns(&input, &column_indices, &hint), depth)
            }
            _ => project_columns(&input, &column_indices, &hint),
        }
    }

    pub fn pick_table(&mut self) -> Relation {
        let table = self.tables.choose(&mut self.rng).unwrap();
        let alias = self.next_alias();
        let make_column = |index: usize| Column {
            sql: format!("{alias}.{}", COLUMNS[index]),
            kind: table.kinds[index],
            source_index: Some(index),
        };
        Relation {
            from: format!("{} {alias}", table.name),
            columns: (0..COLUMNS.len()).map(make_column).collect(),
            rows: table.rows.clone(),
            aliases: vec![alias],
        }
    }

    /// Returns the index of a random column in `columns`, biased toward the key.
    pub fn pick_column(&mut self, columns: &[Column]) -> usize {
        let key = self
            .pick_column_by_source(columns, KEY)
            .filter(|_| self.rng.random());
        key.unwrap_or_else(|| self.rng.random_range(0..columns.len()))
    }

    pub fn pick_column_of_kind(&mut self, columns: &[Column], kind: Kind) -> Option<usize> {
        let candidates = columns.iter().positions(|column| column.kind == kind);
        candidates.choose(&mut self.rng)
    }

    /// Returns the indices of two comparable columns of `left` and `table`. `table` must be all
    /// columns of a base table, so that it has a column of every kind in `left`.
    pub fn pick_column_pair(&mut self, left: &[Column], table: &[Column]) -> (usize, usize) {
        self.try_pick_column_pair(left, table).unwrap()
    }

    fn try_pick_column_pair(
        &mut self,
        left: &[Column],
        right: &[Column],
    ) -> Option<(usize, usize)> {
        let a = self.pick_column(left);
        let same_source_column = self.pick_column_by_source(right, left[a].source_index);
        let same_source_column = same_source_column.filter(|&b| right[b].kind == left[a].kind);
        let b = same_source_column.or_else(|| self.pick_column_of_kind(right, left[a].kind));
        Some((a, b?))
    }

    fn pick_column_by_source(
        &mut self,
        columns: &[Column],
        source_index: Option<usize>,
    ) -> Option<usize> {
        let candidates = columns
            .iter()
            .positions(|column| column.source_index == source_index);
        candidates.choose(&mut self.rng)
    }

    fn next_alias(&mut self) -> String {
        self.alias_count += 1;
        format!("r{}", self.alias_count)
    }

    fn generate_operand(&mut self, depth: u32) -> Relation {
        if depth >= 2 || self.rng.random_ratio(2, 3) {
            return self.pick_table();
        }
        let mut query = self.generate_query(depth + 1);
        if self.rng.random_ratio(1, 8) {
            query = query.with_top_k(self.pick_random(&[1, 5, 40]));
        }
        let alias = self.next_alias();
        for (index, column) in query.columns.iter_mut().enumerate() {
            column.sql = format!("{alias}.c{index}");
        }
        Relation {
            from: format!("({}) {alias}", query.sql),
            columns: query.columns,
            rows: query.rows,
            aliases: vec![alias],
        }
    }

    fn generate_join_condition(&mut self, left: &[Column], right: &[Column]) -> Option<Condition> {
        let all_columns = [left, right].concat();
        let mut pairs = Vec::new();
        for (source_index, probability) in [(KEY, 0.85), (SECOND_KEY, 0.45)] {
            let pair = self
                .pick_column_by_source(left, source_index)
                .zip(self.pick_column_by_source(right, source_index));
            pairs.extend(pair.filter(|_| self.rng.random_bool(probability)));
        }
        if pairs.is_empty() || self.rng.random_ratio(1, 10) {
            pairs.extend(self.try_pick_column_pair(left, right));
        }
        pairs.shuffle(&mut self.rng);
        let null_safe_probability = self.pick_random(&[0.0, 0.0, 0.0, 0.0, 0.5, 1.0]);
        let make_equality = |(a, b)| {
            Condition::new_equality(
                &all_columns,
                a,
                left.len() + b,
                self.rng.random_bool(null_safe_probability),
            )
        };
        let keys = pairs
            .into_iter()
            .map(make_equality)
            .reduce(Condition::and)?;
        Some(match self.rng.random_ratio(1, 3) {
            true => keys.and(self.generate_condition(&all_columns, false)),
            false => keys,
        })
    }

    fn generate_join(&mut self, left: &Relation, right: &Relation) -> Option<Relation> {
        let on = self.generate_join_condition(&left.columns, &right.columns)?;
        let join_type = self.pick_random(&[
            "INNER",
            "INNER",
            "INNER",
            "INNER",
            "LEFT",
            "LEFT",
            "RIGHT",
            "FULL",
            "LEFT SEMI",
            "LEFT ANTI",
            "RIGHT SEMI",
            "RIGHT ANTI",
        ]);
        let mut pairs = Vec::new();
        let mut matched = [left, right].map(|side| vec![false; side.rows.len()]);
        let mut pair = Vec::new();
        for (l, left_row) in left.rows.iter().enumerate() {
            for (r, right_row) in right.rows.iter().enumerate() {
                pair.clone_from(left_row);
                pair.extend_from_slice(right_row);
                if on.is_satisfied_by(&pair) {
                    (matched[0][l], matched[1][r]) = (true, true);
                    pairs.push(pair.clone());
                }
            }
            if pairs.len() > MAX_JOIN_ROWS {
                return None;
            }
        }
        let filter_side_rows = |side: usize, has_match: bool| {
            let rows = [left, right][side].rows.iter().zip(&matched[side]);
            rows.filter(move |(_, matched)| **matched == has_match)
                .map(|(row, _)| row.clone())
        };
        let from = format!(
            "{} {join_type} JOIN {} ON {}",
            left.from, right.from, on.sql
        );
        if let Some((side, join_variant)) = join_type.split_once(' ') {
            let side = usize::from(side == "RIGHT");
            return Some(Relation {
                from,
                rows: filter_side_rows(side, join_variant == "SEMI").collect(),
                ..[left, right][side].clone()
            });
        }
        let make_null_row = |side: &Relation| vec![None; side.columns.len()];
        if matches!(join_type, "LEFT" | "FULL") {
            pairs
                .extend(filter_side_rows(0, false).map(|row| [row, make_null_row(right)].concat()));
        }
        if matches!(join_type, "RIGHT" | "FULL") {
            pairs.extend(filter_side_rows(1, false).map(|row| [make_null_row(left), row].concat()));
        }
        Some(Relation {
            from,
            columns: [&left.columns[..], &right.columns].concat(),
            rows: pairs,
            aliases: [&left.aliases[..], &right.aliases].concat(),
        })
    }

    fn generate_aggregate(
        &mut self,
        input: &Relation,
        group_indices: &[usize],
        hint: &str,
    ) -> Query {
        let argument_index = self.pick_column(&input.columns);
        let Column { sql, kind, .. } = &input.columns[argument_index];
        type Aggregate = fn(Vec<i64>) -> Value;
        let (function, kind, aggregate): (_, _, Aggregate) = match self.rng.random_range(0..5) {
            0 => ("min(", *kind, |values| values.into_iter().min()),
            1 => ("count(DISTINCT ", Kind::Number, |values| {
                Some(values.into_iter().unique().count() as i64)
            }),
            2 | 3 if *kind == Kind::Number => ("sum(", *kind, |values| values.into_iter().sum1()),
            _ => ("count(", Kind::Number, |values| Some(values.len() as i64)),
        };
        let mut columns = group_indices
            .iter()
            .map(|&index| input.columns[index].clone())
            .collect_vec();
        let group_by = match group_indices {
            [] => String::new(),
            _ => format!(
                "GROUP BY {}",
                columns.iter().map(|column| &column.sql).join(", ")
            ),
        };
        let computed = [
            ("count(*)".to_owned(), Kind::Number),
            (format!("{function}{sql})"), kind),
        ];
        columns.extend(computed.map(|(sql, kind)| Column {
            sql,
            kind,
            source_index: None,
        }));

        let get_group_key =
            |row: &&Row| group_indices.iter().map(|&index| row[index]).collect_vec();
        let mut rows_by_group = input.rows.iter().into_group_map_by(get_group_key);
        if group_indices.is_empty() {
            rows_by_group.entry(Vec::new()).or_default();
        }
        let aggregate_group = |(group, rows): (Row, Vec<&Row>)| {
            let values = rows.iter().filter_map(|row| row[argument_index]).collect();
            [group, vec![Some(rows.len() as i64), aggregate(values)]].concat()
        };
        Query {
            sql: format!(
                "SELECT {hint} {} FROM {} {group_by}",
                format_select_list(&columns),
                input.from
            ),
            columns,
            rows: rows_by_group
                .into_iter()
                .map(aggregate_group)
                .sorted()
                .collect(),
        }
    }

    fn generate_set_operation(&mut self, first: Query, depth: u32) -> Query {
        let other = self.generate_operand(depth);
        let pick_matching_column = |column: &Column| {
            let same_source_column =
                self.pick_column_by_source(&other.columns, column.source_index);
            let same_source_column =
                same_source_column.filter(|&index| other.columns[index].kind == column.kind);
            same_source_column.or_else(|| self.pick_column_of_kind(&other.columns, column.kind))
        };
        let column_indices: Option<Vec<_>> =
            first.columns.iter().map(pick_matching_column).collect();
        let Some(column_indices) = column_indices else {
            return first;
        };
        let second = project_columns(&other, &column_indices, "");
        let operator =
            self.pick_random(&["UNION ALL", "UNION ALL", "UNION", "INTERSECT", "EXCEPT"]);
        let mut rows = first.rows;
        match operator {
            "INTERSECT" => rows.retain(|row| second.rows.contains(row)),
            "EXCEPT" => rows.retain(|row| !second.rows.contains(row)),
            _ => rows.extend(second.rows),
        }
        if operator != "UNION ALL" {
            rows = rows.into_iter().unique().collect();
        }
        Query {
            sql: format!("{} {operator} {}", first.sql, second.sql),
            columns: first.columns,
            rows,
        }
    }
}

fn project_columns(input: &Relation, column_indices: &[usize], modifiers: &str) -> Query {
    let columns = column_indices
        .iter()
        .map(|&index| input.columns[index].clone())
        .collect_vec();
    let project_row = |row: &Row| column_indices.iter().map(|&index| row[index]).collect();
    Query {
        sql: format!(
            "SELECT {modifiers} {} FROM {}",
            format_select_list(&columns),
            input.from
        ),
        rows: input.rows.iter().map(project_row).collect(),
        columns,
    }
}

fn format_select_list(columns: &[Column]) -> String {
    let named = columns.iter().enumerate();
    named
        .map(|(index, column)| format!("{} AS c{index}", column.sql))
        .join(", ")
}
