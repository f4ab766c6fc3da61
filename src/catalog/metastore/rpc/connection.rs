//! Blocking connections to a metastore, with Thrift's binary protocol and no framing.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use datafusion::common::{Result, plan_err};
use parking_lot::Mutex;
use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TInputProtocol, TMessageIdentifier, TMessageType,
    TOutputProtocol,
};
use url::Url;

use super::value::Struct;
use crate::common::config::secrets::redact_urls;

const DEFAULT_PORT: u16 = 9083;

/// The timeout of connecting, and of the first call, which does not query the server's database.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// The timeout of every other call. It is Hive's default for `hive.metastore.client.socket.timeout`.
const CALL_TIMEOUT: Duration = Duration::from_secs(600);

/// A firewall may drop an idle connection without closing it, so an older one is not reused.
const MAX_IDLE_TIME: Duration = Duration::from_secs(60);

/// SASL's `BAD` and `ERROR` statuses, which are the first byte of its reply to a plain call.
const SASL_FAILURE_STATUSES: [u8; 2] = [3, 4];

/// The reply to a call.
pub enum Reply {
    /// Field 0 is the result. Any other field is a declared exception.
    Fields(Struct),
    /// The message of an undeclared exception, as for an unknown method.
    Failure(String),
}

/// The connections to a metastore that has one or more equivalent servers.
#[derive(Debug)]
pub struct ConnectionPool {
    /// Each server's `host:port`, in order of preference.
    addresses: Vec<String>,
    idle_connections: Mutex<Vec<(Connection, Instant)>>,
}

impl ConnectionPool {
    /// Parses `uris`, which has the syntax of `hive.metastore.uris`. Performs no I/O.
    pub fn new(uris: &str) -> Result<Self> {
        Ok(Self {
            addresses: uris.split(',').map(parse_address).collect::<Result<_>>()?,
            idle_connections: Mutex::default(),
        })
    }

    /// Returns an idle connection, or a new one to the first server that responds.
    pub fn take_connection(&self) -> Result<Connection, String> {
        while let Some((connection, idle_since)) = self.idle_connections.lock().pop() {
            if idle_since.elapsed() < MAX_IDLE_TIME && connection.is_open() {
                return Ok(connection);
            }
        }
        let mut reasons = Vec::new();
        for address in &self.addresses {
            match Connection::open(address) {
                Ok(connection) => return Ok(connection),
                Err(reason) => reasons.push(reason),
            }
        }
        Err(reasons.join("; "))
    }

    pub fn return_connection(&self, connection: Connection) {
        self.idle_connections
            .lock()
            .push((connection, Instant::now()));
    }
}

fn parse_address(uri: &str) -> Result<String> {
    if uri.to_lowercase().contains("principal=") {
        return plan_err!(
            "the metastore URI has a Kerberos principal, and Kerberos is not supported"
        );
    }
    match &Url::parse(uri.trim()) {
        Ok(url)
            if let ("thrift", Some(host), "", None, "" | "/", None) = (
                url.scheme(),
                url.host_str(),
                url.username(),
                url.password(),
                url.path(),
                url.query(),
            ) =>
        {
            Ok(format!("{host}:{}", url.port().unwrap_or(DEFAULT_PORT)))
        }
        _ => plan_err!(
            "the metastore URI must have the form thrift://host:port, got '{}'",
            redact_urls(uri)
        ),
    }
}

#[derive(Debug)]
pub struct Connection {
    reader: BufReader<TcpStream>,
    sequence_number: i32,
}

impl Connection {
    fn open(address: &str) -> Result<Self, String> {
        let mut connection = Self {
            reader: BufReader::new(connect_socket(address).map_err(|error| error.to_string())?),
            sequence_number: 0,
        };
        // The server then accesses files as this user. One that lacks the call is still usable.
        let arguments = Struct::default()
            .with(1, get_user_name().as_str())
            .with(2, &[] as &[String]);
        match connection.call_with_timeout("set_ugi", &arguments, CONNECT_TIMEOUT) {
            Ok(_) => Ok(connection),
            Err(reason) => Err(format!(
                "{reason}. Expected a Hive metastore with Thrift's binary protocol, and without \
                 Kerberos, TLS or framing"
            )),
        }
    }

    /// Whether the server has neither closed the idle connection nor sent anything on it.
    fn is_open(&self) -> bool {
        let socket = self.reader.get_ref();
        let peeked = socket
            .set_nonblocking(true)
            .and_then(|()| socket.peek(&mut [0]));
        peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
            && socket.set_nonblocking(false).is_ok()
    }

    /// After an error, the connection is unusable and the call may have taken effect.
    pub fn call(&mut self, method: &str, arguments: &Struct) -> Result<Reply, String> {
        self.call_with_timeout(method, arguments, CALL_TIMEOUT)
    }

    fn call_with_timeout(
        &mut self,
        method: &str,
        arguments: &Struct,
        timeout: Duration,
    ) -> Result<Reply, String> {
        self.sequence_number = self.sequence_number.wrapping_add(1);
        let header = TMessageIdentifier::new(method, TMessageType::Call, self.sequence_number);
        let request = encode_request(&header, arguments).map_err(describe_thrift_error)?;
        match self.send_and_peek(&request, timeout) {
            Ok(Some(status)) if SASL_FAILURE_STATUSES.contains(&status) => {
                Err("the server requires Kerberos (SASL) authentication".into())
            }
            Ok(Some(_)) => self.read_reply().map_err(describe_thrift_error),
            Ok(None) => Err("the server closed the connection".into()),
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
                Err(format!(
                    "the server did not reply in {} seconds",
                    timeout.as_secs()
                ))
            }
            Err(error) => Err(error.to_string()),
        }
    }

    /// Returns the first byte of the reply, or `None` if the server closes the connection.
    fn send_and_peek(&mut self, request: &[u8], timeout: Duration) -> io::Result<Option<u8>> {
        let socket = self.reader.get_mut();
        socket.set_read_timeout(Some(timeout))?;
        socket.set_write_timeout(Some(timeout))?;
        socket.write_all(request)?;
        loop {
            match self.reader.fill_buf() {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                result => return Ok(result?.first().copied()),
            }
        }
    }

    fn read_reply(&mut self) -> thrift::Result<Reply> {
        let mut input = TBinaryInputProtocol::new(&mut self.reader, true);
        let header = input.read_message_begin()?;
        thrift::protocol::verify_expected_sequence_number(
            self.sequence_number,
            header.sequence_number,
        )?;
        let fields = Struct::read(&mut input)?;
        input.read_message_end()?;
        if header.message_type == TMessageType::Exception {
            return Ok(Reply::Failure(fields.get_string(1).unwrap_or_default()));
        }
        thrift::protocol::verify_expected_message_type(TMessageType::Reply, header.message_type)?;
        Ok(Reply::Fields(fields))
    }
}

/// Returns the name under which this process accesses the metastore and owns new tables.
pub fn get_user_name() -> String {
    let mut variables = ["HADOOP_USER_NAME", "USER", "USERNAME"].into_iter();
    let user = variables.find_map(|name| std::env::var(name).ok().filter(|user| !user.is_empty()));
    user.unwrap_or_else(|| "anonymous".into())
}

fn connect_socket(address: &str) -> io::Result<TcpStream> {
    let mut last_error = io::Error::other("the host name has no address");
    for socket_address in address.to_socket_addrs()? {
        match TcpStream::connect_timeout(&socket_address, CONNECT_TIMEOUT) {
            Ok(socket) => return socket.set_nodelay(true).map(|()| socket),
            Err(error) => last_error = error,
        }
    }
    Err(last_error)
}

fn encode_request(header: &TMessageIdentifier, arguments: &Struct) -> thrift::Result<Vec<u8>> {
    let mut request = Vec::new();
    let mut output = TBinaryOutputProtocol::new(&mut request, true);
    output.write_message_begin(header)?;
    arguments.write(&mut output)?;
    output.write_message_end()?;
    Ok(request)
}

/// The `Display` of a Thrift error omits its message.
fn describe_thrift_error(error: thrift::Error) -> String {
    let message = match error {
        thrift::Error::Transport(error) => error.message,
        thrift::Error::Protocol(error) => error.message,
        thrift::Error::Application(error) => error.message,
        thrift::Error::User(error) => error.to_string(),
    };
    format!("the reply is incomplete or invalid: {message}")
}
