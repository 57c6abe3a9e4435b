//! Opens what a password protects: JKS and PKCS#12 stores, and encrypted PKCS#8 keys.

mod jks;

use p12_keystore::{Pkcs12Archive, Pkcs12ImportPolicy};
use rustls::pki_types::PrivatePkcs8KeyDer;

use super::material::{Chain, Key};
use crate::client::settings::Secret;

const NO_KEY: &str = "it holds no private key with a certificate";
const WRONG_KEY_PASSWORD: &str = "ssl.key.password is wrong";

pub(super) fn certificates(bytes: &[u8], password: Option<&Secret>) -> Result<Chain, String> {
    if bytes.starts_with(jks::MAGIC) {
        let entries = jks::read(bytes, password.map(Secret::expose))?;
        // As in Java, a key's own certificate is trusted too.
        return Ok(entries.iter().filter_map(|entry| entry.chain.first()).map(|der| der.to_vec().into()).collect());
    }
    let archive = Pkcs12Archive::from_pkcs12(bytes, text(password)).map_err(explain_pkcs12)?;
    Ok(archive.certs.iter().map(|bag| bag.cert.as_der().to_vec().into()).collect())
}

/// Of several keys, the one with the first alias.
pub(super) fn identity(
    bytes: &[u8],
    password: Option<&Secret>,
    key_password: Option<&Secret>,
) -> Result<(Chain, Key), String> {
    if bytes.starts_with(jks::MAGIC) {
        let entries = jks::read(bytes, password.map(Secret::expose))?;
        let keys = entries.iter().filter_map(|entry| Some((entry, entry.encrypted_key?)));
        let (entry, encrypted) = keys.min_by_key(|(entry, _)| entry.alias).ok_or(NO_KEY)?;
        let key = jks::decrypt_key(encrypted, text(key_password)).ok_or(WRONG_KEY_PASSWORD)?;
        return Ok((entry.chain.iter().map(|der| der.to_vec().into()).collect(), pkcs8_key(&key)));
    }
    let store = p12_keystore::KeyStore::from_pkcs12(bytes, text(password), Pkcs12ImportPolicy::Strict);
    let store = store.map_err(explain_pkcs12)?;
    let (_, entry) = store.private_key_chain().ok_or(NO_KEY)?;
    let chain = entry.certs().iter().map(|certificate| certificate.as_der().to_vec().into());
    Ok((chain.collect(), pkcs8_key(entry.key().as_der())))
}

pub(super) fn decrypt(der: &[u8], password: &Secret) -> Result<Key, String> {
    let other_scheme = "its key is not encrypted with PBES2; convert it with `openssl pkcs8 -topk8 -v2 aes256`";
    let encrypted = pkcs8::EncryptedPrivateKeyInfoRef::try_from(der).ok();
    let encrypted = encrypted.filter(|key| key.encryption_algorithm.pbes2().is_some()).ok_or(other_scheme)?;
    Ok(pkcs8_key(encrypted.decrypt(password.expose()).map_err(|_| WRONG_KEY_PASSWORD)?.as_bytes()))
}

fn explain_pkcs12(error: p12_keystore::error::Error) -> String {
    match error {
        p12_keystore::error::Error::MacError(_) => "the store's password is wrong or missing".into(),
        p12_keystore::error::Error::DerError(_) => "it is not PEM, PKCS#12 or JKS".into(),
        other => format!("its PKCS#12 cannot be read: {other}"),
    }
}

fn pkcs8_key(der: &[u8]) -> Key {
    PrivatePkcs8KeyDer::from(der.to_vec()).into()
}

fn text(password: Option<&Secret>) -> &str {
    password.map_or("", Secret::expose)
}
