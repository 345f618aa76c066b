//! A sampled stack as a list of functions, with what it tells about the thread at that moment.

use std::borrow::Cow;
use std::cell::RefCell;
use std::rc::Rc;

use orbit_capture::{Capture, FunctionId, LocationId, ModuleId, NameId, StackId};
use orbit_symbols::RuntimeWork;
use rustc_hash::FxHashMap;

use crate::code::{CodeOrigin, CodeOrigins};
use crate::system_calls::KernelReason;

/// One level of what a thread was doing: mostly a function on its stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Step {
    Function(FunctionId, CodeOrigin),
    /// Code that has no name.
    Address(LocationId, CodeOrigin),
    /// A scope or a hooked call, which the game or the user named.
    Scope(NameId),
    VulkanCall(NameId),
    /// The process that had the core.
    Process(u32),
}

impl Step {
    pub(crate) fn origin(self) -> Option<CodeOrigin> {
        match self {
            Self::Function(_, origin) | Self::Address(_, origin) => Some(origin),
            Self::Scope(_) | Self::VulkanCall(_) | Self::Process(_) => None,
        }
    }

    /// The module of a step that is code.
    pub(crate) fn module(self, capture: &Capture) -> Option<ModuleId> {
        match self {
            Self::Function(id, _) => Some(capture.function(id).module),
            Self::Address(id, _) => Some(capture.location(id).module),
            Self::Scope(_) | Self::VulkanCall(_) | Self::Process(_) => None,
        }
    }

    pub(crate) fn is_game_code(self) -> bool {
        self.origin() == Some(CodeOrigin::Game)
    }

    /// Whether it is code that goes by its address, for want of symbols.
    pub(crate) fn is_unnamed(self, capture: &Capture) -> bool {
        self.origin().is_some() && orbit_symbols::is_unnamed(&self.name(capture))
    }

    pub(crate) fn name(self, capture: &Capture) -> Cow<'_, str> {
        match self {
            // A Rust closure is part of the function that it stands in.
            Self::Function(id, _) => {
                let name = capture.function_name(id);
                name.trim_end_matches("::{{closure}}").into()
            }
            Self::Address(id, _) => capture.location_names(id).next().unwrap_or_default(),
            Self::Scope(name) | Self::VulkanCall(name) => capture.text(name).into(),
            Self::Process(pid) => {
                // As in `ps`, a process goes by the present name of its first thread.
                let thread = capture.thread(pid).map(|thread| &thread.name);
                let process = capture.process(pid).map(|process| &process.name);
                let name = thread.into_iter().chain(process).find(|it| !it.is_empty());
                name.map_or(format!("process {pid}").into(), Cow::from)
            }
        }
    }
}

/// What a loop that waits without blocking keeps asking for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Polling {
    /// It reads the clock, as a frame limiter does.
    Clock,
    /// It yields its core, or spins on a value in memory, until another thread is done.
    Thread,
    /// It asks the driver whether the GPU is done.
    Gpu,
}

/// Parts of the names of the library functions that such loops call. Where a stack has several,
/// the first entry decides, since a driver that is asked about a fence reads the clock too.
const POLLING_FUNCTIONS: [(Polling, &[&str]); 3] = [
    (
        Polling::Gpu,
        &[
            "GetFenceStatus",
            "get_fence_status",
            "GetQueryPoolResults",
            "get_query_results",
            "GetSemaphoreCounterValue",
            "GetEventStatus",
            // Orbit's own function, through which OpenGL's polls of syncs and queries pass.
            "poll_gpu_status",
        ],
    ),
    (
        Polling::Thread,
        &[
            "sched_yield",
            "NtYieldExecution",
            "SwitchToThread",
            "pthread_spin_lock",
            "_mm_pause",
            "hint::spin_loop",
        ],
    ),
    (
        Polling::Clock,
        &[
            "[vdso]",
            "clock_gettime",
            "gettimeofday",
            "QueryPerformanceCounter",
            "_clock::now",
            "__rdtsc",
        ],
    ),
];

/// The sleeps of Wine, Java and Mono, which the kernel sees only as a `select` or a futex with a timeout.
const SLEEP_FUNCTIONS: [&str; 3] = [
    "NtDelayExecution",
    "java.lang.Thread.sleep",
    "Threading.Thread:Sleep",
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct CallStack {
    pub(crate) id: StackId,
    /// The functions outside the kernel, outermost first.
    pub(crate) steps: Vec<Step>,
    /// `None` if the thread was not in the kernel.
    pub(crate) kernel: Option<KernelReason>,
    /// Whether the innermost functions are ones that a polling loop calls.
    pub(crate) polling: Option<Polling>,
    /// What a managed runtime was doing below the game's code.
    pub(crate) runtime: Option<RuntimeWork>,
}

impl CallStack {
    fn read(capture: &Capture, origins: &CodeOrigins<'_>, id: StackId) -> Self {
        let (mut steps, mut kernel) = (Vec::new(), None);
        for location in capture.stack(id) {
            let (frames, origin) = (
                capture.source_frames(location),
                origins.of_location(location),
            );
            if origin == CodeOrigin::Kernel {
                let name = capture.location_names(location).next().unwrap_or_default();
                kernel = Some(KernelReason::of_frame(&name));
            } else if frames.is_empty() {
                steps.push(Step::Address(location, origin));
            } else {
                let origin = |frame| origins.of_frame(location, frame);
                steps.extend(
                    frames
                        .iter()
                        .map(|it| Step::Function(it.function, origin(it))),
                );
            }
        }
        mark_unknown_layers(capture, &mut steps);
        let runtime = mark_runtime_work(capture, origins, &mut steps);
        let below_game = steps.iter().take_while(|step| !step.is_game_code());
        let called = Vec::from_iter(below_game.map(|step| step.name(capture)));
        let calls = |part: &&str| called.iter().any(|name| name.contains(part));
        let polls = POLLING_FUNCTIONS.iter().find(|it| it.1.iter().any(calls));
        let yields = (kernel == Some(KernelReason::Yield)).then_some(Polling::Thread);
        if kernel.is_some() && yields.is_none() && SLEEP_FUNCTIONS.iter().any(calls) {
            kernel = Some(KernelReason::Sleep);
        }
        steps.reverse();
        Self {
            id,
            polling: polls.map(|it| it.0).or(yields),
            steps,
            kernel,
            runtime,
        }
    }

    /// Whether two stacks are the same down to the game's innermost function. One call of the game,
    /// such as Wine's `WaitForSingleObject`, may wait at several places within libraries.
    pub(crate) fn is_same_place(&self, other: &Self) -> bool {
        fn place(steps: &[Step]) -> &[Step] {
            let game = steps.iter().rposition(|step| step.is_game_code());
            game.map_or(steps, |innermost| &steps[..=innermost])
        }
        place(&self.steps) == place(&other.steps)
    }

    pub(crate) fn has(&self, origin: CodeOrigin) -> bool {
        self.steps.iter().any(|step| step.origin() == Some(origin))
    }

    pub(crate) fn innermost_game_step(&self) -> Option<Step> {
        self.steps.iter().copied().rfind(|step| step.is_game_code())
    }

    /// On whose behalf the thread ran: the innermost code that is no general-purpose library. A
    /// `memcpy` that a driver calls is the driver's work.
    pub(crate) fn owner(&self) -> Option<CodeOrigin> {
        let mut origins = self.steps.iter().filter_map(|step| step.origin());
        origins.rfind(|origin| *origin != CodeOrigin::Library)
    }

    /// Whether a shader compiler is at work, rather than code of the game that one called back.
    pub(crate) fn is_compiling(&self) -> bool {
        let mut below_game = self.steps.iter().rev().take_while(|it| !it.is_game_code());
        below_game.any(|step| step.origin() == Some(CodeOrigin::ShaderCompiler))
    }
}

/// A module that Orbit's layer calls, and that is no driver and none of the game's that made the
/// call, is another layer. `steps` are innermost first.
fn mark_unknown_layers(capture: &Capture, steps: &mut [Step]) {
    let Some(layer) = steps
        .iter()
        .position(|it| it.origin() == Some(CodeOrigin::OrbitLayer))
    else {
        return;
    };
    let module = |step: &Step| step.module(capture);
    let (called, callers) = steps.split_at_mut(layer);
    for step in called.iter_mut().filter(|step| step.is_game_code()) {
        let is_callback = callers.iter().any(|caller| module(caller) == module(step));
        if let (false, Step::Function(_, origin) | Step::Address(_, origin)) = (is_callback, step) {
            *origin = CodeOrigin::Overlay;
        }
    }
}

/// The innermost work of a runtime in a stack, unless the runtime has called the game back. One that
/// is linked into the game's own module ceases to count as the game. `steps` are innermost first.
fn mark_runtime_work(
    capture: &Capture,
    origins: &CodeOrigins<'_>,
    steps: &mut [Step],
) -> Option<RuntimeWork> {
    let work_of = |step: &Step| match *step {
        Step::Function(id, _) => origins.runtime_work(id),
        _ => None,
    };
    let innermost = steps.iter().position(|it| work_of(it).is_some())?;
    let (work, module) = (work_of(&steps[innermost]), steps[innermost].module(capture));
    let is_callback = |step: &Step| step.is_game_code() && step.module(capture) != module;
    let before_callback = steps.iter().position(is_callback).unwrap_or(steps.len());
    let outermost = steps[..before_callback]
        .iter()
        .rposition(|it| work_of(it) == work)?;
    for step in steps[..=outermost]
        .iter_mut()
        .filter(|it| it.is_game_code())
    {
        if let Step::Function(_, origin) | Step::Address(_, origin) = step {
            *origin = CodeOrigin::Library;
        }
    }
    work
}

/// Reads each stack of a capture once, however many samples share it.
pub(crate) struct CallStacks<'a> {
    capture: &'a Capture,
    origins: &'a CodeOrigins<'a>,
    known: RefCell<FxHashMap<StackId, Rc<CallStack>>>,
}

impl<'a> CallStacks<'a> {
    pub(crate) fn new(capture: &'a Capture, origins: &'a CodeOrigins<'a>) -> Self {
        Self {
            capture,
            origins,
            known: RefCell::default(),
        }
    }

    pub(crate) fn origins(&self) -> &CodeOrigins<'a> {
        self.origins
    }

    pub(crate) fn get(&self, id: StackId) -> Rc<CallStack> {
        let mut known = self.known.borrow_mut();
        let read = || Rc::new(CallStack::read(self.capture, self.origins, id));
        known.entry(id).or_insert_with(read).clone()
    }
}
