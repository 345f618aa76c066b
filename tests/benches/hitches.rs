//! How often `orbit explain` is right about hitches whose causes are known.
//!
//! Run it as root, for both tables. `SEED` chooses other hitches. If `KEEP` names a folder, the
//! captures are copied there. Each verdict that is not right is described on standard error.

use std::path::Path;
use std::{env, fs};

use orbit_tests::{Driver, HITCH_KINDS, HITCH_SHAPES, Sandbox, Verdict, is_root};

const HITCHES_PER_SHAPE: &str = "--hitches=70";

fn verdicts(user: &str, sandbox: &Sandbox, seed: u64) -> Vec<Verdict> {
    let mut all = Vec::new();
    for (seed, shape) in (3 * seed..).zip(HITCH_SHAPES) {
        let seed = format!("--seed={seed}");
        let (capture, verdicts) =
            sandbox.record_hitches(&["--shape", shape, &seed, HITCHES_PER_SHAPE]);
        let name = format!("{user}-{shape}.orbitcap");
        if let Some(folder) = env::var_os("KEEP") {
            fs::copy(capture.path(), Path::new(&folder).join(&name)).expect("keep the capture");
        }
        for verdict in verdicts.iter().filter(|verdict| !is_right(verdict)) {
            let (frame, first) = (&verdict.explained["frame"], verdict.causes().first());
            let said = first.map(|cause| format!("{} {}", cause["kind"], cause["summary"]));
            eprintln!(
                "{name} frame {frame}: {:?}\n  but {}",
                &verdict.truth[..],
                said.unwrap_or("missed".into())
            );
        }
        all.extend(verdicts);
    }
    all
}

fn is_right(verdict: &Verdict) -> bool {
    (verdict.causes().first()).is_some_and(|first| Verdict::agree(&verdict.truth[0], first))
}

fn first_kind(verdict: &Verdict) -> &str {
    let kind = verdict
        .causes()
        .first()
        .and_then(|first| first["kind"].as_str());
    kind.unwrap_or("missed")
}

fn print_table(user: &str, verdicts: &[Verdict]) {
    let answers = [&HITCH_KINDS[..], &["unknown", "missed"]].concat();
    println!(
        "\n| Truth ({user}) | {} | Kind and culprit right |",
        answers.join(" | ")
    );
    println!("|---|{}", "---|".repeat(answers.len() + 1));
    for kind in HITCH_KINDS {
        let of_kind: Vec<_> = verdicts
            .iter()
            .filter(|it| it.truth[0].text("kind") == kind)
            .collect();
        let cells = answers.iter().map(|&answer| {
            match of_kind.iter().filter(|it| first_kind(it) == answer).count() {
                0 => String::new(),
                count => count.to_string(),
            }
        });
        let right = of_kind.iter().filter(|it| is_right(it)).count();
        println!(
            "| {kind} | {} | {right} of {} |",
            cells.collect::<Vec<_>>().join(" | "),
            of_kind.len()
        );
    }

    let share = |is_counted: &dyn Fn(&&Verdict) -> bool| {
        100.0 * verdicts.iter().filter(is_counted).count() as f64 / verdicts.len() as f64
    };
    let right = share(&|it| is_right(it));
    let wrong =
        share(&|it| ![it.truth[0].text("kind"), "unknown", "missed"].contains(&first_kind(it)));
    let pairs: Vec<_> = verdicts.iter().filter(|it| it.truth.len() == 2).collect();
    let names_second = |it: &Verdict| {
        it.causes()
            .iter()
            .any(|cause| Verdict::agree(&it.truth[1], cause))
    };
    println!(
        "\n{} hitches: kind and culprit right in {right:.1}%, a wrong kind in {wrong:.1}%. \
         Of {} second causes, {} are named.",
        verdicts.len(),
        pairs.len(),
        pairs.iter().filter(|it| names_second(it)).count(),
    );
}

fn main() {
    let seed = env::var("SEED").map_or(1, |seed| seed.parse().expect("SEED is a number"));
    if is_root() {
        print_table(
            "root",
            &verdicts("root", &Sandbox::new().graphical(Driver::Debian), seed),
        );
    }
    let sandbox = Sandbox::new().unprivileged().graphical(Driver::Debian);
    print_table("ordinary user", &verdicts("user", &sandbox, seed));
}
