//! The functions in which managed runtimes collect garbage, compile methods and load classes.
//!
//! A function is known by its name or, in a stripped runtime, by a text that it refers to. Only
//! functions near the start of such work are listed, since they are on the stack for all of it.

/// What a runtime does on a thread instead of running the game's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RuntimeWork {
    /// The thread collects garbage, or waits for a collection that it asked for.
    Collection,
    /// A collector holds the thread still.
    Suspension,
    /// The thread compiles a method, or waits for that.
    Compilation,
    ClassLoading,
}

use RuntimeWork::*;

/// How the functions' names begin.
const FUNCTIONS: &[(RuntimeWork, &[&str])] = &[
    (
        Collection,
        &[
            // Boehm's collector, which Unity uses with Mono and with IL2CPP.
            "GC_gcollect",
            "GC_try_to_collect",
            "GC_collect_a_little",
            "GC_maybe_gc",
            "GC_stopped_mark",
            "GC_finish_collection",
            "GC_mark_some",
            "GC_mark_local",
            // Mono's SGen.
            "mono_gc_collect",
            "sgen_gc_collect",
            "sgen_perform_collection",
            // .NET.
            "WKS::GCHeap::GarbageCollect",
            "SVR::GCHeap::GarbageCollect",
            "WKS::gc_heap::garbage_collect",
            "SVR::gc_heap::garbage_collect",
        ],
    ),
    (
        Suspension,
        &[
            "GC_suspend_handler",
            "WKS::GCHeap::WaitUntilGCComplete",
            "SVR::GCHeap::WaitUntilGCComplete",
        ],
    ),
    (
        Compilation,
        &[
            "mono_jit_compile_method",
            "mini_method_compile",
            "mono_compile_method",
            "MethodDesc::DoPrestub",
        ],
    ),
    (ClassLoading, &["java.lang.ClassLoader.loadClass"]),
];

/// The same for HotSpot, whose library keeps its names, and some of them are names that a game may have.
const JVM_FUNCTIONS: &[(RuntimeWork, &[&str])] = &[
    (
        Collection,
        &[
            "JVM_GC",
            "G1CollectedHeap::do_collection_pause",
            "G1CollectedHeap::try_collect",
            "GenCollectedHeap::do_collection",
            "GenCollectedHeap::mem_allocate_work",
            "SerialHeap::collect",
            "SerialHeap::mem_allocate_work",
            "ParallelScavengeHeap::mem_allocate",
            "ZPageAllocator::alloc_page_stall",
            "ShenandoahControlThread::handle_alloc_failure",
            "ShenandoahController::handle_alloc_failure",
            "VM_GC_Operation::",
            "ConcurrentGCThread::run",
            "GangWorker::",
            "WorkerThread::run",
        ],
    ),
    (
        Compilation,
        &[
            "CompileBroker::compile_method",
            "CompileBroker::wait_for_completion",
            "CompileBroker::invoke_compiler_on_method",
        ],
    ),
    (
        ClassLoading,
        &["SystemDictionary::resolve_or_", "InstanceKlass::link_class"],
    ),
];

/// Parts of the texts that the same functions refer to: log messages, and what assertions print.
const TEXTS: &[(RuntimeWork, &[&str])] = &[
    (
        Collection,
        &[
            // Boehm's collector.
            "Marking for collection",
            "Full mark for collection",
            "world-stop collection",
            "World-stopped marking",
            "marking for mark phase number",
            // Its parallel marker has a frame so large that a copy of the stack ends there.
            "No room to copy back mark stack",
            "Mark stack overflow",
            // SGen.
            "sgen-gc.c",
            "sgen-stw.c",
            // .NET.
            "condemned generation num",
            "BEGINGC",
        ],
    ),
    (Suspension, &["Duplicate suspend signal in thread"]),
    (
        Compilation,
        &[
            "mono_jit_compile_method_with_opt",
            "mini_method_compile",
            "Method %s emitted at",
            "DoPrestub: method",
        ],
    ),
];

impl RuntimeWork {
    /// The work that a function stands for, by the file name of its module, its own name, and the
    /// texts that it refers to.
    pub fn of(module: &str, function: &str, texts: &[String]) -> Option<Self> {
        let is_named = |names: &[&str]| names.iter().any(|it| function.starts_with(it));
        let is_jvm = module == crate::hotspot::LIBRARY;
        let functions = if is_jvm { JVM_FUNCTIONS } else { FUNCTIONS };
        let by_name = functions.iter().find(|(_, names)| is_named(names));
        let by_module = matches!(module, "libclrjit.so" | "clrjit.dll").then_some(Compilation);
        (by_name.map(|(work, _)| *work).or(by_module))
            .or_else(|| texts.iter().find_map(|text| Self::of_text(text)))
    }

    pub(crate) fn of_text(text: &str) -> Option<Self> {
        let has_part = |parts: &[&str]| parts.iter().any(|it| text.contains(it));
        let found = TEXTS.iter().find(|(_, parts)| has_part(parts));
        found.map(|(work, _)| *work)
    }
}
