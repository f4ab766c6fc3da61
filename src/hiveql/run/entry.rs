//! The operations that apply to any named relation: a table or a view, temporary or not.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::{Result, TableReference, plan_err};
use datafusion::execution::SessionState;
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::ast::ObjectName;

use crate::catalog::warehouse::Warehouse;
use crate::hiveql::names::{TableAccess, resolve_table};
use crate::hiveql::views::get_view_name;
use crate::table::property_changes::PropertyChanges;
use crate::table::view::View;

/// Returns the table or view `name`. A file that a query could read by that name is not one.
pub(super) async fn find_entry(
    state: &SessionState,
    name: &TableReference,
) -> Result<Option<Arc<dyn TableProvider>>> {
    let Ok(schema) = state.schema_for_ref(name.clone()) else {
        return Ok(None);
    };
    let provider = schema.table(name.table()).await?;
    Ok(provider.filter(|_| schema.table_exist(name.table())))
}

pub(super) async fn find_view(state: &SessionState, name: &TableReference) -> Result<Option<View>> {
    let entry = find_entry(state, name).await?;
    Ok(entry.and_then(|entry| entry.downcast_ref().cloned()))
}

/// `RENAME TO`. As in Spark, an unqualified `new_name` is in the database of `name`.
pub(super) async fn rename_entry(
    ctx: &SessionContext,
    name: &TableReference,
    new_name: &ObjectName,
) -> Result<()> {
    let state = ctx.state();
    let warehouse = Warehouse::of(state.config())?;
    let new_name = match resolve_table(&state, new_name, TableAccess::Modify).await? {
        TableReference::Bare { table } => match name.clone() {
            TableReference::Bare { .. } => TableReference::bare(table),
            TableReference::Partial { schema, .. } => TableReference::partial(schema, table),
            TableReference::Full {
                catalog, schema, ..
            } => TableReference::full(catalog, schema, table),
        },
        qualified_name => qualified_name,
    };
    if find_entry(&state, &new_name).await?.is_some() {
        return plan_err!("cannot rename {name}: the table {new_name} already exists");
    }
    if warehouse.rename_table(&state, name, &new_name).await? {
        return Ok(());
    }
    let Some(mut provider) = find_entry(&state, name).await? else {
        return plan_err!("the table {name} does not exist");
    };
    if (warehouse.resolve_name(&state, name)).is_some_and(|name| !warehouse.is_temporary(&name)) {
        return plan_err!("cannot rename {name}: it is not in the warehouse");
    }
    if let Some(view) = provider.downcast_ref::<View>() {
        let name = get_view_name(&state, &new_name)?;
        provider = Arc::new(View::new(name, view.definition.clone(), false));
    }
    ctx.register_table(new_name, provider)?;
    ctx.deregister_table(name.clone()).map(drop)
}

/// `SET | UNSET TBLPROPERTIES` on `view`, whose name is `name`.
pub(super) async fn change_view_properties(
    ctx: &SessionContext,
    name: &TableReference,
    mut view: View,
    changes: &PropertyChanges,
) -> Result<()> {
    if view.is_persistent {
        let warehouse = Warehouse::of(&ctx.copied_config())?;
        return warehouse.change_view_properties(&view.name, changes).await;
    }
    let definition = &mut view.definition;
    changes.apply_to(&mut definition.properties, &mut definition.comment);
    register_temporary_view(ctx, name, view)
}

/// Registers `view` in the session, replacing any temporary view `name`.
pub(super) fn register_temporary_view(
    ctx: &SessionContext,
    name: &TableReference,
    view: View,
) -> Result<()> {
    ctx.deregister_table(name.clone())?;
    ctx.register_table(name.clone(), Arc::new(view)).map(drop)
}
