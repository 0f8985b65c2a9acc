"""Whose memories a reset is for. CrewAI asks for all to go, and only the call stack says whose."""

from __future__ import annotations

import re
import sys
from inspect import unwrap
from pathlib import Path

from crewai import Crew
from crewai.memory.unified_memory import Memory
from crewai.memory.utils import sanitize_scope_name
from crewai.utilities import reset_memories

from agentambit import InvalidInput
from agentambit_crewai import installed
from agentambit_crewai.index import Indexed, Wanted
from agentambit_crewai.internals import CREWAI, callers
from agentambit_crewai.records import folder

CREWAI.require(Memory, "reset_all")
CREWAI.require(Crew, "reset_memories")
CREWAI.require(reset_memories, "_reset_flow_memory", "reset_memories_command")
_RESET_ALL = unwrap(Memory.reset_all).__code__
_PROJECT_MODULES = "crew_module", "flow_module"
"""The names under which the command loads `crew.py` and `main.py`."""


def refuse_command_without_install() -> None:
    """Stop `crewai reset-memories` in a project that calls `install` only when it runs."""
    command = reset_memories.reset_memories_command.__code__
    if (
        installed.binding
        or installed.shadowing
        or all(frame.f_code is not command for frame in callers())
    ):
        return
    for name in _PROJECT_MODULES:
        path = getattr(sys.modules.get(name), "__file__", None)
        source = Path(path).read_bytes() if path else b""
        if b"agentambit_crewai" in source and re.search(rb"\binstall\b", source):
            raise InvalidInput(
                f"{path} puts Ambit behind this memory only when it runs, so nothing was reset: "
                "call install(...) at the top level of that file, or add "
                "[tool.agentambit.crewai] to pyproject.toml"
            )


def memories_of_resetting() -> Wanted | None:
    """The memories of the crew or Flow that is being reset, if one is."""
    root = None
    for frame in callers():
        if frame.f_code is _RESET_ALL:
            root = folder(frame.f_locals["self"].root_scope)
        elif root and frame.f_code is Crew.reset_memories.__code__:
            crew = frame.f_locals["self"]
            name = crew.name or "crew"
            # `@CrewBase` names a crew after its memory is made, which is made anew at kickoff.
            own = f"/crew/{sanitize_scope_name(name)}/" if crew.memory is True else root
            return _memories(name, own, root)
        elif root and frame.f_code is reset_memories._reset_flow_memory.__code__:
            return _memories(None, root, root)
    return None


def _memories(crew: str | None, own: str, shared: str) -> Wanted:
    """Those under its `own` root that no other crew saved, and its own under the `shared`."""

    def wanted(row: Indexed) -> bool:
        if crew and row.crew:
            return row.crew == crew and row.folder.startswith((own, shared))
        others = own == "/" and row.folder.startswith(("/crew/", "/flow/"))
        return row.folder.startswith(own) and not others

    return wanted
