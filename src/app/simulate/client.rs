//! A blocking HTTP client for one keep-alive connection to one bidloop.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};

use crate::app::{Options, Result};
use crate::engine::net::tls::{self, Trust};
use crate::text::url::split_host_port;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 64 << 20;

/// A port of the server, as named by a flag.
#[derive(Clone)]
pub struct Endpoint {
    flag: &'static str,
    address: SocketAddr,
    /// Those that go with every request.
    headers: String,
    /// For an address that is given as `https://`.
    tls: Option<tls::Client>,
    /// The name that a certificate must have.
    host: String,
}

/// A socket, with or without TLS.
trait Stream: Read + Write + Send {}

impl<S: Read + Write + Send> Stream for S {}

impl Endpoint {
    pub fn new(options: &Options, flag: &'static str, token: Option<&str>) -> Result<Self> {
        let text = options.text(flag).unwrap_or_default();
        let secure = text.strip_prefix("https://");
        let authority = secure.or(text.strip_prefix("http://")).unwrap_or(text).trim_end_matches('/');
        let tls_ca: Option<PathBuf> = options.optional("tls-ca")?;
        let tls = secure.map(|_| tls::Client::new(Trust::System(tls_ca.as_deref()), None)).transpose()?;
        let host = split_host_port(authority).map_or(authority, |(host, _)| host).to_owned();
        let address = authority.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
        let address = address.ok_or(format!("--{flag} {text}: give a host and a port, such as 127.0.0.1:8080"))?;
        let mut headers = format!("host: {address}\r\ncontent-type: application/json\r\n");
        if let Some(token) = token {
            if token.contains(char::is_control) {
                return Err(format!("the key or token for --{flag} holds a control character; remove it").into());
            }
            headers += &format!("authorization: Bearer {token}\r\n");
        }
        Ok(Self { flag, address, headers, tls, host })
    }

    fn connect(&self) -> io::Result<Box<dyn Stream>> {
        let socket = TcpStream::connect_timeout(&self.address, TIMEOUT)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        socket.set_write_timeout(Some(TIMEOUT))?;
        match &self.tls {
            Some(tls) => Ok(Box::new(tls.connect_blocking(&self.host, socket)?)),
            None => Ok(Box::new(socket)),
        }
    }

    pub fn unreachable(&self, error: &io::Error) -> String {
        let Self { address, flag, .. } = self;
        let cure = if tls::is_tls_failure(error) {
            "give the name on the server's certificate, and its authority with --tls-ca".to_owned()
        } else if self.tls.is_none() && error.kind() != io::ErrorKind::ConnectionRefused {
            format!("if it speaks TLS, begin --{flag} with https://")
        } else {
            format!("start `bidloop serve`, or set --{flag}")
        };
        format!("no answer from {address}: {error}; {cure}")
    }

    pub fn refusal(&self, path: &str, reply: &Reply) -> String {
        let cure = match (reply.status, self.flag) {
            (401 | 403, "listen") => "pass the server's --bid-key".into(),
            (401 | 403, _) => "pass the server's --private-token".into(),
            (404, flag) => format!("is that the server's --{flag} address?"),
            _ => "see the server's log".into(),
        };
        let body = String::from_utf8_lossy(&reply.body[..reply.body.len().min(300)]);
        format!("{} answered {path} with {} {:?}; {cure}", self.address, reply.status, body.trim())
    }
}

pub struct Reply {
    pub status: u16,
    /// Where it redirects to.
    pub location: String,
    pub body: Vec<u8>,
}

pub struct Client {
    pub endpoint: Endpoint,
    socket: Option<Box<dyn Stream>>,
}

impl Client {
    pub fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, socket: None }
    }

    pub fn send(&mut self, method: &str, target: &str, body: &[u8]) -> io::Result<Reply> {
        self.send_with("", method, target, body)
    }

    /// Compresses the request, and insists that a reply with status 200 is compressed too.
    pub fn post_gzip(&mut self, target: &str, body: &[u8]) -> io::Result<Reply> {
        let mut compressed = Vec::new();
        GzEncoder::new(body, Compression::fast()).read_to_end(&mut compressed)?;
        let headers = "content-encoding: gzip\r\naccept-encoding: gzip\r\n";
        let reply = self.send_with(headers, "POST", target, &compressed)?;
        if reply.status != 200 {
            return Ok(reply);
        }
        let mut body = Vec::new();
        GzDecoder::new(&reply.body[..]).take(MAX_REPLY_BYTES as u64).read_to_end(&mut body)?;
        Ok(Reply { body, ..reply })
    }

    fn send_with(&mut self, headers: &str, method: &str, target: &str, body: &[u8]) -> io::Result<Reply> {
        let (usual, length) = (&self.endpoint.headers, body.len());
        let head = format!("{method} {target} HTTP/1.1\r\n{usual}{headers}content-length: {length}\r\n\r\n");
        let request = [head.as_bytes(), body].concat();
        // The server may have closed a connection that stood idle, so a failure on an old one is tried again.
        if let Some(Ok(reply)) = self.socket.take().map(|socket| self.converse(socket, &request)) {
            return Ok(reply);
        }
        let socket = self.endpoint.connect()?;
        self.converse(socket, &request)
    }

    fn converse(&mut self, mut socket: Box<dyn Stream>, request: &[u8]) -> io::Result<Reply> {
        socket.write_all(request)?;
        socket.flush()?;
        let (mut received, mut chunk) = (Vec::new(), [0; 8192]);
        loop {
            match socket.read(&mut chunk)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => received.extend_from_slice(&chunk[..count]),
            }
            if let Some(reply) = decode(&received)? {
                self.socket = Some(socket);
                return Ok(reply);
            }
        }
    }
}

/// `None` means that the reply is unfinished.
fn decode(input: &[u8]) -> io::Result<Option<Reply>> {
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut head = httparse::Response::new(&mut headers);
    let head_bytes = head.parse(input).map_err(|error| io::Error::other(format!("not HTTP ({error})")))?;
    let length = head.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
    let length = length.map_or(Some(0), |header| str::from_utf8(header.value).ok()?.parse::<usize>().ok());
    let length = length.filter(|length| input.len().max(*length) <= MAX_REPLY_BYTES);
    let length = length.ok_or_else(|| io::Error::other("the reply is too long"))?;
    let httparse::Status::Complete(start) = head_bytes else { return Ok(None) };
    let location = head.headers.iter().find(|header| header.name.eq_ignore_ascii_case("location"));
    let location = location.map(|header| String::from_utf8_lossy(header.value).into_owned()).unwrap_or_default();
    Ok(input.get(start..start + length).map(|body| Reply {
        status: head.code.unwrap_or(0),
        location,
        body: body.into(),
    }))
}
