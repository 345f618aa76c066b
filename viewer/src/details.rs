//! What is said about an event or a frame, in its tooltip and in the Selection tab.

use egui::{Color32, RichText, Ui};
use orbit_analysis::samples::{
    StackLabel, failure_advice, failure_name, system_call, wait_stack, waker_stack,
};
use orbit_capture::{
    Call, CallArguments, CallSource, Capture, Cell, DynEvent, Ending, GpuJob, GpuSpan, Precision,
    Sample, StackStatus, ThreadState, Time, TimeRange, Timing, TrackDeclaration, TrackKind, Unit,
    Value, Wakeup,
};

use crate::context::ViewContext;
use crate::links::WakeupLink;
use crate::selection::{AnyEvent, FrameRef, IteratorSubject, PickedEvent, ViewAction};
use crate::{functions, theme, units, widgets};

/// A tooltip shows no more frames than this, of all its stacks together.
const TOOLTIP_FRAMES: usize = 20;

pub(crate) struct EventDescription {
    pub(crate) title: String,
    color: Color32,
    pub(crate) facts: Vec<(String, String)>,
    /// Each with its heading.
    pub(crate) stacks: Vec<(String, Sample)>,
}

impl EventDescription {
    fn new(title: impl Into<String>, color: Color32) -> Self {
        Self {
            title: title.into(),
            color,
            facts: Vec::new(),
            stacks: Vec::new(),
        }
    }

    fn add(&mut self, name: &str, value: impl AsRef<str>) {
        self.facts
            .push((name.into(), widgets::shortened(value.as_ref(), 120)));
    }

    /// The title, of at most `letters` characters, behind a square of the event's colour.
    pub(crate) fn title_ui(&self, ui: &mut Ui, letters: usize) {
        widgets::swatch(ui, self.color);
        widgets::section(ui, &widgets::shortened(&self.title, letters));
    }

    pub(crate) fn tooltip_ui(&self, ui: &mut Ui, context: &ViewContext<'_>) {
        ui.horizontal(|ui| self.title_ui(ui, 80));
        widgets::facts(ui, "facts", &self.facts);
        for (heading, sample) in &self.stacks {
            ui.add_space(4.0);
            stack_ui(
                ui,
                context,
                heading,
                sample,
                TOOLTIP_FRAMES / self.stacks.len(),
            );
        }
    }
}

/// Lists up to `most` frames of a stack, innermost first.
pub(crate) fn stack_ui(
    ui: &mut Ui,
    context: &ViewContext<'_>,
    heading: &str,
    sample: &Sample,
    most: usize,
) {
    ui.spacing_mut().item_spacing.y = 1.0;
    ui.spacing_mut().interact_size.y = 14.0;
    ui.weak(heading);
    let capture = context.capture;
    let mut frames = capture.stack(sample.stack).flat_map(|location| {
        let named = capture.source_frames(location);
        let unnamed = named.is_empty().then_some(StackLabel::Address(location));
        named
            .iter()
            .map(|it| StackLabel::Function(it.function))
            .chain(unnamed)
    });
    for label in frames.by_ref().take(most) {
        let (name, module) = (label.name(capture), label.module(capture).unwrap_or(""));
        ui.horizontal(|ui| {
            let text = egui::Label::new(RichText::new(widgets::shortened(&name, 72)).size(11.5));
            (ui.add(text.sense(egui::Sense::CLICK)))
                .context_menu(|ui| functions::label_menu(ui, label, context));
            if !name.starts_with(module) {
                ui.label(RichText::new(widgets::shortened(module, 28)).small().weak());
            }
        });
    }
    match frames.count() as u64 {
        0 => {}
        more => drop(ui.weak(format!("and {}", units::counted(more, "more frame")))),
    }
    if sample.status != StackStatus::Complete {
        let text = format!("Incomplete: {}", failure_name(sample.status));
        ui.colored_label(theme::WARNING, text);
        let advice = RichText::new(failure_advice(sample.status)).small().weak();
        ui.scope(|ui| {
            ui.set_max_width(420.0);
            ui.add(egui::Label::new(advice).wrap());
        });
    }
}

pub(crate) fn thread_name(capture: &Capture, tid: u32) -> &str {
    let name = capture.thread(tid).map(|thread| thread.name.as_str());
    name.filter(|name| !name.is_empty()).unwrap_or("thread")
}

pub(crate) fn thread_label(capture: &Capture, tid: u32) -> String {
    format!("{} ({tid})", thread_name(capture, tid))
}

/// The name of a thread, or else that of its process.
pub(crate) fn owner_name(capture: &Capture, pid: u32, tid: u32) -> &str {
    let thread = capture.thread(tid).map(|thread| thread.name.as_str());
    let process = || Some(capture.process(pid)?.name.as_str());
    thread
        .filter(|name| !name.is_empty())
        .or_else(process)
        .unwrap_or("")
}

pub(crate) fn value(value: Value, in_bytes: bool) -> String {
    match value {
        _ if in_bytes && value.as_f64() >= 0.0 => units::bytes(value.as_f64() as u64),
        Value::Unsigned(value) => units::count(value),
        Value::Float(value) if value.abs() >= 1e15 => format!("{value:e}"),
        Value::Float(value) if f64::from(value as f32) == value => (value as f32).to_string(),
        _ => value.to_string(),
    }
}

/// A time as the ruler counts it, to the microsecond.
pub(crate) fn moment(capture: &Capture, time: Time) -> String {
    units::moment(time.saturating_sub(capture.range().start), 1000)
}

/// One of the three stages of a driver's job.
pub(crate) struct DriverJobStage {
    name: &'static str,
    pub(crate) color: Color32,
    /// `None` if either end was not seen.
    pub(crate) range: Option<TimeRange>,
}

pub(crate) fn stages(job: &GpuJob) -> [DriverJobStage; 3] {
    [
        (
            "Software queue",
            theme::PURPLE,
            job.submitted,
            job.scheduled,
        ),
        ("Hardware queue", theme::BLUE, job.scheduled, job.started),
        ("Execution", theme::GREEN, job.started, job.finished),
    ]
    .map(|(name, color, start, end)| DriverJobStage {
        name,
        color,
        range: start.zip(end).map(|(start, end)| start..end.max(start)),
    })
}

pub(crate) fn of_frame(context: &ViewContext<'_>, frame: &FrameRef) -> EventDescription {
    let duration = frame.range.end - frame.range.start;
    let hitch = context.hitch(&frame.track, frame.index);
    let grade = context.grade(frame);
    let color = hitch.map_or(grade.color(), |it| theme::cause_fill(it.kind()));
    let mut said =
        EventDescription::new(format!("Frame {} of {}", frame.index, frame.track), color);
    said.add("Duration", units::duration(duration));
    if grade != crate::frames::FrameGrade::Good {
        said.add(
            "Over budget by",
            units::duration(duration.saturating_sub(context.budget)),
        );
    }
    if let Some(cause) = hitch.and_then(|it| it.causes.first()) {
        said.add(
            "Cause",
            format!("{}: {}", cause.kind.label(), cause.summary),
        );
    }
    if let Some(breakdown) = context.breakdown(frame) {
        let names = [
            "CPU busy",
            "CPU waiting",
            "GPU busy",
            "GPU idle",
            "Submit to GPU done",
        ];
        for (name, time) in names.into_iter().zip(breakdown.values()) {
            said.add(name, time.map_or("unknown".into(), units::duration));
        }
    }
    let mut sets = context.frame_sets.iter();
    if let Some(set) = sets.find(|set| *set.name() == frame.track) {
        add_display_times(&mut said, set.track().display.of_frame(frame.index));
    }
    said.add("Start", moment(context.capture, frame.range.start));
    said
}

fn add_display_times(said: &mut EventDescription, display: orbit_analysis::frames::FrameDisplay) {
    let or_unknown = |ns: Option<u64>| ns.map_or("unknown".into(), units::duration);
    match display.dropped {
        Some(true) => said.add("On screen", "never (dropped)"),
        Some(false) => {
            said.add("On screen", or_unknown(display.on_screen_ns));
            said.add("Display latency", or_unknown(display.display_latency_ns));
            let error = display.animation_error_ns;
            let sign = if error.is_some_and(i64::is_negative) {
                "-"
            } else {
                ""
            };
            let size = or_unknown(error.map(i64::unsigned_abs));
            said.add("Animation error", format!("{sign}{size}"));
        }
        None => {}
    }
}

pub(crate) fn of_event(capture: &Capture, picked: &PickedEvent) -> EventDescription {
    let track = capture.track(picked.track);
    let tid = track.info().tid();
    let duration = units::duration(picked.range.end - picked.range.start);
    let named =
        |name| EventDescription::new(capture.text(name), theme::name_fill(capture.name(name)));
    let mut said = match &picked.event {
        AnyEvent::Call(call) => of_call(capture, call, tid),
        AnyEvent::Gpu(span) => of_gpu_span(named(span.name), capture, span),
        AnyEvent::Job(job) => of_job(capture, job),
        AnyEvent::State(state) => of_state(capture, picked, state, tid.unwrap_or(0)),
        AnyEvent::Slice(slice) => {
            let title = thread_label(capture, slice.tid);
            let mut said = EventDescription::new(title, theme::thread_fill(slice.tid));
            said.add("Duration", duration);
            said.add("Core", track.info().id.to_string());
            if let Some(process) = capture.process(slice.pid) {
                said.add("Process", format!("{} ({})", process.name, process.pid));
            }
            said
        }
        AnyEvent::Sample(sample) => {
            let mut said = match track.kind() {
                TrackKind::PageFaults => EventDescription::new("Page fault", theme::WARNING),
                _ => EventDescription::new("Sample", theme::SAMPLE),
            };
            said.stacks.push(("Stack".into(), *sample));
            said
        }
        AnyEvent::Declared(event) => of_declared(capture, track.kind(), event),
        AnyEvent::Instant(instant) => {
            let mut said = named(instant.name);
            if instant.link != 0 {
                said.add("Number", instant.link.to_string());
            }
            said
        }
    };
    if let Some(tid) = tid {
        said.add("Thread", thread_label(capture, tid));
    }
    said.add("Start", moment(capture, picked.range.start));
    said
}

/// Lists an event's declared fields, each in its unit.
fn of_declared(capture: &Capture, kind: TrackKind, event: &DynEvent) -> EventDescription {
    let title = kind
        .declaration()
        .map(TrackDeclaration::title)
        .unwrap_or_default();
    let mut said = EventDescription::new(capitalized(&title), theme::PURPLE);
    let (start, end, _) = event.place();
    if event.kind().timing() != Timing::Moment {
        said.add("Duration", units::duration(end - start));
    }
    for (column, cell) in event.fields() {
        let name = capitalized(&column.name.replace('_', " "));
        let text = match (cell, column.unit) {
            (Cell::Stack(stack), _) => {
                let status = StackStatus::Complete;
                said.stacks.push((
                    name,
                    Sample {
                        stack,
                        status,
                        ..Sample::default()
                    },
                ));
                continue;
            }
            (Cell::Unknown, _) => "unknown".into(),
            (Cell::Text(text), _) => text.into(),
            (Cell::Name(name), _) => capture.text(name).into(),
            (Cell::Number(number), unit) => value(number, unit == Unit::Bytes),
            (Cell::Integer(time), Unit::Timestamp) => moment(capture, time),
            (Cell::Integer(ns), Unit::Duration) => units::duration(ns),
            (Cell::Integer(tid), Unit::Thread) => thread_label(capture, tid as u32),
            (Cell::Integer(number), unit) => value(Value::Unsigned(number), unit == Unit::Bytes),
        };
        said.add(&name, text);
    }
    said
}

fn capitalized(text: &str) -> String {
    let mut letters = text.chars();
    String::from_iter(
        letters
            .next()
            .into_iter()
            .flat_map(char::to_uppercase)
            .chain(letters),
    )
}

fn of_call(capture: &Capture, call: &Call, tid: Option<u32>) -> EventDescription {
    let mut said = EventDescription::new(capture.text(call.name), theme::call_fill(capture, call));
    let duration = units::duration(call.end - call.start);
    said.add(
        "Duration",
        match call.ending {
            Ending::Returned => duration,
            Ending::Unwound => format!("at most {duration}; left by an exception or longjmp"),
            Ending::Unfinished => format!("at least {duration}; its end was not seen"),
        },
    );
    said.add(
        "Kind",
        match call.source {
            CallSource::Scope => "scope",
            CallSource::Hook => "hooked function",
            CallSource::Async => "async span",
            CallSource::Vulkan => "Vulkan call",
            CallSource::OpenGl => "OpenGL call",
        },
    );
    if !capture.text(call.detail).is_empty() {
        said.add("Detail", capture.text(call.detail));
    }
    match call.source {
        CallSource::Scope if call.link != 0 => said.add("Group", call.link.to_string()),
        CallSource::Async => said.add("Id", call.link.to_string()),
        CallSource::Hook => {
            let track = tid.and_then(|tid| capture.thread_track(TrackKind::CallArguments, tid));
            let found = track.and_then(|track| track.last_until::<CallArguments>(call.start));
            if let Some(arguments) = found.filter(|found| found.time == call.start) {
                said.add("Arguments", arguments.values.map(register).join(", "));
            }
        }
        _ => {}
    }
    match (call.source, call.result) {
        (CallSource::Vulkan, Some(0)) | (_, None) => {}
        (CallSource::Vulkan, Some(code)) => said.add("VkResult", (code as i64).to_string()),
        (_, Some(bits)) => said.add("Returned", register(bits)),
    }
    said
}

/// Small values are likely to be numbers, and large ones addresses.
fn register(bits: u64) -> String {
    match bits as i64 {
        small @ -1_000_000..=1_000_000 => small.to_string(),
        _ => format!("{bits:#x}"),
    }
}

fn of_gpu_span(mut said: EventDescription, capture: &Capture, span: &GpuSpan) -> EventDescription {
    let duration = units::duration(span.end - span.start);
    said.add(
        "GPU time",
        match span.precision {
            Precision::Exact => duration,
            Precision::Approximate => format!("{duration}; its place in time is an estimate"),
            Precision::Elapsed => {
                format!("at most {duration}; the GPU may have waited for the game")
            }
            Precision::Untimed => "unknown; it is drawn at its submit".into(),
        },
    );
    said.add("Kind", span.kind.label().replace('-', " "));
    if span.tid != 0 {
        said.add("Submitted by", thread_label(capture, span.tid));
    }
    if span.submit_time != 0 && span.precision == Precision::Exact {
        let delay = span.start.checked_sub(span.submit_time);
        said.add("After its submit", units::known_duration(delay));
    }
    said
}

fn of_job(capture: &Capture, job: &GpuJob) -> EventDescription {
    let title = match job.context {
        0 => format!("Job {}", job.seqno),
        context => format!("Job {} of context {context}", job.seqno),
    };
    let mut said = EventDescription::new(title, theme::GREEN);
    for DriverJobStage { name, range, .. } in stages(job) {
        said.add(
            name,
            range.map_or("unknown".into(), |r| units::duration(r.end - r.start)),
        );
    }
    if let Some(tid) = job.tid {
        let name = owner_name(capture, job.pid.unwrap_or(0), tid);
        said.add("Submitted by", format!("{name} ({tid})"));
    }
    said
}

fn of_state(
    capture: &Capture,
    picked: &PickedEvent,
    state: &ThreadState,
    tid: u32,
) -> EventDescription {
    let mut said = EventDescription::new(
        capitalized(state.state.label()),
        theme::state_fill(state.state),
    );
    said.add("Duration", units::duration(state.end - state.start));
    if let Some(cpu) = state.cpu {
        said.add("Core", cpu.to_string());
    }
    let waking = WakeupLink::around(capture, picked.track, state);
    let runnable = waking.runnable.unwrap_or_default();
    let waker = runnable.waker.map(|waker| thread_label(capture, waker));
    match (runnable.wakeup, &waker) {
        (Wakeup::Preempted, _) => said.add("Cause", "preempted"),
        (Wakeup::Created, Some(waker)) => said.add("Created by", waker),
        (_, Some(waker)) => said.add("Woken by", waker),
        (Wakeup::Timer, _) => said.add("Woken by", "a timer"),
        (Wakeup::Interrupt, _) => said.add("Woken by", "an interrupt"),
        _ => {}
    }
    if let Some(stack) = waking.wait.and_then(|wait| wait_stack(capture, tid, &wait)) {
        if let Some(name) = system_call(capture, &stack) {
            said.add("System call", name);
        }
        said.stacks.push(("Where it waited".into(), stack));
    }
    let stack = (runnable.waker).and_then(|waker| waker_stack(capture, waker, tid, runnable.start));
    if let (Some(stack), Some(waker)) = (stack, waker) {
        said.stacks.push((format!("Where {waker} woke it"), stack));
    }
    said
}

/// What can be done with a frame, for its menu and for the Selection tab.
pub(crate) fn frame_buttons(ui: &mut Ui, context: &ViewContext<'_>, frame: &FrameRef) {
    if ui.button("Zoom to").clicked() {
        context.request(ViewAction::ZoomTo(frame.range.clone()));
    }
    if ui.button("Add iterator").clicked() {
        context.request(ViewAction::SelectFrame(frame.clone()));
        context.request(ViewAction::AddIterator(IteratorSubject::Frames(
            frame.track.clone(),
        )));
    }
}

/// What can be done with an event, for its menu and for the Selection tab.
pub(crate) fn event_buttons(ui: &mut Ui, context: &ViewContext<'_>, picked: &PickedEvent) {
    let capture = context.capture;
    if !picked.range.is_empty() && ui.button("Zoom to").clicked() {
        context.request(ViewAction::ZoomTo(picked.range.clone()));
    }
    if let Some(submit) = &context.chain.submit
        && context.selection.event.as_ref() == Some(picked)
        && ui.button("Go to its submit").clicked()
    {
        context.request(ViewAction::Reveal(submit.mark(capture)));
        context.request(ViewAction::SelectEvent(Some(submit.clone())));
    }
    let Some(subject) = picked.subject(capture) else {
        return;
    };
    let name = subject.name.clone();
    functions::call_entries(ui, &subject, context);
    if ui.button("Add iterator").clicked() {
        context.request(ViewAction::AddIterator(IteratorSubject::Spans(subject)));
    }
    let has_track = context.frame_sets.iter().any(|set| **set.name() == *name);
    if !has_track && ui.button("Add frame track").clicked() {
        context.request(ViewAction::AddFrameTrack(name.clone()));
    }
    if ui.button("Find all").clicked() {
        context.request(ViewAction::Search(name.clone()));
    }
    if ui.button("Copy name").clicked() {
        ui.ctx().copy_text(name);
    }
}
