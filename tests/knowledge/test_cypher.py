import io

import networkx
import pytest

from agentambit import Blocked, InvalidInput
from agentambit.knowledge import Knowledge, cypher, export, readonly, snapshot
from tests.support.server import serving_quickly

AWKWARD = 'O\'Neil "x"}) DETACH DELETE n; // \\ `<&> é'


@pytest.fixture
def acme(pia, clock):
    pia.store_entity("Acme", kind="company", city="San Jose", staff=40)
    pia.relate_entities("Acme", "SUPPLIES", "Fern")
    for text in ("first", "second"):
        clock.advance(hours=1)
        pia.remember(text, about=["Acme"])
    pia.request_approval("Send the email?")
    return pia


def rows(graph, statement, **options):
    return cypher.query(graph.agent, "graph", statement, **options).rows


def test_the_four_everyday_queries(acme, timed_ws, clock):
    timed_ws.decide(acme.request_approval("Done already").id, approve=True, by="ada")
    labels = sorted(node["_label"] for [node] in rows(acme, "MATCH (n) RETURN n;"))
    assert labels == ["Approval"] * 2 + ["Entity"] * 2 + ["Episode"] * 2
    [[a, r, b]] = rows(acme, "MATCH (a:Entity)-[r]->(b:Entity) RETURN a, r, b;")
    assert (a["city"], a["staff"], r["_type"], b["name"]) == ("San Jose", 40, "SUPPLIES", "Fern")
    episodes = rows(acme, "MATCH (e:Episode) RETURN e ORDER BY e.timestamp DESC LIMIT 20;")
    assert [e["text"] for [e] in episodes] == ["second", "first"]
    assert episodes[0][0]["timestamp"] == clock()
    [[approval]] = rows(acme, "MATCH (a:Approval {status: 'pending'}) RETURN a;")
    assert approval["text"] == "Send the email?"


def test_types_and_properties_are_the_graphs_own(acme):
    statement = """
        MATCH (e:Episode)-[:ABOUT]->(a)-[r:supplies]->(b) // a comment; LOAD
        WHERE a.staff > 9 AND e.text <> 'LOAD FROM statement' RETURN DISTINCT type(r), b.name"""
    assert rows(acme, statement) == [["SUPPLIES", "Fern"]]


def test_a_caller_sees_only_its_scope_and_its_approvals(timed_ws):
    timed_ws.declare("graph", policy="isolated", scope_by="project", agents=["pia"])
    alpha = Knowledge(timed_ws.agent("pia", project_id="alpha"), "graph")
    alpha.remember("secret", about=["Acme"])
    alpha.request_approval("secret")
    with serving_quickly(timed_ws) as served:
        for project, count in (("alpha", 3), ("beta", 0)):
            with served.open(served.token("pia", project_id=project)) as remote:
                graph = Knowledge(remote.agent("pia"), "graph")
                assert len(rows(graph, "MATCH (n) RETURN n")) == count
    assert (
        rows(Knowledge(timed_ws.agent("pia", project_id="b"), "graph"), "MATCH ()-[r]->() RETURN r")
        == []
    )
    with pytest.raises(Blocked):
        cypher.query(timed_ws.agent("rex", project_id="alpha"), "graph", "MATCH (n) RETURN n")


def test_disputes_are_marked_and_withheld_values_are_absent(team, timed_ws):
    pia, rex = team()
    pia.store_entity("Acme", city="San Jose")
    rex.store_entity("Acme", city="Oakland")
    answer = cypher.query(pia.agent, "graph", "MATCH (n) RETURN n.disputed")
    assert (answer.rows, "DISPUTED" in answer.notices[0]) == ([[["city"]]], True)
    timed_ws.declare("graph", on_contested_read="block")
    assert "Oakland" not in repr(cypher.query(pia.agent, "graph", "MATCH (n) RETURN n"))


@pytest.mark.parametrize(
    "statement",
    [
        "LOAD FROM '{file}' RETURN *",
        "MATCH (n) LOAD FROM '{file}' RETURN *",
        "UNWIND [1] AS x/**/load/**/FROM '{file}' RETURN *",
        "MATCH (n) WHERE 1=1.LOAD FROM '{file}' RETURN *",
        "MATCH (n) WHERE 1=1e5LOAD FROM '{file}' RETURN *",
        "MATCH (n) WHERE 1=1\u00a0LOAD FROM '{file}' RETURN *",
        "MATCH (n) WHERE 'a\\\\' = '' LOAD FROM '{file}' RETURN '",
        "MATCH (n) // x\rLOAD FROM '{file}' RETURN *",
        "WITH 1 AS x CALL read_csv_serial('{file}') RETURN *",
        "COPY (MATCH (n) RETURN n) TO '{file}'",
        "RETURN 1; COPY (MATCH (n) RETURN n) TO '{file}'",
        "EXPORT DATABASE '{file}'",
        "ATTACH '{file}' AS other (dbtype lbug)",
        "MATCH (n) DETACH DELETE n",
        "MATCH (n) SET n.kind = 'x'",
        "CREATE (:Entity {{name: 'x'}})",
        "",
    ],
)
def test_what_writes_or_opens_a_file_is_refused(statement, tmp_path):
    with pytest.raises(InvalidInput):
        readonly.checked(statement.format(file=tmp_path / "other.csv"))


def test_those_words_are_fine_as_names(pia):
    pia.store_entity("Truck", load=3, call="ada")
    pia.relate_entities("Truck", "load", "Flour")
    statement = "MATCH (n {call: 'ada'})-[:LOAD*1..2]->(m) RETURN n.load + 1.5e1, m.name"
    assert rows(pia, statement) == [[18, "Flour"]]


def test_a_wrong_or_endless_query_is_a_plain_error(pia):
    with pytest.raises(InvalidInput, match=r"the query failed: .*Nope"):
        rows(pia, "MATCH (n:Nope) RETURN n")
    endless = "UNWIND range(1, 99999) AS a UNWIND range(1, 99999) AS b RETURN sum(a * b % 7)"
    with pytest.raises(InvalidInput, match=r"more than 0\.05 seconds"):
        rows(pia, endless, timeout_sec=0.05)


def test_an_open_schema_loads_whatever_it_holds(pia):
    odd = {"Name": 1, "_id": 2, "a`b": 3, "timestamp": "soon", "strength": "high", "recalls": [""]}
    pia.store_entity(AWKWARD, mixed=1, number=1, nested={"a": [1]}, none=None, empty=[], **odd)
    pia.store_entity("[1, 2]", mixed="", number=2.5, big=10**30, tags=["a,b", "'"], ok=False)
    for kind in ("Entity", "about", "a.b`c", "match"):
        pia.relate_entities(AWKWARD, kind, "[1, 2]")
    pia.remember('{"a": 1}\n\\', about=[AWKWARD], importance=1)

    found = {n.get("name"): n for [n] in rows(pia, "MATCH (n:Entity) RETURN n")}
    first = {"mixed": "1", "number": 1.0, "nested": '{"a":[1]}', "Name_2": 1, "a_b": 3, "empty": []}
    second = {"mixed": "", "number": 2.5, "big": str(10**30), "tags": ["a,b", "'"], "ok": False}
    assert first.items() <= found[AWKWARD].items()
    assert second.items() <= found["[1, 2]"].items()
    assert len(rows(pia, "MATCH (n) RETURN n")) == 3
    assert rows(pia, "MATCH (e:Episode) RETURN e.text") == [['{"a": 1}\n\\']]
    kinds = rows(pia, "MATCH (:Entity)-[r]->() RETURN type(r)")
    assert sorted(kinds) == [["ABOUT"], ["Entity_2"], ["a_b_c"], ["match"]]


def test_rare_properties_share_one_column(pia, monkeypatch):
    monkeypatch.setattr(cypher, "MAX_COLUMNS", 4)
    pia.store_entity("A", common=1, rare=2)
    pia.store_entity("B", common=1)
    [[node]] = rows(pia, "MATCH (n {name: 'A'}) RETURN n")
    assert (node["common"], node["other properties (JSON)"]) == (1, '{"rare":2}')


def test_networkx_reads_the_graphml(acme):
    acme.store_entity(AWKWARD, note="a\r\nb\x07", ok=True)
    document = "\n".join(export.graphml(snapshot.take(acme.agent, "graph")))
    graph = networkx.read_graphml(io.StringIO(document))
    nodes = {data.get("name"): data for _, data in graph.nodes(data=True)}
    assert (len(graph), nodes["Acme"]["staff"], nodes["Acme"]["_label"]) == (6, 40, "Entity")
    assert (nodes[AWKWARD]["note"], nodes[AWKWARD]["ok"]) == ("a\r\nb\\x07", True)
    assert sorted(kind for *_, kind in graph.edges(data="type")) == ["ABOUT", "ABOUT", "SUPPLIES"]
