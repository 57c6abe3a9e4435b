//! A blocking connection over plain TCP. It shares no code with the producer, whose work it is there to check.

use std::io::{Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use bytes::Bytes;
use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, HeaderVersion, Request, encode_request_header_into_buffer};

const TIMEOUT: Duration = Duration::from_secs(10);
const REPLY_BYTES_MAX: u32 = 1 << 30;

pub struct Connection(TcpStream);

impl Connection {
    pub fn open(address: &str) -> Result<Self> {
        let mut failure = anyhow!("the name has no address");
        for candidate in address.to_socket_addrs()? {
            match TcpStream::connect_timeout(&candidate, TIMEOUT) {
                Ok(stream) => {
                    stream.set_nodelay(true)?;
                    stream.set_read_timeout(Some(TIMEOUT))?;
                    stream.set_write_timeout(Some(TIMEOUT))?;
                    return Ok(Self(stream));
                }
                Err(error) => failure = error.into(),
            }
        }
        Err(failure)
    }

    /// After an error the connection is of no more use.
    pub fn call<R: Request>(&mut self, version: i16, request: &R) -> Result<R::Response> {
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_client_id(Some("kafring-verify".into()));
        let mut body = Vec::new();
        encode_request_header_into_buffer(&mut body, &header)?;
        request.encode(&mut body, version)?;
        self.0.write_all(&[&(body.len() as u32).to_be_bytes(), &body[..]].concat())?;

        let mut length = [0; 4];
        self.0.read_exact(&mut length)?;
        let length = u32::from_be_bytes(length);
        ensure!(length <= REPLY_BYTES_MAX, "the reply claims to have {length} bytes");
        let mut reply = vec![0; length as usize];
        self.0.read_exact(&mut reply)?;
        let mut reply = Bytes::from(reply);
        ResponseHeader::decode(&mut reply, R::Response::header_version(version))?;
        R::Response::decode(&mut reply, version)
    }
}
