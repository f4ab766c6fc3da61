//! The relations and conditions of adjacent joins, independent of their order.

use std::sync::Arc;

use arrow::datatypes::FieldRef;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{JoinSide, JoinType, Result};
use datafusion::physical_expr::expressions::{Column, LambdaExpr};
use datafusion::physical_expr::{PhysicalExprRef, split_conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use datafusion::physical_plan::joins::{CrossJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::projection::ProjectionExec;
use itertools::Itertools;

use crate::common::expr::{collect_column_indices, get_column_index, replace_columns};
use crate::common::plan::Plan;
use crate::planner::hint::find_hint;
use crate::planner::strategy::extract_join_spec;

/// A set of relations: bit `i` is relation `i`.
pub type RelationSet = u64;

/// An operator that a graph absorbs.
pub enum GraphNode {
    /// A projection of these input columns.
    Projection(Vec<usize>),
    Join {
        join_type: JoinType,
        on: Vec<(PhysicalExprRef, PhysicalExprRef)>,
        filter: Option<JoinFilter>,
        output: Vec<ColumnIndex>,
    },
}

impl GraphNode {
    pub fn try_from_plan(plan: &Plan) -> Option<Self> {
        if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
            let columns = projection
                .expr()
                .iter()
                .map(|output| get_column_index(&output.expr));
            return columns.collect::<Option<_>>().map(Self::Projection);
        }
        let inputs = plan.children();
        let (join_type, on, filter, output) = if let Some(spec) = extract_join_spec(plan) {
            let spec = Some(spec).filter(|spec| !spec.nulls_match())?;
            (spec.join_type, spec.on, spec.filter, spec.output)
        } else {
            let filter = match plan.downcast_ref::<NestedLoopJoinExec>() {
                Some(join)
                    if *join.join_type() == JoinType::Inner && join.projection().is_none() =>
                {
                    join.filter().cloned()
                }
                None if plan.is::<CrossJoinExec>() => None,
                _ => return None,
            };
            let (_, output) =
                build_join_schema(&inputs[0].schema(), &inputs[1].schema(), &JoinType::Inner);
            (JoinType::Inner, Vec::new(), filter, output)
        };
        // A lambda's parameters are numbered after the columns of its input, so it cannot be moved.
        let is_fixed = |expr: &PhysicalExprRef| {
            is_volatile(expr)
                || expr
                    .exists(|expr| Ok(expr.is::<LambdaExpr>()))
                    .unwrap_or(true)
        };
        let mut exprs = on
            .iter()
            .flat_map(|(left, right)| [left, right])
            .chain(filter.iter().map(JoinFilter::expression));
        let is_movable = !matches!(
            join_type,
            JoinType::Full | JoinType::LeftMark | JoinType::RightMark
        ) && !exprs.any(is_fixed)
            && inputs
                .iter()
                .all(|input| find_hint(input).is_none() && !input.boundedness().is_unbounded());
        drop(exprs);
        is_movable.then_some(Self::Join {
            join_type,
            on,
            filter,
            output,
        })
    }

    /// Whether the joins of the child at `index` belong to the same graph. Those of the optional
    /// side of an outer, semi or anti join do not.
    pub fn is_graph_input(&self, index: usize) -> bool {
        use JoinType::{Left, LeftAnti, LeftSemi, Right, RightAnti, RightSemi};
        match self {
            Self::Join {
                join_type: Left | LeftSemi | LeftAnti,
                ..
            } => index == 0,
            Self::Join {
                join_type: Right | RightSemi | RightAnti,
                ..
            } => index == 1,
            _ => true,
        }
    }
}

pub struct Relation {
    pub plan: Plan,
    /// The index of its first column in the graph's schema.
    pub column_offset: usize,
    /// `Inner`, or the `Left`, `LeftSemi` or `LeftAnti` join whose right input it must be.
    pub join_type: JoinType,
}

/// An expression over the graph's schema, and the relations that it reads.
#[derive(Clone)]
pub struct Operand {
    pub expr: PhysicalExprRef,
    pub relations: RelationSet,
}

/// Operands that are all equal, or one operand that must be true.
pub struct Condition {
    pub operands: Vec<Operand>,
    /// The relations of all operands, and of `owner`.
    pub relations: RelationSet,
    /// The relation of the outer, semi or anti join that this condition belongs to, or the empty
    /// set.
    pub owner: RelationSet,
}

#[derive(Default)]
pub struct JoinGraph {
    pub relations: Vec<Relation>,
    /// The columns of all relations, in order.
    pub fields: Vec<FieldRef>,
    /// Classes of equal join keys. One with more than two operands has each in another relation.
    pub key_classes: Vec<Condition>,
    pub predicates: Vec<Condition>,
    /// The index in `fields` of each output column.
    pub output: Vec<usize>,
    /// The inputs of each join as written, bottom-up.
    pub written_joins: Vec<[RelationSet; 2]>,
}

impl JoinGraph {
    /// Returns `None` unless `plan` joins from 3 to 64 relations, and can be reordered.
    pub fn try_from_plan(plan: &Plan) -> Result<Option<Self>> {
        if !(3..=RelationSet::BITS as usize).contains(&count_relations(plan)) {
            return Ok(None);
        }
        let mut graph = Self::default();
        graph.output = graph.add_plan(plan)?.1;
        graph.convert_outer_joins();
        // Only a join applies conditions, so one that needs no join would be lost.
        let is_constant =
            |class: &Condition| class.operands.iter().any(|operand| operand.relations == 0);
        let is_local =
            |predicate: &Condition| predicate.relations.count_ones() < 2 && predicate.owner == 0;
        if graph.key_classes.iter().any(is_constant) || graph.predicates.iter().any(is_local) {
            return Ok(None);
        }
        graph.merge_key_classes();
        Ok(Some(graph))
    }

    /// The relations that are the optional side of a join.
    pub fn get_dependent_relations(&self) -> RelationSet {
        let indices = self
            .relations
            .iter()
            .positions(|relation| relation.join_type != JoinType::Inner);
        indices.map(|index| 1 << index).sum()
    }

    /// Returns the set of the one relation that has `column`.
    pub fn find_relation(&self, column: usize) -> RelationSet {
        1 << (self
            .relations
            .partition_point(|relation| relation.column_offset <= column)
            - 1)
    }

    /// Returns the relations of `plan`, and the graph's column for each of its output columns.
    fn add_plan(&mut self, plan: &Plan) -> Result<(RelationSet, Vec<usize>)> {
        let Some(node) = GraphNode::try_from_plan(plan) else {
            return Ok(self.add_relation(plan, JoinType::Inner));
        };
        let (join_type, on, filter, output) = match &node {
            GraphNode::Projection(sources) => {
                let (relations, columns) = self.add_plan(plan.children()[0])?;
                return Ok((
                    relations,
                    sources.iter().map(|&source| columns[source]).collect(),
                ));
            }
            GraphNode::Join {
                join_type,
                on,
                filter,
                output,
            } => (*join_type, on, filter, output),
        };
        let (mut inputs, mut owner) = (Vec::new(), 0);
        for (index, input) in plan.children().into_iter().enumerate() {
            if node.is_graph_input(index) {
                inputs.push(self.add_plan(input)?);
            } else {
                inputs.push(self.add_relation(
                    input,
                    if index == 1 {
                        join_type
                    } else {
                        join_type.swap()
                    },
                ));
                owner = inputs[index].0;
            }
        }
        let get_column = |source: &ColumnIndex| {
            inputs[usize::from(source.side == JoinSide::Right)].1[source.index]
        };
        for (left, right) in on {
            let operands = [
                self.bind_operand(left, &inputs[0].1)?,
                self.bind_operand(right, &inputs[1].1)?,
            ];
            self.key_classes
                .push(Condition::new(operands.into(), owner));
        }
        if let Some(filter) = filter {
            let columns = filter.column_indices().iter().map(get_column).collect_vec();
            for conjunct in split_conjunction(filter.expression()) {
                self.predicates.push(Condition::new(
                    vec![self.bind_operand(conjunct, &columns)?],
                    owner,
                ));
            }
        }
        self.written_joins.push([inputs[0].0, inputs[1].0]);
        Ok((
            inputs[0].0 | inputs[1].0,
            output.iter().map(get_column).collect(),
        ))
    }

    fn add_relation(&mut self, plan: &Plan, join_type: JoinType) -> (RelationSet, Vec<usize>) {
        let column_offset = self.fields.len();
        self.fields.extend(plan.schema().fields().iter().cloned());
        self.relations.push(Relation {
            plan: Arc::clone(plan),
            column_offset,
            join_type,
        });
        (
            1 << (self.relations.len() - 1),
            (column_offset..self.fields.len()).collect(),
        )
    }

    /// Rebinds `expr`, whose column `i` is the graph's column `columns[i]`.
    fn bind_operand(&self, expr: &PhysicalExprRef, columns: &[usize]) -> Result<Operand> {
        let expr = replace_columns(expr, |column| {
            let index = columns[column.index()];
            Arc::new(Column::new(self.fields[index].name(), index))
        })?;
        let relations = collect_column_indices(&expr)
            .into_iter()
            .map(|column| self.find_relation(column));
        Ok(Operand {
            relations: relations.fold(0, |a, b| a | b),
            expr,
        })
    }

    /// Converts each outer join to an inner join if a later inner join has one of its optional
    /// columns as a key, since a NULL key matches nothing.
    fn convert_outer_joins(&mut self) {
        for class_index in (0..self.key_classes.len()).rev() {
            let class = &self.key_classes[class_index];
            let columns = class
                .operands
                .iter()
                .filter(|operand| class.owner == 0 && operand.expr.is::<Column>());
            for owner in columns.map(|operand| operand.relations).collect_vec() {
                self.relations[owner.trailing_zeros() as usize].join_type = JoinType::Inner;
                let conditions = self.key_classes.iter_mut().chain(&mut self.predicates);
                for condition in conditions.filter(|condition| condition.owner == owner) {
                    *condition = Condition::new(std::mem::take(&mut condition.operands), 0);
                }
            }
        }
    }

    /// Merges the classes that share an operand, so that `a = b AND b = c` also joins `a` with `c`.
    fn merge_key_classes(&mut self) {
        let dependent_relations = self.get_dependent_relations();
        let is_transitive = |class: &Condition| {
            class.relations & dependent_relations == 0
                && class
                    .operands
                    .iter()
                    .all(|operand| operand.relations.is_power_of_two())
        };
        let mut merged: Vec<Condition> = Vec::new();
        for mut class in std::mem::take(&mut self.key_classes) {
            let mut index = 0;
            while let Some(other) = merged.get(index) {
                let is_shared = |operand: &&Operand| {
                    class.operands.iter().any(|own| own.expr.eq(&operand.expr))
                };
                let shared_relations: RelationSet = other
                    .operands
                    .iter()
                    .filter(is_shared)
                    .fold(0, |set, operand| set | operand.relations);
                // Two different operands of one relation would need a filter of their own.
                if shared_relations != 0
                    && shared_relations == class.relations & other.relations
                    && is_transitive(&class)
                    && is_transitive(other)
                {
                    let other = merged.remove(index);
                    let new_operands = other
                        .operands
                        .into_iter()
                        .filter(|operand| operand.relations & shared_relations == 0);
                    class.operands.extend(new_operands);
                    class.relations |= other.relations;
                } else {
                    index += 1;
                }
            }
            merged.push(class);
        }
        self.key_classes = merged;
    }
}

impl Condition {
    fn new(operands: Vec<Operand>, owner: RelationSet) -> Self {
        let relations = operands
            .iter()
            .fold(owner, |set, operand| set | operand.relations);
        Self {
            operands,
            relations,
            owner,
        }
    }

    /// Whether the join of `inputs` is the first that has all relations of this condition. For a
    /// condition with an owner, that is the join whose right input is the owner.
    pub fn is_completed_by(&self, inputs: [RelationSet; 2]) -> bool {
        let is_within = |relations: RelationSet| self.relations & !relations == 0;
        match self.owner {
            0 => is_within(inputs[0] | inputs[1]) && !inputs.into_iter().any(is_within),
            owner => owner == inputs[1],
        }
    }

    /// Whether the join of `inputs` can use this class as a key.
    pub fn is_key_of(&self, inputs: [RelationSet; 2]) -> bool {
        inputs
            .into_iter()
            .all(|input| self.find_operand(input).is_some())
    }

    /// Returns an operand that only reads `relations`.
    pub fn find_operand(&self, relations: RelationSet) -> Option<&Operand> {
        self.operands
            .iter()
            .find(|operand| operand.relations & !relations == 0)
    }
}

fn count_relations(plan: &Plan) -> usize {
    let Some(node) = GraphNode::try_from_plan(plan) else {
        return 1;
    };
    let inputs = plan.children().into_iter().enumerate();
    inputs
        .map(|(index, input)| {
            if node.is_graph_input(index) {
                count_relations(input)
            } else {
                1
            }
        })
        .sum()
}
