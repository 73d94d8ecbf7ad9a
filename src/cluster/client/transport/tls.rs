//! TLS: rustls verifies the server, against the roots that kube loads.

use std::io;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use kube::Config;
use kube::client::ConfigExt;
use rustls::client::Resumption;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{AlertDescription, CertificateError, ClientConfig, InconsistentKeys};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

/// A client certificate with its key.
pub type Identity = Arc<CertifiedKey>;

pub const HTTP2: &[u8] = b"h2";
pub const HTTP1: &[u8] = b"http/1.1";

/// rustls panics at first use unless its features happen to name exactly one provider.
pub fn install_tls_provider() {
    // An error only means that one is in place already.
    let _ = aws_lc_rs::default_provider().install_default();
}

pub struct Tls {
    config: ClientConfig,
    server_name: Option<String>,
}

impl Tls {
    pub fn new(settings: &Config) -> Result<Self> {
        install_tls_provider();
        // With a user, kube would run its exec plugin and judge its certificate.
        let mut trust = settings.clone();
        trust.auth_info = Default::default();
        if trust.accept_invalid_certs {
            // Or kube would insist on the system's roots, and the image has none.
            trust.root_cert.get_or_insert_default();
        }
        let roots = if trust.root_cert.is_some() { "certificate-authority" } else { "system CAs" };
        let mut config = (trust.rustls_client_config())
            .map_err(|error| anyhow!("cannot use the {roots}: {error}"))?;
        // A resumed session would go on under a client certificate that has been replaced.
        config.resumption = Resumption::disabled();
        Ok(Self { config, server_name: settings.tls_server_name.clone() })
    }

    pub async fn handshake<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        socket: S,
        host: &str,
        identity: Option<&Identity>,
        protocols: &[&[u8]],
    ) -> Result<TlsStream<S>> {
        let name = self.server_name.as_deref().unwrap_or(host).trim_matches(['[', ']']);
        let name = ServerName::try_from(name.to_owned())
            .with_context(|| format!("{name} cannot be the name in a certificate"))?;
        let mut config = self.config.clone();
        config.alpn_protocols = protocols.iter().map(|protocol| protocol.to_vec()).collect();
        if let Some(identity) = identity {
            config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity.clone()));
        }
        TlsConnector::from(Arc::new(config)).connect(name, socket).await.map_err(explain)
    }
}

/// The certificate is the server's to judge. rustls cannot read version 1, which MicroK8s issues.
pub fn identity(certificate: &[u8], key: &[u8]) -> Result<Identity> {
    let chain: Vec<_> = CertificateDer::pem_slice_iter(certificate).flatten().collect();
    ensure!(!chain.is_empty(), "the client certificate holds no PEM certificate");
    let key = PrivateKeyDer::from_pem_slice(key).ok();
    let key = key.context("the client key holds no unencrypted PEM key")?;
    let key = aws_lc_rs::sign::any_supported_type(&key).ok().context(
        "the client key is not RSA of 2048 to 8192 bits, ECDSA on P-256, P-384 or P-521, or Ed25519",
    )?;
    let identity = CertifiedKey::new(chain, key);
    if identity.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
        bail!("the client key does not belong to the client certificate");
    }
    Ok(Arc::new(identity))
}

/// rustls gives only a code for most of what can be wrong with a certificate.
fn explain(error: io::Error) -> anyhow::Error {
    let cause = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(cause)) => cause,
        Some(rustls::Error::InvalidMessage(_)) => return anyhow!("it does not speak TLS: {error}"),
        Some(rustls::Error::AlertReceived(AlertDescription::HandshakeFailure)) => {
            return anyhow!(
                "the server refused the TLS handshake: it may want a client certificate, or offer \
                 only TLS 1.2 with CBC ciphers or a P-521 key"
            );
        }
        _ => return error.into(),
    };
    let says = |code| error.to_string().contains(code);
    let why = match cause {
        CertificateError::UnknownIssuer => "is not signed by a certificate authority that we trust",
        CertificateError::BadSignature => {
            "is signed by another key than the certificate authority's, or by RSA under 2048 bits"
        }
        _ if says("UnsupportedSignatureAlgorithm") => {
            "is signed in a way that we refuse, such as SHA-1"
        }
        _ if says("CaUsedAsEndEntity") => {
            "is itself a CA certificate; give the server one that this CA has signed"
        }
        _ if says("UnsupportedCertVersion") => "is not X.509 version 3",
        _ => return error.into(),
    };
    anyhow!("the server's certificate {why}")
}
