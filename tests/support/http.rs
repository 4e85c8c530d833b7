//! A plain blocking HTTP client that shares no code with the server.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(found, _)| found == name).map(|(_, value)| value.as_str())
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    #[cfg(any(feature = "rpc", feature = "store"))]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body)
            .unwrap_or_else(|error| panic!("{error} in a {}: {}", self.status, self.text()))
    }
}

/// One keep-alive connection.
pub struct Client(BufReader<TcpStream>);

impl Client {
    pub fn connect(address: SocketAddr) -> io::Result<Self> {
        let socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(super::TIMEOUT))?;
        Ok(Self(BufReader::new(socket)))
    }

    pub fn socket(&self) -> &TcpStream {
        self.0.get_ref()
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.0.get_mut().write_all(bytes.as_ref())
    }

    pub fn request(
        &mut self,
        method: &str,
        target: &str,
        headers: &[(&str, &str)],
        body: impl AsRef<[u8]>,
    ) -> io::Result<Reply> {
        let host = headers.iter().all(|(name, _)| *name != "host").then_some(&("host", "localhost"));
        let headers = String::from_iter(headers.iter().chain(host).map(|(name, value)| format!("{name}: {value}\r\n")));
        let head = format!("{method} {target} HTTP/1.1\r\n{headers}content-length: {}\r\n\r\n", body.as_ref().len());
        self.send([head.as_bytes(), body.as_ref()].concat())?;
        if method == "HEAD" { self.read_head() } else { self.read_reply() }
    }

    pub fn get(&mut self, target: &str) -> io::Result<Reply> {
        self.request("GET", target, &[], "")
    }

    pub fn post(&mut self, target: &str, body: impl AsRef<[u8]>) -> io::Result<Reply> {
        self.request("POST", target, &[], body)
    }

    pub fn read_head(&mut self) -> io::Result<Reply> {
        let mut lines = Vec::new();
        while lines.last().is_none_or(|line| line != "\r\n") {
            let mut line = String::new();
            if self.0.read_line(&mut line)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            lines.push(line);
        }
        let status = lines[0].strip_prefix("HTTP/1.1 ").unwrap_or_else(|| panic!("not a status line: {lines:?}"));
        let headers = lines[1..].iter().filter_map(|line| line.split_once(':'));
        let headers = headers.map(|(name, value)| (name.to_lowercase(), value.trim().to_owned())).collect();
        Ok(Reply { status: status[..3].parse().unwrap(), headers, body: Vec::new() })
    }

    pub fn read_reply(&mut self) -> io::Result<Reply> {
        let mut reply = self.read_head()?;
        reply.body = vec![0; reply.header("content-length").map_or(0, |length| length.parse().unwrap())];
        self.0.read_exact(&mut reply.body)?;
        Ok(reply)
    }

    /// Waits for the next byte, and says whether the end of the stream came instead.
    pub fn is_closed(&mut self) -> bool {
        self.0.fill_buf().unwrap().is_empty()
    }
}

/// On a connection of its own.
#[track_caller]
pub fn get(address: SocketAddr, target: &str) -> Reply {
    Client::connect(address).unwrap().get(target).unwrap()
}

/// On a connection of its own.
#[track_caller]
pub fn post(address: SocketAddr, target: &str, body: impl AsRef<[u8]>) -> Reply {
    Client::connect(address).unwrap().post(target, body).unwrap()
}
