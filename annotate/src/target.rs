//! From a name to the function that it means.

use std::collections::BTreeSet;

use orbit_analysis::units::printable;
use orbit_capture::{Capture, FunctionId, ModuleId};
use orbit_symbols::{FunctionKind, Search, Symbols, best_matches, nearest};
use orbit_user::{Error, Result};

use crate::symbols::{has_file, recorded};

const MOST_LISTED: usize = 20;

/// A function of a module, whether it is called, inlined or both.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TargetFunction {
    pub module: ModuleId,
    pub name: String,
}

impl TargetFunction {
    pub fn of(capture: &Capture, function: FunctionId) -> Self {
        Self {
            module: capture.function(function).module,
            name: capture.function_name(function).to_owned(),
        }
    }
}

/// The function that the user means by `name`, or by `MODULE!name`. Those in the capture's stacks come first; the
/// modules' symbols are read only for a function that no sample met.
pub fn find(capture: &Capture, name: &str, search: &Search) -> Result<TargetFunction> {
    let is_module = |prefix: &str| capture.modules().any(|(_, module)| module.name() == prefix);
    let (prefix, name) = match name.trim().split_once('!') {
        Some((prefix, name)) if is_module(prefix) => (Some(prefix), name),
        _ => (None, name.trim()),
    };
    let is_wanted =
        |module: ModuleId| prefix.is_none_or(|prefix| capture.module(module).name() == prefix);
    let sampled = || {
        let ids = (1..capture.function_count() as u32).map(FunctionId);
        ids.filter(|&id| is_wanted(capture.function(id).module))
            .map(|id| (id, capture.function_name(id)))
    };
    let query = orbit_symbols::demangle(name);
    let mut found: BTreeSet<_> = best_matches(sampled(), &query)
        .into_iter()
        .map(|id| TargetFunction::of(capture, id))
        .collect();
    if found.is_empty() {
        for (module, info) in capture
            .modules()
            .filter(|(id, info)| has_file(info) && is_wanted(*id))
        {
            let functions = Symbols::find(&recorded(info), search)
                .functions()
                .find(name);
            let functions = functions
                .into_iter()
                .filter(|function| function.kind != FunctionKind::Stub || name.ends_with("@plt"));
            found.extend(functions.map(|function| TargetFunction {
                module,
                name: function.name,
            }));
        }
    }
    let list = |names: &mut dyn Iterator<Item = String>| {
        String::from_iter(
            names
                .take(MOST_LISTED)
                .map(|name| format!("\n  {}", printable(&name))),
        )
    };
    let shown = printable(name);
    match found.first() {
        Some(first) if found.len() == 1 => Ok(first.clone()),
        Some(_) => {
            let mut names = found
                .iter()
                .map(|target| format!("{}!{}", capture.module(target.module).name(), target.name));
            Err(Error::new(format!(
                "`{shown}` names {} functions; choose one:{}",
                found.len(),
                list(&mut names)
            )))
        }
        None => {
            let near = nearest(sampled(), name);
            let near = list(
                &mut near
                    .into_iter()
                    .take(5)
                    .map(|id| capture.function_name(id).to_owned()),
            );
            let hint = if near.is_empty() {
                "`orbit report` lists the hottest ones"
            } else {
                "did you mean:"
            };
            Err(Error::new(format!(
                "the capture has no function `{shown}`; {hint}{near}"
            )))
        }
    }
}
