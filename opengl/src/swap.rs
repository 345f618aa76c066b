//! Swaps, each of which is a present.

use orbit_shared_mem::opengl::{CallRecord, Operand, kind};
use orbit_shared_mem::vulkan::{PresentRecord, write_text};
use orbit_shared_mem::{Ring, now_ns};

use crate::contexts::{self, Context};
use crate::driver::Api;
use crate::process::{self, OncePerReader, contain, listener};
use crate::stubs::Invocation;
use crate::timestamps::Timestamps;
use crate::{calls, windows};

/// Any function that swaps. Its second argument is the drawable or the surface.
pub(crate) fn swap(api: Api, call: &Invocation) -> u64 {
    let surface = call.words[1];
    contain(|| {
        process::create_ring();
        contexts::swapping(api, call)?.time(Timestamps::end_batch)
    });
    let ring = listener();
    let mut record = CallRecord::new(now_ns(), Operand::None);
    let result = match ring {
        Some(ring) => calls::record(ring, call, &mut record),
        None => call.forward(),
    };
    let has_failed = api == Api::Egl && result as u32 == 0;
    contain(|| {
        let context = contexts::current();
        if let Some(ring) = ring.filter(|_| !has_failed) {
            publish(ring, surface, &record, context.as_deref());
        }
        process::count_swap();
        context?.time(|timestamps| {
            timestamps.collect();
            timestamps.begin_batch();
        })
    });
    result
}

fn publish(ring: &Ring, surface: usize, call: &CallRecord, context: Option<&Context>) {
    static DESCRIBED: OncePerReader = OncePerReader::new();
    let renderer = context.and_then(|it| it.renderer.as_ref());
    let runs_on_vulkan = renderer.is_some_and(|it| it.runs_on_vulkan());
    if !runs_on_vulkan && DESCRIBED.is_due(ring) {
        if let Some(renderer) = renderer {
            let mut texts = Vec::new();
            write_text(renderer.name.as_bytes(), &mut texts);
            write_text(renderer.version.as_bytes(), &mut texts);
            ring.write(kind::RENDERER, &(), &texts);
        }
        if context.and_then(|it| it.time(|_| ())).is_none() {
            ring.write(kind::NO_TIMESTAMPS, &(), &[]);
        }
    }
    let kind = match runs_on_vulkan {
        true => kind::PRESENT_OVER_VULKAN,
        false => kind::PRESENT,
    };
    let number = windows::with(surface, |window| {
        let next = window.presents.wrapping_add(1);
        std::mem::replace(&mut window.presents, next)
    });
    let present = PresentRecord {
        start_ns: call.start_ns,
        end_ns: call.end_ns,
        window: surface as u64,
        number,
        ..PresentRecord::default()
    };
    ring.write_reserved(kind, &present, &[]);
}
