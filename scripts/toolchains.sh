# shellcheck shell=bash
# The compilers beyond Rust's own: zig, which links against an old glibc, and what 32-bit code needs.
# Source it. Apart from Debian packages, all that it fetches stays in the target folder.

# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

# The newest glibc that a release may need: that of Debian 10 and RHEL 8.
glibc_floor=2.28
i686='i686-unknown-linux-gnu'

# Makes Rust's 32-bit standard library and a linker for it available, or says how to get them.
# Without rustup's copy, it builds the library from conda-forge's sources for this compiler.
provide_i686() {
  local version
  # Not `gcc-multilib`, which conflicts with every cross compiler.
  install_packages
  install_packages "gcc-$(gcc -dumpversion)-multilib"
  [[ -z ${ORBIT_I686_SYSROOT:-} && ! -d $(rustc --print target-libdir --target $i686) ]] || return 0
  version=$(rustc --version | cut -d' ' -f2)
  local sysroot=$target/i686-sysroot-$version
  local work=$sysroot/work libraries=$sysroot/lib/rustlib/$i686/lib
  if [[ ! -e $sysroot/complete ]]; then
    rm -rf "$sysroot"
    if ! command -v micromamba >/dev/null ||
      ! micromamba create --quiet --yes --prefix "$work" --channel conda-forge "rust-src=$version"; then
      echo "There will be no layer for 32-bit games. For one, run: rustup target add $i686" >&2
      return 0
    fi
    RUSTC_BOOTSTRAP=1 RUSTFLAGS='-Zforce-unstable-if-unmarked -Cembed-bitcode=yes' CARGO_PROFILE_RELEASE_DEBUG=0 \
      cargo rustc --locked --release --target $i686 --target-dir "$work/build" --crate-type rlib \
      --manifest-path "$work/lib/rustlib/src/rust/library/std/Cargo.toml" --features backtrace,panic-unwind
    install -D -m 644 -t "$libraries" "$work/build/$i686"/release/deps/*.rlib
    rm -rf "$work"
    touch "$sysroot/complete"
  fi
  export ORBIT_I686_SYSROOT=$sysroot
}

# `cargo build` against the glibc of `glibc_floor`, into the folder `portable`.
export portable=$target/x86_64-unknown-linux-gnu
build_portable() {
  local zig=$target/zig tools=(ziglang==0.15.2 cargo-zigbuild==0.24.1)
  if [[ $(cat "$zig/complete" 2>/dev/null) != "${tools[*]}" ]]; then
    install_packages python3-venv
    python3 -m venv --clear "$zig"
    "$zig/bin/pip" install --quiet "${tools[@]}"
    # cargo-zigbuild sets up only the outer build's target, and the 32-bit layer is a nested build.
    printf '#!/bin/sh\nexec cargo-zigbuild zig cc -- -target x86-linux-gnu.%s "$@"\n' $glibc_floor >"$zig/bin/cc-i686"
    chmod +x "$zig/bin/cc-i686"
    echo "${tools[*]}" >"$zig/complete"
  fi
  PATH=$zig/bin:$PATH CARGO_TARGET_I686_UNKNOWN_LINUX_GNU_LINKER=$zig/bin/cc-i686 \
    cargo zigbuild --locked --target "x86_64-unknown-linux-gnu.$glibc_floor" "$@"
}

# Fails unless these files need nothing but glibc, and none newer than `glibc_floor`, and the
# libraries among them have the symbol tables that name samples inside them.
check_portable() {
  local file headers newest others
  for file; do
    headers=$(objdump -p "$file")
    newest=$(grep -o 'GLIBC_[0-9A-Z_.]*' <<<"$headers" | sed 's/GLIBC_//' | sort -V | tail -n1)
    printf '%s\n' "$newest" $glibc_floor | sort -CV || fail "$file needs glibc $newest; the limit is $glibc_floor"
    others=$(awk '$1 == "NEEDED" && $2 !~ /^(lib(c|m|dl|pthread|rt|util)\.so|ld-linux)/ { print $2 }' <<<"$headers")
    [[ -z $others ]] || fail "$file needs ${others//$'\n'/, }, beyond glibc"
    [[ $file != *.so || -n $(nm "$file") ]] || fail "$file has no symbol table"
  done
}
