"""Usage: perf_seeds.py SEEDS CODE. Writes Intel trace in each kind of file, and its program."""

import json
import struct
import subprocess
import sys
from pathlib import Path

from intel_trace import FLAGS, FUP, OVF, PAGE, PT, TX_BEGIN, TX_COMMIT, Program, bts, single_step
from perf_data import FEATURE_CPUID, PID, TRUNCATED, PerfData, record


def with_sideband(data, program):
    data.comm("branches", is_exec=True)
    program.map(data, "/absent/branches")
    data.build_id("/absent/branches", program.build_id)
    data.describe(FEATURE_CPUID, "GenuineIntel,6,78,3")
    data.fork(200, 200, time=10)
    data.mmap("/absent/library.so", program.symbols["library"], PAGE, 0, pid=200, time=20)
    data.comm("again", is_exec=True, time=5000)
    program.map(data, "/absent/branches", time=5001)
    return data


def bundles(program, packets):
    """LLDB's, of a thread and of CPUs, in the form that fuzz_perf_data.c reads."""
    module = {"systemPath": "/absent/branches", "uuid": program.build_id.hex(),
              "loadAddress": hex(program.start - program.offset)}
    common = {"type": "intel-pt",
              "cpuInfo": {"vendor": "GenuineIntel", "family": 6, "model": 85, "stepping": 4}}
    of_cpus = {"cpus": [{"id": cpu, "iptTrace": "trace.pt", "contextSwitchTrace": "switches"}
                        for cpu in range(2)],
               "tscPerfZeroConversion": {"timeMult": 1, "timeShift": 0, "timeZero": 0}}
    switches = b"".join(record(15, struct.pack("<4iQ", PID, other, PID, own, time))
                        for other, own, time in [(0, PID, 900), (PID, PID + 1, 5000)])
    for thread, members in ({"iptTrace": "trace.pt"}, {}), ({}, of_cpus):
        process = {"pid": PID, "threads": [{"tid": PID, **thread}], "modules": [module]}
        description = json.dumps({**common, "processes": [process], **members})
        yield b"\n=====\n".join([description.encode(), switches, packets])


def seeds(program, truth):
    pt = PT(program, sync_period=40, tsc=1000).run(truth, 0, 2).put(TX_BEGIN).put_ip(FUP, truth[2])
    pt.run(truth, 2, 4).put(TX_COMMIT).put_ip(FUP, truth[4]).slice(truth, 4, 300).put(OVF)
    packets = pt.sync().tick_to(2000).run(truth, 400).time(6000).run(truth).take()
    yield packets
    yield from bundles(program, packets)
    for make, trace in (PerfData.pt, packets), (PerfData.bts, b"".join(bts(program, truth)[:40])):
        data = with_sideband(make(), program)
        data.aux(0, 96, TRUNCATED)
        data.aux(96, len(trace))
        data.auxtrace(trace)
        data.auxtrace(trace, tid=200)
        yield data.as_file()
        yield data.as_pipe()
        data.compress(83)
        yield data.as_file()
        data = with_sideband(make(snapshot=True), program)
        data.auxtrace(trace[:240])
        data.auxtrace(trace[48:], offset=48)
        yield data.as_file()
    data = with_sideband(PerfData.pt(timed=True, per_cpu=True, kernel=True), program)
    for cpu in range(2):
        data.switch(PID, other=(0, 0), time=900, cpu=cpu)
        data.switch(PID, out=True, other=(200, 200), time=1500 + cpu, cpu=cpu)
        data.auxtrace(packets, cpu=cpu)
    yield data.as_file()


def main(seed_directory, code_directory):
    path = code_directory / "branches"
    code_directory.mkdir(exist_ok=True)
    source = Path(__file__).parent / "programs" / "branches.c"
    subprocess.run(["gcc", "-DSIGNAL", *FLAGS, "-o", path, source], check=True)
    for number, seed in enumerate(seeds(Program(path), single_step(path))):
        (seed_directory / f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
