"""Writes tiny snapshots of each protocol, in the form that fuzz_snapshot.c reads."""

import struct
import sys
import tempfile
from pathlib import Path

from arm_trace import Execution, etm, simple_snapshot

FILE_NAMES = ["snapshot.ini", "trace.ini", "cpu_16.ini", "etm_16.ini", "program", "trace.bin"]
START = 0x1000

# A64, A32, kind, links, conditional
LOOP = [
    (0x94000004, 0xeb000002, etm.Kind.DIRECT, True, False),  # bl the isb
    (0x54ffffe1, 0x1afffffd, etm.Kind.DIRECT, False, True),  # b.ne the start
    (0xd503201f, 0xe320f000, etm.Kind.PLAIN, False, False),  # nop
    (0xd4000001, 0xef000000, etm.Kind.SVC, False, False),  # svc
    (0xd5033fdf, 0xf57ff06f, etm.Kind.ISB, False, False),  # isb
    (0xd65f03c0, 0xe12fff1e, etm.Kind.INDIRECT, False, False),  # ret
]
PATH = [0, 4, 5, 1] * 12 + [2, 3]
ENCODERS = [
    ("a64", etm.Etm4, {"context_id": 5, "return_stack": True}),
    ("a64", etm.Etm4, {"ete": True, "speculation": 16}),
    ("a64", etm.Etm4, {"ete": True, "source_addresses": True}),
    ("a32", etm.Etm4, {}),
    ("a32", etm.Ptm, {}),
    ("a32", etm.Etm3, {}),
]


def loop(directory, isa):
    path = directory / isa
    path.write_bytes(b"".join(struct.pack("<I", row[isa == "a32"]) for row in LOOP))
    code = {START + 4 * i: etm.Instruction(4, isa, *row[2:]) for i, row in enumerate(LOOP)}
    return Execution(path, code, [START + 4 * i for i in PATH], START, 4 * len(LOOP), {})


def main():
    with tempfile.TemporaryDirectory() as scratch:
        for number, (isa, protocol, options) in enumerate(ENCODERS):
            for framed in (False, True):
                execution = loop(Path(scratch), isa)
                encoder = protocol(execution.code, sync_period=40, **options)
                snapshot = simple_snapshot(Path(scratch) / "snapshot", execution,
                                           encoder.run(execution.addresses), framed)
                files = [(snapshot / name).read_bytes() for name in FILE_NAMES]
                Path(sys.argv[1], f"seed-{number}-{framed}").write_bytes(b"\n=====\n".join(files))


if __name__ == "__main__":
    main()
