# shellcheck shell=bash
# What the scripts of this folder share. Source it.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
venv=${FERRULE_VENV:-$root/.venv}
cuda=$root/build/cuda
emscripten_release=3.1.58
# Two gigabytes that checkouts can share, with the C and C++ libraries that it compiles once.
emscripten=${XDG_CACHE_HOME:-$HOME/.cache}/ferrule/emscripten-$emscripten_release
# The libraries that the build for Windows compiles, in folders named as in cmake/Dependencies.cmake.
# shellcheck disable=SC2034
windows_sources=${XDG_CACHE_HOME:-$HOME/.cache}/ferrule/windows-sources
onnxruntime_release=$(sed --quiet 's/^onnxruntime==//p' "$root/tests/python/requirements.txt")
# shellcheck disable=SC2034
windows_onnxruntime=${windows_sources%/*}/onnxruntime/$onnxruntime_release-windows/onnxruntime.dll
# The build fetches any of these that a release of the system does not have.
# shellcheck disable=SC2034
libraries=(libcli11-dev libcsv-dev libfast-float-dev libfmt-dev libgmock-dev libgtest-dev libhwy-dev
  libjpeg-dev libprotozero-dev libpugixml-dev libre2-dev libspng-dev libxxhash-dev libyaml-cpp-dev
  libzip-dev nlohmann-json3-dev zlib1g-dev)
export PATH=$venv/bin:$PATH:$cuda/bin

step() {
  printf '\n== %s\n' "$*" >&2
}

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

# Puts the Emscripten that scripts/setup installs on the PATH; fails if there is none at all.
use_emscripten() {
  PATH=$PATH:$emscripten/bin
  command -v emcc >/dev/null
}

# The newest clang++ on the PATH, with or without a number.
newest_clang() {
  compgen -c clang++ | sort --version-sort | tail -n 1
}

# copy_licences FOLDER PACKAGE...: those of the system's packages that are built into one of ours.
copy_licences() {
  local folder=$1 package
  shift
  mkdir -p "$folder"
  for package in "$@"; do
    cp "/usr/share/doc/$package/copyright" "$folder/${package%-dev}.txt" 2>/dev/null ||
      echo "warning: $package is not the system's. Add its licence before you share the result." >&2
  done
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

# test_preset PRESET: builds its C++ tests, and runs them.
test_preset() {
  configure "$1" && build "$1" --target cpp_tests &&
    (cd "$root" && ctest --preset "$1" --parallel "$(nproc)" --no-tests=error)
}
