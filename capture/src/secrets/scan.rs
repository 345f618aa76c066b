//! Finds where the credentials are in a text, in time that grows with its length.
//!
//! The text may be a command line, a shell script within one, a URL, JSON, or a message that quotes any
//! of them. Where the bounds of a program's arguments are known, a NUL ends each argument.

use std::ops::Range;

use super::names::{Secrecy, is_token};

const QUOTES: [char; 3] = ['"', '\'', '`'];

fn is_separator(letter: char) -> bool {
    letter == '\0' || letter.is_ascii_whitespace()
}

fn is_in_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "_-.".contains(letter)
}

/// The credentials' places, in order and without overlaps.
pub(super) fn find_secrets(text: &str) -> Vec<Range<usize>> {
    let mut found = named_secrets(text);
    found.extend(url_passwords(text));
    found.retain(|secret| !secret.is_empty());
    found.sort_by_key(|secret| secret.start);
    found.dedup_by(|next, kept| {
        let overlaps = next.start <= kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    found
}

/// Visits each run of letters that could be a name, and asks what follows it.
fn named_secrets(text: &str) -> Vec<Range<usize>> {
    let (mut found, mut at, mut previous) = (Vec::new(), 0, "");
    while let Some(skipped) = text[at..].find(is_in_name) {
        let start = at + skipped;
        at = end_of(text, start, |letter| !is_in_name(letter));
        let name = NameCandidate {
            text,
            place: start..at,
            previous,
        };
        previous = &text[start..at];
        if let Some(secret) = name.secret() {
            at = at.max(secret.end);
            found.push(secret);
        }
    }
    found
}

/// The place of the first letter from `start` on that `is_end` takes, or the end of the text.
fn end_of(text: &str, start: usize, is_end: impl FnMut(char) -> bool) -> usize {
    text[start..].find(is_end).map_or(text.len(), |n| start + n)
}

/// What may be the name of an option, a variable, a parameter or a field, in its surroundings.
struct NameCandidate<'a> {
    text: &'a str,
    /// With its leading dashes.
    place: Range<usize>,
    /// The name before it.
    previous: &'a str,
}

impl NameCandidate<'_> {
    fn spelling(&self) -> &str {
        &self.text[self.place.clone()]
    }

    fn before(&self) -> &str {
        &self.text[..self.place.start]
    }

    fn after(&self) -> &str {
        &self.text[self.place.end..]
    }

    /// The credential that this name announces, or that it is.
    fn secret(&self) -> Option<Range<usize>> {
        if is_token(self.spelling()) {
            return Some(self.place.clone());
        }
        self.positional_secret().or_else(|| {
            let secrecy = Some(Secrecy::of(self.spelling())).filter(|it| *it != Secrecy::Public)?;
            let value = self.value()?;
            secrecy.hides(&self.text[value.clone()]).then_some(value)
        })
    }

    /// Credentials that only their position gives away.
    fn positional_secret(&self) -> Option<Range<usize>> {
        let (text, end) = (self.text, self.place.end);
        match self.spelling() {
            // Steam's `-login USER PASSWORD`, and SteamCMD's `+login`.
            "-login" | "login" if self.is_option() => next_word(text, next_word(text, end)?.end),
            "-p" if self.previous == "sshpass" => next_word(text, end),
            "Bearer" => next_word(text, end),
            // curl's `--user NAME:PASSWORD`.
            "-u" | "--user" => {
                let word = next_word(text, end)?;
                Some(word.start + text[word.clone()].find(':')? + 1..word.end)
            }
            // `steam://connect/HOST:PORT/PASSWORD`.
            "connect" if self.before().ends_with("steam://") && self.after().starts_with('/') => {
                let host_end = end_of(text, end + 1, |it| it == '/' || is_separator(it));
                let has_password = text[host_end..].starts_with('/');
                has_password.then(|| value_at(text, host_end + 1, ""))
            }
            _ => None,
        }
    }

    /// Whether it is written as `-name`, `--name`, a console command's `+name` or Windows's `/name`, or
    /// follows id Tech's `+set`.
    fn is_option(&self) -> bool {
        let is_word_start = |before: &str| {
            let last = before.chars().next_back();
            last.is_none_or(|it| is_separator(it) || QUOTES.contains(&it) || it == '=')
        };
        let is_set = ["set", "seta", "sets", "setu"].contains(&self.previous);
        match self.before().strip_suffix(['+', '/']) {
            Some(before) => is_word_start(before),
            None => is_word_start(self.before()) && (self.spelling().starts_with('-') || is_set),
        }
    }

    /// Whether it begins one of a program's arguments, which is not the script of `sh -c`.
    fn begins_argument(&self) -> bool {
        let before = self.before().trim_end_matches(['+', '/']);
        let is_script = ["-c", "-lc", "-ec", "-ic", "-xc"].contains(&self.previous);
        before.ends_with('\0') && !is_script
    }

    /// The value that is given to this name, in any of the usual ways.
    fn value(&self) -> Option<Range<usize>> {
        let (text, end, after) = (self.text, self.place.end, self.after());
        let unquoted = after.trim_start_matches(['\\', '"', '\'']);
        let past = |rest: &str| text.len() - rest.len();
        if after.starts_with('=') {
            Some(match self.before().ends_with(['?', '&']) {
                true => value_at(text, end + 1, "&#"),
                false if self.begins_argument() => end + 1..end_of(text, end + 1, |it| it == '\0'),
                false => value_at(text, end + 1, ""),
            })
        } else if let Some(rest) = after.strip_prefix(':') {
            self.value_after_colon(rest)
        } else if let Some(rest) = unquoted.strip_prefix(':') {
            // A field of JSON, whose value may be in a list.
            let value = rest.trim_start_matches(' ');
            let item = value
                .strip_prefix('[')
                .filter(|it| it.starts_with(['"', '\\']));
            Some(value_at(text, past(item.unwrap_or(value)), ",}"))
        } else {
            next_word(text, past(unquoted)).filter(|_| self.is_option())
        }
    }

    /// `token:X` and HTTP's headers have a value. `Token::parse` and the prose of "cannot read the
    /// token: it is missing" have none.
    fn value_after_colon(&self, rest: &str) -> Option<Range<usize>> {
        let name = self.spelling().to_ascii_lowercase();
        let start = self.text.len() - rest.trim_start_matches(' ').len();
        let is_in_path = self.before().ends_with('/') && !self.is_option();
        if is_in_path || rest.starts_with([':', '/']) {
            None
        } else if name.ends_with("authorization") || name == "cookie" || name.starts_with("x-") {
            let is_end = |it| it == '\0' || it == '\n' || QUOTES.contains(&it);
            Some(start..end_of(self.text, start, is_end))
        } else {
            (!rest.starts_with(' ')).then(|| value_at(self.text, start, ""))
        }
    }
}

/// The word after the separators at `at`, unless it is another option.
fn next_word(text: &str, at: usize) -> Option<Range<usize>> {
    let word = if text[at..].starts_with('\0') {
        at + 1..end_of(text, at + 1, |letter| letter == '\0')
    } else {
        let start = end_of(text, at, |letter| !letter.is_ascii_whitespace());
        (start > at).then(|| value_at(text, start, ""))?
    };
    // A token in Base64 can begin with a dash too, but has digits and both cases.
    let name = text[word.clone()].split('=').next().unwrap_or_default();
    let has = |test: fn(char) -> bool| name.contains(test);
    let is_random = has(char::is_numeric) && has(char::is_uppercase) || name.len() > 32;
    let is_option = name.starts_with("--") || name.starts_with(['-', '+']) && !is_random;
    (!is_option).then_some(word)
}

/// The value that begins at `start`: what is between its quotes, or else all up to a separator or one
/// of `stops`.
fn value_at(text: &str, start: usize, stops: &str) -> Range<usize> {
    // Quotes within a quoted script have a backslash in front.
    let quotes = ["\"", "'", "\\\""];
    let quote = quotes.into_iter().find(|it| text[start..].starts_with(it));
    let start = start + quote.map_or(0, str::len);
    let mut is_escaped = false;
    let mut letters = text[start..].char_indices();
    let end = letters.find(|&(offset, letter)| {
        let is_end = match quote {
            Some(quote) => text[start + offset..].starts_with(quote),
            None => is_separator(letter) || stops.contains(letter),
        };
        let is_literal = is_escaped;
        is_escaped = letter == '\\' && !is_literal;
        letter == '\0' || is_end && !is_literal
    });
    let value = &text[start..end.map_or(text.len(), |(offset, _)| start + offset)];
    // These close the script or the command that the value is in.
    let value = value.trim_end_matches(|it| quote.is_none() && (QUOTES.contains(&it) || it == ';'));
    start..start + value.len()
}

/// The passwords in `USER:PASSWORD@HOST`, and the tokens in `https://TOKEN@HOST`.
fn url_passwords(text: &str) -> Vec<Range<usize>> {
    let is_bound = |it: char| is_separator(it) || QUOTES.contains(&it) || it == '/' || it == '\\';
    let (mut found, mut start) = (Vec::new(), 0);
    for part in text.split(is_bound) {
        let before = &text[..start];
        if let Some((user, _host)) = part.rsplit_once('@') {
            let is_web = before.ends_with("http://") || before.ends_with("https://");
            match user.find(':') {
                // `std::mutex::lock@GLIBCXX` is a symbol.
                Some(colon) if user[colon..].starts_with("::") => {}
                Some(colon) => found.push(start + colon + 1..start + user.len()),
                None if is_web => found.push(start..start + user.len()),
                None => {}
            }
        }
        // Every bound is one byte long.
        start += part.len() + 1;
    }
    found
}
