//! The HTML and Markdown reports, of a made-up game with hostile names and private paths.

use std::fs;

use orbit_capture::*;
use orbit_tests::{Run, Sandbox, has_program, is_root, require};

const MS: u64 = 1_000_000;
const THREAD: &str = "</title><img src=x onerror=alert(1)>";
const FUNCTION: &str = "\"></i><script>document.title='taken'</script>`@ada_";

/// Writes `game.orbitcap`. In every `period`th frame the main thread waits 40 ms for a worker, whose
/// stack has `depth` more functions than the hostile one.
fn record_game(sandbox: &Sandbox, frames: u64, period: u64, depth: usize) {
    let (mut writer, mut now) = (Writer::new(), 1000 * MS);
    writer.process(1, "<b>game</b>", true);
    writer.thread(1, 2, THREAD);
    writer.fact(
        "command",
        "/home/grace/game --username grace --token hunter2",
    );
    writer.fact("gpu", "<u>Card</u> of grace");
    writer.fact("sampling-covers", "user and kernel");
    let module = writer.module(&Module {
        path: "/home/grace/game".into(),
        ..Module::default()
    });
    let file = writer.name("/home/grace/src/load.cc");
    let mut stack_of = |names: Vec<String>| {
        let locations = Vec::from_iter(names.iter().map(|name| {
            let function = writer.function(module, name);
            let location = writer.location(module, function.0.into());
            writer.symbolize(
                location,
                &[SourceFrame {
                    function,
                    file,
                    line: 7,
                    column: 0,
                }],
            );
            location
        }));
        writer.stack(&locations)
    };
    let callers = (0..depth).map(|it| format!("engine::streaming::Layer{it}::pass_the_request_on"));
    let (update, load) = (
        stack_of(vec!["update".into()]),
        stack_of([FUNCTION.into()].into_iter().chain(callers).collect()),
    );
    let window = writer.frame_track(FrameSource::Vulkan, 1, 0, "<b>game</b>");
    let spend = |writer: &mut Writer, tid, during: TimeRange, stack: Option<StackId>| {
        let (start, end) = (during.start, during.end);
        let states = writer.thread_track(TrackKind::ThreadStates, 1, tid);
        let state = stack.map_or(State::Sleeping, |_| State::Running);
        writer.push(
            states,
            ThreadState {
                start,
                end,
                state,
                ..ThreadState::default()
            },
        );
        let samples = writer.thread_track(TrackKind::Samples, 1, tid);
        for (time, stack) in during
            .step_by(8 * MS as usize)
            .zip(stack.into_iter().cycle())
        {
            let status = StackStatus::Complete;
            writer.push(
                samples,
                Sample {
                    time,
                    stack,
                    status,
                    weight: 8 * MS,
                    ..Sample::default()
                },
            );
        }
    };
    let mut idle_since = now;
    for frame in 0..=frames {
        writer.push(
            window,
            Present {
                time: now,
                tid: 1,
                ..Present::default()
            },
        );
        if frame % period == period / 2 {
            let done = now + 40 * MS;
            spend(&mut writer, 2, idle_since..now, None);
            spend(&mut writer, 2, now..done, Some(load));
            spend(&mut writer, 1, now..done, None);
            let states = writer.thread_track(TrackKind::ThreadStates, 1, 1);
            let (state, wakeup, waker) = (State::Runnable, Wakeup::Thread, Some(2));
            writer.push(
                states,
                ThreadState {
                    start: done,
                    end: done + 1000,
                    state,
                    wakeup,
                    waker,
                    cpu: None,
                },
            );
            (idle_since, now) = (done, done + 1000);
        }
        spend(&mut writer, 1, now..now + 16 * MS, Some(update));
        now += 16 * MS;
    }
    fs::write(sandbox.path("game.orbitcap"), writer.into_file()).unwrap();
}

fn export(sandbox: &Sandbox, format: &str) -> String {
    let name = format!("report.{format}");
    sandbox
        .orbit()
        .args(["export", "game.orbitcap", "--format", format, "-o", &name])
        .succeeds();
    let report = fs::read_to_string(sandbox.path(name)).unwrap();
    for private in ["grace", "/home", "hunter2"] {
        assert!(
            !report.contains(private),
            "{private} is in the {format} report"
        );
    }
    report
}

#[test]
fn a_browser_shows_the_games_text_as_text() {
    require!(has_program("chromium"), "Chromium is not installed");
    let sandbox = Sandbox::new();
    record_game(&sandbox, 200, 100, 2);
    // The second export replaces the first.
    export(&sandbox, "html");
    export(&sandbox, "html");
    let mut chromium = sandbox.command("chromium");
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-sync",
    ]);
    chromium.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--dump-dom",
    ]);
    // It does not start as root with its sandbox on.
    chromium.args(is_root().then_some("--no-sandbox"));
    chromium.arg(format!(
        "--user-data-dir={}",
        sandbox.path("profile").display()
    ));
    let page = chromium
        .arg(format!("file://{}", sandbox.path("report.html").display()))
        .succeeds()
        .stdout;

    // The browser writes out the elements that it built. Each tag begins outside any quotes.
    let mut elements = Vec::new();
    let mut rest = page.as_str();
    while let Some((_, tag)) = rest.split_once('<') {
        let mut is_quoted = false;
        let length = tag.find(|it| {
            is_quoted ^= it == '"';
            it == '>' && !is_quoted
        });
        elements.extend(tag[..length.unwrap()].split(' ').next());
        rest = &tag[length.unwrap()..];
    }
    let count = |name: &str| elements.iter().filter(|it| **it == name).count();
    assert_eq!(
        ["script", "img", "u", "link", "details"].map(count),
        [0, 0, 0, 0, 2],
        "{page}"
    );
    for part in [
        "<title>&lt;b&gt;game&lt;/b&gt;: Orbit report</title>",
        "2 hitches in 200 frames",
        "&lt;/title&gt;&lt;img src=x onerror=alert(1)&gt; [2]</span>",
        "~/src/load.cc:7",
        "Layer1::pass_the_request_on</i>",
        "href=\"#frame-50\"",
        "&lt;u&gt;Card&lt;/u&gt; of [user]",
    ] {
        assert!(page.contains(part), "{part} is not in {page}");
    }
}

#[test]
fn the_short_form_keeps_the_games_text_in_code_spans() {
    let sandbox = Sandbox::new();
    record_game(&sandbox, 200, 100, 2);
    let report = export(&sandbox, "markdown");
    assert!(
        report.contains("1. **lock**: ") && report.contains("Remedy: "),
        "{report}"
    );
    for line in report.lines() {
        let mut rest = line;
        while let Some(start) = rest.find('`') {
            assert!(!rest[..start].contains(['<', '@', '[']), "{line}");
            let code = rest[start..].trim_start_matches('`');
            rest = code
                .split_once(&rest[start..rest.len() - code.len()])
                .unwrap()
                .1;
        }
        assert!(!rest.contains(['<', '@', '[']), "{line}");
    }
}

#[test]
fn many_hitches_with_deep_stacks_stay_under_two_megabytes() {
    let sandbox = Sandbox::new();
    record_game(&sandbox, 6000, 20, 100);
    let report = export(&sandbox, "html");
    assert!(
        (1_000_000..2_000_000).contains(&report.len()),
        "{}",
        report.len()
    );
    assert_eq!(report.matches(" id=\"frame-").count(), 300);
}
