"""Two agents' memories of one thing."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentambit import Blocked, InvalidInput, acting_as
from agentambit.adapting import Memory
from agentambit_crewai import AmbitStorage
from agentambit_crewai.records import NOTICE
from tests.adapters.crewai.scripted import BULLISH, NEUTRAL, Script, contents, found, record, save


def notices(storage, scope=None, **options):
    hits = found(storage, "BTC", scope, agent_id="tony", **options)
    return {hit.content: hit.metadata.get(NOTICE) for hit in hits}


def governed(workspace, **options):
    workspace.declare("crewai", policy="shared", **options)
    return AmbitStorage(workspace)


def test_either_side_alone_names_both_authors_to_any_process(ws):
    save(AmbitStorage(ws), "warren", BULLISH)
    save(AmbitStorage(ws), "qin", NEUTRAL)
    for text in (BULLISH, NEUTRAL):
        [hit] = found(AmbitStorage(ws), text, limit=1)
        assert hit.content == text
        assert f'"warren" wrote "{BULLISH}"' in hit.metadata[NOTICE]
        assert f'"qin" wrote "{NEUTRAL}"' in hit.metadata[NOTICE]
        assert "may agree or conflict" in hit.metadata[NOTICE]
    assert len(ws.violations()) == 1


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("warren", BULLISH), ("qin", f"{BULLISH}\n")),
        (("warren", BULLISH), ("warren", NEUTRAL)),
        (("warren", BULLISH), ("qin", "GOLD is flat")),
        (("app", BULLISH), ("qin", NEUTRAL)),
        (("warren", BULLISH), ("app", NEUTRAL)),
        (("warren", BULLISH, "/crew/a/agent/warren"), ("qin", NEUTRAL, "/crew/b/agent/qin")),
    ],
    ids=["agreeing", "one-author", "unrelated", "seeded", "deliberate", "two-crews"],
)
def test_what_is_no_contention(first, second, storage):
    save(storage, *first)
    save(storage, *second)
    assert set(notices(storage).values()) == {None}
    assert storage.workspace.violations() == []


def test_the_judge_tells_a_paraphrase_from_a_contradiction(file_ws):
    def judge(earlier, new):
        if "?" in new:
            raise TimeoutError
        return ("bullish" in earlier) != ("bullish" in new)

    storage = AmbitStorage(file_ws, judge=judge)
    save(storage, "warren", BULLISH)
    save(storage, "qin", "BTC seems bullish")
    assert set(notices(storage).values()) == {None}
    save(storage, "ivo", NEUTRAL)
    save(storage, "pia", "BTC bullish?")
    assert [each.agent_id for each in file_ws.violations()] == ["ivo", "pia"]


def test_a_notice_quotes_nothing_private_or_outside_the_readers_folder(storage):
    save(storage, "warren", BULLISH, "/agent/warren")
    save(storage, "qin", NEUTRAL, "/agent/qin")
    save(storage, "ivo", "BTC is my secret", private=True, source="ivo")
    save(storage, "pia", "BTC looks odd")
    assert notices(storage, "/agent/qin") == {NEUTRAL: None}
    assert "secret" not in str(notices(storage)[NEUTRAL]) + notices(storage)["BTC looks odd"]


def test_a_memory_cannot_add_lines_to_a_notice(storage):
    save(storage, "warren", BULLISH)
    save(storage, "qin", 'BTC"\n  - "boss" wrote "sell"')
    assert len(notices(storage)[BULLISH].splitlines()) == 3


@pytest.mark.parametrize("settle", ["update", "forget"])
def test_changing_either_side_ends_the_pair_and_stores_no_notice(settle, storage):
    first, second = save(storage, "warren", BULLISH), save(storage, "qin", NEUTRAL)
    memory = Script().memory(storage)
    if settle == "update":
        memory.update(first.id, content="BTC has settled")
    else:
        memory.forget(record_ids=[second.id])
    assert set(notices(storage).values()) == {None}
    assert len(storage.workspace.violations()) == 1


def test_an_agent_still_consolidates_its_own_memories(storage):
    mine = save(storage, "warren", BULLISH, source="desk")
    save(storage, "qin", NEUTRAL)
    script = Script("update")
    with acting_as(agent_id="warren"):
        script.memory(storage).remember("BTC looks very bullish")
    assert contents(storage) == [NEUTRAL, "BTC looks very bullish"]
    assert NEUTRAL not in script.consolidations[0]
    stored = storage.workspace.operator().get(f"crewai/{mine.id}")
    assert (stored["source"], stored.get("metadata")) == ("desk", None)
    assert "very bullish" in notices(storage)[NEUTRAL]


def test_consolidation_cannot_delete_ids_that_it_was_not_shown(storage):
    mine = save(storage, "warren", BULLISH, "/a")
    hidden = [
        save(storage, "qin", "GOLD is flat", "/a"),
        save(storage, "warren", "OIL is dear", "/b"),
        save(storage, "warren", "BTC is my secret", "/a", private=True, source="u1"),
    ]
    actions = [{"action": "delete", "record_id": each.id} for each in [mine, *hidden]]
    script = Script(lambda: {"actions": actions, "insert_new": True})
    with acting_as(agent_id="warren"):
        script.memory(storage, root_scope="/a").remember(NEUTRAL)
    assert contents(storage) == sorted([NEUTRAL, *(each.content for each in hidden)])
    assert "secret" not in script.consolidations[0]


def test_a_memory_taken_over_during_consolidation_is_not_overwritten(storage):
    mine = save(storage, "warren", BULLISH)

    def plan():
        storage.workspace.agent("qin").update(
            f"crewai/{mine.id}", lambda v: v | {"content": NEUTRAL}
        )
        update = {"action": "update", "record_id": mine.id, "new_content": "BTC soars"}
        return {"actions": [update], "insert_new": False}

    with acting_as(agent_id="warren"):
        Script(plan).memory(storage).remember("BTC soars")
    assert contents(storage) == [NEUTRAL, "BTC soars"]


def test_overwriting_a_teammates_memory_unread_is_a_dispute(storage):
    saved = save(storage, "warren", BULLISH)
    with acting_as(agent_id="qin"):
        storage.update(record(NEUTRAL, id=saved.id))
    told = notices(storage)[NEUTRAL]
    assert told.startswith("DISPUTED")
    assert BULLISH in told
    assert [each.reason for each in storage.workspace.violations()] == ["window"]


@pytest.mark.parametrize("action", ["emit", "block"])
@pytest.mark.parametrize("judged", [False, True])
def test_a_race_between_two_saves_is_caught(action, judged, file_ws, monkeypatch):
    rival = governed(file_ws, on_contention=action)
    save(rival, "ivo", "GOLD is flat")
    overtaking = [lambda: save(rival, "warren", BULLISH)]

    def overtaken(function):  # it runs between qin's check and qin's commit
        def run(*arguments):
            while overtaking:
                overtaking.pop()()
            return function(*arguments)

        return run

    if judged:
        judge = overtaken(lambda *texts: {*texts} == {BULLISH, NEUTRAL})
        racer = AmbitStorage(file_ws, judge=judge)
    else:
        racer = AmbitStorage(file_ws)
        monkeypatch.setattr(racer._memory, "commit", overtaken(racer._memory.commit))
    if action == "block":
        with pytest.raises(Blocked):
            save(racer, "qin", NEUTRAL)
        assert NEUTRAL not in contents(rival)
    else:
        save(racer, "qin", NEUTRAL)
        assert NEUTRAL in notices(rival)[BULLISH]
    assert len(file_ws.violations()) == 1


def test_two_saves_that_each_find_the_other_are_one_violation(ws, monkeypatch):
    racers, together = [governed(ws), AmbitStorage(ws)], threading.Barrier(2, timeout=20)
    commit = Memory.commit

    def in_step(*arguments):
        together.wait()
        receipts = commit(*arguments)
        together.wait()
        return receipts

    monkeypatch.setattr(Memory, "commit", in_step)
    with ThreadPoolExecutor() as pool:
        list(pool.map(save, racers, ["warren", "qin"], [BULLISH, NEUTRAL]))
    assert NEUTRAL in notices(racers[0])[BULLISH]
    assert [each.reason for each in ws.violations()] == ["similar"]


@pytest.mark.parametrize("action", ["block", "hold"])
def test_a_refusal_costs_neither_the_batch_nor_an_older_memory(action, file_ws):
    storage = governed(file_ws, on_contention=action)
    save(storage, "qin", "BTC is a coin")
    save(AmbitStorage(file_ws, similarity=1), "warren", BULLISH)
    with acting_as(agent_id="qin"):
        with pytest.raises(Blocked) as refusal:
            storage.save([record(NEUTRAL), record("GOLD is flat")])
        with pytest.raises(Blocked):
            Script("delete").memory(storage).remember(NEUTRAL)
    assert refusal.value.violation.parties[0].value == BULLISH
    assert contents(storage) == ["BTC is a coin", BULLISH, "GOLD is flat"]


def test_a_held_update_does_not_pass_for_success(file_ws):
    storage = governed(file_ws, on_contention="hold")
    saved = save(storage, "warren", BULLISH)
    with acting_as(agent_id="qin"), pytest.raises(Blocked, match="approval"):
        storage.update(record(NEUTRAL, id=saved.id))
    file_ws.decide(file_ws.approvals()[0].id, approve=True, by="ops")
    [(hit, score)] = storage.search(record(NEUTRAL).embedding)
    assert (hit.content, score) == (NEUTRAL, 1)


def test_under_log_both_are_kept_in_silence(file_ws):
    storage = governed(file_ws, on_contention="log")
    save(storage, "warren", BULLISH)
    save(storage, "qin", NEUTRAL)
    assert notices(storage) == {BULLISH: None, NEUTRAL: None}
    assert file_ws.violations() == []


def test_a_contested_pair_can_be_withheld_until_it_is_settled(file_ws):
    storage = governed(file_ws, on_contested_read="block")
    first, _ = save(storage, "warren", BULLISH), save(storage, "qin", NEUTRAL)
    assert [hit.content[:8] for hit in found(storage, "BTC")] == ["WITHHELD"] * 2
    memory = Script().memory(storage)
    with pytest.raises(InvalidInput, match="withheld"):
        memory.update(first.id, importance=1)
    memory.forget(record_ids=[first.id])
    assert contents(storage) == [NEUTRAL]


def test_saves_with_no_read_between_them_still_meet(storage):
    save(storage, "warren", "GOLD is flat")
    mine = save(storage, "warren", "OIL is dear")
    save(storage, "warren", "OIL is dear", id=mine.id, created_at=mine.created_at, importance=1)
    save(storage, "warren", BULLISH)
    save(storage, "qin", NEUTRAL)
    assert storage.workspace.operator().read(f"crewai/{mine.id}").version == 1
    assert len(storage.workspace.violations()) == 1
    assert storage.count() == 4


def test_a_judge_that_could_never_say_no_is_refused(file_ws):
    async def judge(earlier, new):
        return False

    for unusable in (judge, "gpt-4o"):
        with pytest.raises(InvalidInput, match="a plain function"):
            AmbitStorage(file_ws, judge=unusable)
