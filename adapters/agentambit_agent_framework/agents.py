"""One run of an agent: who its tool calls are made by, and what each model call is told."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from agent_framework import (
    AgentExecutor,
    AgentSession,
    ChatContext,
    ChatMiddlewareLayer,
    FunctionInvocationContext,
    FunctionInvocationLayer,
    HistoryProvider,
    Message,
    SessionContext,
    WorkflowAgent,
    chat_middleware,
    function_middleware,
)
from msgspec.structs import replace

from agentambit import AmbitError
from agentambit.adapting import (
    Binding,
    CallInfo,
    Position,
    Settings,
    Source,
    acting,
    as_id,
    collect_notices,
    off_loop,
    refuse_foreign,
)
from agentambit.model.names import new_id
from agentambit.tools import explain
from agentambit_agent_framework.internals import with_instructions
from agentambit_agent_framework.parts import Part, file_providers, parts_of, warn_if_ungoverned
from agentambit_agent_framework.places import (
    EVERYONE,
    Conversation,
    Place,
    at,
    here,
    restore_paths,
    save_paths,
    saved_owner,
)

RUN = "ambit_run"
"""In a `SessionContext`'s metadata: the `AgentRun`. In a session's state: what it saves."""
OWNER = "ambit_owner"
BRIEFING = "ambit_briefing"
"""In a message's additional properties: it holds memories or notices, and is never saved."""
Next = Callable[[], Awaitable[None]]
Shown = Callable[[], tuple[str, list[str]]]
"""Gives a provider's text for the next model call, and the paths that it shows."""
unhooked: ContextVar[list[AgentRun] | None] = ContextVar("agentambit.unhooked", default=None)
"""During the call of a workflow as an agent, its run, once a provider has started that."""


class AgentRun:
    """Follows an agent from its input to its answer.

    Args:
        agent: The agent.
        session: Its session, if it was given one.
        parts: Those that only this run was given.
    """

    def __init__(self, agent: Any, session: AgentSession | None, parts: Sequence[Part] = ()):
        self.agent, self._session = agent, session or AgentSession()
        self.parts = [*parts_of(agent), *parts]
        self.briefs = isinstance(getattr(agent, "client", None), ChatMiddlewareLayer)
        self.told: list[str] = []
        self._outer, self._turn, self._conversation = here(), new_id(), Conversation()
        outer = self._outer or Place(CallInfo(), Settings(), self._conversation.standing)
        self.folders: tuple[str, ...] = ()
        scopes = tuple(each.scope for each in file_providers(agent))  # users may share a session id
        self._reader = as_id(agent.name or agent.id), as_id(self._session.session_id), scopes
        call = outer.call._replace(
            agent_id=self._reader[0],
            session_id=self._reader[1],
            named=True,
            context=self._session,
            acting=acting(),
        )
        if (position := call.position) is not None:
            call = call._replace(position=replace(position, source=Source.AGENT))
        settings = Settings().over(*(part.settings for part in self.parts), outer.settings)
        self.place = outer._replace(call=call, settings=settings, agent=self, tool=None)
        self.memories: list[Shown] = [each for run in outer.workflows for each in run.memories]

    async def start(self, messages: Sequence[Message]) -> None:
        """Find the run's place. Unless the `messages` only answer tool calls, it is a new run."""
        for part in self.parts[:1]:
            with at(self.place):
                await off_loop(self._join, part)
            with at(self.place):  # which joining may have changed
                for workflow in self.place.workflows:
                    await workflow.meet(part)
        if self._outer is None:
            conversation, saved = self._conversation, dict(self._session.state.get(RUN, {}))
            if "run" not in saved or not all(map(_answers_a_tool_call, messages)):
                conversation.begin_run(saved)
            if self.parts:
                self._session.state[RUN] = saved
            # No person spoke between two runs that overlap.
            name = None if conversation.enter(self) else self._reader[1]
            said = [each.text for each in messages[-1:]]
            follows = conversation.turns.enter(saved["run"], self._reader[0], said)
            call = self.place.call._replace(
                position=Position(saved["run"], name, follows=follows),
                resumed_since=conversation.resumed_since(saved),
            )
            self.place = self.place._replace(call=call, standing=conversation.standing)
        self.place = self.place.read_by(self._reader)

    def _join(self, part: Part) -> None:
        binding, state = part.binding(), self._session.state
        owner = saved_owner(binding)
        for provider in getattr(self.agent, "context_providers", ()):
            if isinstance(provider, HistoryProvider) or hasattr(provider, "store"):
                warn_if_ungoverned(getattr(provider, "store", provider))
        if state.get(OWNER, owner) != owner:
            if _holds_a_conversation(self._session):
                guard = part.state()
                refuse_foreign(guard.handle(), f"{guard.namespace}/{self._reader[1]}", None)
            state.pop(RUN, None)
        if self._outer is None:
            self._conversation = Conversation.of(self._reader[1], binding)
            restore_paths(self._conversation.standing, state.get(RUN, {}), binding)
        else:
            self.place = self.place.for_scope_of(binding)
        executor = self.place.executor
        if not (isinstance(executor, AgentExecutor) and executor.agent is self.agent):
            state[OWNER] = owner  # a workflow answers for its own sessions

    def end(self, answer: str | None) -> None:
        self._conversation.turns.answered(answer)
        self._conversation.running.pop(self, None)
        if self._outer is None and RUN in self._session.state:
            save_paths(self.place.standing, self._session.state[RUN])

    def middleware(self) -> list[Any]:
        """What the agent's client has layers for."""

        @chat_middleware
        async def model_call(context: ChatContext, call_next: Next) -> None:
            await self._model_call(context, call_next)

        @function_middleware
        async def tool_call(context: FunctionInvocationContext, call_next: Next) -> None:
            await self._tool_call(context, call_next)

        calls_tools = isinstance(self.agent.client, FunctionInvocationLayer)
        return [tool_call] * calls_tools + [model_call] * self.briefs

    async def _tool_call(self, context: FunctionInvocationContext, call_next: Next) -> None:
        place = self.place.inside(self._turn if self.briefs else new_id(), new_id(), Source.TOOL)
        with at(place._replace(tool=context)), collect_notices() as notices:
            try:
                await call_next()
            except AmbitError as error:  # the framework would say only "Function failed"
                context.result = explain(error)
        self.told += notices

    async def _model_call(self, context: ChatContext, call_next: Next) -> None:
        self._turn, text = new_id(), ""
        if self.memories or self.told or self.place.standing:
            with at(self.place):
                text = await off_loop(self._briefing, context.messages)
        if not text:
            return await call_next()
        message, options = briefing(text), context.options or {}
        if _is_kept_by_the_service(context.client, options):  # it keeps all but the instructions
            instructions = with_instructions(options.get("instructions"), text)
            context.options = {**options, "instructions": instructions}
            return await call_next()
        users = [index for index, each in enumerate(context.messages) if each.role == "user"]
        messages = context.messages = list(context.messages)
        messages.insert(users[-1] if users else len(messages), message)
        try:
            await call_next()
        finally:  # a history provider may save these after each model call
            context.messages = [each for each in context.messages if each is not message]

    def _briefing(self, messages: Sequence[Message]) -> str:
        shown = [memory() for memory in dict.fromkeys(self.memories)]
        texts, fresh = [text for text, _ in shown], {path for _, paths in shown for path in paths}
        prompt = "\n".join([*map(_text_of, messages), *texts])
        standing, readers = self.place.standing, (self._reader, EVERYONE)
        if own := self._bindings():
            own += standing.bindings(readers)
        notices = standing.due(
            prompt, readers, self.told, None, fresh.__contains__, own, self.folders
        )
        return "\n".join(filter(None, [*texts, *notices]))

    def _bindings(self) -> list[Binding]:
        """Those of its own parts, or else of the agent or workflow that it runs in."""
        parts = self.parts or [run.part for run in self.place.workflows[-1:] if run.part]
        with suppress(AmbitError):
            if parts:
                return [part.binding() for part in parts]
        return self._outer.agent._bindings() if self._outer and self._outer.agent else []


async def run_of(agent: Any, session: AgentSession, context: SessionContext) -> AgentRun:
    """The run that a provider is called for. Any kind of agent but a chat agent starts it here."""
    run: AgentRun | None = context.metadata.get(RUN) or (place.agent if (place := here()) else None)
    if run is None or run.agent is not agent:
        run = context.metadata[RUN] = AgentRun(agent, session)
        run.briefs = isinstance(agent, WorkflowAgent)
        await run.start(context.input_messages)
        if run.briefs and (runs := unhooked.get()) is not None:
            runs.append(run)
    return run


def briefing(text: str) -> Message:
    return Message("user", [text], additional_properties={BRIEFING: True})


def _is_kept_by_the_service(client: object, options: Mapping[str, Any]) -> bool:
    stores = options.get("store")
    return bool(getattr(client, "STORES_BY_DEFAULT", False) if stores is None else stores)


def _text_of(message: Message) -> str:
    fields = ((each.text, each.arguments, each.result) for each in message.contents)
    return "\n".join(str(field) for each in fields for field in each if field)


def _answers_a_tool_call(message: Message) -> bool:
    answers = "function_approval_response", "function_result"
    return message.role != "user" or any(each.type in answers for each in message.contents)


def _holds_a_conversation(session: AgentSession) -> bool:
    kept = (value for key, value in session.state.items() if key != RUN)
    return bool(session.service_session_id) or any(v for v in kept if isinstance(v, Mapping))
