"""CoreSight fixtures. The truth is qemu's log of a program, and tests/etm.py encodes it."""

import functools
import json
import re
import shutil
import struct
import sys
from dataclasses import dataclass
from pathlib import Path

import perf_data
from support import TOP, backtrail, need, run

sys.path.append(str(TOP / "tests"))
import etm  # noqa: E402

TARGETS = {
    "a64": ("aarch64-linux-gnu", "qemu-aarch64", ()),
    # The program is A32 and its C library is T32.
    "a32": ("arm-linux-gnueabihf", "qemu-arm", ("-marm",)),
}
DEVICE_TYPES = {etm.Etm4: "ETM4", etm.Ptm: "PTM1.1", etm.Etm3: "ETM3.5"}
TRACE_ID = 0x10
RAW = 0x100
RECORD_AUXTRACE, AUXTRACE_HEADER_SIZE, FEATURE_AUXTRACE = 71, 48, 18


@dataclass(frozen=True)
class Execution:
    """A static program, and the addresses that it ran."""

    path: Path
    code: dict
    addresses: list
    start: int  # Of its code segment, which begins the file.
    size: int
    symbols: dict

    def index(self, function):
        return self.addresses.index(self.symbols[function])

    def slices(self, count):
        """ADDRESSES cut into time slices, each with the address at which it is interrupted."""
        size = len(self.addresses) // count + 1
        return [(self.addresses[i:i + size], next(iter(self.addresses[i + size:]), None))
                for i in range(0, len(self.addresses), size)]


@functools.cache
def execute(build, target, *flags):
    triple, emulator, target_flags = TARGETS[target]
    path = build("arm_walk", "-static", *target_flags, *flags, compiler=f"{triple}-gcc")
    one_by_one = "-one-insn-per-tb"
    if one_by_one not in run(need(emulator), "-h", check=False).stdout:
        one_by_one = "-singlestep"
    log = run("env", "-i", need(emulator), one_by_one, "-d", "exec,nochain", path).stderr
    addresses = [int(pc, 16) for pc in re.findall(r"^Trace .*?\[\w+/(\w+)/", log, re.M)]
    segment = re.search(r"LOAD +0x0+ (\w+) \w+ (\w+)", run(f"{triple}-readelf", "-lW", path).stdout)
    symbols = {name: int(address, 16) & ~1 for address, name in
               re.findall(r"^(\w+) [tT] (\S+)$", run(f"{triple}-nm", path).stdout, re.M)}
    return Execution(path, etm.disassemble(f"{triple}-objdump", path), addresses,
                     int(segment[1], 16), int(segment[2], 16), symbols)


def write_ini(path, sections):
    path.write_text("\n".join(f"[{name}]\n" + "".join(f"{k}={v}\n" for k, v in entries.items())
                              for name, entries in sections.items()))


def write_snapshot(directory, execution, units, data, framed=True):
    """UNITS maps trace IDs to their encoders, and DATA is the one buffer."""
    directory.mkdir(exist_ok=True)
    shutil.copy(execution.path, directory / "program")
    (directory / "trace.bin").write_bytes(data)
    is_a64 = execution.code[execution.addresses[0]].isa == "a64"
    for trace_id, encoder in units.items():
        is_etm4 = isinstance(encoder, etm.Etm4)
        write_ini(directory / f"cpu_{trace_id}.ini", {
            "device": {"name": f"cpu_{trace_id}", "class": "core",
                       "type": "ARM-AA64" if is_a64 or is_etm4 else "Cortex-A15"},
            "regs": {"PC(size:64)": 0},
            "dump": {"file": "program", "address": hex(execution.start),
                     "length": hex(execution.size & ~3)},
        })
        write_ini(directory / f"etm_{trace_id}.ini", {
            "device": {"name": f"etm_{trace_id}", "class": "trace_source",
                       "type": "ETE" if is_etm4 and encoder.ete else DEVICE_TYPES[type(encoder)]},
            "regs": {f"{name}(id:0x0)": hex(value)
                     for name, value in encoder.registers(trace_id).items()},
        })
    devices = [f"{kind}_{trace_id}.ini" for trace_id in units for kind in ("cpu", "etm")]
    write_ini(directory / "snapshot.ini", {
        "snapshot": {"version": "1.0"},
        "device_list": {f"device{i}": name for i, name in enumerate(devices)},
        "trace": {"metadata": "trace.ini"},
    })
    write_ini(directory / "trace.ini", {
        "trace_buffers": {"buffers": "buffer0"},
        "buffer0": {"name": "ETB", "file": "trace.bin",
                    "format": "coresight" if framed else "source_data"},
        "source_buffers": {f"etm_{trace_id}": "ETB" for trace_id in units},
        "core_trace_sources": {f"cpu_{trace_id}": f"etm_{trace_id}" for trace_id in units},
    })
    return directory


def simple_snapshot(directory, execution, encoder, framed=True):
    """What ENCODER has written, as the only trace."""
    data = etm.frames([(TRACE_ID, encoder.take())]) if framed else encoder.take()
    return write_snapshot(directory, execution, {TRACE_ID: encoder}, data, framed)


class CoresightData(perf_data.PerfData):
    """A perf.data with a unit like ENCODER on each CPU, under the trace ID of old kernels."""

    def __init__(self, encoder, version=1, cpus=2, per_cpu=True, snapshot=False, others=None):
        """With OTHERS, all units but the first are like that encoder."""
        info = [version, perf_data.PMU_TYPE << 32 | cpus, snapshot]
        for cpu in range(cpus):
            unit = others if cpu and others else encoder
            registers = list(unit.registers(TRACE_ID + 2 * cpu).values())
            magic = {4: 0x30, 7: 0x40, 8: 0x50}[len(registers)] * 0x0101010101010101
            info += [magic, cpu, *([len(registers)] if version else []), *registers]
        traces_context = encoder.context_id is not None
        super().__init__(perf_data.CORESIGHT, info, traces_context << 14, True, per_cpu)
        self.rings_per_cpu = per_cpu
        self.pending = {}

    def map_program(self, execution, **options):
        self.mmap(execution.path, execution.start, execution.size, 0, **options)

    def hardware_id(self, cpu, trace_id, sink=None):
        self.add(21, struct.pack("<Q", trace_id | (0 if sink is None else sink << 8 | 1 << 56)),
                 cpu=cpu)

    def add_slice(self, data, time, cpu=0, tid=perf_data.PID, flags=0, trace_id=None):
        """An AUX record for DATA, which is put in frames unless it is RAW or TRACE_ID is 0."""
        if not flags & RAW and trace_id != 0:
            data = etm.frames([(trace_id or TRACE_ID + 2 * cpu, data)])
        ring = (perf_data.NONE, cpu) if self.rings_per_cpu else (tid, perf_data.NONE)
        before = self.pending.get(ring, b"")
        self.pending[ring] = before + data
        offset = len(before) + (len(data) if flags & perf_data.OVERWRITE else 0)
        self.aux(offset, len(data), flags, tid=tid, time=time, cpu=cpu)

    def as_file(self, **options):
        """With the index of AUXTRACE records, without which perf ignores AUX records."""
        self.read_rings()
        offset, index = perf_data.HEADER_SIZE + 8 + perf_data.ATTR_SIZE + 16, []
        for record in self.records:
            if record[0] == RECORD_AUXTRACE:
                index += [offset, AUXTRACE_HEADER_SIZE]
            offset += len(record)
        words = [len(index) // 2, *index]
        self.features[FEATURE_AUXTRACE] = struct.pack(f"<{len(words)}Q", *words)
        return super().as_file(**options)

    def read_rings(self):
        """One AUXTRACE record for all the slices of each ring."""
        while self.pending:
            (tid, cpu), data = self.pending.popitem()
            self.auxtrace(data, tid, cpu)


def listed_addresses(directory, execution, trace_id=TRACE_ID):
    """What OpenCSD's own tool makes of a snapshot."""
    listing = run(need("trc_pkt_lister"), "-ss_dir", ".", "-decode", "-decode_only", "-logstdout",
                  cwd=directory).stdout
    addresses = []
    for start, end in re.findall(rf"ID:{trace_id:x};.*exec range=(\w+):\[(\w+)\]", listing):
        address = int(start, 16)
        while address < int(end, 16):
            addresses.append(address)
            address += execution.code[address].size
    return addresses


def exported_addresses(trace, *options, thread=1):
    output = backtrail("export", "--format", "addresses", "--thread", thread, *options, trace)
    return [int(line, 16) for line in output.stdout.split()]


def threads(trace, *options):
    return json.loads(backtrail("info", "--json", *options, trace).stdout)["threads"]
