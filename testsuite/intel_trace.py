"""Makes Intel PT and BTS from what a program is seen to do, without any of the product's code."""

import ctypes
import os
import re
import signal
import struct
import subprocess
from collections import namedtuple
from pathlib import Path

from perf_data import TSC_PER_CRYSTAL_TICK

FLAGS = ("-nostdlib", "-static", "-no-pie", "-fno-pie", "-fno-stack-protector", "-Wl,--build-id")
KERNEL = 0xffffffff81000000
PAGE = 4096

PSB = b"\x02\x82" * 8
PSBEND = b"\x02\x23"
CBR = b"\x02\x03\x0a\x00"
OVF = b"\x02\xf3"
TIP, TIP_PGE, TIP_PGD, FUP = 0x0d, 0x11, 0x01, 0x1d
TX_COMMIT, TX_BEGIN, TX_ABORT = b"\x99\x20", b"\x99\x21", b"\x99\x22"
TNT_BITS = 6

Insn = namedtuple("Insn", "end kind target")


def output(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def single_step(path):
    """The addresses that the program at PATH executes."""
    trace_me, peek_user, step, rip_offset = 0, 3, 9, 16 * 8
    ptrace = ctypes.CDLL(None).ptrace
    ptrace.argtypes = [ctypes.c_long] * 4
    ptrace.restype = ctypes.c_ulong
    child = subprocess.Popen([path], preexec_fn=lambda: ptrace(trace_me, 0, 0, 0))
    addresses = []
    while os.WIFSTOPPED(status := os.waitpid(child.pid, 0)[1]):
        received = os.WSTOPSIG(status)
        if received == signal.SIGTRAP:
            addresses.append(ptrace(peek_user, child.pid, rip_offset, 0))
            received = 0
        else:
            addresses.pop()  # The handler runs first.
        ptrace(step, child.pid, 0, received)
    child.returncode = 0
    return addresses


def classify(mnemonic, operand):
    if mnemonic in ("syscall", "int"):
        return "far", None
    if mnemonic == "ret":
        return "ret", None
    if mnemonic != "call" and not mnemonic.startswith("j"):
        return "plain", None
    kind = mnemonic if mnemonic in ("call", "jmp") else "conditional"
    return kind, None if operand.startswith("*") else int(operand, 16)


class Program:
    """A program that is linked with FLAGS, as binutils describe it."""

    def __init__(self, path):
        self.path = Path(path)
        listing = output("objdump", "-d", "-w", path)
        self.bits = 64 if "elf64" in listing else 32
        self.insns = {}
        for address, code, mnemonic, operand in re.findall(
                r"^ *(\w+):\t([\w ]+)\t(?:notrack )?(\S+) *(\S*)", listing, re.MULTILINE):
            end = int(address, 16) + len(code.split())
            self.insns[int(address, 16)] = Insn(end, *classify(mnemonic, operand))
        self.symbols = {name: int(address, 16)
                        for address, name in re.findall(r"^(\w+) <(.*)>:", listing, re.MULTILINE)}
        headers = output("readelf", "-lnW", path)
        segment = re.search(r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", headers)
        self.offset, self.start, size = (int(number, 16) for number in segment.groups())
        self.size = size + -size % PAGE
        self.build_id = bytes.fromhex(re.search(r"Build ID: (\w+)", headers)[1])

    def map(self, data, path=None, **options):
        data.mmap(path or self.path, self.start, self.size, self.offset, **options)

    def system_calls(self, addresses):
        """The index after each system call."""
        return [index + 1 for index, address in enumerate(addresses)
                if self.insns[address].kind == "far"]


class PT:
    """Packets as a processor writes them when it traces user space."""

    def __init__(self, program, sync_period=100, defers_tips=False, tsc=None):
        self.program = program
        self.sync_period = sync_period
        self.defers_tips = defers_tips
        self.tsc = tsc
        self.data = bytearray()
        self.bits = []
        self.deferred = b""
        self.last_ip = 0
        self.returns = []
        self.enabled = False
        self.synced_at = None

    def flush(self):
        if self.bits:
            self.data.append(int("1" + "".join(map(str, self.bits)) + "0", 2))
        self.data += self.deferred
        self.bits, self.deferred = [], b""

    def put(self, packets):
        self.flush()
        self.data += packets
        return self

    def take(self):
        """The bytes since the last call."""
        self.flush()
        data, self.data = bytes(self.data), bytearray()
        if self.synced_at is not None:
            self.synced_at -= len(data)
        return data

    def branch(self, taken):
        self.bits.append(int(taken))
        if len(self.bits) == TNT_BITS:
            self.flush()

    def ip_packet(self, opcode, ip):
        form, size = (1, 2) if self.last_ip and (ip ^ self.last_ip) >> 16 == 0 else (3, 6)
        self.last_ip = ip
        return bytes([opcode | form << 5]) + struct.pack("<Q", ip)[:size]

    def put_ip(self, opcode, ip):
        return self.put(self.ip_packet(opcode, ip))

    def tip(self, ip):
        if self.defers_tips and self.bits:
            self.deferred += self.ip_packet(TIP, ip)
        else:
            self.put_ip(TIP, ip)

    def mode(self):
        return self.put(b"\x99\x01" if self.program.bits == 64 else b"\x99\x02")

    def time(self, tsc):
        """A TSC, and the TMA that lets MTCs follow."""
        self.tsc = tsc
        crystal, fraction = divmod(tsc, TSC_PER_CRYSTAL_TICK)
        return self.put(b"\x19" + struct.pack("<Q", tsc)[:7]
                        + struct.pack("<BBHBH", 2, 0x73, crystal & 0xffff, 0, fraction))

    def tick_to(self, tsc):
        """Moves the clock on with MTCs alone."""
        for crystal in range(self.tsc // TSC_PER_CRYSTAL_TICK, tsc // TSC_PER_CRYSTAL_TICK):
            self.put(bytes([0x59, (crystal + 1) & 0xff]))
        self.tsc = tsc
        return self

    def sync(self, ip=None):
        self.put(PSB)
        self.last_ip, self.returns = 0, []
        if self.tsc is not None:
            self.time(self.tsc).put(CBR)
        if self.enabled:
            self.mode().put_ip(FUP, ip)
        self.put(PSBEND)
        self.synced_at = len(self.data)
        return self

    def enable(self, ip):
        if self.synced_at is None:
            self.sync()
        self.mode().put_ip(TIP_PGE, ip)
        self.enabled = True
        return self

    def disable(self):
        self.enabled = False
        return self.put(bytes([TIP_PGD]))

    def interrupt(self, ip):
        return self.put_ip(FUP, ip).disable() if self.enabled else self

    def execute(self, address, following):
        insn = self.program.insns[address]
        if insn.kind == "call" and insn.target != insn.end:
            self.returns.append(insn.end)
        if insn.kind == "conditional":
            self.branch(following != insn.end)
        elif insn.kind == "far":
            self.disable()
        elif insn.kind == "ret" and self.returns[-1:] == [following]:
            self.returns.pop()
            self.branch(True)
        elif insn.kind == "ret":
            self.returns = []
            self.put_ip(TIP, following)
        elif insn.kind != "plain" and insn.target is None:
            self.tip(following)

    def run(self, addresses, start=0, stop=None):
        """Executes ADDRESSES[START:STOP]. Tracing stays on, unless the last is a system call."""
        for index in range(len(addresses))[start:stop]:
            if not self.enabled:
                self.enable(addresses[index])
            elif len(self.data) - self.synced_at >= self.sync_period:
                self.sync(addresses[index])
            self.execute(addresses[index], addresses[(index + 1) % len(addresses)])
        return self

    def slice(self, addresses, start, stop):
        """The same, and then the thread is switched out."""
        return self.run(addresses, start, stop).interrupt(addresses[stop % len(addresses)])


def bts_record(source, target):
    return struct.pack("<QQQ", source, target, 0)


def bts(program, addresses, interrupts=(), entries=True):
    """A record for each branch. Without ENTRIES, only the way out of the kernel has one."""
    def kernel_visit(source, target):
        entry = [bts_record(source, KERNEL), bts_record(KERNEL + 9, KERNEL + 99)] * entries
        return entry + [bts_record(KERNEL + 200, target)] * bool(target)

    records = [bts_record(KERNEL, addresses[0])]
    for index, (address, following) in enumerate(zip(addresses, addresses[1:] + [0])):
        insn = program.insns[address]
        if index in interrupts:
            records += kernel_visit(address, address)
        if insn.kind == "far":
            records += kernel_visit(address, following)
        elif insn.kind != "plain" and (insn.kind != "conditional" or following != insn.end):
            records.append(bts_record(address, following))
    return records
