//! Internal to Orbit, with no stable API: tries what Orbit needs on this machine, and names each remedy.

mod probe;

use std::ffi::OsString;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use orbit_collector::{hooks, kernel, sampling};
use orbit_launch::install::{MANIFEST_PATH, MANIFEST_PATH_32, UnpackedLibraries};
use orbit_launch::{DISABLE, ENABLE, Launch};
use orbit_user::Dirs;
use serde::Serialize;

use self::probe::{ProbeResult, ProbedDevice};

pub use self::probe::probe;

const PROBE_TIME: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum CheckStatus {
    Ok,
    /// Something optional is missing.
    Limited,
    /// Frames cannot be recorded, or an installed layer is broken.
    Failed,
}

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: CheckStatus,
    pub detail: String,
    pub remedy: Option<String>,
}

impl Check {
    fn ok(name: &'static str, detail: impl Into<String>) -> Self {
        Self {
            name,
            status: CheckStatus::Ok,
            detail: detail.into(),
            remedy: None,
        }
    }

    fn limited(name: &'static str, detail: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            status: CheckStatus::Limited,
            remedy: Some(remedy.into()),
            ..Self::ok(name, detail)
        }
    }

    fn failed(name: &'static str, detail: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            status: CheckStatus::Failed,
            ..Self::limited(name, detail, remedy)
        }
    }

    /// A source's own check, whose error is a cause, a semicolon and a remedy.
    fn of_source(name: &'static str, result: Result<String, String>) -> Self {
        match result {
            Ok(detail) => Self::ok(name, detail),
            Err(text) => {
                let (cause, remedy) = text
                    .split_once("; ")
                    .unwrap_or((&text, "see docs/permissions.md"));
                Self::limited(name, cause, remedy)
            }
        }
    }
}

/// Runs every check. `probe_command` must start a process that prints [`probe`].
pub fn examine(dirs: &Dirs, probe_command: &[OsString]) -> Vec<Check> {
    let prober = Launch {
        program: probe_command.first().cloned().unwrap_or_default(),
        arguments: probe_command.iter().skip(1).cloned().collect(),
        ..Launch::default()
    };
    let mut checks = match devices(&prober) {
        Ok(devices) => vec![
            gpus(&devices),
            own_layer(&prober, dirs),
            installed_layer(&prober, dirs),
        ],
        Err(failure) => vec![failure],
    };
    checks.extend([
        Check::of_source("sampling", sampling::check()),
        Check::of_source("tracepoints", kernel::check()),
        Check::of_source("gpu-tracepoints", kernel::check_gpu()),
        Check::of_source("hooks", hooks::check()),
        layer_32(orbit_embedded::LAYER_32, dirs),
        display(),
    ]);
    checks
}

fn plain(prober: &Launch) -> Command {
    let mut command = Command::new(&prober.program);
    command.args(&prober.arguments);
    command
}

fn run(mut command: Command) -> io::Result<ProbeResult> {
    let mut out = fs::File::from(rustix::fs::memfd_create(
        "probe",
        rustix::fs::MemfdFlags::CLOEXEC,
    )?);
    command
        .stdin(Stdio::null())
        .stdout(out.try_clone()?)
        .stderr(Stdio::null());
    let mut child = command.spawn()?;
    let started = Instant::now();
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if started.elapsed() > PROBE_TIME {
            child.kill()?;
        }
        thread::sleep(Duration::from_millis(10));
    };
    let mut bytes = Vec::new();
    out.rewind()?;
    out.read_to_end(&mut bytes)?;
    // Drivers and other layers print here too.
    let mut lines = bytes.split(|byte| *byte == b'\n');
    let finding = lines.find_map(|line| serde_json::from_slice(line).ok());
    (finding.filter(|_| status.success()))
        .ok_or_else(|| io::Error::other(format!("a test program ended with {status}")))
}

fn devices(prober: &Launch) -> Result<Vec<ProbedDevice>, Check> {
    let mut command = plain(prober);
    command.env(DISABLE, "1");
    let driver = "install your GPU's Vulkan driver (`sudo apt install mesa-vulkan-drivers` has AMD's, \
                  Intel's and a software one), and check it with `vulkaninfo --summary`";
    let (detail, remedy) = match run(command) {
        Ok(ProbeResult::Works { devices, .. }) => return Ok(devices),
        Ok(ProbeResult::NoLoader(why)) => (
            format!("there is no Vulkan loader: {why}"),
            "run `sudo apt install libvulkan1`",
        ),
        Ok(ProbeResult::NoDriver(why)) => (format!("there is no Vulkan driver ({why})"), driver),
        Ok(ProbeResult::NoDevice(why)) => {
            (format!("the driver cannot create a device ({why})"), driver)
        }
        Err(error) => (format!("Vulkan fails even without Orbit: {error}"), driver),
    };
    Err(Check::failed("vulkan", detail, remedy))
}

fn gpus(devices: &[ProbedDevice]) -> Check {
    let describe = |device: &ProbedDevice| match device.is_software {
        true => format!("{}, in software", device.name),
        false => device.name.clone(),
    };
    let names = Vec::from_iter(devices.iter().map(describe)).join("; ");
    match devices.iter().find(|device| !device.has_timestamps) {
        Some(device) => Check::limited(
            "vulkan",
            format!(
                "{names}; {} has no timestamps, so its GPU work is not timed",
                device.name
            ),
            "update its driver",
        ),
        None => Check::ok("vulkan", names),
    }
}

fn layer_of(command: Command) -> Result<Option<PathBuf>, String> {
    match run(command) {
        Ok(ProbeResult::Works { layer, .. }) => Ok(layer),
        Ok(
            ProbeResult::NoLoader(why) | ProbeResult::NoDriver(why) | ProbeResult::NoDevice(why),
        ) => Err(why),
        Err(error) => Err(error.to_string()),
    }
}

fn own_layer(prober: &Launch, dirs: &Dirs) -> Check {
    const NAME: &str = "layer";
    let unpacked = match UnpackedLibraries::new(dirs) {
        Ok(unpacked) => unpacked,
        Err(error) => {
            return Check {
                status: CheckStatus::Failed,
                ..Check::of_source(NAME, Err(error.to_string()))
            };
        }
    };
    let why = "`VK_LOADER_DEBUG=layer orbit record -- vulkaninfo --summary` shows why";
    match layer_of(prober.command(&unpacked, dirs)) {
        Ok(Some(_)) => Check::ok(
            NAME,
            "it loads into a program that `orbit record --` starts",
        ),
        Ok(None) if env::var_os("VK_LOADER_LAYERS_DISABLE").is_some() => Check::failed(
            NAME,
            "the loader does not load it",
            "unset VK_LOADER_LAYERS_DISABLE",
        ),
        Ok(None) => Check::failed(NAME, "the loader does not load it", why),
        Err(cause) => Check::failed(
            NAME,
            format!("Vulkan fails with the layer on: {cause}"),
            why,
        ),
    }
}

/// The first of the usual data folders that has the layer's manifest.
fn installed_in(dirs: &Dirs) -> Option<&Path> {
    let folders = [
        &dirs.data,
        Path::new("/usr/local/share"),
        Path::new("/usr/share"),
    ];
    folders
        .into_iter()
        .find(|data| data.join(MANIFEST_PATH).exists())
}

/// How to replace the installation that `path` is part of.
fn reinstall(path: &Path, dirs: &Dirs) -> &'static str {
    match path.starts_with(&dirs.data) {
        true => "run `orbit install`",
        false => "run `sudo orbit install --system`, or `orbit install` for this user",
    }
}

fn installed_layer(prober: &Launch, dirs: &Dirs) -> Check {
    const NAME: &str = "layer-installed";
    let mut command = plain(prober);
    command.env(ENABLE, "1").env_remove(DISABLE);
    let install = |path: &Path| reinstall(path, dirs);
    match (
        layer_of(command),
        installed_in(dirs).map(|data| data.join(MANIFEST_PATH)),
    ) {
        (Ok(Some(_)), _) if env::var_os(DISABLE).is_some() => Check::limited(
            NAME,
            format!("{DISABLE} is set, which wins over {ENABLE}"),
            format!("unset {DISABLE}"),
        ),
        (Ok(Some(path)), _)
            if fs::read(&path).is_ok_and(|bytes| bytes == orbit_embedded::LAYER) =>
        {
            Check::ok(NAME, format!("{} loads with {ENABLE}=1", path.display()))
        }
        (Ok(Some(path)), _) => Check::limited(
            NAME,
            format!("{} is from another build of Orbit", path.display()),
            install(&path),
        ),
        (Ok(None), None) => Check::limited(
            NAME,
            "it is not installed, so only programs that Orbit starts show frames",
            "run `orbit install`",
        ),
        (Ok(None), Some(manifest)) => Check::failed(
            NAME,
            format!(
                "the loader does not load the layer of {}",
                manifest.display()
            ),
            install(&manifest),
        ),
        (Err(cause), manifest) => Check::failed(
            NAME,
            format!("Vulkan fails with {ENABLE}=1: {cause}"),
            install(&manifest.unwrap_or_default()),
        ),
    }
}

/// This binary cannot load a 32-bit library to try it, so it compares the files.
fn layer_32(built: Option<&[u8]>, dirs: &Dirs) -> Check {
    const NAME: &str = "layer-32-bit";
    let Some(built) = built else {
        return Check::limited(
            NAME,
            "this build has no layer for 32-bit games, which run unharmed but show no frames",
            "run `rustup target add i686-unknown-linux-gnu` and `sudo apt install gcc-multilib`, \
             then build Orbit again",
        );
    };
    let Some(data) = installed_in(dirs) else {
        return Check::ok(
            NAME,
            "32-bit games that Orbit starts get a layer of their own",
        );
    };
    let library = library_of(&data.join(MANIFEST_PATH_32));
    let detail = match library.and_then(|path| Some((fs::read(&path).ok()?, path))) {
        Some((bytes, path)) if bytes == built => {
            return Check::ok(NAME, format!("{} is installed", path.display()));
        }
        Some((_, path)) => format!("{} is from another build of Orbit", path.display()),
        None => format!(
            "the installation in {} has no layer for 32-bit games",
            data.display()
        ),
    };
    Check::limited(NAME, detail, reinstall(data, dirs))
}

fn library_of(manifest: &Path) -> Option<PathBuf> {
    let json: serde_json::Value = serde_json::from_slice(&fs::read(manifest).ok()?).ok()?;
    Some(
        manifest
            .parent()?
            .join(json["layer"]["library_path"].as_str()?),
    )
}

fn display() -> Check {
    let set = |name| env::var(name).ok().filter(|value| !value.is_empty());
    match set("WAYLAND_DISPLAY").or_else(|| set("DISPLAY")) {
        Some(display) => Check::ok("display", format!("the viewer opens on {display}")),
        None => Check::limited(
            "display",
            "there is no display for the viewer; the other commands need none",
            "run it in a desktop session, or under `xvfb-run`",
        ),
    }
}
