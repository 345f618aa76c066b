//! Late frames whose thread states begin only when they are overdue.

use orbit_capture::Wakeup;

use super::*;

/// Each frame is 8 ms of work. The special one then stalls for `unseen` and, with states, for `seen`.
fn stalling(unseen: impl Fn(&mut Story), seen: impl Fn(&mut Story)) -> Explanation {
    let story = Story::of_frames(RecordedBy::Root, |story, special| {
        if special {
            story.thinned(MAIN, |story| {
                story.run(MAIN, 8, "update < main");
                unseen(story);
            });
            seen(story);
        } else {
            story.run(MAIN, 8, "update < main");
        }
        story.present(MAIN);
    });
    story.explained()
}

#[test]
fn a_wait_in_progress_began_at_the_last_sample() {
    let explanation = stalling(
        |story| story.skip(MAIN, 12),
        |story| story.sleep(MAIN, 8 * MS, "autosave < main"),
    );
    assert_verdict(&explanation, CauseKind::Sleep, "autosave");
}

#[test]
fn a_loop_of_reads_began_at_the_last_sample_elsewhere() {
    let read = |story: &mut Story, turns| {
        for _ in 0..turns {
            let stack = "sys_read < libc.so.6!read < load < main";
            story.wait(MAIN, MS / 4, stack, Wakeup::Interrupt, None);
        }
    };
    let explanation = stalling(
        |story| {
            read(story, 20);
            story.run(MAIN, 1, "libc.so.6!memcpy < load < main");
            read(story, 20);
        },
        |story| read(story, 30),
    );
    assert_verdict(&explanation, CauseKind::Io, "load");
}

#[test]
fn work_is_known_from_its_samples() {
    let work = |ms| move |story: &mut Story| story.run(MAIN, ms, "find_path < main");
    assert_verdict(&stalling(work(12), work(8)), CauseKind::Cpu, "find_path");
}
