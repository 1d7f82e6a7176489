# shellcheck shell=bash
# Environments from conda-forge. Source it after common.sh.

# Empty if there is none.
conda=$(type -P micromamba mamba conda | head -n 1) || true

# conda_create FOLDER [OPTION...] PACKAGE...: replaces what is in the folder.
conda_create() {
  local folder=$1
  shift
  [[ -n $conda ]] || die "this needs micromamba, mamba or conda on the PATH"
  rm -rf "$folder"
  "$conda" create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge \
    "$@" >&2 || {
    rm -rf "$folder"
    die "conda-forge could not provide $*"
  }
}
