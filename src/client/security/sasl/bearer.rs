//! OAUTHBEARER (RFC 7628), and the token that all connections share.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::{ExpectedReply, SaslMessage, lock};
use crate::client::settings::{Sasl, Token, TokenSource, read_at_most, shortened};

/// A token is replaced after this share of its life. Sessions are renewed later than that, so they get a new one.
const FRESH_SHARE: f64 = 0.6;

pub(super) struct Tokens {
    state: Mutex<State>,
    fetched: Condvar,
    /// An atomic, because shards set it.
    is_distrusted: AtomicBool,
    wait_max: Duration,
}

#[derive(Default)]
struct State {
    kept: Option<(Token, Instant)>,
    is_fetching: bool,
}

impl State {
    fn younger_than(&self, share: f64) -> Option<Token> {
        let (token, issued) = self.kept.as_ref()?;
        (issued.elapsed().as_secs_f64() < token.valid_for.as_secs_f64() * share).then(|| token.clone())
    }
}

impl Tokens {
    pub fn new(wait_max: Duration) -> Self {
        Self { state: Mutex::default(), fetched: Condvar::new(), is_distrusted: AtomicBool::new(false), wait_max }
    }

    pub fn distrust(&self) {
        self.is_distrusted.store(true, Ordering::Relaxed);
    }

    pub fn message(&self, Sasl { tokens, mut extensions, .. }: Sasl) -> Result<SaslMessage, String> {
        let token = self.current(&tokens.ok_or("there is no source of tokens")?)?;
        let value = token.value.expose();
        if value.is_empty() || !value.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("the token is empty, or holds characters that no token has".into());
        }
        let mut text = format!("n,,\x01auth=Bearer {value}\x01");
        extensions.extend(token.extensions);
        for (name, value) in extensions {
            let is_name = !name.is_empty() && name != "auth" && name.bytes().all(|byte| byte.is_ascii_alphabetic());
            if !is_name || value.expose().contains('\x01') {
                return Err(format!(
                    "{name:?} cannot be sent as an extension: its name must be letters, its value text"
                ));
            }
            text += &format!("{name}={}\x01", value.expose());
        }
        Ok(SaslMessage { bytes: (text + "\x01").into(), answer: ExpectedReply::TokenResult })
    }

    fn current(&self, source: &TokenSource) -> Result<Token, String> {
        let waited = self.fetched.wait_timeout_while(lock(&self.state), self.wait_max, |state| state.is_fetching);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if state.is_fetching {
            return state.younger_than(1.0).ok_or_else(|| "the token provider has not returned".into());
        }
        if self.is_distrusted.swap(false, Ordering::Relaxed) {
            state.kept = None;
        }
        if let Some(token) = state.younger_than(FRESH_SHARE) {
            return Ok(token);
        }
        state.is_fetching = true;
        drop(state);

        let (asked, fetched) = (Instant::now(), fetch(source));
        let mut state = lock(&self.state);
        state.is_fetching = false;
        self.fetched.notify_all();
        match fetched {
            Ok(token) => Ok(state.kept.insert((token, asked)).0.clone()),
            Err(reason) => {
                let former = state.younger_than(1.0);
                former.inspect(|_| tracing::warn!("{reason}; the former token serves until it expires")).ok_or(reason)
            }
        }
    }
}

fn fetch(source: &TokenSource) -> Result<Token, String> {
    match source {
        TokenSource::Provider(provider) => catch_unwind(AssertUnwindSafe(|| provider().map_err(|e| e.to_string())))
            .unwrap_or_else(|_| Err("it panicked".into()))
            .map_err(|reason| format!("the token provider failed: {reason}")),
        // With no life of its own, it is read anew each time. The broker says when the session ends.
        TokenSource::File(path) => read_at_most(path, 1)
            .map(|bytes| Token::new(encoding_rs::UTF_8.decode(&bytes).0, Duration::ZERO))
            .map_err(|error| format!("cannot read the token in {}: {error}", shortened(path.display()))),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU32;

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    /// Tokens t0, t1 and so on, until the provider starts to fail.
    fn numbered(valid_for: Duration, successes: u32) -> Sasl {
        let calls = AtomicU32::new(0);
        Sasl::oauth_bearer(move || match calls.fetch_add(1, Ordering::Relaxed) {
            call if call < successes => Ok(Token::new(format!("t{call}"), valid_for).extension("a", "b")),
            _ => Err("it is down".into()),
        })
    }

    fn text(tokens: &Tokens, sasl: &Sasl) -> String {
        tokens.message(sasl.clone()).map_or_else(|reason| reason, |message| String::from_utf8(message.bytes).unwrap())
    }

    #[test]
    fn connections_share_a_token_until_it_is_refused() {
        let (tokens, sasl) = (Tokens::new(HOUR), numbered(HOUR, 2));
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| assert_eq!(text(&tokens, &sasl), "n,,\x01auth=Bearer t0\x01a=b\x01\x01"));
            }
        });
        tokens.distrust();
        assert!(text(&tokens, &sasl).contains("Bearer t1"));
    }

    #[test]
    fn an_ageing_token_is_replaced_but_outlasts_a_failing_provider() {
        let (tokens, sasl) = (Tokens::new(HOUR), numbered(HOUR, 2));
        let age_to = |share| {
            let mut state = lock(&tokens.state);
            let (token, issued) = state.kept.as_mut().unwrap();
            (token.valid_for, *issued) = (HOUR, Instant::now() - HOUR.mul_f64(share));
        };
        assert!(text(&tokens, &sasl).contains("Bearer t0"));
        age_to(0.7);
        assert!(text(&tokens, &sasl).contains("Bearer t1"));
        age_to(0.7);
        assert!(text(&tokens, &sasl).contains("Bearer t1"));
        age_to(1.1);
        assert_eq!(text(&tokens, &sasl), "the token provider failed: it is down");
    }

    #[test]
    fn a_panic_or_a_malformed_token_is_an_error() {
        let panicking = Sasl::oauth_bearer(|| panic!("on purpose"));
        assert_eq!(text(&Tokens::new(HOUR), &panicking), "the token provider failed: it panicked");
        let malformed = Sasl::oauth_bearer(|| Ok(Token::new("a\x01b=c", HOUR)));
        assert!(text(&Tokens::new(HOUR), &malformed).starts_with("the token is empty, or"));
    }
}
