//! A blocked nested loop, for the joins that no index applies to.
//!
//! The longer side is the *inner* one, and is read in blocks of up to one batch. Each row of the
//! *outer* side is substituted into the filter as literals, and the result is evaluated on the block,
//! so no value is copied for a pair that fails. The parts of the filter that read only the inner side
//! are evaluated once for each block.

use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinSide, Result, ScalarValue};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_plan::joins::utils::JoinFilter;

use super::columns::select_rows;
use super::conjunct::{ConjunctMatcher, is_relocatable};
use super::pair_filter::{JoinColumns, evaluate_filter, evaluate_predicate};
use super::spec::JoinSpec;
use crate::common::expr::replace_columns;
use crate::kernel::select::gather::{Selection, new_batch_with_row_count};
use crate::kernel::select::pairs::RowPairs;
use crate::kernel::simd;

/// On a shorter block, the fixed cost of an evaluation exceeds that of copying its values, so it is
/// paired with several outer rows at once.
const MIN_SCALAR_BLOCK_ROWS: usize = 512;

/// Produces the matching pairs of one probe batch. For a join that emits no pairs, it omits most
/// pairs of a row after the first.
pub struct NestedLoop<'a> {
    filter: Option<&'a JoinFilter>,
    columns: JoinColumns<'a>,
    batch_size: usize,
    inner_side: JoinSide,
    /// The inner rows after `block`.
    inner_rows: Selection,
    block: Block,
    outer_rows: Vec<u32>,
    /// The index in `outer_rows` of the next row to pair with `block`.
    next_outer_index: usize,
    /// The side whose rows need only one match.
    existence_side: Option<JoinSide>,
    /// The rows of `existence_side` that have a match.
    is_resolved: Vec<bool>,
}

struct Block {
    rows: Selection,
    /// The filter and its input, if it is evaluated with literals for the outer columns.
    scalar_filter: Option<(PhysicalExprRef, RecordBatch)>,
    /// The number of rows that were resolved with this block.
    resolved_count: usize,
}

impl<'a> NestedLoop<'a> {
    /// Pairs `build_rows` with all rows of a probe batch. `row_counts` is the lengths of `columns`.
    pub fn new(
        spec: &'a JoinSpec,
        columns: JoinColumns<'a>,
        row_counts: [usize; 2],
        build_rows: Selection,
        batch_size: usize,
    ) -> Self {
        let probe_rows = Selection::all(row_counts[1]);
        let existence = ([JoinSide::Left, JoinSide::Right]
            .into_iter()
            .zip(row_counts))
        .find(|&(side, _)| !spec.emits_pairs() && spec.needs_match_flags(side));
        // An inner row is dropped soon after its first match, and an outer row only after a block.
        let is_build_inner = match existence {
            Some((JoinSide::Left, _)) if build_rows.len() >= MIN_SCALAR_BLOCK_ROWS => true,
            Some((JoinSide::Right, _)) if probe_rows.len() >= MIN_SCALAR_BLOCK_ROWS => false,
            _ => build_rows.len().min(batch_size) > probe_rows.len(),
        };
        let (inner_side, inner_rows, outer_rows) = match is_build_inner {
            true => (JoinSide::Left, build_rows, probe_rows),
            false => (JoinSide::Right, probe_rows, build_rows),
        };
        Self {
            filter: spec.filter.as_ref(),
            columns,
            batch_size,
            inner_side,
            inner_rows,
            block: Block {
                rows: Selection::all(0),
                scalar_filter: None,
                resolved_count: 0,
            },
            outer_rows: outer_rows.to_indexes().values().to_vec(),
            next_outer_index: 0,
            existence_side: existence.map(|(side, _)| side),
            is_resolved: vec![false; existence.map_or(0, |(_, row_count)| row_count)],
        }
    }

    /// Tests up to one batch of pairs and returns those that match, or `None` at the end.
    pub fn next_pairs(&mut self) -> Result<Option<RowPairs>> {
        if !self.advance_block() {
            return Ok(None);
        }
        let block_len = self.block.rows.len();
        let outer_count = match self.is_scalar_block(block_len) {
            true => 1,
            false => self.batch_size / block_len,
        };
        let outer_rows = &self.outer_rows[self.next_outer_index..];
        let outer_rows = &outer_rows[..outer_count.min(outer_rows.len())];
        self.next_outer_index += outer_rows.len();
        let mut pairs = self.create_pairs(outer_rows);
        if let Some(filter) = self.filter {
            // An error may come from a guarded operand, which only `evaluate_filter` skips.
            let mask = match self.try_evaluate_with_literals(filter, outer_rows[0]) {
                Some(mask) => mask,
                None => evaluate_filter(filter, self.columns, &pairs)?,
            };
            pairs = pairs.filter(&mask);
        }
        if let Some(side) = self.existence_side {
            let rows = match side {
                JoinSide::Left => pairs.build.to_indexes(),
                _ => pairs.probe.to_indexes(),
            };
            for &row in rows.values() {
                let was_resolved = std::mem::replace(&mut self.is_resolved[row as usize], true);
                self.block.resolved_count += usize::from(!was_resolved);
            }
        }
        Ok(Some(pairs))
    }

    /// Drops resolved rows, and moves to the next block if this one is done. Returns whether any
    /// pair remains.
    fn advance_block(&mut self) -> bool {
        let is_pending = |row: u32| !self.is_resolved[row as usize];
        if self.existence_side == Some(self.inner_side)
            && self.block.resolved_count > self.block.rows.len() / 4
        {
            let mask = simd::build_mask(self.block.rows.to_indexes().values(), is_pending);
            self.block = self.create_block(self.block.rows.compose(&Selection::from_mask(&mask)));
        }
        if !self.block.rows.is_empty() && self.next_outer_index < self.outer_rows.len() {
            return true;
        }
        if self.existence_side == Some(self.inner_side.negate()) {
            (self.outer_rows).retain(|&row| !self.is_resolved[row as usize]);
        }
        if self.inner_rows.is_empty() || self.outer_rows.is_empty() {
            return false;
        }
        let slice_rows = |offset, len| match self.inner_rows {
            Selection::Slice { offset: start, .. } => Selection::Slice {
                offset: start + offset,
                len,
            },
            _ => self.inner_rows.compose(&Selection::Slice { offset, len }),
        };
        let len = self.batch_size.min(self.inner_rows.len());
        let (rows, remaining) = (
            slice_rows(0, len),
            slice_rows(len, self.inner_rows.len() - len),
        );
        (self.block, self.inner_rows) = (self.create_block(rows), remaining);
        self.next_outer_index = 0;
        true
    }

    fn is_scalar_block(&self, row_count: usize) -> bool {
        row_count >= MIN_SCALAR_BLOCK_ROWS.min(self.batch_size)
    }

    fn create_block(&self, rows: Selection) -> Block {
        let filter = self.filter.filter(|_| self.is_scalar_block(rows.len()));
        Block {
            scalar_filter: filter.and_then(|filter| self.try_bind_block(filter, &rows)),
            rows,
            resolved_count: 0,
        }
    }

    fn get_columns(&self, side: JoinSide) -> &'a [ArrayRef] {
        self.columns[usize::from(side == JoinSide::Right)]
    }

    /// Returns the input of `filter` for the inner `rows`, extended by the values of its
    /// subexpressions on that side, and the expression that reads those values.
    fn try_bind_block(
        &self,
        filter: &JoinFilter,
        rows: &Selection,
    ) -> Option<(PhysicalExprRef, RecordBatch)> {
        let mut columns = Vec::new();
        for (source, field) in filter.column_indices().iter().zip(filter.schema().fields()) {
            let data_type = field.data_type();
            columns.push(if source.side == self.inner_side {
                let column = &self.get_columns(source.side)[source.index];
                select_rows(column, rows, data_type).ok()?
            } else if data_type.is_nested() || matches!(data_type, DataType::Dictionary(..)) {
                return None;
            } else {
                Arc::new(NullArray::new(rows.len()))
            });
        }
        let create_batch = |columns: Vec<ArrayRef>| {
            let create_field = |(index, column): (usize, &ArrayRef)| {
                let data_type = column.data_type().clone();
                match filter.schema().fields().get(index) {
                    Some(field) if *field.data_type() == data_type => Field::clone(field),
                    _ => Field::new("", data_type, true),
                }
            };
            let schema = Schema::new(Vec::from_iter(columns.iter().enumerate().map(create_field)));
            new_batch_with_row_count(Arc::new(schema), columns, rows.len()).ok()
        };
        let input = create_batch(columns.clone())?;
        let hoist_expr = |expr: PhysicalExprRef| {
            let is_hoistable = !expr.is::<Column>()
                && ConjunctMatcher(filter).find_side(&expr) == Some(self.inner_side);
            // A subexpression that fails stays where a `CASE` may guard it.
            let values = is_hoistable.then(|| expr.evaluate(&input)?.into_array(rows.len()));
            let Some(Ok(values)) = values else {
                return Ok(Transformed::no(expr));
            };
            columns.push(values);
            let column = Arc::new(Column::new("", columns.len() - 1));
            Ok(Transformed::yes(column as PhysicalExprRef))
        };
        let expr = Some(Arc::clone(filter.expression())).filter(is_relocatable)?;
        let expr = expr.transform_down(hoist_expr).ok()?.data;
        Some((expr, create_batch(columns)?))
    }

    /// Returns the mask of the block's rows that match `outer_row`.
    fn try_evaluate_with_literals(
        &self,
        filter: &JoinFilter,
        outer_row: u32,
    ) -> Option<BooleanBuffer> {
        let (expr, input) = self.block.scalar_filter.as_ref()?;
        let row = Selection::Slice {
            offset: outer_row as usize,
            len: 1,
        };
        let mut literals: Vec<Option<PhysicalExprRef>> = vec![None; input.num_columns()];
        for (index, source) in filter.column_indices().iter().enumerate() {
            if source.side != self.inner_side {
                let column = &self.get_columns(source.side)[source.index];
                let field = filter.schema().field(index);
                let value = select_rows(column, &row, field.data_type()).ok()?;
                let value = ScalarValue::try_from_array(&value, 0).ok()?;
                let literal = Literal::new_with_metadata(value, Some(field.metadata().into()));
                literals[index] = Some(Arc::new(literal));
            }
        }
        let expr = replace_columns(expr, |column| {
            let literal = literals[column.index()].clone();
            literal.unwrap_or_else(|| Arc::new(column.clone()))
        });
        evaluate_predicate(&expr.ok()?, input).ok()
    }

    /// Pairs each of `outer_rows` with each row of the block.
    fn create_pairs(&self, outer_rows: &[u32]) -> RowPairs {
        let (inner_rows, len) = (&self.block.rows, self.block.rows.len());
        let (inner, outer) = match *outer_rows {
            [row] => (inner_rows.clone(), Selection::Repeat { row, len }),
            _ => {
                let mut outer = Vec::with_capacity(outer_rows.len() * len);
                for &row in outer_rows {
                    outer.resize(outer.len() + len, row);
                }
                let inner = inner_rows.to_indexes().values().repeat(outer_rows.len());
                (inner.into(), outer.into())
            }
        };
        let (build, probe) = match self.inner_side {
            JoinSide::Left => (inner, outer),
            _ => (outer, inner),
        };
        RowPairs { probe, build }
    }
}
