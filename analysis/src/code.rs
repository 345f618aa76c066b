//! What kind of code a module or a function is: the game's own, a driver's, a runtime's, and so on.
//!
//! Besides `roles`, which knows engines and runtimes, this is the one place that recognises modules by
//! name. Everything else asks for a [`CodeOrigin`].

use orbit_capture::{Capture, FunctionId, LocationId, Module, SourceFrame, TrackKind};
use orbit_symbols::RuntimeWork;
use rustc_hash::FxHashMap;

use crate::roles::{Role, module_role};

/// Whose code something is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum CodeOrigin {
    /// The game's own, which its developers can change. Unrecognised code is taken to be this.
    Game,
    /// A standard library, the Vulkan loader, Wine, or a library that came with the system.
    Library,
    /// Turns another graphics API into Vulkan, as DXVK and vkd3d-proton do.
    Translator,
    /// A graphics driver.
    Driver,
    /// A driver that draws on the CPU, such as lavapipe. Its threads play the part of the GPU.
    SoftwareGpu,
    /// A compiler of shaders, within a driver or beside it.
    ShaderCompiler,
    /// A Vulkan layer or a preloaded library that draws over the game or watches it.
    Overlay,
    /// Orbit's own Vulkan layer, or its library for OpenGL.
    OrbitLayer,
    Kernel,
    /// Code that was generated at run time and has no name, such as a software GPU's shaders.
    Generated,
}

/// How a module is recognised. Paths are compared in lower case, since Windows ignores case.
enum ModulePattern {
    NameStarts(&'static str),
    InFolder(&'static str),
}

/// The first entry that matches decides.
const MODULES: &[(CodeOrigin, &[ModulePattern])] = {
    use CodeOrigin::*;
    use ModulePattern::*;
    &[
        (Kernel, &[NameStarts("[kernel]")]),
        (Generated, &[NameStarts("[jit]")]),
        (
            OrbitLayer,
            &[
                NameStarts("liborbitvulkanlayer"),
                NameStarts("liborbitopengl"),
            ],
        ),
        (
            ShaderCompiler,
            &[
                NameStarts("libllvm"),
                NameStarts("libnvidia-gpucomp"),
                NameStarts("libnvidia-glvkspirv"),
                NameStarts("libigc"),
                NameStarts("libshaderc"),
                NameStarts("libglslang"),
                NameStarts("libspirv-tools"),
                NameStarts("libdxcompiler"),
                NameStarts("d3dcompiler_"),
            ],
        ),
        (SoftwareGpu, &[NameStarts("libvk_swiftshader")]),
        (
            Driver,
            &[
                NameStarts("libnvidia"),
                NameStarts("libglx_"),
                NameStarts("libegl_"),
                NameStarts("libdrm"),
                NameStarts("libmali"),
                NameStarts("amdvlk"),
                // Mesa's layer that chooses the device is part of every Mesa installation.
                NameStarts("libvklayer_mesa_device_select"),
            ],
        ),
        (
            Overlay,
            &[
                NameStarts("libvklayer"),
                NameStarts("libmangohud"),
                NameStarts("libvkbasalt"),
                NameStarts("libobs_glcapture"),
                NameStarts("librenderdoc"),
                NameStarts("gameoverlayrenderer"),
                NameStarts("steamoverlayvulkanlayer"),
            ],
        ),
        (
            Library,
            &[
                // Labels such as `[vdso]`.
                NameStarts("["),
                // Runtimes that games ship beside themselves.
                NameStarts("libc.so"),
                NameStarts("libm.so"),
                NameStarts("libstdc++"),
                NameStarts("libc++"),
                NameStarts("libgcc_s"),
                NameStarts("libpthread"),
                NameStarts("libwinpthread"),
                NameStarts("libvulkan"),
                NameStarts("libsdl"),
                NameStarts("libglfw"),
                NameStarts("liblwjgl"),
                NameStarts("libz."),
                NameStarts("zlib1."),
                NameStarts("libzstd"),
                NameStarts("liblz4"),
                NameStarts("libpng"),
                NameStarts("libjpeg"),
                NameStarts("libvorbis"),
                NameStarts("libfreetype"),
                NameStarts("liborbitinstrument"),
                NameStarts("ld-"),
                NameStarts("msvcp"),
                NameStarts("vcruntime"),
                NameStarts("ucrtbase"),
                // Wine, and what Proton adds to it, wherever they are installed.
                InFolder("/x86_64-windows/"),
                InFolder("/x86_64-unix/"),
                InFolder("/i386-windows/"),
                InFolder("/i386-unix/"),
                InFolder("/drive_c/windows/"),
            ],
        ),
    ]
};

/// Where a system keeps its libraries. Distributions put games there too, so only a file whose name
/// begins with `lib` counts.
const SYSTEM_FOLDERS: [&str; 6] = [
    "/usr/lib",
    "/lib",
    "/run/host/",
    "/nix/store/",
    "/usr/local/lib",
    "/overrides/",
];

/// Parts of the paths of source files that are compiled into a game without being the game's:
/// standard libraries, system headers, the C++ bindings of Vulkan, and packages that cargo fetched.
const LIBRARY_SOURCES: [&str; 9] = [
    "/vulkan/vulkan",
    "/usr/include/",
    "/include/c++/",
    "/lib/gcc/",
    "/lib/clang/",
    "/rustc/",
    "/rust/library/",
    "/rust/deps/",
    "/.cargo/registry/",
];

/// How the functions of Mesa's shader compilers begin. They are linked into its drivers.
const COMPILER_FUNCTIONS: [&str; 6] = [
    "nir_",
    "aco::",
    "aco_",
    "spirv_to_nir",
    "brw_compile",
    "gallivm_compile",
];

impl CodeOrigin {
    pub(crate) fn of_module(module: &Module) -> Self {
        match module_role(module).map(|it| it.role) {
            Some(Role::Runtime) => return Self::Library,
            Some(Role::Translation) => return Self::Translator,
            Some(Role::Driver) => return Self::Driver,
            Some(Role::SoftwareGpu) => return Self::SoftwareGpu,
            Some(Role::ShaderCompiler) => return Self::ShaderCompiler,
            _ => {}
        }
        let (path, name) = (module.path.to_lowercase(), module.name().to_lowercase());
        let matches = |pattern: &ModulePattern| match *pattern {
            ModulePattern::NameStarts(start) => name.starts_with(start),
            ModulePattern::InFolder(folder) => path.contains(folder),
        };
        let known = MODULES.iter().find(|(_, it)| it.iter().any(matches));
        let is_system_library =
            name.starts_with("lib") && SYSTEM_FOLDERS.iter().any(|it| path.starts_with(it));
        match known {
            Some((origin, _)) => *origin,
            None if is_system_library => Self::Library,
            None => Self::Game,
        }
    }

    /// Whether it is part of the graphics stack below the game.
    pub(crate) fn is_graphics(self) -> bool {
        use CodeOrigin::*;
        matches!(self, Translator | Driver | SoftwareGpu | ShaderCompiler)
    }
}

/// The origins of one capture's code. Its modules are classified once, when this is made.
pub(crate) struct CodeOrigins<'a> {
    capture: &'a Capture,
    /// By module id.
    modules: Vec<CodeOrigin>,
    /// The few functions that stand for work of a managed runtime.
    runtime_work: FxHashMap<FunctionId, RuntimeWork>,
    has_gc_pauses: bool,
}

impl<'a> CodeOrigins<'a> {
    pub(crate) fn new(capture: &'a Capture) -> Self {
        let known = capture.modules().map(|(_, it)| CodeOrigin::of_module(it));
        // The first id stands for addresses outside every module.
        let modules = [CodeOrigin::Generated].into_iter().chain(known).collect();
        let work = |id: FunctionId| {
            let module = capture.module(capture.function(id).module).name();
            let texts = capture.function_clues(id).map_or(&[][..], |it| &it.texts);
            Some((
                id,
                RuntimeWork::of(module, capture.function_name(id), texts)?,
            ))
        };
        let functions = (0..capture.function_count() as u32).map(FunctionId);
        Self {
            capture,
            modules,
            runtime_work: functions.filter_map(work).collect(),
            has_gc_pauses: capture.tracks_of(TrackKind::GcPauses).next().is_some(),
        }
    }

    pub(crate) fn runtime_work(&self, function: FunctionId) -> Option<RuntimeWork> {
        self.runtime_work.get(&function).copied()
    }

    pub(crate) fn has_gc_pauses(&self) -> bool {
        self.has_gc_pauses
    }

    /// Whether any stack of the capture passes through code of this origin.
    pub(crate) fn has(&self, origin: CodeOrigin) -> bool {
        self.modules.contains(&origin)
    }

    /// The origin of the module that holds a location.
    pub(crate) fn of_location(&self, location: LocationId) -> CodeOrigin {
        let module = self.capture.location(location).module;
        let origin = self.modules.get(module.index());
        origin.copied().unwrap_or(CodeOrigin::Generated)
    }

    /// The origin of one function of a location's inline chain. A game's module also holds the
    /// templates of the standard library, and a driver's also holds its compiler.
    pub(crate) fn of_frame(&self, location: LocationId, frame: &SourceFrame) -> CodeOrigin {
        let name = self.capture.function_name(frame.function);
        match self.of_location(location) {
            CodeOrigin::Game if is_library_code(name, self.capture.text(frame.file)) => {
                CodeOrigin::Library
            }
            CodeOrigin::Generated if is_managed_library(name) => CodeOrigin::Library,
            // A JIT that names its code is running the game, as the JVM and Mono do.
            CodeOrigin::Generated if !name.starts_with('[') => CodeOrigin::Game,
            CodeOrigin::Driver | CodeOrigin::SoftwareGpu
                if COMPILER_FUNCTIONS.iter().any(|it| name.starts_with(it)) =>
            {
                CodeOrigin::ShaderCompiler
            }
            origin => origin,
        }
    }
}

/// Whether a runtime generated this code to get from one method to another.
pub(crate) fn is_generated_stub(name: &str) -> bool {
    const STARTS: [&str; 7] = [
        "[jvm",
        "(wrapper ",
        "(null)",
        "stub ",
        "stub<",
        "ILStubClass::",
        "dynamicClass::",
    ];
    // A method's name has its class, and a colon after that.
    let is_glue = ["trampoline", "Stub", "_invoke_"]
        .iter()
        .any(|it| name.contains(it));
    STARTS.iter().any(|it| name.starts_with(it))
        || name.contains("$$Lambda")
        || is_glue && !name.contains([':', '.'])
}

/// Whether a Java or C# method is its platform's, or that of a binding to native libraries.
fn is_managed_library(name: &str) -> bool {
    const NAMESPACES: [&str; 16] = [
        "java.",
        "javax.",
        "jdk.",
        "sun.",
        "com.sun.",
        "kotlin.",
        "scala.",
        "org.lwjgl.",
        "System.",
        "Microsoft.",
        "Mono.",
        "Internal.",
        "Interop",
        "OpenTK.",
        "string:",
        "object:",
    ];
    NAMESPACES.iter().any(|it| name.starts_with(it)) || is_generated_stub(name)
}

/// Whether a source file belongs to a standard library, or to another that is compiled into games.
pub fn is_library_source(path: &str) -> bool {
    LIBRARY_SOURCES.iter().any(|it| path.contains(it))
}

/// Whether a function in a game's module comes from a standard library. `source` is its source
/// file, or empty if that is unknown.
fn is_library_code(name: &str, source: &str) -> bool {
    if name.ends_with("@plt") || is_library_source(source) {
        return true;
    }
    // C and C++ reserve these names for their own libraries, wherever the headers lie.
    // Boehm's collector is often linked in too.
    const RESERVED: [&str; 4] = ["std::", "__", "_start", "GC_"];
    // A C++ template's name begins with its return type, and a Rust trait method's with `<`.
    let before_arguments =
        (name.trim_start_matches(['<', '&']).split(['(', '<']).next()).unwrap_or(name);
    let path = match name.starts_with('<') {
        true => before_arguments.split(" as ").next(),
        false => before_arguments.rsplit(' ').next(),
    };
    let path = path.unwrap_or(name);
    let is_allocator = name.starts_with("operator new") || name.starts_with("operator delete");
    if is_allocator || RESERVED.iter().any(|it| path.starts_with(it)) {
        return true;
    }
    // `core` and `alloc` are Rust's libraries, but any C++ game may have such a namespace. Where no
    // source file settles it, the parameter list does: only C++ names have one.
    let is_rust = source.is_empty() && orbit_symbols::without_parameters(name) == name;
    let is_primitive_type = name.starts_with('<') && !path.contains("::");
    let rust_libraries = ["core::", "alloc::", "hashbrown::", "ash::"];
    is_rust && (is_primitive_type || rust_libraries.iter().any(|it| path.starts_with(it)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn standard_library_code_is_not_the_games() {
        for (name, source) in [
            ("std::mutex::lock()", ""),
            ("void std::this_thread::sleep_for<long>(long const&)", ""),
            ("<std::fs::File as std::io::Read>::read", ""),
            ("<u64 as core::iter::Sum>::sum", ""),
            ("<&[u8] as std::io::Read>::read", ""),
            ("core::ptr::drop_in_place<game::World>", ""),
            (
                "core::hint::black_box",
                "/rustc/0a1b/library/core/src/hint.rs",
            ),
            ("operator new(unsigned long)", ""),
            (
                "_mm_pause",
                "/usr/lib/gcc/x86_64-linux-gnu/12/include/xmmintrin.h",
            ),
            ("memcpy@plt", ""),
        ] {
            assert!(is_library_code(name, source), "{name}");
        }
    }

    #[test]
    fn a_games_namespace_may_be_called_core() {
        for (name, source) in [
            ("core::rebuild_navmesh()", ""),
            ("core::rebuild_navmesh", "/src/game/navmesh.cc"),
            ("alloc::Arena::grow(unsigned long)", ""),
            ("World::update(std::string)", ""),
            ("<game::World as core::ops::Drop>::drop", ""),
            ("std::string name<int>()", ""),
        ] {
            assert!(!is_library_code(name, source), "{name}");
        }
    }

    #[test]
    fn modules_are_known_wherever_they_are_installed() {
        use CodeOrigin::*;
        for (path, origin) in [
            ("/usr/lib/games/openarena/ioquake3", Game),
            ("/games/x/libengine.so", Game),
            ("/usr/lib/x86_64-linux-gnu/libz.so.1", Library),
            ("/games/x/D3D11.dll", Translator),
            ("/opt/mesa/libvulkan_radeon.so", Driver),
            ("/opt/mesa/libvulkan_lvp.so", SoftwareGpu),
            ("/usr/lib/mangohud/libMangoHud.so", Overlay),
            ("/proton/lib/wine/x86_64-unix/ntdll.so", Library),
        ] {
            let path = path.to_owned();
            let module = Module {
                path,
                ..Module::default()
            };
            assert_eq!(CodeOrigin::of_module(&module), origin, "{module:?}");
        }
    }
}
