//! `orbit view`.

use std::path::PathBuf;

#[derive(clap::Args)]
#[cfg_attr(not(feature = "viewer"), expect(dead_code))]
pub(crate) struct ViewArgs {
    /// A capture to open
    file: Option<PathBuf>,
    /// Open on this frame, instead of the worst hitch; frames count from 0
    #[arg(long, value_name = "N", requires = "file")]
    frame: Option<usize>,
    /// Draw the window to a PNG file, and exit
    #[arg(long, value_name = "OUT.png")]
    screenshot: Option<PathBuf>,
    #[command(flatten)]
    connection: crate::connect::ConnectionArgs,
}

#[cfg(feature = "viewer")]
pub(crate) fn run(args: ViewArgs) -> anyhow::Result<()> {
    if let Some(file) = &args.file
        && let Err(error) = file.metadata()
    {
        // `orbit recrod` arrives here.
        let error = orbit_user::Error::reading(file, &error);
        anyhow::bail!("{error} (`orbit --help` lists the commands)");
    }
    let startup = orbit_viewer::Startup {
        file: args.file,
        frame: args.frame,
        screenshot: args.screenshot,
        place: args.connection.place(),
    };
    Ok(orbit_viewer::run(startup)?)
}

#[cfg(not(feature = "viewer"))]
pub(crate) fn run(_: ViewArgs) -> anyhow::Result<()> {
    anyhow::bail!(
        "this build has no viewer; build it with the default features, or see `orbit --help` for the other commands"
    )
}
