//! Looks for the functions that the user asked to hook as modules turn up, and reports the names
//! that are never found.

use orbit_capture::Level;
use rustc_hash::FxHashMap;

use super::module::{ModuleInProcess, NameFit};
use super::names::{self, FunctionMatch, NameResolution};
use super::{Hook, HookError, SOURCE};
use crate::Context;

/// For one process, the requests that need no more searching, by their index, each with the module
/// in which it was found.
pub(super) type ResolvedRequests = FxHashMap<usize, ModuleInProcess>;

struct HookRequest<'a> {
    hook: &'a Hook,
    /// It has been found, or the user has been told why not.
    is_answered: bool,
    /// If it is part of several names, the message that lists them, for the end of the recording.
    candidates: Option<String>,
}

pub(super) struct HookRequests<'a> {
    context: &'a Context,
    requests: Vec<HookRequest<'a>>,
    /// Every module that has been looked in.
    searched: Vec<ModuleInProcess>,
}

impl<'a> HookRequests<'a> {
    pub(super) fn new(context: &'a Context) -> Self {
        let request = |hook| HookRequest {
            hook,
            is_answered: false,
            candidates: None,
        };
        Self {
            context,
            requests: context
                .options
                .hooks
                .functions
                .iter()
                .map(request)
                .collect(),
            searched: Vec::new(),
        }
    }

    pub(super) fn are_all_in(&self, settled: &ResolvedRequests) -> bool {
        settled.len() == self.requests.len()
    }

    /// Fails for a typed name that is certainly wrong, and suggests near matches for one that is
    /// probably mistyped. `is_complete` says that the program cannot load or start any other code,
    /// so that what is missing now will never turn up.
    pub(super) fn check(
        &mut self,
        modules: &[ModuleInProcess],
        is_complete: bool,
    ) -> Result<(), HookError> {
        let own: Vec<ModuleInProcess> = modules
            .iter()
            .filter(|loaded| !loaded.module.is_system)
            .cloned()
            .collect();
        let (mut errors, mut missing) = (Vec::new(), Vec::new());
        for HookRequest {
            hook, is_answered, ..
        } in &mut self.requests
        {
            let mut doubt = None;
            match names::resolve(hook, modules) {
                NameResolution::Found(..) => {}
                NameResolution::Ambiguous(NameFit::Part, _) if hook.may_be_scope => {}
                NameResolution::Ambiguous(NameFit::Part, candidates) if !is_complete => {
                    doubt = Some(candidates)
                }
                NameResolution::Ambiguous(_, candidates) => errors.push(candidates),
                NameResolution::Unknown if hook.may_be_scope || hook.exact && !is_complete => {}
                NameResolution::Unknown if hook.exact => {
                    *is_answered = true;
                    missing.push(*hook);
                }
                NameResolution::Unknown if is_complete => {
                    errors.push(names::unknown(hook, modules))
                }
                NameResolution::Unknown => {
                    doubt = names::near_matches(hook, &own)
                        .map(|near| format!("there is no `{hook}` yet; {near}"));
                }
            }
            if let Some(doubt) = doubt {
                let message = format!("{doubt}; code that is loaded later will be searched too");
                self.context.notice(Level::Info, SOURCE, &message);
            }
        }
        self.tell_missing(&missing);
        if errors.is_empty() {
            Ok(())
        } else {
            Err(HookError::Name(errors.join("\n")))
        }
    }

    /// Looks in `modules` for the requests that are not yet in `settled`, and returns the functions
    /// that it finds.
    pub(super) fn resolve(
        &mut self,
        settled: &mut ResolvedRequests,
        modules: &[ModuleInProcess],
    ) -> Vec<FunctionMatch> {
        for loaded in modules {
            if !self
                .searched
                .iter()
                .any(|other| other.module.id == loaded.module.id)
            {
                self.searched.push(loaded.clone());
            }
        }
        let mut all = Vec::new();
        for (number, request) in self.requests.iter_mut().enumerate() {
            if settled.contains_key(&number) {
                continue;
            }
            match names::resolve(request.hook, modules) {
                NameResolution::Found(fit, matches) => {
                    request.is_answered = true;
                    let (spelling, name) = (request.hook.spelling(), &matches[0].function.name);
                    if !spelling.is_pattern() && !spelling.means(name) {
                        self.context.writer.lock().fact(&spelling.fact_key(), name);
                    }
                    if fit == NameFit::Part {
                        let message = format!("`{}` is taken to mean `{name}`", request.hook);
                        self.context.notice(Level::Info, SOURCE, &message);
                    } else if !names::is_pattern(request.hook) || request.hook.module.is_some() {
                        settled.insert(number, matches[0].loaded.clone());
                    }
                    all.extend(matches);
                }
                NameResolution::Ambiguous(NameFit::Part, candidates) => {
                    request.candidates = Some(candidates)
                }
                NameResolution::Ambiguous(_, candidates) if !request.is_answered => {
                    request.is_answered = true;
                    self.context.notice(Level::Warning, SOURCE, &candidates);
                }
                _ => {}
            }
        }
        all
    }

    /// Tells of the names that never turned up.
    pub(super) fn finish(&self) {
        let open = self
            .requests
            .iter()
            .filter(|request| !request.is_answered && !request.hook.may_be_scope);
        let (picked, typed): (Vec<_>, Vec<_>) = open.partition(|request| request.hook.exact);
        if self.searched.is_empty() && picked.len() + typed.len() > 0 {
            let message = "nothing was hooked, since no program loaded Orbit's library: it is 32-bit \
                           or set-user-ID, or something cleared LD_PRELOAD; attach with `--pid`";
            return self.context.notice(Level::Warning, SOURCE, message);
        }
        self.tell_missing(
            &picked
                .iter()
                .map(|request| request.hook)
                .collect::<Vec<_>>(),
        );
        for HookRequest {
            hook, candidates, ..
        } in typed
        {
            let message = candidates
                .clone()
                .unwrap_or_else(|| names::unknown(hook, &self.searched));
            self.context.notice(Level::Warning, SOURCE, &message);
        }
    }

    fn tell_missing(&self, missing: &[&Hook]) {
        if !missing.is_empty() {
            let message = format!(
                "{} of the {} functions to hook could not be found in this game: {}",
                missing.len(),
                self.requests.len(),
                names::list(missing.iter().map(|hook| format!("`{hook}`")), 50),
            );
            self.context.notice(Level::Warning, SOURCE, &message);
        }
    }
}
