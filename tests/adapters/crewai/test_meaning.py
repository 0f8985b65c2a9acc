"""Contradictions between memories that CrewAI's vectors do not put close."""

import pytest

from agentambit import Blocked, acting_as
from agentambit.model.names import GROUP
from agentambit_crewai import AmbitStorage, install
from agentambit_crewai.records import NOTICE, packed, vector_of
from agentambit_crewai.runtime import current_activity
from tests.adapters.crewai.scripted import Model, Script, contents, found, record, save, vector
from tests.support.backends import workspace_on
from tests.support.judges import Scripted, as_chat_model, conflict, tells_both

FRIDAY, MONDAY = "The launch is Friday, says OPS.", "The launch is Monday, says LEGAL."
BIG, LARGE = "The BTC stake is big", "The BTC stake is large"


class Judging(Script):
    """Its model also answers as a judge."""

    def __init__(self, **steps):
        super().__init__(**steps)
        self.judged = []

    def reply(self, messages):
        if not messages[0]["content"].startswith("You compare notes"):
            return super().reply(messages)
        self.judged.append((messages, current_activity().agent_id))
        return as_chat_model(messages[0]["content"])


def remember(memory, agent_id, text, **options):
    with acting_as(agent_id=agent_id):
        return memory.remember(text, **options)


def notice(memory, query, agent_id="tony", **options):
    with acting_as(agent_id=agent_id):
        [match] = memory.recall(query, limit=1, depth="shallow", **options)
    return match.record.metadata.get(NOTICE, "")


def test_a_crew_hears_both_sides_with_no_judge_but_its_own_model(file_ws):
    install(file_ws)
    script = Judging(warren=FRIDAY, qin=MONDAY)
    script.crew("warren", "qin", "tony", ask="OPS?", parallel=("warren", "qin")).kickoff()
    assert tells_both(script.prompts["tony"], warren=FRIDAY, qin=MONDAY)
    assert all(len(messages) == 1 and agent is None for messages, agent in script.judged)


def test_a_crew_is_quiet_on_a_paraphrase(file_ws):
    install(file_ws)
    script = Judging(warren=BIG, qin=LARGE)
    script.crew("warren", "qin", "tony", parallel=("warren", "qin")).kickoff()
    assert LARGE in script.prompts["tony"]
    assert NOTICE not in script.prompts["tony"]
    assert file_ws.violations() == []


def test_each_memory_judges_with_its_own_model(storage):
    first, second = Judging(), Judging()
    remember(first.memory(storage), "warren", FRIDAY)
    remember(memory := second.memory(storage), "qin", MONDAY)
    assert (len(first.judged), len(second.judged)) == (0, 1)
    assert tells_both(notice(memory, FRIDAY), warren=FRIDAY, qin=MONDAY)
    assert [each.reason for each in storage.workspace.violations()] == ["meaning"]


@pytest.mark.parametrize("kind", ["function", "judge", "llm"])
def test_a_judge_that_is_given_is_the_one_asked(kind, file_ws):
    llm = Model(model="judge", script=lambda messages: as_chat_model(messages[0]["content"]))
    judge, script = {"function": conflict, "judge": Scripted(), "llm": llm}[kind], Judging()
    memory = script.memory(AmbitStorage(file_ws, judge=judge))
    remember(memory, "warren", FRIDAY)
    remember(memory, "qin", MONDAY)
    assert notice(memory, MONDAY).startswith("DISPUTED")
    assert script.judged == []


@pytest.mark.parametrize(("query", "starts"), [(FRIDAY, "NOTE"), ("GOLD is flat", "DISPUTED")])
def test_only_what_a_recall_returns_has_been_seen(query, starts, storage):
    memory = Judging().memory(storage)
    remember(memory, "warren", FRIDAY)
    remember(memory, "warren", "GOLD is flat")
    with acting_as(agent_id="qin"):
        assert [match.record.content for match in memory.recall(query, limit=1)] == [query]
    remember(memory, "qin", MONDAY)
    assert notice(memory, MONDAY).startswith(starts)


def test_an_agent_that_was_told_both_sides_may_take_one(storage):
    memory = Judging().memory(storage)
    remember(memory, "warren", FRIDAY)
    remember(memory, "qin", MONDAY)
    assert MONDAY in notice(memory, FRIDAY)
    remember(memory, "tony", "The launch is Friday after all, for SALES.")
    assert [each.agent_id for each in storage.workspace.violations()] == ["qin"]


@pytest.mark.parametrize("apart", ["private", "views", "agents", "roots", "projects"])
def test_what_is_kept_apart_never_meets(apart, file_ws):
    storage, script = AmbitStorage(file_ws, judge=(judge := Scripted())), Script()
    memory = script.memory(storage)
    first, second = {
        "views": (memory.scope("/client/ann"), memory.scope("/client/bob")),
        "agents": (memory.scope("/agent/warren"), memory.scope("/agent/qin")),
        "roots": [script.memory(storage, root_scope=f"/crew/{name}") for name in "ab"],
    }.get(apart, (memory, memory))
    with acting_as(project_id="beta" if apart == "projects" else "alpha"):
        remember(first, "warren", FRIDAY, private=apart == "private", source="ann")
    with acting_as(project_id="alpha"):
        remember(second, "qin", MONDAY)
        assert notice(second, MONDAY) == ""
    assert (judge.calls, file_ws.violations()) == ([], [])


def test_a_memory_that_turns_private_is_quoted_no_more(file_ws):
    storage = AmbitStorage(file_ws, judge=conflict)
    first, _ = save(storage, "warren", FRIDAY), save(storage, "qin", MONDAY)
    storage.update(first.model_copy(update={"private": True}))
    assert NOTICE not in found(storage, MONDAY, limit=1)[0].metadata


def older(ws, agent_id, key, text, scope="/", private=False, **notes):
    value = {"content": text, "scope": scope, "created_at": "2026-01-01T00:00:00"}
    agent, notes = ws.agent(agent_id), {"vector": packed(vector_of(vector(text))), **notes}
    agent.commit([agent.stage(f"crewai/{key}", value | {"private": private}, annotations=notes)])


def test_memories_from_before_take_part_unless_they_are_private(file_ws):
    file_ws.declare("crewai", policy="shared", kind="state")
    older(file_ws, "warren", "filed", FRIDAY, "/plans")
    older(file_ws, "ivo", "secret", "The launch is Sunday, and SECRET.", private=True)
    older(file_ws, "ivo", "a", "The budget is small", "/money")
    older(file_ws, "pia", "b", "The budget is large", "/money")
    memory = Script().memory(AmbitStorage(file_ws, judge=(judge := Scripted())))
    remember(memory, "qin", MONDAY)
    file_ws.scan("crewai")
    assert tells_both(notice(memory, MONDAY), warren=FRIDAY, qin=MONDAY)
    assert sorted(each.agent_id for each in file_ws.violations()) == ["pia", "qin"]
    assert "SECRET" not in str(judge.calls)
    assert file_ws.operator().read("crewai/secret").annotations[GROUP] is False


def test_a_scan_passes_over_a_private_memory_that_the_adapter_has_yet_to_see(file_ws):
    file_ws.declare("crewai", policy="shared", kind="memory")
    older(file_ws, "warren", "open", FRIDAY)
    older(file_ws, "ivo", "secret", MONDAY, private=True)
    AmbitStorage(file_ws, judge=(judge := Scripted()))
    assert (file_ws.scan("crewai"), judge.calls) == (1, [])


def test_a_pair_that_an_older_adapter_linked_is_told_from_either_side(storage):
    ws = storage.workspace
    ws.declare("crewai", policy="shared", kind="state")
    older(ws, "warren", "a", FRIDAY)
    older(ws, "qin", "b", MONDAY, similar={"a": {"version": 1, "contested": True}})
    [told] = {hit.metadata[NOTICE] for hit in found(storage, FRIDAY)}
    assert told.startswith("SIMILAR")
    assert tells_both(told, warren=FRIDAY, qin=MONDAY)


def test_a_judge_that_is_down_leaves_the_neutral_notice_until_it_is_back(file_ws):
    storage = AmbitStorage(file_ws, judge=(judge := Scripted()))
    judge.break_down()
    save(storage, "warren", BIG)
    save(storage, "qin", LARGE)
    assert found(storage, BIG)[0].metadata[NOTICE].startswith("SIMILAR")
    judge.during = None
    save(storage, "ivo", "GOLD is flat")
    assert NOTICE not in found(storage, BIG)[0].metadata


def test_consolidation_deletes_nothing_for_a_memory_that_is_then_refused(file_ws):
    file_ws.declare("crewai", policy="shared", on_contention="block")
    storage = AmbitStorage(file_ws, judge=conflict)
    save(storage, "warren", FRIDAY)
    save(storage, "qin", "LEGAL has a view")
    with pytest.raises(Blocked):
        remember(Script("delete").memory(storage), "qin", MONDAY)
    assert contents(storage) == ["LEGAL has a view", FRIDAY]


def test_a_batch_is_judged_in_one_call(file_ws):
    storage = AmbitStorage(file_ws, judge=(judge := Scripted()))
    save(storage, "warren", FRIDAY)
    with acting_as(agent_id="qin"):
        storage.save([record(MONDAY), *(record(f"The item {n} is here") for n in range(10))])
    assert (len(judge.calls), len(file_ws.violations())) == (1, 1)


def test_a_function_still_clears_similar_pairs_behind_a_server(tmp_path, clock, request, caplog):
    with workspace_on("remote", tmp_path / "ws", clock, request) as ws:
        storage = install(ws, judge=conflict)
        assert "judge=" not in caplog.text
        save(storage, "warren", BIG)
        save(storage, "qin", LARGE)
        assert ws.violations() == []
        save(storage, "ivo", "The BTC stake is small")
        assert [each.agent_id for each in ws.violations()] == ["ivo"]
        broken = AmbitStorage(ws, judge=lambda *_: 1 / 0)
        assert save(broken, "pia", "The BTC stake is nil") and save(broken, "bo", BIG)
        assert caplog.text.count("the judge failed") == 1
