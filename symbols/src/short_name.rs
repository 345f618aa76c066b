//! A function's name as people say it, without what only tells overloads and instances apart.

use std::borrow::Cow;

/// What compilers append to the name of a function's specialised copy or rarely run part.
const COPY_SUFFIXES: [&str; 7] = [
    " [clone ",
    ".constprop.",
    ".isra.",
    ".part.",
    ".cold",
    ".lto_priv.",
    ".llvm.",
];

/// What says nothing once the parameters are gone.
const NOISE: [&str; 7] = [
    "(anonymous namespace)::",
    "`anonymous namespace'::",
    "non-virtual thunk to ",
    "virtual thunk to ",
    "::{{closure}}",
    "::{closure#0}",
    "[abi:cxx11]",
];

/// Whether this is the stand-in for a function without a name, such as `game+0x1a40`.
pub fn is_unnamed(name: &str) -> bool {
    let offset = name.rsplit_once("+0x").map(|(_, offset)| offset);
    offset.is_some_and(|it| !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// `name` without template arguments, parameters and the marks of a compiler's copies. It reads
/// C++, Rust, Java and C#. A name that it cannot read comes back whole.
pub fn short_name(name: &str) -> Cow<'_, str> {
    if name.starts_with('[') || is_unnamed(name) || !name.contains(['<', '(', '.', '{', '[']) {
        return name.into();
    }
    let copy = COPY_SUFFIXES.iter().filter_map(|suffix| {
        let (original, rest) = name.split_once(suffix)?;
        // `.cold` must not cut a Java method such as `World.coldStart`.
        (!rest.starts_with(char::is_alphabetic)).then_some(original.len())
    });
    let mut plain = name[..copy.min().unwrap_or(name.len())].to_owned();
    for noise in NOISE {
        plain = plain.replace(noise, "");
    }
    let short = without_brackets(&plain).map(|it| it.replace("{lambda}::operator()", "{lambda}"));
    short
        .filter(|it| !it.is_empty())
        .map_or(name.into(), Cow::Owned)
}

/// `None` if the brackets do not match.
fn without_brackets(mut rest: &str) -> Option<String> {
    let mut short = String::new();
    while let Some(next) = rest.chars().next() {
        if let Some(operator) = operator_at(rest).filter(|_| !ends_in_word(&short)) {
            short.push_str(operator);
            rest = &rest[operator.len()..];
            continue;
        }
        if !matches!(next, '<' | '(' | '{' | '[') {
            short.push(next);
            rest = &rest[next.len_utf8()..];
            continue;
        }
        let (group, after) = rest.split_at(closing(rest)? + 1);
        let inside = &group[1..group.len() - 1];
        rest = after;
        let starts_segment = short.is_empty() || short.ends_with("::");
        match next {
            '{' if inside.starts_with("lambda") => short.push_str("{lambda}"),
            // Mono's `(wrapper managed-to-native) Sound:Play`.
            '(' if short.is_empty() => short.push_str(group),
            '(' => {
                short.truncate(short.trim_end().len());
                rest = without_qualifiers(rest);
            }
            // Java's `World.<init>`, and the names that C# makes up, as in `World:<Update>b__0`.
            '<' if after.starts_with(char::is_alphanumeric) => short.push_str(group),
            '<' if !starts_segment && short.ends_with(['.', ':']) => short.push_str(group),
            '<' if starts_segment && after.starts_with("::") && is_rust_type(&short, inside) => {
                short.push_str(&rust_type(inside));
            }
            '<' => short.truncate(short.trim_end_matches("::").trim_end().len()),
            // .NET's ``List`1[System.Int32]``.
            '[' if short.ends_with(|it: char| it.is_ascii_digit()) => {}
            _ => short.push_str(group),
        }
    }
    Some(short.trim().to_owned())
}

fn ends_in_word(text: &str) -> bool {
    text.ends_with(|it: char| it.is_alphanumeric() || it == '_')
}

/// The C++ operator that `text` begins with, if its symbol could be taken for a bracket.
fn operator_at(text: &str) -> Option<&str> {
    const SYMBOLS: [&str; 7] = ["()", "[]", "<=>", "<<=", "<<", "<=", "<"];
    let rest = text.strip_prefix("operator")?;
    let symbol = SYMBOLS.iter().find(|it| rest.starts_with(**it))?;
    Some(&text[.."operator".len() + symbol.len()])
}

/// Where the bracket that begins `text` is closed.
fn closing(text: &str) -> Option<usize> {
    let (mut open, mut previous) = (Vec::new(), ' ');
    for (at, character) in text.char_indices() {
        // Within other brackets, `<` and `>` may be comparisons.
        let counts_angles = open.last().is_none_or(|it| *it == '>');
        match character {
            '(' => open.push(')'),
            '[' => open.push(']'),
            '{' => open.push('}'),
            '<' if counts_angles => open.push('>'),
            '>' if previous == '-' => {}
            _ if open.last() == Some(&character) => _ = open.pop(),
            _ => {}
        }
        if open.is_empty() {
            return Some(at);
        }
        previous = character;
    }
    None
}

fn without_qualifiers(mut text: &str) -> &str {
    const QUALIFIERS: [&str; 5] = [" const", " volatile", " noexcept", " &", "&"];
    while let Some(rest) = QUALIFIERS.iter().find_map(|it| text.strip_prefix(it)) {
        text = rest;
    }
    text
}

/// Whether `<inside>` after `before` is the type of a Rust method, rather than generic arguments.
fn is_rust_type(before: &str, inside: &str) -> bool {
    before.is_empty() || inside.starts_with("impl ")
}

/// The type in `Type<T> as Trait` or `impl Trait for Type<T>`.
fn rust_type(inside: &str) -> String {
    let inside = inside.strip_prefix("impl ").unwrap_or(inside);
    let own = inside.rsplit(" for ").next().unwrap_or(inside);
    let own = own.split(" as ").next().unwrap_or(own);
    let own = own.trim_start_matches('<');
    own.split('<').next().unwrap_or(own).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_only_tells_overloads_apart_is_left_out() {
        for (name, short) in [
            ("Pool<Job<int>, 4>::run<float>(int) const &", "Pool::run"),
            ("(anonymous namespace)::step(void (*)(int))", "step"),
            ("name[abi:cxx11](int) [clone .cold]", "name"),
            ("update.constprop.0", "update"),
            ("draw.cold", "draw"),
            (
                "World::step(float)::{lambda(int)#1}::operator()(int) const",
                "World::step::{lambda}",
            ),
            ("Vec3::operator<(Vec3 const&) const", "Vec3::operator<"),
            ("operator<< <Stream<char> >(int)", "operator<<"),
            ("Stream<char>::operator>>(int&)", "Stream::operator>>"),
            ("Grid<(1<2)>::operator[](int)", "Grid::operator[]"),
            ("operator new[](unsigned long)", "operator new[]"),
            ("operator new(unsigned long)@plt", "operator new@plt"),
            (
                "<game::World<T> as core::ops::Drop>::drop",
                "game::World::drop",
            ),
            ("game::run::<fn() -> u8>::{closure#0}", "game::run"),
            ("game::<impl Tick for World>::tick", "game::World::tick"),
            ("Game.World:Update (int,string[])", "Game.World:Update"),
            ("Game.World:<Update>b__0 (int)", "Game.World:<Update>b__0"),
            ("Pool`1[System.Int32]::Add(!0)", "Pool`1::Add"),
        ] {
            assert_eq!(short_name(name), short);
        }
    }

    #[test]
    fn other_names_stay_whole() {
        for name in [
            "main",
            "[page fault]",
            "game (1)+0x1a40",
            "libstdc++.so.6+0xa0",
            "game.World.<init>",
            "game.World.coldStart",
            "cut<short(",
            "(é)",
        ] {
            assert_eq!(short_name(name), name);
        }
    }
}
