//! Judges a broker's certificate. The checks are rustls's; this adds Kafka's two switches and Java's pinning.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::material::{self, Chain};
use crate::client::settings::{ConfigError, Tls};

#[derive(Debug)]
pub(crate) struct Verifier {
    /// `None` trusts every certificate.
    trusted: Option<(RootCertStore, Chain)>,
    checks_host_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub fn new(settings: &Tls, provider: &CryptoProvider) -> Result<Self, ConfigError> {
        let trusted = settings.verify_certificate.then(|| roots(settings)).transpose()?;
        let algorithms = provider.signature_verification_algorithms;
        Ok(Self { trusted, checks_host_name: settings.verify_host_name, algorithms })
    }
}

fn roots(settings: &Tls) -> Result<(RootCertStore, Chain), ConfigError> {
    let certificates = material::trusted(settings)?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates.iter().cloned());
    if roots.is_empty() {
        let reason = match settings.trust {
            Some(_) => "none of them is usable",
            None => "the system has none; install ca-certificates, or set ssl.truststore.location",
        };
        return Err(ConfigError::unusable("the certificates to trust", reason));
    }
    Ok((roots, certificates))
}

/// rustls's own checks of a handshake would refuse a certificate of version 1, even when nothing else is asked of it.
fn public_key(leaf: &CertificateDer<'_>) -> Result<SubjectPublicKeyInfoDer<'static>, Error> {
    Ok(webpki::spki_for_anchor(&webpki::anchor_from_trusted_cert(leaf).map_err(|_| CertificateError::BadEncoding)?))
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some((roots, certificates)) = &self.trusted else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(leaf)?;
        match verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, self.algorithms.all) {
            // A certificate that is itself trusted needs no issuer, and may be a CA's. Its dates were checked first.
            Err(Error::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::Other(_)))
                if certificates.contains(leaf) => {}
            verdict => verdict?,
        }
        if self.checks_host_name {
            verify_server_name(&parsed, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = public_key(leaf)?;
        let key = webpki::RawPublicKeyEntity::try_from(&key).map_err(|_| CertificateError::BadEncoding)?;
        // Here a scheme names no curve, and so can stand for several algorithms.
        let of_scheme = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signature.scheme);
        let mut algorithms = of_scheme.flat_map(|(_, algorithms)| *algorithms);
        match algorithms.any(|algorithm| key.verify_signature(*algorithm, message, signature.signature()).is_ok()) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature_with_raw_key(message, &public_key(leaf)?, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
