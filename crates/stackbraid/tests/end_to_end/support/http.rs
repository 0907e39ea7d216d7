//! A client for the servers that tests start.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub fn get(port: u16, path: &str) -> std::io::Result<String> {
    let (mut stream, mut response) = (TcpStream::connect(("127.0.0.1", port))?, String::new());
    write!(stream, "GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n")?;
    stream.read_to_string(&mut response).map(|_| response)
}
