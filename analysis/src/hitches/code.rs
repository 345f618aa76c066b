//! Call stacks as paths of functions, and which of those are the game's own.

use std::borrow::Cow;

use orbit_capture::{Capture, FunctionId, LocationId, Module, NameId, StackId};

/// One level of what a thread was doing, from the outside in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Step {
    Function(FunctionId),
    Address(LocationId),
    /// A Vulkan call.
    Call(NameId),
    /// Whoever had the core.
    Task {
        pid: u32,
        tid: u32,
    },
}

const KERNEL: &str = "[kernel]";

/// A stack's functions, outermost first, without the kernel's.
pub(super) fn path_of(capture: &Capture, stack: StackId) -> Vec<Step> {
    let mut path = Vec::new();
    for location in capture.stack(stack) {
        let frames = capture.source_frames(location);
        if capture.module(capture.location(location).module).path == KERNEL {
            continue;
        }
        path.extend(frames.iter().map(|frame| Step::Function(frame.function)));
        path.extend(frames.is_empty().then_some(Step::Address(location)));
    }
    path.reverse();
    path
}

pub(super) fn is_page_fault(capture: &Capture, stack: StackId) -> bool {
    let innermost = capture.stack(stack).next();
    innermost.is_some_and(|location| {
        capture
            .location_names(location)
            .any(|name| name == "[page fault]")
    })
}

/// Drivers also compile behind the game's back, at a draw, where no Vulkan call shows it.
pub(super) fn is_shader_compiler(capture: &Capture, path: &[Step]) -> bool {
    const MODULES: [&str; 5] = [
        "libLLVM",
        "libnvidia-gpucomp",
        "libnvidia-glvkspirv",
        "libigc",
        "libshaderc",
    ];
    const FUNCTIONS: [&str; 5] = ["nir_", "aco::", "aco_", "spirv_to_nir", "brw_compile"];
    path.iter().any(|step| {
        let module = step.module(capture).map_or("", Module::name);
        MODULES.iter().any(|start| module.starts_with(start))
            || module.starts_with("lib")
                && FUNCTIONS
                    .iter()
                    .any(|start| step.name(capture).starts_with(start))
    })
}

fn is_system_module(module: &Module) -> bool {
    const FOLDERS: [&str; 6] = [
        "/usr/lib",
        "/lib",
        "/run/host/",
        "/nix/store/",
        "/usr/local/lib",
        "/overrides/",
    ];
    const RUNTIMES: [&str; 10] = [
        "libc.so",
        "libm.so",
        "libstdc++",
        "libc++",
        "libgcc_s",
        "libpthread",
        "libvulkan",
        "libVk",
        "libOrbit",
        "ld-",
    ];
    // A driver may be installed anywhere.
    const DRIVERS: [&str; 4] = ["libLLVM", "libgallium", "libnvidia", "libigc"];
    // Wine, and what Proton adds to it, wherever they are installed.
    const WINE: [&str; 5] = [
        "/x86_64-windows/",
        "/x86_64-unix/",
        "/i386-windows/",
        "/i386-unix/",
        "/drive_c/windows/",
    ];
    let name = module.name();
    let is_library = name.starts_with("lib");
    module.path.is_empty()
        || name.starts_with('[')
        || name.ends_with("_dri.so")
        || WINE.iter().any(|folder| module.path.contains(folder))
        || DRIVERS.iter().any(|start| name.starts_with(start))
        || RUNTIMES.iter().any(|start| name.starts_with(start))
        || is_library && FOLDERS.iter().any(|folder| module.path.starts_with(folder))
}

/// The standard libraries that are compiled into a program.
fn is_runtime_function(name: &str) -> bool {
    const NAMESPACES: [&str; 9] = [
        "std::",
        "core::",
        "alloc::",
        "hashbrown::",
        "__gnu_cxx::",
        "__",
        "_start",
        "operator new",
        "operator delete",
    ];
    // A template's name begins with its return type, and a trait method's with `<`.
    let before_arguments = name
        .trim_start_matches(['<', '&'])
        .split(['(', '<'])
        .next()
        .unwrap_or(name);
    let bare = before_arguments.rsplit(' ').next().unwrap_or(name);
    let is_builtin_impl = name.starts_with('<')
        && !before_arguments
            .split(" as ")
            .next()
            .is_some_and(|it| it.contains("::"));
    let is_runtime = |text: &str| NAMESPACES.iter().any(|start| text.starts_with(start));
    name.ends_with("@plt")
        || is_builtin_impl
        || is_runtime(if name.starts_with('<') {
            before_arguments
        } else {
            bare
        })
}

impl Step {
    fn module(self, capture: &Capture) -> Option<&Module> {
        match self {
            Self::Function(id) => Some(capture.module(capture.function(id).module)),
            Self::Address(id) => Some(capture.module(capture.location(id).module)),
            Self::Call(_) | Self::Task { .. } => None,
        }
    }

    pub(super) fn name(self, capture: &Capture) -> Cow<'_, str> {
        match self {
            // A closure is part of the function that it stands in.
            Self::Function(id) => capture
                .function_name(id)
                .trim_end_matches("::{{closure}}")
                .into(),
            Self::Address(id) => capture.location_names(id).next().unwrap_or_default(),
            Self::Call(name) => capture.text(name).into(),
            Self::Task { pid, tid } => {
                let process = capture.process(pid).map(|process| &process.name);
                let thread = capture.thread(tid).map(|thread| &thread.name);
                // As in `ps`, a process goes by the present name of its first thread.
                let name = thread
                    .into_iter()
                    .chain(process)
                    .find(|name| !name.is_empty());
                name.map_or(format!("process {pid}").into(), Cow::from)
            }
        }
    }

    pub(super) fn is_own(self, capture: &Capture) -> bool {
        self.module(capture)
            .is_some_and(|module| !is_system_module(module))
            && !is_runtime_function(&self.name(capture))
    }
}

/// The game's innermost function in a path.
pub(super) fn innermost_own(capture: &Capture, path: &[Step]) -> Option<String> {
    let own = path.iter().rfind(|step| step.is_own(capture));
    own.map(|step| step.name(capture).into_owned())
}

/// Up to three functions of a path, innermost first, among them the game's innermost. The first
/// `routine` steps are those that typical frames take too, so they say the least.
pub(super) fn culprit(
    capture: &Capture,
    path: &[Step],
    routine: usize,
    with_library: bool,
) -> Option<String> {
    let own = Vec::from_iter((0..path.len()).rev().filter(|at| path[*at].is_own(capture)));
    let mut chosen = Vec::new();
    if let Some(&innermost) = own.first() {
        let is_entry = |at: &usize| {
            let name = path[*at].name(capture);
            name == "main" || name.ends_with("::main")
        };
        let (telling, routine): (Vec<usize>, Vec<usize>) =
            (own[1..].iter().copied().filter(|at| !is_entry(at))).partition(|at| *at >= routine);
        let is_stub = |at: &usize| path[*at].name(capture).ends_with("@plt");
        let called = (innermost + 1..path.len()).find(|at| with_library && !is_stub(at));
        chosen.push(innermost);
        chosen.extend(telling.into_iter().chain(called).chain(routine));
    } else {
        chosen.extend((0..path.len()).rev());
    }
    let mut names: Vec<(usize, Cow<'_, str>)> = Vec::new();
    for at in chosen {
        let name = path[at].name(capture);
        if names.len() < 3 && names.iter().all(|(_, known)| *known != name) {
            names.push((at, name));
        }
    }
    names.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
    let names = Vec::from_iter(names.into_iter().map(|(_, name)| name));
    (!names.is_empty()).then(|| names.join(" < "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn standard_library_code_is_not_the_games() {
        let runtime = [
            "std::mutex::lock()",
            "void std::this_thread::sleep_for<long>(std::chrono::duration<long> const&)",
            "<std::fs::File as std::io::Read>::read",
            "<u64 as core::iter::Sum>::sum",
            "<&[u8] as std::io::Read>::read",
            "memcpy@plt",
        ];
        let own = [
            "World::update(std::string)",
            "<game::World as core::ops::Drop>::drop",
            "std::string name<int>()x",
        ];
        assert_eq!(runtime.map(is_runtime_function), [true; 6]);
        assert_eq!(own.map(is_runtime_function), [false; 3]);
    }
}
