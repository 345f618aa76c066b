//! The modules in which functions can be looked up, before a capture as well as after.

use orbit_capture::{Capture, Module, Writer};

/// `capture` if it knows modules, or else one that lists the code that the process `pid` has mapped.
pub(super) fn known(capture: Capture, pid: Option<u32>) -> Capture {
    let Some(pid) = pid.filter(|_| capture.modules().next().is_none()) else {
        return capture;
    };
    let maps = std::fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let mut writer = Writer::new();
    for line in String::from_utf8_lossy(&maps).lines() {
        let is_code = line
            .split(' ')
            .nth(1)
            .is_some_and(|rights| rights.contains('x'));
        if let Some(start) = line
            .find('/')
            .filter(|_| is_code && !line.ends_with("(deleted)"))
        {
            writer.module(&Module {
                path: line[start..].into(),
                ..Module::default()
            });
        }
    }
    writer.into_capture()
}
