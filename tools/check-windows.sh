#!/usr/bin/env bash
# A few minutes of the tests on Windows' CPython, under Wine. Where that cannot be had, it says so and succeeds.
set -euo pipefail
cd "$(dirname "$0")/.."

skip() {
  echo "Windows was NOT tested: $1."
  exit 0
}

[[ $(uname -sm) == "Linux x86_64" ]] || skip "that needs x86-64 Linux"
command -v micromamba >/dev/null || skip "micromamba, which fetches Windows' Python, is not installed"
if ! command -v wine >/dev/null; then
  export DEBIAN_FRONTEND=noninteractive
  { apt-get update && apt-get install --yes --no-install-recommends wine wine64; } >/dev/null 2>&1 ||
    skip "Wine is not installed, and apt-get could not install it"
fi

folder=$(mktemp -d)
trap 'WINEPREFIX=$folder/wine wineserver --kill 2>/dev/null || true; rm -rf "$folder"' EXIT
emulate() { python tools/emulate.py --rounds 1 windows "$folder" "$@"; }

emulate install
emulate noise
emulate python -m pytest -q -p no:cacheprovider --devices cpu-sse4 \
  tests/host/test_pool.py tests/host/test_arguments.py tests/runtime/test_queues.py \
  tests/conformance/test_faults.py tests/conformance/test_idle_lanes.py
