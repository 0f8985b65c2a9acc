import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import neo4j
import pytest

from agentambit import Workspace
from agentambit.knowledge import Knowledge, bolt, export, layout, snapshot
from agentambit.server import tokens
from tests.bolt.conftest import free_port
from tests.support.server import serving, serving_quickly

AWKWARD = "x`]->() DETACH DELETE a //'\"\\u0060 $mark {é}"


def graph_in(ws, project="alpha", agent="ops", user=None):
    ws.declare("knowledge", policy="isolated", scope_by="project")
    return Knowledge(ws.agent(agent, project_id=project, user_id=user), "knowledge")


@pytest.fixture
def ops(file_ws):
    graph = graph_in(file_ws)
    graph.store_entity("Acme", kind="company", city="Oslo", staff=40)
    graph.relate_entities("Acme", "SUPPLIES", "Fern")
    graph.remember("The flour came late", about=["Acme"])
    return graph


@pytest.fixture
def sync(ambit, server, file_ws):
    def run(*more, ws=file_ws, project="alpha", url=server.url, status=0):
        where = ["--workspace", ws.location, "--project", project]
        return ambit("graph", "sync", url, *where, *more, status=status)

    return run


def names(server):
    return sorted(name or "" for (name,) in server.run("MATCH (n:Entity) RETURN n.name"))


def entity(server, name):
    (found,) = (n for (n,) in server.run("MATCH (n:Entity) RETURN n") if n.get("name") == name)
    return {key: value for key, value in found.items() if not key.startswith("_ambit")}


def links(server):
    rows = server.run("MATCH (a)-[r]->(b) RETURN coalesce(a.name, a.text), type(r), b.name")
    return sorted(map(tuple, rows), key=str)


def forget(graph, name):
    graph.agent.delete(f"knowledge/{layout.ENTITIES}{layout.slug(name)}")


def test_a_scope_is_mirrored_and_a_second_run_writes_nothing(ops, server, sync):
    assert "3 nodes and 2 relationships (5 written, 0 removed)" in sync()
    assert links(server) == [("Acme", "SUPPLIES", "Fern"), ("The flour came late", "ABOUT", "Acme")]
    acme = {"name": "Acme", "kind": "company", "city": "Oslo", "staff": 40}
    assert entity(server, "Acme") == acme | {"agent_id": "ops", "pagerank": 0}
    said = sync()
    [[mark]] = server.run("MATCH (n) RETURN DISTINCT n._ambit")
    assert f"knowledge (project=alpha) as nodes with _ambit = '{mark}'" in said
    assert "(0 written, 0 removed)" in said and "no graph" not in said
    assert "has no graph" in sync(project="alhpa")


def test_an_agents_token_mirrors_its_own_scope_and_approvals(ops, file_ws, server, sync):
    graph_in(file_ws, "beta").store_entity("Borealis")
    ops.request_approval("Chase Acme?")
    with serving_quickly(file_ws) as served, served.open() as remote:
        own = [
            "--token",
            served.token("ops", project_id="alpha"),
            "--agent",
            "ops",
            "--name",
            "live",
        ]
        sync(*own, ws=remote)
        sync(*own, ws=remote, project="beta", status=2)
    assert names(server) == ["Acme", "Fern"]
    assert server.run("MATCH (a:Approval {status: 'pending'}) RETURN a.text") == [["Chase Acme?"]]


@pytest.mark.parametrize("way", ["sync", "export"])
def test_no_property_outlives_its_entry(way, ops, file_ws, server, sync):
    def load():
        taken = snapshot.take(ops.agent, "knowledge")
        return sync() if way == "sync" else server.run(*export.cypher(taken))

    graph_in(file_ws, agent="inbox").store_entity("Acme", city="Bergen")
    load()
    assert entity(server, "Acme")["disputed"] == ["city"]
    ops.resolve("Acme", "city", "Oslo")
    ops.agent.delete(f"knowledge/{layout.property_key(layout.slug('Acme'), 'staff')}")
    load()
    found = entity(server, "Acme")
    assert (found["city"], found.keys() & {"disputed", "staff"}) == ("Oslo", set())


def test_exported_cypher_rebuilds_the_graph_and_can_run_twice(ops, server):
    ops.relate_entities(AWKWARD, "a`b\\u0060", "Acme")
    server.run(*[*export.cypher(snapshot.take(ops.agent, "knowledge"))] * 2)
    assert names(server) == ["Acme", "Fern", AWKWARD]
    assert (entity(server, "Acme")["staff"], len(links(server))) == (40, 3)


def test_deletions_and_erasures_reach_the_server(ops, file_ws, server, sync):
    graph_in(file_ws, user="u7").relate_entities("Ulla", "OWNS", "Boat")
    sync()
    forget(ops, "Fern")
    file_ws.erase(user_id="u7")
    assert "(0 written, 5 removed)" in sync()
    assert (names(server), len(links(server))) == (["Acme"], 1)
    file_ws.erase(project_id="alpha")
    sync()
    assert server.run("MATCH (n) RETURN n") == []


def test_scopes_and_workspaces_share_a_server(ops, file_ws, tmp_path, server, sync):
    graph_in(file_ws, "beta").store_entity("Acme", city="Lima")
    with Workspace.init(tmp_path / "other") as other:
        graph_in(other).store_entity("Acme", city="Pune")
        sync(), sync(project="beta"), sync(ws=other)
    assert names(server) == ["Acme", "Acme", "Acme", "Fern"]
    file_ws.erase(project_id="alpha")
    sync()
    assert sorted(server.run("MATCH (n) RETURN n.city")) == [["Lima"], ["Pune"]]


def test_a_persons_own_additions_are_left_alone(ops, file_ws, server, sync):
    server.run("CREATE (:Entity {name: 'Fern', mine: true})")
    sync()
    server.run(
        "MATCH (a:Entity {name: 'Acme'}) SET a.starred = true",
        "MATCH (a:Entity {name: 'Acme'}) CREATE (:Note {text: 'N'})-[:ON]->(a)",
        "MATCH (a:Entity {name: 'Acme'})-[:SUPPLIES]->(b) CREATE (a)-[:SUPPLIES {mine: true}]->(b)",
    )
    ops.store_entity("Acme", city="Bergen")
    sync()
    assert entity(server, "Acme").items() >= {"starred": True, "city": "Bergen"}.items()

    file_ws.erase(project_id="alpha")
    sync()
    assert links(server) == [("N", "ON", None), (None, "SUPPLIES", None)]
    left = str([dict(node) for (node,) in server.run("MATCH (n) RETURN n")])
    assert not any(word in left for word in ("Acme", "Bergen", "city", "flour"))
    server.run("MATCH ()-[r]->() DELETE r")
    sync()
    assert (names(server), entity(server, "Fern")["mine"]) == (["Fern"], True)


def test_names_kinds_and_types_stay_data(ops, server, sync):
    ops.store_entity(AWKWARD, kind=AWKWARD, **{AWKWARD: [AWKWARD], "_ambit": "x", "big": 2**70})
    ops.relate_entities(AWKWARD, AWKWARD, "Acme")
    sync()
    found = entity(server, AWKWARD)
    assert (found["kind"], found["ambit"], found["big"]) == (AWKWARD, "x", str(2**70))
    assert [AWKWARD] in found.values()
    assert (len(names(server)), len(links(server))) == (3, 3)
    assert "(0 written, 0 removed)" in sync()


@pytest.mark.parametrize("statements", range(5))
def test_a_sync_cut_off_anywhere_is_completed_by_the_next(
    statements, ops, server, sync, monkeypatch
):
    sync()
    forget(ops, "Fern")
    ops.relate_entities("Acme", "OWNS", "Van")
    run, left = neo4j.Session.run, iter(range(statements))

    def cut_off(session, query, **parameters):
        if query.startswith("UNWIND") and next(left, None) is None:
            raise KeyboardInterrupt
        return run(session, query, **parameters)

    with monkeypatch.context() as patch:
        patch.setattr(neo4j.Session, "run", cut_off)
        sync(status=130)
    sync()
    assert names(server) == ["Acme", "Van"]
    assert links(server) == [("Acme", "OWNS", "Van"), ("The flour came late", "ABOUT", "Acme")]


def test_more_than_one_batch(file_ws, server, sync, monkeypatch):
    monkeypatch.setattr(bolt, "_BATCH", 7)
    graph = graph_in(file_ws)
    for number in range(20):
        graph.relate_entities(f"n{number}", "NEXT", f"n{number + 1}")
    sync()
    assert (len(names(server)), len(links(server))) == (21, 20)


def test_the_password_is_never_printed(ops, server, sync, monkeypatch):
    with_password = server.url.replace("//", f"//root:{server.password}@")
    assert server.password not in sync(url=with_password, status=2)
    assert "bolt://HOST:PORT" in sync(url=server.url.replace("bolt", "http"), status=2)
    monkeypatch.setenv("AMBIT_BOLT_PASSWORD", "not-the-password")
    refusal = sync("--follow", status=2)
    assert "refused the sign-in" in refusal and "not-the-password" not in refusal


def eventually(is_so):
    for _ in range(150):
        if is_so():
            return
        time.sleep(0.2)
    pytest.fail("it never happened")


@contextmanager
def following(server, where, log):
    command = ["graph", "sync", server.url, "--follow", "--workspace", where]
    with log.open("a") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", "agentambit", *command, "--project", "alpha"], stderr=output
        )
    try:
        yield
    finally:
        process.kill()
        process.wait()


@pytest.mark.parametrize("backend", ["file", "sqlite"])
def test_following_sees_changes_expiry_and_erasure(backend, server, tmp_path):
    with Workspace.init(tmp_path / "ws", backend) as ws:
        ops = graph_in(ws)
        ops.store_entity("Acme")
        with following(server, ws.location, tmp_path / "log"):
            eventually(lambda: names(server) == ["Acme"])
            graph_in(ws, user="u7").store_entity("Ulla")
            key = ops.store_entity("Fern").key
            eventually(lambda: names(server) == ["Acme", "Fern", "Ulla"])
            ops.agent.annotate("knowledge", {key: {}}, ttl_sec=3)
            eventually(lambda: names(server) == ["Acme", "Ulla"])
            ws.erase(user_id="u7")
            eventually(lambda: names(server) == ["Acme"])


def test_following_outlasts_either_server(ops, file_ws, server, sync, tmp_path, monkeypatch):
    log, port = tmp_path / "log", free_port()
    monkeypatch.setenv("AMBIT_TOKEN", tokens.create(file_ws, "ada", operator=True))
    with ExitStack() as follower:
        with serving(file_ws, port) as served:
            follower.enter_context(following(server, served.url, log))
            eventually(lambda: names(server) == ["Acme", "Fern"])
            server.stop()
            try:
                forget(ops, "Fern")
                eventually(lambda: f"Waiting: {server.url}" in log.read_text())
                assert server.url in sync(status=4)
            finally:
                server.start()
            eventually(lambda: "In sync" in log.read_text().rpartition("Waiting")[2])
            assert names(server) == ["Acme"]
        ops.store_entity("Van")
        eventually(lambda: "In sync" not in log.read_text().rpartition("Waiting")[2])
        with serving(file_ws, port):
            eventually(lambda: names(server) == ["Acme", "Van"])
    assert "Traceback" not in log.read_text()
