//! Splits PTX text into tokens, on demand.

use super::{Error, Literal};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'s> {
    /// An identifier with any dotted suffixes: `%tid.x`, `ld.shared::cta.b32`.
    Word(&'s str),
    /// A name after a dot, without the dot.
    Directive(&'s str),
    Number(&'s str),
    String,
    Punctuation(char),
    End,
}

#[derive(Clone)]
pub struct Lexer<'s> {
    rest: &'s str,
    line: u32,
}

fn continues_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$')
}

impl<'s> Lexer<'s> {
    pub fn new(text: &'s str) -> Self {
        Self {
            rest: text,
            line: 1,
        }
    }

    /// The next token and its line.
    pub fn next(&mut self) -> Result<(Token<'s>, u32), Error> {
        self.skip_blanks()?;
        let Some(first) = self.rest.chars().next() else {
            return Ok((Token::End, self.line));
        };
        let token = match first {
            '.' => Token::Directive(&self.take(self.name_length(false))[1..]),
            '0'..='9' => Token::Number(self.take(self.number_length())),
            'a'..='z' | 'A'..='Z' | '_' | '$' | '%' => {
                Token::Word(self.take(self.name_length(true)))
            }
            '"' => {
                self.skip_past(1, "\"", "a string")?;
                Token::String
            }
            _ => {
                self.take(first.len_utf8());
                Token::Punctuation(first)
            }
        };
        Ok((token, self.line))
    }

    fn take(&mut self, length: usize) -> &'s str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        self.line += taken.bytes().filter(|&byte| byte == b'\n').count() as u32;
        taken
    }

    fn skip_past(&mut self, opening: usize, closing: &str, what: &str) -> Result<(), Error> {
        let Some(length) = self.rest[opening..].find(closing) else {
            return Err(Error::new(self.line, format!("{what} is never closed")));
        };
        self.take(opening + length + closing.len());
        Ok(())
    }

    fn skip_blanks(&mut self) -> Result<(), Error> {
        loop {
            self.take(self.rest.len() - self.rest.trim_start().len());
            if self.rest.starts_with("//") {
                self.take(self.rest.find('\n').unwrap_or(self.rest.len()));
            } else if self.rest.starts_with("/*") {
                self.skip_past(2, "*/", "a comment")?;
            } else {
                return Ok(());
            }
        }
    }

    fn name_length(&self, dotted: bool) -> usize {
        let mut length = 1;
        loop {
            match self.rest.as_bytes()[length..] {
                [b':', b':', ..] => length += 2,
                [byte, ..] if continues_name(byte) || (dotted && byte == b'.') => length += 1,
                _ => return length,
            }
        }
    }

    fn number_length(&self) -> usize {
        let bytes = self.rest.as_bytes();
        let is_decimal = !matches!(bytes, [b'0', b'x' | b'X' | b'f' | b'F' | b'd' | b'D', ..]);
        let continues = |at: usize| match bytes[at] {
            b'+' | b'-' => is_decimal && matches!(bytes[at - 1], b'e' | b'E'),
            byte => byte.is_ascii_alphanumeric() || byte == b'.',
        };
        (1..bytes.len())
            .find(|&at| !continues(at))
            .unwrap_or(bytes.len())
    }
}

/// The value of a [`Token::Number`].
pub fn literal(text: &str) -> Option<Literal> {
    let integer = |digits: &str, radix| {
        u64::from_str_radix(digits.trim_end_matches('U'), radix)
            .ok()
            .map(Literal::Integer)
    };
    match text.split_at_checked(2).unwrap_or((text, "")) {
        ("0f" | "0F", digits) => u32::from_str_radix(digits, 16).ok().map(Literal::F32),
        ("0d" | "0D", digits) => u64::from_str_radix(digits, 16).ok().map(Literal::F64),
        ("0x" | "0X", digits) => integer(digits, 16),
        ("0b" | "0B", digits) => integer(digits, 2),
        _ if text.contains(['.', 'e', 'E']) => {
            Some(Literal::F64(text.parse::<f64>().ok()?.to_bits()))
        }
        _ if text.starts_with('0') => integer(text, 8),
        _ => integer(text, 10),
    }
}
