"""Fixtures for all end-to-end tests."""

import fcntl
import hashlib
import os
import platform
import signal
import socket

import pytest

from remote import need_xml
from support import IS_SANITIZED, PROGRAMS, SOURCES, TOOLS, need, run

COMPILERS = {".c": "gcc", ".cc": "g++", ".S": "gcc"}
# As on x86-64, a breakpoint on an empty function then lies after its first instruction.
HOST_FLAGS = ("-mno-omit-leaf-frame-pointer",) * (platform.machine() == "aarch64")


def pytest_configure():
    # Neither backtrail nor a debugger may reach a server that a test has not started.
    os.environ.pop("DEBUGINFOD_URLS", None)
    # A script that starts the tests in the background has these ignored, which children inherit.
    for number, default in ((signal.SIGINT, signal.default_int_handler),
                            (signal.SIGQUIT, signal.SIG_DFL)):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, default)


def pytest_runtest_setup(item):
    if item.get_closest_marker("xml"):
        need_xml()


@pytest.fixture(scope="session")
def compile_once(tmp_path_factory):
    """compile_once(compiler, path, flags): the output's path, shared by all workers."""
    root = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        root = root.parent

    def compile_file(compiler, path, flags):
        key = hashlib.sha256(repr((compiler, path, flags)).encode()).hexdigest()[:12]
        directory = root / f"program-{key}"
        directory.mkdir(exist_ok=True)
        output = directory / path.stem
        with open(directory / ".lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not output.exists():
                # By its bare name, so that debuggers print "NAME.c:LINE".
                run(need(compiler), "-o", output, path.name, *flags, cwd=path.parent)
        return output

    return compile_file


@pytest.fixture(scope="session")
def build(compile_once):
    """build(name, *flags): programs/NAME.c, .cc or .S, compiled with -g -O0 and then FLAGS."""

    def build_program(name, *flags, compiler=None):
        for suffix, default_compiler in COMPILERS.items():
            path = PROGRAMS / (name + suffix)
            if path.exists():
                return compile_once(compiler or default_compiler, path,
                                    ("-g", "-O0", *HOST_FLAGS, *flags))
        raise FileNotFoundError(f"no program {name} in {PROGRAMS}")

    return build_program


@pytest.fixture(params=SOURCES, ids=lambda source: source.name)
def source(request):
    """Each live source in turn."""
    return request.param


@pytest.fixture
def port():
    """The kernel gives it to nobody else, but a server that sets SO_REUSEADDR can ask for it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def need_x86_64():
    if platform.machine() != "x86_64":
        pytest.skip("the tool is for x86-64")


@pytest.fixture(scope="session")
def steptrace(compile_once):
    """An independent single-stepper: steptrace [-f ADDRESS] [-n MAX] -o FILE PROG [ARG...]."""
    need_x86_64()
    return compile_once("gcc", TOOLS / "steptrace.c", ("-O2", "-D_GNU_SOURCE"))


@pytest.fixture(scope="session")
def btrace_oracle():
    """A proxy that lets stock GDB record: target remote | btrace_oracle.py PROG [ARG...]."""
    need_x86_64()
    need("gdb")
    need("gdbserver")
    return TOOLS / "btrace_oracle.py"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Fixtures of a wider scope record too, before any test has a home of its own."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    # Each worker's directory is in the same one. Go would build its library anew for each home.
    os.environ["GOCACHE"] = str(tmp_path_factory.getbasetemp().parent / "go-build")


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """Keep saved command history and start-up files apart from the user's own."""
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    for name in ("XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=IS_SANITIZED)
def sanitizer_reports(tmp_path_factory, monkeypatch):
    """A report fails the test, even one that expects backtrail to fail, or ignores its status."""
    directory = tmp_path_factory.mktemp("reports")
    log = f"log_path={directory}/report"
    # The simulated hardware is preloaded, and so comes before ASan's library.
    monkeypatch.setenv("ASAN_OPTIONS", f"{log}:verify_asan_link_order=0")
    monkeypatch.setenv("UBSAN_OPTIONS", f"{log}:print_stacktrace=1")
    monkeypatch.setenv("TSAN_OPTIONS", log)
    yield
    reports = [path.read_text(errors="replace") for path in directory.iterdir()]
    if reports:
        pytest.fail("\n".join(reports), pytrace=False)
