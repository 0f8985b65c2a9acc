"""The server with oversized values, stalled clients, waiting writers and a failing store."""

import socket
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from starlette.responses import Response

from agentambit import Unavailable, Workspace
from agentambit.config import parse
from agentambit.errors import MAY_HAVE_LANDED
from agentambit.server import health, listening, stalls
from agentambit.server.app import create_server
from agentambit.server.endpoints import Access
from tests.stores.faults.children import wait_until
from tests.support.mcp import over_http
from tests.support.server import serving, serving_quickly

MIB = 1024 * 1024


def store_of(served):
    return served.local.runner.context.store


@pytest.mark.parametrize(
    ("route", "around"),
    [
        ("PUT /entries/market/a", b'{"value":%b}'),
        ("POST /run", b'{"do":"commit","writes":[{"path":"market/a","value":%b}]}'),
        ("POST /run", b'{"do":"annotate","annotations":{"a":{"b":%b}}}'),
        ("POST /mcp", b'{"method":"tools/call","params":{"arguments":{"value":%b}}}'),
    ],
    ids=["rest", "commit", "annotate", "mcp"],
)
def test_an_oversized_value_is_refused_before_it_is_built(served, route, around):
    body = around % (b"[" + b"[]," * 6 * MIB + b"[]]")
    with served.http(served.token("warren")) as http:
        tracemalloc.start()
        try:
            status = http.request(*route.split(), content=body).status_code
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert (status, peak < 150 * MIB) == (413, True)


def test_long_requests_with_values_that_fit_are_taken(served):
    with served.http(served.token("warren")) as http:
        escaped = b'{"value":"' + b"\\u0436" * 3 * MIB + b'"}'
        assert http.put("/entries/market/a", content=escaped).status_code == 200
    with served.open() as remote:
        remote.agent("warren").set_many({f"market/{key}": "x" * 9 * MIB for key in "bc"})
    assert served.local.agent("warren").keys("market") == ["a", "b", "c"]


@pytest.fixture
def impatient(team, monkeypatch):
    monkeypatch.setattr(stalls, "STALL_SEC", 0.2)
    monkeypatch.setattr(listening, "_KEEP_ALIVE_SEC", 600)
    server = create_server(team)

    def large() -> object:
        return Response(b"x" * 32 * MIB)

    def slow() -> bool:
        return threading.Event().wait(1)

    server.route("GET", "/large", large, Access.PUBLIC)
    server.route("GET", "/slow", slow, Access.PUBLIC)
    with serving(team, server=server) as served:
        yield served


@pytest.mark.parametrize(
    "sent",
    [
        "",
        "GET /healthz HTTP/1.1\r\nHost: h",
        "PUT /entries/market/a HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer {}\r\n"
        "Content-Length: 99\r\n\r\n[",
        "GET /large HTTP/1.1\r\nHost: h\r\n\r\n",
    ],
    ids=["nothing", "headers", "body", "answer"],
)
def test_a_stalled_client_is_dropped(impatient, sent):
    with socket.create_connection(("127.0.0.1", impatient.url.rpartition(":")[2]), 20) as client:
        client.sendall(sent.format(impatient.operator_token).encode())
        with impatient.http() as other:  # a slow handler is no stall
            assert other.get("/slow").status_code == 200
        received = 0
        while chunk := client.recv(MIB):
            received += len(chunk)
        assert received < 32 * MIB


@pytest.mark.parametrize("backend", ["file", "postgres"])
def test_reads_are_answered_while_writers_wait(backend, folder, request):
    with Workspace.open(folder) as ws, serving_quickly(ws) as served, served.open() as remote:
        ws.declare("team", policy="shared")
        ws.agent("qin").set("team/a", 1)
        token = served.token("qin")
        if backend == "file":
            blocking = store_of(served)._writer.turn()
        else:
            blocking = request.getfixturevalue("postgres").connect(
                parse.locate(folder)[1].storage.dsn
            )
            blocking.execute("SELECT pg_advisory_lock(ambit_lock_id('records'))")
        with ThreadPoolExecutor(50) as pool, served.http(token) as http:
            with blocking:
                writes = [pool.submit(remote.agent("qin").set, f"team/{n}", n) for n in range(50)]
                wait_until(lambda: len(served.server._writers._threads) >= 50)
                assert remote.agent("qin").get("team/a") == 1
                assert http.get("/entries/team/a").json()["value"] == 1
                assert http.get("/healthz").status_code == 200
                assert not any(write.done() for write in writes)
            assert [write.result().version for write in writes] == [1] * 50


def test_health_follows_the_store(postgres, postgres_dsn, tmp_path):
    (tmp_path / "ambit.yaml").write_text(
        f"storage: {{backend: postgres, dsn: {postgres_dsn}, lock_timeout_sec: 0.5}}"
    )
    with Workspace.open(tmp_path) as ws, serving_quickly(ws) as served, served.http("") as http:
        postgres.stop()
        try:
            down = http.get("/healthz")
        finally:
            postgres.start()
        assert (down.status_code, "127.0.0.1" in down.text) == (503, False)
        assert http.get("/healthz").status_code == 200
        store_of(served).fence("moving")
        assert http.get("/healthz").status_code == 503


def test_health_does_not_wait_for_a_store_that_hangs(served, monkeypatch):
    released, probes = threading.Event(), []
    monkeypatch.setattr(health, "PATIENCE_SEC", 0.05)
    monkeypatch.setattr(store_of(served), "load", lambda _: probes.append(1) or released.wait(20))
    with served.http("") as http:
        assert [http.get("/healthz").status_code for _ in range(3)] == [503] * 3
    released.set()
    assert probes == [1]


@pytest.mark.parametrize(
    ("origin", "status"),
    [
        ("http://localhost:6274", 200),
        ("http://localhost.example.org", 403),
        ("http://rebound.example.org", 403),
        ("null", 403),
    ],
)
def test_mcp_answers_only_pages_from_this_machine(fully_served, origin, status):
    client = {"name": "test", "version": "1"}
    params = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    headers = {"Origin": origin, "Accept": "application/json, text/event-stream"}
    with fully_served.http(fully_served.token("qin")) as http:
        hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}
        assert http.post("/mcp", json=hello, headers=headers).status_code == status


def failing_with(error):
    def transact(*_):
        raise error

    return transact


@pytest.mark.parametrize(
    ("error", "unsure"),
    [
        (Unavailable(f"lost db.internal; {MAY_HAVE_LANDED}"), True),
        (RuntimeError("db.internal"), True),
        (Unavailable("cannot reach db.internal"), False),
    ],
)
def test_a_write_that_may_have_landed_says_so(served, monkeypatch, error, unsure):
    token = served.token("qin")
    monkeypatch.setattr(store_of(served), "transact", failing_with(error))
    with served.http(token) as http, served.open(token) as remote:
        answer = http.put("/entries/market/a", json={"value": 1})
        with pytest.raises(Unavailable) as raised:
            remote.agent("qin").set("market/a", 1)
    assert (answer.status_code, "db.internal" in answer.text) == (503, False)
    assert answer.json().get("may_have_landed", False) == unsure
    assert (MAY_HAVE_LANDED in str(raised.value)) == unsure


def test_a_write_that_outlasts_the_server_says_so(team, monkeypatch):
    monkeypatch.setattr(listening, "_SHUTDOWN_SEC", 0.1)
    with ThreadPoolExecutor(1) as pool, serving_quickly(team) as idle:
        token, server = idle.token("qin"), create_server(team)
        server.lifespans.clear()
        with store_of(idle)._writer.turn():
            with serving(team, server=server) as served:
                http = served.http(token)
                answer = pool.submit(http.put, "/entries/market/a", json={"value": 1})
                wait_until(lambda: server._writers._threads)
            assert answer.result().json()["may_have_landed"]
        http.close()
    wait_until(lambda: team.agent("qin").get("market/a") == 1)


async def test_a_model_is_told_of_a_write_that_may_have_landed(fully_served, monkeypatch):
    async with over_http(fully_served.url, fully_served.token("qin")) as qin:
        lost = failing_with(Unavailable(MAY_HAVE_LANDED))
        monkeypatch.setattr(store_of(fully_served), "transact", lost)
        text, failed = await qin.call("ambit_set", path="market/a", value="x")
    assert failed and "may or may not have landed" in text
