"""Which workspace, project and user a part of this adapter serves."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from agentambit import InvalidInput
from agentambit.adapting import Binding, IdSource, WorkspaceLike
from agentambit_crewai.runtime import Inputs, current_call

KickoffId = IdSource | Callable[[Inputs], str | None]
"""An id, a function that returns it, or a function of the kickoff's inputs."""


@dataclass
class Installed:
    """What `install` was given. A part that is told nothing must not land in another project."""

    workspace: WorkspaceLike = None
    project_id: KickoffId = None
    user_id: KickoffId = None

    def use(self, workspace: WorkspaceLike, project_id: KickoffId, user_id: KickoffId) -> None:
        self.workspace, self.project_id, self.user_id = workspace, project_id, user_id


installed = Installed()


def bind(
    namespace: str,
    workspace: WorkspaceLike,
    project_id: KickoffId,
    user_id: KickoffId,
    *,
    inputs: Callable[[], Inputs | None] = lambda: current_call().inputs,
    **options: Any,
) -> Binding:
    return Binding(
        namespace,
        workspace or installed.workspace,
        _id_source(project_id or installed.project_id, inputs),
        _id_source(user_id or installed.user_id, inputs),
        **options,
    )


def bind_once_installed(*args: Any, **kwargs: Any) -> Callable[[], Binding]:
    """For what is made on import. If `install` has yet to be called, wait until the first use."""
    binding = cache(partial(bind, *args, **kwargs))
    if installed.workspace is not None:
        binding()
    return binding


def _id_source(given: KickoffId, inputs: Callable[[], Inputs | None]) -> IdSource:
    """Turn a function of the kickoff's inputs into one that `Binding` can ask."""
    if not callable(given):
        return given
    function: Callable[..., str | None] = given
    try:
        inspect.signature(function).bind()
    except TypeError:
        pass
    except ValueError:  # a built-in without a signature, such as `ContextVar.get`
        return function
    else:
        return function

    def from_inputs() -> str | None:
        known = inputs()
        try:
            return None if known is None else function(known)
        except KeyError as error:
            raise InvalidInput(
                f"the project or user comes from the input {error}, which this kickoff lacks"
            ) from None

    return from_inputs
