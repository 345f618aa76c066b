//! Names, lines and inline chains from a PDB file.

use std::fs::File;
use std::sync::mpsc::{self, Receiver, Sender};

use pdb_addr2line::pdb::PDB;
use pdb_addr2line::{Context, ContextPdbData};

use crate::error::{SymbolError, damaged};
use crate::{BuildId, ResolvedFrame};

/// A function's address, its size or 0, and its name.
pub(crate) type Procedure = (u64, u64, String);

/// The reader's state borrows from itself, so it lives on the stack of a thread of its own. That also keeps a panic
/// over a damaged file from reaching the recording.
pub(crate) struct Pdb {
    questions: Sender<u32>,
    answers: Receiver<Vec<ResolvedFrame>>,
}

impl From<pdb_addr2line::Error> for SymbolError {
    fn from(error: pdb_addr2line::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

impl Pdb {
    /// Reads `file` if it belongs to the build `wanted`.
    pub(crate) fn open(file: File, wanted: BuildId) -> Result<(Self, Vec<Procedure>), SymbolError> {
        let (questions, asked) = mpsc::channel();
        let (answer, answers) = mpsc::channel();
        let (opened, outcome) = mpsc::channel();
        std::thread::Builder::new()
            .name("pdb".into())
            .spawn(move || {
                let served = with_context(file, &wanted, |context| {
                    let _ = opened.send(Ok(procedures(context)));
                    let _ = asked
                        .iter()
                        .try_for_each(|address| answer.send(frames(context, address)));
                });
                if let Err(error) = served {
                    let _ = opened.send(Err(error));
                }
            })?;
        let procedures = outcome
            .recv()
            .map_err(|_| damaged("its reader gave up"))??;
        Ok((Self { questions, answers }, procedures))
    }

    /// Innermost first.
    pub(crate) fn frames(&self, address: u64) -> Vec<ResolvedFrame> {
        let asked = u32::try_from(address)
            .ok()
            .and_then(|address| self.questions.send(address).ok());
        asked
            .and_then(|()| self.answers.recv().ok())
            .unwrap_or_default()
    }
}

fn with_context(
    file: File,
    wanted: &BuildId,
    serve: impl FnOnce(&Context<'_, '_>),
) -> Result<(), SymbolError> {
    let unreadable = |error| SymbolError::from(pdb_addr2line::Error::from(error));
    let mut pdb = PDB::open(file).map_err(unreadable)?;
    let information = pdb.pdb_information().map_err(unreadable)?;
    // Tools that edit a PDB file raise the age in its header, but not the one that the linker wrote.
    let age = pdb
        .debug_information()
        .map_err(unreadable)?
        .age()
        .unwrap_or(information.age);
    let found = BuildId::new(&[&information.guid.to_bytes_le()[..], &age.to_le_bytes()].concat());
    if found != *wanted {
        return Err(SymbolError::OtherBuild {
            found,
            wanted: wanted.clone(),
        });
    }
    serve(&ContextPdbData::try_from_pdb(pdb)?.make_context()?);
    Ok(())
}

fn procedures(context: &Context<'_, '_>) -> Vec<Procedure> {
    let procedure = |function: pdb_addr2line::Function| {
        let size = function
            .end_rva
            .map_or(0, |end| end.saturating_sub(function.start_rva));
        Some((function.start_rva.into(), size.into(), function.name?))
    };
    context.functions().filter_map(procedure).collect()
}

fn frames(context: &Context<'_, '_>, address: u32) -> Vec<ResolvedFrame> {
    // Without an end, the function is only the nearest public symbol before the address.
    let found = context.find_frames(address).ok().flatten().filter(|found| {
        found.end_rva.is_some() && found.frames.iter().any(|frame| frame.line.is_some())
    });
    let frame = |frame: pdb_addr2line::Frame<'_>| ResolvedFrame {
        function: frame.function.unwrap_or_default(),
        file: frame.file.map(Into::into),
        line: frame.line.unwrap_or(0),
        column: 0,
    };
    found
        .into_iter()
        .flat_map(|found| found.frames)
        .map(frame)
        .collect()
}
