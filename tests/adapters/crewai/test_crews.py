"""Real crews, on stock storage and on Ambit, judged by what reaches a model's prompt."""

import subprocess
import sys
from pathlib import Path

import pytest
from crewai.memory.storage.lancedb_storage import LanceDBStorage

from agentambit import InvalidInput, acting_as
from agentambit_crewai import AmbitStorage, install
from tests.adapters.crewai.scripted import BULLISH, NEUTRAL, Script, contents, save, use

LONG = "What about BTC? " + "Take your time over it. " * 10


def debate(plan, storage):
    script = Script(plan, warren=BULLISH, qin=NEUTRAL)
    script.crew("warren", "qin", "tony", memory=script.memory(storage)).kickoff()
    return script.prompts["tony"]


def assert_told_of_both(prompt):
    assert f'"warren" wrote "{BULLISH}"' in prompt
    assert f'"qin" wrote "{NEUTRAL}"' in prompt


@pytest.mark.parametrize("plan", ["update", "delete", "drop"])
def test_consolidation_loses_an_opinion_on_stock_and_none_on_ambit(plan, tmp_path, storage):
    stock = debate(plan, LanceDBStorage(tmp_path / "stock"))
    assert (BULLISH in stock) != (NEUTRAL in stock)
    assert_told_of_both(debate(plan, storage))
    assert storage.workspace.violations() == []  # qin had warren's view in its prompt


def test_memory_true_records_one_contention_across_agents_paths(ws):
    ws.declare("crewai", policy="isolated", scope_by="project", trust_informed_writes=False)
    storage = install(workspace=ws, project_id="alpha")
    script = Script(warren=BULLISH, qin=NEUTRAL)
    script.crew("warren", "qin", "tony", name="Desk").kickoff()

    assert storage.list_scopes("/crew/desk/agent") == [
        "/crew/desk/agent/qin",
        "/crew/desk/agent/warren",
    ]
    assert_told_of_both(script.prompts["tony"])
    [violation] = ws.violations()
    assert (violation.type, violation.reason) == ("contention", "similar")
    assert [(party.agent_id, party.value) for party in violation.parties] == [
        ("warren", BULLISH),
        ("qin", NEUTRAL),
    ]


def test_the_save_tool_keeps_both_opinions(file_ws):
    install(file_ws)
    script = Script(
        "update",
        warren=[use("save_to_memory", contents=[BULLISH])],
        qin=[use("save_to_memory", contents=[NEUTRAL])],
    )
    script.crew("warren", "qin", "tony").kickoff()
    assert_told_of_both(script.prompts["tony"])


def serve_two_clients():
    script = Script(warren=[use("save_to_memory", contents=["BUDGET is 90k"])])
    script.crew("warren", ask="BUDGET of {client}?").kickoff_for_each([{"client": "larch"}])
    script.crew("tony", ask="BUDGET of {client}?").kickoff_for_each(
        [{"client": "larch"}, {"client": "maple"}]
    )
    return script.prompts["tony"]


def test_kickoff_for_each_leaks_on_stock_and_keeps_clients_apart_on_ambit(file_ws, monkeypatch):
    assert "90k" in serve_two_clients()

    monkeypatch.setenv("CREWAI_STORAGE_DIR", str(Path("fresh").resolve()))
    storage = install(file_ws, project_id=lambda inputs: inputs["client"])
    assert "90k" not in serve_two_clients()
    assert contents(storage, project_id="larch") == ["BUDGET is 90k"]
    [bleed] = file_ws.violations()
    assert (bleed.type, [party.project_id for party in bleed.parties]) == (
        "bleed",
        ["larch", "maple"],
    )


def test_a_kickoff_without_the_projects_input_gets_no_common_pool(file_ws):
    storage = install(file_ws, project_id=lambda inputs: inputs["client"])
    script = Script(warren=BULLISH)
    script.crew("warren").kickoff({"topic": "coins"})
    assert "'client', which this run lacks" in script.prompts["warren"]
    assert storage.count() == 0

    script.crew("warren").kickoff({"client": "larch"})
    with pytest.raises(InvalidInput, match="names none"):
        storage.count()


@pytest.mark.parametrize("names", [(None, None), ("研究", "販売")])
def test_crews_that_share_a_path_share_nothing_across_projects(names, file_ws):
    install(file_ws)
    script = Script(warren=BULLISH)
    with acting_as(project_id="alpha"):
        script.crew("warren", name=names[0]).kickoff()
    with acting_as(project_id="beta"):
        script.crew("tony", name=names[1]).kickoff()
    assert BULLISH not in script.prompts["tony"]


@pytest.mark.parametrize(
    ("ask", "suggests"),
    [("What about BTC?", []), (LONG, ["/crew/acme-corp"]), (LONG, ["/"]), (LONG, ["/crew"])],
    ids=["prefix", "suggested-sibling", "suggested-root", "suggested-parent"],
)
def test_recall_stays_inside_its_root(ask, suggests, tmp_path, storage):
    def recalled(backend):
        save(backend, "app", BULLISH, "/crew/acme-corp")
        save(backend, "app", NEUTRAL, "/crew/acme")
        memory = Script(suggests=suggests).memory(backend, root_scope="/crew/acme")
        return [match.record.content for match in memory.recall(ask)]

    assert BULLISH in recalled(LanceDBStorage(tmp_path / "stock"))
    assert recalled(storage) == [NEUTRAL]


def test_recall_finds_a_roots_own_records_and_its_21st_child(storage):
    save(storage, "app", BULLISH, "/a")
    save(storage, "app", "GOLD is flat", "/a/child")
    storage_memory = Script().memory(storage)
    assert storage_memory.recall("BTC?", scope="/a")[0].record.content == BULLISH

    for number in range(20):
        save(storage, "app", "GOLD is flat", f"/b/{number}")
    save(storage, "app", NEUTRAL, "/b/last")
    assert storage_memory.recall("BTC?", scope="/b")[0].record.content == NEUTRAL
    assert storage.list_scopes("/a") == ["/a/child"]


def test_resetting_one_crew_spares_the_others(file_ws):
    storage = install(file_ws)
    for name, project_id in [("acme", "alpha"), ("acme-corp", "alpha"), ("acme", "beta")]:
        save(storage, "warren", name, f"/crew/{name}/agent/warren", project_id)
    with acting_as(project_id="alpha"):
        Script().crew("warren", name="acme").reset_memories("memory")
    assert contents(storage, project_id="alpha") == ["acme-corp"]
    assert contents(storage, project_id="beta") == ["acme"]

    with acting_as(project_id="alpha"):
        Script().memory(root_scope="/crew/acme").reset_all()
    assert contents(storage, project_id="alpha") == []


def test_a_sequential_crew_that_reads_before_it_overwrites_raises_no_alarm(file_ws):
    storage = install(file_ws, "alpha")
    script = Script(
        "update",
        warren=[use("save_to_memory", contents=[BULLISH]), "GOLD is flat"],
        qin=[use("search_memory", queries=["BTC"]), use("save_to_memory", contents=[NEUTRAL])],
        tony="OIL is dear",
    )
    script.crew("warren", "qin", "tony").kickoff()
    gold = next(each for each in storage.list_records() if "GOLD" in each.content)
    with acting_as(agent_id="tony"):
        script.memory().update(gold.id, content="GOLD is rising")

    assert file_ws.violations() == []
    assert contents(storage) == [BULLISH, NEUTRAL, "GOLD is rising", "OIL is dear"]
    assert_told_of_both(script.prompts["tony"])


def test_a_refused_save_reaches_the_model_and_the_crew_goes_on(file_ws):
    storage = install(file_ws)
    save(storage, "warren", BULLISH, "/crew/crew")
    file_ws.declare("crewai", on_contention="block", trust_informed_writes=False)
    storage = install(file_ws)
    script = Script(qin=[use("save_to_memory", contents=[NEUTRAL])], tony="BTC looks bearish")

    assert script.crew("qin", "tony").kickoff().raw == "BTC looks bearish"
    assert "(blocked)" in script.prompts["qin"]
    assert "Saved to memory" not in script.prompts["qin"]
    assert contents(storage) == [BULLISH]
    assert [(each.agent_id, each.action) for each in file_ws.violations()] == [
        ("qin", "blocked"),
        ("tony", "blocked"),
    ]

    script.steps = {}
    script.crew("tony").kickoff()  # its save failed in the background
    assert "A memory that you saved was not stored. REFUSED" in script.prompts["tony"]
    script.crew("tony").kickoff()
    assert "REFUSED" not in script.prompts["tony"]


@pytest.mark.parametrize("ask", ["BTC?", LONG])
def test_an_outage_is_not_mistaken_for_an_empty_memory(ask, file_ws):
    storage = install(file_ws)
    save(storage, "warren", BULLISH, "/crew/crew")
    data = Path(file_ws.location, ".ambit")
    data.rename(data.with_name("moved"))
    script = Script(tony=[use("search_memory", queries=[ask])])
    script.crew("tony", ask=ask).kickoff()
    automatic, _, from_tool = script.prompts["tony"].rpartition("Observation")
    assert "memory is unavailable" in automatic
    assert "memory is unavailable" in from_tool


def test_an_agent_outside_the_namespace_is_told_so_and_gets_nothing(file_ws):
    storage = AmbitStorage(file_ws, namespace="desk")
    file_ws.declare("desk", policy="shared", agents=["warren"])
    script = Script(warren=BULLISH)
    script.crew("warren", "tony", memory=script.memory(storage)).kickoff()
    assert "not a member" in script.prompts["tony"]
    assert BULLISH not in script.prompts["tony"]
    assert {(each.type, each.agent_id) for each in file_ws.violations()} == {("access", "tony")}


def test_two_storage_paths_stay_two_stores(file_ws):
    install(file_ws)
    script = Script()
    script.memory("./first").remember(BULLISH)
    assert len(script.memory("first").list_records()) == 1
    assert script.memory("./second").list_records() == script.memory().list_records() == []
    assert not Path("first").exists()


def test_the_example_shows_both_faults_and_both_fixes():
    example = Path(__file__).parents[3] / "examples" / "crewai_team.py"
    done = subprocess.run([sys.executable, example], capture_output=True, text=True, check=True)
    stock, _, ambit = done.stdout.partition("With Ambit")
    assert "tony's prompt in project alpha holds: neutral\n" in stock
    assert "tony's prompt in project beta holds: neutral\n" in stock
    assert "tony's prompt in project alpha holds: bullish, neutral\n" in ambit
    assert "tony's prompt in project beta holds: nothing\n" in ambit
    assert "NOTE: a newer memory contradicts an older one." in ambit


def test_scoped_and_sliced_views_keep_to_their_paths(storage):
    memory = Script().memory(storage)
    for path in ("/ops", "/opsec", "/sales"):
        memory.scope(path).remember(f"BTC in {path}")
    assert [each.record.scope for each in memory.scope("/ops").recall(LONG)] == ["/ops"]
    sliced = memory.slice(["/ops", "/sales"]).recall("BTC")
    assert sorted(each.record.scope for each in sliced) == ["/ops", "/sales"]
    memory.scope("/ops").reset()
    assert storage.list_scopes() == ["/opsec", "/sales"]


def test_without_crewai_the_import_names_the_extra():
    code = "import sys; sys.modules['crewai'] = None; import agentambit_crewai"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stderr.endswith("pip install 'agentambit[crewai]'\n")
