//! The pipelines that the game created, each under the best name that it has.

use std::collections::VecDeque;

use orbit_capture::{PipelineCacheUse, PipelineCompile, PipelineKind, Time, TrackKind, Writer};
use orbit_shared_mem::pipelines::{PipelineRecord, ShaderIdentity, flag};
use orbit_shared_mem::vulkan::VulkanFunction;
use orbit_shared_mem::{MalformedRecord, RingRecord};

use super::game::LayerProcess;

/// A pipeline can be given its debug name only once it exists, so it is held back for this long.
const TIME_TO_BE_NAMED: u64 = 1_000_000_000;
const MOST_HELD: usize = 4096;
/// The shaders of a pipeline that its name is made of.
const MOST_IN_A_NAME: usize = 3;

struct HeldPipeline {
    tid: u32,
    handle: u64,
    event: PipelineCompile,
}

#[derive(Default)]
pub(crate) struct Pipelines {
    held: VecDeque<HeldPipeline>,
}

impl Pipelines {
    pub(super) fn add(
        &mut self,
        tid: u32,
        record: RingRecord<'_>,
        game: &mut LayerProcess,
        writer: &mut Writer,
    ) -> Result<(), MalformedRecord> {
        let (pipeline, mut rest) = record.parse::<PipelineRecord>()?;
        let function = VulkanFunction::from_number(pipeline.function).ok_or(MalformedRecord)?;
        game.check(pipeline.start_ns, pipeline.end_ns)?;
        let mut shaders = Vec::new();
        while !rest.is_empty() {
            shaders.push(ShaderIdentity::read(&mut rest).ok_or(MalformedRecord)?);
        }
        shaders.sort_by_key(|shader| shader.stage);
        let has = |flag| pipeline.flags & flag != 0;
        let whole_call = pipeline.end_ns - pipeline.start_ns;
        let event = PipelineCompile {
            start: pipeline.start_ns,
            end: pipeline.end_ns,
            name: writer.name(&name_of(&shaders)),
            kind: match function {
                VulkanFunction::CreateShadersEXT => PipelineKind::ShaderObject,
                _ if has(flag::LIBRARY) => PipelineKind::Library,
                _ if has(flag::LINKED) => PipelineKind::Link,
                VulkanFunction::CreateComputePipelines => PipelineKind::Compute,
                VulkanFunction::CreateRayTracingPipelinesKHR => PipelineKind::RayTracing,
                _ => PipelineKind::Graphics,
            },
            shaders: writer.name(&Vec::from_iter(shaders.iter().map(describe)).join("; ")),
            cache: match function {
                VulkanFunction::CreateShadersEXT => PipelineCacheUse::Unknown,
                _ if has(flag::COMPILE_REQUIRED) => PipelineCacheUse::CompileRequired,
                _ if has(flag::CACHE_HIT) => PipelineCacheUse::Hit,
                _ if !has(flag::HAS_CACHE) => PipelineCacheUse::NoCache,
                _ if has(flag::HAS_FEEDBACK) => PipelineCacheUse::Miss,
                _ => PipelineCacheUse::Unknown,
            },
            compile: match has(flag::ALONE) {
                true => Some(whole_call),
                false => Some(pipeline.feedback_ns).filter(|it| (1..=whole_call).contains(it)),
            },
            call: writer.name(&format!("vk{function:?}")),
        };
        self.hold((game.pid, tid), pipeline.handle, event, writer);
        Ok(())
    }

    /// Keeps a pipeline until it has had its time to be named.
    pub(crate) fn hold(
        &mut self,
        (pid, tid): (u32, u32),
        handle: u64,
        event: PipelineCompile,
        writer: &mut Writer,
    ) {
        self.held.push_back(HeldPipeline { tid, handle, event });
        self.write_held_since(0, pid, writer);
    }

    pub(crate) fn rename(&mut self, handle: u64, name: &[u8], writer: &mut Writer) {
        // Handles are used again, so the name is for the latest one.
        if let Some(held) = self.held.iter_mut().rfind(|it| it.handle == handle) {
            held.event.name = writer.name(&String::from_utf8_lossy(name));
        }
    }

    /// Writes the pipelines that have had their time to be named by `now`.
    pub(crate) fn settle(&mut self, now: Time, pid: u32, writer: &mut Writer) {
        self.write_held_since(now.saturating_sub(TIME_TO_BE_NAMED), pid, writer);
    }

    fn write_held_since(&mut self, since: Time, pid: u32, writer: &mut Writer) {
        loop {
            let is_full = self.held.len() > MOST_HELD;
            let Some(held) = self.held.pop_front_if(|it| is_full || it.event.end < since) else {
                return;
            };
            let track = writer.thread_track(TrackKind::Pipelines, pid, held.tid);
            writer.push(track, held.event);
        }
    }
}

fn stage_name(stage: u32) -> &'static str {
    const NAMES: [&str; 14] = [
        "vertex",
        "tessellation-control",
        "tessellation-evaluation",
        "geometry",
        "fragment",
        "compute",
        "task",
        "mesh",
        "ray-generation",
        "any-hit",
        "closest-hit",
        "miss",
        "intersection",
        "callable",
    ];
    let name = NAMES.get(stage.trailing_zeros() as usize);
    name.copied().unwrap_or("shader")
}

/// Such as `fragment 0123456789abcdef`.
fn stage_and_hash(shader: &ShaderIdentity<'_>) -> String {
    match shader.hash {
        0 => format!("{} shader", stage_name(shader.stage)),
        hash => format!("{} {hash:016x}", stage_name(shader.stage)),
    }
}

/// `text`, with the shader's entry point if that tells anything.
fn with_entry_point(text: String, shader: &ShaderIdentity<'_>) -> String {
    match shader.entry_point {
        b"" | b"main" => text,
        entry_point => format!("{text} ({})", String::from_utf8_lossy(entry_point)),
    }
}

fn describe(shader: &ShaderIdentity<'_>) -> String {
    let text = format!(
        "{} {}",
        stage_and_hash(shader),
        String::from_utf8_lossy(shader.name)
    );
    with_entry_point(text.trim_end().to_owned(), shader)
}

fn name_of(shaders: &[ShaderIdentity<'_>]) -> String {
    let label = |shader: &ShaderIdentity<'_>| {
        let path = String::from_utf8_lossy(shader.name);
        let name = match path.rsplit(['/', '\\']).next() {
            None | Some("") => stage_and_hash(shader),
            Some(file) => file.to_owned(),
        };
        with_entry_point(name, shader)
    };
    let mut labels = Vec::from_iter(shaders.iter().take(MOST_IN_A_NAME).map(label));
    match shaders.len() {
        0 => labels.push("(no shaders)".to_owned()),
        count if count > MOST_IN_A_NAME => labels.push(format!("{} more", count - MOST_IN_A_NAME)),
        _ => {}
    }
    labels.join(" + ")
}
