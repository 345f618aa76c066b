//! The report's kernel section.

use std::io::{self, Write};

use serde_json::{Map, Value};

use super::Request;

pub(super) fn json(_: &Request) -> Map<String, Value> {
    Map::new()
}

pub(super) fn text(_: &Request, _: &mut dyn Write) -> io::Result<()> {
    Ok(())
}
