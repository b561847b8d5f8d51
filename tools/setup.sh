#!/usr/bin/env bash
# Sourced by the other scripts: installs missing Debian packages and runs Bazel. The working directory is left alone.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# Bazel needs a JDK, and Debian's package asks only for a JRE.
BUILD_PACKAGES="bazel-bootstrap default-jdk-headless gcc g++ python3 pkg-config libsleef-dev libblis-dev librandom123-dev"
BUILD_PACKAGES+=" zlib1g-dev libjansson-dev libcsv-dev liblbfgs-dev"
# shellcheck disable=SC2034 # used by the scripts that source this one
TEST_PACKAGES="libcriterion-dev libmpfr-dev"

# need_packages PACKAGE...: installs those that are missing. Each argument may hold several names.
need_packages() {
  local wanted missing=() package sudo=()
  read -ra wanted <<<"$*"
  if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian, so install your system's form of these yourself: ${wanted[*]}" >&2
    return
  fi
  for package in "${wanted[@]}"; do
    dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  ((EUID == 0)) || sudo=(sudo)
  if ! { "${sudo[@]}" apt-get update -qq &&
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"; } >&2; then
    echo "Could not install them. As root, run: apt-get install ${missing[*]}" >&2
    return 1
  fi
}

CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/tapegrad

# need_conda NAME PACKAGE...: makes $CACHE/NAME a conda-forge environment with these packages, unless it is one already.
need_conda() {
  local folder=$CACHE/$1
  shift
  [[ -f $folder/complete && $(<"$folder/complete") == "$*" ]] && return
  if ! command -v micromamba >/dev/null; then
    echo "Install micromamba, which this needs to get from conda-forge: $*" >&2
    return 1
  fi
  echo "Installing $* from conda-forge in $folder" >&2
  rm -rf "$folder" # what an interrupted installation left
  micromamba create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "$@" >&2 || return
  echo "$*" >"$folder/complete"
}

# run_bazel ARGUMENT...: Bazel in the checkout. $BAZEL chooses another one.
run_bazel() {
  (cd "$ROOT" && "${BAZEL:-bazel}" "$@")
}

# build TARGET...: builds into $ROOT/bazel-bin, with progress on a terminal and otherwise only errors.
build() {
  local quiet=()
  [[ -t 2 ]] || quiet=(--noshow_progress)
  run_bazel build --show_result=0 --ui_event_filters=-info "${quiet[@]}" "$@" >&2
}

VERSION=$(sed -n 's/^#define TG_VERSION "\(.*\)"$/\1/p' "$ROOT/include/tapegrad/engine.h")
# shellcheck disable=SC2034 # used by the scripts that source this one
MAJOR_VERSION=${VERSION%%.*}

# fill TEMPLATE NAME=VALUE...: prints the file with @VERSION@ and each @NAME@ replaced.
fill() {
  local text setting
  text=$(<"$1")
  for setting in "VERSION=$VERSION" "${@:2}"; do text=${text//"@${setting%%=*}@"/"${setting#*=}"}; done
  printf '%s\n' "$text"
}
