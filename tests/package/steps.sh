# shellcheck shell=bash
# What scripts/check-package does inside its Debian system, where /mnt holds the packages.

set -euo pipefail
trap 'echo "check-package: failed: $BASH_COMMAND" >&2' ERR
set -o errtrace

quietly() { "$@" >/tmp/output 2>&1 || { cat /tmp/output >&2 && return 1; }; }
apt() { quietly apt-get -y -o Acquire::Retries=3 --no-install-recommends "$@"; }
say() { echo "  ok: $*"; }

# A gamer's desktop, roughly: both word sizes of Vulkan, and the programs that read what we install.
prepare() {
  dpkg --add-architecture i386
  apt update
  apt install xvfb xauth vulkan-tools mesa-vulkan-drivers{,:i386} jq iproute2 file \
    man-db desktop-file-utils shared-mime-info systemd bash-completion zsh
  # The two builds of vkcube have the same path.
  (cd /tmp && apt download vulkan-tools:i386 && dpkg-deb --extract vulkan-tools_*_i386.deb /opt/i386)
  apt satisfy "$(dpkg-deb --field /mnt/*.deb Recommends)"
  apt clean
  useradd --create-home player
}

# `profile NAME GAME [OPTION...]`, the main job: attaches to a game that was started with nothing but
# the variable, and reads the result.
profile() {
  local name=$1 game=$2 frames
  shift 2
  ENABLE_ORBIT_VULKAN_LAYER=1 "$game" --width 128 --height 128 >/dev/null 2>&1 &
  orbit record "$@" --name vkcube --duration 3s -o "$name.orbitcap" 2>"$name.log" || { cat "$name.log" && false; }
  kill $!
  wait $! || true
  frames=$(($(orbit export --format csv --table frames "$name.orbitcap" | wc -l) - 1))
  ((frames > 0))
  orbit export --format csv --table gpu "$name.orbitcap" | grep render-pass >/dev/null
  orbit report "$name.orbitcap" | grep vkcube >/dev/null
  orbit explain "$name.orbitcap" >/dev/null
  orbit view "$name.orbitcap" --screenshot "/mnt/check/$name.png" >/dev/null 2>&1
  file "/mnt/check/$name.png" | grep PNG >/dev/null
  say "$name: $frames frames of $game recorded, reported, explained and drawn"
}

is_ok() { orbit doctor --json | jq -e --arg name "$1" '.checks[] | select(.name == $name) | .status == "ok"' >/dev/null; }

play() {
  is_ok layer-installed
  profile "$1" vkcube
  if [[ -e $2/lib/orbit/i686 ]]; then
    is_ok layer-32-bit
    profile "$1-32-bit" /opt/i386/usr/bin/vkcube
  else
    echo "  skipped: this package has no layer for 32-bit games"
  fi
  orbit record -o launched.orbitcap --hook 'libvulkan!vkQueueSubmit' --hook-method user-space -- vkcube --c 10 >/dev/null 2>&1
  [[ $(orbit export --format csv --table frames launched.orbitcap | wc -l) == 10 ]]
  orbit export --format csv --table calls launched.orbitcap | grep hook | grep vkQueueSubmit >/dev/null
  say "a launched game has all of its frames, and its hooked calls"

  man orbit | grep 'ORBIT RECORD' >/dev/null
  desktop-file-validate "$2/share/applications/orbit.desktop"
  [[ -s $2/share/icons/hicolor/scalable/apps/orbit.svg ]]
  bash -c '. /usr/share/bash-completion/bash_completion; __load_completion orbit; complete -p orbit' >/dev/null
  zsh -n "$2/share/zsh/vendor-completions/_orbit"
  say "man page, desktop entry, icon and completions"
}

# Runs `play NAME PREFIX` or `profile` as the ordinary user, on a display of its own.
as_player() {
  local code
  code="set -Eeuo pipefail; $(trap -p ERR; declare -f say profile is_ok play); cd; \"\$@\""
  setpriv --reuid player --regid player --init-groups env HOME=/home/player \
    xvfb-run --server-args='-noreset -screen 0 1280x800x24' timeout 600 bash -c "$code" player "$@"
}

# systemd is not running, so it only reads the unit. The unit's command is started by hand.
serve() {
  local name=$1 unit=$2/lib/systemd/system/orbit@.service command
  quietly systemd-analyze verify orbit@player.service
  quietly systemctl enable orbit@player
  read -ra command < <(sed -n 's/%i/player/; s/^ExecStart=//p' "$unit")
  env -i PATH=/usr/local/bin:/usr/bin "${command[@]}" 2>/tmp/service.log &
  timeout 60 bash -c 'until grep -q serving /tmp/service.log; do sleep 0.1; done'
  as_player profile "$name-service" vkcube --connect localhost
  kill $!
  wait $!
}

# Triggers rewrite the caches of file types, whether or not they existed.
list_files() { find /usr /etc /opt ! -name mimeinfo.cache | sort; }

deb() {
  echo "The .deb:"
  list_files >/tmp/before
  apt install /mnt/*.deb
  apt install --reinstall /mnt/*.deb
  [[ -z $(dpkg --verify orbit-profiler) ]]
  grep application/x-orbit-capture /usr/share/mime/globs >/dev/null
  as_player play deb /usr
  serve deb /usr
  apt purge orbit-profiler
  list_files | diff /tmp/before -
  say "purging it leaves nothing behind"
}

tarball() {
  echo "The tarball:"
  mkdir /tmp/unpacked
  tar -C /tmp/unpacked -xf /mnt/*.tar.gz
  local prefix='/opt/moved here'
  mv /tmp/unpacked/* "$prefix"
  PATH=$prefix/bin:$PATH XDG_DATA_DIRS=$prefix/share:/usr/share as_player play tarball "$prefix"

  tar -C /usr/local --strip-components=1 --no-overwrite-dir -xf /mnt/*.tar.gz
  serve usr-local /usr/local
}

[[ $1 == prepare ]] || ip link set lo up
"$1"
