"""`AmbitPlugin`: ADK's state, memory and artifacts, attributed and policy-checked."""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

from google.adk.agents import BaseAgent, Context, InvocationContext, ParallelAgent
from google.adk.events import Event
from google.adk.models.llm_request import LlmRequest
from google.adk.plugins import BasePlugin
from google.adk.runners import Runner
from google.adk.sessions import Session
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_tool import BaseTool
from google.genai import types

from agentambit import AmbitError, InvalidInput
from agentambit.adapting import (
    Adoption,
    Cache,
    Ids,
    IdSource,
    Shadow,
    WorkspaceLike,
    check_observed,
    in_shadow,
    off_loop,
    unadopted,
)
from agentambit.tools import explain
from agentambit_adk import internals, notices, services, stamps
from agentambit_adk.adoption import Adopter
from agentambit_adk.exposure import texts_in
from agentambit_adk.judging import JudgeSource, judge_of
from agentambit_adk.layout import NAMESPACE, fingerprint, governed, plain
from agentambit_adk.opening import open_state
from agentambit_adk.positions import ROUNDS, Actor
from agentambit_adk.run import GovernedRun
from agentambit_adk.scopes import Scopes, enlist, shadowed
from agentambit_adk.shadowing import ShadowRun, StateWatch
from agentambit_adk.tools import AmbitTool
from agentambit_adk.watching import ActiveAgent, WatchedState, active_agent, running, watched
from agentambit_adk.writing import prints, write

log = logging.getLogger("agentambit")
REFUSED = "ambit_refused"
"""In an event's custom metadata: why its state changes were dropped."""
_MAX_REFUSALS_TOLD = 5


class _Delegation(NamedTuple):
    """An `AgentTool` call. Its agent runs in a throwaway session, whose writes are forwarded."""

    run: GovernedRun
    task: str
    written: set[str]


_delegation: ContextVar[_Delegation | None] = ContextVar("agentambit.adk.delegation", default=None)


class AmbitPlugin(BasePlugin):
    """Governs ADK's state, memory service and artifacts. Put it first in `App(plugins=[...])`.

    Args:
        workspace: A `Workspace`, a folder or a server's URL. By default, the nearest one.
        project_id: The project, or a function that returns it and may take the run's
            `InvocationContext`. `acting_as` overrides it.
        user_id: The end user, likewise. By default, ADK's own.
        namespace: Where the state is recorded. It is declared on first use.
        judge: Finds contradictions between memories. It may be one of ADK's models.
        shadow: Change nothing, and only record. By default, as `AMBIT_SHADOW` says.

    Raises:
        AmbitError: If the installed ADK lacks a name that the plugin relies on.
    """

    def __init__(
        self,
        workspace: WorkspaceLike = None,
        project_id: IdSource = None,
        user_id: IdSource = None,
        *,
        namespace: str = NAMESPACE,
        judge: JudgeSource = None,
        shadow: bool | None = None,
    ) -> None:
        internals.check()
        super().__init__("ambit")
        self._shadow: Shadow[StateWatch] | None = None
        if in_shadow(shadow):
            ids = project_id, user_id
            self._shadow = Shadow(
                self,
                workspace,
                lambda opened: StateWatch(Scopes(namespace, opened, *ids, judge_of(judge))),
                lambda live: Scopes(namespace, live, *ids),
            )
            shadowed.add(self)
            return
        self._scopes = Scopes(namespace, workspace, project_id, user_id, judge_of(judge))
        self.workspace = self._scopes.binding.workspace
        self._has_id_function = callable(project_id) or callable(user_id)
        self._named: set[str] = set()
        self._state_before: Cache[str, dict[str, Any]] = Cache(1000)
        """By invocation: the state as it was before the message, and its delta, were stored."""
        enlist(self, self._scopes)

    async def adopt(
        self,
        runner: Runner,
        project_id: str | None = None,
        user_id: str | None = None,
        *,
        by: Callable[[Session], Ids | None] | None = None,
        dry_run: bool = False,
        observed: bool = False,
    ) -> Adoption:
        """Give sessions from before Ambit to a project.

        A user's `user:` state, memories and artifacts go along if all of that user's older sessions
        go to one project, and are otherwise skipped. With `by` or `observed`, an `app:` value goes
        to the project that stored it, or to all of them if the application did.

        Args:
            runner: Has the app's name and its services.
            project_id: The project. By default, that of `acting_as` or the constructor.
            user_id: Adopt only what this one of ADK's users has, even if that is no session.
            by: Given a session, returns its `project_id` and `user_id`, or None to leave it.
            dry_run: Report what would be adopted, and change nothing.
            observed: Give each session to the one scope that ran it in shadow.

        Returns:
            What was adopted, and what was skipped.
        """
        check_observed(observed, project_id, user_id, by)
        scopes = await off_loop(lambda: self._shadow.enforcing if self._shadow else self._scopes)
        return await Adopter(scopes, runner, project_id, user_id, by, dry_run, observed).adopt()

    # The start of a run

    async def _admit(self, context: InvocationContext) -> tuple[GovernedRun, Session]:
        """The run, and its session with every event."""
        services.govern_direct_calls(context, self._scopes)
        session = context.session
        if context.run_config and context.run_config.get_session_config:
            session = await stamps.stored(context.session_service, session)
        run = await off_loop(self._admitted, context, session)
        services.govern_run(context, run)
        return run, session

    def _admitted(self, context: InvocationContext, session: Session) -> GovernedRun:
        app = self._scopes.app_of_run(context, session)
        run = GovernedRun(self._scopes, session, app, context.invocation_id)
        self._scopes.admit(run.app, session)
        if stamps.is_older(session) and not run.is_heir():
            raise unadopted(f"{session.user_id}/sessions/{session.id}")
        return run

    async def on_user_message_callback(
        self, *, invocation_context: InvocationContext, user_message: types.Content
    ) -> None:
        if _delegation.get() or self._shadow:
            return
        session = invocation_context.session
        try:  # checked here too, because the message is stored before the run starts
            await self._admit(invocation_context)
        except InvalidInput:
            # An id may be in the first message's `state_delta`, which is not yet applied.
            if session.events or not self._has_id_function:
                raise
        self._state_before.put(invocation_context.invocation_id, dict(dict.items(session.state)))

    async def before_run_callback(self, *, invocation_context: InvocationContext) -> None:
        session = invocation_context.session
        if delegation := _delegation.get():
            session.state = WatchedState(session.state, delegation.run, delegation.task)
            return
        if self._shadow:
            if observed := await self._shadow.aobserve(StateWatch.begin, invocation_context):
                session.state = WatchedState(dict(dict.items(session.state)), observed)
            return
        before = self._state_before.pop(invocation_context.invocation_id)
        run, whole = await self._admit(invocation_context)
        services.name_ungoverned(invocation_context, self._named)
        session.state = WatchedState(await open_state(run, invocation_context, whole, before), run)
        for key in sorted(run.unadopted - self._named):
            self._named.add(key)
            log.warning("%s", unadopted(key))

    # Who is reading

    async def before_agent_callback(self, *, agent: BaseAgent, callback_context: Context) -> None:
        if (state := watched(callback_context)) is not None:
            actor = state.actor_of(callback_context).agent
            state.run.agents.add(actor)
            active_agent.set(ActiveAgent(state.run, actor, running(state.run)))

    async def after_agent_callback(self, *, agent: BaseAgent, callback_context: Context) -> None:
        if (state := watched(callback_context)) is None:
            return
        if isinstance(agent, ParallelAgent):
            state.run.timeline.rounds[state.actor_of(callback_context).branch] += 1
        current = running(state.run)
        if current and current.actor.name == agent.name:
            active_agent.set(
                current._replace(ending=True) if agent.after_agent_callback else current.outer
            )

    async def before_model_callback(
        self, *, callback_context: Context, llm_request: LlmRequest
    ) -> None:
        if (state := watched(callback_context)) is None:
            return
        run, actor = state.run, state.actor_of(callback_context).agent
        run.sightings.begin_turn(actor)
        # A workflow hands one node's output to the next as its input, which is a read too.
        handed = {part.text for each in llm_request.contents[:1] for part in each.parts or ()}
        for key, value in list(run.values.items()):
            if isinstance(value, str) and value in handed:
                run.saw(actor, key, value)
        await notices.brief(callback_context, llm_request)
        if self._shadow:
            return await self._observe(run, actor, {}, set())
        told = run.refusals.peek()[-_MAX_REFUSALS_TOLD:]
        if run.disputed or run.noticed or run.has_unaudited_reads(actor):
            said = (event.content for event in callback_context.session.events)
            instruction = str(llm_request.config.system_instruction or "")
            heard = "\n".join([instruction, *texts_in([*said, *llm_request.contents])])
            try:
                told += await off_loop(run.brief, actor, heard)
            except AmbitError as error:
                told.append(explain(error))
        if told:
            llm_request.append_instructions(["\n".join(["About the shared state:", *told])])

    # Writes by tools, which other agents see at once, and so must be undone when refused

    async def before_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: Context
    ) -> None:
        _delegation.set(None)
        if (state := watched(tool_context)) is None:
            return
        run, actor, delegates = state.run, state.actor_of(tool_context), isinstance(tool, AgentTool)
        if delegates:
            task = actor._replace(call_id=actor.call_id or tool.name).task
            _delegation.set(_Delegation(run, task, set()))
        if actor.call_id:
            active_agent.set(ActiveAgent(run, actor, running(run), reads=not delegates))

    async def after_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: Context, result: Any
    ) -> dict[str, Any] | None:
        if (state := watched(tool_context)) is None:
            return None
        run, call = state.run, state.actor_of(tool_context)
        writer, settled, delta = call, set(), tool_context.actions.state_delta
        if isinstance(tool, AgentTool) and (delegation := _delegation.get()):
            _delegation.set(None)
            writer, settled = Actor(tool.name, delegation.task), delegation.written
        refusal = None
        if self._shadow:
            await self._observe(run, writer, delta, settled)
            self._shadow.observe(lambda _: run.judged[call.agent].update(prints(delta)))
        else:
            refusal = await _judge_tool(state, tool, tool_args, tool_context, writer, settled)
        if call.call_id:
            run.sightings.end_call(call)
            if (current := running(run)) and current.actor == call:
                active_agent.set(current.outer)
        if refusal is None:
            return None
        return {"error": f"The tool ran, but its changes to the state were undone. {refusal}"}

    async def on_tool_error_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: Context, error: Exception
    ) -> dict[str, Any] | None:
        if self._shadow or not isinstance(error, AmbitError):
            return None
        return {"error": explain(error)}

    async def _observe(
        self, run: GovernedRun, actor: Actor, delta: dict[str, Any], settled: set[str]
    ) -> None:
        """In shadow, record an actor's reads and writes."""
        assert self._shadow and isinstance(run, ShadowRun)
        if delta or run.has_unaudited_reads(actor):
            async with run.in_order:
                await self._shadow.aobserve(lambda _: run.record(actor, delta, settled))

    # Every other write

    async def on_event_callback(
        self, *, invocation_context: InvocationContext, event: Event
    ) -> None:
        if event.partial or (state := watched(invocation_context)) is None:
            return
        run, delta = state.run, event.actions.state_delta
        metadata: dict[str, Any] = {stamps.SCOPE: run.scope}
        if run.timeline.rounds:
            metadata[ROUNDS] = dict(run.timeline.rounds)
        actor = state.actor(_writer(event, run), event.branch)
        judged = run.judged.pop(actor, set()) if delta else set()
        if self._shadow:
            done = self._shadow.observe(lambda _: {key for key, _ in judged & prints(delta)})
            await self._observe(run, actor, delta, done or set())
            run.timeline.note(event, actor.branch)
            if state.within and (delegation := _delegation.get()):
                delegation.written.update(delta)
            return
        settled = {key for key, _ in judged & prints(delta)}
        for key in settled:  # a parallel branch may have written it since
            if fingerprint(run.values[key]) != fingerprint(plain(delta[key])):
                delta[key] = plain(run.values[key])

        texts = [key for key in governed(delta) if isinstance(delta[key], str)]
        if refusal := await write(state, actor, delta, settled):
            log.warning("%s", refusal)
            metadata[REFUSED] = refusal
            run.refusals.keep(refusal)
            # A template that names a missing key would abort the run.
            run.masks |= {key: "(not saved)" for key in texts if key not in run.values}
        elif run.has_unaudited_reads(actor):
            await off_loop(run.audit_reads, actor)
        run.timeline.note(event, actor.branch)

        written = governed(delta)
        delta.update(run.markers(written))
        if state.within and (delegation := _delegation.get()):
            delegation.written.update(written)
        if run.unsaved and not state.within:
            delta.update(run.unsaved | delta)
            run.unsaved = {}
        event.custom_metadata = (event.custom_metadata or {}) | metadata


def _writer(event: Event, run: GovernedRun) -> str:
    """A workflow puts its own name on the events of its nodes."""
    is_agent = any(actor.name == event.author for actor in run.agents)
    return event.author if is_agent else event.node_name or event.author


async def _judge_tool(
    state: WatchedState,
    tool: BaseTool,
    arguments: dict[str, Any],
    context: Context,
    writer: Actor,
    settled: set[str],
) -> str | None:
    """Commit a tool call's changes to the state. Returns the words for a refusal, if any."""
    run, call, delta = state.run, state.actor_of(context), context.actions.state_delta
    try:
        if isinstance(tool, AmbitTool):
            for key in run.disputed_at(arguments.get("path")):
                context.state.update(await off_loop(run.refresh, call, key))
                settled.add(key)
        refusal = await write(state, writer, delta, settled)
        if run.has_unaudited_reads(call):
            await off_loop(run.audit_reads, call)
    except AmbitError as error:
        refusal = explain(error)
    run.judged[call.agent] |= prints(delta)
    return refusal
