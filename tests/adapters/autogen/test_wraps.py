import asyncio

import pytest
from autogen_core.memory import ListMemory, Memory, MemoryContent, MemoryMimeType, MemoryQueryResult
from autogen_ext.memory.canvas import TextCanvasMemory

from agentambit import Blocked, InvalidInput, Unavailable, ViolationType, acting_as
from agentambit_autogen import AmbitMemory, attach
from tests.adapters.autogen.scripted import MEMORY, agent, recalled, sets, team, text
from tests.support.server import serving_quickly


class WordMemory(Memory):
    """Ranks by shared words. Like real stores, it alters text and takes only some content."""

    def __init__(self):
        self.content, self.down = [], False

    update_context = clear = close = None  # Ambit must not call the first two

    async def add(self, content, cancellation_token=None):
        await asyncio.to_thread(self.check)
        if not isinstance(content.content, str):
            raise ValueError("text only")
        self.content.append(content.model_copy(update={"content": content.content.lower()}))

    async def query(self, query="", cancellation_token=None, top_k=2, **kwargs):
        await asyncio.to_thread(self.check)
        words = set(query.lower().split())

        def scored(each):
            own = set(each.content.split())
            score = len(words & own) / len(words | own)
            return each.model_copy(update={"metadata": {**(each.metadata or {}), "score": score}})

        ranked = sorted(map(scored, self.content), key=lambda each: -each.metadata["score"])
        return MemoryQueryResult(results=ranked[:top_k])

    def check(self):
        if self.down:
            raise ConnectionError("the index is down")


class FixedMemory(WordMemory):
    """Has no way to be asked for more hits."""

    async def query(self, query="", cancellation_token=None, **kwargs):
        return await super().query(query)


async def fill(memory, project, *notes):
    with acting_as(project_id=project):
        for note in notes:
            await memory.add(text(note))


async def test_the_wrapped_memory_ranks_and_foreign_hits_do_not_crowd_out_ones_own(ws):
    memory = AmbitMemory(workspace=ws, wraps=WordMemory())
    await fill(memory, "alpha", *(f"tea budget plan {n}" for n in range(12)))
    await fill(memory, "beta", "Tea or coffee", "Tea budget is small today", "Weather")
    with acting_as(project_id="beta"):
        assert await recalled(memory, "tea budget") == [
            "Tea budget is small today",
            "Tea or coffee",
        ]
        assert await recalled(memory, "tea budget", top_k=1) == ["Tea budget is small today"]
    assert ws.violations() == []


async def test_a_memory_that_cannot_be_asked_for_more_is_topped_up(file_ws):
    memory = AmbitMemory(workspace=file_ws, wraps=FixedMemory())
    await fill(memory, "alpha", "tea one", "tea two")
    await fill(memory, "beta", "old", "newer", "newest")
    with acting_as(project_id="beta"):
        assert await recalled(memory, "tea") == ["newest", "newer"]


async def test_a_strong_foreign_best_hit_is_one_bleed_a_day(file_ws):
    memory = AmbitMemory(workspace=file_ws, wraps=WordMemory())
    await fill(memory, "larch", "the budget")
    with acting_as(project_id="maple"):
        for _ in range(3):
            assert await recalled(memory, "the budget") == []
    [bleed] = file_ws.violations()
    assert bleed.type is ViolationType.BLEED
    assert [party.project_id for party in bleed.parties] == ["larch", "maple"]

    file_ws.declare(MEMORY, on_bleed="block")
    memory = AmbitMemory(workspace=file_ws, wraps=WordMemory())
    await fill(memory, "larch", "the budget again")
    with acting_as(project_id="oak"), pytest.raises(Blocked):
        await memory.query("the budget again")


async def test_tool_writes_are_searchable_and_a_hit_tells_of_the_dispute(file_ws):
    memory = AmbitMemory(workspace=file_ws, wraps=WordMemory())
    tam = agent("tam", memory=[memory])
    await team(
        agent("pia", sets("venue", "Oslo venue"), tools=memory.tools()),
        agent("rex", sets("venue", "Lima venue"), tools=memory.tools()),
        tam,
    ).run(task="go")
    assert '"pia" wrote "Oslo venue"' in tam.model.seen[-1][-2].content
    [hit] = (await memory.query("venue")).results
    assert hit.content == "Lima venue" and "DISPUTED" in hit.metadata["ambit_notice"]


async def test_a_hit_counts_as_read_and_a_superseded_copy_is_hidden(file_ws):
    index = WordMemory()
    pia, rex = (AmbitMemory(MEMORY, name, file_ws, index) for name in ("pia", "rex"))
    await pia.add(text("venue Oslo"), key="venue")
    assert await recalled(rex, "venue") == ["venue Oslo"]
    await rex.add(text("venue Lima"), key="venue")
    assert await recalled(pia, "venue oslo") == ["venue Lima"]
    assert file_ws.violations() == []


async def test_the_two_agree_again_after_the_wrapped_memory_failed(file_ws):
    index = WordMemory()
    memory = AmbitMemory(workspace=file_ws, wraps=index)
    index.down = True
    with pytest.raises(Unavailable, match="Ambit has the write"):
        await memory.add(text("likes tea"))
    pia = agent("pia", memory=[memory])
    await team(pia).run(task="tea")
    assert "memory is unavailable" in pia.model.prompt
    index.down = False
    assert await recalled(memory, "tea") == ["likes tea"]
    assert len(index.content) == 1


async def test_content_that_the_wrapped_memory_refuses_is_indexed_as_text(file_ws):
    memory = AmbitMemory(workspace=file_ws, wraps=WordMemory())
    await memory.add(MemoryContent(content={"drink": "tea"}, mime_type=MemoryMimeType.JSON))
    assert await recalled(memory, "tea") == [{"drink": "tea"}]


async def test_older_records_belong_to_the_default_scope_until_adopted(file_ws, caplog):
    index = ListMemory(memory_contents=[text("old tea", team="a"), text("old coffee")])
    default, alpha = (
        AmbitMemory(workspace=file_ws, wraps=index, project_id=p) for p in (None, lambda: "a")
    )
    assert await recalled(alpha) == await recalled(alpha) == []
    assert caplog.text.count("the wrapped store") == 1
    assert await recalled(default) == ["old tea", "old coffee"]

    def theirs(content):
        return (content.metadata or {}).get("team") == "a"

    assert len((await alpha.adopt("a", only=theirs, dry_run=True)).adopted) == 1
    assert await recalled(alpha) == []
    await alpha.adopt("a", only=theirs)
    assert (await recalled(alpha), await recalled(default)) == (["old tea"], ["old coffee"])


async def test_a_record_added_behind_ambits_back_is_by_external(file_ws):
    index = ListMemory()
    memory = AmbitMemory(workspace=file_ws, wraps=index)
    await memory.add(text("ours"))
    await index.add(text("theirs"))
    assert await recalled(memory) == ["ours", "theirs"]
    authors = {entry.value: entry.agent_id for entry in file_ws.agent("pia").entries(MEMORY)}
    assert authors == {"ours": "app", "theirs": "external"}


async def test_clear_never_reaches_another_scopes_records(file_ws):
    memory = AmbitMemory(workspace=file_ws, wraps=ListMemory(memory_contents=[text("old")]))
    await fill(memory, "alpha", "alpha's")
    await fill(memory, "default", "default's")
    with acting_as(project_id="default"):
        await memory.clear()
        assert await recalled(memory) == []
    with acting_as(project_id="alpha"):
        assert await recalled(memory) == ["alpha's"]


async def test_more_callers_than_threads_do_not_deadlock(file_ws):
    memory = AmbitMemory(workspace=file_ws, wraps=WordMemory())
    async with asyncio.timeout(60):
        await asyncio.gather(*(memory.add(text(f"note {n}")) for n in range(40)))
    assert len(await recalled(memory, "note", top_k=100)) == 40


def test_it_creates_no_workspace():
    with pytest.raises(Unavailable, match="will not create"):
        AmbitMemory(wraps=ListMemory())


async def test_an_agent_works_through_a_server_with_its_own_token(file_ws):
    index = WordMemory()
    await AmbitMemory(workspace=file_ws, wraps=index, project_id="alpha").add(text("tea"))
    with (
        serving_quickly(file_ws) as served,
        served.open(served.token("pia", project_id="beta")) as remote,
    ):
        memory = AmbitMemory(workspace=remote, wraps=index)
        for script in ([sets("k", "green tea")], []):
            pia = agent("pia", *script, tools=memory.tools(), memory=[memory])
            await attach(pia, workspace=remote, project_id="beta", session_id="s1")
            await pia.run(task="tea")
    [ours] = [m.content for m in pia.model.seen[-1] if getattr(m, "source", "") == "ambit"]
    assert ours.splitlines()[1:] == [f'- "{MEMORY}/k" by "pia": "green tea"']
    assert "Saved" in pia.model.prompt


async def test_an_erased_memory_reaches_nobody_even_where_its_copy_has_to_stay(file_ws):
    index = WordMemory()
    await index.add(text("older secret"))
    memory = AmbitMemory(workspace=file_ws, wraps=index)
    await memory.add(text("newer secret"))
    assert len(await recalled(memory, "secret")) == 2
    assert file_ws.erase(project_id="another").unreadable == []
    [left] = file_ws.erase(project_id="default").unreadable
    assert left.startswith("a wrapped WordMemory")
    for each in (memory, AmbitMemory(workspace=file_ws, wraps=index)):
        assert (await each.adopt("alpha")).adopted == []
        assert await recalled(each, "secret") == []


async def test_erasing_removes_the_copies_from_a_memory_that_allows_it(file_ws):
    index = ListMemory(memory_contents=[text("adopted"), text("unassigned")])
    memory = AmbitMemory(workspace=file_ws, wraps=index)
    await memory.adopt("alpha", only=lambda content: content.content == "adopted")
    await fill(memory, "alpha", "alpha's")
    with acting_as(project_id="beta"):
        for note in ("draft", "final"):
            await memory.add(text(note), key="plan")
    assert memory.purge() == 1
    erased = file_ws.erase(project_id="alpha")
    assert (erased.wrapped, erased.unreadable) == (2, [])
    assert [each.content for each in index.content] == ["unassigned", "final"]


async def test_adopt_assigns_each_record_by_its_metadata(file_ws):
    held = [text("tea", user="ann"), text("coffee", user="bob"), text("nobody's")]
    memory = AmbitMemory(workspace=file_ws, wraps=ListMemory(memory_contents=held))
    await memory.adopt(by=lambda each: each.metadata and {"user_id": each.metadata["user"]})
    for user, drink in ("ann", "tea"), ("bob", "coffee"):
        with acting_as(user_id=user):
            assert await recalled(memory) == [drink]


async def test_clear_removes_the_callers_copies_from_the_wrapped_memory(file_ws):
    index = ListMemory(memory_contents=[text("unassigned")])
    memory = AmbitMemory(workspace=file_ws, wraps=index)
    await fill(memory, "alpha", "alpha's")
    await fill(memory, "beta", "beta's")
    with acting_as(project_id="alpha"):
        await memory.clear()
    assert [each.content for each in index.content] == ["unassigned", "beta's"]


def test_a_memory_that_would_be_silently_emptied_is_not_wrapped(file_ws):
    with pytest.raises(InvalidInput, match="TextCanvasMemory cannot be wrapped"):
        AmbitMemory(workspace=file_ws, wraps=TextCanvasMemory())


@pytest.mark.parametrize("kind", [ListMemory, WordMemory])
async def test_a_seed_that_moves_is_not_taken_for_a_bleed(file_ws, kind):
    wrapped = kind()
    for _ in range(2):
        memory = AmbitMemory(workspace=file_ws, wraps=wrapped)
        await memory.add(text("likes tea"))
        pia = await attach(agent("pia", memory=[memory]), file_ws, "alpha")
        await pia.run(task="likes tea")
        assert "note-" in pia.model.prompt
    assert file_ws.violations() == []
    assert kind is WordMemory or len(wrapped.content) == 1  # only some can remove a record
