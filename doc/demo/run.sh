#!/bin/sh
# Records a program that destroys its own stack, and walks back from the crash to the cause.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
backtrail=${BACKTRAIL:-backtrail}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

say() {
	printf '\n### %s\n\n' "$1"
}

cp "$here/greet.c" "$work"
cd "$work"
${CC:-cc} -g -O0 -fno-stack-protector -o greet greet.c
names=Ada,Linus,Bartholomew-Maximilian-Featherstonehaugh-Cholmondeley

say 'A long name overwrites the stack, so a core dump would show only "?? ()". Record it:'
echo "\$ backtrail record --on-crash -o greet.trail -- ./greet $names"
status=0
"$backtrail" record --on-crash -o greet.trail -- ./greet "$names" || status=$?
if [ ! -f greet.trail ]; then
	echo "The demo should have crashed and left a recording; its status was $status." >&2
	exit 1
fi

say 'Open the recording, and go back to what wrote over the return address:'
echo '$ backtrail replay greet.trail'
set --
for command in 'record find greet_one' 'break greet.c:7' reverse-continue backtrace \
	'record summary /u 4' delete reverse-finish; do
	set -- "$@" -ex "echo (backtrail) $command\\n" -ex "$command"
done
"$backtrail" replay -batch "$@" greet.trail

say 'Try it on a program of your own:'
echo "  $backtrail record --on-crash -- PROG ARG..."
echo "  $backtrail debug PROG ARG...        then: help"
