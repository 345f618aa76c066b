//! The name of a program, from its command line.

pub(crate) fn is_exe(name: &str) -> bool {
    name.to_ascii_lowercase().ends_with(".exe")
}

/// The file name of the first argument or, where that is Wine's loader, of the `.exe` that it runs.
pub(crate) fn from_arguments(arguments: &[String]) -> Option<String> {
    let mut file_names = (arguments.iter()).filter_map(|path| path.rsplit(['/', '\\']).next());
    let first = file_names.next()?;
    let exe = match first.starts_with("wine") && !is_exe(first) {
        true => file_names.find(|name| is_exe(name)),
        false => None,
    };
    Some(exe.unwrap_or(first).to_owned()).filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_windows_game_goes_by_its_exe() {
        let name = |arguments: &[&str]| {
            from_arguments(&Vec::from_iter(arguments.iter().map(|it| it.to_string())))
        };
        assert_eq!(
            name(&[r"Z:\My Games\Long Named Game.exe", "-w"]).unwrap(),
            "Long Named Game.exe"
        );
        assert_eq!(
            name(&["/usr/lib/wine/wine64", "/games/GAME.EXE"]).unwrap(),
            "GAME.EXE"
        );
        assert_eq!(name(&["./editor", "level.exe"]).unwrap(), "editor");
        assert_eq!(name(&[]), None);
    }
}
