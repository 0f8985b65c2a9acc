import random
import sys
from concurrent.futures import ThreadPoolExecutor

import networkx
import pytest

from agentambit import InvalidInput, Op
from agentambit.knowledge import Knowledge, consolidate, exploring, sleep
from agentambit.knowledge.algorithms import analyse
from tests.knowledge.scenario import CITY


def stored(graph):
    """Every entry, as looking at it leaves it."""
    return graph.agent.entries("graph", peek=True).entries


def strengths(graph, query):
    found = exploring.neighbourhood(graph.agent, "graph", query, 10)
    return {episode.text: episode.strength for episode in found.episodes}


def test_pagerank_agrees_with_networkx_even_at_dead_ends():
    dice = random.Random(1)
    edges = [(dice.randrange(120), dice.randrange(190)) for _ in range(500)]
    reference = networkx.MultiDiGraph(edges)
    reference.add_nodes_from(range(200))
    expected = networkx.pagerank(reference, tol=1e-12, max_iter=500)
    ranks, communities = analyse(200, *zip(*edges, strict=True))
    assert ranks == pytest.approx([expected[node] for node in range(200)], rel=1e-4)
    assert analyse(200, *zip(*edges, strict=True))[1] == communities


def test_a_night_scores_groups_fades_and_archives_once(ws, team, clock):
    pia, _ = team(ws)
    for a, b in ("AB", "BC", "CA", "XY", "YZ", "ZX", "CX"):
        pia.relate_entities(f"Node {a}{a}", "KNOWS", f"Node {b}{b}")
    trivia = pia.remember("note trivia", importance=0.1)
    pia.remember("note ordinary")
    pia.remember("note vital", importance=0.9)
    clock.advance(days=30)

    before = stored(pia)
    [planned] = consolidate(ws, dry_run=True)
    assert stored(pia) == before
    assert consolidate(ws) == [planned]
    assert (planned.scored, planned.communities, planned.decayed, planned.archived) == (6, 2, 2, 1)

    nodes = pia.recall("node").entities
    assert nodes[0].name == "Node XX"
    assert sum(node.importance for node in nodes) == pytest.approx(1, abs=1e-3)
    group = {node.name[-1]: node.community for node in nodes}
    assert group["A"] == group["B"] == group["C"] != group["X"] == group["Y"] == group["Z"]
    left = strengths(pia, "note")
    assert left == {"note vital": 0.9, "note ordinary": pytest.approx(0.164, abs=1e-3)}
    assert trivia.key in [event.key for event in ws.audit() if event.op is Op.ARCHIVE]

    after = stored(pia)
    assert not any(trivia.key.removeprefix("kg/") in entry.key for entry in after)
    clock.advance(minutes=5)
    [again] = consolidate(ws)
    assert (again.scored, again.decayed, again.archived, stored(pia)) == (0, 0, 0, after)


def test_the_archive_holds_the_whole_episode(pia, timed_ws, clock, tmp_path):
    pia.remember("the kettle was descaled", importance=0)
    clock.advance(days=6)
    assert consolidate(timed_ws)[0].archived == 0
    clock.advance(days=1)
    assert consolidate(timed_ws)[0].archived == 1
    archive = (tmp_path / "ws/.ambit/archive").rglob("*.yaml")
    assert any("the kettle was descaled" in file.read_text() for file in archive)


def test_nothing_is_archived_where_that_would_delete_it(team, timed_ws, clock):
    pia, _ = team(on_expire="delete")
    pia.remember("note trivia", importance=0.1)
    clock.advance(days=300)
    [report] = consolidate(timed_ws)
    timed_ws.sweep()
    assert (report.archived, report.kept, list(strengths(pia, "note"))) == (0, 1, ["note trivia"])


def test_thirty_nights_fade_as_much_as_one_late_night(team, timed_ws, clock):
    pia, _ = team()
    pia.remember("note ordinary")
    for _ in range(30):
        clock.advance(days=1)
        consolidate(timed_ws)
    assert strengths(pia, "note") == {"note ordinary": pytest.approx(0.164, abs=1e-3)}


def test_recalling_strengthens_an_episode_and_saves_it(pia, timed_ws, clock):
    pia.remember("note recalled", importance=0.2)
    pia.remember("note ignored", importance=0.2)
    clock.advance(days=15)
    consolidate(timed_ws)
    pia.recall("recalled")
    assert strengths(pia, "recalled") == {"note recalled": 0.28}
    clock.advance(days=15)
    consolidate(timed_ws)
    assert list(strengths(pia, "note")) == ["note recalled"]


def test_an_episode_recalled_during_the_cycle_stays(pia, timed_ws, clock, monkeypatch):
    pia.remember("note trivia", importance=0.1)
    clock.advance(days=90)
    annotate = sleep._annotate
    monkeypatch.setattr(sleep, "_annotate", lambda *given: (pia.recall("note"), annotate(*given)))
    assert consolidate(timed_ws)[0].archived == 0
    assert strengths(pia, "note") == {"note trivia": 0.19}


def test_it_raises_no_contention_and_closes_no_dispute(team, timed_ws, clock):
    pia, rex = team(require_read=True)
    pia.store_entity("Acme", city="San Jose")
    rex.store_entity("Acme", city="Oakland")
    key = pia.remember("note trivia", importance=0.1).key
    rex.agent.set(f"graph/{key}", {"text": "note other", "about": [], "importance": 0.1})
    violations, cursor = timed_ws.violations(), timed_ws.audit_end()
    clock.advance(days=90)
    consolidate(timed_ws)
    assert (timed_ws.violations(), len(timed_ws.disputes())) == (violations, 2)
    assert {event.op for event in timed_ws.events(cursor)} == {Op.LIST, Op.ANNOTATE}


def test_each_scope_is_scored_by_itself_and_other_data_is_left_alone(timed_ws):
    timed_ws.declare("graph", policy="isolated", scope_by="project")
    timed_ws.declare("podcasts", policy="shared")
    timed_ws.agent("pia").set("podcasts/episode/1", {"text": "x", "about": [], "importance": 0})
    alpha, beta = (Knowledge(timed_ws.agent("pia", project_id=p), "graph") for p in "ab")
    alpha.relate_entities("Fern", "BUYS_FROM", "Acme")
    beta.store_entity("Acme")
    assert [(r.scope, r.entities) for r in consolidate(timed_ws)] == [
        ("project=a", 2),
        ("project=b", 1),
    ]
    assert beta.recall("Acme").entities[0].importance == 1
    assert timed_ws.audit("podcasts", sleep.SLEEPER) == []


def test_a_value_settled_outside_the_graph_is_found_after_a_night(pia, timed_ws):
    pia.store_entity("Acme", city="San Jose")
    timed_ws.operator().resolve(f"graph/{CITY}", "Fremont")
    consolidate(timed_ws)
    assert pia.recall("Fremont").entities[0].name == "Acme"


def test_it_is_safe_beside_live_writers(local_ws, team):
    def write(graph):
        for number in range(15):
            graph.store_entity(f"Shop {number}", **{graph.agent.agent_id: number})
            graph.relate_entities(f"Shop {number}", "BUYS_FROM", "Acme")

    writers = team(local_ws)
    with ThreadPoolExecutor() as pool:
        writing = [pool.submit(write, graph) for graph in writers]
        while not all(each.done() for each in writing):
            consolidate(local_ws)
    assert [each.result() for each in writing] == [None, None]
    shops = writers[0].recall("Acme", limit=20).entities[1:]
    assert [set(shop.properties) for shop in shops] == [{"pia", "rex"}] * 15
    assert local_ws.violations() == []


def test_the_extra_is_named_only_when_there_is_a_graph(pia, timed_ws, monkeypatch):
    monkeypatch.delitem(sys.modules, "agentambit.knowledge.algorithms")
    monkeypatch.setitem(sys.modules, "sknetwork.clustering", None)
    assert consolidate(timed_ws) == []
    pia.store_entity("Acme")
    with pytest.raises(InvalidInput, match=r"agentambit\[knowledge\]"):
        consolidate(timed_ws)
