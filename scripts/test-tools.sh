# shellcheck shell=bash
# Installs the programs that tests and benchmarks run, and compare Orbit with. Source it.

# shellcheck source=scripts/toolchains.sh
source "$(dirname "${BASH_SOURCE[0]}")/toolchains.sh"

perf_package=linux-perf
if grep -qsx 'ID=ubuntu' /etc/os-release; then
  perf_package=linux-tools-generic
fi

check_rust
packages=(
  shellcheck xdotool chromium fontconfig fonts-droid-fallback glslang-tools vulkan-tools vulkan-validationlayers libvulkan-dev libxcb1-dev
  libgl1-mesa-dri mangohud mpv glmark2-x11 vkd3d-demos
  libgl-dev libegl-dev libx11-dev glmark2-es2-x11 apitrace iproute2
  weston glmark2-wayland libxcb-present-dev
  clang lld mold llvm dwz xz-utils gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
  g++-mingw-w64-x86-64-win32 wine wine64 debootstrap debian-archive-keyring
  mono-runtime-sgen mono-runtime-boehm mono-mcs libgc-dev
  "$perf_package" strace trace-cmd bubblewrap openssh-client openssh-server sudo golang-go python3-venv
)
command -v node >/dev/null || packages+=(nodejs)
command -v javac >/dev/null || packages+=(default-jdk-headless)
had_sshd=$(compgen -G /usr/sbin/sshd || true)
install_packages "${packages[@]}"
# Tests start an sshd of their own. The package also switches on one for the whole network.
if [[ -z $had_sshd && -e /usr/sbin/sshd && -d /run/systemd/system ]]; then
  as_root systemctl disable --quiet --now ssh.service ssh.socket
fi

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
elif [[ -z ${ORBIT_TEST_NEW_LAVAPIPE:-} ]]; then
  echo "micromamba is not on the PATH, so the tests on a newer lavapipe will skip." >&2
fi

# .NET, which Debian does not have.
if [[ -z ${ORBIT_TEST_DOTNET:-} ]] && command -v micromamba >/dev/null; then
  prefix=/var/tmp/orbit-test-dotnet-$EUID
  [[ ! -e $prefix || -O $prefix ]] || fail "$prefix belongs to another user; remove it"
  if [[ ! -e $prefix/complete ]]; then
    rm -rf "$prefix"
    (umask 022 && micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge dotnet-runtime)
    touch "$prefix/complete"
  fi
  export ORBIT_TEST_DOTNET=$prefix/lib/dotnet/dotnet
fi

provide_i686

# Unpacks the distribution's i386 loader, lavapipe, validation layer and OpenGL, with all that they need
# but glibc. It has an apt state of its own, so the system gains no architecture.
unpack_i386_vulkan() (
  umask 022
  mkdir -p "$1"/apt/{lists,archives}/partial
  touch "$1/apt/status"
  apt=(
    apt-get -qq -o Acquire::Retries=3 -o APT::Architecture=i386 -o APT::Architectures=i386
    -o "Dir::State=$1/apt" -o "Dir::State::status=$1/apt/status" -o "Dir::Cache=$1/apt"
  )
  "${apt[@]}" update &&
    "${apt[@]}" install --download-only --no-install-recommends \
      libvulkan1 mesa-vulkan-drivers vulkan-validationlayers libgl1 libgl1-mesa-dri >/dev/null || exit
  for package in "$1"/apt/archives/{lib,zlib,mesa-,vulkan-}*.deb; do
    [[ $package == */libc6_* ]] || dpkg-deb --extract "$package" "$1" || exit
  done
  rm -rf "$1/apt"
  sed -i "s|\"/usr/lib/|\"$1/usr/lib/|" "$1"/usr/share/vulkan/*/*.json && touch "$1/complete"
)

if [[ -z ${ORBIT_TEST_I386_LAVAPIPE:-} ]] && command -v apt-get >/dev/null; then
  prefix=/var/tmp/orbit-test-i386-$EUID
  [[ ! -e $prefix || -O $prefix ]] || fail "$prefix belongs to another user; remove it"
  if [[ -e $prefix/complete && -e $prefix/usr/lib/i386-linux-gnu/libGL.so.1 ]] ||
    { rm -rf "$prefix" && unpack_i386_vulkan "$prefix"; }; then
    export ORBIT_TEST_I386_LAVAPIPE=$prefix
  else
    echo "The i386 Vulkan packages could not be fetched, so the tests of 32-bit games will skip." >&2
  fi
fi

# Debian 13 in a folder, for its DXVK and the Wine and lavapipe that go with it. About 2 GB.
install_debian13() (
  umask 022
  echo "Installing Debian 13 with Wine and DXVK into $1" >&2
  # The folder itself stays the user's, which is how a later run knows that nobody else made it.
  as_root rm -rf --one-file-system "$1" && mkdir "$1" &&
    as_root debootstrap --variant=minbase trixie "$1/root" >/dev/null &&
    as_root env DEBIAN_FRONTEND=noninteractive chroot "$1/root" apt-get -o Acquire::Retries=3 \
      install -qq -y --no-install-recommends wine wine64 dxvk-wine64 mesa-vulkan-drivers >/dev/null &&
    as_root chroot "$1/root" apt-get clean || exit
  # Every user can reach this root, and it gets no security updates.
  as_root find "$1/root" -xdev -type f -perm /6000 -exec chmod a-s {} + && touch "$1/complete"
)

if [[ -z ${ORBIT_TEST_DEBIAN13:-} ]] && command -v apt-get >/dev/null; then
  prefix=/var/tmp/orbit-test-debian13-$EUID
  [[ ! -e $prefix || -O $prefix ]] || fail "$prefix belongs to another user; remove it"
  if [[ -e $prefix/complete ]] || install_debian13 "$prefix"; then
    export ORBIT_TEST_DEBIAN13=$prefix/root
  else
    echo "Debian 13 could not be installed, so the tests under DXVK will skip." >&2
  fi
fi

# The readers of Parquet and of Perfetto's traces.
if [[ -z ${ORBIT_TEST_PYTHON:-} ]]; then
  export ORBIT_TEST_PYTHON=$target/test-python/bin/python
  if ! "$ORBIT_TEST_PYTHON" -c 'import duckdb, perfetto' 2>/dev/null; then
    python3 -m venv --clear "$target/test-python"
    "$ORBIT_TEST_PYTHON" -m pip install --quiet 'duckdb>=1' 'perfetto>=0.50'
  fi
fi
