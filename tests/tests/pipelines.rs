//! The `pipelines` table, against a program that knows what it created.

use std::fs;

use orbit_tests::{
    Driver, LAYER_ONLY, Program, Run, Sandbox, StallPlan, VALIDATION_LAYER, has_program, require,
    tuning_program, validation_messages,
};

/// Writes `NAME.h`. With `-g`, the SPIR-V names its source file.
fn compile_shader(sandbox: &Sandbox, name: &str, file: &str, options: &[&str]) {
    fs::write(sandbox.path(file), "#version 450\nvoid main() {}\n").unwrap();
    let mut glslang = sandbox.command("glslangValidator");
    glslang.args(["-V", "--vn", name, "-o", &format!("{name}.h"), file]);
    glslang.args(options).succeeds();
}

#[test]
fn each_pipeline_goes_by_the_best_name_that_it_has() {
    require!(
        Driver::New.is_installed() && has_program("glslangValidator"),
        "shader objects need the newer lavapipe"
    );
    let sandbox = Sandbox::new().headless(Driver::New);
    compile_shader(&sandbox, "plain", "plain.comp", &[]);
    compile_shader(&sandbox, "named", "cull.comp", &["-g"]);
    compile_shader(&sandbox, "vertex", "sky.vert", &["-g"]);
    compile_shader(&sandbox, "fragment", "sky.frag", &["-g"]);
    let program = Program::new("layer/pipelines.c").args(["-I.", "-lvulkan"]);
    let mut game = sandbox.command(program.build(&sandbox));
    sandbox.offer_layers(&mut game, "");
    game.env("VK_INSTANCE_LAYERS", VALIDATION_LAYER);
    let alone = game.succeeds();
    let capture = sandbox.record(&LAYER_ONLY, &game);
    assert_eq!(
        validation_messages(capture.outcome()),
        validation_messages(&alone)
    );

    let unnamed = format!("compute {}", alone.stdout.lines().last().unwrap());
    let table = capture.table("pipelines");
    let mut rows = Vec::from_iter(
        table
            .iter()
            .map(|row| ["name", "kind", "cache"].map(|it| row.text(it))),
    );
    rows[1..3].sort();
    let expected = [
        ["bloom", "compute", "no-cache"],
        [&unnamed, "compute", "miss"],
        ["cull.comp", "compute", "miss"],
        ["sky.vert", "library", "no-cache"],
        ["sky.frag", "library", "no-cache"],
        ["sky.vert + sky.frag", "link", "no-cache"],
        ["cull.comp", "shader-object", "unknown"],
    ];
    assert_eq!(rows, expected);
    assert_eq!(table[0].text("shaders"), unnamed);
    assert_eq!(table[0].int("compile_ns"), table[0].int("duration_ns"));
    // There are no frames that could have waited.
    assert_eq!(table[0].optional_int("frame_waited"), None);
}

#[test]
fn under_dxvk_a_shader_has_the_name_of_dxvks_own_dump() {
    let program = tuning_program("shaders");
    require!((program.is_installed)(), "DXVK is not installed");
    let sandbox = Sandbox::new().graphical(Driver::Debian);
    let recording = program.build(&sandbox).record(&StallPlan::default());
    let files = fs::read_dir(sandbox.path("")).unwrap().flatten();
    let mut names = files.filter_map(|it| it.file_name().into_string().ok());
    let dumped = names.find(|it| it.starts_with("FS_") && it.ends_with(".dxbc"));
    let dumped = dumped.expect("the dump of the pixel shader");

    let pipelines = sandbox.capture(recording.capture()).table("pipelines");
    let names = pipelines.texts("name");
    let has_it = |name: &&str| name.contains(dumped.trim_end_matches(".dxbc"));
    assert!(names.iter().any(has_it), "no {dumped} in {names:?}");
}
