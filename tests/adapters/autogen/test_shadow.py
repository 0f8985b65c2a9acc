"""A team whose memory is in shadow, beside the same team on its bare memory."""

import re
from contextlib import nullcontext

import pytest
from autogen_core.memory import ListMemory

from agentambit import acting_as
from agentambit_autogen import AmbitMemory
from tests.adapters.autogen.scripted import agent, call, recalled, team, text, writes


async def story(memory, acting_as=acting_as):
    """Returns the prompts, the messages and the saved state of one team that serves two clients."""

    async def remember(fact: str) -> str:
        await memory.add(text(fact))
        return "saved"

    await memory.add(text("Use metric units", category="preferences"))
    warren = agent("warren", call("remember", fact="BTC is up"), memory=[memory], tools=[remember])
    desk, said = team(warren, tony := agent("tony", memory=[memory])), []
    for project in "alpha", "beta":
        with acting_as(project_id=project):
            said += (await desk.run(task=f"Report for {project}")).messages
    state = re.sub(r"'(id|created_at)': [^,]*", "", str(await desk.save_state()))
    return [tony.model.seen, warren.model.seen], [each.to_text() for each in said], state


@pytest.mark.parametrize("has_workspace", [True, False])
async def test_prompts_messages_and_saved_state_are_autogens_own(file_ws, tmp_path, has_workspace):
    workspace, bare, wrapped = file_ws if has_workspace else tmp_path, ListMemory(), ListMemory()
    memory = AmbitMemory(workspace=workspace, wraps=wrapped, shadow=True)
    assert await story(memory) == await story(bare, lambda project_id: nullcontext())
    assert wrapped.content == bare.content
    if has_workspace:
        assert [(e.agent_id, e.project_id) for e in writes(file_ws)][1:] == [("warren", "alpha")]
        await memory.adopt(observed=True)
        enforcing = AmbitMemory(workspace=file_ws, wraps=wrapped)
        for project, expected in ("alpha", ["BTC is up"]), ("beta", []):
            with acting_as(project_id=project):
                assert await recalled(enforcing) == expected


async def test_projects_that_wrote_the_same_text_both_keep_it(file_ws):
    memory = AmbitMemory(workspace=file_ws, wraps=(own := ListMemory()), shadow=True)
    for project in "alpha", "beta":
        with acting_as(project_id=project):
            await memory.add(text("Use metric units"))
    done = await memory.adopt(observed=True)
    assert (done.adopted, len(done.shared), len(own.content)) == ([], 1, 2)

    enforcing = AmbitMemory(workspace=file_ws, wraps=own)
    for project, count in ("alpha", 1), ("beta", 1), ("gamma", 0):
        with acting_as(project_id=project):
            assert await recalled(enforcing) == ["Use metric units"] * count
