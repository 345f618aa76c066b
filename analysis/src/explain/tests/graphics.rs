//! Time inside Vulkan calls, and what bounds ordinary frames.

use orbit_capture::Wakeup;

use super::super::Bound;
use super::*;

const IN_DRIVER: &str =
    "sys_ioctl < libvulkan_radeon.so!wait < libOrbitVulkanLayer.so!call < draw < main";

/// The special frame spends 40 ms more inside its present, as `inside` tells.
fn slow_present(recorder: RecordedBy, inside: impl Fn(&mut Story)) -> Explanation {
    let story = Story::of_frames(recorder, |story, special| {
        story.run(MAIN, 8, "update < main");
        if special {
            story.inside(MAIN, "vkQueuePresentKHR", &inside);
        }
        story.present(MAIN);
    });
    story.explained()
}

#[test]
fn a_wait_for_the_display_server_is_the_swapchain() {
    let explanation = slow_present(RecordedBy::Root, |story| {
        story.wait(MAIN, 40 * MS, IN_DRIVER, Wakeup::Thread, Some(OUTSIDER));
    });
    assert_verdict(&explanation, CauseKind::Present, "vkQueuePresentKHR");
}

#[test]
fn an_overlays_work_inside_the_present_is_not_the_swapchain() {
    let overlay = "libhud.so!read_sensor < libOrbitVulkanLayer.so!present < main";
    let works = slow_present(RecordedBy::Root, |story| story.run(MAIN, 40, overlay));
    assert_verdict(&works, CauseKind::Cpu, "libhud.so: read_sensor");
    let sleeps = slow_present(RecordedBy::Root, |story| {
        story.sleep(MAIN, 40 * MS, overlay)
    });
    assert_verdict(&sleeps, CauseKind::Sleep, "libhud.so: read_sensor");
}

#[test]
fn a_compile_on_a_drivers_thread_is_not_the_swapchain() {
    for recorder in BOTH_RECORDERS {
        let explanation = slow_present(recorder, |story| {
            story.wait_for(DRIVER, MAIN, "libvulkan_lvp.so!queue");
            story.run(
                DRIVER,
                40,
                "libLLVM-15.so!optimize < libvulkan_lvp.so!queue",
            );
            story.wait_for(MAIN, DRIVER, "libvulkan_lvp.so!wait < main");
        });
        assert_verdict(
            &explanation,
            CauseKind::Pipeline,
            "the driver's shader compiler",
        );
    }
}

#[test]
fn a_drivers_thread_without_a_core_is_not_the_swapchain() {
    let explanation = slow_present(RecordedBy::Root, |story| {
        story.wait_for(DRIVER, MAIN, "libvulkan_lvp.so!queue");
        story.lose_core(DRIVER, 40, OUTSIDER);
        story.run_briefly(DRIVER);
        story.wait_for(MAIN, DRIVER, "libvulkan_lvp.so!wait < main");
    });
    assert_verdict(&explanation, CauseKind::Preempted, "backup");
}

#[test]
fn a_wait_beside_new_work_is_unknown_and_says_what_was_seen() {
    let explanation = slow_present(RecordedBy::Root, |story| {
        story.wait_for(WORKER, MAIN, "next_job < worker");
        story.run(WORKER, 38, "upload_textures < worker");
        story.wait(MAIN, 40 * MS, IN_DRIVER, Wakeup::Interrupt, None);
    });
    let cause = assert_verdict(&explanation, CauseKind::Unknown, "");
    assert!(cause.summary.contains("upload_textures"), "{cause:#?}");
}

#[test]
fn a_wait_for_the_gpu_goes_to_the_marker_that_grew() {
    for recorder in BOTH_RECORDERS {
        for call in [
            "vkWaitForFences",
            "vkAcquireNextImageKHR",
            "vkQueueSubmit",
            "polling",
        ] {
            let story = Story::of_frames(recorder, |story, special| {
                story.run(MAIN, 2, "update < main");
                let ns = story.submit(
                    MAIN,
                    &[("shadows", if special { 30 } else { 2 }), ("sky", 6)],
                );
                match call {
                    "polling" => story.run(
                        MAIN,
                        ns / MS,
                        "libOrbitVulkanLayer.so!get_fence_status < main",
                    ),
                    _ => story.inside(MAIN, call, |story| {
                        story.wait(MAIN, ns, IN_DRIVER, Wakeup::Interrupt, None)
                    }),
                }
                story.present(MAIN);
            });
            let explanation = story.explained();
            let cause = assert_verdict(&explanation, CauseKind::Gpu, "shadows");
            assert!(
                cause.summary.ends_with("took 30.0 ms instead of 2.00 ms"),
                "{cause:#?}"
            );
            assert_eq!(explanation.bound, Bound::Gpu, "{recorder:?} {call}");
        }
    }
}

/// The bound and the milliseconds of headroom on the CPU and the GPU, of a game whose GPU works while
/// it `waits` and while its CPU prepares the next frame.
fn bound(
    cpu_ms: u64,
    gpu_ms: u64,
    waits: impl Fn(&mut Story),
) -> (Bound, Option<u64>, Option<u64>) {
    let story = Story::of_frames(RecordedBy::Root, |story, _| {
        story.run(MAIN, cpu_ms, "update < main");
        story.submit(MAIN, &[("scene", gpu_ms)]);
        story.present(MAIN);
        waits(story);
    });
    let explanation = story.explained();
    assert_eq!(explanation.hitches, []);
    let ms = |ns: Option<u64>| ns.map(|ns| (ns + MS / 2) / MS);
    (
        explanation.bound,
        ms(explanation.headroom.cpu_ns),
        ms(explanation.headroom.gpu_ns),
    )
}

#[test]
fn a_vsynced_game_is_bound_by_presentation_whichever_call_waits() {
    for call in ["vkQueuePresentKHR", "vkWaitForFences"] {
        let vsync = |story: &mut Story| {
            let ns = story.until_refresh(MAIN);
            story.inside(MAIN, call, |story| {
                story.wait(MAIN, ns, IN_DRIVER, Wakeup::Interrupt, None)
            });
        };
        assert_eq!(bound(9, 6, vsync), (Bound::Presentation, Some(7), Some(10)));
    }
}

#[test]
fn limiters_are_known_whether_they_sleep_or_spin_and_wherever_they_are() {
    let sleeps = |story: &mut Story| story.sleep_to_refresh(MAIN, "limit < main");
    let spins = |story: &mut Story| story.run(MAIN, 11, "libc.so.6!clock_gettime < limit < main");
    let overlay = |story: &mut Story| {
        let caller = "libMangoHud.so!limit < libOrbitVulkanLayer.so!present < main";
        story.inside(MAIN, "vkQueuePresentKHR", |story| {
            story.sleep_to_refresh(MAIN, caller)
        });
    };
    let expected = (Bound::Limiter, Some(11), Some(12));
    assert_eq!(
        [
            bound(5, 4, sleeps),
            bound(5, 4, spins),
            bound(5, 4, overlay)
        ],
        [expected; 3]
    );
}

#[test]
fn an_uncapped_game_is_bound_by_its_busier_side() {
    assert_eq!(bound(10, 6, |_| {}), (Bound::Cpu, Some(0), Some(4)));
    let waits = |story: &mut Story| {
        story.inside(MAIN, "vkQueuePresentKHR", |story| {
            story.wait(MAIN, 6 * MS, IN_DRIVER, Wakeup::Interrupt, None)
        });
    };
    assert_eq!(bound(4, 10, waits), (Bound::Gpu, Some(6), Some(0)));
}

#[test]
fn a_display_server_without_a_core_is_not_the_swapchain() {
    let explanation = slow_present(RecordedBy::Root, |story| {
        story.fill_cores(MAIN, 40, OUTSIDER);
        story.wait(MAIN, 40 * MS, IN_DRIVER, Wakeup::Thread, Some(OUTSIDER + 1));
    });
    let cause = assert_verdict(&explanation, CauseKind::Preempted, "backup");
    assert_eq!(cause.confidence, Confidence::Inferred);
}

#[test]
fn a_program_that_gives_way_to_the_game_did_not_starve_the_display_server() {
    let explanation = slow_present(RecordedBy::Root, |story| {
        story.wait_for(AUDIO, MAIN, "mix");
        (0..7).for_each(|_| story.sleep(AUDIO, 5 * MS, "mix"));
        story.fill_cores(MAIN, 40, OUTSIDER);
        story.wait(MAIN, 40 * MS, IN_DRIVER, Wakeup::Thread, Some(OUTSIDER + 1));
    });
    assert_verdict(&explanation, CauseKind::Present, "vkQueuePresentKHR");
}

#[test]
fn the_breakdown_of_a_frame_is_checked_against_its_samples_too() {
    let story = Story::of_frames(RecordedBy::User, |story, special| {
        story.run(MAIN, 8, "update < main");
        if special {
            story.inside(MAIN, "vkQueuePresentKHR", |story| {
                story.wait_for(DRIVER, MAIN, "libvulkan_lvp.so!queue");
                story.run(DRIVER, 40, "libLLVM-15.so!optimize");
                story.wait_for(MAIN, DRIVER, "libvulkan_lvp.so!wait < main");
            });
        }
        story.present(MAIN);
    });
    let capture = story.into_capture();
    let track = &crate::frames::frame_tracks(&capture)[0];
    let frame = crate::explain::Explainer::new(&capture, track, None).explain_frame(SPECIAL);
    assert_eq!(frame.breakdown[0].kind, CauseKind::Pipeline);
}

#[test]
fn a_wait_for_the_gpu_that_other_frames_lack_is_named_by_its_call() {
    let first_cause = |waits_in_every_frame: bool| {
        let story = Story::of_frames(RecordedBy::Root, |story, special| {
            story.run(MAIN, 8, "update < main");
            if special || waits_in_every_frame {
                let ns = if special { 40 * MS } else { MS };
                story.inside(MAIN, "vkQueueWaitIdle", |story| {
                    story.wait(MAIN, ns, IN_DRIVER, Wakeup::Interrupt, None);
                });
            }
            story.present(MAIN);
        });
        causes(&story.explained())[0].clone()
    };
    let new = first_cause(false);
    assert_eq!(
        new.summary,
        "waited for the GPU in vkQueueWaitIdle under draw (draw.cc:7)"
    );
    assert!(new.remedy.contains("do not let draw wait"), "{new:#?}");
    assert!(first_cause(true).remedy.contains("Lower the resolution"));
}
