"""How long judging may take, and whom it may keep waiting."""

import itertools
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentambit import Workspace
from agentambit.model.statements import MOST_READ, statements
from agentambit.model.values import encode
from agentambit.server import routing
from tests.meaning.test_bad_days import opened
from tests.meaning.test_rule import FRIDAY, MONDAY
from tests.support.judges import Scripted, conflict
from tests.support.server import serving_quickly

LONG = "\n".join([*(f"The part{n} is ready." for n in range(99)), MONDAY])


def a_second_passes_at_each_look(monkeypatch, module):
    monkeypatch.setattr(f"agentambit.{module}.monotonic", itertools.count().__next__)


def test_a_slow_function_gets_part_of_a_long_value_and_a_scan_the_rest(file_ws, monkeypatch):
    asked = set()
    with opened(file_ws.location, lambda *texts: asked.add(texts[1]) or conflict(*texts)) as ws:
        ws.agent("warren").set("notes/a", FRIDAY)
        a_second_passes_at_each_look(monkeypatch, "meaning.judges")
        assert ws.agent("qin").set("notes/b", LONG).version == 1
        assert len(asked) == 11
        assert ws.scan() == 89 and len(asked) == 100
        assert [each.actor.value for each in ws.violations()] == [MONDAY]


def test_embedding_and_pairing_stop_in_time_too(file_ws, monkeypatch):
    with opened(file_ws.location, judge := Scripted("toy")) as ws:
        ws.agent("warren").set("notes/a", FRIDAY)
        with monkeypatch.context() as slow:
            a_second_passes_at_each_look(slow, "engine.meaning.review")
            slow.setattr("agentambit.engine.meaning.review._EMBEDDED_AT_ONCE", 4)
            assert ws.agent("qin").set("notes/b", LONG).violation is None
        assert 1 < len(judge.embedded) < 20 and len(judge.calls[0]) < 5
        ws.scan()
        assert len(judge.embedded) == 101 and len(ws.violations()) == 1


def test_only_the_start_of_a_huge_value_is_read():
    def texts(*value):
        return [each.text for each in statements(encode(value)).values()]

    assert texts(FRIDAY, "1 " * MOST_READ, MONDAY) == [FRIDAY]
    assert texts(FRIDAY, "aW1n" * MOST_READ, MONDAY) == [FRIDAY, MONDAY]


@pytest.mark.parametrize("backend", ["postgres"])
def test_writes_that_wait_for_a_judge_keep_no_other_waiting(folder, monkeypatch):
    waiting = 12  # more than the server has writers, or the store connections
    monkeypatch.setattr(routing, "_AWAITING_A_JUDGE", waiting)
    judge, arrived, release = Scripted(), threading.Semaphore(0), threading.Event()
    with opened(folder, judge) as ws, serving_quickly(ws) as served, served.open() as remote:
        ws.declare("plain", policy="shared")
        ws.agent("warren").set("notes/a", FRIDAY)
        judge.during = lambda: (arrived.release(), release.wait(60))
        with ThreadPoolExecutor(waiting) as pool:
            write = remote.agent("qin").set
            writes = [pool.submit(write, f"notes/q{n}", MONDAY) for n in range(waiting)]
            try:
                assert all(arrived.acquire(timeout=20) for _ in writes)
                assert remote.agent("tony").set("plain/a", 1)
                assert remote.agent("tony").set("notes/late", MONDAY).violation is None
                assert not any(each.done() for each in writes)
            finally:
                release.set()
        assert all(each.result().violation for each in writes)
        ws.scan()
        assert len(ws.violations()) == waiting + 1


class Unloadable(Scripted):
    def load(self):
        raise OSError("no such model")


UNLOADABLE = Unloadable()


def test_a_server_loads_its_judge_before_it_listens_and_outlives_a_failure(ambit, caplog):
    with Workspace.init(".", judge=conflict) as ws:
        ws.declare("notes", policy="shared", compare="meaning")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        shown = ambit("serve", "--port", port, "--judge", f"{__name__}:UNLOADABLE", status=4)
    (line,) = caplog.messages
    assert "no such model" in line and str(port) in shown
