"""A small encoder of Arm CoreSight trace: ETMv4 and ETE, PTM, ETMv3, and formatter frames.

It needs only the standard library and objdump, and shares nothing with the decoder. Give an
encoder the addresses that a program executed, and take the bytes that a trace unit would write:

    encoder = Etm4(disassemble("aarch64-linux-gnu-objdump", program))
    encoder.run(addresses)
    buffer = frames([(0x10, encoder.take())])
"""

import enum
import re
import struct
import subprocess
from dataclasses import dataclass

FRAME_SIZE = 16
BARRIER = b"\xff\xff\xff\x7f" * 4
TRBE_PADDING = b"\x70"
EXCEPTION_CALL = 2
EXCEPTION_IRQ = 14
EXCEPTION_TRANSACTION_FAILURE = 24


class Kind(enum.Enum):
    PLAIN = enum.auto()
    DIRECT = enum.auto()
    INDIRECT = enum.auto()
    ISB = enum.auto()
    SVC = enum.auto()


@dataclass(frozen=True)
class Instruction:
    size: int
    isa: str  # "a64", "a32" or "t32"
    kind: Kind
    links: bool
    conditional: bool


CONDITION = "(eq|ne|cs|cc|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)"
LISTING_LINE = re.compile(r"\s*([0-9a-f]+):\t([0-9a-f ]+?) *\t(\S+)\s*([^;@]*)")


def classify(mnemonic, operands):
    """The kind of an instruction, and whether it is a call, from objdump's text for it."""

    def named(pattern):
        return re.fullmatch(rf"({pattern})\.?{CONDITION}?(\.[nw])?", mnemonic) is not None

    if named("svc"):
        return Kind.SVC, False
    if named("isb"):
        return Kind.ISB, False
    if named("b|cbn?z|tbn?z"):
        return Kind.DIRECT, False
    if named("bl|blx") and "<" in operands:
        return Kind.DIRECT, True
    if named("blx|blr(a[ab]z?)?"):
        return Kind.INDIRECT, True
    if named("bx|br(a[ab]z?)?|e?ret(a[ab])?|tbb|tbh"):
        return Kind.INDIRECT, False
    writes_pc = operands.startswith("pc,") or ("pc}" in operands and named(r"pop|ldm\w*?"))
    return Kind.INDIRECT if writes_pc else Kind.PLAIN, False


def disassemble(objdump, path, bias=0):
    """The instructions of an ELF file, by address."""
    listing = subprocess.run([objdump, "-d", path], capture_output=True, text=True, check=True)
    is_a64 = "littleaarch64" in listing.stdout
    code = {}
    for match in filter(None, map(LISTING_LINE.match, listing.stdout.splitlines())):
        address, digits, mnemonic, operands = match.groups()
        isa = "a64" if is_a64 else "a32" if len(digits) == 8 else "t32"
        conditional = re.search(rf"{CONDITION}(\.[nw])?$|^[ct]bn?z", mnemonic) is not None
        size = len(digits.replace(" ", "")) // 2
        code[int(address, 16) + bias] = Instruction(size, isa, *classify(mnemonic, operands),
                                                    conditional)
    return code


def frames(pieces):
    """The (trace ID, bytes) PIECES as a sink writes them, padded to a whole frame."""
    items = [(trace_id, byte) for trace_id, data in pieces for byte in data]
    end = len(items)
    items += [(0, 0)] * FRAME_SIZE
    output = bytearray()
    position, current = 0, None
    while position < end:
        flags = 0
        for pair_index in range(FRAME_SIZE // 2):
            (owner, byte), (next_owner, next_byte) = items[position:position + 2]
            is_last = pair_index == FRAME_SIZE // 2 - 1
            if owner != current:
                pair, flag, used, current = (owner << 1 | 1, byte), 0, 1, owner
            elif next_owner != current and not is_last:
                pair, flag, used, current = (next_owner << 1 | 1, byte), 1, 1, next_owner
            else:
                pair, flag, used = (byte & ~1, next_byte), byte & 1, 2
            flags |= flag << pair_index
            output += bytes((pair[0], flags) if is_last else pair)
            position += used - is_last
    return bytes(output)


class Encoder:
    """What all protocols share. CODE is the result of disassemble()."""

    def __init__(self, code, sync_period=4096, context_id=None):
        self.code = code
        self.context_id = context_id
        self.sync_period = sync_period
        self.output = bytearray()
        self.last_sync = 0

    def take(self):
        """The bytes written since the last call."""
        self.flush()
        data = bytes(self.output)
        self.last_sync -= len(data)
        self.output.clear()
        return data

    def flush(self):
        """Write what is held back for compression."""

    def write(self, *parts):
        self.flush()
        for part in parts:
            self.output += bytes([part]) if isinstance(part, int) else part

    def context_bytes(self):
        return b"" if self.context_id is None else struct.pack("<I", self.context_id)

    def sync_is_due(self):
        return len(self.output) - self.last_sync >= self.sync_period

    def is_taken(self, address, following):
        instruction = self.code[address]
        return following != address + instruction.size or not instruction.conditional


def leb128(value):
    low, rest = value & 0x7f, value >> 7
    return bytes([low | 0x80]) + leb128(rest) if rest else bytes([low])


class Etm4(Encoder):
    """ETMv4 or ETE instruction trace of user space: the kernel's own code is filtered out.

    With SPECULATION, elements wait for commit(), and run() adds wrong paths that it cancels.
    """

    RETURN_STACK_SIZE = 8

    def __init__(self, code, *, ete=False, return_stack=False, broadcast=False, speculation=0,
                 source_addresses=False, **options):
        super().__init__(code, **options)
        self.ete = ete
        self.uses_return_stack = return_stack
        self.broadcast = broadcast
        self.speculation = speculation
        self.source_addresses = source_addresses
        self.atoms = []
        self.recent = []
        self.returns = []
        self.uncommitted = 0
        self.branches = 0

    def registers(self, trace_id):
        """The registers that a decoder needs, in the order of perf.data."""
        traces_context = self.context_id is not None
        return {
            "TRCCONFIGR": self.broadcast << 3 | traces_context << 6 | self.uses_return_stack << 12,
            "TRCTRACEIDR": trace_id,
            "TRCIDR0": 0x28018ea1,
            "TRCIDR1": 0x4100fff0 if self.ete else 0x4100f433,
            "TRCIDR2": 0x488,
            "TRCIDR8": self.speculation,
            "TRCAUTHSTATUS": 0xcc,
            **({"TRCDEVARCH": 0x47705a13} if self.ete else {}),
        }

    def flush(self):
        while self.atoms:
            taken = (self.atoms + [False]).index(False)
            if taken >= 4:
                count = min(taken, 24)
                self.output.append(0xc0 | count - 4)
            else:
                count = min(len(self.atoms), 3)
                bits = sum(atom << i for i, atom in enumerate(self.atoms[:count]))
                self.output.append((0xf6, 0xd8, 0xf8)[count - 1] | bits)
            del self.atoms[:count]

    def sync(self):
        """An A-sync and a Trace Info packet."""
        self.commit()
        self.write(bytes(11), 0x80, 0x01, 0x01, 0x00)
        self.last_sync = len(self.output)
        self.recent = [(0, False)] * 3
        self.returns = []

    def trace_on(self, address, level=0):
        self.write(0x04)
        self.returns = []
        self.context(address, level)

    def overflow(self):
        self.write(0x00, 0x05)
        self.uncommitted = 0

    def atom(self, taken):
        self.atoms.append(taken)
        self.uncommitted += 1

    def commit(self):
        if self.speculation and self.uncommitted:
            self.write(0x2d, leb128(self.uncommitted))
        self.uncommitted = 0

    def cancel(self, count, mispredict=False):
        self.write(0x2e | mispredict, leb128(count))
        self.uncommitted -= count

    def remember(self, address):
        """Make ADDRESS the one that the next is compressed against. Say whether it is T32."""
        thumb = address in self.code and self.code[address].isa == "t32"
        self.recent = [(address, thumb), *self.recent[:2]]
        return thumb

    @staticmethod
    def long_address(address, thumb):
        if thumb:
            return bytes([address >> 1 & 0x7f]) + struct.pack("<Q", address)[1:]
        return bytes([address >> 2 & 0x7f, address >> 9 & 0x7f]) + struct.pack("<Q", address)[2:]

    def address(self, address):
        before = self.recent
        thumb = self.remember(address)
        payload = self.long_address(address, thumb)
        shift = 1 if thumb else 2
        changed = (address ^ before[0][0]).bit_length()
        if (address, thumb) in before:
            self.write(0x90 + before.index((address, thumb)))
        elif changed <= shift + 7:
            self.write(0x95 + thumb, payload[0])
        elif changed <= shift + 15:
            self.write(0x95 + thumb, payload[0] | 0x80, address >> shift + 7 & 0xff)
        elif changed <= 32:
            self.write(0x9a + thumb, payload[:4])
        else:
            self.write(0x9d + thumb, payload)

    def context(self, address, level=0):
        """An Address with Context packet."""
        thumb = self.remember(address)
        is_a64 = next(iter(self.code.values())).isa == "a64"
        context_id = self.context_bytes()
        non_secure = 0x20
        information = level | is_a64 << 4 | non_secure | bool(context_id) << 7
        payload = self.long_address(address, thumb)
        self.write(0x85 + thumb if is_a64 else 0x82 + thumb, payload[:8 if is_a64 else 4],
                   information, context_id)

    def exception(self, number, return_address):
        self.write(0x06, number << 1 | 1)
        self.address(return_address)
        self.uncommitted += 1

    def source_address(self, address):
        """The branch at ADDRESS was taken. It stands for the N atoms before it too."""
        while self.atoms[-1:] == [False]:
            self.atoms.pop()
        thumb = self.remember(address)
        self.write(0xb8 + thumb, self.long_address(address, thumb))

    def q(self, count, address):
        """COUNT instructions ran, on some way to ADDRESS."""
        self.write(0xac, leb128(count))
        self.address(address)

    def start_transaction(self):
        self.write(0x0a)

    def fail_transaction(self, address):
        """The processor goes back to ADDRESS."""
        self.write(0x06, EXCEPTION_TRANSACTION_FAILURE << 1 | 1, 0x70)
        self.remember(0)
        self.address(address)

    def predict(self, taken):
        """An atom; with speculation, now and then by way of a wrong guess."""
        self.branches += 1
        if self.uncommitted + 4 > self.speculation:
            self.commit()
        if not self.speculation or self.branches % 5:
            self.atom(taken)
            return
        self.atom(not taken)
        self.atom(True)
        self.atom(False)
        self.cancel(2, mispredict=True)

    def step(self, address, following):
        """The instruction at ADDRESS ran, and the one at FOLLOWING is next."""
        instruction = self.code[address]
        end = address + instruction.size
        if instruction.kind is Kind.SVC:
            self.exception(EXCEPTION_CALL, end)
            self.trace_on(following)
        elif instruction.kind is not Kind.PLAIN:
            taken = self.is_taken(address, following)
            if taken and self.source_addresses and self.atoms[-1:] == [False]:
                self.source_address(address)
            else:
                self.predict(taken)
            if taken and instruction.kind is not Kind.ISB:
                self.branch(instruction, end, following)
            if self.sync_is_due():
                self.sync()
                self.context(following)

    def branch(self, instruction, end, target):
        is_indirect = instruction.kind is Kind.INDIRECT
        if is_indirect and self.returns[-1:] == [target] and not self.sync_is_due():
            self.returns.pop()
        elif is_indirect or self.broadcast:
            self.address(target)
        if instruction.links and self.uses_return_stack:
            self.returns = [*self.returns, end][-self.RETURN_STACK_SIZE:]

    def follow(self, addresses):
        """All of ADDRESSES but the last, which is next to run."""
        for address, following in zip(addresses, addresses[1:]):
            self.step(address, following)

    def run(self, addresses, interrupted_at=None):
        """One time slice, from a sync to the exception that ends it.

        That is an interrupt at INTERRUPTED_AT, or else the system call that ADDRESSES ends in.
        """
        self.sync()
        self.trace_on(addresses[0])
        if interrupted_at is None:
            self.follow(addresses)
            self.exception(EXCEPTION_CALL, addresses[-1] + self.code[addresses[-1]].size)
        else:
            self.follow([*addresses, interrupted_at])
            self.exception(EXCEPTION_IRQ, interrupted_at)
        self.commit()
        return self


class Armv7Encoder(Encoder):
    """What PTM and ETMv3 share. System calls are left out, as if they did nothing."""

    ETMIDR = 0
    SPELLS_OUT_BLX = False

    def registers(self, trace_id):
        control = 0 if self.context_id is None else 3 << 14
        return {"ETMCR": control, "ETMTRACEIDR": trace_id, "ETMCCER": 0, "ETMIDR": self.ETMIDR}

    def is_thumb(self, address):
        return self.code[address].isa == "t32"

    def sync(self, address, starts=False):
        """An A-sync and an I-sync packet: a periodic one, unless tracing STARTS."""
        target = struct.pack("<I", address | self.is_thumb(address))
        self.write(bytes(5), 0x80, 0x08, self.sync_payload(target, bytes([starts << 5 | 1])))
        self.last_sync = len(self.output)

    def address(self, address):
        """A Branch Address packet of full length."""
        thumb = self.is_thumb(address)
        bits = (address >> (1 if thumb else 2)) << 1 | 1
        self.write(*(bits >> shift & 0x7f | 0x80 for shift in (0, 7, 14, 21)),
                   bits >> 28 | (0x10 if thumb else 0x08))

    def run(self, addresses):
        """All of ADDRESSES but the last. The one before that must be a branch."""
        self.sync(addresses[0], starts=True)
        for address, following in zip(addresses, addresses[1:]):
            kind = self.code[address].kind
            is_waypoint = kind not in (Kind.PLAIN, Kind.SVC)
            if self.is_thumb(address) != self.is_thumb(following) and self.SPELLS_OUT_BLX:
                kind = Kind.INDIRECT
            self.step(kind, is_waypoint, self.is_taken(address, following), following)
            if is_waypoint and self.sync_is_due():
                self.sync(following)
        return self


class Ptm(Armv7Encoder):
    ETMIDR = 0x411cf312

    def sync_payload(self, address, information):
        return address + information + self.context_bytes()

    def step(self, kind, is_waypoint, taken, following):
        if kind is Kind.INDIRECT and taken:
            self.address(following)
        elif is_waypoint:
            self.write(0x84 if taken else 0x86)


class Etm3(Armv7Encoder):
    ETMIDR = 0x410cf250
    SPELLS_OUT_BLX = True

    def sync_payload(self, address, information):
        return self.context_bytes() + information + address

    def step(self, kind, is_waypoint, taken, following):
        self.write(0x84 if taken or not is_waypoint else 0xc0)
        if kind is Kind.INDIRECT and taken:
            self.address(following)
