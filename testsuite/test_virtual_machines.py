"""A perf.data also holds the trace of virtual machines, whose code is not the host's."""

import struct

import pytest

from arm_trace import CoresightData, etm, execute, exported_addresses
from intel_support import addresses, by_thread, gaps, needs_libipt, parts_between_gaps
from intel_trace import FUP, PSB, PSBEND, TIP, TIP_PGE
from perf_data import PID, PerfData
from test_perf_recorder import loop, synced_at
from test_pt_quirks import BASE, LOOP, LOOP_TRUTH, MODE, PGD, THREE_LAPS, ip, recording, start

VMRESUME = "0f01c3"
ENTRY = len(bytes.fromhex(LOOP))
GUEST_KERNEL, GUEST_USER = 4, 5
VMID_IS_CONTEXT_ID = 1 << 15


def pip(in_guest):
    return b"\x02\x43" + struct.pack("<Q", 0x1000 | in_guest)[:6]


# The guest runs at the addresses of the host's loop.
ENTER = pip(True) + ip(TIP, 0) + b"\x0e"
LEAVE = ip(FUP, 0) + pip(False) + ip(TIP, 0)


def guest_sync(header=PSB):
    return header + pip(True) + MODE + ip(FUP, 0) + PSBEND + b"\x0e"


@needs_libipt
@pytest.mark.parametrize("trace, before", [
    (start(ENTRY) + ENTER, [BASE + ENTRY]),
    (start(ENTRY) + ENTER + guest_sync(), [BASE + ENTRY]),
    (start(0x2000) + ENTER, []),
    (PSB + PSBEND + pip(True) + MODE + ip(TIP_PGE, 0) + b"\x0e", []),
], ids=["entry", "a PSB in the guest", "entry from missing code", "entry with tracing off"])
def test_the_pt_of_a_guest_is_a_gap(tmp_path, trace, before):
    path = recording(tmp_path, LOOP + VMRESUME, trace + LEAVE + THREE_LAPS + PGD, kernel=True)
    assert parts_between_gaps(path) == [before, LOOP_TRUTH]
    assert not before or "virtual machine" in gaps(path)[0]["text"]


@needs_libipt
def test_pt_that_begins_in_a_guest(tmp_path):
    trace = guest_sync() + LEAVE + THREE_LAPS + PGD + start() + THREE_LAPS + PGD
    assert parts_between_gaps(recording(tmp_path, LOOP, trace, kernel=True)) == [[], LOOP_TRUTH]


@needs_libipt
def test_raw_pt_may_be_that_of_a_guest(tmp_path):
    """A hypervisor can take it, and the user then names the guest's code."""
    (tmp_path / "code").write_bytes(bytes.fromhex(LOOP))
    (tmp_path / "trace.pt").write_bytes(guest_sync() + THREE_LAPS + PGD)
    assert parts_between_gaps(tmp_path / "trace.pt", "--raw", f"{tmp_path}/code:{BASE}") == [
        LOOP_TRUTH[:6] + LOOP_TRUTH]


@needs_libipt
def test_a_guests_clock_does_not_choose_the_thread(tmp_path):
    (tmp_path / "code").write_bytes(bytes.fromhex(LOOP + VMRESUME))
    data = PerfData.pt(timed=True, per_cpu=True, kernel=True)
    data.mmap(tmp_path / "code", BASE, 0x1000, 0)
    data.fork(PID, PID + 1)
    data.switch(PID, other=(0, 0), time=1000)
    data.switch(PID + 1, other=(PID, PID), time=5000)
    data.auxtrace(synced_at(1100) + start(ENTRY)[len(PSB):] + ENTER + guest_sync(synced_at(9000))
                  + LEAVE + THREE_LAPS + PGD, cpu=0)
    assert by_thread(data.save(tmp_path)) == {PID: [BASE + ENTRY] + LOOP_TRUTH}


@needs_libipt
def test_skz84_does_not_hide_a_guests_clock(tmp_path):
    """A bad TMA and a stray byte come before the PIP."""
    data = loop(tmp_path, timed=True, per_cpu=True, kernel=True)
    (tmp_path / "code").write_bytes(bytes.fromhex(LOOP + VMRESUME))
    data.fork(PID, PID + 1)
    data.switch(PID, other=(0, 0), time=1000)
    data.switch(PID + 1, other=(PID, PID), time=5000)
    damaged = guest_sync(synced_at(9000) + bytes.fromhex("0273 0101 01 01fe 00"))
    data.auxtrace(synced_at(1100) + start(ENTRY)[len(PSB):] + ENTER + damaged + LEAVE + THREE_LAPS
                  + PGD + synced_at(1200) + start()[len(PSB):] + THREE_LAPS + PGD, cpu=0)
    path = data.save(tmp_path)
    assert list(by_thread(path)) == [PID]
    assert parts_between_gaps(path)[0] == [BASE + ENTRY]
    assert addresses(path)[-len(LOOP_TRUTH):] == LOOP_TRUTH


@needs_libipt
@pytest.mark.parametrize("mode", [GUEST_KERNEL, GUEST_USER])
def test_a_guests_records_are_not_the_hosts(tmp_path, mode):
    """`perf kvm record` and `perf inject --guest-data` add them, with IDs that the host has too."""
    data = loop(tmp_path)
    data.mmap("/guest/program", BASE, 0x1000, 0, mode=mode)
    data.build_id(tmp_path / "code", b"the guest's", mode=mode)
    data.auxtrace(start() + THREE_LAPS + PGD)
    assert parts_between_gaps(data.save(tmp_path)) == [LOOP_TRUTH]


@pytest.mark.parametrize("host_level", [1, 2])
def test_el1_is_a_guest_if_the_kernel_is_at_el2(build, tmp_path, host_level):
    walk = execute(build, "a64")

    class Unit(etm.Etm4):
        level = 0

        def registers(self, trace_id):
            registers = super().registers(trace_id)
            registers["TRCCONFIGR"] |= VMID_IS_CONTEXT_ID * (host_level == 2)
            return registers

        def context(self, address, level=0):
            super().context(address, self.level)

    encoder = Unit(walk.code, context_id=PID)
    data = CoresightData(encoder)
    data.map_program(walk)
    parts = walk.slices(3)
    for encoder.level, part in zip((0, 1, 0), parts):
        encoder.run(*part)
    data.add_slice(encoder.take(), 100)
    path = data.save(tmp_path)
    if host_level == 1:
        assert exported_addresses(path) == walk.addresses and not gaps(path)
    else:
        assert exported_addresses(path) == parts[0][0] + parts[2][0]
        assert ["virtual machine" in gap["text"] for gap in gaps(path)] == [True]
