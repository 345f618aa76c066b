//! The ways in which a user may write a function, for `--hook` and `--frame-track`.

use crate::names::{demangle, without_parameters};

/// `FUNCTION` or `MODULE!FUNCTION`, as a user types it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FunctionSpelling<'a> {
    pub module: Option<&'a str>,
    pub function: &'a str,
}

impl<'a> FunctionSpelling<'a> {
    pub fn parse(text: &'a str) -> Self {
        // The `!` of `Vec2::operator!=(Vec2)` separates nothing.
        let qualified = text.split_once('!').filter(|(module, _)| {
            !module.is_empty() && !module.trim_end().ends_with("operator") && !module.contains("::")
        });
        Self {
            module: qualified.map(|(module, _)| module.trim()),
            function: qualified.map_or(text, |(_, function)| function).trim(),
        }
    }

    /// Whether it has wildcards. A C++ name can hold a `*` only among parameters or template
    /// arguments, or as an operator.
    pub fn is_pattern(self) -> bool {
        let name = self.function;
        name.contains('*') && !name.contains(['(', '<']) && !name.contains("operator*")
    }

    /// Whether it is this function's whole name, mangled or not, with or without its parameters. A
    /// copy that the compiler specialised goes by the name of its original.
    pub fn is_full_name_of(self, name: &str) -> bool {
        [name, bare_name(name)].contains(&&*demangle(self.function))
    }

    /// Whether it is this function's full name, that name without its namespace, or a pattern that
    /// fits it. The module is not looked at.
    pub fn means(self, name: &str) -> bool {
        let bare = bare_name(name);
        if self.is_pattern() {
            return fits_pattern(self.function, bare);
        }
        let namespace = bare.strip_suffix(self.function);
        namespace.is_some_and(|it| it.ends_with("::")) || self.is_full_name_of(name)
    }

    /// The key of a capture's fact that names the function for which a recording took this spelling.
    /// There is one wherever [`Self::means`] cannot tell, as for an address or a part of a name.
    pub fn fact_key(self) -> String {
        format!("hooked for {}", self.function)
    }
}

fn bare_name(function: &str) -> &str {
    let original = function.split_once(" [clone ").map(|(name, _)| name);
    without_parameters(original.unwrap_or(function))
}

/// Whether `pattern`, in which each `*` stands for any text, covers the whole of `name`.
pub fn fits_pattern(pattern: &str, name: &str) -> bool {
    let mut parts = pattern.split('*');
    let middle = parts.next().and_then(|first| name.strip_prefix(first));
    let middle = middle.and_then(|rest| rest.strip_suffix(parts.next_back().unwrap_or_default()));
    middle
        .and_then(|middle| parts.try_fold(middle, |rest, part| Some(rest.split_once(part)?.1)))
        .is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn means(spelling: &str, name: &str) -> bool {
        FunctionSpelling::parse(spelling).means(name)
    }

    #[test]
    fn a_pattern_covers_the_whole_name() {
        for (pattern, name) in [
            ("R_*", "R_Draw"),
            ("*", "x"),
            ("*::tick", "A::tick(int)"),
            ("a*b*c", "abbc"),
            ("a*", "a"),
        ] {
            assert!(means(pattern, name), "{pattern} {name}");
        }
        for (pattern, name) in [
            ("R_*", "RB_Draw"),
            ("*::tick", "A::ticks"),
            ("ab*ba", "aba"),
            ("a*c*b", "abcx"),
        ] {
            assert!(!means(pattern, name), "{pattern} {name}");
        }
    }

    #[test]
    fn a_function_has_several_spellings() {
        for spelling in [
            "World::tick(float)",
            "tick",
            "game! World::tick",
            "_ZN5World4tickEf",
        ] {
            assert!(means(spelling, "World::tick(float)"), "{spelling}");
        }
        for spelling in ["World", "ick", "tick(int)", "World!"] {
            assert!(!means(spelling, "World::tick(float)"), "{spelling}");
        }
    }
}
