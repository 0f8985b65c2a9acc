import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from agentambit import Unavailable, Workspace
from agentambit.knowledge import briefing
from agentambit.server import scheduler
from agentambit.server.scheduler import last_due, run_due
from tests.support.server import serving

ALL = ["sweep", "sleep", "briefing"]


@pytest.fixture
def scheduled(tmp_path, clock):
    def open_with(section):
        (tmp_path / "ambit.yaml").write_text(f"schedule: {section}\n")
        return Workspace.open(tmp_path, clock)

    return open_with


def test_each_job_runs_once_at_its_hour_in_the_owners_zone(scheduled, clock):
    with scheduled("{timezone: America/Los_Angeles, briefing_hour: 6, owner: Ada}") as ws:
        assert run_due(ws) == ALL
        ran = []
        for _ in range(48):
            clock.advance(minutes=30)
            ran += [(job, f"{clock():%H:%M}") for job in run_due(ws)]
        assert ran == [("sweep", "10:15"), ("sleep", "10:15"), ("briefing", "13:15")]
        assert (
            briefing.last_issued(ws).lines[0].startswith("Good morning, Ada. It is Fri 26 Jun 06")
        )


def test_a_graph_without_the_knowledge_extra_is_no_failure(pia, timed_ws, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "agentambit.knowledge.algorithms", None)
    pia.store_entity("Acme")
    assert (run_due(timed_ws), run_due(timed_ws), caplog.records) == (ALL, [], [])


def test_missed_nights_are_made_up_once(pia, timed_ws, clock):
    pia.remember("trivia", importance=0.1)
    pia.agent.set("graph/flag", 1, ttl_sec=60)
    run_due(timed_ws)
    clock.advance(days=20)
    assert (run_due(timed_ws), run_due(timed_ws)) == (ALL, [])
    assert (pia.agent.keys("graph"), timed_ws.sweep(dry_run=True).archived) == ([], 0)


def test_it_can_be_turned_off(scheduled):
    with scheduled("{enabled: false}") as ws:
        assert run_due(ws) == []


def test_servers_that_race_run_each_job_once(local_ws):
    def server(_):
        with Workspace.open(local_ws.location) as own:
            together.wait()
            return run_due(own)

    together = threading.Barrier(4)
    with ThreadPoolExecutor(4) as pool:
        assert sorted(job for ran in pool.map(server, range(4)) for job in ran) == sorted(ALL)


def test_a_failed_job_is_tried_again_and_holds_up_no_other(timed_ws, clock, monkeypatch, caplog):
    def fail(_):
        raise Unavailable("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(scheduler, "consolidate", fail)
        assert run_due(timed_ws) == ["sweep", "briefing"]
    assert "the disk is full" in caplog.text
    assert run_due(timed_ws) == []
    clock.advance(minutes=10)
    assert run_due(timed_ws) == ["sleep"]


def test_a_long_job_keeps_its_lease(timed_ws, clock, monkeypatch):
    def long_job(ws):
        clock.advance(minutes=30)
        while ws.operator().read("_schedule/sleep").written_at < clock():
            threading.Event().wait(0.01)
        others.extend(run_due(ws))

    others = []
    monkeypatch.setattr(scheduler, "_RENEW_SEC", 0.01)
    monkeypatch.setattr(scheduler, "consolidate", long_job)
    assert (run_due(timed_ws), others) == (["sweep", "sleep"], ["briefing"])


@pytest.mark.parametrize("start", ["2026-03-27", "2026-10-23"])
def test_a_clock_change_neither_skips_nor_repeats_a_night(start):
    first = datetime.fromisoformat(start).replace(hour=12, tzinfo=UTC)
    moments = (first + timedelta(minutes=20 * step) for step in range(3 * 24 * 4))
    days = sorted(due.day for due in {last_due(now, 2, ZoneInfo("Europe/Oslo")) for now in moments})
    assert days == list(range(first.day, first.day + 5))


def test_a_real_server_runs_it(timed_ws):
    with serving(timed_ws):
        for _ in range(1000):
            if briefing.last_issued(timed_ws):
                return
            threading.Event().wait(0.01)
    pytest.fail("no briefing was issued")
