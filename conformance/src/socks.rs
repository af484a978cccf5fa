//! A SOCKS5 proxy on loopback.

use std::{
    io::{self, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

/// Leads every connection to one server, whatever host was asked for.
pub struct SocksProxy {
    address: SocketAddr,
    hosts: Arc<Mutex<Vec<String>>>,
}

impl SocksProxy {
    pub fn to(server: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap(), hosts: Arc::default() };
        let hosts = Arc::downgrade(&proxy.hosts);
        thread::spawn(move || {
            for (client, hosts) in listener.incoming().flatten().map_while(|client| Some((client, hosts.upgrade()?))) {
                thread::spawn(move || relay(&client, server, &hosts));
            }
        });
        proxy
    }

    /// Its address, in the form that leaves looking up a name to the proxy.
    pub fn url(&self) -> String {
        format!("socks5h://{}", self.address)
    }

    /// The hosts that have been asked for.
    pub fn hosts(&self) -> Vec<String> {
        self.hosts.lock().unwrap().clone()
    }
}

/// RFC 1928, with no authentication.
fn relay(mut client: &TcpStream, server: SocketAddr, hosts: &Mutex<Vec<String>>) -> io::Result<u64> {
    const IPV4: u8 = 1;
    let read = move |count: u8| {
        let (mut client, mut bytes) = (client, vec![0; count.into()]);
        client.read_exact(&mut bytes).map(|()| bytes)
    };
    let method_count = read(2)?[1];
    read(method_count)?;
    client.write_all(&[5, 0])?;
    let host = match read(4)?[3] {
        IPV4 => format!("{:?}", read(4)?),
        _ => String::from_utf8_lossy(&read(read(1)?[0])?).into_owned(),
    };
    let _port = read(2)?;
    hosts.lock().unwrap().push(host);
    let server = TcpStream::connect(server)?;
    client.write_all(&[5, 0, 0, IPV4, 0, 0, 0, 0, 0, 0])?;
    let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
    thread::spawn(move || io::copy(&mut from, &mut to));
    io::copy(&mut &server, &mut client)
}
