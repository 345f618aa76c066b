# shellcheck shell=bash
# Installs the programs that tests and benchmarks run, and compare Orbit with. Source it.

# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

perf_package=linux-perf
if grep -qsx 'ID=ubuntu' /etc/os-release; then
  perf_package=linux-tools-generic
fi

check_rust
install_packages shellcheck xdotool glslang-tools vulkan-tools vulkan-validationlayers libvulkan-dev \
  libgl1-mesa-dri mangohud mpv glmark2-x11 vkd3d-demos \
  clang lld mold llvm "$perf_package" strace trace-cmd bubblewrap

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
