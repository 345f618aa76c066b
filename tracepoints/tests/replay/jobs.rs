use orbit_capture::Capture;

use crate::machine::*;

const SECOND: u64 = 1_000_000_000;

fn incomplete(capture: &Capture) -> u64 {
    capture
        .losses()
        .iter()
        .filter(|loss| loss.cause.contains("GPU jobs"))
        .map(|it| it.count)
        .sum()
}

#[test]
fn a_job_starts_when_the_one_before_it_on_its_timeline_ends() {
    for family in [AMDGPU, OLD, NEW] {
        let mut machine = FakeKernel::file();
        machine.whole_job(family, job(1), [10, 20, 100]);
        machine.whole_job(
            family,
            Job {
                ring: "sdma0",
                ..job(2)
            },
            [30, 40, 110],
        );
        machine.whole_job(family, job(3), [30, 40, 150]);
        // One that overtakes, as where firmware schedules, waited for nobody.
        machine.whole_job(family, job(4), [50, 60, 120]);
        let expected = [
            ("gfx", [10, 20, 20, 100]),
            ("gfx", [30, 40, 100, 150]),
            ("gfx", [50, 60, 60, 120]),
            ("sdma0", [30, 40, 40, 110]),
        ];
        assert_eq!(jobs(&machine.finish(200)), expected, "{family:?}");
    }
}

#[test]
fn the_kernels_own_job_is_not_charged_to_the_next() {
    let mut machine = FakeKernel::file();
    machine.job(10, 70, AMDGPU[1], job(1));
    machine.job(100, 0, AMDGPU[2], job(1));
    machine.whole_job(AMDGPU, job(2), [20, 30, 150]);
    assert_eq!(jobs(&machine.finish(200)), [("gfx", [20, 30, 100, 150])]);
}

#[test]
fn events_may_come_in_any_order_and_twice() {
    for family in [AMDGPU, OLD, NEW] {
        for order in [
            [0, 1, 2],
            [0, 2, 1],
            [1, 0, 2],
            [1, 2, 0],
            [2, 0, 1],
            [2, 1, 0],
        ] {
            let mut machine = FakeKernel::file();
            for stage in order.into_iter().flat_map(|stage| [stage; 2]).chain(order) {
                machine.job([10, 20, 50][stage], 11, family[stage], job(1));
            }
            let capture = machine.finish(60);
            assert_eq!(
                jobs(&capture),
                [("gfx", [10, 20, 20, 50])],
                "{family:?} {order:?}"
            );
            assert_eq!(incomplete(&capture), 0);
        }
    }
}

#[test]
fn a_job_that_lacks_an_event_is_counted_and_not_invented() {
    for family in [AMDGPU, OLD, NEW] {
        for missing in 0..3 {
            let mut machine = FakeKernel::file();
            for stage in (0..3).filter(|&stage| stage != missing) {
                machine.job([10, 20, 50][stage], 11, family[stage], job(1));
            }
            // The next job has the same address.
            machine.whole_job(
                family,
                Job {
                    address: job(1).address,
                    ..job(2)
                },
                [60, 70, 90],
            );
            let capture = machine.finish(100);
            assert_eq!(
                jobs(&capture),
                [("gfx", [60, 70, 70, 90])],
                "{family:?} {missing}"
            );
            assert_eq!(incomplete(&capture), u64::from(missing != 0));
        }
    }
}

#[test]
fn an_address_does_not_join_two_jobs_across_a_gap() {
    let mut machine = FakeKernel::file();
    machine.job(10, 11, OLD[0], job(1));
    machine.kernel.gpu_gap(50);
    machine.job(60, 70, OLD[1], job(1));
    machine.job(70, 0, OLD[2], job(1));
    assert_eq!(jobs(&machine.finish(100)), []);
}

#[test]
fn two_gpus_with_one_ring_name_have_a_timeline_each() {
    let mut machine = FakeKernel::file();
    let second = Job {
        device: "0000:07:00.0",
        ..job(2)
    };
    machine.whole_job(NEW, job(1), [10, 20, 100]);
    for (time, event) in [
        (30, AMDGPU[0]),
        (31, NEW[0]),
        (40, NEW[1]),
        (41, AMDGPU[1]),
        (150, NEW[2]),
    ] {
        machine.job(time, 11, event, second);
    }
    let expected = [
        ("gfx", [10, 20, 20, 100]),
        ("gfx (0000:07:00.0)", [30, 40, 40, 150]),
    ];
    assert_eq!(jobs(&machine.finish(200)), expected);
}

#[test]
fn a_job_that_never_finishes_is_reported_unless_its_end_may_be_lost() {
    let notices = |end: u64, gap_until: u64| {
        let mut machine = FakeKernel::file();
        machine.job(10, 11, AMDGPU[0], job(1));
        machine.job(20, 70, AMDGPU[1], job(1));
        machine.kernel.gpu_gap(gap_until);
        let capture = machine.finish(end);
        assert_eq!((jobs(&capture).len(), incomplete(&capture)), (0, 1));
        capture
            .notices()
            .iter()
            .filter(|it| it.message.contains("gfx never finished"))
            .count()
    };
    assert_eq!(
        [
            notices(2 * SECOND, 0),
            notices(1000, 0),
            notices(2 * SECOND, 30)
        ],
        [1, 0, 0]
    );
}

#[test]
fn a_long_job_outlives_a_flood_of_other_signals() {
    let mut machine = FakeKernel::file();
    machine.job(10, 11, AMDGPU[0], job(0));
    machine.job(20, 70, AMDGPU[1], job(0));
    let mut signal = encode(&plain_formats()[8], &[("context", Int(40))]);
    for seqno in 0..150_000u64 {
        signal[16..].copy_from_slice(&seqno.to_le_bytes());
        machine.raw(100 + seqno, 0, 0, &signal);
    }
    machine.job(10 * SECOND, 0, AMDGPU[2], job(0));
    assert_eq!(
        jobs(&machine.finish(11 * SECOND)),
        [("gfx", [10, 20, 20, 10 * SECOND])]
    );
}
