//! The manual's links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};

use orbit_tests::repository;

fn pages_in(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|it| it.unwrap().path());
    let pages = paths.filter(|path| path.extension() == Some("md".as_ref()));
    pages.collect()
}

/// Whether the page has a heading that GitHub gives this anchor.
fn has_anchor(page: &Path, anchor: &str) -> bool {
    let text = fs::read_to_string(page).unwrap();
    let mut headings = text.lines().filter(|line| line.starts_with('#'));
    headings.any(|heading| {
        let mut title = heading.trim_start_matches(['#', ' ']).to_lowercase();
        title.retain(|c| c.is_alphanumeric() || " -_".contains(c));
        title.replace(' ', "-") == anchor
    })
}

#[test]
fn every_link_leads_to_a_file_and_to_a_heading_in_it() {
    let folders = ["", "docs", "docs/benchmarks", "docs/internals"];
    let mut broken = Vec::new();
    for page in folders
        .iter()
        .flat_map(|it| pages_in(&repository().join(it)))
    {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|it| it.split_once(')'));
        for (link, _) in links.filter(|(link, _)| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => page.clone(),
                _ => page.with_file_name(file),
            };
            if !target.exists() || !(anchor.is_empty() || has_anchor(&target, anchor)) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
