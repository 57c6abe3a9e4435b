//! Opens what a password protects: JKS and PKCS#12 stores, and encrypted PKCS#8 keys.

use bytes::Buf;
use jks::KeyStoreError;
use p12_keystore::{Pkcs12Archive, Pkcs12ImportPolicy};
use rustls::pki_types::PrivatePkcs8KeyDer;
use sha1::{Digest, Sha1};

use super::material::{Chain, Key};
use crate::config::Secret;

const JKS_MAGIC: &[u8] = &[0xfe, 0xed, 0xfe, 0xed];
const NO_KEY: &str = "it holds no private key with a certificate";
const WRONG_KEY_PASSWORD: &str = "ssl.key.password is wrong";

pub(super) fn certificates(bytes: &[u8], password: Option<&Secret>) -> Result<Chain, String> {
    if bytes.starts_with(JKS_MAGIC) {
        let store = open_jks(bytes, password)?;
        let entries =
            store.aliases().into_iter().filter_map(|alias| match store.get_trusted_certificate_entry(&alias) {
                Ok(entry) => Some(entry.certificate),
                // As in Java, a key's own certificate is trusted too.
                Err(_) => store.get_private_key_entry_certificate_chain(&alias).ok()?.into_iter().next(),
            });
        return Ok(entries.map(|certificate| certificate.content.into()).collect());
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
    if bytes.starts_with(JKS_MAGIC) {
        let store = open_jks(bytes, password)?;
        let alias =
            store.aliases().into_iter().filter(|alias| store.is_private_key_entry(alias)).min().ok_or(NO_KEY)?;
        let entry = store.get_private_key_entry(&alias, &utf16(key_password)).map_err(|_| WRONG_KEY_PASSWORD)?;
        let chain = entry.certificate_chain.iter().map(|certificate| certificate.content.clone().into());
        return Ok((chain.collect(), pkcs8_key(&entry.private_key)));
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

fn open_jks(bytes: &[u8], password: Option<&Secret>) -> Result<jks::KeyStore, String> {
    // The password only seals the store, so Java reads it without one too.
    let (body, seal) = bytes.split_at(bytes.len().saturating_sub(Sha1::output_size()));
    let expected = Sha1::new().chain_update(utf16(password)).chain_update("Mighty Aphrodite").chain_update(body);
    if password.is_some() && expected.finalize()[..] != *seal {
        return Err("the store's password is wrong, or it is damaged".into());
    }
    walk_jks(body).ok_or("its JKS is damaged: a length reaches past its end")?;
    let options = jks::KeyStoreOptions { password_bytes: <[u8]>::to_vec, ..Default::default() };
    let mut store = jks::KeyStore::with_options(options);
    match store.load(bytes, &[]) {
        Ok(()) | Err(KeyStoreError::InvalidDigest) => Ok(store),
        Err(error) => Err(format!("its JKS is damaged: {error}")),
    }
}

/// The reader reserves memory for whatever length or count a store claims, so each is first seen to fit the file.
fn walk_jks(mut rest: &[u8]) -> Option<()> {
    const KEY_ENTRY: u64 = 1;
    const TIMESTAMP_BYTES: usize = 8;
    let number = |rest: &mut &[u8], width| rest.try_get_uint(width).ok();
    let skip_counted =
        |rest: &mut &[u8], width| number(rest, width).and_then(|n| rest.split_off(..n as usize).map(drop));
    let rest = &mut rest;
    let (_magic, version, entries) = (number(rest, 4)?, number(rest, 4)?, number(rest, 4)?);
    for _ in 0..entries {
        let kind = number(rest, 4)?;
        skip_counted(rest, 2)?;
        rest.split_off(..TIMESTAMP_BYTES)?;
        let certificates = if kind == KEY_ENTRY { skip_counted(rest, 4).and_then(|()| number(rest, 4))? } else { 1 };
        for _ in 0..certificates {
            if version > 1 {
                skip_counted(rest, 2)?;
            }
            skip_counted(rest, 4)?;
        }
    }
    Some(())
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

fn utf16(password: Option<&Secret>) -> Vec<u8> {
    text(password).encode_utf16().flat_map(u16::to_be_bytes).collect()
}

#[cfg(test)]
#[test]
fn a_store_that_claims_billions_of_certificates_is_refused_without_a_password_too() {
    let head = [JKS_MAGIC, &[0, 0, 0, 2], &[0, 0, 0, 1]].concat();
    let key_entry = [&[0, 0, 0, 1][..], &[0, 1, b'k'], &[0; 8], &[0; 4], &[0xff; 4]].concat();
    let error = certificates(&[head, key_entry, vec![0; 20]].concat(), None).unwrap_err();
    assert!(error.contains("damaged"), "{error}");
}
