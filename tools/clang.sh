#!/usr/bin/env bash
# Sourced by the scripts that need clang's sanitizers.
# shellcheck source=tools/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

# build_with_clang NAME ARGUMENT...: builds into $ROOT/bazel-NAME-bin, and leaves the usual build's files alone.
build_with_clang() {
  need_packages "$BUILD_PACKAGES" "$TEST_PACKAGES" clang libclang-rt-dev llvm
  build --repo_env=CC=clang --platform_suffix="$1" --symlink_prefix="bazel-$1-" "${@:2}"
}
