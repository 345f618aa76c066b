//! GPU jobs, and the command buffers and markers of Orbit's Vulkan layer.

use orbit_capture::{Call, CallSource, GpuJob, GpuSpan, GpuSpanKind, Precision, TrackKind, Writer};

use super::calls::ImportedCalls;
use super::definitions::{ImportedDefinitions, known_id};
use super::messages::{self, Submission};

pub(super) fn add_job(
    job: &messages::GoogleGpuJob,
    definitions: &ImportedDefinitions,
    out: &mut Writer,
) {
    let track = out.track(TrackKind::GpuJobs, 0, 0, definitions.string(job.timeline));
    // Orbit's estimate of the start can fall after the finish.
    let started = job.start.min(job.finish);
    out.push(
        track,
        GpuJob {
            start: job.submit,
            end: job.finish,
            context: job.context.into(),
            seqno: job.seqno.into(),
            pid: known_id(job.pid),
            tid: known_id(job.tid),
            submitted: Some(job.submit),
            scheduled: Some(job.scheduled),
            started: Some(started),
            finished: Some(job.finish),
        },
    );
}

/// Returns how many spans began before the capture, and so have no start.
///
/// The times are on the GPU's own clock. As in Orbit, the first command buffer is placed at the
/// start of the submit's job. Without one, it is placed at the end of the call.
pub(super) fn add_submission(
    submission: Submission,
    id: u64,
    definitions: &ImportedDefinitions,
    calls: &mut ImportedCalls,
    out: &mut Writer,
) -> u64 {
    let call = submission.call.unwrap_or_default();
    let (pid, tid) = (known_id(call.pid).unwrap_or(definitions.pid), call.tid);
    let (start, end) = (call.start, call.end.max(call.start));
    let (name, source) = (out.name("vkQueueSubmit"), CallSource::Vulkan);
    calls.add(
        pid,
        tid,
        Call {
            start,
            end,
            name,
            source,
            link: id,
            ..Call::default()
        },
    );

    let job = definitions
        .jobs
        .range((tid, start)..=(tid, end))
        .next()
        .map(|(_, job)| *job);
    let (anchor, queue) = job.unwrap_or((end, 0));
    let queue_name = job.map_or("queue", |_| definitions.string(queue));
    let buffers = || {
        submission
            .batches
            .iter()
            .flat_map(|batch| &batch.command_buffers)
    };
    let first = buffers()
        .next()
        .map(|buffer| buffer.begin)
        .filter(|&begin| begin != 0);
    let place = |ticks: u64| Some(anchor.saturating_add_signed(ticks.wrapping_sub(first?) as i64));
    let span = |begin: u64, end: u64| {
        Some(GpuSpan {
            start: place(begin).filter(|_| begin != 0)?,
            end: place(end)?,
            precision: Precision::Approximate,
            submit: id,
            submit_time: start,
            tid,
            ..GpuSpan::default()
        })
    };

    let mut without_start = 0;
    for buffer in buffers() {
        let Some(span) = span(buffer.begin, buffer.end) else {
            without_start += 1;
            continue;
        };
        let track = out.track(TrackKind::GpuCommandBuffers, pid, queue, queue_name);
        let name = out.name("command buffer");
        out.push(
            track,
            GpuSpan {
                name,
                kind: GpuSpanKind::CommandBuffer,
                ..span
            },
        );
    }
    for marker in &submission.markers {
        let Some(span) = marker
            .begin
            .as_ref()
            .and_then(|begin| span(begin.time, marker.end))
        else {
            without_start += 1;
            continue;
        };
        let channels = marker
            .color
            .as_ref()
            .map(|it| [it.red, it.green, it.blue, it.alpha]);
        let color = channels.map(|it| it.map(|channel| (channel * 255.0).round() as u8));
        let name = out.colored_name(
            definitions.string(marker.name),
            color.filter(|it| *it != [0; 4]),
        );
        let track = out.track(TrackKind::GpuMarkers, pid, queue, queue_name);
        let depth = marker.depth.clamp(0, u16::MAX.into()) as u16;
        out.push(
            track,
            GpuSpan {
                name,
                depth,
                kind: GpuSpanKind::Marker,
                ..span
            },
        );
    }
    without_start
}
