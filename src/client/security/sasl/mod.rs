//! The messages of each SASL mechanism. A failure is a text that names the cause and holds no secret.

mod bearer;
mod scram;

use std::sync::Mutex;
use std::time::Duration;

use sha2::{Sha256, Sha512};

use super::lock;
use crate::client::settings::{ConfigError, Mechanism, Sasl, Secret};
use crate::protocol::printable;

/// The credentials that each authentication starts from.
pub(crate) struct Login {
    mechanism: Mechanism,
    settings: Mutex<Sasl>,
    tokens: bearer::Tokens,
}

/// What to tell the broker, and what to make of its answer.
pub(crate) struct SaslMessage {
    pub bytes: Vec<u8>,
    pub answer: ExpectedReply,
}

pub(crate) enum ExpectedReply {
    /// The error code says it all.
    Nothing,
    /// Nothing either, unless the token is refused.
    TokenResult,
    ScramChallenge(scram::Conversation),
    ScramSignature(Vec<u8>),
}

pub(crate) enum SaslStep {
    Done,
    /// The next message takes too long to work out on a shard.
    Derive(Box<dyn FnOnce() -> SaslMessage + Send>),
}

impl Login {
    /// `wait_max` bounds the wait for a token that another connection has asked for.
    pub(super) fn new(settings: &Sasl, wait_max: Duration) -> Result<Self, ConfigError> {
        let mechanism = settings.validate()?;
        Ok(Self { mechanism, settings: Mutex::new(settings.clone()), tokens: bearer::Tokens::new(wait_max) })
    }

    pub fn mechanism(&self) -> Mechanism {
        self.mechanism
    }

    pub fn set_credentials(&self, username: String, password: Secret) -> Result<(), ConfigError> {
        if self.mechanism == Mechanism::OAuthBearer {
            return Err(ConfigError::unusable("sasl.mechanism", "OAUTHBEARER has no password to change"));
        }
        let mut settings = lock(&self.settings);
        let changed = Sasl { username: Some(username), password: Some(password), ..settings.clone() };
        changed.validate().map(|_| *settings = changed)
    }

    /// This may block.
    pub fn first_message(&self) -> Result<SaslMessage, String> {
        let settings = lock(&self.settings).clone();
        match self.mechanism {
            Mechanism::Plain => {
                let (username, password) =
                    (settings.username.unwrap_or_default(), settings.password.unwrap_or_default());
                Ok(SaslMessage {
                    bytes: format!("\0{username}\0{}", password.expose()).into(),
                    answer: ExpectedReply::Nothing,
                })
            }
            Mechanism::ScramSha256 => Ok(scram::open::<Sha256>(settings, scram::nonce()?)),
            Mechanism::ScramSha512 => Ok(scram::open::<Sha512>(settings, scram::nonce()?)),
            Mechanism::OAuthBearer => self.tokens.message(settings),
        }
    }

    /// The broker has refused, so a token that is kept may have been revoked.
    pub fn note_refusal(&self) {
        self.tokens.distrust();
    }
}

impl ExpectedReply {
    pub fn check(self, answer: &[u8]) -> Result<SaslStep, String> {
        match self {
            Self::TokenResult if !answer.is_empty() => Err(format!("the token was refused: {}", printable(answer))),
            Self::Nothing | Self::TokenResult => Ok(SaslStep::Done),
            Self::ScramChallenge(conversation) => conversation.challenged(answer),
            Self::ScramSignature(expected) => scram::verify(&expected, answer).map(|()| SaslStep::Done),
        }
    }
}
