//! `report` and `export` agree with the `samples` table.

use orbit_tests::{Run, Sandbox};
use serde_json::Value;

use crate::{holding, play};

/// The node that `path` leads to, in a tree that lists its nodes in order with their depths.
fn node<'a>(tree: &'a Value, path: &[&str]) -> &'a Value {
    let nodes = tree.as_array().unwrap();
    let mut windows = nodes.windows(path.len());
    let found = windows.find(|nodes| nodes.iter().zip(path).all(|(it, name)| it["name"] == *name));
    found
        .unwrap_or_else(|| panic!("no {path:?} in {tree}"))
        .last()
        .unwrap()
}

#[test]
fn every_view_gives_the_same_counts() {
    let sandbox = Sandbox::new().unprivileged();
    let capture = play(&sandbox, &[], &["deep", "2", "child"]);
    let samples = capture.table("samples");
    let under_deep = holding(&samples, "deep").len();
    let in_busy = samples
        .filter(|row| row.text("stack").ends_with(";busy"))
        .len();

    let report = capture.report_with(&["--top-down", "--bottom-up"]);
    assert_eq!(report["samples"]["total"], samples.len());
    let whole = samples.with("status", "complete").len();
    assert_eq!(report["samples"]["unwind_errors"], samples.len() - whole);
    assert_eq!(
        node(&report["functions"], &["deep"])["inclusive"],
        under_deep
    );
    assert_eq!(node(&report["functions"], &["busy"])["exclusive"], in_busy);
    assert_eq!(
        node(&report["top_down"], &["deep"])["inclusive"],
        under_deep
    );
    assert_eq!(node(&report["bottom_up"], &["busy"])["inclusive"], in_busy);

    let folded = capture
        .orbit("export")
        .args(["--format", "folded"])
        .succeeds()
        .stdout;
    let count = |line: &str| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap();
    assert_eq!(folded.lines().map(count).sum::<usize>(), samples.len());
    assert!(folded.contains(";main;deep;deep;deep;busy "), "{folded}");

    let parent = holding(&samples, "deep")[0].text("tid").to_owned();
    let of_parent = capture.report_with(&["--thread", &parent]);
    assert_eq!(
        of_parent["samples"]["total"],
        samples.with("tid", &parent).len()
    );
    for tree in ["--top-down", "--bottom-up"] {
        let text = capture.orbit("report").arg(tree).succeeds().stdout;
        assert!(text.contains("in_child") && text.contains("main"), "{text}");
    }
}
