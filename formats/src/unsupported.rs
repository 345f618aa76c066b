//! Names the files that people try to open and that Orbit cannot use.

/// By their first bytes.
const BY_MAGIC: &[(&[&[u8]], &str)] = &[
    (
        &[
            b"\x1f\x8b",
            b"PK\x03\x04",
            b"\x28\xb5\x2f\xfd",
            b"\xfd7zXZ",
            b"BZh",
            b"7z\xbc\xaf",
            b"Rar!",
        ],
        "it is compressed; unpack it first",
    ),
    (
        &[b"\x7fELF", b"#!", b"MZ\x90", b"MZx"],
        "it is a program, not a capture; record it with `orbit record -- PROGRAM`",
    ),
    (
        &[b"PERFILE2", b"2ELIFREP", b"PERFFILE"],
        "it is a perf.data file, which Orbit does not read; open it with `perf report`, or record the game with `orbit record`",
    ),
    (
        &[b"tlZ\x04", b"tZst", b"tr\xfdP"],
        "it is a Tracy trace, which Orbit does not read; open it with Tracy",
    ),
    (
        &[b"RDOC"],
        "it is a RenderDoc capture, which holds one frame's commands; open it with RenderDoc",
    ),
    (
        &[b"B00P"],
        "it is a Radeon GPU Profiler trace, which Orbit does not read; open it with RGP",
    ),
    (
        &[b"PAR1"],
        "it is a Parquet table; open the capture that it was exported from",
    ),
];

/// By something in their first lines.
const BY_TEXT: &[(&[&str], &str)] = &[
    (
        &["# tracer:", ": sched_switch:"],
        "it is an ftrace trace as text; open the trace.dat that `trace-cmd record` or `trace-cmd extract` writes",
    ),
    (
        &["\"CaptureData\"", "\"PresentMonRuntime\""],
        "it is CapFrameX's JSON, which Orbit does not read; have CapFrameX save the capture as CSV too",
    ),
    (
        &["PresentRuntime", "SwapChainAddress"],
        "it is a PresentMon log without its frame times; open one that has the column MsBetweenPresents or FrameTime",
    ),
    (
        &["\"traceEvents\"", "\"ph\":"],
        "it is a Chrome JSON trace, which Orbit does not read; open it with Perfetto",
    ),
    (
        &["start_ns,", "time_ns,", ",duration_ns"],
        "it is a table that Orbit exported; open the capture that it came from",
    ),
];

/// Why a file that begins with these bytes, and that no importer recognises, cannot be opened.
pub fn what_it_is_instead(start: &[u8]) -> &'static str {
    if start.is_empty() {
        return "it is empty; record it again with `orbit record`";
    }
    let text = encoding_rs::UTF_8.decode(start).0;
    let mut by_magic = BY_MAGIC
        .iter()
        .filter(|(magics, _)| magics.iter().any(|it| start.starts_with(it)));
    let mut by_text = BY_TEXT
        .iter()
        .filter(|(signs, _)| signs.iter().any(|it| text.contains(it)));
    let known = by_magic
        .next()
        .map(|it| it.1)
        .or(by_text.next().map(|it| it.1));
    known.unwrap_or(
        "it is not a capture; Orbit opens what `orbit record` writes (.orbitcap), the captures of \
         Google's Orbit (.orbit), trace-cmd's trace.dat, and the logs of MangoHud and PresentMon",
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn other_profilers_files_are_named() {
        for (start, name) in [
            ("PERFILE2h", "perf.data"),
            (
                "\u{feff}Application,ProcessID,SwapChainAddress",
                "PresentMon",
            ),
            ("{\"traceEvents\": [", "Chrome"),
            ("track,frame,start_ns,duration_ns", "Orbit exported"),
            ("a shopping list", "not a capture"),
        ] {
            assert!(
                super::what_it_is_instead(start.as_bytes()).contains(name),
                "{name}"
            );
        }
    }
}
