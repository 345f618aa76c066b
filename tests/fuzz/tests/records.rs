//! A game that writes well-framed records with anything in them. The test plays the game.

use orbit_fuzz::{Rng, extreme, rounds};
use orbit_shared_mem::{Ring, RingKind, hooks, opengl, scopes, vulkan};
use orbit_tests::{LAYER_ONLY, Run, Sandbox, wait_until};

const RECORDS_A_ROUND: usize = 100;
const ROUNDS_A_RECORDING: u64 = 2000;

fn write_anything(ring: &Ring, kinds: &[u16], rng: &mut Rng) {
    let word = |rng: &mut Rng| match rng.u8(..8) {
        0 => extreme(rng),
        1 => rng.u64(..8) << 32 | rng.u64(..40),
        2 | 3 => rng.u64(..8),
        _ => ring.ticks() - rng.u64(..1000),
    };
    let len = [0, 1, 2, 3, 4, 5, 6, 6, 6, 20][rng.usize(..10)];
    let mut bytes = Vec::from_iter((0..len).flat_map(|_| word(rng).to_ne_bytes()));
    bytes.extend(&b"\xffname"[..rng.usize(..6)]);
    let (kind, tag) = (*rng.choice(kinds).unwrap(), word(rng) as u32);
    if let Some(lane) = ring.lane() {
        lane.write_tagged(kind, tag, &(), &bytes);
    }
}

#[test]
fn the_recorder_takes_any_record() {
    let of_instrument = (0..=scopes::VALUE_REAL + 1).chain(hooks::ENTER..=hooks::UNTIMED + 1);
    let rings = [
        (RingKind::Instrument, Vec::from_iter(of_instrument)),
        (
            RingKind::OpenGl,
            Vec::from_iter(0..=opengl::kind::FAULT + 1),
        ),
        (
            RingKind::Vulkan,
            Vec::from_iter(0..=vulkan::kind::FAULT + 1),
        ),
    ];
    let rings = rings.map(|(kind, kinds)| (Ring::create(kind).unwrap(), kinds));
    let (sandbox, rounds) = (Sandbox::new(), rounds(300));
    let capture = sandbox.capture("anything.orbitcap");
    for first in rounds.clone().step_by(ROUNDS_A_RECORDING as usize) {
        let mut orbit = sandbox.command("sh");
        orbit.args([
            "-c",
            r#"ulimit -d 1000000 && ulimit -t 100 && exec "$@""#,
            "sh",
        ]);
        orbit.arg(sandbox.orbit().get_program()).arg("record");
        orbit.args(LAYER_ONLY).arg("-o").arg(capture.path());
        // Each thread's stack counts against the limit.
        orbit.env("RAYON_NUM_THREADS", "2");
        let mut recorder = orbit.arg(format!("--pid={}", std::process::id())).start();
        recorder.wait_for_stderr("recording");
        wait_until("a reader", || rings.iter().all(|it| it.0.is_listening()));
        for round in first..rounds.end.min(first + ROUNDS_A_RECORDING) {
            let mut rng = Rng::with_seed(round);
            let (ring, kinds) = rng.choice(&rings).unwrap();
            (0..RECORDS_A_ROUND).for_each(|_| write_anything(ring, kinds, &mut rng));
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        recorder.signal(libc::SIGINT);
        let outcome = recorder.wait();
        assert!(
            outcome.code() == 0 && !outcome.stderr.contains("panicked"),
            "{outcome}"
        );
        let report = capture.report();
        assert!(report["complete"] == true && report["lost_events"] != 0);
        assert!(!capture.table("calls").is_empty());
    }
}
