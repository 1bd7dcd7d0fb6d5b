# shellcheck shell=bash
# Sourced by the other scripts.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$root/build

# Whether the active conda environment was made from environment.yml.
in_conda_environment() { [[ -n ${CONDA_PREFIX:-} && -d $CONDA_PREFIX/include/SQLiteCpp ]]; }

# Installs those of the named Debian packages that are missing.
install_packages() {
  # On other systems, whatever needs a missing package will name it.
  if in_conda_environment || ! command -v apt-get >/dev/null; then return; fi
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  echo "Installing ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
  # One unreachable package source fails the update, yet the others may well be enough.
  "${apt[@]}" update || true
  "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" </dev/null && return
  echo "Cannot install ${missing[*]}. Without root, use conda: see $root/environment.yml" >&2
  exit 1
}

configure() {
  local packages options=()
  mapfile -t packages < <(grep '^[a-z]' "$root/scripts/packages.txt")
  install_packages "${packages[@]}"
  # Conda's compiler brings its own C library, whose headers must not mix with the system's.
  if in_conda_environment; then options=(-DCMAKE_PREFIX_PATH="$CONDA_PREFIX" -DCMAKE_IGNORE_PATH=/usr/include); fi
  if [[ ! -f $build/build.ninja ]]; then
    cmake -S "$root" -B "$build" -G Ninja --log-level=WARNING "${options[@]}"
  fi
}
