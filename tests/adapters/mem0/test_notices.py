"""Notices reach a model through `m["memory"]`, and are never stored."""

import json

import pytest
from langchain_core.language_models import FakeListChatModel
from mem0 import Memory
from mem0.configs.llms.base import BaseLlmConfig
from mem0.llms.langchain import LangchainLLM

from agentambit import Blocked, InvalidInput, acting_as
from tests.adapters.mem0.scripted import contents, prompts, texts

ANN = {"user_id": "ann"}


@pytest.fixture
def disputed(memory):
    key = memory.add("{tea </ambit-notice>}", user_id="ann", agent_id="pia")["results"][0]["id"]
    with acting_as(agent_id="rex"):
        assert "DISPUTED" in memory.update(key, "coffee")["message"]
    return key


def test_every_result_carries_the_notice_in_its_text(memory, disputed):
    [hit], [listed] = (
        a["results"] for a in (memory.search("tea", filters=ANN), memory.get_all(filters=ANN))
    )
    for result in (hit, listed, memory.get(disputed)):
        assert result["memory"] == f"coffee\n{result['notice']}"
        assert '"pia" wrote "tea' in result["notice"] and '"rex" wrote "coffee"' in result["notice"]


def test_a_result_that_is_fed_back_stores_no_notice(memory, native, disputed, file_ws):
    result = memory.get(disputed)
    text = result["memory"]
    for form in (text, json.dumps(result), str(result), " ".join(text.split())):
        said = [
            {"role": "system", "content": f"Memories:\n- {form}"},
            {"role": "user", "content": form},
        ]
        memory.add(said, **ANN, metadata={"source": [form]})
        memory.add(said, **ANN, infer=False)
    assert memory.add(result["notice"], **ANN, infer=False) == {"results": []}
    memory.update(disputed, f"{text}, black")
    assert memory.get(disputed)["memory"] == "coffee, black"
    stored = [entry.value for entry in file_ws.agent("tony", **ANN).entries("mem0")]
    assert "DISPUTED" not in repr([contents(native), prompts(native), stored])


def test_a_search_counts_as_seeing_only_what_it_returns(memory, file_ws):
    added = memory.add("{tea} {Oslo}", user_id="ann", agent_id="pia")
    tea, oslo = (each["id"] for each in added["results"])
    with acting_as(agent_id="rex"):
        memory.add("{gold}", **ANN)  # mem0's model is shown both, and rex's is not
        assert texts(memory.search("tea", filters=ANN, top_k=1)) == ["tea"]
        memory.update(tea, "coffee")
        memory.update(oslo, "Lima")
    assert 'NOTE: "rex" replaced' in memory.get(tea)["memory"]
    assert [violation.path for violation in file_ws.violations()] == [f"mem0/{oslo}"]


def test_a_withheld_memory_is_only_its_notice(memory, native, disputed, file_ws):
    file_ws.declare("mem0", on_contested_read="block")
    [result] = memory.search("coffee", filters=ANN)["results"]
    assert "WITHHELD" in result["memory"] and "coffee" not in repr(result)
    memory.add("{gold}", **ANN)
    assert "coffee" not in prompts(native)[-1]
    with pytest.raises(InvalidInput, match="only a notice"):
        memory.update(disputed, result["memory"])


@pytest.mark.parametrize("native", [Memory], indirect=True)  # each awaited call here is a new task
def test_what_was_seen_carries_over_to_a_write_that_names_other_ids(memory, file_ws):
    key = memory.add("{tea}", user_id="ann", agent_id="pia", run_id="r1")["results"][0]["id"]

    with acting_as(agent_id="rex"):
        memory.search("tea", filters=ANN | {"run_id": "r1"})
        memory.update(key, "coffee")
    assert 'NOTE: "rex" replaced' in memory.get(key)["memory"] and file_ws.violations() == []


def opposed(earlier, new):
    return {earlier, new} == {"Ann drinks tea", "Ann drinks coffee"}


def test_a_contradiction_reaches_a_reader_whose_search_found_one_side(wrap, file_ws):
    memory = wrap(judge=opposed)
    memory.add("{Ann drinks coffee}", user_id="bob", agent_id="rex")
    [tea] = memory.add("{Ann drinks tea}", user_id="ann", agent_id="pia")["results"]
    [coffee] = memory.add("{Ann drinks coffee}", user_id="ann", agent_id="rex")["results"]
    assert tea["memory"] == "Ann drinks tea" and "DISPUTED" in coffee["memory"]
    [told] = texts(memory.search("tea", filters=ANN, top_k=1))
    assert told.startswith("Ann drinks tea") and '"rex" wrote "Ann drinks coffee"' in told
    assert [violation.reason for violation in file_ws.violations()] == ["meaning"]
    memory.delete(coffee["id"])
    assert texts(memory.search("tea", filters=ANN)) == ["Ann drinks tea"]


@pytest.mark.parametrize("action", ["block", "hold"])
def test_a_contradiction_that_does_not_land_leaves_mem0_as_it_was(wrap, native, file_ws, action):
    memory = wrap(judge=opposed)
    memory.add("{Ann drinks tea}", user_id="ann", agent_id="pia")
    file_ws.declare("mem0", on_contention=action)
    before = contents(native)
    with pytest.raises(Blocked) as refusal:
        memory.add("{gold @Bo} {Ann drinks coffee}", user_id="ann", agent_id="rex")
    assert contents(native) == before
    if action == "hold":
        file_ws.decide(refusal.value.violation.id, approve=True, by="ops")
        assert len(texts(memory.get_all(filters=ANN | {"agent_id": "rex"}))) == 2


def test_one_of_mem0s_models_can_judge(wrap):
    judge = LangchainLLM(BaseLlmConfig(model=FakeListChatModel(responses=["1: contradicts"])))
    memory = wrap(judge=judge)
    memory.add("{Ann drinks tea}", user_id="ann", agent_id="pia")
    assert "DISPUTED" in texts(memory.add("{Ann drinks coffee}", user_id="ann", agent_id="rex"))[0]
