//! A SOCKS5 and HTTP proxy that leads to one server, whichever is asked for.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

pub struct Tunnel {
    pub address: SocketAddr,
    greetings: Arc<Mutex<Vec<String>>>,
}

impl Tunnel {
    pub async fn start(server: SocketAddr, tls: Option<TlsAcceptor>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let tunnel = Self { address: listener.local_addr().unwrap(), greetings: Arc::default() };
        let greetings = tunnel.greetings.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let (greetings, tls) = (greetings.clone(), tls.clone());
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => relay(tls.accept(client).await?, server, &greetings).await,
                        None => relay(client, server, &greetings).await,
                    }
                });
            }
        });
        tunnel
    }

    /// What each client since the last call said first, in lower case.
    pub fn greetings(&self) -> Vec<String> {
        std::mem::take(&mut self.greetings.lock().unwrap())
    }
}

async fn relay(
    client: impl AsyncRead + AsyncWrite + Unpin,
    server: SocketAddr,
    greetings: &Mutex<Vec<String>>,
) -> io::Result<()> {
    let (mut client, mut server) = (BufReader::new(client), TcpStream::connect(server).await?);
    let mut greeting = String::new();
    if client.fill_buf().await?.starts_with(&[5]) {
        greeting = socks(&mut client).await?;
    } else {
        while client.read_line(&mut greeting).await? > 2 {}
        if greeting.starts_with("CONNECT") {
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        } else {
            server.write_all(greeting.as_bytes()).await?;
        }
    }
    greetings.lock().unwrap().push(greeting.to_lowercase());
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}

async fn socks(client: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> io::Result<String> {
    const PASSWORD: u8 = 2;
    client.read_u8().await?;
    let mut login = Vec::new();
    if counted(client).await?.contains(&PASSWORD) {
        client.write_all(&[5, PASSWORD]).await?;
        client.read_u8().await?;
        login = [counted(client).await?, counted(client).await?].join(&b':');
        client.write_all(&[1, 0]).await?;
    } else {
        client.write_all(&[5, 0]).await?;
    }
    let host = match client.read_u32().await?.to_be_bytes() {
        [.., 3] => String::from_utf8_lossy(&counted(client).await?).into_owned(),
        _ => std::net::Ipv4Addr::from(client.read_u32().await?).to_string(),
    };
    let port = client.read_u16().await?;
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    Ok(format!("socks {}@{host}:{port}", String::from_utf8_lossy(&login)))
}

async fn counted(client: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await.map(|_| bytes)
}
