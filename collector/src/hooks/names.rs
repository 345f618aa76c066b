//! From what the user typed to the functions that it means.

use std::collections::BTreeMap;

use orbit_symbols::{FunctionKind, FunctionSymbol, fits_pattern, without_parameters};

use super::Hook;
use super::code::RefusalReason;
use super::libraries::is_library;
use super::module::{HookableModule, ModuleInProcess, NameFit};

/// How many alternatives a message lists.
const LISTED: usize = 12;

#[derive(Clone)]
pub(super) struct FunctionMatch {
    pub loaded: ModuleInProcess,
    pub function: FunctionSymbol,
}

pub(super) enum NameResolution {
    Found(NameFit, Vec<FunctionMatch>),
    /// With the message that lists the candidates.
    Ambiguous(NameFit, String),
    Unknown,
}

/// Looks for `hook` in `modules`, of which the first is the executable.
pub(super) fn resolve(hook: &Hook, modules: &[ModuleInProcess]) -> NameResolution {
    let mut found: Vec<(NameFit, FunctionMatch)> = Vec::new();
    for (index, loaded) in candidates(hook, modules).enumerate() {
        let mut looked_up = loaded.module.looked_up.borrow_mut();
        let here = looked_up
            .entry(hook.clone())
            .or_insert_with(|| look_in(hook, &loaded.module));
        if let Some((fit, functions)) = here.clone() {
            let matches = functions.into_iter().map(|function| {
                (
                    fit,
                    FunctionMatch {
                        loaded: loaded.clone(),
                        function,
                    },
                )
            });
            found.extend(matches);
            // As for the dynamic loader, the executable's definition hides the libraries'.
            if index == 0 && fit == NameFit::Exact && *loaded == modules[0] && !is_pattern(hook) {
                break;
            }
        }
    }
    // A pattern reaches into the system's libraries only if the game's own code has no match.
    let rank = |(fit, found): &(NameFit, FunctionMatch)| {
        (*fit, is_pattern(hook) && found.loaded.module.is_system)
    };
    let Some(best) = found.iter().map(rank).min() else {
        return NameResolution::Unknown;
    };
    found.retain(|candidate| rank(candidate) == best);
    let matches: Vec<FunctionMatch> = found.into_iter().map(|(_, found)| found).collect();
    if hook.exact || is_pattern(hook) || are_one_function(&matches) {
        NameResolution::Found(best.0, matches)
    } else {
        NameResolution::Ambiguous(best.0, ambiguity(hook, &matches))
    }
}

fn candidates<'a>(
    hook: &'a Hook,
    modules: &'a [ModuleInProcess],
) -> impl Iterator<Item = &'a ModuleInProcess> {
    modules.iter().filter(|loaded| match hook.module {
        Some(_) => hook.is_in(loaded.module.name()),
        None => !is_library(loaded.module.name(), "ld"),
    })
}

pub(super) fn is_pattern(hook: &Hook) -> bool {
    !hook.exact && hook.spelling().is_pattern()
}

fn look_in(hook: &Hook, module: &HookableModule) -> Option<(NameFit, Vec<FunctionSymbol>)> {
    let name = hook.function.as_str();
    if name.is_empty() {
        return None;
    }
    if let Some(function) = by_address(name, module) {
        return Some((NameFit::Exact, vec![function]));
    }
    // Unless the user named the library, only its exports count. Otherwise a common name such as
    // `update` would match some private function of a system library.
    let only_exports = module.is_system && hook.module.is_none();
    let exports = &module.linkage.exports;
    let is_exported = || match is_pattern(hook) {
        true => exports.iter().any(|export| fits_pattern(name, export)),
        false => exports.contains(name),
    };
    // For a C name, this saves reading the symbols of every library.
    if only_exports && !name.contains([':', '(']) && !is_exported() {
        return None;
    }
    let functions = module.functions();
    let is_visible = |function: &FunctionSymbol| {
        function.kind != FunctionKind::Stub
            && (!only_exports || exports.contains(&function.linkage_name))
    };
    let containing = |words: &str| {
        let found = functions
            .search(words)
            .into_iter()
            .map(|index| functions.get(index as usize));
        found.filter(|function| is_visible(function) && function.kind == FunctionKind::Plain)
    };

    let (fit, mut found): (NameFit, Vec<FunctionSymbol>) = if is_pattern(hook) {
        let found = containing(&name.replace('*', " "));
        (
            NameFit::Exact,
            found
                .filter(|function| fits_pattern(name, without_parameters(&function.name)))
                .collect(),
        )
    } else {
        let found: Vec<FunctionSymbol> = functions
            .find(name)
            .into_iter()
            .filter(is_visible)
            .collect();
        let is_exact = |function: &FunctionSymbol| {
            [
                &function.linkage_name,
                &function.name,
                without_parameters(&function.name),
            ]
            .contains(&name)
        };
        match found.first() {
            Some(first) if is_exact(first) => (NameFit::Exact, found),
            // A rebuild may turn `step` into `step.isra.0`.
            Some(first) if !hook.exact || origin(&first.name) == origin(name) => {
                (NameFit::Unqualified, found)
            }
            // A scope called `Frame` is no reason to hook `DrawFrame`.
            None if hook.may_be_scope
                && hook.module.is_none()
                && !only_exports
                && module.has_literal(name) =>
            {
                return None;
            }
            None if !hook.exact && !only_exports => (
                NameFit::Part,
                containing(name)
                    .filter(|function| without_parameters(&function.name).contains(name))
                    .collect(),
            ),
            _ => return None,
        }
    };
    found.dedup_by_key(|function| function.address);
    (!found.is_empty()).then_some((fit, found))
}

/// Reads `game+0x1a40`, as reports call a function that has no symbol.
fn by_address(name: &str, module: &HookableModule) -> Option<FunctionSymbol> {
    let address =
        u64::from_str_radix(name.strip_prefix(module.name())?.strip_prefix("+0x")?, 16).ok()?;
    let extent = module
        .extent(address)
        .filter(|extent| extent.start == address)?;
    Some(module.function_at(address).unwrap_or(FunctionSymbol {
        name: name.to_owned(),
        linkage_name: name.to_owned(),
        address,
        size: extent.end - address,
        kind: FunctionKind::Plain,
    }))
}

/// The name of the function that the compiler made this one from.
fn origin(name: &str) -> &str {
    let marks = [" [clone ", ".constprop.", ".isra.", ".lto_priv.", ".llvm."];
    let end = marks.iter().filter_map(|mark| name.find(mark)).min();
    &name[..end.unwrap_or(name.len())]
}

/// Specialised copies, a constructor's variants and a symbol's versions are one function to the
/// user. Two `static` functions of one name are not.
fn are_one_function(matches: &[FunctionMatch]) -> bool {
    let first = &matches[0];
    matches[1..].iter().all(|other| {
        other.loaded == first.loaded
            && origin(&other.function.name) == origin(&first.function.name)
            && (other.function.linkage_name != first.function.linkage_name
                || first.loaded.module.is_system)
    })
}

/// Lists each candidate in a form that picks it alone.
fn ambiguity(hook: &Hook, matches: &[FunctionMatch]) -> String {
    let describe = |found: &FunctionMatch| {
        let (module, name) = (found.loaded.module.name(), &found.function.name);
        let mut namesakes = matches.iter().filter(|other| other.function.name == *name);
        if namesakes
            .clone()
            .filter(|other| other.loaded == found.loaded)
            .count()
            > 1
        {
            format!("`{module}+{:#x}` ({name})", found.function.address)
        } else if namesakes.nth(1).is_some() {
            format!("`{module}!{name}`")
        } else {
            format!("`{name}`")
        }
    };
    format!(
        "`{hook}` is ambiguous; name one of {}",
        list(matches.iter().map(describe), LISTED)
    )
}

/// The first `most` items, and how many more there are.
pub(super) fn list(items: impl ExactSizeIterator<Item = String>, most: usize) -> String {
    let more = items.len().saturating_sub(most);
    let rest = (more > 0).then(|| format!("and {more} more"));
    items.take(most).chain(rest).collect::<Vec<_>>().join(", ")
}

/// Lists the functions that share each reason, since a pattern can meet hundreds of refusals.
pub(super) fn by_reason(
    refused: impl Iterator<Item = (String, RefusalReason)>,
) -> impl Iterator<Item = (RefusalReason, String)> {
    const NAMED: usize = 8;
    let mut groups = BTreeMap::<RefusalReason, Vec<String>>::new();
    for (name, reason) in refused {
        groups.entry(reason).or_default().push(format!("`{name}`"));
    }
    (groups.into_iter()).map(|(reason, names)| (reason, list(names.into_iter(), NAMED)))
}

/// The names in `modules` that are most like `hook`'s, as a list.
pub(super) fn near_matches(hook: &Hook, modules: &[ModuleInProcess]) -> Option<String> {
    let mut near: Vec<String> = Vec::new();
    // Reading every library of the system for a suggestion would take long.
    for ModuleInProcess { module, .. } in candidates(hook, modules) {
        if !module.is_system || hook.module.is_some() || (near.is_empty() && module.is_glibc()) {
            near.extend(
                module
                    .functions()
                    .suggest(&hook.function.replace('*', ""), 5),
            );
        }
    }
    let near: Vec<String> = near
        .iter()
        .take(LISTED)
        .map(|name| format!("`{name}`"))
        .collect();
    (!near.is_empty()).then(|| format!("near matches: {}", near.join(", ")))
}

/// Says that `hook` is not in `modules`, and what is.
pub(super) fn unknown(hook: &Hook, modules: &[ModuleInProcess]) -> String {
    let advice = match hook
        .module
        .as_ref()
        .filter(|_| candidates(hook, modules).next().is_none())
    {
        Some(module) => format!("no module `{module}` is loaded"),
        None => near_matches(hook, modules).unwrap_or_else(|| {
            "it may have been inlined, or its module stripped (see `--symbols`)".into()
        }),
    };
    format!("no function `{hook}` was found; {advice}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pointer_type_is_no_pattern() {
        assert!(is_pattern(&Hook::parse("World::*")));
        for name in ["draw(Mesh*)", "Vec::operator*", "Pool<Mesh*>::take"] {
            assert!(!is_pattern(&Hook::parse(name)), "{name}");
        }
    }
}
