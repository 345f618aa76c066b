//! What the user asks to hook, and how.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use orbit_symbols::FunctionSpelling;
use serde::{Deserialize, Serialize};

/// The hooks of one recording.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct HookOptions {
    pub functions: Vec<Hook>,
    /// `None` takes user-space hooks, and where uprobes are permitted, those for what is left.
    pub method: Option<Method>,
    #[serde(skip)]
    pub(crate) launch: Option<HookLaunch>,
}

/// What hooks need to know of a command that is about to be launched: where its program and
/// libraries will be found, and the name of the socket at which it will wait for its hooks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct HookLaunch {
    pub program: PathBuf,
    pub path: Vec<PathBuf>,
    pub library_path: Vec<PathBuf>,
    pub has_preloads: bool,
    pub gate: String,
}

impl HookOptions {
    pub fn new(functions: Vec<Hook>, method: Option<Method>) -> Self {
        Self {
            functions,
            method,
            launch: None,
        }
    }

    /// Hooks the function that gives a frame track its name, if there is one. The name may be
    /// written in any way that [`Hook::parse`] takes.
    pub fn add_frame_track(&mut self, name: &str) {
        let wanted = Hook {
            may_be_scope: true,
            ..Hook::parse(name)
        };
        let is_hooked = |hook: &Hook| {
            hook.function == wanted.function
                && (wanted.module.is_none() || wanted.module == hook.module)
        };
        if !self.functions.iter().any(is_hooked) {
            self.functions.push(wanted);
        }
    }

    /// Whether nothing says that any of the names is a function's, not even a module before it.
    pub(crate) fn are_all_bare_frame_tracks(&self) -> bool {
        (self.functions.iter()).all(|hook| hook.may_be_scope && hook.module.is_none())
    }

    pub(crate) fn may_all_be_scopes(&self) -> bool {
        self.functions.iter().all(|hook| hook.may_be_scope)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    Uprobes,
    UserSpace,
}

impl FromStr for Method {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        [Self::Uprobes, Self::UserSpace]
            .into_iter()
            .find(|method| method.to_string().eq_ignore_ascii_case(text))
            .ok_or_else(|| "the methods are `uprobes` and `user-space`".to_owned())
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Uprobes => "uprobes",
            Self::UserSpace => "user-space",
        })
    }
}

/// A function to hook, by name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Hook {
    pub function: String,
    /// The file name of the executable or library; `None` looks in all of them.
    pub module: Option<String>,
    /// The name was picked from a list or comes from a preset, and was not typed. It must then
    /// match in full, and if the game lacks it the recording goes ahead with a warning.
    pub exact: bool,
    /// The name was given as a frame track. It may be a scope's or a GPU marker's, so it is no
    /// error if no function has it.
    #[serde(default)]
    pub may_be_scope: bool,
}

impl Hook {
    /// Reads `FUNCTION` or `MODULE!FUNCTION`, as a user types it.
    pub fn parse(text: &str) -> Self {
        let FunctionSpelling { module, function } = FunctionSpelling::parse(text);
        Self {
            function: function.to_owned(),
            module: module.map(file_name),
            exact: false,
            may_be_scope: false,
        }
    }

    /// A function picked from a list. An empty `module` means any.
    pub fn exact(module: &str, function: &str) -> Self {
        let module = (!module.is_empty()).then(|| file_name(module));
        Self {
            function: function.to_owned(),
            module,
            exact: true,
            may_be_scope: false,
        }
    }

    pub(crate) fn spelling(&self) -> FunctionSpelling<'_> {
        FunctionSpelling {
            module: self.module.as_deref(),
            function: &self.function,
        }
    }

    /// Whether it is to be looked for in the module of this file name. Versions do not count, so
    /// `libc`, `libc.so.6` and `libc-2.24.so` are one module.
    pub fn is_in(&self, module: &str) -> bool {
        self.module
            .as_deref()
            .is_none_or(|wanted| without_version(wanted) == without_version(module))
    }
}

fn without_version(file_name: &str) -> &str {
    let Some((stem, _)) = file_name.rsplit_once(".so") else {
        return file_name;
    };
    let is_version = |text: &str| text.chars().all(|c| c.is_ascii_digit() || c == '.');
    stem.rsplit_once('-')
        .filter(|(_, end)| is_version(end))
        .map_or(stem, |(name, _)| name)
}

fn file_name(path: &str) -> String {
    path.rsplit('/').next().unwrap_or(path).to_owned()
}

impl fmt::Display for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.module {
            Some(module) => write!(f, "{module}!{}", self.function),
            None => f.write_str(&self.function),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_is_split_off_but_an_operator_is_not() {
        let hook = Hook::parse("/usr/lib/libx.so! step ");
        assert_eq!(
            (hook.module.as_deref(), &*hook.function),
            (Some("libx.so"), "step")
        );
        for name in ["operator!(Flag)", "Vec2::operator!=(Vec2)", "step"] {
            let hook = Hook::parse(name);
            assert_eq!((hook.module, &*hook.function), (None, name));
        }
        assert_eq!(
            Hook::parse("game!operator!(Flag)").function,
            "operator!(Flag)"
        );
    }
}
