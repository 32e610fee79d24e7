//! TLS 1.3 between a node and its gateway, which is known by its key alone (RFC 7250). That needs no certificate, no
//! name and no clock.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use ring::digest::{SHA256, digest};
use ring::signature::Ed25519KeyPair;
use rustls::client::Resumption;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::verify_tls13_signature_with_raw_key;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::sign::{CertifiedKey, SigningKey};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, ServerConfig, SignatureScheme};
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::websocket::Stream;
use super::{PrivateAccess, Target, dial, tls};
use crate::config::Node;
use crate::types::text;

/// By this name in its first message, the port tells a node from its other callers.
pub const PROTOCOL: &[u8] = b"peaclaw-node/1";
const QUIET: Duration = Duration::from_secs(30);
const DEAD: Duration = Duration::from_secs(60);

/// The gateway's Ed25519 key, as PKCS #8.
#[derive(Serialize, Deserialize)]
pub struct GatewayKey(Vec<u8>);

impl GatewayKey {
    pub fn generate() -> io::Result<Self> {
        let key = Ed25519KeyPair::generate_pkcs8(&ring::rand::SystemRandom::new());
        Ok(Self(key.map_err(|_| io::Error::other("the kernel gave no randomness"))?.as_ref().to_vec()))
    }

    pub fn fingerprint(&self) -> io::Result<String> {
        Ok(fingerprint(&self.pair()?.0))
    }

    pub fn server(&self) -> io::Result<ServerConfig> {
        let (public, private) = self.pair()?;
        let key = AlwaysResolvesServerRawPublicKeys::new(Arc::new(CertifiedKey::new(vec![public.into()], private)));
        let builder = ServerConfig::builder_with_provider(tls::provider());
        let builder = builder.with_protocol_versions(&[&rustls::version::TLS13]).map_err(io::Error::other)?;
        let mut config = builder.with_no_client_auth().with_cert_resolver(Arc::new(key));
        (config.alpn_protocols, config.send_tls13_tickets) = (vec![PROTOCOL.to_vec()], 0);
        Ok(config)
    }

    fn pair(&self) -> io::Result<(Vec<u8>, Arc<dyn SigningKey>)> {
        let private = tls::provider().key_provider.load_private_key(PrivateKeyDer::Pkcs8(self.0.clone().into()));
        let private = private.map_err(io::Error::other)?;
        let public = private.public_key().ok_or(io::ErrorKind::InvalidData)?.to_vec();
        Ok((public, private))
    }
}

/// The first 120 bits' worth of a SHA-256 digest, in letters that a person can copy.
pub fn fingerprint(bytes: &[u8]) -> String {
    text::code(&digest(&SHA256, bytes).as_ref()[..Node::KEY_LETTERS])
}

/// Has the kernel find a peer that has vanished, without waking us.
pub fn watch(stream: &TcpStream) -> io::Result<()> {
    dial::keep_alive(stream.into(), QUIET, DEAD)
}

/// Succeeds only with the holder of the key that has this fingerprint.
pub async fn connect(target: &Target, key: &str) -> io::Result<Box<dyn Stream>> {
    let stream = super::connect(target, PrivateAccess::Any).await.map_err(io::Error::other)?;
    watch(&stream)?;
    let builder = ClientConfig::builder_with_provider(tls::provider());
    let builder = builder.with_protocol_versions(&[&rustls::version::TLS13]).map_err(io::Error::other)?;
    let pin = Arc::new(Pin(key.to_owned()));
    let mut config = builder.dangerous().with_custom_certificate_verifier(pin).with_no_client_auth();
    (config.alpn_protocols, config.resumption) = (vec![PROTOCOL.to_vec()], Resumption::disabled());
    let name = ServerName::from(stream.peer_addr()?.ip());
    let stream = TlsConnector::from(Arc::new(config)).connect(name, stream).await.map_err(|error| {
        io::Error::other(match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(Error::InvalidCertificate(_)) => {
                "its key is not gateway_key, so it may not be your gateway".to_owned()
            }
            _ => format!("it takes no nodes ({error}). Check the address, and send it /nodes add"),
        })
    })?;
    Ok(Box::new(stream))
}

#[derive(Debug)]
struct Pin(String);

impl ServerCertVerifier for Pin {
    fn requires_raw_public_keys(&self) -> bool {
        true
    }

    fn verify_server_cert(
        &self,
        key: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let is_ours = fingerprint(key) == self.0;
        if is_ours { Ok(ServerCertVerified::assertion()) } else { Err(CertificateError::UnknownIssuer.into()) }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        key: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = tls::provider().signature_verification_algorithms;
        verify_tls13_signature_with_raw_key(message, &key.as_ref().into(), signature, &algorithms)
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(CertificateError::BadSignature.into())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ED25519]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn showing_the_right_key_without_holding_it_is_not_enough() {
        let (ours, theirs) = (GatewayKey::generate().unwrap(), GatewayKey::generate().unwrap());
        for (signer, accepted) in [(&ours, true), (&theirs, false)] {
            let key = CertifiedKey::new(vec![ours.pair().unwrap().0.into()], signer.pair().unwrap().1);
            let mut config = ours.server().unwrap();
            config.cert_resolver = Arc::new(AlwaysResolvesServerRawPublicKeys::new(Arc::new(key)));
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            let target = Target::parse(&listener.local_addr().unwrap().to_string(), None).unwrap();
            let serve = async {
                tokio_rustls::TlsAcceptor::from(Arc::new(config)).accept(listener.accept().await.unwrap().0).await
            };
            let pin = ours.fingerprint().unwrap();
            assert_eq!(tokio::join!(serve, connect(&target, &pin)).1.is_ok(), accepted);
        }
    }
}
