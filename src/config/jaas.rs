//! Reads `sasl.jaas.config`: `LoginModule required name="value" ...;`.
//!
//! The errors are fixed texts, because any part of a malformed entry may be part of a password.

use std::iter::Peekable;
use std::str::Chars;

use super::forms::{Form, OneOf, choose};
use crate::client::settings::{NO_KERBEROS, Sasl, Secret};

const SHAPE: &str = r#"it must look like PlainLoginModule required username="..." password="...";"#;

pub(super) fn apply(entry: &str, sasl: &mut Sasl) -> Result<(), &'static str> {
    (sasl.username, sasl.password, sasl.is_delegation_token) = (None, None, false);
    if entry.is_empty() {
        return Ok(());
    }
    let mut scanner = Scanner(entry.chars().peekable());
    match scanner.word(";").rsplit('.').next() {
        Some("PlainLoginModule" | "ScramLoginModule" | "OAuthBearerLoginModule") => {}
        Some("Krb5LoginModule") => return Err(NO_KERBEROS),
        _ => return Err("only Kafka's PlainLoginModule, ScramLoginModule and OAuthBearerLoginModule are supported"),
    }
    let flags = [("required", ()), ("requisite", ()), ("sufficient", ()), ("optional", ())];
    choose(&flags, &scanner.word(";")).ok_or(SHAPE)?;
    while let Some((name, value)) = scanner.option()? {
        apply_option(&name, value, sasl)?;
    }
    Ok(())
}

fn apply_option(name: &str, value: String, sasl: &mut Sasl) -> Result<(), &'static str> {
    match name {
        "username" => sasl.username = Some(value),
        "password" => sasl.password = Some(Secret::new(value)),
        "tokenauth" => sasl.is_delegation_token = OneOf::parse(&value).ok_or("tokenauth must be true or false")?,
        // The first is for Kerberos, and the others list a broker's users.
        _ if name == "serviceName" || name.starts_with("user_") => {}
        _ if name.starts_with("unsecuredLogin") || ["clientId", "clientSecret", "scope"].contains(&name) => {
            return Err("kafring neither makes nor fetches OAuth tokens; name a file: URL in \
                sasl.oauthbearer.token.endpoint.url, or pass a provider to Sasl::oauth_bearer");
        }
        _ => {
            let unknown = "it has an option other than username, password, tokenauth and extension_NAME";
            sasl.extensions.insert(name.strip_prefix("extension_").ok_or(unknown)?.into(), Secret::new(value));
        }
    }
    Ok(())
}

struct Scanner<'a>(Peekable<Chars<'a>>);

impl Scanner<'_> {
    /// The next `name=value`, or `None` at the end of the entry.
    fn option(&mut self) -> Result<Option<(String, String)>, &'static str> {
        if self.take(";").is_some() && self.peek().is_some() {
            return Err("text follows its semicolon; put a value that holds a semicolon in double quotes");
        }
        if self.peek().is_none() {
            return Ok(None);
        }
        let name = self.word("=;");
        self.take("=").ok_or(SHAPE)?;
        let value = match self.take("\"'") {
            Some(quote) => self.quoted(quote).ok_or("a quote is not closed")?,
            None if self.peek().is_some_and(|c| "“”„‘’".contains(c)) => {
                return Err("its quotes must be straight ones");
            }
            None => self.word(";"),
        };
        Ok(Some((name, value)))
    }

    /// The next character that is not white space.
    fn peek(&mut self) -> Option<char> {
        while self.0.next_if(|c| c.is_whitespace()).is_some() {}
        self.0.peek().copied()
    }

    fn take(&mut self, any_of: &str) -> Option<char> {
        self.peek();
        self.0.next_if(|&c| any_of.contains(c))
    }

    fn word(&mut self, enders: &str) -> String {
        self.peek();
        std::iter::from_fn(|| self.0.next_if(|&c| !c.is_whitespace() && !enders.contains(c))).collect()
    }

    fn quoted(&mut self, quote: char) -> Option<String> {
        let mut value = String::new();
        loop {
            match self.0.next()? {
                '\\' => value.push(self.escaped()?),
                c if c == quote => return Some(value),
                c => value.push(c),
            }
        }
    }

    /// The escapes of Java's `StreamTokenizer`, with which Kafka reads the entry.
    fn escaped(&mut self) -> Option<char> {
        Some(match self.0.next()? {
            'a' => '\x07',
            'b' => '\x08',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            first @ '0'..='7' => {
                let more = std::iter::from_fn(|| self.0.next_if(|c| c.is_digit(8))).take(1 + usize::from(first <= '3'));
                char::from(more.fold(first as u8 - b'0', |code, digit| code * 8 + (digit as u8 - b'0')))
            }
            other => other,
        })
    }
}
