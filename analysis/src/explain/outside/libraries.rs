//! Code that is not the game's ran or blocked on its threads: an overlay, a layer, a preloaded
//! library, or Steam's. Such a cause keeps its kind, and gains the library's name and its remedy.

use orbit_capture::{Capture, Module, ModuleId, setup_facts};
use rustc_hash::FxHashMap;

use super::super::activity::{Activity, heaviest, total_ns};
use super::super::remedies::Remedy;
use super::super::verdict::{CauseKind, Confidence};
use super::super::window::Subject;
use super::inquiry::Suspect;
use crate::call_stack::{CallStack, Step};
use crate::code::CodeOrigin;
use crate::system_calls::KernelReason;

/// The libraries that have a remedy of their own, by how their names begin in lower case. Those
/// with none are no strangers: Orbit's own, and the layer through which gamescope presents.
const KNOWN_LIBRARIES: [(&str, Option<Remedy>); 12] = [
    ("libmangohud", Some(Remedy::DisableMangoHud)),
    ("libvkbasalt", Some(Remedy::DisableVkBasalt)),
    ("gameoverlayrenderer", Some(Remedy::DisableSteamOverlay)),
    ("steamoverlayvulkanlayer", Some(Remedy::DisableSteamOverlay)),
    ("libvklayer_steam_fossilize", Some(Remedy::DisableFossilize)),
    (
        "libvklayer_khronos_validation",
        Some(Remedy::DisableValidation),
    ),
    ("steamclient", Some(Remedy::MoveSteamCall)),
    ("lsteamclient", Some(Remedy::MoveSteamCall)),
    ("libsteam_api", Some(Remedy::MoveSteamCall)),
    ("steam_api", Some(Remedy::MoveSteamCall)),
    ("libvklayer_frog_gamescope_wsi", None),
    ("liborbit", None),
];

/// The remedy against a module, if it is not the game's. `origin` is what a stack says of it.
fn remedy_against(
    capture: &Capture,
    module: &Module,
    origin: Option<CodeOrigin>,
) -> Option<String> {
    let library = module.name();
    let lower_case = library.to_lowercase();
    if let Some((_, remedy)) = KNOWN_LIBRARIES
        .iter()
        .find(|it| lower_case.starts_with(it.0))
    {
        return remedy.map(|it| it.text(&[("library", library)]));
    }
    // A driver may be a layer, and old games have their C++ library or SDL preloaded.
    let by_name_alone = Module {
        path: library.to_owned(),
        ..Module::default()
    };
    if !matches!(
        CodeOrigin::of_module(&by_name_alone),
        CodeOrigin::Game | CodeOrigin::Overlay
    ) {
        return None;
    }
    let key = format!("{}{}", setup_facts::INJECTED_LIBRARY, module.path);
    let (remedy, layer) = match capture.facts().get(&key).map(String::as_str) {
        Some(setup_facts::PRELOADED) => (Remedy::UnloadPreloaded, ""),
        Some(layer) => (Remedy::DisableLayer, layer),
        None if origin == Some(CodeOrigin::Overlay) => (Remedy::DisableOverlay, ""),
        None => return None,
    };
    Some(remedy.text(&[("library", library), ("layer", layer)]))
}

/// Tells whose code a stack was in, and remembers what it has learnt of each module.
struct ForeignModules<'a> {
    capture: &'a Capture,
    remedies: FxHashMap<(ModuleId, Option<CodeOrigin>), Option<String>>,
}

impl ForeignModules<'_> {
    /// The foreign library on whose behalf a thread ran or waited, with its remedy. A library that
    /// merely passed on the game's own call, to the driver or to the C library, is not to blame.
    fn owner_of(&mut self, stack: &CallStack) -> Option<(ModuleId, String)> {
        let capture = self.capture;
        let mut called = None::<Step>;
        for step in stack.steps.iter().rev() {
            let (id, origin) = (step.module(capture)?, step.origin());
            let remedy = self.remedies.entry((id, origin));
            let remedy =
                remedy.or_insert_with(|| remedy_against(capture, capture.module(id), origin));
            let is_passed_on = || {
                // The C library's own names for `read` are `__read`, `__libc_read` and the like.
                let (name, callee) = (step.name(capture), called.map(|it| it.name(capture)));
                let prefix = callee.as_ref().and_then(|it| it.strip_suffix(&*name));
                prefix.is_some_and(|it| it.is_empty() || it.starts_with('_') && it.ends_with('_'))
            };
            match remedy {
                Some(remedy) if !is_passed_on() => return Some((id, remedy.clone())),
                None if origin != Some(CodeOrigin::Library) => return None,
                _ => called = Some(*step),
            }
        }
        None
    }
}

/// Names the library in which most of a suspect's time was spent, if that is a foreign one.
pub(super) fn name(subject: &Subject<'_>, suspect: &mut Suspect<'_>) {
    let capture = subject.capture;
    let mut modules = ForeignModules {
        capture,
        remedies: FxHashMap::default(),
    };
    let with_stacks = Vec::from_iter(
        suspect
            .activities()
            .iter()
            .filter_map(|it| Some((modules.owner_of(it.stack.as_deref()?), it))),
    );
    let Some(Some((id, remedy))) =
        heaviest(with_stacks.iter().map(|(owner, it)| (owner.clone(), it.ns)))
    else {
        return;
    };
    let its_own = with_stacks
        .iter()
        .filter(|(owner, _)| owner.as_ref().is_some_and(|it| it.0 == id));
    let its_own = Vec::from_iter(its_own.map(|it| it.1));
    if total_ns(its_own.iter().copied()) < total_ns(with_stacks.iter().map(|it| it.1)) / 2.0 {
        return;
    }
    let (kind, did) = heaviest(its_own.iter().map(|it| (what_it_did(it), it.ns)))
        .unwrap_or((CauseKind::Cpu, "ran"));
    let (cause, library) = (&mut suspect.cause, capture.module(id).name());
    match cause.kind {
        // It was taken for the driver's time, or for a wait that could be anybody's.
        CauseKind::Present
        | CauseKind::Gpu
        | CauseKind::GpuMemory
        | CauseKind::Pipeline
        | CauseKind::Unknown => {
            if cause.kind == CauseKind::Unknown {
                cause.confidence = Confidence::Inferred;
            }
            (cause.kind, cause.summary) =
                (kind, format!("{did} in {library}, which is not the game's"));
        }
        _ => cause.summary += &format!("; that is {library}, and not the game"),
    }
    cause.culprit = Some(match cause.culprit.take() {
        Some(code) if code.starts_with(library) => code,
        Some(code) => format!("{library}: {code}"),
        None => library.to_owned(),
    });
    cause.title = format!("time in {library}, which is not the game's");
    (cause.library, cause.remedy) = (Some(library.to_owned()), remedy);
}

fn what_it_did(activity: &Activity) -> (CauseKind, &'static str) {
    match activity.stack.as_ref().and_then(|it| it.kernel) {
        _ if activity.is_sample() => (CauseKind::Cpu, "ran"),
        Some(KernelReason::Sleep) => (CauseKind::Sleep, "slept"),
        Some(KernelReason::File | KernelReason::Transfer | KernelReason::Device) => {
            (CauseKind::Io, "waited for I/O")
        }
        _ => (CauseKind::Lock, "waited"),
    }
}
