//! Writes CPU samples as a gzipped pprof profile.
//!
//! A profile is a protobuf message of repeated fields, so each entry is written as it is made.

use std::collections::BTreeMap;
use std::io::{self, Write};

use flate2::write::GzEncoder;
use orbit_analysis::Selection;
use orbit_analysis::samples::failure_name;
use orbit_capture::{Capture, DynEvent, LocationId, ModuleId, StackStatus, TrackKind};
use prost::Message;
use rustc_hash::{FxHashMap, FxHashSet};

use super::rows::selected_events;

#[derive(Message)]
struct PprofProfile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, optional, tag = "2")]
    sample: Option<PprofSample>,
    #[prost(message, optional, tag = "3")]
    mapping: Option<PprofMapping>,
    #[prost(message, optional, tag = "4")]
    location: Option<PprofLocation>,
    #[prost(message, optional, tag = "5")]
    function: Option<PprofFunction>,
    #[prost(string, optional, tag = "6")]
    string: Option<String>,
    #[prost(uint64, tag = "10")]
    duration_nanos: u64,
    #[prost(message, optional, tag = "11")]
    period_type: Option<ValueType>,
    #[prost(uint64, tag = "12")]
    period: u64,
}

#[derive(Clone, Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct PprofSample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
    #[prost(message, repeated, tag = "3")]
    labels: Vec<PprofLabel>,
}

#[derive(Message)]
struct PprofLabel {
    #[prost(uint64, tag = "1")]
    key: u64,
    #[prost(uint64, tag = "2")]
    text: u64,
}

#[derive(Message)]
struct PprofMapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "3")]
    limit: u64,
    #[prost(uint64, tag = "5")]
    path: u64,
    #[prost(uint64, tag = "6")]
    build_id: u64,
    /// With this and the next two, pprof keeps our names instead of looking for the binary.
    #[prost(bool, tag = "7")]
    has_functions: bool,
    #[prost(bool, tag = "9")]
    has_lines: bool,
    #[prost(bool, tag = "10")]
    has_inlined_frames: bool,
}

#[derive(Message)]
struct PprofLocation {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(uint64, tag = "3")]
    address: u64,
    /// Innermost first.
    #[prost(message, repeated, tag = "4")]
    lines: Vec<PprofLine>,
}

#[derive(Message)]
struct PprofLine {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(uint32, tag = "2")]
    line: u32,
    #[prost(uint32, tag = "3")]
    column: u32,
}

#[derive(Message)]
struct PprofFunction {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
}

/// How each of our profiles begins, once it is unpacked: the strings "" and "samples".
pub(super) const FIRST_BYTES: &[u8] = b"\x32\x00\x32\x07samples";

struct PprofWriter<'a> {
    capture: &'a Capture,
    out: GzEncoder<&'a mut dyn Write>,
    strings: FxHashMap<String, u64>,
    /// By name and file: pprof keeps the file with the function, not with the line.
    functions: FxHashMap<[u64; 2], u64>,
    mappings: FxHashSet<ModuleId>,
    locations: FxHashSet<u64>,
}

impl PprofWriter<'_> {
    fn add(&mut self, fill: impl FnOnce(&mut PprofProfile)) -> io::Result<()> {
        let mut part = PprofProfile::default();
        fill(&mut part);
        self.out.write_all(&part.encode_to_vec())
    }

    fn string(&mut self, text: &str) -> io::Result<u64> {
        if let Some(index) = self.strings.get(text) {
            return Ok(*index);
        }
        let index = self.strings.len() as u64;
        self.strings.insert(text.to_owned(), index);
        self.add(|part| part.string = Some(text.to_owned()))
            .map(|()| index)
    }

    fn value_type(&mut self, name: &str, unit: &str) -> io::Result<ValueType> {
        Ok(ValueType {
            name: self.string(name)?,
            unit: self.string(unit)?,
        })
    }

    fn line(
        &mut self,
        function: &str,
        file: &str,
        [line, column]: [u32; 2],
    ) -> io::Result<PprofLine> {
        let [name, file] = [self.string(function)?, self.string(file)?];
        let fresh = self.functions.len() as u64 + 1;
        let id = *self.functions.entry([name, file]).or_insert(fresh);
        if id == fresh {
            self.add(|part| part.function = Some(PprofFunction { id, name, file }))?;
        }
        Ok(PprofLine {
            function: id,
            line,
            column,
        })
    }

    fn mapping(&mut self, module: ModuleId) -> io::Result<u64> {
        let id = u64::from(module.0) + 1;
        if self.mappings.insert(module) {
            let module = self.capture.module(module);
            let mapping = PprofMapping {
                id,
                limit: u64::MAX,
                path: self.string(&module.path)?,
                build_id: self.string(&module.build_id)?,
                has_functions: true,
                has_lines: true,
                has_inlined_frames: true,
            };
            self.add(|part| part.mapping = Some(mapping))?;
        }
        Ok(id)
    }

    fn location(&mut self, location: LocationId) -> io::Result<u64> {
        let (capture, id) = (self.capture, u64::from(location.0) + 1);
        if self.locations.insert(id) {
            let mut lines = Vec::new();
            let mut frames = capture.source_frames(location).iter();
            for name in capture.location_names(location) {
                let frame = frames.next().copied().unwrap_or_default();
                lines.push(self.line(
                    &name,
                    capture.text(frame.file),
                    [frame.line, frame.column],
                )?);
            }
            let place = capture.location(location);
            let (mapping, address) = (self.mapping(place.module)?, place.address);
            self.add(|part| {
                part.location = Some(PprofLocation {
                    id,
                    mapping,
                    address,
                    lines,
                })
            })?;
        }
        Ok(id)
    }

    /// An outermost frame that keeps a broken stack from passing as whole.
    fn failure(&mut self, status: StackStatus) -> io::Result<u64> {
        let id = (1 << 33) + status as u64;
        if self.locations.insert(id) {
            let lines = vec![self.line(&format!("[{}]", failure_name(status)), "", [0; 2])?];
            self.add(|part| {
                part.location = Some(PprofLocation {
                    id,
                    lines,
                    ..PprofLocation::default()
                })
            })?;
        }
        Ok(id)
    }
}

pub(super) fn write(
    capture: &Capture,
    selection: &Selection,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut totals: BTreeMap<_, [u64; 2]> = BTreeMap::new();
    for (track, event) in selected_events(capture, [TrackKind::Samples], selection) {
        let DynEvent::Sample(sample) = event else {
            continue;
        };
        let [count, ns] = totals
            .entry((track.id as u32, sample.stack, sample.status))
            .or_default();
        (*count, *ns) = (*count + 1, ns.saturating_add(sample.weight));
    }
    let mut writer = PprofWriter {
        capture,
        out: GzEncoder::new(out, flate2::Compression::fast()),
        strings: FxHashMap::default(),
        functions: FxHashMap::default(),
        mappings: FxHashSet::default(),
        locations: FxHashSet::default(),
    };
    writer.string("")?;
    let (count, cpu) = (
        writer.value_type("samples", "count")?,
        writer.value_type("cpu", "nanoseconds")?,
    );
    let (whole, chosen) = (capture.range(), &selection.range);
    writer.add(|part| {
        part.sample_types = vec![count, cpu.clone()];
        part.period_type = Some(cpu);
        part.period = (capture
            .facts()
            .get("sampling-period-ns")
            .and_then(|ns| ns.parse().ok()))
        .unwrap_or(0);
        part.duration_nanos = whole
            .end
            .min(chosen.end)
            .saturating_sub(whole.start.max(chosen.start));
    })?;
    for ((tid, stack, status), values) in totals {
        let mut locations =
            Result::<Vec<u64>, _>::from_iter(capture.stack(stack).map(|it| writer.location(it)))?;
        if status != StackStatus::Complete {
            locations.push(writer.failure(status)?);
        }
        let name = capture.thread(tid).map_or("", |thread| &thread.name);
        let label = PprofLabel {
            key: writer.string("thread")?,
            text: writer.string(format!("{name} {tid}").trim_start())?,
        };
        writer.add(|part| {
            part.sample = Some(PprofSample {
                locations,
                values: values.into(),
                labels: vec![label],
            })
        })?;
    }
    writer.out.finish().map(drop)
}
