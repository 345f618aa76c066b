//! The OpenGL calls of the game's threads.

use orbit_capture::{CallSource, PipelineCompile, PipelineKind, Writer};
use orbit_shared_mem::opengl::{CallRecord, Operand, kind};
use orbit_shared_mem::vulkan::MAX_TEXT;
use orbit_shared_mem::{MalformedRecord, RingRecord};
use rustc_hash::FxHashMap;

use crate::calls::{CallInfo, GameThread};
use crate::ring_decoder::DecoderOutput;
use crate::vulkan::calls::{EnteredCalls, size};
use crate::vulkan::game::LayerProcess;
use crate::vulkan::pipelines::Pipelines;

const MOST_LABELS: usize = 1 << 16;

#[derive(Default)]
pub(super) struct OpenGlCalls {
    entered: EnteredCalls,
    /// Programs and shaders share one space of names.
    labels: FxHashMap<u32, String>,
    pub(super) compiles: Pipelines,
}

impl OpenGlCalls {
    pub(super) fn add(
        &mut self,
        thread: GameThread,
        record: RingRecord<'_>,
        game: &mut LayerProcess,
        out: &mut DecoderOutput,
    ) -> Result<(), MalformedRecord> {
        let (call, function) = record.parse::<CallRecord>()?;
        game.check(call.start_ns, call.end_ns)?;
        let operand = call.operand().ok_or(MalformedRecord)?;
        if !(1..=MAX_TEXT).contains(&function.len()) {
            return Err(MalformedRecord);
        }
        let span = CallInfo {
            detail: out.writer.name(&self.detail(operand)),
            ..CallInfo::new(
                CallSource::OpenGl,
                game.names.plain(function, "", out.writer),
            )
        };
        let end = (record.kind == kind::CALL).then_some(call.end_ns);
        let compiled = match operand {
            Operand::Program(object) => Some((object, PipelineKind::GlProgram)),
            Operand::Shader(object) => Some((object, PipelineKind::ShaderObject)),
            _ => None,
        };
        // A driver may put a compile off until its result is asked for, so a slow query counts too.
        if let (Some(end), Some((object, kind))) = (end, compiled)
            && !function.starts_with(b"glGetProgramBinary")
        {
            let compile = PipelineCompile {
                start: call.start_ns,
                end,
                name: span.detail,
                kind,
                compile: Some(end - call.start_ns),
                call: span.name,
                ..PipelineCompile::default()
            };
            (self.compiles).hold((game.pid, thread.tid), object.into(), compile, out.writer);
        }
        self.entered.add(thread, span, call.start_ns, end, out);
        Ok(())
    }

    pub(super) fn forget(&mut self, thread: GameThread) {
        self.entered.forget(thread);
    }

    pub(super) fn label(
        &mut self,
        record: RingRecord<'_>,
        writer: &mut Writer,
    ) -> Result<(), MalformedRecord> {
        let (object, label) = record.parse::<u32>()?;
        self.labels.remove(&object);
        if (1..=MAX_TEXT).contains(&label.len()) && self.labels.len() < MOST_LABELS {
            self.compiles.rename(object.into(), label, writer);
            self.labels
                .insert(object, String::from_utf8_lossy(label).into());
        }
        Ok(())
    }

    fn detail(&self, operand: Operand) -> String {
        let object = |kind: &str, name: u32| match self.labels.get(&name) {
            Some(label) => label.clone(),
            None => format!("{kind} {name}"),
        };
        match operand {
            Operand::None => String::new(),
            Operand::Bytes(bytes) => size(bytes),
            Operand::Pixels(width, height) => format!("{width}x{height}"),
            Operand::Program(name) => object("program", name),
            Operand::Shader(name) => object("shader", name),
        }
    }
}
