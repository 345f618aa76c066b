//! Takes names of users, home folders and secrets out of text that is to be published.

use std::collections::BTreeSet;
use std::ops::Range;

use orbit_capture::{Capture, secrets};

/// The folders that hold one folder for each user, in lower case, and whether that is a home.
const USER_FOLDERS: [(&str, bool); 7] = [
    ("/var/home/", true),
    ("/home/", true),
    ("\\home\\", true),
    ("/users/", true),
    ("\\users\\", true),
    ("/media/", false),
    ("/steam/userdata/", false),
];
/// These names say nothing about a person, and are ordinary words of a verdict.
const SHARED_ACCOUNTS: [&str; 5] = ["root", "nobody", "steamuser", "user", "public"];
const USER: &str = "[user]";

pub(super) struct Redactor {
    /// In lower case.
    users: BTreeSet<String>,
    /// Homes that lie outside the usual folders, such as `/root`.
    homes: Vec<String>,
}

impl Redactor {
    /// The users are whoever makes the report, and those whose homes the capture's paths lead through.
    pub(super) fn new(capture: &Capture) -> Self {
        let paths = capture.modules().map(|(_, it)| it.path.as_str());
        let facts = capture.facts().values().map(String::as_str);
        let names = capture.names().map(|(_, it)| &*it.text);
        let texts = paths
            .chain(facts)
            .chain(names.filter(|it| it.contains(['/', '\\'])));
        let owners = texts.flat_map(|text| {
            let homes = user_folders(text).into_iter().filter(|it| it.is_home);
            homes.map(|it| text[it.name].to_owned())
        });
        let variable = |name| std::env::var(name).ok();
        let present = ["USER", "LOGNAME", "SUDO_USER"]
            .into_iter()
            .filter_map(variable);
        let users = owners.chain(present).map(|it| it.to_ascii_lowercase());
        let home = variable("HOME").map(|it| it.trim_end_matches('/').to_owned());
        Self {
            users: users
                .filter(|it| it.len() > 1 && !SHARED_ACCOUNTS.contains(&it.as_str()))
                .take(100)
                .collect(),
            homes: home
                .into_iter()
                .filter(|it| it.len() > 1)
                .chain(["/root".into()])
                .collect(),
        }
    }

    pub(super) fn redact(&self, text: &str) -> String {
        let mut text = secrets::mask(text).into_owned();
        for home in &self.homes {
            text = replace_words(&text, &home.to_ascii_lowercase(), "~");
        }
        for folder in user_folders(&text).into_iter().rev() {
            match folder.is_home {
                true => text.replace_range(folder.start..folder.name.end, "~"),
                false => text.replace_range(folder.name, USER),
            }
        }
        self.users
            .iter()
            .fold(text, |text, user| replace_words(&text, user, USER))
    }
}

/// Where a text has a path such as `/home/ada`.
struct UserFolder {
    start: usize,
    name: Range<usize>,
    is_home: bool,
}

/// In order, and apart from each other.
fn user_folders(text: &str) -> Vec<UserFolder> {
    let (lower, mut found) = (text.to_ascii_lowercase(), Vec::<UserFolder>::new());
    for (start, _) in lower.match_indices(['/', '\\']) {
        let folder = USER_FOLDERS
            .iter()
            .find(|it| lower[start..].starts_with(it.0));
        let is_new = found.last().is_none_or(|last| last.name.end <= start);
        if let Some(&(folder, is_home)) = folder.filter(|_| is_new) {
            let (from, rest) = (start + folder.len(), &lower[start + folder.len()..]);
            // A name on Windows may have spaces, which only a following folder shows.
            let end = rest
                .find(['/', '\\', '"', ':', ')', ',', ';'])
                .unwrap_or(rest.len());
            let length = match rest[end..].starts_with(['/', '\\']) && folder.contains("users") {
                true => end,
                false => rest[..end].find(' ').unwrap_or(end),
            };
            found.extend((length > 0).then_some(UserFolder {
                start,
                name: from..from + length,
                is_home,
            }));
        }
    }
    found
}

/// Replaces `word`, which is in lower case, wherever it is not part of a longer one.
fn replace_words(text: &str, word: &str, with: &str) -> String {
    let (mut replaced, mut copied) = (String::new(), 0);
    for (start, _) in text.to_ascii_lowercase().match_indices(word) {
        let end = start + word.len();
        if !text[..start].ends_with(char::is_alphanumeric)
            && !text[end..].starts_with(char::is_alphanumeric)
        {
            replaced.extend([&text[copied..start], with]);
            copied = end;
        }
    }
    replaced + &text[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn homes_users_and_secrets_go_and_the_rest_stays() {
        let redactor = Redactor {
            users: ["ada".into()].into(),
            homes: vec!["/root".into()],
        };
        for (text, public) in [
            ("at /home/grace/src/a.cc:7", "at ~/src/a.cc:7"),
            ("read (/var/home/grace) and /root/x", "read (~) and ~/x"),
            (r"C:\Users\Grace Hopper\save", r"C:~\save"),
            ("/run/media/grace/card/game", "/run/media/[user]/card/game"),
            (
                "/saves/Ada_1.sav in adapter",
                "/saves/[user]_1.sav in adapter",
            ),
            ("curl --token hunter2 é", "curl --token [masked] é"),
            ("recorded without root", "recorded without root"),
        ] {
            assert_eq!(redactor.redact(text), public);
        }
    }
}
