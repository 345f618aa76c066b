# shellcheck shell=bash
# Installs the programs that tests and benchmarks run, and compare Orbit with. Source it.

# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

perf_package=linux-perf
if grep -qsx 'ID=ubuntu' /etc/os-release; then
  perf_package=linux-tools-generic
fi

check_rust
packages=(
  shellcheck xdotool glslang-tools vulkan-tools vulkan-validationlayers libvulkan-dev
  libgl1-mesa-dri mangohud mpv glmark2-x11 vkd3d-demos
  clang lld mold llvm dwz xz-utils gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
  gcc-mingw-w64-x86-64-win32 wine wine64
  "$perf_package" strace trace-cmd bubblewrap golang-go python3-venv
)
command -v node >/dev/null || packages+=(nodejs)
install_packages "${packages[@]}"

# A second, newer Vulkan driver, loader and validation layer. Tests also run them as another user,
# so they cannot be in a private home folder.
if [[ -z ${ORBIT_TEST_NEW_LAVAPIPE:-} ]] && command -v micromamba >/dev/null; then
  prefix=/var/tmp/orbit-test-tools-$EUID
  [[ ! -e $prefix || -O $prefix ]] || fail "$prefix belongs to another user; remove it"
  if [[ ! -e $prefix/complete ]]; then
    rm -rf "$prefix"
    (umask 022 && micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge \
      mesa-lavapipe vulkan-validation-layers libvulkan-loader)
    touch "$prefix/complete"
  fi
  export ORBIT_TEST_NEW_LAVAPIPE=$prefix
fi

# The readers of Parquet and of Perfetto's traces.
if [[ -z ${ORBIT_TEST_PYTHON:-} ]]; then
  export ORBIT_TEST_PYTHON=$target/test-python/bin/python
  if ! "$ORBIT_TEST_PYTHON" -c 'import duckdb, perfetto' 2>/dev/null; then
    python3 -m venv --clear "$target/test-python"
    "$ORBIT_TEST_PYTHON" -m pip install --quiet 'duckdb>=1' 'perfetto>=0.50'
  fi
fi
