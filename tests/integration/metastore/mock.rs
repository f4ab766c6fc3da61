//! An in-process metastore on the loopback interface.

use std::collections::BTreeMap;
use std::io::{BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;

use datafusion::prelude::SessionContext;
use datafusion_mapjoin::prelude::*;
use itertools::Itertools;
use parking_lot::{Mutex, MutexGuard};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use tempfile::TempDir;
use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TInputProtocol, TMessageType, TOutputProtocol,
};

use super::value::{Struct, Value};
use crate::support::create_session;

const ESCAPED_CHARACTERS: &AsciiSet = &CONTROLS.add(b'%').add(b'/').add(b':').add(b'=');

/// What the server does in place of the next call of a method.
pub enum Fault {
    Reject,
    Disconnect,
    DisconnectAfterApplying,
    /// Runs the callback, and then the call.
    Observe(Box<dyn FnOnce() + Send>),
}

pub struct StoredTable {
    pub record: Struct,
    /// Keyed by partition name.
    pub partitions: BTreeMap<String, Struct>,
}

#[derive(Default)]
pub struct State {
    /// The location of each database.
    pub databases: BTreeMap<String, String>,
    /// Keyed by `database.table`.
    pub tables: BTreeMap<String, StoredTable>,
    pub faults: BTreeMap<&'static str, Fault>,
    pub called_methods: Vec<String>,
    pub returned_partition_count: usize,
}

pub struct MockMetastore {
    pub uri: String,
    directory: TempDir,
    state: Arc<Mutex<State>>,
}

impl MockMetastore {
    pub fn start() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let state = Arc::new(Mutex::new(State::default()));
        let location = format!("file:{}", directory.path().display());
        state.lock().databases.insert("default".into(), location);
        let server_state = Arc::clone(&state);
        let uri = serve_connections(move |socket| _ = serve_calls(socket, &server_state));
        Self {
            uri,
            directory,
            state,
        }
    }

    pub async fn open_session(&self) -> SessionContext {
        let ctx = create_session();
        ctx.use_metastore(&self.uri).await.unwrap();
        ctx
    }

    /// Returns a path in the location of the default database.
    pub fn get_path(&self, relative_path: &str) -> PathBuf {
        self.directory.path().join(relative_path)
    }

    pub fn write_file(&self, relative_path: &str, text: &str) {
        let path = self.get_path(relative_path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn update_table<T>(&self, name: &str, update: impl FnOnce(&mut StoredTable) -> T) -> T {
        update(
            self.lock()
                .tables
                .get_mut(&format!("default.{name}"))
                .unwrap(),
        )
    }

    pub fn add_parameters(&self, table: &str, parameters: &[(&str, &str)]) {
        self.update_table(table, |table| extend_map(&mut table.record, 9, parameters));
    }
}

pub fn extend_map(record: &mut Struct, id: i16, entries: &[(&str, &str)]) {
    let mut map = record.get_string_map(id);
    map.extend(
        entries
            .iter()
            .map(|(key, value)| (key.to_string(), value.to_string())),
    );
    record.set(id, &map);
}

/// Calls `serve` on a new thread for each connection, and returns the server's URI.
pub fn serve_connections(serve: impl Fn(TcpStream) + Clone + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let uri = format!("thrift://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let serve = serve.clone();
            std::thread::spawn(move || serve(socket));
        }
    });
    uri
}

fn serve_calls(mut socket: TcpStream, state: &Mutex<State>) -> thrift::Result<()> {
    let mut input = TBinaryInputProtocol::new(BufReader::new(socket.try_clone()?), true);
    loop {
        let mut header = input.read_message_begin()?;
        let arguments = Struct::read(&mut input)?;
        let mut state = state.lock();
        state.called_methods.push(header.name.clone());
        let result = match state.faults.remove(header.name.as_str()) {
            None => state.apply_call(&header.name, &arguments),
            Some(Fault::Reject) => Err(1),
            Some(Fault::Disconnect) => return Ok(()),
            Some(Fault::DisconnectAfterApplying) => {
                state.apply_call(&header.name, &arguments).unwrap();
                return Ok(());
            }
            Some(Fault::Observe(callback)) => {
                callback();
                state.apply_call(&header.name, &arguments)
            }
        };
        let reply = match result {
            Ok(value) => Struct::default().with_optional(0, value),
            Err(id) => Struct::default().with(id, Struct::default().with(1, "mock exception")),
        };
        let mut bytes = Vec::new();
        let mut output = TBinaryOutputProtocol::new(&mut bytes, true);
        header.message_type = TMessageType::Reply;
        output.write_message_begin(&header)?;
        reply.write(&mut output)?;
        socket.write_all(&bytes)?;
    }
}

fn to_list<'a>(texts: impl Iterator<Item = &'a String>) -> Option<Value> {
    Some(texts.cloned().collect_vec().as_slice().into())
}

fn get_key(record: &Struct, database_id: i16, table_id: i16) -> String {
    let [database, table] = [database_id, table_id].map(|id| record.get_string(id).unwrap());
    format!("{database}.{table}").to_lowercase()
}

/// Deletes the location in the storage descriptor `storage` unless `table` is external.
fn delete_managed_data(table: &Struct, storage: &Struct) {
    if let Some(location) = storage.get_string(2)
        && !table.get_string_map(9).contains_key("EXTERNAL")
    {
        std::fs::remove_dir_all(location.trim_start_matches("file:")).ok();
    }
}

impl State {
    /// Returns the result, or the field ID of an exception.
    fn apply_call(&mut self, method: &str, arguments: &Struct) -> Result<Option<Value>, i16> {
        let (name, request) = (
            arguments.get_string(1).unwrap_or_default(),
            arguments.get_struct(1),
        );
        let list_tables = |table_type: Option<String>| {
            let records = self.tables.values().map(|table| &table.record);
            let records = records.filter(|record| record.get_string(2).unwrap() == name);
            let records = records
                .filter(|record| table_type.is_none() || record.get_string(12) == table_type);
            to_list(
                records
                    .filter_map(|record| record.get_string(1))
                    .collect_vec()
                    .iter(),
            )
        };
        match method {
            "set_ugi" => {}
            "get_all_databases" => return Ok(to_list(self.databases.keys())),
            "get_all_tables" | "get_tables_by_type" => {
                return Ok(list_tables(arguments.get_string(3)));
            }
            "get_database" => {
                return Ok(Some(
                    Struct::default().with(3, &*self.databases[&name]).into(),
                ));
            }
            "create_database" => {
                let name = request.get_string(1).unwrap();
                let location = format!("{}/{name}.db", self.databases["default"]);
                self.databases.insert(name, location);
            }
            "drop_database" => {
                self.tables
                    .retain(|key, _| !key.starts_with(&format!("{name}.")));
                self.databases.remove(&name);
            }
            "get_table_req" => {
                let table = self.tables.get(&get_key(request, 1, 2)).ok_or(2_i16)?;
                return Ok(Some(Struct::default().with(1, table.record.clone()).into()));
            }
            "create_table" => {
                let table = StoredTable {
                    record: request.clone(),
                    partitions: BTreeMap::new(),
                };
                assert!(self.tables.insert(get_key(request, 2, 1), table).is_none());
            }
            "drop_table" => {
                let record = self
                    .tables
                    .remove(&get_key(arguments, 1, 2))
                    .unwrap()
                    .record;
                if arguments.get(3) == Some(&true.into()) {
                    delete_managed_data(&record, record.get_struct(7));
                }
            }
            "add_partitions_req" => return self.apply_table_call(method, request),
            _ => return self.apply_table_call(method, arguments),
        }
        Ok(None)
    }

    fn apply_table_call(&mut self, method: &str, arguments: &Struct) -> Result<Option<Value>, i16> {
        let StoredTable { record, partitions } =
            self.tables.get_mut(&get_key(arguments, 1, 2)).unwrap();
        let keys = record
            .get_structs(8)
            .filter_map(|key| key.get_string(1))
            .collect_vec();
        let format_name = |values: Vec<String>| {
            let pairs = keys.iter().zip(&values);
            pairs
                .map(|(key, value)| {
                    format!("{key}={}", utf8_percent_encode(value, ESCAPED_CHARACTERS))
                })
                .join("/")
        };
        let mut return_partitions = |selected: Vec<Struct>| {
            self.returned_partition_count += selected.len();
            Ok(Some(selected.into()))
        };
        match method {
            "alter_table_with_environment_context" => *record = arguments.get_struct(3).clone(),
            "get_partition_names" => return Ok(to_list(partitions.keys())),
            "get_partitions_by_names" => {
                let names = arguments.get_strings(3);
                return return_partitions(
                    names.iter().map(|name| partitions[name].clone()).collect(),
                );
            }
            // Like a server without direct SQL, it evaluates only an equality of strings.
            "get_partitions_by_filter" => {
                let filter = arguments.get_string(3).unwrap();
                let (key, value) = filter.split(" = ").collect_tuple().ok_or(1_i16)?;
                let index = keys.iter().position(|name| name == key).ok_or(1_i16)?;
                let is_match = |partition: &&Struct| {
                    format!("\"{}\"", partition.get_strings(1)[index]) == value
                };
                return return_partitions(partitions.values().filter(is_match).cloned().collect());
            }
            "add_partitions_req" | "alter_partitions_with_environment_context" => {
                for partition in arguments.get_structs(3) {
                    partitions.insert(format_name(partition.get_strings(1)), partition.clone());
                }
            }
            "drop_partition" => {
                let partition = partitions
                    .remove(&format_name(arguments.get_strings(3)))
                    .unwrap();
                if arguments.get(4) == Some(&true.into()) {
                    delete_managed_data(record, partition.get_struct(6));
                }
            }
            _ => panic!("unexpected method {method}"),
        }
        Ok(None)
    }
}
