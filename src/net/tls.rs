//! TLS settings, made on first use, and what a failed handshake means.

use std::sync::{Arc, LazyLock};

use jiff::tz::TimeZone;
use rustls::{
    CertificateError, ClientConfig, ClientConnection, Error, RootCertStore,
    client::Resumption,
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};

use super::Cause;
use crate::types::UnixMs;

static CONFIG: LazyLock<Result<Arc<ClientConfig>, Error>> = LazyLock::new(|| {
    let mut config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots())
        .with_no_client_auth();
    config.resumption = Resumption::in_memory_sessions(64);
    Ok(Arc::new(config))
});

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but is the one provider that fits the size budget"
)]
pub fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn roots() -> RootCertStore {
    let mut roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() };
    if let Some(path) = std::env::var_os("SSL_CERT_FILE").filter(|path| !path.is_empty()) {
        let certificates = CertificateDer::pem_file_iter(&path).into_iter().flatten().map_while(Result::ok);
        if roots.add_parsable_certificates(certificates).0 == 0 {
            tracing::warn!(path = %path.display(), "SSL_CERT_FILE names no readable PEM certificate");
        }
    }
    roots
}

pub(super) fn start(host: &str) -> Result<ClientConnection, Cause> {
    let name = ServerName::try_from(host.to_owned()).map_err(|_| Cause::Url)?;
    ClientConnection::new(CONFIG.as_ref().map_err(explain)?.clone(), name).map_err(|error| explain(&error))
}

#[derive(Debug, thiserror::Error)]
pub(super) enum TlsFault {
    #[error("its certificate comes from an unknown authority. If that is your own, name its file in SSL_CERT_FILE")]
    UnknownAuthority,
    #[error("its certificate is for another name")]
    OtherName,
    #[error("it does not speak TLS. Should the URL start with http://?")]
    NotTls,
    #[error(transparent)]
    Other(Box<Error>),
}

/// A certificate's dates do not fit our clock, which may be set at any moment.
#[derive(Debug, thiserror::Error)]
pub(super) enum ClockFault {
    #[error(
        "this device's clock looks wrong. It reads {}, and the certificate starts on {}. It should work once the clock \
         is set", date(*.now), date(*.start)
    )]
    Early { now: UnixTime, start: UnixTime },
    #[error(
        "its certificate ended on {}, and this device's clock reads {}. If that is not the time, set the clock",
        date(*.end), date(*.now)
    )]
    Late { now: UnixTime, end: UnixTime },
}

pub(super) fn explain(error: &Error) -> Cause {
    use CertificateError::{ExpiredContext, NotValidForNameContext, NotValidYetContext, UnknownIssuer};
    match *error {
        Error::InvalidCertificate(NotValidYetContext { time, not_before }) => {
            Cause::Clock(ClockFault::Early { now: time, start: not_before })
        }
        Error::InvalidCertificate(ExpiredContext { time, not_after }) => {
            Cause::Clock(ClockFault::Late { now: time, end: not_after })
        }
        Error::InvalidCertificate(UnknownIssuer) => Cause::Tls(TlsFault::UnknownAuthority),
        Error::InvalidCertificate(NotValidForNameContext { .. }) => Cause::Tls(TlsFault::OtherName),
        Error::InvalidMessage(_) => Cause::Tls(TlsFault::NotTls),
        // The fault of one connection, which the next need not have.
        Error::DecryptError | Error::AlertReceived(rustls::AlertDescription::InternalError) => Cause::Closed,
        _ => Cause::Tls(TlsFault::Other(Box::new(error.clone()))),
    }
}

fn date(time: UnixTime) -> String {
    let millis = i64::try_from(time.as_secs()).unwrap_or(0).saturating_mul(1000);
    UnixMs(millis).display(&TimeZone::UTC) + " UTC"
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::net::NetError;

    #[test]
    fn f5_a_certificate_from_the_future_is_blamed_on_the_clock_and_retried() {
        let at = |seconds| UnixTime::since_unix_epoch(Duration::from_secs(seconds));
        let early = CertificateError::NotValidYetContext { time: at(60), not_before: at(1_800_000_000) };
        let error = NetError::unsent("example.org", explain(&early.into()));
        assert!(error.to_string().contains("clock looks wrong. It reads Thu 1970-01-01 00:01 UTC"), "{error}");
        assert!(!error.is_lasting());
        assert!(NetError::unsent("example.org", explain(&CertificateError::UnknownIssuer.into())).is_lasting());
    }
}
