//! What events refer to by id: names, modules, code locations, stacks and functions.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize)]
        pub struct $name(pub u32);

        impl $name {
            /// Nothing, or unknown. Every capture defines it.
            pub const NONE: Self = Self(0);

            /// Ids are dense, so they can index a vector.
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// A [`Name`].
    NameId,
    /// A track.
    TrackId,
    /// A [`Module`].
    ModuleId,
    /// A [`Location`].
    LocationId,
    /// A [`StackNode`], which stands for the whole stack from its root to it.
    StackId,
    /// A [`Function`].
    FunctionId,
}

/// A piece of text, with the colour that the game gave it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Name {
    pub text: Arc<str>,
    /// Red, green, blue and alpha.
    pub color: Option<[u8; 4]>,
}

/// An executable, a library, or a region of generated code.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Module {
    /// As the game saw it, or a label such as `[vdso]` or `[jit]`.
    pub path: String,
    /// Lower-case hexadecimal; empty if the file has none.
    pub build_id: String,
    /// The file's size in bytes, or 0 if unknown.
    pub size: u64,
    /// For a file without a build id: the CRC-32 of its code, by which it is recognised later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code_checksum: Option<u32>,
}

impl Module {
    /// The last part of the path.
    pub fn name(&self) -> &str {
        match self.path.rsplit('/').next() {
            Some("") | None => "[unknown]",
            Some(name) => name,
        }
    }
}

/// A place in a module's code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Location {
    pub module: ModuleId,
    /// As the module's own symbols count it. For a caller's frame it is the return address less
    /// one, which lies within the call.
    pub address: u64,
}

/// A node of the tree of all stacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StackNode {
    /// The callers, or [`StackId::NONE`] for an outermost frame. Always less than the node's id.
    pub parent: StackId,
    pub location: LocationId,
}

/// A function, whether it was called or inlined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Function {
    pub module: ModuleId,
    pub name: NameId,
}

/// One frame of a location's inline chain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SourceFrame {
    pub function: FunctionId,
    /// [`NameId::NONE`] if unknown.
    pub file: NameId,
    /// 0 if unknown.
    pub line: u32,
    /// 0 if unknown.
    pub column: u32,
}
