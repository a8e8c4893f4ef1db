"""As much of GDB's remote protocol as btrace_oracle.py needs."""

import os
import re
from collections import deque

SIGTRAP = 5
INTERRUPT = "\x03"
STOP_REASONS = frozenset(
    "swbreak hwbreak watch rwatch awatch fork vfork vforkdone exec create "
    "library syscall_entry syscall_return".split()
)


class Connection:
    """One end of a remote-protocol connection. Payloads stay encoded."""

    FRAME = re.compile(rb"\x03|([$%])([^#]*)#..", re.DOTALL)
    NOISE = re.compile(rb"[^\x03$%]*")

    def __init__(self, read_fd: int, write_fd: int) -> None:
        self.read_fd, self.write_fd = read_fd, write_fd
        self.acks = True
        self.buffer = b""
        self.packets: deque[str] = deque()
        self.notifications: deque[str] = deque()

    def fileno(self) -> int:
        return self.read_fd

    def fill(self) -> None:
        """Block for more input and queue every complete frame."""
        try:
            data = os.read(self.read_fd, 1 << 16)
        except ConnectionError:
            data = b""
        if not data:
            raise EOFError(self)
        self.buffer += data
        while frame := self.FRAME.match(self.NOISE.sub(b"", self.buffer, 1)):
            self.buffer = frame.string[frame.end():]
            if frame[1] is None:
                self.packets.append(INTERRUPT)
            elif frame[1] == b"%":
                self.notifications.append(frame[2].decode("latin-1"))
            else:
                self.packets.append(frame[2].decode("latin-1"))
                if self.acks:
                    self.write(b"+")

    def receive(self) -> str:
        while not self.packets:
            self.fill()
        return self.packets.popleft()

    def send(self, payload: str, lead: bytes = b"$") -> None:
        data = payload.encode("latin-1")
        self.write(b"%s%s#%02x" % (lead, data, sum(data) & 0xFF))

    def ask(self, payload: str) -> str:
        """Send a request and return its reply with run-length coding undone."""
        self.send(payload)
        return expand(self.receive())

    def write(self, data: bytes) -> None:
        try:
            while data:
                data = data[os.write(self.write_fd, data):]
        except ConnectionError as error:
            raise EOFError(self) from error


def expand(payload: str) -> str:
    return re.sub(r"(?s)(.)\*(.)", lambda m: m[1] * (ord(m[2]) - 28), payload)


def little_endian(digits: str) -> int:
    return int.from_bytes(bytes.fromhex(digits), "little")


def xfer_slice(document: str, window: str) -> str:
    offset, length = (int(number, 16) for number in window.split(","))
    more = offset + length < len(document)
    return ("m" if more else "l") + document[offset:offset + length]


class Stop:
    """A parsed stop reply."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.letter = text[0]
        self.signal = int(text[1:3], 16) if self.letter == "T" else 0
        self.fields = dict(re.findall(r"(\w+):([^;]*)", text[3:]))
        self.reasons = STOP_REASONS.intersection(self.fields)
        self.tid: str = self.fields.get("thread", "")

    def register(self, number: int) -> int:
        return little_endian(self.fields[f"{number:02x}"])

    def is_plain_trap(self) -> bool:
        return self.signal == SIGTRAP and not self.reasons
