//! Writes a table as Parquet, with the capture's id in every row.

use std::io::{self, Write};
use std::sync::Arc;

use orbit_analysis::Selection;
use orbit_capture::{Capture, Cell, ColumnInfo, Unit, Value};
use parquet::basic::{Compression, ZstdLevel};
use parquet::data_type::{ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use super::facts::capture_id;
use super::rows::text_of;
use super::tables::ExportTable;

/// A row group is written when its values take about this much memory.
const GROUP_BYTES: usize = 32 << 20;

/// The values of one column of a row group. Only the vector of its type is used.
#[derive(Default)]
struct ColumnValues {
    /// 1 for a row with a value, 0 for a null.
    levels: Vec<i16>,
    integers: Vec<i64>,
    numbers: Vec<f64>,
    texts: Vec<ByteArray>,
}

impl ColumnValues {
    /// Returns the memory that it took.
    fn push(&mut self, capture: &Capture, unit: Unit, cell: &Cell<'_>) -> usize {
        self.levels.push((*cell != Cell::Unknown).into());
        match *cell {
            Cell::Unknown => {}
            // Spark has no unsigned integers.
            Cell::Integer(value) => self.integers.push(value as i64),
            Cell::Number(Value::Signed(value)) if unit != Unit::Number => self.integers.push(value),
            Cell::Number(value) => self.numbers.push(value.as_f64()),
            Cell::Text(_) | Cell::Name(_) | Cell::Stack(_) => {
                let text = &*text_of(capture, *cell).unwrap_or_default();
                let same = self
                    .texts
                    .last()
                    .filter(|last| last.data() == text.as_bytes())
                    .cloned();
                self.texts.push(same.unwrap_or_else(|| text.into()));
                return size_of::<ByteArray>() + text.len();
            }
        }
        size_of::<u64>()
    }
}

/// The crate wants an output that can move between threads, so it writes into a vector that is
/// emptied after each row group.
struct ParquetWriter {
    file: SerializedFileWriter<Vec<u8>>,
    columns: Vec<(ColumnInfo, ColumnValues)>,
    bytes: usize,
}

impl ParquetWriter {
    fn new(columns: Vec<ColumnInfo>) -> Result<Self, ParquetError> {
        let field = |column: &ColumnInfo| match column.unit {
            Unit::Number => format!("optional double {};", column.name),
            Unit::Text => format!("optional binary {} (UTF8);", column.name),
            _ => format!("optional int64 {};", column.name),
        };
        let schema = parse_message_type(&format!(
            "message orbit {{ {} }}",
            String::from_iter(columns.iter().map(field))
        ))?;
        let properties =
            WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default()));
        Ok(Self {
            file: SerializedFileWriter::new(
                Vec::new(),
                Arc::new(schema),
                Arc::new(properties.build()),
            )?,
            columns: columns
                .into_iter()
                .map(|column| (column, ColumnValues::default()))
                .collect(),
            bytes: 0,
        })
    }

    fn write_group(&mut self) -> Result<(), ParquetError> {
        let mut group = self.file.next_row_group()?;
        for (column, values) in &mut self.columns {
            let values = std::mem::take(values);
            let mut writer = (group.next_column()?)
                .ok_or(ParquetError::General("a column is missing".into()))?;
            let levels = Some(&values.levels[..]);
            match column.unit {
                Unit::Number => {
                    writer
                        .typed::<DoubleType>()
                        .write_batch(&values.numbers, levels, None)?
                }
                Unit::Text => {
                    writer
                        .typed::<ByteArrayType>()
                        .write_batch(&values.texts, levels, None)?
                }
                _ => writer
                    .typed::<Int64Type>()
                    .write_batch(&values.integers, levels, None)?,
            };
            writer.close()?;
        }
        self.bytes = 0;
        group.close().map(drop)
    }
}

pub(super) fn write(
    capture: &Capture,
    table: ExportTable,
    selection: &Selection,
    out: &mut dyn Write,
) -> io::Result<()> {
    let id = capture_id(capture);
    let mut columns = table.columns();
    columns.push(ColumnInfo::new("capture_id", Unit::Text));
    let mut writer = ParquetWriter::new(columns)?;
    table.rows(capture, selection, &mut |row| {
        for ((column, values), cell) in writer
            .columns
            .iter_mut()
            .zip(row.iter().chain([&Cell::Text(&id)]))
        {
            writer.bytes += values.push(capture, column.unit, cell);
        }
        if writer.bytes >= GROUP_BYTES {
            writer.write_group()?;
            out.write_all(&std::mem::take(writer.file.inner_mut()))?;
        }
        Ok(())
    })?;
    if writer.bytes > 0 {
        writer.write_group()?;
    }
    out.write_all(&writer.file.into_inner()?)
}
