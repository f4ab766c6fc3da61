//! Runtime filters, which pass a join's build-side keys to a scan on its probe side.

use std::fmt::Debug;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Field, Schema};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{
    BinaryExpr, DynamicFilterPhysicalExpr, InListExpr, lit,
};
use datafusion::physical_expr::utils::conjunction;
use hashbrown::HashMap;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use crate::common::expr::{create_column, replace_columns};

/// The keys of a join's build side.
pub trait RuntimeFilter: Debug + Send + Sync {
    /// Returns the mask of rows that may have a match. `keys` is all key columns, or a prefix of
    /// them.
    fn may_contain(&self, keys: &[ArrayRef]) -> Result<BooleanBuffer>;

    /// Returns the minimum and maximum of key column `key_index`, as a two-element array.
    ///
    /// Returns `None` if pruning by these bounds would be incorrect: for floats, and when NULLs
    /// match.
    fn get_key_bounds(&self, key_index: usize) -> Option<ArrayRef>;

    /// Returns every value of key column `key_index`, if there are few.
    fn get_key_values(&self, key_index: usize) -> Option<ArrayRef>;
}

/// Identifies a runtime filter, also in a plan that is sent to a worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RuntimeFilterId(u64);

impl RuntimeFilterId {
    /// Returns an id that is unique in this process.
    pub fn generate() -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self(NEXT_ID.fetch_add(1, Relaxed))
    }
}

/// The shared handle through which a join publishes its filter after the build phase.
#[derive(Debug)]
pub struct RuntimeFilterHandle {
    id: RuntimeFilterId,
    /// The filter for each scan partition, or for all under `None`. References are weak, so that a
    /// plan does not keep a join table alive.
    filters: RwLock<HashMap<Option<usize>, Weak<dyn RuntimeFilter>>>,
    /// The filters of sources other than `TableScanExec`, each with its key columns.
    dynamic_filters: RwLock<Vec<(Arc<DynamicFilterPhysicalExpr>, Vec<PhysicalExprRef>)>>,
}

impl RuntimeFilterHandle {
    pub fn new(id: RuntimeFilterId) -> Self {
        Self {
            id,
            filters: RwLock::default(),
            dynamic_filters: RwLock::default(),
        }
    }

    pub fn id(&self) -> RuntimeFilterId {
        self.id
    }

    /// Creates an expression that is true until a filter is published for all partitions, and then
    /// compares `key_columns`, a prefix of the keys, with its bounds and values.
    pub fn create_dynamic_filter(&self, key_columns: Vec<PhysicalExprRef>) -> PhysicalExprRef {
        let filter = Arc::new(DynamicFilterPhysicalExpr::new(
            key_columns.clone(),
            lit(true),
        ));
        self.dynamic_filters
            .write()
            .push((Arc::clone(&filter), key_columns));
        filter
    }

    /// Withdraws the keys of an earlier execution from the dynamic filters.
    pub fn reset(&self) -> Result<()> {
        self.dynamic_filters
            .read()
            .iter()
            .try_for_each(|(filter, _)| filter.update(lit(true)))
    }

    /// Publishes `filter` for one scan partition, or for all of them if `partition` is `None`.
    pub fn publish(&self, partition: Option<usize>, filter: &Arc<dyn RuntimeFilter>) -> Result<()> {
        self.filters
            .write()
            .insert(partition, Arc::downgrade(filter));
        for (dynamic_filter, key_columns) in self
            .dynamic_filters
            .read()
            .iter()
            .filter(|_| partition.is_none())
        {
            dynamic_filter.update(build_key_predicate(&**filter, key_columns)?)?;
        }
        Ok(())
    }

    /// Returns the filter for scan partition `partition`, or `None` if it is not available.
    pub fn get(&self, partition: usize) -> Option<Arc<dyn RuntimeFilter>> {
        let filters = self.filters.read();
        filters
            .get(&Some(partition))
            .or(filters.get(&None))?
            .upgrade()
    }
}

/// Builds a predicate on `key_columns` that holds for every row that `filter` may contain.
fn build_key_predicate(
    filter: &dyn RuntimeFilter,
    key_columns: &[PhysicalExprRef],
) -> Result<PhysicalExprRef> {
    let mut conjuncts: Vec<PhysicalExprRef> = Vec::new();
    for (key_index, column) in key_columns.iter().enumerate() {
        let Some(bounds) = filter.get_key_bounds(key_index) else {
            continue;
        };
        for (index, op) in [Operator::GtEq, Operator::LtEq].into_iter().enumerate() {
            let bound = lit(ScalarValue::try_from_array(&bounds, index)?);
            conjuncts.push(Arc::new(BinaryExpr::new(Arc::clone(column), op, bound)));
        }
        if let Some(values) = filter.get_key_values(key_index) {
            let schema = Schema::new(vec![Field::new("key", values.data_type().clone(), true)]);
            let list =
                InListExpr::try_new_from_array(create_column(&schema, 0), values, false, &schema)?;
            conjuncts.push(replace_columns(&(Arc::new(list) as _), |_| {
                Arc::clone(column)
            })?);
        }
    }
    Ok(conjunction(conjuncts))
}

/// Binds a runtime filter to a scan's columns. Applying it is optional, because the join rejects
/// the same rows.
#[derive(Clone, Debug)]
pub struct RuntimeFilterTarget {
    /// The scan output indices of the join's key columns, or of a prefix of them, in key order.
    pub columns: Vec<usize>,
    pub handle: Arc<RuntimeFilterHandle>,
}
