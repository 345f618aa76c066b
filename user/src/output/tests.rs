use std::collections::BTreeSet;
use std::os::fd::AsRawFd;
use std::os::unix::fs::symlink;

use super::*;

/// Files that begin with `run`, and are kept.
struct RunLog;

impl OutputKind for RunLog {
    fn description(&self) -> String {
        "a run".into()
    }

    fn judge(&self, earlier: &FileExcerpt) -> EarlierFile {
        match earlier.start.starts_with(b"run") {
            true => EarlierFile::Keep,
            false => EarlierFile::Refuse,
        }
    }
}

fn write(path: &Path, text: &str) -> Result<Option<PathBuf>> {
    write_file(path, &RunLog, |out| out.write_all(text.as_bytes()))
}

/// Each file as `name=contents`, by name.
fn contents(folder: &Path) -> Vec<String> {
    let describe = |entry: fs::DirEntry| {
        let text = fs::read_to_string(entry.path()).unwrap();
        (entry.file_name(), text)
    };
    let files = BTreeSet::from_iter(fs::read_dir(folder).unwrap().flatten().map(describe));
    Vec::from_iter(
        files
            .iter()
            .map(|(name, text)| format!("{}={text}", name.display())),
    )
}

#[test]
fn every_earlier_file_is_kept_and_the_latest_is_called_old() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a");
    fs::write(&path, "").unwrap();
    assert_eq!(write(&path, "run 1"), Ok(None));
    for text in ["run 2", "run 3", "run 4"] {
        assert_eq!(write(&path, text), Ok(Some(folder.path().join("a.old"))));
    }
    let expected = ["a=run 4", "a.old=run 3", "a.old.1=run 1", "a.old.2=run 2"];
    assert_eq!(contents(folder.path()), expected);
}

#[test]
fn other_files_are_neither_replaced_nor_moved() {
    let folder = tempfile::tempdir().unwrap();
    let [path, old] = ["a", "a.old"].map(|name| folder.path().join(name));
    fs::write(&old, "thesis").unwrap();
    let refusal = write(&old, "run 0").unwrap_err().to_string();
    assert!(
        refusal.contains("is not a run; choose another"),
        "{refusal}"
    );
    write(&path, "run 1").unwrap();
    write(&path, "run 2").unwrap();
    assert!(write_file(&path, &RunLog, |_| Err(io::Error::other("it failed"))).is_err());
    let expected = ["a=run 2", "a.old=thesis", "a.old.1=run 1"];
    assert_eq!(contents(folder.path()), expected);
}

#[test]
fn a_link_stays_and_what_it_leads_to_is_judged() {
    let folder = tempfile::tempdir().unwrap();
    let link = folder.path().join("link");
    symlink("real", &link).unwrap();
    write(&link, "run 1").unwrap();
    write(&link, "run 2").unwrap();
    fs::write(&link, "thesis").unwrap();
    assert!(write(&link, "run 3").is_err() && link.is_symlink());
    let expected = ["link=thesis", "real=thesis", "real.old=run 1"];
    assert_eq!(contents(folder.path()), expected);
}

#[test]
fn an_inherited_descriptor_is_written_where_it_stands() {
    let folder = tempfile::tempdir().unwrap();
    let mut log = fs::File::create(folder.path().join("log")).unwrap();
    log.write_all(b"before, ").unwrap();
    write(format!("/dev/fd/{}", log.as_raw_fd()).as_ref(), "run").unwrap();
    log.write_all(b", after").unwrap();
    assert_eq!(contents(folder.path()), ["log=before, run, after"]);
    assert_eq!(write("/dev/null".as_ref(), "run"), Ok(None));
}

#[test]
fn files_that_want_one_name_at_once_each_get_their_own() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("game-1.2.cap");
    let all = ["run 1", "run 2", "run 3"].map(|text| {
        let mut new = NewFile::create(&path, &RunLog).unwrap();
        new.file.write_all(text.as_bytes()).unwrap();
        new.file.lock().unwrap();
        new
    });
    let kinds: [Option<&dyn OutputKind>; 3] = [None, None, Some(&RunLog)];
    let published = all
        .into_iter()
        .zip(kinds)
        .map(|(new, kind)| new.publish_anyhow(kind).unwrap());
    let _open = Vec::from_iter(published);
    let expected = [
        "game-1.2.cap=run 1",
        "game-1.2_2.cap=run 2",
        "game-1.2_3.cap=run 3",
    ];
    assert_eq!(contents(folder.path()), expected);
}
