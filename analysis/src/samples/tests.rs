use std::collections::BTreeMap;

use orbit_capture::*;

use super::*;
use crate::Selection;

/// `path` is root first, such as `main a b`; `a+b` is `b` inlined into `a`.
fn stack(writer: &mut Writer, path: &str) -> StackId {
    let in_kernel = |name: &str| name.starts_with("sys_");
    let mut locations = Vec::new();
    for (depth, frame) in path.split(' ').enumerate() {
        let module = writer.module(&Module {
            path: if in_kernel(frame) { "[kernel]" } else { "game" }.into(),
            ..Module::default()
        });
        // Each depth has its own address, as the calls within one function do.
        let address = u64::from(writer.name(frame).0) << 16 | depth as u64;
        let location = writer.location(module, address);
        let inlined = frame.rsplit('+').map(|name| SourceFrame {
            function: writer.function(module, name),
            ..SourceFrame::default()
        });
        let inlined: Vec<_> = inlined.collect();
        writer.symbolize(location, &inlined);
        locations.insert(0, location);
    }
    writer.stack(&locations)
}

/// A path that begins with `?` is an incomplete stack.
fn push(writer: &mut Writer, kind: TrackKind, tid: u32, time: Time, path: &str) {
    let status = match path.starts_with('?') {
        true => StackStatus::StackTooSmall,
        false => StackStatus::Complete,
    };
    let sample = Sample {
        time,
        stack: stack(writer, path.trim_start_matches('?')),
        status,
        weight: 10,
        detail: Some(1),
        is_spinning: false,
    };
    let track = writer.thread_track(kind, 1, tid);
    writer.push(track, sample);
}

/// Sample `n` is at time `n`.
fn capture_of(samples: &[(u32, &str)]) -> Capture {
    let mut writer = Writer::new();
    for (time, &(tid, path)) in (0..).zip(samples) {
        push(&mut writer, TrackKind::Samples, tid, time, path);
    }
    writer.into_capture()
}

fn example() -> Capture {
    capture_of(&[
        (1, "main a+b"),
        (1, "main a b"),
        (1, "main a a a"),
        (2, "main b"),
        (2, "?a b"),
    ])
}

fn outline(capture: &Capture, mut tree: CallTree) -> Vec<String> {
    let mut lines = Vec::new();
    tree.walk(|_, node| {
        let (indent, name) = (" ".repeat(node.depth as usize), node.label.name(capture));
        let (inclusive, exclusive) = (node.inclusive.samples, node.exclusive.samples);
        lines.push(format!("{indent}{name} {inclusive}/{exclusive}"));
        true
    });
    lines
}

fn counts(capture: &Capture, profile: &Profile) -> BTreeMap<String, (u64, u64)> {
    let row = |row: FunctionCost| {
        let counts = (row.inclusive.samples, row.exclusive.samples);
        (row.label.name(capture).into_owned(), counts)
    };
    profile.functions().into_iter().map(row).collect()
}

#[test]
fn top_down_merges_inlined_calls_and_keeps_failures_apart() {
    let capture = example();
    let profile = Profile::new(&capture, &Selection::all(), Measure::Cpu);
    let expected = [
        "all threads 5/0",
        " main 4/0",
        "  a 3/0",
        "   b 2/2",
        "   a 1/0",
        "    a 1/1",
        "  b 1/1",
        " [incomplete: stack copy too small] 1/0",
        "  a 1/0",
        "   b 1/1",
    ];
    assert_eq!(outline(&capture, profile.top_down()), expected);
    let by_thread = outline(&capture, profile.top_down_by_thread());
    assert_eq!(by_thread[1..3], [" thread [1] 3/0", "  main 3/0"]);
    assert_eq!(by_thread[7], " thread [2] 2/0");
    assert_eq!(profile.failures()[&StackStatus::StackTooSmall].samples, 1);
}

#[test]
fn bottom_up_ends_in_threads() {
    let capture = example();
    let tree = Profile::new(&capture, &Selection::all(), Measure::Cpu).bottom_up();
    let expected = [
        "all threads 5/0",
        " b 4/4",
        "  a 3/0",
        "   main 2/0",
        "    thread [1] 2/0",
        "   [incomplete: stack copy too small] 1/0",
        "    thread [2] 1/0",
        "  main 1/0",
        "   thread [2] 1/0",
        " a 1/1",
    ];
    assert_eq!(outline(&capture, tree)[..10], expected);
}

#[test]
fn a_selection_takes_a_range_and_threads() {
    let capture = example();
    let total = |range, threads| {
        Profile::new(
            &capture,
            &Selection {
                threads,
                ..Selection::during(range)
            },
            Measure::Cpu,
        )
        .total()
        .samples
    };
    assert_eq!(total(1..4, None), 3);
    assert_eq!(total(1..4, Some(vec![2])), 1);
    assert_eq!(total(ALL_TIME, Some(vec![])), 0);
}

#[test]
fn nothing_selected_gives_empty_results() {
    let profile = Profile::new(&Capture::default(), &Selection::all(), Measure::Cpu);
    assert!(profile.functions().is_empty() && profile.threads().is_empty());
    for mut tree in [
        profile.top_down(),
        profile.top_down_by_thread(),
        profile.bottom_up(),
    ] {
        assert_eq!(tree.share_of_total(CallTree::ROOT), 0.0);
        assert_eq!(tree.flames(CallTree::ROOT, 0.0).len(), 1);
    }
}

#[test]
fn flames_zoom_and_leave_out_slivers() {
    let capture = example();
    let mut tree = Profile::new(&capture, &Selection::all(), Measure::Cpu).top_down();
    let a = tree.find(1, |label| label.name(&capture) == "a")[0];
    assert_eq!(tree.share_of_parent(a), 0.75);
    let boxes = |flames: Vec<Flame>| -> Vec<_> {
        let thirds = |share: f64| (share * 3.0).round() as u32;
        let place = |flame: &Flame| (flame.depth, thirds(flame.left), thirds(flame.width));
        flames.iter().map(place).collect()
    };
    let wide = [(0, 0, 3), (1, 0, 3), (2, 0, 3), (3, 0, 2)];
    assert_eq!(boxes(tree.flames(a, 0.5)), wide);
    assert_eq!(boxes(tree.flames(a, 0.0))[4..], [(3, 2, 1), (4, 2, 1)]);
}

#[test]
fn reports_agree_with_counting_sample_by_sample() {
    let mut random = fastrand::Rng::with_seed(4);
    let paths: Vec<_> = (0..2000)
        .map(|_| {
            let frames =
                (0..random.u32(1..8)).map(|_| ["a", "b", "c", "a+d", "b+b"][random.usize(..5)]);
            let path = frames.collect::<Vec<_>>().join(" ");
            format!("{}{path}", if random.u32(..5) == 0 { "?" } else { "" })
        })
        .collect();
    let samples: Vec<_> = (paths.iter().map(|path| (random.u32(1..4), &**path))).collect();
    let capture = capture_of(&samples);
    let profile = Profile::new(&capture, &Selection::all(), Measure::Cpu);

    let count = |keep: &dyn Fn(&str) -> bool| paths.iter().filter(|path| keep(path)).count() as u64;
    let mut bottom_up = profile.bottom_up();
    for row in profile.functions() {
        let name = row.label.name(&capture);
        let expected = (
            count(&|it| it.contains(&*name)),
            count(&|it| it.ends_with(&*name)),
        );
        assert_eq!(counts(&capture, &profile)[&*name], expected);
        let stacks = profile.stacks_of(row.label);
        assert_eq!(stacks.map(|it| it.cost.samples).sum::<u64>(), expected.0);
    }
    let mut in_threads = 0;
    bottom_up.walk(|_, node| {
        in_threads += u64::from(!node.has_children()) * node.inclusive.samples;
        true
    });
    assert_eq!(in_threads, 2000);
    let by_thread = profile.top_down_by_thread();
    assert_eq!(by_thread.node(CallTree::ROOT).inclusive, profile.total());
}

#[test]
fn a_wait_takes_only_its_own_stack() {
    let mut writer = Writer::new();
    let track = writer.thread_track(TrackKind::ThreadStates, 1, 1);
    let state = |start, end, state| ThreadState {
        start,
        end,
        state,
        ..ThreadState::default()
    };
    let waits = [100, 300, 500].map(|start| state(start, start + 100, State::Sleeping));
    for wait in waits {
        writer.push(track, state(wait.start - 100, wait.start, State::Running));
        writer.push(track, wait);
    }
    // Just before the first wait, not at all for the second, and in the middle of the third.
    push(
        &mut writer,
        TrackKind::WaitStacks,
        1,
        98,
        "main a sys_futex",
    );
    push(&mut writer, TrackKind::WaitStacks, 1, 550, "main b");
    push(&mut writer, TrackKind::WakeStacks, 2, 199, "main unlock");
    let capture = writer.into_capture();

    let first = wait_stack(&capture, 1, &waits[0]).unwrap();
    assert_eq!(system_call(&capture, &first), Some("futex"));
    assert_eq!(wait_stack(&capture, 1, &waits[1]), None);
    assert_eq!(waker_stack(&capture, 2, 1, 200).unwrap().time, 199);
    assert_eq!(waker_stack(&capture, 2, 1, 400), None);

    let selection = Selection::during(150..580);
    let stacks = Profile::new(&capture, &selection, Measure::Waiting).stacks_of(StackLabel::All);
    let weights = stacks.map(|it| (it.frames[0].name(&capture).into_owned(), it.cost.weight));
    let expected = [("[no stack]", 100), ("b", 80), ("sys_futex", 50)];
    assert!(weights.eq(expected.map(|(name, weight)| (name.to_owned(), weight))));
}
