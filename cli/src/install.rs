//! `orbit install` and `orbit uninstall`.

use std::path::PathBuf;

use orbit_launch::install::Installation;
use orbit_user::Dirs;

use crate::text::{print, say};

#[derive(clap::Args)]
pub(crate) struct InstallArgs {
    /// For every user (needs root), instead of this one
    #[arg(long)]
    system: bool,
    /// With --system, the folder that gets `lib/` and `share/`
    #[arg(
        long,
        value_name = "DIR",
        default_value = "/usr/local",
        requires = "system"
    )]
    prefix: PathBuf,
    /// Put the files under this folder, as if it were `/`, for packaging
    #[arg(long, value_name = "DIR")]
    destdir: Option<PathBuf>,
}

impl InstallArgs {
    fn installation(&self) -> anyhow::Result<Installation> {
        let installation = match self.system {
            true => Installation::system(&std::path::absolute(&self.prefix)?),
            false => Installation::user(&Dirs::from_env()),
        };
        let root = self.destdir.as_ref().map(std::path::absolute).transpose()?;
        Ok(installation.staged_in(root))
    }
}

fn list(verb: &str, files: &[PathBuf]) -> anyhow::Result<()> {
    print(|out| (files.iter()).try_for_each(|file| writeln!(out, "{verb} {}", file.display())))
}

pub(crate) fn install(args: InstallArgs) -> anyhow::Result<()> {
    let installation = args.installation()?;
    list("installed", &installation.install()?)?;
    if args.destdir.is_none() {
        say(format_args!(
            "start a game with ENABLE_ORBIT_VULKAN_LAYER=1, then run `orbit`\n       \
             in Steam, the launch option is: ENABLE_ORBIT_VULKAN_LAYER=1 %command%\n       \
             for an OpenGL game it is: LD_PRELOAD='{}':\"$LD_PRELOAD\" %command%",
            installation.opengl().display()
        ));
    }
    Ok(())
}

pub(crate) fn uninstall(args: InstallArgs) -> anyhow::Result<()> {
    let removed = args.installation()?.uninstall()?;
    if removed.is_empty() {
        say(match args.system {
            true => "the layer is not installed for everyone",
            false => {
                "the layer is not installed for this user; --system removes the one for everyone"
            }
        });
    }
    list("removed", &removed)
}
