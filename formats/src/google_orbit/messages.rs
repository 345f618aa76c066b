//! The protobuf messages of a capture, with only the fields that are read.
//!
//! Text is declared as bytes, since one invalid name would otherwise fail its whole message.

use prost::{Message, Oneof};

#[derive(Message)]
pub(super) struct Envelope {
    #[prost(
        oneof = "CaptureEvent",
        tags = "1, 2, 3, 4, 5, 6, 7, 8, 10, 11, 16, 18, 19, 21, 22, 24, 25, 26, 27, \
                31, 32, 33, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47, 49"
    )]
    pub event: Option<CaptureEvent>,
}

/// An event with a name in it stays as bytes, and is decoded twice: as itself, and as its name.
#[derive(Oneof)]
pub(super) enum CaptureEvent {
    #[prost(message, tag = "1")]
    Sample(CallstackSample),
    #[prost(message, tag = "2")]
    Call(FunctionCall),
    #[prost(message, tag = "3")]
    GpuJob(GoogleGpuJob),
    #[prost(message, tag = "4")]
    Submission(Submission),
    #[prost(message, tag = "5")]
    Stack(KeyedStack),
    #[prost(message, tag = "6")]
    Slice(SchedulingSlice),
    #[prost(message, tag = "7")]
    ThreadState(ThreadStateSlice),
    #[prost(message, tag = "8")]
    Tracepoint(TracepointEvent),
    #[prost(bytes, tag = "10")]
    ScopeStart(Vec<u8>),
    #[prost(message, tag = "11")]
    ScopeStop(ApiScopeStop),
    #[prost(message, tag = "16")]
    Address(Address),
    #[prost(message, tag = "18")]
    String(KeyedText),
    #[prost(message, tag = "19")]
    TracepointName(KeyedTracepoint),
    #[prost(message, tag = "21")]
    Module(ModulesSnapshot),
    #[prost(message, tag = "22")]
    ThreadName(ThreadName),
    #[prost(message, tag = "24")]
    Started(Started),
    #[prost(message, tag = "25")]
    Modules(ModulesSnapshot),
    #[prost(message, tag = "26")]
    ThreadNames(ThreadNames),
    #[prost(message, tag = "27")]
    Finished(Finished),
    #[prost(message, tag = "31")]
    Memory(MemoryUsageEvent),
    #[prost(message, tag = "32")]
    Warning(Warning),
    #[prost(message, tag = "33")]
    ApiError(Warning),
    #[prost(message, tag = "35")]
    PerfErrors(Warning),
    #[prost(message, tag = "36")]
    LostRecords(Interval),
    #[prost(message, tag = "37")]
    LateRecords(Interval),
    #[prost(bytes, tag = "38")]
    AsyncStart(Vec<u8>),
    #[prost(message, tag = "39")]
    AsyncStop(ApiScopeStop),
    #[prost(bytes, tag = "40")]
    AsyncString(Vec<u8>),
    #[prost(bytes, tag = "41")]
    Double(Vec<u8>),
    #[prost(bytes, tag = "42")]
    Float(Vec<u8>),
    #[prost(bytes, tag = "43")]
    Int(Vec<u8>),
    #[prost(bytes, tag = "44")]
    Int64(Vec<u8>),
    #[prost(bytes, tag = "45")]
    Uint(Vec<u8>),
    #[prost(bytes, tag = "46")]
    Uint64(Vec<u8>),
    #[prost(message, tag = "47")]
    HookError(Warning),
    #[prost(message, tag = "49")]
    Present(PresentEvent),
}

#[derive(Message)]
pub(super) struct Started {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(bytes = "vec", tag = "2")]
    pub executable: Vec<u8>,
    #[prost(bytes = "vec", tag = "3")]
    pub build_id: Vec<u8>,
    #[prost(uint64, tag = "4")]
    pub time: u64,
    #[prost(message, optional, tag = "5")]
    pub options: Option<GoogleCaptureOptions>,
    #[prost(uint32, tag = "6")]
    pub major: u32,
    #[prost(uint32, tag = "7")]
    pub minor: u32,
}

#[derive(Message)]
pub(super) struct GoogleCaptureOptions {
    #[prost(double, tag = "3")]
    pub samples_per_second: f64,
    #[prost(message, repeated, tag = "5")]
    pub functions: Vec<InstrumentedFunction>,
}

#[derive(Message)]
pub(super) struct InstrumentedFunction {
    #[prost(uint64, tag = "3")]
    pub id: u64,
    #[prost(bytes = "vec", tag = "5")]
    pub name: Vec<u8>,
}

#[derive(Message)]
pub(super) struct Finished {
    #[prost(int32, tag = "1")]
    pub status: i32,
    #[prost(bytes = "vec", tag = "2")]
    pub error: Vec<u8>,
}

#[derive(Message)]
pub(super) struct KeyedText {
    #[prost(uint64, tag = "1")]
    pub key: u64,
    #[prost(bytes = "vec", tag = "2")]
    pub text: Vec<u8>,
}

#[derive(Message)]
pub(super) struct KeyedStack {
    #[prost(uint64, tag = "1")]
    pub key: u64,
    #[prost(message, optional, tag = "2")]
    pub stack: Option<Callstack>,
}

#[derive(Message)]
pub(super) struct Callstack {
    #[prost(uint64, repeated, tag = "1")]
    pub addresses: Vec<u64>,
    #[prost(int32, tag = "2")]
    pub status: i32,
}

#[derive(Message)]
pub(super) struct CallstackSample {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(uint32, tag = "2")]
    pub tid: u32,
    #[prost(uint64, tag = "3")]
    pub stack: u64,
    #[prost(uint64, tag = "4")]
    pub time: u64,
}

#[derive(Message)]
pub(super) struct Address {
    #[prost(uint64, tag = "1")]
    pub address: u64,
    #[prost(uint64, tag = "3")]
    pub function: u64,
    #[prost(uint64, tag = "4")]
    pub module: u64,
}

#[derive(Message)]
pub(super) struct ModulesSnapshot {
    #[prost(message, repeated, tag = "3")]
    pub modules: Vec<GoogleModule>,
}

#[derive(Message)]
pub(super) struct GoogleModule {
    #[prost(bytes = "vec", tag = "2")]
    pub path: Vec<u8>,
    #[prost(uint64, tag = "3")]
    pub size: u64,
    #[prost(uint64, tag = "4")]
    pub start: u64,
    #[prost(uint64, tag = "5")]
    pub end: u64,
    #[prost(bytes = "vec", tag = "6")]
    pub build_id: Vec<u8>,
    #[prost(uint64, tag = "7")]
    pub load_bias: u64,
    #[prost(uint64, tag = "8")]
    pub code_offset: u64,
}

#[derive(Message)]
pub(super) struct FunctionCall {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(uint32, tag = "2")]
    pub tid: u32,
    #[prost(uint64, tag = "3")]
    pub function: u64,
    #[prost(uint64, tag = "5")]
    pub end: u64,
    #[prost(uint64, tag = "9")]
    pub duration: u64,
}

#[derive(Message)]
pub(super) struct SchedulingSlice {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(uint32, tag = "2")]
    pub tid: u32,
    #[prost(int32, tag = "3")]
    pub cpu: i32,
    #[prost(uint64, tag = "5")]
    pub end: u64,
    #[prost(uint64, tag = "6")]
    pub duration: u64,
}

#[derive(Message)]
pub(super) struct ThreadStateSlice {
    #[prost(uint32, tag = "2")]
    pub tid: u32,
    #[prost(int32, tag = "3")]
    pub state: i32,
    #[prost(uint64, tag = "5")]
    pub end: u64,
    #[prost(uint64, tag = "6")]
    pub duration: u64,
    #[prost(uint32, tag = "7")]
    pub waker: u32,
    #[prost(int32, tag = "9")]
    pub wake_reason: i32,
    #[prost(int32, tag = "10")]
    pub stack_status: i32,
    #[prost(uint64, tag = "11")]
    pub stack: u64,
}

#[derive(Message)]
pub(super) struct ThreadNames {
    #[prost(message, repeated, tag = "2")]
    pub names: Vec<ThreadName>,
}

#[derive(Message)]
pub(super) struct ThreadName {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(uint32, tag = "2")]
    pub tid: u32,
    #[prost(bytes = "vec", tag = "3")]
    pub name: Vec<u8>,
}

#[derive(Message)]
pub(super) struct GoogleGpuJob {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(uint32, tag = "2")]
    pub tid: u32,
    #[prost(uint32, tag = "3")]
    pub context: u32,
    #[prost(uint32, tag = "4")]
    pub seqno: u32,
    #[prost(uint64, tag = "6")]
    pub submit: u64,
    #[prost(uint64, tag = "7")]
    pub scheduled: u64,
    #[prost(uint64, tag = "8")]
    pub start: u64,
    #[prost(uint64, tag = "9")]
    pub finish: u64,
    #[prost(uint64, tag = "10")]
    pub timeline: u64,
}

#[derive(Message)]
pub(super) struct Submission {
    #[prost(message, optional, tag = "1")]
    pub call: Option<SubmitCall>,
    #[prost(message, repeated, tag = "2")]
    pub batches: Vec<GpuSubmitInfo>,
    #[prost(message, repeated, tag = "3")]
    pub markers: Vec<Marker>,
}

#[derive(Message)]
pub(super) struct SubmitCall {
    #[prost(uint32, tag = "1")]
    pub tid: u32,
    #[prost(uint64, tag = "2")]
    pub start: u64,
    #[prost(uint64, tag = "3")]
    pub end: u64,
    #[prost(uint32, tag = "4")]
    pub pid: u32,
}

#[derive(Message)]
pub(super) struct GpuSubmitInfo {
    #[prost(message, repeated, tag = "1")]
    pub command_buffers: Vec<CommandBuffer>,
}

#[derive(Message)]
pub(super) struct CommandBuffer {
    #[prost(uint64, tag = "1")]
    pub begin: u64,
    #[prost(uint64, tag = "2")]
    pub end: u64,
}

#[derive(Message)]
pub(super) struct Marker {
    #[prost(message, optional, tag = "1")]
    pub begin: Option<MarkerBegin>,
    #[prost(uint64, tag = "2")]
    pub end: u64,
    #[prost(uint64, tag = "3")]
    pub name: u64,
    #[prost(int32, tag = "4")]
    pub depth: i32,
    #[prost(message, optional, tag = "5")]
    pub color: Option<MarkerColor>,
}

#[derive(Message)]
pub(super) struct MarkerBegin {
    #[prost(message, optional, tag = "1")]
    pub call: Option<SubmitCall>,
    #[prost(uint64, tag = "2")]
    pub time: u64,
}

#[derive(Message)]
pub(super) struct MarkerColor {
    #[prost(float, tag = "1")]
    pub red: f32,
    #[prost(float, tag = "2")]
    pub green: f32,
    #[prost(float, tag = "3")]
    pub blue: f32,
    #[prost(float, tag = "4")]
    pub alpha: f32,
}

#[derive(Message)]
pub(super) struct PresentEvent {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(uint32, tag = "2")]
    pub tid: u32,
    #[prost(uint64, tag = "3")]
    pub start: u64,
    #[prost(uint64, tag = "4")]
    pub duration: u64,
}

#[derive(Message)]
pub(super) struct MemoryUsageEvent {
    #[prost(uint64, tag = "1")]
    pub time: u64,
    #[prost(message, optional, tag = "2")]
    pub system: Option<SystemMemoryUsage>,
    #[prost(message, optional, tag = "3")]
    pub process: Option<ProcessMemoryUsage>,
    #[prost(message, optional, tag = "4")]
    pub cgroup: Option<CgroupMemoryUsage>,
}

#[derive(Message)]
pub(super) struct SystemMemoryUsage {
    #[prost(int64, tag = "2")]
    pub total_kb: i64,
    #[prost(int64, tag = "3")]
    pub free_kb: i64,
    #[prost(int64, tag = "5")]
    pub buffers_kb: i64,
    #[prost(int64, tag = "6")]
    pub cached_kb: i64,
    #[prost(int64, tag = "7")]
    pub faults: i64,
    #[prost(int64, tag = "8")]
    pub major_faults: i64,
}

#[derive(Message)]
pub(super) struct ProcessMemoryUsage {
    #[prost(int64, tag = "4")]
    pub minor_faults: i64,
    #[prost(int64, tag = "5")]
    pub major_faults: i64,
    #[prost(int64, tag = "6")]
    pub anonymous_kb: i64,
}

#[derive(Message)]
pub(super) struct CgroupMemoryUsage {
    #[prost(int64, tag = "3")]
    pub limit: i64,
    #[prost(int64, tag = "4")]
    pub anonymous: i64,
    #[prost(int64, tag = "5")]
    pub mapped_files: i64,
    #[prost(int64, tag = "6")]
    pub faults: i64,
    #[prost(int64, tag = "7")]
    pub major_faults: i64,
}

#[derive(Message)]
pub(super) struct Warning {
    #[prost(bytes = "vec", repeated, tag = "2")]
    pub lines: Vec<Vec<u8>>,
}

#[derive(Message)]
pub(super) struct Interval {
    #[prost(uint64, tag = "1")]
    pub duration: u64,
    #[prost(uint64, tag = "2")]
    pub end: u64,
}

#[derive(Message)]
pub(super) struct TracepointEvent {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(uint64, tag = "3")]
    pub time: u64,
    #[prost(uint64, tag = "5")]
    pub name: u64,
}

#[derive(Message)]
pub(super) struct KeyedTracepoint {
    #[prost(uint64, tag = "1")]
    pub key: u64,
    #[prost(message, optional, tag = "2")]
    pub name: Option<TracepointName>,
}

#[derive(Message)]
pub(super) struct TracepointName {
    #[prost(bytes = "vec", tag = "1")]
    pub system: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub event: Vec<u8>,
}

#[derive(Message)]
pub(super) struct ApiScopeStop {
    #[prost(uint32, tag = "2")]
    pub tid: u32,
    #[prost(uint64, tag = "3")]
    pub time: u64,
    #[prost(uint64, tag = "4")]
    pub id: u64,
}

#[derive(Message)]
pub(super) struct ApiScopeStart {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(uint32, tag = "2")]
    pub tid: u32,
    #[prost(uint64, tag = "3")]
    pub time: u64,
    #[prost(uint32, tag = "13")]
    pub color: u32,
    #[prost(uint64, tag = "14")]
    pub id: u64,
}

#[derive(Message)]
pub(super) struct AsyncString {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(uint64, tag = "3")]
    pub time: u64,
    #[prost(uint64, tag = "13")]
    pub id: u64,
    #[prost(uint32, tag = "14")]
    pub color: u32,
}

#[derive(Message)]
pub(super) struct SignedValue {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(uint64, tag = "3")]
    pub time: u64,
    #[prost(int64, tag = "4")]
    pub value: i64,
}

#[derive(Message)]
pub(super) struct UnsignedValue {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(uint64, tag = "3")]
    pub time: u64,
    #[prost(uint64, tag = "4")]
    pub value: u64,
}

#[derive(Message)]
pub(super) struct FloatValue {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(uint64, tag = "3")]
    pub time: u64,
    #[prost(float, tag = "4")]
    pub value: f32,
}

#[derive(Message)]
pub(super) struct DoubleValue {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(uint64, tag = "3")]
    pub time: u64,
    #[prost(double, tag = "4")]
    pub value: f64,
}

#[derive(Message)]
pub(super) struct UserData {
    #[prost(message, optional, tag = "1")]
    pub frame_tracks: Option<FrameTracks>,
}

#[derive(Message)]
pub(super) struct FrameTracks {
    #[prost(uint64, repeated, tag = "2")]
    pub functions: Vec<u64>,
}
