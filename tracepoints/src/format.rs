//! The `format` files of tracefs, which say where each field of an event lies on one kernel.

use thiserror::Error;

/// Why an event cannot be decoded on some kernel.
#[derive(Clone, Debug, Error, PartialEq, Eq)]
pub enum FormatError {
    #[error("the format file has no `{0}` line")]
    MissingLine(&'static str),
    #[error("cannot read the format line `{0}`")]
    BadLine(String),
    #[error("the event {event} has no field `{field}` on this kernel")]
    MissingField { event: String, field: String },
    #[error("the field `{field}` of the event {event} is not {expected} on this kernel")]
    WrongType {
        event: String,
        field: String,
        expected: &'static str,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum FieldStorage {
    Scalar,
    /// Characters in place. With a size of 0 they run to the end of the record.
    Array,
    /// A word that holds a length above an offset from the start of the record.
    DataLoc,
    /// The same, with the offset counted from the end of the word.
    RelLoc,
}

/// Where one field lies in a little-endian record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TracepointField {
    pub offset: usize,
    pub size: usize,
    storage: FieldStorage,
}

impl TracepointField {
    fn bytes<'a>(&self, record: &'a [u8]) -> Option<&'a [u8]> {
        record.get(self.offset..)?.get(..self.size)
    }

    pub(crate) fn is_text(&self) -> bool {
        self.storage != FieldStorage::Scalar
    }

    /// The field as an integer, not sign-extended, or `None` if the record is too short.
    #[inline]
    pub fn int(&self, record: &[u8]) -> Option<u64> {
        Some(match *self.bytes(record)? {
            [a] => a.into(),
            [a, b] => u16::from_le_bytes([a, b]).into(),
            [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
            ref other => u64::from_le_bytes(other.try_into().ok()?),
        })
    }

    /// All the bytes that a string field has room for, its terminator and what follows included.
    #[inline]
    pub(crate) fn padded_text<'a>(&self, record: &'a [u8]) -> Option<&'a [u8]> {
        let base = match self.storage {
            FieldStorage::Scalar => return None,
            FieldStorage::Array if self.size == 0 => return record.get(self.offset..),
            FieldStorage::Array => return self.bytes(record),
            FieldStorage::DataLoc => 0,
            FieldStorage::RelLoc => self.offset + self.size,
        };
        let word = self.int(record)? as usize;
        record.get(base + (word & 0xffff)..)?.get(..word >> 16)
    }

    /// The field as a string without its terminator, or `None` if the record does not hold it.
    pub fn text<'a>(&self, record: &'a [u8]) -> Option<&'a [u8]> {
        self.padded_text(record)?.split(|&byte| byte == 0).next()
    }
}

/// The layout of one event.
#[derive(Clone, Debug)]
pub struct TracepointFormat {
    pub name: String,
    /// The first two bytes of each record, and the `config` that opens the event through perf.
    pub id: u16,
    pub(crate) print_format: String,
    fields: Vec<(String, TracepointField)>,
}

impl TracepointFormat {
    pub fn parse(text: &str) -> Result<Self, FormatError> {
        let line = |prefix: &'static str| {
            let value = text
                .lines()
                .find_map(|line| line.trim_start().strip_prefix(prefix));
            value.map(str::trim).ok_or(FormatError::MissingLine(prefix))
        };
        let id = line("ID:")?;
        Ok(Self {
            name: line("name:")?.to_owned(),
            id: id
                .parse()
                .map_err(|_| FormatError::BadLine(format!("ID: {id}")))?,
            print_format: line("print fmt:").unwrap_or_default().to_owned(),
            fields: parse_fields(text)?,
        })
    }

    /// Parses `header_page`, which describes the header of a page in the same way.
    pub fn parse_page_header(text: &str) -> Result<Self, FormatError> {
        Ok(Self {
            name: "header_page".to_owned(),
            id: 0,
            print_format: String::new(),
            fields: parse_fields(text)?,
        })
    }

    pub fn field(&self, name: &str) -> Result<TracepointField, FormatError> {
        let found = self.fields.iter().find(|(field, _)| field == name);
        found
            .map(|&(_, field)| field)
            .ok_or_else(|| FormatError::MissingField {
                event: self.name.clone(),
                field: name.to_owned(),
            })
    }

    pub(crate) fn int_field(&self, name: &str) -> Result<TracepointField, FormatError> {
        self.typed_field(name, "an integer", |field| {
            field.storage == FieldStorage::Scalar && matches!(field.size, 1 | 2 | 4 | 8)
        })
    }

    pub(crate) fn text_field(&self, name: &str) -> Result<TracepointField, FormatError> {
        self.typed_field(name, "a string", TracepointField::is_text)
    }

    fn typed_field(
        &self,
        name: &str,
        expected: &'static str,
        fits: impl Fn(&TracepointField) -> bool,
    ) -> Result<TracepointField, FormatError> {
        Some(self.field(name)?)
            .filter(fits)
            .ok_or_else(|| FormatError::WrongType {
                event: self.name.clone(),
                field: name.to_owned(),
                expected,
            })
    }
}

fn parse_fields(text: &str) -> Result<Vec<(String, TracepointField)>, FormatError> {
    text.lines()
        .filter_map(|line| line.trim().strip_prefix("field:"))
        .map(|line| parse_field(line).ok_or_else(|| FormatError::BadLine(format!("field:{line}"))))
        .collect()
}

/// Parses `char comm[16]; offset:8; size:16; signed:0;`.
fn parse_field(line: &str) -> Option<(String, TracepointField)> {
    let (declaration, attributes) = line.split_once(';')?;
    let number = |key: &str| {
        let value = attributes
            .split(';')
            .find_map(|part| part.trim().strip_prefix(key))?;
        value.trim().parse::<u32>().ok().map(|value| value as usize)
    };
    let (offset, size) = (number("offset:")?, number("size:")?);
    let declaration = declaration.trim();
    // A length may be an expression with spaces in it, so it goes before the name is split off.
    let (head, is_array) = match declaration.strip_suffix(']') {
        Some(open) => (open.rsplit_once('[')?.0.trim_end(), true),
        None => (declaration, false),
    };
    let storage = if head.starts_with("__data_loc") {
        FieldStorage::DataLoc
    } else if head.starts_with("__rel_loc") {
        FieldStorage::RelLoc
    } else if is_array || size == 0 {
        // Old kernels declare the text of a marker as `char buf`, with a size of 0.
        FieldStorage::Array
    } else {
        FieldStorage::Scalar
    };
    let name = head.rsplit([' ', '*']).next()?;
    Some((
        name.to_owned(),
        TracepointField {
            offset,
            size,
            storage,
        },
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    const EXAMPLE: &str = "name: example\nID: 7\nformat:\n\
        \tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n\
        \tfield:char comm[2 + 2];\toffset:2;\tsize:4;\tsigned:0;\n\
        \tfield:__data_loc char[] ring;\toffset:6;\tsize:4;\tsigned:0;\n\
        \tfield:__rel_loc char[] device;\toffset:10;\tsize:4;\tsigned:0;\n\
        \tfield:struct dma_fence *fence;\toffset:14;\tsize:8;\tsigned:0;\n\n\
        print fmt: \"%s\", REC->comm\n";
    const RECORD: &[u8] = b"\x07\0ab\0z\x16\0\x04\0\x0c\0\x02\0\x01\0\0\0\0\0\0\x80gfx\0d\0";

    #[test]
    fn reads_each_kind_of_field() {
        let format = TracepointFormat::parse(EXAMPLE).unwrap();
        let text = |name| format.field(name).unwrap().text(RECORD).unwrap();
        assert_eq!((format.id, format.name.as_str()), (7, "example"));
        assert_eq!(
            [text("comm"), text("ring"), text("device")],
            [&b"ab"[..], b"gfx", b"d"]
        );
        assert_eq!(
            format.field("fence").unwrap().int(RECORD),
            Some(1 << 63 | 1)
        );
    }

    #[test]
    fn a_short_record_has_no_value() {
        let format = TracepointFormat::parse(EXAMPLE).unwrap();
        assert_eq!(format.field("ring").unwrap().text(&RECORD[..24]), None);
        assert_eq!(format.field("fence").unwrap().int(&RECORD[..21]), None);
    }

    #[test]
    fn errors_name_the_line_or_the_field() {
        let error = |text: &str| TracepointFormat::parse(text).unwrap_err().to_string();
        assert!(error("name: x\n").contains("`ID:`"));
        assert!(error(&EXAMPLE.replace("offset:14", "offset:-1")).contains("*fence"));
        let format = TracepointFormat::parse(EXAMPLE).unwrap();
        assert!(
            format
                .field("seqno")
                .unwrap_err()
                .to_string()
                .contains("no field `seqno`")
        );
        assert!(
            format
                .text_field("fence")
                .unwrap_err()
                .to_string()
                .contains("not a string")
        );
    }
}
