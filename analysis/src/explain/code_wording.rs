//! Puts code, collections and pipelines into words, for `wording` to make sentences of.

use orbit_capture::{Capture, PipelineCacheUse, PipelineCompile, PipelineKind};

use super::cause::CauseFacts;
use super::culprit::{CodeCulprit, short_name};
use super::unnamed::CodeClues;
use crate::call_stack::Step;
use crate::roles::module_role;
use crate::units;

/// Such as `a, b and c`.
fn listed(items: &[String]) -> String {
    match items {
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        _ => items.concat(),
    }
}

/// Such as `find_path (path.cc:7)`, or `game+0x1a40 (calls inflate; mentions "level.pak")`.
pub(super) fn headline(capture: &Capture, facts: &CauseFacts<'_>) -> Option<String> {
    let mut asides = Vec::from_iter(facts.clues.iter().flat_map(clues));
    let module = facts.unnamed_module.map(|it| capture.module(it));
    asides.splice(..0, module.and_then(module_role).map(|it| it.to_string()));
    let line = facts
        .location
        .as_deref()
        .and_then(|it| it.rsplit(['/', '\\']).next());
    asides.extend(line.map(str::to_owned));
    let name = match (&facts.code, module) {
        (Some(code), _) => short_name(capture, code.headline),
        (None, Some(module)) => format!("unnamed code of {}", module.name()),
        (None, None) => return None,
    };
    Some(match asides.is_empty() {
        true => name,
        false => format!("{name} ({})", asides.join(", ")),
    })
}

fn clues(clues: &CodeClues) -> Vec<String> {
    let texts = Vec::from_iter(clues.texts.iter().map(|it| format!("\"{it}\"")));
    let lists = [("calls", &clues.calls), ("mentions", &texts)];
    let lists = lists.into_iter().filter(|(_, items)| !items.is_empty());
    lists
        .map(|(verb, items)| format!("{verb} {}", listed(items)))
        .collect()
}

/// The headline with the functions around it, such as `find_path (path.cc:7), calling memcpy, called
/// from tick via update`.
pub(super) fn code(capture: &Capture, facts: &CauseFacts<'_>) -> Option<String> {
    let mut text = headline(capture, facts)?;
    let (callees, callers) = facts
        .code
        .as_ref()
        .map(CodeCulprit::around_headline)
        .unwrap_or_default();
    let has_said = |name: &String| facts.clues.iter().any(|it| it.calls.contains(name));
    let names = |steps: &[Step]| {
        // Further addresses tell a reader nothing.
        let named = steps.iter().rev().filter(|it| !it.is_unnamed(capture));
        Vec::from_iter(
            named
                .map(|it| short_name(capture, *it))
                .filter(|it| !has_said(it)),
        )
    };
    let (callees, callers) = (names(callees), names(callers));
    if !callees.is_empty() {
        text += &format!(", calling {}", listed(&callees));
    }
    if let Some((outermost, between)) = callers.split_first() {
        text += &format!(", called from {outermost}");
        if !between.is_empty() {
            text += &format!(" via {}", listed(between));
        }
    }
    Some(text)
}

/// The name of the function to blame, for where no thread is named beside it. Another program may have
/// a function of the same name, and certainly has a `main`.
pub(super) fn function(capture: &Capture, facts: &CauseFacts<'_>, code: &CodeCulprit) -> String {
    let name = short_name(capture, code.headline);
    match facts.other_process.filter(|_| !facts.is_waiters_code) {
        Some(pid) => format!("{name} of \"{}\"", Step::Process(pid).name(capture)),
        None => name,
    }
}

/// What the like causes of other frames have in common: the function, and one clue if it is unnamed.
pub(super) fn title(capture: &Capture, facts: &CauseFacts<'_>) -> Option<String> {
    let Some(code) = &facts.code else {
        return (facts.unnamed_module).map(|it| capture.module(it).name().to_owned());
    };
    let name = function(capture, facts, code);
    let clue = facts.clues.as_ref().and_then(|clues| {
        let text = clues.texts.first().map(|it| format!("mentions \"{it}\""));
        text.or_else(|| Some(format!("calls {}", clues.calls.first()?)))
    });
    Some(clue.map_or(name.clone(), |clue| format!("{name} ({clue})")))
}

/// Such as `garbage collection paused the game for 45.0 ms (System.gc())`.
pub(super) fn collection(facts: &CauseFacts<'_>) -> String {
    let Some((found, Some(pause))) = facts.collections.as_ref().map(|it| (it, it.pause_ns)) else {
        return "garbage collection took the core that the frame needed".to_owned();
    };
    let about = if found.is_exact { "" } else { "about " };
    let reason = found
        .reason
        .as_ref()
        .map_or(String::new(), |it| format!(" ({it})"));
    format!(
        "garbage collection paused the game for {about}{}{reason}",
        units::duration(pause)
    )
}

/// Such as `pipeline "bloom" (cache miss) and 2 others`.
pub(super) fn pipelines(capture: &Capture, compiles: &[PipelineCompile]) -> Option<String> {
    let (first, others) = compiles.split_first()?;
    let noun = match first.kind {
        PipelineKind::Library => "pipeline library",
        PipelineKind::ShaderObject => "shader object",
        PipelineKind::GlProgram => "program",
        _ => "pipeline",
    };
    let cache = match first.cache {
        PipelineCacheUse::Unknown => "",
        PipelineCacheUse::Hit => " (cache hit)",
        PipelineCacheUse::Miss | PipelineCacheUse::CompileRequired => " (cache miss)",
        PipelineCacheUse::NoCache => " (no pipeline cache)",
    };
    let others = match others.len() {
        0 => String::new(),
        count => format!(" and {}", units::counted(count as u64, "other")),
    };
    Some(format!(
        "{noun} \"{}\"{cache}{others}",
        capture.text(first.name)
    ))
}
