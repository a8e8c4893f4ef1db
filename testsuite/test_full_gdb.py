"""Full recordings in stock GDB, through `backtrail gdb` and `backtrail serve`."""

import re
import time

import pytest

from full_recordings import (BOTH_WAYS, MOVES, in_our_gdb, in_stock_recording, needs_values,
                             record_full, with_altered_read)
from remote import (HISTORY_EDGE, SETTINGS, TO_DONE, Client, MachineInterface, close_terminal,
                    in_gdb, need_xml, server, spawn, through_pipe)
from support import BACKTRAIL, PROGRAMS, backtrail, batch, need, run

pytestmark = needs_values

STATE = 'printf "%#lx %d %d %ld\\n", $pc, total, account.balance, account.entries[2]'


@pytest.fixture(scope="module")
def ledger(build):
    return build("ledger", "-static")


@pytest.fixture(scope="module")
def ledger_trace(ledger, tmp_path_factory):
    return record_full(ledger, tmp_path_factory.mktemp("ledger"))


@pytest.fixture(scope="module")
def crash(build, tmp_path_factory):
    return record_full(build("lost_job", "-pthread"), tmp_path_factory.mktemp("crash"))


def served_trace(trace, *commands, setup=()):
    return in_gdb([through_pipe("--trace", trace, "-"), *setup], [*commands, "echo"])[:-1]


def without_stack_addresses(answers):
    return [re.sub(r"0x7ff[0-9a-f]{9}", "STACK", answer) for answer in answers]


@pytest.mark.parametrize("commands", [
    MOVES,
    ["break interest", *BOTH_WAYS, "finish", "bt"],
    ["break book if index == 1", "reverse-continue", "info args", "up", "info locals"],
    ["watch total", *BOTH_WAYS],
    ["watch account.balance if total < 50", "reverse-continue", "reverse-continue", "continue"],
    ["watch -l account.entries[2]", "reverse-continue", "continue"],
], ids=["moves", "break", "condition", "watch", "watch-condition", "watch-location"])
@pytest.mark.parametrize("subject", ["saved", "live"])
def test_it_stops_where_gdbs_own_record_full_does(ledger, ledger_trace, commands, subject):
    if subject == "saved" and commands == MOVES:
        need_xml()  # Without it, GDB takes a static program for the dynamic linker.
    commands = [line for command in commands for line in (command, STATE)]
    if subject == "saved":
        setup = ["tbreak main", "tbreak done", "reverse-continue", "delete 1"]
        ours = served_trace(ledger_trace, *commands, setup=setup)
    else:
        setup = [through_pipe("-", ledger), "tbreak main", "continue", "monitor record full"]
        ours = in_gdb([*setup, *TO_DONE], commands, [ledger])
    theirs = in_stock_recording(ledger, *commands)
    assert len(set(theirs[1::2])) > 1
    assert without_stack_addresses(ours) == without_stack_addresses(theirs)


@pytest.mark.parametrize("watch", ["rwatch rate", "awatch total"])
def test_reads_stop_where_they_do_in_a_live_process(ledger, ledger_trace, watch):
    """GDB's own recorder sees no reads. Backwards, a stop is one instruction earlier."""
    forward = [watch, *["continue", STATE] * 3]
    theirs = in_gdb(["tbreak main", "run"], forward, [ledger])
    backward = ["reverse-continue", "delete", "stepi", STATE]
    ours = served_trace(ledger_trace, *forward, *backward,
                        setup=["tbreak main", "reverse-continue"])
    assert ours[:len(forward)] == theirs
    assert "Value = " in ours[len(forward)] and ours[-1] == theirs[-1]


def test_a_store_of_the_same_value_is_no_read(ledger_trace):
    _, *stops = served_trace(ledger_trace, "rwatch total", *["continue"] * 3,
                             setup=["tbreak main", "reverse-continue"])
    assert [re.search(r"Value = (\d+)", stop)[1] for stop in stops] == ["0", "0", "16"]


def test_from_the_crash_to_the_store_in_another_thread(crash):
    stack, signal, _, hit, frames, own, threads = in_our_gdb(
        crash, "bt full", "print $_siginfo.si_signo", "watch -l job->total", "reverse-continue",
        "bt", "print own_number", "thread apply all bt")
    assert "#0  report (job=" in stack and "finished = 2" in stack
    assert signal == "$1 = 11\n"
    assert "SIGSEGV" not in hit and "warning" not in hit
    assert re.search(r"Old value = \(long \*\) 0x0\nNew value = \(long \*\) 0x\w+ <sum>", hit)
    assert "job->total = NULL;" in hit
    assert re.search(r"finish \(job=0x\w+ <the_job>, number=2\).*\n#1 .* work \(", frames)
    assert own == "$2 = 2\n"
    assert " in main () at lost_job.c" in threads and " in work (" in threads


def test_threads_come_and_go_with_time(crash):
    answers = in_our_gdb(crash, "print $_inferior_thread_count", "break finish",
                         "reverse-continue", "reverse-continue",
                         "thread apply all print own_number", "tbreak talk",
                         "reverse-continue", "info threads")
    assert answers[0] == "$1 = 1\n"
    assert sorted(re.findall(r"number=(\d)", answers[2] + answers[3])) == ["1", "2"]
    assert sorted(re.findall(r"= (\d+)", answers[4])) == ["1", "100", "2"]
    assert len(answers[-1].splitlines()) == 2


def test_record_goto_leaves_a_thread_that_is_gone(crash):
    *_, end, own = in_our_gdb(crash, "tbreak finish", "reverse-continue", "record goto end",
                              "output own_number")
    assert re.search(r"(?m)^#0  report \(", end) and own == "100"


def test_options_need_no_dashes_before_a_recording(ledger_trace):
    need("gdb")
    assert "= 160\n" in backtrail("gdb", *SETTINGS, *batch(["print total"]), ledger_trace).stdout


def test_a_backward_step_moves_the_selected_thread(crash):
    for look in "info threads", "thread apply all bt":
        *_, step, _, _, other = served_trace(
            crash, "break finish", "reverse-continue", "reverse-continue", "delete", look,
            "reverse-stepi", "thread 1", look, "reverse-stepi")
        assert "\t{" in step and "Switching" not in step + other and "SIGTRAP" not in other


@pytest.mark.parametrize("stop", ["break *last_of_turn", "break *first_of_turn", "watch count"])
def test_no_hit_is_missed_where_threads_hand_over(build, tmp_path, stop):
    """To pass a breakpoint GDB takes it out, and steps one thread while the other has its turn."""
    trace = record_full(build("take_turns", "-pthread"), tmp_path)
    *_, back, _, both = served_trace(trace, stop, "ignore 1 1000", "reverse-continue",
                                     "info breakpoints", "continue", "info breakpoints")
    assert "already hit 12 times" in back and "already hit 24 times" in both


def test_a_system_call_fires_a_watchpoint(crash):
    _, back, forth = in_our_gdb(crash, "watch message", "reverse-continue", "continue")
    assert re.search(r'Old value = "hello.*\nNew value = "\\000', back) and "read" in back
    assert re.search(r'New value = "hello', forth)


def test_signals_are_reported_going_forward(crash):
    _, start, first, second, end = in_our_gdb(crash, "tbreak talk", "reverse-continue", "continue",
                                              "continue", "continue")
    assert "talk ()" in start and "SIG" not in start
    assert "received signal SIGUSR1" in first
    assert "received signal SIGSEGV" in second and "report (" in second
    assert HISTORY_EDGE.search(end)


def test_steps_pass_over_the_handler_of_a_silent_signal(crash):
    found = backtrail("replay", "-batch", "-ex", "record find count_signal", crash).stdout
    before = int(re.search(r"(\d+)\t#1", found)[1]) - 1
    _, _, forth, after, _, again, _, stop = in_our_gdb(
        crash, "handle SIGUSR1 noprint", f"record goto {before}", "stepi", "output signals",
        "reverse-stepi", "output signals", "break count_signal", "stepi")
    assert "count_signal" not in forth and (after, again) == ("1", "0")
    assert "Breakpoint 1, count_signal" in stop


def test_a_program_that_exited_opens_with_its_memory(ledger_trace):
    total, stack, start, again = in_our_gdb(ledger_trace, "print total", "bt", "reverse-continue",
                                            "print total")
    assert total == "$1 = 160\n" and "_exit" in stack
    assert HISTORY_EDGE.search(start) and "_start" in start
    assert again == "$2 = 0\n"


@pytest.mark.xml
def test_wide_registers_are_as_they_were(build, tmp_path):
    program = build("wide_registers")
    flags = open("/proc/cpuinfo").read().split()
    counting = "{" + ", ".join(map(str, range(1, 17))) + "}"
    expected = {"$st0": "1", "$st1": "3.14159265358979323851", "$xmm3.v4_int32": "{1, 2, 3, 4}"}
    if "avx" in flags:
        expected["$ymm4.v8_int32"] = "{1, 2, 3, 4, 5, 6, 7, 8}"
    if "avx512f" in flags:
        expected.update({"$zmm5.v16_int32": counting, "$zmm25.v16_int32": counting, "$k3": "11"})
    _, _, *values = in_our_gdb(record_full(program, tmp_path), "break filled", "reverse-continue",
                               *(f"output {name}" for name in expected))
    assert dict(zip(expected, values)) == expected


def test_pretty_printers_and_calls_of_methods(build, tmp_path):
    *_, counts, shelves, size = in_our_gdb(
        record_full(build("shelves"), tmp_path), "break stocked", "reverse-continue", "up",
        "output counts", "output shelves", "output counts.size()")
    assert counts == "std::vector of length 3, capacity 3 = {3, 1, 4}"
    assert shelves == 'std::map with 1 element = {["a name too long to be kept inline"] = 7}'
    assert size == "3"


def test_a_call_runs_on_a_copy_and_other_writes_are_refused(ledger_trace):
    _, _, before, call, nested, write, register, after, _, end = in_our_gdb(
        ledger_trace, "tbreak book", "reverse-continue", STATE, "output describe(amount)",
        'output length("four")', "set var total = 5", "set var $rbx = 5", STATE, "continue",
        "output total")
    assert call.endswith('"credit"') and nested == "4"
    assert "The past cannot be changed" in write and "The past cannot be changed" in register
    assert after == before and end == "160"


def test_variables_show_after_a_rebuild(tmp_path):
    program = tmp_path / "ledger"
    run(need("gcc"), "-g", "-o", program, PROGRAMS / "ledger.c")
    trace = record_full(program, tmp_path)
    run(need("gcc"), "-g", "-O2", "-o", program, PROGRAMS / "calls.c")
    _, stop = in_our_gdb(trace, "break book", "reverse-continue")
    assert re.search(r"book \(to=0x\w+ <account>, index=3, amount=64\)", stop)


def test_record_commands_need_no_monitor(ledger_trace):
    found = backtrail("replay", "-batch", "-ex", "record find book", ledger_trace).stdout
    second = re.search(r"(\d+)\t#2", found)[1]
    goto, total, info, insns, calls, wrong, _, end, btrace = in_our_gdb(
        ledger_trace, f"record goto {second}", "output total", "info record",
        "record instruction-history", "record function-call-history", "record goto 0",
        "record goto end", "output total", "record btrace")
    assert goto.startswith("#0  book (") and total == "16"
    assert "record-full" in info and f"At instruction {second}." in info
    assert re.search(rf"(?m)^{second}\t=> 0x\w+ <book\+0>", insns)
    assert re.search(r"(?m)^\d+\tbook$", calls)
    assert "No such instruction" in wrong and end == "160"
    assert "only full recordings" in btrace


def test_a_live_process_goes_back_and_runs_on(ledger):
    answers = in_our_gdb(ledger, "record full", "break book", "continue", "continue",
                         "set var rate = 0", "next", "reverse-continue", "reverse-continue",
                         "output total", "output rate", "delete", "continue", "output rate",
                         "tbreak done", "continue", "output total", "continue")
    assert answers[0] == ""
    assert answers[8:10] == ["0", "3"]
    assert HISTORY_EDGE.search(answers[11]) and answers[12] == "0"
    assert answers[15] == str(16 + 32 + 3 + 4) and "exited normally" in answers[16]


def test_a_live_crash_is_passed_on_after_a_look_back(build):
    *_, hit, _, again, end = in_our_gdb(
        build("lost_job", "-pthread"), "handle SIGUSR1 nostop noprint", "record full", "continue",
        "watch -l job->total", "reverse-continue", "delete", "continue", "continue")
    assert "job->total = NULL;" in hit
    assert "received signal SIGSEGV" in again and "terminated with signal SIGSEGV" in end


def test_a_signal_of_the_past_is_not_delivered_again(build):
    *_, replayed, _, _, count = in_our_gdb(
        build("lost_job", "-pthread"), "record full", "continue", "tbreak report", "continue",
        "reverse-continue", "continue", "record goto end", "next", "output signals")
    assert "SIGUSR1" in replayed and count == "1"


def test_the_next_run_is_recorded_in_full_too(ledger):
    *_, info, _, back = in_our_gdb(ledger, "record full", "break done", "run", "info record",
                                   "watch total", "reverse-continue")
    assert "record-full" in info and "New value = 96" in back


def test_frames_lead_out_of_the_vdso(build, tmp_path):
    trace = record_full(build("ask_time"), tmp_path)
    *_, stack, mappings = in_our_gdb(trace, "break __vdso_clock_gettime", "reverse-continue",
                                     "stepi 5", "bt", "info proc mappings")
    assert re.search(r"#\d+ .* main \(", stack) and "[vdso]" in mappings


def test_serve_full_records_from_the_first_instruction(ledger):
    *_, start = in_gdb([through_pipe("--full", "-", ledger), *TO_DONE], ["reverse-continue"],
                       [ledger])
    assert HISTORY_EDGE.search(start) and " in _start ()" in start


def test_a_catchpoint_survives_going_back_before_its_library(build, tmp_path):
    _, _, start, _, forth = in_our_gdb(record_full(build("exception"), tmp_path), "catch throw",
                                       "ignore 1 1000", "reverse-continue", "ignore 1 0",
                                       "continue")
    assert HISTORY_EDGE.search(start) and "(exception thrown)" in forth


def test_a_library_that_was_unloaded_comes_back(build, tmp_path):
    library = build("late_library", "-shared", "-fPIC", "-DLIBRARY")
    _, end, _, second, first, loaded = in_our_gdb(
        record_full(build("late_library"), tmp_path, library), "set breakpoint pending on",
        "info sharedlibrary", "break plugin_work", "reverse-continue", "reverse-continue",
        "info sharedlibrary")
    assert str(library) not in end and str(library) in loaded
    assert "plugin_work (x=1)" in second and "plugin_work (x=0)" in first


def test_the_history_starts_at_an_exec(build, ledger, tmp_path):
    back, _, begin, refusal = in_our_gdb(record_full(build("execs", "-pthread"), tmp_path, ledger),
                                         "reverse-continue", "record goto end", "record goto begin",
                                         "record goto 2")
    assert " in _start ()" in back and " in _start ()" in begin and "before an exec" in refusal


def test_lost_values_are_unavailable_with_their_cause(crash, tmp_path):
    trace, cause = with_altered_read(crash, tmp_path)
    end, _, stop, value, _, _, search = in_our_gdb(
        trace, "output the_job.finished", "tbreak talk", "reverse-continue", "output signals",
        "record goto end", "watch message", "reverse-continue")
    assert end == "2" and "talk ()" in stop
    assert re.search(rf"unavailable at instructions \d+ to \d+ of thread 1: {cause}", stop)
    assert "Cannot access memory" in value
    assert "Watchpoints cannot be checked at instructions" in search and "value" not in search


def test_the_machine_interface(crash):
    need("gdb")
    with MachineInterface(BACKTRAIL, "gdb", *SETTINGS, "-i=mi", "--", crash) as mi:
        mi.stop()
        assert '"reverse"' in mi.ask("-list-target-features")
        mi.ask("-break-watch the_job.total")
        stop = mi.move("-exec-continue --reverse")
        assert (stop["reason"], stop["func"]) == ("watchpoint-trigger", "finish")
        assert 'name="number",arg="1",value="2"' in mi.ask("-stack-list-variables --all-values")
        assert mi.move("-exec-finish --reverse")["func"] == "work"


def test_ctrl_c_stops_a_search(build, tmp_path):
    """The store keeps the condition false, so the search would take minutes."""
    need("gdb")
    trace = record_full(build("ticks"), tmp_path, "1000000")
    child = spawn(BACKTRAIL, "gdb", *SETTINGS, "-ex", "watch count if count < 0", "--", trace)
    child.expect_exact("(gdb) ")
    child.sendline("reverse-continue")
    child.expect_exact("Continuing.")
    time.sleep(0.3)
    child.sendintr()
    child.expect("SIGINT|Quit")
    child.sendline("print count > 0")
    child.expect_exact("$1 = 1")
    close_terminal(child)


def test_an_interrupt_before_a_move_stops_it(ledger_trace):
    with server("--trace", ledger_trace, ":0") as serving, Client(serving.port) as client:
        registers = client.ask("g")
        client.socket.sendall(b"\x03")
        assert client.ask("bc").startswith("T02")
        assert client.ask("g") == registers
        assert "replaylog:begin" in client.ask("bc")


@pytest.mark.xml
def test_without_values_a_watchpoint_says_what_it_needs(ledger, tmp_path):
    *_, back = in_our_gdb(ledger, *TO_DONE, "watch total", "reverse-continue")
    assert 'Watchpoint 3 cannot stop this replay: that needs "record full"' in back

    backtrail("record", "-o", tmp_path / "plain.trail", "--", ledger)
    assert "record full" in "".join(in_our_gdb(tmp_path / "plain.trail", "watch total",
                                               "reverse-continue"))


@pytest.mark.xml
def test_without_values_other_threads_are_named(build):
    *_, back = in_our_gdb(build("lost_job", "-pthread"), "handle SIGUSR1 nostop noprint",
                          "continue", "break finish", "reverse-continue")
    assert re.findall(r"Breakpoint 2: it ran 1 time in thread (\d)", back) == ["2", "3"]
