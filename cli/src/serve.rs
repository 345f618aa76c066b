//! `orbit serve`.

use std::io;
use std::path::PathBuf;

use orbit_service::link::DEFAULT_PORT;
use orbit_service::server::Service;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::text::{print, say};

#[derive(clap::Args)]
#[command(
    after_help = "It listens on 127.0.0.1 only, and admits only those who can read its token."
)]
pub(crate) struct ServeArgs {
    /// The port to listen on; 0 takes a free one
    #[arg(long, default_value_t = DEFAULT_PORT)]
    port: u16,
    /// Who gets the token, and whom programs are launched as [default: you, also under sudo]
    #[arg(long = "for", value_name = "USER")]
    user: Option<String>,
    /// Where to write the token [default: that user's ~/.local/share/orbit/service-PORT.token]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Print the port and the token instead, and exit at the end of standard input
    #[arg(long, hide = true, conflicts_with = "token_file")]
    supervised: bool,
}

pub(crate) fn run(args: ServeArgs) -> anyhow::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    if !orbit_launch::Inheritance::ours().ignores(SIGHUP) {
        signals.add_signal(SIGHUP)?;
    }
    let mut service = Service::start(args.port, args.user.as_deref(), |line| say(line))?;
    if args.supervised {
        print(|out| writeln!(out, "{}", service.announcement()))?;
        let ending = signals.handle();
        std::thread::spawn(move || {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            ending.close();
        });
    } else {
        let token = service
            .save_token(args.token_file.as_deref())?
            .display()
            .to_string();
        let (port, about) = (service.port(), service.about());
        let rights = if about.is_root { "with" } else { "without" };
        say(format_args!(
            "serving {} on 127.0.0.1:{port}, {rights} root's reach; the token is in {token}",
            about.user
        ));
    }
    signals.forever().next();
    Ok(())
}
