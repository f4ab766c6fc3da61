//! Enumeration of join trees.

use std::rc::Rc;

use itertools::Itertools;

use super::cost::{CostModel, JoinStep, JoinTree};
use super::graph::{JoinGraph, RelationSet};

/// The exhaustive search takes time exponential in the relation count. Larger graphs are ordered
/// greedily.
const MAX_EXHAUSTIVE_RELATIONS: usize = 11;

pub fn find_best_tree(graph: &JoinGraph, model: &CostModel) -> Option<Rc<JoinTree>> {
    let leaves = (0..graph.relations.len())
        .map(|index| model.create_leaf(index))
        .collect_vec();
    let exhaustive =
        (leaves.len() <= MAX_EXHAUSTIVE_RELATIONS).then(|| search_exhaustively(model, &leaves));
    exhaustive
        .flatten()
        .or_else(|| search_greedily(model, leaves))
}

/// Returns the cost of the joins in the order in which the query has them.
pub fn evaluate_written_order(graph: &JoinGraph, model: &CostModel) -> Option<f64> {
    let mut trees = (0..graph.relations.len())
        .map(|index| model.create_leaf(index))
        .collect_vec();
    for inputs in &graph.written_joins {
        let [a, b] = inputs.map(|set| trees.iter().find(|tree| tree.estimate.relations == set));
        let (tree, _) = join_trees(model, a?, b?)?;
        trees.push(Rc::new(tree));
    }
    Some(trees.last()?.cost)
}

/// Plans the join of two sets in whichever order is valid. The flag is set if they are swapped.
fn plan_step(model: &CostModel, a: RelationSet, b: RelationSet) -> Option<(JoinStep, bool)> {
    model
        .plan_step([a, b])
        .map(|step| (step, false))
        .or_else(|| {
            Some((
                model.plan_step([b, a]).filter(|_| a.is_power_of_two())?,
                true,
            ))
        })
}

fn join_trees(
    model: &CostModel,
    a: &Rc<JoinTree>,
    b: &Rc<JoinTree>,
) -> Option<(JoinTree, JoinStep)> {
    let (step, is_swapped) = plan_step(model, a.estimate.relations, b.estimate.relations)?;
    let inputs = if is_swapped { [b, a] } else { [a, b] };
    let estimate = model.estimate_step(&step, inputs.map(|input| &*input.estimate));
    Some((step.create_tree(inputs, &estimate), step))
}

/// Dynamic programming over the connected sets of relations. Returns `None` if the graph needs a
/// join without an index.
fn search_exhaustively(model: &CostModel, leaves: &[Rc<JoinTree>]) -> Option<Rc<JoinTree>> {
    // For each set, the cheapest tree with each bucket key, since a later join may exploit it.
    let mut best_trees: Vec<Vec<Rc<JoinTree>>> = vec![Vec::new(); 1 << leaves.len()];
    for set in 1..best_trees.len() {
        if set.is_power_of_two() {
            best_trees[set].push(Rc::clone(&leaves[set.trailing_zeros() as usize]));
            continue;
        }
        // The subsets without the highest relation, in ascending order, give each split once.
        let lower_relations = set ^ (1 << set.ilog2());
        let next_subset =
            |&subset: &usize| Some(subset.wrapping_sub(lower_relations) & lower_relations);
        let (mut trees, mut estimate) = (Vec::new(), None);
        for subset in std::iter::successors(Some(0), next_subset)
            .skip(1)
            .take_while(|&subset| subset != 0)
        {
            let mut inputs = [&best_trees[subset], &best_trees[set ^ subset]];
            if inputs.iter().any(|trees| trees.is_empty()) {
                continue;
            }
            let step = plan_step(model, subset as RelationSet, (set ^ subset) as RelationSet);
            let Some((step, is_swapped)) = step.filter(|(step, _)| step.is_indexed()) else {
                continue;
            };
            inputs.rotate_left(is_swapped.into());
            let estimate = estimate.get_or_insert_with(|| {
                model.estimate_step(&step, inputs.map(|trees| &*trees[0].estimate))
            });
            for (a, b) in inputs[0].iter().cartesian_product(inputs[1]) {
                retain_if_best(&mut trees, step.create_tree([a, b], estimate));
            }
        }
        best_trees[set] = trees;
    }
    best_trees
        .pop()?
        .into_iter()
        .min_by(|a, b| a.cost.total_cmp(&b.cost))
}

fn retain_if_best(trees: &mut Vec<Rc<JoinTree>>, tree: JoinTree) {
    fn get_classes(tree: &JoinTree) -> Option<&[usize]> {
        Some(&tree.bucket_key.as_ref()?.classes)
    }
    match trees
        .iter_mut()
        .find(|other| get_classes(other) == get_classes(&tree))
    {
        Some(other) if other.cost <= tree.cost => {}
        Some(other) => *other = Rc::new(tree),
        None => trees.push(Rc::new(tree)),
    }
}

/// Repeatedly joins the two trees whose result is smallest relative to the larger of them. Joins
/// without an index come last.
fn search_greedily(model: &CostModel, mut trees: Vec<Rc<JoinTree>>) -> Option<Rc<JoinTree>> {
    while trees.len() > 1 {
        let candidates = trees.iter().array_combinations().filter_map(|[a, b]| {
            let (tree, step) = join_trees(model, a, b)?;
            let growth = tree.estimate.row_count / a.estimate.row_count.max(b.estimate.row_count);
            Some(((!step.is_indexed(), growth, tree.cost), tree))
        });
        let (_, best) = candidates.reduce(|a, b| if b.0 < a.0 { b } else { a })?;
        trees.retain(|tree| tree.estimate.relations & best.estimate.relations == 0);
        trees.push(Rc::new(best));
    }
    trees.pop()
}
