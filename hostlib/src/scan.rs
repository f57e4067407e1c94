//! A cursor over a short text, for the parsers of capabilities and process mappings.

/// The text does not go on as it should at byte `at`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Expected {
    pub what: &'static str,
    pub at: usize,
}

pub(crate) struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    /// The offset of the next byte to be read.
    pub fn at(&self) -> usize {
        self.at
    }

    /// Steps over `token` if it comes next.
    pub fn eat(&mut self, token: &str) -> bool {
        let found = self.rest().starts_with(token);
        if found {
            self.at += token.len();
        }
        found
    }

    /// Steps over `token`, which the error describes as `what`.
    pub fn expect(&mut self, token: &str, what: &'static str) -> Result<(), Expected> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(what)) }
    }

    /// Reads a decimal number. One that overflows saturates, and so fails its caller's range check.
    pub fn number(&mut self, what: &'static str) -> Result<usize, Expected> {
        let length = self.rest().bytes().take_while(u8::is_ascii_digit).count();
        if length == 0 {
            return Err(self.expected(what));
        }
        let value = self.rest()[..length].parse().unwrap_or(usize::MAX);
        self.at += length;
        Ok(value)
    }

    pub fn end(&self) -> Result<(), Expected> {
        if self.rest().is_empty() { Ok(()) } else { Err(self.expected("nothing more")) }
    }

    pub fn expected(&self, what: &'static str) -> Expected {
        Expected { what, at: self.at }
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }
}
