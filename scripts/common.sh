# shellcheck shell=bash
# What the scripts of this folder share. Source it.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
venv=${FERRULE_VENV:-$root/.venv}
cuda=$root/build/cuda
export PATH=$venv/bin:$PATH:$cuda/bin

step() {
  printf '\n== %s\n' "$*" >&2
}

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

# configure PRESET [CMAKE_OPTION...]
configure() {
  local preset=$1
  shift
  (cd "$root" && cmake --preset "$preset" -DPython_EXECUTABLE="$venv/bin/python" "$@" >/dev/null)
}

# build PRESET [BUILD_OPTION...]
build() {
  local preset=$1
  shift
  step "Building ($preset); the first time takes some minutes"
  cmake --build "$root/build/$preset" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" "$@"
}
