"""Real programs whose processes share memory give their native results, and lose no values."""

import http.client
import os
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from bench.postgres_cluster import find_programs, free_port, new_cluster
from full_recordings import assert_verified, needs_values
from support import BACKTRAIL, PROGRAMS, TIMEOUT, eventually, need, run

pytestmark = needs_values

NGINX_CONFIGURATION = """
daemon off; worker_processes 2; pid pid; error_log stderr;
events {{ accept_mutex on; }}
http {{
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    limit_req_zone $request_uri zone=requests:1m rate=100000r/s;
    server {{
        listen 127.0.0.1:{port} reuseport;
        limit_req zone=requests burst=10000 nodelay;
        location /status {{ stub_status; }}
        # A bare `return` would come before the limit is looked up.
        location / {{ try_files /none @echo; }}
        location @echo {{ return 200 $uri; }}
    }}
}}
"""


@pytest.fixture
def trails(tmp_path):
    return tmp_path / "trails"


def recorder(trails):
    return [str(BACKTRAIL), "record", "-f", "--full", "-o", str(trails), "--"]


def assert_all_verified(trails, fewest):
    files = list(trails.glob("*.trail"))
    assert len(files) >= fewest
    for trail in files:
        assert_verified(trail)


@pytest.mark.long
def test_python_with_multiprocessing(trails):
    command = [need("/usr/bin/python3"), PROGRAMS / "real" / "processes.py"]
    assert run(*recorder(trails), *command).stdout == run(*command).stdout
    assert_all_verified(trails, 5)


def test_two_sqlite_processes_in_wal_mode(trails, tmp_path):
    rounds = 50
    sqlite = need("sqlite3")
    run(sqlite, "db", "PRAGMA journal_mode=WAL; CREATE TABLE counts(n UNIQUE)", cwd=tmp_path)
    (tmp_path / "script").write_text(
        f".timeout {TIMEOUT * 1000}\nPRAGMA synchronous=OFF;\n"
        + "INSERT INTO counts SELECT count(*) + 1 FROM counts;\n" * rounds)
    run(*recorder(trails), "sh", "-c",
        f"{sqlite} -bail db <script & {sqlite} -bail db <script && wait $!", cwd=tmp_path)
    found = run(sqlite, "db", "SELECT count(*), max(n) FROM counts; PRAGMA integrity_check",
                cwd=tmp_path)
    assert found.stdout.split() == [f"{2 * rounds}|{2 * rounds}", "ok"]
    assert_all_verified(trails, 3)


def fetch(port, paths):
    connection = http.client.HTTPConnection("127.0.0.1", port, TIMEOUT)
    answers = []
    for path in paths:
        connection.request("GET", path)
        answers.append(connection.getresponse().read().decode())
    connection.close()
    return answers


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.long
def test_nginx_under_load(trails, tmp_path):
    port = free_port()
    loads = [[f"/{client}/{index % 20}" for index in range(500)] for client in range(8)]
    (tmp_path / "nginx.conf").write_text(NGINX_CONFIGURATION.format(port=port))
    command = [need("/usr/sbin/nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]
    with subprocess.Popen([*recorder(trails), *command]) as server:
        try:
            eventually(lambda: is_listening(port))
            with ThreadPoolExecutor(len(loads)) as clients:
                assert list(clients.map(lambda paths: fetch(port, paths), loads)) == loads
            # The workers count requests together, in shared memory.
            assert f" {sum(map(len, loads)) + 1} \n" in fetch(port, ["/status"])[0]
            os.kill(int((tmp_path / "pid").read_text()), signal.SIGQUIT)
            assert server.wait(TIMEOUT) == 0
        finally:
            server.kill()
    assert_all_verified(trails, 3)


@pytest.mark.long
def test_postgresql_under_pgbench(trails):
    programs = find_programs() or pytest.skip("postgresql is not installed")
    totals = """SELECT count(*), sum(delta) = (SELECT sum(abalance) FROM pgbench_accounts),
                sum(delta) = (SELECT sum(bbalance) FROM pgbench_branches) FROM pgbench_history"""
    with new_cluster(programs, 1) as cluster, cluster.serving(recorder(trails)):
        cluster.client("pgbench", "-c", "4", "-t", "250")
        assert cluster.client("psql", "-XAtc", totals) == "1000|t|t\n"
    assert_all_verified(trails, 10)
