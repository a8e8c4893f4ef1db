#!/bin/sh
# Usage: seed_trail.sh DIRECTORY
set -eu

cp "$(dirname "$0")"/../../testsuite/fixtures/*.trail "$1"
