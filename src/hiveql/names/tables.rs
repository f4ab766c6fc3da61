//! Resolves table names.

use datafusion::common::{Result, TableReference};
use datafusion::execution::SessionState;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{Ident, ObjectName};

use super::scope::{find_matching_name, get_idents_mut, get_planned_name, set_resolved_name};

/// How a statement accesses a table, which determines how its name is matched.
#[derive(Clone, Copy, PartialEq)]
pub enum TableAccess {
    /// Matches case-insensitively.
    Read,
    /// Matches only the name as written, or in lowercase.
    Modify,
    /// DataFusion's `CREATE`, which preserves the case of a backtick-quoted name. It never matches
    /// a table whose name differs in case, and so cannot replace one.
    CreateAsWritten,
}

pub(super) struct ResolvedTable {
    pub name: ObjectName,
    /// `None` if there is no such table.
    pub columns: Option<Vec<String>>,
}

/// Returns the table that `name` refers to. If none exists, returns the name that Hive would assign
/// to a new table.
pub async fn resolve_table(
    state: &SessionState,
    name: &ObjectName,
    access: TableAccess,
) -> Result<TableReference> {
    let normalize_idents = state.config_options().sql_parser.enable_ident_normalization;
    object_name_to_table_reference(
        resolve_name(state, name, access).await?.name,
        normalize_idents,
    )
}

pub(super) async fn resolve_name(
    state: &SessionState,
    name: &ObjectName,
    access: TableAccess,
) -> Result<ResolvedTable> {
    let options = state.config_options();
    let normalize_idents = options.sql_parser.enable_ident_normalization;
    let mut name = name.clone();
    let mut idents = get_idents_mut(&mut name);
    let (Some(table), 0..=2) = (idents.pop(), idents.len()) else {
        return Ok(ResolvedTable {
            name,
            columns: None,
        });
    };
    let (database, catalog) = (idents.pop(), idents.pop());
    let catalog = match catalog {
        Some(ident) => resolve_ident(ident, normalize_idents, |name| {
            state.catalog_list().catalog(name).is_some()
        }),
        None => options.catalog.default_catalog.clone(),
    };
    let find_schema = |name: &str| {
        state
            .schema_for_ref(TableReference::full(&*catalog, name, ""))
            .ok()
    };
    let schema = find_schema(&match database {
        Some(ident) => resolve_ident(ident, normalize_idents, |name| find_schema(name).is_some()),
        None => options.catalog.default_schema.clone(),
    });
    let Some(schema) = schema.filter(|_| access != TableAccess::CreateAsWritten) else {
        return Ok(ResolvedTable {
            name,
            columns: None,
        });
    };

    let mut candidates = get_candidate_names(table, normalize_idents);
    if access == TableAccess::Read && !candidates.iter().any(|name| schema.table_exist(name)) {
        candidates.extend(
            find_matching_name(table, &schema.table_names(), normalize_idents).map(String::from),
        );
    }
    for candidate in candidates {
        // If the table cannot be opened, DataFusion reports the error during planning.
        if let Some(lookup_result) = schema.table(&candidate).await.transpose() {
            set_resolved_name(table, &candidate, normalize_idents);
            let table_schema = lookup_result.ok().map(|provider| provider.schema());
            let columns = table_schema.map(|schema| {
                schema
                    .fields()
                    .iter()
                    .map(|field| field.name().clone())
                    .collect()
            });
            return Ok(ResolvedTable { name, columns });
        }
    }
    if table.quote_style == Some('`') {
        table.value = table.value.to_lowercase();
    }
    Ok(ResolvedTable {
        name,
        columns: None,
    })
}

/// Returns the names that `ident` may refer to, in order of preference.
fn get_candidate_names(ident: &Ident, normalize_idents: bool) -> Vec<String> {
    let mut candidates = vec![get_planned_name(ident, normalize_idents)];
    if matches!(ident.quote_style, None | Some('`')) {
        for other in [ident.value.to_lowercase(), ident.value.clone()] {
            if !candidates.contains(&other) {
                candidates.push(other);
            }
        }
    }
    candidates
}

/// Rewrites `ident` to its first candidate name for which `exists` is true, if any, and returns the
/// resulting name.
fn resolve_ident(
    ident: &mut Ident,
    normalize_idents: bool,
    exists: impl Fn(&str) -> bool,
) -> String {
    if let Some(resolved_name) = get_candidate_names(ident, normalize_idents)
        .iter()
        .find(|name| exists(name))
    {
        set_resolved_name(ident, resolved_name, normalize_idents);
    }
    get_planned_name(ident, normalize_idents)
}
