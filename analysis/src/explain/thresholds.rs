//! Every number by which `explain` judges, with the reason for it. Times are in nanoseconds.

use std::ops::Range;

use crate::frames::DEFAULT_BUDGET;

const US: u64 = 1_000;
const MS: u64 = 1_000_000;

// Which frames are slow.

/// With fewer frames than this, none can be called typical.
pub const FEWEST_FRAMES: usize = 10;
/// A frame is compared with this many before it and this many after: half a second at 60 Hz.
pub(super) const NEIGHBOURS: usize = 30;
/// A smaller excess is not felt, even at 144 Hz.
pub(super) const LEAST_EXCESS: u64 = 4 * MS;
/// A hitch is at least this many times as long as a typical frame.
pub(super) const HITCH_RATIO: f64 = 4.0 / 3.0;
/// And its excess is this many median deviations, which are four standard deviations of normal jitter.
pub(super) const HITCH_DEVIATIONS: u64 = 6;
/// A frame shorter than this is far inside a 60 Hz budget, however fast its neighbours are.
pub(super) const SHORTEST_SLOW_FRAME: u64 = DEFAULT_BUDGET * 2 / 3;
/// A thread that presents for the game, as DXVK's does, hands a picture over late whenever it has to
/// wait for a core. Up to half a refresh, the queue of pictures hides that if the next comes early.
pub(super) const LONGEST_RELAY_JITTER: u64 = DEFAULT_BUDGET / 2;
/// The frames of an episode are at least this many times as long as good ones. Scenes of an
/// ordinary game differ by less.
pub(super) const EPISODE_RATIO: f64 = 1.5;
/// This many slow frames in a row are one stretch, rather than as many hitches.
pub(super) const STRETCH_FRAMES: usize = 5;
/// This many hitches, each within `RHYTHM_GAP` frames of the last, are one uneven rhythm.
pub(super) const RHYTHM_HITCHES: usize = 8;
pub(super) const RHYTHM_GAP: usize = 4;
/// The game's pace is measured over blocks of at least this long, whose median ignores a hitch.
pub(super) const PACE_BLOCK: u64 = 250 * MS;
/// In deciding what is ordinary, a frame counts for its time, but for no more than this: a loading
/// screen at 5 frames a second must not outvote play either.
pub(super) const LONGEST_VOTE: u64 = 33 * MS;
/// A decline is gradual if it takes more than this share of its episode to get most of the way.
pub(super) const GRADUAL_SHARE: f64 = 0.25;
/// One from which the game recovers must also last this long, or it is just a heavy scene.
pub(super) const SHORTEST_PASSING_DECLINE: u64 = 10_000 * MS;
/// Fast frames are play, and not a menu or a loading screen, if the game's own code takes at least
/// this long in each and most of that work is still done once frames are slow.
pub(super) const LEAST_WORK_OF_PLAY: u64 = MS;
/// A moment of fast frames, as after loading, sets no standard for minutes of play. A slowdown needs
/// this much good play before it, or else may be at most this many times as long as that play.
pub(super) const SURE_GOOD_PLAY: u64 = 2000 * MS;
pub(super) const SLOW_TO_GOOD_PLAY: u64 = 50;
/// With frame times alone, slow frames must also be this many times a 60 Hz budget, which a game that
/// is held to that rate stays below.
pub(super) const CLEARLY_OVER_BUDGET: f64 = 1.1;
/// The game froze if it lived this long after its last frame without giving up its window. Quitting
/// takes less, or begins with the window.
pub(super) const SHORTEST_FREEZE: u64 = 750 * MS;
/// A player who marks a stutter does so within this long.
pub(super) const MARK_REACH: u64 = 5000 * MS;

// What a frame is compared with.

/// A typical frame's duration is within this share of the typical one.
pub(super) const TYPICAL_TOLERANCE: f64 = 0.25;
/// Enough typical frames that a function's usual time is known to about a sample.
pub(super) const TYPICAL_FRAMES: usize = 16;
/// Fast frames are added until they cover this much, which shows the habits of periodic threads.
pub(super) const TYPICAL_TIME: u64 = 100 * MS;
/// An exported range keeps 35 frames of context on each side, and must give the same verdict.
pub(super) const MOST_TYPICAL_FRAMES: usize = 40;
/// Typical frames are looked for no further away than this many frames.
pub(super) const FARTHEST_TYPICAL_FRAME: usize = 20_000;
/// An episode is judged by this many of its frames, and the game's bound by this many ordinary ones.
pub(super) const SAMPLED_FRAMES: usize = 48;

// Following waits.

/// The longest chain of threads that is followed. DXVK under Wine, with a job system, needs eight.
pub(super) const MOST_HOPS: usize = 12;
/// Between two waits of one loop, a thread runs for no longer than this: it checks a flag, or hands
/// on a message.
pub(super) const LOOP_BODY: u64 = 500 * US;
/// A loop that reads or writes a file may also copy a block between two waits, and its waits for the
/// disk are seldom longer than this either.
pub(super) const READ_LOOP_BODY: u64 = 3 * MS;
/// So many short waits in a row are a loop.
pub(super) const FEWEST_WAITS_OF_BURST: usize = 8;
/// A wait ran into its timeout if it ended no sooner than this before it: as the context switches
/// have it, or as polls of `/proc` do.
pub(super) const TIMER_ERROR: u64 = 50 * US;
pub(super) const POLLED_TIME_ERROR: u64 = 5 * MS;
/// No more waits than this are joined into one loop, which bounds the cost of a flood of them.
pub(super) const MOST_LOOP_WAITS: usize = 4_000;
/// A sample is part of a spin if most of the samples within this many on either side poll.
pub(super) const SPIN_NEIGHBOURS: usize = 2;
/// A function is a spin loop if this share of its samples pause or yield.
pub(super) const SPIN_FUNCTION_SHARE: f64 = 0.4;
/// A thread yields if it loses its core this many times in a row after running for no longer than
/// this. The scheduler's own time slices are most of a millisecond at least.
pub(super) const FEWEST_YIELDS: usize = 4;
pub(super) const LONGEST_YIELD: u64 = 100 * US;
/// Shorter waits are not worth a search for the thread that ended them.
pub(super) const SHORTEST_INFERRED_WAIT: u64 = MS;
/// One critical path makes no more of those searches than this, since each looks at every thread.
pub(super) const MOST_INFERENCES: usize = 256;
/// A thread may have been awaited if what is unusual about it fills this share of the wait.
pub(super) const UNUSUAL_SHARE: f64 = 0.3;
/// A loop notices within this long, plus one nap, that the awaited work is done. The
/// work may end with a little that is not unusual, such as a thread's exit.
pub(super) const NOTICE_DELAY: u64 = 3 * MS;
/// A wait for a core that is shorter is the scheduler's ordinary latency, and nobody's doing.
pub(super) const SHORTEST_PREEMPTION: u64 = 50 * US;
/// A program that has this share of all cores keeps even the display server from running.
pub(super) const HOG_SHARE: f64 = 0.7;
/// Unless the game's threads meanwhile got a core this many times, after this long on average.
pub(super) const FEWEST_PROMPT_WAKEUPS: u64 = 3;
pub(super) const PROMPT_WAKEUP: u64 = MS;
/// With frames in flight, a cause can lie this many frames before the one that it delays.
pub(super) const FRAMES_IN_FLIGHT: u64 = 2;

// Reading samples.

/// A gap between a running thread's samples that is this many periods long has a sample missing.
pub(super) const SAMPLE_GAP_PERIODS: f64 = 1.6;
/// Time without samples goes to a page fault that was sampled within this long of it. One fault in
/// 251 is sampled, and a fault takes up to some 20 µs in a virtual machine.
pub(super) const FAULT_REACH: u64 = 5 * MS;
/// Or else to a system call that a timer found within this long of it. The timer is set only after a
/// frame is overdue, and so misses the start.
pub(super) const SYSTEM_CALL_REACH: u64 = 20 * MS;
/// With polled states, running time goes to the nearest sample, if one is within this many periods.
pub(super) const NEAREST_SAMPLE_PERIODS: u64 = 4;
/// Where there are no samples, calls and scopes are looked up at up to this many moments of a range.
pub(super) const MOST_PROBES: u64 = 200;
/// And no closer together than this.
pub(super) const PROBE_SPACING: u64 = 250 * US;
/// If this share of a thread's samples in a stripped driver are in its compiler's back end, the
/// others are the compiler's front end, whose functions have no names to know them by.
pub(super) const COMPILER_SHARE: f64 = 0.3;

// Dividing the excess among causes.

/// Smaller differences are the jitter of any frame.
pub(super) const JITTER: u64 = 300 * US;
/// So is a difference of this many sampling periods, since either end of a call may gain a sample.
pub(super) const NOISE_PERIODS: f64 = 1.5;
/// A wait without a stack is taken to be where the other waits of its cause are, if it is at most this
/// many times as long as those together. Another thread's waits say far less about its place.
pub(super) const UNPLACED_RATIO_ON_SAME_THREAD: f64 = 2.0;
pub(super) const UNPLACED_RATIO_ON_OTHER_THREAD: f64 = 0.25;
/// A callee that explains this share of its caller's excess is the more specific cause.
pub(super) const MOST_OF_EXCESS: f64 = 0.7;
/// A callee that explains less than this share is no cause of its own.
pub(super) const SOME_OF_EXCESS: f64 = 0.2;
/// A wait that takes this share of typical frames is how the game paces itself.
pub(super) const PACING_SHARE: f64 = 0.02;
/// Pacing waits for the next refresh at most. This allows for a late timer.
pub(super) const LONGEST_PACING_FRAMES: f64 = 1.1;
/// Extra work made a frame miss its refresh only if it was at least this share of the usual slack.
pub(super) const SLACK_USED: f64 = 0.5;
/// A thread that was in file system calls did I/O if it was blocked for this share of the time.
/// Otherwise it only copied from the page cache.
pub(super) const BLOCKED_IO_SHARE: f64 = 0.1;
/// Code that ran mostly on the frame's path was waited for, even if it also kept the path off a core.
pub(super) const CORE_HOLDER_SHARE: f64 = 0.75;
/// GPU work accounts for a wait if it grew by this share of the wait's excess.
pub(super) const GPU_GROWTH_SHARE: f64 = 0.3;
/// A call that every frame makes comes again within this long, even at a few frames a second.
pub(super) const LONGEST_CALL_PAUSE: u64 = 300 * MS;
/// A GPU marker that grew by this share of the greatest growth is the more specific cause.
pub(super) const GPU_MARKER_SHARE: f64 = 0.6;
/// A verdict is `measured` only if it rests on this many samples, and on as much evidence as this
/// share of the time that it claims.
pub(super) const LEAST_SAMPLES: usize = 3;
pub(super) const LEAST_EVIDENCE_SHARE: f64 = 0.4;
/// A verdict that merely names a wait is withdrawn if the frame's samples show new work, on any
/// thread, that is this share of the wait.
pub(super) const CONTRADICTING_SHARE: f64 = 0.5;
/// A cause is listed if it is this long, or this share of the excess.
pub(super) const SHORTEST_CAUSE: u64 = MS;
pub(super) const SMALLEST_CAUSE_SHARE: f64 = 0.05;

// Causes outside the game, and the set-up.

/// Something outside the game explains a wait if it accounts for this share of it.
pub(super) const OUTSIDE_SHARE: f64 = 0.3;
/// What is usual for a sensor is taken from this far beyond the typical frames: several readings.
pub(super) const REFERENCE_REACH: u64 = 2000 * MS;
/// A rate is the mean of no more time than this. After a longer gap, readings are missing.
pub(super) const LONGEST_READING: u64 = 5000 * MS;
/// A clock has dropped if it lost this share. Boost clocks wander by a tenth with the load.
pub(super) const CLOCK_DROP: f64 = 0.15;
/// A GPU is throttled if a limit applies for this percentage of the time.
pub(super) const THROTTLED_PERCENT: f64 = 30.0;
/// The kernel reclaims or swaps more than usual if it does this many times as much.
pub(super) const RECLAIM_RISE: f64 = 3.0;
/// The least that a thread's stall shows in the machine's pressure, which is a mean over busy cores.
pub(super) const DILUTED_PRESSURE_SHARE: f64 = 0.1;
/// One page that is read again accounts for no more than this of a wait.
pub(super) const LONGEST_PAGE_READ: u64 = 2 * MS;
/// Drivers move a few buffers all the time. This many bytes take milliseconds to cross the bus.
pub(super) const LEAST_EVICTION: f64 = (32 << 20) as f64;
/// An eviction shows at the next reading, which comes within this long.
pub(super) const EVICTION_DELAY: u64 = 500 * MS;
/// Drivers begin to evict before the last bytes of video memory are taken.
pub(super) const FULL_VIDEO_MEMORY: f64 = 0.97;
/// A process keeps a disk busy if it moves this many bytes a second, which small synchronous writes
/// reach, and this many in all.
pub(super) const DISK_HOG_RATE: f64 = 2e6;
pub(super) const LEAST_DISK_HOG_BYTES: f64 = 256e3;
/// The penalty for a split lock is a sleep of 10 ms, which the kernel rounds up to its ticks.
pub(super) const SPLIT_LOCK_WAIT: Range<u64> = 10 * MS..25 * MS;
/// wineserver needs a few microseconds for a request, so this share of a core is dozens of them in
/// each frame. Without a game it uses next to nothing.
pub(super) const BUSY_WINESERVER_SHARE: f64 = 0.02;

// Managed runtimes, and code without symbols.

/// A wait was for the collector if its pauses cover this share of the wait, and the last ended within
/// this long of the wait's end. The collector may be off its core, and so unsampled, for part of it.
pub(super) const PAUSE_SHARE: f64 = 0.5;
pub(super) const PAUSE_SLACK: u64 = 5 * MS;
/// The recorder sees a compiled method within this long, even on a busy machine.
pub(super) const JIT_NOTICE_DELAY: u64 = 200 * MS;
/// A function's clues describe a cause if it was on the stack for this share of the cause's time.
pub(super) const CLUE_SHARE: f64 = 0.125;
/// Instructions this many bytes apart are taken to come from the same few lines of source.
pub(super) const NEARBY_CODE: u64 = 256;
/// With fewer samples in typical frames, no function is known to be most of them.
pub(super) const FEWEST_TRUNK_SAMPLES: usize = 8;

// What the frames have in common.

/// Hitches recur if there are this many, and three gaps in four are within a tenth of the median.
pub(super) const RECURRING_HITCHES: usize = 4;
/// A GPU that is busy for this share of the time sets the pace.
pub(super) const SATURATED_SHARE: f64 = 0.85;
/// A limiter or the display sets the pace if it takes this share of ordinary frames.
pub(super) const PACED_SHARE: f64 = 0.1;
/// A spin is a limiter if this share of it reads the clock, which takes far less time than a yield.
pub(super) const CLOCK_SHARE_OF_LIMITER: f64 = 0.03;
/// A shorter sleep may be one turn of a polling loop, which commonly sleeps for a millisecond.
pub(super) const LONGEST_NAP: u64 = 1500 * US;
/// No display refreshes faster than this, 500 times a second.
pub(super) const SHORTEST_REFRESH: u64 = 2 * MS;
/// Frames keep to a display's refresh if their median deviation is within this share of the median.
pub(super) const STEADY_DEVIATION: f64 = 0.05;
/// A wait that ends within this long of a command buffer's end was for that command buffer.
pub(super) const GPU_WAKE_DELAY: u64 = 500 * US;

// Stutter on screen.

/// The screen's usual cadence is taken from stretches of at least this many displayed frames.
pub(super) const CADENCE_STEPS: usize = 600;
/// A picture that stays less than this much too long is not noticed, however fast the display is.
pub(super) const SHORTEST_STUTTER: u64 = 2_000_000;
/// Times that differ by less than this share of a refresh are taken to be at the same refresh.
pub(super) const GRID_SLACK: f64 = 0.25;
/// A frame that is ready within this share of a refresh of the safe margin was in time.
pub(super) const MARGIN_SLACK: f64 = 0.03;
/// A pace is steady if [`STEADY_SHARE`] of the frames are within this share of the median: the first
/// unless the game is seen to work throughout, the second if it is, as with a limiter that spins.
pub(super) const LIMITER_JITTER: f64 = 0.12;
pub(super) const EVEN_PACE_JITTER: f64 = 0.04;
pub(super) const STEADY_SHARE: f64 = 0.8;
/// With frames shorter than this share of a refresh, one more or less is too small a step to see.
pub(super) const FASTEST_BEAT: f64 = 0.45;
/// A pace slides against the display's if it moves by this share of a refresh within one stretch, and
/// if its frames' waits for the screen differ by this share of one.
pub(super) const LEAST_DRIFT: f64 = 0.1;
pub(super) const LEAST_SPREAD: f64 = 0.6;
/// A compositor normally holds one finished frame. This many ahead of a new one are a queue, if most
/// frames in a stretch of [`QUEUE_STRETCH`] find them there.
pub(super) const QUEUED_FRAMES: usize = 2;
pub(super) const QUEUE_STRETCH: usize = 30;
