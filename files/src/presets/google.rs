//! Google Orbit's `.opr` presets, which are in protobuf's text format.

use super::function::PresetFunction;

/// The format itself nests two deep.
const DEEPEST: usize = 16;

pub(super) fn recognizes(text: &str) -> bool {
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    lines
        .clone()
        .any(|line| line.eq_ignore_ascii_case("# ORBIT preset file"))
        || lines
            .find(|line| !line.starts_with('#'))
            .is_some_and(|line| line.starts_with("modules"))
}

pub(super) fn parse(text: &str) -> Result<Vec<PresetFunction>, String> {
    let mut parser = TextProtoParser {
        rest: text.as_bytes(),
    };
    let fields = parser.message(None, 0).map_err(|cause| {
        let read = &text.as_bytes()[..text.len() - parser.rest.len()];
        format!(
            "line {}: {cause}",
            read.iter().filter(|&&byte| byte == b'\n').count() + 1
        )
    })?;
    let mut functions = Vec::new();
    for module in messages(&fields, "modules") {
        let path = texts(module, "key").next().unwrap_or_default();
        // Windows captures have backslashes. Each function gets a copy, so the length is bounded.
        let file_name = path.rsplit(['/', '\\']).next().unwrap_or_default();
        if file_name.len() > 255 {
            return Err("a module's name is longer than a file's can be".into());
        }
        for value in messages(module, "value") {
            for (field, frame_track) in [
                ("function_names", false),
                ("frame_track_function_names", true),
            ] {
                let function = |name: &str| PresetFunction {
                    module: file_name.into(),
                    name: name.into(),
                    hook: true,
                    frame_track,
                };
                functions.extend(texts(value, field).map(function));
            }
        }
    }
    if functions.is_empty() && !fields.is_empty() {
        return Err("it has no `function_names`; if it is from an old Google Orbit, save it again with a newer one".into());
    }
    Ok(functions)
}

enum TextValue {
    Text(String),
    Message(Vec<TextField>),
    /// A number or an enumerator.
    Other,
}

type TextField = (String, Vec<TextValue>);

fn values<'a>(fields: &'a [TextField], name: &'a str) -> impl Iterator<Item = &'a TextValue> {
    fields
        .iter()
        .filter(move |(other, _)| other.eq_ignore_ascii_case(name))
        .flat_map(|(_, values)| values)
}

fn messages<'a>(fields: &'a [TextField], name: &'a str) -> impl Iterator<Item = &'a [TextField]> {
    values(fields, name).filter_map(|value| match value {
        TextValue::Message(fields) => Some(fields.as_slice()),
        _ => None,
    })
}

fn texts<'a>(fields: &'a [TextField], name: &'a str) -> impl Iterator<Item = &'a str> {
    values(fields, name).filter_map(|value| match value {
        TextValue::Text(text) => Some(text.as_str()),
        _ => None,
    })
}

struct TextProtoParser<'a> {
    rest: &'a [u8],
}

impl<'a> TextProtoParser<'a> {
    fn take_while(&mut self, most: usize, is_wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        let len = self
            .rest
            .iter()
            .take(most)
            .take_while(|byte| is_wanted(byte))
            .count();
        self.rest.split_off(..len).unwrap_or_default()
    }

    /// The next byte that is neither white space nor in a comment.
    fn peek(&mut self) -> Option<u8> {
        loop {
            self.rest = self.rest.trim_ascii_start();
            if self.rest.first() != Some(&b'#') {
                return self.rest.first().copied();
            }
            self.take_while(usize::MAX, |byte| !b"\r\n".contains(byte));
        }
    }

    fn eat(&mut self, wanted: u8) -> bool {
        self.peek() == Some(wanted) && self.rest.split_off_first().is_some()
    }

    fn word(&mut self) -> &'a [u8] {
        self.peek();
        self.take_while(usize::MAX, |byte| {
            byte.is_ascii_alphanumeric() || b"_.+-".contains(byte)
        })
    }

    fn message(
        &mut self,
        closer: Option<u8>,
        depth: usize,
    ) -> Result<Vec<TextField>, &'static str> {
        let mut fields = Vec::new();
        while self.peek() != closer {
            let name = String::from_utf8_lossy(self.word()).into_owned();
            if name.is_empty() {
                return Err(if self.rest.is_empty() {
                    "the file ends inside a block"
                } else {
                    "expected a field's name"
                });
            }
            self.eat(b':');
            let mut values = Vec::new();
            if self.eat(b'[') {
                while !self.eat(b']') {
                    values.push(self.value(depth)?);
                    self.eat(b',');
                }
            } else {
                values.push(self.value(depth)?);
            }
            if name.ends_with("_names")
                && !values
                    .iter()
                    .all(|value| matches!(value, TextValue::Text(_)))
            {
                return Err("a function's name must be in quotes");
            }
            let _ = self.eat(b',') || self.eat(b';');
            fields.push((name, values));
        }
        self.rest.split_off_first();
        Ok(fields)
    }

    fn value(&mut self, depth: usize) -> Result<TextValue, &'static str> {
        for (opener, closer) in [(b'{', b'}'), (b'<', b'>')] {
            if self.eat(opener) {
                return match depth {
                    DEEPEST => Err("blocks nest too deep"),
                    _ => self
                        .message(Some(closer), depth + 1)
                        .map(TextValue::Message),
                };
            }
        }
        let mut text = None;
        // Adjacent strings are one.
        while let Some(quote @ (b'"' | b'\'')) = self.peek() {
            self.eat(quote);
            self.string(quote, text.get_or_insert_default())?;
        }
        match text {
            Some(text) => String::from_utf8(text)
                .map(TextValue::Text)
                .map_err(|_| "a string is not UTF-8"),
            None if self.word().is_empty() => Err("expected a value"),
            None => Ok(TextValue::Other),
        }
    }

    fn string(&mut self, quote: u8, text: &mut Vec<u8>) -> Result<(), &'static str> {
        loop {
            text.extend(self.take_while(usize::MAX, |byte| ![quote, b'\\', b'\n'].contains(byte)));
            match self.rest.first() {
                None | Some(b'\n') => return Err("a string has no closing quote"),
                Some(b'\\') => text.push(self.escape().ok_or("a string has an unknown escape")?),
                Some(_) => {
                    self.eat(quote);
                    return Ok(());
                }
            }
        }
    }

    fn escape(&mut self) -> Option<u8> {
        let number =
            |digits: &[u8], radix| u8::from_str_radix(str::from_utf8(digits).ok()?, radix).ok();
        self.rest.split_off_first();
        if self.rest.first()?.is_ascii_digit() {
            return number(self.take_while(3, u8::is_ascii_digit), 8);
        }
        match *self.rest.split_off_first()? {
            b'x' => number(self.take_while(2, u8::is_ascii_hexdigit), 16),
            b'n' => Some(b'\n'),
            b'r' => Some(b'\r'),
            b't' => Some(b'\t'),
            plain @ (b'\\' | b'"' | b'\'' | b'?') => Some(plain),
            _ => None,
        }
    }
}
