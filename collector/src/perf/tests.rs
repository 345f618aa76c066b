//! Sessions against the real kernel, with a shell as the puppet.

use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use super::*;

/// A shell that runs `script` once it is told to go on.
fn waiting_shell(script: &str) -> Child {
    Command::new("sh")
        .args(["-c", &format!("read go; {script}")])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap()
}

fn go(shell: &mut Child) {
    shell.stdin.take().unwrap().write_all(b"\n").unwrap();
}

fn open_or_skip(shell: &mut Child, buffers: &[PerfBuffer]) -> Option<PerfSession> {
    let session = PerfSession::open(PerfTarget::Running(shell.id()), buffers);
    if let Err(error) = &session {
        go(shell);
        shell.wait().unwrap();
        assert!(std::env::var_os("CI").is_none(), "{error}");
        eprintln!("skipped: {error}");
    }
    session.ok()
}

fn faults(bytes: usize, stack_bytes: u32) -> PerfBuffer {
    let event = PerfEvent {
        registers: UNWIND_REGISTERS,
        stack_bytes,
        ..PerfEvent::new(PerfEventKind::PageFaults)
    };
    PerfBuffer {
        bytes,
        events: vec![event],
    }
}

#[test]
fn children_are_followed_in_causal_order() {
    let mut shell = waiting_shell("sleep 0; sleep 0; sleep 0; exit");
    let side_band = PerfBuffer {
        bytes: 64 << 10,
        events: vec![PerfEvent {
            tasks: true,
            mappings: true,
            ..PerfEvent::new(PerfEventKind::Dummy)
        }],
    };
    let Some(mut session) = open_or_skip(&mut shell, &[side_band, faults(256 << 10, 64)]) else {
        return;
    };
    let (mut story, mut samples) = (String::new(), 0);
    let parent = shell.id();
    let mut handle = |record: PerfRecord<'_>| match record.data {
        _ if record.pid == parent => {}
        PerfData::Fork { parent_pid, .. } if parent_pid == parent => story += "fork ",
        PerfData::Comm {
            name: b"sleep",
            exec: true,
        } => story += "exec ",
        PerfData::Mapping(mapping) if mapping.path.ends_with(b"/sleep") => story += "map ",
        PerfData::Exit => story += "exit ",
        PerfData::Sample(sample) => {
            assert_eq!((sample.event, record.buffer), (1, 1));
            assert!(sample.registers().count() > 16 && sample.stack.len() <= 64);
            samples += 1;
        }
        _ => {}
    };
    go(&mut shell);
    let doorbell = crate::pace::FramePace::default().doorbell().unwrap();
    while shell.try_wait().unwrap().is_none() {
        session.wait(&doorbell, Duration::from_millis(5));
        session.drain(&mut handle);
    }
    session.finish(&mut handle);
    assert_eq!(story, "fork exec map exit ".repeat(3));
    assert!(samples > 30, "{samples}");
}

#[test]
fn what_does_not_fit_is_counted_even_at_the_end() {
    let mut shell = waiting_shell("sleep 0; sleep 0; exit");
    let buffers = [faults(256 << 10, 8), faults(0, 4000)];
    let Some(session) = open_or_skip(&mut shell, &buffers) else {
        return;
    };
    go(&mut shell);
    shell.wait().unwrap();
    let (mut kept, mut lost) = ([0_u64; 2], [0; 2]);
    session.finish(|record| match record.data {
        PerfData::Sample(_) => kept[record.buffer] += 1,
        PerfData::Lost { count, .. } => lost[record.buffer] += count,
        _ => {}
    });
    assert_eq!(lost[0], 0);
    assert!(lost[1] > 0);
    // The two events start a moment apart, while the shell may still be loading.
    assert!(kept[0].abs_diff(kept[1] + lost[1]) <= kept[0] / 2);
}

#[test]
fn no_bytes_make_the_parser_panic() {
    let mut random = fastrand::Rng::with_seed(2);
    let event = PerfEvent {
        user_chain: true,
        ..faults(0, 64).events.remove(0)
    };
    let mut parsed = 0;
    for _ in 0..20_000 {
        let word = |_| [random.u64(..), random.u64(..40), 0][random.usize(..3)].to_ne_bytes();
        let bytes: Vec<_> = (0..40).flat_map(word).collect();
        let bytes = &bytes[..random.usize(..=bytes.len())];
        let header = record::PerfHeader::new([random.u8(..16), 0, 0, 0, 0, 0, 0, 0]);
        parsed += usize::from(header.parse(bytes, 0, &event, 0).is_some());
    }
    assert!(parsed > 1000, "{parsed}");
}

#[test]
fn a_process_that_is_gone_is_named() {
    let mut shell = waiting_shell("exit");
    if open_or_skip(&mut shell, &[faults(0, 0)]).is_some() {
        go(&mut shell);
        shell.wait().unwrap();
        let refusal = PerfSession::open(PerfTarget::Running(shell.id()), &[faults(0, 0)]).err();
        assert!(matches!(refusal, Some(PerfError::Gone(pid)) if pid == shell.id()));
    }
}
