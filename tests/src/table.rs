//! CSV tables, read by column name.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::sync::Arc;

use csv::StringRecord;

/// The rows below a header. It dereferences to a slice of them.
#[derive(Clone, Debug)]
pub struct Table {
    rows: Vec<Row>,
}

impl Table {
    /// Parses CSV text that begins with a header row.
    #[track_caller]
    pub fn parse(text: &str) -> Self {
        let mut reader = csv::Reader::from_reader(text.as_bytes());
        let header = Arc::new(reader.headers().expect("a header row").clone());
        let rows = reader.records().map(|cells| Row {
            header: header.clone(),
            cells: cells.expect("a row as long as the header"),
        });
        Self {
            rows: rows.collect(),
        }
    }

    /// The rows that have `value` in `column`.
    pub fn with(&self, column: &str, value: &str) -> Self {
        self.filter(|row| row.text(column) == value)
    }

    /// The rows that `keep` accepts.
    pub fn filter(&self, mut keep: impl FnMut(&Row) -> bool) -> Self {
        Self {
            rows: self.iter().filter(|row| keep(row)).cloned().collect(),
        }
    }

    /// A whole column of integers.
    pub fn ints(&self, column: &str) -> Vec<i64> {
        self.iter().map(|row| row.int(column)).collect()
    }

    /// A whole column of text.
    pub fn texts(&self, column: &str) -> Vec<&str> {
        self.iter().map(|row| row.text(column)).collect()
    }
}

impl Deref for Table {
    type Target = [Row];

    fn deref(&self) -> &[Row] {
        &self.rows
    }
}

impl IntoIterator for Table {
    type Item = Row;
    type IntoIter = std::vec::IntoIter<Row>;

    fn into_iter(self) -> Self::IntoIter {
        self.rows.into_iter()
    }
}

impl<'a> IntoIterator for &'a Table {
    type Item = &'a Row;
    type IntoIter = std::slice::Iter<'a, Row>;

    fn into_iter(self) -> Self::IntoIter {
        self.rows.iter()
    }
}

/// One row. Asking for a missing column, or for a number where there is none, fails the test.
#[derive(Clone, PartialEq)]
pub struct Row {
    header: Arc<StringRecord>,
    cells: StringRecord,
}

impl Row {
    /// A cell as it stands.
    #[track_caller]
    pub fn text(&self, column: &str) -> &str {
        match self.header.iter().position(|name| name == column) {
            Some(index) => &self.cells[index],
            None => panic!("no column {column:?} in {self:?}"),
        }
    }

    /// A cell that holds an integer.
    #[track_caller]
    pub fn int(&self, column: &str) -> i64 {
        self.number(column)
    }

    /// A cell that holds an integer, or is empty because the value is unknown.
    #[track_caller]
    pub fn optional_int(&self, column: &str) -> Option<i64> {
        (!self.text(column).is_empty()).then(|| self.int(column))
    }

    /// A cell that holds any number.
    #[track_caller]
    pub fn float(&self, column: &str) -> f64 {
        self.number(column)
    }

    /// `start_ns` plus `duration_ns`.
    #[track_caller]
    pub fn end_ns(&self) -> i64 {
        self.int("start_ns") + self.int("duration_ns")
    }

    #[track_caller]
    fn number<T: FromStr>(&self, column: &str) -> T {
        match self.text(column).parse() {
            Ok(number) => number,
            Err(_) => panic!("{column} is not a number in {self:?}"),
        }
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let cells = self.header.iter().zip(&self.cells);
        let cells: Vec<_> = cells.map(|(name, cell)| format!("{name}={cell}")).collect();
        write!(f, "[{}]", cells.join(" "))
    }
}
