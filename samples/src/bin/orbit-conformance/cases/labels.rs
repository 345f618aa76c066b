//! Labels of both extensions, and none.

use anyhow::Result;
use ash::ext;
use orbit_samples::{DeviceNeeds, InstanceNeeds};

use super::buffers::ordinary_frames;
use crate::setup::CaseSetup;

pub(super) fn spanning(setup: &CaseSetup) -> Result<()> {
    setup.on_queue(|queue| {
        let opens = queue.recorded("opens", |c| {
            c.work()
                .begin("three submits")
                .work()
                .begin("two buffers")
                .work()
        })?;
        let middle = queue.recorded("middle", |c| c.section("within").work().end().work())?;
        let between = queue.labelled("between")?;
        let closes = queue.recorded("closes", |c| c.work().end().work().section("outside"))?;
        for waits in [true, false, true] {
            for buffers in [&[&opens, &middle][..], &[&between], &[&closes]] {
                queue.submit(buffers)?;
                if waits {
                    queue.wait()?;
                }
            }
            queue.wait()?;
        }
        Ok(())
    })
}

pub(super) fn on_queues(setup: &CaseSetup) -> Result<()> {
    setup.on_queue(|queue| {
        let [a, b, c, d] = ["before", "first", "second", "after"].map(|name| queue.labelled(name));
        let (before, first, second, after) = (a?, b?, c?, d?);
        for _ in 0..3 {
            queue.submit(&[&before])?;
            queue.label("frame", |queue| {
                queue.submit(&[&first])?;
                queue.label("part", |queue| queue.submit(&[&second]))
            })?;
            queue.submit_and_wait(&[&after])?;
        }
        Ok(())
    })
}

/// Four levels of labels within one buffer, then four that each end in the next buffer.
pub(super) fn deep(setup: &CaseSetup) -> Result<()> {
    setup.on_queue(|queue| {
        let nested = queue.recorded("nested", |c| {
            for depth in 0..4 {
                c.begin(&format!("depth {depth}")).work();
            }
            c.repeat(4, |c| c.end().work())
        })?;
        let opens = queue.recorded("opens", |c| {
            for depth in 0..4 {
                c.begin(&format!("spanning {depth}")).work();
            }
            c
        })?;
        let closes = queue.recorded("closes", |c| c.repeat(4, |c| c.work().end()))?;
        (0..2).try_for_each(|_| queue.submit_and_wait(&[&nested, &opens, &closes]))
    })
}

/// Like an engine, it uses the extension only if the device lists it.
pub(super) fn debug_marker(setup: &CaseSetup) -> Result<()> {
    let instance_needs = InstanceNeeds {
        extensions: &[ext::debug_report::NAME],
        ..Default::default()
    };
    let device_needs = DeviceNeeds {
        extensions: &[ext::debug_marker::NAME],
        ..Default::default()
    };
    setup.on_device(instance_needs, device_needs, |rig| {
        let instance = &rig.device.instance;
        let listed = orbit_samples::vulkan!(
            instance.enumerate_device_extension_properties(instance.physical)
        )?;
        let mut names = listed
            .iter()
            .flat_map(|listed| listed.extension_name_as_c_str());
        anyhow::ensure!(
            names.any(|name| name == ext::debug_marker::NAME),
            "it is not listed"
        );
        rig.on_queue("main", ordinary_frames)
    })
}

pub(super) fn no_extensions(setup: &CaseSetup) -> Result<()> {
    setup.on_device(Default::default(), Default::default(), |rig| {
        rig.on_queue("", |queue| {
            let buffer = queue.recorded("", |c| c.work())?;
            (0..5).try_for_each(|_| queue.submit_and_wait(&[&buffer]))
        })
    })
}
