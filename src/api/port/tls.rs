//! TLS on the port: with its certificate, or for a node with the gateway's own key.

use std::io;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpStream;
use tokio_rustls::LazyConfigAcceptor;

use super::Port;
use crate::config::Identity;
use crate::net::pinned;
use crate::net::websocket::Stream;

/// The first byte of a TLS handshake.
const HANDSHAKE: u8 = 22;

pub enum Greeted {
    Web(Box<dyn Stream>),
    Node(Box<dyn Stream>),
}

pub async fn greet(port: &Port, stream: TcpStream) -> io::Result<Greeted> {
    let mut first = [0];
    stream.peek(&mut first).await?;
    if first != [HANDSHAKE] && port.settings.tls.is_none() {
        return Ok(Greeted::Web(Box::new(stream)));
    }
    let start = LazyConfigAcceptor::new(Default::default(), stream).await?;
    if start.client_hello().alpn().is_some_and(|mut names| names.any(|name| name == pinned::PROTOCOL)) {
        let stream = start.into_stream(Arc::new(port.gateway.node_key()?.server()?)).await?;
        pinned::watch(stream.get_ref().0)?;
        return Ok(Greeted::Node(Box::new(stream)));
    }
    let identity = port.settings.tls.as_ref().ok_or_else(|| io::Error::other("the port has no certificate"))?;
    Ok(Greeted::Web(Box::new(start.into_stream(config(identity)?).await?)))
}

/// The files are read for each connection, so a renewed certificate needs no restart.
pub fn config(Identity { cert, key }: &Identity) -> io::Result<Arc<ServerConfig>> {
    let unreadable =
        |path: &std::path::Path, error: pem::Error| io::Error::other(format!("{}: {error}", path.display()));
    let chain =
        CertificateDer::pem_file_iter(cert).and_then(Iterator::collect).map_err(|error| unreadable(cert, error))?;
    let key = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key, error))?;
    let config = ServerConfig::builder_with_provider(crate::net::tls_provider())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    Ok(Arc::new(config.map_err(io::Error::other)?))
}
