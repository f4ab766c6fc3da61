//! The metastore's calls.

use std::error::Error;
use std::fmt;
use std::sync::Arc;

use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use thrift::protocol::TType;

use super::connection::{ConnectionPool, Reply, get_user_name};
use super::records::{Parameters, PartitionRecord, TableRecord};
use super::value::{Struct, Value};
use crate::common::tasks::spawn_blocking;
use crate::table::definition::name::TableName;

/// The number of partitions in one call. It is Hive's default for `metastore.batch.retrieve.max`.
const PARTITION_BATCH_SIZE: usize = 300;

/// The `max_parts` argument that requests all partitions.
const NO_LIMIT: Value = Value::I16(-1);

/// `ClientCapability.INSERT_ONLY_TABLES`. Without it, Hive 3 fails to return such a table, which
/// could then not be refused by name.
const INSERT_ONLY_TABLES: i32 = 2;

/// A call whose reply was not received.
#[derive(Debug)]
struct UnknownOutcomeError(String);

impl fmt::Display for UnknownOutcomeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for UnknownOutcomeError {}

/// Whether the call that failed with `error` may still have taken effect.
pub fn is_outcome_unknown(error: &DataFusionError) -> bool {
    matches!(error, DataFusionError::External(source) if source.is::<UnknownOutcomeError>())
}

#[derive(Clone, Debug)]
pub struct Client {
    pub uris: String,
    pool: Arc<ConnectionPool>,
}

impl Client {
    /// Performs no I/O.
    pub fn new(uris: &str) -> Result<Self> {
        Ok(Self {
            pool: Arc::new(ConnectionPool::new(uris)?),
            uris: uris.into(),
        })
    }

    pub async fn list_databases(&self) -> Result<Vec<String>> {
        let reply = self.call("get_all_databases", Struct::default()).await?;
        Ok(reply.get_strings(0))
    }

    /// Returns the directory of the managed tables of `database`.
    pub async fn get_database_location(&self, database: &str) -> Result<String> {
        let reply = self
            .call("get_database", Struct::default().with(1, database))
            .await?;
        let location = reply.get_struct(0).get_string(3);
        location.ok_or_else(|| exec_datafusion_err!("the database {database} has no location"))
    }

    /// The server chooses the location.
    pub async fn create_database(&self, database: &str) -> Result<()> {
        const USER_PRINCIPAL: i32 = 1;
        let record = Struct::default()
            .with(1, database)
            .with(4, &Parameters::new())
            .with(6, get_user_name().as_str())
            .with(7, USER_PRINCIPAL);
        self.run("create_database", Struct::default().with(1, record))
            .await
    }

    /// The server deletes the database's directory and the files of its managed tables.
    pub async fn drop_database(&self, database: &str, cascade: bool) -> Result<()> {
        let arguments = Struct::default()
            .with(1, database)
            .with(2, true)
            .with(3, cascade);
        self.run("drop_database", arguments).await
    }

    /// Returns the names of the tables and views in `database`.
    pub async fn list_tables(&self, database: &str) -> Result<Vec<String>> {
        let reply = self
            .call("get_all_tables", Struct::default().with(1, database))
            .await?;
        Ok(reply.get_strings(0))
    }

    pub async fn list_views(&self, database: &str) -> Result<Vec<String>> {
        let arguments = Struct::default()
            .with(1, database)
            .with(2, "*")
            .with(3, "VIRTUAL_VIEW");
        Ok(self
            .call("get_tables_by_type", arguments)
            .await?
            .get_strings(0))
    }

    pub async fn get_table(&self, name: &TableName) -> Result<Option<TableRecord>> {
        const METHOD: &str = "get_table_req";
        const NO_SUCH_OBJECT_FIELD: i16 = 2;
        let capabilities = Value::List(TType::I32, vec![INSERT_ONLY_TABLES.into()]);
        let request = to_arguments(name).with(3, Struct::default().with(1, capabilities));
        let reply = self
            .send(METHOD, Struct::default().with(1, request))
            .await?;
        if matches!(&reply, Reply::Fields(fields) if fields.get(NO_SUCH_OBJECT_FIELD).is_some()) {
            return Ok(None);
        }
        let result = self.check_reply(METHOD, reply)?;
        Ok(Some(TableRecord(
            result.get_struct(0).get_struct(1).clone(),
        )))
    }

    pub async fn create_table(&self, table: TableRecord) -> Result<()> {
        self.run("create_table", Struct::default().with(1, table.0))
            .await
    }

    pub async fn alter_table(&self, table: TableRecord) -> Result<()> {
        let arguments = to_arguments(&table.get_name())
            .with(3, table.0)
            .with(4, build_context());
        self.run("alter_table_with_environment_context", arguments)
            .await
    }

    /// If `deletes_data` is set, the server deletes the files, unless the table is external.
    pub async fn drop_table(&self, name: &TableName, deletes_data: bool) -> Result<()> {
        self.run("drop_table", to_arguments(name).with(3, deletes_data))
            .await
    }

    pub async fn list_partition_names(&self, name: &TableName) -> Result<Vec<String>> {
        let reply = self
            .call("get_partition_names", to_arguments(name).with(3, NO_LIMIT))
            .await?;
        Ok(reply.get_strings(0))
    }

    pub async fn get_partitions_by_names(
        &self,
        name: &TableName,
        partition_names: &[String],
    ) -> Result<Vec<PartitionRecord>> {
        let mut partitions = Vec::new();
        for batch in partition_names.chunks(PARTITION_BATCH_SIZE) {
            let mut reply = self
                .call("get_partitions_by_names", to_arguments(name).with(3, batch))
                .await?;
            partitions.extend(reply.take_structs(0).into_iter().map(PartitionRecord));
        }
        Ok(partitions)
    }

    /// Returns `None` if the server cannot evaluate `filter`, which depends on its configuration.
    pub async fn get_partitions_by_filter(
        &self,
        name: &TableName,
        filter: &str,
    ) -> Result<Option<Vec<PartitionRecord>>> {
        const METHOD: &str = "get_partitions_by_filter";
        let reply = self
            .send(METHOD, to_arguments(name).with(3, filter).with(4, NO_LIMIT))
            .await?;
        let records = self
            .check_reply(METHOD, reply)
            .map(|mut result| result.take_structs(0));
        Ok(records
            .ok()
            .map(|records| records.into_iter().map(PartitionRecord).collect()))
    }

    /// Adds those of `partitions` that do not exist. Each batch is atomic.
    pub async fn add_partitions(
        &self,
        name: &TableName,
        partitions: &[PartitionRecord],
    ) -> Result<()> {
        for batch in partitions.chunks(PARTITION_BATCH_SIZE) {
            let (if_not_exists, needs_result) = (true, false);
            let request = to_arguments(name)
                .with(3, to_structs(batch))
                .with(4, if_not_exists)
                .with(5, needs_result);
            self.run("add_partitions_req", Struct::default().with(1, request))
                .await?;
        }
        Ok(())
    }

    pub async fn alter_partitions(
        &self,
        name: &TableName,
        partitions: &[PartitionRecord],
    ) -> Result<()> {
        for batch in partitions.chunks(PARTITION_BATCH_SIZE) {
            let arguments = to_arguments(name)
                .with(3, to_structs(batch))
                .with(4, build_context());
            self.run("alter_partitions_with_environment_context", arguments)
                .await?;
        }
        Ok(())
    }

    /// If `deletes_data` is set, the server deletes the files, unless the table is external.
    pub async fn drop_partition(
        &self,
        name: &TableName,
        values: &[String],
        deletes_data: bool,
    ) -> Result<()> {
        self.run(
            "drop_partition",
            to_arguments(name).with(3, values).with(4, deletes_data),
        )
        .await
    }

    async fn run(&self, method: &'static str, arguments: Struct) -> Result<()> {
        self.call(method, arguments).await.map(drop)
    }

    /// Returns a struct whose field 0 is the result.
    async fn call(&self, method: &'static str, arguments: Struct) -> Result<Struct> {
        self.check_reply(method, self.send(method, arguments).await?)
    }

    async fn send(&self, method: &'static str, arguments: Struct) -> Result<Reply> {
        let Self { uris, pool } = self.clone();
        spawn_blocking(move || {
            let mut connection = pool.take_connection().map_err(|reason| {
                exec_datafusion_err!("cannot connect to the metastore {uris}: {reason}")
            })?;
            let reply = connection.call(method, &arguments).map_err(|reason| {
                let message = format!("the call {method} to the metastore {uris} failed: {reason}");
                DataFusionError::External(Box::new(UnknownOutcomeError(message)))
            })?;
            // The server may close the connection after an undeclared exception.
            if matches!(reply, Reply::Fields(_)) {
                pool.return_connection(connection);
            }
            Ok(reply)
        })
        .await
    }

    fn check_reply(&self, method: &str, reply: Reply) -> Result<Struct> {
        let message = match reply {
            Reply::Failure(message) => message,
            Reply::Fields(fields) => match fields.0.iter().find(|(id, _)| *id != 0) {
                Some((id, _)) => fields.get_struct(*id).get_string(1).unwrap_or_default(),
                None => return Ok(fields),
            },
        };
        // The following lines are a Java stack trace.
        let summary = message.lines().next().unwrap_or("it gave no reason");
        Err(exec_datafusion_err!(
            "the metastore {} rejected {method}: {summary}",
            self.uris
        ))
    }
}

/// Returns the two leading fields of most calls and requests.
fn to_arguments(name: &TableName) -> Struct {
    Struct::default()
        .with(1, name.database.as_str())
        .with(2, name.table.as_str())
}

fn to_structs(partitions: &[PartitionRecord]) -> Vec<Struct> {
    partitions.iter().map(|record| record.0.clone()).collect()
}

/// Returns an `EnvironmentContext` that stops the server from computing statistics from the files.
fn build_context() -> Struct {
    let properties = Parameters::from([("DO_NOT_UPDATE_STATS".into(), "true".into())]);
    Struct::default().with(1, &properties)
}
