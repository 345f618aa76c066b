//! Every remedy. Each names the thing to change: for the player if a player can, and otherwise for
//! the developer. After its text stands the documentation of the settings that it names, or `None`
//! if it names no other project's.

macro_rules! remedies {
    ($($name:ident => $text:literal, $source:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(in crate::explain) enum Remedy {
            $(#[doc = $source] $name,)*
        }

        impl Remedy {
            #[cfg(test)]
            pub(super) const ALL: &[Self] = &[$(Self::$name),*];

            /// Its text, with blanks such as `{code}`.
            pub(super) fn template(self) -> &'static str {
                match self {
                    $(Self::$name => $text,)*
                }
            }
        }
    };
}

remedies! {
    // The game's own code.
    SpreadWork => "For the developer: spread {code} over several frames, or move it to a thread that the frame does not wait for.", "None.";
    CheapenWork => "For the developer: bound the work that {code} does in one frame; it runs in good frames too, but took longer here.", "None.";
    StopWaiting => "For the developer: let the frame go on without the result of {code}, or hold no lock that the frame needs while that runs.", "None.";
    StopWaitingForProgram => "For the developer: make {code} wait for the other program on a thread that the frame does not wait for.", "None.";
    RemoveSleep => "For the developer: take the sleep or the timeout out of {code}, and check again in the next frame instead.", "None.";
    MoveIo => "For the developer: move the I/O in {code} to a thread that the frame does not wait for.", "None.";
    FasterDisk => "Put {file} on a faster disk, if it is on a hard disk, a memory card or a network. The developer can read it in {code} ahead of time, on another thread.", "None.";
    PrefetchMapping => "For the developer: bring {file} into memory before {code} touches it, with `madvise(MADV_WILLNEED)` or `MAP_POPULATE`.", "madvise(2), mmap(2).";
    ReuseMemory => "For the developer: make {code} reuse its memory, or touch it once while loading, instead of getting fresh pages during play.", "None.";
    LowerWorkerPriority => "For the developer: give the threads that run {code} a higher nice value, or start fewer of them, so that the frame's threads keep a core.", "setpriority(2).";
    CompileAhead => "For the developer: create these pipelines while loading or on another thread, and keep them in a `VkPipelineCache` or with `glGetProgramBinary`. For a player, the driver's shader cache should spare the second visit.", "None.";
    UpdateTranslator => "Use a current DXVK or Proton, and a driver with `VK_EXT_graphics_pipeline_library`, so that shaders are compiled when the game loads them. In Steam, keep Shader Pre-Caching on.", "DXVK's README, \"Graphics Pipeline Library\".";
    PoolDeviceMemory => "For the developer: allocate device memory in large blocks while loading, and let {code} take parts of those.", "None.";
    LightenPass => "Lower the resolution, or the graphics setting behind \"{pass}\". The developer can spread that GPU work over several frames.", "None.";
    StopWaitingForGpu => "For the developer: do not let {code} wait for the GPU. Set a fence instead, with a buffer for anything that is read back, and fetch the result a frame or two later.", "None.";
    LightenGpu => "Lower the resolution or the render scale, since the frame waited for the GPU. Debug labels in the game would show which pass grew.", "None.";
    BypassCompositor => "The display server held the frame back: play in full screen, where a compositor can step aside, and close programs that record or share the screen.", "None.";

    // Managed runtimes.
    DropExplicitCollection => "Start the JVM with `-XX:+ExplicitGCInvokesConcurrent`, which makes `System.gc()` pause only briefly under G1. The developer can take that call out of {code}.", "The `java` manual page.";
    UseConcurrentJvmCollector => "Start the JVM with `-XX:+UseZGC` (Java 15 or later) and a larger `-Xmx`, so that it collects while the game runs. The developer can allocate less in {code}.", "The `java` manual page.";
    AllocateLess => "For the developer: allocate less in {code}, by reusing objects, and ask for a collection only while loading.", "None.";
    WarmUpMethods => "For the developer: run {code} once while loading, or compile it ahead of time, with `PublishReadyToRun` for .NET or `mono --aot`.", "Microsoft's \"ReadyToRun deployment overview\"; mono(1).";
    WarmUpJava => "For the developer: run {code} once while loading, so that its classes are ready. If the JVM is started with `-Xbatch` or `-Xcomp`, take that out.", "The `java` manual page.";

    // Code that is not the game's.
    UnloadPreloaded => "Start the game without {library}: take it out of `LD_PRELOAD`, in the launch options or the launcher, or out of `/etc/ld.so.preload`.", "ld.so(8).";
    DisableLayer => "Start the game without the Vulkan layer {layer} ({library}): take it out of `VK_INSTANCE_LAYERS` if it is there, and otherwise set `VK_LOADER_LAYERS_DISABLE={layer}`.", "The Vulkan loader's LoaderLayerInterface.md.";
    DisableOverlay => "Turn off the overlay or Vulkan layer that {library} belongs to. `VK_LOADER_DEBUG=layer` lists the layers, and `VK_LOADER_LAYERS_DISABLE` takes a name from that list.", "The Vulkan loader's LoaderLayerInterface.md.";
    DisableMangoHud => "Start the game without MangoHud, or with `DISABLE_MANGOHUD=1`. To keep it, try `MANGOHUD_CONFIG=gpu_stats=0` first, since reading the GPU's sensors can stall a frame.", "MangoHud's README and layer manifest.";
    DisableVkBasalt => "Start the game without vkBasalt: remove `ENABLE_VKBASALT=1`, or set `DISABLE_VKBASALT=1`.", "vkBasalt's layer manifest.";
    DisableSteamOverlay => "Turn off the Steam overlay in the game's Properties in Steam, and Game Recording in Steam's settings.", "Steam's settings, as its users quote them.";
    DisableFossilize => "Start the game with `DISABLE_VK_LAYER_VALVE_steam_fossilize_1=1`, so that Steam does not record its pipelines.", "The layer's switch, as launchers set it.";
    MoveSteamCall => "The game waited in Steam's {library}: pause Steam's downloads, or try its offline mode. The developer can make that call on another thread.", "None.";
    DisableValidation => "Turn the validation layer off: take it out of `VK_INSTANCE_LAYERS` if it is there, and otherwise close vkconfig or set `VK_LOADER_LAYERS_DISABLE=*validation`.", "The Vulkan loader's LoaderLayerInterface.md.";

    // Other processes.
    CloseCpuHog => "Close or pause {process} while you play, or start it with `nice -n 19`.", "nice(1).";
    CloseDiskHog => "Close or pause {process} while you play, or put its files on another disk than the game's. Starting it with `ionice -c 3` helps if the disk's I/O scheduler heeds priorities.", "ionice(1).";
    CloseGpuHog => "Close {process} while you play, or turn off its use of the GPU.", "None.";
    RelieveDesktop => "{process} is part of the desktop, and works for other programs: close those that draw, record or play sound in the background.", "None.";
    RelieveKernel => "{process} is a thread of the kernel, and works for other programs: pause large copies, downloads and backups while you play.", "None.";
    StopSteamCompiles => "In Steam's settings, under Downloads, turn off the background processing of Vulkan shaders, which runs {process}.", "Steam's settings, as its users quote them.";
    LightenRecording => "Orbit itself was in the way. Close its window and any other run of it, or record with a lower `--frequency`.", "docs/sampling.md.";
    FindCpuHog => "The capture does not show who had the cores. Look in `top` for a busy program to close, and check that `taskset` does not confine the game to too few cores.", "taskset(1).";
    StopStopping => "Something sent the game SIGSTOP or SIGTSTP. Turn off whatever pauses programs, such as `cpulimit`, a power-saving tool or Ctrl+Z in its terminal.", "signal(7).";
    CloseStopper => "Close {process}, or keep it from pausing the game.", "None.";

    // Clocks, quotas and memory.
    RaiseCpuQuota => "Raise or remove the CPU quota of the cgroup {cgroup}: it is `CPUQuota=` in a systemd unit, and `--cpus` for a container.", "systemd.resource-control(5).";
    RaiseMemoryLimit => "Raise or remove the memory limit of the cgroup {cgroup}: it is `MemoryHigh=` or `MemoryMax=` in a systemd unit, and `--memory` for a container.", "systemd.resource-control(5).";
    FreeMemory => "The machine ran short of memory: close the programs that hold most of it, which `top -o %MEM` lists, or lower the game's texture quality.", "top(1).";
    FreeVideoMemory => "Lower the texture quality or the resolution, and close other programs that use the GPU, so that the game fits in video memory.", "None.";
    PlugIn => "Plug the machine in: its {processor} slowed down on battery.", "None.";
    CoolDown => "The {processor} slowed down because it was too hot: clear its vents and raise its fan speed, or cap the frame rate so that it makes less heat.", "None.";
    RaiseGpuPower => "The GPU ran into its power limit: raise that limit or the power profile, or cap the frame rate at what it can keep up.", "None.";
    PerformanceProfile => "Keep the {processor}'s clock up: choose the performance power profile, as with `powerprofilesctl set performance`, and turn off tools that limit clocks.", "powerprofilesctl's help.";
    LiftSplitLockPenalty => "Lift the kernel's penalty with `sudo sysctl kernel.split_lock_mitigate=0`. The developer can align the atomic variable in {code}, so that it lies within one cache line.", "The kernel's admin-guide/sysctl/kernel.rst.";

    // Stutter and latency on screen.
    LeaveRoomInRefresh => "Lower the game's settings until a frame fits in one refresh with room to spare, or turn on variable refresh in the desktop's display settings.", "None.";
    MatchLimiter => "Turn the frame limiter off and let vsync set the pace, set the display's rate to a multiple of the limit, or turn on variable refresh in the desktop's display settings.", "None.";
    ShortenFrameQueue => "Turn on the game's low-latency option, or with Mesa start it with `MESA_VK_WSI_PRESENT_MODE=mailbox`. With variable refresh, limit it to just under the display's rate instead.", "Mesa's envvars.rst.";

    // The set-up.
    InstallGpuDriver => "Install the Vulkan and OpenGL drivers for the {driver} GPU, in 32 bits too for a 32-bit game. Unset `LIBGL_ALWAYS_SOFTWARE`, and a `VK_ICD_FILENAMES` or `VK_DRIVER_FILES` that names a software driver.", "Mesa's envvars.rst; the Vulkan loader.";
    OffloadToMesa => "Start the game with `DRI_PRIME=pci-{address}`, or choose that GPU in its settings.", "Mesa's envvars.rst.";
    OffloadToNvidia => "Start the game with `__NV_PRIME_RENDER_OFFLOAD=1 __GLX_VENDOR_LIBRARY_NAME=nvidia`, or choose that GPU in its settings.", "NVIDIA's README, \"PRIME Render Offload\".";
    EnableShaderCache => "Take `{setting}` out of the game's environment, so that a shader is compiled once and not in every run.", "Mesa's envvars.rst; NVIDIA's documentation; vkd3d-proton's test runner.";
    EnlargeMesaCache => "Give the shader cache more room, as with `MESA_SHADER_CACHE_MAX_SIZE=10G`.", "Mesa's envvars.rst.";
    EnlargeNvidiaCache => "Give the shader cache more room, as with `__GL_SHADER_DISK_CACHE_SIZE=10000000000`.", "NVIDIA's README, as others quote it.";
    RepairShaderCache => "Make {folder} writable for the game's user, with room on its disk, or name another folder in `MESA_SHADER_CACHE_DIR` or, for NVIDIA, `__GL_SHADER_DISK_CACHE_PATH`.", "Mesa's envvars.rst; NVIDIA's documentation.";
    ChangeGovernor => "Choose a governor that follows the load, as with `sudo cpupower frequency-set -g schedutil`, or `performance`.", "The kernel's admin-guide/pm/cpufreq.rst.";
    UseFastWineSync => "Use a Wine or Proton with ntsync (it needs `/dev/ntsync`), or one with fsync or esync (`WINEFSYNC=1`, `WINEESYNC=1`). In Proton, remove `PROTON_NO_FSYNC` and `PROTON_NO_ESYNC`.", "Proton's README.";

    // Where there is no cause, what to change is the recording.
    RecordMore => "Record again with sampling and thread states on; `orbit doctor` says what more a permission would show.", "docs/permissions.md.";
    RecordWithPermission => "Record again with more permission: `orbit doctor` says what each would show, and gives the command.", "docs/permissions.md.";
    RecordAll => "Record again with `--overhead 100` and without the flight recorder, so that nothing is left out.", "docs/cost.md.";
    RecordFiner => "Record again with a higher `--frequency`, or with `--hook` on the functions that you suspect.", "docs/sampling.md, docs/hooks.md.";
}
