//! Swaps, each of which is a present.

use orbit_shared_mem::opengl::{CallRecord, Operand, kind};
use orbit_shared_mem::vulkan::{PresentRecord, write_text};
use orbit_shared_mem::{Ring, now_ns, stack_timer};

use crate::calls;
use crate::contexts::{self, Context};
use crate::driver::Api;
use crate::process::{self, OncePerReader, contain, listener};
use crate::stubs::Invocation;
use crate::timestamps::Timestamps;
use crate::windows::{self, Window};

/// Any function that swaps. Its second argument is the drawable or the surface.
pub(crate) fn swap(api: Api, call: &Invocation) -> u64 {
    let surface = call.words[1];
    // A drawable of GLX is the window itself, unless `glXCreateWindow` made it.
    let x11 = (api == Api::Glx).then_some(surface as u32);
    let runs_on_vulkan = contain(|| {
        process::create_ring();
        let context = contexts::swapping(api, call)?;
        context.time(Timestamps::end_batch);
        Some(context.renderer.as_ref()?.runs_on_vulkan())
    });
    let ring = listener();
    // Over Vulkan, the layer sees to display times.
    let own_ring = ring.filter(|_| runs_on_vulkan != Some(true));
    let mut record = CallRecord::new(now_ns(), Operand::None);
    contain(|| {
        windows::with(surface, x11, |it| it.before_swap(own_ring, record.start_ns));
        Some(())
    });
    let result = match ring {
        Some(ring) => calls::record(ring, call, &mut record),
        None => call.forward(),
    };
    let has_failed = api == Api::Egl && result as u32 == 0;
    contain(|| {
        let context = contexts::current();
        if let Some(ring) = ring {
            windows::with(surface, x11, |window| match has_failed {
                true => window.watch.present_failed(),
                false => publish(ring, window, &record, context.as_deref()),
            });
            stack_timer::serve(ring);
        }
        process::count_swap();
        context?.time(|timestamps| {
            timestamps.collect();
            timestamps.begin_batch();
        })
    });
    result
}

fn publish(ring: &Ring, window: &mut Window, call: &CallRecord, context: Option<&Context>) {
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
    let present = PresentRecord {
        start_ns: call.start_ns,
        end_ns: call.end_ns,
        window: window.id,
        number: window.presents,
        ..PresentRecord::default()
    };
    window.presents = window.presents.wrapping_add(1);
    ring.write_reserved(kind, &present, &[]);
}
