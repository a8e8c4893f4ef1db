"""The server's command line, and what it does with clients that misbehave."""

import os
import re
import signal
import socket
import stat
import subprocess
from pathlib import Path

import pytest

from remote import START, Client, frame, in_gdb, server
from support import TIMEOUT, backtrail, need, run

MALFORMED = [
    "m", "m10", "m10,", "mzz,1", "m11111111111111111,1", "M10,2:00", "M10,1:0", "X10,4:ab",
    "X10,1:}", "G00", "P", "P0=0", "Pffff=00", "pffff", "Z0", "Z0,10", "z0,,", "Hx0", "Hgp1.",
    "Hgffffffffff", "T", "vCont;", "vCont;x", "vCont;C", "vCont;r1", "vCont;c:", "c10", "vRun;0",
    "vRun;6100", "vAttach;0", "vAttach;", "vKill;x", "D;x", "qRcmd,6", "qXfer:auxv:read::",
    "qXfer:features:read:other.xml:0,10", "qXfer:btrace:read:some:0,10", "Qbtrace:pt",
    "qXfer:siginfo:write::7f:abc", "Qbtrace-conf:bts:size=", "QNonStop:2", "QPassSignals:x",
    "QEnvironmentHexEncoded:61", "vFile:open:", "vFile:pread:3", "qGetTLSAddr:",
]


def address_of(program, name):
    return re.search(rf"(\w+) \w {name}\n", run(need("nm"), program).stdout)[1]


def run_to(client, address):
    assert client.ask(f"Z0,{address},1") == "OK"
    assert client.ask("vCont;c").startswith("T05")
    assert client.ask(f"z0,{address},1") == "OK"


@pytest.fixture
def recording(build):
    """A server whose program has been recorded from main() to done(), with those `blocks`."""
    program = build("calls", "-no-pie")
    with server(":0", program) as process:
        with Client(process.port) as client:
            run_to(client, address_of(program, "main"))
            assert client.ask("Qbtrace:bts") == "OK"
            run_to(client, address_of(program, "done"))
            process.blocks = client.blocks("all")
        assert process.blocks[-1][0] == int(address_of(program, "main"), 16)
        yield process


def assert_unharmed(process):
    with Client(process.port) as client:
        assert client.ask("?").startswith("T05")
        assert client.blocks("all") == process.blocks
        assert client.ask("vCont;c") == "W00"


def test_malformed_packets_get_an_error(recording):
    with Client(recording.port) as client:
        assert [packet for packet in MALFORMED if not client.ask(packet).startswith("E")] == []
        for unknown in ("", "qNothing", "vMustReplyEmpty", "Z9,0,0", "qXfer:nothing:read::0,1"):
            assert client.ask(unknown) == ""
        assert client.ask("vFile:close:2") == client.ask("vFile:pread:0,1,0") == "F-1,9"
    assert_unharmed(recording)


def test_broken_frames(recording):
    with Client(recording.port) as client:
        assert client.ask("m" + "0" * 1000000) == "E01"
        client.socket.sendall(b"$k#00")
        assert client.socket.recv(1) == b"-"
        client.socket.sendall(b"\x00\xff noise $k")
        thread = client.ask("qC")
        client.socket.sendall(b"-")
        assert client.receive() == thread
        assert client.ask("QStartNoAckMode") == "OK"
        client.socket.sendall(b"$k#00")
        assert client.receive() == "E01"
        client.socket.sendall(b"$vCont;c#")
    assert_unharmed(recording)


def test_a_web_request_is_turned_away(recording):
    with Client(recording.port) as client:
        client.socket.sendall(b"POST / HTTP/1.1\r\n\r\n" + frame(b"k"))
        assert client.receive() is None
    assert_unharmed(recording)


def test_a_client_that_vanishes_takes_its_breakpoints_along(build):
    program = build("ticks", "-no-pie")
    with server(":0", program, 0, stdout=subprocess.PIPE) as process:
        with Client(process.port) as client:
            assert client.ask(f"Z0,{address_of(program, 'tick')},1") == "OK"
            assert client.ask(f"Z2,{address_of(program, 'count')},8") == "OK"
            assert client.ask("Qbtrace:bts") == "OK"
            client.send("vCont;c")
        assert process.stdout.readline() == "ready\n"
        with Client(process.port) as client:
            assert client.ask("?").startswith("T05")
            client.send("vCont;c")
            client.socket.sendall(b"\x03")
            assert client.receive().startswith("T02")
            assert len(client.blocks("all")) == 65536 // 24


def test_reads_and_errors_of_the_trace(build):
    program = build("ticks", "-no-pie")
    with server(":0", program, 1000) as process, Client(process.port) as client:
        assert client.read("btrace-conf") == "E.Btrace not enabled."
        assert client.ask("Qbtrace:off") == "E.Branch tracing not enabled."
        run_to(client, address_of(program, "work"))
        assert client.ask("Qbtrace-conf:bts:size=0x1001") == client.ask("Qbtrace:bts") == "OK"
        assert client.ask("Qbtrace:bts") == "E.Btrace already enabled."
        assert 'size="0x2000"' in client.read("btrace-conf")
        assert client.blocks("delta") == [(0, int(address_of(program, "work"), 16))]
        assert client.blocks("new") == []

        run_to(client, address_of(program, "done"))
        assert client.read("btrace", "delta") == "E.Overflow."
        newest = client.blocks("new")
        assert len(newest) == 0x2000 // 24 and newest == client.blocks("all")
        assert newest[0][1] == int(address_of(program, "done"), 16)


def test_a_breakpoint_left_in_is_hit_again(recording):
    with Client(recording.port) as client:
        assert client.ask("qSupported:swbreak+").startswith("PacketSize")
        assert client.ask(f"Z0,{recording.blocks[0][1]:x},1") == "OK"
        for action in ("c", "s", "S14"):
            assert client.ask(f"vCont;{action}").startswith("T05swbreak")
    assert_unharmed(recording)


def listening_addresses(port):
    rows = [row.split() for table in Path("/proc/net").glob("tcp*")
            for row in table.read_text().splitlines()[1:]]
    return [row[1].split(":")[0] for row in rows
            if row[3] == "0A" and int(row[1].split(":")[1], 16) == port]


@pytest.mark.parametrize("comm", [":0", "0", "localhost:0", "tcp:127.0.0.1:0"])
def test_a_port_is_loopback_only(comm):
    with server("--multi", comm) as process:
        assert listening_addresses(process.port) == ["0100007F"]
        assert "Warning" not in process.greeting


def test_another_address_gets_a_warning():
    # In a network of its own, where nobody can reach the port.
    isolated = [need("unshare"), "--user", "--map-root-user", "--net"]
    if run(*isolated, "true", check=False).returncode:
        pytest.skip("there are no network namespaces here")
    with server("--multi", "0.0.0.0:0", prefix=isolated) as process:
        assert "Warning: 0.0.0.0:0 is open to other machines" in process.greeting


def test_a_port_in_use(build):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        result = backtrail("serve", f":{holder.getsockname()[1]}", build("calls"), check=False)
    assert result.returncode == 1 and "Can't bind address: Address already in use" in result.stderr


def test_unix_socket_and_monitor_exit(build, tmp_path):
    path = tmp_path / "socket"
    with server(path, build("calls")) as process:
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert "File exists" in backtrail("serve", "--multi", path, check=False).stderr
        wrong, _ = in_gdb([f"target remote {path}", *START], ["monitor nonsense", "monitor exit"])
        assert "Undefined command" in wrong
        assert process.wait(TIMEOUT) == 0
    assert not path.exists() and not Path(f"/proc/{process.program_pid}").exists()


def test_once(build):
    with server("--once", ":0", build("calls")) as process:
        Client(process.port).socket.close()
        assert process.wait(TIMEOUT) == 0


def test_a_process_killed_from_outside(recording):
    with Client(recording.port) as client:
        assert client.ask("?").startswith("T05")
        os.kill(recording.program_pid, signal.SIGKILL)
        assert client.ask("vCont;c") == "X09"


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_an_attached_process_outlives_the_server(build, ending):
    with subprocess.Popen([build("ticks"), "0"], stdout=subprocess.PIPE) as program:
        try:
            program.stdout.readline()
            with server(":0", "--attach", program.pid) as process, Client(process.port) as client:
                assert client.ask("Qbtrace:bts") == "OK"
                client.send("vCont;c")
                process.send_signal(ending)
                process.stderr.read()
            assert "TracerPid:\t0" in Path(f"/proc/{program.pid}/status").read_text()
            assert program.poll() is None
        finally:
            program.kill()


@pytest.mark.parametrize("arguments, status, message", [
    ([], 2, "say where to listen"),
    (["./prog"], 2, "give COMM and a program"),
    (["--attach", ":0"], 2, "one PID"),
    (["--source", "magic", "--multi", ":0"], 2, "no source called 'magic'"),
    (["--trace", "a", ":0", "b"], 2, "takes no program"),
    (["--multi", ":65536"], 1, "not a port"),
    ([":0", "./missing"], 1, "No such file"),
    (["--trace", "missing", ":0"], 1, "No such file"),
])
def test_mistakes_on_the_command_line(tmp_path, arguments, status, message):
    result = backtrail("serve", *arguments, check=False, cwd=tmp_path)
    assert result.returncode == status and message in result.stderr
