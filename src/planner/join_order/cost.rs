//! The cardinality and cost of join trees.
//!
//! A unit of cost is about a nanosecond. The scans are the same in every tree, so they cost nothing.

use std::rc::Rc;

use arrow::datatypes::DataType;
use datafusion::common::JoinType;
use itertools::Itertools;

use super::graph::{JoinGraph, RelationSet};
use crate::bucket::Bucketing;
use crate::common::estimate::{
    CardinalityEstimate, ColumnEstimate, KeyMatch, estimate_build_cost, estimate_filter,
    forms_interval,
};
use crate::common::expr::{collect_column_indices, get_column_index};
use crate::planner::properties::bucketing::BucketProperties;
use crate::planner::statistics::estimate_plan;

/// A table of more rows than this misses the CPU cache.
const CACHED_ROW_COUNT: f64 = 65_536.0;

/// The cost of one lookup in a table that fits the cache. Each doubling beyond adds one unit.
const LOOKUP_COST: f64 = 2.0;

/// The cost of copying one byte of a build row, or of an output row.
const BYTE_COST: f64 = 0.25;

/// The cost of finding one pair of rows, whether or not it then passes the join filter.
const PAIR_COST: f64 = 2.0;

/// A bucket join builds small tables or none, so it costs this fraction of a map join's build.
const BUCKET_BUILD_RATIO: f64 = 0.25;

/// The estimated result of joining a set of relations.
pub struct SetEstimate {
    pub relations: RelationSet,
    pub row_count: f64,
    unfiltered_row_count: f64,
    /// Bytes per row of the columns that later joins or the output need.
    row_width: f64,
    /// The values of each key class that has an operand in the set.
    keys: Vec<Option<ColumnEstimate>>,
}

/// The key classes whose hash partitions a tree's rows, and that hash.
pub struct BucketKey {
    pub classes: Vec<usize>,
    bucketing: Bucketing,
}

pub struct JoinTree {
    pub estimate: Rc<SetEstimate>,
    pub cost: f64,
    pub bucket_key: Option<Rc<BucketKey>>,
    /// `None` for a single relation. A dependent relation is the second input.
    pub inputs: Option<[Rc<JoinTree>; 2]>,
    /// The index in `inputs` of the probe side.
    pub probe_index: usize,
}

/// The properties of joining two sets of relations that do not depend on their trees.
pub struct JoinStep {
    pub join_type: JoinType,
    pub key_classes: Vec<usize>,
    selectivity: f64,
    has_interval: bool,
}

pub struct CostModel<'a> {
    graph: &'a JoinGraph,
    dependent_relations: RelationSet,
    relation_estimates: Vec<CardinalityEstimate>,
    /// The estimates of all columns of the graph.
    columns: CardinalityEstimate,
    /// For each column, its relation, and all relations of the conditions that read it. An output
    /// column has every bit set.
    column_uses: Vec<[RelationSet; 2]>,
    predicate_selectivities: Vec<f64>,
    /// The predicates that form an interval condition with another one on the same relations.
    interval_predicates: Vec<usize>,
}

impl<'a> CostModel<'a> {
    pub fn new(graph: &'a JoinGraph) -> Self {
        let relation_estimates = graph
            .relations
            .iter()
            .map(|relation| estimate_plan(&relation.plan))
            .collect_vec();
        let row_count = relation_estimates
            .iter()
            .map(|estimate| estimate.unfiltered_row_count)
            .fold(1e6, f64::max);
        let columns = CardinalityEstimate {
            row_count,
            unfiltered_row_count: row_count,
            columns: relation_estimates
                .iter()
                .flat_map(|estimate| estimate.columns.iter().copied())
                .collect(),
        };
        let mut column_uses = (0..graph.fields.len())
            .map(|column| [graph.find_relation(column), 0])
            .collect_vec();
        for condition in graph.key_classes.iter().chain(&graph.predicates) {
            for column in condition
                .operands
                .iter()
                .flat_map(|operand| collect_column_indices(&operand.expr))
            {
                column_uses[column][1] |= condition.relations;
            }
        }
        for &column in &graph.output {
            column_uses[column][1] = RelationSet::MAX;
        }
        let predicates = graph
            .predicates
            .iter()
            .map(|predicate| &predicate.operands[0].expr);
        let predicate_selectivities = predicates
            .map(|expr| estimate_filter(columns.clone(), [expr]).row_count / row_count)
            .collect();
        let interval_predicates = graph.predicates.iter().positions(|lower| {
            graph.predicates.iter().any(|upper| {
                lower.relations == upper.relations
                    && forms_interval(&lower.operands[0].expr, &upper.operands[0].expr)
            })
        });
        Self {
            graph,
            interval_predicates: interval_predicates.collect(),
            dependent_relations: graph.get_dependent_relations(),
            relation_estimates,
            columns,
            column_uses,
            predicate_selectivities,
        }
    }

    pub fn create_leaf(&self, index: usize) -> Rc<JoinTree> {
        let CardinalityEstimate {
            row_count,
            unfiltered_row_count,
            ..
        } = self.relation_estimates[index];
        Rc::new(JoinTree {
            estimate: self.create_estimate(1 << index, row_count, unfiltered_row_count, |_| None),
            cost: 0.0,
            bucket_key: self.find_bucket_key(index).map(Rc::new),
            inputs: None,
            probe_index: 0,
        })
    }

    fn find_bucket_key(&self, index: usize) -> Option<BucketKey> {
        let relation = &self.graph.relations[index];
        let properties = BucketProperties::try_from_plan(&relation.plan).ok()?;
        let find_class = |columns: &Vec<usize>| {
            self.graph.key_classes.iter().position(|class| {
                let column = class
                    .find_operand(1 << index)
                    .and_then(|operand| get_column_index(&operand.expr));
                column.is_some_and(|column| columns.contains(&(column - relation.column_offset)))
            })
        };
        let classes = properties
            .keys
            .iter()
            .map(find_class)
            .collect::<Option<_>>()?;
        Some(BucketKey {
            classes,
            bucketing: properties.bucketing,
        })
    }

    /// `get_key` returns the estimate of a key class, if an earlier join has changed it.
    fn create_estimate(
        &self,
        relations: RelationSet,
        row_count: f64,
        unfiltered_row_count: f64,
        get_key: impl Fn(usize) -> Option<ColumnEstimate>,
    ) -> Rc<SetEstimate> {
        let keys = self
            .graph
            .key_classes
            .iter()
            .enumerate()
            .map(|(index, class)| {
                get_key(index).or_else(|| {
                    Some(
                        self.columns
                            .estimate_expr(&class.find_operand(relations)?.expr, &DataType::Null),
                    )
                })
            });
        let columns = self.columns.columns.iter().zip(&self.column_uses);
        let needed_columns = columns
            .filter(|(_, [source, users])| source & relations != 0 && users & !relations != 0);
        Rc::new(SetEstimate {
            relations,
            row_count: row_count.max(1.0),
            unfiltered_row_count: unfiltered_row_count.max(row_count),
            row_width: needed_columns.map(|(column, _)| column.width).sum(),
            keys: keys.collect(),
        })
    }

    /// Returns `None` if joining `inputs`, in this order, would change the result.
    pub fn plan_step(&self, inputs: [RelationSet; 2]) -> Option<JoinStep> {
        let is_dependent =
            |input: RelationSet| input.is_power_of_two() && input & self.dependent_relations != 0;
        if is_dependent(inputs[0]) {
            return None;
        }
        let (owner, join_type) = match is_dependent(inputs[1]) {
            true => (
                inputs[1],
                self.graph.relations[inputs[1].trailing_zeros() as usize].join_type,
            ),
            false => (0, JoinType::Inner),
        };
        let mut step = JoinStep {
            join_type,
            key_classes: Vec::new(),
            selectivity: 1.0,
            has_interval: (self.interval_predicates.iter())
                .any(|&index| self.graph.predicates[index].is_completed_by(inputs)),
        };
        // An outer, semi or anti join applies all of its own conditions, and no others.
        for (index, class) in self.graph.key_classes.iter().enumerate() {
            match (class.is_key_of(inputs), class.is_completed_by(inputs)) {
                (true, _) if class.owner == owner => step.key_classes.push(index),
                (false, false) => {}
                _ => return None,
            }
        }
        for (predicate, selectivity) in self
            .graph
            .predicates
            .iter()
            .zip(&self.predicate_selectivities)
        {
            if predicate.is_completed_by(inputs) {
                let is_applicable =
                    predicate.owner == owner && predicate.relations & !(inputs[0] | inputs[1]) == 0;
                step.selectivity *= is_applicable.then_some(selectivity)?;
            }
        }
        Some(step)
    }

    pub fn estimate_step(&self, step: &JoinStep, inputs: [&SetEstimate; 2]) -> Rc<SetEstimate> {
        let get_keys = |&class: &usize| Some([inputs[0].keys[class]?, inputs[1].keys[class]?]);
        let mut keys = step.key_classes.iter().filter_map(get_keys).collect_vec();
        let key_match = KeyMatch::new(
            inputs.map(|input| input.row_count),
            inputs.map(|input| input.unfiltered_row_count),
            &mut keys,
        );
        let selectivity = match step.has_interval {
            true => step.selectivity * key_match.estimate_interval_factor(),
            false => step.selectivity,
        };
        let (row_count, unfiltered_row_count) =
            key_match.count_output_rows(step.join_type, selectivity);
        let get_key = |class: usize| match step.key_classes.iter().position(|&key| key == class) {
            Some(index) => keys.get(index).map(|pair| pair[0]),
            None => inputs[0].keys[class].or(inputs[1].keys[class]),
        };
        self.create_estimate(
            inputs[0].relations | inputs[1].relations,
            row_count,
            unfiltered_row_count,
            get_key,
        )
    }
}

impl JoinStep {
    /// Whether the join has keys or an interval condition, and so does not test every pair.
    pub fn is_indexed(&self) -> bool {
        self.has_interval || !self.key_classes.is_empty()
    }
    /// Joins `inputs` into a tree whose result is `estimate`.
    pub fn create_tree(&self, inputs: [&Rc<JoinTree>; 2], estimate: &Rc<SetEstimate>) -> JoinTree {
        let build_costs = inputs
            .map(|input| estimate_build_cost(input.estimate.row_count, input.estimate.row_width));
        let probe_index = usize::from(build_costs[0] <= build_costs[1]);
        let (build, probe) = (inputs[1 - probe_index], inputs[probe_index]);
        let (build_row_count, probe_row_count) =
            (build.estimate.row_count, probe.estimate.row_count);
        let is_aligned = build
            .bucket_key
            .as_ref()
            .zip(probe.bucket_key.as_ref())
            .is_some_and(|(a, b)| {
                a.classes == b.classes
                    && a.classes
                        .iter()
                        .all(|class| self.key_classes.contains(class))
                    && a.bucketing.count_aligned_groups(&b.bucketing).is_ok()
            });
        let (build_ratio, lookup_cost) = match is_aligned {
            true => (BUCKET_BUILD_RATIO, LOOKUP_COST),
            false => (
                1.0,
                LOOKUP_COST + (build_row_count / CACHED_ROW_COUNT).log2().max(0.0),
            ),
        };
        let pair_count = match self.is_indexed() {
            true => estimate.row_count / self.selectivity,
            false => build_row_count * probe_row_count,
        };
        let cost = build_costs[1 - probe_index] * BYTE_COST * build_ratio
            + probe_row_count * lookup_cost
            + pair_count * PAIR_COST
            + estimate.row_count * estimate.row_width * BYTE_COST;
        // A map join keeps the buckets of its probe side, unless it emits build rows at the end.
        let keeps_buckets = is_aligned || self.join_type == JoinType::Inner || probe_index == 0;
        JoinTree {
            estimate: Rc::clone(estimate),
            cost: build.cost + probe.cost + cost,
            bucket_key: probe.bucket_key.clone().filter(|_| keeps_buckets),
            inputs: Some(inputs.map(Rc::clone)),
            probe_index,
        }
    }
}
