#!/bin/sh
# Writes seeds into the directory $1 with the encoders of the end-to-end tests.
set -eu

[ "$(uname -m)" = x86_64 ] || exit 0
python3 -B "$(dirname "$0")/../../testsuite/perf_seeds.py" "$1" tests/fuzz/perf_data.code
