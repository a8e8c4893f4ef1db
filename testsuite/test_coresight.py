"""The CoreSight protocols, through snapshots that are generated from qemu's log."""

import random
import re

import pytest

from arm_trace import (TRACE_ID, etm, execute, exported_addresses, listed_addresses,
                       simple_snapshot, threads, write_snapshot)
from support import backtrail, replay


@pytest.fixture
def walk(build):
    return execute(build, "a64")


def history(trace):
    return replay(trace, "set record instruction-history-size unlimited",
                  "record instruction-history 1").stdout


@pytest.mark.parametrize("target, options", [
    ("a64", {}),
    ("a64", {"sync_period": 100}),
    ("a64", {"return_stack": True, "sync_period": 10 ** 9}),
    ("a64", {"broadcast": True}),
    ("a64", {"ete": True, "context_id": 7}),
    ("a64", {"ete": True, "source_addresses": True}),
    ("a32", {}),
    ("a32", {"return_stack": True, "sync_period": 10 ** 9}),
], ids=str)
@pytest.mark.parametrize("framed", [True, False], ids=["framed", "raw"])
def test_etm4_gives_what_ran(build, tmp_path, target, options, framed):
    execution = execute(build, target)
    encoder = etm.Etm4(execution.code, **options).run(execution.addresses)
    trace = simple_snapshot(tmp_path, execution, encoder, framed)
    assert listed_addresses(trace, execution) == execution.addresses
    assert exported_addresses(trace) == execution.addresses
    assert threads(trace)[0]["gaps"] == 0


@pytest.mark.parametrize("protocol", [etm.Ptm, etm.Etm3])
def test_armv7_gives_what_ran(build, tmp_path, protocol):
    execution = execute(build, "a32")
    ran = execution.addresses[:execution.index("_exit")]
    assert {execution.code[address].isa for address in ran} == {"a32", "t32"}
    encoder = protocol(execution.code, sync_period=500).run([*ran, execution.symbols["_exit"]])
    trace = simple_snapshot(tmp_path, execution, encoder)
    assert listed_addresses(trace, execution) == ran
    assert exported_addresses(trace) == ran
    assert threads(trace)[0]["gaps"] == 0


def test_cancelled_and_mispredicted_trace_is_left_out(walk, tmp_path):
    encoder = etm.Etm4(walk.code, ete=True, speculation=32).run(walk.addresses)
    trace = simple_snapshot(tmp_path, walk, encoder)
    assert listed_addresses(trace, walk) == walk.addresses
    assert exported_addresses(trace) == walk.addresses


def test_q_element_is_a_gap_only_where_the_path_is_open(walk, tmp_path):
    entry, end = walk.index("compare"), walk.index("exit")
    length = 1 + next(i for i, address in enumerate(walk.addresses[entry:])
                      if walk.code[address].kind is not etm.Kind.PLAIN)
    encoder = etm.Etm4(walk.code, ete=True)
    encoder.sync()
    encoder.trace_on(walk.addresses[entry])
    encoder.q(length, walk.addresses[entry + length])
    encoder.q(end - entry - length, walk.addresses[end])
    encoder.follow(walk.addresses[end:])
    trace = simple_snapshot(tmp_path, walk, encoder)
    decoded = exported_addresses(trace)
    assert decoded[:length + 100] == (walk.addresses[entry:entry + length]
                                      + walk.addresses[end:end + 100])
    assert history(trace).count("omits their path") == 1


def test_return_stack_is_emptied_at_each_sync(walk, tmp_path):
    encoder = etm.Etm4(walk.code, return_stack=True, sync_period=60).run(walk.addresses)
    assert exported_addresses(simple_snapshot(tmp_path, walk, encoder)) == walk.addresses


def test_each_trace_id_is_a_thread_in_order_of_id(walk, tmp_path):
    parts = dict(zip((0x14, 0x10, 0x12), walk.slices(3)))
    units = {trace_id: etm.Etm4(walk.code).run(*part) for trace_id, part in parts.items()}
    streams = {trace_id: encoder.take() for trace_id, encoder in units.items()}
    chance, pieces = random.Random(1), []
    while streams:
        trace_id, size = chance.choice(list(streams)), chance.randint(1, 20)
        pieces.append((trace_id, streams[trace_id][:size]))
        streams[trace_id] = streams[trace_id][size:]
        streams = {each: rest for each, rest in streams.items() if rest}
    units[0x11] = etm.Etm4(walk.code)
    trace = write_snapshot(tmp_path, walk, units, etm.frames(pieces))

    assert len(threads(trace)) == 3
    for number, trace_id in enumerate(sorted(parts), 1):
        assert listed_addresses(trace, walk, trace_id) == parts[trace_id][0]
        assert exported_addresses(trace, thread=number) == parts[trace_id][0]


def test_overflow_is_a_gap_even_where_the_thread_seems_to_go_on(walk, tmp_path):
    first, second = walk.slices(2)
    encoder = etm.Etm4(walk.code).run(*first)
    encoder.overflow()
    trace = simple_snapshot(tmp_path, walk, encoder.run(*second))
    assert exported_addresses(trace) == walk.addresses
    assert history(trace).count("the trace unit overflowed") == 1


def test_tracing_turned_off_and_on_is_a_gap(walk, tmp_path):
    entry = walk.index("qsort")
    encoder = etm.Etm4(walk.code)
    encoder.sync()
    encoder.trace_on(walk.addresses[0])
    encoder.follow(walk.addresses[:entry + 1])
    trace = simple_snapshot(tmp_path, walk, encoder.run(walk.addresses[entry:]))
    assert exported_addresses(trace) == walk.addresses
    assert history(trace).count("tracing stopped at") == 1


def test_barrier_hides_the_unsynchronised_start_of_a_wrapped_buffer(walk, tmp_path):
    first, second, third = walk.slices(3)
    encoder = etm.Etm4(walk.code, sync_period=10 ** 9)
    before = encoder.run(*first).take()
    overwritten = encoder.run(*second).take()[100:]
    after = encoder.run(*third).take()
    data = (etm.frames([(TRACE_ID, before)]) + etm.BARRIER
            + etm.frames([(TRACE_ID, overwritten + after)]))
    trace = write_snapshot(tmp_path, walk, {TRACE_ID: encoder}, data)
    assert exported_addresses(trace) == first[0] + third[0]
    assert threads(trace)[0]["gaps"] == 1
    assert "buffer wrapped" in history(trace)


def test_code_that_does_not_fit_is_reported(build, walk, tmp_path):
    encoder = etm.Etm4(walk.code).run(walk.addresses)
    trace = simple_snapshot(tmp_path, execute(build, "a64", "-O2"), encoder)
    assert "does not fit the code" in backtrail("info", trace).stderr


def test_data_trace_is_refused_by_name(walk, tmp_path):
    trace = simple_snapshot(tmp_path, walk, etm.Etm4(walk.code).run(walk.addresses))
    device = trace / f"etm_{TRACE_ID}.ini"
    device.write_text(device.read_text().replace("CONFIGR(id:0x0)=0x0", "CONFIGR=0x10006"))
    assert "traces data" in backtrail("info", trace).stderr
    assert [(each["instructions"], each["gaps"]) for each in threads(trace)] == [(0, 1)]


def test_aborted_transaction_is_speculative(walk, tmp_path):
    start, abort = walk.index("qsort"), walk.index("compare")
    encoder = etm.Etm4(walk.code, ete=True)
    encoder.sync()
    encoder.trace_on(walk.addresses[0])
    encoder.follow(walk.addresses[:start + 1])
    encoder.start_transaction()
    encoder.follow(walk.addresses[start:abort + 1])
    encoder.fail_transaction(walk.addresses[start])
    encoder.follow(walk.addresses[start:abort + 1])
    trace = simple_snapshot(tmp_path, walk, encoder)
    assert exported_addresses(trace) == walk.addresses[:abort] + walk.addresses[start:abort]
    marked = [int(line.split()[0]) for line in history(trace).splitlines() if "\t?" in line]
    assert marked == list(range(start + 1, abort + 1))


def backtrace(output):
    """The functions in the last backtrace."""
    return re.findall(r"^#\d+ +(?:0x\w+ in )?(\w+) ", output[output.rindex("#0"):], re.M)


@pytest.mark.parametrize("target, protocol", [
    ("a64", etm.Etm4), ("a32", etm.Etm4), ("a32", etm.Ptm), ("a32", etm.Etm3),
])
def test_calls_and_returns(build, tmp_path, target, protocol):
    execution = execute(build, target)
    ran = execution.addresses[:execution.index("_exit") + 1]
    encoder = protocol(execution.code)
    encoder.run(*([ran[:-1], ran[-1]] if protocol is etm.Etm4 else [ran]))
    trace = simple_snapshot(tmp_path, execution, encoder)
    inside = f"record goto {execution.index('leaf') + 3}"

    stack = backtrace(replay(trace, inside, "backtrace").stdout)
    assert stack[:5] == ["leaf", "descend", "descend", "descend", "main"]

    output = replay(trace, inside, "reverse-finish", "info record", "backtrace").stdout
    assert f"At instruction {execution.index('leaf')}." in output
    assert backtrace(output) == stack[1:]

    calls = replay(trace, "set record function-call-history-size unlimited",
                   "record function-call-history /c 1").stdout
    rows = [line.split("\t")[1] for line in calls.splitlines()]
    rows = [row for row in rows if row.strip() in ("main", "descend", "leaf")]
    base = len(rows[0]) - len("main")
    assert [row[base:] for row in rows[-11:]] == [
        "main", "  descend", "    descend", "      descend", "        leaf", "        leaf",
        "      descend", "    descend", "  descend", "main", "main"]


def test_traced_handler_nests_under_what_it_interrupted(walk, tmp_path):
    interrupted = walk.index("leaf") + 2
    compare = walk.index("compare")
    handler = walk.addresses[compare:]
    handler = handler[:1 + next(i for i, address in enumerate(handler)
                                if walk.code[address].kind is etm.Kind.INDIRECT)]
    encoder = etm.Etm4(walk.code)
    encoder.sync()
    encoder.trace_on(walk.addresses[0])
    encoder.follow(walk.addresses[:interrupted + 1])
    encoder.exception(etm.EXCEPTION_IRQ, walk.addresses[interrupted])
    encoder.context(handler[0], level=1)
    encoder.follow([*handler, walk.addresses[interrupted]])
    encoder.context(walk.addresses[interrupted])
    encoder.follow(walk.addresses[interrupted:walk.index("exit") + 1])
    trace = simple_snapshot(tmp_path, walk, encoder)

    assert exported_addresses(trace) == listed_addresses(trace, walk)
    assert threads(trace)[0]["gaps"] == 0
    inside = backtrace(replay(trace, f"record goto {interrupted + 2}", "backtrace").stdout)
    assert inside[:3] == ["compare", "leaf", "descend"]
    after = replay(trace, f"record goto {interrupted + len(handler) + 1}", "backtrace").stdout
    assert backtrace(after)[:2] == ["leaf", "descend"]


def test_context_ids_are_noted(walk, tmp_path):
    first, second = walk.slices(2)
    encoder = etm.Etm4(walk.code, context_id=0x51).run(*first)
    encoder.context_id = 0x52
    assert "context ID 0x52" in history(simple_snapshot(tmp_path, walk, encoder.run(*second)))


@pytest.mark.parametrize("target, protocol, options", [
    ("a64", etm.Etm4, {}), ("a64", etm.Etm4, {"ete": True, "speculation": 32}),
    ("a32", etm.Ptm, {}), ("a32", etm.Etm3, {}),
])
def test_damaged_trace_gives_gaps(build, tmp_path, target, protocol, options):
    execution = execute(build, target)
    encoder = protocol(execution.code, sync_period=100, **options).run(execution.addresses)
    data, chance = encoder.take(), random.Random(2)
    damaged = bytearray()
    for _ in range(100):
        copy = bytearray(data[:chance.randrange(len(data) // 2, len(data))])
        for _ in range(20):
            copy[chance.randrange(len(copy))] ^= 1 << chance.randrange(8)
        damaged += copy
    trace = write_snapshot(tmp_path, execution, {TRACE_ID: encoder}, damaged, framed=False)
    thread, = threads(trace)
    assert thread["gaps"] > 100 and thread["instructions"] > len(execution.addresses)
