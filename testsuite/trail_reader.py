"""Reads a .trail file by doc/trail-format.md alone, to keep that page true."""

import ctypes
import ctypes.util
import io
import struct
import zlib
from collections import namedtuple

MAGIC = b"\x89TRAIL\r\n"
CATALOG, CHUNK, END_CHUNK, INDEX, TRAILER = range(1, 6)
FUNCTION, RUN, MARK = 3, 6, 7
JUMPS, CALLS, RETURN = (2, 3), (4, 5), 6
STARTS_FUNCTION, UNNAMED = 1, 2
TAIL_CALL = 2
NO_SEGMENT = 255

Record = namedtuple("Record", "offset kind head body_offset body")
ChunkHead = namedtuple("ChunkHead", "thread first segments_before level lowest_level instructions "
                       "segments gaps ids words trailing previous depth kept_from filter_size")
Run = namedtuple("Run", "addresses end function flags last")

zstd = ctypes.CDLL(ctypes.util.find_library("zstd"))
zstd.ZSTD_getFrameContentSize.restype = ctypes.c_uint64
zstd.ZSTD_findFrameCompressedSize.restype = ctypes.c_size_t


def expand(data):
    length = ctypes.c_size_t(len(data))
    plain = ctypes.create_string_buffer(zstd.ZSTD_getFrameContentSize(data, length))
    frame_size = ctypes.c_size_t(zstd.ZSTD_findFrameCompressedSize(data, length))
    assert zstd.ZSTD_decompress(plain, ctypes.c_size_t(len(plain)), data, frame_size) == len(plain)
    return plain.raw


class Fields(io.BytesIO):
    def unpack(self, layout):
        return struct.unpack("<" + layout, self.read(struct.calcsize("<" + layout)))

    def uleb(self):
        byte, = self.read(1)
        return byte if byte < 128 else byte - 128 + 128 * self.uleb()

    def diff(self):
        coded = self.uleb()
        return ~(coded // 2) if coded % 2 else coded // 2

    def string(self):
        return b"".join(iter(lambda: self.read(1), b"\0")) if self.read(1) == b"\1" else None


def records(data):
    assert data.startswith(MAGIC + struct.pack("<I", 1))
    file = Fields(data)
    file.seek(12)
    while (offset := file.tell()) < len(data):
        marker, checksum, kind, head_size, body_size, body_checksum = file.unpack("4sIHHII")
        head = file.read(head_size)
        assert marker == b"\xb7REC"
        assert checksum == zlib.crc32(struct.pack("<Q", offset) + data[offset + 8:file.tell()])
        record = Record(offset, kind, head, file.tell(), file.read(body_size))
        assert body_checksum == zlib.crc32(record.body)
        yield record


def chunk_head(record):
    return ChunkHead(*Fields(record.head).unpack("IQQqq10I"))


class Trail:
    """ADDRESSES and ROWS (first instruction, level, name) are those of thread 1."""

    def __init__(self, path):
        self.names = [None]
        self.runs = [None]
        self.addresses = []
        self.rows = []
        self.address = 0
        parts = 0
        for record in records(path.read_bytes()):
            if record.kind == CATALOG and Fields(record.head).unpack("I") == (parts,):
                parts += 1
                self.read_catalog(Fields(expand(record.body)))
            elif record.kind == CHUNK and chunk_head(record).thread == 1:
                self.read_chunk(chunk_head(record), record.body)

    def read_catalog(self, items):
        while items.tell() < len(items.getbuffer()):
            kind, item = items.uleb(), Fields(items.read(items.uleb()))
            if kind == FUNCTION:
                for _ in ("mapping", "start", "entry", "end of prologue", "end"):
                    item.uleb()
                item.string()
                self.names.append((item.string() or b"??").decode())
            elif kind in (RUN, MARK):
                self.address += item.diff()
                self.runs.append(self.read_run(item) if kind == RUN else None)

    def read_run(self, item):
        _, function = item.uleb(), item.uleb()
        flags, _, last, count = item.read(4)
        sizes = item.read(count)
        addresses = [self.address + sum(sizes[:index]) for index in range(count)]
        return Run(addresses, self.address + sum(sizes), function, flags, last)

    def read_chunk(self, head, body):
        bits = int.from_bytes(expand(body[:head.filter_size]), "little")
        present = [id for id in range(bits.bit_length()) if bits >> id & 1]
        content = Fields(expand(body[head.filter_size:]))
        self.stack = [content.unpack("IB3x")[1] for _ in range(head.depth - head.kept_from)]
        self.level = head.level
        corrections = self.read_corrections(Fields(content.read(4 * head.words)))
        number, previous = head.first, self.runs[head.previous]
        for index, rank in enumerate(self.read_ranks(content)):
            run = self.runs[present[rank]]
            if index in corrections:
                begins_segment = [self.change(*each) for each in corrections[index]][-1]
            else:
                begins_segment = run and previous and self.follow_rule(previous, run)
            if run and begins_segment:
                self.rows.append((number, self.level, self.names[run.function]))
            if run:
                self.addresses += run.addresses
                number += len(run.addresses)
            previous = run

    @staticmethod
    def read_ranks(content):
        count, = content.unpack("I")
        planes = content.read(6 * count)
        ranks = []
        for index in range(count):
            literals, length, distance = struct.unpack("<3H", planes[index::count])
            ranks += content.unpack(f"{literals}H")
            for _ in range(length):
                ranks.append(ranks[-distance])
        return ranks + [rank for rank, in struct.iter_unpack("<H", content.read())]

    @staticmethod
    def read_corrections(words):
        corrections = {}
        index = 0
        while words.tell() < len(words.getbuffer()):
            distance, popped, level_change, count, entry = words.unpack("IIiHBx")
            pushed = [words.unpack("IB3x")[1] for _ in range(count)]
            index += distance
            corrections.setdefault(index, []).append((popped, level_change, pushed, entry))
        return corrections

    def change(self, popped, level_change, pushed, entry=0):
        self.stack[len(self.stack) - popped:] = pushed
        self.level += level_change
        return entry != NO_SEGMENT

    def follow_rule(self, before, run):
        tail_calls = next(n for n, kind in enumerate(reversed(self.stack)) if kind != TAIL_CALL)
        if before.last == RETURN:
            return self.change(tail_calls + 1, -tail_calls - 1, [])
        if before.last in CALLS and before.end != run.addresses[0]:
            return self.change(0, 1, [1])
        is_entered = ~before.flags & UNNAMED if run.flags & UNNAMED else run.flags & STARTS_FUNCTION
        if before.last in JUMPS and is_entered:
            return self.change(tail_calls == 32, tail_calls < 32, [TAIL_CALL])
        return before.function != run.function and not before.flags & run.flags & UNNAMED
