//! Assigns an index to each partition that a write encounters.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::row::{RowConverter, SortField};
use datafusion::common::{Result, ScalarValue, exec_err};
use hashbrown::HashMap;
use itertools::Itertools;
use parking_lot::Mutex;

use crate::table::definition::Column;
use crate::table::definition::partition::Partition;

/// The maximum number of partitions that one statement may write.
const MAX_PARTITION_COUNT: usize = 100_000;

/// The partitions encountered so far, shared by all input streams.
pub struct PartitionRegistry {
    pub columns: Vec<Column>,
    /// Encodes a row's partition values in Arrow's row format, for use as a lookup key.
    pub converter: RowConverter,
    state: Mutex<RegistryState>,
}

#[derive(Default)]
struct RegistryState {
    indices_by_name: HashMap<String, u64>,
    partitions: Vec<Arc<Partition>>,
}

impl PartitionRegistry {
    pub fn new(columns: &[Column]) -> Result<Self> {
        let fields = columns
            .iter()
            .map(|column| SortField::new(column.column_type.stored_type()));
        let registry = Self {
            columns: columns.to_vec(),
            converter: RowConverter::new(fields.collect())?,
            state: Default::default(),
        };
        if columns.is_empty() {
            registry.get_or_register(&[], 0)?;
        }
        Ok(registry)
    }

    pub fn get(&self, index: usize) -> Arc<Partition> {
        Arc::clone(&self.state.lock().partitions[index])
    }

    /// Returns the index of the partition of row `row_index` in `arrays`, the partition columns.
    /// Registers the partition if it is new.
    pub fn get_or_register(&self, arrays: &[ArrayRef], row_index: usize) -> Result<u64> {
        let values = arrays
            .iter()
            .map(|array| ScalarValue::try_from_array(array, row_index));
        let name = Partition::new(&self.columns, values.try_collect()?)?.name;
        let mut state = self.state.lock();
        if let Some(&index) = state.indices_by_name.get(&name) {
            return Ok(index);
        }
        // A directory name that cannot be parsed would make the whole table unreadable.
        let partition = match Partition::parse(&self.columns, &name) {
            Ok(partition) => partition,
            Err(reason) => return exec_err!("cannot write the partition {name}: {reason}"),
        };
        partition.check_name_length()?;
        // CHAR values that differ only in their padding are one partition.
        let next_index = state.partitions.len() as u64;
        let index = *state
            .indices_by_name
            .entry(partition.name.clone())
            .or_insert(next_index);
        if index == next_index {
            if state.partitions.len() == MAX_PARTITION_COUNT {
                return exec_err!("a statement can write at most {MAX_PARTITION_COUNT} partitions");
            }
            state.partitions.push(Arc::new(partition));
        }
        state.indices_by_name.insert(name, index);
        Ok(index)
    }
}
