//! The settings of SASL.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::{ConfigError, Secret};

pub(crate) const NO_KERBEROS: &str =
    "GSSAPI (Kerberos) is not supported; use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or a client certificate";

/// How the client proves who it is.
///
/// ```
/// let sasl = kafring::Sasl::scram_sha_512("alice", "correct horse");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Sasl {
    pub(crate) mechanism: Option<Mechanism>,
    pub(crate) username: Option<String>,
    pub(crate) password: Option<Secret>,
    /// The name and password are a delegation token's id and HMAC.
    pub(crate) is_delegation_token: bool,
    pub(crate) tokens: Option<TokenSource>,
    pub(crate) extensions: BTreeMap<String, Secret>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mechanism {
    Plain,
    ScramSha256,
    ScramSha512,
    OAuthBearer,
}

impl Mechanism {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::ScramSha256 => "SCRAM-SHA-256",
            Self::ScramSha512 => "SCRAM-SHA-512",
            Self::OAuthBearer => "OAUTHBEARER",
        }
    }
}

type Provider = dyn Fn() -> Result<Token, Box<dyn Error + Send + Sync>> + Send + Sync;

#[derive(Clone)]
pub(crate) enum TokenSource {
    Provider(Arc<Provider>),
    /// Another program keeps the token in this file fresh.
    File(PathBuf),
}

impl fmt::Debug for TokenSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Provider(_) => f.write_str("Provider"),
            Self::File(path) => f.debug_tuple("File").field(path).finish(),
        }
    }
}

impl Sasl {
    pub(super) const UNSET: Self = Self {
        mechanism: None,
        username: None,
        password: None,
        is_delegation_token: false,
        tokens: None,
        extensions: BTreeMap::new(),
    };

    /// PLAIN, which sends the password itself. Use it over TLS.
    pub fn plain(username: impl Into<String>, password: impl Into<String>) -> Self {
        Self::with_password(Mechanism::Plain, username.into(), password.into())
    }

    /// SCRAM-SHA-256.
    pub fn scram_sha_256(username: impl Into<String>, password: impl Into<String>) -> Self {
        Self::with_password(Mechanism::ScramSha256, username.into(), password.into())
    }

    /// SCRAM-SHA-512.
    pub fn scram_sha_512(username: impl Into<String>, password: impl Into<String>) -> Self {
        Self::with_password(Mechanism::ScramSha512, username.into(), password.into())
    }

    /// OAUTHBEARER. All connections share one token, and `provider` is asked for the next before that expires.
    ///
    /// It is called on an unpinned thread, one call at a time, and may block. The text of its errors is shown.
    ///
    /// ```
    /// use kafring::{Sasl, Token};
    ///
    /// let sasl = Sasl::oauth_bearer(|| {
    ///     let token = std::fs::read_to_string("/run/secrets/kafka-token")?;
    ///     Ok(Token::new(token, std::time::Duration::from_secs(600)))
    /// });
    /// ```
    pub fn oauth_bearer(
        provider: impl Fn() -> Result<Token, Box<dyn Error + Send + Sync>> + Send + Sync + 'static,
    ) -> Self {
        let tokens = Some(TokenSource::Provider(Arc::new(provider)));
        Self { mechanism: Some(Mechanism::OAuthBearer), tokens, ..Self::UNSET }
    }

    fn with_password(mechanism: Mechanism, username: String, password: String) -> Self {
        let password = Some(Secret::new(password));
        Self { mechanism: Some(mechanism), username: Some(username), password, ..Self::UNSET }
    }

    pub(super) fn is_given(&self) -> bool {
        self.mechanism.is_some() || self.username.is_some() || self.password.is_some() || self.tokens.is_some()
    }

    pub(crate) fn validate(&self) -> Result<Mechanism, ConfigError> {
        let Some(mechanism) = self.mechanism else {
            let reason = format!("{NO_KERBEROS}. GSSAPI is also what no setting means");
            return Err(ConfigError::unusable("sasl.mechanism", reason));
        };
        if mechanism == Mechanism::OAuthBearer {
            let reason = "OAUTHBEARER needs a token: name a file: URL here, or pass a provider to Sasl::oauth_bearer";
            let missing = || ConfigError::unusable("sasl.oauthbearer.token.endpoint.url", reason);
            return self.tokens.as_ref().map(|_| mechanism).ok_or_else(missing);
        }
        let password = self.password.as_ref().map(Secret::expose);
        for (setting, text) in [("sasl.username", self.username.as_deref()), ("sasl.password", password)] {
            let reason = match text {
                None | Some("") => format!("{} needs it, here or in sasl.jaas.config", mechanism.name()),
                Some(text) if text.contains('\0') => "it cannot hold a NUL character".into(),
                Some(_) => continue,
            };
            return Err(ConfigError::unusable(setting, reason));
        }
        Ok(mechanism)
    }
}

/// An OAuth 2 bearer token, as returned by the provider of [`Sasl::oauth_bearer`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Token {
    pub(crate) value: Secret,
    pub(crate) valid_for: Duration,
    pub(crate) extensions: BTreeMap<String, Secret>,
}

impl Token {
    /// A token that expires `valid_for` from now. White space around it is dropped.
    pub fn new(value: impl AsRef<str>, valid_for: Duration) -> Self {
        Self { value: Secret::new(value.as_ref().trim()), valid_for, extensions: BTreeMap::new() }
    }

    /// Adds a SASL extension (KIP-342), such as a hosted cluster's `logicalCluster`.
    pub fn extension(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.extensions.insert(name.into(), Secret::new(value));
        self
    }
}
