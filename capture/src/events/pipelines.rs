//! The pipelines, shader objects and programs that a game has its driver compile.

use super::field::labelled_enum;
use super::layout::event;
use crate::definitions::NameId;

labelled_enum! {
    /// What a [`PipelineCompile`] makes.
    PipelineKind {
        #[default]
        Graphics = "graphics",
        Compute = "compute",
        RayTracing = "ray-tracing",
        /// A part of a pipeline, to be linked later.
        Library = "library",
        /// A pipeline that is put together from libraries.
        Link = "link",
        ShaderObject = "shader-object",
        GlProgram = "gl-program",
    }
}

labelled_enum! {
    /// What the game's own pipeline cache did for a compile. A driver's cache on disk is not seen.
    PipelineCacheUse {
        #[default]
        Unknown = "unknown",
        Hit = "hit",
        Miss = "miss",
        /// The game passed no cache.
        NoCache = "no-cache",
        /// The game asked for the pipeline only if it needed no compile, and did not get it.
        CompileRequired = "compile-required",
    }
}

event! {
    /// The creation of one pipeline. Its times are those of the call, which may create several.
    #[derive(Eq)]
    pub struct PipelineCompile: Span {
        /// Its debug name, or else its shaders' names, or else their hashes.
        name: NameId,
        kind: PipelineKind,
        /// The stage, the hash and the name of each shader, with `; ` between shaders.
        shaders: NameId,
        cache: PipelineCacheUse,
        /// The time that this pipeline took, if it was the call's only one or the driver tells.
        compile: Option<u64> as Duration,
        call: NameId,
    }
}
