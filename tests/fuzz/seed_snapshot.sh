#!/bin/sh
# Writes seeds for fuzz_snapshot into the directory $1.
set -eu

here=$(dirname "$0")
PYTHONPATH=$here/../../testsuite PYTHONDONTWRITEBYTECODE=1 \
	"${PYTHON:-/usr/bin/python3}" "$here/seed_snapshot.py" "$1"
