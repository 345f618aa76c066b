use orbit_capture::ALL_TIME;

use super::*;

const LOG: &str = "os,cpu,gpu,ram,kernel,driver,cpuscheduler
Arch Linux,Ryzen 7,Radeon RX 6800,32768000,6.12.1,Mesa 24.3,schedutil
fps,frametime,cpu_load,gpu_temp,elapsed
60.024,16.66,12.5,0,5000000
0.778513,1284.5,12.5,0,1289500400
1020.41,0.98,30,0,1290480100
";
const FRAMES: [u64; 3] = [16_660_000, 1_284_500_000, 980_000];

fn durations(capture: &Capture) -> Vec<u64> {
    let tracks = capture.tracks_of(TrackKind::Presents);
    let presents: Vec<Present> = tracks.flat_map(|track| track.events(&ALL_TIME)).collect();
    let frames = presents.windows(2).filter(|pair| !pair[1].after_gap);
    frames.map(|pair| pair[1].time - pair[0].time).collect()
}

fn open(text: impl AsRef<[u8]>) -> Capture {
    assert!(recognizes(text.as_ref()));
    read(text.as_ref()).unwrap()
}

fn refusal(text: &str) -> String {
    assert!(recognizes(text.as_bytes()));
    read(text.as_bytes()).err().unwrap().to_string()
}

#[test]
fn each_row_is_a_frame() {
    let capture = open(LOG);
    assert_eq!(durations(&capture), FRAMES);
    assert_eq!(capture.facts()["gpu"], "Radeon RX 6800");
    let counters = orbit_analysis::kernel::counters(&capture, &Default::default());
    let found: Vec<_> = counters
        .iter()
        .map(|it| (&*it.name, it.count, it.last))
        .collect();
    assert_eq!(found, [("cpu_load", 2, Value::Float(30.0))]);
    assert!(capture.is_complete() && capture.notices().is_empty());
}

#[test]
fn what_a_spreadsheet_saved_gives_the_same_frames() {
    let european = LOG.replace(',', ";").replace('.', ",");
    let quote = |line: &str| format!("\"{}\"\n", line.replace(';', "\",\""));
    let utf16 = "\u{feff}"
        .encode_utf16()
        .chain(LOG.replace(',', "\t").encode_utf16().collect::<Vec<_>>());
    let variants = [
        format!("\u{feff}{}", european.replace('\n', ";;\r\n;;;;\r\n\r\n")).into_bytes(),
        european
            .replace("1284,5", "1.284,5")
            .replace("1289500400", "1.289.500.400")
            .into(),
        european
            .replace("1289500400", "1,2895E+09")
            .replace("5000000", "5 000 000")
            .into(),
        european.lines().map(quote).collect::<String>().into(),
        LOG.replace("1284.5", "\"1,284.50\"")
            .replace('\n', "\r")
            .into(),
        format!(
            "sep=,\nMy run\n\n{}",
            LOG.to_uppercase().replace(',', " , ").trim_end()
        )
        .into(),
        LOG.replace("16.66", "16660")
            .replace("1284.5", "1284500")
            .replace("0.98", "980")
            .into(),
        utf16.flat_map(u16::to_le_bytes).collect(),
    ];
    for variant in variants {
        let capture = open(&variant);
        assert_eq!(
            durations(&capture),
            FRAMES,
            "{}",
            String::from_utf8_lossy(&variant)
        );
        assert!(capture.is_complete() && capture.notices().is_empty());
    }
}

#[test]
fn a_log_of_intervals_has_gaps_and_says_so() {
    let rows = (1..=4).map(|row| format!("100,10,{}\n", row * 100_000_000));
    let capture = open(format!(
        "fps,frametime,elapsed\n{}",
        rows.collect::<String>()
    ));
    assert_eq!(
        (durations(&capture), capture.range().end),
        (vec![10_000_000; 4], 400_000_001)
    );
    assert!(capture.notices()[0].message.contains("log_interval=0"));
}

#[test]
fn an_interval_below_the_frame_time_counts_each_frame_once() {
    let frames = (0..200).map(|index| match index {
        100 => 120_000_000,
        _ => 33_300_000 + index % 7 * 10_000,
    });
    let frames = Vec::from_iter(frames);
    for interval in [1_000_000, 10_000_000, 25_000_000, 32_000_000] {
        let (mut log, mut end, mut tick) = ("fps,frametime,elapsed\n".to_owned(), 0, 0);
        let mut last_finished = None;
        for duration in frames.iter().chain([&33_300_000]) {
            end += duration;
            while tick < end {
                if let Some(ms) = last_finished {
                    log += &format!("{},{ms},{tick}\n", 1e3 / ms);
                }
                tick += interval;
            }
            last_finished = Some(*duration as f64 / 1e6);
        }
        let capture = open(log);
        assert_eq!(durations(&capture), frames, "every {interval} ns");
        assert!(capture.notices()[0].message.contains("log_interval=0"));
    }
}

#[test]
fn equal_frames_of_a_log_of_every_frame_all_count() {
    let rows = (1..=50).map(|row| format!("50,20,{}\n", row * 20_000_000 + row % 3 * 100_000));
    let capture = open(format!(
        "fps,frametime,elapsed\n{}",
        String::from_iter(rows)
    ));
    assert_eq!(
        (durations(&capture).len(), capture.notices().len()),
        (50, 0)
    );
}

#[test]
fn a_first_frame_time_from_nowhere_is_left_out() {
    let capture = open(LOG.replace("60.024,16.66", "0.0004417,2263960"));
    assert_eq!(
        (durations(&capture), capture.notices().len()),
        (FRAMES[1..].to_vec(), 1)
    );
}

#[test]
fn a_cut_log_keeps_its_whole_rows() {
    let last_row = LOG.rfind("1020").unwrap();
    for length in last_row + 1..LOG.rfind("129").unwrap() {
        let capture = open(&LOG[..length]);
        assert_eq!(
            (durations(&capture), capture.is_complete()),
            (FRAMES[..2].to_vec(), false)
        );
    }
}

#[test]
fn what_cannot_be_read_is_named() {
    let bad = LOG.replace("1284.5", "n/a").replace('\n', "\r\n\r\n");
    assert!(refusal(&bad).contains("line 9 of this MangoHud log has \"n/a\" as its `frametime`"));
    assert!(refusal(&LOG.replace("0.98", "-1")).contains("line 6"));
    assert!(refusal(&LOG.repeat(2)).contains("line 7 starts a second"));
    assert!(refusal(&LOG.replace('.', ",")).contains("decimal commas"));
    assert!(refusal(&LOG.replace("0.98", "\"0,98\"")).contains("mixes"));
    assert!(refusal("fps,frametime\n60,0.0166\n").contains("neither milliseconds"));
    assert!(refusal("0.1% Min FPS,1% Min FPS\n3,4").contains("summary"));
    assert!(
        refusal("os,cpu,gpu,ram,kernel,driver\nLinux,,,,,\n90.1,10,99,150\n")
            .contains("old MangoHud")
    );
    assert!(!recognizes(b"name,fps\na,1\n"));
}

#[test]
fn damage_never_adds_frames() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..300 {
        let mut log = LOG.as_bytes().to_vec();
        for _ in 0..3 {
            log[random.usize(110..LOG.len())] = *random.choice(b"\",;.e9-\0\xff ").unwrap();
        }
        assert!(read(&log).map_or(0, |capture| durations(&capture).len()) <= FRAMES.len());
    }
}
