//! Chooses the indexes that evaluate a join filter.
//!
//! The filter in a [`JoinSpec`] is always the whole condition. Its index plan is derived where it is
//! needed, so swapping, projecting or serializing a join cannot invalidate it.

use std::sync::Arc;

use datafusion::common::{JoinSide, Result};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr::{PhysicalExprRef, conjunction_opt, split_conjunction};
use datafusion::physical_expr_common::physical_expr::fmt_sql;
use datafusion::physical_plan::joins::utils::JoinFilter;
use itertools::Itertools;

use super::conjunct::{ConjunctMatcher, Inequality, Operands, is_relocatable};
use super::pair_filter::negate_predicate;
use super::spec::JoinSpec;
use crate::common::expr::{collect_column_indices, get_column_index, remap_columns};

/// Each term has its own index, and tests its pairs against all earlier terms.
const MAX_TERMS: usize = 32;

/// A conjunction that one index evaluates. A filter has one term, or one for each operand of an
/// `OR`. In a join that emits pairs, no pair satisfies two terms.
///
/// Each expression is a `JoinFilter` with only the columns that it reads.
#[derive(Debug)]
pub struct Term {
    /// Equalities, as `[build, probe]`. Empty if the join has keys of its own.
    pub keys: Vec<[JoinFilter; 2]>,
    pub nulls_match: bool,
    /// At most two.
    pub inequalities: Vec<Inequality<JoinFilter>>,
    /// The conjuncts other than `keys` and `inequalities`.
    pub residual: Option<JoinFilter>,
    /// The conjuncts other than `keys`.
    pub residual_with_inequalities: Option<JoinFilter>,
}

impl Term {
    /// The probe column that is the operand of each of the leading inequalities, if a scan can drop
    /// the rows that fail them.
    pub fn list_bounded_columns(&self) -> Vec<Column> {
        let get_column = |inequality: &Inequality<JoinFilter>| {
            let operand = &inequality.operands[1];
            let index = get_column_index(operand.expression())
                .filter(|_| self.keys.is_empty() && inequality.difference.is_none())?;
            let name = operand.schema().field(index).name();
            Some(Column::new(name, operand.column_indices()[index].index))
        };
        self.inequalities.iter().map_while(get_column).collect()
    }

    fn describe(&self) -> String {
        let format_operand = |[build, probe]: &[JoinFilter; 2]| {
            let is_constant = build.expression().is::<Literal>();
            fmt_sql(
                if is_constant { probe } else { build }
                    .expression()
                    .as_ref(),
            )
            .to_string()
        };
        let keys = self.keys.iter().map(format_operand).join(", ");
        let bounds = (self.inequalities.iter())
            .map(|inequality| format_operand(&inequality.operands))
            .dedup()
            .join(", ");
        [("hash", keys), ("range", bounds)]
            .into_iter()
            .filter(|(_, operands)| !operands.is_empty())
            .map(|(kind, operands)| format!("{kind}({operands})"))
            .join(" AND ")
    }
}

impl JoinSpec {
    /// Returns the terms of the filter, or none if no index applies to it.
    pub(super) fn plan_index(&self) -> Vec<Term> {
        let plan_terms = |filter| {
            let planner = TermPlanner {
                spec: self,
                matcher: ConjunctMatcher(filter),
            };
            planner.plan_terms().ok()
        };
        let terms = self.filter.as_ref().and_then(plan_terms);
        terms.unwrap_or_default()
    }

    /// Names the indexes of the filter for `EXPLAIN`, each with its build operands.
    pub(crate) fn describe_index(&self) -> Option<String> {
        let terms = self.plan_index();
        (!terms.is_empty()).then(|| terms.iter().map(Term::describe).join(" OR "))
    }

    /// The expressions over the probe input that this join's runtime filter takes as its keys.
    pub(crate) fn list_runtime_filter_keys(&self) -> Vec<PhysicalExprRef> {
        if !self.on.is_empty() {
            return self.key_exprs(JoinSide::Right);
        }
        let columns = match &self.plan_index()[..] {
            [term] => term.list_bounded_columns(),
            _ => Vec::new(),
        };
        let columns = columns.into_iter().dedup_by(|a, b| a.index() == b.index());
        columns.map(|column| Arc::new(column) as _).collect()
    }
}

/// The conjuncts that a term may use as keys.
#[derive(Clone, Copy, PartialEq)]
enum KeySource {
    None,
    Equalities,
    /// Equalities, or else predicates on one side.
    Any,
}

struct TermPlanner<'a> {
    spec: &'a JoinSpec,
    matcher: ConjunctMatcher<'a>,
}

impl TermPlanner<'_> {
    /// Prefers equalities, then an `OR` with an equality, then inequalities, then any other `OR`.
    fn plan_terms(&self) -> Result<Vec<Term>> {
        let conjuncts = list_conjuncts(self.matcher.0.expression());
        let key_source = match self.spec.on.is_empty() {
            true => KeySource::Equalities,
            false => KeySource::None,
        };
        let term = self.plan_term(&conjuncts, key_source)?;
        if key_source == KeySource::Equalities && term.keys.is_empty() {
            let disjunctions = (conjuncts.iter().enumerate())
                .filter_map(|(index, conjunct)| Some((index, self.split_terms(conjunct)?)));
            let best = disjunctions
                .map(|(index, terms)| {
                    let has_equality = terms.iter().flatten().any(|c| self.is_equality(c));
                    (has_equality, index, terms)
                })
                .min_by_key(|&(has_equality, ..)| !has_equality);
            if let Some((has_equality, index, disjuncts)) = best
                && (has_equality || term.inequalities.is_empty())
            {
                return self.plan_disjunction(&conjuncts, index, &disjuncts);
            }
        }
        let is_indexed = !term.keys.is_empty() || !term.inequalities.is_empty();
        Ok(Vec::from_iter(is_indexed.then_some(term)))
    }

    fn is_equality(&self, conjunct: &PhysicalExprRef) -> bool {
        [Operator::Eq, Operator::IsNotDistinctFrom]
            .into_iter()
            .any(|op| self.matcher.match_equality(conjunct, op).is_some())
    }

    /// Returns the conjuncts of each operand of `disjunction`, if an index applies to each operand.
    fn split_terms(&self, disjunction: &PhysicalExprRef) -> Option<Vec<Vec<PhysicalExprRef>>> {
        let matcher = self.matcher;
        let disjuncts = matcher.split_disjunction(disjunction);
        let terms = disjuncts.iter().map(list_conjuncts).collect_vec();
        let is_indexable = |conjunct: &PhysicalExprRef| {
            self.is_equality(conjunct)
                || !matcher.match_inequalities(conjunct).is_empty()
                || matcher.match_one_sided(conjunct).is_some()
        };
        ((2..=MAX_TERMS).contains(&terms.len())
            && is_relocatable(disjunction)
            && matcher.find_side(disjunction).is_none()
            && terms.iter().all(|term| term.iter().any(is_indexable)))
        .then_some(terms)
    }

    /// Plans a term for each of `disjuncts`, which replaces `conjuncts[index]`.
    fn plan_disjunction(
        &self,
        conjuncts: &[PhysicalExprRef],
        index: usize,
        disjuncts: &[Vec<PhysicalExprRef>],
    ) -> Result<Vec<Term>> {
        let (mut terms, mut exclusions) = (Vec::new(), Vec::new());
        for disjunct in disjuncts {
            let plan_term = |exclusions: &[PhysicalExprRef]| {
                let (before, after) = (&conjuncts[..index], &conjuncts[index + 1..]);
                let conjuncts = [before, exclusions, disjunct, after].concat();
                self.plan_term(&conjuncts, KeySource::Any)
            };
            // A join that emits no pairs may find one twice. Earlier terms still guard whatever is
            // evaluated on pairs.
            let term = plan_term(&[])?;
            let is_exact =
                term.residual.is_none() && (term.keys.is_empty() || term.inequalities.is_empty());
            terms.push(match is_exact && !self.spec.emits_pairs() {
                true => term,
                false => plan_term(&exclusions)?,
            });
            exclusions.extend(conjunction_opt(disjunct.clone()).map(negate_predicate));
        }
        Ok(terms)
    }

    fn plan_term(&self, conjuncts: &[PhysicalExprRef], key_source: KeySource) -> Result<Term> {
        let (matcher, mut remaining) = (self.matcher, conjuncts.to_vec());
        let mut take_keys = |match_key: &dyn Fn(&PhysicalExprRef) -> Option<Operands>| {
            let keys = remaining.iter().filter_map(match_key).collect_vec();
            remaining.retain(|conjunct| match_key(conjunct).is_none());
            keys
        };
        let (mut keys, mut nulls_match) = (Vec::new(), false);
        for op in [Operator::Eq, Operator::IsNotDistinctFrom] {
            if keys.is_empty() && key_source != KeySource::None {
                keys = take_keys(&|conjunct| matcher.match_equality(conjunct, op));
                nulls_match = op != Operator::Eq && !keys.is_empty();
            }
        }
        if keys.is_empty() && key_source == KeySource::Any {
            keys = take_keys(&|conjunct| matcher.match_one_sided(conjunct));
        }

        let candidates = (remaining.iter().enumerate()).flat_map(|(index, conjunct)| {
            let inequalities = matcher.match_inequalities(conjunct).into_iter();
            inequalities.map(move |inequality| (index, inequality))
        });
        let mut candidates = candidates.collect_vec();
        let mut chosen = take_best_inequalities(&mut candidates);
        chosen.sort_by_key(|(_, inequality)| inequality.comparison.is_upper_bound);
        let is_indexed = |index: usize| {
            chosen.iter().any(|source| source.0 == index)
                && candidates.iter().all(|source| source.0 != index)
        };
        let residual = (remaining.iter().enumerate())
            .filter(|&(index, _)| !is_indexed(index))
            .map(|(_, conjunct)| Arc::clone(conjunct));
        let bind_conjunction = |conjuncts: Vec<_>| {
            let predicate = conjunction_opt(conjuncts);
            predicate.map(|expr| self.bind_expr(expr)).transpose()
        };
        let residual = bind_conjunction(residual.collect())?;
        let bind_operands =
            |[build, probe]: Operands| Ok([self.bind_expr(build)?, self.bind_expr(probe)?]);
        let bind_inequality = |(_, inequality): (usize, Inequality<PhysicalExprRef>)| {
            Ok(Inequality {
                operands: bind_operands(inequality.operands)?,
                comparison: inequality.comparison,
                difference: inequality.difference.map(bind_operands).transpose()?,
            })
        };
        Ok(Term {
            keys: keys.into_iter().map(bind_operands).collect::<Result<_>>()?,
            nulls_match,
            inequalities: (chosen.into_iter().map(bind_inequality)).collect::<Result<_>>()?,
            residual,
            residual_with_inequalities: bind_conjunction(remaining)?,
        })
    }

    /// Pairs `expr`, which is over the filter's schema, with the columns that it needs.
    fn bind_expr(&self, expr: PhysicalExprRef) -> Result<JoinFilter> {
        let filter = self.matcher.0;
        if !is_relocatable(&expr) {
            let sources = filter.column_indices().to_vec();
            return Ok(JoinFilter::new(expr, sources, Arc::clone(filter.schema())));
        }
        let columns = collect_column_indices(&expr);
        let schema = Arc::new(filter.schema().project(&columns)?);
        let sources = columns.iter().map(|&i| filter.column_indices()[i].clone());
        let find_index = |column| columns.partition_point(|&other| other < column);
        let expr = remap_columns(expr, &schema, find_index)?;
        Ok(JoinFilter::new(expr, sources.collect(), schema))
    }
}

fn list_conjuncts(predicate: &PhysicalExprRef) -> Vec<PhysicalExprRef> {
    split_conjunction(predicate).into_iter().cloned().collect()
}

/// Removes the two `candidates` that are most likely to bound one value from both sides, or all of
/// them if there are fewer.
fn take_best_inequalities(
    candidates: &mut Vec<(usize, Inequality<PhysicalExprRef>)>,
) -> Vec<(usize, Inequality<PhysicalExprRef>)> {
    let compute_affinity = |&[a, b]: &[usize; 2]| {
        let (a, b) = (&candidates[a].1, &candidates[b].1);
        let operands = || a.operands.iter().zip(&b.operands);
        let shares_column = |(a, b): (&PhysicalExprRef, &PhysicalExprRef)| {
            let columns = collect_column_indices(a);
            (collect_column_indices(b).iter()).any(|column| columns.contains(column))
        };
        std::cmp::Reverse((
            a.comparison.is_upper_bound != b.comparison.is_upper_bound,
            operands().any(|(a, b)| a.eq(b)),
            operands().any(shares_column),
        ))
    };
    let pairs = (0..candidates.len()).array_combinations();
    match pairs.min_by_key(compute_affinity) {
        Some([a, b]) => vec![candidates.remove(a), candidates.remove(b - 1)],
        None => std::mem::take(candidates),
    }
}
