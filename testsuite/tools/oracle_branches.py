"""Recognising x86-64 branches, and storing them as the Branch Trace Store would."""

import enum
import itertools
from collections import deque

RECORD_BYTES = 24
PAGE_BYTES = 4096
MAX_BUFFER_BYTES = 1 << 31
PREFIXES = bytes.fromhex("26 2e 36 3e 64 65 66 67 f0 f2 f3") + bytes(range(0x40, 0x50))


class Kind(enum.Enum):
    PLAIN = enum.auto()
    BRANCH = enum.auto()
    CONDITIONAL = enum.auto()
    KERNEL = enum.auto()


def classify(code: bytes) -> tuple[Kind, int]:
    """Return an instruction's kind and, for a conditional branch, its length."""
    body = code.lstrip(PREFIXES)
    prefix_count = len(code) - len(body)
    first, second = (body + b"\0\0")[:2]
    if 0x70 <= first <= 0x7F or 0xE0 <= first <= 0xE3:
        return Kind.CONDITIONAL, prefix_count + 2
    if first == 0x0F and 0x80 <= second <= 0x8F:
        return Kind.CONDITIONAL, prefix_count + 6
    if first in (0xC2, 0xC3, 0xCA, 0xCB, 0xCF, 0xE8, 0xE9, 0xEB):
        return Kind.BRANCH, 0
    if first == 0xFF and 2 <= (second >> 3 & 7) <= 5:
        return Kind.BRANCH, 0
    if first == 0xCD or (first, second) == (0x0F, 0x05):
        return Kind.KERNEL, 0
    return Kind.PLAIN, 0


class Trace:
    """One thread's cyclic buffer of (from, to) branch records."""

    def __init__(self, requested_bytes: int) -> None:
        self.size = PAGE_BYTES
        while self.size < min(requested_bytes, MAX_BUFFER_BYTES):
            self.size *= 2
        self.records: deque[tuple[int, int]] = deque(maxlen=self.size // RECORD_BYTES)
        self.unread = 0

    def add(self, source: int, target: int) -> None:
        self.records.append((source, target))
        self.unread += 1

    def read(self, annex: str, pc: int) -> str | None:
        """Return the blocks as XML, newest first, or None for a lost delta."""
        if annex == "delta" and self.unread > len(self.records):
            return None
        whole = annex == "all" or (annex == "new" and self.unread > 0)
        count = len(self.records) if whole else self.unread
        self.unread = 0
        lines = ['<!DOCTYPE btrace SYSTEM "btrace.dtd">', '<btrace version="1.0">']
        end = pc
        for source, target in itertools.islice(reversed(self.records), count):
            lines.append(f'<block begin="0x{target:x}" end="0x{end:x}"/>')
            end = source
        if annex == "delta":  # GDB fills in where the oldest block began.
            lines.append(f'<block begin="0x0" end="0x{end:x}"/>')
        return "\n".join([*lines, "</btrace>\n"])

    def describe(self) -> str:
        return (
            '<!DOCTYPE btrace-conf SYSTEM "btrace-conf.dtd">\n'
            f'<btrace-conf version="1.0">\n<bts size="0x{self.size:x}" />\n'
            "</btrace-conf>\n"
        )
