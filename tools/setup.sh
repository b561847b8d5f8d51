#!/usr/bin/env bash
# Sourced by the other scripts: installs missing Debian packages and runs Bazel. The working directory is left alone.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

BUILD_PACKAGES="gcc g++ python3 pkg-config libsleef-dev librandom123-dev zlib1g-dev libjansson-dev"
BUILD_PACKAGES+=" libcsv-dev liblapack3"
# Debian's Bazel is for those who have no other. It needs a JDK, though its package asks only for a JRE.
if [[ -z ${BAZEL:-} ]] && { ! command -v bazel >/dev/null ||
  [[ $(command -v bazel) -ef /usr/bin/bazel && -f /usr/share/bazel/A-server.jar ]]; }; then
  BUILD_PACKAGES+=" bazel-bootstrap default-jdk-headless"
fi
# shellcheck disable=SC2034 # used by the scripts that source this one
TEST_PACKAGES="libcriterion-dev libmpfr-dev libopenblas0-pthread"

# need_packages PACKAGE...: installs those that are missing. Each argument may hold several names. Someone who is not
# root and cannot become it is told of them, and goes on: they may have the same software from elsewhere.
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
  ((EUID == 0)) || sudo=(sudo)
  if ((EUID != 0)) && ! sudo true 2>/dev/null; then
    echo "Without root, going on without these Debian packages: ${missing[*]}" >&2
    return
  fi
  echo "Installing ${missing[*]}" >&2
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

# run_bazel [STARTUP_OPTION...] COMMAND ARGUMENT...: Bazel in the checkout. $BAZEL chooses another one than that on the
# path, and every build gets $TAPEGRAD_BAZEL_FLAGS.
run_bazel() {
  local bazel startup=() flags=()
  if ! bazel=$(command -v "${BAZEL:-bazel}"); then
    echo "There is no ${BAZEL:-bazel}. Put a Bazel on the path or name it in BAZEL, or build with CMake: see docs/installing.md." >&2
    return 1
  fi
  [[ $bazel == /* ]] || bazel=$PWD/$bazel
  while [[ $1 == -* ]]; do
    startup+=("$1")
    shift
  done
  [[ $1 != build && $1 != test ]] || read -ra flags <<<"${TAPEGRAD_BAZEL_FLAGS:-}"
  (
    cd "$ROOT" || exit
    # Bzlmod would need the network.
    [[ $("$bazel" --version) != "bazel 7."* ]] || flags+=(--noenable_bzlmod)
    "$bazel" "${startup[@]}" "$1" "${flags[@]}" "${@:2}"
  )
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
