//! The port's certificate.

use std::io;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use crate::config::Identity;

/// The files are read for each connection, so a renewed certificate needs no restart.
pub fn acceptor(Identity { cert, key }: &Identity) -> io::Result<TlsAcceptor> {
    let unreadable =
        |path: &std::path::Path, error: pem::Error| io::Error::other(format!("{}: {error}", path.display()));
    let chain =
        CertificateDer::pem_file_iter(cert).and_then(Iterator::collect).map_err(|error| unreadable(cert, error))?;
    let key = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key, error))?;
    let config = ServerConfig::builder_with_provider(crate::net::tls_provider())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    Ok(Arc::new(config.map_err(io::Error::other)?).into())
}
