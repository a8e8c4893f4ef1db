"""Replays the archive that `backtrail doctor --report` writes."""

import gzip
import io
import json
import platform
import re
import tarfile

from support import BUILD, built_with, run

TOP_DIRECTORY = "backtrail-report/"
GAP = "0"


class BadReport(Exception):
    pass


def read(path):
    """The content of each file, by name."""
    with tarfile.open(fileobj=io.BytesIO(gzip.decompress(path.read_bytes())), mode="r:") as archive:
        members = archive.getmembers()
        for member in members:
            if not member.isfile() or not re.fullmatch(TOP_DIRECTORY + r"(\w[\w.-]*/?)+",
                                                       member.name):
                raise BadReport(f"{member.name!r} does not belong in a report")
        return {member.name[len(TOP_DIRECTORY):]: archive.extractfile(member).read()
                for member in members}


def can_decode(source):
    if source == "etm":
        return built_with("HAVE_OPENCSD")
    return platform.machine() == "x86_64" and (source == "bts" or built_with("HAVE_LIBIPT"))


def runs_of(files):
    """(source, run) for each recording. The hardware's trial before it alone is not one."""
    return [tuple(name.split("/")[:2]) for name in files
            if name.endswith("/events.jsonl") and b'"begin"' in files[name]]


def intel_model(cpuinfo):
    fields = dict(re.findall(r"(?m)^(.*?)\s*: (.*)", cpuinfo))
    if fields.get("vendor_id") != "GenuineIntel":
        return 0, 0, 0
    return fields["cpu family"], fields["model"], fields["stepping"]


def agrees(decoded, truth, has_overflowed):
    """Whether the pieces between gaps ran in that order, from the very start to the very end."""
    pieces = f" {' '.join(decoded)} ".replace(" ", "  ").split(f" {GAP} ")
    pieces = ["".join(f" {address}," for address in piece.split()) for piece in pieces]
    rest = "".join(f" {address}," for address in truth)
    if not any(pieces) or not rest.endswith(pieces[-1]):
        return False
    if not has_overflowed and not (rest.startswith(pieces[0]) if pieces[1:] else rest == pieces[0]):
        return False
    for piece in reversed(pieces):
        if piece not in rest:
            return False
        rest = rest[:rest.rindex(piece)]
    return True


def replay(files, directory):
    """Decodes each run that this build can, and checks it. Returns the addresses of each."""
    if json.loads(files["report.json"])["format"] != 1:
        raise BadReport("its format is not known")
    if not runs_of(files):
        raise BadReport("it holds no trace")
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)

    truth = files["step/addresses.txt"].decode().split()
    histories = {}
    for source, name in runs_of(files):
        if not can_decode(source):
            continue
        result = run(BUILD / "tests" / "report_driver", directory, source, name,
                     *intel_model(files["cpuinfo.txt"].decode()), check=False)
        if result.returncode:
            raise BadReport(f"{source}/{name} cannot be decoded: {result.stderr}")
        extent, *decoded = result.stdout.split()
        may_have_gaps = name.endswith("-4096")
        if (GAP in decoded and not may_have_gaps) or not agrees(decoded, truth, extent != "whole"):
            raise BadReport(f"{source}/{name} differs from single-stepping")
        histories[f"{source}/{name}"] = decoded
    return histories
