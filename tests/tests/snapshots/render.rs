//! Binary exports as text.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use parquet::file::reader::{FileReader, SerializedFileReader};
use prost::encoding::decode_varint;

/// The schema, and a line for each row.
pub(crate) fn parquet(path: &Path) -> String {
    let file = SerializedFileReader::new(File::open(path).unwrap()).unwrap();
    let columns = file
        .metadata()
        .file_metadata()
        .schema_descr()
        .columns()
        .iter();
    let columns = columns.map(|column| format!("{} {}", column.name(), column.physical_type()));
    let mut text = Vec::from_iter(columns).join(", ") + "\n";
    for row in file.get_row_iter(None).unwrap() {
        let cells = row.unwrap().into_columns().into_iter();
        text += &(Vec::from_iter(cells.map(|(_, cell)| cell.to_string())).join(", ") + "\n");
    }
    text
}

pub(crate) fn gunzip(packed: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(packed)
        .read_to_end(&mut bytes)
        .unwrap();
    bytes
}

/// A line for each field of a message, by number, as `protoc --decode_raw` would show it.
pub(crate) fn protobuf(message: &[u8]) -> String {
    fields(message).expect("a protobuf message").join("\n")
}

fn fields(mut message: &[u8]) -> Option<Vec<String>> {
    let mut fields = Vec::new();
    while !message.is_empty() {
        let key = decode_varint(&mut message).ok().filter(|key| *key >= 8)?;
        let value = match key & 7 {
            0 => decode_varint(&mut message).ok()?.to_string(),
            1 => format!(
                "{:#x}",
                u64::from_le_bytes(message.split_off(..8)?.try_into().ok()?)
            ),
            2 => {
                let length = decode_varint(&mut message).ok()? as usize;
                nested(message.split_off(..length)?)
            }
            _ => return None,
        };
        fields.push(format!("{}: {value}", key >> 3));
    }
    Some(fields)
}

/// Without the schema, these bytes may be text, a message or packed numbers.
fn nested(bytes: &[u8]) -> String {
    match (str::from_utf8(bytes), fields(bytes)) {
        (Ok(text), _) if !text.contains(char::is_control) => format!("{text:?}"),
        (_, Some(fields)) => format!("{{{}}}", fields.join(", ")),
        _ => format!("{bytes:?}"),
    }
}
