//! Perfetto's packets in one sequence, with names and stacks defined at their first use.

use std::io::{self, Write};

use orbit_analysis::samples::failure_name;
use orbit_capture::{Capture, ModuleId, Sample, StackId, StackStatus, Time};
use prost::Message;
use rustc_hash::{FxHashMap, FxHashSet};

use super::messages::{self, Interned, InternedString, Packet, TrackEvent};

pub(super) struct PacketStream<'a> {
    capture: &'a Capture,
    out: &'a mut dyn Write,
    buffer: Vec<u8>,
    has_begun: bool,
    /// What the next packet must define.
    fresh: Option<Interned>,
    names: FxHashMap<String, u64>,
    frames: FxHashMap<(ModuleId, String), u64>,
    modules: FxHashSet<ModuleId>,
    stacks: FxHashMap<(StackId, StackStatus), u64>,
    tracks: u64,
    /// By pid and tid, which is 0 for the process itself.
    owners: FxHashMap<(u32, u32), u64>,
}

impl<'a> PacketStream<'a> {
    pub(super) fn new(capture: &'a Capture, out: &'a mut dyn Write) -> Self {
        Self {
            capture,
            out,
            buffer: Vec::new(),
            has_begun: false,
            fresh: None,
            names: FxHashMap::default(),
            frames: FxHashMap::default(),
            modules: FxHashSet::default(),
            stacks: FxHashMap::default(),
            tracks: 0,
            owners: FxHashMap::default(),
        }
    }

    fn send(&mut self, mut packet: Packet) -> io::Result<()> {
        packet.sequence = 1;
        packet.flags = match std::mem::replace(&mut self.has_begun, true) {
            false => messages::STARTS_INTERNING,
            true => messages::USES_INTERNING,
        };
        packet.interned = self.fresh.take();
        self.buffer.clear();
        messages::Trace { packet }.encode(&mut self.buffer)?;
        self.out.write_all(&self.buffer)
    }

    /// Defines a track, and returns its id.
    pub(super) fn track(&mut self, mut track: messages::TrackDescriptor) -> io::Result<u64> {
        self.tracks += 1;
        track.id = self.tracks;
        self.send(Packet {
            track: Some(track),
            ..Packet::default()
        })?;
        Ok(self.tracks)
    }

    /// The track of a thread or, if `tid` is 0, of its process. 0 for the whole machine.
    pub(super) fn owner(&mut self, pid: u32, tid: u32) -> io::Result<u64> {
        if let Some(id) = self
            .owners
            .get(&(pid, tid))
            .copied()
            .or((pid == 0 && tid == 0).then_some(0))
        {
            return Ok(id);
        }
        let mut track = messages::TrackDescriptor::default();
        if tid == 0 {
            let name = self
                .capture
                .process(pid)
                .map(|process| process.name.clone());
            track.process = Some(messages::ProcessDescriptor {
                pid,
                name: name.unwrap_or_default(),
            });
        } else {
            self.owner(pid, 0)?;
            let name = self.capture.thread(tid).map(|thread| thread.name.clone());
            track.thread = Some(messages::ThreadDescriptor {
                pid,
                tid,
                name: name.unwrap_or_default(),
            });
        }
        let id = self.track(track)?;
        self.owners.insert((pid, tid), id);
        Ok(id)
    }

    pub(super) fn event(
        &mut self,
        time: Time,
        name: Option<&str>,
        mut event: TrackEvent,
    ) -> io::Result<()> {
        if let Some(name) = name {
            event.name = self.names.get(name).copied().unwrap_or_else(|| {
                let id = self.names.len() as u64 + 1;
                self.names.insert(name.to_owned(), id);
                self.fresh
                    .get_or_insert_default()
                    .event_names
                    .push(InternedString {
                        id,
                        text: name.to_owned(),
                    });
                id
            });
        }
        self.send(Packet {
            timestamp: Some(time),
            event: Some(event),
            ..Packet::default()
        })
    }

    fn frame(&mut self, module: ModuleId, name: String) -> u64 {
        let id = self.frames.len() as u64 + 1;
        *self
            .frames
            .entry((module, name))
            .or_insert_with_key(|(_, name)| {
                let (fresh, mapping) =
                    (self.fresh.get_or_insert_default(), u64::from(module.0) + 1);
                if self.modules.insert(module) {
                    let text = self.capture.module(module).name().to_owned();
                    fresh.paths.push(InternedString { id: mapping, text });
                    fresh.mappings.push(messages::InternedMapping {
                        id: mapping,
                        path: mapping,
                    });
                }
                fresh.function_names.push(InternedString {
                    id,
                    text: name.clone(),
                });
                fresh.frames.push(messages::InternedFrame {
                    id,
                    name: id,
                    mapping,
                });
                id
            })
    }

    pub(super) fn sample(&mut self, pid: u32, tid: u32, sample: &Sample) -> io::Result<()> {
        let (capture, id) = (self.capture, self.stacks.len() as u64 + 1);
        let stack = *self
            .stacks
            .entry((sample.stack, sample.status))
            .or_insert(id);
        if stack == id {
            let mut frames = Vec::new();
            for location in capture.stack(sample.stack) {
                let module = capture.location(location).module;
                frames.extend(
                    capture
                        .location_names(location)
                        .map(|name| self.frame(module, name.into_owned())),
                );
            }
            if sample.status != StackStatus::Complete {
                frames
                    .push(self.frame(ModuleId::NONE, format!("[{}]", failure_name(sample.status))));
            }
            frames.reverse();
            self.fresh
                .get_or_insert_default()
                .stacks
                .push(messages::InternedCallstack { id, frames });
        }
        self.send(Packet {
            timestamp: Some(sample.time),
            sample: Some(messages::PerfettoSample { pid, tid, stack }),
            ..Packet::default()
        })
    }
}
