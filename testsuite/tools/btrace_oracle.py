#!/usr/bin/env python3
"""Gives stock GDB a Branch Trace Store on an x86-64 machine that has none.

    gdb -ex 'target remote | btrace_oracle.py PROG [ARG...]' PROG
    (gdb) record btrace bts

This is a proxy in front of gdbserver. It answers the btrace packets itself, and single-steps every
recorded thread to learn which branches it takes. It shares no code with backtrail, so what GDB
prints through it is independent evidence.

Linux drops BTS records that have one end in the kernel, and so does this: a signal handler's entry
and exit leave no record, and GDB shows a gap or instructions that never ran. While a thread is
recorded, `catch syscall` misses it, and `pushf` shows it the trap flag.
"""

import os
import re
import select
import subprocess
import sys
from collections import deque
from contextlib import suppress
from dataclasses import dataclass

from oracle_branches import Kind, Trace, classify
from oracle_protocol import INTERRUPT, SIGTRAP, Connection, Stop, expand, little_endian, xfer_slice

MAX_INSN_BYTES = 15
RED_ZONE_BYTES = 128
REG_SP, REG_PC = 7, 16
LIBC_SIGNALS = frozenset({45, 77})  # SIG33 and SIG32, as GDB numbers them.

ADDED_FEATURES = [
    "Qbtrace:bts+",
    "Qbtrace:off+",
    "Qbtrace-conf:bts:size+",
    "qXfer:btrace:read+",
    "qXfer:btrace-conf:read+",
]
# Real tracing, and whatever lets gdbserver run instructions unseen.
HIDDEN_FEATURES = re.compile("btrace|ConditionalBreakpoints|BreakpointCommands")


@dataclass
class Step:
    """The state of a recorded thread just before one single-step."""

    pc: int
    sp: int
    code: bytes
    signalled: bool


@dataclass
class Thread:
    tid: str  # pPID.LWP, in hexadecimal.
    wanted: str = ""  # What GDB asked for: c, s, t, or nothing.
    signal: int = 0  # To deliver when the thread next moves.
    running: bool = False
    step: Step | None = None
    trace: Trace | None = None

    @property
    def pid(self) -> int:
        return int(self.tid[1:].partition(".")[0], 16)

    def matches(self, pattern: str) -> bool:
        return pattern in ("", "-1", "p-1.-1", self.tid, f"p{self.pid:x}.-1")


class Oracle:
    """Keeps gdbserver in non-stop mode, and shows GDB the mode it asks for."""

    def __init__(self, gdb: Connection, server: Connection) -> None:
        self.gdb, self.server = gdb, server
        self.threads: dict[str, Thread] = {}
        self.selected = ""
        self.buffer_bytes = 0
        self.document = ""  # The trace that GDB is reading piece by piece.
        self.passed_signals = LIBC_SIGNALS
        self.stops: deque[Stop] = deque()  # Events that GDB has yet to take.
        self.non_stop = self.thread_events = False
        self.waiting = False  # All-stop: GDB expects a stop reply.
        self.halting = False  # All-stop: threads are being brought to rest.
        self.notified = False  # Non-stop: the oldest stop has been announced.
        server.ask("QStartNoAckMode")
        server.write(b"+")
        server.acks = False

    def serve(self) -> None:
        """Ends with EOFError when either side closes."""
        gdb = self.gdb
        while True:
            self.collect_stops()
            self.report_stop()
            if gdb.packets:
                reply = self.answer(gdb.packets.popleft())
                if reply is not None:
                    gdb.send(reply)
            elif not self.server.notifications:
                for connection in select.select([gdb, self.server], [], [])[0]:
                    connection.fill()

    # Requests from GDB.

    def answer(self, packet: str) -> str | None:
        if packet == INTERRUPT:
            self.server.ask("vCtrlC")
            return None
        if packet == "QStartNoAckMode":
            self.gdb.acks = False
            return "OK"
        if packet.startswith("qSupported"):
            return self.negotiate(packet)
        if packet.startswith("QNonStop:"):
            self.non_stop = packet.endswith("1")
            return "OK"
        if packet.startswith("QThreadEvents:"):
            self.thread_events = packet.endswith("1")
            return "OK"
        if packet.startswith(("Qbtrace", "qXfer:btrace")):
            return self.answer_btrace(packet)
        if packet == "?":
            return self.status()
        if packet == "vStopped":
            self.stops.popleft()
            self.notified = bool(self.stops)
            return self.stops[0].text if self.stops else "OK"
        if packet == "vCont?":
            return "vCont;c;C;s;S;t"
        if packet.startswith("vCont;"):
            return self.start_actions(packet.split(";")[1:])
        return self.forward(packet)

    def forward(self, packet: str) -> str:
        self.server.send(packet)
        reply = self.server.receive()
        while packet.startswith("qRcmd") and reply[:1] == "O" and reply != "OK":
            self.gdb.send(reply)
            reply = self.server.receive()
        if packet.startswith("Hg") and reply == "OK":
            self.selected = packet[2:]
        elif packet.startswith("vRun") and reply.startswith("T"):
            self.selected = Stop(expand(reply)).tid
        elif packet.startswith(("vKill;", "D;")) and reply == "OK":
            self.forget_process(int(packet.partition(";")[2], 16))
        elif packet.startswith("QPassSignals:"):
            numbers = re.findall("[0-9a-f]+", packet.partition(":")[2])
            self.passed_signals = LIBC_SIGNALS | {int(n, 16) for n in numbers}
        return reply

    def negotiate(self, packet: str) -> str:
        offered = self.server.ask(packet).split(";")
        self.server.ask("QNonStop:1")
        self.server.ask("QThreadEvents:1")
        kept = [feature for feature in offered if not HIDDEN_FEATURES.search(feature)]
        return ";".join(kept + ADDED_FEATURES)

    def status(self) -> str:
        self.refresh_threads()
        stops = self.drain(self.server.ask("?"))
        if self.non_stop:
            self.stops, self.notified = deque(stops), bool(stops)
            return stops[0].text if stops else "OK"
        if not stops:
            return "W00"
        self.select(stops[0].tid)
        return stops[0].text

    def answer_btrace(self, packet: str) -> str:
        self.refresh_threads()
        thread = self.threads.get(self.selected)
        if packet.startswith("Qbtrace-conf:"):
            size = re.fullmatch("Qbtrace-conf:bts:size=(?:0x)?([0-9a-f]{1,8})", packet)
            if size is None:
                return "E.Bad Qbtrace configuration option."
            self.buffer_bytes = int(size[1], 16)
            return "OK"
        if thread is None:
            return "E.Must select a single thread."
        if packet == "Qbtrace:bts":
            if thread.trace:
                return "E.Btrace already enabled."
            thread.trace = Trace(self.buffer_bytes)
            if thread.running:  # It goes on by single-steps once it has stopped.
                self.server.ask(f"vCont;t:{thread.tid}")
            return "OK"
        if thread.trace is None:
            return "E.Btrace not enabled."
        if packet == "Qbtrace:off":
            thread.trace = None
            return "OK"
        if match := re.fullmatch("qXfer:btrace-conf:read::(.*)", packet):
            return xfer_slice(thread.trace.describe(), match[1])
        if match := re.fullmatch("qXfer:btrace:read:(all|new|delta):(.*)", packet):
            if match[2].startswith("0,"):
                document = thread.trace.read(match[1], self.pc_and_sp(thread)[0])
                if document is None:
                    return "E.Overflow."
                self.document = document
            return xfer_slice(self.document, match[2])
        return "E.Bad btrace request."

    def start_actions(self, actions: list[str]) -> str | None:
        self.refresh_threads()
        unreported = {stop.tid for stop in self.stops} if self.non_stop else set()
        moving = []
        for thread in self.threads.values():
            for action in actions:
                verb, _, pattern = action.partition(":")
                if not thread.matches(pattern):
                    continue
                if verb == "t" and thread.running:
                    thread.wanted = "t"
                    self.server.ask(f"vCont;t:{thread.tid}")
                elif verb != "t" and not thread.running and thread.tid not in unreported:
                    thread.wanted = verb[0].lower()
                    thread.signal = int(verb[1:] or "0", 16) or thread.signal
                    moving.append(thread)
                break
        self.waiting = not self.non_stop
        if self.non_stop or not self.reportable():
            for thread in moving:
                self.move(thread)
        return "OK" if self.non_stop else None

    # Talking to gdbserver about threads.

    def refresh_threads(self) -> None:
        """Add threads that came without an event: first threads and forks."""
        reply = self.server.ask("qfThreadInfo")
        while reply.startswith("m"):
            for tid in reply[1:].split(","):
                self.threads.setdefault(tid, Thread(tid))
            reply = self.server.ask("qsThreadInfo")

    def forget_process(self, pid: int) -> None:
        self.threads = {k: t for k, t in self.threads.items() if t.pid != pid}
        if not self.non_stop:
            prefix = f"p{pid:x}."
            self.stops = deque(s for s in self.stops if not s.tid.startswith(prefix))

    def select(self, tid: str) -> None:
        self.selected = tid
        self.server.ask(f"Hg{tid}")

    def ask_about(self, thread: Thread, packet: str) -> str:
        self.server.ask(f"Hg{thread.tid}")
        reply = self.server.ask(packet)
        if self.selected:
            self.server.ask(f"Hg{self.selected}")
        return reply

    def pc_and_sp(self, thread: Thread) -> tuple[int, int]:
        values = re.findall(".{16}", self.ask_about(thread, "g"))
        return little_endian(values[REG_PC]), little_endian(values[REG_SP])

    def code_at(self, thread: Thread, pc: int) -> bytes:
        try:
            with open(f"/proc/{thread.pid}/mem", "rb", buffering=0) as memory:
                code = os.pread(memory.fileno(), MAX_INSN_BYTES, pc)
        except (OSError, OverflowError):
            return b""
        if code.startswith(b"\xcc"):  # gdbserver knows what a breakpoint hides.
            reply = self.ask_about(thread, f"m{pc:x},{len(code):x}")
            return code if len(reply) % 2 else bytes.fromhex(reply)
        return code

    def trap_was_sent(self, thread: Thread) -> bool:
        """Tell a SIGTRAP sent by a program from the end of a step."""
        reply = self.ask_about(thread, "qXfer:siginfo:read::8,4")
        return reply[1:] in ("\0\0\0\0", "\xfa\xff\xff\xff")  # SI_USER, SI_TKILL

    # Running and recording.

    def move(self, thread: Thread, at: Stop | None = None) -> None:
        verb = "s" if thread.trace else thread.wanted
        if thread.trace:
            if at is None:
                pc, sp = self.pc_and_sp(thread)
            else:
                pc, sp = at.register(REG_PC), at.register(REG_SP)
            thread.step = Step(pc, sp, self.code_at(thread, pc), thread.signal != 0)
        if thread.signal:
            verb = f"{verb.upper()}{thread.signal:02x}"
        thread.signal, thread.running = 0, True
        self.server.ask(f"vCont;{verb}:{thread.tid}")

    def record(self, trace: Trace, step: Step, stop: Stop) -> None:
        """Store the branch, if any, that took a thread from `step` to `stop`."""
        pc, sp = stop.register(REG_PC), stop.register(REG_SP)
        distance = pc - step.pc
        kind, length = classify(step.code)
        nearby = 0 <= distance <= MAX_INSN_BYTES
        if step.signalled and not nearby and abs(sp - step.sp) > RED_ZONE_BYTES:
            taken = False  # A handler was entered and nothing ran.
        elif kind is Kind.KERNEL:
            taken = False
        elif distance == 0:  # A fault, a breakpoint, a rep, or a restarted call.
            loops_here = kind is not Kind.PLAIN and step.code[1:2] == b"\xfe"
            taken = loops_here and stop.is_plain_trap()
        else:
            taken = kind is Kind.BRANCH or (kind is Kind.CONDITIONAL and distance != length)
        if taken:
            trace.add(step.pc, pc)

    def drain(self, reply: str) -> list[Stop]:
        stops = []
        while reply != "OK":
            stops.append(Stop(reply))
            try:
                reply = self.server.ask("vStopped")
            except EOFError:  # gdbserver leaves with its last process.
                break
        return stops

    def collect_stops(self) -> None:
        if self.server.notifications:
            first = expand(self.server.notifications.popleft()).partition(":")[2]
            for stop in self.drain(first):
                if stop.letter == "T":
                    self.thread_stopped(stop)
                else:
                    self.something_exited(stop)

    def something_exited(self, stop: Stop) -> None:
        if stop.letter in "WX":
            self.forget_process(int(stop.text.rpartition(":")[2], 16))
            self.stops.append(stop)
        elif stop.letter == "w":
            self.threads.pop(stop.text.partition(";")[2], None)
            if self.thread_events:
                self.stops.append(stop)
        if self.waiting and not self.halting and not self.reportable():
            if stop.letter == "N" and not any(t.running for t in self.threads.values()):
                self.stops.append(stop)

    def thread_stopped(self, stop: Stop) -> None:
        thread = self.threads.setdefault(stop.tid, Thread(stop.tid))
        step, thread.step, thread.running = thread.step, None, False
        if step and thread.trace:
            self.record(thread.trace, step, stop)
        if "exec" in stop.reasons:
            self.forget_process(thread.pid)
            self.threads[thread.tid] = thread
        if self.concerns_gdb(thread, step, stop):
            self.stops.append(stop)
        elif thread.wanted == "t":
            self.stops.append(Stop("T00" + stop.text[3:]))
        elif not self.halting:
            self.move(thread, stop)

    def concerns_gdb(self, thread: Thread, step: Step | None, stop: Stop) -> bool:
        if "create" in stop.reasons:
            thread.wanted = "c"
            return self.thread_events
        if stop.reasons or stop.signal == 0:
            return bool(stop.reasons)
        if step is None or thread.wanted == "s":
            return True
        if stop.signal == SIGTRAP:
            stood_still = stop.register(REG_PC) == step.pc
            suspect = stood_still or classify(step.code)[0] is Kind.KERNEL
            return suspect and self.trap_was_sent(thread)
        if stop.signal in self.passed_signals:
            thread.signal = stop.signal
            return False
        return True

    # Reporting to GDB.

    def reportable(self) -> list[Stop]:
        """All-stop: the queued events of threads that GDB believes are moving."""
        return [
            stop
            for stop in self.stops
            if stop.tid not in self.threads or self.threads[stop.tid].wanted
        ]

    def halt(self) -> None:
        self.halting = True
        if any(thread.running for thread in self.threads.values()):
            self.server.ask("vCont;t")
        while running := [t for t in self.threads.values() if t.running]:
            if self.server.notifications:
                self.collect_stops()
            elif select.select([self.server], [], [], 0.5)[0]:
                self.server.fill()
            else:  # A main thread that exits alone sends no event.
                for thread in running:
                    if self.server.ask(f"T{thread.tid}") != "OK":
                        del self.threads[thread.tid]
        self.halting = False

    def report_stop(self) -> None:
        if self.non_stop and self.stops and not self.notified:
            self.notified = True
            self.gdb.send("Stop:" + self.stops[0].text, lead=b"%")
        elif self.waiting and self.reportable():
            self.halt()
            candidates = self.reportable()
            chosen = next((s for s in candidates if s.is_plain_trap()), candidates[0])
            self.stops = deque(  # Other breakpoints will simply be hit again.
                stop
                for stop in self.stops
                if stop is not chosen and not stop.reasons & {"swbreak", "hwbreak"}
            )
            for thread in self.threads.values():
                thread.wanted = ""
            if chosen.tid:
                self.select(chosen.tid)
            self.waiting = False
            self.gdb.send(chosen.text)


def main(command: list[str]) -> None:
    if not command:
        sys.exit(__doc__)
    with subprocess.Popen(["gdbserver", "--once", "-", *command], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as child, suppress(EOFError):
        assert child.stdin and child.stdout
        gdb = Connection(sys.stdin.fileno(), sys.stdout.fileno())
        Oracle(gdb, Connection(child.stdout.fileno(), child.stdin.fileno())).serve()


if __name__ == "__main__":
    main(sys.argv[1:])
