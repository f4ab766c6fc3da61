//! Lets a query read a file or a directory by using its path as a table name.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{DynamicFileCatalog, TableProvider, UrlTableFactory};
use datafusion::common::Result;
use datafusion::datasource::dynamic_file::DynamicListTableFactory;
use datafusion::prelude::SessionContext;

/// Like [`SessionContext::enable_url_table`], except that an unreadable directory does not affect
/// the table of the same name. The default warehouse is such a directory.
pub fn enable_url_tables(ctx: SessionContext) -> SessionContext {
    let factory = Arc::new(PathTableFactory::default());
    let catalogs = Arc::clone(ctx.state().catalog_list());
    ctx.register_catalog_list(Arc::new(DynamicFileCatalog::new(catalogs, factory.clone())));
    factory.0.session_store().with_state(ctx.state_weak_ref());
    ctx
}

#[derive(Debug, Default)]
struct PathTableFactory(DynamicListTableFactory);

#[async_trait]
impl UrlTableFactory for PathTableFactory {
    async fn try_new(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        match self.0.try_new(name).await {
            Err(_) if !name.contains(['/', '.', '*']) => Ok(None),
            result => result,
        }
    }
}
