//! Reading a file that its process keeps adding to.

use std::borrow::Cow;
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

    pub(super) fn opened(path: PathBuf, file: File) -> Self {
        Self {
            file: Some(file),
            ..Self::new(path)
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
        Some(self.fail(&problem))
    }

    /// After [`Self::read`], offers `parse` what the process has printed beyond the file's end, which
    /// `buffered` reads. It is not offered again when it reaches the file.
    pub(super) fn read_ahead(
        &mut self,
        buffered: impl FnOnce() -> Option<Vec<u8>>,
        parse: impl FnOnce(&[u8]) -> Result<u64, String>,
    ) -> Option<()> {
        let file = self.file.as_ref().filter(|_| !self.has_failed)?;
        let len = || Some(file.metadata().ok()?.len());
        let (end, buffered) = (len()?, buffered()?);
        let start = self.position.min(end.saturating_sub(buffered.len() as u64));
        let mut text = vec![0; Some(end - start).filter(|it| *it <= PIECE)? as usize];
        file.read_exact_at(&mut text, start).ok()?;
        // For a moment, the same bytes are both in the file and in the buffer.
        if len()? != end || text.ends_with(&buffered) {
            return None;
        }
        text.extend(buffered);
        self.position += parse(text.get((self.position - start) as usize..)?).ok()?;
        Some(())
    }

    pub(super) fn is_open(&self) -> bool {
        self.file.is_some()
    }

    /// Leaves the file alone from now on, and returns the warning that says why.
    pub(super) fn fail(&mut self, problem: &str) -> String {
        self.has_failed = true;
        format!(
            "some JIT code has no name: {}: {problem}",
            self.path.display()
        )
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

/// The lines of `bytes` that have their end, and how many bytes those are.
pub(super) fn whole_lines(bytes: &[u8]) -> (Cow<'_, str>, u64) {
    let whole = memchr::memrchr(b'\n', bytes).map_or(0, |last| last + 1);
    // Always UTF-8: a garbled line may begin like the byte order mark of UTF-16.
    let (text, _) = encoding_rs::UTF_8.decode_with_bom_removal(&bytes[..whole]);
    (text, whole as u64)
}
