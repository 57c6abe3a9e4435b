//! Puts rustls's errors in terms of what a user can change.

use rustls::{AlertDescription as Alert, CertificateError as Certificate, Error};

pub(crate) fn explain(error: &Error) -> String {
    match error {
        Error::InvalidCertificate(flaw) => explain_certificate(flaw),
        Error::AlertReceived(alert) => {
            let meaning = match alert {
                Alert::CertificateExpired => "it says that the client certificate has expired",
                Alert::BadCertificate | Alert::CertificateRequired => {
                    "it wants a client certificate that it trusts; check ssl.keystore.location"
                }
                Alert::CertificateUnknown | Alert::UnknownCA | Alert::UnsupportedCertificate => {
                    "it refused the client certificate, which has expired or is from a CA that it does not trust"
                }
                Alert::ProtocolVersion => "it speaks none of ssl.enabled.protocols",
                Alert::HandshakeFailure => {
                    "it wants a client certificate, has no cipher suite in common with us, or has a key that is not \
                     RSA, ECDSA on P-256 or P-384, or Ed25519"
                }
                _ => "it sent an alert",
            };
            format!("{meaning} ({alert:?})")
        }
        Error::InvalidMessage(_) => "what it sent is not TLS; check the port and security.protocol".into(),
        other => other.to_string(),
    }
}

fn explain_certificate(flaw: &Certificate) -> String {
    const UNTRUSTED: &str =
        "its certificate is not from a trusted CA; name that CA in ssl.truststore.location or ssl.ca.location";
    const KINDS: &str =
        "issue them with RSA of 2048 bits or more, ECDSA on P-256 or P-384, or Ed25519, and with SHA-256 or SHA-384";
    match flaw {
        Certificate::UnknownIssuer => UNTRUSTED.into(),
        Certificate::BadSignature => format!("{UNTRUSTED}. If it is, a key may be too weak: {KINDS}"),
        Certificate::UnsupportedSignatureAlgorithmContext { .. }
        | Certificate::UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            format!("its certificate or its CA's uses an algorithm that kafring lacks, such as P-521 or SHA-1: {KINDS}")
        }
        Certificate::NotValidForNameContext { expected, presented } if presented.is_empty() => format!(
            "its host name does not match: its certificate has no subject alternative name, and a common name does \
             not count. Issue it again with one for {}, or skip this check with \
             ssl.endpoint.identification.algorithm=none",
            expected.to_str()
        ),
        // What `openssl req -x509` signs by itself is a CA's certificate.
        Certificate::Other(other) if other.to_string().contains("CaUsedAsEndEntity") => UNTRUSTED.into(),
        Certificate::NotValidForName | Certificate::NotValidForNameContext { .. } => format!(
            "its host name does not match: {flaw}. Only subject alternative names count, and \
             ssl.endpoint.identification.algorithm=none skips this check"
        ),
        Certificate::Other(other) if other.to_string().contains("UnsupportedCertVersion") => {
            "its certificate is of X.509 version 1, which cannot be verified; issue it again with a subject \
             alternative name, which makes it version 3"
                .into()
        }
        Certificate::Expired => "its certificate has expired".into(),
        other => format!("its certificate is not valid: {other}"),
    }
}
