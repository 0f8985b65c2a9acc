"""`install`, with its arguments taken from a project's `pyproject.toml`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agentambit import InvalidInput
from agentambit.adapting import STRONG, IdSource
from agentambit_crewai.installing import install
from agentambit_crewai.runtime import current_activity

_TABLE = "[tool.agentambit.crewai]"
_OPTIONS = "workspace", "project_id", "user_id", "similarity", "shadow"


def install_from(options: Mapping[str, Any], folder: Path) -> None:
    """Install with the table's `options`. A workspace's path is relative to its `folder`."""
    for name in (name for name in options if name not in _OPTIONS):
        raise InvalidInput(
            f"unknown option {name!r} in {_TABLE}; choose from {', '.join(_OPTIONS)}"
        )
    workspace, similarity = options.get("workspace"), options.get("similarity", STRONG)
    if not isinstance(similarity, int | float):
        raise InvalidInput(f"similarity in {_TABLE} is a number, not {similarity!r}")
    if isinstance(workspace, str) and "://" not in workspace:
        workspace = folder / Path(workspace).expanduser()
    ids = _source(options, "project_id"), _source(options, "user_id")
    install(workspace, *ids, similarity=similarity, shadow=options.get("shadow"))


def _source(options: Mapping[str, Any], name: str) -> IdSource:
    match options.get(name):
        case None | str() as constant:
            return constant
        case {"input": str(key), **others} if not others:
            return _from_input(key, os.environ.get(f"AMBIT_RESET_{name.upper()}"))
        case other:
            raise InvalidInput(
                f'{name} in {_TABLE} is a text or {{ input = "..." }}, not {other!r}'
            )


def _from_input(key: str, outside_runs: str | None) -> IdSource:
    """`crewai reset-memories` has no inputs, so it is told whose memories in another way."""

    def source() -> str | None:
        if (inputs := current_activity().inputs) is None:
            return outside_runs
        if key not in inputs:
            raise InvalidInput(f"{_TABLE} names the input {key!r}, which this run lacks")
        return str(inputs[key])

    return source
