//! `orbit view` in a real window.

use orbit_tests::{Driver, Run, Sandbox, require};

fn has_viewer(sandbox: &Sandbox) -> bool {
    let outcome = sandbox.orbit().arg("view").env_remove("DISPLAY").run();
    assert_eq!(outcome.code(), 2);
    outcome.stderr.contains("there is no display")
}

#[test]
fn a_screenshot_shows_the_capture_and_the_viewer_never_loads_the_layer() {
    let sandbox = Sandbox::new().graphical(Driver::Debian);
    require!(has_viewer(&sandbox), "orbit was built without the viewer");
    let mut sample = sandbox.sample();
    sample.args(["--frames", "30", "--size", "160x90", "--fps", "0"]);
    let capture = sandbox.record(&["--frequency", "0"], &sample);
    sandbox.orbit().arg("install").succeeds();

    let mut view = sandbox.orbit();
    view.arg("view")
        .arg(capture.path())
        .args(["--frame", "7", "--screenshot", "window.png"]);
    view.env("ENABLE_ORBIT_VULKAN_LAYER", "1")
        .env("LD_DEBUG", "files");
    let loaded = view.succeeds().stderr;
    assert!(loaded.contains("libvulkan_lvp.so") && !loaded.contains("libOrbitVulkanLayer.so"));
    // A driver that is unloaded while the process exits makes it crash now and then.
    let count = |step| {
        let of_driver = loaded.lines().filter(|it| it.contains("libvulkan_lvp.so"));
        of_driver.filter(|it| it.contains(step)).count()
    };
    assert!(count("generating link map") > count("destroying link map"));

    let file = std::fs::File::open(sandbox.path("window.png")).unwrap();
    let mut reader = png::Decoder::new(std::io::BufReader::new(file))
        .read_info()
        .unwrap();
    let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
    let image = reader.next_frame(&mut pixels).unwrap();
    assert_eq!((image.width, image.height), (1280, 720));
    // Text and panels are grey; only frames and spans have colour.
    let is_colorful = |rgb: &&[u8]| rgb.iter().max().unwrap() - rgb.iter().min().unwrap() > 50;
    assert!(pixels.chunks(3).filter(is_colorful).count() > 10_000);
}

#[test]
fn a_screenshot_that_cannot_be_taken_says_why() {
    let sandbox = Sandbox::new().graphical(Driver::Debian);
    require!(has_viewer(&sandbox), "orbit was built without the viewer");
    std::fs::write(sandbox.path("notes.txt"), "hello").unwrap();
    for (arguments, message) in [
        (
            &["notes.txt", "--screenshot", "window.png"][..],
            "it is not a capture",
        ),
        (
            &["--screenshot", "missing/window.png"],
            "cannot write missing/window.png",
        ),
    ] {
        let outcome = sandbox.orbit().arg("view").args(arguments).run();
        assert_eq!(outcome.code(), 2);
        assert!(outcome.stderr.contains(message), "{}", outcome.stderr);
    }
    assert!(!sandbox.path("window.png").exists());
}

#[test]
fn a_screenshot_replaces_a_screenshot_and_keeps_any_other_file() {
    let sandbox = Sandbox::new().graphical(Driver::Debian);
    require!(has_viewer(&sandbox), "orbit was built without the viewer");
    std::fs::write(sandbox.path("notes"), "thesis").unwrap();
    let refused = sandbox
        .orbit()
        .args(["view", "--screenshot", "notes"])
        .run();
    assert!(
        refused.code() == 2 && refused.stderr.contains("is not a PNG"),
        "{refused}"
    );

    let photo = b"\x89PNG\r\n\x1a\n of a holiday";
    std::fs::write(sandbox.path("a.png"), photo).unwrap();
    for _ in 0..2 {
        sandbox
            .orbit()
            .args(["view", "--screenshot", "a.png"])
            .succeeds();
    }
    assert_eq!(std::fs::read(sandbox.path("a.png.old")).unwrap(), photo);
    assert!(sandbox.path("a.png").exists() && !sandbox.path("a.png.old.1").exists());
}
