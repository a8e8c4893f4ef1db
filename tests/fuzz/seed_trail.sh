#!/bin/sh
# Usage: seed_trail.sh DIRECTORY
set -eu

cp "$(dirname "$0")"/../../testsuite/fixtures/*.trail "$1"
[ ! -x tests/test_values ] || tests/test_values "$1/values.trail"
