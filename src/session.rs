//! Extension traits that register this crate's functionality on a DataFusion session.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::Result;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::prelude::{DataFrame, SessionContext};
use log::{info, warn};

use crate::catalog::metastore::{Metastore, MetastoreOptions};
use crate::catalog::warehouse::{SnapshotPlanner, Warehouse, WarehouseOptions};
use crate::common::config;
use crate::dialect::functions::ExpandAggregates;
#[cfg(feature = "distributed")]
use crate::distributed::{self, Cluster};
use crate::hiveql::{self, HiveRelationPlanner, HiveTypePlanner, Keep, LargeStackPlanner, Script};
use crate::planner;
use crate::planner::hint::{HintedQueryPlanner, JoinHint};
use crate::planner::workarounds::listing_tables::ListingTablePlanner;
use crate::planner::workarounds::logical;

/// Adds the join operators to a [`SessionContext`] or a [`SessionStateBuilder`].
pub trait MapJoinExt {
    /// Registers the join operators, settings and warehouse catalog. SQL and DataFrame queries then
    /// use them. The call is idempotent.
    ///
    /// On a builder, call it after `with_config`, `with_runtime_env`, `with_catalog_list`,
    /// `with_query_planner`, `with_analyzer_rules` and the `with_*optimizer_rules` methods, which
    /// overwrite what it registers. A custom query planner is preserved, but join hints then have
    /// no effect.
    #[must_use]
    fn with_mapjoin(self) -> Self;
}

impl MapJoinExt for SessionStateBuilder {
    fn with_mapjoin(self) -> Self {
        let state = register_extension(self.build());
        let session_id = state.session_id().to_owned();
        Self::new_from_existing(state).with_session_id(session_id)
    }
}

impl MapJoinExt for SessionContext {
    fn with_mapjoin(self) -> Self {
        // Update the state in place, because the context's clones and its URL tables share it.
        let state = register_extension(self.state());
        *self.state_ref().write() = state;
        self
    }
}

fn register_extension(mut state: SessionState) -> SessionState {
    if Warehouse::of(state.config()).is_ok() {
        return state;
    }
    let options = state.config_mut().options_mut();
    config::register_namespaces(options);
    // This check rejects valid queries whose logical plan infers more non-nullable columns than the
    // physical plan.
    options.execution.skip_physical_aggregate_schema_check = true;
    if let Err(error) = Warehouse::attach(&mut state, WarehouseOptions::default()) {
        warn!(
            "failed to attach the warehouse, so Hive tables are unavailable in this session: {error}"
        );
    }
    hiveql::register_view_expander(&mut state);
    let mut rewrites = state.analyzer().function_rewrites().to_vec();
    rewrites.push(Arc::new(HiveTypePlanner));
    rewrites.push(Arc::new(logical::CompareDecimalsAsFloats));
    let session_id = state.session_id().to_owned();
    let physical_rules = planner::add_physical_rules(
        state.physical_optimizers().to_vec(),
        Arc::clone(state.runtime_env()),
    );
    let mut analyzer_rules = state.analyzer().rules.clone();
    analyzer_rules.push(Arc::new(ExpandAggregates));
    let analyzer_rules = logical::add_analyzer_rules(analyzer_rules);
    let logical_rules = logical::add_optimizer_rules(state.optimizers().to_vec());
    let query_planner = ListingTablePlanner(Arc::new(HintedQueryPlanner::wrap_planner(
        state.query_planner(),
    )));
    let query_planner = hiveql::ViewScanPlanner(Arc::new(SnapshotPlanner(Arc::new(query_planner))));
    let mut builder = SessionStateBuilder::new_from_existing(state)
        .with_session_id(session_id)
        .with_analyzer_rules(analyzer_rules)
        .with_optimizer_rules(logical_rules)
        .with_physical_optimizer_rules(physical_rules)
        .with_query_planner(Arc::new(LargeStackPlanner(Arc::new(query_planner))));
    let expr_planners = builder.expr_planners().get_or_insert_default();
    expr_planners.insert(0, Arc::new(HiveTypePlanner));
    builder
        .relation_planners()
        .get_or_insert_default()
        .push(Arc::new(HiveRelationPlanner));
    let mut state = builder.build();
    for rewrite in rewrites {
        // This cannot fail for a `SessionState`.
        let _ = state.register_function_rewrite(rewrite);
    }
    state
}

/// HiveQL support for a [`SessionContext`]. Requires [`with_mapjoin`](MapJoinExt::with_mapjoin).
#[async_trait]
pub trait MapJoinContextExt {
    /// Runs one statement or a multi-statement `script`, and returns the last statement's result.
    ///
    /// Accepts DataFusion SQL plus Hive's and Spark's table statements, hints and settings. All
    /// writes are complete when it returns; a final query runs when its result is collected.
    /// Warnings, such as for a hint that matches no table, go to the [`log`] crate.
    async fn hiveql(&self, script: &str) -> Result<DataFrame>;

    /// Equivalent to `SET key=value`, without parsing `key` or `value` as SQL. The key of a script
    /// variable is `hivevar:name`.
    async fn set_hive_option(&self, key: &str, value: &str) -> Result<()>;

    /// Persists tables in `location`, a directory or object store URL that is created on first use.
    /// Call it before declaring any table. Without it, all tables are temporary.
    async fn use_warehouse(&self, location: &str, persistence_policy: Keep) -> Result<()>;

    /// Resolves names in a Hive metastore, given as `"thrift://host:port"` or as [`MetastoreOptions`],
    /// and creates tables in it. Temporary tables and those of a warehouse take precedence.
    async fn use_metastore(&self, options: impl Into<MetastoreOptions> + Send) -> Result<()>;

    /// Distributes the session's queries over `cluster` if their input is large enough to benefit.
    #[cfg(feature = "distributed")]
    fn use_cluster(&self, cluster: Cluster);
}

#[async_trait]
impl MapJoinContextExt for SessionContext {
    async fn hiveql(&self, script: &str) -> Result<DataFrame> {
        Script::new(script).run(self).await
    }

    async fn set_hive_option(&self, key: &str, value: &str) -> Result<()> {
        hiveql::set_value(self, key, value).await
    }

    async fn use_warehouse(&self, location: &str, persistence_policy: Keep) -> Result<()> {
        let options = WarehouseOptions {
            location: Some(location.to_owned()),
            on_create: Some(Arc::new(|directory| {
                info!("created a warehouse in {directory}")
            })),
        };
        let warehouse = {
            let state = self.state_ref();
            let mut state = state.write();
            state
                .config_mut()
                .set_extension(Arc::new(persistence_policy));
            Warehouse::attach(&mut state, options)?
        };
        warehouse.refresh().await
    }

    async fn use_metastore(&self, options: impl Into<MetastoreOptions> + Send) -> Result<()> {
        let metastore = Metastore::connect(&self.state(), options.into()).await?;
        metastore.attach(&mut self.state_ref().write());
        Ok(())
    }

    #[cfg(feature = "distributed")]
    fn use_cluster(&self, cluster: Cluster) {
        let state = distributed::with_cluster(self.state(), cluster);
        *self.state_ref().write() = state;
    }
}

/// Join hints on a [`DataFrame`].
pub trait MapJoinDataFrameExt {
    /// Marks this DataFrame as the build side of its next join, like `/*+ MAPJOIN(t) */`.
    ///
    /// ```
    /// # use datafusion::prelude::*;
    /// # use datafusion_mapjoin::prelude::*;
    /// # fn join(sales: DataFrame, stores: DataFrame) -> datafusion::error::Result<DataFrame> {
    /// sales.join(stores.build_side(), JoinType::Inner, &["store"], &["id"], None)
    /// # }
    /// ```
    #[must_use]
    fn build_side(self) -> Self;
}

impl MapJoinDataFrameExt for DataFrame {
    fn build_side(self) -> Self {
        let (state, plan) = self.into_parts();
        Self::new(state, JoinHint::MapJoin.wrap_plan(plan))
    }
}
