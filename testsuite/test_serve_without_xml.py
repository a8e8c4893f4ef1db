"""The server replays a history for a client that cannot do so itself."""

import re

import pytest

from full_recordings import in_our_gdb, needs_values
from remote import Client, configuration, server
from support import TOP, backtrail, need, run

pytestmark = needs_values
GDB_WITHOUT_XML = "qSupported:swbreak+;qRelocInsn+"


@pytest.fixture(scope="module")
def shop(compile_once):
    return compile_once("gcc", TOP / "doc" / "examples" / "shop.c", ("-g", "-no-pie"))


@pytest.fixture(scope="module")
def trace(shop, tmp_path_factory):
    path = tmp_path_factory.mktemp("shop") / "shop.trail"
    backtrail("record", "--all", "-o", path, "--", shop, "+3", "-1")
    return path


def pc(stop):
    return int.from_bytes(bytes.fromhex(re.search(r"[;T\d]10:(\w{16})", stop)[1]), "little")


def test_bs_and_bc_follow_the_history(shop, trace):
    addresses = [int(line, 16) for line in
                 backtrail("export", "--format", "addresses", trace).stdout.split()]
    sell = int(re.search(r"(\w+) t sell", run(need("nm"), shop).stdout)[1], 16)
    with server("--trace", trace, ":0") as serving, Client(serving.port) as client:
        features = client.ask(GDB_WITHOUT_XML)
        assert "ReverseContinue+" in features and "btrace" not in features
        # What GDB expects of x86-64 when it has no description.
        assert len(client.ask("g")) == 2 * 560

        assert client.ask(f"Z0,{sell:x},1") == "OK"
        assert pc(client.ask("bc")) == sell
        place = addresses.index(sell)
        assert [pc(client.ask("bs")) for _ in range(5)] == addresses[place - 1:place - 6:-1]
        start = client.ask("bc")
        assert "replaylog:begin" in start and pc(start) == addresses[0]
        assert pc(client.ask("vCont;c")) == sell
        assert "replaylog:end" in client.ask("vCont;c")


def test_such_a_gdb_gets_libraries_and_callers(trace):
    if "--without-expat" not in configuration(need("gdb")):
        pytest.skip("this needs a GDB without XML support in $GDB")
    _, library, _, stop, callers = in_our_gdb(trace, "tbreak exit", "reverse-continue",
                                              "break take_back", "reverse-continue", "bt")
    assert "Temporary breakpoint 1" in library and "stock += count;" in stop
    assert re.findall(r"(\w+) \(", callers)[:3] == ["take_back", "handle", "main"]
