//! The cases, by their names on the command line.

mod bad_input;
mod buffers;
mod calls;
mod labels;
mod lifetime;
mod passes;
mod queues;
mod windows;

use anyhow::Result;

use crate::setup::CaseSetup;

macro_rules! cases {
    ($($case:ident => $function:path,)+) => {
        #[derive(Clone, Copy, clap::ValueEnum)]
        pub(crate) enum ConformanceCase {
            $($case,)+
        }

        impl ConformanceCase {
            pub(crate) fn run(self, setup: &CaseSetup) -> Result<()> {
                match self {
                    $(Self::$case => $function(setup),)+
                }
            }
        }
    };
}

cases! {
    Plain => buffers::plain,
    Steady => buffers::steady,
    Reuse => buffers::reuse,
    OnRequest => buffers::on_request,
    Simultaneous => buffers::simultaneous,
    Secondaries => buffers::secondaries,
    SimultaneousSecondary => buffers::simultaneous_secondary,
    Pools => buffers::pools,
    Compute => buffers::compute,

    SpanningLabels => labels::spanning,
    QueueLabels => labels::on_queues,
    DeepLabels => labels::deep,
    DebugMarker => labels::debug_marker,
    NoExtensions => labels::no_extensions,

    RenderPasses => passes::render_passes,
    SecondariesInPasses => passes::secondaries,
    Multiview => passes::multiview,
    SuspendedRendering => passes::suspended,

    Batches => queues::batches,
    Submit2 => queues::submit2,
    WaitBeforeSignal => queues::wait_before_signal,
    Threads => queues::threads,
    Families => queues::families,
    SimultaneousOnTwoQueues => queues::simultaneous_on_two,
    Protected => queues::protected,
    Hazard => queues::hazard,

    Swapchains => windows::swapchains,

    SlowCalls => calls::slow_calls,
    Functions => calls::functions,

    Devices => lifetime::devices,
    Reload => lifetime::reload,
    Fork => lifetime::fork,
    ExitWhileBusy => lifetime::exit_while_busy,
    ReadOnlyFeatures => lifetime::read_only_features,
    Soak => lifetime::soak,

    UnbalancedLabels => bad_input::unbalanced_labels,
    OddLabels => bad_input::odd_labels,
    UnknownStructures => bad_input::unknown_structures,
    IgnoredArguments => bad_input::ignored_arguments,
    LabelFlood => bad_input::label_flood,
    FailedSubmit => bad_input::failed_submit,
    LostDevice => bad_input::lost_device,
}
