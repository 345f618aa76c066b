//! Each export, read back by the tool that it is for.

use std::collections::BTreeMap;
use std::fs;

use orbit_tests::{Driver, Run, Sandbox, TestCapture, has_program, repository, require};
use serde_json::{Value, json};

const TABLES: [&str; 10] = [
    "frames",
    "gpu",
    "jobs",
    "calls",
    "samples",
    "scheduling",
    "thread-states",
    "counters",
    "hitches",
    "capture",
];

fn record(sandbox: &Sandbox) -> TestCapture<'_> {
    let mut game = sandbox.sample();
    game.args(["--size", "64x36", "--frames", "90", "--hitch-every", "20"]);
    sandbox.record(&["--memory"], &game)
}

fn export(capture: &TestCapture<'_>, format: &str, more: &[&str], file: &str) {
    capture
        .orbit("export")
        .args(["--format", format, "-o", file])
        .args(more)
        .succeeds();
}

/// Runs a script that prints JSON.
fn python(sandbox: &Sandbox, script: &str, arguments: &[&str]) -> Value {
    let mut python = sandbox.command(std::env::var_os("ORBIT_TEST_PYTHON").unwrap());
    python
        .args(["-c", script])
        .args(arguments)
        .succeeds()
        .json()
}

fn has_python() -> bool {
    std::env::var_os("ORBIT_TEST_PYTHON").is_some()
}

const DUCKDB: &str = "
import duckdb, json, sys
*setup, query = sys.argv[1:]
for statement in setup:
    duckdb.sql(statement)
print(json.dumps(duckdb.sql(query).fetchall()))";

#[test]
fn duckdb_finds_the_same_rows_in_parquet_as_in_csv_and_runs_the_fleet_query() {
    require!(has_python(), "ORBIT_TEST_PYTHON is not set");
    let sandbox = Sandbox::new().graphical(Driver::Debian);
    let capture = record(&sandbox);
    let mut queries = Vec::new();
    let mut expected = Vec::new();
    for name in TABLES {
        fs::create_dir_all(sandbox.path(format!("fleet/{name}"))).unwrap();
        export(
            &capture,
            "parquet",
            &["--table", name],
            &format!("fleet/{name}/a.parquet"),
        );
        let column = match name {
            "samples" | "counters" => "time_ns",
            "capture" => "frames",
            _ => "start_ns",
        };
        let table = capture.table(name);
        let sum: i64 = table
            .iter()
            .filter_map(|row| row.optional_int(column))
            .map(|it| it % 1000)
            .sum();
        queries.push(format!(
            "SELECT '{name}', count(capture_id), coalesce(sum({column} % 1000), 0) FROM 'fleet/{name}/*.parquet'"
        ));
        expected.push(json!([name, table.len(), sum]));
    }
    let found = python(&sandbox, DUCKDB, &[&queries.join(" UNION ALL ")]);
    assert!(
        expected
            .iter()
            .all(|row| found.as_array().unwrap().contains(row)),
        "{found} for {expected:?}"
    );

    let docs = fs::read_to_string(repository().join("docs/exporting.md")).unwrap();
    let query = docs
        .split("```sql")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let [hitches, facts] =
        ["hitches", "capture"].map(|it| format!("CREATE VIEW {it} AS FROM 'fleet/{it}/*.parquet'"));
    let rows = python(&sandbox, DUCKDB, &[&hitches, &facts, query]);
    let notes = sandbox
        .command("readelf")
        .arg("-n")
        .arg(sandbox.built("orbit-samples", "orbit-sample"))
        .succeeds();
    let rows = rows.as_array().unwrap();
    assert!(
        rows.iter()
            .all(|row| notes.stdout.contains(row[0].as_str().unwrap()))
    );
    let counted: u64 = rows.iter().map(|row| row[3].as_u64().unwrap()).sum();
    assert_eq!(
        counted as usize,
        capture.table("hitches").with("rank", "0").len()
    );
}

/// Replays a trace through Perfetto's own schema, as its importer would.
const PERFETTO: &str = "
import collections, json, sys
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent
data = open(sys.argv[1], 'rb').read()
trace = Trace.FromString(data)
trace.DiscardUnknownFields()
assert trace.ByteSize() == len(data), 'a field is not in the schema'
names, functions, frames, stacks, tracks, clock = {}, {}, {}, {}, {0: None}, {}
opened, spans = collections.defaultdict(list), collections.defaultdict(lambda: [0, 0])
leaves, flows, counters = collections.Counter(), collections.Counter(), 0
for packet in trace.packet:
    new = packet.interned_data
    names.update((it.iid, it.name) for it in new.event_names)
    functions.update((it.iid, it.str.decode()) for it in new.function_names)
    frames.update((it.iid, functions[it.function_name_id]) for it in new.frames)
    stacks.update((it.iid, [frames[id] for id in it.frame_ids]) for it in new.callstacks)
    if packet.HasField('track_descriptor'):
        assert packet.track_descriptor.parent_uuid in tracks
        tracks[packet.track_descriptor.uuid] = packet.track_descriptor
    if packet.HasField('perf_sample'):
        leaves[stacks[packet.perf_sample.callstack_iid][-1]] += 1
    event, track = packet.track_event, packet.track_event.track_uuid
    if packet.HasField('track_event'):
        assert track in tracks and packet.timestamp >= clock.get(track, 0)
        clock[track] = packet.timestamp
    flows.update(event.flow_ids)
    if event.type == TrackEvent.TYPE_SLICE_BEGIN:
        opened[track].append((names[event.name_iid], packet.timestamp))
    elif event.type == TrackEvent.TYPE_SLICE_END:
        name, start = opened[track].pop()
        total = spans['frames' if name.startswith('Frame ') else name]
        total[0] += 1
        total[1] += packet.timestamp - start
    elif event.type == TrackEvent.TYPE_COUNTER:
        assert tracks[track].HasField('counter')
        counters += 1
linked = sum(count > 1 for count in flows.values())
print(json.dumps(dict(spans=spans, samples=leaves.total(), counters=counters, flows=linked)))";

#[test]
fn perfettos_schema_reads_the_same_spans_samples_and_counters() {
    require!(has_python(), "ORBIT_TEST_PYTHON is not set");
    let sandbox = Sandbox::new().graphical(Driver::Debian);
    let capture = record(&sandbox);
    export(&capture, "perfetto", &[], "trace");
    let found = python(&sandbox, PERFETTO, &["trace"]);

    let (gpu, calls) = (capture.table("gpu"), capture.table("calls"));
    let spans = [
        ("frames", capture.table("frames")),
        ("tonemap", gpu.with("name", "tonemap")),
        ("vkQueueSubmit", calls.with("name", "vkQueueSubmit")),
        (
            "running",
            capture.table("thread-states").with("state", "running"),
        ),
    ];
    for (name, rows) in spans {
        assert_eq!(
            found["spans"][name],
            json!([rows.len(), rows.ints("duration_ns").iter().sum::<i64>()]),
            "{name}"
        );
    }
    assert_eq!(found["samples"], capture.table("samples").len());
    assert_eq!(found["counters"], capture.table("counters").len());
    assert_eq!(found["flows"], calls.with("name", "vkQueueSubmit").len());
}

#[test]
fn pprof_counts_the_same_samples_in_each_function() {
    require!(has_program("go"), "Go, which has pprof, is not installed");
    let sandbox = Sandbox::new().graphical(Driver::Debian);
    let capture = record(&sandbox);
    export(&capture, "pprof", &[], "profile");
    let options = [
        "-top",
        "-sample_index=samples",
        "-symbolize=none",
        "-nodefraction=0",
        "profile",
    ];
    let top = sandbox
        .command("go")
        .args(["tool", "pprof"])
        .args(options)
        .succeeds()
        .stdout;

    let mut found: BTreeMap<String, u64> = BTreeMap::new();
    for line in top
        .lines()
        .skip_while(|line| !line.contains("flat%"))
        .skip(1)
    {
        let words = Vec::from_iter(line.split_whitespace());
        let name = words[5..]
            .join(" ")
            .replace(" (inline)", "")
            .replace(" (partial-inline)", "");
        *found.entry(name).or_default() += words[0].parse::<u64>().unwrap();
    }
    let mut expected: BTreeMap<String, u64> = BTreeMap::new();
    for function in capture.report()["functions"].as_array().unwrap() {
        *expected
            .entry(function["name"].as_str().unwrap().into())
            .or_default() += function["exclusive"].as_u64().unwrap();
    }
    found.retain(|_, count| *count > 0);
    expected.retain(|_, count| *count > 0);
    assert!(!expected.is_empty());
    assert_eq!(found, expected);
}

#[test]
fn a_mangohud_log_opens_again_with_the_same_frames_and_compares_as_equal() {
    let sandbox = Sandbox::new().graphical(Driver::Debian);
    let capture = record(&sandbox);
    export(&capture, "mangohud", &[], "log.csv");
    let durations = capture.table("frames").ints("duration_ns");
    assert_eq!(
        sandbox
            .capture(sandbox.path("log.csv"))
            .table("frames")
            .ints("duration_ns"),
        durations
    );

    let comparison = capture
        .orbit("compare")
        .args(["log.csv", "--fail-above", "0%", "--json"])
        .succeeds()
        .json();
    assert_eq!(comparison["frame_time"]["mean"]["change_ns"], 0.0);
    assert!(
        comparison["notes"]
            .to_string()
            .contains("not every run has CPU samples")
    );
}
