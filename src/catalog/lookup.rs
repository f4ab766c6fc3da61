//! Finds a table in whichever catalog holds it.

use std::sync::Arc;

use datafusion::common::{Result, TableReference};
use datafusion::execution::SessionState;

use super::warehouse::to_file_table;
use crate::table::CatalogTable;

/// Returns the table `name` if it is a Hive or Spark table.
pub async fn find_catalog_table(
    state: &SessionState,
    name: &TableReference,
) -> Result<Option<Arc<dyn CatalogTable>>> {
    let Ok(schema) = state.schema_for_ref(name.clone()) else {
        return Ok(None);
    };
    let provider = schema.table(name.table()).await?;
    Ok(provider.and_then(|provider| Some(to_file_table(&*provider)?.source)))
}
