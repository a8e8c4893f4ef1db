"""Writes perf.data files for tests. It shares nothing with the product's reader or writer."""

import struct
import subprocess

PT, BTS, CORESIGHT = 1, 2, 3
TRUNCATED, OVERWRITE, PARTIAL, COLLISION = 1, 2, 4, 8
PMU_TYPE = 8
EVENT_ID = 77
PID = 100
NONE = -1
MODE_USER = 2

SAMPLE_IP, SAMPLE_TID, SAMPLE_TIME, SAMPLE_CPU, SAMPLE_IDENTIFIER = 1, 2, 4, 1 << 7, 1 << 16
SAMPLE_AUX = 1 << 20
CONFIG_CYC, CONFIG_MTC, CONFIG_TSC, CONFIG_NO_RETURN_COMPRESSION = 1 << 1, 1 << 9, 1 << 10, 1 << 11
FEATURE_BUILD_ID, FEATURE_ARCH, FEATURE_CPUID, FEATURE_COMPRESSED = 2, 6, 9, 27
HEADER_SIZE = 104
ATTR_SIZE = 112
TSC_PER_CRYSTAL_TICK = 100


def padded(data):
    return data + bytes(-len(data) % 8)


def string(text):
    return padded(str(text).encode() + b"\0")


def record(kind, body, misc=0):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def compressed(records, kind=81, piece_size=100):
    """RECORDS as one zstd stream, cut with no regard for their bounds."""
    stream = subprocess.run(["zstd", "-c"], input=b"".join(records), stdout=subprocess.PIPE,
                            check=True).stdout
    pieces = [stream[start:start + piece_size] for start in range(0, len(stream), piece_size)]
    if kind == 83:
        pieces = [padded(struct.pack("<Q", len(piece)) + piece) for piece in pieces]
    return [record(kind, piece) for piece in pieces]


class PerfData:
    """Each method adds one record. A time is also the count of the time-stamp counter."""

    def __init__(self, kind, info, config=0, timed=False, per_cpu=False, kernel=False):
        self.config = config
        self.timed = timed
        self.per_cpu = per_cpu
        self.kernel = kernel
        self.features = {}
        self.offsets = {}
        self.records = [record(70, struct.pack(f"<II{len(info)}Q", kind, 0, *info))]

    @classmethod
    def pt(cls, timed=False, per_cpu=False, snapshot=False, switches=3, address_filter="",
           **options):
        info = [PMU_TYPE, 0, 1, 0, 1, CONFIG_TSC, CONFIG_NO_RETURN_COMPRESSION,
                switches if per_cpu and timed else 0, snapshot, per_cpu,
                CONFIG_MTC, 0xf << 14, TSC_PER_CRYSTAL_TICK, 1, CONFIG_CYC, 10, len(address_filter)]
        if address_filter:
            text = string(address_filter)
            info += struct.unpack(f"<{len(text) // 8}Q", text)
        return cls(PT, info, CONFIG_TSC | CONFIG_MTC if timed else 0, timed, per_cpu, **options)

    @classmethod
    def bts(cls, snapshot=False):
        return cls(BTS, [PMU_TYPE, 0, 1, 0, 0, snapshot])

    def add(self, kind, body, misc=0, pid=PID, tid=None, time=0, cpu=0):
        """A record of the kernel's, with its trailer."""
        trailer = struct.pack("<ii", pid, pid if tid is None else tid)
        if self.timed:
            trailer += struct.pack("<Q", time)
        if self.per_cpu:
            trailer += struct.pack("<ii", cpu, 0)
        self.records.append(record(kind, body + trailer + struct.pack("<Q", EVENT_ID), misc))

    def comm(self, name, pid=PID, tid=None, is_exec=False, **trailer):
        self.add(3, struct.pack("<ii", pid, tid or pid) + string(name), is_exec << 13, pid, tid,
                 **trailer)

    def mmap(self, path, start, size, offset, pid=PID, build_id=b"", protection=5, mode=MODE_USER,
             inode=(0, 0), **trailer):
        """INODE is a number and its generation, which a build ID replaces."""
        identity = (struct.pack("<I20s", len(build_id), build_id) if build_id
                    else struct.pack("<8xQQ", *inode))
        body = struct.pack("<iiQQQ24sII", pid, pid, start, size, offset, identity, protection, 2)
        self.add(10, body + string(path), mode | bool(build_id) << 14, pid, **trailer)

    def fork(self, pid, tid, parent=PID, time=0, synthesized=False):
        body = struct.pack("<iiiiQ", pid, parent, tid, parent, time)
        self.add(7, body, synthesized << 13, pid, tid, time)

    def other_event(self, sample_type=0, flags=0, aux_action=0):
        """One that is in a group with the trace's."""
        attr = struct.pack("<IIQQQQQ68xI", 0, 120, 0, 1, sample_type, 0, flags, aux_action)
        self.records.append(record(64, attr))

    def exit(self, pid=PID, time=0, tid=None):
        self.add(4, struct.pack("<iiiiQ", pid, 1, tid or pid, 1, time), 0, pid, tid, time)

    def trace_start(self, tid, pid=PID, **trailer):
        self.add(12, struct.pack("<ii", pid, tid), 0, pid, tid, **trailer)

    def switch(self, tid, pid=PID, out=False, other=None, **trailer):
        """With OTHER, a (pid, tid) pair, it is a CPU-wide record."""
        body = struct.pack("<ii", *other) if other else b""
        self.add(15 if other else 14, body, out << 13, pid, tid, **trailer)

    def aux(self, offset, size, flags=0, **trailer):
        self.add(11, struct.pack("<QQQ", offset, size, flags), **trailer)

    def throttle(self, event_id):
        self.add(5, struct.pack("<QQQ", 0, event_id, event_id))

    def id_index(self, tid):
        """The event is that of this thread's ring."""
        self.records.append(record(69, struct.pack("<QQQqq", 1, EVENT_ID, 0, NONE, tid)))

    def auxtrace(self, data, tid=PID, cpu=NONE, offset=None):
        """By default it follows the last one of its ring."""
        ring = (cpu, tid if cpu == NONE else NONE)
        if offset is None:
            offset = self.offsets.get(ring, 0)
        self.offsets[ring] = offset + len(data)
        index = cpu if cpu != NONE else list(self.offsets).index(ring)
        reference = 1000000 * self.timed  # Without one, perf ignores the TSC.
        body = struct.pack("<QQQIiiI", len(padded(data)), offset, reference, index, tid, cpu, 0)
        self.records.append(record(71, body) + padded(data))

    def build_id(self, path, build_id, mode=MODE_USER):
        entry = record(0, struct.pack("<i20sI", NONE, build_id, len(build_id)) + string(path),
                       mode | 1 << 15)
        self.features[FEATURE_BUILD_ID] = self.features.get(FEATURE_BUILD_ID, b"") + entry

    def describe(self, feature, text):
        self.features[feature] = struct.pack("<I", len(string(text))) + string(text)

    def compress(self, kind):
        """As `perf record -z` does: all but the trace and its description."""
        plain = [each for each in self.records if each[0] in (70, 71)]
        rest = [each for each in self.records if each[0] not in (70, 71)]
        self.records = plain[:1] + compressed(rest, kind) + plain[1:]
        self.features[FEATURE_COMPRESSED] = struct.pack("<5I", 0, 1, 1, 1, 1 << 20)

    def attr(self):
        sample_type = (SAMPLE_IP | SAMPLE_TID | SAMPLE_IDENTIFIER | self.timed * SAMPLE_TIME
                       | self.per_cpu * SAMPLE_CPU)
        exclude_kernel, sample_id_all, context_switch = 1 << 5, 1 << 18, 1 << 26
        flags = (not self.kernel) * exclude_kernel | sample_id_all | self.per_cpu * context_switch
        fields = struct.pack("<IIQQQQQ", PMU_TYPE, ATTR_SIZE, self.config, 1, sample_type, 0, flags)
        return fields.ljust(ATTR_SIZE, b"\0")

    def as_file(self, finished=True):
        data = b"".join(self.records)
        event = struct.pack("<Q", EVENT_ID) + self.attr() + struct.pack("<QQ", HEADER_SIZE, 8)
        data_offset = HEADER_SIZE + len(event)
        features = sorted(self.features.items())
        header = struct.pack("<8s12Q", b"PERFILE2", HEADER_SIZE, ATTR_SIZE + 16, HEADER_SIZE + 8,
                             ATTR_SIZE + 16, data_offset, len(data) * finished, 0, 0,
                             sum(1 << bit for bit, _ in features), 0, 0, 0)
        table = contents = b""
        for _, content in features:
            offset = data_offset + len(data) + 16 * len(features) + len(contents)
            table += struct.pack("<QQ", offset, len(content))
            contents += content
        return header + event + data + (table + contents) * finished

    def as_pipe(self):
        records = [record(64, self.attr() + struct.pack("<Q", EVENT_ID))]
        records += [record(80, struct.pack("<Q", bit) + content)
                    for bit, content in self.features.items()]
        return b"PERFILE2" + struct.pack("<Q", 16) + b"".join(records + self.records)

    def save(self, directory, name="perf.data", **options):
        path = directory / name
        path.write_bytes(self.as_file(**options))
        return path
