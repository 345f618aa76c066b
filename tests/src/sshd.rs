//! Another machine, as far as one can be had here: a real `sshd` on loopback, in a mount namespace
//! with its own users, its own `sudo` rules and its own `/run`. It takes root.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Run, Running, Sandbox};

/// Its one user is `deck`, who may use `sudo`. The names `target` and `target-by-password` lead there.
pub struct Host {
    folder: PathBuf,
    sshd: Running,
}

impl Host {
    pub const UID: u32 = 64321;
    pub const PASSWORD: &str = "open sesame";

    /// `games` are moved to its `/run/games`, where the client cannot see them.
    pub fn start(sandbox: &Sandbox, games: &[&Path]) -> Self {
        let folder = sandbox.path("host");
        for name in ["games", "home", "bin", "client"] {
            fs::create_dir_all(folder.join(name)).expect("create the host's folders");
        }
        chown(folder.join("home"), Some(Self::UID), Some(Self::UID)).expect("hand over the home");
        for game in games {
            let name = game.file_name().expect("a game's name");
            fs::rename(game, folder.join("games").join(name)).expect("move a game");
        }
        let free = TcpListener::bind("127.0.0.1:0").and_then(|it| it.local_addr());
        write_configuration(&folder, free.expect("find a free port").port());
        let user = sandbox
            .home()
            .metadata()
            .expect("find the sandbox's user")
            .uid();
        for name in ["client", "client/key"] {
            chown(folder.join(name), Some(user), None).expect("hand over the client's files");
        }

        let script = r#"set -e; mount -t tmpfs tmpfs /run; mkdir /run/sshd; mv games /run
            for file in passwd shadow group sudoers; do mount --bind $file /etc/$file; done
            exec /usr/sbin/sshd -D -e -f "$PWD/sshd_config""#;
        let mut sshd = Command::new("unshare")
            .args(["--mount", "sh", "-c", script])
            .current_dir(&folder)
            .start();
        sshd.wait_for_stderr("Server listening");
        Self { folder, sshd }
    }

    /// Lets `command` find an `ssh` that knows the way.
    pub fn reach_with<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env(
            "PATH",
            format!("{}/client:/usr/bin:/bin", self.folder.display()),
        )
    }

    /// The home of `deck`.
    pub fn home(&self) -> PathBuf {
        self.folder.join("home")
    }

    /// Replaces a program for those who log in.
    pub fn fake(&self, program: &str, script: &str) {
        write_script(&self.folder.join("bin").join(program), script);
    }

    /// `command` as `deck` would run it there, without logging in.
    pub fn as_deck(&self, command: &Command) -> Command {
        let mut entering = Command::new("nsenter");
        entering
            .arg("--mount")
            .args(["--target", &self.sshd.pid().to_string()]);
        entering.arg(format!("--wd={}", self.home().display()));
        let id = Self::UID.to_string();
        entering.args(["--setuid", &id, "--setgid", &id, "--"]);
        entering.arg(command.get_program()).args(command.get_args());
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => entering.env(name, value),
                None => entering.env_remove(name),
            };
        }
        entering
            .env("HOME", self.home())
            .env_remove("XDG_RUNTIME_DIR");
        entering
    }

    /// How many logins have succeeded.
    pub fn logins(&self) -> usize {
        self.sshd.stderr().matches("Accepted ").count()
    }
}

fn write_script(path: &Path, script: &str) {
    // Another process writes it, or a child forked meanwhile by another test could hold it open.
    let write = r#"printf '#!/bin/sh\n%s\n' "$1" > "$0" && chmod 755 "$0""#;
    Command::new("sh")
        .args(["-c", write])
        .arg(path)
        .arg(script)
        .succeeds();
}

fn write_configuration(folder: &Path, port: u16) {
    for key in ["host_key", "client/key"] {
        Command::new("ssh-keygen")
            .args(["-q", "-t", "ed25519", "-N", "", "-f", key])
            .current_dir(folder)
            .succeeds();
    }
    let hashing = ["-e", "print crypt($ARGV[0], '$6$orbit$')", Host::PASSWORD];
    let hash = Command::new("perl").args(hashing).succeeds().stdout;
    let (at, id) = (folder.display(), Host::UID);
    let host_key = fs::read_to_string(folder.join("host_key.pub")).expect("read the host's key");
    let common =
        format!("  HostName 127.0.0.1\n  Port {port}\n  User deck\n  IdentityAgent none\n");
    for (name, mode, text) in [
        (
            "passwd",
            0o644,
            format!(
                "root:x:0:0::/root:/bin/sh\nsshd:x:64320:65534::/run/sshd:/bin/false\ndeck:x:{id}:{id}::{at}/home:/bin/sh\n"
            ),
        ),
        ("group", 0o644, format!("root:x:0:\ndeck:x:{id}:\n")),
        (
            "shadow",
            0o600,
            format!("root:*:20000::::::\ndeck:{hash}:20000::::::\n"),
        ),
        (
            "sudoers",
            0o440,
            "Defaults !lecture, !syslog, !fqdn, use_pty, timestamp_timeout=0\ndeck ALL=(ALL) ALL\n"
                .into(),
        ),
        (
            "sshd_config",
            0o644,
            format!(
                "ListenAddress 127.0.0.1:{port}\nHostKey {at}/host_key\nAuthorizedKeysFile {at}/client/key.pub\nStrictModes no\n\
             AllowUsers deck\nUsePAM no\nPidFile none\nSetEnv PATH={at}/bin:/usr/bin:/bin\n"
            ),
        ),
        (
            "client/known",
            0o644,
            format!("[127.0.0.1]:{port} {host_key}"),
        ),
        (
            "client/config",
            0o644,
            format!(
                "Host target\n{common}  IdentityFile {at}/client/key\n  UserKnownHostsFile {at}/client/known\n  BatchMode yes\n\
             Host target-by-password\n{common}  PubkeyAuthentication no\n  UserKnownHostsFile {at}/client/known\n"
            ),
        ),
    ] {
        let path = folder.join(name);
        fs::write(&path, text)
            .and_then(|()| fs::set_permissions(&path, Permissions::from_mode(mode)))
            .expect("configure the host");
    }
    // ssh takes its configuration from the home in the user database, not from HOME.
    write_script(
        &folder.join("client/ssh"),
        &format!(r#"exec /usr/bin/ssh -F {at}/client/config "$@""#),
    );
}
