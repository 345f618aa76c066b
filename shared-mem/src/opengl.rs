//! What the OpenGL library writes into its ring. Presents are the layer's
//! [`PresentRecord`](crate::vulkan::PresentRecord)s, without a size or a mode.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::vulkan::Calibration;

/// The `kind` of each record.
pub mod kind {
    /// No body, and two texts: `GL_RENDERER` and `GL_VERSION`.
    pub const RENDERER: u16 = 1;
    pub const PRESENT: u16 = 2;
    /// The present of a driver that runs on Vulkan, as zink does, which the layer may report too.
    pub const PRESENT_OVER_VULKAN: u16 = 3;
    /// A [`CallRecord`](super::CallRecord) has started. The function's name follows.
    pub const CALL_ENTERED: u16 = 4;
    pub const CALL: u16 = 5;
    /// A [`GpuSpanRecord`](super::GpuSpanRecord), followed by the name of a debug group.
    pub const GPU_SPAN: u16 = 6;
    /// The `u32` name of a program or shader, followed by its label. An empty one removes it.
    pub const LABEL: u16 = 7;
    /// No body. A frame has so many short calls that some are left out.
    pub const CALLS_LEFT_OUT: u16 = 8;
    /// No body. The context that presents has no timestamps that the library can use.
    pub const NO_TIMESTAMPS: u16 = 9;
    /// No body, and the reason why the library switched itself off.
    pub const FAULT: u16 = 10;
}

/// Each thread's first so many uploads and maps of a frame are recorded, however short.
pub const SHORT_CALLS_PER_FRAME: u32 = 64;
/// A call that takes this long is always recorded.
pub const SLOW_CALL_NS: u64 = 50_000;

/// What a call works on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    None,
    Bytes(u64),
    /// A width and a height.
    Pixels(u32, u32),
    Program(u32),
    Shader(u32),
}

#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct CallRecord {
    pub start_ns: u64,
    pub end_ns: u64,
    operand_kind: u64,
    operand_value: u64,
}

impl CallRecord {
    pub fn new(start_ns: u64, operand: Operand) -> Self {
        let (operand_kind, operand_value) = match operand {
            Operand::None => (0, 0),
            Operand::Bytes(bytes) => (1, bytes),
            Operand::Pixels(width, height) => (2, u64::from(width) << 32 | u64::from(height)),
            Operand::Program(name) => (3, name.into()),
            Operand::Shader(name) => (4, name.into()),
        };
        Self {
            start_ns,
            end_ns: start_ns,
            operand_kind,
            operand_value,
        }
    }

    /// `None` if the record is damaged.
    pub fn operand(&self) -> Option<Operand> {
        let value = self.operand_value;
        Some(match self.operand_kind {
            0 => Operand::None,
            1 => Operand::Bytes(value),
            2 => Operand::Pixels((value >> 32) as u32, value as u32),
            3 => Operand::Program(value as u32),
            4 => Operand::Shader(value as u32),
            _ => return None,
        })
    }
}

/// The bits of [`GpuSpanRecord::flags`].
pub mod span_flag {
    /// A debug group. Otherwise it is a *batch*: a context's commands from one swap or flush to the
    /// next.
    pub const GROUP: u16 = 1;
    /// Both timestamps were taken and read.
    pub const TIMED: u16 = 2;
    /// The driver draws a batch tile by tile once it is flushed, and every timestamp in it tells
    /// when the last tile was drawn.
    pub const TILED: u16 = 4;
}

/// Two timestamps in a context's stream of commands.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct GpuSpanRecord {
    /// When the game's thread issued the first timestamp, and the second.
    pub opened_ns: u64,
    pub closed_ns: u64,
    /// When the library had read both results.
    pub seen_ns: u64,
    pub ticks: [u64; 2],
    pub calibration: Calibration,
    /// Counts the process's contexts.
    pub context: u16,
    pub valid_bits: u16,
    pub depth: u16,
    pub flags: u16,
}

const _: () = assert!(size_of::<CallRecord>() == 32 && size_of::<GpuSpanRecord>() == 72);
