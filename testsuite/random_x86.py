"""Random x86-64 programs, for comparing the translator with the processor.

A program needs no library, does the same every time, and ends at a ud2. Its first instruction sets
the stack pointer. Every other register is fair game for every fragment, so a fragment loads the
pointers that it needs and keeps its counters in memory.
"""

import random
from dataclasses import dataclass
from pathlib import Path

SUFFIXES = "qlwb"
REGISTERS = [dict(zip(SUFFIXES, names)) for names in [
    *((f"%r{x}x", f"%e{x}x", f"%{x}x", f"%{x}l") for x in "abcd"),
    *((f"%r{name}", f"%e{name}", f"%{name}", f"%{name}l") for name in ("si", "di", "bp")),
    *((f"%r{n}", f"%r{n}d", f"%r{n}w", f"%r{n}b") for n in range(8, 16)),
]]
# Those that the translator borrows come up most.
WEIGHTS = [{"%r11": 8, "%rcx": 4, "%rax": 2, "%rsi": 3, "%rdi": 2, "%r14": 2}.get(names["q"], 1)
           for names in REGISTERS]
CONDITIONS = "o no b ae e ne be a s ns p np l ge le g".split()
DATA_SIZE = 256
STACK_SIZE = 3072
FUNCTIONS = 6
CPU_FLAGS = set(Path("/proc/cpuinfo").read_text().split())


@dataclass(frozen=True)
class Layout:
    """Whether the code cache can reach the data decides how operands are translated."""

    code: int
    data: int

    @property
    def is_low(self):
        return max(self.code, self.data) < 1 << 31

    @property
    def flags(self):
        return ["-nostdlib", "-static", "-Wl,--no-warn-rwx-segments,--build-id=none",
                f"-Wl,-Ttext={self.code:#x},-Tdata={self.data:#x}",
                f"-Wl,--section-start=.writable_code={self.code + 0x100000:#x}"]


LAYOUTS = [
    Layout(0x400000, 0x800000),
    Layout(0x555500000000, 0x55557f000000),
    Layout(0x555500000000, 0x555500400000),
    Layout(0x7f000000, 0x400000),
    Layout(0xc0000000, 0x13f000000),
]


class Generator:
    def __init__(self, seed, layout):
        self.random = random.Random(seed)
        self.layout = layout
        self.lines = []
        self.tables = []
        self.labels = 0
        self.function = -1  # The one being written. It calls only later ones.
        self.depth = 0
        self.popped = [self.pick(0, 0, 8, 24) for _ in range(FUNCTIONS)]

    def pick(self, *choices):
        return self.random.choice(choices)

    def emit(self, *lines):
        self.lines += lines

    def label(self):
        self.labels += 1
        return f"label{self.labels}"

    def table(self, *values):
        name = self.label()
        self.tables.append(f"{name}: .quad {', '.join(map(str, values))}")
        return name

    def registers(self, count):
        """COUNT different ones, each by its names."""
        chosen = []
        while len(chosen) < count:
            (names,) = self.random.choices(REGISTERS, WEIGHTS)
            chosen += [names] * (names not in chosen)
        return chosen

    def register(self, size="q"):
        return self.registers(1)[0][size]

    def address(self, symbol):
        """An operand for SYMBOL, in any addressing mode. It may load registers first."""
        base, index = self.registers(2)
        mode = self.pick("rip", "rip", "rip", "base", "index", "fs", "short", "absolute")
        if mode == "base":
            self.emit(f"lea {symbol}-8(%rip), {base['q']}")
            return f"8({base['q']})"
        if mode == "index":
            self.emit(f"lea {symbol}-24(%rip), {base['q']}", f"mov $3, {index['l']}")
            return f"({base['q']},{index['q']},8)"
        if mode == "fs":
            return f"%fs:{symbol}-data"
        if mode == "short" and self.layout.is_low:
            self.emit(f"movabs ${symbol}+(1<<40), {base['q']}")
            return f"({base['l']})"
        if mode == "absolute" and self.layout.is_low:
            return symbol
        return f"{symbol}(%rip)"

    def datum(self):
        return f"data+{self.random.randrange(0, DATA_SIZE - 64, 16)}"

    def operand(self, size):
        kind = self.pick("register", "register", "memory", "memory", "red zone")
        if kind == "red zone":
            return f"-{self.random.randrange(8, 129, 8)}(%rsp)"
        return self.register(size) if kind == "register" else self.address(self.datum())

    # Fragments. Each leaves the stack pointer as it found it.

    def arithmetic(self):
        size = self.pick(*SUFFIXES)
        name = self.pick(*"add adc sub sbb and or xor cmp test mov".split()) + size
        operand, register = self.operand(size), self.register(size)
        self.emit(self.pick(f"{name} {register}, {operand}", f"{name} {operand}, {register}",
                            f"{name} ${self.random.randrange(-128, 128)}, {operand}"))

    def implicit_operands(self):
        size = self.pick(*SUFFIXES)
        name = self.pick("inc{}", "dec{}", "neg{}", "not{}", "mul{}", "imul{}", "shl{} %cl,",
                         "rcr{} $1,", "sar{} $3,", "rol{} %cl,", "xchg{} {},", "xadd{} {},",
                         "cmpxchg{} {},")
        self.emit(f"{name.format(size, self.register(size))} {self.operand(size)}")

    def flags(self):
        condition = self.pick(*CONDITIONS)
        if self.pick(True, False):
            self.emit(f"cmov{condition} {self.operand('q')}, {self.register()}")
        else:
            self.emit(self.pick("lahf", "sahf", "cmc", "stc", f"set{condition} {self.operand('b')}",
                                f"add ${1 << 30}, {self.register('l')}"))

    def pc_relative(self):
        """The prefixes extend a base or an index that the instruction does not have."""
        datum = f"{self.datum()}(%rip)"
        self.emit(self.pick(
            f"lea {datum}, {self.register()}", f"lea {datum}, {self.register('l')}",
            f"rex.{self.pick('b', 'x', 'xb')} addl {datum}, {self.pick('%esi', '%edi', '%ecx')}",
            f"rex.b xchgl {datum}, {self.pick('%r14d', '%r15d', '%r11d')}",
            f"lock cmpxchg16b {datum}", f"imul $12345, {datum}, {self.register()}",
            f"mov %ah, {datum}", f"shld %cl, {self.register()}, {datum}",
            f"movq $-77777, {datum}", f"lock btcq $5, {datum}"))

    def vectors(self):
        first, second = (f"mm{self.random.randrange(16)}" for _ in range(2))
        memory, (one, other) = self.address(self.datum()), self.registers(2)
        choices = [f"movups {memory}, %x{first}", f"movups %x{first}, {memory}",
                   f"pshufd $27, {memory}, %x{first}", f"movq {one['q']}, %x{first}",
                   f"pmovmskb %x{first}, {one['l']}", f"ucomisd {memory}, %x{first}",
                   f"fildl {memory}; fistpl {memory}"]
        if "avx2" in CPU_FLAGS:
            choices += [f"vpaddq {memory}, %y{first}, %y{second}", f"vmovdqu %y{first}, {memory}",
                        f"vpinsrq $1, {one['q']}, %x{first}, %x{second}",
                        f"vpblendvb %y{first}, {memory}, %y{first}, %y{second}"]
        if "bmi2" in CPU_FLAGS:
            choices += [f"mulx {memory}, {one['q']}, {other['q']}", f"mulx {memory}, %rsi, %rdi",
                        f"shlx {one['q']}, {memory}, {other['q']}"]
        if "avx512f" in CPU_FLAGS:
            choices += [f"vpternlogq $150, {memory}, %z{first}, %zmm17",
                        f"vpbroadcastq {one['q']}, %z{first}", f"kmovw {one['l']}, %k1"]
        self.emit(self.pick(*choices))

    def stack(self):
        self.emit(self.pick("pushfq", "pushq $-5", f"pushq {self.operand('q')}"))
        self.fragments(2)
        self.emit(f"popq {self.operand('q')}")

    def string(self):
        self.emit(f"lea {self.datum()}+32(%rip), %rsi", f"lea {self.datum()}+32(%rip), %rdi",
                  "and $3, %ecx", self.pick("std", "cld"),
                  self.pick("rep movsb", "rep stosq", "repe cmpsb", "repne scasw", "lodsq"), "cld")

    def conditional(self):
        over = self.label()
        self.emit(f"{self.pick(*(f'j{name}' for name in CONDITIONS))} {over}")
        self.fragments(2)
        self.emit(f"{over}:")

    def counted(self):
        """These branches reach only 127 bytes."""
        top, over = self.label(), self.label()
        prefix = self.pick("", "addr32 ")
        self.emit("and $3, %ecx", f"{self.pick('jrcxz', 'jecxz')} {over}", f"{top}: push %rcx")
        self.arithmetic()
        self.emit("pop %rcx", f"{prefix}{self.pick('loop', 'loope', 'loopne')} {top}", f"{over}:")

    def loop(self):
        top, counter = self.label(), self.table(0)
        self.emit(f"movb ${self.pick(2, 3)}, {counter}(%rip)", f"{top}:")
        self.fragments(2)
        self.emit(f"decb {counter}(%rip)", f"jnz {top}")

    def transfer(self, verb, target):
        way = self.pick("direct", "register", "memory", "memory", "stack")
        register = self.register()
        if way == "direct":
            self.emit(f"{verb} {target}")
        elif way == "memory":
            self.emit(f"{verb} *{self.address(self.table(target))}")
        elif way == "register":
            self.emit(f"lea {target}(%rip), {register}",
                      f"{self.pick('', 'notrack ')}{verb} *{register}")
        else:
            self.emit(f"lea {target}(%rip), {register}", f"mov {register}, -8(%rsp)",
                      f"{verb} *-8(%rsp)")

    def jump(self):
        target = self.label()
        if self.pick(True, False, False):
            self.emit(self.pick(f"pushq {self.table(target)}(%rip); ret",
                                f"call {target}_call; {target}_call: pop {self.register()}"))
        else:
            self.transfer("jmp", target)
        self.emit(f"{target}:")

    def switch(self):
        cases, end = [self.label(), self.label()], self.label()
        base, index = self.registers(2)
        self.emit(f"and $1, {index['l']}", f"lea {self.table(*cases)}(%rip), {base['q']}",
                  f"jmp *({base['q']},{index['q']},8)")
        for case in cases:
            self.emit(f"{case}:")
            self.fragments(1)
            self.emit(f"jmp {end}")
        self.emit(f"{end}:")

    def call(self):
        if self.function + 1 < FUNCTIONS:
            callee = self.random.randrange(self.function + 1, FUNCTIONS)
            self.emit(f"lea -{self.popped[callee]}(%rsp), %rsp")
            self.transfer("call", f"function{callee}")

    def system_call(self):
        """Of these, the translator looks at mprotect first."""
        getuid, close, mprotect, unknown = 102, 3, 10, 1000
        number = self.pick(getuid, close, mprotect, unknown)
        if number in (close, mprotect):
            self.emit("lea data(%rip), %rdi", "mov $4096, %esi", "mov $3, %edx")
        self.emit(f"mov ${number}, %eax", "syscall")

    def stepped(self):
        """Instructions that are not translated, or only after a check."""
        self.emit(self.pick("pushfq; popfq", "lea data(%rip), %r11; add %gs:(%r11), %rcx"))

    def fragments(self, most):
        plain = [self.arithmetic] * 5 + [self.implicit_operands, self.flags, self.pc_relative,
                                         self.vectors] * 2 + [self.string, self.counted, self.jump]
        nesting = [self.conditional, self.call] * 3 + [self.stack, self.loop, self.switch,
                                                       self.system_call]
        self.depth += 1
        for _ in range(self.random.randint((most + 1) // 2, most)):
            self.pick(*plain, *(nesting if self.depth < 3 else ()))()
        self.depth -= 1

    def write_main(self):
        set_fs, arch_prctl = 0x1002, 158
        self.emit("_start: lea stack_top(%rip), %rsp", f"mov ${set_fs}, %edi",
                  "lea data(%rip), %rsi", f"mov ${arch_prctl}, %eax", "syscall")
        self.emit(*(f"movabs ${self.random.getrandbits(64)}, {names['q']}" for names in REGISTERS))
        self.emit("call rewritten", "turn:")
        self.fragments(24)
        self.emit("decb turns(%rip)", "jnz turn")
        self.stepped()
        self.fragments(2)
        self.emit(f"mov {self.register('b')}, rewritten+1(%rip)", "call rewritten", "ud2")

    def write_functions(self):
        """Some are in writable memory, and some have addresses that share the low 16 bits."""
        for self.function in range(FUNCTIONS):
            self.emit(self.pick(".text", ".text; .balign 65536", ".text; .balign 65536",
                                ".section .writable_code"), f"function{self.function}:")
            self.fragments(4)
            popped = self.popped[self.function]
            self.emit(f"ret ${popped}" if popped else self.pick("ret", "rep ret"))

    def source(self):
        self.emit(".globl _start", '.section .writable_code, "awx"',
                  "rewritten: mov $0, %cl", "mov %cl, 1f+2(%rip)", "1: mov $0, %r11b", "ret",
                  ".text")
        self.write_main()
        self.write_functions()
        data = ", ".join(str(self.random.getrandbits(8)) for _ in range(DATA_SIZE))
        self.emit(".data", f"data: .byte {data}", f"turns: .quad {self.random.randint(4, 8)}",
                  *self.tables, f".balign 16; .skip {STACK_SIZE}", "stack_top:",
                  '.section .note.GNU-stack, ""')
        return "\n".join(self.lines) + "\n"


def generate(seed):
    """The source of a program, and the flags with which to link it."""
    layout = LAYOUTS[seed % len(LAYOUTS)]
    return Generator(seed, layout).source(), layout.flags
