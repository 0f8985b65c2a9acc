import asyncio
import random

import pytest
from agent_framework import (
    FileAccessProvider,
    FileMemoryProvider,
    InMemoryAgentFileStore,
    create_harness_agent,
)

from agentambit import acting_as
from agentambit_agent_framework import AmbitFileStore
from tests.adapters.agent_framework.scripted import Model, agent, call, run

PLAN = "# Plan\ndatabase: ?\n\nowner: ann\n\ncache: ?\n"
READ = call("file_memory_read", file_name="plan.md")


def writes(content, name="plan.md", **more):
    return call("file_memory_write", file_name=name, content=content, **more)


def after(other, reply):
    """The `other` agent runs while this model is thinking."""

    async def think():
        await run(other)
        return reply

    return think


@pytest.fixture
def store(file_ws):
    return AmbitFileStore(file_ws)


@pytest.fixture
def member(store):
    files = FileMemoryProvider(store, scope="team")
    return lambda name, *replies: agent(name, *replies, providers=[files])


async def answer(store, method, *arguments, **options):
    try:
        result = await getattr(store, method)(*arguments, **options)
    except (OSError, ValueError) as error:
        return type(error)
    return sorted(str(each.to_dict()) for each in result) if isinstance(result, list) else result


async def test_it_answers_as_the_stock_store_does(ws):
    ours, stock, chance = AmbitFileStore(ws), InMemoryAgentFileStore(), random.Random(7)
    paths = ["a", "b.md", "a/b.md", "a//c", "a\\c/d", "ab", "é 1%", "", "../x", "/a", "a/", "a/./b"]
    for _ in range(250):
        path, flag = chance.choice(paths), chance.random() < 0.5
        text, glob = chance.choice(["", "One\r\ntwo\n", "three"]), chance.choice([None, "*.MD"])
        method, *arguments, options = chance.choice(
            [
                *[("write", path, text, {"overwrite": flag})] * 2,
                ("search", path, chance.choice(["one$", "^", "t.o"]), glob, {"recursive": flag}),
                *((name, path, {}) for name in ("read", "delete", "file_exists", "list_children")),
                *((name, path, {}) for name in ("create_directory", "delete_directory")),
            ]
        )
        answers = [await answer(each, method, *arguments, **options) for each in (ours, stock)]
        assert answers[0] == answers[1], (method, arguments, options)
    assert ws.violations() == []


async def test_the_index_and_the_sidecars_raise_no_alarm(member, file_ws):
    authors = [
        member(name, writes("the same", description=f"by {name}"), writes(name, f"{name}.md"))
        for name in ("warren", "qin", "pia")
    ]
    await asyncio.gather(*map(run, authors))
    await run(member("qin", writes("the same")))
    await run(tony := member("tony", call("file_memory_ls"), READ))
    assert all(f"**{name}.md**" in tony.client.prompt for name in ("warren", "qin", "pia"))
    assert "DISPUTED" not in tony.client.prompt and "NOTE" not in tony.client.prompt
    assert file_ws.violations() == [] == file_ws.disputes()


@pytest.mark.parametrize("look", [READ, call("file_memory_grep", regex_pattern="btc")])
async def test_the_next_model_hears_of_a_blind_overwrite(member, file_ws, stream, look):
    await run(member("warren", writes("BTC looks bullish")), stream=stream)
    await run(qin := member("qin", writes("BTC looks neutral")), stream=stream)
    await run(tony := member("tony", look), stream=stream)
    for prompt in (qin.client.prompt, tony.client.prompt):
        assert "DISPUTED" in prompt and "bullish" in prompt and "warren" in prompt
    [violation] = file_ws.violations()
    assert [party.agent_id for party in violation.parties] == ["warren", "qin"]


async def test_two_agents_edits_of_one_file_both_survive(member, store, file_ws):
    await store.write("team/plan.md", PLAN)
    warren = member("warren", READ, writes(PLAN.replace("database: ?", "database: Postgres")))
    qin = member("qin", READ, after(warren, writes(PLAN.replace("cache: ?", "cache: Redis"))))
    await run(qin)
    merged = await store.read("team/plan.md")
    assert "Postgres" in merged and "Redis" in merged
    assert "merged" in qin.client.prompt.lower()
    assert file_ws.violations() == []


async def test_edits_in_place_raise_nothing(member, store, file_ws):
    await store.write("team/plan.md", PLAN)
    edits = {"warren": ("database: ?", "database: Postgres"), "qin": ("cache: ?", "cache: Redis")}
    for name, (old, new) in edits.items():
        edit = call("file_memory_replace", file_name="plan.md", old_string=old, new_string=new)
        await run(member(name, edit))
    assert "?" not in await store.read("team/plan.md")
    assert file_ws.violations() == []


async def test_a_refused_write_tells_the_model_what_it_missed(member, store, file_ws):
    await run(member("warren", writes("BTC looks bullish")))
    file_ws.declare("agent-framework-files", on_contention="block")
    await run(qin := member("qin", writes("BTC looks neutral")))
    assert "Could not write" in qin.client.results[0] and "bullish" in qin.client.prompt
    assert await store.read("team/plan.md") == "BTC looks bullish"


async def test_projects_share_no_file_and_raise_no_alarm(member, file_ws):
    for project in ("alpha", "beta"):
        looks = READ, call("file_memory_ls"), call("file_memory_grep", regex_pattern=".")
        with acting_as(project_id=project):
            await run(warren := member("warren", *looks, writes(project, description=project)))
        assert "alpha" not in warren.client.prompt or project == "alpha"
    assert file_ws.violations() == []


async def test_a_file_that_is_only_named_like_the_index_is_guarded(store, file_ws):
    files = FileAccessProvider(store, disable_write_tool_approval=True)
    for name in ("warren", "qin"):
        write = call("file_access_write", file_name="memories.md", content=name, overwrite=True)
        await run(agent(name, write, providers=[files]))
    assert [violation.type for violation in file_ws.violations()] == ["contention"]


async def test_lines_that_a_model_was_not_shown_are_not_seen(store, file_ws):
    files = FileAccessProvider(
        store, disable_write_tool_approval=True, disable_readonly_tool_approval=True
    )
    look = call("file_access_read_lines", file_name="plan.md", start_line=1, end_line=1)
    for name, steps in {"warren": [], "qin": [look]}.items():
        text = f"# Plan\nowner: {name}\n"
        write = call("file_access_write", file_name="plan.md", content=text, overwrite=True)
        await run(agent(name, *steps, write, providers=[files]))
    assert [violation.type for violation in file_ws.violations()] == ["contention"]


async def test_the_harness_agent_takes_it(store, file_ws):
    warren = create_harness_agent(Model(writes("bullish")), name="warren", file_memory_store=store)
    await run(warren, session=warren.create_session(session_id="chat"))
    assert file_ws.agent("tony").read("agent-framework-files/chat/plan.md").agent_id == "warren"


@pytest.mark.parametrize(
    "pattern", ["(a|aa)+$", "(?:(?:a{999}){999}){999}", "(" * 60 + "a" + ")+" * 60, "a" * 300]
)
async def test_no_pattern_hangs_a_search(store, pattern, monkeypatch):
    monkeypatch.setattr("agent_framework._harness._file_access._SEARCH_TIMEOUT_SECONDS", 0.2)
    await store.write("long.txt", "a" * 80 + "!")
    with pytest.raises(ValueError, match=r"(?i)pattern|regex"):
        await store.search("", pattern)
