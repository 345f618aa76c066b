use orbit_analysis::breakdown::breakdowns;
use orbit_analysis::frames::{FrameTrack, frame_tracks};

use super::*;

/// Four frames of one game, the second of which is dropped, in each of the three sets of columns.
const VERSION_1: &str = "\
Application,ProcessID,SwapChainAddress,Runtime,Dropped,TimeInSeconds,msInPresentAPI,msBetweenPresents,msUntilDisplayed,msGPUActive
game.exe,40,0x1A,DXGI,0,2.0100,0.5000,10.0000,20.0000,4.0000
game.exe,40,0x1A,DXGI,1,2.0200,0.5000,10.0000,0.0000,4.0000
dwm.exe,8,0x2B,DXGI,0,2.0250,0.1000,16.0000,5.0000,1.0000
game.exe,40,0x1A,DXGI,0,2.0325,0.5000,12.5000,14.0000,4.0000
game.exe,40,0x1A,DXGI,0,2.0425,0.5000,10.0000,20.5000,4.0000
";
const VERSION_2_0: &str = "\
Application,ProcessID,SwapChainAddress,PresentRuntime,CPUStartTime,FrameTime,CPUBusy,CPUWait,GPUBusy,DisplayLatency,DisplayedTime
game.exe,40,0x1A,DXGI,2000.5,10.0000,9.5000,0.5000,4.0000,29.5000,16.5000
game.exe,40,0x1A,DXGI,2010.5,10.0000,9.5000,0.5000,4.0000,NA,NA
game.exe,40,0x1A,DXGI,2020.5,12.5000,12.0000,0.5000,4.0000,26.0000,16.5000
game.exe,40,0x1A,DXGI,2033.0,10.0000,9.5000,0.5000,4.0000,30.0000,NA
";
const VERSION_2_3: &str = "\
Application,ProcessID,SwapChainAddress,FrameType,TimeInQPC,MsBetweenPresents,MsInPresentAPI,MsUntilDisplayed,MsCPUBusy,MsGPUBusy,MsAnimationError
game.exe,40,0x1A,Application,1857900100000,10.0000,0.5000,20.0000,9.5000,4.0000,NA
game.exe,40,0x1A,Application,1857900200000,10.0000,0.5000,NA,9.5000,4.0000,NA
game.exe,40,0x1A,Application,1857900325000,12.5000,0.5000,14.0000,12.0000,4.0000,3.5000
game.exe,40,0x1A,Application,1857900425000,10.0000,0.5000,20.5000,9.5000,4.0000,-4.0000
";

fn game(log: &[u8]) -> (Capture, FrameTrack) {
    assert!(recognizes(log));
    let capture = read(log).unwrap();
    let track = frame_tracks(&capture).remove(0);
    (capture, track)
}

/// For each frame, in microseconds: its duration, time on screen, latency and animation error.
fn figures(log: &[u8]) -> Vec<[Option<i64>; 4]> {
    let (_, track) = game(log);
    let of_frame = |(number, frame): (usize, &orbit_analysis::frames::Frame)| {
        let display = track.display.of_frame(number);
        let unsigned = [
            Some(frame.duration()),
            display.on_screen_ns,
            display.display_latency_ns,
        ];
        let [a, b, c] = unsigned.map(|ns| ns.map(|ns| ns as i64));
        [a, b, c, display.animation_error_ns].map(|ns| Some(ns? / 1000))
    };
    track.frames.iter().enumerate().map(of_frame).collect()
}

#[test]
fn each_set_of_columns_gives_the_same_frames() {
    let mut expected = [
        [Some(10_000), Some(16_500), Some(29_500), None],
        [Some(10_000), None, None, None],
        [Some(12_500), Some(16_500), Some(26_000), Some(3_500)],
        [Some(10_000), None, Some(30_000), Some(-4_000)],
    ];
    assert_eq!(figures(VERSION_2_0.as_bytes()), expected);
    assert_eq!(figures(VERSION_2_3.as_bytes()), expected);
    // Version 1 does not say when the first frame began.
    (expected[0][2], expected[2][3]) = (None, None);
    assert_eq!(figures(VERSION_1.as_bytes()), expected);

    for log in [VERSION_1, VERSION_2_0, VERSION_2_3] {
        let (capture, track) = game(log.as_bytes());
        assert_eq!((&*track.name, track.pid), ("game.exe", 40));
        assert_eq!(track.display.of_frame(1).dropped, Some(true));
        let parts = breakdowns(&capture, &track, &track.frames);
        assert!(parts.iter().all(|it| it.gpu_busy_ns == Some(4_000_000)));
        assert!(capture.notices().is_empty());
    }
}

#[test]
fn a_log_reads_the_same_however_it_was_saved() {
    for log in [VERSION_1, VERSION_2_0, VERSION_2_3] {
        let (header, rows) = log.split_once('\n').unwrap();
        let quoted = |line: &str| format!("\"{}\"\n", line.replace(',', "\",\""));
        let marked = format!("\u{feff}{}", log.replace(',', "\t"));
        let mut rounded = log.to_owned();
        for ticks in ["100000", "200000", "325000", "425000"] {
            rounded = rounded.replace(&format!("1857900{ticks}"), "1.8579E+12");
        }
        let variants = [
            format!("\u{feff}{}", log.replace('\n', "\r\n\r\n")),
            log.replace(',', ";").replace('.', ","),
            log.replace('\n', ",,\n")
                .to_uppercase()
                .replace(".EXE", ".exe"),
            log.lines().map(quoted).collect(),
            format!("//GameName=A game\n//GPU=Radeon\n{}", log.trim_end()),
            format!(
                "{header}\n{}",
                Vec::from_iter(rows.lines().rev()).join("\n")
            ),
            rounded,
        ];
        let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for variant in variants.map(String::into_bytes).into_iter().chain([utf16]) {
            let text = String::from_utf8_lossy(&variant);
            assert_eq!(figures(&variant), figures(log.as_bytes()), "{text}");
        }
    }
}

#[test]
fn missing_and_generated_rows_are_said_and_make_no_wrong_frames() {
    let rows = Vec::from_iter(VERSION_2_3.lines());
    let generated = "game.exe,40,0x1A,AMD AFMF,1857900425000,NA,NA,12.0,NA,NA,NA";
    let log = [rows[0], rows[1], rows[3], generated, rows[4]].join("\n");
    let (capture, track) = game(log.as_bytes());
    assert_eq!(track.frames[1].start - track.frames[0].end, 10_000_000);
    let figures = Vec::from_iter(figures(log.as_bytes()).iter().map(|it| (it[0], it[1])));
    assert_eq!(
        figures,
        [
            (Some(10_000), None),
            (Some(12_500), Some(16_500)),
            (Some(10_000), None)
        ]
    );
    let [generated, missing] = capture.notices() else {
        panic!("{:?}", capture.notices());
    };
    assert!(
        generated
            .message
            .contains("1 frame that the driver generated")
    );
    assert!(missing.message.contains("--exclude_dropped"));
}

#[test]
fn damage_is_named_by_its_line_and_a_cut_row_is_left_out() {
    let error = |log: String| read(log.as_bytes()).err().unwrap().to_string();
    let bad_value = error(VERSION_1.replace("12.5000", "fast"));
    assert!(bad_value.starts_with("line 5 ") && bad_value.contains("msBetweenPresents"));
    assert!(error(VERSION_1.repeat(2)).starts_with("line 7 starts a second"));
    assert!(error(VERSION_1.replace('.', ",")).contains("semicolons"));

    let (capture, track) = game(&VERSION_1.as_bytes()[..VERSION_1.len() - 20]);
    assert_eq!((capture.is_complete(), track.frames.len()), (false, 3));
}

#[test]
fn a_row_of_totals_is_not_taken_for_a_frame() {
    let log = format!("{VERSION_1}Total,,,,1,10.13,2.1,58.5,59.5,17\n");
    let error = read(log.as_bytes()).err();
    assert_eq!(error, Some(PresentMonError::NoFrame(7)));
}
