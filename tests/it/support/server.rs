//! A small HTTP/1.1 server on loopback, with a thread for each connection.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use socket2::{Domain, Socket, Type};

/// Signed the certificate for 127.0.0.1, ::1 and localhost. Both run from 2020 to 2120; the root's key was thrown away.
pub const TEST_ROOT: &str = include_str!("tls/root.pem");
/// For the hosts of the built-in providers, with the same key and dates. It is signed by itself, and can sign no other.
const PROVIDERS_CERTIFICATE: &str = include_str!("tls/providers.pem");
const CERTIFICATE: &[u8] = include_bytes!("tls/loopback.der");
const KEY: &[u8] = include_bytes!("tls/loopback-key.der");

#[derive(Clone, Copy, PartialEq)]
pub enum Scheme {
    Http,
    Https,
    /// A proxy that answers in the place of the hosts that it is asked for, over TLS.
    ProxyToProviders,
}

trait Link: Read + Write {}
impl<T: Read + Write> Link for T {}

type Handler = dyn Fn(&mut Exchange) + Send + Sync;

pub struct Server {
    pub url: String,
    pub port: u16,
    shared: Arc<Shared>,
}

struct Shared {
    listener: Socket,
    scheme: Scheme,
    tls: Option<Arc<rustls::ServerConfig>>,
    handler: Box<Handler>,
    accepted: AtomicUsize,
    /// The open connections by number. None during an outage.
    open: Mutex<Option<BTreeMap<usize, TcpStream>>>,
}

impl Server {
    /// A request that `handler` leaves unanswered has its connection closed.
    pub fn new(scheme: Scheme, handler: impl Fn(&mut Exchange) + Send + Sync + 'static) -> Self {
        // Only a port that was bound by number stays ours while we do not listen on it.
        let finder = bound(0);
        let port = finder.local_addr().unwrap().as_socket().unwrap().port();
        let shared = Shared {
            listener: bound(port),
            scheme,
            tls: (scheme != Scheme::Http).then(|| tls_config(scheme)),
            handler: Box::new(handler),
            accepted: AtomicUsize::new(0),
            open: Mutex::new(None),
        };
        let url = format!("{}://127.0.0.1:{port}", if scheme == Scheme::Https { "https" } else { "http" });
        let server = Self { url, port, shared: Arc::new(shared) };
        server.come_up();
        server
    }

    /// Cuts every connection and refuses new ones.
    pub fn go_down(&self) {
        let _ = self.shared.listener.shutdown(Shutdown::Both);
        for socket in self.shared.open.lock().unwrap().take().unwrap_or_default().values() {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }

    pub fn come_up(&self) {
        self.shared.open.lock().unwrap().get_or_insert_default();
        self.shared.listener.listen(128).unwrap();
        let shared = self.shared.clone();
        std::thread::spawn(move || {
            while let Ok((socket, _)) = shared.listener.accept() {
                let shared = shared.clone();
                std::thread::spawn(move || shared.serve(socket.into()));
            }
        });
    }

    /// How many connections were ever made.
    pub fn connections(&self) -> usize {
        self.shared.accepted.load(SeqCst)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.go_down();
    }
}

fn bound(port: u16) -> Socket {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.set_reuse_address(true).unwrap();
    socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, port)).into()).unwrap();
    socket
}

fn tls_config(scheme: Scheme) -> Arc<rustls::ServerConfig> {
    #[expect(deprecated, reason = "ring is the provider that the program itself uses")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let key = PrivateKeyDer::Pkcs8(KEY.into());
    let certificate = match scheme {
        Scheme::ProxyToProviders => CertificateDer::from_pem_slice(PROVIDERS_CERTIFICATE.as_bytes()).unwrap(),
        _ => CERTIFICATE.into(),
    };
    Arc::new(builder.with_no_client_auth().with_single_cert(vec![certificate], key).unwrap())
}

impl Shared {
    fn serve(&self, socket: TcpStream) {
        let number = self.accepted.fetch_add(1, SeqCst);
        match self.open.lock().unwrap().as_mut() {
            Some(open) => open.insert(number, socket.try_clone().unwrap()),
            None => return,
        };
        // An error here is the client leaving, which tests cause on purpose.
        let _ = self.converse(&socket, number);
        let _ = socket.shutdown(Shutdown::Both);
        if let Some(open) = self.open.lock().unwrap().as_mut() {
            open.remove(&number);
        }
    }

    fn converse(&self, socket: &TcpStream, connection: usize) -> io::Result<()> {
        socket.set_nodelay(true)?;
        if self.scheme == Scheme::ProxyToProviders {
            let mut connect = BufReader::new(socket);
            while !line(&mut connect)?.is_empty() {}
            connect.into_inner().write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        }
        let link: Box<dyn Link> = match &self.tls {
            Some(config) => {
                let session = rustls::ServerConnection::new(config.clone()).unwrap();
                Box::new(rustls::StreamOwned::new(session, socket.try_clone()?))
            }
            None => Box::new(socket.try_clone()?),
        };
        let mut link = BufReader::new(link);
        loop {
            let mut exchange = Exchange::read(&mut link, socket, connection)?;
            (self.handler)(&mut exchange);
            if !exchange.answered {
                return Ok(());
            }
        }
    }
}

/// One request, and the way to answer it.
pub struct Exchange<'a> {
    pub method: String,
    pub path: String,
    pub body: Vec<u8>,
    /// The number of the connection that carried it.
    pub connection: usize,
    /// Names are in lower case.
    pub headers: BTreeMap<String, String>,
    link: &'a mut dyn Link,
    socket: &'a TcpStream,
    answered: bool,
}

impl<'a> Exchange<'a> {
    fn read(link: &'a mut BufReader<Box<dyn Link>>, socket: &'a TcpStream, connection: usize) -> io::Result<Self> {
        let first = line(link)?;
        let mut words = first.split(' ').map(str::to_owned);
        let (method, path) = words.next().zip(words.next()).ok_or(io::ErrorKind::InvalidData)?;
        let mut headers = BTreeMap::new();
        while let Some((name, value)) = line(link)?.split_once(':') {
            headers.insert(name.to_lowercase(), value.trim().to_owned());
        }
        assert!(!headers.contains_key("transfer-encoding"), "some servers refuse a request without a length");
        let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        link.read_exact(&mut body)?;
        Ok(Self { method, path, body, connection, headers, link: link.get_mut(), socket, answered: false })
    }

    pub fn answer(&mut self, status: u16, headers: &[(String, String)], body: &str) {
        self.answer_bytes(status, headers, body.as_bytes());
    }

    pub fn answer_bytes(&mut self, status: u16, headers: &[(String, String)], body: &[u8]) {
        let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head = format!("HTTP/1.1 {status} Status\r\n{headers}Content-Length: {}\r\n\r\n", body.len());
        self.answered = self.write(&[head.as_bytes(), body].concat());
    }

    pub fn answer_json(&mut self, status: u16, body: &serde_json::Value) {
        self.answer(status, &[("Content-Type".into(), "application/json".into())], &body.to_string());
    }

    pub fn start_events(&mut self) {
        self.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n");
    }

    /// Sends one HTTP chunk.
    pub fn send_piece(&mut self, piece: &[u8]) {
        if !piece.is_empty() {
            self.write(&[format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat());
        }
    }

    pub fn end_events(&mut self) {
        self.answered = self.write(b"0\r\n\r\n");
    }

    /// A client that waits for an answer sends nothing, so anything readable is its goodbye.
    pub fn client_gone(&self) -> bool {
        self.socket.set_nonblocking(true).unwrap();
        let waiting = self.socket.peek(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
        self.socket.set_nonblocking(false).unwrap();
        !waiting
    }

    /// Raw bytes. The connection closes after them, unless an answer is completed.
    pub fn write(&mut self, bytes: &[u8]) -> bool {
        self.link.write_all(bytes).and_then(|()| self.link.flush()).is_ok()
    }
}

fn line(link: &mut dyn BufRead) -> io::Result<String> {
    link.lines().next().unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()))
}
