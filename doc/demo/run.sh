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

# Runs the commands given, showing each as if it were typed.
replay() {
	echo '$ backtrail replay greet.trail'
	for command; do
		set -- "$@" -ex "echo (backtrail) $command\\n" -ex "$command"
		shift
	done
	"$backtrail" replay -batch "$@" greet.trail
}

cp "$here/greet.c" "$work"
cd "$work"
${CC:-cc} -g -O0 -fno-stack-protector -o greet greet.c
names=Ada,Linus,Bartholomew-Maximilian-Featherstonehaugh-Cholmondeley

# Values are recorded only on x86-64.
option=--on-crash
[ "$(uname -m)" != x86_64 ] || option=--full

say 'A long name overwrites the stack, so a core dump would show only "?? ()". Record it:'
echo "\$ backtrail record $option -o greet.trail -- ./greet $names"
status=0
"$backtrail" record "$option" -o greet.trail -- ./greet "$names" || status=$?
if [ ! -f greet.trail ]; then
	echo "The demo should have crashed and left a recording; its status was $status." >&2
	exit 1
fi

if [ "$option" = --full ]; then
	say 'Open the recording. The return address is a piece of text; go back to what stored it:'
	# shellcheck disable=SC2016 # These are registers.
	replay 'x/s $rsp' 'watch $rsp,1' reverse-continue 'x/a $rax' 'x/s $rdi' backtrace
	say 'This is just before the store: the return address is whole, and the name has reached it.'
else
	say 'Open the recording, and go back to what wrote over the return address:'
	replay 'record find greet_one' 'break greet.c:7' reverse-continue backtrace
fi

say 'Try it on a program of your own:'
echo "  $backtrail record $option -- PROG ARG..."
echo "  $backtrail debug PROG ARG...        then: help"
