//! From the linker's names to the programmer's.

use std::borrow::Cow;
use std::fmt;

/// Substitutions let a short C++ name expand exponentially. Longer results keep their mangled form.
const LONGEST_DEMANGLED: usize = 64 << 10;

const LONGEST_MSVC_NAME: usize = 400;

/// The readable form of a Rust or C++ name, the latter with its parameter list. Other names come back unchanged.
pub fn demangle(name: &str) -> Cow<'_, str> {
    // A stub's `@plt`, or the symbol's version. Microsoft's names have an `@` of their own.
    if let Some(at) = name.find('@').filter(|_| name.starts_with('_')) {
        return format!("{}{}", demangle_one(&name[..at]), &name[at..]).into();
    }
    demangle_one(name)
}

fn demangle_one(name: &str) -> Cow<'_, str> {
    if name.starts_with('?') {
        use msvc_demangler::DemangleFlags as Flags;
        let plain = Flags::NO_ACCESS_SPECIFIERS
            | Flags::NO_FUNCTION_RETURNS
            | Flags::NO_MEMBER_TYPE
            | Flags::NO_MS_KEYWORDS;
        let flags = plain | Flags::NO_CLASS_TYPE | Flags::SPACE_AFTER_COMMA | Flags::HUG_TYPE;
        // This demangler recurses without a limit.
        let demangled =
            (name.len() <= LONGEST_MSVC_NAME).then(|| msvc_demangler::demangle(name, flags).ok());
        return demangled.flatten().map_or(name.into(), Cow::Owned);
    }
    if !name.starts_with("_Z") && !name.starts_with("_R") {
        return name.into();
    }
    // Old-style Rust names are valid C++ too, so Rust goes first.
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        return format!("{rust:#}").into();
    }
    let readable = demangle_cpp(name).or_else(|| demangle_cpp_start(name));
    readable.map_or(name.into(), Cow::Owned)
}

fn demangle_cpp(name: &str) -> Option<String> {
    let options = cpp_demangle::DemangleOptions::new().no_return_type();
    let mut text = BoundedString(String::new());
    let symbol = cpp_demangle::Symbol::new(name).ok()?;
    symbol.structured_demangle(&mut text, &options).ok()?;
    Some(text.0)
}

/// The start of a C++ name whose types the demangler cannot read, as with some `enable_if`s and
/// concepts. A mangled name has its scope and its function first, and those are valid alone.
fn demangle_cpp_start(name: &str) -> Option<String> {
    const LONGEST_START: usize = 2048;
    let ends = (1..=name.len().min(LONGEST_START)).filter(|end| name.is_char_boundary(*end));
    let mut starts = ends.map(|end| name.split_at(end));
    // A nested name ends with `E`, and template arguments begin with `I`.
    let mut whole_names = starts
        .clone()
        .filter(|(start, _)| start.ends_with('E') || !name.starts_with("_ZN"));
    if let Some(function) = whole_names.find_map(|(start, _)| demangle_cpp(start)) {
        return Some(format!("{function}(...)"));
    }
    let before_arguments = |(start, rest): (&str, &str)| {
        rest.starts_with('I')
            .then(|| demangle_cpp(&format!("{start}E")))?
    };
    starts
        .find_map(before_arguments)
        .map(|scope| format!("{scope}<...>"))
}

struct BoundedString(String);

impl fmt::Write for BoundedString {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > LONGEST_DEMANGLED {
            Err(fmt::Error)
        } else {
            Ok(())
        }
    }
}

/// `ns::f(int) const` without its parameter list and qualifiers. A clone's name, `f(int) [clone .cold]`, is left whole.
pub fn without_parameters(name: &str) -> &str {
    let Some(close) = name.rfind(')') else {
        return name;
    };
    let is_qualifier = |word| {
        matches!(
            word,
            "const" | "volatile" | "&" | "&&" | "const&" | "const&&"
        )
    };
    if !name[close + 1..].split_whitespace().all(is_qualifier) {
        return name;
    }
    opening(&name[..=close], b'(', b')').map_or(name, |open| &name[..open])
}

/// `f<int>` without its template arguments.
fn without_arguments(name: &str) -> &str {
    if !name.ends_with('>') {
        return name;
    }
    opening(name, b'<', b'>').map_or(name, |open| name[..open].trim_end_matches("::"))
}

/// The bracket that matches the one which ends `text`.
fn opening(text: &str, open: u8, close: u8) -> Option<usize> {
    let mut depth = 0;
    text.bytes().rposition(|byte| {
        depth += i32::from(byte == close) - i32::from(byte == open);
        depth == 0
    })
}

/// How well `query` names the function `name`. Less is better.
pub(crate) fn match_rank(name: &str, query: &str) -> Option<u8> {
    let unspaced = |text: &str| text.replace(' ', "");
    let query = unspaced(query);
    let bare = without_parameters(name);
    let forms = [name, bare, without_arguments(bare)].map(unspaced);
    let whole = forms.iter().position(|form| *form == query);
    let in_namespace = || {
        forms.iter().any(|form| {
            form.strip_suffix(&query)
                .is_some_and(|rest| rest.ends_with("::"))
        })
    };
    // The compiler may have left only a specialised copy, such as `f.constprop.0`.
    let cloned = || {
        let original = name.split_once(" [clone ").or_else(|| name.split_once('.'));
        original.is_some_and(|(original, _)| match_rank(original, &query).is_some())
    };
    whole
        .map(|form| form as u8)
        .or_else(|| in_namespace().then_some(3))
        .or_else(|| cloned().then_some(4))
}

/// The candidates that `query` names best, by the rules of [`crate::Functions::find`].
pub fn best_matches<'a, T>(candidates: impl Iterator<Item = (T, &'a str)>, query: &str) -> Vec<T> {
    let ranked: Vec<_> = candidates
        .filter_map(|(candidate, name)| Some((match_rank(name, query)?, candidate)))
        .collect();
    let best = ranked.iter().map(|(rank, _)| *rank).min();
    ranked
        .into_iter()
        .filter(|(rank, _)| Some(*rank) == best)
        .map(|(_, candidate)| candidate)
        .collect()
}

/// The candidates whose names are like `query`, the nearest first.
pub fn nearest<'a, T>(candidates: impl Iterator<Item = (T, &'a str)>, query: &str) -> Vec<T> {
    let wanted = last_identifier(query);
    let tolerance = (wanted.len() / 3).clamp(1, 4) + 1;
    let distance = |name: &str| {
        let identifier = last_identifier(name);
        let longer_by = identifier.len().abs_diff(wanted.len());
        let edits = (longer_by <= tolerance)
            .then(|| edit_distance(identifier.as_bytes(), wanted.as_bytes()));
        let edits = edits.filter(|&edits| edits <= tolerance && edits < wanted.len());
        edits.or_else(|| identifier.contains(wanted).then_some(tolerance + longer_by))
    };
    let mut near: Vec<_> = candidates
        .filter_map(|(candidate, name)| Some((distance(name)?, candidate)))
        .collect();
    near.sort_by_key(|(distance, _)| *distance);
    near.into_iter().map(|(_, candidate)| candidate).collect()
}

/// The function's own name: no namespace, template arguments or parameters.
pub(crate) fn last_identifier(name: &str) -> &str {
    let name = name
        .split_once(" [clone ")
        .map_or(name, |(original, _)| original);
    let name = without_arguments(without_parameters(name));
    name.rsplit("::").next().unwrap_or(name).trim()
}

/// How many bytes must be inserted, removed or changed to turn `a` into `b`, ignoring case.
fn edit_distance(a: &[u8], b: &[u8]) -> usize {
    let mut row: Vec<usize> = (0..=b.len()).collect();
    for (i, x) in a.iter().enumerate() {
        let mut diagonal = std::mem::replace(&mut row[0], i + 1);
        for (j, y) in b.iter().enumerate() {
            let changed = diagonal + usize::from(!x.eq_ignore_ascii_case(y));
            diagonal = row[j + 1];
            row[j + 1] = changed.min(diagonal + 1).min(row[j] + 1);
        }
    }
    row[b.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_demangled() {
        for (linkage, readable) in [
            ("main", "main"),
            ("_ZN4game5World4stepEfi", "game::World::step(float, int)"),
            ("_ZNK4game5World4sizeEv", "game::World::size() const"),
            ("_Z3maxIiET_S0_S0_", "max<int>(int, int)"),
            ("_Z4drawv.cold", "draw() [clone .cold]"),
            ("_Znwm@plt", "operator new(unsigned long)@plt"),
            ("_ZN4game4step17h0123456789abcdefE", "game::step"),
            ("_RNvCs1234_4game4step", "game::step"),
            ("_Z4drawv@@GAME_1", "draw()@@GAME_1"),
            (
                "_ZSt4swapIiENSt9enable_ifIXsrSt6__and_IJSt6__not_ISt15__is_tuple_likeIT_EESt21is_move_constructibleIS4_ESt18is_move_assignableIS4_EEE5valueEvE4typeERS4_SE_",
                "std::swap(...)",
            ),
            ("_ZN4game4stepI$$EEvv", "game::step<...>"),
            ("_Z", "_Z"),
            ("_ZN4cut", "_ZN4cut"),
        ] {
            assert_eq!(demangle(linkage), readable);
        }
    }

    #[test]
    fn exact_names_rank_before_partial_ones() {
        let rank = |name| match_rank(name, "step");
        assert_eq!(rank("step"), Some(0));
        assert_eq!(rank("step(void (*)(int)) const"), Some(1));
        assert_eq!(rank("step<a<b> >(int)"), Some(2));
        assert_eq!(rank("(anonymous namespace)::step(int)"), Some(3));
        assert_eq!(rank("step.cold"), Some(4));
        assert_eq!(rank("step(int) [clone .isra.0]"), Some(4));
        assert_eq!(rank("misstep(int)"), None);
        assert_eq!(rank("step(int)::{lambda()#1}::operator()() const"), None);
        assert_eq!(match_rank("f(int, char)", "f(int,char)"), Some(0));
    }
}
