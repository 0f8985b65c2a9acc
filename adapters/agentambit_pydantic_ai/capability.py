"""The capability, which follows runs and puts notices in their prompts."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from pydantic_ai import AgentRunResult
from pydantic_ai.capabilities import (
    AbstractCapability,
    CapabilityOrdering,
    WrapRunHandler,
    WrapToolExecuteHandler,
)
from pydantic_ai.messages import ModelMessage, ModelRequest
from pydantic_ai.models import Model, ModelRequestContext

from agentambit import AmbitError
from agentambit.adapting import (
    Binding,
    IdSource,
    JudgeLike,
    Settings,
    WorkspaceLike,
    hooks_in_shadow,
    off_loop,
)
from agentambit_pydantic_ai.internals import get_current_run_context
from agentambit_pydantic_ai.messages import notice_part, text_of
from agentambit_pydantic_ai.runs import Context, Run, entered, run_of
from agentambit_pydantic_ai.settings import judge_of, new_lender
from agentambit_pydantic_ai.store import stores_of


@dataclass
class AmbitCapability(AbstractCapability[Any]):
    """Tells each model call of the disagreements over what it holds, and orders a run's writes.

    The agent's `AmbitMemoryStore` and tools take from it what they were not given, and so do the
    agents that it runs.

    Args:
        workspace: A `Workspace`, a folder or a server's URL. By default, the nearest one.
        project_id: The project, or a function that returns it and may take the `RunContext`.
            `acting_as` overrides it.
        user_id: The end user, likewise.
        judge: Finds contradictions between statements. It may be a Pydantic AI `Model`.
        shadow: Add no notice of its own. Parts that enforce still give theirs. By default, as
            `AMBIT_SHADOW` says.
    """

    workspace: WorkspaceLike = None
    project_id: IdSource = None
    user_id: IdSource = None
    _: KW_ONLY
    judge: JudgeLike | Model | None = None
    shadow: bool | None = None

    def __post_init__(self) -> None:
        ids = self.project_id, self.user_id
        self._lender = new_lender()
        self._in_shadow = hooks_in_shadow(self, self.shadow)
        judge = None if self._in_shadow and isinstance(self.judge, Model) else judge_of(self.judge)
        self._settings = Settings(self.workspace, *ids, judge).checked()
        if self.workspace is not None and not self._in_shadow:
            self._lender(self._settings)  # so that a mistake is raised now

    def get_ordering(self) -> CapabilityOrdering:
        """Innermost, so that it sees each prompt as the other capabilities have left it."""
        return CapabilityOrdering(position="innermost")

    async def wrap_run(self, ctx: Context, *, handler: WrapRunHandler) -> AgentRunResult[Any]:
        """Follow the run of a `ctx` while its `handler` carries it out."""
        caller = get_current_run_context()
        run = run_of(ctx, caller if caller and caller.run_id != ctx.run_id else None)
        run.settings, run.lender = self._settings.over(run.settings), self._lender
        run.is_briefed = not self._in_shadow
        run.reader += _folders(ctx)  # two tenants' notebooks may meet under one conversation id
        with entered(run, ctx):
            return await handler()

    async def wrap_tool_execute(
        self, ctx: Context, *, handler: WrapToolExecuteHandler, args: dict[str, Any], **_: Any
    ) -> Any:
        """Call a tool's `handler` with its `args`, so that agents it runs belong to this `ctx`."""
        with entered(run_of(ctx), ctx):
            return await handler(args)

    async def prepare_model_request(
        self, ctx: Context, request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Add the notices due in a `ctx` to a `request_context`, and not to the history.

        They go last, which leaves a provider's cache of the prompt's start intact.
        """
        run, messages = run_of(ctx), request_context.messages
        told = run.told(ctx.run_step)
        if self._in_shadow or not (run.standing or told or run.resumed_since) or not messages:
            return request_context
        *earlier, last = messages
        if isinstance(last, ModelRequest) and (
            notices := await off_loop(_due, run, ctx, messages, told)
        ):
            briefed = replace(last, parts=[*last.parts, notice_part(notices)])
            return replace(request_context, messages=[*earlier, briefed])
        return request_context


def _due(run: Run, ctx: Context, messages: list[ModelMessage], told: list[str]) -> list[str]:
    prompt = text_of(messages)
    if run.resumed_since and not run.has_recalled:
        run.has_recalled = True
        with suppress(AmbitError):  # a model call never fails for its notices
            for store, folder in stores_of(ctx):
                files = store.files()
                agent, namespace = files.binding.handle(), files.binding.namespace
                for path in files.paths(f"{folder}/", 1000, True):
                    if path.rpartition("/")[2].removesuffix(".md") in f"MEMORY {prompt}":
                        run.standing.note(None, files.binding, agent, f"{namespace}/{path}")
            for binding in {each() for each in run.tools}:
                run.standing.recall(binding, run.resumed_since)
    call, bindings = run.call(ctx), _bindings(run, ctx)
    return run.standing.due(prompt, [run.reader], told, call, None, bindings, _folders(ctx))


def _folders(ctx: Context) -> tuple[str, ...]:
    return tuple(f"{folder}/" for _, folder in stores_of(ctx))


def _bindings(run: Run, ctx: Context) -> set[Binding]:
    """Those of an agent's memory, or else of the ids that it was given, or else its caller's."""
    found = set(run.used)
    with suppress(AmbitError):
        found.update(store.files().binding for store, _ in stores_of(ctx))
    with suppress(AmbitError):
        found.update(each() for each in run.tools)
    if not found and run.lender and (run.settings.project_id or run.settings.user_id):
        workspaces = {each.workspace for each in run.standing.bindings()}
        return {run.lender(run.around().over(Settings(each))) for each in workspaces}
    return found or (_bindings(*run.outer) if run.outer else found)
