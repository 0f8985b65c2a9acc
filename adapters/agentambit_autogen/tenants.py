"""What a team keeps between runs, when it goes on to another project or user."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from functools import cache

from autogen_core.memory import Memory

from agentambit import InvalidInput, acting_as
from agentambit.adapting import DEFAULT, Acting, Binding, in_shadow, shadow_of
from agentambit.model.names import digest
from agentambit_autogen.members import Member, Runner, forget, is_a, parts_of, tools_of
from agentambit_autogen.memory import AmbitMemory
from agentambit_autogen.tools import AmbitTool

log = logging.getLogger("agentambit")
HOOKS = "_ambit"
"""The attribute that `attach` gives each member."""
TENANT = "_ambit_tenant"
"""The attribute that says whose transcript a member holds."""
TURNS = "_ambit_turns"
"""The attribute that lists the tenant of each turn that a member is in the middle of."""
_HOSTED = "keeps its thread and files with its provider, where Ambit cannot keep them apart"
_UNGOVERNED = {
    "ChatCompletionCache": "keeps replies, which an erasure does not reach",
    "OpenAIAssistantAgent": _HOSTED,
    "OpenAIAgent": _HOSTED,
    "AzureAIAgent": _HOSTED,
    "MultimodalWebSurfer": "keeps its browser's cookies and downloads for every project and user",
    "CodeExecutor": "keeps its working folder for every project and user",
}


def memories_of(everyone: list[Member]) -> list[AmbitMemory]:
    parts = (part for member in everyone for part in parts_of(member.runner))
    memories = (part for part in parts if is_a(part, AmbitMemory))
    return list(dict.fromkeys(memory for memory in memories if not shadow_of(memory)))


def is_in_shadow(everyone: list[Member]) -> bool:
    """Whether a run is to be left as AutoGen has it: it is in shadow, and no part enforces."""
    if bindings_of(everyone) or any(_is_attached(member.runner) for member in everyone):
        return False
    parts = (part for member in everyone for part in parts_of(member.runner))
    return in_shadow() or any(is_a(part, AmbitMemory) for part in parts)


def bindings_of(everyone: list[Member]) -> list[Binding]:
    tools = [t for member in everyone for t in tools_of(member.runner) if isinstance(t, AmbitTool)]
    parts: list[AmbitMemory | AmbitTool] = [*memories_of(everyone), *tools]
    return list(dict.fromkeys(part._binding for part in parts))


def tenant_of(everyone: list[Member], bindings: list[Binding], ids: Acting) -> str:
    """A digest of whom a run is for. Its memories and tools may name more than its `ids` do."""
    with acting_as(project_id=ids.project_id, user_id=ids.user_id):
        for memory in memories_of(everyone):
            memory._begin_run()
        pairs = {_ids_of(binding) for binding in bindings} or {(ids.project_id, ids.user_id)}
    named = {(project or DEFAULT, user or DEFAULT) for project, user in pairs} - {(DEFAULT,) * 2}
    return digest(sorted(named)) if named else ""


async def hand_over(everyone: list[Member], tenant: str) -> None:
    """Drop a transcript that is anyone's but this tenant's, or refuse one that is attached."""
    root = everyone[0].runner
    if not _is_attached(root):  # an attached delegate changes conversations when it is called
        apart = [m.place for m in everyone if m.standalone and _is_attached(m.runner)]
        everyone = [m for m in everyone if not any(m.place[: len(p)] == p for p in apart)]
    held = {vars(member.runner).get(TENANT) for member in everyone}
    if held == {tenant}:
        return
    if tenant:
        name_ungoverned(everyone)
    if any(each != tenant for m in everyone for each in vars(m.runner).get(TURNS, ())):
        raise InvalidInput(
            f"{root.name!r} is running for another project or user: "
            "build one for each concurrent caller"
        )
    if held - {None, tenant}:
        # A reset would delete the conversation that an attachment has saved.
        if any(_is_attached(member.runner) for member in everyone):
            raise InvalidInput(
                f"{root.name!r} holds the conversation of another project or user than this run "
                f"is for: attach(...) {root.name!r} with the same project_id and user_id as its "
                "memories and tools, or name them with acting_as(...)"
            )
        _say_once(
            f"{root.name!r} is reset when it goes on to another project or user: "
            "attach(...) it with a session_id to keep each one's conversation"
        )
        await forget(everyone)
    for member in everyone:
        vars(member.runner)[TENANT] = tenant


def _is_attached(runner: Runner) -> bool:
    return getattr(vars(runner).get(HOOKS), "own", None) is not None


def _ids_of(binding: Binding) -> tuple[str | None, str | None]:
    try:
        handle = binding.handle()
    except InvalidInput:  # it names nobody, which its memories and tools will refuse
        return None, None
    return handle.project_id, handle.user_id


def name_ungoverned(everyone: list[Member]) -> None:
    """Warn, once for each kind, of the members' parts that keep something out of Ambit's reach."""
    for member in everyone:
        for part in (member.runner, *parts_of(member.runner)):
            for why in _reasons(type(part)):
                _say_once(f"Ambit does not govern {type(part).__name__}: it {why}")


def _reasons(cls: type) -> Iterator[str]:
    if Memory in cls.__mro__ and AmbitMemory not in cls.__mro__:
        yield "shows every project and user the same memories. Use an AmbitMemory"
    yield from (_UNGOVERNED[base.__name__] for base in cls.__mro__ if base.__name__ in _UNGOVERNED)


@cache
def _say_once(text: str) -> None:
    log.warning("%s", text)
