"""Runs inside GDB, and answers what tests/image_probe answers."""

import os
import re

import gdb


def symbol(argument):
    text = gdb.execute(f"output/a 0x{argument}", to_string=True)
    # GDB reads NAME.cold as if it were Ada.
    text = text.replace("[cold]>", ".cold>").replace("[cold]+", ".cold+")
    match = re.fullmatch(r"0x\w+ <(.*?)([+-]\d+)?>", text)
    return [match[1], int(match[2] or 0)] if match else []


def line(argument):
    found = gdb.find_pc_line(int(argument, 16))
    if not found.symtab:
        return []
    return [found.symtab.filename, found.line, f"{found.pc:x}", f"{found.last + 1:x}"]


def break_at(location):
    try:
        gdb.execute(f"break {location}", to_string=True)
    except gdb.error:
        return []
    listing = gdb.execute("info breakpoints", to_string=True)
    gdb.execute("delete")
    return re.findall(r" 0x0+([0-9a-f]+) ", listing)


def places(argument):
    number, file = argument.split(" ", 1)
    return break_at(f"{file}:{number}")


ANSWERS = {"symbol": symbol, "line": line, "break": break_at, "places": places}

with open(os.environ["QUESTIONS"]) as questions:
    for question in questions:
        word, rest = question.strip().split(" ", 1)
        print("answer", *ANSWERS[word](rest), sep="\t")
