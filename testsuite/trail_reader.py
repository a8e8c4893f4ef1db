"""Reads a .trail file by doc/trail-format.md alone, to keep that page true."""

import ctypes
import ctypes.util
import io
import struct
import zlib
from collections import defaultdict, namedtuple
from types import SimpleNamespace

MAGIC = b"\x89TRAIL\r\n"
CATALOG, CHUNK, END_CHUNK, INDEX, TRAILER = range(1, 6)
EVENTS, RESULTS, PAGES, CHECKPOINT, NOTES, LOG_END = range(6, 12)
FUNCTION, RUN, MARK = 3, 6, 7
JUMPS, CALLS, RETURN = (2, 3), (4, 5), 6
STARTS_FUNCTION, UNNAMED = 1, 2
TAIL_CALL = 2
NO_SEGMENT = 255
PAGE_SIZE = 4096
WORD = 2**64
EVENT_KINDS = (None, "run", "skip", "repeat", "syscall", "write", "registers", "signal", "start",
               "exit", "map", "unmap", "protect", "discard", "move", "loss", "foreign")

Record = namedtuple("Record", "offset kind head body_offset body")
ChunkHead = namedtuple("ChunkHead", "thread first segments_before level lowest_level instructions "
                       "segments gaps ids words trailing previous depth kept_from filter_size")
Run = namedtuple("Run", "addresses end function flags last")
Position = namedtuple("Position", "time offset results")
Region = namedtuple("Region", "start end flags file offset")

zstd = ctypes.CDLL(ctypes.util.find_library("zstd"))
zstd.ZSTD_getFrameContentSize.restype = ctypes.c_uint64
zstd.ZSTD_findFrameCompressedSize.restype = ctypes.c_size_t
xxhash = ctypes.CDLL(ctypes.util.find_library("xxhash"))
xxhash.XXH3_64bits.restype = ctypes.c_uint64


def expand(data):
    length = ctypes.c_size_t(len(data))
    plain = ctypes.create_string_buffer(zstd.ZSTD_getFrameContentSize(data, length))
    frame_size = ctypes.c_size_t(zstd.ZSTD_findFrameCompressedSize(data, length))
    assert zstd.ZSTD_decompress(plain, ctypes.c_size_t(len(plain)), data, frame_size) == len(plain)
    return plain.raw


def compress(plain):
    """A body that is padded enough for any kind of record."""
    frame = ctypes.create_string_buffer(2 * len(plain) + 100)
    size = zstd.ZSTD_compress(frame, ctypes.c_size_t(len(frame)), bytes(plain),
                              ctypes.c_size_t(len(plain)), 1)
    return frame.raw[:size].ljust(len(plain) // 16 + 1, b"\0")


def page_id(page):
    return xxhash.XXH3_64bits(page, ctypes.c_size_t(PAGE_SIZE)) or 1


def hash_step(value, word):
    value = (value ^ word) * 0x9e3779b97f4a7c15 % WORD
    return value ^ value >> 32


def hash_registers(values):
    return sum(hash_step(index, value) for index, value in enumerate(values)) % 2**32 | 1


def hash_sent_bytes(data):
    value, count = len(data), len(data) // 8
    for word in (*struct.unpack_from(f"<{count}Q", data), *data[8 * count:]):
        value = hash_step(value, word)
    return value % 2**32


class Fields(io.BytesIO):
    def unpack(self, layout):
        return struct.unpack("<" + layout, self.read(struct.calcsize("<" + layout)))

    def uleb(self):
        byte, = self.read(1)
        return byte if byte < 128 else byte - 128 + 128 * self.uleb()

    def diff(self):
        coded = self.uleb()
        return ~(coded // 2) if coded % 2 else coded // 2

    def text(self):
        return b"".join(iter(lambda: self.read(1), b"\0"))

    def string(self):
        return self.text() if self.read(1) == b"\1" else None

    def is_at_end(self):
        return self.tell() == len(self.getbuffer())

    def range(self):
        start = self.uleb()
        return start, start + self.uleb()

    def region(self):
        return Region(*self.range(), self.uleb(), self.uleb(), self.uleb())

    def registers(self):
        known = self.uleb()
        general = [self.uleb() for _ in range(self.uleb())]
        return SimpleNamespace(known=known, general=general + [0] * (40 - len(general)),
                               xstate=self.read(self.uleb()))


def version(data):
    assert data.startswith(MAGIC)
    return struct.unpack_from("<I", data, len(MAGIC))[0]


def records(data):
    assert version(data) in (1, 2)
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


def write_file(path, file_version, parts):
    """Writes PARTS, which are records, with an index and a trailer of their own."""
    data = bytearray(MAGIC + struct.pack("<I", file_version))
    index = bytearray()

    def add(kind, head, body):
        entry = struct.pack("<QHHII", len(data), kind, len(head), len(body), zlib.crc32(body))
        entry += head
        index.extend(entry)
        data.extend(b"\xb7REC" + struct.pack("<I", zlib.crc32(entry)) + entry[8:] + body)

    for part in parts:
        if part.kind not in (INDEX, TRAILER):
            add(part.kind, part.head, part.body)
    index_offset = len(data)
    add(INDEX, struct.pack("<II", 0, len(index)), compress(index))
    add(TRAILER, struct.pack("<Q", index_offset), b"")
    path.write_bytes(data)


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


class Values:
    """What version 2 adds to a whole file. To make a recording that must not verify:

        values = Values(trail)
        values.alter(next(event for event in values.events if event.kind == "write"), "data")
        values.save(altered)
    """

    def __init__(self, path):
        self.records = list(records(path.read_bytes()))
        self.events, self.results, self.checkpoints = [], [], []
        self.pages, self.files, self.births, self.losses = {}, {}, {}, []
        self.end = Position(0, 0, 0)
        self.note_parts = self.first_result = self.first_sequence = 0
        readers = {EVENTS: self.read_events, RESULTS: self.read_results, PAGES: self.read_pages,
                   CHECKPOINT: self.read_checkpoint, NOTES: self.read_notes}
        for self.record_index, record in enumerate(self.records):
            head = Fields(record.head)
            if record.kind == LOG_END:
                self.end = Position(*head.unpack("QQQ"))
            elif record.kind in readers:
                content = expand(record.body)
                assert head.unpack("I") == (len(content),)
                readers[record.kind](head, Fields(content))

    def alter(self, event, field):
        """Flips a bit of a write's "data", or of a call's "result" or "sent_hash"."""
        record = self.records[event.record_index]
        content = bytearray(expand(record.body))
        content[event.places[field]] ^= 2
        self.records[event.record_index] = record._replace(body=compress(content))

    def save(self, path):
        write_file(path, 2, self.records)

    def read_events(self, head, content):
        offset, end_offset, time, end_time, _, _, syscalls = head.unpack("5Q2I")
        events_start = len(content.getbuffer()) - (end_offset - offset)
        for _ in range(3 * content.uleb()):
            content.uleb()
        assert content.tell() == events_start
        self.thread = self.write_address = 0
        self.calls = defaultdict(lambda: SimpleNamespace(args=[0] * 6, hash=0, sent_address=0))
        while not content.is_at_end():
            event = SimpleNamespace(time=time, offset=offset + content.tell() - events_start,
                                    record_index=self.record_index, places={})
            tag, = content.read(1)
            if tag & 128:
                self.thread = content.uleb()
            event.kind, event.thread = EVENT_KINDS[tag & 127], self.thread
            self.read_event(event, content)
            time += event.count if event.kind == "run" else event.kind == "skip"
            syscalls -= event.kind == "syscall"
            self.events.append(event)
        assert (time, syscalls) == (end_time, 0)

    def read_event(self, event, content):
        if event.kind in ("run", "repeat"):
            event.count = content.uleb()
        elif event.kind == "syscall":
            self.read_syscall(event, content)
        elif event.kind == "write":
            event.address = self.write_address = (self.write_address + content.diff()) % WORD
            size = content.uleb()
            event.places["data"] = content.tell()
            event.data = content.read(size)
        elif event.kind == "registers":
            event.registers = content.registers()
        elif event.kind == "signal":
            event.siginfo = content.read(128)
        elif event.kind == "start":
            event.tid, event.number = content.uleb(), content.uleb()
        elif event.kind in ("map", "unmap", "protect", "discard"):
            event.region = content.region()
        elif event.kind == "move":
            event.start, event.end, event.to = *content.range(), content.uleb()
        elif event.kind == "loss":
            event.reason = content.text()
        elif event.kind == "foreign":
            event.start, event.end, event.begins = *content.range(), content.read(1) != b"\0"

    def read_syscall(self, event, content):
        event.number = content.uleb()
        last = self.calls[event.number % 64]
        present, = content.read(1)
        event.args = last.args = [(value + content.diff()) % WORD if present >> index & 1 else value
                                  for index, value in enumerate(last.args)]
        event.places["result"] = content.tell()
        event.result = content.diff()
        if present & 64:
            last.hash, = content.unpack("I")
        event.registers_hash = last.hash
        event.sent_size = 0
        if present & 128:
            event.sent_address = last.sent_address = (last.sent_address + content.diff()) % WORD
            event.sent_size = content.uleb()
            event.places["sent_hash"] = content.tell()
            event.sent_hash, = content.unpack("I")

    def read_results(self, head, content):
        first, count = head.unpack("QI")
        if not self.results:
            self.first_result = first
        assert first == self.first_result + len(self.results)
        results = [0] * 64
        while not content.is_at_end():
            end, period = len(results) + content.uleb(), content.uleb()
            while True:
                for _ in range(content.uleb()):
                    results.append(results[-period])
                if len(results) == end:
                    break
                results.append((results[-period] + content.diff()) % WORD)
        assert len(results) == 64 + count
        self.results += results[64:]

    def read_pages(self, head, content):
        while page := content.read(PAGE_SIZE):
            assert head.unpack("Q") == (page_id(page),)
            self.pages[page_id(page)] = page

    def read_checkpoint(self, head, content):
        sequence, *position, flags = head.unpack("IQQQB")
        if not self.checkpoints:
            self.first_sequence = sequence
        assert sequence == self.first_sequence + len(self.checkpoints)
        checkpoint = SimpleNamespace(position=Position(*position), is_base=bool(flags & 1),
                                     auxv=content.read(content.uleb()))
        checkpoint.threads = [
            SimpleNamespace(id=content.uleb(), tid=content.uleb(), number=content.uleb(),
                            registers=content.registers(), siginfo=content.read(128))
            for _ in range(content.uleb())]
        checkpoint.regions = [content.region() for _ in range(content.uleb())]
        checkpoint.cleared = [content.range() for _ in range(content.uleb())]
        addresses = [0]
        for _ in range(content.uleb()):
            addresses.append(addresses[-1] + content.uleb() * PAGE_SIZE)
        checkpoint.pages = {address: content.unpack("Q")[0] for address in addresses[1:]}
        self.checkpoints.append(checkpoint)

    def read_notes(self, head, content):
        if head.unpack("I") != (self.note_parts,):
            return
        self.note_parts += 1
        while not content.is_at_end():
            (kind,), subject, number = content.read(1), content.uleb(), content.uleb()
            if kind == 1:
                self.files[subject] = SimpleNamespace(path=content.text(), size=number, pages={},
                                                      is_whole=False)
            elif kind == 2:
                self.files[subject].pages[number], = content.unpack("Q")
            elif kind == 3:
                self.files[subject].is_whole = True
            elif kind == 4:
                self.births[subject] = number
            else:
                assert kind == 5
                self.losses.append((subject, content.text()))

    def page_at(self, index, address):
        """The bytes of a page at checkpoint INDEX; None for one of a file that is not stored."""
        for checkpoint in reversed(self.checkpoints[:index + 1]):
            if checkpoint.pages.get(address):
                return self.pages[checkpoint.pages[address]]
            if (address in checkpoint.pages or checkpoint.is_base
                    or any(start <= address < end for start, end in checkpoint.cleared)):
                break
        region, = (each for each in self.checkpoints[index].regions
                   if each.start <= address < each.end)
        if not region.file:
            return bytes(PAGE_SIZE)
        number = (region.offset + address - region.start) // PAGE_SIZE
        return self.pages.get(self.files[region.file].pages.get(number))

    def whole_file(self, number):
        file = self.files[number]
        count = -(-file.size // PAGE_SIZE)
        return b"".join(self.pages[file.pages[page]] for page in range(count))[:file.size]
