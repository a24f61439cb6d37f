//! A reader for values as models write them: JSON, with the habits of Python and JavaScript.
//!
//! It takes single quotes, bare keys and words, trailing commas, `True` and `None`, raw line breaks and
//! stray backslashes. It evaluates nothing, and it never closes what was left open: libraries that
//! repair JSON do, and that would run half a command.

use serde_json::{Map, Value};

pub(super) const DEEPEST: usize = 48;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Fault {
    EndsEarly,
    Malformed,
}

/// The one value that `text` holds.
pub(super) fn whole(text: &str) -> Result<Value, Fault> {
    let mut reader = Reader::new(text);
    let value = reader.value()?;
    if reader.rest.trim().is_empty() { Ok(value) } else { Err(Fault::Malformed) }
}

pub(super) struct Reader<'a> {
    /// What has not been read yet.
    pub rest: &'a str,
    depth: usize,
    /// In JSON a bare word can only be a string. In Python it would be a variable.
    takes_bare_words: bool,
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { rest: text, depth: 0, takes_bare_words: true }
    }

    pub fn value(&mut self) -> Result<Value, Fault> {
        if self.eat("{") {
            self.fields("}", ":")
        } else if self.eat("[") {
            let mut items = Vec::new();
            self.list("]", |reader| reader.value().map(|item| items.push(item)))?;
            Ok(Value::Array(items))
        } else if self.rest.starts_with(['"', '\'']) {
            self.string().map(Value::String)
        } else {
            self.scalar()
        }
    }

    /// `(name=value, …)`, as an object.
    pub fn keyword_arguments(&mut self) -> Result<Value, Fault> {
        self.expect("(")?;
        self.takes_bare_words = false;
        self.fields(")", "=")
    }

    /// Skips blank space, then `token` if it comes next.
    pub fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    pub fn word(&mut self) -> Result<&'a str, Fault> {
        self.rest = self.rest.trim_start();
        let is_end = |letter: char| letter.is_whitespace() || ",:=<>{}[]()\"'".contains(letter);
        let (word, rest) = self.rest.split_at(self.rest.find(is_end).unwrap_or(self.rest.len()));
        if word.is_empty() {
            return Err(self.fault());
        }
        self.rest = rest;
        Ok(word)
    }

    fn expect(&mut self, token: &str) -> Result<(), Fault> {
        if self.eat(token) { Ok(()) } else { Err(self.fault()) }
    }

    fn fault(&self) -> Fault {
        if self.rest.is_empty() { Fault::EndsEarly } else { Fault::Malformed }
    }

    fn list(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Result<(), Fault>) -> Result<(), Fault> {
        if self.depth == DEEPEST {
            return Err(Fault::Malformed);
        }
        self.depth += 1;
        while !self.eat(close) {
            item(self)?;
            if !self.eat(",") {
                self.expect(close)?;
                break;
            }
        }
        self.depth -= 1;
        Ok(())
    }

    fn fields(&mut self, close: &str, separator: &str) -> Result<Value, Fault> {
        let mut fields = Map::new();
        self.list(close, |reader| {
            let name = if reader.rest.starts_with(['"', '\'']) { reader.string()? } else { reader.word()?.to_owned() };
            reader.expect(separator)?;
            fields.insert(name, reader.value()?);
            Ok(())
        })?;
        Ok(Value::Object(fields))
    }

    fn scalar(&mut self) -> Result<Value, Fault> {
        Ok(match self.word()? {
            "true" | "True" => Value::Bool(true),
            "false" | "False" => Value::Bool(false),
            "null" | "None" => Value::Null,
            word => match word.parse() {
                Ok(number) => Value::Number(number),
                // `...` and `undefined` stand for something that was left out.
                Err(_) if self.takes_bare_words && !["...", "…", "undefined", "NaN"].contains(&word) => word.into(),
                Err(_) => return Err(Fault::Malformed),
            },
        })
    }

    fn string(&mut self) -> Result<String, Fault> {
        let quotes = ["\"\"\"", "'''", "\"", "'"];
        let quote = quotes.into_iter().find(|quote| self.eat(quote)).ok_or(Fault::Malformed)?;
        let mut text = String::new();
        loop {
            if let Some(rest) = self.rest.strip_prefix(quote) {
                self.rest = rest;
                return Ok(text);
            }
            match self.letter()? {
                '\\' => self.escape(quote, &mut text)?,
                letter => text.push(letter),
            }
        }
    }

    fn escape(&mut self, quote: &str, text: &mut String) -> Result<(), Fault> {
        match self.letter()? {
            'n' => text.push('\n'),
            't' => text.push('\t'),
            'r' => text.push('\r'),
            'b' if quote == "\"" => text.push('\u{8}'),
            'f' if quote == "\"" => text.push('\u{c}'),
            'u' => text.push(self.unicode()?),
            letter @ ('\\' | '"' | '\'' | '/') => text.push(letter),
            // No such escape, so the backslash was meant, as in the pattern `\d+`.
            letter => text.extend(['\\', letter]),
        }
        Ok(())
    }

    fn unicode(&mut self) -> Result<char, Fault> {
        let mut units = vec![self.code_unit()?];
        if (0xD800..0xDC00).contains(&units[0]) {
            self.rest = self.rest.strip_prefix("\\u").ok_or(self.fault())?;
            units.push(self.code_unit()?);
        }
        char::decode_utf16(units).next().and_then(Result::ok).ok_or(Fault::Malformed)
    }

    fn code_unit(&mut self) -> Result<u16, Fault> {
        (0..4).try_fold(0, |unit, _| Ok(unit * 16 + self.letter()?.to_digit(16).ok_or(Fault::Malformed)? as u16))
    }

    fn letter(&mut self) -> Result<char, Fault> {
        let mut letters = self.rest.chars();
        let letter = letters.next().ok_or(Fault::EndsEarly)?;
        self.rest = letters.as_str();
        Ok(letter)
    }
}
