//! The ring between real threads and real processes.

use std::collections::HashMap;
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Barrier, Mutex, MutexGuard, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use orbit_shared_mem::{
    Geometry, LaneEvent, MAX_PAYLOAD, OpenError, ReadFrom, Ring, RingKind, RingReader, RingSetting,
    RingSettings,
};

const LANE_BYTES: u32 = 128 << 10;

/// A fork renews every ring of the process, and copies locks as they are, so tests take turns.
fn small_ring(lanes: u32) -> (&'static Ring, MutexGuard<'static, ()>) {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let geometry = Geometry {
        lanes,
        lane_bytes: LANE_BYTES,
    };
    (
        Ring::with_geometry(RingKind::Vulkan, geometry).unwrap(),
        turn,
    )
}

fn listen(ring: &Ring) -> RingReader {
    RingReader::open(ring.fd(), ReadFrom::Now, &RingSettings::default()).unwrap()
}

fn file_of(ring: &Ring) -> File {
    File::from(ring.fd().try_clone_to_owned().unwrap())
}

/// Writes a record whose length and contents follow from its number.
fn write_numbered(ring: &Ring, number: u64) -> bool {
    ring.write(1, &number, &[number as u8; 70][..number as usize % 70])
}

#[derive(Default)]
struct RecordCounts {
    numbers: HashMap<u32, Vec<u64>>,
    dropped: u64,
    ended: usize,
}

impl RecordCounts {
    fn drain(&mut self, reader: &mut RingReader) -> &Self {
        reader.drain(|tid, event| match event {
            LaneEvent::Record(record) => {
                let (number, tail) = record.parse::<u64>().unwrap();
                assert_eq!(tail, &[number as u8; 70][..number as usize % 70]);
                self.numbers.entry(tid).or_default().push(number);
            }
            LaneEvent::Dropped { count, .. } => self.dropped += count,
            LaneEvent::ThreadEnd => self.ended += 1,
            LaneEvent::ThreadStart { .. } => {}
            LaneEvent::Damaged => panic!("a lane is damaged"),
        });
        self
    }

    fn read(&self) -> u64 {
        self.numbers
            .values()
            .map(|numbers| numbers.len() as u64)
            .sum()
    }

    fn all(&self) -> Vec<u64> {
        self.numbers.values().flatten().copied().collect()
    }
}

fn thread_id() -> u32 {
    // SAFETY: the call has no arguments.
    unsafe { libc::gettid() as u32 }
}

fn wait_until(mut done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !done() {
        assert!(Instant::now() < deadline, "waited for a minute");
        thread::sleep(Duration::from_millis(1));
    }
}

/// A forked process that is killed when dropped.
struct Child(libc::pid_t);

impl Child {
    fn fork(run: impl FnOnce()) -> Self {
        // SAFETY: no other test is running, and the child never returns to the harness.
        match unsafe { libc::fork() } {
            0 => {
                let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(run));
                // SAFETY: ends the child without running the parent's exit handlers.
                unsafe { libc::_exit(0) }
            }
            pid => Self(pid),
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // SAFETY: the process is our own child, which has not been waited for.
        unsafe {
            libc::kill(self.0, libc::SIGKILL);
            libc::waitpid(self.0, std::ptr::null_mut(), 0);
        }
    }
}

#[test]
fn many_writers_and_a_slow_reader_account_for_every_record() {
    const THREADS: u64 = 16;
    const EACH: u64 = 30_000;
    let (ring, _turn) = small_ring(32);
    let (mut reader, mut tally) = (listen(ring), RecordCounts::default());
    let write = move || {
        let written = (0..EACH).filter(|&number| {
            if number % 3000 == 0 {
                thread::sleep(Duration::from_millis(10));
            }
            write_numbered(ring, number)
        });
        (thread_id(), written.collect::<Vec<_>>())
    };
    let writers: Vec<_> = (0..THREADS).map(|_| thread::spawn(write)).collect();
    while !writers.iter().all(|writer| writer.is_finished()) {
        thread::sleep(Duration::from_millis(25));
        tally.drain(&mut reader);
    }
    let mut written: HashMap<_, _> = writers.into_iter().map(|w| w.join().unwrap()).collect();
    written.retain(|_, numbers| !numbers.is_empty());
    tally.drain(&mut reader);
    assert!(
        tally.numbers == written,
        "each thread's records arrive whole and in order"
    );
    assert!(tally.dropped > 0 && tally.read() > 0);
    assert_eq!(tally.read() + tally.dropped, THREADS * EACH);
}

#[test]
fn a_reader_that_keeps_up_loses_nothing_over_many_laps() {
    let (ring, _turn) = small_ring(1);
    let (mut reader, mut tally) = (listen(ring), RecordCounts::default());
    let mut random = fastrand::Rng::with_seed(1);
    let mut next_drain = 0;
    for number in 0..100_000 {
        assert!(write_numbered(ring, number));
        if number == next_drain {
            tally.drain(&mut reader);
            next_drain += if random.u8(..20) == 0 {
                1500
            } else {
                random.u64(1..5)
            };
        }
    }
    assert_eq!(
        tally.drain(&mut reader).all(),
        (0..100_000).collect::<Vec<_>>()
    );
}

#[test]
fn a_thread_that_writes_in_bursts_keeps_to_the_start_of_its_lane() {
    let (_, _turn) = small_ring(1);
    let ring = Ring::create(RingKind::Instrument).unwrap();
    let mut reader = listen(ring);
    for number in 0..100_000 {
        assert!(write_numbered(ring, number));
        if number % 1000 == 0 {
            reader.drain(|_, _| {});
        }
    }
    let resident_bytes = || file_of(ring).metadata().unwrap().blocks() * 512;
    let resident = resident_bytes();
    // The bound leaves room for one huge page.
    assert!(
        resident < 4_500_000,
        "{resident} bytes in use after writing 5 MB"
    );
    drop(reader);
    assert!(
        resident_bytes() < resident,
        "a reader that leaves frees the lanes"
    );
}

#[test]
fn a_full_lane_still_takes_reserved_records_and_marks_the_gap() {
    let (ring, _turn) = small_ring(1);
    let mut reader = listen(ring);
    while ring.write_words(1, 0, [0]) {}
    assert!(!ring.write_words(1, 0, [0]));
    assert!(ring.write_reserved(2, &7_u64, b"present"));
    let mut last = Vec::new();
    reader.drain(|_, event| match event {
        LaneEvent::Dropped { count, .. } => last.push(format!("{count} dropped")),
        LaneEvent::Record(record) if record.kind == 2 => last.push("present".into()),
        _ => last.clear(),
    });
    assert_eq!(last, ["2 dropped", "present"]);
}

#[test]
fn the_largest_record_passes_and_a_larger_one_is_counted() {
    let (ring, _turn) = small_ring(1);
    let mut reader = listen(ring);
    let (mut lengths, mut dropped) = (Vec::new(), 0);
    for _ in 0..20 {
        assert!(ring.write(1, &(), &[5; MAX_PAYLOAD]));
        assert!(!ring.write(1, &0_u8, &[5; MAX_PAYLOAD]));
        reader.drain(|_, event| match event {
            LaneEvent::Record(record) => lengths.push(record.payload.len()),
            LaneEvent::Dropped { count, .. } => dropped += count,
            _ => {}
        });
    }
    assert_eq!((lengths, dropped), (vec![MAX_PAYLOAD; 20], 20));
}

#[test]
fn lanes_are_reused_and_records_keep_their_thread() {
    let (ring, _turn) = small_ring(2);
    let mut reader = listen(ring);
    let run = |number| {
        (
            write_numbered(ring, number).then(thread_id).unwrap(),
            vec![number],
        )
    };
    let written: HashMap<_, _> = (0..300)
        .map(|number| thread::spawn(move || run(number)).join().unwrap())
        .collect();
    let mut tally = RecordCounts::default();
    assert_eq!(tally.drain(&mut reader).numbers, written);
    assert_eq!((tally.ended, tally.dropped), (300, 0));
}

#[test]
fn threads_beyond_the_last_lane_are_counted() {
    let (ring, _turn) = small_ring(300);
    let mut reader = listen(ring);
    let all_have_written = Barrier::new(320);
    thread::scope(|scope| {
        for _ in 0..320 {
            scope.spawn(|| (write_numbered(ring, 1), all_have_written.wait()));
        }
    });
    let mut tally = RecordCounts::default();
    assert_eq!((tally.drain(&mut reader).read(), tally.dropped), (300, 20));
}

#[test]
fn readers_come_one_at_a_time_and_each_starts_afresh() {
    let (ring, _turn) = small_ring(1);
    assert!(!ring.is_listening() && !write_numbered(ring, 0));
    let mut settings = RingSettings::default();
    settings.set(RingSetting::MarkerDepth, Some(0));
    let first = RingReader::open(ring.fd(), ReadFrom::Launch, &settings).unwrap();
    let generation = ring.generation();
    assert_eq!(ring.option(RingSetting::MarkerDepth), Some(0));
    let second = RingReader::open(ring.fd(), ReadFrom::Now, &settings);
    assert!(
        matches!(second, Err(OpenError::Taken { reader_pid }) if reader_pid == std::process::id())
    );
    while write_numbered(ring, 1) {}
    drop(first);
    assert!(!ring.is_listening());

    let mut next = listen(ring);
    assert_ne!(ring.generation(), generation);
    assert_eq!(ring.option(RingSetting::MarkerDepth), None);
    assert!(write_numbered(ring, 2));
    let mut tally = RecordCounts::default();
    assert_eq!((tally.drain(&mut next).all(), tally.dropped), (vec![2], 0));
}

#[test]
fn the_lease_ends_with_a_killed_reader() {
    let (ring, _turn) = small_ring(1);
    let file = file_of(ring);
    let reader = Child::fork(|| {
        let _reader = RingReader::open(file.as_fd(), ReadFrom::Now, &RingSettings::default());
        thread::sleep(Duration::from_secs(120));
    });
    wait_until(|| ring.is_listening());
    drop(reader);
    assert!(!ring.is_listening());
    listen(ring);
}

#[test]
fn a_forked_child_has_its_own_ring_and_may_be_killed_mid_record() {
    let (ring, _turn) = small_ring(2);
    let mut parent = listen(ring);
    assert!(write_numbered(ring, 1));
    for _ in 0..10 {
        let (from_child, to_parent) = std::io::pipe().unwrap();
        let child = Child::fork(|| {
            std::io::Write::write_all(&mut &to_parent, &ring.fd().as_raw_fd().to_ne_bytes())
                .unwrap();
            wait_until(|| ring.is_listening());
            (0..u64::MAX).for_each(|number| _ = write_numbered(ring, number));
        });
        let mut fd = [0; 4];
        std::io::Read::read_exact(&mut &from_child, &mut fd).unwrap();
        let path = format!("/proc/{}/fd/{}", child.0, i32::from_ne_bytes(fd));
        let file = File::options().read(true).write(true).open(path).unwrap();
        let mut reader =
            RingReader::open(file.as_fd(), ReadFrom::Now, &RingSettings::default()).unwrap();
        let (mut tally, tid) = (RecordCounts::default(), child.0 as u32);
        wait_until(|| tally.drain(&mut reader).read() > 3000);
        drop(child);
        assert!(tally.drain(&mut reader).numbers[&tid].is_sorted());
    }
    assert_eq!(RecordCounts::default().drain(&mut parent).all(), [1]);
}

#[test]
fn signal_handlers_may_write() {
    static RING: OnceLock<&Ring> = OnceLock::new();
    static TRIED: AtomicU64 = AtomicU64::new(0);
    static HANDLED: AtomicU64 = AtomicU64::new(0);
    static STOP: AtomicBool = AtomicBool::new(false);
    extern "C" fn handler(_: libc::c_int) {
        write_numbered(RING.get().unwrap(), 33);
        HANDLED.fetch_add(1, Relaxed);
    }
    let (ring, _turn) = small_ring(1);
    RING.get_or_init(|| ring);
    let (mut reader, mut tally) = (listen(ring), RecordCounts::default());
    // SAFETY: the handler only writes to the ring and to an atomic.
    unsafe { libc::signal(libc::SIGUSR1, handler as *const () as usize) };
    let writer = thread::spawn(|| {
        while !STOP.load(Relaxed) {
            write_numbered(ring, TRIED.fetch_add(1, Relaxed));
        }
    });
    wait_until(|| {
        let thread = std::os::unix::thread::JoinHandleExt::as_pthread_t(&writer);
        tally.drain(&mut reader);
        // SAFETY: the thread has not been joined.
        unsafe { libc::pthread_kill(thread, libc::SIGUSR1) };
        HANDLED.load(Relaxed) >= 100
    });
    STOP.store(true, Relaxed);
    writer.join().unwrap();
    let accounted = tally.drain(&mut reader).read() + tally.dropped;
    assert_eq!(accounted, TRIED.load(Relaxed) + HANDLED.load(Relaxed));
}

#[test]
fn scribbling_harms_neither_side() {
    let (ring, _turn) = small_ring(2);
    let file = file_of(ring);
    let mut reader = listen(ring);
    let mut random = fastrand::Rng::with_seed(7);
    let mut damaged = 0;
    for _ in 0..3000 {
        (0..random.u64(..100)).for_each(|number| _ = write_numbered(ring, number));
        let areas = [
            64..208,
            4096..4096 + 512,
            65536..65536 + u64::from(LANE_BYTES),
        ];
        let area = random.choice(areas).unwrap();
        let values = [
            0,
            u64::MAX,
            u64::MAX - 7,
            random.u64(..),
            random.u64(..1 << 20) & !7,
        ];
        let bytes = random
            .choice(values)
            .unwrap()
            .to_ne_bytes()
            .repeat(random.usize(1..4));
        file.write_all_at(&bytes, random.u64(area) & !3).unwrap();
        (0..random.u64(..100)).for_each(|number| _ = write_numbered(ring, number));
        reader.drain(|_, event| damaged += usize::from(event == LaneEvent::Damaged));
    }
    assert!(damaged > 0);

    drop(reader);
    file.write_all_at(&[0; 512], 4096).unwrap();
    file.write_all_at(&2_u32.to_ne_bytes(), 200).unwrap();
    let mut reader = listen(ring);
    assert!(thread::spawn(|| write_numbered(ring, 9)).join().unwrap());
    assert_eq!(RecordCounts::default().drain(&mut reader).all(), [9]);
}

#[test]
fn only_a_sealed_ring_of_this_version_and_its_stated_size_is_mapped() {
    let (ring, _turn) = small_ring(1);
    let open =
        |file: &File| RingReader::open(file.as_fd(), ReadFrom::Now, &RingSettings::default()).err();
    let ordinary = File::open(std::env::current_exe().unwrap()).unwrap();
    assert!(matches!(open(&ordinary), Some(OpenError::NotARing)));

    let file = file_of(ring);
    assert!(file.set_len(4096).is_err());
    for lanes in [0, 2, u32::MAX] {
        file.write_all_at(&lanes.to_ne_bytes(), 16).unwrap();
        assert!(matches!(open(&file), Some(OpenError::NotARing)));
    }
    file.write_all_at(&99_u32.to_ne_bytes(), 8).unwrap();
    assert!(matches!(open(&file), Some(OpenError::Version(99))));
}
