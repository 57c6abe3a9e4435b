//! kcat's `-s`: turns a binary key or value into text, by a letter for each of its fields.

use std::io::Write;
use std::str::FromStr;

use anyhow::{Result, bail, ensure};

#[derive(Clone, Copy, Debug)]
enum Token {
    Number { bytes: usize, is_signed: bool, is_big_endian: bool },
    Character,
    Rest,
    End,
    Space,
}

#[derive(Clone, Debug)]
pub struct Unpacker {
    pub is_for_keys: bool,
    pub is_for_values: bool,
    tokens: Vec<Token>,
}

impl FromStr for Unpacker {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (field, letters) = text.split_once('=').unwrap_or(("", text));
        if !["", "key", "value"].contains(&field) {
            return Err("only key= or value= can come first");
        } else if letters == "avro" {
            return Err("this command does not decode Avro");
        }
        let (mut tokens, mut is_big_endian) = (Vec::new(), true);
        for letter in letters.chars() {
            let number = |bytes| Token::Number { bytes, is_signed: letter.is_lowercase(), is_big_endian };
            tokens.push(match letter {
                '<' | '>' => {
                    is_big_endian = letter == '>';
                    continue;
                }
                'b' | 'B' => number(1),
                'h' | 'H' => number(2),
                'i' | 'I' => number(4),
                'q' | 'Q' => number(8),
                'c' => Token::Character,
                's' => Token::Rest,
                '$' => Token::End,
                ' ' => Token::Space,
                _ => return Err("it must be made of <, >, b, B, h, H, i, I, q, Q, c, s, $ and spaces"),
            });
        }
        let unpacker = Self { is_for_keys: field != "value", is_for_values: field != "key", tokens };
        if unpacker.tokens.is_empty() { Err("it names no field") } else { Ok(unpacker) }
    }
}

impl Unpacker {
    pub fn unpack(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        let (mut rest, mut text) = (bytes, Vec::new());
        for &token in &self.tokens {
            let length = match token {
                Token::Number { bytes, .. } => bytes,
                Token::Character => 1,
                Token::Rest => rest.len(),
                Token::End | Token::Space => 0,
            };
            let Some(field) = rest.split_off(..length) else { bail!("its {} bytes are too few for -s", bytes.len()) };
            match token {
                Token::Number { is_signed, is_big_endian, .. } => {
                    let append = |number: i128, &byte| number << 8 | i128::from(byte);
                    let number =
                        if is_big_endian { field.iter().fold(0, append) } else { field.iter().rfold(0, append) };
                    let spare_bits = if is_signed { 128 - 8 * length } else { 0 };
                    write!(text, "{}", number << spare_bits >> spare_bits)?;
                }
                Token::Character | Token::Rest => text.extend_from_slice(field),
                Token::End => ensure!(rest.is_empty(), "its {} bytes are too many for -s", bytes.len()),
                Token::Space => text.push(b' '),
            }
        }
        Ok(text)
    }
}
