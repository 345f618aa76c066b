//! Reading a file that its process keeps adding to.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use crate::{Access, SymbolError};

/// How much is read at once, and so the longest line or record.
const PIECE: u64 = 4 << 20;
const LARGEST_FILE: u64 = 16 << 30;

pub(super) struct GrowingFile {
    pub(super) path: PathBuf,
    file: Option<File>,
    position: u64,
    has_failed: bool,
}

impl GrowingFile {
    pub(super) fn new(path: PathBuf) -> Self {
        Self {
            path,
            file: None,
            position: 0,
            has_failed: false,
        }
    }

    /// Offers what is new to `parse`, which returns how many bytes it has dealt with; that may be more than it saw.
    /// After a failure, of which the message is returned, the file is left alone.
    pub(super) fn read(
        &mut self,
        open: impl FnOnce(&Self) -> Result<File, SymbolError>,
        mut parse: impl FnMut(&[u8]) -> Result<u64, String>,
    ) -> Option<String> {
        if self.has_failed {
            return None;
        }
        let problem = match self.file.take().map_or_else(|| open(self), Ok) {
            Ok(file) => {
                let problem = self.read_from(&file, &mut parse).err();
                self.file = Some(file);
                problem?
            }
            Err(SymbolError::NotFound) => return None,
            Err(error) => error.to_string(),
        };
        self.has_failed = true;
        Some(format!(
            "some JIT code has no name: {}: {problem}",
            self.path.display()
        ))
    }

    pub(super) fn open(&self, access: &Access) -> Result<File, SymbolError> {
        access.open(&self.path)
    }

    fn read_from(
        &mut self,
        file: &File,
        parse: &mut impl FnMut(&[u8]) -> Result<u64, String>,
    ) -> Result<(), String> {
        let len = file.metadata().map_err(|error| error.to_string())?.len();
        if len > LARGEST_FILE {
            return Err("it is larger than 16 GiB".to_owned());
        }
        while self.position < len {
            let mut piece = vec![0; PIECE.min(len - self.position) as usize];
            let count = file
                .read_at(&mut piece, self.position)
                .map_err(|error| error.to_string())?;
            match parse(&piece[..count])? {
                0 if count as u64 == PIECE => {
                    return Err("it has a line or record of more than 4 MiB".to_owned());
                }
                0 => break,
                used => self.position = self.position.saturating_add(used),
            }
        }
        Ok(())
    }
}
