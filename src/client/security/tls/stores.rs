//! Opens what a password protects: JKS and PKCS#12 stores, and encrypted PKCS#8 keys.

mod jks;

use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockModeDecrypt, KeyIvInit};
use p12_keystore::{Pkcs12Archive, Pkcs12ImportPolicy};
use pkcs8::der::Decode;
use pkcs12::PKCS_12_PBE_WITH_SHAAND3_KEY_TRIPLE_DES_CBC;
use pkcs12::kdf::{Pkcs12KeyType, derive_key_utf8};
use pkcs12::pbe_params::{EncryptedPrivateKeyInfo, Pkcs12PbeParams};
use rustls::pki_types::PrivatePkcs8KeyDer;
use sha1::Sha1;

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
    let other_scheme =
        "its key is encrypted with neither PBES2 nor PBE-SHA1-3DES; convert it with `openssl pkcs8 -topk8 -v2 aes256`";
    let any_scheme = EncryptedPrivateKeyInfo::from_der(der).map_err(|_| "its key is damaged")?;
    if any_scheme.encryption_algorithm.oid == PKCS_12_PBE_WITH_SHAAND3_KEY_TRIPLE_DES_CBC {
        return Ok(pkcs8_key(&decrypt_triple_des(&any_scheme, password.expose()).ok_or(WRONG_KEY_PASSWORD)?));
    }
    let encrypted = pkcs8::EncryptedPrivateKeyInfoRef::try_from(der).ok();
    let encrypted = encrypted.filter(|key| key.encryption_algorithm.pbes2().is_some()).ok_or(other_scheme)?;
    Ok(pkcs8_key(encrypted.decrypt(password.expose()).map_err(|_| WRONG_KEY_PASSWORD)?.as_bytes()))
}

/// PBE-SHA1-3DES, which guides to Kafka ask for because every Java can read it.
fn decrypt_triple_des(encrypted: &EncryptedPrivateKeyInfo, password: &str) -> Option<Vec<u8>> {
    let Pkcs12PbeParams { salt, iterations } = encrypted.encryption_algorithm.parameters.as_ref()?.decode_as().ok()?;
    let derive = |part, length| derive_key_utf8::<Sha1>(password, salt.as_bytes(), part, iterations, length).ok();
    let (key, iv) = (derive(Pkcs12KeyType::EncryptionKey, 24)?, derive(Pkcs12KeyType::Iv, 8)?);
    let cipher = cbc::Decryptor::<des::TdesEde3>::new_from_slices(&key, &iv).ok()?;
    let plain = cipher.decrypt_padded_vec::<Pkcs7>(encrypted.encrypted_data.as_bytes()).ok()?;
    // One wrong password in 256 gives good padding.
    Some(plain).filter(|plain| pkcs8::PrivateKeyInfoRef::from_der(plain).is_ok())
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
