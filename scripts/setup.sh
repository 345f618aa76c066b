# shellcheck shell=bash
# Set-up that the other scripts share. Source it; it moves to the repository's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
target=${CARGO_TARGET_DIR:-$PWD/target}
export target

# What building, the viewer and the sample need, with a software driver and a virtual display.
base_packages=(
  build-essential libvulkan1 mesa-vulkan-drivers xvfb xauth
  libxcb1 libx11-xcb1 libxcursor1 libxi6 libxrandr2 libxkbcommon-x11-0
)

fail() {
  echo "$(basename "$0"): $*" >&2
  exit 1
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Installs those of the named Debian packages, and of the base ones, that are missing.
install_packages() {
  local package missing=()
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu. Install your system's equals of: ${base_packages[*]} $*" >&2
    return
  fi
  for package in "${base_packages[@]}" "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == *installed* &&
      $(dpkg-query -W -f '${db:Status-Status}\n' "$package") != not-installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || command -v sudo >/dev/null || fail "as root, run: apt-get install ${missing[*]}"
  echo "Installing ${missing[*]}" >&2
  as_root apt-get -o Acquire::Retries=3 -o DPkg::Lock::Timeout=300 update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get -o Acquire::Retries=3 \
    -o DPkg::Lock::Timeout=300 install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

check_rust() {
  local needed found
  needed=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
  # rustup's comes first: a distribution's Rust is often too old, and a new rustup is not on the PATH yet.
  if [[ -x $HOME/.cargo/bin/cargo && :$PATH: != *:$HOME/.cargo/bin:* && $(command -v cargo) == @(|/usr/bin/cargo) ]]; then
    PATH=$HOME/.cargo/bin:$PATH
  fi
  command -v cargo >/dev/null ||
    fail "Rust $needed or later is needed; install it with rustup (https://rustup.rs) and run this again"
  found=$(rustc --version | cut -d' ' -f2)
  [[ $(printf '%s\n' "$needed" "$found" | sort -V | head -n1) == "$needed" ]] ||
    fail "Rust $needed or later is needed, and this is $found; run \`rustup update stable\`, or get rustup from https://rustup.rs"
}
