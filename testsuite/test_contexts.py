"""The coroutines of swapcontext have their own stacks, in whatever order they are resumed."""

from support import backtrail, replay
from test_coroutines import frames_of, only_x86, stacks_in


@only_x86
def test_no_context_has_the_frames_of_another(build, tmp_path):
    trail = tmp_path / "t.trail"
    backtrail("record", "--all", "-o", trail, "--", build("shuffled_contexts", "-static"))
    stacks = stacks_in(trail)
    assert {stack for stack in stacks if stack[-1].startswith("note_")} == {
        ("ping", "note_ping"), ("pong", "pong_step", "note_pong")}
    assert {stack[-2] for stack in stacks if stack[-1] == "switch_to"} == {
        "main", "ping", "pong_step"}
    assert all(len({"main", "ping", "pong"}.intersection(stack)) <= 1 for stack in stacks)


@only_x86
def test_the_real_stack_of_a_context_is_not_taken_for_damaged(build, tmp_path):
    trail = tmp_path / "t.trail"
    backtrail("record", "--full", "-o", trail, "--", build("shuffled_contexts"))
    result = replay(trail, "break note_pong", "reverse-continue", "backtrace")
    assert frames_of(result.stdout) == ["note_pong", "pong_step", "pong"]
    assert "unwound" not in result.stdout + result.stderr and "stopped" not in result.stdout
