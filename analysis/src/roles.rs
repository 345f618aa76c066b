//! The one table of what well-known threads and modules are for.

use std::fmt;

use orbit_capture::{Capture, Module};
use orbit_symbols::fits_pattern;

/// What a thread or a module is for. Threads are best shown in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    Main,
    Render,
    /// Hands finished command buffers and presents to the driver.
    Submit,
    Worker,
    Loading,
    ShaderCompiler,
    GarbageCollector,
    JitCompiler,
    Audio,
    Driver,
    /// Draws on the CPU, in place of a GPU.
    SoftwareGpu,
    /// Timers, input, logs and the like, which seldom matter to a frame.
    Housekeeping,
    /// Orbit's own thread in the game, for which the game never waits.
    Profiler,
    /// The remaining roles are those of modules.
    Engine,
    /// The game's own code, where that lies apart from its engine.
    Scripts,
    /// Runs managed code, or stands in for Windows.
    Runtime,
    /// Turns another graphics API into Vulkan.
    Translation,
}

impl Role {
    pub fn label(self) -> &'static str {
        match self {
            Self::Main => "main thread",
            Self::Render => "rendering",
            Self::Submit => "submits",
            Self::Worker => "jobs",
            Self::Loading => "loading",
            Self::ShaderCompiler => "shader compiler",
            Self::GarbageCollector => "garbage collector",
            Self::JitCompiler => "JIT compiler",
            Self::Audio => "audio",
            Self::Driver => "driver",
            Self::SoftwareGpu => "software GPU",
            Self::Housekeeping => "housekeeping",
            Self::Profiler => "profiler",
            Self::Engine => "engine",
            Self::Scripts => "game code",
            Self::Runtime => "runtime",
            Self::Translation => "graphics translation",
        }
    }
}

/// A role, and whose thread or module has it. It prints as `DXVK: rendering`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KnownRole {
    /// `None` where many programs use the same name.
    pub owner: Option<&'static str>,
    pub role: Role,
}

impl fmt::Display for KnownRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.owner {
            Some(owner) => write!(f, "{owner}: {}", self.role.label()),
            None => f.write_str(self.role.label()),
        }
    }
}

/// Patterns of names, in lower case, with `*` for any text.
type Patterns = &'static [(Role, &'static [&'static str])];

struct Software {
    name: Option<&'static str>,
    /// Linux keeps 15 bytes of a thread's name, so no pattern needs more.
    threads: Patterns,
    modules: Patterns,
}

/// The first pattern that fits decides.
const SOFTWARE: &[Software] = {
    use Role::*;
    &[
        Software {
            name: Some("Orbit"),
            threads: &[(Profiler, &["orbit timers"])],
            modules: &[],
        },
        Software {
            name: Some("Unity"),
            threads: &[
                (Main, &["unitymain"]),
                (Render, &["unitygfxdevicew*"]),
                (
                    Worker,
                    &["job.worker*", "background job.*", "enlightenworker"],
                ),
                (Loading, &["loading.*", "unitypreload"]),
                (GarbageCollector, &["assetgarbagecol*"]),
                (Housekeeping, &["batchdeleteobje*", "cloudjob.worker*"]),
            ],
            modules: &[
                (Engine, &["unityplayer.*"]),
                (Scripts, &["gameassembly.*", "lib_burst_generated.*"]),
            ],
        },
        Software {
            name: Some("Unreal"),
            threads: &[
                (Main, &["gamethread"]),
                (Render, &["renderthread*"]),
                (Submit, &["rhithread", "rhisubmission*", "rhiinterrupt*"]),
                // Unreal shortens a long name in its middle, as in `Foregro-rker #1`.
                (
                    Worker,
                    &["foregro*", "backgro-*", "background work*", "taskgra*"],
                ),
                (
                    Loading,
                    &[
                        "fasyncl*",
                        "asyncloading*",
                        "iodispatcher",
                        "ioservice",
                        "iothrea*",
                    ],
                ),
                (Audio, &["audiomi*"]),
                (Housekeeping, &["rtheartbeat*", "fheartbeat*"]),
            ],
            modules: &[(
                Engine,
                &[
                    "*-linux-shipping",
                    "*-win64-shipping.exe",
                    "libunrealeditor-*",
                    "libue4editor-*",
                ],
            )],
        },
        Software {
            name: Some("Godot"),
            threads: &[(Worker, &["workerthread *"])],
            modules: &[(Engine, &["godot*", "libgodot*"])],
        },
        Software {
            name: Some("Source 2"),
            threads: &[
                (Render, &["vkrenderthread"]),
                (Worker, &["globpool*"]),
                (Loading, &["asyncioservice*", "asynctexturehoo*"]),
            ],
            modules: &[(
                Engine,
                &[
                    "*engine2.*",
                    "*rendersystemvulkan.*",
                    "*scenesystem.*",
                    "*materialsystem2.*",
                ],
            )],
        },
        Software {
            name: Some("Bevy"),
            threads: &[
                (Worker, &["compute task po*", "async compute t*"]),
                (Loading, &["io task pool*"]),
            ],
            modules: &[(Engine, &["libbevy_dylib*"])],
        },
        Software {
            name: Some("DXVK"),
            threads: &[
                (Render, &["dxvk-cs"]),
                (Submit, &["dxvk-submit", "dxvk-queue", "dxvk-frame"]),
                (ShaderCompiler, &["dxvk-shader*"]),
                (Housekeeping, &["dxvk-*"]),
            ],
            modules: &[(
                Translation,
                &[
                    "d3d8.*", "d3d9.*", "d3d10*", "d3d11.*", "dxgi.*", "libdxvk*",
                ],
            )],
        },
        Software {
            name: Some("vkd3d-proton"),
            threads: &[
                (Submit, &["vkd3d_queue", "vkd3d_fence", "vkd3d-swapchain*"]),
                (Housekeeping, &["vkd3d*"]),
            ],
            modules: &[(Translation, &["d3d12*"])],
        },
        Software {
            name: Some("Wine"),
            threads: &[
                (Render, &["wined3d_cs"]),
                (Audio, &["winepulse*", "wine_dsound*", "audio_client_*"]),
                (
                    Housekeeping,
                    &[
                        "wine_*",
                        "wineserver*",
                        "winedevice.exe",
                        "services.exe",
                        "explorer.exe",
                        "plugplay.exe",
                        "svchost.exe",
                        "rpcss.exe",
                    ],
                ),
            ],
            modules: &[
                (ShaderCompiler, &["libvkd3d-shader*"]),
                (Translation, &["wined3d.*", "libvkd3d*"]),
                (
                    Runtime,
                    &[
                        "wineserver*",
                        "wine64*",
                        "wine-preloader",
                        "ntdll.*",
                        "win32u.*",
                        "winevulkan.*",
                    ],
                ),
            ],
        },
        Software {
            name: Some("Mesa"),
            // Mesa calls a queue's threads after the program, as in `game:sh0`.
            threads: &[
                (SoftwareGpu, &["llvmpipe-*"]),
                (
                    ShaderCompiler,
                    &["*:sh0", "*:sh1", "*:sh2", "*:sh3", "*:shlo*", "*:zcfq*"],
                ),
                (Housekeeping, &["*:disk$*", "*:traceq*", "*:zcq*"]),
                (
                    Driver,
                    &[
                        "*:gdrv*",
                        "*:gl0",
                        "*:cs0",
                        "*:rcs0",
                        "*:zfq*",
                        "wsi swapchain*",
                    ],
                ),
            ],
            modules: &[
                (SoftwareGpu, &["libvulkan_lvp*", "*swrast_dri.so"]),
                (
                    Driver,
                    &[
                        "libvulkan_*",
                        "libgallium*",
                        "*_dri.so",
                        "libglx_mesa*",
                        "libegl_mesa*",
                    ],
                ),
            ],
        },
        Software {
            name: Some("JVM"),
            threads: &[
                (
                    GarbageCollector,
                    &[
                        "vm thread",
                        "gc thread#*",
                        "g1 *",
                        "zworker*",
                        "zdriver*",
                        "shenandoah *",
                    ],
                ),
                (JitCompiler, &["c1 compilerthre*", "c2 compilerthre*"]),
                (
                    Housekeeping,
                    &[
                        "vm periodic tas*",
                        "reference handl*",
                        "signal dispatch*",
                        "service thread",
                        "monitor deflati*",
                        "sweeper thread",
                        "common-cleaner",
                        "notification th*",
                    ],
                ),
            ],
            modules: &[(
                Runtime,
                &[
                    "java",
                    "libjvm.so",
                    "libjava.so",
                    "libjli.so",
                    "libjimage.so",
                    "jvm.dll",
                ],
            )],
        },
        Software {
            name: Some("Mono"),
            threads: &[
                (GarbageCollector, &["sgen worker"]),
                (Worker, &["thread pool wor*"]),
            ],
            modules: &[(
                Runtime,
                &[
                    "mono",
                    "mono-sgen",
                    "mono-boehm",
                    "mono-2.0-*",
                    "mono.dll",
                    "libmono.so",
                    "libmono-*",
                    "libmonosgen-*",
                    "libmonoboehm-*",
                    "libmonobdwgc-*",
                    "mscorlib.dll*",
                ],
            )],
        },
        Software {
            name: Some(".NET"),
            threads: &[
                (GarbageCollector, &[".net bgc", ".net server gc"]),
                (JitCompiler, &[".net tiered*"]),
                (Worker, &[".net tp worker", ".net threadpool*"]),
                (Housekeeping, &[".net *"]),
            ],
            modules: &[(
                Runtime,
                &[
                    "dotnet",
                    "libcoreclr.so",
                    "libclrjit.so",
                    "libclrgc*",
                    "libhostfxr.so",
                    "libhostpolicy.so",
                    "coreclr.dll",
                    "clrjit.dll",
                    "libsystem.*.so",
                    "system.*.dll",
                ],
            )],
        },
        Software {
            name: Some("Boehm"),
            threads: &[(GarbageCollector, &["gc-marker-*"])],
            modules: &[(Runtime, &["libgc.so*"])],
        },
        Software {
            name: None,
            threads: &[
                (Render, &["render thread", "render"]),
                (
                    Audio,
                    &[
                        "fmod *",
                        "ak::*",
                        "sdlaudio*",
                        "alsoft-*",
                        "threaded-ml",
                        "audiothread",
                    ],
                ),
                (Housekeeping, &["finalizer", "sdltimer", "sdlhotplug*"]),
            ],
            modules: &[(Audio, &["libfmod*", "fmod*.dll", "libopenal*"])],
        },
    ]
};

fn look_up(name: &str, patterns_of: fn(&Software) -> Patterns) -> Option<KnownRole> {
    let name = name.to_lowercase();
    let fits = |pattern: &&str| match pattern.contains('*') {
        true => fits_pattern(pattern, &name),
        false => *pattern == name,
    };
    SOFTWARE.iter().find_map(|software| {
        let mut roles = patterns_of(software).iter();
        let (role, _) = roles.find(|(_, patterns)| patterns.iter().any(fits))?;
        Some(KnownRole {
            owner: software.name,
            role: *role,
        })
    })
}

/// What a thread is for, by its name. A process's first thread is otherwise its main one.
pub fn thread_role(capture: &Capture, tid: u32) -> Option<KnownRole> {
    let thread = capture.thread(tid)?;
    let main = KnownRole {
        owner: None,
        role: Role::Main,
    };
    look_up(&thread.name, |it| it.threads).or((thread.pid == tid).then_some(main))
}

/// What a module is for, by the name of its file.
pub fn module_role(module: &Module) -> Option<KnownRole> {
    look_up(module.name(), |it| it.modules)
}

/// Sorts threads by role. Those of no known role are the game's own, and come before the workers.
pub fn thread_order(capture: &Capture, tid: u32) -> impl Ord + use<> {
    let role = thread_role(capture, tid).map(|it| it.role);
    (role.unwrap_or(Role::Worker), role.is_some())
}

#[cfg(test)]
mod tests {
    use orbit_capture::Writer;

    use super::*;

    #[test]
    fn threads_are_labelled_and_ordered_by_what_linux_keeps_of_their_names() {
        let threads = [
            ("game.exe", "main thread"),
            ("UnityGfxDeviceW", "Unity: rendering"),
            ("dxvk-submit", "DXVK: submits"),
            ("pathfinder", ""),
            ("Foreground Work", "Unreal: jobs"),
            ("IO Task Pool (0", "Bevy: loading"),
            ("dxvk-shader-h", "DXVK: shader compiler"),
            ("GC Thread#3", "JVM: garbage collector"),
            ("llvmpipe-1", "Mesa: software GPU"),
            ("game:disk$0", "Mesa: housekeeping"),
        ];
        let mut writer = Writer::new();
        for (tid, (name, _)) in (1..).zip(threads) {
            writer.thread(1, tid, name);
        }
        let capture = writer.into_capture();
        for (tid, (_, label)) in (1..).zip(threads) {
            let role = thread_role(&capture, tid).map(|it| it.to_string());
            assert_eq!(role.unwrap_or_default(), label);
        }
        assert!((1..=10).is_sorted_by_key(|tid| thread_order(&capture, tid)));
    }
}
