//! A view, whichever catalog holds it.
//!
//! A catalog returns a [`View`] in place of a table. Each statement that uses it plans its query
//! again, so the view reads whichever tables then have the names in that query.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, LogicalPlan, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::definition::name::TableName;
use crate::common::config::Dialect;

/// Everything that a catalog stores about a view.
#[derive(Clone, Debug, PartialEq)]
pub struct ViewDefinition {
    /// The text of the query.
    pub query: String,
    /// The dialect in which `query` is planned, whichever one the session uses.
    pub dialect: Dialect,
    /// The settings with which `query` is planned. A `datafusion.sql_parser.*` setting that is not
    /// listed has its default value.
    pub settings: BTreeMap<String, String>,
    /// The database of the unqualified table names in `query`.
    pub default_database: String,
    pub columns: Vec<ViewColumn>,
    pub comment: Option<String>,
    pub properties: BTreeMap<String, String>,
}

/// An output column of a view.
#[derive(Clone, Debug, PartialEq)]
pub struct ViewColumn {
    pub name: String,
    /// The name of the query's column. It is used only if the query selects `*`; other queries'
    /// columns are matched by position.
    pub source_name: String,
    /// The query's column is cast to this type.
    pub data_type: DataType,
    pub comment: Option<String>,
}

/// The `TableProvider` of a view.
#[derive(Clone, Debug)]
pub struct View {
    pub name: TableName,
    pub definition: ViewDefinition,
    /// Whether the view outlives the session, so that it must not read a temporary table.
    pub is_persistent: bool,
    /// The plan that DataFusion inlines. It is set only in a copy that one statement uses.
    pub plan: Option<LogicalPlan>,
}

impl View {
    pub fn new(name: TableName, definition: ViewDefinition, is_persistent: bool) -> Self {
        Self {
            name,
            definition,
            is_persistent,
            plan: None,
        }
    }
}

#[async_trait]
impl TableProvider for View {
    fn schema(&self) -> SchemaRef {
        if let Some(plan) = &self.plan {
            return Arc::clone(plan.schema().inner());
        }
        let to_field =
            |column: &ViewColumn| Field::new(&column.name, column.data_type.clone(), true);
        let fields = self.definition.columns.iter().map(to_field);
        Arc::new(Schema::new(Vec::from_iter(fields)))
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn get_table_definition(&self) -> Option<&str> {
        Some(&self.definition.query)
    }

    fn get_logical_plan(&self) -> Option<Cow<'_, LogicalPlan>> {
        self.plan.as_ref().map(Cow::Borrowed)
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    /// The extension's query planner replaces each scan of a view before this is called.
    async fn scan(
        &self,
        _session: &dyn Session,
        _projection: Option<&Vec<usize>>,
        _filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        plan_err!(
            "the view {} can be read only through the query planner that with_mapjoin registers",
            self.name
        )
    }

    async fn insert_into(
        &self,
        _session: &dyn Session,
        _input: Arc<dyn ExecutionPlan>,
        _op: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        plan_err!("cannot write to {}: it is a view", self.name)
    }
}
